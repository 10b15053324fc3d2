//! Scans a table of events. A chunk that may hold a wanted row becomes a batch, with only the
//! columns that were asked for.

use std::ops::ControlFlow;

use anyhow::Result;
use gprec_analysis::base::Window;
use gprec_format::{Frame, Kind, MAX_TIME_NS, ProcessId};
use gprec_frames::Type::Int;
use gprec_frames::{Batch, Cell, Column, Piece, Request, Schema, Sink, Type};

use super::trace::Trace;
use super::{Dataset, Table, bounds, int, pieces_at_once};

/// Small chunks are read together until they have so many rows, or bytes, as each piece has a cost.
const PIECE_ROWS: u64 = 1 << 15;
const PIECE_BYTES: u64 = 4 << 20;

/// The selected rows of a chunk, and the entries that they refer to.
pub(super) struct View<'a, Entry, Row> {
    pub trace: &'a Trace<'a>,
    pub process: ProcessId,
    pub entries: Vec<Entry>,
    pub rows: Vec<Row>,
}

pub(super) type Definition<Entry, Row> = (&'static str, Type, fn(&View<Entry, Row>) -> Column);
type Load<Entry, Row> = for<'a> fn(&Dataset, &'a Trace<'a>, &Frame) -> Option<View<'a, Entry, Row>>;

pub(super) struct Events<Entry: 'static, Row: 'static> {
    pub name: &'static str,
    pub kind: Kind,
    pub load: Load<Entry, Row>,
    /// Which entry a row refers to.
    pub pick: fn(&Row) -> u32,
    /// Those after the three that name the process.
    pub columns: &'static [&'static [Definition<Entry, Row>]],
}

impl<Entry, Row> View<'_, Entry, Row> {
    pub(super) fn ints(&self, value: impl Fn(&Row) -> i64) -> Column {
        Column::Ints(self.rows.iter().map(value).collect())
    }

    pub(super) fn some_ints(&self, value: impl Fn(&Row) -> Option<i64>) -> Column {
        Column::SomeInts(self.rows.iter().map(value).collect())
    }

    pub(super) fn picked(&self, cell: impl Fn(&Entry) -> Cell) -> Column {
        Column::Picked(self.entries.iter().map(cell).collect())
    }
}

impl<Entry, Row> Events<Entry, Row> {
    fn definitions(&self) -> impl Iterator<Item = Definition<Entry, Row>> {
        let of_the_process: [Definition<Entry, Row>; 3] = [
            ("rank", Int, |it| {
                Column::Same(int(it.trace.input.directory.rank(it.process)))
            }),
            ("pid", Int, |it| {
                Column::Same(int(it.trace.input.directory.pid(it.process)))
            }),
            ("process", Int, |it| {
                Column::Same(int(it.trace.process(it.process)))
            }),
        ];
        let own = self.columns.iter().copied().flatten().copied();
        of_the_process.into_iter().chain(own)
    }

    /// The chunks that can hold a wanted row, in runs that are each worth a piece.
    fn runs<'a>(&self, trace: &'a Trace, window: Window, request: &Request) -> Vec<Vec<&'a Frame>> {
        let mut runs: Vec<Vec<&Frame>> = Vec::new();
        let ranks = bounds(request, "rank");
        if ranks.is_some_and(|ranks| {
            !trace
                .input
                .directory
                .ranks()
                .any(|it| ranks.contains(&it.into()))
        }) {
            return runs;
        }
        let (mut rows, mut bytes) = (PIECE_ROWS, 0);
        let frames = trace.input.frames_in(self.kind, window).into_iter();
        for frame in frames.filter(|frame| is_in_bounds(trace, frame, request)) {
            if rows >= PIECE_ROWS || bytes >= PIECE_BYTES {
                runs.push(Vec::new());
                (rows, bytes) = (0, 0);
            }
            rows += u64::from(frame.rows);
            bytes += u64::from(frame.archive_bytes);
            runs.last_mut().into_iter().for_each(|run| run.push(frame));
        }
        runs
    }
}

/// A frame's times cover every start and every launch in its chunk.
fn is_in_bounds(trace: &Trace, frame: &Frame, request: &Request) -> bool {
    let [start, end] = [frame.start_ns, frame.end_ns].map(|it| trace.time(it.min(MAX_TIME_NS)));
    let mut times = ["start_ns", "queued_ns"]
        .map(|it| bounds(request, it))
        .into_iter();
    times.all(|times| times.is_none_or(|it| *it.start() <= end && start <= *it.end()))
}

impl<Entry, Row> Table for Events<Entry, Row> {
    fn schema(&self) -> Schema {
        super::schema(self.name, &Vec::from_iter(self.definitions()))
    }

    fn is_of_events(&self) -> bool {
        true
    }

    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()> {
        let definitions: Vec<_> = self.definitions().collect();
        let batch = &|trace: &Trace, frame: &Frame| {
            let view = (self.load)(data, trace, frame).filter(|it| !it.rows.is_empty())?;
            let columns = request.columns.iter().map(|&at| definitions[at].2(&view));
            Some(Batch {
                picks: view.rows.iter().map(self.pick).collect(),
                columns: columns.collect(),
            })
        };
        data.visit(|traces| {
            let mut pieces = traces.iter().flat_map(|trace| {
                let runs = self.runs(trace, data.selection.window, request).into_iter();
                runs.map(move |run| -> Piece {
                    Box::new(move || run.iter().filter_map(|it| batch(trace, it)).collect())
                })
            });
            loop {
                let next: Vec<_> = pieces.by_ref().take(pieces_at_once()).collect();
                if next.is_empty() {
                    return Ok(ControlFlow::Continue(()));
                }
                if sink(next)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        })
    }
}
