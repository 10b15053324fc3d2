//! Finds ranks that wait for one another in a kernel that is not known to communicate.
//!
//! Such a kernel, as one that fuses a product with its all-gather, takes longest on the rank that
//! came first, so a comparison of the kernels' times would blame the wrong rank. It gives itself
//! away by ending at the same moment on ranks that started it at different ones.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;
use gprec_format::{Command, Kind};

use super::{Imbalance, KernelSpread};
use crate::base::{Name, Names, Window};
use crate::collectives::{Cause, Lateness, Who};
use crate::input::{Input, Inputs};

/// The kernel's time must differ between two ranks by this share of the busiest rank's time.
const MIN_DIFFERENCE: f64 = 0.1;

/// So many such kernels are looked at. Those that make a rank late differ as much as the wait does.
const MAX_KERNELS: usize = 4;

/// The last launches are compared, within these bounds on their number and on the chunks read.
const MIN_LAUNCHES: usize = 4;
const MAX_LAUNCHES: usize = 2000;
const MAX_CHUNKS: usize = 64;

/// Two launches end together if their ends are closer than this share of their starts' distance.
const TOGETHER: f64 = 0.1;

/// This share of the launches' difference, and of the late rank's delay, must lie in pairs that end
/// together.
const MOST: f64 = 0.8;

/// The wait must cost this share of the time.
const MIN_SHARE: f64 = 0.05;

/// Returns the late rank, and the kernel in which the others wait for it.
pub(super) fn judge(
    inputs: &Inputs,
    window: Window,
    imbalance: &Imbalance,
) -> Result<Option<(Lateness, Arc<Name>)>> {
    let busiest_ns = imbalance
        .overall
        .map_or(f64::INFINITY, |overall| overall.max_ns as f64);
    let mut kernels = Vec::from_iter(imbalance.kernels.iter().filter(|own| {
        !own.is_collective
            && own.spread.min_ns > 0
            && difference(own) as f64 >= MIN_DIFFERENCE * busiest_ns
    }));
    kernels.sort_by_key(|own| Reverse(difference(own)));
    for kernel in kernels.into_iter().take(MAX_KERNELS) {
        if let Some(lateness) = lateness(inputs, window, imbalance, kernel)? {
            return Ok(Some((lateness, Arc::clone(&kernel.name))));
        }
    }
    Ok(None)
}

fn difference(kernel: &KernelSpread) -> u128 {
    kernel.spread.max_ns - kernel.spread.min_ns
}

/// Compares the rank on which the kernel takes longest with that on which it is quickest.
fn lateness(
    inputs: &Inputs,
    window: Window,
    imbalance: &Imbalance,
    kernel: &KernelSpread,
) -> Result<Option<Lateness>> {
    let ranks = [kernel.spread.slowest_rank, kernel.spread.fastest_rank];
    let found =
        inputs.map(|input| ranks.map(|rank| launches(input, window, rank, &kernel.name)))?;
    let [early, late] = [0, 1].map(|side| {
        let mut spans = Vec::from_iter(found.iter().flat_map(|own| &own[side]).copied());
        spans.sort_by_key(|span| span.end_ns);
        spans
    });
    let lateness = share_of_waiting(&early, &late).and_then(|(share, launches)| {
        let [early, late] = ranks.map(|rank| imbalance.ranks.iter().find(|own| own.rank == rank));
        let (early, late, spread) = (early?, late?, kernel.spread);
        let count = kernel.ranks as u128;
        let late_ns = ((spread.mean_ns - spread.min_ns) * count / (count - 1).max(1)) as u64;
        let [early_ns, own_ns] = [
            early.kernel_ns? - spread.max_ns,
            late.kernel_ns? - spread.min_ns,
        ];
        let working_ns = (own_ns.saturating_sub(early_ns) as u64).min(late_ns);
        Some(Lateness {
            who: Who {
                rank: Some(late.rank),
                pid: None,
                host: late.host.clone(),
            },
            cause: match 2 * working_ns > late_ns {
                true => Cause::Kernels,
                false => Cause::Host,
            },
            late_ns,
            span_ns: (difference(kernel) as f64 / share) as u64,
            collectives: launches,
            working_ns,
            starved_ns: late_ns - working_ns,
            others_late: Vec::new(),
        })
    });
    Ok(lateness)
}

/// Returns the spans of a rank's last launches of a kernel, on the common time base.
fn launches(input: &Input, window: Window, rank: u32, name: &Name) -> Vec<Window> {
    let (mut spans, names) = (Vec::new(), Names::default());
    if !input.directory.ranks().any(|own| own == rank) {
        return spans;
    }
    let frames = input.frames_in(Kind::COMMANDS, window);
    for frame in (frames.iter().rev()).take(MAX_CHUNKS * input.directory.ranks().count()) {
        let chunk = input.account(frame, input.trace.pick_commands(frame, |command| command));
        let Some(chunk) = chunk.filter(|own| input.directory.rank(own.process) == Some(rank))
        else {
            continue;
        };
        let is_it =
            Vec::from_iter((chunk.entries.iter()).map(|own| names.of(own).text() == name.text()));
        let is_wanted = |own: &&Command| own.is_timed() && is_it[own.operation as usize];
        let own = chunk.rows.iter().filter(is_wanted).map(|own| Window {
            start_ns: input.common(own.start_ns),
            end_ns: input.common(own.end_ns()),
        });
        spans.extend(own.filter(|span| window.contains(span.start_ns)));
        if spans.len() >= MAX_LAUNCHES {
            break;
        }
    }
    spans
}

/// Returns the share of its time that the early rank waits, and in how many launches that was seen.
/// Both lists are in the order of their ends.
fn share_of_waiting(early: &[Window], late: &[Window]) -> Option<(f64, usize)> {
    // Start-up, which is left out, is the first quarter.
    let from_ns = late
        .get(late.len() / 4)?
        .start_ns
        .max(early.first()?.start_ns);
    let [early, late] =
        [early, late].map(|own| &own[own.partition_point(|span| span.end_ns < from_ns)..]);
    if early.len().abs_diff(late.len()) > 1 + early.len() / 10 {
        return None;
    }
    let length = |span: &Window| (span.end_ns - span.start_ns) as f64;
    let pairs = early.iter().filter_map(|span| {
        let next = late.partition_point(|own| own.end_ns < span.end_ns);
        let near = late.iter().skip(next.saturating_sub(1)).take(2);
        let peer = near.min_by_key(|own| own.end_ns.abs_diff(span.end_ns))?;
        let wait_ns = peer.start_ns.saturating_sub(span.start_ns) as f64;
        Some((wait_ns, peer.end_ns.abs_diff(span.end_ns) as f64))
    });
    let pairs = Vec::from_iter(pairs);
    let together = (pairs.iter()).filter(|(wait_ns, apart_ns)| *apart_ns < TOGETHER * wait_ns);
    let waits = Vec::from_iter(together.map(|(wait_ns, _)| wait_ns));
    // Where launches vary in length, some end together by chance, but not most.
    let later_ns: f64 = pairs.iter().map(|(wait_ns, _)| wait_ns).sum();
    let waited_ns: f64 = waits.iter().copied().sum();
    let [early_ns, late_ns] = [early, late].map(|own| own.iter().map(length).sum::<f64>());
    let share = waited_ns / (early.last()?.end_ns - early.first()?.start_ns).max(1) as f64;
    let is_shown =
        waits.len() >= MIN_LAUNCHES && waited_ns >= MOST * later_ns.max(early_ns - late_ns);
    (is_shown && share >= MIN_SHARE).then_some((share, waits.len()))
}
