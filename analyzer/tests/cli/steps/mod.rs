//! Steps and the verdict, on modelled programs whose truth is arithmetic, and on real jobs.

mod finding;
mod options;
mod real;
mod verdicts;
mod watched;

use gprec_format::{CommandKind, QueueId, Range, Scope};
use serde_json::Value;

use crate::fixture::{CallSpec, CommandSpec, Folder, Recording, TID, call, kernel, other};

const US: u64 = 1000;
const MS: u64 = 1_000_000;

/// What a launch costs the host, and how long after it an idle device starts.
const LAUNCH_NS: u64 = 5 * US;

/// A host that feeds one in-order queue.
#[derive(Default)]
struct Program {
    host_ns: u64,
    device_ns: u64,
    thread: u32,
    calls: Vec<CallSpec>,
    commands: Vec<CommandSpec>,
    ranges: Vec<(String, Range)>,
}

impl Program {
    fn of(run: impl FnOnce(&mut Self)) -> Self {
        let mut program = Self::default();
        run(&mut program);
        program
    }

    fn enqueue(&mut self, (mut operation, mut command): CommandSpec) {
        (command.launch_ns, command.correlation) = (self.host_ns, self.host_ns);
        command.tid += self.thread;
        command.start_ns = self.device_ns.max(self.host_ns + LAUNCH_NS);
        operation.queue = QueueId(0);
        self.device_ns = command.end_ns();
        self.commands.push((operation, command));
    }

    fn call(&mut self, name: &str, duration_ns: u64) -> &mut Self {
        let (function, mut row) = call(name, self.host_ns, duration_ns);
        row.tid += self.thread;
        self.calls.push((function, row));
        self.work(duration_ns)
    }

    /// Launches the kernels whose names are apart by spaces.
    fn launch(&mut self, names: &str, each_ns: u64) -> &mut Self {
        for name in names.split(' ') {
            self.enqueue(kernel(name, 0, 0, each_ns));
            self.call("clEnqueueNDRangeKernel", LAUNCH_NS);
        }
        self
    }

    fn graph(&mut self, names: &str, each_ns: u64) -> &mut Self {
        names
            .split(' ')
            .for_each(|name| self.enqueue(kernel(name, 0, 0, each_ns)));
        self.call("cudaGraphLaunch", LAUNCH_NS)
    }

    fn copy(&mut self, kind: CommandKind, duration_ns: u64) -> &mut Self {
        self.enqueue(other(kind, 1 << 20, 0, duration_ns));
        self.call("clEnqueueOther", LAUNCH_NS)
    }

    fn wait(&mut self) -> &mut Self {
        self.call("clFinish", self.device_ns.saturating_sub(self.host_ns) + US)
    }

    fn work(&mut self, duration_ns: u64) -> &mut Self {
        self.host_ns += duration_ns;
        self
    }

    fn repeat(&mut self, count: u64, mut turn: impl FnMut(&mut Self, u64)) -> &mut Self {
        (0..count).for_each(|number| turn(self, number));
        self
    }

    fn range(&mut self, name: &str, inside: impl FnOnce(&mut Self)) -> &mut Self {
        let start_ns = self.host_ns;
        inside(self);
        let range = Range {
            name: 0,
            tid: TID,
            scope: Scope::Thread,
            finished: true,
            start_ns,
            duration_ns: self.host_ns - start_ns,
        };
        self.ranges.push((name.into(), range));
        self
    }

    fn write(&self, trace: &mut Recording) {
        (self.calls.chunks(20_000)).for_each(|calls| trace.calls(calls.to_vec()));
        (self.commands.chunks(20_000)).for_each(|commands| trace.commands(commands.to_vec()));
        if !self.ranges.is_empty() {
            trace.ranges(
                self.ranges
                    .iter()
                    .map(|(name, range)| (name.as_str(), *range)),
            );
        }
    }

    fn folder(&self) -> Folder {
        Folder::with(|trace| self.write(trace))
    }

    fn steps(&self) -> Vec<Value> {
        steps(&self.folder(), "t.gpt")
    }

    /// The launches of each step.
    fn launches(&self) -> Vec<u64> {
        column(&self.steps(), "launches")
    }
}

fn column(steps: &[Value], key: &str) -> Vec<u64> {
    steps
        .iter()
        .map(|step| step[key].as_u64().unwrap())
        .collect()
}

/// Also checks that the parts of each step add up.
#[track_caller]
fn steps(folder: &Folder, arguments: &str) -> Vec<Value> {
    let steps = folder.json(&format!("steps {arguments}"))["steps"].take();
    let steps = steps.as_array().unwrap().clone();
    for step in steps.iter().filter(|step| step["remark"] != "untimed") {
        let parts = ["compute_ns", "communication_ns", "transfer_ns", "idle_ns"];
        let sum: u64 = parts.iter().map(|key| step[key].as_u64().unwrap()).sum();
        assert_eq!(step["duration_ns"], sum, "{step}");
    }
    steps
}
