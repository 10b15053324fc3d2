//! Reads `results.json`, in which records name their agents, kernels and functions by number.

mod schema;

use anyhow::{Result, anyhow};
use gprec_format::CommandKind;
use rustc_hash::FxHashMap;

use super::capture::{Agent, AgentId, Capture, Site};
use crate::output::Output;
use crate::sink::{self, Cause, Settings, Shape, Work};
use crate::source::Source;
use schema::{
    ApiCall, Collection, Dispatch, File, Handle, MemoryCopy, Process, Reading, Sample, Size, Symbol,
};

pub(super) const TOP_KEY: &str = "\"rocprofiler-sdk-tool\"";
const GPU: u8 = 2;

/// Returns why the file gave no events, if it gave none.
pub(super) fn read(
    source: &Source,
    captures: &mut Vec<Capture>,
    output: &mut Output,
) -> Result<Option<String>> {
    let file: File = serde_json::from_reader(source.text()?).map_err(|error| match error {
        _ if error.is_eof() => anyhow!("{source} is cut short; did rocprofv3 end normally?"),
        _ if error.is_io() => anyhow!("{source} cannot be read: {error}"),
        _ => anyhow!("{source} is not JSON as rocprofv3 writes it: {error}"),
    })?;
    let before = captures.len();
    for process in &file.processes {
        let capture = Reader::new(process).read(|error, is_work| {
            output.report("bad-events", is_work, || {
                format!("{source}: {error}, so that event cannot be used")
            });
        });
        captures.extend(Some(capture).filter(Capture::has_events));
    }
    Ok((captures.len() == before).then(|| {
        format!("{source} holds no events; give rocprofv3 an option such as --kernel-trace")
    }))
}

struct Reader<'a> {
    process: &'a Process,
    capture: Capture,
    symbols: FxHashMap<u64, &'a Symbol>,
}

fn missing(what: &str, id: impl std::fmt::Display, list: &str) -> anyhow::Error {
    anyhow!("a record refers to {what} {id}, which is not in `{list}`")
}

impl<'a> Reader<'a> {
    fn new(process: &'a Process) -> Self {
        let metadata = &process.metadata;
        let agents = process.agents.iter().map(|entry| Agent {
            node: entry.logical_node_id,
            is_gpu: entry.r#type == GPU,
            product: entry.product_name.clone(),
            properties: Agent::properties(|key| entry.rest.get(key)),
        });
        Self {
            process,
            capture: Capture {
                events: sink::Capture {
                    host: metadata.node.hostname.clone(),
                    pid: metadata.pid,
                    command_line: metadata.command.clone(),
                    lifetime: Some([metadata.init_time, metadata.fini_time]),
                    ..sink::Capture::default()
                },
                agents: agents.collect(),
                ..Capture::default()
            },
            symbols: (process
                .kernel_symbols
                .iter()
                .map(|symbol| (symbol.kernel_id, symbol)))
            .collect(),
        }
    }

    /// A record that cannot be used goes to `report`, with whether it is work of a device.
    fn read(mut self, mut report: impl FnMut(anyhow::Error, bool)) -> Capture {
        let (process, records) = (self.process, &self.process.buffer_records);
        let mut check =
            |outcome: Result<()>, is_work| outcome.unwrap_or_else(|error| report(error, is_work));
        for dispatch in &records.kernel_dispatch {
            let work = self.kernel(dispatch, dispatch.thread_id);
            check(work.map(|work| self.capture.events.work.push(work)), true);
        }
        (records.memory_copy.iter()).for_each(|copy| check(self.copy(copy), true));

        let messages = process.strings.marker_api.iter();
        let messages = messages
            .map(|message| (message.key, &*message.value))
            .collect();
        let lists = [
            &records.hip_api,
            &records.hsa_api,
            &records.marker_api,
            &records.rccl_api,
            &records.rocdecode_api,
            &records.rocjpeg_api,
        ];
        (lists.into_iter().flatten()).for_each(|call| check(self.call(call, &messages), false));

        let counters = process.counters.iter();
        let names = counters
            .map(|counter| (counter.id.handle, &*counter.name))
            .collect();
        for collection in &process.callback_records.counter_collection {
            check(self.counters(collection, &names), true);
        }
        let samples = records.pc_sample_host_trap.iter();
        (samples.chain(&records.pc_sample_stochastic)).for_each(|sample| self.sample(sample));
        self.capture
    }

    fn agent(&self, Handle { handle }: Handle) -> Result<AgentId> {
        let entry = self
            .process
            .agents
            .iter()
            .find(|agent| agent.id.handle == handle);
        let entry = entry.ok_or_else(|| missing("agent", handle, "agents"))?;
        Ok(AgentId::Node(entry.logical_node_id))
    }

    /// Returns the names of a domain and of one of its operations.
    fn names(&self, kind: usize, operation: usize) -> Result<(&'a str, &'a str)> {
        let domain = self.process.strings.buffer_records.get(kind);
        let names =
            domain.and_then(|domain| Some((&*domain.kind, &**domain.operations.get(operation)?)));
        let id = || format!("{operation} of kind {kind}");
        names.ok_or_else(|| missing("operation", id(), "strings.buffer_records"))
    }

    fn kernel(&mut self, dispatch: &Dispatch, tid: u32) -> Result<Work> {
        let info = &dispatch.dispatch_info;
        let symbol = self.symbols.get(&info.kernel_id);
        let symbol = symbol.ok_or_else(|| missing("kernel", info.kernel_id, "kernel_symbols"))?;
        let size = |&Size { x, y, z }| Some([x, y, z]);
        let name = self.capture.intern(&symbol.formatted_kernel_name);
        let device = self.agent(info.agent_id)?.number();
        let shape = Shape {
            global_size: size(&info.grid_size),
            local_size: size(&info.workgroup_size),
            settings: Settings {
                stream: dispatch.stream_id.map(|stream| stream.handle),
                static_shared_bytes: info.shared_bytes.0,
                local_bytes: info.private_segment_size,
                registers: symbol.arch_vgpr_count,
                accumulation_registers: symbol.accum_vgpr_count,
                scalar_registers: symbol.sgpr_count,
                ..Settings::default()
            },
            ..Shape::new(CommandKind::Kernel, name, device, info.queue_id.handle)
        };
        let correlation = dispatch.correlation_id.internal;
        Ok(Work {
            shape: self.capture.events.shape(shape),
            dispatch: Some(info.dispatch_id),
            cause: Cause { tid, correlation },
            span: dispatch
                .start_timestamp
                .zip(dispatch.end_timestamp)
                .map(Into::into),
            bytes: 0,
        })
    }

    fn copy(&mut self, copy: &MemoryCopy) -> Result<()> {
        let (_, direction) = self.names(copy.kind, copy.operation)?;
        let agents = [
            self.agent(copy.src_agent_id)?,
            self.agent(copy.dst_agent_id)?,
        ];
        let (tid, correlation) = (copy.thread_id, copy.correlation_id.internal);
        let shape = self.capture.copy(direction, agents);
        self.capture.events.work.push(Work {
            shape,
            dispatch: None,
            cause: Cause { tid, correlation },
            span: Some([copy.start_timestamp, copy.end_timestamp]),
            bytes: copy.bytes,
        });
        Ok(())
    }

    /// `messages` has the text of each marker, keyed by its correlation id.
    fn call(&mut self, call: &ApiCall, messages: &FxHashMap<u64, &str>) -> Result<()> {
        let (domain, function) = self.names(call.kind, call.operation)?;
        let (tid, correlation) = (call.thread_id, call.correlation_id.internal);
        let message = messages
            .get(&correlation)
            .filter(|_| domain.starts_with("MARKER"));
        let span = [call.start_timestamp, call.end_timestamp];
        (self.capture).add_host_event(
            domain,
            message.unwrap_or(&function),
            Cause { tid, correlation },
            span,
        );
        Ok(())
    }

    fn counters(&mut self, collection: &Collection, names: &FxHashMap<u64, &str>) -> Result<()> {
        let work = self.kernel(&collection.dispatch_data, collection.thread_id)?;
        for &Reading { counter_id, value } in &collection.records {
            let name = names.get(&counter_id.handle);
            let name = name.ok_or_else(|| missing("counter", counter_id.handle, "counters"))?;
            let counter = self.capture.intern(name);
            let measured = self.capture.measurement(0, work);
            *measured.values.entry(counter).or_default() += value;
        }
        Ok(())
    }

    fn sample(&mut self, Sample { record, inst_index }: &Sample) {
        let strings = &self.process.strings;
        let mut entry = |list: &[String]| {
            let text = usize::try_from(*inst_index)
                .ok()
                .and_then(|at| list.get(at));
            self.capture.intern(text.map_or("", String::as_str))
        };
        let site = Site {
            address: Some(record.pc.code_object_offset),
            comment: entry(&strings.pc_sample_comments),
            instruction: entry(&strings.pc_sample_instructions),
        };
        let stall = record.wave_issued.as_ref().zip(record.snapshot.as_ref());
        let stall = stall
            .map(|(issued, snapshot)| (issued == 1 || issued == true, &*snapshot.stall_reason));
        (self.capture).add_sample(record.dispatch_id, record.timestamp, site, stall);
    }
}
