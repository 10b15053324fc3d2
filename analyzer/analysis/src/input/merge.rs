//! The rows of many chunks in time order.
//!
//! No row of a chunk is earlier than its frame's start, so a chunk is read only when the merge
//! gets there, and is dropped with its last row. Memory holds the chunks that overlap in time. If
//! those are many, as with the ranks of a large job, it holds only the next rows of each, and reads a
//! chunk again once those are used up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::rc::Rc;

use gprec_format::Frame;
use rustc_hash::FxHashMap;

use super::Input;

/// A chunk that has not been read yet.
pub(super) type Source<'a> = (&'a Input<'a>, &'a Frame);

/// A row, with what it shares with the others of its chunk.
pub struct Row<'a, Shared, Record> {
    pub input: &'a Input<'a>,
    pub shared: Rc<Shared>,
    pub record: Record,
}

/// The rows that are held of all the open chunks together, and the least that are of one.
const HELD_ROWS: usize = 1 << 20;
const MIN_HELD_ROWS: usize = 1 << 10;

/// The next rows of a chunk.
struct Open<'a, Shared, Record> {
    source: Source<'a>,
    shared: Rc<Shared>,
    records: std::vec::IntoIter<Record>,
    /// The place of the first row that is not held, unless all the remaining ones are.
    rest: Option<usize>,
}

/// Returns the most chunks that overlap at any time. They are in the order of their starts.
fn width(sources: &[Source]) -> usize {
    let mut ends = BinaryHeap::<Reverse<u64>>::new();
    let open = sources.iter().map(|(input, frame)| {
        while ends
            .peek()
            .is_some_and(|end| end.0 < input.common(frame.start_ns))
        {
            ends.pop();
        }
        ends.push(Reverse(input.common(frame.end_ns)));
        ends.len()
    });
    open.max().unwrap_or(1)
}

/// Merges what `load` makes of each chunk, which must be the same each time. `key` gives a record's
/// time on its own trace's clock, and what breaks a tie.
pub(super) fn merge<'a, Shared, Record>(
    mut sources: Vec<Source<'a>>,
    mut load: impl FnMut(Source<'a>) -> Option<(Shared, Vec<Record>)>,
    key: impl Fn(&Record) -> (u64, u64),
) -> impl Iterator<Item = Row<'a, Shared, Record>> {
    let start = |(input, frame): &Source| input.common(frame.start_ns);
    sources.sort_by_key(start);
    let most = (HELD_ROWS / width(&sources)).max(MIN_HELD_ROWS);
    let mut waiting = sources.into_iter().enumerate().peekable();
    let mut open = FxHashMap::<usize, Open<Shared, Record>>::default();
    let mut heads = BinaryHeap::<Reverse<(u64, u64, usize)>>::new();
    std::iter::from_fn(move || {
        let head = |own: &Open<Shared, Record>, chunk| {
            let (time, tie) = key(own.records.as_slice().first()?);
            Some(Reverse((own.source.0.common(time), tie, chunk)))
        };
        let mut read = |source: Source<'a>, from: usize| {
            let (shared, mut records) = load(source)?;
            records.sort_by_key(&key);
            let rest = Some(from + most).filter(|&end| end < records.len());
            if from > 0 || rest.is_some() {
                records = records.drain(from..rest.unwrap_or(records.len())).collect();
            }
            Some(Open {
                source,
                shared: Rc::new(shared),
                records: records.into_iter(),
                rest,
            })
        };
        while let Some((chunk, source)) =
            waiting.next_if(|(_, next)| heads.peek().is_none_or(|first| start(next) <= first.0.0))
        {
            if let Some(own) = read(source, 0)
                && let Some(first) = head(&own, chunk)
            {
                heads.push(first);
                open.insert(chunk, own);
            }
        }
        let mut first = heads.peek_mut()?;
        let chunk = first.0.2;
        let own = open.get_mut(&chunk)?;
        let row = Row {
            input: own.source.0,
            shared: Rc::clone(&own.shared),
            record: own.records.next()?,
        };
        if let Some(rest) = own.rest.filter(|_| own.records.len() == 0)
            && let Some(more) = read(own.source, rest)
        {
            *own = more;
        }
        match head(own, chunk) {
            Some(next) => *first = next,
            None => {
                PeekMut::pop(first);
                open.remove(&chunk);
            }
        }
        Some(row)
    })
}
