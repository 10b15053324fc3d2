//! Decodes the 64-byte reports of Intel's EU stall sampler, and sums them by instruction pointer.
//!
//! ```text
//! bits    0             W      W+8    W+16 ...                                            408
//! PVC     IP, W = 29    active other  control pipe send dist_acc sbid sync inst_fetch     dropped
//! Xe2     IP, W = 29    ps_dep other  the same seven, then active
//! Xe3p    IP, W = 61    as Xe2
//! ```

use gprec_format::{StallLayout, StallReports};

use super::sums::Sums;

const REPORT_BYTES: usize = StallReports::REPORT_BYTES;

/// An instruction pointer counts in units of 8 bytes.
const IP_SHIFT: u32 = 3;

pub(super) struct Layout {
    ip_bits: u32,
    /// The driver's order of reasons, each with its slot in a report.
    reasons: &'static [(&'static str, usize)],
    /// Whether bit 408 says that reports were dropped. After PVC it means nothing.
    has_drop_flag: bool,
}

const PVC: Layout = Layout {
    ip_bits: 29,
    reasons: &[
        ("active", 0),
        ("control", 2),
        ("pipe", 3),
        ("send", 4),
        ("dist_acc", 5),
        ("sbid", 6),
        ("sync", 7),
        ("inst_fetch", 8),
        ("other", 1),
    ],
    has_drop_flag: true,
};

const XE2: Layout = Layout {
    ip_bits: 29,
    reasons: &[
        ("active", 9),
        ("ps_dep", 0),
        ("control", 2),
        ("pipe", 3),
        ("send", 4),
        ("dist_acc", 5),
        ("sbid", 6),
        ("sync", 7),
        ("inst_fetch", 8),
        ("other", 1),
    ],
    has_drop_flag: false,
};

const XE3P: Layout = Layout { ip_bits: 61, ..XE2 };

impl Layout {
    pub(super) fn of(layout: StallLayout) -> Option<&'static Self> {
        match layout {
            StallLayout::PVC => Some(&PVC),
            StallLayout::XE2 => Some(&XE2),
            StallLayout::XE3P => Some(&XE3P),
            _ => None,
        }
    }

    pub(super) fn reasons(&self) -> impl Iterator<Item = &'static str> {
        self.reasons.iter().map(|reason| reason.0)
    }

    /// Returns the bits of an address that a report keeps.
    pub(super) fn address_mask(&self) -> u64 {
        u64::MAX >> (u64::BITS - self.ip_bits - IP_SHIFT)
    }
}

pub(super) struct Decoder {
    pub layout: &'static Layout,
    pub overflowed: bool,
    sums: Sums,
}

impl Decoder {
    pub(super) fn new(layout: &'static Layout) -> Self {
        Self {
            layout,
            overflowed: false,
            sums: Sums::default(),
        }
    }

    /// Whether it is time to drain every address.
    pub(super) fn is_full(&self) -> bool {
        self.sums.is_large()
    }

    /// Adds the reports up to the first fault, which is then returned.
    pub(super) fn add(&mut self, read: &StallReports) -> Result<(), String> {
        if read.tile.is_some() {
            return self.add_bare(&read.bytes);
        }
        let mut rest = &read.bytes[..];
        while !rest.is_empty() {
            let (_, stated) = StallReports::tile_header(rest)?;
            rest = &rest[StallReports::TILE_HEADER_BYTES..];
            let follow = rest.len();
            let reports = rest.split_off(..stated).ok_or_else(|| {
                format!("a multi-tile header states a size of {stated} bytes, but {follow} follow")
            })?;
            // With a wrong size, the next header would be decoded as reports.
            if !rest.is_empty() {
                StallReports::tile_header(rest)?;
            }
            self.add_bare(reports)?;
        }
        Ok(())
    }

    fn add_bare(&mut self, bytes: &[u8]) -> Result<(), String> {
        let (reports, cut) = bytes.as_chunks();
        match self.layout.ip_bits {
            29 => self.add_reports::<29>(reports),
            _ => self.add_reports::<61>(reports),
        }
        match cut.len() {
            0 => Ok(()),
            bytes => Err(format!(
                "a report is cut short, at {bytes} of {REPORT_BYTES} bytes"
            )),
        }
    }

    fn add_reports<const IP_BITS: usize>(&mut self, reports: &[[u8; REPORT_BYTES]]) {
        let word = |bytes: &[u8]| u128::from_le_bytes(bytes.as_chunks().0[0]);
        self.sums.add(
            reports,
            |report| word(report) as u64 & ((1 << IP_BITS) - 1),
            |report| (word(&report[IP_BITS / 8..]) >> (IP_BITS % 8)).to_le_bytes(),
        );
        self.overflowed |=
            self.layout.has_drop_flag && reports.iter().any(|report| report[51] & 1 != 0);
    }

    /// Returns the chosen byte addresses in order, some repeatedly, with counts for the layout's
    /// reasons.
    pub(super) fn drain<F: Fn(u64) -> bool>(
        &mut self,
        is_chosen: F,
    ) -> impl Iterator<Item = (u64, impl Iterator<Item = u64> + use<F>)> + use<F> {
        let reasons = self.layout.reasons;
        let entries = self.sums.take(|ip| is_chosen(ip << IP_SHIFT));
        entries.into_iter().map(move |entry| {
            let counts = reasons
                .iter()
                .map(move |&(_, slot)| entry.counts[slot].into());
            (entry.ip << IP_SHIFT, counts)
        })
    }
}
