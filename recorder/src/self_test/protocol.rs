//! What the self-test asks of its workload, and what the workload reports. Both go as JSON: the
//! request as an argument, and each message as a line of standard output.

use serde::{Deserialize, Serialize};

/// The first argument of a `gprec` that is to be the workload. The request is the second.
pub(super) const WORKLOAD_ARGUMENT: &str = "--self-test-workload";

/// Starts each message, since a driver may print too.
pub(super) const MESSAGE_PREFIX: &str = "gprec-self-test: ";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Api {
    OpenCl,
    LevelZero,
}

impl Api {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OpenCl => "OpenCL",
            Self::LevelZero => "Level Zero",
        }
    }

    /// Returns the API's name for `--api`.
    pub(super) fn option(self) -> &'static str {
        match self {
            Self::OpenCl => "opencl",
            Self::LevelZero => "level-zero",
        }
    }

    pub(super) fn id(self) -> gprec_ring::Api {
        match self {
            Self::OpenCl => gprec_ring::Api::OpenCl,
            Self::LevelZero => gprec_ring::Api::LevelZero,
        }
    }
}

/// A device, by its place in the API's lists. A Level Zero driver counts as a platform.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Target {
    pub(super) api: Api,
    pub(super) platform: usize,
    pub(super) device: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    CountPlatforms(Api),
    ListDevices(Api, usize),
    Run {
        target: Target,
        scenarios: Vec<Scenario>,
        /// The device's speed. If it is `None`, the workload measures and reports it.
        turns_per_ms: Option<f64>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Platforms(usize),
    NoPlatform(String),
    Device(Target, DeviceInfo),
    /// What the workload does next, in words that follow "while".
    Step(String),
    TurnsPerMs(f64),
    Round(Round),
    /// The workload cannot go on.
    Error(String),
}

impl Message {
    pub(super) fn into_device(self) -> Option<(Target, DeviceInfo)> {
        match self {
            Self::Device(target, info) => Some((target, info)),
            _ => None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DeviceInfo {
    pub(super) name: String,
    pub(super) details: Vec<String>,
}

/// A way to use a device. `workload/scenarios.rs` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Scenario {
    WarmUp,
    Burst,
    HostWork,
    EarlyWait,
    Gate,
    OwnEvents,
    LoneKernel,
    FullQueue,
    RegularList,
    RepeatedList,
}

impl Scenario {
    /// Returns the scenarios of an API, but for the warm-up with which every run begins.
    pub(super) fn all_of(api: Api) -> Vec<Self> {
        let mut all = vec![
            Self::Burst,
            Self::HostWork,
            Self::EarlyWait,
            Self::Gate,
            Self::OwnEvents,
            Self::LoneKernel,
            Self::FullQueue,
        ];
        if api == Api::LevelZero {
            all.extend([Self::RegularList, Self::RepeatedList]);
        }
        all
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::WarmUp => "warm-up",
            Self::Burst => "burst",
            Self::HostWork => "host work",
            Self::EarlyWait => "early wait",
            Self::Gate => "gate",
            Self::OwnEvents => "own events",
            Self::LoneKernel => "lone kernel",
            Self::FullQueue => "full queue",
            Self::RegularList => "regular list",
            Self::RepeatedList => "repeated list",
        }
    }
}

/// The kernels of `workload/kernels.cl`. Each one's number is what it adds to [`State::history`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kernel {
    Brief = 1,
    Lasting = 2,
}

impl Kernel {
    pub(super) const ALL: [Self; 2] = [Self::Brief, Self::Lasting];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Brief => "brief",
            Self::Lasting => "lasting",
        }
    }

    /// Returns the [`State::history`] that these kernels leave if they run in this order.
    pub(super) fn history(kernels: impl IntoIterator<Item = Self>) -> u32 {
        let add = |history: u32, kernel| history.wrapping_mul(31).wrapping_add(kernel as u32);
        kernels.into_iter().fold(0, add)
    }
}

/// The memory that the kernels work on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct State {
    /// How many kernels have run.
    pub(super) count: u32,
    /// A hash of which kernels have run, and in what order.
    pub(super) history: u32,
    /// How often the loop of `lasting` turns.
    pub(super) turns: u32,
    /// What that loop has computed.
    pub(super) result: u32,
}

/// One run of a scenario. It begins and ends with the device idle. Its times are on the host's
/// `CLOCK_MONOTONIC_RAW`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Round {
    pub(super) scenario: Scenario,
    /// They are in the order in which they must run.
    pub(super) launches: Vec<Launch>,
    /// When the host began to open the gate that held the kernels back, if there was one.
    pub(super) gate_opened_ns: Option<u64>,
    /// The time of the part of the scenario that recording must not slow down.
    pub(super) cost_ns: u64,
    pub(super) final_state: State,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) kernel: Kernel,
    /// When the call began that gave the kernel to the device.
    pub(super) called_ns: u64,
    /// When the first wait for the kernel returned.
    pub(super) seen_ended_ns: u64,
    pub(super) own_event: Option<EventTimes>,
}

/// What the workload has read from a kernel's event, on the device's clock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct EventTimes {
    /// The time since the start of the round's first kernel that has such an event.
    pub(super) start_ns: u64,
    pub(super) duration_ns: u64,
}
