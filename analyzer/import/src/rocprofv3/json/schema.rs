//! The parts of `results.json` that are read. A list that a release does not have is empty.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
pub(super) struct File {
    #[serde(rename = "rocprofiler-sdk-tool")]
    pub processes: Vec<Process>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Process {
    pub metadata: Metadata,
    pub agents: Vec<AgentEntry>,
    pub counters: Vec<CounterEntry>,
    pub strings: Strings,
    pub kernel_symbols: Vec<Symbol>,
    pub callback_records: CallbackRecords,
    pub buffer_records: BufferRecords,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub node: Node,
    pub pid: Option<u32>,
    pub init_time: u64,
    pub fini_time: u64,
    pub command: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub hostname: String,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Handle {
    pub handle: u64,
}

#[derive(Deserialize)]
pub(super) struct AgentEntry {
    pub id: Handle,
    pub logical_node_id: u64,
    pub r#type: u8,
    pub product_name: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct CounterEntry {
    pub id: Handle,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Strings {
    pub buffer_records: Vec<Domain>,
    pub marker_api: Vec<Message>,
    pub pc_sample_instructions: Vec<String>,
    pub pc_sample_comments: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Domain {
    pub kind: String,
    pub operations: Vec<String>,
}

/// A marker's text, under its correlation id.
#[derive(Deserialize)]
pub(super) struct Message {
    pub key: u64,
    pub value: String,
}

#[derive(Deserialize)]
pub(super) struct Symbol {
    pub kernel_id: u64,
    pub formatted_kernel_name: String,
    pub arch_vgpr_count: Option<u64>,
    pub accum_vgpr_count: Option<u64>,
    pub sgpr_count: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CallbackRecords {
    pub counter_collection: Vec<Collection>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct BufferRecords {
    pub kernel_dispatch: Vec<Dispatch>,
    pub memory_copy: Vec<MemoryCopy>,
    pub hip_api: Vec<ApiCall>,
    pub hsa_api: Vec<ApiCall>,
    pub marker_api: Vec<ApiCall>,
    pub rccl_api: Vec<ApiCall>,
    pub rocdecode_api: Vec<ApiCall>,
    pub rocjpeg_api: Vec<ApiCall>,
    pub pc_sample_host_trap: Vec<Sample>,
    pub pc_sample_stochastic: Vec<Sample>,
}

#[derive(Deserialize)]
pub(super) struct Correlation {
    pub internal: u64,
}

#[derive(Deserialize)]
pub(super) struct Dispatch {
    #[serde(default)]
    pub thread_id: u32,
    pub correlation_id: Correlation,
    /// Older counter collections have no timestamps.
    pub start_timestamp: Option<u64>,
    pub end_timestamp: Option<u64>,
    pub dispatch_info: DispatchInfo,
    pub stream_id: Option<Handle>,
}

#[derive(Deserialize)]
pub(super) struct DispatchInfo {
    pub agent_id: Handle,
    pub queue_id: Handle,
    pub kernel_id: u64,
    pub dispatch_id: u64,
    pub private_segment_size: Option<u64>,
    pub workgroup_size: Size,
    pub grid_size: Size,
    /// ROCm 6.2 writes `group_segment_size` twice, which a field of its own would refuse.
    #[serde(flatten)]
    pub shared_bytes: Shared,
}

/// The size of a dispatch's shared memory.
#[derive(Deserialize)]
#[serde(from = "Map<String, Value>")]
pub(super) struct Shared(pub Option<u64>);

impl From<Map<String, Value>> for Shared {
    fn from(members: Map<String, Value>) -> Self {
        Self(members.get("group_segment_size").and_then(Value::as_u64))
    }
}

#[derive(Deserialize)]
pub(super) struct Size {
    pub x: u64,
    pub y: u64,
    pub z: u64,
}

#[derive(Deserialize)]
pub(super) struct Collection {
    #[serde(default)]
    pub thread_id: u32,
    pub dispatch_data: Dispatch,
    /// A reading for each instance of each counter.
    pub records: Vec<Reading>,
}

#[derive(Deserialize)]
pub(super) struct Reading {
    pub counter_id: Handle,
    pub value: f64,
}

#[derive(Deserialize)]
pub(super) struct MemoryCopy {
    pub kind: usize,
    pub operation: usize,
    pub thread_id: u32,
    pub correlation_id: Correlation,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub src_agent_id: Handle,
    pub dst_agent_id: Handle,
    #[serde(default)]
    pub bytes: u64,
}

#[derive(Deserialize)]
pub(super) struct ApiCall {
    pub kind: usize,
    pub operation: usize,
    pub thread_id: u32,
    pub correlation_id: Correlation,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
}

#[derive(Deserialize)]
pub(super) struct Sample {
    pub record: Wave,
    /// An index into both lists of strings, or -1 for code that could not be decoded.
    pub inst_index: i64,
}

#[derive(Deserialize)]
pub(super) struct Wave {
    pub pc: Pc,
    pub timestamp: u64,
    pub dispatch_id: u64,
    /// A number from rocprofv3, and a Boolean from rocprofiler-compute.
    pub wave_issued: Option<Value>,
    pub snapshot: Option<Snapshot>,
}

#[derive(Deserialize)]
pub(super) struct Pc {
    pub code_object_offset: u64,
}

#[derive(Deserialize)]
pub(super) struct Snapshot {
    #[serde(default)]
    pub stall_reason: String,
}
