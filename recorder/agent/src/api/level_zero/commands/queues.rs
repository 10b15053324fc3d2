//! The lives of command queues, immediate lists and contexts.

use std::time::Duration;

use gprec_ring::{DeviceType, Message};

use super::pending::{Milestone, Proof};
use super::resources::{EventKind, Place};
use super::state::{self, State, now};
use super::{clock, lists};
use crate::api::level_zero::arguments::Created;
use crate::api::level_zero::call::Call;
use crate::core::process::new_queue_id;
use crate::core::thread::{Thread, is_session_open};
use crate::intel::driver::structures::{QueueDescription, Structure};
use crate::intel::driver::{CommandList, CommandQueue, Context, Device, Handle};

const IN_ORDER: u32 = 1 << 1;
const SYNCHRONOUS: u32 = 1;

/// Where and how a list's commands run.
#[derive(Clone, Copy)]
pub(super) struct Engine {
    pub(super) place: Place,
    pub(super) in_order: bool,
    /// Whether it can run kernels, which a copy of timestamps is.
    pub(super) computes: bool,
    /// See [`Device::flushes_for_host`].
    pub(super) flushes_for_host: bool,
}

impl Engine {
    /// Describes the engine of a queue or list that `call` has just made.
    pub(super) fn new(call: &mut Call, place: Place, in_order: bool) -> Self {
        call.put_to_work(place.device);
        Self {
            place,
            in_order,
            computes: place.device.computes(place.ordinal),
            flushes_for_host: place.device.flushes_for_host(),
        }
    }
}

/// A command queue, or an immediate list.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    pub(super) id: u32,
    /// Only an immediate list can be in order. A command queue leaves that to the lists it runs.
    pub(super) engine: Engine,
    pub(super) device_type: DeviceType,
    /// Whether each call that gives it work also waits for that work.
    pub(super) is_synchronous: bool,
    /// All that was submitted by this tick has ended.
    pub(super) idle_at: u64,
    /// Whether the collector has been told of it.
    pub(super) is_announced: bool,
    /// Whether it has had a recorded command since its device's clock was last read.
    pub(super) was_used: bool,
}

impl Queue {
    /// Call this before each recorded command.
    #[inline]
    pub(super) fn announce(&mut self, thread: &Thread) {
        self.was_used = true;
        if !self.is_announced {
            self.is_announced = thread.send(&Message::Queue {
                queue: self.id,
                in_order: self.engine.in_order,
                device: self.engine.place.device.describe(),
                stream: None,
            });
        }
    }
}

impl State {
    /// The call that added these entries to a queue has succeeded, and returned at this tick.
    #[inline]
    pub(super) fn submitted(&mut self, queue: &Queue, added: Milestone, tick: u64) {
        self.pending.submitted(added, tick);
        if queue.is_synchronous {
            self.pending.reach(added.and_earlier(), Proof::signal(tick));
        }
    }

    /// Returns where a list of either kind runs, and whether it is a regular one.
    pub(in crate::api::level_zero) fn place_of(&self, list: CommandList) -> Option<(Place, bool)> {
        let regular = self.lists.get(&list).map(|list| (list.engine.place, true));
        regular.or_else(|| Some((self.queues.get(&list.word())?.engine.place, false)))
    }
}

type Creation<'a, H> = (
    Context,
    Device,
    &'a Structure<'a, QueueDescription>,
    Created<H>,
);

fn add<H: Handle>(call: &mut Call, creation: Creation<H>, may_be_in_order: bool) {
    let (context, device, description, Created(handle)) = creation;
    let QueueDescription {
        ordinal,
        flags,
        mode,
        ..
    } = description.body;
    let place = Place {
        context,
        device,
        ordinal,
    };
    let queue = Queue {
        id: new_queue_id(),
        engine: Engine::new(call, place, may_be_in_order && flags & IN_ORDER != 0),
        device_type: call.record.device_type,
        is_synchronous: mode == SYNCHRONOUS,
        idle_at: 0,
        is_announced: false,
        was_used: false,
    };
    if is_session_open() {
        state::as_agent(|| clock::probe(device));
    }
    state::with(|state| state.queues.insert(handle.word(), queue));
}

pub(in crate::api::level_zero) fn created(call: &mut Call, creation: Creation<CommandQueue>) {
    add(call, creation, false);
}

pub(in crate::api::level_zero) fn immediate_created(
    call: &mut Call,
    creation: Creation<CommandList>,
) {
    add(call, creation, true);
}

/// Hooks `zeCommandQueueDestroy`. The API has the program wait for the queue first.
pub(in crate::api::level_zero) fn destroying(_: &mut Call, queue: CommandQueue) {
    state::with(|state| {
        let queue = state.queues.remove(&queue.word())?;
        Some(state.pending.collect(queue.id, usize::MAX))
    });
}

/// Hooks `zeCommandListDestroy`, for lists of both kinds.
///
/// Intel's driver waits for an immediate list before destroying it. We do that wait ourselves, so
/// as to read the list's events while it still exists: the first query to find an event signalled
/// writes to its list (`unsetCmdQueue` in `event/event.cpp`).
pub(in crate::api::level_zero) fn destroying_list(call: &mut Call, list: CommandList) {
    call.record.start = now();
    lists::retire(list, false);
    let unfinished = state::with(|state| {
        let is_capturing = state.captures.has(list.word());
        state.captures.end(list);
        let queue = state.queues.remove(&list.word())?;
        let all = Some(Milestone::all_of(queue.id));
        let all = all.filter(|&all| !is_capturing && state.pending.has_any(all))?;
        let end = (state.resources).event(queue.engine.place, EventKind::default(), false)?;
        Some((all, end))
    });
    if let Some((all, end)) = unfinished.flatten() {
        let wait = || {
            (list.append_barrier(Some(end.handle))).and_then(|()| end.handle.wait(Duration::MAX))
        };
        let has_ended = state::as_agent(wait) == Some(Ok(()));
        state::with(|state| {
            if has_ended {
                state.pending.reach(all, Proof::signal(now()));
                state.pending.cancel(all);
            }
            drop(end);
        });
    }
}

/// The API has the program wait for all of a context's work before destroying it.
pub(in crate::api::level_zero) fn destroying_context(_: &mut Call, context: Context) {
    state::with(|state| {
        let proof = Proof {
            is_idle: true,
            submitted_by: u64::MAX,
            seen: now(),
        };
        for (queue, owner) in state.pending.busy_queues() {
            if owner == context {
                state.pending.reach(Milestone::all_of(queue), proof);
                state.pending.cancel(Milestone::all_of(queue));
            }
        }
        let left = (state.lists).extract_if(|_, list| list.engine.place.context == context);
        for (_, list) in left {
            list.release(&mut state.pending);
        }
        (state.queues).retain(|_, queue| queue.engine.place.context != context);
        state.resources.destroy(context);
    });
}
