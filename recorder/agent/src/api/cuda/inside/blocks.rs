//! `--blocks`: a count for each instruction of each launch. The analyzer folds them into blocks.

use std::collections::BTreeMap;

use gprec_cupti::{Context, Function, InstructionCounter, Profiler, Result};
use gprec_ring::blockmap::{Buffer, Instruction, KernelMap, Level};

use super::mode::Meter;
use super::{KernelLaunch, cubins};
use crate::core::thread::Thread;
use crate::services::blocks::{Counted, uncounted};

const NOT_PATCHED: &str = "CUPTI could not put counters into its code";

struct Blocks {
    counter: InstructionCounter<'static>,
    /// The maps that have been sent, keyed by their ids.
    maps: BTreeMap<u64, Counted>,
}

pub(super) fn open(
    profiler: &'static Profiler,
    context: Context,
    device: u32,
) -> Result<Option<Box<dyn Meter>>> {
    Ok(Some(Box::new(Blocks {
        counter: InstructionCounter::new(profiler, context, device)?,
        maps: BTreeMap::new(),
    })))
}

impl Meter for Blocks {
    fn begin(&mut self, _: &KernelLaunch, _: &Thread) -> Result<()> {
        self.counter.start()
    }

    fn end(&mut self, launch: &KernelLaunch, succeeded: bool, thread: &Thread) -> Result<()> {
        let mut executed = self.counter.stop()?;
        executed.retain(|_, counts| counts.values().any(|&[warps, _]| warps != 0));
        if succeeded && !executed.keys().any(|function| function.name == launch.name) {
            uncounted(Some(launch.kernel), launch.name, NOT_PATCHED, thread);
        }
        for (function, counts) in executed {
            self.send(launch, function, &counts, thread);
        }
        Ok(())
    }
}

impl Blocks {
    /// A device function that was compiled apart from its kernel has a map of its own.
    fn send(
        &mut self,
        launch: &KernelLaunch,
        function: Function,
        counts: &BTreeMap<u32, [u64; 2]>,
        thread: &Thread,
    ) {
        let instruction = |(&offset, site)| Instruction {
            offset,
            site,
            lanes_site: Some(site + 1),
            ..Instruction::default()
        };
        let kernel_id = (function.name == launch.name).then_some(launch.kernel);
        let map = KernelMap {
            kernel_id,
            name: function.name.clone(),
            level: Level::Sass,
            module: cubins::stored(function.cubin, thread),
            sites: 2 * counts.len() as u32,
            instructions: counts
                .keys()
                .zip((0..).step_by(2))
                .map(instruction)
                .collect(),
            ..KernelMap::default()
        };
        match Counted::new(map) {
            Ok(counted) => {
                let id = counted.map().id;
                let buffer = Buffer::new(id, 1, counts.values().flatten().copied().collect());
                let counted = self.maps.entry(id).or_insert(counted);
                counted.send(Some(launch.command), buffer, thread);
            }
            Err(reason) => uncounted(kernel_id, &function.name, &reason, thread),
        }
    }
}
