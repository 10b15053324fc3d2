//! The rows of many chunks in time order.
//!
//! No row of a chunk is earlier than its frame's start, so a chunk is read only when the merge
//! gets there, and is dropped with its last row. Memory holds the chunks that overlap in time.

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

/// Merges what `load` makes of each chunk. `key` gives a record's time on its own trace's clock,
/// and what breaks a tie.
pub(super) fn merge<'a, Shared, Record>(
    mut sources: Vec<Source<'a>>,
    mut load: impl FnMut(Source<'a>) -> Option<(Shared, Vec<Record>)>,
    key: impl Fn(&Record) -> (u64, u64),
) -> impl Iterator<Item = Row<'a, Shared, Record>> {
    let start = |(input, frame): &Source| input.common(frame.start_ns);
    sources.sort_by_key(start);
    let mut waiting = sources.into_iter().enumerate().peekable();
    let mut open = FxHashMap::default();
    let mut heads = BinaryHeap::<Reverse<(u64, u64, usize)>>::new();
    std::iter::from_fn(move || {
        let head = |input: &Input, record: &Record, chunk| {
            let (time, tie) = key(record);
            Reverse((input.common(time), tie, chunk))
        };
        while let Some((chunk, source)) =
            waiting.next_if(|(_, next)| heads.peek().is_none_or(|first| start(next) <= first.0.0))
        {
            let Some((shared, mut records)) = load(source) else {
                continue;
            };
            records.sort_by_key(&key);
            if let Some(first) = records.first() {
                heads.push(head(source.0, first, chunk));
                open.insert(chunk, (source.0, Rc::new(shared), records.into_iter()));
            }
        }
        let mut first = heads.peek_mut()?;
        let chunk = first.0.2;
        let (input, shared, records) = open.get_mut(&chunk)?;
        let row = Row {
            input,
            shared: Rc::clone(shared),
            record: records.next()?,
        };
        if let Some(next) = records.as_slice().first() {
            *first = head(input, next, chunk);
        } else {
            PeekMut::pop(first);
            open.remove(&chunk);
        }
        Some(row)
    })
}
