//! The lives of queues, command lists, fences and contexts.

use gprec_ring::{Backend, Note};

use super::call::Call;
use super::devices;
use super::driver::{self, Typed};
use super::recording::Recording;
use super::state::{self, State};
use super::stock::Place;
use crate::process::new_queue_id;
use crate::thread::Thread;

const QUEUE_IN_ORDER: u32 = 1 << 1;
const LIST_IN_ORDER: u32 = 1 << 3;
const LIST_CLONEABLE: u32 = 1 << 4;
const MUTABLE_LIST: u32 = 0x2_0016;

/// Where and how a list's commands run.
#[derive(Clone, Copy)]
pub(super) struct Engine {
    pub(super) ordinal: u32,
    pub(super) in_order: bool,
    /// Whether it can run kernels, which a copy of timestamps is.
    pub(super) computes: bool,
}

/// A queue, or an immediate list.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub(super) id: u32,
    pub(super) place: Place,
    pub(super) engine: Engine,
    pub(super) backend: Backend,
    /// All that was submitted by this tick has ended.
    pub(super) idle_at: u64,
    is_announced: bool,
}

impl State {
    /// Tells the collector of a lane, before its first recorded command.
    pub(super) fn announce(&mut self, lane: usize, thread: &Thread) {
        if let Some(lane) = self.lanes.get_mut(&lane).filter(|it| !it.is_announced) {
            lane.is_announced = thread.note(&Note::Queue {
                queue: lane.id,
                in_order: lane.engine.in_order,
                device: devices::describe(lane.place.device),
            });
        }
    }
}

/// For a call that has made something from a context and a device.
fn locate(call: &mut Call, ordinal: u32, in_order: bool) -> (Place, Engine) {
    let [context, device, ..] = call.arguments;
    devices::put_to_work(device, call);
    let computes = devices::computes(device, ordinal);
    (
        Place { context, device },
        Engine {
            ordinal,
            in_order,
            computes,
        },
    )
}

fn add_lane(call: &mut Call, in_order_flag: u32) {
    let [ordinal, _, flags] = call
        .pointee::<Typed<[u32; 3]>>(2)
        .map_or([0; 3], |it| it.body);
    let (place, engine) = locate(call, ordinal, flags & in_order_flag != 0);
    let lane = Lane {
        id: new_queue_id(),
        place,
        engine,
        backend: call.record.backend,
        idle_at: 0,
        is_announced: false,
    };
    state::with(|state| state.lanes.insert(call.created(), lane));
}

/// The order of a queue's commands is up to its lists.
pub(super) fn queue_created(call: &mut Call) {
    add_lane(call, 0);
}

pub(super) fn immediate_created(call: &mut Call) {
    add_lane(call, QUEUE_IN_ORDER);
}

pub(super) fn list_created(call: &mut Call) {
    let Some(description) = call.pointee::<Typed<[u32; 2]>>(2) else {
        return;
    };
    let [ordinal, flags] = description.body;
    let (place, engine) = locate(call, ordinal, flags & LIST_IN_ORDER != 0);
    // A clone would share our events, and an update would replace them.
    let is_opaque =
        flags & LIST_CLONEABLE != 0 || description.extension::<()>(MUTABLE_LIST).is_some();
    state::with(|state| {
        state
            .recordings
            .insert(call.created(), Recording::new(place, engine, is_opaque))
    });
}

pub(super) fn list_cloned(call: &mut Call) {
    state::with(|state| {
        let clone = state.recordings.get(&call.arguments[0])?.emptied();
        state.recordings.insert(call.created(), clone)
    });
}

/// Ends a list with a signal of ours, which says when an execution is over.
pub(super) fn closing_list(call: &mut Call) {
    let list = call.arguments[0];
    state::with(|state| {
        let recording = state
            .recordings
            .get_mut(&list)
            .filter(|it| it.needs_an_end())?;
        let end = recording.borrow_event(&mut state.stocks)?;
        recording.end = driver::barrier(list, end).ok().map(|()| end);
        Some(())
    });
}

pub(super) fn resetting_list(call: &mut Call) {
    let list = call.arguments[0];
    state::with(|state| {
        let recording = state.recordings.remove(&list)?;
        state.recordings.insert(list, recording.emptied());
        recording.retire(state);
        Some(())
    });
}

/// Hooks the destruction of a queue too. A lane's flights outlive it.
pub(super) fn destroying_list(call: &mut Call) {
    let handle = call.arguments[0];
    state::with(|state| {
        state.lanes.remove(&handle);
        state.capturing.retain(|&list| list != handle);
        if let Some(recording) = state.recordings.remove(&handle) {
            recording.retire(state);
        }
    });
}

pub(super) fn destroying_context(call: &mut Call) {
    let context = call.arguments[0];
    state::with(|state| {
        state.flights.give_up_context(context);
        let left = state
            .recordings
            .extract_if(|_, it| it.place.context == context);
        for (_, recording) in left.collect::<Vec<_>>() {
            recording.retire(state);
        }
        state.lanes.retain(|_, lane| lane.place.context != context);
        state.stocks.destroy(context);
    });
    state::harvest_everything();
}

pub(super) fn fence_created(call: &mut Call) {
    state::with(|state| state.fences.insert(call.created(), (call.arguments[0], 0)));
}

pub(super) fn destroying_fence(call: &mut Call) {
    state::with(|state| state.fences.remove(&call.arguments[0]));
}

pub(super) fn capture_began(call: &mut Call) {
    state::with(|state| state.capturing.push(call.arguments[0]));
}

pub(super) fn capture_ended(call: &mut Call) {
    state::with(|state| state.capturing.retain(|&list| list != call.arguments[0]));
}
