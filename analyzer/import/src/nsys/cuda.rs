//! CUDA's calls and their stacks, kernels, copies, fills and graphs.

use anyhow::Result;
use gprec_format::CommandKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Processes, Session};
use crate::database::{Cell, size};
use crate::output::Output;
use crate::sink::{Capture, Cause, NativeFrame, QueueKind, Settings, Shape, Span, Text, in_items};

pub(super) const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
pub(super) const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
pub(super) const FILLS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
/// Unless it is given `--cuda-graph-trace node`, nsys times a graph only as a whole.
pub(super) const GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
pub(super) const CALLS: [&str; 2] = ["CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER"];

/// The `eventClass` of a row that only repeats a call, to give it a stack.
const BACKTRACE: i64 = 67;

/// The driver migrates unified memory beside the streams.
const MIGRATIONS: u64 = u64::MAX;

/// The columns that every table of a device's work has.
struct Common<'r> {
    span: Option<Span>,
    device: u64,
    stream: u64,
    correlation: u64,
    process: Cell<'r>,
}

impl<'r> Common<'r> {
    fn of(
        session: &Session,
        [start, end, device, stream, correlation, process]: [Cell<'r>; 6],
    ) -> Self {
        Self {
            // CUPTI gives zeros where it had no room for the times.
            span: session
                .span(start, end)
                .filter(|_| end.integer() != Some(0)),
            device: device.id().unwrap_or(0),
            stream: stream.id().unwrap_or(0),
            correlation: correlation.id().unwrap_or(0),
            process,
        }
    }

    fn shape(&self, kind: CommandKind, name: Text, graph_node: Cell) -> Shape {
        let mut shape = Shape::new(kind, name, self.device, self.stream);
        shape.settings.in_graph = graph_node.id().is_some_and(|node| node != 0);
        shape
    }

    fn add(&self, shape: Shape, bytes: Option<u64>, capture: &mut Capture) -> Option<()> {
        capture.add_work(shape, self.correlation, self.span, bytes.unwrap_or(0));
        self.span.map(drop)
    }
}

pub(super) fn read(
    session: &Session,
    processes: &mut Processes,
    output: &mut Output,
) -> Result<()> {
    kernels(session, processes, output)?;
    transfers(session, processes, output)?;
    graphs(session, processes, output)?;
    CALLS
        .iter()
        .try_for_each(|table| calls(table, session, processes, output))?;
    stacks(session, processes)
}

#[rustfmt::skip]
fn kernels(session: &Session, processes: &mut Processes, output: &mut Output) -> Result<()> {
    let columns = [
        "start", "end", "deviceId?", "streamId?", "correlationId?", "globalPid?",
        "demangledName?", "shortName?", "gridX?", "gridY?", "gridZ?", "blockX?", "blockY?", "blockZ?",
        "registersPerThread?", "staticSharedMemory?", "dynamicSharedMemory?", "localMemoryPerThread?",
        "graphNodeId?",
    ];
    session.database.events((KERNELS, true), columns, output, |row| {
        let [
            start, end, device, stream, correlation, process,
            name, short_name, grid_x, grid_y, grid_z, block_x, block_y, block_z,
            registers, static_shared, dynamic_shared, local, graph_node,
        ] = row;
        let work = Common::of(session, [start, end, device, stream, correlation, process]);
        let (capture, _) = processes.of(work.process);
        let name = capture.texts.intern(session.string(name).or(session.string(short_name))?);
        let shape = work.shape(CommandKind::Kernel, name, graph_node);
        let block = size([block_x, block_y, block_z]);
        let shape = Shape {
            global_size: in_items(size([grid_x, grid_y, grid_z]), block),
            local_size: block,
            settings: Settings {
                registers: registers.count(),
                static_shared_bytes: static_shared.count(),
                dynamic_shared_bytes: dynamic_shared.count(),
                local_bytes: local.count(),
                ..shape.settings
            },
            ..shape
        };
        work.add(shape, None, capture)
    })
}

/// Takes a number of `ENUM_CUDA_MEMCPY_OPER`.
fn copy(number: Option<i64>) -> (CommandKind, &'static str) {
    use CommandKind::{DeviceToDevice, DeviceToHost, HostToDevice, OtherTransfer};
    match number {
        Some(1 | 3) => (HostToDevice, "Memcpy HtoD"),
        Some(2 | 4) => (DeviceToHost, "Memcpy DtoH"),
        Some(5..=8) => (DeviceToDevice, "Memcpy DtoD"),
        Some(9) => (OtherTransfer, "Memcpy HtoH"),
        Some(10) => (DeviceToDevice, "Memcpy PtoP"),
        Some(11) => (HostToDevice, "Migration HtoD"),
        Some(12) => (DeviceToHost, "Migration DtoH"),
        Some(13) => (DeviceToDevice, "Migration DtoD"),
        _ => (OtherTransfer, "Memcpy"),
    }
}

#[rustfmt::skip]
fn transfers(session: &Session, processes: &mut Processes, output: &mut Output) -> Result<()> {
    let columns = [
        "start", "end", "deviceId?", "streamId?", "correlationId?", "globalPid?",
        "bytes?", "copyKind?", "graphNodeId?",
    ];
    for table in [COPIES, FILLS] {
        session.database.events((table, true), columns, output, |row| {
            let [start, end, device, stream, correlation, process, bytes, kind, graph_node] = row;
            let mut work = Common::of(session, [start, end, device, stream, correlation, process]);
            let (capture, _) = processes.of(work.process);
            let (kind, name) = match table {
                FILLS => (CommandKind::Fill, "Memset"),
                _ => copy(kind.integer()),
            };
            if name.starts_with("Migration") {
                work.stream = MIGRATIONS;
                let queue = || QueueKind { name: "unified memory".into(), in_order: false };
                capture.queues.entry((work.device, MIGRATIONS)).or_insert_with(queue);
            }
            let shape = work.shape(kind, capture.texts.intern(name), graph_node);
            work.add(shape, bytes.count(), capture)
        })?;
    }
    Ok(())
}

#[rustfmt::skip]
fn graphs(session: &Session, processes: &mut Processes, output: &mut Output) -> Result<()> {
    let columns = ["start", "end", "deviceId?", "streamId?", "correlationId?", "globalPid?", "graphId?"];
    session.database.events((GRAPHS, true), columns, output, |row| {
        let [start, end, device, stream, correlation, process, graph] = row;
        let work = Common::of(session, [start, end, device, stream, correlation, process]);
        let (capture, _) = processes.of(work.process);
        let name = graph.id().map_or("CUDA graph".into(), |id| format!("CUDA graph {id}"));
        let name = capture.texts.intern(&name);
        work.add(Shape::new(CommandKind::Batch, name, work.device, work.stream), None, capture)
    })?;
    if processes.0.values().any(|capture| capture.shapes.iter().any(|shape| shape.kind == CommandKind::Batch)) {
        output.report("graphs-as-batches", false, || {
            format!(
                "{}: each CUDA graph is timed as a whole; for its kernels, give nsys `--cuda-graph-trace node`",
                session.database.source
            )
        });
    }
    Ok(())
}

/// Cuts the toolkit's version from a name such as `cudaLaunchKernel_ptsz_v7000`.
fn function(name: &str) -> &str {
    let is_version =
        |version: &str| version.len() >= 4 && version.bytes().all(|byte| byte.is_ascii_digit());
    let versioned = name
        .rsplit_once("_v")
        .filter(|(_, version)| is_version(version));
    versioned.map_or(name, |(function, _)| function)
}

#[rustfmt::skip]
fn calls(table: &str, session: &Session, processes: &mut Processes, output: &mut Output) -> Result<()> {
    let columns = [
        "start", "end", "globalTid?", "correlationId?", "nameId", "returnValue?", "callchainId?", "eventClass?",
    ];
    session.database.events((table, false), columns, output, |row| {
        let [start, end, thread, correlation, name, result, chain, class] = row;
        let ((capture, tid), correlation) = (processes.of(thread), correlation.id().unwrap_or(0));
        capture.scopes.chain_of_call.extend(chain.id().map(|chain| (correlation, chain)));
        if class.integer() != Some(BACKTRACE) {
            let (name, span) = (function(session.string(name)?), session.span(start, end)?);
            let result = result.integer().map(|code| code as i32);
            capture.add_call(name, Cause { tid, correlation }, span, result);
        }
        Some(())
    })
}

/// Reads the stacks that `--cudabacktrace` takes. Depth 0 is the innermost frame.
fn stacks(session: &Session, processes: &mut Processes) -> Result<()> {
    let mut chains = FxHashMap::<u64, Vec<_>>::default();
    let columns = ["id?", "stackDepth?", "symbol?", "module?", "unresolved?"];
    session.database.rows(
        "CUDA_CALLCHAINS",
        columns,
        |[id, depth, symbol, module, unresolved]| {
            let symbol = session
                .string(symbol)
                .filter(|_| unresolved.integer() != Some(1));
            (chains.entry(id.id()?).or_default()).push((
                depth.integer()?,
                symbol,
                session.string(module),
            ));
            Some(())
        },
    )?;
    chains
        .values_mut()
        .for_each(|chain| chain.sort_unstable_by_key(|frame| -frame.0.max(0)));
    for Capture { scopes, texts, .. } in processes.0.values_mut() {
        for id in FxHashSet::from_iter(scopes.chain_of_call.values().copied()) {
            let frames = chains
                .get(&id)
                .into_iter()
                .flatten()
                .map(|&(_, symbol, module)| NativeFrame {
                    function: symbol.map(|symbol| texts.intern(symbol)),
                    library: module.map(|module| texts.intern(module)),
                });
            scopes.chains.insert(id, frames.collect());
        }
    }
    Ok(())
}
