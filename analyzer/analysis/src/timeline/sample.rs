//! Chooses the segments of a trace that the rules see, from its frames alone.
//!
//! The time is cut into cells of about as many records each. The first is always taken, for it has
//! the start-up. The others are hit by evenly spaced points in time, and weighted by the inverse of
//! their chance, so sums over them are unbiased, and a long pause or a long kernel is never missed.

use gprec_format::Frame;

use crate::base::Window;

/// Traces that together have no more records than this are seen whole.
const WHOLE_ROWS: usize = 600_000;
const CELL_ROWS: usize = 40_000;
const MAX_CELLS: usize = 8;
const MIN_CELLS: usize = 3;

/// Chunks of many processes overlap each cell, and all of them must be decoded.
const MAX_DECODED_ROWS: usize = 2_000_000;

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub window: Window,
    pub weight: f64,
}

/// Returns the cells to read, in time order. `traces` is the number of traces that share the
/// budget.
pub(super) fn choose(frames: &[&Frame], window: Window, traces: usize) -> Vec<Cell> {
    let rows = |window: Window| -> usize {
        let touched = frames.iter().filter(|frame| window.touches(frame));
        touched.map(|frame| frame.rows as usize).sum()
    };
    let whole = |window| Cell {
        window,
        weight: 1.0,
    };
    let cells = cut(frames, window);
    if cells.len() == 1 || rows(window) <= WHOLE_ROWS / traces {
        return vec![whole(window)];
    }
    let affordable = MAX_DECODED_ROWS / traces / rows(cells[cells.len() / 2]).max(1);
    let points = affordable.clamp(MIN_CELLS, MAX_CELLS) - 1;
    let rest_ns = cells[1].start_ns;
    let stride = (window.end_ns - rest_ns) as f64 / points as f64;
    let mut hit = Vec::from_iter((0..points).map(|point| {
        let time_ns = rest_ns + (stride * (point as f64 + 0.5)) as u64;
        cells.partition_point(|cell| cell.start_ns <= time_ns) - 1
    }));
    hit.dedup();
    let length = |cell: &Window| (cell.end_ns - cell.start_ns) as f64;
    // Long cells stand for themselves, and the short ones that were hit for all the other time.
    let (long, short): (Vec<_>, Vec<_>) =
        (hit.iter().map(|&at| cells[at])).partition(|cell| length(cell) >= stride);
    let other_ns = stride * points as f64 - long.iter().map(length).sum::<f64>();
    let weighted = short.iter().map(|&window| Cell {
        window,
        weight: other_ns / short.len() as f64 / length(&window),
    });
    let certain = long.into_iter().chain([cells[0]]).map(whole);
    let mut chosen: Vec<Cell> = certain.chain(weighted).collect();
    chosen.sort_by_key(|cell| cell.window.start_ns);
    chosen
}

/// Takes each chunk's rows to be spread evenly over its time.
fn cut(frames: &[&Frame], window: Window) -> Vec<Window> {
    let mut changes = Vec::new();
    for frame in frames {
        let end_ns = frame.end_ns.max(frame.start_ns + 1);
        let density = f64::from(frame.rows) / (end_ns - frame.start_ns) as f64;
        let (start_ns, end_ns) = window.clip(frame.start_ns, end_ns);
        if start_ns < end_ns {
            changes.extend([(start_ns, density), (end_ns, -density)]);
        }
    }
    changes.sort_by_key(|change| change.0);
    let mut edges = vec![window.start_ns];
    let (mut now_ns, mut density, mut room) = (window.start_ns, 0.0, CELL_ROWS as f64);
    for (time_ns, change) in changes {
        while density * (time_ns - now_ns) as f64 > room {
            now_ns = time_ns.min(now_ns + 1 + (room / density) as u64);
            edges.push(now_ns);
            room = CELL_ROWS as f64;
        }
        room -= density * (time_ns - now_ns) as f64;
        (now_ns, density) = (time_ns, (density + change).max(0.0));
    }
    edges.push(window.end_ns);
    edges.dedup();
    let cells = edges.windows(2).map(|pair| Window {
        start_ns: pair[0],
        end_ns: pair[1],
    });
    cells.collect()
}
