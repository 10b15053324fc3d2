//! Numbers as people read them.

use std::time::{Duration, UNIX_EPOCH};

/// Writes a number with its thousands apart, as in `20,002`.
pub fn count(number: impl Into<u128>) -> String {
    let mut digits = number.into().to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// Writes a number with decimals only where they matter, as in `20,002`, `12.35` and `0.00412`.
pub fn number(number: f64) -> String {
    match number {
        0.0..1e20 if number >= 1e3 || number.fract() == 0.0 => count(number.round() as u128),
        1.0..1e3 => format!("{number:.2}"),
        1e-3..1.0 => format!("{number:.0$}", (2.0 - number.log10().floor()) as usize),
        _ => format!("{number:.2e}"),
    }
}

/// Writes a number with its noun, as in `1 call` and `2 calls`.
pub fn counted(number: impl Into<u128>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", count(number)),
    }
}

pub fn duration(ns: impl Into<u128>) -> String {
    let larger = [
        ("us", 1e3),
        ("ms", 1e6),
        ("s", 1e9),
        ("min", 6e10),
        ("h", 3.6e12),
    ];
    scaled(ns.into() as f64, "ns", &larger)
}

pub fn bytes(bytes: f64) -> String {
    let larger = [
        ("kB", 1e3),
        ("MB", 1e6),
        ("GB", 1e9),
        ("TB", 1e12),
        ("PB", 1e15),
    ];
    scaled(bytes, "B", &larger)
}

/// Writes a launch's size without its unused dimensions, as in `1024x768`.
pub fn size(size: [u64; 3]) -> String {
    match size {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x}x{y}"),
        [x, y, z] => format!("{x}x{y}x{z}"),
    }
}

/// Writes a Unix time as `2026-01-01T10:00:00Z`.
pub fn date(unix_ns: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns)).to_string()
}

/// Writes a time in seconds, to the nanosecond.
pub fn time(ns: u64) -> String {
    format!("{}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000)
}

/// Draws a share as a bar, to an eighth of a column. Only a share of 0 gets no bar.
pub fn bar(share: f64, columns: usize) -> String {
    let eighths = ((share * 8.0 * columns as f64).round() as usize).max(usize::from(share > 0.0));
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// Writes three significant digits, in the smallest unit that needs no more.
fn scaled(value: f64, base: &str, larger: &[(&str, f64)]) -> String {
    if value < 999.5 {
        return format!("{value:.0} {base}");
    }
    let fitting = larger.iter().find(|(_, size)| value / size < 999.5);
    let (unit, size) = fitting.unwrap_or(&larger[larger.len() - 1]);
    let value = value / size;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}
