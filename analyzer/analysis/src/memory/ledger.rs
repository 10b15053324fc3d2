//! Replays a trace's memory events: pairs each free with its allocation, and keeps the level.

use std::sync::Arc;

use gprec_format::tables::{MemoryChange, MemoryEvent, Row};
use gprec_format::{DeviceId, Kind, ProcessId};
use rustc_hash::FxHashMap;

use crate::base::Window;
use crate::input::Input;

/// A process, and one of its devices. A context of several devices has none.
pub type Owner = (ProcessId, Option<DeviceId>);

/// An allocation, or one that failed.
#[derive(Clone, Debug)]
pub struct Block {
    pub owner: Owner,
    pub kind: Arc<str>,
    pub address: Option<u64>,
    /// This is 0 for a failure whose size is not known.
    pub bytes: u64,
    /// When it was asked for, on the common time base, and at which of its process's stacks. Neither
    /// is known of a tensor that is older than an imported profile.
    pub time_ns: Option<u64>,
    pub stack: Option<u32>,
}

/// What an owner has at some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    /// What it has from the driver.
    pub held_bytes: u64,
    /// The part of that which a framework has handed out to tensors, where that is known.
    pub allocated_bytes: Option<u64>,
}

impl Level {
    /// Returns the figure that the blocks of the trace are parts of.
    pub fn used_bytes(self) -> u64 {
        self.allocated_bytes.unwrap_or(self.held_bytes)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Allocated,
    /// When it was freed, and at which stack. Neither is known if the free itself was lost.
    Freed(Option<u64>, Option<u32>),
    Failed,
}

pub struct Change<'a> {
    /// When the level changes, on the common time base. What took place while recording was off
    /// changes it when recording begins again.
    pub time_ns: u64,
    pub action: Action,
    pub block: &'a Block,
    /// The level after the change.
    pub level: Level,
}

pub fn exists(input: &Input) -> bool {
    input.has(Kind::of_table(MemoryEvent::TABLE))
}

/// Whether a process had ended by this time, and so had given all of its memory back.
pub fn has_ended(input: &Input, process: ProcessId, time_ns: u64) -> bool {
    let end_ns = (input.directory.processes.get(&process)).and_then(|entry| entry.end_ns);
    end_ns.is_some_and(|end_ns| input.common(end_ns) < time_ns)
}

/// Hands on every change from the start of the trace until `end_ns`, each process's in order, and
/// returns the blocks that are held then.
pub fn replay(input: &Input, end_ns: u64, mut take: impl FnMut(Change)) -> Vec<Block> {
    let mut live = FxHashMap::<(Owner, Arc<str>, Option<u64>), Block>::default();
    let mut sums = FxHashMap::<Owner, u64>::default();
    let window = Window {
        start_ns: 0,
        end_ns,
    };
    for (process, row) in input.rows::<MemoryEvent>(window) {
        let Some(process) = process else { continue };
        let true_ns = input.common(row.time_ns.saturating_sub(row.earlier_ns.unwrap_or(0)));
        let block = Block {
            owner: (process, row.device.map(DeviceId)),
            kind: row.kind,
            address: row.address,
            bytes: row.bytes.unwrap_or(0),
            time_ns: Some(true_ns),
            stack: row.stack,
        };
        let key = (block.owner, block.kind.clone(), block.address);
        let sum = sums.entry(block.owner).or_default();
        let mut change = |action: Action, block: &Block| {
            *sum = match action {
                Action::Allocated => sum.saturating_add(block.bytes),
                Action::Freed(..) if block.time_ns.is_some() => sum.saturating_sub(block.bytes),
                Action::Freed(..) | Action::Failed => *sum,
            };
            let level = Level {
                held_bytes: row.reserved_bytes.unwrap_or(*sum),
                allocated_bytes: row.allocated_bytes,
            };
            take(Change {
                time_ns: input.common(row.time_ns),
                action,
                block,
                level,
            });
        };
        match row.event {
            MemoryChange::Allocate => {
                let is_repeat =
                    |known: &Block| row.earlier_ns.is_some() && known.time_ns == block.time_ns;
                if live.get(&key).is_some_and(is_repeat) {
                    continue;
                }
                if let Some(replaced) = live.remove(&key) {
                    change(Action::Freed(None, None), &replaced);
                }
                change(Action::Allocated, &block);
                live.insert(key, block);
            }
            MemoryChange::Free => {
                let freed = live.remove(&key).unwrap_or(Block {
                    time_ns: None,
                    stack: None,
                    ..block
                });
                change(Action::Freed(Some(true_ns), row.stack), &freed);
            }
            MemoryChange::Fail => change(Action::Failed, &block),
        }
    }
    let mut held = Vec::from_iter(live.into_values());
    held.sort_by_key(|block| (block.owner, block.time_ns, block.address));
    held
}
