//! Takes the calling thread's stack, inside the recorded program.
//!
//! Each thread has a [`Capturer`] of its own, and they share nothing, so there is no lock to wait
//! for or to inherit through `fork`. A stack that the thread has had before costs a look-up in
//! `paths`, a walk over its Python frames, and no allocation or system call. A new one is walked
//! and sent to the collector as addresses, which get their names there.
//!
//! No address is read until it is known to be readable: see `memory` for stacks and Python's
//! objects, and `image` for libraries.

mod image;
mod libraries;
mod loader;
mod memory;
mod merge;
mod outbox;
mod paths;
mod pauses;
mod python;
mod rules;
mod torch;
mod unloads;
mod unwind;

use std::arch::asm;
use std::ops::Range;

use gprec_ring::{Captured, Clock, Cut, PythonThread, RawFrame, RawStack, StackMessage};
use rustc_hash::FxHashMap;

use libraries::{Libraries, Stale};
pub use loader::Loader;
use memory::{OwnStack, StackMemory};
use merge::Merged;
use outbox::{Counts, Outbox};
use paths::Paths;
use python::{Interpreter, Link};
use torch::Torch;
use unloads::Period;
pub use unloads::{count_unload, expect_unseen_unloads};
use unwind::{Start, Unwinder, Walk};

/// A thread empties its caches when they pass one of these, or run out of numbers. Together they
/// then take about 10 MB.
const MAX_CHECKS: usize = 1 << 18;
const MAX_PATHS: usize = 1 << 14;
const MAX_RULES: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Options {
    pub loader: Loader,
    pub clock: Clock,
    /// If not, the native stack is still walked: it shows where Python's frames are safe to read.
    pub keeps_native_frames: bool,
    /// Whether the library of this file name lies between the program's call and us.
    pub is_api_library: fn(&str) -> bool,
}

pub struct Capturer {
    own_stack: OwnStack,
    /// What the collector was last told of this thread.
    python_thread: Option<PythonThread>,
    counts: Counts,
    caches: Caches,
}

struct Caches {
    options: Options,
    libraries: Libraries,
    /// For each library that has been looked at, its number once the collector has one.
    library_numbers: Vec<Option<u32>>,
    interpreters: Vec<Interpreter>,
    /// The libraries of interpreters that we cannot read, until the collector is told of them.
    unknown_interpreters: Vec<(u32, String)>,
    torch: Option<Torch>,
    unwinder: Unwinder,
    walk: Walk,
    tree: Paths,
    paths: Vec<Path>,
    /// The lists that `Path::unloadable` refers to.
    unloadable: Vec<u32>,
    /// By a hash of the path and the Python frames. `None` is a stack with nothing to show.
    stacks: FxHashMap<u64, Option<u32>>,
}

/// What is known of a native stack.
#[derive(Clone)]
struct Path {
    /// Its libraries that can be unloaded, from the innermost outward.
    unloadable: Range<usize>,
    /// A bit for each interpreter whose frames it is safe and useful to read.
    interpreters: u8,
    is_in_a_signal_handler: bool,
}

impl Capturer {
    /// Returns `None` if the kernel will not say which addresses are readable.
    pub fn new(options: Options) -> Option<Box<Self>> {
        memory::probes_work().then(|| {
            Box::new(Self {
                own_stack: OwnStack::of_this_thread(),
                python_thread: None,
                counts: Counts::default(),
                caches: Caches::new(options),
            })
        })
    }

    /// Passes the capturer on to the calling thread, from one that has ended.
    pub fn adopt(&mut self) {
        self.own_stack = OwnStack::of_this_thread();
        self.python_thread = None;
    }

    /// Whether the collector has been told where to sample this thread.
    pub fn is_sampled(&self) -> bool {
        self.python_thread.is_some()
    }

    /// Returns the caller's stack, after giving `deliver` any definitions that it needs. That
    /// returns false if it drops one. Only the thread that made or last adopted it may call this.
    #[inline(never)]
    pub fn capture(&mut self, deliver: &mut dyn FnMut(StackMessage) -> bool) -> Option<Captured> {
        let (return_address, rbp, sp): (usize, usize, usize);
        // SAFETY: it only copies registers. The call gives an address at which this function's
        // unwind rule holds and that passes for a return address, and touches nothing below the
        // stack pointer that the compiler may use, because the block is not marked `nostack`.
        unsafe {
            asm!(
                "call 2f",
                "jmp 3f",
                "2: mov rax, [rsp]",
                "ret",
                "3: mov rcx, rbp",
                "mov rdx, rsp",
                out("rax") return_address,
                out("rcx") rbp,
                out("rdx") sp,
                options(preserves_flags),
            );
        }
        let start = Start {
            return_address,
            rbp,
        };
        // This keeps the two words in this function's frame, and the frame on the stack.
        let start = std::hint::black_box(&start);
        let mut stack = self.own_stack.above(sp);
        let captured = (self.capture_from(&mut stack, start, deliver)).or_else(|Stale| {
            self.empty_caches();
            self.capture_from(&mut stack, start, deliver)
        });
        if self.counts.has_lost_one {
            self.empty_caches();
            self.python_thread = None;
            return None;
        }
        captured.ok()?
    }

    #[cold]
    fn empty_caches(&mut self) {
        self.caches = Caches::new(self.caches.options);
        self.counts = Counts::default();
    }

    #[inline(never)]
    fn capture_from(
        &mut self,
        stack: &mut StackMemory,
        start: &Start,
        deliver: &mut dyn FnMut(StackMessage) -> bool,
    ) -> Result<Option<Captured>, Stale> {
        if self.counts.is_nearly_full() {
            return Err(Stale);
        }
        let counts = &mut self.counts;
        let (caches, outbox) = (&mut self.caches, &mut Outbox { counts, deliver });
        let (number, is_walked) = match caches.tree.find(stack) {
            Ok(number) => (number, false),
            Err(miss) => (caches.add_path(miss, stack, start, outbox)?, true),
        };
        let path = caches.paths[number as usize].clone();
        let may_be_stale = !path.unloadable.is_empty() || caches.torch.is_some();
        let period = (may_be_stale.then(|| Period::current(caches.options.clock))).flatten();
        for &library in &caches.unloadable[path.unloadable] {
            caches.libraries.check_once(library, period)?;
        }
        let mut key = mix(0, number.into());
        let mut python_thread = None;
        for (index, interpreter) in caches.interpreters.iter_mut().enumerate() {
            interpreter.links.clear();
            if path.interpreters & 1 << index != 0 {
                // SAFETY: `add_path` sets the bit only if the library is sure to be loaded.
                python_thread = unsafe { interpreter.read(outbox) }.or(python_thread);
                key = interpreter.links.iter().fold(key, |key, link| match link {
                    Link::Frame(number) => mix(key, u64::from(*number) + 2),
                    Link::Entry(_) => mix(key, 0),
                    Link::TooDeep => mix(key, 1),
                });
            }
        }
        if let Some(thread) = python_thread.filter(|_| python_thread != self.python_thread) {
            self.python_thread = python_thread;
            outbox.send(StackMessage::PythonThread(thread));
        }
        let number = match caches.stacks.get(&key) {
            Some(&number) => number,
            None => caches.add_stack(key, is_walked, stack, start, outbox)?,
        };
        let autograd = match &mut caches.torch {
            Some(torch) if !path.is_in_a_signal_handler => {
                caches.libraries.check_once(torch.library, period)?;
                // SAFETY: the library has been seen to be loaded. It stays so: it defines
                // unique symbols, which make glibc keep it.
                Some(unsafe { torch.read(outbox) })
            }
            _ => None,
        };
        Ok(number.map(|stack| Captured { stack, autograd }))
    }
}

/// Folds a number into a hash. Two stacks are taken to be the same if their hashes are.
#[inline(always)]
fn mix(hash: u64, number: u64) -> u64 {
    let product = u128::from(hash ^ number ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

impl Caches {
    fn new(options: Options) -> Self {
        Self {
            options,
            libraries: Libraries::new(options.loader, options.clock),
            library_numbers: Vec::new(),
            interpreters: Vec::new(),
            unknown_interpreters: Vec::new(),
            torch: None,
            unwinder: Unwinder::new(),
            walk: Walk::default(),
            tree: Paths::default(),
            paths: Vec::new(),
            unloadable: Vec::new(),
            stacks: FxHashMap::default(),
        }
    }

    /// Looks for Python and PyTorch in the libraries that are new. Each is either permanent, or on
    /// the stack that has just been walked.
    fn recognise_libraries(&mut self) {
        for index in self.library_numbers.len()..self.libraries.all.len() {
            let (image, library) = (&self.libraries.all[index].image, index as u32);
            self.library_numbers.push(None);
            match Interpreter::of(image, library, self.options.clock) {
                Some(Ok(interpreter)) if self.interpreters.len() < u8::BITS as usize => {
                    self.interpreters.push(interpreter);
                }
                Some(Err(description)) => self.unknown_interpreters.push((library, description)),
                _ => {}
            }
            self.torch = self.torch.take().or_else(|| Torch::of(image, library));
        }
    }

    #[cold]
    #[inline(never)]
    fn add_path(
        &mut self,
        miss: paths::Miss,
        stack: &mut StackMemory,
        start: &Start,
        outbox: &mut Outbox,
    ) -> Result<u32, Stale> {
        if self.tree.check_count() > MAX_CHECKS
            || self.paths.len() > MAX_PATHS
            || self.unwinder.rule_count() > MAX_RULES
        {
            return Err(Stale);
        }
        (self.unwinder).walk(stack, start, &mut self.libraries, &mut self.walk)?;
        self.recognise_libraries();
        let Walk { libraries, cut, .. } = &self.walk;
        let is_permanent = |library: u32| self.libraries.all[library as usize].is_permanent();
        // A handler may have interrupted the interpreter while it was changing its frames.
        let is_in_a_signal_handler = *cut == Some(Cut::SignalHandler);
        // An interpreter that is not on a whole stack is not running on this thread. Where the stack
        // is cut it may be, but we can call it only if no other thread can unload it meanwhile.
        let may_be_running = |library| {
            !is_in_a_signal_handler
                && (libraries.contains(&library) || cut.is_some() && is_permanent(library))
        };
        let interpreters = (self.interpreters.iter().enumerate())
            .filter(|(_, interpreter)| may_be_running(interpreter.library))
            .fold(0, |bits, (index, _)| bits | 1 << index);
        let running = |(library, _): &mut (u32, String)| may_be_running(*library);
        for (_, description) in self.unknown_interpreters.extract_if(.., running) {
            outbox.send(StackMessage::UnknownInterpreter(description));
        }
        let first = self.unloadable.len();
        (self.unloadable).extend(libraries.iter().filter(|&&library| !is_permanent(library)));
        let number = self.paths.len() as u32;
        self.paths.push(Path {
            unloadable: first..self.unloadable.len(),
            interpreters,
            is_in_a_signal_handler,
        });
        self.tree.insert(miss, &self.walk.checks, number);
        Ok(number)
    }

    #[cold]
    #[inline(never)]
    fn add_stack(
        &mut self,
        key: u64,
        is_walked: bool,
        stack: &mut StackMemory,
        start: &Start,
        outbox: &mut Outbox,
    ) -> Result<Option<u32>, Stale> {
        if !is_walked {
            (self.unwinder).walk(stack, start, &mut self.libraries, &mut self.walk)?;
            self.recognise_libraries();
        }
        let (merged, python_cut) = merge::merge(&self.walk.frames, &self.interpreters);
        let (ours, mut frames) = (self.walk.libraries.first().copied(), Vec::new());
        for frame in merged {
            let frame = match frame {
                Merged::Python(number) => RawFrame::Python(number),
                Merged::Native(frame) => {
                    let library = &mut self.libraries.all[frame.library as usize];
                    let name = library.file_name.as_str();
                    // An interpreter's own frames say nothing that Python's do not. Its library is
                    // told by name too, because a program may have linked it into its own code.
                    let is_interpreter = (name.trim_start_matches("lib").starts_with("python"))
                        && (self.interpreters.iter()).any(|known| known.library == frame.library);
                    if !self.options.keeps_native_frames
                        || Some(frame.library) == ours
                        || is_interpreter
                        || frames.is_empty() && (self.options.is_api_library)(name)
                    {
                        continue;
                    }
                    RawFrame::Native {
                        address: (frame.return_address - 1).wrapping_sub(library.image.bias) as u64,
                        library: *self.library_numbers[frame.library as usize]
                            .get_or_insert_with(|| outbox.define_library(library.file().clone())),
                    }
                }
            };
            frames.push(frame);
        }
        frames.reverse();
        let native_cut = (self.walk.cut).filter(|_| self.options.keeps_native_frames);
        let cut = python_cut.or(native_cut);
        // An empty stack still carries the reason for its cut, and the link of a backward call.
        let is_wanted = !frames.is_empty() || cut.is_some() || self.torch.is_some();
        let number = is_wanted.then(|| outbox.define_stack(RawStack { frames, cut }));
        self.stacks.insert(key, number);
        Ok(number)
    }
}
