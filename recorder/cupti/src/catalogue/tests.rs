//! Against the real CUPTI, which knows every chip's metrics without having one.

use std::sync::Mutex;

use super::*;
use crate::installed::profiler;

fn with_catalogue(chip: &CStr, test: impl FnOnce(Catalogue)) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    test(Catalogue::new(&profiler(), chip, None).unwrap());
}

fn plan<'a>(catalogue: Catalogue<'a>, wanted: &str) -> Plan<'a> {
    let wanted: Vec<_> = wanted.split(',').map(String::from).collect();
    catalogue.plan(&wanted).unwrap()
}

#[test]
fn every_generation_has_the_default_set() {
    for chip in [
        c"TU104", c"GA100", c"GA102", c"AD102", c"GH100", c"GB100", c"GB202",
    ] {
        with_catalogue(chip, |catalogue| {
            let plan = plan(catalogue, "default");
            assert_eq!(plan.unknown, [""; 0], "{chip:?}");
            assert_eq!(plan.metrics.len(), DEFAULT_METRICS.len());
            assert!(plan.passes > 1, "{chip:?}");
        });
    }
}

#[test]
fn unknown_names_are_set_aside_and_bare_ones_completed() {
    with_catalogue(c"GH100", |catalogue| {
        let wanted = "nope,dram__bytes,dram__bytes.sum,dram__bytes.nope,l1tex__t_sector_hit_rate,\
                      dram__bytes.sum.per_second,SQ:0:4,a\0b";
        let plan = plan(catalogue, wanted);
        assert_eq!(plan.unknown, ["nope", "dram__bytes.nope", "SQ:0:4", "a\0b"]);
        let found = plan.metrics.iter();
        let found: Vec<_> = found
            .map(|metric| (&*metric.name, metric.unit.as_deref(), metric.is_sum))
            .collect();
        let expected = [
            ("dram__bytes.sum", Some("byte"), true),
            ("l1tex__t_sector_hit_rate.pct", Some("percent"), false),
            ("dram__bytes.sum.per_second", Some("byte/second"), false),
        ];
        assert_eq!(found, expected);
    });
}

#[test]
fn one_counter_needs_no_replay() {
    with_catalogue(c"GH100", |catalogue| {
        assert_eq!(plan(catalogue, "smsp__inst_executed").passes, 1)
    });
}

#[test]
fn what_is_listed_can_be_asked_for() {
    with_catalogue(c"GH100", |catalogue| {
        let listed = catalogue.metrics().unwrap();
        assert!(listed.len() > 1000 && listed.iter().all(|metric| !metric.description.is_empty()));
        let some: Vec<_> = listed
            .into_iter()
            .filter(|metric| metric.name.starts_with("sm"))
            .step_by(97)
            .collect();
        let names: Vec<_> = some.iter().map(|metric| metric.name.clone()).collect();
        let plan = catalogue.plan(&names).unwrap();
        assert_eq!(plan.unknown, [""; 0]);
        assert_eq!(plan.metrics, some);
    });
}

#[test]
fn counters_that_do_not_go_together_are_set_aside() {
    with_catalogue(c"GH100", |catalogue| {
        let plan = plan(
            catalogue,
            "smsp__inst_executed,pcie__read_bytes,dram__bytes",
        );
        assert_eq!(plan.refused, ["pcie__read_bytes.sum"]);
        assert_eq!(plan.metrics.len(), 2);
    });
}
