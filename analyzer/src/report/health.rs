//! How far a trace can be trusted: the facts, and their JSON. `narrative` puts them in words.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gprec_format::{Anomaly, CallsKept, CommandKind, Exit, Outcome, ProcessId, Status};

use super::summary::DeviceSummary;
use crate::input::Input;
use crate::names::Name;
use crate::render::units::counted;
use crate::selection::Window;
use crate::table::{Layout, Part, Value};

/// The health of one trace. Its times are on the common time base.
pub(crate) struct Health {
    pub trace: String,
    pub end_ns: Option<u64>,
    pub live: bool,
    pub exit: Option<Exit>,
    pub timed: u128,
    pub untimed: BTreeMap<Outcome, u128>,
    /// Commands that damage took away.
    pub lost: u128,
    pub dropped: Option<u64>,
    pub overhead_ns: Option<u64>,
    pub calls_kept: Option<CallsKept>,
    /// When recording was on, unless it always was.
    pub windows: Option<Vec<(u64, Option<u64>)>>,
    pub calls_in_flight: Vec<InFlight>,
    pub commands_in_flight: Vec<InFlight>,
    /// The recorder's, and those of the file.
    pub anomalies: Vec<Anomaly>,
    pub warning: Option<String>,
}

/// A call, or some commands, that had not ended when the trace or their process did.
pub(crate) struct InFlight {
    pub name: Arc<Name>,
    /// `None` for a call.
    pub kind: Option<CommandKind>,
    pub count: u128,
    pub origin: Option<Origin>,
}

/// Who began something, when, and how long it has been going.
pub(crate) struct Origin {
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    pub tid: u32,
    pub thread: Option<String>,
    pub start_ns: u64,
    pub elapsed_ns: u64,
}

impl Origin {
    fn new(input: &Input, status: &Status, process: ProcessId, tid: u32, start_ns: u64) -> Self {
        let directory = &input.directory;
        let ended = directory.processes.get(&process).and_then(|it| it.end_ns);
        Self {
            rank: directory.rank(process),
            pid: directory.pid(process),
            tid,
            thread: directory.thread_name(process, tid).map(String::from),
            start_ns: start_ns + input.source.offset_ns,
            elapsed_ns: ended.unwrap_or(status.time_ns).saturating_sub(start_ns),
        }
    }
}

impl Health {
    pub(super) fn assess(input: &Input, devices: &[DeviceSummary], window: Window) -> Self {
        let (status, offset_ns) = (input.status.as_ref(), input.source.offset_ns);
        let (mut timed, mut untimed) = (0, BTreeMap::new());
        for command in devices.iter().flat_map(|device| &device.commands) {
            timed += u128::from(command.figures.timed());
            for (&outcome, count) in &command.figures.untimed {
                *untimed.entry(outcome).or_default() += count;
            }
        }
        let windows = status.and_then(|it| it.windows.as_ref()).map(|windows| {
            let shift = |time_ns| time_ns + offset_ns;
            let windows = windows.iter();
            windows
                .map(|it| (shift(it.start_ns), it.end_ns.map(shift)))
                .collect()
        });
        Self {
            trace: input.name(),
            end_ns: input.wall_ns().map(|wall_ns| wall_ns + offset_ns),
            live: input.trace.is_live(),
            exit: status.and_then(|status| status.exit),
            timed,
            untimed,
            // Nothing says when the lost commands ran.
            lost: if window == Window::ALL {
                input.losses().commands
            } else {
                0
            },
            dropped: status.map(|status| status.records_dropped),
            overhead_ns: status.and_then(|status| status.overhead_ns),
            calls_kept: input.directory.run.as_ref().map(|run| run.calls_kept),
            windows,
            calls_in_flight: status.map_or(Vec::new(), |it| calls_in_flight(input, it)),
            commands_in_flight: commands_in_flight(input, devices),
            anomalies: anomalies(input),
            warning: input.warning(),
        }
    }

    pub(super) fn submitted(&self) -> u128 {
        self.timed + self.lost + self.untimed.values().sum::<u128>()
    }

    pub(super) fn is_complete(&self) -> bool {
        !self.live
            && self.dropped.unwrap_or(0) == 0
            && self.submitted() == self.timed
            && !self.anomalies.iter().any(|anomaly| anomaly.loss)
    }
}

fn calls_in_flight(input: &Input, status: &Status) -> Vec<InFlight> {
    let calls = status.calls_in_flight.iter().map(|call| InFlight {
        name: Name::new(call.name.clone(), None),
        kind: None,
        count: 1,
        origin: Some(Origin::new(
            input,
            status,
            call.process,
            call.tid,
            call.start_ns,
        )),
    });
    calls.collect()
}

/// Those that the status lists, and then any other that a chunk holds as unfinished.
fn commands_in_flight(input: &Input, devices: &[DeviceSummary]) -> Vec<InFlight> {
    let mut commands = Vec::new();
    if let Some(status) = &input.status {
        commands.extend(status.commands_in_flight.iter().map(|it| InFlight {
            name: Name::new(it.operation.name.clone(), it.operation.kernel_id),
            kind: Some(it.operation.kind),
            count: it.count.into(),
            origin: Some(Origin::new(input, status, it.process, it.tid, it.launch_ns)),
        }));
    }
    let mut unlisted: BTreeMap<&Arc<Name>, u128> = BTreeMap::new();
    for kernel in (devices.iter()).flat_map(|device| device.figures(CommandKind::Kernel)) {
        if let Some(count) = kernel.untimed.get(&Outcome::Unfinished) {
            *unlisted.entry(&kernel.name).or_default() += count;
        }
    }
    for listed in &commands {
        if let Some(count) = unlisted.get_mut(&listed.name) {
            *count = count.saturating_sub(listed.count);
        }
    }
    let others =
        (unlisted.into_iter().filter(|&(_, count)| count > 0)).map(|(name, count)| InFlight {
            name: Arc::clone(name),
            kind: Some(CommandKind::Kernel),
            count,
            origin: None,
        });
    commands.extend(others);
    commands
}

pub(crate) fn anomalies(input: &Input) -> Vec<Anomaly> {
    // This reads chunks, and so can add to the losses.
    let uncounted = crate::blocks::anomalies(input);
    let losses = input.losses();
    let frames = input.trace.frames().iter();
    let unknown = frames.filter(|frame| frame.kind.name().is_none()).count() as u64;
    let skipped = (unknown > 0).then(|| {
        let chunks = counted(unknown, "chunk");
        format!("skipped {chunks} of kinds that a later release added; upgrade to read them")
    });
    let records = u64::try_from(losses.calls + losses.commands).unwrap_or(u64::MAX);
    let found = [
        (
            "damaged-file",
            losses.damage.len() as u64,
            losses.describe_damage(),
            true,
        ),
        ("records-lost", records, losses.describe_records(), true),
        ("unfinished-file", 1, losses.describe_cut(), true),
        ("unknown-chunks", unknown, skipped, false),
    ];
    let found = found
        .into_iter()
        .filter_map(|(kind, count, message, loss)| {
            Some(Anomaly {
                kind: kind.into(),
                count,
                message: message?,
                loss,
            })
        });
    let recorded = input.status.iter().flat_map(|it| it.anomalies.clone());
    recorded.chain(found).chain(uncounted).collect()
}

pub(crate) fn calls_kept_name(calls: CallsKept) -> &'static str {
    match calls {
        CallsKept::Default => "default",
        CallsKept::All => "all",
        CallsKept::Work => "work",
        CallsKept::None => "none",
    }
}

/// The sum of the values that are known, if any is.
pub(super) fn sum_known(traces: &[Health], value: fn(&Health) -> Option<u64>) -> Option<u128> {
    let known = traces.iter().filter_map(value).map(u128::from);
    known.reduce(|sum, value| sum + value)
}

/// All traces as one. The exit is that of the first program that did not end well.
pub(super) fn object(traces: &[Health]) -> Part<'_> {
    let exits = || traces.iter().map(|trace| trace.exit);
    let failure = exits().flatten().find(|&exit| exit != Exit::Code(0));
    let (code, signal) = match failure {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal)),
        None => (exits().all(|exit| exit.is_some()).then_some(0), None),
    };
    let kept: BTreeSet<_> = (traces
        .iter()
        .filter_map(|it| it.calls_kept.map(calls_kept_name)))
    .collect();
    let kept = kept
        .first()
        .map(|&only| if kept.len() == 1 { only } else { "mixed" });
    let sum = |count: fn(&Health) -> u128| Value::Count(traces.iter().map(count).sum());
    let dropped = sum_known(traces, |trace| trace.dropped);
    let overhead_ns = sum_known(traces, |trace| trace.overhead_ns);

    let calls = in_flight("calls_in_flight");
    let commands = in_flight("commands_in_flight")
        .identity(|it| &it.name)
        .data("kind", |it| it.kind.map(|kind| Value::text(kind.name())))
        .data("count", |it| Value::Count(it.count));
    let anomalies = Layout::<(&str, &Anomaly)>::new("anomalies")
        .data("kind", |(_, it)| Value::text(&it.kind))
        .data("count", |(_, it)| Value::count(it.count))
        .data("message", |(_, it)| Value::text(&it.message))
        .data("loss", |(_, it)| Value::Bool(it.loss))
        .data("trace", |(trace, _)| Value::text(*trace));
    let found =
        (traces.iter()).flat_map(|it| it.anomalies.iter().map(|anomaly| (&*it.trace, anomaly)));
    let windows = Layout::<&(u64, Option<u64>)>::new("recording_windows")
        .data("start_ns", |it| Value::Time(it.0))
        .data("end_ns", |it| it.1.map(Value::Time));
    let parts = vec![
        Part::Field(
            "complete",
            Value::Bool(traces.iter().all(Health::is_complete)),
        ),
        Part::Field("live", Value::Bool(traces.iter().any(|it| it.live))),
        Part::Field("exit_code", code.map(Value::id).into()),
        Part::Field("signal", signal.map(Value::id).into()),
        Part::Field("commands_submitted", sum(Health::submitted)),
        Part::Field("commands_timed", sum(|trace| trace.timed)),
        Part::Field("records_dropped", dropped.map(Value::Count).into()),
        Part::Field("calls_kept", kept.map(Value::text).into()),
        Part::Field("overhead_ns", overhead_ns.map(Value::Duration).into()),
        if traces.iter().any(|trace| trace.windows.is_some()) {
            windows.rows("", traces.iter().flat_map(|it| it.windows.iter().flatten()))
        } else {
            Part::Field("recording_windows", Value::Null)
        },
        calls.rows("", traces.iter().flat_map(|it| &it.calls_in_flight)),
        commands.rows("", traces.iter().flat_map(|it| &it.commands_in_flight)),
        anomalies.rows("", found),
    ];
    Part::Object("health", parts)
}

fn in_flight<'a>(key: &'static str) -> Layout<'a, &'a InFlight> {
    let origin = |value: fn(&Origin) -> Option<Value>| {
        move |it: &&InFlight| it.origin.as_ref().and_then(value)
    };
    Layout::<&InFlight>::new(key)
        .data("name", |it| Value::Name(Arc::clone(&it.name)))
        .data("rank", origin(|it| it.rank.map(Value::id)))
        .data("pid", origin(|it| it.pid.map(Value::id)))
        .data("tid", origin(|it| Some(Value::id(it.tid))))
        .data("thread", origin(|it| it.thread.clone().map(Value::Text)))
        .data("start_ns", origin(|it| Some(Value::Time(it.start_ns))))
        .data(
            "elapsed_ns",
            origin(|it| Some(Value::duration(it.elapsed_ns))),
        )
}
