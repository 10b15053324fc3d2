//! The output of pti-gpu's `instcount`: how often each instruction of an Intel kernel ran. It is
//! written to standard error, so the program's own lines may lie around it and within it.

mod json;
mod text;

use std::collections::BTreeSet;

use anyhow::{Context, Error, Result, ensure};
use gprec_format::blockmap::{Buffer, File, Instruction, KernelMap, Level, Uncounted};
use gprec_format::{BlockCounts, BlockMap, CallsKept, Invocation, ProcessId};

use crate::output::Output;
use crate::source::{SEARCHED_BYTES, Source, decode, shortened};

const MAX_FILE_BYTES: u64 = 2 << 30;

/// One kernel, as either form describes it.
#[derive(Default)]
struct Kernel {
    name: String,
    /// The instructions, whose sites are not yet set.
    instructions: Vec<Instruction>,
    files: Vec<File>,
    has_lanes: bool,
    /// Whether its counts were given as means over the launches.
    averaged: bool,
    runs: Vec<Run>,
}

/// One launch, or the sum of several.
struct Run {
    launch: Option<u64>,
    launches: u64,
    /// For each tile, a tally for each of the kernel's instructions.
    tiles: Vec<Vec<Tally>>,
}

#[derive(Clone, Copy)]
struct Tally {
    executions: u64,
    lanes: u64,
}

pub(crate) fn recognises(source: &Source) -> Result<bool> {
    let bytes = source.first(SEARCHED_BYTES)?;
    let content = decode(&bytes);
    Ok(json::start(&content).is_some() || text::has_header(&content))
}

pub(crate) fn import(sources: &[&Source], output: &mut Output) -> Result<String> {
    output.run.calls_kept = CallsKept::None;
    let mut maps = BTreeSet::new();
    for source in sources {
        let bytes = source.read(MAX_FILE_BYTES)?;
        let content = decode(&bytes);
        let kernels = match json::start(&content) {
            Some(start) => json::parse(&content, start),
            None => text::parse(&content, &mut |message| {
                output.report("listing-cut", true, || format!("{source}: {message}"));
            }),
        };
        let kernels = kernels.with_context(|| source.to_string())?;
        ensure!(
            !kernels.is_empty(),
            "{source} holds no kernel's counts; instcount writes them to standard error, so save \
             them with `2> FILE`"
        );
        for kernel in kernels {
            let name = shortened(&kernel.name);
            write(kernel, &mut maps, output).with_context(|| format!("{source}: kernel {name}"))?;
        }
    }
    let plural = if maps.len() == 1 { "" } else { "s" };
    Ok(format!(
        "the counts of {} kernel{plural}; see them with `ganalyze blocks`",
        maps.len()
    ))
}

fn write(kernel: Kernel, written: &mut BTreeSet<u64>, output: &mut Output) -> Result<()> {
    if kernel.runs.is_empty() || kernel.instructions.is_empty() {
        let uncounted = Uncounted {
            name: kernel.name,
            kernel_id: None,
            reason: "instcount collected none of its launches; run it again with no filter".into(),
        };
        return output.write(&BlockMap::Uncounted(uncounted.bounded()));
    }
    let sites_each = 1 + u32::from(kernel.has_lanes);
    let mut map = KernelMap {
        name: kernel.name,
        level: Level::Gen,
        files: kernel.files,
        instructions: kernel.instructions,
        ..KernelMap::default()
    };
    for instruction in &mut map.instructions {
        instruction.site = map.sites;
        instruction.lanes_site = kernel.has_lanes.then_some(map.sites + 1);
        map.sites += sites_each;
    }
    let averaged = (KernelMap::AVERAGED.into(), "1".into());
    map.properties.extend(kernel.averaged.then_some(averaged));
    let mut map = map.finish().map_err(Error::msg)?;
    // Only its code tells a kernel from another of the same name.
    map.kernel_id = Some(map.id);

    let mut rows = Vec::new();
    for run in kernel.runs {
        let mut counts = Vec::new();
        for index in 0..map.instructions.len() {
            let tallies = || run.tiles.iter().map(|tile| tile[index]);
            counts.extend(tallies().map(|tally| tally.executions));
            counts.extend(
                tallies()
                    .map(|tally| tally.lanes)
                    .filter(|_| kernel.has_lanes),
            );
        }
        let buffer = Buffer {
            launch: run.launch,
            launches: run.launches,
            tiles: run.tiles.len() as u32,
            ..Buffer::new(map.id, 1, counts)
        };
        buffer.validate().map_err(Error::msg)?;
        rows.push(Invocation {
            correlation: None,
            launch_ns: None,
            buffer,
        });
    }
    if written.insert(map.id) {
        output.write(&BlockMap::Counted(map.into()))?;
    }
    let chunks = BlockCounts::pack(ProcessId(0), rows);
    chunks.iter().try_for_each(|chunk| output.write(chunk))
}

/// Returns `None` where instcount had no assembly.
fn assembly(text: &str) -> Option<String> {
    let text = text.trim_end();
    (!matches!(text.trim_start(), "" | "no assembly")).then(|| text.into())
}
