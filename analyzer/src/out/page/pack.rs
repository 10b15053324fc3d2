//! Packs a chart's data, which is mostly long lists of numbers, into a share of the page.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde_json::Value;

/// A chart that does not fit at this fraction of its detail is left out.
const MAX_THINNING: usize = 1 << 12;

/// Returns JSON, deflated, in base64.
pub(super) fn pack(value: &Value) -> String {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    let packed = (encoder.write_all(value.to_string().as_bytes())).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(packed.expect("memory takes any write"))
}

/// Packs the most detailed form that fits in `room` bytes. `thinned(n)` has an nth of the detail.
pub(super) fn fit(room: usize, thinned: impl Fn(usize) -> Value) -> Option<String> {
    let mut thinning = 1;
    while thinning <= MAX_THINNING {
        let packed = pack(&thinned(thinning));
        if packed.len() <= room {
            return Some(packed);
        }
        thinning *= packed.len().div_ceil(room).next_power_of_two().min(8);
    }
    None
}

/// Returns each number less the one before it, which packs far better if they rise.
pub(super) fn differences(numbers: impl Iterator<Item = u64>) -> Vec<i64> {
    let mut last = 0;
    let difference = |number: u64| number.wrapping_sub(std::mem::replace(&mut last, number)) as i64;
    numbers.map(difference).collect()
}
