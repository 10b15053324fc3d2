//! `gprec --check --self-test`: proves on each device that a recording is right and cheap.
//!
//! This process never loads a driver, so no driver can hang or crash it. It starts copies of
//! `gprec` as the *workload*: one lists the devices, and for each device one runs without recording
//! and one under `gprec`, like any program. The workload reports what it did and saw, by the
//! device's own count, its own events and the host's clock, and the trace is compared with that.
//!
//! - `workload` is the program under test, and `protocol` is what it reports.
//! - `child` runs it, and gives up on it if it makes no progress.
//! - `attempt` runs it twice on a device, and pairs its launches with the trace's kernels.
//! - `checks` judges the result, and explains how it allows for a noisy machine.

mod attempt;
mod checks;
mod child;
mod protocol;
mod workload;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use gprec_ring::Clock;

use crate::cli::Options;
use crate::host;
use attempt::Attempt;
use checks::Check;
use child::Scratch;
use protocol::{Api, DeviceInfo, Message, Request, Scenario, Target};
pub(crate) use workload::run_if_asked;

/// How often a scenario runs before a check that noise can upset counts as failed.
const ATTEMPTS: usize = 3;

/// The devices of one platform are tested side by side, if the host has this many cores for each.
const CORES_PER_DEVICE: usize = 8;

/// The result for one device, or for a platform whose devices could not be listed.
struct Section {
    verdict: Verdict,
    lines: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    /// The driver fails without recording, so nothing is known about recording.
    NotTested,
}

/// Prints the summary. It succeeds if there is a device, and every device has passed.
pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let skipped = options.settings().skipped;
    let apis = [Api::OpenCl, Api::LevelZero].into_iter();
    let apis: Vec<Api> = apis.filter(|api| !skipped.contains(&api.id())).collect();
    ensure!(
        !apis.is_empty(),
        "--self-test covers OpenCL and Level Zero; name one of them in --api, or leave that out"
    );
    let scratch = Scratch::new().context("cannot make a temporary folder; set TMPDIR")?;
    print(&describe_host());
    let mut verdicts = Vec::new();
    for api in apis {
        test_api(api, &scratch, &mut |section| {
            if child::interruption().is_none() {
                print(&section.lines);
                verdicts.push(section.verdict);
            }
        });
    }
    drop(scratch);
    if let Some(exit) = child::interruption() {
        return Ok(crate::signals::end_as(exit));
    }
    print(&[conclusion(&verdicts)]);
    let has_passed = verdicts.iter().all(|&verdict| verdict == Verdict::Passed);
    Ok(ExitCode::from(u8::from(verdicts.is_empty() || !has_passed)))
}

/// Prints a paragraph. Much of it comes from drivers, so it is made safe for a terminal.
fn print(lines: &[String]) {
    let printable = |line: &String| line.replace(char::is_control, " ").trim_end().to_owned();
    let lines: Vec<String> = lines.iter().map(printable).collect();
    // A reader that leaves early is no error.
    let _ = writeln!(std::io::stdout(), "{}\n", lines.join("\n"));
}

/// The summary is meant to be published, so it names neither the host nor the user.
fn describe_host() -> Vec<String> {
    let field = |path: &str, key: &str, separator: char| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let mut fields = text.lines().filter_map(|line| line.split_once(separator));
        let value = fields.find(|(name, _)| name.trim() == key);
        value.map_or("unknown".into(), |(_, value)| value.trim().replace('"', ""))
    };
    let clock = match host::clock() {
        Clock::Tsc => "the time-stamp counter",
        Clock::Monotonic => "clock_gettime",
    };
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    vec![
        format!("gprec {} self-test", env!("CARGO_PKG_VERSION")),
        format!(
            "{}, Linux {}",
            field("/etc/os-release", "PRETTY_NAME", '='),
            rustix::system::uname().release().to_string_lossy()
        ),
        format!(
            "{}, {} cores, load {}, timed by {clock}",
            field("/proc/cpuinfo", "model name", ':'),
            cores(),
            load.split_whitespace().next().unwrap_or("unknown")
        ),
    ]
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Tests every device of an API. Each platform is listed by a process of its own, so that a broken
/// one costs only its own devices.
fn test_api(api: Api, scratch: &Scratch, report: &mut impl FnMut(Section)) {
    let list = |request, subject: String| {
        let output = child::run(&request, None, scratch);
        match output.failure {
            None => Ok(output.messages),
            Some(failure) => Err(not_tested(vec![subject], failure.describe())),
        }
    };
    let platforms = match list(Request::CountPlatforms(api), api.name().into()) {
        Ok(mut messages) => match messages.pop() {
            Some(Message::Platforms(count)) => count,
            Some(Message::NoPlatform(cause)) => {
                return print(&[format!("{}: {cause}", api.name())]);
            }
            _ => 0,
        },
        Err(section) => return report(section),
    };
    for platform in 0..platforms {
        let subject = format!("{} platform {platform}", api.name());
        let devices = match list(Request::ListDevices(api, platform), subject.clone()) {
            Ok(messages) => messages.into_iter().filter_map(Message::into_device),
            Err(section) => {
                report(section);
                continue;
            }
        };
        let devices: Vec<(Target, DeviceInfo)> = devices.collect();
        if devices.is_empty() {
            print(&[format!("{subject}: no device that can build a kernel")]);
        }
        for group in devices.chunks((cores() / CORES_PER_DEVICE).max(1)) {
            std::thread::scope(|scope| {
                let start = |(target, info): &(Target, DeviceInfo)| {
                    let (target, info) = (*target, info.clone());
                    scope.spawn(move || test_device(target, info, scratch))
                };
                let tests: Vec<_> = group.iter().map(start).collect();
                for test in tests {
                    report(test.join().expect("the self-test has a bug"));
                }
            });
        }
    }
}

fn not_tested(mut lines: Vec<String>, cause: Vec<String>) -> Section {
    lines.extend(row("----", "no recording", cause));
    Section {
        verdict: Verdict::NotTested,
        lines,
    }
}

fn test_device(target: Target, info: DeviceInfo, scratch: &Scratch) -> Section {
    let Target {
        api,
        platform,
        device,
    } = target;
    let mut lines = vec![format!(
        "{} device {platform}.{device}: {}",
        api.name(),
        info.name
    )];
    lines.extend(info.details.iter().map(|detail| format!("  {detail}")));

    let mut attempts: Vec<Attempt> = Vec::new();
    let mut scenarios = Scenario::all_of(api);
    let checks = loop {
        match Attempt::run(target, &scenarios, scratch) {
            Ok(attempt) => attempts.push(attempt),
            Err(failure) => return not_tested(lines, failure),
        }
        let checks = checks::judge(&attempts);
        scenarios = checks::worth_repeating(&checks);
        if scenarios.is_empty() || attempts.len() == ATTEMPTS {
            break checks;
        }
    };
    for Check {
        name,
        has_passed,
        figures,
        ..
    } in &checks
    {
        lines.extend(row(
            if *has_passed { "pass" } else { "FAIL" },
            name,
            figures.clone(),
        ));
    }
    if attempts.len() > 1 {
        lines.push(format!(
            "  Some scenarios ran {} times, to rule out noise.",
            attempts.len()
        ));
    }
    if checks.iter().all(|check| check.has_passed) {
        return Section {
            verdict: Verdict::Passed,
            lines,
        };
    }
    if !scenarios.is_empty() {
        lines.push(
            "  Only checks of timing failed. Other work on the host or the device can cause that."
                .into(),
        );
    }
    // An attempt is the last if an exact check fails in it, and every one shows the other failures.
    let trace = attempts.last().and_then(|attempt| attempt.trace.as_deref());
    if let Some(trace) = trace.filter(|_| child::interruption().is_none()) {
        lines.push(match keep(trace) {
            Ok(path) => format!("  The trace is {}", path.display()),
            Err(error) => format!("  The trace could not be kept: {error}"),
        });
    }
    Section {
        verdict: Verdict::Failed,
        lines,
    }
}

fn row(verdict: &str, name: &str, text: Vec<String>) -> impl Iterator<Item = String> {
    let mut label = format!("{verdict}  {name}");
    (text.into_iter()).map(move |line| format!("  {:21}{line}", std::mem::take(&mut label)))
}

/// Moves a trace out of the scratch folder, which is about to be removed.
fn keep(trace: &Path) -> std::io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    let (_, path) = builder
        .prefix("gprec-self-test-")
        .suffix(".gpt")
        .tempfile()?
        .keep()?;
    fs::rename(trace, &path).map(|()| path)
}

fn conclusion(verdicts: &[Verdict]) -> String {
    if verdicts.is_empty() {
        return "Nothing was tested. `gprec --check` says how to get a device.".into();
    }
    let count = |wanted| {
        verdicts
            .iter()
            .filter(|&&verdict| verdict == wanted)
            .count()
    };
    let mut text = format!(
        "Passed on {} of {}.",
        count(Verdict::Passed),
        verdicts.len()
    );
    if let failed @ 1.. = count(Verdict::Failed) {
        text += &format!(" Failed on {failed}: please report that, with this text and the trace.");
    }
    if let not_tested @ 1.. = count(Verdict::NotTested) {
        text += &format!(" On {not_tested}, the workload fails even without recording.");
    }
    text
}
