//! Asks what Level Zero offers, for `--check` and `--stalls`.
//!
//! A driver starts once in a process, and with metrics turned on it may not start at all. So each
//! question goes to a new `gprec`, which puts it to the agent.

use std::env;
use std::ffi::{CStr, OsString, c_char};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use libloading::Library;

use crate::signals;

/// Holds the agent's path, in a `gprec` that is only to ask.
const AGENT: &str = "GPREC_PROBE";
const WITH_STALLS: &str = "GPREC_PROBE_STALLS";
const METRICS: &str = "ZET_ENABLE_METRICS";

struct Answer(String);

impl Answer {
    fn from(agent: &Path, metrics: bool, with_stalls: bool) -> Self {
        let mut command = Command::new("/proc/self/exe");
        command
            .env(AGENT, agent)
            .env(METRICS, if metrics { "1" } else { "0" })
            .envs(with_stalls.then_some((WITH_STALLS, "1")))
            .stdin(Stdio::null());
        let output = signals::restore_in(&mut command).output();
        Self(output.map_or_else(
            |_| String::new(),
            |output| String::from_utf8_lossy(&output.stdout).into(),
        ))
    }

    fn lines(&self, tag: &str) -> Vec<String> {
        let text = |line: &str| Some(line.strip_prefix(tag)?.strip_prefix('\t')?.to_owned());
        self.0.lines().filter_map(text).collect()
    }
}

/// Returns whether this process was started only to answer.
pub(crate) fn answer_if_asked() -> bool {
    type Probe = unsafe extern "C" fn(bool) -> *const c_char;
    let Some(agent) = env::var_os(AGENT) else {
        return false;
    };
    // SAFETY: the library is our agent, which is never unloaded. It has this function, and gives
    // a C string away.
    let answer = unsafe {
        Library::new(agent).and_then(|agent| {
            let probe = *agent.get::<Probe>(b"gprec_probe_level_zero")?;
            Ok(CStr::from_ptr(probe(env::var_os(WITH_STALLS).is_some())).to_string_lossy())
        })
    };
    let answer = answer.unwrap_or_else(|error| format!("error\t{error}").into());
    // A driver may have printed half a line.
    let _ = writeln!(std::io::stdout(), "\n{answer}");
    true
}

/// The variable that `--stalls` needs, unless it would take the program's devices away.
pub(crate) fn metrics_variable(agent: &Path) -> Option<(&'static str, OsString)> {
    let devices = |metrics| Answer::from(agent, metrics, false).lines("device").len();
    let with_metrics = devices(true);
    (with_metrics != 0 && with_metrics >= devices(false)).then(|| (METRICS, "1".into()))
}

/// The lines of `--check` on recording, and those on `--stalls`.
pub(crate) fn describe(agent: &Path) -> [Vec<String>; 2] {
    let answer = Answer::from(agent, metrics_variable(agent).is_some(), true);
    let (devices, mut stalls) = (answer.lines("device"), answer.lines("stalls"));
    if devices.is_empty() {
        let reason = answer
            .lines("error")
            .pop()
            .unwrap_or_else(|| "its driver crashes as it starts".into());
        let needs = "an Intel GPU needs Level Zero for --stalls, under OpenCL too";
        return [vec![reason], vec![needs.into()]];
    }
    stalls.dedup();
    let devices = devices.into_iter().map(|name| format!("  {name}"));
    [
        ["can be recorded on".into()]
            .into_iter()
            .chain(devices)
            .collect(),
        stalls,
    ]
}
