//! Cuts rows into chunks that are well within the format's limits.

use std::hash::Hash;

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub(crate) const CHUNK_ROWS: usize = 1 << 15;

/// A chunk ends early once the names in it take this much.
const CHUNK_NAME_BYTES: usize = 4 << 20;

/// Each chunk has its own table of what its rows have in common. `entry` gives the entry for a key
/// with the bytes of its names, and `number` the field by which a row refers to it.
pub(crate) fn in_chunks<Row, Key: Hash + Eq, Entry>(
    rows: impl IntoIterator<Item = (Key, Row)>,
    max_rows: usize,
    entry: impl Fn(&Key) -> (Entry, usize),
    number: impl Fn(&mut Row) -> &mut u32,
    mut write: impl FnMut(Vec<Entry>, Vec<Row>) -> Result<()>,
) -> Result<()> {
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let mut entries = IndexMap::with_hasher(FxBuildHasher);
        let (mut chunk, mut name_bytes) = (Vec::new(), 0);
        while chunk.len() < max_rows
            && name_bytes < CHUNK_NAME_BYTES
            && let Some((key, mut row)) = rows.next()
        {
            let place = entries.entry(key);
            *number(&mut row) = place.index() as u32;
            place.or_insert_with_key(|key| {
                let (entry, bytes) = entry(key);
                name_bytes += bytes;
                entry
            });
            chunk.push(row);
        }
        write(entries.into_values().collect(), chunk)?;
    }
    Ok(())
}
