//! Puts a kernel's instrumented copy in its place for one launch.

use super::block_counts::{Counters, LAUNCHES};
use super::blocks::{InstrumentedKernel, refused};
use super::kernels;
use super::resources::Place;
use super::state::{self, State};
use super::work::Action;
use crate::api::level_zero::call::Call;
use crate::core::guard::guard;
use crate::core::thread::Thread;
use crate::intel::driver::{self, CommandList, Handle, Kernel};
use crate::services::blocks::{is_on, uncounted};
use crate::sys::words::array;

/// Positions of words in `zeCommandListAppendLaunchKernelWithArguments`: the array of the kernel's
/// arguments, and the event to signal, which the wait list follows.
const ARGUMENTS: usize = 6;
const SIGNAL: usize = 8;

#[derive(Clone, Copy)]
struct Launch {
    list: CommandList,
    kernel: Kernel,
    action: Action,
}

struct Prepared {
    copy: InstrumentedKernel,
    counters: Counters,
    place: Place,
}

/// Forwards an append. Returns counters if it launched an instrumented kernel.
///
/// # Safety
/// The call must be an append that does this action.
#[inline]
pub(super) unsafe fn forward(call: &mut Call, action: Action, is_timed: bool) -> Option<Counters> {
    let is_launch = matches!(
        action,
        Action::Launches | Action::LaunchesWithArguments | Action::LaunchesIndirectly
    );
    // SAFETY: every launch begins with its list and its kernel.
    unsafe {
        if is_on()
            && is_launch
            && let Some((list, kernel)) = call.arguments(0)
        {
            return forward_launch(
                call,
                Launch {
                    list,
                    kernel,
                    action,
                },
                is_timed,
            );
        }
    }
    call.forward();
    None
}

/// # Safety
/// The call must be this launch.
#[inline(never)]
unsafe fn forward_launch(call: &mut Call, launch: Launch, is_timed: bool) -> Option<Counters> {
    let prepared = guard(|| state::with(|state| prepare(state, launch, is_timed)));
    let reason = match prepared.flatten().transpose().map(Option::flatten) {
        Ok(None) => None,
        Err(reason) => Some(reason),
        // SAFETY: the caller vouches for the call.
        Ok(Some(prepared)) => match unsafe { prepared.launch(call, launch) } {
            Ok(()) => return Some(prepared.counters),
            Err(result) => Some(refused("launch its counting version", result)),
        },
    };
    // If the call itself is at fault, this gives the program its own error.
    call.forward_then(|_| {
        launch.set_lacks_arguments(true);
        if let (Some(reason), Some(thread)) = (reason, Thread::current()) {
            let identity = kernels::identity(launch.kernel);
            uncounted(Some(identity.id), &identity.name, &reason, thread);
        }
    });
    None
}

impl Launch {
    /// A launch with arguments leaves them on the one kernel that it runs.
    fn set_lacks_arguments(self, lacks_arguments: bool) {
        if matches!(self.action, Action::LaunchesWithArguments) {
            state::with(|state| {
                if let Some(Ok(copy)) = state.instrumented.kernels.get_mut(&self.kernel) {
                    copy.lacks_arguments = lacks_arguments;
                }
            });
        }
    }
}

/// Returns `None` if the launch is not chosen, and an error if it is chosen but cannot be counted.
fn prepare(state: &mut State, launch: Launch, is_timed: bool) -> Result<Option<Prepared>, String> {
    let Some(copy) = state.instrumented.kernels.get(&launch.kernel).cloned() else {
        return Ok(None);
    };
    let (place, number) = match state.place_of(launch.list) {
        Some((place, true)) if is_timed => (place, None),
        Some((place, false)) if is_timed => {
            match LAUNCHES.choose(kernels::identity(launch.kernel).id) {
                None => return Ok(None),
                number => (place, number),
            }
        }
        _ if state.is_opaque(launch.list) => {
            return Err("its list is mutable or cloneable; use a plain one".into());
        }
        _ if state.captures.are_active() => {
            return Err("it was captured in a graph; launch it directly".into());
        }
        _ => return Ok(None),
    };
    let copy = copy?;
    let refusal = match launch.action {
        Action::LaunchesWithArguments => copy.setting_refused,
        Action::Launches if copy.lacks_arguments => {
            return Err(
                "it has its arguments from a launch that was not counted; count that one too"
                    .into(),
            );
        }
        Action::Launches => copy.setting_refused.or(copy.size_refused),
        _ => return Err("it was launched indirectly, so its size is not known".into()),
    };
    if let Some(result) = refusal {
        return Err(refused(
            "give its counting version the same settings",
            result,
        ));
    }
    let readback = state
        .resources
        .counter_readback(place, copy.counting.buffer_bytes)
        .ok_or(
            "there is no room for more counters; wait for the device more often, or count fewer \
         launches with --launches",
        )?;
    let counters = Counters {
        counting: copy.counting.clone(),
        readback,
        launch: number,
    };
    Ok(Some(Prepared {
        copy,
        counters,
        place,
    }))
}

impl Prepared {
    /// # Safety
    /// The call must be this launch.
    unsafe fn launch(&self, call: &mut Call, launch: Launch) -> driver::Result {
        let (list, readback) = (launch.list, &self.counters.readback);
        let (bytes, index) = (self.copy.counting.buffer_bytes, self.copy.counting.argument);
        let buffer = readback.counters(bytes);
        // SAFETY: the buffer has this size, and the command's entry keeps it until it has run.
        unsafe { list.append_zeroing(buffer, bytes) }?;
        list.append_barrier(None)?;

        let copy = (1, self.copy.handle.word());
        let has_arguments = matches!(launch.action, Action::LaunchesWithArguments);
        // SAFETY: the copy takes the kernel's arguments, and then the buffer that it counts in.
        unsafe {
            if has_arguments {
                let mut arguments =
                    array::<usize>(call.words()[ARGUMENTS], index as usize).to_vec();
                arguments.resize(index as usize, 0);
                arguments.push((&raw const buffer).expose_provenance());
                call.with_words(
                    [copy, (ARGUMENTS, arguments.as_ptr().expose_provenance())],
                    Call::forward,
                );
            } else {
                self.copy.handle.set_pointer_argument(index, buffer)?;
                call.with_words([copy], Call::forward);
            }
        }
        if !call.succeeded() {
            return Err(call.record.result);
        }
        // If this fails, the counts are reported as not delivered.
        let _ = readback.append_counter_copy(list, bytes);
        if has_arguments {
            guard(|| {
                launch.set_lacks_arguments(false);
                // SAFETY: the call is a launch with arguments.
                unsafe { self.give_the_kernel_its_arguments(call) };
            });
        }
        Ok(())
    }

    /// A launch with arguments leaves them on its kernel, and a later launch may rely on that.
    /// We do not know their sizes, so the kernel goes into a list that never runs.
    ///
    /// # Safety
    /// The call must be a launch with arguments.
    unsafe fn give_the_kernel_its_arguments(&self, call: &mut Call) {
        let Place {
            context,
            device,
            ordinal,
        } = self.place;
        if let Ok(list) = context.create_list(device, ordinal) {
            let no_events = [SIGNAL, SIGNAL + 1, SIGNAL + 2].map(|position| (position, 0));
            // SAFETY: the same launch, with no events, is valid on another list of its device.
            let _ = unsafe { call.with_words(no_events, |call| call.repeat_on(list)) };
            list.destroy();
        }
    }
}
