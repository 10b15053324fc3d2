//! Generated queries give what DuckDB does.

use std::collections::{BTreeMap, BTreeSet};

use crate::generator::Generator;
use crate::judge::{Verdict, judge, our_answer};
use crate::tables::Tables;

/// Each seed has tables of its own, and so many queries on them.
const QUERIES: usize = 500;

#[test]
fn five_hundred_queries_give_what_duckdb_does() {
    compare(0..1);
}

/// `GPREC_SQL_SEEDS=100..300` tries others. These also use every construct of the generator, and
/// every function that there is.
#[test]
#[ignore = "slow"]
fn twenty_thousand_queries_give_what_duckdb_does() {
    let seeds = std::env::var("GPREC_SQL_SEEDS").unwrap_or("1..41".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (unused, right) = compare(first.parse().unwrap()..end.parse().unwrap());
    assert_eq!(
        unused,
        Vec::<&str>::new(),
        "no query with these was compared"
    );
    let called: BTreeSet<_> = right
        .iter()
        .flat_map(|sql| sql.split('('))
        .filter_map(|before| {
            before
                .rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .next()
        })
        .collect();
    for function in our_answer(&Tables::new(0), "SHOW FUNCTIONS")
        .as_array()
        .unwrap()
    {
        assert!(
            called.contains(function[0].as_str().unwrap()),
            "no query with {function} was compared"
        );
    }
}

/// Returns the generator's choices that were in no right query, and the queries that were right.
fn compare(seeds: std::ops::Range<u64>) -> (Vec<&'static str>, Vec<String>) {
    let (mut offered, mut proven, mut right) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    let mut counts = BTreeMap::<&str, usize>::new();
    for seed in seeds {
        let mut generator = Generator::new(seed);
        let generated = (0..QUERIES).map(|_| (generator.case(), generator.chosen.clone()));
        let (cases, choices): (Vec<_>, Vec<_>) = generated.unzip();
        offered.append(&mut generator.offered);
        let verdicts = judge(&Tables::new(seed), &cases);
        for ((case, choices), verdict) in cases.into_iter().zip(choices).zip(verdicts) {
            let (kind, detail) = match verdict {
                Verdict::Right => {
                    proven.extend(choices);
                    right.push(case.sql);
                    continue;
                }
                Verdict::BothRefuse(error) => ("both refuse", error),
                Verdict::Refused(error) => ("refused", error),
                Verdict::Unchecked(error) => ("unchecked", error),
                Verdict::Wrong(difference) => ("wrong", difference),
            };
            println!("{kind}\tseed {seed}\t{detail}\t{}", case.sql);
            *counts.entry(kind).or_default() += 1;
        }
    }
    println!("{} are right; the others are {counts:?}", right.len());
    let count = |kind| counts.get(kind).copied().unwrap_or(0);
    assert_eq!(count("wrong"), 0);
    assert!(
        count("refused") * 50 < right.len(),
        "over 2% of what DuckDB answers is refused"
    );
    assert!(
        counts.values().sum::<usize>() * 10 < right.len(),
        "too few queries can be compared"
    );
    (
        offered.difference(&proven).map(|(_, text)| *text).collect(),
        right,
    )
}
