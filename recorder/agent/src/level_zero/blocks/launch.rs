//! Puts a shadow in its kernel's place for one launch.

use super::counts::{Counters, LAUNCHES};
use super::shadows::Shadow;
use super::{is_on, refused};
use crate::blocks::uncounted;
use crate::guard::guard;
use crate::level_zero::call::Call;
use crate::level_zero::driver::{Callee, at};
use crate::level_zero::kernels;
use crate::level_zero::recording::new_list;
use crate::level_zero::state::{self, State};
use crate::level_zero::stock::Place;
use crate::level_zero::table::Id;
use crate::level_zero::work::Action;
use crate::thread::Thread;

/// Of the list of arguments, in `zeCommandListAppendLaunchKernelWithArguments`.
const ARGUMENTS: usize = 6;

struct Prepared {
    shadow: Shadow,
    counters: Counters,
    place: Place,
    ordinal: u32,
}

/// Forwards an append. Gives counters if it was of a shadow.
#[inline]
pub(in crate::level_zero) fn forward(
    call: &mut Call,
    action: Action,
    is_recorded: bool,
) -> Option<Counters> {
    let is_launch = matches!(
        action,
        Action::Launches | Action::LaunchesWithArguments | Action::LaunchesIndirectly
    );
    if is_on() && is_launch {
        return forward_launch(call, action, is_recorded);
    }
    call.forward();
    None
}

#[inline(never)]
fn forward_launch(call: &mut Call, action: Action, is_recorded: bool) -> Option<Counters> {
    let prepared = guard(|| state::with(|state| state.prepare(call, action, is_recorded)));
    let reason = match prepared.flatten().transpose().map(Option::flatten) {
        Ok(None) => None,
        Err(reason) => Some(reason),
        Ok(Some(prepared)) => match prepared.launch(call, action) {
            Ok(()) => return Some(prepared.counters),
            Err(result) => {
                prepared.counters.copy.release();
                Some(refused("launch its counting version", result))
            }
        },
    };
    // If the call itself is at fault, this gives the program its own error.
    call.forward();
    if call.succeeded() {
        guard(|| {
            set_behind(call, action, true);
            let (identity, thread) = (kernels::identity(call.arguments[1]), Thread::current()?);
            uncounted(Some(identity.id), &identity.name, &reason?, thread);
            Some(())
        });
    }
    None
}

fn set_behind(call: &Call, action: Action, is_behind: bool) {
    if matches!(action, Action::LaunchesWithArguments) {
        state::with(|state| {
            if let Some(Ok(shadow)) = state.shadows.kernels.get_mut(&call.arguments[1]) {
                shadow.is_behind = is_behind;
            }
        });
    }
}

impl State {
    /// `None` if the launch is not chosen.
    fn prepare(
        &mut self,
        call: &Call,
        action: Action,
        is_recorded: bool,
    ) -> Result<Option<Prepared>, String> {
        let [list, kernel, ..] = call.arguments;
        let Some(shadow) = self.shadows.kernels.get(&kernel).cloned() else {
            return Ok(None);
        };
        let (place, engine, launch) = match (self.recordings.get(&list), self.lanes.get(&list)) {
            (Some(it), _) if is_recorded => (it.place, it.engine, None),
            (_, Some(it)) if is_recorded => match LAUNCHES.choose(kernels::identity(kernel).id) {
                None => return Ok(None),
                launch => (it.place, it.engine, launch),
            },
            (Some(it), _) if it.is_opaque => {
                return Err("its list is mutable or cloneable; use a plain one".into());
            }
            _ if !self.capturing.is_empty() => {
                return Err("it was captured in a graph; launch it directly".into());
            }
            _ => return Ok(None),
        };
        let shadow = shadow?;
        let refusal = match action {
            Action::LaunchesWithArguments => shadow.fault,
            Action::Launches if shadow.is_behind => {
                return Err(
                    "it has its arguments from a launch that was not counted; count that one too"
                        .into(),
                );
            }
            Action::Launches => shadow.fault.or(shadow.size_refused),
            _ => return Err("it was launched indirectly, so its size is not known".into()),
        };
        if let Some(result) = refusal {
            return Err(refused(
                "give its counting version the same settings",
                result,
            ));
        }
        let (copy, on_device) = self.stocks.counters(place, shadow.counting.buffer_bytes).ok_or(
            "there is no room for more counters; wait for the device more often, or count fewer \
             launches with --launches",
        )?;
        let counters = Counters {
            counting: shadow.counting.clone(),
            on_device,
            copy,
            launch,
        };
        Ok(Some(Prepared {
            shadow,
            counters,
            place,
            ordinal: engine.ordinal,
        }))
    }
}

impl Prepared {
    fn launch(&self, call: &mut Call, action: Action) -> Result<(), i32> {
        let (original, list) = (call.arguments, call.arguments[0]);
        let (mut buffer, index) = (self.counters.on_device, self.shadow.counting.argument);
        self.counters.append_zeroing(list)?;
        let mut arguments = Vec::new();
        if matches!(action, Action::LaunchesWithArguments) {
            arguments.extend(call.handles(ARGUMENTS, index));
            arguments.resize(index as usize, 0);
            arguments.push(at(&mut buffer));
            call.arguments[ARGUMENTS] = at(&mut arguments[..]);
        } else {
            Id::zeKernelSetArgumentValue.call([
                self.shadow.handle,
                index as usize,
                size_of::<usize>(),
                at(&mut buffer),
            ])?;
        }
        call.arguments[1] = self.shadow.handle;
        call.forward();
        call.arguments = original;
        if !call.succeeded() {
            return Err(call.record.result);
        }
        // If this fails, the counts are reported as not delivered.
        let _ = self.counters.append_copy(list);
        if !arguments.is_empty() {
            guard(|| {
                set_behind(call, action, false);
                self.give_the_kernel_its_arguments(call);
            });
        }
        Ok(())
    }

    /// A launch with arguments leaves them on its kernel, and a later launch may rely on that.
    /// We do not know their sizes, so the kernel goes into a list that never runs.
    fn give_the_kernel_its_arguments(&self, call: &Call) {
        if let Some(list) = new_list(self.place, self.ordinal) {
            let [_, kernel, groups, z, size, depth, arguments, next, ..] = call.arguments;
            let _ = call.target().call([
                list, kernel, groups, z, size, depth, arguments, next, 0, 0, 0,
            ]);
            let _ = Id::zeCommandListDestroy.call([list]);
        }
    }
}
