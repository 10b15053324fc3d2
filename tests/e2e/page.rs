//! The demo program's HTML report in browsers. The scenarios are in `tests/browser/`.

use std::fs;

use gprec_tests::{Job, paths};

use crate::reports::heat;

fn browser(scenario: &str) -> Job {
    let job = Job::new(paths::source("browser/run")).arg(scenario);
    let job = job.env("XDG_CACHE_HOME", paths::dev_cache("").parent().unwrap());
    let chosen = ["CHROMIUM", "FIREFOX"].map(|name| Some((name, std::env::var_os(name)?)));
    (chosen.into_iter().flatten()).fold(job, |job, (name, path)| job.env(name, path))
}

#[test]
fn the_keyboard_reaches_everything_in_either_theme() {
    let trace = heat().options(&["--blocks"]).record().trace;
    let job = browser("reading").arg("report.html");
    let page = trace.text(&["report", "--format", "html"]);
    fs::write(job.path("report.html"), page).unwrap();
    job.run().assert_success();
}

#[test]
fn a_watched_device_is_not_drawn_as_idle() {
    let trace = heat().options(&["--watch"]).record().trace;
    let job = browser("watched").arg("report.html");
    let page = trace.text(&["report", "--format", "html"]);
    fs::write(job.path("report.html"), page).unwrap();
    job.run().assert_success();
}

#[test]
fn perfettos_ui_gets_the_timeline_or_a_part_of_it() {
    let trace = heat().record().trace;
    let job = browser("perfetto").arg(paths::binary("ganalyze"));
    job.arg(&trace.path).run().assert_success();
}
