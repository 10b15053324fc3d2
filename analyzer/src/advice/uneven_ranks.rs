//! The ranks wait for one another, and no single one is to blame.

use gprec_analysis::base::units::duration;
use gprec_analysis::collectives::Cause;
use gprec_analysis::summary::Summary;

use super::lines::Culprit;
use super::words::percent;
use super::{Finding, Scope, least_saving_ns};

pub(super) const ID: &str = "uneven-ranks";

const OF_THE_HOST: &str = "Each collective waits for the slowest host, so even a rare pause on each \
    rank adds up. Look for a data loader that falls behind, garbage collection or logging. Load \
    further ahead, and let all ranks do such chores in the same step.";

const OF_KERNELS: &str = "Give every rank the same amount of work in each step. For example, put \
    sequences of similar length into one step, or divide the work by its cost.";

const OF_A_PIPELINE: &str = "In a pipeline, this is its bubble. Twice as many micro-batches of half \
    the size would about halve it, and so would an interleaved schedule. Otherwise, overlap the \
    sends and receives with compute.";

pub(super) fn find(summary: &Summary) -> Option<(Finding, Scope)> {
    let uneven = summary.communication.uneven.as_ref()?;
    let (title, why, advice) = match uneven.cause {
        Some(Cause::Host) => (
            "Several ranks' hosts are late, and the others wait",
            "The rank that came last had mostly been idle, with nothing launched.",
            OF_THE_HOST,
        ),
        Some(Cause::Kernels) => (
            "The ranks' work is uneven, and those with less wait",
            "The rank that came last had mostly been running kernels for longer.",
            OF_KERNELS,
        ),
        None => (
            "Ranks wait for their peers' messages",
            "Most of that wait is in sends and receives.",
            OF_A_PIPELINE,
        ),
    };
    let evidence = format!(
        "On average, a rank waited {} for other ranks, which is {} of the {} that were examined. \
         Moving the data held it up for {}. {why} No single rank is the cause.",
        duration(uneven.waiting_ns),
        percent(uneven.share()),
        duration(uneven.span_ns),
        duration(uneven.moving_ns),
    );
    // No schedule removes a pipeline's whole bubble.
    let saving_ns = uneven.waiting_ns / if uneven.cause.is_some() { 1 } else { 2 };
    let finding = Finding {
        id: ID,
        title: title.into(),
        evidence,
        advice: advice.into(),
        saving_ns: Some(saving_ns),
        culprit: Culprit::None,
    };
    let span_ns = uneven.span_ns;
    (saving_ns >= least_saving_ns(0, 0)).then_some((finding, Scope::Steps { span_ns }))
}
