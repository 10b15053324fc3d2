//! Collectives across ranks: their matching, the straggler, and hangs.

mod imported;
mod matching;
mod real;
mod standstill;
mod stops;
mod straggler;
mod uneven;

use gprec_format::tables::{
    CollectiveCall, CollectiveKind, Communicator, HostIo, HostPause, Metrics, Row, ThreadWait,
};
use gprec_format::{Api, CallInFlight, Exit, Outcome, ProcessId, QueueId, TableBuilder};
use serde_json::Value;

use crate::fixture::*;

const US: u64 = 1_000;
const MS: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

const ALL_REDUCE: &str = "ncclDevKernel_AllReduce_Sum_f32_RING_LL";
const ALL_GATHER: &str = "ncclDevKernel_AllGather_RING_LL";
const SEND_RECEIVE: &str = "ncclDevKernel_SendRecv";

/// What a collective takes once its last rank has come, and its message.
const TRUE_NS: u64 = 200 * US;
const BYTES: u64 = 1_000_000;

/// What a paused host does: its share of a processor, its page faults a second, and its wait.
type Host = (f64, u64, Option<ThreadWait>);

const PICKLES: Host = (1.0, 40_000, None);
const SPINS: Host = (1.0, 0, None);

const fn asleep(wait: ThreadWait) -> Host {
    (0.01, 2, Some(wait))
}

/// A job whose ranks run one command after another, and meet in collectives.
struct Job {
    ranks: Vec<Rank>,
    /// The members of each communicator.
    groups: Vec<Vec<usize>>,
    random: fastrand::Rng,
    /// Whether the traces say what the program asked of NCCL.
    has_calls: bool,
    /// Whether they lack the sizes of communicators, as they do for those that were split off.
    lacks_sizes: bool,
    /// Whether each rank has a host of its own, whose clock is seconds off.
    has_wrong_clocks: bool,
    /// When the job was killed, if it was.
    killed_ns: Option<u64>,
}

#[derive(Default)]
struct Rank {
    now_ns: u64,
    commands: Vec<CommandSpec>,
    calls: Vec<CollectiveCall>,
    /// What the rank waited in each of its collectives.
    waits_ns: Vec<u64>,
    /// How many of its first commands the trace lacks.
    unrecorded: usize,
    io: Vec<HostIo>,
    pauses: Vec<HostPause>,
    metrics: Vec<Metrics>,
    /// The call that it has been in since `now_ns`.
    in_call: Option<&'static str>,
}

impl Job {
    fn new(ranks: usize) -> Self {
        Self {
            ranks: (0..ranks).map(|_| Rank::default()).collect(),
            groups: Vec::new(),
            random: fastrand::Rng::with_seed(ranks as u64),
            has_calls: false,
            lacks_sizes: false,
            has_wrong_clocks: false,
            killed_ns: None,
        }
    }

    fn everyone(&self) -> Vec<usize> {
        (0..self.ranks.len()).collect()
    }

    fn sleep(&mut self, rank: usize, time_ns: u64) {
        self.ranks[rank].now_ns += time_ns;
    }

    /// Launches nothing for so many seconds.
    fn pause(&mut self, rank: usize, seconds: u64, (share, page_faults, wait): Host) {
        let own = &mut self.ranks[rank];
        own.pauses.extend((1..seconds).map(|second| HostPause {
            start_ns: own.now_ns + second * SECOND,
            end_ns: own.now_ns + (second + 1) * SECOND,
            paused_ns: (second + 1) * SECOND,
            cpu_ns: (share * 1e9) as u64,
            page_faults,
            tid: Some(TID),
            wait,
        }));
        own.now_ns += seconds * SECOND;
    }

    /// Runs a kernel that takes up to 2% longer than `time_ns`.
    fn compute(&mut self, rank: usize, time_ns: u64) {
        let (own, time_ns) = (
            &mut self.ranks[rank],
            time_ns + self.random.u64(..=time_ns / 50),
        );
        own.commands
            .push(kernel("gemm", own.now_ns, own.now_ns, time_ns));
        own.now_ns += time_ns;
    }

    fn compute_everywhere(&mut self, time_ns: u64) {
        (0..self.ranks.len()).for_each(|rank| self.compute(rank, time_ns));
    }

    /// Launches a collective on the queue of its communicator, with no end.
    fn launch(&mut self, name: &str, group: &[usize], rank: usize) {
        let known = self.groups.iter().position(|known| known == group);
        let communicator = known.unwrap_or_else(|| {
            self.groups.push(group.to_vec());
            self.groups.len() - 1
        });
        let own = &mut self.ranks[rank];
        let mut command = untimed(name, own.now_ns + US, Outcome::Unfinished);
        command.0.queue = QueueId(2 + communicator as u32);
        own.commands.push(command);
        let (kind, peer) = match name {
            ALL_REDUCE => (CollectiveKind::AllReduce, None),
            ALL_GATHER => (CollectiveKind::AllGather, None),
            _ if rank == group[0] => (CollectiveKind::Send, Some(1)),
            _ => (CollectiveKind::Receive, Some(0)),
        };
        own.calls.push(CollectiveCall {
            time_ns: own.now_ns,
            tid: TID,
            operation: kind.name().into(),
            bytes: Some(BYTES),
            communicator: Some(communicator as u64),
            peer,
            correlation: None,
            sequence: None,
            is_captured: None,
        });
    }

    fn meet(&mut self, name: &str, group: &[usize]) {
        let last_ns = group
            .iter()
            .map(|&rank| self.ranks[rank].now_ns)
            .max()
            .unwrap();
        for &rank in group {
            self.launch(name, group, rank);
            let own = &mut self.ranks[rank];
            let wait_ns = last_ns - own.now_ns;
            let command = &mut own.commands.last_mut().unwrap().1;
            (command.outcome, command.duration_ns) = (Outcome::Timed, wait_ns + TRUE_NS);
            own.waits_ns.push(wait_ns);
            own.now_ns = command.end_ns();
        }
    }

    fn write(&self) -> Folder {
        let folder = Folder::new();
        for (rank, own) in self.ranks.iter().enumerate() {
            let error_ns = u64::from(self.has_wrong_clocks) * (rank as u64 * 7 % 5) * 1_234_567_891;
            let name = format!("t.{rank}.gpt");
            let mut trace = folder.record_as(&name, Some(rank as u32), error_ns, |catalog| {
                let run = catalog.run.as_mut().unwrap();
                run.properties.push(("launch_id".into(), "one".into()));
                (run.properties).push(("world_size".into(), self.ranks.len().to_string()));
                if self.has_wrong_clocks {
                    run.host = format!("node{rank}");
                }
                catalog.devices[0].api = Api::Cuda;
                catalog.processes[0].end_ns = self.killed_ns;
            });
            let commands = &own.commands[own.unrecorded..];
            commands
                .chunks(50)
                .for_each(|chunk| trace.commands(chunk.to_vec()));
            if let Some((_, first)) = commands.first().filter(|_| own.unrecorded > 0) {
                trace.status.windows = Some(vec![gprec_format::Window {
                    start_ns: first.launch_ns,
                    end_ns: None,
                }]);
            }
            if self.has_calls {
                write_rows(&mut trace, own.calls.iter().cloned());
                let groups = self
                    .groups
                    .iter()
                    .zip(0..)
                    .filter_map(|(group, communicator)| {
                        Some(Communicator {
                            communicator,
                            size: (!self.lacks_sizes).then_some(group.len() as u32),
                            member: Some(group.iter().position(|&member| member == rank)? as u32),
                            name: None,
                        })
                    });
                write_rows(&mut trace, groups);
            }
            write_rows(&mut trace, own.io.iter().cloned());
            write_rows(&mut trace, own.pauses.iter().cloned());
            write_rows(&mut trace, own.metrics.iter().cloned());
            (trace.status.calls_in_flight).extend(own.in_call.map(|name| CallInFlight {
                process: ProcessId(0),
                tid: TID,
                name: name.into(),
                start_ns: own.now_ns,
            }));
            trace.status.time_ns = self.killed_ns.unwrap_or(own.now_ns);
            trace.status.exit = self.killed_ns.map(|_| Exit::Signal(9));
            trace.finish();
        }
        folder
    }

    fn report(&self) -> Value {
        self.write().json("report .")
    }
}

fn write_rows<R: Row>(trace: &mut Recording, rows: impl IntoIterator<Item = R>) {
    let mut builder = TableBuilder::of::<R>(Some(ProcessId(0)));
    rows.into_iter().for_each(|row| builder.push(row.cells()));
    builder.take().iter().for_each(|chunk| trace.write(chunk));
}

/// Each step computes, with `extra` for each step and rank, and ends in an all-reduce of all ranks.
fn data_parallel(ranks: usize, steps: usize, extra: impl Fn(&mut Job, usize, usize)) -> Job {
    let mut job = Job::new(ranks);
    for step in 0..steps {
        (0..ranks).for_each(|rank| extra(&mut job, step, rank));
        job.compute_everywhere(10 * MS);
        job.meet(ALL_REDUCE, &job.everyone());
    }
    job
}

/// Eight ranks in four pairs, each of which meets twice in a step, and then in two groups of four.
fn two_dimensional(steps: usize, extra: impl Fn(&mut Job)) -> Job {
    let mut job = Job::new(8);
    for _ in 0..steps {
        extra(&mut job);
        for _ in 0..2 {
            job.compute_everywhere(10 * MS);
            (0..4).for_each(|pair| job.meet(ALL_REDUCE, &[2 * pair, 2 * pair + 1]));
        }
        job.compute_everywhere(5 * MS);
        job.meet(ALL_REDUCE, &[0, 2, 4, 6]);
        job.meet(ALL_REDUCE, &[1, 3, 5, 7]);
    }
    job
}

/// Calls `check` with and without the calls of NCCL, and with and without a common clock.
fn in_every_form(mut job: Job, check: impl Fn(&Job, Value)) {
    for form in [(false, false), (false, true), (true, false), (true, true)] {
        (job.has_calls, job.has_wrong_clocks) = form;
        println!("with calls, and with wrong clocks: {form:?}");
        check(&job, job.report());
    }
}

fn finding<'a>(report: &'a Value, id: &str) -> Option<&'a Value> {
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["id"] == id)
}
