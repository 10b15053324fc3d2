//! Joins commands to the calls that launched them, as both stream by.
//!
//! An arrow needs its number at both ends, and is drawn only if both are in the export. Commands
//! come in the order of their launch, wait while the calls pass that time, and leave in the order
//! of their start. Memory holds the commands that were in flight together.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter::Peekable;

use gprec_analysis::input::records::{CallRow, CommandRow};
use gprec_format::ProcessId;

/// How far a command's launch may lie from its call's start. A producer can convert the two from
/// its own clock at different moments.
const SLACK_NS: u64 = 1_000_000;

pub(super) struct Launch<'a> {
    pub row: CommandRow<'a>,
    pub flow: Option<u64>,
}

pub(super) struct Launches<'a, Commands: Iterator> {
    upcoming: Peekable<Commands>,
    /// The commands whose call may yet come. The first has the serial number `released`.
    waiting: VecDeque<Launch<'a>>,
    released: usize,
    /// The serial numbers of the waiting ones that no call has claimed.
    unclaimed: BTreeSet<(ProcessId, u64, usize)>,
    /// The commands that can be drawn, keyed by start and serial number.
    ready: BTreeMap<(u64, usize), Launch<'a>>,
}

impl<'a, Commands: Iterator<Item = CommandRow<'a>>> Launches<'a, Commands> {
    pub(super) fn new(by_launch: Commands) -> Self {
        Self {
            upcoming: by_launch.peekable(),
            waiting: VecDeque::new(),
            released: 0,
            unclaimed: BTreeSet::new(),
            ready: BTreeMap::new(),
        }
    }

    /// Gives a flow to each command of a call. Calls come in the order of their start.
    pub(super) fn claim(&mut self, call: &CallRow, mut new_flow: impl FnMut() -> u64) -> Vec<u64> {
        let horizon = call.record.start_ns + SLACK_NS;
        while let Some(row) = self.upcoming.next_if(|row| row.record.launch_ns <= horizon) {
            let serial = self.released + self.waiting.len();
            self.unclaimed
                .insert((row.shared.process, row.record.correlation, serial));
            self.waiting.push_back(Launch { row, flow: None });
        }
        let (process, correlation) = (call.shared.process, call.record.correlation);
        let own = (process, correlation, 0)..=(process, correlation, usize::MAX);
        let mut flows = Vec::new();
        while let Some(&key) = self.unclaimed.range(own.clone()).next() {
            self.unclaimed.remove(&key);
            let launch = &mut self.waiting[key.2 - self.released];
            // Perfetto follows a flow forwards in time only.
            if launch.row.record.start_ns >= call.record.start_ns {
                flows.push(*launch.flow.insert(new_flow()));
            }
        }
        flows
    }

    /// Returns the next command by start, of those that no call from `now_ns` on can have launched.
    pub(super) fn next_before(&mut self, now_ns: u64) -> Option<Launch<'a>> {
        loop {
            let waiting = self.waiting.front().map(|launch| &launch.row);
            let next_launch = waiting
                .or(self.upcoming.peek())
                .map(|row| row.record.launch_ns);
            let first = self.ready.first_entry();
            if let Some(first) =
                first.filter(|first| next_launch.is_none_or(|ns| first.key().0 <= ns))
            {
                return Some(first.remove());
            }
            if next_launch? + SLACK_NS >= now_ns {
                return None;
            }
            let unseen = || {
                Some(Launch {
                    row: self.upcoming.next()?,
                    flow: None,
                })
            };
            let launch = self.waiting.pop_front().or_else(unseen)?;
            let CommandRow { shared, record, .. } = &launch.row;
            self.unclaimed
                .remove(&(shared.process, record.correlation, self.released));
            self.ready.insert((record.start_ns, self.released), launch);
            self.released += 1;
        }
    }
}
