//! Reads `results.json`, in which records name their agents, kernels and functions by number.

mod schema;

use anyhow::{Context, Result, anyhow};
use gprec_format::CommandKind;
use rustc_hash::FxHashMap;

use super::capture::{Agent, AgentId, Capture, Shape, Site};
use crate::source::Source;
use crate::timeline::{Cause, Work};
use schema::{Dispatch, File, Handle, MemoryCopy, Process, Reading, Sample, Size, Symbol};

pub(super) const TOP_KEY: &str = "\"rocprofiler-sdk-tool\"";
const GPU: u8 = 2;

/// Returns why the file gave no events, if it gave none.
pub(super) fn read(source: &Source, captures: &mut Vec<Capture>) -> Result<Option<String>> {
    let file: File = serde_json::from_reader(source.text()?).map_err(|error| match error {
        _ if error.is_eof() => anyhow!("{source} is cut short; did rocprofv3 end normally?"),
        _ if error.is_io() => anyhow!("{source} cannot be read: {error}"),
        _ => anyhow!("{source} is not JSON as rocprofv3 writes it: {error}"),
    })?;
    let before = captures.len();
    for process in &file.processes {
        let capture = Reader::new(process)
            .read()
            .with_context(|| source.to_string())?;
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
        let agents = process.agents.iter().map(|entry| {
            let property = |(key, column): (&str, &str)| {
                let value = entry.rest.get(&column.to_lowercase())?;
                Some((
                    key.into(),
                    value.as_str().map_or(value.to_string(), Into::into),
                ))
            };
            Agent {
                node: entry.logical_node_id,
                is_gpu: entry.r#type == GPU,
                product: entry.product_name.clone(),
                properties: Agent::PROPERTIES.into_iter().filter_map(property).collect(),
            }
        });
        Self {
            process,
            capture: Capture {
                host: metadata.node.hostname.clone(),
                pid: metadata.pid,
                command_line: metadata.command.clone(),
                lifetime: Some([metadata.init_time, metadata.fini_time]),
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

    fn read(mut self) -> Result<Capture> {
        let records = &self.process.buffer_records;
        for dispatch in &records.kernel_dispatch {
            let work = self.kernel(dispatch, dispatch.thread_id)?;
            self.capture.work.push(work);
        }
        records
            .memory_copy
            .iter()
            .try_for_each(|copy| self.copy(copy))?;
        self.calls()?;
        self.counters()?;
        let samples = records.pc_sample_host_trap.iter();
        (samples.chain(&records.pc_sample_stochastic)).for_each(|sample| self.sample(sample));
        Ok(self.capture)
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
        let shape = Shape {
            kind: CommandKind::Kernel,
            name: self.capture.intern(&symbol.formatted_kernel_name),
            agent: self.agent(info.agent_id)?,
            queue: Some(info.queue_id.handle),
            global_size: size(&info.grid_size),
            local_size: size(&info.workgroup_size),
            properties: [
                dispatch.stream_id.map(|stream| stream.handle),
                info.group_segment_size,
                info.private_segment_size,
                symbol.arch_vgpr_count,
                symbol.accum_vgpr_count,
                symbol.sgpr_count,
            ],
        };
        let correlation = dispatch.correlation_id.internal;
        Ok(Work {
            shape: self.capture.shape(shape),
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
        self.capture.work.push(Work {
            shape,
            dispatch: None,
            cause: Cause { tid, correlation },
            span: Some([copy.start_timestamp, copy.end_timestamp]),
            bytes: copy.bytes,
        });
        Ok(())
    }

    fn calls(&mut self) -> Result<()> {
        let (records, strings) = (&self.process.buffer_records, &self.process.strings);
        let messages = strings
            .marker_api
            .iter()
            .map(|message| (message.key, &*message.value));
        let messages: FxHashMap<u64, &str> = messages.collect();
        let lists = [
            &records.hip_api,
            &records.hsa_api,
            &records.marker_api,
            &records.rccl_api,
            &records.rocdecode_api,
            &records.rocjpeg_api,
        ];
        for call in lists.into_iter().flatten() {
            let (domain, function) = self.names(call.kind, call.operation)?;
            let (tid, correlation) = (call.thread_id, call.correlation_id.internal);
            let message = messages
                .get(&correlation)
                .filter(|_| domain.starts_with("MARKER"));
            let name = message.unwrap_or(&function);
            let span = [call.start_timestamp, call.end_timestamp];
            (self.capture).add_host_event(domain, name, Cause { tid, correlation }, span);
        }
        Ok(())
    }

    fn counters(&mut self) -> Result<()> {
        let entries = self.process.counters.iter();
        let names: FxHashMap<u64, &str> = entries
            .map(|counter| (counter.id.handle, &*counter.name))
            .collect();
        for collection in &self.process.callback_records.counter_collection {
            let work = self.kernel(&collection.dispatch_data, collection.thread_id)?;
            for &Reading { counter_id, value } in &collection.records {
                let name = names.get(&counter_id.handle);
                let name = name.ok_or_else(|| missing("counter", counter_id.handle, "counters"))?;
                let counter = self.capture.intern(name);
                let measured = self.capture.measurement(0, work);
                *measured.values.entry(counter).or_default() += value;
            }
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
