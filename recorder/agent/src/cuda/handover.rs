//! Gives CUPTI up when the program starts a client of its own, such as `torch.profiler`.
//!
//! CUPTI serves one client at a time. We export the functions with which a client begins, and our
//! `dlsym` hands out stand-ins for them. Each ends our tracing and then runs the real one.

use std::arch::naked_asm;
use std::ffi::CStr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::tracer;
use crate::guard::guard;
use crate::libraries::{self, Library};
use crate::loader::Loader;
use crate::thread::Thread;
use crate::x86_64::{Chooser, choose_and_jump};

pub(super) const CAUSE: &str = "the program uses CUPTI itself, as torch.profiler does, and CUPTI \
    serves one tool at a time; turn the program's profiler off to record all of it";

const NOT_INITIALIZED: u32 = 15;

/// Added to a function's number in the stand-in that `dlsym` gives for it.
const LOOKED_UP: u32 = 0x100;

static CUPTI: Loader = Loader::new("libcupti");
static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);

/// What `dlsym` last found for each function.
static FOUND: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];

macro_rules! stand_in {
    ($(#[$attribute:meta])* $name:ident = $number:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "mov eax, {number}",
                "lea r11, [rip + {choose}]",
                "jmp {choose_and_jump}",
                number = const $number,
                choose = sym choose,
                choose_and_jump = sym choose_and_jump,
            )
        }
    };
}

macro_rules! functions {
    ($($number:literal $name:ident $text:literal;)*) => {
        $(stand_in!(#[unsafe(no_mangle)] $name = $number);)*

        const FUNCTIONS: &[(&CStr, unsafe extern "C" fn())] = &[$(($text, {
            stand_in!(looked_up = LOOKED_UP + $number);
            looked_up
        }),)*];
    };
}

functions! {
    0 cuptiSubscribe c"cuptiSubscribe";
    1 cuptiSubscribe_v2 c"cuptiSubscribe_v2";
    2 cuptiActivityRegisterCallbacks c"cuptiActivityRegisterCallbacks";
    3 cuptiActivityRegisterTimestampCallback c"cuptiActivityRegisterTimestampCallback";
    4 cuptiActivitySetAttribute c"cuptiActivitySetAttribute";
    5 cuptiActivityEnable c"cuptiActivityEnable";
    6 cuptiFinalize c"cuptiFinalize";
}

pub(super) fn has_happened() -> bool {
    HAS_HAPPENED.load(SeqCst)
}

const _: Chooser = choose;

extern "C" fn choose(_: usize, _: usize, number: u32, caller: usize) -> usize {
    extern "C" fn missing() -> u32 {
        NOT_INITIALIZED
    }
    let real = guard(|| {
        let real = match number.checked_sub(LOOKED_UP) {
            Some(number) => Some(FOUND[number as usize].load(SeqCst)),
            None => CUPTI.find(FUNCTIONS[number as usize].0, caller, true),
        };
        guard(|| real.map(hand_over));
        libraries::clear_error();
        real
    });
    real.flatten().unwrap_or(missing as *const () as usize)
}

fn hand_over(real: usize) {
    HAS_HAPPENED.store(true, SeqCst);
    if let Some(tracer) = tracer::current()
        && let Some(thread) = Thread::current()
    {
        let theirs = Library::containing(real);
        let is_same_library = theirs.is_some_and(|it| it.path() == tracer.cupti.path);
        if tracer.leave(is_same_library, thread) {
            let message = format!("CUDA calls and commands stop early: {CAUSE}");
            thread.report("cupti-taken-over", message, true);
        }
    }
}

pub(crate) fn exports(name: &CStr) -> bool {
    FUNCTIONS.iter().any(|function| function.0 == name)
}

/// What `dlsym` should give for one of our exported names, when it has `found` this.
/// `None` if it would have found nothing without us.
pub(crate) fn substitute(name: &CStr, found: usize) -> Option<usize> {
    let number = FUNCTIONS.iter().position(|function| function.0 == name)?;
    if libraries::is_ours(found) {
        return libraries::symbol(libc::RTLD_NEXT, name).map(|_| found);
    }
    FOUND[number].store(found, SeqCst);
    Some(FUNCTIONS[number].1 as usize)
}
