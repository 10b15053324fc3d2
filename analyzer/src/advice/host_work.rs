//! The device is idle while the host works. It has the time that no other finding explains.

use gprec_analysis::base::units::{counted, duration};
use gprec_analysis::timeline::{Cause, Gap, Timeline, Work};
use gprec_format::CommandKind;

use super::sums::{Sum, Sums};
use super::words::{NAME_COLUMNS, Terms, moment, percent, short};
use super::{Finding, allocations, rebuilds};

const ADVICE: &str = "Take that work out of the loop, make it quicker, or do it while the device \
    runs: queue one step's kernels before you prepare the next. A CPU profiler such as perf shows \
    what the program's own code does.";
const TERMS: Terms = Terms {
    opencl: "clFlush starts the queued work without waiting for it.",
    level_zero: "An asynchronous immediate list starts each command as it is appended.",
    cuda: "In PyTorch, give the DataLoader workers and pin_memory=True.",
    hip: "In PyTorch, give the DataLoader workers and pin_memory=True.",
};

const BUILD_ADVICE: &str = "The largest part is building. Build on other threads while the device works, \
    or keep the compiled code from one run to the next.";
const BUILD_TERMS: Terms = Terms {
    opencl: "Save CL_PROGRAM_BINARIES, and load it with clCreateProgramWithBinary.",
    level_zero: "Save the result of zeModuleGetNativeBinary, and load it as \
        ZE_MODULE_FORMAT_NATIVE.",
    cuda: "A cubin for this GPU loads without compiling, unlike PTX.",
    hip: "Load code objects that were compiled ahead of time, with --offload-arch.",
};

pub(super) fn find(timeline: &Timeline, found: &[Finding]) -> Option<Finding> {
    let has = |id: &str| found.iter().any(|finding| finding.id == id);
    let (has_rebuilds, has_allocations) = (has(rebuilds::ID), has(allocations::ID));
    let role = |function| timeline.role(function);
    // The idle time is keyed by function, and the time outside calls by `None`.
    let mut places = Sums::new();
    let (mut gaps, mut longest) = (Sum::default(), (0, 0, None));
    for segment in &timeline.segments {
        // What comes before the first kernel is start-up, which no device could share.
        let is_kernel = |work: &&Work| timeline.shape(work).kind == CommandKind::Kernel;
        let first = segment.works.iter().find(is_kernel);
        let from_ns = first
            .filter(|work| work.is_first)
            .map_or(0, |work| work.start_ns);
        let is_own =
            |gap: &&Gap| gap.start_ns >= from_ns && (gap.cause == Cause::Other || !gap.is_brief());
        for gap in segment.gaps.iter().filter(is_own) {
            let (mut outside_ns, mut own_ns) = (gap.host_ns, gap.host_ns);
            for (function, ns, _) in segment.calls_in(gap, role).filter(|call| !call.2) {
                outside_ns -= ns;
                if has_rebuilds && role(function).builds()
                    || has_allocations && role(function).manages_memory()
                {
                    own_ns -= ns;
                } else {
                    places.add(Some(function), segment.weight, ns);
                }
            }
            if own_ns > 0 {
                places.add(None, segment.weight, outside_ns);
                gaps.add(segment.weight, own_ns);
                let next = timeline.shape(segment.sides(gap)[1]).label;
                longest = longest.max((own_ns, gap.start_ns, Some(next)));
            }
        }
    }
    let (longest_ns, at_ns, next) = (longest.0, longest.1, longest.2?);
    let whereabouts = if timeline.has_calls {
        let places = places.describe(|function, sum| match function {
            Some(function) => {
                let name = short(timeline.function_name(function));
                format!("{} in {name}", duration(sum.total()))
            }
            None => format!("{} outside the recorded calls", duration(sum.total())),
        });
        format!(" The launching thread spent {places}.")
    } else {
        String::new()
    };
    Some(Finding {
        id: "device-idle",
        title: "The device is idle while the host works".into(),
        evidence: format!(
            "The device ran out of work {}, and stood idle for {} of the time from the first command to the \
             last.{whereabouts} The longest was {}, at {}, before {}.",
            counted(gaps.count(), "time"),
            percent(gaps.total() as f64 / timeline.span_ns().max(1) as f64),
            duration(longest_ns),
            moment(at_ns + timeline.offset_ns),
            timeline.name_of(next).short(NAME_COLUMNS),
        ),
        advice: match places.largest().first() {
            Some(&(Some(function), _)) if role(function).builds() => {
                BUILD_TERMS.advice(BUILD_ADVICE, timeline.api)
            }
            _ => TERMS.advice(ADVICE, timeline.api),
        },
        saving_ns: Some(gaps.total()),
    })
}
