//! What the file says of its machine and its processes: names, devices, ranks, and nsys's warnings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gprec_format::Api;
use rustc_hash::FxHashMap;

use super::{Processes, Session};
use crate::output::Output;
use crate::sink::{Capture, Gpu};

pub(super) const DIAGNOSTICS: &str = "DIAGNOSTIC_EVENT";

/// The number of `Warning` in `ENUM_DIAGNOSTIC_SEVERITY_LEVEL`, after which comes `Error`.
const WARNING: i64 = 2;

/// How nsys was started. Of the variables, only those that give a rank are ever used.
#[derive(Default)]
struct Launch {
    host: String,
    /// The program, and its arguments by their places.
    command_line: BTreeMap<Option<u32>, String>,
    variables: FxHashMap<String, String>,
}

pub(super) fn read(
    session: &Session,
    processes: &mut Processes,
    output: &mut Output,
) -> Result<()> {
    let database = session.database;
    database.rows("PROCESSES", ["globalPid?", "name?"], |[process, name]| {
        processes.known(process)?.0.program = name.text().map(Into::into);
        Some(())
    })?;
    database.rows(
        "ThreadNames",
        ["globalTid?", "nameId?"],
        |[thread, name]| {
            let ((capture, tid), name) = (processes.known(thread)?, session.string(name)?);
            capture.threads.entry(tid).or_insert(name.into());
            Some(())
        },
    )?;
    devices(session, processes)?;
    warnings(session, processes, output)?;

    let launch = Launch::read(session)?;
    (processes.0.values_mut()).for_each(|capture| capture.host.clone_from(&launch.host));
    database.rows("MPI_RANKS", ["globalTid?", "rank?"], |[thread, rank]| {
        processes.known(thread)?.0.rank = rank.count()?.try_into().ok();
        Some(())
    })?;
    let workers = processes
        .0
        .values_mut()
        .filter(|capture| !capture.work.is_empty());
    find_ranks(&mut Vec::from_iter(workers), &launch);
    if output.run.command_line.is_empty() {
        output
            .run
            .command_line
            .extend(launch.command_line.into_values());
    }
    Ok(())
}

impl Launch {
    fn read(session: &Session) -> Result<Self> {
        let (mut launch, columns) = (Self::default(), ["name?", "value?"]);
        session
            .database
            .rows("TARGET_INFO_SYSTEM_ENV", columns, |[name, value]| {
                match (&*name.text()?, value.text()?) {
                    ("Hostname", host) => launch.host = host.into(),
                    ("DeviceEnvironment", all) => all.split(';').for_each(|one| launch.set(one)),
                    _ => {}
                }
                Some(())
            })?;
        session
            .database
            .rows("META_DATA_CAPTURE", columns, |[name, value]| {
                let (name, value) = (name.text()?, value.text()?);
                match name.strip_prefix("PROCESS_0:")? {
                    "ENVIRONMENT_VARIABLE" => launch.set(&value),
                    "COMMAND" => _ = launch.command_line.insert(None, value.into()),
                    other => {
                        let place = other.strip_prefix("ARGUMENT_")?.parse().ok()?;
                        launch.command_line.insert(Some(place), value.into());
                    }
                }
                Some(())
            })?;
        Ok(launch)
    }

    fn set(&mut self, assignment: &str) {
        let pair = assignment.split_once('=');
        (self.variables)
            .extend(pair.map(|(name, value)| (name.into(), value.trim_matches('"').into())));
    }
}

/// A launcher's variables give the rank of a process that is alone under its nsys. Several have their
/// ranks in the largest communicator that they share.
fn find_ranks(workers: &mut [&mut Capture], launch: &Launch) {
    if let [only] = workers
        && let Some((launcher, rank)) =
            gprec_launcher::find(|name| launch.variables.get(name).cloned())
    {
        let size = launcher
            .world_size
            .and_then(|name| launch.variables.get(name));
        (only.rank, only.world_size) = (
            only.rank.or(Some(rank)),
            size.and_then(|size| size.parse().ok()),
        );
    }
    let Some(first) = workers
        .first()
        .filter(|first| first.rank.is_none() && workers.len() > 1)
    else {
        return;
    };
    let members = |id: &u64| {
        let own = workers
            .iter()
            .map(|worker| worker.collectives.groups.get(id)?.0.member);
        let members = own.collect::<Option<Vec<u32>>>()?;
        (BTreeSet::from_iter(&members).len() == members.len()).then_some(members)
    };
    let groups = first.collectives.groups.iter();
    let largest = groups
        .filter_map(|(id, (group, _))| Some((group.size, members(id)?)))
        .max();
    for (worker, member) in workers
        .iter_mut()
        .zip(largest.into_iter().flat_map(|group| group.1))
    {
        worker.rank = Some(member);
    }
}

/// An event has its process's number for the device, which `CUDA_VISIBLE_DEVICES` can change.
#[rustfmt::skip]
fn devices(session: &Session, processes: &mut Processes) -> Result<()> {
    let (mut numbers, mut gpus) = (FxHashMap::default(), FxHashMap::default());
    session.database.rows("TARGET_INFO_CUDA_DEVICE", ["pid?", "cudaId?", "gpuId?"], |[pid, own, gpu]| {
        numbers.insert((pid.id()?, own.id()?), gpu.id()?);
        Some(())
    })?;
    let columns = ["id?", "name?", "computeMajor?", "computeMinor?", "smCount?", "totalMemory?"];
    session.database.rows("TARGET_INFO_GPU", columns, |[id, name, major, minor, units, memory]| {
        let capability = major.count().zip(minor.count());
        let properties = [
            ("compute_capability", capability.map(|(major, minor)| format!("{major}.{minor}"))),
            ("compute_units", units.count().map(|units| units.to_string())),
            ("memory_bytes", memory.count().map(|bytes| bytes.to_string())),
        ];
        let properties = properties.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        gpus.insert(id.id()?, (name.text()?.into_owned(), Vec::from_iter(properties)));
        Some(())
    })?;
    for (process, capture) in &mut processes.0 {
        capture.describe_devices(|shape| {
            let id = numbers.get(&(process >> 24 & 0xff_ffff, shape.device));
            let mut gpu = Gpu::numbered(Api::Cuda, shape.device);
            if let Some((name, properties)) = gpus.get(id.unwrap_or(&shape.device)) {
                gpu.name.clone_from(name);
                gpu.properties.extend_from_slice(properties);
            }
            gpu.identity = id.map(u64::to_string);
            gpu
        });
    }
    Ok(())
}

/// Passes on what nsys says of events that it lost. It doubts those of every helper process that is
/// killed, so a doubt counts only for one that used a device, and is no proof of a loss.
fn warnings(session: &Session, processes: &mut Processes, output: &mut Output) -> Result<()> {
    let columns = ["severity?", "text?", "globalPid?"];
    let read = session
        .database
        .rows(DIAGNOSTICS, columns, |[severity, text, process]| {
            let (text, (capture, _)) = (text.text()?, processes.known(process)?);
            let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
            let is_loss = says(&["dropped", "were lost", "incomplete"]);
            if [WARNING, WARNING + 1].contains(&severity.integer()?)
                && !capture.work.is_empty()
                && says(&["CUDA", "CUPTI"])
                && (is_loss || says(&["Not all"]))
            {
                output.report("tool-warning", is_loss, || {
                    format!(
                        "{}: nsys says: {:.300}",
                        session.database.source,
                        text.trim()
                    )
                });
            }
            Some(())
        });
    read.map(drop)
}
