//! One rank comes late, and the others wait for it.

use gprec_analysis::base::Name;
use gprec_analysis::base::units::{count, counted, duration};
use gprec_analysis::collectives::{Cause, Lateness};
use gprec_analysis::stacks::Blame;
use gprec_analysis::summary::{Evidence, KernelSpread, Lag, Straggler, Summary};

use super::lines::{self, Culprit};
use super::who::{many, one, the_others, with_host};
use super::words::{NAME_COLUMNS, capital, list, percent};
use super::{Finding, least_saving_ns, throttling};

pub(super) const ID: &str = "rank-imbalance";

/// Where only kernels' times are compared, the slowest rank must be this far above the mean.
const MIN_RATIO: f64 = 1.1;

const NAMED: usize = 3;

const OF_KERNELS: &str = "Divide the work by its cost and not by the number of items, so that \
    every rank gets an equal share. If that rank has no more work than the others, check its \
    device for another program or a throttled clock.";

const OF_THE_HOST: &str = "Find what the host does between launches on that rank and not on the \
    others, such as loading data, logging, or sharing its cores with another process. A faster \
    network would not help.";

pub(super) fn find(summary: &Summary) -> Option<Finding> {
    let straggler = summary.communication.straggler.as_ref()?;
    let (communication, ranks) = (
        &summary.communication,
        summary.communication.participants as u64,
    );
    let (evidence, saving_ns) = match (&straggler.measured, &communication.evidence) {
        (Some(lateness), Evidence::Hosts) => from_hosts(lateness, straggler.line.as_ref()),
        (Some(lateness), Evidence::HiddenWaits(kernel)) => hidden(lateness, kernel, ranks),
        (Some(lateness), _) => measured(lateness, ranks),
        (None, _) => compared(summary, straggler)?,
    };
    if let Some(lag) = lag(summary, straggler) {
        // No work would move to the others, so their whole wait can be saved.
        let saving_ns = (straggler.late_ns as f64 * lag.explained) as u64;
        return (saving_ns >= least_saving_ns(0, 0)).then(|| Finding {
            id: ID,
            title: "One rank's GPU is throttled, and the others wait".into(),
            evidence: evidence + &throttling::beside_peers(&lag),
            advice: throttling::advice(lag.device.reasons),
            saving_ns: Some(saving_ns),
            culprit: Culprit::None,
        });
    }
    let (title, advice, kernels) = match straggler.cause {
        Cause::Host => (
            "One rank's host is late, and the others wait",
            OF_THE_HOST,
            None,
        ),
        Cause::Kernels => (
            "Ranks have unequal work",
            OF_KERNELS,
            kernels(summary, straggler),
        ),
    };
    let host = host_line(summary, straggler);
    let place = host.map(|(blame, ns)| {
        format!(
            " While its device was idle, its host spent {} {}.",
            duration(*ns),
            blame.phrase()
        )
    });
    let mut slower =
        slower_kernels(summary, straggler).filter(|_| straggler.cause == Cause::Kernels);
    let culprit = match slower.next() {
        Some(kernel) => Culprit::Kernel(kernel.name.clone()),
        None => Culprit::Named(Vec::from_iter(line(summary, straggler).cloned())),
    };
    (saving_ns >= least_saving_ns(0, 0)).then(|| Finding {
        id: ID,
        title: title.into(),
        evidence: evidence + &kernels.or(place).unwrap_or_default(),
        advice: advice.into(),
        saving_ns: Some(saving_ns),
        culprit,
    })
}

fn lag<'a>(summary: &'a Summary, straggler: &Straggler) -> Option<Lag<'a>> {
    let rank = (straggler.who.rank).filter(|_| straggler.cause == Cause::Kernels)?;
    Lag::of(summary, rank)
}

/// Returns the evidence and the saving, from the waits in collectives.
fn measured(lateness: &Lateness, ranks: u64) -> (String, u64) {
    let (cause, saving_ns) = match lateness.cause {
        Cause::Host => (
            format!(
                "Its device was idle, with nothing launched, for {} longer than the others",
                duration(lateness.starved_ns)
            ),
            lateness.late_ns,
        ),
        // The others would each take over a share of the excess.
        Cause::Kernels => (
            format!(
                "Its device worked for {} longer than the others",
                duration(lateness.working_ns)
            ),
            lateness.late_ns - lateness.late_ns / ranks.max(1),
        ),
    };
    let others = also_late(lateness).map(|sentence| format!(" {sentence}"));
    let (others, subject) = match others {
        Some(others) => (others, "The median rank".into()),
        None => (String::new(), capital(the_others(ranks))),
    };
    let evidence = format!(
        "{} waited {} for {}, which is {} of the time that its {} spanned. {cause}.{others}",
        subject,
        duration(lateness.late_ns),
        with_host(&lateness.who),
        percent(lateness.share()),
        counted(lateness.collectives as u64, "collective"),
    );
    (evidence, saving_ns)
}

/// Names the ranks that the others would wait for next.
pub(super) fn also_late(lateness: &Lateness) -> Option<String> {
    let be = match lateness.others_late.len() {
        0 => return None,
        1 => "is",
        _ => "are",
    };
    Some(format!(
        "{} {be} at least half as late, so a fix of {} alone would end at most half of the wait.",
        capital(&many(lateness.others_late.iter())),
        one(&lateness.who)
    ))
}

/// Returns the same from a kernel that ends together on ranks that start it apart.
fn hidden(lateness: &Lateness, kernel: &Name, ranks: u64) -> (String, u64) {
    let evidence = format!(
        "{} waited about {} for {} in {}, which is {} of the time. That kernel is not known to \
         communicate, but {} times it started later on this rank and still ended at the same moment.",
        capital(the_others(ranks)),
        duration(lateness.late_ns),
        with_host(&lateness.who),
        kernel.short(NAME_COLUMNS),
        percent(lateness.share()),
        count(lateness.collectives as u64),
    );
    (evidence, measured(lateness, ranks).1)
}

/// Returns the same from the time that each host is blocked in its GPU calls.
fn from_hosts(lateness: &Lateness, line: Option<&Blame>) -> (String, u64) {
    let (who, late) = (with_host(&lateness.who), duration(lateness.late_ns));
    let (share, span) = (percent(lateness.share()), duration(lateness.span_ns));
    let waited = match lateness.cause {
        Cause::Host => format!(
            "The other ranks each spent {late} longer waiting for their devices than {who} did"
        ),
        Cause::Kernels => format!(
            "The straggler, {who}, spent {late} longer waiting for its device than the other ranks \
             did"
        ),
    };
    let place = line.map(|line| format!(" The straggler's host was mostly {}.", line.phrase()));
    let evidence = format!(
        "{waited}, which is {share} of the {span} that were examined. This is inferred from the \
         API calls, since there are no device times.{}",
        place.unwrap_or_default()
    );
    (evidence, lateness.late_ns)
}

fn line<'a>(summary: &'a Summary, straggler: &'a Straggler) -> Option<&'a Blame> {
    (straggler.line.as_ref()).or_else(|| Some(&host_line(summary, straggler)?.0))
}

/// Returns the same from the kernels' times, for a job that waits on the host, as with MPI.
fn compared(summary: &Summary, straggler: &Straggler) -> Option<(String, u64)> {
    let spread = summary.imbalance.overall?;
    let saving_ns = u64::try_from(spread.excess_ns()).ok()?;
    let stands_out = spread.max_ns as f64 > MIN_RATIO * spread.mean_ns as f64;
    let evidence = format!(
        "The kernels of {} took {}, while the mean of {} ranks is {} and the minimum is {}.",
        with_host(&straggler.who),
        duration(spread.max_ns),
        count(summary.imbalance.ranks.len() as u64),
        duration(spread.mean_ns),
        duration(spread.min_ns),
    );
    let matters = saving_ns >= least_saving_ns(0, summary.covered_ns());
    (stands_out && matters).then_some((evidence, saving_ns))
}

/// Returns the line at which a late host spends its idle time, if that explains much of its lateness.
fn host_line<'a>(summary: &'a Summary, straggler: &Straggler) -> Option<&'a (Blame, u64)> {
    let idlest = lines::of_process(summary, &straggler.who)?.idlest.as_ref();
    idlest.filter(|(_, ns)| {
        straggler.cause == Cause::Host && 3 * u128::from(*ns) >= straggler.late_ns
    })
}

fn slower_kernels<'a>(
    summary: &'a Summary,
    straggler: &'a Straggler,
) -> impl Iterator<Item = &'a KernelSpread> {
    // Among ranks that are equally slow, chance decides on which a kernel takes longest.
    let others = (straggler.measured.iter()).flat_map(|lateness| &lateness.others_late);
    let late = others.chain([&straggler.who]);
    summary.imbalance.kernels.iter().filter(move |kernel| {
        !kernel.is_collective
            && (late.clone()).any(|who| who.rank == Some(kernel.spread.slowest_rank))
            && kernel.spread.excess_ns() * 20 >= straggler.late_ns
    })
}

/// Names the kernels that take longer on the straggler.
fn kernels(summary: &Summary, straggler: &Straggler) -> Option<String> {
    let kernels = slower_kernels(summary, straggler)
        .take(NAMED)
        .map(|kernel| {
            let excess = duration(kernel.spread.excess_ns());
            format!("{} ({excess})", kernel.name.short(NAME_COLUMNS))
        });
    let kernels = Some(list(kernels.collect())).filter(|names| !names.is_empty());
    kernels.map(|names| format!(" The excess over the mean is greatest in {names}."))
}

/// Says why the straggler is late, as in `whose host launches late`.
pub(super) fn clause(summary: &Summary, straggler: &Straggler) -> String {
    let why = match straggler.cause {
        Cause::Host => "whose host launches late",
        Cause::Kernels if lag(summary, straggler).is_some() => "whose GPU is throttled",
        Cause::Kernels => "whose kernels take longer",
    };
    let who = one(&straggler.who);
    match line(summary, straggler) {
        Some(blame) => format!("{who}, whose host is held up {}", blame.phrase()),
        None => format!("{who}, {why}"),
    }
}
