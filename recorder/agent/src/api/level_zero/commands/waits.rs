//! The calls by which the program learns that work has finished. Each hook runs after a success,
//! and records the commands that this proves to have ended. The call's end bounds their times.

use super::pending::{Milestone, Proof};
use super::state::{self, State};
use crate::api::level_zero::call::Call;
use crate::core::overhead::as_overhead;
use crate::core::thread::Thread;
use crate::intel::driver::{CommandList, CommandQueue, Device, Event, Fence, Handle};

/// Runs on a thread of the program's, whose time that takes.
fn harvest(work: impl FnOnce(&mut State) -> Option<()>) {
    if let Some(thread) = Thread::if_claimed() {
        state::with(|state| as_overhead(thread, || work(state)));
    }
}

/// A queue that is not in order may have finished more than the signal proves, and asking is safe.
fn signalled(state: &mut State, milestone: Milestone, call: &Call) -> Option<()> {
    state
        .pending
        .reach(milestone, Proof::signal(call.record.end));
    state.pending.collect(milestone.queue, usize::MAX);
    Some(())
}

fn for_idle_queue(call: &Call, handle: usize) {
    let proof = Proof {
        submitted_by: call.record.start,
        seen: call.record.end,
        is_idle: true,
    };
    harvest(|state| {
        let queue = state.queues.get_mut(&handle)?;
        queue.idle_at = proof.submitted_by;
        state.pending.reach(Milestone::all_of(queue.id), proof);
        Some(())
    });
}

pub(in crate::api::level_zero) fn for_queue(call: &mut Call, queue: CommandQueue) {
    for_idle_queue(call, queue.word());
}

pub(in crate::api::level_zero) fn for_list(call: &mut Call, list: CommandList) {
    for_idle_queue(call, list.word());
}

pub(in crate::api::level_zero) fn for_device(call: &mut Call, device: Device) {
    let proof = Proof {
        submitted_by: call.record.start,
        ..Proof::signal(call.record.end)
    };
    harvest(|state| {
        let queues = state.queues.values();
        for queue in queues.filter(|queue| queue.engine.place.device == device) {
            state.pending.reach(Milestone::all_of(queue.id), proof);
        }
        Some(())
    });
}

/// Hooks the wait for a fence, and the query of its status.
pub(in crate::api::level_zero) fn for_fence(call: &mut Call, fence: Fence) {
    harvest(|state| {
        let milestone = state.fences.remove(&fence)?;
        signalled(state, milestone, call)
    });
}

pub(in crate::api::level_zero) fn destroying_fence(_: &mut Call, fence: Fence) {
    state::with(|state| state.fences.remove(&fence));
}

/// Hooks the wait for an event, and the query of its status.
pub(in crate::api::level_zero) fn for_event(call: &mut Call, event: Event) {
    harvest(|state| {
        // Another thread may have given the event to a new command since the call returned.
        let is_older = |&mut (_, since): &mut (Milestone, u64)| since <= call.record.end;
        let (milestone, _) = state.events.get_mut(&event)?.milestone.take_if(is_older)?;
        signalled(state, milestone, call)
    });
}
