//! Calls and commands of any number of traces, as streams in time order.

use std::sync::Arc;

use gprec_format::{
    Call, Calls, Command, Commands, Function, Kind, Operation, ProcessId, Range, Ranges,
};

use super::Input;
use super::merge::{Row, Source, merge};
use crate::base::{Name, Names, Selection, Window};

/// What the rows of a chunk share: their process, and the entries that they refer to.
pub struct Shared<Entry> {
    pub process: ProcessId,
    entries: Vec<Entry>,
}

pub type CallRow<'a> = Row<'a, Shared<Function>, Call>;

pub type RangeRow<'a> = Row<'a, Shared<String>, Range>;
pub type CommandRow<'a> = Row<'a, Shared<(Operation, Arc<Name>)>, Command>;

impl<Entry, Record> Row<'_, Shared<Entry>, Record> {
    pub fn pid(&self) -> Option<u32> {
        self.input.directory.pid(self.shared.process)
    }

    pub fn rank(&self) -> Option<u32> {
        self.input.directory.rank(self.shared.process)
    }

    /// Returns a time of this row's trace, on the common time base.
    pub fn common(&self, time_ns: u64) -> u64 {
        self.input.common(time_ns)
    }
}

impl CallRow<'_> {
    #[inline]
    pub fn function(&self) -> &Function {
        &self.shared.entries[self.record.function as usize]
    }
}

impl RangeRow<'_> {
    #[inline]
    pub fn name(&self) -> &str {
        &self.shared.entries[self.record.name as usize]
    }
}

impl CommandRow<'_> {
    #[inline]
    pub fn operation(&self) -> &Operation {
        &self.shared.entries[self.record.operation as usize].0
    }

    #[inline]
    pub fn name(&self) -> &Arc<Name> {
        &self.shared.entries[self.record.operation as usize].1
    }
}

fn sources<'a>(inputs: &'a [Input<'a>], kind: Kind, window: Window) -> Vec<Source<'a>> {
    let of = |input: &'a Input<'a>| {
        let frames = input.frames_in(kind, window).into_iter();
        frames.map(move |frame| (input, frame))
    };
    inputs.iter().flat_map(of).collect()
}

/// Returns the calls that overlap `window`, by their start. A call comes before those nested in it.
pub fn calls<'a>(inputs: &'a [Input<'a>], window: Window) -> impl Iterator<Item = CallRow<'a>> {
    let load = move |(input, frame): Source| {
        let Calls {
            process,
            functions: entries,
            mut rows,
        } = input.read(frame)?;
        let window = input.own(window);
        rows.retain(|call| window.overlaps(call.start_ns, call.end_ns()));
        Some((Shared { process, entries }, rows))
    };
    let order = |call: &Call| (call.start_ns, u64::MAX - call.duration_ns);
    merge(sources(inputs, Kind::CALLS, window), load, order)
}

/// Returns the selected commands that overlap `window`, in the order of `time`.
pub fn commands<'a>(
    inputs: &'a [Input<'a>],
    selection: &'a Selection,
    time: impl Fn(&Command) -> u64,
) -> impl Iterator<Item = CommandRow<'a>> {
    let (names, window) = (Names::default(), selection.window);
    let load = move |(input, frame): Source| {
        let Commands {
            process,
            operations,
            mut rows,
            ..
        } = input.read(frame)?;
        let named = operations.into_iter().map(|operation| {
            let name = names.of(&operation);
            let kept = selection.keeps(operation.kind, &name);
            ((operation, name), kept)
        });
        let (entries, kept): (Vec<_>, Vec<_>) = named.unzip();
        let window = input.own(window);
        rows.retain(|command| {
            kept[command.operation as usize] && window.overlaps(command.start_ns, command.end_ns())
        });
        Some((Shared { process, entries }, rows))
    };
    let order = move |command: &Command| (time(command), command.correlation);
    merge(sources(inputs, Kind::COMMANDS, window), load, order)
}

/// Returns the ranges that overlap `window`, by their start. A range comes before those nested in
/// it.
pub fn ranges<'a>(inputs: &'a [Input<'a>], window: Window) -> impl Iterator<Item = RangeRow<'a>> {
    let load = move |(input, frame): Source| {
        let Ranges {
            process,
            names: entries,
            mut rows,
        } = input.read(frame)?;
        let window = input.own(window);
        rows.retain(|range| window.overlaps(range.start_ns, range.end_ns()));
        Some((Shared { process, entries }, rows))
    };
    let order = |range: &Range| (range.start_ns, u64::MAX - range.duration_ns);
    merge(sources(inputs, Kind::RANGES, window), load, order)
}
