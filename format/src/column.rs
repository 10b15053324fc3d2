//! A column of integers, laid out for zstd.
//!
//! Each value is stored as its distance from the column's smallest, and the distances are split
//! into byte planes: every row's lowest byte, then every row's second byte, and so on, as far as
//! any row needs. A constant column takes no bytes, the noisy low bytes of times do not spoil the
//! quiet high ones, and both directions are loops that vectorise.

use rkyv::{Archive, Serialize};

const BLOCK_ROWS: usize = 256;

#[derive(Archive, Serialize)]
pub(crate) struct Column {
    base: u64,
    planes: Vec<u8>,
}

impl Column {
    pub(crate) fn encode(values: impl Iterator<Item = u64>) -> Self {
        let values: Vec<u64> = values.collect();
        let first = values.first().copied().unwrap_or(0);
        let varying_bits = values.iter().fold(0, |bits, value| bits | (value ^ first));
        if varying_bits == 0 {
            return Self {
                base: first,
                planes: Vec::new(),
            };
        }
        let (base, top) = values.iter().fold((first, first), |(low, high), &value| {
            (low.min(value), high.max(value))
        });
        let width = (u64::BITS - (top - base).leading_zeros()).div_ceil(8);
        let mut planes = Vec::with_capacity(values.len() * width as usize);
        for shift in (0..width).map(|plane| plane * 8) {
            planes.extend(values.iter().map(|value| ((value - base) >> shift) as u8));
        }
        Self { base, planes }
    }

    /// For differences, which wrap and are small on either side of zero.
    pub(crate) fn encode_signed(values: impl Iterator<Item = u64>) -> Self {
        Self::encode(values.map(|value| (value << 1) ^ ((value as i64 >> 63) as u64)))
    }

    /// For values that are each close to the one before.
    pub(crate) fn encode_deltas(values: impl Iterator<Item = u64>, first: u64) -> Self {
        let mut previous = first;
        Self::encode_signed(
            values.map(|value| value.wrapping_sub(std::mem::replace(&mut previous, value))),
        )
    }
}

/// Rows that are decoded together. Whole columns would outgrow the cache, and allocating them
/// would cost more in page faults than all of the decoding.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    first: usize,
    pub(crate) rows: usize,
    rows_in_chunk: usize,
}

impl Block {
    /// A chunk without rows has one empty block, so that its columns are checked too.
    pub(crate) fn all(rows_in_chunk: usize) -> impl Iterator<Item = Self> {
        (0..rows_in_chunk.max(1))
            .step_by(BLOCK_ROWS)
            .map(move |first| Self {
                first,
                rows: BLOCK_ROWS.min(rows_in_chunk - first),
                rows_in_chunk,
            })
    }
}

/// A block's values, and after them filler.
type Values = [u64; BLOCK_ROWS];

impl ArchivedColumn {
    pub(crate) fn decode(&self, block: Block) -> Result<Values, String> {
        let mut values = [self.base.to_native(); BLOCK_ROWS];
        if self.planes.is_empty() {
            return Ok(values);
        }
        let rows = block.rows_in_chunk;
        if !self.planes.len().is_multiple_of(rows) || self.planes.len() > rows * 8 {
            return Err(format!(
                "a column does not hold the {rows} rows that its frame states"
            ));
        }
        for (plane, bytes) in self.planes.chunks_exact(rows).enumerate() {
            for (value, &byte) in values.iter_mut().zip(&bytes[block.first..]) {
                *value = value.wrapping_add(u64::from(byte) << (plane * 8));
            }
        }
        Ok(values)
    }

    /// For values that the caller narrows to 32 bits.
    pub(crate) fn decode_narrow(&self, block: Block) -> Result<Values, String> {
        let values = self.decode(block)?;
        match u32::try_from(
            values[..block.rows]
                .iter()
                .fold(0, |bits, value| bits | value),
        ) {
            Ok(_) => Ok(values),
            Err(_) => Err("a column of 32-bit values holds a larger one".into()),
        }
    }
}

/// Undoes [`Column::encode_signed`].
pub(crate) fn signed(value: u64) -> u64 {
    (value >> 1) ^ (value & 1).wrapping_neg()
}
