//! Sums the counter buffers of any number of traces, in parallel. Memory grows with the kernels,
//! and with the launches only if they are kept apart.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use gprec_format::blockmap::{KernelMap, Uncounted};
use gprec_format::{BlockCounts, BlockMap, Frame, Invocation, Kind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::profile::Profile;
use crate::input::{Input, Inputs};
use crate::names::Name;
use crate::render::units::counted;
use crate::selection::{Selection, Window};

#[derive(Default)]
pub(super) struct Counts {
    /// The busiest first.
    pub kernels: Vec<Kernel>,
    pub uncounted: BTreeSet<Uncounted>,
    pub warnings: Vec<String>,
    /// Whether the traces say anything of blocks, whatever was selected.
    pub has_any: bool,
}

pub(super) struct Kernel {
    pub name: Arc<Name>,
    pub map: KernelMap,
    /// One for all its launches, or one for each, in their order.
    pub sums: Vec<Sum>,
    /// The text of each of the map's files, where it is at hand and will be shown.
    pub sources: Vec<Option<String>>,
    /// What could not be found out about it, and how to get that.
    pub hints: Vec<String>,
}

/// The totals of a kernel's sites over some launches.
pub(super) struct Sum {
    pub launches: u128,
    pub work_items: u128,
    pub sites: Vec<u128>,
    /// Only if launches are kept apart.
    pub launch: Option<Launch>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Launch {
    pub time_ns: Option<u64>,
    pub number: Option<u64>,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    pub correlation: Option<u64>,
}

impl Sum {
    fn add(&mut self, other: &Self) {
        self.launches += other.launches;
        self.work_items += other.work_items;
        for (total, part) in self.sites.iter_mut().zip(&other.sites) {
            *total += part;
        }
    }
}

impl Counts {
    pub(super) fn hints(&self) -> BTreeSet<&String> {
        self.kernels.iter().flat_map(|it| &it.hints).collect()
    }

    /// Each kernel with each of its sums.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&Kernel, &Sum)> {
        let kernels = self.kernels.iter();
        kernels.flat_map(|kernel| kernel.sums.iter().map(move |sum| (kernel, sum)))
    }
}

#[derive(Default)]
struct Sums {
    by_map: FxHashMap<u64, Vec<Sum>>,
    /// Launches whose map is missing or of another size.
    unmapped: u128,
    /// Launches that a window cannot take, as they have no time.
    untimed: u128,
}

impl Sums {
    fn add(&mut self, map: u64, sum: Sum) {
        let sums = self.by_map.entry(map).or_default();
        match sums.first_mut() {
            Some(first) if sum.launch.is_none() && first.sites.len() == sum.sites.len() => {
                first.add(&sum);
            }
            _ => sums.push(sum),
        }
    }

    fn merge(mut self, other: Self) -> Self {
        for (map, sums) in other.by_map {
            sums.into_iter().for_each(|sum| self.add(map, sum));
        }
        self.unmapped += other.unmapped;
        self.untimed += other.untimed;
        self
    }
}

pub(super) fn maps<'a>(input: &'a Input) -> impl ParallelIterator<Item = BlockMap> + 'a {
    let frames: Vec<&Frame> = input.frames(Kind::BLOCK_MAP).collect();
    frames.into_par_iter().filter_map(|it| input.read(it))
}

pub(super) fn gather(inputs: &Inputs, selection: &Selection, per_launch: bool) -> Result<Counts> {
    let window = selection.window()?;
    let mut counts = Counts::default();
    let mut sums = Sums::default();
    let mut known = FxHashMap::default();
    let analysis = |input: &Input| {
        let entries: Vec<BlockMap> = maps(input).collect();
        let sums = sum(input, window, per_launch);
        (entries, sums, warnings(input))
    };
    inputs.analyze(analysis, |(entries, own, warnings)| {
        counts.has_any |= !entries.is_empty();
        counts.warnings.extend(warnings);
        sums = std::mem::take(&mut sums).merge(own);
        for entry in entries {
            match entry {
                BlockMap::Counted(map) => {
                    if let Entry::Vacant(place) = known.entry(map.id) {
                        place.insert(*map);
                    }
                }
                BlockMap::Uncounted(kernel) => {
                    if selection.keeps_kernel(&Name::new(kernel.name.clone(), None)) {
                        counts.uncounted.insert(kernel);
                    }
                }
            }
        }
    })?;

    for (id, own) in sums.by_map {
        let map: Option<KernelMap> = known.remove(&id);
        let fits = |sum: &Sum| {
            map.as_ref()
                .is_some_and(|it| it.sites as usize == sum.sites.len())
        };
        let (mut own, misfits): (Vec<Sum>, Vec<Sum>) = own.into_iter().partition(fits);
        sums.unmapped += misfits.iter().map(|sum| sum.launches).sum::<u128>();
        let Some(map) = map.filter(|_| !own.is_empty()) else {
            continue;
        };
        own.sort_by_key(|sum| sum.launch);
        for (number, launch) in (0..).zip(own.iter_mut().flat_map(|sum| &mut sum.launch)) {
            launch.number.get_or_insert(number);
        }
        counts.kernels.push(Kernel {
            name: Name::new(map.name.clone(), map.kernel_id),
            map,
            sums: own,
            sources: Vec::new(),
            hints: Vec::new(),
        });
    }
    counts.kernels.retain(|it| selection.keeps_kernel(&it.name));
    counts.kernels.par_sort_by_cached_key(|kernel| {
        let weights = kernel
            .sums
            .iter()
            .map(|it| Profile::new(kernel, it).weight());
        let weight = weights.fold(0, u128::saturating_add);
        (Reverse(weight), Arc::clone(&kernel.name), kernel.map.id)
    });
    for (launches, cause) in [
        (sums.unmapped, "their kernels' block maps are missing"),
        (
            sums.untimed,
            "they have no time for --start and --end to go by",
        ),
    ] {
        if launches > 0 {
            let launches = counted(launches, "invocation");
            (counts.warnings).push(format!("the counts of {launches} are left out: {cause}"));
        }
    }
    Ok(counts)
}

fn sum(input: &Input, window: Window, per_launch: bool) -> Sums {
    let add = |sums: &mut Sums, chunk: &BlockCounts, row: &Invocation| {
        let buffer = &row.buffer;
        let time_ns = row.launch_ns.map(|ns| ns + input.source.offset_ns);
        match time_ns {
            None if window != Window::ALL => return sums.untimed += u128::from(buffer.launches),
            Some(time_ns) if !window.contains(time_ns) => return,
            _ => {}
        }
        let sum = Sum {
            launches: buffer.launches.into(),
            work_items: buffer.work_items.into(),
            sites: buffer.site_totals().map(u128::from).collect(),
            launch: per_launch.then(|| Launch {
                time_ns,
                number: buffer.launch,
                rank: input.directory.rank(chunk.process),
                pid: input.directory.pid(chunk.process),
                correlation: row.correlation,
            }),
        };
        sums.add(buffer.map, sum);
    };
    // A frame's times say nothing of the rows that have none, so every chunk is read.
    let frames: Vec<&Frame> = input.frames(Kind::BLOCK_COUNTS).collect();
    let chunks = frames.par_iter().filter_map(|it| input.read(it));
    let fold = |mut sums, chunk: BlockCounts| {
        (chunk.rows.iter()).for_each(|row| add(&mut sums, &chunk, row));
        sums
    };
    (chunks.fold(Sums::default, fold)).reduce(Sums::default, Sums::merge)
}

/// Whatever may have taken counts away.
fn warnings(input: &Input) -> Vec<String> {
    let mut warnings = Vec::from_iter(input.warning());
    if let Some(status) = &input.status {
        let losses = status.anomalies.iter().filter(|it| it.loss);
        warnings.extend(losses.map(|it| it.message.clone()));
        if status.records_dropped > 0 {
            let records = counted(status.records_dropped, "record");
            warnings.push(format!("{records} dropped, so launches may be missing"));
        }
    }
    warnings
}
