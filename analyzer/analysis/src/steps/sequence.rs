//! Turns commands into the sequence of the calls that launched them, and finds its steps.

use std::hash::BuildHasher;
use std::ops::Range;

use gprec_format::Outcome;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::period::{self, Launch};
use super::work::{Class, Wait, Work};

/// Threads are workers of one kind if the busiest one launches the same kernels as this share of
/// all launches do.
const ALIKE_SHARE: f64 = 0.95;

/// At most this share of the steps may end before an earlier one does.
const OVERTAKING_SHARE: f64 = 0.4;

/// The steps of some commands.
pub(super) struct Found {
    /// Each step's commands, as indices.
    pub steps: Vec<Range<usize>>,
    /// The number of launches in a usual step.
    pub length: usize,
}

/// Takes commands and waits in the order of their calls. `length` is that of the steps so far.
///
/// Threads that do different jobs, as PyTorch's forward and backward passes do, make one sequence
/// together. Threads that all run the same loop do not, so the busiest one then sets the steps.
pub(super) fn find(works: &[Work], waits: &[Wait], length: Option<usize>) -> Option<Found> {
    let mut kernels = FxHashMap::<u32, usize>::default();
    for run in works.chunk_by(|a, b| a.tid == b.tid) {
        let launched = run.iter().filter(|work| work.class.is_kernel()).count();
        *kernels.entry(run[0].tid).or_default() += launched;
    }
    let (&lead, _) = kernels
        .iter()
        .max_by_key(|&(&tid, &count)| (count, u32::MAX - tid))?;
    let together = || steps(works, waits, |tid| kernels.contains_key(&tid), length);
    let is_leads = |work: &Work| work.tid == lead;
    let lifetime = works.iter().rposition(is_leads)? - works.iter().position(is_leads)?;
    if kernels.len() == 1 || lifetime < works.len() / 2 {
        return together();
    }
    let alone = || steps(works, waits, |tid| tid == lead, length);
    let own = works.iter().filter(|work| is_leads(work));
    let labels: FxHashSet<u32> = own.map(|work| work.label).collect();
    let alike = works.iter().filter(|work| labels.contains(&work.label));
    if alike.count() as f64 >= ALIKE_SHARE * works.len() as f64 {
        alone().or_else(together)
    } else {
        together().or_else(alone)
    }
}

fn steps(
    works: &[Work],
    waits: &[Wait],
    follows: impl Fn(u32) -> bool,
    length: Option<usize>,
) -> Option<Found> {
    let (mut launches, mut places) = (Vec::<Launch>::new(), Vec::<Range<usize>>::new());
    let mut tokens = IndexSet::<u64, FxBuildHasher>::default();
    let mut waits = waits.iter().filter(|wait| follows(wait.tid)).peekable();
    let mut next = 0;
    // A graph is one command when it is watched and many when it is timed, so if both occur, all
    // graphs count as the same launch.
    let are_graphs_alike = works.iter().any(|work| work.is_batch && work.is_watched())
        && works.iter().any(|work| !work.is_watched());
    // A graph or a command list is one launch, in whatever order its commands ran.
    let call = |work: &Work| (work.tid, work.call, work.launch_ns);
    for commands in works.chunk_by(|a, b| call(a) == call(b)) {
        let (first, place) = (&commands[0], next..next + commands.len());
        next = place.end;
        if !follows(first.tid) {
            continue;
        }
        while waits
            .next_if(|wait| wait.start_ns < first.launch_ns)
            .is_some()
        {
            launches
                .last_mut()
                .into_iter()
                .for_each(|last| last.is_waited = true);
        }
        let hashes = commands
            .iter()
            .map(|work| FxBuildHasher.hash_one(work.label));
        let token = match are_graphs_alike && (first.is_batch || commands.len() > 1) {
            true => u64::MAX,
            false => hashes.fold(0, u64::wrapping_add),
        };
        let kernels = || commands.iter().filter(|work| work.class.is_kernel());
        launches.push(Launch {
            time_ns: first.launch_ns,
            token: tokens.insert_full(token).0 as u32,
            kernels: kernels().count() as u32,
            kernel_ns: kernels()
                .map(Work::duration_ns)
                .fold(0, u64::saturating_add),
            is_exchange: first.class == Class::Exchange,
            is_upload: first.class == Class::Upload,
            is_download: first.class == Class::Download,
            is_waited: false,
        });
        places.push(place);
    }
    launches.last_mut()?.is_waited = waits.next().is_some();
    let (cuts, length) = period::find(&launches, length)?;
    let last = cuts[cuts.len() - 1];
    let edge = |cut: usize| match cut == last {
        true => places[cut - 1].end,
        false => places[cut].start,
    };
    let steps = Vec::from_iter(cuts.windows(2).map(|pair| edge(pair[0])..edge(pair[1])));
    end_in_order(works, &steps).then_some(Found { steps, length })
}

/// Turns that run side by side on several queues overtake one another, and are no steps: one that
/// ends before the last would have no length.
fn end_in_order(works: &[Work], turns: &[Range<usize>]) -> bool {
    let ends = turns.iter().filter_map(|turn| {
        let timed = works[turn.clone()]
            .iter()
            .filter(|work| work.outcome == Outcome::Timed);
        timed.map(|work| work.end_ns).max()
    });
    let mut latest_ns = 0;
    let overtaking = ends.filter(|&end_ns| {
        latest_ns = end_ns.max(latest_ns);
        end_ns < latest_ns
    });
    overtaking.count() as f64 <= OVERTAKING_SHARE * turns.len() as f64
}
