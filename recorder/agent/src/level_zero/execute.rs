//! The calls that submit regular command lists. Each of their commands is recorded as caused by
//! that call.

use gprec_ring::{Call as CallRecord, Launch};

use super::append::{report_if_unknown, signalling};
use super::blocks;
use super::call::Call;
use super::driver::{Callee, at};
use super::flights::{Key, Source};
use super::objects::Lane;
use super::state::{self, State};
use super::table::Id;
use super::work::Command;
use crate::guard::guard;
use crate::harvester;
use crate::thread::Thread;

const COUNTS_PATIENCE_NS: usize = 10_000_000_000;

/// The lists of one call.
pub(super) struct Batch {
    pub(super) function: u16,
    pub(super) is_recorded: bool,
    pub(super) handle: usize,
    pub(super) lane: Lane,
    /// The program's, with our prologues among them.
    pub(super) lists: Vec<usize>,
    pub(super) recordings: Vec<usize>,
    pub(super) commands: Vec<(Key, Command)>,
}

impl Batch {
    fn new(call: &Call, state: &mut State) -> Option<Self> {
        let handle = call.arguments[0];
        let mut batch = Self {
            function: call.record.function,
            is_recorded: call.thread.is_some(),
            handle,
            lane: *state.lanes.get(&handle)?,
            lists: Vec::new(),
            recordings: Vec::new(),
            commands: Vec::new(),
        };
        if state.capturing.contains(&handle) {
            return None;
        }
        if let Some(thread) = call.thread {
            state.announce(handle, thread);
        }
        for &list in call.handles(2, call.int(1)) {
            if let Some(mut recording) = state.recordings.remove(&list) {
                recording.execute(list, &mut batch, state);
                state.recordings.insert(list, recording);
            }
            batch.lists.push(list);
        }
        Some(batch)
    }

    /// `is_whole` says whether the driver took the lists as we gave them.
    fn conclude(&self, call: &mut Call, is_whole: bool, fence: usize) {
        let ids = Thread::current().filter(|_| call.succeeded());
        call.record.backend = self.lane.backend;
        let thread = call
            .thread
            .take()
            .filter(|thread| thread.push(call.record.words()));
        let launch = |(_, command): &(Key, Command)| {
            let id = ids?.new_command_id();
            if let Some(thread) = thread {
                let call = CallRecord {
                    function: command.function,
                    ..call.record
                };
                let work = command.announced(thread);
                thread.push(
                    Launch {
                        call,
                        command: id,
                        queue: self.lane.id,
                        work,
                    }
                    .command_words(),
                );
            }
            Some(id)
        };
        let launched: Vec<Option<u64>> = self.commands.iter().map(launch).collect();
        state::with(|state| {
            for (&(key, _), id) in self.commands.iter().zip(launched) {
                if let Some(flight) = state.flights.get(key).filter(|_| !is_whole) {
                    flight.source = Source::LOST;
                    flight.secure_counts(false);
                }
                match id {
                    Some(id) => state.flights.launched(key, id, call.record.end),
                    None => state.flights.cancel(key),
                }
            }
            for list in &self.recordings {
                if let Some(recording) = state.recordings.get_mut(list) {
                    recording.submitted(call.record.end, is_whole);
                }
            }
            if let Some((_, submitted)) = state.fences.get_mut(&fence) {
                *submitted = call.record.end;
            }
        });
        harvester::watch();
    }
}

/// Hooks `zeCommandQueueExecuteCommandLists`.
pub(super) fn on_queue(call: &mut Call) {
    submit(call, call.arguments[3]);
}

/// Hooks the functions that append regular lists to an immediate one.
pub(super) fn on_list(call: &mut Call) {
    guard(|| signalling(call));
    submit(call, 0);
}

/// A list has one set of counters, so under `--blocks` we do wait for its last execution. One that
/// outlasts our patience may be waiting for the program, and then we wait no more.
fn await_counts(call: &Call) {
    for list in call.handles(2, call.int(1)) {
        if let Some(Some(end)) = state::with(|state| state.recordings.get(list)?.end_of_counting())
        {
            let _ = Id::zeEventHostSynchronize.call([end, COUNTS_PATIENCE_NS]);
        }
    }
}

fn submit(call: &mut Call, fence: usize) {
    if blocks::is_on() {
        guard(|| await_counts(call));
    }
    let batch = guard(|| state::with(|state| Batch::new(call, state)));
    let Some(mut batch) = batch.flatten().flatten() else {
        call.forward();
        if call.succeeded() {
            guard(|| report_if_unknown(call.arguments[0]));
        }
        return;
    };
    let original = call.arguments;
    let has_prologue = batch.lists.len() > call.int(1) as usize;
    if has_prologue {
        call.arguments[1] = batch.lists.len();
        call.arguments[2] = at(&mut batch.lists[..]);
    }
    call.forward();
    let is_whole = call.succeeded();
    // Some drivers refuse to mix kinds of list.
    if has_prologue && !is_whole {
        call.arguments = original;
        call.forward();
    }
    guard(|| batch.conclude(call, is_whole, fence));
}
