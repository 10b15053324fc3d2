//! After the program has waited, the device is idle anyway: a good time to read timestamps, and
//! a tight bound on when commands ended.

use super::call::Call;
use super::flights::Wait;
use super::state::{self, State};
use crate::overhead;
use crate::thread::Thread;

/// Harvests on a thread of the program's, whose time that takes.
fn harvest(call: &Call, lanes: impl FnOnce(&mut State) -> Option<(Vec<u32>, Wait)>) {
    state::with(|state| {
        let (lanes, wait) = lanes(state)?;
        for lane in lanes {
            state
                .flights
                .harvest(lane, wait, usize::MAX, &mut state.stocks);
        }
        Some(())
    });
    if let Some(thread) = Thread::if_claimed() {
        overhead::count_since(call.record.end, thread);
    }
}

/// Hooks the waits for a queue and for an immediate list.
pub(super) fn for_lane(call: &mut Call) {
    let (start, end) = (call.record.start, call.record.end);
    harvest(call, |state| {
        let lane = state.lanes.get_mut(&call.arguments[0])?;
        lane.idle_at = start;
        Some((vec![lane.id], Wait::Idle(start, end)))
    });
}

pub(super) fn for_device(call: &mut Call) {
    let (start, end) = (call.record.start, call.record.end);
    harvest(call, |state| {
        let lanes = state
            .lanes
            .values()
            .filter(|it| it.place.device == call.arguments[0]);
        Some((
            lanes.map(|lane| lane.id).collect(),
            Wait::Signal(start, end, None),
        ))
    });
}

pub(super) fn for_fence(call: &mut Call) {
    harvest(call, |state| {
        let &(queue, submitted) = state.fences.get(&call.arguments[0])?;
        Some((
            vec![state.lanes.get(&queue)?.id],
            Wait::Signal(submitted, call.record.end, None),
        ))
    });
}

pub(super) fn for_event(call: &mut Call) {
    harvest(call, |state| {
        let event = state.events.get(&call.arguments[0])?;
        let (lane, tick) = event.follows.or(event.flight.map(|key| (key.0, 0)))?;
        Some((
            vec![lane],
            Wait::Signal(tick, call.record.end, event.flight),
        ))
    });
}
