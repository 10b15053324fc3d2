//! All that rocprofv3's files say of one process, with times as they are in the files.

use std::collections::BTreeMap;

use gprec_format::{Api, CommandKind, Scope};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use crate::timeline::{Cause, HostCall, Marker, Span, Text, Texts, Work};

#[derive(Default)]
pub(super) struct Capture {
    pub host: String,
    pub pid: Option<u32>,
    pub command_line: Vec<String>,
    pub lifetime: Option<Span>,
    pub agents: Vec<Agent>,
    pub texts: Texts,
    pub shapes: IndexSet<Shape>,
    pub work: Vec<Work>,
    pub calls: Vec<HostCall>,
    pub markers: Vec<Marker>,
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
}

/// How a row names an agent, which `--agent-index` decides.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum AgentId {
    Node(u64),
    Gpu(u64),
    Cpu(u64),
}

/// What many kernels or copies have in common.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub kind: CommandKind,
    pub name: Text,
    pub agent: AgentId,
    /// The hardware queue, which many streams share. Copies have none.
    pub queue: Option<u64>,
    pub global_size: Option<[u64; 3]>,
    pub local_size: Option<[u64; 3]>,
    /// A value for each of [`PROPERTIES`].
    pub properties: [Option<u64>; PROPERTIES.len()],
}

pub(super) const PROPERTIES: [&str; 6] = [
    "stream",
    "static_shared_bytes",
    "local_bytes_per_thread",
    "registers_per_thread",
    "accumulation_registers_per_thread",
    "scalar_registers",
];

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
        let timed = self.work.len() + self.calls.len() + self.markers.len();
        timed + self.measured.len() + self.sampled.len() > 0
    }

    pub(super) fn intern(&mut self, text: &str) -> Text {
        self.texts.intern(text)
    }

    pub(super) fn text(&self, text: Text) -> &str {
        self.texts.get(text)
    }

    pub(super) fn shape(&mut self, shape: Shape) -> u32 {
        self.shapes.insert_full(shape).0 as u32
    }

    pub(super) fn shape_of(&self, work: &Work) -> &Shape {
        &self.shapes[work.shape as usize]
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
        self.shape(Shape {
            kind,
            name,
            agent,
            queue: None,
            global_size: None,
            local_size: None,
            properties: Default::default(),
        })
    }

    /// `domain` says whether `name` is a function, or the text of a range or mark.
    pub(super) fn add_host_event(&mut self, domain: &str, name: &str, cause: Cause, span: Span) {
        let name = self.intern(name);
        if domain.starts_with("MARKER_CORE") {
            let is_mark = span[0] == span[1];
            return self.markers.push(Marker {
                name,
                scope: if is_mark {
                    Scope::Instant
                } else {
                    Scope::Thread
                },
                tid: cause.tid,
                span,
            });
        }
        let is_hip = domain.starts_with("HIP");
        self.calls.push(HostCall {
            name,
            api: if is_hip { Api::Hip } else { Api::Other },
            cause,
            span,
        });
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

/// Whether a span can be true. A failed reading of the clock gives 0.
pub(super) fn is_sound([start, end]: Span) -> bool {
    0 < start && start <= end
}
