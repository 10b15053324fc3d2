//! Writes the stack of each call, and where each thread was between its calls, as the recorder does.

use std::sync::Arc;

use anyhow::Result;
use gprec_format::tables::{CallStack, Row, Stack, StackFrame, StackSample};
use gprec_format::{ProcessId, TableBuilder};
use rustc_hash::FxHashMap;

use super::capture::{Capture, HostCall, Shape, Text, Texts};
use super::frames::{native_frame, stack_frame};
use super::scopes::{Level, NativeFrame, Nesting, Point};
use super::timeline::Timeline;
use crate::output::Output;

/// An operator's scopes, and a native stack's outer frames, are cut to so many.
const MAX_FRAMES: usize = 256;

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

/// How many frames and stacks a process's captures have defined.
#[derive(Clone, Copy, Default)]
pub(super) struct Numbers {
    frames: u32,
    stacks: u32,
}

/// A stack frame's language, function, file, library and operator, and its line.
type Content = ([Option<Arc<str>>; 5], Option<u32>);

/// Numbers the frames and stacks that some event needs.
struct Definitions<'a> {
    nesting: Nesting,
    texts: &'a Texts,
    /// The numbers of the first of `frames` and of `stacks`.
    first: Numbers,
    frames: Vec<StackFrame>,
    stacks: Vec<Stack>,
    frame_of_name: FxHashMap<(Text, Level), u32>,
    frame_of_content: FxHashMap<Content, u32>,
    /// Keyed by parent, frame and forward stack.
    numbers: FxHashMap<(Option<u32>, u32, Option<u32>), u32>,
    of_scope: Vec<Option<u32>>,
}

impl Definitions<'_> {
    fn define(&mut self, row: StackFrame) -> u32 {
        let language = Some(Arc::clone(&row.language));
        let texts = [
            &language,
            &row.function,
            &row.file,
            &row.library,
            &row.operator,
        ];
        let content = (texts.map(Clone::clone), row.line);
        *self.frame_of_content.entry(content).or_insert_with(|| {
            let frame = self.first.frames + self.frames.len() as u32;
            self.frames.push(StackFrame { frame, ..row });
            frame
        })
    }

    fn frame(&mut self, scope: u32) -> u32 {
        let scope = &self.nesting.scopes[scope as usize];
        let key @ (name, level) = (scope.name, scope.level);
        if let Some(&frame) = self.frame_of_name.get(&key) {
            return frame;
        }
        let frame = self.define(stack_frame(self.texts.get(name), level));
        self.frame_of_name.insert(key, frame);
        frame
    }

    fn number(&mut self, parent: Option<u32>, frame: u32, forward: Option<u32>) -> u32 {
        *(self.numbers.entry((parent, frame, forward))).or_insert_with(|| {
            let stack = self.first.stacks + self.stacks.len() as u32;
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

    fn stack(&self, number: u32) -> &Stack {
        &self.stacks[(number - self.first.stacks) as usize]
    }

    /// Returns the stack that has these frames inside `outer`.
    fn extend(
        &mut self,
        outer: Option<u32>,
        frames: impl Iterator<Item = StackFrame>,
    ) -> Option<u32> {
        let forward = outer.and_then(|outer| self.stack(outer).forward);
        let (mut stack, mut frames) = (outer, frames.peekable());
        while let Some(row) = frames.next() {
            let frame = self.define(row);
            stack = Some(self.number(stack, frame, forward.filter(|_| frames.peek().is_none())));
        }
        stack
    }

    fn with_native_frames(&mut self, outer: Option<u32>, chain: &[NativeFrame]) -> Option<u32> {
        let (texts, chain) = (self.texts, &chain[chain.len().saturating_sub(MAX_FRAMES)..]);
        let text = |text: Option<Text>| text.map(|text| texts.get(text));
        let frames = chain
            .iter()
            .map(|frame| native_frame(text(frame.function), text(frame.library)));
        self.extend(outer, frames)
    }

    fn with_operator(&mut self, outer: Option<u32>, path: Text) -> Option<u32> {
        let path = self.texts.get(path);
        let (scopes, operator) = path.rsplit_once('/').unwrap_or(("", path));
        let scopes = scopes.split('/').filter(|name| !name.is_empty());
        let scopes = scopes
            .take(MAX_FRAMES)
            .map(|name| stack_frame(name, Level::Part));
        self.extend(
            outer,
            scopes.chain([stack_frame(operator, Level::Operator)]),
        )
    }

    fn of_scope(&mut self, scope: u32) -> Option<u32> {
        let outward = std::iter::successors(Some(scope), |&at| self.nesting.parent(at));
        let new = Vec::from_iter(outward.take_while(|&at| self.of_scope[at as usize].is_none()));
        for at in new.into_iter().rev() {
            let parent = (self.nesting.parent(at)).and_then(|outer| self.of_scope[outer as usize]);
            let frame = self.frame(at);
            // A backward node stands in the file twice, one inside the other.
            let is_repeated = |&parent: &u32| {
                let operator = self.frames[(frame - self.first.frames) as usize]
                    .operator
                    .as_deref();
                self.stack(parent).frame == frame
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
        let (forward, &Stack { parent, frame, .. }) = (self.of_scope(forward), self.stack(own));
        Some(self.number(parent, frame, forward))
    }
}

/// Work that names its operator gets a shape with that operator's stack.
pub(super) fn write(
    capture: &mut Capture,
    numbers: &mut Numbers,
    timeline: Timeline,
    output: &mut Output,
) -> Result<()> {
    let mut scopes = std::mem::take(&mut capture.scopes);
    let chains = std::mem::take(&mut scopes.chains);
    let chain_of_call = std::mem::take(&mut scopes.chain_of_call);
    let nesting = Nesting::new(scopes, &capture.texts);
    let mut definitions = Definitions {
        of_scope: vec![None; nesting.scopes.len()],
        nesting,
        texts: &capture.texts,
        first: *numbers,
        frames: Vec::new(),
        stacks: Vec::new(),
        frame_of_name: FxHashMap::default(),
        frame_of_content: FxHashMap::default(),
        numbers: FxHashMap::default(),
    };
    let has_operators = capture.shapes.iter().any(|shape| shape.operator.is_some());
    let (mut of_call, mut of_chain) = (FxHashMap::default(), FxHashMap::default());
    let is_named = |call: &&HostCall| call.cause.correlation != 0 && timeline.is_true(call.span);
    let mut calls = Vec::from_iter(capture.calls.iter().filter(is_named));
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
                    time_ns: timeline.time_ns(until),
                    duration_ns: until - begin,
                    tid,
                    stack,
                    in_call: false,
                };
                samples.push(&sample, output)?;
            }
        }
        let mut stack = definitions.at((tid, start.midpoint(end)));
        if let Some(id) = chain_of_call.get(&call.cause.correlation)
            && let Some(chain) = chains.get(id)
        {
            let whole = || definitions.with_native_frames(stack, chain);
            stack = *of_chain.entry((stack, *id)).or_insert_with(whole);
        }
        if let Some(stack) = stack {
            of_call.extend(has_operators.then_some((call.cause.correlation, stack)));
            let row = CallStack {
                correlation: call.cause.correlation,
                stack,
                time_ns: Some(timeline.time_ns(start)),
            };
            rows.push(&row, output)?;
        }
    }
    (capture.tensors.iter_mut()).for_each(|event| event.stack = definitions.at(event.point));
    let mut of_operator = FxHashMap::default();
    for work in capture.work.iter_mut().filter(|_| has_operators) {
        let mut shape: Shape = capture.shapes[work.shape as usize];
        if let Some(path) = shape.operator {
            let outer = of_call.get(&work.cause.correlation).copied();
            let whole = || definitions.with_operator(outer, path);
            shape.settings.stack = *of_operator.entry((outer, path)).or_insert_with(whole);
            work.shape = capture.shapes.insert_full(shape).0 as u32;
        }
    }
    numbers.frames += definitions.frames.len() as u32;
    numbers.stacks += definitions.stacks.len() as u32;
    let (mut frames, mut stacks) = (Rows::of::<StackFrame>(process), Rows::of::<Stack>(process));
    (definitions.frames.iter()).try_for_each(|row| frames.push(row, output))?;
    (definitions.stacks.iter()).try_for_each(|row| stacks.push(row, output))?;
    [rows, samples, frames, stacks]
        .iter_mut()
        .try_for_each(|rows| rows.flush(output))
}
