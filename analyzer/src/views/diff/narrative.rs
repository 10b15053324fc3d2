//! The sentences that open a comparison.

use std::collections::BTreeMap;

use gprec_analysis::base::units::{count, counted, duration};
use gprec_analysis::diff::{Basis, Change, Comparison, Measure, Quantity, Run, Subject, Verdict};

const NAME_COLUMNS: usize = 60;

pub(super) fn sentences(comparison: &Comparison) -> Vec<String> {
    let describe = |run: &Run| match run.wall_ns {
        Some(wall_ns) => format!("{} ({})", run.name, duration(wall_ns)),
        None => run.name.clone(),
    };
    let mut sentences = Vec::from_iter(gate(comparison));
    sentences.push(format!(
        "From {} to {}",
        describe(comparison.base),
        describe(comparison.new)
    ));
    sentences.extend(basis(comparison));
    sentences.extend(
        comparison
            .measures
            .iter()
            .map(|own| measure(own, comparison.basis)),
    );
    sentences.extend(load(comparison));
    sentences.push(verdicts(&comparison.changes));
    // The gate has named the faults already.
    let faults = (comparison.faults.iter()).filter(|_| comparison.fail_above.is_none());
    sentences.extend(
        faults
            .chain(&comparison.warnings)
            .map(|warning| format!("Warning: {warning}")),
    );
    sentences
}

fn load(comparison: &Comparison) -> Option<String> {
    let [base, new] = comparison.taken.map(|share| share * 100.0);
    (base.max(new) > 0.0).then(|| {
        format!(
            "Other work took {base:.0}% and then {new:.0}% of the processors' time, so a slowdown can \
             be lost in the noise; record on a quieter machine"
        )
    })
}

fn subject(quantity: Quantity) -> &'static str {
    match quantity {
        Quantity::Step => "a step",
        Quantity::MeanStep => "the mean step, which includes the slow ones,",
        Quantity::Run => "the run, counted as typical steps plus the work outside them,",
        Quantity::DeviceTime => "the work on the devices",
        Quantity::Span => "the span from the first command to the last",
        Quantity::Kernels => "the work of the chosen kernels",
    }
}

fn gate(comparison: &Comparison) -> Option<String> {
    let percent = comparison.fail_above?;
    if !comparison.faults.is_empty() {
        return Some(format!("FAILED: {}", comparison.faults.join(", and ")));
    }
    let measures = &comparison.measures;
    let Some(failed) = measures.iter().find(|measure| measure.fails) else {
        let is_over = |measure: &&Measure| change(measure.base_ns, measure.new_ns) > percent + 0.05;
        let over = measures.iter().find(is_over);
        return Some(match (over, measures.first()?) {
            (Some(over), _)
                if over.quantity == Quantity::Step && over.shift.change <= percent / 100.0 =>
            {
                format!(
                    "PASSED: the median step is over {percent}% slower, but the quickest steps are \
                     not, which suggests that other work disturbed the run"
                )
            }
            (Some(over), _)
                if over.quantity == Quantity::DeviceTime && over.verdict == Verdict::Slower =>
            {
                "PASSED: the devices work longer, but the run is shorter".into()
            }
            (Some(over), _) => format!(
                "PASSED: {} seems over {percent}% slower, but that is within the noise",
                subject(over.quantity)
            ),
            (None, main) => format!(
                "PASSED: {} is not over {percent}% slower",
                subject(main.quantity)
            ),
        });
    };
    let cause = cause(comparison, failed);
    let is_of_the_decile =
        failed.shift.change * 100.0 > change(failed.base_ns, failed.new_ns) + 0.05;
    let slower = match failed.quantity {
        Quantity::Step if is_of_the_decile => "the quickest tenth of the steps",
        other => subject(other),
    };
    Some(format!(
        "FAILED: {slower} got {:.1}% slower, over the limit of {percent}%; {cause}",
        failed.shift.change * 100.0
    ))
}

fn cause(comparison: &Comparison, failed: &Measure) -> String {
    let greatest = |counts: &dyn Fn(&Change) -> bool| {
        let changes = comparison.changes.iter().filter(|change| counts(change));
        let greatest = changes.max_by(|a, b| a.added_ns().total_cmp(&b.added_ns()));
        greatest.map(|change| &change.entry().name)
    };
    let is_costly_function = |change: &Change| {
        change.entry().subject == Subject::Function
            && change.impact > Some(failed.shift.change / 10.0)
    };
    match (
        greatest(&|change| change.fails),
        greatest(&is_costly_function),
    ) {
        (Some(command), _) if command.is_collective() => format!(
            "{} adds the most time, and may be waiting for a late rank, which `ganalyze report` \
             would show",
            command.short(NAME_COLUMNS)
        ),
        (Some(command), _) => format!("{} adds the most time", command.short(NAME_COLUMNS)),
        (None, Some(function)) => format!(
            "of the API functions, {} adds the most time",
            function.short(NAME_COLUMNS)
        ),
        (None, None) => "no single kernel or transfer explains that".into(),
    }
}

fn basis(comparison: &Comparison) -> Option<String> {
    let (base, new) = (comparison.base, comparison.new);
    comparison.measures.first()?;
    Some(match (comparison.basis, base.steps, new.steps) {
        (Basis::Steps(base, new), ..) if base.count == new.count => {
            format!("Each run has {}", counted(base.count, "step"))
        }
        (Basis::Steps(base, new), ..) => format!(
            "The runs have {} and {}, so they are compared per step",
            count(base.count),
            counted(new.count, "step")
        ),
        (Basis::Regrouped(base, new), ..) => format!(
            "{} of {} became {} of {}. That looks like the same work divided differently, so \
             totals are compared",
            counted(base.count, "step"),
            duration(base.p50_ns),
            count(new.count),
            duration(new.p50_ns)
        ),
        (Basis::Totals, None, None) => {
            "Neither run has regular steps, so totals are compared".into()
        }
        (Basis::Totals, steps, _) => {
            let stepless = if steps.is_none() { base } else { new };
            format!(
                "{} has no regular steps, so totals are compared",
                stepless.name
            )
        }
    })
}

fn measure(measure: &Measure, basis: Basis) -> String {
    let (first, rest) = subject(measure.quantity).split_at(1);
    let noise = measure.shift.noise * 100.0;
    let verdict = match measure.verdict {
        Verdict::Same => format!("within the noise of {noise:.1}%"),
        moved => format!("{}, beyond the noise of {noise:.1}%", moved.name()),
    };
    let quickest = match (measure.quantity, basis) {
        (Quantity::Step, Basis::Steps(base, new)) => {
            format!(
                " at the median, {:+.1}% in the quickest tenth",
                change(base.p10_ns, new.p10_ns)
            )
        }
        _ => String::new(),
    };
    format!(
        "{}{rest} took {}, and now takes {} ({:+.1}%{quickest}): {verdict}",
        first.to_uppercase(),
        duration(measure.base_ns),
        duration(measure.new_ns),
        change(measure.base_ns, measure.new_ns)
    )
}

/// Returns the change in percent.
fn change(base_ns: u64, new_ns: u64) -> f64 {
    (new_ns as f64 - base_ns as f64) * 100.0 / base_ns.max(1) as f64
}

fn verdicts(changes: &[Change]) -> String {
    let mut verdicts = BTreeMap::<Verdict, u64>::new();
    for change in changes {
        *verdicts.entry(change.verdict).or_default() += 1;
    }
    let counts =
        (verdicts.iter()).map(|(verdict, &number)| format!("{} {}", count(number), verdict.name()));
    match Vec::from_iter(counts).join(", ") {
        counts if counts.is_empty() => "There is nothing to compare".into(),
        counts => format!("Kernels, transfers, functions and ranges: {counts}"),
    }
}
