//! A column of integers, laid out for zstd.
//!
//! Each value is stored as its distance from a base, the high bytes that all values share. The
//! distances are split into byte planes: every row's lowest byte, then every row's second byte, and
//! so on, as far as any row needs. A constant column takes no bytes, the noisy low bytes of times
//! do not spoil the quiet high ones, and both directions are loops that vectorise.

use multiversion::multiversion;
use rkyv::{Archive, Serialize};

pub(crate) const BLOCK_ROWS: usize = 256;

pub(crate) type Block = [u64; BLOCK_ROWS];

#[derive(Archive, Serialize)]
pub(crate) struct Column {
    base: u64,
    planes: Vec<u8>,
}

impl Column {
    /// Encodes columns side by side, in one pass over the rows and a block at a time.
    #[inline]
    pub(crate) fn encode_rows<const N: usize>(
        mut rows: impl Iterator<Item = [u64; N]>,
    ) -> [Self; N] {
        let mut columns = [(); N].map(|()| Planes {
            room: rows.size_hint().0,
            ..Planes::default()
        });
        let mut blocks = [[0; BLOCK_ROWS]; N];
        loop {
            let mut count = 0;
            for row in rows.by_ref().take(BLOCK_ROWS) {
                for (block, value) in blocks.iter_mut().zip(row) {
                    block[count] = value;
                }
                count += 1;
            }
            if count == 0 {
                return columns.map(Planes::finish);
            }
            for (column, block) in columns.iter_mut().zip(&blocks) {
                column.extend(&block[..count]);
            }
        }
    }

    pub(crate) fn encode(values: impl Iterator<Item = u64>) -> Self {
        let [column] = Self::encode_rows(values.map(|value| [value]));
        column
    }

    /// Encodes differences, which wrap and are small on either side of zero.
    pub(crate) fn encode_signed(values: impl Iterator<Item = u64>) -> Self {
        Self::encode(values.map(zigzag))
    }

    /// Encodes values that are each close to the one before.
    pub(crate) fn encode_deltas(values: impl Iterator<Item = u64>, first: u64) -> Self {
        let mut previous = first;
        Self::encode_signed(
            values.map(|value| value.wrapping_sub(std::mem::replace(&mut previous, value))),
        )
    }
}

/// A column that is being encoded. It has a plane for each byte up to the highest that has varied.
#[derive(Default)]
struct Planes {
    first: u64,
    rows: usize,
    room: usize,
    planes: Vec<Vec<u8>>,
}

impl Planes {
    fn extend(&mut self, values: &[u64]) {
        if self.rows == 0 {
            self.first = values[0];
        }
        let varying = values
            .iter()
            .fold(0, |bits, value| bits | (value ^ self.first));
        let first_bytes = self.first.to_le_bytes();
        while varying.unbounded_shr(self.planes.len() as u32 * 8) != 0 {
            let mut plane = Vec::with_capacity(self.room);
            plane.resize(self.rows, first_bytes[self.planes.len()]);
            self.planes.push(plane);
        }
        self.rows += values.len();
        for (byte, plane) in self.planes.iter_mut().enumerate() {
            match varying.to_le_bytes()[byte] {
                0 => plane.resize(self.rows, first_bytes[byte]),
                _ => plane.extend(values.iter().map(|value| (value >> (byte * 8)) as u8)),
            }
        }
    }

    fn finish(self) -> Column {
        let common_bytes = u64::MAX.unbounded_shl(self.planes.len() as u32 * 8);
        Column {
            base: self.first & common_bytes,
            planes: self.planes.concat(),
        }
    }
}

/// Columns that are decoded side by side, a block of rows at a time. Whole columns would outgrow
/// the cache, and allocating them would cost more in page faults than all of the decoding.
#[repr(C, align(64))]
pub(crate) struct Blocks<'a, const N: usize> {
    /// First, so that no vector of them straddles two cache lines.
    values: [Block; N],
    columns: [&'a ArchivedColumn; N],
    rows: usize,
    next_row: usize,
}

impl<'a, const N: usize> Blocks<'a, N> {
    pub(crate) fn new(columns: [&'a ArchivedColumn; N], rows: usize) -> Result<Self, String> {
        let fits = |bytes: usize| bytes.is_multiple_of(rows) && bytes <= rows * 8;
        if !columns.iter().all(|column| fits(column.planes.len())) {
            return Err(format!(
                "a column does not hold the {rows} rows that its frame states"
            ));
        }
        Ok(Self {
            values: columns.map(|column| [column.base.to_native(); BLOCK_ROWS]),
            columns,
            rows,
            next_row: 0,
        })
    }

    /// The next rows of each column, as many of each.
    pub(crate) fn next(&mut self) -> Option<[&[u64]; N]> {
        let (values, count) = self.next_padded()?;
        Some(values.each_ref().map(|values| &values[..count]))
    }

    /// Whole blocks, and how many of their rows count. Indexing these needs no bounds checks.
    #[inline]
    pub(crate) fn next_padded(&mut self) -> Option<(&[Block; N], usize)> {
        let first = self.next_row;
        let count = BLOCK_ROWS.min(self.rows - first);
        if count == 0 {
            return None;
        }
        self.next_row += count;
        for (column, values) in self.columns.iter().zip(&mut self.values) {
            if !column.planes.is_empty() {
                join(column, self.rows, first, values);
            }
        }
        Some((&self.values, count))
    }
}

impl ArchivedColumn {
    /// Whether each of its values is less than `limit`. Its highest plane nearly always tells.
    fn is_below(&self, rows: usize, limit: u64) -> Result<bool, String> {
        let mut blocks = Blocks::new([self], rows)?;
        let mut planes = self.planes.rchunks(rows.max(1));
        let highest = planes
            .next()
            .map_or(0, |bytes| bytes.iter().fold(0, |a, &b| b.max(a)));
        let reach = (u128::from(highest) + 1) << (planes.len() * 8);
        if u128::from(self.base.to_native()) + reach <= u128::from(limit) {
            return Ok(true);
        }
        while let Some([values]) = blocks.next() {
            if values.iter().any(|&value| value >= limit) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Checks a column whose values the caller narrows to 32 bits.
    pub(crate) fn check_narrow(&self, rows: usize) -> Result<(), String> {
        self.check_below(
            rows,
            1 << 32,
            "a column of 32-bit values holds a larger one",
        )
    }

    pub(crate) fn check_below(&self, rows: usize, limit: usize, fault: &str) -> Result<(), String> {
        let is_below = self.is_below(rows, limit as u64)?;
        is_below.then_some(()).ok_or_else(|| fault.into())
    }
}

/// Fills `values` from row `first` on, in a column of `rows`.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn join(column: &ArchivedColumn, rows: usize, first: usize, values: &mut Block) {
    match column.planes.len() / rows {
        1 => join_planes::<1>(column, first, values),
        2 => join_planes::<2>(column, first, values),
        3 => join_planes::<3>(column, first, values),
        4 => join_planes::<4>(column, first, values),
        5 => join_planes::<5>(column, first, values),
        6 => join_planes::<6>(column, first, values),
        7 => join_planes::<7>(column, first, values),
        _ => join_planes::<8>(column, first, values),
    }
}

/// With the width and the rows known, this is one vectorised pass and not one for each plane.
#[inline(always)]
fn join_planes<const WIDTH: usize>(column: &ArchivedColumn, first: usize, values: &mut Block) {
    let (base, rows) = (column.base.to_native(), column.planes.len() / WIDTH);
    let mut padded;
    let mut planes = [&[0; BLOCK_ROWS]; WIDTH];
    let rests = column
        .planes
        .chunks_exact(rows)
        .map(|plane| &plane[first..]);
    if rows - first >= BLOCK_ROWS {
        for (plane, rest) in planes.iter_mut().zip(rests) {
            *plane = &rest.as_chunks().0[0];
        }
    } else {
        padded = [[0; BLOCK_ROWS]; WIDTH];
        for (plane, rest) in padded.iter_mut().zip(rests) {
            plane[..rest.len()].copy_from_slice(rest);
        }
        planes = padded.each_ref();
    }
    for (row, value) in values.iter_mut().enumerate() {
        let mut distance = 0;
        for (index, plane) in planes.iter().enumerate() {
            distance |= u64::from(plane[row]) << (index * 8);
        }
        *value = base.wrapping_add(distance);
    }
}

/// Appends a block's rows, `BLOCK_ROWS` at most. `push` would store the length for each row, and
/// `extend` is not inlined, so the state of `make` would stay in memory.
#[inline(always)]
pub(crate) fn append<Row>(rows: &mut Vec<Row>, count: usize, mut make: impl FnMut(usize) -> Row) {
    rows.reserve(count);
    let (places, count) = (rows.spare_capacity_mut(), count.min(BLOCK_ROWS));
    for (row, place) in places[..count].iter_mut().enumerate() {
        place.write(make(row));
    }
    // SAFETY: that many places behind the rows have just been filled.
    unsafe { rows.set_len(rows.len() + count) };
}

/// Makes a wrapping difference small, whichever its sign.
#[inline]
pub(crate) fn zigzag(difference: u64) -> u64 {
    (difference << 1) ^ ((difference as i64 >> 63) as u64)
}

/// Undoes [`zigzag`].
#[inline]
pub(crate) fn signed(value: u64) -> u64 {
    (value >> 1) ^ (value & 1).wrapping_neg()
}
