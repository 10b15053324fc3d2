//! Places a device's commands on the host's clock, by what the host saw of them.
//!
//! Drivers' timer queries fail, lie or hang, so we use none. We know instead that a command was
//! queued during the call that launched it, and had ended by the time it was seen to. For each
//! chunk of commands:
//!
//! 1. `span` checks each command's timestamps against the time that the host saw pass;
//! 2. `epochs` groups the commands between which the device's clock did not wrap or jump;
//! 3. `fit` finds the offset and drift that respect every bound of a group.
//!
//! A duration is the device's own, and is cut only if it does not fit between its bounds.

mod epochs;
mod fit;
mod span;

use gprec_format::{ClockMap, Command, Outcome, Ticks};

use epochs::Epochs;
use span::Span;

/// What the host saw of a command, beyond its launch.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// The command's index in its chunk.
    pub(crate) row: usize,
    /// When the call that launched it returned.
    pub(crate) returned_ns: u64,
    /// It had ended by this time.
    pub(crate) seen_ns: u64,
}

/// Why timestamps cannot be true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Zero,
    Reversed,
    Absurd,
}

impl Fault {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Zero => "zero-timestamps",
            Self::Reversed => "reversed-timestamps",
            Self::Absurd => "absurd-timestamps",
        }
    }

    pub(crate) fn message(self, name: &str, &Ticks { start, end, .. }: &Ticks) -> String {
        let fault = match self {
            Self::Zero => "no real timestamps",
            Self::Reversed => "an end before its start",
            Self::Absurd => "timestamps that do not fit between its launch and its end",
        };
        format!(
            "the driver gave a command {fault}, so it is left untimed; \
             the first had start {start} and end {end}: {name}"
        )
    }
}

pub(crate) struct DeviceClock {
    tick_ns: f64,
    valid_bits: Option<u8>,
    epochs: Epochs,
    samples: Vec<Sample>,
}

impl DeviceClock {
    pub(crate) fn new(tick_ns: f64, valid_bits: Option<u8>) -> Self {
        let tick_ns = if (1e-3..1e6).contains(&tick_ns) {
            tick_ns
        } else {
            1.0
        };
        Self {
            tick_ns,
            valid_bits,
            epochs: Epochs::default(),
            samples: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, sample: Sample) {
        self.samples.push(sample);
    }

    /// Times the rows of the samples added since the last call, and appends the maps that it used.
    /// Returns the rows that it had to leave untimed.
    pub(crate) fn place(
        &mut self,
        rows: &mut [Command],
        maps: &mut Vec<ClockMap>,
    ) -> Vec<(usize, Fault)> {
        let (mut faults, count) = (Vec::new(), self.samples.len());
        let spans = self.samples.drain(..).filter_map(|sample| {
            let span = Span::new(&rows[sample.row], sample, self.tick_ns, self.valid_bits);
            span.map_err(|fault| faults.push((sample.row, fault))).ok()
        });
        let (groups, strays) = self.epochs.group(spans, count, self.tick_ns);
        faults.extend(strays.into_iter().map(|span| (span.row, Fault::Absurd)));
        for group in groups {
            let map = fit::fit(&group, self.tick_ns);
            for span in group {
                let row = &mut rows[span.row];
                (row.start_ns, row.duration_ns) = span.on_host(&map);
                (row.outcome, row.clock) = (Outcome::Timed, maps.len() as u32);
            }
            maps.push(map);
        }
        for &(row, _) in &faults {
            rows[row].outcome = Outcome::BadTimestamps;
        }
        faults
    }
}

#[cfg(test)]
mod tests;
