//! A model of a solver: four threads, each with a queue on one of two devices. In every step a
//! thread uploads, launches some of 48 kernels, downloads and waits. Every time is log-normal, and
//! one in a thousand is up to a hundred times as long.

use fastrand::Rng;
use gprec_format::*;

const DEVICES: [DeviceType; 2] = [DeviceType::Gpu, DeviceType::Cpu];
const THREADS: u32 = 4;
const FIRST_TID: u32 = 4_000;
const KERNELS: u32 = 48;
const MAX_LAUNCHES_A_STEP: u32 = 64;
const MAX_ARGUMENTS: u32 = 5;
const MAX_CALLS_A_STEP: u32 = MAX_LAUNCHES_A_STEP * (MAX_ARGUMENTS + 1) + 4;

const START_UNIX_NS: u64 = 1_700_000_000_000_000_000;

const CLOCK: ClockMap = ClockMap {
    tick: 1_700_000_000_000,
    ..ClockMap::IDENTITY
};

#[derive(Clone, Copy)]
enum Called {
    SetArgument,
    Launch,
    Write,
    Read,
    Finish,
    Query,
    FailedQuery,
}

/// In the order of `Called`: a name, a result, and a typical duration.
const FUNCTIONS: [(&str, i32, u64); 7] = [
    ("clSetKernelArg", 0, 45),
    ("clEnqueueNDRangeKernel", 0, 2_500),
    ("clEnqueueWriteBuffer", 0, 4_000),
    ("clEnqueueReadBuffer", 0, 4_000),
    ("clFinish", 0, 3_000),
    ("clGetMemObjectInfo", 0, 80),
    ("clGetMemObjectInfo", -30, 60),
];

/// A queue's operations are its kernels and then these.
const UPLOAD: u32 = KERNELS;
const DOWNLOAD: u32 = KERNELS + 1;
const OPERATIONS_A_QUEUE: u32 = KERNELS + 2;

fn device_of(thread: u32) -> DeviceId {
    DeviceId(thread % DEVICES.len() as u32)
}

pub(crate) fn catalog(rank: Option<u32>) -> Catalog {
    let devices = (0..).zip(DEVICES).map(|(id, device_type)| Device {
        id: DeviceId(id),
        api: Api::OpenCl,
        device_type,
        name: format!("modelled {}", device_type.name()),
        properties: Vec::new(),
    });
    let queues = (0..THREADS).map(|thread| Queue {
        id: QueueId(thread),
        process: ProcessId(0),
        device: device_of(thread),
        in_order: true,
        name: None,
    });
    Catalog {
        run: Some(Run {
            producer: "gprec-bench".into(),
            host: "model".into(),
            command_line: vec!["solver".into()],
            rank,
            start_unix_ns: rank.map(|rank| START_UNIX_NS + u64::from(rank) * 1_000),
            calls_kept: CallsKept::All,
            properties: Vec::new(),
        }),
        processes: vec![Process {
            id: ProcessId(0),
            pid: FIRST_TID,
            parent_pid: None,
            rank,
            name: "solver".into(),
            command_line: vec!["solver".into()],
            start_ns: 0,
            end_ns: None,
            exit: Some(Exit::Code(0)),
        }],
        threads: Vec::new(),
        devices: devices.collect(),
        queues: queues.collect(),
    }
}

fn functions() -> Vec<Function> {
    let of_backend = |backend| {
        FUNCTIONS.map(|(name, result, _)| Function {
            name: name.into(),
            api: Api::OpenCl,
            backend: Some(backend),
            result: Some(result),
            result_name: Some(
                if result == 0 {
                    "CL_SUCCESS"
                } else {
                    "CL_INVALID_VALUE"
                }
                .into(),
            ),
            failed: result != 0,
        })
    };
    DEVICES.into_iter().flat_map(of_backend).collect()
}

fn operation(index: u32) -> Operation {
    let (thread, work) = (index / OPERATIONS_A_QUEUE, index % OPERATIONS_A_QUEUE);
    let (kind, name) = match work {
        UPLOAD => (CommandKind::HostToDevice, "clEnqueueWriteBuffer".into()),
        DOWNLOAD => (CommandKind::DeviceToHost, "clEnqueueReadBuffer".into()),
        _ => (CommandKind::Kernel, format!("solver_stage_{work}")),
    };
    let is_kernel = kind == CommandKind::Kernel;
    Operation {
        kind,
        name,
        kernel_id: is_kernel.then_some(work.into()),
        device: device_of(thread),
        queue: QueueId(thread),
        global_size: is_kernel.then_some([1024 << (work % 8), 1, 1]),
        local_size: is_kernel.then_some([256, 1, 1]),
        properties: Vec::new(),
    }
}

#[derive(Clone, Copy, Default)]
struct Lane {
    host_ns: u64,
    queue_idle_ns: u64,
}

/// Yields chunks until they hold at least the events asked for, in whole steps.
pub(crate) struct Workload {
    events_left: u64,
    rng: Rng,
    /// Factors around 1. Drawing from a table is much quicker than a logarithm for each event.
    noise: Vec<f32>,
    lanes: [Lane; THREADS as usize],
    thread: u32,
    correlation: u64,
    calls: Vec<Call>,
    commands: Vec<Command>,
}

impl Workload {
    pub(crate) fn new(events: u64) -> Self {
        let mut rng = Rng::with_seed(1);
        let noise = (0..=u16::MAX).map(|_| {
            let normal = (0..12).map(|_| rng.f32()).sum::<f32>() - 6.0;
            let stall = if rng.u32(..1_000) == 0 {
                100_f32.powf(rng.f32())
            } else {
                1.0
            };
            (0.25 * normal).exp() * stall
        });
        Self {
            noise: noise.collect(),
            events_left: events,
            rng,
            lanes: Default::default(),
            thread: 0,
            correlation: 0,
            calls: Vec::new(),
            commands: Vec::new(),
        }
    }

    /// The same model with other draws, and every time `pace` times as long.
    pub(crate) fn of_rank(events: u64, rank: u32, pace: f32) -> Self {
        let mut workload = Self::new(events);
        workload.rng.seed(rank.into());
        workload.noise.iter_mut().for_each(|factor| *factor *= pace);
        workload
    }

    fn about(&mut self, typical_ns: u64) -> u64 {
        (typical_ns as f32 * self.noise[usize::from(self.rng.u16(..))]) as u64
    }

    fn call(&mut self, called: Called) -> Call {
        let (gap_ns, own_ns) = (self.about(60), self.about(FUNCTIONS[called as usize].2));
        let lane = &mut self.lanes[self.thread as usize];
        let start_ns = lane.host_ns + gap_ns;
        lane.host_ns = own_ns
            + match called {
                Called::Finish => start_ns.max(lane.queue_idle_ns),
                _ => start_ns,
            };
        self.correlation += 1;
        let call = Call {
            function: device_of(self.thread).0 * FUNCTIONS.len() as u32 + called as u32,
            tid: FIRST_TID + self.thread,
            start_ns,
            duration_ns: lane.host_ns - start_ns,
            correlation: self.correlation,
        };
        self.calls.push(call);
        self.events_left = self.events_left.saturating_sub(1);
        call
    }

    fn enqueue(&mut self, called: Called, work: u32, typical_ns: u64, bytes: u64) {
        let call = self.call(called);
        let queued = call.start_ns + self.about(300);
        let submitted = queued + self.about(1_500);
        let (latency_ns, duration_ns) = (self.about(800), self.about(typical_ns));
        let lane = &mut self.lanes[self.thread as usize];
        let start_ns = submitted.max(lane.queue_idle_ns) + latency_ns;
        lane.queue_idle_ns = start_ns + duration_ns;
        self.commands.push(Command {
            operation: self.thread * OPERATIONS_A_QUEUE + work,
            clock: 0,
            tid: call.tid,
            outcome: Outcome::Timed,
            correlation: call.correlation,
            launch_ns: call.start_ns,
            start_ns,
            duration_ns,
            bytes,
            ticks: Ticks {
                queued: CLOCK.tick + queued,
                submitted: CLOCK.tick + submitted,
                start: CLOCK.tick + start_ns,
                end: CLOCK.tick + start_ns + duration_ns,
            },
        });
        self.events_left = self.events_left.saturating_sub(1);
    }

    fn transfer(&mut self, called: Called, work: u32) {
        let bytes = 4_096 << self.rng.u32(..8);
        self.enqueue(called, work, 2_000 + bytes / 12, bytes);
    }

    /// One step of the thread that is furthest behind.
    fn step(&mut self) {
        let behind = (0..THREADS).min_by_key(|&thread| self.lanes[thread as usize].host_ns);
        self.thread = behind.unwrap_or(0);
        let fails = self.rng.u32(..20) == 0;
        self.call(if fails {
            Called::FailedQuery
        } else {
            Called::Query
        });
        self.transfer(Called::Write, UPLOAD);
        for _ in 0..self.rng.u32(8..=MAX_LAUNCHES_A_STEP) {
            // The lesser of two draws, so that some kernels are hot and others rare.
            let kernel = self.rng.u32(..KERNELS).min(self.rng.u32(..KERNELS));
            for _ in 0..=kernel % MAX_ARGUMENTS {
                self.call(Called::SetArgument);
            }
            self.enqueue(
                Called::Launch,
                kernel,
                2_000 + u64::from(kernel.pow(3)) * 4,
                0,
            );
        }
        self.transfer(Called::Read, DOWNLOAD);
        self.call(Called::Finish);
    }
}

impl Iterator for Workload {
    type Item = (Calls, Commands);

    fn next(&mut self) -> Option<Self::Item> {
        while self.events_left > 0 && self.calls.len() + MAX_CALLS_A_STEP as usize <= MAX_ROWS {
            self.step();
        }
        let calls = Calls {
            process: ProcessId(0),
            functions: functions(),
            rows: self.calls.split_off(0),
        };
        let commands = Commands {
            process: ProcessId(0),
            operations: (0..THREADS * OPERATIONS_A_QUEUE).map(operation).collect(),
            clocks: vec![CLOCK],
            rows: self.commands.split_off(0),
        };
        (!calls.rows.is_empty()).then_some((calls, commands))
    }
}
