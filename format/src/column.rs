//! A column of integers, laid out for zstd.
//!
//! Each value is stored as its distance from the column's smallest, and the distances are split
//! into byte planes: every row's lowest byte, then every row's second byte, and so on, as far as
//! any row needs. A constant column takes no bytes, the noisy low bytes of times do not spoil the
//! quiet high ones, and both directions are loops that vectorise.

use rkyv::{Archive, Deserialize, Serialize};

#[derive(Archive, Serialize, Deserialize)]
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

    pub(crate) fn decode(&self, rows: usize) -> Result<Vec<u64>, String> {
        let mut values = vec![self.base; rows];
        if self.planes.is_empty() {
            return Ok(values);
        }
        if !self.planes.len().is_multiple_of(rows) || self.planes.len() > rows * 8 {
            return Err(format!(
                "a column does not hold the {rows} rows that its frame states"
            ));
        }
        for (plane, bytes) in self.planes.chunks_exact(rows).enumerate() {
            for (value, &byte) in values.iter_mut().zip(bytes) {
                *value = value.wrapping_add(u64::from(byte) << (plane * 8));
            }
        }
        Ok(values)
    }

    /// For values that the caller narrows to 32 bits.
    pub(crate) fn decode_narrow(&self, rows: usize) -> Result<Vec<u64>, String> {
        let values = self.decode(rows)?;
        match u32::try_from(values.iter().fold(0, |bits, value| bits | value)) {
            Ok(_) => Ok(values),
            Err(_) => Err("a column of 32-bit values holds a larger one".into()),
        }
    }

    pub(crate) fn decode_signed(&self, rows: usize) -> Result<Vec<u64>, String> {
        let mut values = self.decode(rows)?;
        for value in &mut values {
            *value = (*value >> 1) ^ (*value & 1).wrapping_neg();
        }
        Ok(values)
    }

    pub(crate) fn decode_deltas(&self, rows: usize, first: u64) -> Result<Vec<u64>, String> {
        let mut values = self.decode_signed(rows)?;
        let mut previous = first;
        for value in &mut values {
            previous = previous.wrapping_add(*value);
            *value = previous;
        }
        Ok(values)
    }
}
