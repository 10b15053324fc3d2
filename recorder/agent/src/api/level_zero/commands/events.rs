//! The program's events and their pools.

use std::ptr;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::pending::{Key, Milestone};
use super::pending_command::PendingCommand;
use super::queues::Engine;
use super::resources::TimingEvent;
use super::state::{self, State, now};
use crate::api::level_zero::arguments::{Created, Skip};
use crate::api::level_zero::call::Call;
use crate::core::guard::guard;
use crate::core::thread::prepares_timing;
use crate::intel::driver::structures::{
    CounterBasedEventDescription, CounterBasedPoolDescription, POOL_HOST_VISIBLE, POOL_IPC,
    POOL_MAPPED_TIMESTAMPS, POOL_TIMESTAMPS, PoolDescription, Structure,
};
use crate::intel::driver::{Event, EventPool};

/// Flags of a counter-based event. The first two are those of a counter-based pool too.
const ON_IMMEDIATE_LISTS: u32 = 1 << 0;
const ON_REGULAR_LISTS: u32 = 1 << 1;
const COUNTER_TIMESTAMPS: u32 = 1 << 4;
const COUNTER_MAPPED_TIMESTAMPS: u32 = 1 << 5;

/// Why an event has timestamps.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Timestamps {
    #[default]
    None,
    /// We added them to its pool, and the program does not read them.
    Added,
    Requested,
}

/// What an event was made as.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub(super) timestamps: Timestamps,
    pub(super) is_mapped: bool,
    /// The flags of a counter-based event.
    counter_flags: Option<u32>,
    /// Whether we may read it. Other processes can reset an event that they share.
    pub(super) is_readable: bool,
    /// Whether its timestamps are read where no substitute can answer: by another process, or by
    /// a regular list at each execution.
    pub(super) needs_own_timestamps: bool,
}

impl Traits {
    pub(super) fn is_counter_based(self) -> bool {
        self.counter_flags.is_some()
    }

    /// Whether the driver lets a list signal it.
    pub(super) fn suits(self, engine: &Engine, is_immediate: bool) -> bool {
        self.counter_flags.is_none_or(|flags| {
            let lists = match flags & (ON_IMMEDIATE_LISTS | ON_REGULAR_LISTS) {
                0 => ON_IMMEDIATE_LISTS,
                lists => lists,
            };
            let needed = if is_immediate {
                ON_IMMEDIATE_LISTS
            } else {
                ON_REGULAR_LISTS
            };
            engine.in_order && lists & needed != 0
        })
    }
}

#[derive(Default)]
pub(super) struct Pool {
    traits: Traits,
    added_flags: u32,
    events: FxHashSet<Event>,
}

/// What an append does to one of the program's events.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Signal,
    /// A signal that waits for all that comes before it in the list.
    Barrier,
    Reset,
}

#[derive(Default)]
pub(super) struct ProgramEvent {
    pool: Option<EventPool>,
    pub(super) traits: Traits,
    /// Whether anything may have signalled it since the host made or reset it.
    is_used: bool,
    /// Whether it can be signalled without our knowledge, by a graph or a mutable list.
    is_untracked: bool,
    /// The command whose times it holds or will hold, if it is shared.
    pub(super) reader: Option<Key>,
    /// What its signal proves, and the tick at which it got that meaning.
    pub(super) milestone: Option<(Milestone, u64)>,
    /// The event of ours that has the times which the program expects in this one.
    pub(super) substitute: Option<Arc<TimingEvent>>,
}

impl ProgramEvent {
    /// Whether its next signal can only be that of the next command to name it.
    pub(super) fn is_fresh(&self) -> bool {
        self.traits.is_counter_based() || !(self.is_used || self.is_untracked)
    }

    /// A queue is about to change the event, behind the entries of `milestone`.
    #[inline]
    pub(super) fn will_change(&mut self, change: Change, milestone: Milestone) {
        let proven = if self.is_fresh() {
            milestone
        } else {
            milestone.emptied()
        };
        self.milestone = (change != Change::Reset).then(|| (proven, now()));
        self.is_used = true;
    }
}

impl State {
    /// Returns the command whose times are, or will be, in one of the program's events.
    pub(super) fn reader(&mut self, event: Event) -> Option<&mut PendingCommand> {
        let key = self.events.get(&event)?.reader?;
        self.pending
            .command(key)
            .filter(|command| command.reads(event))
    }

    /// Returns what the signal of an event proves at present.
    pub(super) fn milestone_of(&self, event: Event) -> Option<Milestone> {
        Some(self.events.get(&event)?.milestone?.0)
    }

    /// Something that we cannot follow may signal the event from now on.
    pub(super) fn untrack(&mut self, event: Event) {
        if let Some(reader) = self.reader(event) {
            reader.settle_or_lose();
        }
        if let Some(event) = self.events.get_mut(&event) {
            (event.is_untracked, event.milestone, event.substitute) = (true, None, None);
        }
    }

    fn forget_event(&mut self, event: Event) -> Option<()> {
        if let Some(reader) = self.reader(event) {
            reader.detach();
        }
        let pool = self.events.remove(&event)?.pool?;
        self.pools.get_mut(&pool)?.events.remove(&event);
        Some(())
    }
}

/// Hooks `zeEventPoolCreate`, and adds timestamps to the pool where it may have them.
///
/// # Safety
/// The call must be of that function.
pub(in crate::api::level_zero) unsafe fn create_pool(
    call: &mut Call,
    (_, asked): (Skip, &Structure<PoolDescription>),
) {
    let flags = asked.body.flags;
    let has_timestamps = flags & (POOL_TIMESTAMPS | POOL_MAPPED_TIMESTAMPS) != 0;
    let counter_based = asked.extension::<CounterBasedPoolDescription>();
    let mut pool = Pool::default();
    pool.traits.counter_flags = counter_based.map(|extension| extension.flags);
    // A pool cannot both have timestamps and be shared, and counter-based events are never read.
    let may_change = flags & POOL_IPC == 0 && counter_based.is_none();
    let wanted = POOL_HOST_VISIBLE | if has_timestamps { 0 } else { POOL_TIMESTAMPS };
    if may_change && wanted & !flags != 0 && prepares_timing() {
        let mut changed = *asked;
        changed.body.flags |= wanted;
        let address = ptr::from_ref(&changed).expose_provenance();
        // SAFETY: the second argument is the description, and ours outlives the call.
        unsafe { call.with_words([(1, address)], Call::forward) };
        pool.added_flags = if call.succeeded() { wanted & !flags } else { 0 };
    }
    if !call.succeeded() {
        call.forward();
    }
    pool.traits = Traits {
        timestamps: match (has_timestamps, pool.added_flags) {
            (true, _) => Timestamps::Requested,
            (false, 0) => Timestamps::None,
            (false, _) => Timestamps::Added,
        },
        is_mapped: flags & POOL_MAPPED_TIMESTAMPS != 0,
        is_readable: may_change && (flags | pool.added_flags) & POOL_HOST_VISIBLE != 0,
        needs_own_timestamps: has_timestamps && flags & POOL_IPC != 0,
        ..pool.traits
    };
    if !call.succeeded() {
        return;
    }
    // SAFETY: the driver has written the new pool through the last argument.
    if let Some(Created(handle)) = unsafe { call.arguments(4) } {
        guard(|| state::with(|state| state.pools.insert(handle, pool)));
    }
}

/// Hooks `zeEventPoolOpenIpcHandle`, whose last argument is its second word.
pub(in crate::api::level_zero) fn pool_opened(
    _: &mut Call,
    (_, Created(pool)): (Skip, Created<EventPool>),
) {
    state::with(|state| state.pools.insert(pool, Pool::default()));
}

/// Hooks `zeEventPoolGetFlags`.
pub(in crate::api::level_zero) fn hide_pool_flags(
    _: &mut Call,
    (pool, flags): (EventPool, &mut u32),
) {
    state::with(|state| {
        state
            .pools
            .get(&pool)
            .map(|pool| *flags &= !pool.added_flags)
    });
}

/// Programs do destroy a pool and leave its events.
pub(in crate::api::level_zero) fn destroying_pool(_: &mut Call, pool: EventPool) {
    state::with(|state| {
        for event in state.pools.remove(&pool).unwrap_or_default().events {
            state.forget_event(event);
        }
    });
}

/// Hooks `zeEventCreate`.
pub(in crate::api::level_zero) fn created(
    _: &mut Call,
    (pool, _, Created(handle)): (EventPool, Skip, Created<Event>),
) {
    state::with(|state| {
        state.forget_event(handle);
        let known = state.pools.get_mut(&pool)?;
        known.events.insert(handle);
        let event = ProgramEvent {
            pool: Some(pool),
            traits: known.traits,
            ..ProgramEvent::default()
        };
        state.events.insert(handle, event)
    });
}

/// Hooks `zeEventCounterBasedCreate`, and the extension that came before it.
pub(in crate::api::level_zero) fn counter_based_created(
    _: &mut Call,
    (_, description, Created(handle)): (
        Skip<2>,
        Option<&Structure<CounterBasedEventDescription>>,
        Created<Event>,
    ),
) {
    // The driver's default suits lists of both kinds.
    let flags = description.map_or(ON_IMMEDIATE_LISTS | ON_REGULAR_LISTS, |given| {
        given.body.flags
    });
    let traits = Traits {
        timestamps: match flags & (COUNTER_TIMESTAMPS | COUNTER_MAPPED_TIMESTAMPS) {
            0 => Timestamps::None,
            _ => Timestamps::Requested,
        },
        is_mapped: flags & COUNTER_MAPPED_TIMESTAMPS != 0,
        counter_flags: Some(flags),
        ..Traits::default()
    };
    let event = ProgramEvent {
        traits,
        ..ProgramEvent::default()
    };
    state::with(|state| state.events.insert(handle, event));
}

pub(in crate::api::level_zero) fn destroying(_: &mut Call, event: Event) {
    state::with(|state| state.forget_event(event));
}

/// Hooks `zeEventHostSignal`.
pub(in crate::api::level_zero) fn signalling(_: &mut Call, event: Event) {
    state::with(|state| {
        let event = state
            .events
            .get_mut(&event)
            .filter(|event| !event.traits.is_counter_based())?;
        (event.is_used, event.milestone, event.substitute) = (true, None, None);
        Some(())
    });
}

/// Hooks `zeEventHostReset`. An unfinished command signals its event all the same.
pub(in crate::api::level_zero) fn resetting(_: &mut Call, event: Event) {
    state::with(|state| {
        let is_pending = state
            .reader(event)
            .is_some_and(|reader| !reader.settle_on_trust());
        let event = state
            .events
            .get_mut(&event)
            .filter(|event| !event.traits.is_counter_based())?;
        (event.is_used, event.milestone, event.substitute) = (is_pending, None, None);
        Some(())
    });
}

/// Hooks `zeCommandListUpdateMutableCommandSignalEventExp`.
pub(in crate::api::level_zero) fn given_to_mutable_list(
    _: &mut Call,
    (_, event): (Skip<2>, Event),
) {
    state::with(|state| state.untrack(event));
}
