//! All that rocprofv3's files say of one process, with times as they are in the files.

use std::collections::BTreeMap;

use gprec_format::{Api, CommandKind, DeviceType, Scope};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::sink::{
    self, Cause, Collectives, Gpu, QueueKind, Shape, Span, Text, Work, collective_kind,
};

/// Kernels are on hardware queues, which many streams share. Copies have none, and get this.
const COPIES: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Capture {
    pub events: sink::Capture,
    /// The name of the first of its files, for messages.
    pub source: String,
    pub agents: Vec<Agent>,
    /// Each dispatch's counters, keyed by pid, where the file has one, and dispatch id.
    pub measured: IndexMap<(u32, u64), Measured>,
    /// Each dispatch's samples, keyed by dispatch id.
    pub sampled: FxHashMap<u64, Sampled>,
}

#[derive(Clone)]
pub(super) struct Agent {
    /// The agent's logical node, among CPUs and GPUs alike.
    pub node: u64,
    pub is_gpu: bool,
    pub product: String,
    pub properties: Vec<(String, String)>,
}

impl Agent {
    /// Our name for each property that is kept, and its column, which in lower case is its key.
    pub(super) const PROPERTIES: [(&str, &str); 4] = [
        ("architecture", "Name"),
        ("compute_units", "Cu_Count"),
        ("wave_size", "Wave_Front_Size"),
        ("clock_mhz", "Max_Engine_Clk_Fcompute"),
    ];

    /// Reads them from an agent's JSON, of which `member` gives the members.
    pub(super) fn properties<'v>(
        member: impl Fn(&str) -> Option<&'v Value>,
    ) -> Vec<(String, String)> {
        let property = |(key, column): (&str, &str)| {
            let value = member(&column.to_lowercase())?;
            Some((
                key.into(),
                value.as_str().map_or(value.to_string(), Into::into),
            ))
        };
        Self::PROPERTIES.into_iter().filter_map(property).collect()
    }
}

/// How a row names an agent, which `--agent-index` decides.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum AgentId {
    Node(u64),
    Gpu(u64),
    Cpu(u64),
}

impl AgentId {
    /// Returns the number by which a shape names it.
    pub(super) fn number(self) -> u64 {
        match self {
            Self::Node(node) => node << 2,
            Self::Gpu(at) => at << 2 | 1,
            Self::Cpu(at) => at << 2 | 2,
        }
    }

    fn of(number: u64) -> Self {
        match number % 4 {
            0 => Self::Node(number >> 2),
            1 => Self::Gpu(number >> 2),
            _ => Self::Cpu(number >> 2),
        }
    }
}

/// One dispatch's counters.
pub(super) struct Measured {
    pub work: Work,
    /// Where several runs were merged into one file, each has its own times.
    pub passes: Vec<Option<Span>>,
    pub values: BTreeMap<Text, f64>,
}

/// One dispatch's samples.
pub(super) struct Sampled {
    pub span: Span,
    /// The number of samples for each site and reason.
    pub counts: FxHashMap<(Site, Text), u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub address: Option<u64>,
    pub comment: Text,
    pub instruction: Text,
}

impl Capture {
    pub(super) fn has_events(&self) -> bool {
        !self.events.is_empty() || self.measured.len() + self.sampled.len() > 0
    }

    pub(super) fn intern(&mut self, text: &str) -> Text {
        self.events.texts.intern(text)
    }

    pub(super) fn text(&self, text: Text) -> &str {
        self.events.texts.get(text)
    }

    /// Returns the shape of a copy, on whichever of its two agents is the GPU.
    pub(super) fn copy(&mut self, direction: &str, [from, to]: [AgentId; 2]) -> u32 {
        let (kind, agent) = match direction.trim_start_matches("MEMORY_COPY_") {
            "HOST_TO_DEVICE" => (CommandKind::HostToDevice, to),
            "DEVICE_TO_HOST" => (CommandKind::DeviceToHost, from),
            "DEVICE_TO_DEVICE" => (CommandKind::DeviceToDevice, from),
            _ => (CommandKind::OtherTransfer, from),
        };
        let name = self.intern(direction);
        self.events
            .shape(Shape::new(kind, name, agent.number(), COPIES))
    }

    /// Whether the events of a domain are ranges and marks. rocprof-sys names the domain otherwise.
    pub(super) fn is_marker(domain: &str) -> bool {
        domain.starts_with("MARKER_CORE") || domain == "rocm_marker_api"
    }

    /// `domain` says whether `name` is a function, or the text of a range or mark.
    pub(super) fn add_host_event(&mut self, domain: &str, name: &str, cause: Cause, span: Span) {
        if Self::is_marker(domain) {
            let scope = match span[0] == span[1] {
                true => Scope::Instant,
                false => Scope::Thread,
            };
            return self.events.add_range(name, scope, cause.tid, span);
        }
        // RCCL runs every kind of collective with one kernel, so only its functions tell them apart.
        if let Some(kind) = name.strip_prefix("nccl").and_then(collective_kind) {
            let call = Collectives::call(kind, cause.tid, span[0]);
            self.events.collectives.operators.push((span, call));
        }
        self.events.add_call(name, cause, span, None);
    }

    /// Describes the devices and queues, once all the events are known.
    pub(super) fn describe(&mut self) {
        let (agents, events) = (&self.agents, &mut self.events);
        events.describe_devices(|shape| describe(shape, agents));
        for shape in &events.shapes {
            (events.queues.entry((shape.device, shape.queue))).or_insert_with(|| QueueKind {
                name: match shape.queue {
                    COPIES => "copies".into(),
                    id => format!("HSA queue {id}"),
                },
                // Kernels of different streams overlap on one hardware queue.
                in_order: false,
            });
        }
        // A failed reading of the clock gives 0.
        let spans = self
            .sampled
            .values()
            .map(|sampled| sampled.span)
            .chain(events.lifetime);
        let sound = spans.filter(|&[start, end]| 0 < start && start <= end);
        events.lifetime = sound.reduce(|all, span| [all[0].min(span[0]), all[1].max(span[1])]);
    }

    pub(super) fn measurement(&mut self, pid: u32, work: Work) -> &mut Measured {
        let entry = self.measured.entry((pid, work.dispatch.unwrap_or(0)));
        let measured = entry.or_insert_with(|| Measured {
            work,
            passes: Vec::new(),
            values: BTreeMap::new(),
        });
        if !measured.passes.contains(&work.span) {
            measured.passes.push(work.span);
        }
        measured
    }

    /// `stall` is whether the wave issued an instruction and if not why, where the sampler knows.
    /// A wave that issued one still comes with a reason, which means nothing.
    pub(super) fn add_sample(
        &mut self,
        dispatch: u64,
        time: u64,
        site: Site,
        stall: Option<(bool, &str)>,
    ) {
        let reason = match stall {
            None => self.intern("unknown"),
            Some((true, _)) => self.intern("issued"),
            Some((false, reason)) => {
                let short = reason.rsplit("NOT_ISSUED_REASON_").next().unwrap_or(reason);
                self.intern(&short.to_ascii_lowercase())
            }
        };
        let sampled = self.sampled.entry(dispatch).or_insert_with(|| Sampled {
            span: [time; 2],
            counts: FxHashMap::default(),
        });
        sampled.span = [sampled.span[0].min(time), sampled.span[1].max(time)];
        *sampled.counts.entry((site, reason)).or_default() += 1;
    }
}

/// Describes a device. `shape` is that of the first work on it.
fn describe(shape: &Shape, agents: &[Agent]) -> Gpu {
    let mut agents = agents.iter();
    let (agent, label) = match AgentId::of(shape.device) {
        AgentId::Node(node) => (
            agents.find(|agent| agent.node == node),
            format!("agent {node}"),
        ),
        AgentId::Gpu(at) => (
            agents.filter(|agent| agent.is_gpu).nth(at as usize),
            format!("GPU {at}"),
        ),
        AgentId::Cpu(at) => (
            agents.filter(|agent| !agent.is_gpu).nth(at as usize),
            format!("CPU {at}"),
        ),
    };
    let is_gpu = agent.map_or(shape.kind != CommandKind::OtherTransfer, |agent| {
        agent.is_gpu
    });
    let product = agent.map(|agent| agent.product.clone());
    let mut properties = agent
        .map(|agent| agent.properties.clone())
        .unwrap_or_default();
    properties.push(("agent".into(), label.clone()));
    Gpu {
        api: Api::Hip,
        device_type: if is_gpu {
            DeviceType::Gpu
        } else {
            DeviceType::Cpu
        },
        name: product
            .filter(|name| !name.is_empty())
            .unwrap_or(format!("AMD {label}")),
        properties,
        identity: Some(label),
        id: None,
    }
}
