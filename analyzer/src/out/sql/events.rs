//! The columns of the tables that have a row for each event.

use std::sync::Arc;

use gprec_analysis::base::{MARKS, Name, Window};
use gprec_format::{
    Call, Calls, Command, CommandKind, Commands, DeviceType, Frame, Function, Kind, Operation,
    Outcome, Range, Ranges, Scope,
};
use gprec_frames::Type::{Bool, Int, Text};
use gprec_frames::{Cell, Column};

use super::chunks::{Chunk, Definition, Events};
use super::trace::Trace;
use super::{Dataset, int, text};

pub(super) const CALLS: Events<Function, Call> = Events {
    name: "calls",
    kind: Kind::CALLS,
    load: |data, trace, frame| {
        let Calls {
            process,
            functions: entries,
            mut rows,
        } = trace.input.read(frame)?;
        retain_in_window(data, trace, &mut rows, |call| call.start_ns);
        Some(Chunk {
            trace,
            process,
            entries,
            rows,
        })
    },
    pick: |call| call.function,
    columns: &[&[
        ("tid", Int, |it| it.ints(|call| call.tid.into())),
        ("api", Text, |it| it.picked(|f| text(Some(f.api.name())))),
        ("backend", Text, |it| {
            it.picked(|f| text(f.backend.map(DeviceType::name)))
        }),
        ("name", Text, |it| it.picked(|f| text(Some(&f.name)))),
        ("start_ns", Int, |it| {
            it.ints(|call| it.trace.time(call.start_ns))
        }),
        ("duration_ns", Int, |it| {
            it.ints(|call| call.duration_ns as i64)
        }),
        ("result", Int, |it| it.picked(|f| int(f.result))),
        ("result_name", Text, |it| {
            it.picked(|f| text(f.result_name.as_ref()))
        }),
        ("failed", Bool, |it| it.picked(|f| Cell::Bool(f.failed))),
        ("correlation", Int, |it| {
            it.ints(|call| call.correlation as i64)
        }),
    ]],
};

/// An operation, with one way in which its commands ended.
type Work = (Arc<(Operation, Arc<Name>)>, Outcome);

pub(super) const COMMANDS: Events<Work, Command> = Events {
    name: "commands",
    kind: Kind::COMMANDS,
    load: |data, trace, frame| commands(data, trace, frame, |_| true),
    pick: |command| command.operation,
    columns: &[OF_COMMANDS],
};

pub(super) const KERNELS: Events<Work, Command> = Events {
    name: "kernels",
    load: |data, trace, frame| commands(data, trace, frame, |kind| kind == CommandKind::Kernel),
    columns: &[OF_COMMANDS, OF_KERNELS],
    ..COMMANDS
};

const OF_COMMANDS: &[Definition<Work, Command>] = &[
    ("tid", Int, |it| it.ints(|command| command.tid.into())),
    ("device", Int, |it| {
        it.operations(|operation| int(it.trace.device(operation.device)))
    }),
    ("queue", Int, |it| {
        it.operations(|operation| int(Some(operation.queue.0)))
    }),
    ("kind", Text, |it| {
        it.operations(|operation| text(Some(operation.kind.name())))
    }),
    ("name", Text, |it| it.names(|name| text(Some(name.text())))),
    ("kernel_id", Text, |it| it.names(|name| text(name.hex_id()))),
    ("symbol", Text, |it| it.names(|name| text(name.mangled()))),
    ("queued_ns", Int, |it| {
        it.ints(|command| it.trace.time(command.launch_ns))
    }),
    ("start_ns", Int, |it| {
        it.if_timed(|command| it.trace.time(command.start_ns))
    }),
    ("duration_ns", Int, |it| {
        it.if_timed(|command| command.duration_ns as i64)
    }),
    ("outcome", Text, |it| {
        it.picked(|(_, outcome)| text(Some(outcome.name())))
    }),
    ("bytes", Int, |it| {
        it.some_ints(|command| command.bytes.try_into().ok().filter(|&bytes| bytes > 0))
    }),
    ("correlation", Int, |it| {
        it.ints(|command| command.correlation as i64)
    }),
];

const OF_KERNELS: &[Definition<Work, Command>] = &[
    ("global_x", Int, |it| it.size(|it| it.global_size, 0)),
    ("global_y", Int, |it| it.size(|it| it.global_size, 1)),
    ("global_z", Int, |it| it.size(|it| it.global_size, 2)),
    ("local_x", Int, |it| it.size(|it| it.local_size, 0)),
    ("local_y", Int, |it| it.size(|it| it.local_size, 1)),
    ("local_z", Int, |it| it.size(|it| it.local_size, 2)),
    (MARKS[0].name, Bool, |it| it.marked(0)),
    (MARKS[1].name, Bool, |it| it.marked(1)),
];

impl Chunk<'_, Work, Command> {
    fn operations(&self, cell: impl Fn(&Operation) -> Cell) -> Column {
        self.picked(|(work, _)| cell(&work.0))
    }

    fn names(&self, cell: impl Fn(&Name) -> Cell) -> Column {
        self.picked(|(work, _)| cell(&work.1))
    }

    fn size(&self, size: fn(&Operation) -> Option<[u64; 3]>, axis: usize) -> Column {
        self.operations(|operation| int(size(operation).map(|size| size[axis])))
    }

    fn marked(&self, mark: usize) -> Column {
        self.operations(|operation| Cell::Bool(MARKS[mark].is_on(operation)))
    }

    fn if_timed(&self, value: impl Fn(&Command) -> i64) -> Column {
        match self.rows.iter().all(Command::is_timed) {
            true => self.ints(value),
            false => self.some_ints(|command| command.is_timed().then(|| value(command))),
        }
    }
}

fn commands<'a>(
    data: &Dataset,
    trace: &'a Trace<'a>,
    frame: &Frame,
    keeps: fn(CommandKind) -> bool,
) -> Option<Chunk<'a, Work, Command>> {
    let Commands {
        process,
        operations,
        mut rows,
        ..
    } = trace.input.read(frame)?;
    let named = operations.into_iter().map(|operation| {
        let name = data.names.of(&operation);
        Arc::new((operation, name))
    });
    let named: Vec<_> = named.collect();
    let kept = named.iter().map(|work| {
        let (Operation { kind, .. }, name) = &**work;
        keeps(*kind) && data.selection.keeps(*kind, name)
    });
    let kept: Vec<bool> = kept.collect();
    if kept.contains(&false) {
        rows.retain(|command| kept[command.operation as usize]);
    }
    retain_in_window(data, trace, &mut rows, |command| command.start_ns);
    let entries = regroup(&mut rows, |command| {
        (&mut command.operation, command.outcome)
    });
    let entry = |(operation, outcome): (u32, _)| (Arc::clone(&named[operation as usize]), outcome);
    Some(Chunk {
        trace,
        process,
        entries: entries.into_iter().map(entry).collect(),
        rows,
    })
}

/// A range's name, its scope, and whether it finished.
type Label = (String, (Scope, bool));

pub(super) const RANGES: Events<Label, Range> = Events {
    name: "ranges",
    kind: Kind::RANGES,
    load: |data, trace, frame| {
        let Ranges {
            process,
            names,
            mut rows,
        } = trace.input.read(frame)?;
        retain_in_window(data, trace, &mut rows, |range| range.start_ns);
        let entries = regroup(&mut rows, |it| (&mut it.name, (it.scope, it.finished)));
        let entry = |(name, state): (u32, _)| (names[name as usize].clone(), state);
        Some(Chunk {
            trace,
            process,
            entries: entries.into_iter().map(entry).collect(),
            rows,
        })
    },
    pick: |range| range.name,
    columns: &[&[
        ("tid", Int, |it| it.ints(|range| range.tid.into())),
        ("name", Text, |it| it.picked(|(name, _)| text(Some(name)))),
        ("start_ns", Int, |it| {
            it.ints(|range| it.trace.time(range.start_ns))
        }),
        ("duration_ns", Int, |it| {
            it.ints(|range| range.duration_ns as i64)
        }),
        ("scope", Text, |it| {
            it.picked(|(_, (scope, _))| {
                text(Some(match scope {
                    Scope::Thread => "thread",
                    Scope::Process => "process",
                    Scope::Instant => "instant",
                }))
            })
        }),
        ("finished", Bool, |it| {
            it.picked(|&(_, (_, finished))| Cell::Bool(finished))
        }),
    ]],
};

/// A record counts in the window in which it starts, as in the report.
fn retain_in_window<Row>(data: &Dataset, trace: &Trace, rows: &mut Vec<Row>, at: fn(&Row) -> u64) {
    if data.selection.window != Window::ALL {
        let window = trace.input.own(data.selection.window);
        rows.retain(|row| window.contains(at(row)));
    }
}

/// Makes an entry of each pair of an entry and a state that occurs, and points the rows at those.
fn regroup<Row, State: Copy + PartialEq>(
    rows: &mut [Row],
    parts: impl Fn(&mut Row) -> (&mut u32, State),
) -> Vec<(u32, State)> {
    let (mut pairs, mut of_entry) = (Vec::new(), Vec::<Vec<(State, u32)>>::new());
    for (pick, state) in rows.iter_mut().map(parts) {
        let entry = *pick as usize;
        if entry >= of_entry.len() {
            of_entry.resize(entry + 1, Vec::new());
        }
        let known = of_entry[entry].iter().find(|it| it.0 == state);
        *pick = known.map(|it| it.1).unwrap_or_else(|| {
            of_entry[entry].push((state, pairs.len() as u32));
            pairs.push((entry as u32, state));
            pairs.len() as u32 - 1
        });
    }
    pairs
}
