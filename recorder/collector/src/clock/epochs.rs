//! Groups commands into epochs: stretches in which a device's clock kept pace with the host's.
//!
//! A wrap or a step starts a new epoch, and so does nonsense. The difference is that a clock does
//! not step back to where it was.

use super::span::Span;

/// How far two commands of one epoch may disagree: a constant, and a share of the time between.
const TOLERANCE_NS: f64 = 10e6;
const TOLERANCE_SHARE: f64 = 0.002;

/// A lone command that is further than this from all the others is nonsense.
const FAR_NS: f64 = 3600e9;

/// How many of the latest epochs a command is tried against, besides the largest.
const RECENT: usize = 8;

#[derive(Default)]
pub(super) struct Epochs(Vec<Epoch>);

struct Epoch {
    latest: Span,
    members: u64,
    first_launch_ns: u64,
    last_launch_ns: u64,
    /// Its members from the current chunk.
    spans: Vec<Span>,
}

impl Epoch {
    /// By how much the device's clock has gained on the host's since this epoch, and how much of
    /// that the bounds and drift could explain.
    #[inline]
    fn jump_ns(&self, span: &Span, tick_ns: f64) -> (f64, f64) {
        let device = span.anchor.wrapping_sub(self.latest.anchor) as i64 as f64 * tick_ns;
        let host = span.launch_ns.wrapping_sub(self.latest.launch_ns) as i64 as f64;
        let doubt = |span: &Span| (span.anchor_by_ns - span.launch_ns) as f64;
        let tolerance =
            TOLERANCE_NS + TOLERANCE_SHARE * host.abs() + doubt(span).max(doubt(&self.latest));
        (device - host, tolerance)
    }

    #[inline]
    fn admits(&self, span: &Span, tick_ns: f64) -> bool {
        let (jump, tolerance) = self.jump_ns(span, tick_ns);
        jump.abs() <= tolerance
    }

    /// Whether a command of another epoch, with that many members, contradicts this one.
    fn refutes(&self, span: &Span, members: u64, tick_ns: f64) -> bool {
        let (jump, tolerance) = self.jump_ns(span, tick_ns);
        let period = (1_u64 << 32) as f64 * tick_ns;
        let is_wrap = span.anchor.max(self.latest.anchor) < 1 << 36
            && (jump - (jump / period).round() * period).abs() <= tolerance;
        let is_amid = self.first_launch_ns < span.launch_ns && span.launch_ns < self.last_launch_ns;
        !is_wrap && members < self.members && (is_amid || (members == 1 && jump.abs() > FAR_NS))
    }
}

impl Epochs {
    /// Returns a group for each epoch, and the commands that belong in none. `most` bounds
    /// the number of spans.
    pub(super) fn group(
        &mut self,
        spans: impl Iterator<Item = Span>,
        most: usize,
        tick_ns: f64,
    ) -> (Vec<Vec<Span>>, Vec<Span>) {
        let epochs = &mut self.0;
        let mut largest = (0..epochs.len())
            .max_by_key(|&index| epochs[index].members)
            .unwrap_or(0);
        if let Some(epoch) = epochs.get_mut(largest) {
            epoch.spans.reserve(most);
        }
        for span in spans {
            let mut recent = (0..epochs.len()).rev().take(RECENT);
            let admits = |&index: &usize| {
                epochs
                    .get(index)
                    .is_some_and(|it| it.admits(&span, tick_ns))
            };
            let index = Some(largest).filter(admits).or_else(|| recent.find(admits));
            let index = index.unwrap_or(epochs.len());
            let launch = span.launch_ns;
            if index == epochs.len() {
                epochs.push(Epoch {
                    latest: span,
                    members: 0,
                    first_launch_ns: launch,
                    last_launch_ns: launch,
                    spans: Vec::new(),
                });
            }
            let epoch = &mut epochs[index];
            (epoch.latest, epoch.members) = (span, epoch.members + 1);
            epoch.first_launch_ns = epoch.first_launch_ns.min(launch);
            epoch.last_launch_ns = epoch.last_launch_ns.max(launch);
            epoch.spans.push(span);
            if epoch.members > epochs[largest].members {
                largest = index;
            }
        }

        let (mut groups, mut strays) = (Vec::new(), Vec::new());
        for index in 0..epochs.len() {
            let (mut spans, members) = (
                std::mem::take(&mut epochs[index].spans),
                epochs[index].members,
            );
            // The largest epoch judges, and so do the neighbours: a long run has many real ones.
            let judges = [largest, index.wrapping_sub(1), index + 1].map(|judge| epochs.get(judge));
            let is_stray = |span: &mut Span| {
                judges
                    .iter()
                    .flatten()
                    .any(|judge| judge.refutes(span, members, tick_ns))
            };
            if judges.iter().flatten().any(|judge| judge.members > members) {
                strays.extend(spans.extract_if(.., is_stray));
            }
            groups.extend((!spans.is_empty()).then_some(spans));
        }
        let (old, mut index) = (epochs.len().saturating_sub(RECENT), 0..);
        epochs.retain(|_| {
            index
                .next()
                .is_some_and(|index| index >= old || index == largest)
        });
        (groups, strays)
    }
}
