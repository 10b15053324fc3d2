//! Regular lists.
//!
//! We keep each append as a [`Step`], and replay the steps at each execution as if an immediate
//! list had got them then. When the list is closed it gets a last barrier, whose event of ours says
//! that an execution is over.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::events::{Change, Timestamps};
use super::pending::{Milestone, Pending};
use super::pending_command::Source;
use super::plan::Append;
use super::queues::Engine;
use super::replay::Execution;
use super::resources::{EventKind, Place, Readback, Resources, TimingEvent};
use super::state::{self, State};
use super::work::Command;
use crate::api::level_zero::arguments::Created;
use crate::api::level_zero::call::Call;
use crate::core::overhead::as_overhead;
use crate::core::thread::Thread;
use crate::intel::driver::structures::{ListDescription, MutableListDescription, Structure};
use crate::intel::driver::{CommandList, Context, Device, Event};

const IN_ORDER: u32 = 1 << 3;
const CLONEABLE: u32 = 1 << 4;

/// How long to wait for our barrier, behind a list whose own commands have ended.
const END_TIMEOUT: Duration = Duration::from_secs(1);

/// One append.
pub(super) struct Step {
    /// A counter-based event has the meaning that it had at the append, if it had one.
    pub(super) waits: Vec<(Event, Option<Milestone>)>,
    pub(super) command: Option<(Command, Source)>,
    pub(super) change: Option<(Event, Change)>,
}

pub(super) struct RegularList {
    pub(super) engine: Engine,
    /// Whether it is mutable or cloneable. An update would replace our events and a clone would
    /// share them, so we add nothing, and an execution is one untimed command.
    pub(super) is_opaque: bool,
    pub(super) steps: Vec<Step>,
    /// The list's last barrier signals it.
    pub(super) end: Option<Event>,
    /// The events of ours that an execution signals, and those that it reads.
    pub(super) signalled: Vec<Arc<TimingEvent>>,
    inputs: Vec<Arc<TimingEvent>>,
    /// Those that the list itself fills.
    pub(super) readbacks: Vec<Arc<Readback>>,
    /// The last step to share each of the program's events, unless a later one overwrites it.
    sharers: FxHashMap<Event, usize>,
    /// The one that was used longest ago is at the front.
    pub(super) prologues: VecDeque<(CommandList, Arc<Readback>)>,
    pub(super) last: Option<Execution>,
}

impl RegularList {
    fn new(engine: Engine, is_opaque: bool) -> Self {
        Self {
            engine,
            is_opaque,
            steps: Vec::new(),
            end: None,
            signalled: Vec::new(),
            inputs: Vec::new(),
            readbacks: Vec::new(),
            sharers: FxHashMap::default(),
            prologues: VecDeque::new(),
            last: None,
        }
    }

    fn has_commands_to_time(&self) -> bool {
        let mut commands = self.steps.iter().filter_map(|step| step.command.as_ref());
        commands.any(|(command, _)| !command.is_watched())
    }

    /// The list is about to get an append that changes one of the program's events. Returns a
    /// readback if the list must first copy an earlier command's times from it.
    pub(super) fn rescue(
        &mut self,
        event: Event,
        resources: &mut Resources,
    ) -> Option<Arc<Readback>> {
        let (_, source) = self.steps[self.sharers.remove(&event)?].command.as_mut()?;
        *source = Source::LOST;
        let Engine {
            place, computes, ..
        } = self.engine;
        let readback = computes.then(|| resources.timestamp_readback(place, 1))??;
        *source = Source::Copied(readback.clone(), 0);
        self.readbacks.push(readback.clone());
        Some(readback)
    }

    /// Reads the last execution's times, and destroys what we have made for the list.
    pub(super) fn release(self, pending: &mut Pending) {
        for &(_, key) in self.last.iter().flat_map(|last| &last.commands) {
            if let Some(command) = pending.command(key) {
                command.detach();
                command.secure_counts(!command.is_lost());
            }
        }
        if let Some(last) = &self.last {
            pending.collect(last.queue.1, usize::MAX);
        }
        self.prologues.iter().for_each(|(list, _)| list.destroy());
    }
}

impl State {
    /// See [`RegularList::is_opaque`].
    pub(in crate::api::level_zero) fn is_opaque(&self, list: CommandList) -> bool {
        self.lists.get(&list).is_some_and(|list| list.is_opaque)
    }

    /// Keeps an append that the driver has taken.
    pub(super) fn add_to_list(
        &mut self,
        append: Append,
        command: Option<(Command, Source)>,
        timing_event: Option<Arc<TimingEvent>>,
        inputs: Vec<Arc<TimingEvent>>,
    ) -> Option<()> {
        let bound_now = |&event: &Event| {
            let is_counter_based = |event| {
                self.events
                    .get(event)
                    .is_some_and(|event| event.traits.is_counter_based())
            };
            (
                event,
                self.milestone_of(event)
                    .filter(|_| is_counter_based(&event)),
            )
        };
        let waits = append.waits.iter().flatten().map(bound_now).collect();
        let list = self.lists.get_mut(&append.list)?;
        if let Some((handle, _)) = append.change {
            if matches!(command, Some((_, Source::Event(event))) if event == handle) {
                list.sharers.insert(handle, list.steps.len());
            }
            // An append rebinds a counter-based event, and an execution does not.
            if let Some(event) = self
                .events
                .get_mut(&handle)
                .filter(|event| event.traits.is_counter_based())
            {
                let is_read = event.traits.timestamps == Timestamps::Requested;
                (event.milestone, event.substitute) =
                    (None, timing_event.clone().filter(|_| is_read));
            }
        }
        let counters = command.as_ref().and_then(|(command, _)| command.counters());
        list.readbacks
            .extend(counters.map(|counters| counters.readback.clone()));
        list.signalled.extend(timing_event);
        list.inputs.extend(inputs);
        list.steps.push(Step {
            waits,
            command,
            change: append.change,
        });
        Some(())
    }
}

pub(in crate::api::level_zero) fn created(
    call: &mut Call,
    (context, device, description, Created(handle)): (
        Context,
        Device,
        &Structure<ListDescription>,
        Created<CommandList>,
    ),
) {
    let ListDescription { ordinal, flags } = description.body;
    let engine = Engine::new(
        call,
        Place {
            context,
            device,
            ordinal,
        },
        flags & IN_ORDER != 0,
    );
    let is_opaque =
        flags & CLONEABLE != 0 || description.extension::<MutableListDescription>().is_some();
    state::with(|state| {
        state
            .lists
            .insert(handle, RegularList::new(engine, is_opaque))
            .map(drop)
    });
}

pub(in crate::api::level_zero) fn cloned(
    _: &mut Call,
    (original, Created(clone)): (CommandList, Created<CommandList>),
) {
    state::with(|state| {
        let engine = state.lists.get(&original)?.engine;
        state
            .lists
            .insert(clone, RegularList::new(engine, true))
            .map(drop)
    });
}

/// Hooks `zeCommandListClose`, and appends the barrier that ends each execution.
pub(in crate::api::level_zero) fn closing(_: &mut Call, handle: CommandList) {
    state::with(|state| {
        let list = state
            .lists
            .get_mut(&handle)
            .filter(|list| list.end.is_none() && list.has_commands_to_time())?;
        let end = state
            .resources
            .event(list.engine.place, EventKind::default(), false)?;
        handle.append_barrier(Some(end.handle)).ok()?;
        list.end = Some(end.handle);
        list.signalled.push(Arc::new(end));
        Some(())
    });
}

/// Hooks `zeCommandListReset`.
pub(in crate::api::level_zero) fn resetting(_: &mut Call, handle: CommandList) {
    retire(handle, true);
}

/// The program resets or destroys a list, so its last command has ended. Our barrier behind that
/// may be a moment later, and the driver must not lose the list before it.
pub(super) fn retire(handle: CommandList, is_reused: bool) {
    let last_events = state::with(|state| {
        let list = state.lists.get(&handle)?;
        let last = list
            .last
            .as_ref()
            .filter(|last| !list.is_over(last, &state.queues))?;
        Some([
            last.prologue.as_ref().map(|prologue| prologue.done()),
            list.end,
        ])
    });
    let mut has_ended = true;
    if let (Some(events), Some(thread)) = (last_events.flatten(), Thread::current()) {
        let wait = || {
            events
                .iter()
                .flatten()
                .all(|event| event.wait(END_TIMEOUT).is_ok())
        };
        has_ended = as_overhead(thread, || state::as_agent(wait)) == Some(true);
    }
    state::with(|state| {
        let mut list = state.lists.remove(&handle)?;
        if is_reused {
            state
                .lists
                .insert(handle, RegularList::new(list.engine, list.is_opaque));
        }
        if !has_ended {
            // The device may yet signal these, so no other command can have them.
            std::mem::forget((
                std::mem::take(&mut list.signalled),
                std::mem::take(&mut list.readbacks),
            ));
        }
        list.release(&mut state.pending);
        Some(())
    });
}
