//! rocpd, the SQLite database that rocprofv3 writes by default from ROCm 7.0.
//!
//! The names of one process's tables all end in its UUID, and a database that was merged has a set
//! for each. In version 3 an event's row has its times, its thread and its queue. In version 4 it has
//! ids of `rocpd_timestamp` and of `rocpd_track` instead. A kernel and its call have the same
//! `stack_id` in `rocpd_event`, whose `correlation_id` is one that the program chose.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use gprec_format::CommandKind;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::capture::{Agent, AgentId, Capture};
use crate::database::{Cell, Database, size};
use crate::output::{LeftOut, Output};
use crate::sink::{Cause, Settings, Shape, Span, Work};

const PROCESSES: &str = "rocpd_info_process";

/// The tables of events that are not read.
const OTHERS: [&str; 4] = [
    "rocpd_memory_allocate",
    "rocpd_gpu_pc_sample",
    "rocpd_hip_graph",
    "rocpd_spm",
];

fn endings<'d>(database: &'d Database) -> impl Iterator<Item = &'d str> {
    (database.tables()).filter_map(|table| table.strip_prefix(PROCESSES))
}

pub(crate) fn recognises(database: &Database) -> bool {
    endings(database).next().is_some()
}

pub(super) fn read(
    database: &Database,
    captures: &mut Vec<Capture>,
    output: &mut Output,
) -> Result<Option<String>> {
    let (source, before, mut left_out) = (database.source, captures.len(), LeftOut::default());
    if !recognises(database) {
        bail!("{source} is a database, but not rocprofv3's: it lacks the table {PROCESSES}");
    }
    for ending in endings(database) {
        let tables = Tables::read(database, ending)?;
        let mut processes = tables.processes()?;
        tables.regions(&mut processes, output, &mut left_out)?;
        let dispatches = tables.kernels(&mut processes, output)?;
        tables.counters(&mut processes, &dispatches, &mut left_out)?;
        tables.copies(&mut processes, output)?;
        for table in OTHERS
            .into_iter()
            .filter(|table| database.has_table(&tables.name(table)))
        {
            left_out.add(table, false, database.count(&tables.name(table))?);
        }
        captures.extend(processes.into_values().filter(Capture::has_events));
    }
    output.leave_out(source, &left_out);
    Ok((captures.len() == before).then(|| {
        format!("{source} holds no events; give rocprofv3 an option such as --runtime-trace")
    }))
}

/// The processes, keyed by their ids in the database.
type Processes = BTreeMap<u64, Capture>;

/// Where an event happened. Each is an id of its own table.
#[derive(Clone, Copy, Default)]
struct Track {
    process: u64,
    thread: u64,
    agent: Option<u64>,
    queue: u64,
    stream: Option<u64>,
}

impl Track {
    fn of([process, thread, agent, queue, stream]: [Cell; 5]) -> Self {
        Self {
            process: process.id().unwrap_or(0),
            thread: thread.id().unwrap_or(0),
            agent: agent.id(),
            queue: queue.id().unwrap_or(0),
            stream: stream.id(),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Event {
    category: Option<u64>,
    correlation: u64,
}

/// One set of tables, and what their events refer to, keyed by id.
struct Tables<'a> {
    database: &'a Database<'a>,
    ending: &'a str,
    strings: FxHashMap<u64, String>,
    /// These three are empty before version 4.
    categories: FxHashMap<u64, String>,
    timestamps: FxHashMap<u64, u64>,
    tracks: FxHashMap<u64, Track>,
    events: FxHashMap<u64, Event>,
    /// The texts of ROCTx, keyed by their events.
    messages: FxHashMap<u64, String>,
    threads: FxHashMap<u64, u32>,
}

fn json(cell: Cell) -> Value {
    serde_json::from_slice(cell.bytes().unwrap_or_default()).unwrap_or_default()
}

impl<'a> Tables<'a> {
    fn name(&self, table: &str) -> String {
        format!("{table}{}", self.ending)
    }

    /// Reads a table by its ids, which are the first of `columns`.
    fn map<T, const N: usize>(
        (database, ending): (&Database, &str),
        table: &str,
        columns: [&str; N],
        mut value: impl FnMut([Cell; N]) -> Option<T>,
    ) -> Result<FxHashMap<u64, T>> {
        let mut map = FxHashMap::default();
        database.rows(&format!("{table}{ending}"), columns, |row| {
            map.insert(row[0].id()?, value(row)?);
            Some(())
        })?;
        Ok(map)
    }

    #[rustfmt::skip]
    fn read(database: &'a Database<'a>, ending: &'a str) -> Result<Self> {
        let (set, text) = ((database, ending), |[_, text]: [Cell; 2]| text.text().map(String::from));
        let mut messages = FxHashMap::default();
        let columns = ["id", "category_id?", "stack_id?", "extdata?"];
        let events = Self::map(set, "rocpd_event", columns, |[id, category, stack, extra]| {
            if extra.bytes().is_some_and(|bytes| bytes.len() > 2) {
                messages.extend(id.id().zip(json(extra)["message"].as_str().map(String::from)));
            }
            Some(Event { category: category.id(), correlation: stack.id().unwrap_or(0) })
        })?;
        let columns = ["id", "pid?", "tid?", "agent_id?", "queue_id?", "stream_id?"];
        Ok(Self {
            database,
            ending,
            strings: Self::map(set, "rocpd_string", ["id", "string"], text)?,
            categories: Self::map(set, "rocpd_info_category", ["id", "name"], text)?,
            timestamps: Self::map(set, "rocpd_timestamp", ["id", "value"], |[_, time]| time.id())?,
            tracks: Self::map(set, "rocpd_track", columns, |[_, place @ ..]| Some(Track::of(place)))?,
            events,
            messages,
            threads: Self::map(set, "rocpd_info_thread", ["id", "tid"], |[_, tid]| Some(tid.id()? as u32))?,
        })
    }

    fn string(&self, id: Cell) -> Option<&str> {
        self.strings.get(&id.id()?).map(String::as_str)
    }

    /// Returns a time that is given by itself, or else by its id.
    fn time(&self, time: Cell, id: Cell) -> Option<u64> {
        time.id()
            .or_else(|| self.timestamps.get(&id.id()?).copied())
    }

    fn span(&self, [start, end, start_id, end_id]: [Cell; 4]) -> Option<Span> {
        Some([self.time(start, start_id)?, self.time(end, end_id)?])
    }

    /// Returns a place that is given by itself, or else by its track.
    fn track(&self, id: Cell, own: [Cell; 5]) -> Option<Track> {
        match own[0].is_null() {
            true => self.tracks.get(&id.id()?).copied(),
            false => Some(Track::of(own)),
        }
    }

    fn event(&self, id: Cell) -> Event {
        id.id()
            .and_then(|id| self.events.get(&id))
            .copied()
            .unwrap_or_default()
    }

    fn cause(&self, track: Track, event: Cell) -> Cause {
        Cause {
            tid: self
                .threads
                .get(&track.thread)
                .copied()
                .unwrap_or(track.thread as u32),
            correlation: self.event(event).correlation,
        }
    }

    fn category(&self, event: Cell) -> &str {
        let names = if self.categories.is_empty() {
            &self.strings
        } else {
            &self.categories
        };
        let name = self.event(event).category.and_then(|id| names.get(&id));
        name.map_or("", String::as_str)
    }

    #[rustfmt::skip]
    fn processes(&self) -> Result<Processes> {
        let set = (self.database, self.ending);
        let hosts = Self::map(set, "rocpd_info_node", ["id", "hostname?"], |[_, name]| name.text().map(String::from))?;
        let columns = ["id", "type?", "product_name?", "extdata?"];
        let agents = Self::map(set, "rocpd_info_agent", columns, |[id, kind, product, extra]| {
            let extra = json(extra);
            Some(Agent {
                node: id.id()?,
                is_gpu: kind.text().is_none_or(|kind| kind != "CPU"),
                product: product.text().unwrap_or_default().into(),
                properties: Agent::properties(|key| extra.get(key)),
            })
        })?;
        let columns = ["id", "nid?", "pid", "init?", "fini?", "command?", "environment?"];
        let processes = Self::map(set, PROCESSES, columns, |[_, node, pid, start, end, command, environment]| {
            let mut capture = Capture { agents: agents.values().cloned().collect(), ..Capture::default() };
            let (own, variables) = (&mut capture.events, json(environment));
            own.host = node.id().and_then(|node| hosts.get(&node)).cloned().unwrap_or_default();
            own.pid = pid.count().and_then(|pid| pid.try_into().ok());
            own.lifetime = start.id().zip(end.id()).map(Span::from);
            own.command_line.extend(command.text().unwrap_or_default().split_whitespace().map(String::from));
            let variable = |name: &str| variables[name].as_str().map(String::from);
            if let Some((launcher, rank)) = gprec_launcher::find(variable) {
                own.rank = Some(rank);
                own.world_size = launcher.world_size.and_then(|name| variable(name)?.parse().ok());
            }
            Some(capture)
        })?;
        Ok(processes.into_iter().collect())
    }

    /// Reads calls and ranges. One that took no time, such as a mark, is a sample.
    #[rustfmt::skip]
    fn regions(&self, processes: &mut Processes, output: &mut Output, left_out: &mut LeftOut) -> Result<()> {
        let mut add = |track: Track, event: Cell, name: Option<&str>, span: Span| {
            let (category, message) = (self.category(event), event.id().and_then(|id| self.messages.get(&id)));
            let name = message.map(String::as_str).filter(|_| Capture::is_marker(category)).or(name);
            match name.filter(|_| span[0] < span[1] || Capture::is_marker(category) || span[0] > span[1]) {
                Some(name) if !category.starts_with("KFD") => {
                    let capture = processes.entry(track.process).or_default();
                    capture.add_host_event(category, name, self.cause(track, event), span);
                }
                _ => left_out.add(if category.is_empty() { "rocpd_sample" } else { category }, false, 1),
            }
        };
        let columns = [
            "start?", "end?", "start_id?", "end_id?", "track_id?", "pid?", "tid?", "agent_id?", "queue_id?", "stream_id?",
            "name_id", "event_id?",
        ];
        self.database.events((&self.name("rocpd_region"), false), columns, output, |row| {
            let [start, end, start_id, end_id, track, pid, tid, agent, queue, stream, name, event] = row;
            let track = self.track(track, [pid, tid, agent, queue, stream])?;
            add(track, event, Some(self.string(name)?), self.span([start, end, start_id, end_id])?);
            Some(())
        })?;
        let columns = ["timestamp?", "timestamp_id?", "track_id?", "event_id?"];
        self.database.events((&self.name("rocpd_sample"), false), columns, output, |[time, time_id, track, event]| {
            add(*self.tracks.get(&track.id()?)?, event, None, [self.time(time, time_id)?; 2]);
            Some(())
        })
    }

    /// Returns the process and the work of each dispatch, keyed by its event.
    #[rustfmt::skip]
    fn kernels(&self, processes: &mut Processes, output: &mut Output) -> Result<FxHashMap<u64, (u64, usize)>> {
        let columns = ["id", "display_name?", "kernel_name?", "arch_vgpr_count?", "accum_vgpr_count?", "sgpr_count?"];
        let symbols = Self::map((self.database, self.ending), "rocpd_info_kernel_symbol", columns, |row| {
            let [_, shown, symbol, vector, accumulation, scalar] = row;
            let name = shown.text().filter(|name| !name.is_empty()).or(symbol.text())?;
            let settings = Settings {
                registers: vector.count(),
                accumulation_registers: accumulation.count(),
                scalar_registers: scalar.count(),
                ..Settings::default()
            };
            Some((name.trim_end_matches(".kd").to_owned(), settings))
        })?;
        let columns = [
            "start?", "end?", "start_id?", "end_id?", "track_id?", "pid?", "tid?", "agent_id?", "queue_id?", "stream_id?",
            "kernel_id", "dispatch_id?", "event_id?", "group_segment_size?", "private_segment_size?",
            "grid_size_x?", "grid_size_y?", "grid_size_z?", "workgroup_size_x?", "workgroup_size_y?", "workgroup_size_z?",
        ];
        let mut dispatches = FxHashMap::default();
        self.database.events((&self.name("rocpd_kernel_dispatch"), true), columns, output, |row| {
            let [
                start, end, start_id, end_id, track, pid, tid, agent, queue, stream,
                kernel, dispatch, event, shared, private, grid_x, grid_y, grid_z, group_x, group_y, group_z,
            ] = row;
            let track = self.track(track, [pid, tid, agent, queue, stream])?;
            let (name, settings) = symbols.get(&kernel.id()?)?;
            let capture = &mut processes.entry(track.process).or_default().events;
            let (name, device) = (capture.texts.intern(name), AgentId::Node(track.agent?).number());
            let shape = capture.shape(Shape {
                global_size: size([grid_x, grid_y, grid_z]),
                local_size: size([group_x, group_y, group_z]),
                settings: Settings {
                    stream: track.stream,
                    static_shared_bytes: shared.count(),
                    local_bytes: private.count(),
                    ..*settings
                },
                ..Shape::new(CommandKind::Kernel, name, device, track.queue)
            });
            let span = self.span([start, end, start_id, end_id]);
            dispatches.extend(event.id().map(|event| (event, (track.process, capture.work.len()))));
            let cause = self.cause(track, event);
            capture.work.push(Work { shape, dispatch: dispatch.id(), cause, span, bytes: 0 });
            span.map(drop)
        })?;
        Ok(dispatches)
    }

    /// A counter has a row for each of its instances.
    fn counters(
        &self,
        processes: &mut Processes,
        dispatches: &FxHashMap<u64, (u64, usize)>,
        left_out: &mut LeftOut,
    ) -> Result<()> {
        let name = |[_, name]: [Cell; 2]| name.text().map(String::from);
        let names = Self::map(
            (self.database, self.ending),
            "rocpd_info_pmc",
            ["id", "name"],
            name,
        )?;
        let (table, columns) = (
            self.name("rocpd_pmc_event"),
            ["event_id", "pmc_id", "value"],
        );
        let others = self
            .database
            .rows(&table, columns, |[event, counter, value]| {
                let (process, work) = dispatches.get(&event.id()?)?;
                let (capture, value) = (processes.get_mut(process)?, value.real()?);
                let counter = capture.intern(names.get(&counter.id()?)?);
                let measured = capture.measurement(0, capture.events.work[*work]);
                *measured.values.entry(counter).or_default() += value;
                Some(())
            })?;
        left_out.add("rocpd_pmc_event", false, others);
        Ok(())
    }

    #[rustfmt::skip]
    fn copies(&self, processes: &mut Processes, output: &mut Output) -> Result<()> {
        let columns = [
            "start?", "end?", "start_id?", "end_id?", "track_id?", "pid?", "tid?", "agent_id?", "queue_id?", "stream_id?",
            "name_id", "event_id?", "src_agent_id?", "dst_agent_id?", "size?",
        ];
        self.database.events((&self.name("rocpd_memory_copy"), true), columns, output, |row| {
            let [start, end, start_id, end_id, track, pid, tid, agent, queue, stream, name, event, from, to, bytes] = row;
            let track = self.track(track, [pid, tid, agent, queue, stream])?;
            let agents = [from.id().or(to.id())?, to.id().or(from.id())?].map(AgentId::Node);
            let capture = processes.entry(track.process).or_default();
            let (shape, span) = (capture.copy(self.string(name)?, agents), self.span([start, end, start_id, end_id]));
            let (cause, bytes) = (self.cause(track, event), bytes.count().unwrap_or(0));
            capture.events.work.push(Work { shape, dispatch: None, cause, span, bytes });
            span.map(drop)
        })
    }
}
