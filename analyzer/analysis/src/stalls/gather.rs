//! Folds the samples of traces into a profile. Memory grows with the instructions that were
//! sampled, and not with the samples.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use gprec_format::{Api, CodeRange, Frame, Kind, PcSamples, StallReports};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::absence::concerns_sampling;
use super::intel::{Decoder, Layout};
use super::profile::{Place, Profile};
use super::ranges::{self, Epoch, Match, Space};
use super::reasons::Vendor;
use crate::base::{Window, lock};
use crate::input::{Input, Inputs};

/// Each worker holds a read of some megabytes and a table of sums, so their number bounds memory.
const MAX_WORKERS: usize = 8;

pub(super) fn gather(inputs: &Inputs, window: Window) -> Result<Profile> {
    let profile = Mutex::new(Profile::default());
    for source in inputs.sources() {
        let input = inputs.open(source)?;
        let fold = Fold {
            input: &input,
            profile: &profile,
            first_fault: Mutex::new(None),
        };
        fold.reports(window);
        let vendors = Vendor::stored(&input);
        (input.frames_in(Kind::PC_SAMPLES, window).into_iter())
            .filter_map(|frame| input.read(frame))
            .for_each(|samples| add_samples(samples, &vendors, &mut lock(&profile)));

        let anomalies = input
            .anomalies()
            .filter(|anomaly| concerns_sampling(anomaly));
        let dropped = input
            .dropped()
            .map(|_| "gprec dropped records, and samples may be among them".into());
        let faults = (anomalies.map(|anomaly| anomaly.message.clone()))
            .chain(lock(&fold.first_fault).take().map(|fault| fault.1))
            .chain(dropped)
            .chain(input.losses().describe());
        let faults = faults.map(|fault| format!("{}: {fault}", input.name()));
        lock(&profile).faults.extend(faults);
    }
    Ok(profile.into_inner().unwrap_or_else(PoisonError::into_inner))
}

fn add_samples(samples: PcSamples, vendors: &[(Api, Vendor)], profile: &mut Profile) {
    profile.overflowed |= samples.overflowed;
    let vendor = Vendor::of(samples.api, vendors);
    for kernel in samples.kernels {
        let tally = profile.tally(vendor, kernel.name, kernel.kernel_id, kernel.module);
        let columns = tally.columns(samples.reasons.iter().map(String::as_str));
        for site in kernel.sites {
            let place = Place {
                offset: site.offset,
                address: site.address,
                file: site.file.map(Into::into),
                line: site.line,
                instruction: site.instruction.map(Into::into),
                module: kernel.module,
            };
            let counts = site.counts.into_iter();
            tally.add(
                place,
                counts.map(|(reason, count)| (columns[reason as usize], count)),
            );
        }
    }
}

/// The fold over one trace's raw reports.
struct Fold<'a> {
    input: &'a Input<'a>,
    profile: &'a Mutex<Profile>,
    /// The fault with the lowest offset in the file, which is the same in every run.
    first_fault: Mutex<Option<(u64, String)>>,
}

/// One sampler's sums that have yet to go to the kernels of `epoch`.
struct Stream<'a> {
    space: &'a Space,
    epoch: Epoch,
    decoder: Decoder,
}

impl Fold<'_> {
    fn reports(&self, window: Window) {
        let frames = self.input.frames_in(Kind::STALL_REPORTS, window);
        let (spaces, no_code) = (ranges::read(self.input), Space::default());
        let next = AtomicUsize::new(0);
        let workers = rayon::current_num_threads().min(MAX_WORKERS);
        (0..workers).into_par_iter().for_each(|_| {
            let mut streams = FxHashMap::default();
            while let Some(frame) = frames.get(next.fetch_add(1, Relaxed)) {
                let Some(read) = self.input.read::<StallReports>(frame) else {
                    continue;
                };
                let Some(layout) = Layout::of(read.layout) else {
                    let fault = "some reports are in a layout that this release does not know, \
                                 and are left out; upgrade gprec";
                    self.fault(frame, fault.into());
                    continue;
                };
                let key = (read.process, read.space);
                let stream = streams.entry((key, read.layout)).or_insert_with(|| Stream {
                    space: spaces.get(&key).unwrap_or(&no_code),
                    epoch: Epoch::default(),
                    decoder: Decoder::new(layout),
                });
                let epoch = stream.space.epoch(read.start_ns, read.end_ns);
                if stream.decoder.is_full() {
                    self.settle(stream, |_| true);
                } else if epoch != stream.epoch {
                    let (space, mask) = (stream.space, layout.address_mask());
                    self.settle(stream, space.changes([stream.epoch, epoch], mask));
                }
                stream.epoch = epoch;
                stream.decoder.overflowed |= read.overflowed;
                if let Err(fault) = stream.decoder.add(&read) {
                    self.fault(frame, format!("{fault}; the rest of that read is left out"));
                }
            }
            streams
                .values_mut()
                .for_each(|stream| self.settle(stream, |_| true));
        });
    }

    fn fault(&self, frame: &Frame, fault: String) {
        let mut first = lock(&self.first_fault);
        *first = first
            .take()
            .into_iter()
            .chain([(frame.offset, fault)])
            .min();
    }

    /// Gives the sums at the chosen addresses to the kernels that lay there.
    fn settle(&self, stream: &mut Stream, is_chosen: impl Fn(u64) -> bool) {
        let (layout, overflowed) = (stream.decoder.layout, stream.decoder.overflowed);
        let code = stream.space.during(stream.epoch, layout.address_mask());
        let mut sites = (stream.decoder.drain(is_chosen))
            .map(|(address, counts)| (code.find(address), address, counts))
            .peekable();

        let (mut profile, mut contested) = (lock(self.profile), 0);
        while let Some((found, ..)) = sites.peek() {
            let range = found.range();
            let is_here = |other: &Match| {
                other.range().map(std::ptr::from_ref) == range.map(std::ptr::from_ref)
            };
            let (name, id, module) = range.map_or_else(Default::default, identity);
            let tally = profile.tally(Vendor::Intel, name, id, module);
            let columns = tally.columns(layout.reasons());
            while let Some((found, address, counts)) = sites.next_if(|site| is_here(&site.0)) {
                let place = Place {
                    offset: found.offset(),
                    address: Some(address),
                    module,
                    ..Place::default()
                };
                let weight = u128::from(matches!(found, Match::Several));
                let counts = counts.inspect(|&count| contested += weight * u128::from(count));
                tally.add(place, columns.iter().copied().zip(counts));
            }
        }
        profile.contested += contested;
        profile.overflowed |= overflowed;
    }
}

fn identity(range: &CodeRange) -> (Option<String>, Option<u64>, Option<u64>) {
    (Some(range.name.clone()), range.kernel_id, range.module)
}
