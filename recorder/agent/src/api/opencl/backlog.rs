//! The commands of one queue that have not been seen to end, and the order in which to ask about
//! them.
//!
//! Asking the driver about a command costs a call, so no search may ask about every command of a
//! long backlog while the program waits. On an in-order queue a search stops at the first
//! unfinished command. On an out-of-order queue any command may have ended. There a search takes
//! the commands that the program has named, and a few at each end: the oldest, which a barrier or
//! `clFinish` has completed, and the newest, which have passed a stuck command. The harvester
//! thread works through the middle.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use rustc_hash::FxHashMap;

/// A search from one end of an out-of-order queue stops after this many unfinished commands.
const UNFINISHED_AT_EACH_END: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Pending {
    /// We hold one reference to it.
    pub(super) event: usize,
    pub(super) command: u64,
    /// The tick at which the enqueue call returned.
    pub(super) launched: u64,
}

/// Which commands of an out-of-order queue a search asks about.
#[derive(Clone, Copy)]
pub(super) enum Search<'a> {
    /// Those with these events, and a few at each end.
    Around(&'a [usize]),
    /// This many unfinished ones, from where the last such search stopped.
    Onward(usize),
    All,
}

pub(super) enum Backlog {
    InOrder(VecDeque<Pending>),
    OutOfOrder(Unordered),
}

#[derive(Default)]
pub(super) struct Unordered {
    /// The commands, keyed by the number of those that were enqueued before them.
    commands: BTreeMap<u64, Pending>,
    positions: FxHashMap<usize, u64>,
    enqueued: u64,
    /// The position at which the next [`Search::Onward`] begins.
    cursor: u64,
}

impl Backlog {
    pub(super) fn new(in_order: bool) -> Self {
        if in_order {
            Self::InOrder(VecDeque::new())
        } else {
            Self::OutOfOrder(Unordered::default())
        }
    }

    #[inline]
    pub(super) fn push(&mut self, pending: Pending) {
        match self {
            Self::InOrder(commands) => commands.push_back(pending),
            Self::OutOfOrder(queue) => {
                queue.commands.insert(queue.enqueued, pending);
                queue.positions.insert(pending.event, queue.enqueued);
                queue.enqueued += 1;
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::InOrder(commands) => commands.is_empty(),
            Self::OutOfOrder(queue) => queue.commands.is_empty(),
        }
    }

    /// Offers commands to `collect`, and removes those for which it returns true.
    #[inline]
    pub(super) fn harvest(&mut self, search: Search, mut collect: impl FnMut(&Pending) -> bool) {
        match self {
            Self::InOrder(commands) => {
                while commands.front().is_some_and(&mut collect) {
                    commands.pop_front();
                }
            }
            Self::OutOfOrder(queue) => queue.harvest(search, &mut collect),
        }
    }
}

type Collect<'a> = &'a mut dyn FnMut(&Pending) -> bool;

impl Unordered {
    fn harvest(&mut self, search: Search, collect: Collect) {
        match search {
            Search::Around(events) => {
                let unasked = self.forwards(0, UNFINISHED_AT_EACH_END, collect);
                if let Some(unasked) = unasked {
                    for event in events {
                        if let Some(&position) = self.positions.get(event) {
                            self.offer(position, collect);
                        }
                    }
                    self.backwards(unasked, collect);
                }
            }
            Search::Onward(unfinished) => {
                self.cursor = self.forwards(self.cursor, unfinished, collect).unwrap_or(0);
            }
            Search::All => drop(self.forwards(0, usize::MAX, collect)),
        }
    }

    /// Returns whether the command has ended.
    fn offer(&mut self, position: u64, collect: Collect) -> bool {
        let pending = self.commands[&position];
        let has_ended = collect(&pending);
        if has_ended {
            self.commands.remove(&position);
            self.positions.remove(&pending.event);
        }
        has_ended
    }

    /// Asks from a position onward, until so many commands have proved unfinished. Returns the
    /// position of the next command, if there is one.
    fn forwards(&mut self, mut next: u64, mut unfinished: usize, collect: Collect) -> Option<u64> {
        loop {
            let (&position, _) = self.commands.range(next..).next()?;
            if unfinished == 0 {
                return Some(position);
            }
            unfinished -= usize::from(!self.offer(position, collect));
            next = position + 1;
        }
    }

    /// Asks from the newest command back, and no further than the position `first`.
    fn backwards(&mut self, first: u64, collect: Collect) {
        let (mut end, mut unfinished) = (Bound::Unbounded, 0);
        while unfinished < UNFINISHED_AT_EACH_END
            && let Some((&position, _)) =
                (self.commands.range((Bound::Included(first), end))).next_back()
        {
            unfinished += usize::from(!self.offer(position, collect));
            end = Bound::Excluded(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LENGTH: usize = 10_000;

    /// An out-of-order backlog whose events are the numbers below `LENGTH`.
    fn backlog() -> Backlog {
        let mut backlog = Backlog::new(false);
        for event in 0..LENGTH {
            backlog.push(Pending {
                event,
                command: 0,
                launched: 0,
            });
        }
        backlog
    }

    /// The events that a search collects if these have ended, and how many it asks about.
    fn search(backlog: &mut Backlog, search: Search, ended: &[usize]) -> (Vec<usize>, usize) {
        let (mut collected, mut asked) = (Vec::new(), 0);
        backlog.harvest(search, |pending| {
            asked += 1;
            collected.extend(ended.iter().filter(|&&event| event == pending.event));
            ended.contains(&pending.event)
        });
        collected.sort();
        (collected, asked)
    }

    #[test]
    fn a_wait_finds_the_named_commands_and_both_ends_in_few_calls() {
        let ended = [0, 1, 5, 4000, 7000, LENGTH - 3];
        let (collected, asked) = search(&mut backlog(), Search::Around(&[4000]), &ended);
        assert_eq!(collected, [0, 1, 5, 4000, LENGTH - 3]);
        assert_eq!(asked, collected.len() + 2 * UNFINISHED_AT_EACH_END);
    }

    #[test]
    fn onward_searches_reach_every_command_and_begin_again() {
        let (mut backlog, ended) = (backlog(), [10, 4000, 9999]);
        let found = (0..10).flat_map(|_| search(&mut backlog, Search::Onward(1000), &ended).0);
        assert_eq!(found.collect::<Vec<_>>(), ended);
        assert_eq!(search(&mut backlog, Search::Onward(1000), &[3]).0, [3]);
    }

    #[test]
    fn a_search_of_all_asks_about_each_command_once() {
        let found = search(&mut backlog(), Search::All, &[5000]);
        assert_eq!(found, (vec![5000], LENGTH));
    }
}
