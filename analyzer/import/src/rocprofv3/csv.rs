//! Reads each kind of CSV file. Columns have moved and been renamed, so they go by name, also by
//! the names that `rocpd convert` and rocprofiler-compute give them.

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::CommandKind;

use super::capture::{Agent, AgentId, Capture, Site};
use super::table::{Column, Row, Table};
use crate::output::Output;
use crate::sink::{Cause, Settings, Shape, Span, Work};
use crate::source::Source;

/// The processes, keyed by `Guid`, which tells them apart in a file that was made from databases.
pub(super) type Processes = BTreeMap<String, Capture>;

/// Takes one row into its process.
type Reader = Box<dyn FnMut(&Row, &mut Capture) -> Result<()>>;

/// Returns why the file gave no events, if it gave none.
pub(super) fn read(
    source: &Source,
    processes: &mut Processes,
    output: &mut Output,
) -> Result<Option<String>> {
    let table = Table::open(source)?;
    let mut reader = if table.has("TotalDurationNs|AverageNs") {
        return Ok(Some(format!(
            "{source} is a summary, and holds no events; import the run's *_trace.csv files"
        )));
    } else if table.has("Logical_Node_Id|Agent_Type") {
        agents(&table)?
    } else if table.has("Counter_Name|Counter_Value") {
        counters(&table)?
    } else if table.has("Sample_Timestamp|Instruction") {
        samples(&table, output)?
    } else if table.has("Direction|Source_Agent_Id") {
        copies(&table, output)?
    } else if table.has("Kernel_Name|Dispatch_Id") {
        kernels(&table, output)?
    } else if table.has("Function|Domain") {
        calls(&table, output)?
    } else {
        return Ok(Some(format!(
            "{source} holds no kernels, calls, copies, counters or samples, and other events, \
             such as allocations, are not imported"
        )));
    };
    // ROCm 7.0 heads this column of its counters `Pid`, and has a `Process_Id` too.
    let pid = table.optional("Process_Id");
    let guid = table
        .optional("Guid")
        .or(table.optional("Pid").filter(|_| pid.is_some()));
    let is_work = table.has("Kernel_Name|Direction");
    let rows = table.rows(is_work, output, |row| {
        let guid = guid.map_or("", |guid| row.text(guid));
        let capture = processes.entry(guid.into()).or_default();
        capture.events.pid = capture.events.pid.or(row.known(pid)?);
        reader(row, capture)
    })?;
    Ok((rows == 0).then(|| format!("{source} has a header, but holds no events")))
}

fn span(table: &Table) -> Result<impl Fn(&Row) -> Result<Span> + use<>> {
    let (start, end) = (
        table.required("Start_Timestamp")?,
        table.required("End_Timestamp")?,
    );
    Ok(move |row: &Row| Ok([row.time(start)?, row.time(end)?]))
}

fn cause(tid: Option<Column>, correlation: Option<Column>) -> impl Fn(&Row) -> Result<Cause> {
    move |row| {
        Ok(Cause {
            tid: row.known(tid)?.unwrap_or(0),
            correlation: row.known(correlation)?.unwrap_or(0),
        })
    }
}

/// Reads an agent such as `4`, `Agent 4`, `GPU 0` or `CPU 0`.
fn agent(row: &Row, column: Column) -> Result<AgentId> {
    let Some((label, number)) = row.text(column).trim().split_once([' ', '-']) else {
        return row.whole(column).map(AgentId::Node);
    };
    match (&*label.to_ascii_uppercase(), number.trim().parse()) {
        ("AGENT", Ok(number)) => Ok(AgentId::Node(number)),
        ("GPU", Ok(number)) => Ok(AgentId::Gpu(number)),
        ("CPU", Ok(number)) => Ok(AgentId::Cpu(number)),
        _ => Err(row.refuse(column, "which names no agent")),
    }
}

/// The columns that kernel traces and counter collections have in common.
struct Dispatches {
    name: Column,
    agent: Column,
    queue: Option<Column>,
    id: Option<Column>,
    /// The global and the local size.
    sizes: [[Option<Column>; 3]; 2],
    /// The stream, the shared and the private memory, and the three kinds of registers.
    properties: [Option<Column>; 6],
}

impl Dispatches {
    fn of(table: &Table) -> Result<Self> {
        // A counter collection has only the product of the three.
        let sizes = [
            ["Grid_Size_X|Grid_Size", "Grid_Size_Y", "Grid_Size_Z"],
            [
                "Workgroup_Size_X|Workgroup_Size",
                "Workgroup_Size_Y",
                "Workgroup_Size_Z",
            ],
        ];
        for axes in sizes
            .iter()
            .filter(|axes| table.has(axes[1]) || table.has(axes[2]))
        {
            axes.iter()
                .try_for_each(|axis| table.required(axis).map(drop))?;
        }
        let properties = [
            "Stream_Id",
            "LDS_Block_Size|Group_Segment_Size|LDS_Per_Workgroup",
            "Scratch_Size|Private_Segment_Size|Scratch_Per_Workitem",
            "VGPR_Count|Arch_VGPR",
            "Accum_VGPR_Count|Accum_VGPR",
            "SGPR_Count|SGPR",
        ];
        Ok(Self {
            name: table.required("Kernel_Name")?,
            agent: table.required("Agent_Id|GPU_ID")?,
            queue: table.optional("Queue_Id"),
            id: table.optional("Dispatch_Id"),
            sizes: sizes.map(|axes| axes.map(|axis| table.optional(axis))),
            properties: properties.map(|names| table.optional(names)),
        })
    }

    fn work(
        &self,
        row: &Row,
        cause: Cause,
        span: Option<Span>,
        capture: &mut Capture,
    ) -> Result<Work> {
        let size = |[x, y, z]: [Option<Column>; 3]| -> Result<_> {
            let [y, z] = [row.known(y)?, row.known(z)?].map(|size| size.unwrap_or(1));
            Ok(row.known(x)?.map(|x| [x, y, z]))
        };
        let mut properties = [None; 6];
        for (value, &column) in properties.iter_mut().zip(&self.properties) {
            *value = row.known(column)?;
        }
        let [stream, shared, private, registers, accumulation, scalar] = properties;
        let name = capture.intern(row.name(self.name)?);
        let (device, queue) = (agent(row, self.agent)?, row.known(self.queue)?.unwrap_or(0));
        Ok(Work {
            shape: capture.events.shape(Shape {
                global_size: size(self.sizes[0])?,
                local_size: size(self.sizes[1])?,
                settings: Settings {
                    stream,
                    static_shared_bytes: shared,
                    local_bytes: private,
                    registers,
                    accumulation_registers: accumulation,
                    scalar_registers: scalar,
                    ..Settings::default()
                },
                ..Shape::new(CommandKind::Kernel, name, device.number(), queue)
            }),
            dispatch: row.known(self.id)?,
            cause,
            span,
            bytes: 0,
        })
    }
}

fn kernels(table: &Table, output: &mut Output) -> Result<Reader> {
    let (dispatches, span) = (Dispatches::of(table)?, span(table)?);
    // ROCm 6.2 writes neither the thread nor the dispatch's id.
    let tid = table.optional("Thread_Id");
    let [correlation, _] = ["Correlation_Id", "Queue_Id"].map(|name| table.wanted(name, output));
    let cause = cause(tid, correlation);
    Ok(Box::new(move |row, capture| {
        let work = dispatches.work(row, cause(row)?, Some(span(row)?), capture)?;
        capture.events.work.push(work);
        Ok(())
    }))
}

fn counters(table: &Table) -> Result<Reader> {
    let (name, value) = (
        table.required("Counter_Name")?,
        table.required("Counter_Value")?,
    );
    let (dispatches, id) = (Dispatches::of(table)?, table.required("Dispatch_Id")?);
    let is_timed = table.has("Start_Timestamp|End_Timestamp");
    let span = is_timed.then(|| span(table)).transpose()?;
    let cause = cause(
        table.optional("Thread_Id"),
        table.optional("Correlation_Id"),
    );
    let pid = table.optional("Process_Id");
    Ok(Box::new(move |row, capture| {
        let span = span.as_ref().map(|span| span(row)).transpose()?;
        let work = Work {
            dispatch: Some(row.whole(id)?),
            ..dispatches.work(row, cause(row)?, span, capture)?
        };
        let (counter, read) = (capture.intern(row.name(name)?), row.real(value)?);
        let measured = capture.measurement(row.known(pid)?.unwrap_or(0), work);
        // A counter that several passes collected is not to be added to itself.
        measured.values.entry(counter).or_insert(read);
        Ok(())
    }))
}

fn copies(table: &Table, output: &mut Output) -> Result<Reader> {
    let (direction, span) = (table.required("Direction")?, span(table)?);
    let (from, to) = (
        table.required("Source_Agent_Id")?,
        table.required("Destination_Agent_Id")?,
    );
    let cause = cause(None, table.wanted("Correlation_Id", output));
    Ok(Box::new(move |row, capture| {
        let direction = row.name(direction)?.to_ascii_uppercase();
        let shape = capture.copy(&direction, [agent(row, from)?, agent(row, to)?]);
        capture.events.work.push(Work {
            shape,
            dispatch: None,
            cause: cause(row)?,
            span: Some(span(row)?),
            bytes: 0,
        });
        Ok(())
    }))
}

fn calls(table: &Table, output: &mut Output) -> Result<Reader> {
    let (domain, name) = (table.required("Domain")?, table.required("Function")?);
    let (tid, span) = (table.required("Thread_Id")?, span(table)?);
    let cause = cause(Some(tid), table.wanted("Correlation_Id", output));
    Ok(Box::new(move |row, capture| {
        let domain = row.name(domain)?.to_ascii_uppercase();
        let name = match domain.starts_with("MARKER") {
            true => row.text(name),
            false => row.name(name)?,
        };
        capture.add_host_event(&domain, name, cause(row)?, span(row)?);
        Ok(())
    }))
}

fn samples(table: &Table, output: &mut Output) -> Result<Reader> {
    let (time, instruction) = (
        table.required("Sample_Timestamp")?,
        table.required("Instruction")?,
    );
    let dispatch = table.required("Dispatch_Id")?;
    let comment = table.wanted("Instruction_Comment", output);
    let stall = match table.has("Wave_Issued_Instruction|Stall_Reason|Instruction_Type") {
        true => Some((
            table.required("Wave_Issued_Instruction")?,
            table.required("Stall_Reason")?,
        )),
        false => None,
    };
    Ok(Box::new(move |row, capture| {
        let comment = comment.map_or("", |comment| row.text(comment));
        // Code that could not be decoded has its address where the source line would be.
        let is_undecoded = comment.starts_with("Unrecognized code object");
        let address = comment.rsplit(':').next().filter(|_| is_undecoded);
        let site = Site {
            address: address.and_then(|address| address.trim().parse().ok()),
            comment: capture.intern(if is_undecoded { "" } else { comment }),
            instruction: capture.intern(row.text(instruction).trim()),
        };
        let stall = match stall {
            Some((issued, reason)) => Some((row.whole::<u8>(issued)? != 0, row.name(reason)?)),
            None => None,
        };
        capture.add_sample(row.whole(dispatch)?, row.time(time)?, site, stall);
        Ok(())
    }))
}

fn agents(table: &Table) -> Result<Reader> {
    let (node, kind) = (
        table.required("Logical_Node_Id")?,
        table.required("Agent_Type")?,
    );
    let product = table.required("Product_Name")?;
    let properties = Agent::PROPERTIES.map(|(key, column)| (key, table.optional(column)));
    Ok(Box::new(move |row, capture| {
        let property =
            |&(key, column): &(&str, Option<Column>)| Some((key.into(), row.text(column?).into()));
        capture.agents.push(Agent {
            node: row.whole(node)?,
            is_gpu: row.text(kind).eq_ignore_ascii_case("GPU"),
            product: row.text(product).into(),
            properties: properties.iter().filter_map(property).collect(),
        });
        Ok(())
    }))
}
