//! Why kernels, or whole traces, have no counts, and how to get them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gprec_format::blockmap::Uncounted;
use gprec_format::{Anomaly, BlockMap};
use rayon::prelude::*;

use crate::base::Name;
use crate::input::{Input, Inputs};

const NAME_COLUMNS: usize = 60;

/// How many kernels a sentence of the report names.
const NAMED_IN_REPORT: usize = 8;

/// Returns an anomaly of the report's health for each reason why kernels were not counted.
pub(crate) fn anomalies(input: &Input) -> Vec<Anomaly> {
    let kernels = input.read_all().filter_map(|entry| match entry {
        BlockMap::Counted(_) => None,
        BlockMap::Uncounted(kernel) => Some(kernel),
    });
    let kernels: BTreeSet<Uncounted> = kernels.collect();
    let anomalies = sentences(&kernels, NAMED_IN_REPORT).map(|message| Anomaly {
        kind: "kernel-not-counted".into(),
        count: 1,
        message,
        loss: false,
    });
    anomalies.collect()
}

/// Returns a sentence for each reason, which names at most `named` kernels.
pub(super) fn sentences(
    kernels: &BTreeSet<Uncounted>,
    named: usize,
) -> impl Iterator<Item = String> {
    let mut reasons = BTreeMap::<&str, BTreeSet<&str>>::new();
    for kernel in kernels {
        let names = reasons.entry(&kernel.reason).or_default();
        names.insert(&kernel.name);
    }
    reasons.into_iter().map(move |(reason, symbols)| {
        let short = |symbol: &&str| Name::new((*symbol).into(), None).short(NAME_COLUMNS);
        let mut names: Vec<String> = symbols.iter().take(named).map(short).collect();
        if symbols.len() > named {
            let more = symbols.len() - named;
            names.push(format!("and {more} more (`ganalyze blocks` lists them)"));
        }
        format!("Not instrumented: {}: {reason}", names.join(", "))
    })
}

/// Says why the traces have no counts. The first trace's reason stands for all.
pub fn explain_absence(inputs: &Inputs) -> Result<String> {
    let input = inputs.first()?;

    let mut anomalies = input.anomalies();
    let anomaly = anomalies
        .find(|anomaly| anomaly.kind.contains("block") || anomaly.kind == "nothing-recorded");
    let cause = match anomaly {
        _ if input.property("blocks").is_none() => {
            "record with `gprec --blocks -- PROGRAM`, or give the output of Intel's instcount to \
             `ganalyze import`"
        }
        Some(anomaly) => &anomaly.message,
        None => {
            "--blocks was on, but no launch that --kernels and --launches chose was seen to end; \
             `ganalyze report` lists the kernels that ran"
        }
    };
    Ok(format!("{} holds no block counts: {cause}", input.name()))
}
