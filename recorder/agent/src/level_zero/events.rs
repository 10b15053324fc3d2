//! The program's events. We give its pools timestamps where we may, so that a command can keep
//! its own event, and we read an event before the program resets or destroys it.

use super::call::Call;
use super::driver::{Typed, at};
use super::flights::{Flight, Key};
use super::state::{self, State};
use crate::api::is_session_open;
use crate::guard::guard;

pub(super) const HOST_VISIBLE: u32 = 1 << 0;
const IPC: u32 = 1 << 1;
pub(super) const KERNEL_TIMESTAMP: u32 = 1 << 2;
const MAPPED_TIMESTAMP: u32 = 1 << 3;
const COUNTER_BASED_POOL: u32 = 0x2_0014;
/// Of a counter-based event, in the device's time or the host's.
const COUNTER_TIMESTAMPS: u32 = 1 << 4 | 1 << 5;

/// Whose wish it was that an event has timestamps.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stamps {
    #[default]
    None,
    Ours,
    Programs,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Pool {
    stamps: Stamps,
    is_counter_based: bool,
    added_flags: u32,
    events: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Event {
    pool: usize,
    pub(super) stamps: Stamps,
    /// It needs no reset: each command that is to signal it starts it afresh.
    pub(super) is_counter_based: bool,
    /// Whether anything may have signalled it since the host made or reset it.
    pub(super) is_used: bool,
    /// Whether it changes when we cannot see: by a regular list, or a reset on the device.
    pub(super) is_volatile: bool,
    /// The last command that was to signal it.
    pub(super) flight: Option<Key>,
    /// A lane's id and a tick, if the signal comes behind all that was launched there by then.
    pub(super) follows: Option<(u32, u64)>,
}

impl State {
    /// The flight whose times are, or will be, in one of the program's events.
    pub(super) fn reader(&mut self, event: usize) -> Option<&mut Flight> {
        let key = self.events.get(&event)?.flight?;
        self.flights.get(key).filter(|flight| flight.reads(event))
    }

    pub(super) fn is_counter_based(&self, event: usize) -> bool {
        self.events
            .get(&event)
            .is_some_and(|it| it.is_counter_based)
    }

    fn forget_event(&mut self, event: usize) {
        if let Some(flight) = self.reader(event) {
            flight.orphan();
        }
        if let Some(pool) = self
            .events
            .remove(&event)
            .and_then(|it| self.pools.get_mut(&it.pool))
        {
            pool.events = pool.events.saturating_sub(1);
        }
    }
}

/// Hooks `zeEventPoolCreate`.
pub(super) fn create_pool(call: &mut Call) {
    let Some(asked) = call.pointee::<Typed<[u32; 2]>>(1) else {
        return call.forward();
    };
    let (flags, original) = (asked.body[0], call.arguments[1]);
    let has_stamps = flags & (KERNEL_TIMESTAMP | MAPPED_TIMESTAMP) != 0;
    let mut pool = Pool {
        stamps: if has_stamps {
            Stamps::Programs
        } else {
            Stamps::None
        },
        is_counter_based: asked.extension::<()>(COUNTER_BASED_POOL).is_some(),
        ..Pool::default()
    };
    // A pool cannot have timestamps and be shared, and counter-based events are reused too soon.
    let wanted = if has_stamps {
        HOST_VISIBLE
    } else {
        HOST_VISIBLE | KERNEL_TIMESTAMP
    };
    if flags & IPC == 0 && !pool.is_counter_based && wanted & !flags != 0 && is_session_open() {
        let mut changed = asked;
        changed.body[0] |= wanted;
        call.arguments[1] = at(&mut changed);
        call.forward();
        call.arguments[1] = original;
        if call.succeeded() {
            pool.added_flags = wanted & !flags;
            pool.stamps = if has_stamps {
                Stamps::Programs
            } else {
                Stamps::Ours
            };
        }
    }
    if !call.succeeded() {
        call.forward();
    }
    if call.succeeded() {
        guard(|| state::with(|state| state.pools.insert(call.created(), pool)));
    }
}

/// Hooks `zeEventPoolOpenIpcHandle`, whose last argument is its second word.
pub(super) fn pool_opened(call: &mut Call) {
    state::with(|state| {
        state
            .pools
            .insert(call.pointee(1).unwrap_or(0), Pool::default())
    });
}

/// Hooks `zeEventPoolGetFlags`.
pub(super) fn hide_pool_flags(call: &mut Call) {
    let pool = state::with(|state| state.pools.get(&call.arguments[0]).copied());
    if let (Some(pool), Some(flags)) = (pool.flatten(), call.pointee::<u32>(1)) {
        call.set_pointee(1, flags & !pool.added_flags);
    }
}

/// Programs do destroy a pool and leave its events.
pub(super) fn destroying_pool(call: &mut Call) {
    let pool = call.arguments[0];
    state::with(|state| {
        if state.pools.remove(&pool).is_none_or(|it| it.events == 0) {
            return;
        }
        let left = state.events.iter().filter(|(_, event)| event.pool == pool);
        for event in left.map(|(&handle, _)| handle).collect::<Vec<_>>() {
            state.forget_event(event);
        }
    });
}

/// Hooks `zeEventCreate`.
pub(super) fn created(call: &mut Call) {
    let pool = call.arguments[0];
    state::with(|state| {
        let known = state.pools.get_mut(&pool)?;
        known.events += 1;
        let Pool {
            stamps,
            is_counter_based,
            ..
        } = *known;
        let event = Event {
            pool,
            stamps,
            is_counter_based,
            ..Event::default()
        };
        state.events.insert(call.created(), event)
    });
}

/// Hooks `zeEventCounterBasedCreate`, and the extension that came before it.
pub(super) fn counter_created(call: &mut Call) {
    let flags = call.pointee::<Typed<u32>>(2).map_or(0, |it| it.body);
    let event = Event {
        stamps: if flags & COUNTER_TIMESTAMPS == 0 {
            Stamps::None
        } else {
            Stamps::Programs
        },
        is_counter_based: true,
        ..Event::default()
    };
    state::with(|state| state.events.insert(call.created(), event));
}

pub(super) fn destroying(call: &mut Call) {
    state::with(|state| state.forget_event(call.arguments[0]));
}

/// Hooks `zeEventHostSignal`.
pub(super) fn signalling(call: &mut Call) {
    state::with(|state| {
        state
            .events
            .get_mut(&call.arguments[0])
            .map(|it| it.is_used = true)
    });
}

/// Hooks `zeEventHostReset`. An unfinished command signals its event all the same.
pub(super) fn resetting(call: &mut Call) {
    let handle = call.arguments[0];
    state::with(|state| {
        let is_pending = state.reader(handle).is_some_and(|it| !it.settle_on_trust());
        state
            .events
            .get_mut(&handle)
            .map(|it| it.is_used = is_pending)
    });
}
