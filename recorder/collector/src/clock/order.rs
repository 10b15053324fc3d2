//! Keeps the order that the device gave the commands of each queue.
//!
//! If the device's clock says that one command had ended when the next one started, the trace must
//! say so too. A line from one clock to the other does not ensure that, for three reasons. The
//! line changes a little from chunk to chunk. A command that it puts outside its bounds has to be
//! moved. And a duration is in the device's nanoseconds, which are too long if its clock is fast.
//!
//! So each queue's commands get two passes. The first runs backwards, and finds the latest start
//! that leaves room for each command and all those behind it. The second runs forwards, and starts
//! each command as near to the line as its launch, its predecessor and that latest start allow.
//!
//! A duration is cut only when moving is not enough: a fast clock's commands that run back to
//! back would otherwise run further and further ahead of the host. Commands that overlap by the
//! device's own clock, as CUDA's programmatic launches do, are left to overlap.

use gprec_format::{ClockMap, Command, Operation, QueueId};
use rustc_hash::FxHashMap;

use super::MAX_DRIFT;
use crate::sink::CHUNK_ROWS;

/// How far commands may move away from the line, before the drift comes off their durations.
const MAX_SHIFT_NS: u64 = 10_000;

/// A timed row, whose start is so far only what its clock map gives.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(super) row: usize,
    /// Ticks can be compared only within an epoch. Their wraps have been undone.
    pub(super) epoch: u32,
    pub(super) start_tick: i64,
    pub(super) end_tick: i64,
    /// The command had ended by this time.
    pub(super) deadline_ns: u64,
}

impl Placement {
    /// For a command that a vendor's tracer has timed, on a clock that never wraps. Nobody saw it
    /// end.
    pub(crate) fn traced(row: usize, command: &Command) -> Self {
        Self {
            row,
            epoch: 0,
            start_tick: command.ticks.start as i64,
            end_tick: command.ticks.end as i64,
            deadline_ns: u64::MAX,
        }
    }
}

/// A command that has its final place.
#[derive(Clone, Copy)]
struct Placed {
    start_tick: i64,
    end_tick: i64,
    start_ns: u64,
    end_ns: u64,
}

/// A queue's latest commands, by their starts. The last one would be enough if commands came in
/// order, but two threads may collect a queue's times, and each has its own ring.
#[derive(Default)]
struct History {
    epoch: u32,
    commands: Vec<Placed>,
}

#[derive(Default)]
pub(crate) struct QueueOrder {
    histories: FxHashMap<QueueId, History>,
    /// The queues that had commands in the last chunk, in order. The others keep only one.
    active: Vec<QueueId>,
}

impl QueueOrder {
    /// Gives each of these rows its final start and duration.
    pub(crate) fn enforce(
        &mut self,
        placements: &mut [Placement],
        rows: &mut [Command],
        operations: &[Operation],
        maps: &[ClockMap],
    ) {
        let queue_of = |placement: &Placement, rows: &[Command]| {
            operations[rows[placement.row].operation as usize].queue
        };
        placements.sort_by_key(|placement| {
            let ticks = (placement.start_tick, placement.end_tick);
            (queue_of(placement, rows), placement.epoch, ticks)
        });
        let (mut rest, mut active) = (placements, Vec::new());
        while let Some(first) = rest.first() {
            let (queue, epoch) = (queue_of(first, rows), first.epoch);
            let count = rest
                .partition_point(|other| (queue_of(other, rows), other.epoch) == (queue, epoch));
            let history = self.histories.entry(queue).or_default();
            if std::mem::replace(&mut history.epoch, epoch) != epoch {
                history.commands.clear();
            }
            history.place(&rest[..count], rows, maps);
            rest = &mut rest[count..];
            active.push(queue);
        }
        for queue in std::mem::replace(&mut self.active, active) {
            if self.active.binary_search(&queue).is_err()
                && let Some(history) = self.histories.get_mut(&queue)
            {
                history.commands = history.commands.pop().into_iter().collect();
            }
        }
    }
}

impl History {
    /// The times between which a command must lie, by its own bounds and by earlier chunks.
    #[inline]
    fn room(&self, placement: &Placement, launch_ns: u64) -> (u64, u64) {
        let is_earlier = |placed: &Placed| placed.start_tick <= placement.start_tick;
        let (earlier, later) = self.commands.split_at(match self.commands.last() {
            Some(last) if !is_earlier(last) => self.commands.partition_point(is_earlier),
            _ => self.commands.len(),
        });
        let before = (earlier.last()).filter(|before| before.end_tick <= placement.start_tick);
        // A successor that began before this launch shows that the clock has been set back.
        let after = (later.first())
            .filter(|after| after.start_tick >= placement.end_tick && after.start_ns >= launch_ns);
        (
            launch_ns.max(before.map_or(0, |before| before.end_ns)),
            (placement.deadline_ns).min(after.map_or(u64::MAX, |after| after.start_ns)),
        )
    }

    /// Places commands of this queue and epoch, which are sorted by their starts.
    fn place(&mut self, placements: &[Placement], rows: &mut [Command], maps: &[ClockMap]) {
        let mut latest_times = vec![(0, 0); placements.len()];
        let (mut next_start_tick, mut next_start_ns) = (i64::MAX, u64::MAX);
        for (placement, latest) in placements.iter().zip(&mut latest_times).rev() {
            let row = &rows[placement.row];
            let (_, mut end_ns) = self.room(placement, row.launch_ns);
            if placement.end_tick <= next_start_tick {
                end_ns = end_ns.min(next_start_ns);
            }
            let start_ns = end_ns.saturating_sub(row.duration_ns);
            let start_ns =
                start_ns + drift_to_cut(row, maps, row.start_ns.saturating_sub(start_ns));
            *latest = (start_ns, end_ns);
            (next_start_tick, next_start_ns) = (placement.start_tick, start_ns);
        }

        let mut placed: Vec<Placed> = Vec::with_capacity(placements.len() + 1);
        for (placement, (latest_start_ns, latest_end_ns)) in placements.iter().zip(latest_times) {
            let row = &mut rows[placement.row];
            let (mut earliest_ns, deadline_ns) = self.room(placement, row.launch_ns);
            if let Some(before) = placed.last()
                && before.end_tick <= placement.start_tick
            {
                earliest_ns = earliest_ns.max(before.end_ns);
            }
            let on_line_ns = row.start_ns;
            row.start_ns = on_line_ns.min(latest_start_ns).max(earliest_ns);
            row.duration_ns -= drift_to_cut(row, maps, row.start_ns.saturating_sub(on_line_ns));
            if row.end_ns() > latest_end_ns {
                // The commands ahead of a deadline share the cut, so that the last does not take all.
                let share_ns = (row.duration_ns as f64 * MAX_DRIFT).ceil() as u64;
                row.duration_ns -= (row.end_ns() - latest_end_ns).min(share_ns);
                row.duration_ns = (row.duration_ns).min(deadline_ns.saturating_sub(row.start_ns));
            }
            placed.push(Placed {
                start_tick: placement.start_tick,
                end_tick: placement.end_tick,
                start_ns: row.start_ns,
                end_ns: row.end_ns(),
            });
        }

        let is_earlier = |old: &Placed| old.start_tick <= placed[0].start_tick;
        let forgotten = (self.commands.partition_point(is_earlier).saturating_sub(1))
            .max(self.commands.len().saturating_sub(CHUNK_ROWS));
        self.commands.drain(..forgotten);
        self.commands.append(&mut placed);
        self.commands.sort_by_key(|placed| placed.start_tick);
    }
}

/// How much to cut from a command that has to move `shift_ns` away from its line. That is never
/// more than a fast clock has added to its duration.
#[inline]
fn drift_to_cut(row: &Command, maps: &[ClockMap], shift_ns: u64) -> u64 {
    if shift_ns <= MAX_SHIFT_NS {
        return 0;
    }
    let map = &maps[row.clock as usize];
    let gain = (1.0 - map.host_ns_per_tick / map.tick_ns).min(MAX_DRIFT);
    (shift_ns - MAX_SHIFT_NS).min((row.duration_ns as f64 * gain).ceil() as u64)
}
