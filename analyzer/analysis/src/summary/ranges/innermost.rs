//! The innermost range in which each command was launched.
//!
//! A command lies in the ranges that `launched` gives it: those of its thread, those of its process,
//! and on an autograd thread those of the caller of `backward()`. The innermost is the one that began
//! last. Here the caller is found from one chunk of commands, so that no other has to be read.

use std::cmp::Reverse;
use std::sync::Arc;

use gprec_format::{Command, Frame, Kind, Operation, ProcessId, Ranges, Scope};
use rustc_hash::{FxHashMap, FxHashSet};

use super::is_autograd;
use crate::base::is_autograd_range;
use crate::input::Input;

/// A trace's chunks of ranges, by their process if it has several.
pub struct RangeIndex(FxHashMap<Option<ProcessId>, Vec<Frame>>);

struct Span {
    start_ns: u64,
    end_ns: u64,
    name: Arc<str>,
    /// The place of the latest earlier span that was open when this one began.
    outer: Option<usize>,
}

/// The spans of one thread, or of the whole process, with outer ones first.
#[derive(Default)]
struct Nest(Vec<Span>);

impl Nest {
    fn link(&mut self) {
        (self.0).sort_by_key(|span| (span.start_ns, Reverse(span.end_ns)));
        for at in 1..self.0.len() {
            self.0[at].outer = self.open(at - 1, self.0[at].start_ns);
        }
    }

    /// Goes outwards from a span, to the first that has not ended by a time.
    fn open(&self, from: usize, time_ns: u64) -> Option<usize> {
        let mut outwards = std::iter::successors(Some(from), |&at| self.0[at].outer);
        outwards.find(|&at| self.0[at].end_ns > time_ns)
    }

    fn innermost(&self, time_ns: u64) -> Option<&Span> {
        let begun = self.0.partition_point(|span| span.start_ns <= time_ns);
        Some(&self.0[self.open(begun.checked_sub(1)?, time_ns)?])
    }
}

impl RangeIndex {
    pub fn read(input: &Input) -> Self {
        let (mut frames, has_several) = (FxHashMap::default(), input.directory.processes.len() > 1);
        for frame in input.frames(Kind::RANGES) {
            let owner = has_several.then(|| input.trace.owner(frame)).flatten();
            frames.entry(owner).or_insert_with(Vec::new).push(*frame);
        }
        Self(frames)
    }

    /// Returns the name of each command's range. The commands are all those of one chunk.
    pub fn innermost(
        &self,
        input: &Input,
        process: ProcessId,
        operations: &[Operation],
        commands: &[Command],
    ) -> Vec<Option<Arc<str>>> {
        let launches = || commands.iter().map(|command| command.launch_ns);
        let (first_ns, last_ns) = (launches().min().unwrap_or(0), launches().max().unwrap_or(0));
        let overlaps = |start_ns: u64, end_ns: u64| start_ns <= last_ns && first_ns <= end_ns;
        let frames = [Some(process), None]
            .into_iter()
            .filter_map(|owner| self.0.get(&owner));
        let frames = frames
            .flatten()
            .filter(|frame| overlaps(frame.start_ns, frame.end_ns));
        let chunks = frames.filter_map(|frame| input.read::<Ranges>(frame));

        let (mut nests, mut evaluating) = (FxHashMap::<_, Nest>::default(), FxHashSet::default());
        for chunk in chunks.filter(|chunk| chunk.process == process) {
            let names = chunk
                .names
                .iter()
                .map(|name| (Arc::from(&**name), is_autograd_range(name)));
            let names: Vec<(Arc<str>, bool)> = names.collect();
            for range in chunk
                .rows
                .iter()
                .filter(|range| overlaps(range.start_ns, range.end_ns()))
            {
                let (name, is_of_autograd) = &names[range.name as usize];
                let thread = match range.scope {
                    Scope::Thread => Some(range.tid),
                    Scope::Process => None,
                    Scope::Instant => continue,
                };
                evaluating.extend(thread.filter(|_| *is_of_autograd));
                nests.entry(thread).or_default().0.push(Span {
                    start_ns: range.start_ns,
                    end_ns: range.end_ns(),
                    name: Arc::clone(name),
                    outer: None,
                });
            }
        }
        if nests.is_empty() {
            return vec![None; commands.len()];
        }
        nests.values_mut().for_each(Nest::link);

        let launcher =
            |command: &Command| (operations[command.operation as usize].device, command.tid);
        let mut counts = FxHashMap::<_, usize>::default();
        commands
            .iter()
            .for_each(|command| *counts.entry(launcher(command)).or_default() += 1);
        let helps = |tid: u32| is_autograd(input, process, tid, evaluating.contains(&tid));
        let callers = counts
            .keys()
            .filter(|&&(_, tid)| helps(tid))
            .map(|&(device, helper)| {
                let others = counts
                    .iter()
                    .filter(|&(&(own, tid), _)| own == device && tid != 0 && !helps(tid));
                let busiest = others.max_by_key(|&(&(_, tid), &count)| (count, Reverse(tid)));
                (
                    (device, helper),
                    busiest
                        .map(|(&(_, tid), _)| tid)
                        .or(input.directory.pid(process)),
                )
            });
        let callers: FxHashMap<_, _> = callers.collect();

        let range = |command: &Command| {
            let caller = callers.get(&launcher(command)).copied().flatten();
            let owners = [None, caller, Some(command.tid)]
                .into_iter()
                .filter(|_| command.tid != 0);
            let spans = owners.filter_map(|owner| nests.get(&owner)?.innermost(command.launch_ns));
            let innermost = spans.max_by_key(|span| (span.start_ns, Reverse(span.end_ns)))?;
            Some(Arc::clone(&innermost.name))
        };
        commands.iter().map(range).collect()
    }
}
