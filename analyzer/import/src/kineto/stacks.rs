//! Writes the stack of each call, and where each thread was between its calls, as the recorder does.

use std::sync::Arc;

use anyhow::Result;
use gprec_format::tables::{CallStack, Row, Stack, StackFrame, StackSample};
use gprec_format::{ProcessId, TableBuilder};
use rustc_hash::FxHashMap;

use super::memory::Tensors;
use super::names::stack_frame;
use super::scopes::{Nesting, Point, Scopes};
use crate::output::Output;
use crate::timeline::{HostCall, Text, Timeline};

/// A time between two calls gets a sample for each interval of this length, up to this many.
const SAMPLE_NS: u64 = 100_000;
const MAX_SAMPLES: u64 = 64;

/// A table, and the rows of it that have not been written.
struct Rows(TableBuilder);

impl Rows {
    fn of<R: Row>(process: ProcessId) -> Self {
        Self(TableBuilder::of::<R>(Some(process)))
    }

    fn push(&mut self, row: &impl Row, output: &mut Output) -> Result<()> {
        if self.0.is_full() {
            self.flush(output)?;
        }
        self.0.push(row.cells());
        Ok(())
    }

    fn flush(&mut self, output: &mut Output) -> Result<()> {
        self.0.take().map_or(Ok(()), |table| output.write(&table))
    }
}

/// A stack frame's function, file and line, and whether it is Python's.
type Content = (Option<Arc<str>>, Option<Arc<str>>, Option<u32>, bool);

/// Numbers the frames and stacks that some event needs.
struct Definitions<'a> {
    nesting: Nesting,
    timeline: &'a Timeline<'a>,
    frames: Vec<StackFrame>,
    stacks: Vec<Stack>,
    frame_of_name: FxHashMap<(Text, bool), u32>,
    frame_of_content: FxHashMap<Content, u32>,
    /// Keyed by parent, frame and forward stack.
    numbers: FxHashMap<(Option<u32>, u32, Option<u32>), u32>,
    of_scope: Vec<Option<u32>>,
}

impl Definitions<'_> {
    fn frame(&mut self, scope: u32) -> u32 {
        let scope = &self.nesting.scopes[scope as usize];
        let known = self.frame_of_name.entry((scope.name, scope.is_python));
        *known.or_insert_with(|| {
            let name = self.timeline.texts.get(scope.name);
            let row = stack_frame(self.frames.len() as u32, name, scope.is_python);
            let content = (
                row.function.clone(),
                row.file.clone(),
                row.line,
                scope.is_python,
            );
            *self.frame_of_content.entry(content).or_insert_with(|| {
                self.frames.push(row);
                self.frames.len() as u32 - 1
            })
        })
    }

    fn number(&mut self, parent: Option<u32>, frame: u32, forward: Option<u32>) -> u32 {
        *(self.numbers.entry((parent, frame, forward))).or_insert_with(|| {
            let stack = self.stacks.len() as u32;
            self.stacks.push(Stack {
                stack,
                parent,
                frame,
                forward,
                cut: None,
            });
            stack
        })
    }

    fn of_scope(&mut self, scope: u32) -> Option<u32> {
        let outward = std::iter::successors(Some(scope), |&at| self.nesting.parent(at));
        let new = Vec::from_iter(outward.take_while(|&at| self.of_scope[at as usize].is_none()));
        for at in new.into_iter().rev() {
            let parent = (self.nesting.parent(at)).and_then(|outer| self.of_scope[outer as usize]);
            let frame = self.frame(at);
            // A backward node stands in the file twice, one inside the other.
            let is_repeated = |&parent: &u32| {
                let operator = self.frames[frame as usize].operator.as_deref();
                self.stacks[parent as usize].frame == frame
                    && operator.is_some_and(|name| !name.starts_with("aten::"))
            };
            let number =
                (parent.filter(is_repeated)).unwrap_or_else(|| self.number(parent, frame, None));
            self.of_scope[at as usize] = Some(number);
        }
        self.of_scope[scope as usize]
    }

    fn at(&mut self, point: Point) -> Option<u32> {
        let scope = self.nesting.innermost(point)?;
        let own = self.of_scope(scope)?;
        let Some(forward) = self.nesting.forward(scope) else {
            return Some(own);
        };
        let (forward, Stack { parent, frame, .. }) =
            (self.of_scope(forward), &self.stacks[own as usize]);
        Some(self.number(*parent, *frame, forward))
    }
}

pub(super) fn write(
    scopes: Scopes,
    calls: &[HostCall],
    tensors: &mut Tensors,
    timeline: &Timeline,
    output: &mut Output,
) -> Result<()> {
    let nesting = Nesting::new(scopes, timeline.texts);
    let mut definitions = Definitions {
        of_scope: vec![None; nesting.scopes.len()],
        nesting,
        timeline,
        frames: Vec::new(),
        stacks: Vec::new(),
        frame_of_name: FxHashMap::default(),
        frame_of_content: FxHashMap::default(),
        numbers: FxHashMap::default(),
    };
    let is_named = |call: &&HostCall| call.cause.correlation != 0 && timeline.is_true(call.span);
    let mut calls = Vec::from_iter(calls.iter().filter(is_named));
    calls.sort_by_key(|call| call.span);

    let process = timeline.process;
    let (mut rows, mut samples) = (
        Rows::of::<CallStack>(process),
        Rows::of::<StackSample>(process),
    );
    let mut quiet_since = FxHashMap::<u32, u64>::default();
    for call in calls {
        let (tid, [start, end]) = (call.cause.tid, call.span);
        let since = quiet_since.entry(tid).or_insert(start);
        let (from, length) = (*since, start.saturating_sub(*since));
        *since = end.max(from);
        let count = (length / SAMPLE_NS).min(MAX_SAMPLES);
        let edge =
            |at: u64| from + (u128::from(length) * u128::from(at) / u128::from(count)) as u64;
        for (begin, until) in (0..count).map(|at| (edge(at), edge(at + 1))) {
            if let Some(stack) = definitions.at((tid, begin.midpoint(until))) {
                let sample = StackSample {
                    time_ns: until - timeline.origin,
                    duration_ns: until - begin,
                    tid,
                    stack,
                    in_call: false,
                };
                samples.push(&sample, output)?;
            }
        }
        if let Some(stack) = definitions.at((tid, start.midpoint(end))) {
            let row = CallStack {
                correlation: call.cause.correlation,
                stack,
                time_ns: Some(start - timeline.origin),
            };
            rows.push(&row, output)?;
        }
    }
    tensors.find_stacks(|point| definitions.at(point));
    let (mut frames, mut stacks) = (Rows::of::<StackFrame>(process), Rows::of::<Stack>(process));
    (definitions.frames.iter()).try_for_each(|row| frames.push(row, output))?;
    (definitions.stacks.iter()).try_for_each(|row| stacks.push(row, output))?;
    [rows, samples, frames, stacks]
        .iter_mut()
        .try_for_each(|rows| rows.flush(output))
}
