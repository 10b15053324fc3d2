//! Says, from the frames alone, when an export will be too large for a browser and how to cut it.

use std::time::Duration;

use anyhow::Result;
use gprec_analysis::base::Window;
use gprec_analysis::input::Inputs;
use gprec_format::Frame;

/// The UI has about 2 GB, and a slice with its arguments takes some hundreds of bytes there.
const MAX_SLICES: f64 = 4e6;

/// A chunk's time range and its rows, which are taken to be spread evenly over it.
type Extent = (u64, u64, u32);

pub(crate) fn advice(inputs: &Inputs, window: Window) -> Result<Option<String>> {
    let mut extents = Vec::new();
    for source in inputs.sources() {
        let input = inputs.open(source)?;
        // Every event is a slice, except for a table's rows, which the timeline does not show.
        let is_drawn = |frame: &&Frame| frame.kind.holds_events() && !frame.kind.is_table();
        let frames = input.trace.frames().iter().filter(is_drawn);
        let frames = frames.filter(|frame| frame.rows > 0 && input.own(window).touches(frame));
        extents.extend(frames.map(|frame| {
            (
                input.common(frame.start_ns),
                input.common(frame.end_ns),
                frame.rows,
            )
        }));
    }
    Ok(advise(&extents, window))
}

fn advise(extents: &[Extent], window: Window) -> Option<String> {
    let total = slices(extents, window);
    if total <= MAX_SLICES {
        return None;
    }
    let first_ns = extents.iter().map(|extent| extent.0).min()?;
    // Round lengths, from days down to microseconds, make options that are easy to edit.
    let lengths = (3..=14)
        .rev()
        .flat_map(|power| [5, 2, 1].map(|digit| digit * 10_u64.pow(power)));
    let mut parts = lengths.map(|length_ns| {
        let start_ns = window.start_ns.max(first_ns - first_ns % length_ns);
        let end_ns = start_ns.saturating_add(length_ns);
        Window { start_ns, end_ns }
    });
    let part = parts.find(|&part| slices(extents, part) <= MAX_SLICES * 0.75)?;
    let option = |ns| {
        humantime::format_duration(Duration::from_nanos(ns))
            .to_string()
            .replace(' ', "")
    };
    Some(format!(
        "this timeline has about {:.1} million slices, and Perfetto's UI opens about {} million \
         in a browser; export a part at a time, such as --start {} --end {}",
        total / 1e6,
        MAX_SLICES / 1e6,
        option(part.start_ns),
        option(part.end_ns),
    ))
}

fn slices(extents: &[Extent], window: Window) -> f64 {
    let within = |&(start_ns, end_ns, rows): &Extent| {
        let end_ns = end_ns.max(start_ns).saturating_add(1);
        let (from, to) = window.clip(start_ns, end_ns);
        f64::from(rows) * to.saturating_sub(from) as f64 / (end_ns - start_ns).max(1) as f64
    };
    extents.iter().map(within).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn a_long_trace_gets_a_window_that_fits() {
        // 50,000 rows a second for an hour, after a quiet quarter of an hour.
        let second = |at: u64| (at * SECOND, (at + 1) * SECOND - 1, 50_000);
        let extents: Vec<Extent> = (900..4500).map(second).collect();
        let advice = advise(&extents, Window::ALL).unwrap();
        assert!(advice.contains("about 180.0 million slices"), "{advice}");
        assert!(advice.ends_with("--start 15m --end 15m50s"), "{advice}");

        let part = Window {
            start_ns: 900 * SECOND,
            end_ns: 950 * SECOND,
        };
        assert_eq!(advise(&extents, part), None);
    }
}
