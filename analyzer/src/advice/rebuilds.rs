//! Programs are built that bring no new kernel.
//!
//! A call does not say what it builds, but a kernel's id holds its source and options. So each
//! kernel that runs for the first time accounts for the latest build before it, and the builds that
//! are left over made what was there already, or what never ran.

use std::collections::BTreeMap;

use gprec_analysis::base::Role;
use gprec_analysis::base::units::{count, counted, duration};
use gprec_analysis::timeline::{Label, Segment, Timeline};
use gprec_format::{CommandKind, ProcessId};
use rustc_hash::FxHashSet;

use super::Finding;
use super::sums::{Sum, Sums};
use super::words::{Terms, short};

pub(super) const ID: &str = "repeated-builds";

const MIN_BUILDS: u64 = 3;

const ADVICE: &str = "Build each program once, when it is first needed, and keep it.";
const TERMS: Terms = Terms {
    opencl: "Keep the cl_program and its kernels, in a cache keyed by source and options if there \
        are several.",
    level_zero: "Keep the module and its kernels; zeModuleGetNativeBinary gives code that loads \
        without compiling.",
    cuda: "Keep the CUmodule and its functions, and ship a cubin for the GPU so that no PTX is \
        compiled.",
    hip: "Keep the hipModule_t and its functions.",
};

/// A build, together with the compilations that led to it.
struct Build {
    function: u32,
    start_ns: u64,
    idle_ns: u64,
}

pub(super) fn find(timeline: &Timeline) -> Option<Finding> {
    let (mut spare, mut all) = (Sums::new(), Sum::default());
    let mut kernels = FxHashSet::<Label>::default();
    for segment in &timeline.segments {
        for (process, builds) in builds(timeline, segment) {
            let launches = segment.works.iter().filter_map(|work| {
                let shape = timeline.shape(work);
                let is_own = shape.kind == CommandKind::Kernel && shape.process == process;
                is_own.then_some((work.launch_ns, shape.label))
            });
            let mut launches: Vec<_> = launches.collect();
            launches.sort_unstable();
            builds.iter().for_each(|_| all.add(segment.weight, 0));

            let (mut builds, mut open) = (builds.into_iter().peekable(), Vec::<Build>::new());
            let mut seen = FxHashSet::default();
            for &(launch_ns, kernel) in &launches {
                let before = || builds.next_if(|build| build.start_ns <= launch_ns);
                open.extend(std::iter::from_fn(before));
                if seen.insert(kernel) {
                    open.pop();
                }
            }
            // Otherwise their kernels may run later, out of sight.
            if timeline.is_whole_run && !launches.is_empty() {
                open.extend(builds);
            }
            (open.iter())
                .for_each(|build| spare.add(build.function, segment.weight, build.idle_ns));
            kernels.extend(seen);
        }
    }
    (spare.all.count() >= MIN_BUILDS).then(|| Finding {
        id: ID,
        title: "The same program is built again and again".into(),
        evidence: format!(
            "Of {} builds by {}, {} brought no kernel that had not run before: {} ran in all. \
             They were repeats, or were never used, and each kept the device idle for {}.",
            count(all.count()),
            spare.describe(|function, _| short(timeline.function_name(function))),
            count(spare.all.count()),
            counted(kernels.len() as u64, "kernel"),
            duration(spare.all.mean()),
        ),
        advice: TERMS.advice(ADVICE, timeline.api),
        saving_ns: Some(spare.all.total()),
    })
}

/// Returns each process's builds, in order.
fn builds(timeline: &Timeline, segment: &Segment) -> BTreeMap<ProcessId, Vec<Build>> {
    let mut builds = BTreeMap::<ProcessId, Vec<Build>>::new();
    for (thread, calls) in &segment.threads {
        let mut idle_ns = 0;
        for call in calls {
            let role = timeline.role(call.function);
            if role.builds() {
                idle_ns += segment.idle_ns(call);
            }
            if role == Role::Build {
                builds.entry(thread.0).or_default().push(Build {
                    function: call.function,
                    start_ns: call.start_ns,
                    idle_ns: std::mem::take(&mut idle_ns),
                });
            }
        }
    }
    (builds.values_mut()).for_each(|builds| builds.sort_by_key(|build| build.start_ns));
    builds
}
