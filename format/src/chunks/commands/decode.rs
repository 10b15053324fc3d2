//! Undoes the differences in a chunk of commands, a block of rows at a time.

use multiversion::multiversion;

use super::{ClockMap, Command, Operation, Outcome, Stored, Ticks, UNSOUND, is_sound};
use crate::chunks::{PAST_THE_TABLE, Picked, access, check_names, check_row_times, own};
use crate::column::{BLOCK_ROWS, Block, Blocks, append, signed};
use crate::{Damage, Frame, Kind, Trace};

const COLUMNS: usize = 13;

impl Trace {
    /// As [`Trace::pick_calls`], for a chunk of commands.
    pub fn pick_commands<Row>(
        &self,
        frame: &Frame,
        pick: impl FnMut(Command) -> Row,
    ) -> Result<Picked<Operation, Row>, Damage> {
        self.decode(frame, Kind::COMMANDS, |archive| {
            Ok(decode(archive, frame, pick)?.0)
        })
    }
}

pub(super) fn decode<Row>(
    archive: &[u8],
    frame: &Frame,
    mut pick: impl FnMut(Command) -> Row,
) -> Result<(Picked<Operation, Row>, Vec<ClockMap>), String> {
    let (stored, count) = (access::<Stored>(archive)?, frame.rows as usize);
    let columns = [
        &stored.operation,
        &stored.clock,
        &stored.tid,
        &stored.outcome,
        &stored.correlation,
        &stored.launch,
        &stored.bytes,
        &stored.ticks[0],
        &stored.ticks[1],
        &stored.ticks[2],
        &stored.ticks[3],
        &stored.start_correction,
        &stored.duration_correction,
    ];
    let mut blocks = Blocks::new(columns, count)?;
    let operations: Vec<Operation> = own(&stored.operations)?;
    let clocks: Vec<ClockMap> = own(&stored.clocks)?;
    check_names(operations.iter().map(|operation| &operation.name))?;
    stored.operation.check_narrow(count)?;
    stored.tid.check_narrow(count)?;
    (stored.operation).check_below(count, operations.len(), PAST_THE_TABLE)?;
    (stored.clock).check_below(count, clocks.len(), "a command has no clock")?;
    (stored.outcome).check_below(
        count,
        Outcome::ALL.len(),
        "a command has an unknown outcome",
    )?;

    let watched = Vec::from_iter(operations.iter().map(Operation::is_watched));
    let mut rows = Vec::with_capacity(count);
    let mut correlation = stored.first_correlation.to_native();
    let mut times = Times::new(frame.start_ns, stored.chained);
    while let Some((block, count)) = blocks.next_padded() {
        restore(&mut times, block, count, &clocks);
        let [
            operation,
            clock,
            tid,
            outcome,
            to_correlation,
            _,
            bytes,
            _,
            _,
            _,
            to_end,
            ..,
        ] = block;
        append(&mut rows, count, |row| {
            correlation = correlation.wrapping_add(signed(to_correlation[row]));
            pick(Command {
                operation: operation[row] as u32,
                clock: clock[row] as u32,
                tid: tid[row] as u32,
                outcome: match Outcome::ALL[outcome[row] as usize] {
                    Outcome::NoTimestamps if watched[operation[row] as usize] => Outcome::Watched,
                    stored => stored,
                },
                correlation,
                launch_ns: times.launch_ns[row],
                start_ns: times.start_ns[row],
                duration_ns: times.duration_ns[row],
                bytes: bytes[row],
                ticks: Ticks {
                    queued: times.queued[row],
                    submitted: times.submitted[row],
                    start: times.start[row],
                    end: times.start[row].wrapping_add(to_end[row]),
                },
            })
        });
    }
    if !times.is_sound {
        return Err(UNSOUND.into());
    }
    check_row_times(frame, times.range)?;
    let picked = Picked {
        process: own(&stored.process)?,
        entries: operations,
        rows,
    };
    Ok((picked, clocks))
}

/// The times of one block, and what the blocks so far have shown.
#[repr(C, align(64))]
struct Times {
    launch_ns: Block,
    start_ns: Block,
    duration_ns: Block,
    queued: Block,
    submitted: Block,
    start: Block,
    chained: bool,
    last_launch_ns: u64,
    last_end: u64,
    range: (u64, u64),
    is_sound: bool,
}

impl Times {
    fn new(start_ns: u64, chained: bool) -> Self {
        Self {
            launch_ns: [0; BLOCK_ROWS],
            start_ns: [0; BLOCK_ROWS],
            duration_ns: [0; BLOCK_ROWS],
            queued: [0; BLOCK_ROWS],
            submitted: [0; BLOCK_ROWS],
            start: [0; BLOCK_ROWS],
            chained,
            last_launch_ns: start_ns,
            last_end: 0,
            range: (u64::MAX, 0),
            is_sound: true,
        }
    }
}

/// Each step is a loop of its own, so that all but the two running sums vectorise.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
#[allow(clippy::needless_range_loop)]
fn restore(times: &mut Times, block: &[Block; COLUMNS], count: usize, clocks: &[ClockMap]) {
    let [_, clock, _, outcome, _, to_launch, _, rest @ ..] = block;
    let [
        to_queued,
        to_submitted,
        to_start,
        to_end,
        start_correction,
        duration_correction,
    ] = rest;
    let count = count.min(BLOCK_ROWS);

    let (mut launch_ns, mut end, chained) = (times.last_launch_ns, times.last_end, times.chained);
    for row in 0..count {
        times.launch_ns[row] = signed(to_launch[row]);
        times.submitted[row] = signed(to_submitted[row]);
        times.start[row] = signed(to_start[row]);
    }
    for time in &mut times.launch_ns[..count] {
        launch_ns = launch_ns.wrapping_add(*time);
        *time = launch_ns;
    }
    let map_of = |row: usize| &clocks[clock[row] as usize];
    let others = clock[..count]
        .iter()
        .fold(0, |bits, other| bits | (other ^ clock[0]));
    let only_map = (others == 0).then(|| map_of(0));
    if let Some(map) = only_map {
        map.all_to_device(&times.launch_ns[..count], &mut times.queued);
    } else {
        for row in 0..count {
            times.queued[row] = map_of(row).to_device(times.launch_ns[row]);
        }
    }
    for row in 0..count {
        times.queued[row] = times.queued[row].wrapping_add(signed(to_queued[row]));
    }
    let mut follow = |chained: bool| {
        for row in 0..count {
            let queued = times.queued[row];
            let base = if chained { queued.max(end) } else { queued };
            times.submitted[row] = base.wrapping_add(times.submitted[row]);
            let ready = end.max(queued.max(times.submitted[row]));
            times.start[row] = ready.wrapping_add(times.start[row]);
            end = times.start[row].wrapping_add(to_end[row]);
        }
    };
    // As a constant, it shortens what each row waits for from the one before.
    if chained {
        follow(true)
    } else {
        follow(false)
    }
    if let Some(map) = only_map {
        map.all_to_host(&times.start[..count], &mut times.start_ns);
        map.all_durations_ns(&to_end[..count], &mut times.duration_ns);
    } else {
        for row in 0..count {
            times.start_ns[row] = map_of(row).to_host(times.start[row]);
            times.duration_ns[row] = map_of(row).duration_ns(to_end[row]);
        }
    }

    let (mut earliest, mut latest) = times.range;
    let mut faults = 0;
    for row in 0..count {
        let (launch_ns, is_timed) = (times.launch_ns[row], outcome[row] == Outcome::Timed as u64);
        let (start_ns, duration_ns) = (times.start_ns[row], times.duration_ns[row]);
        let (start_ns, duration_ns) = if is_timed {
            (start_ns, duration_ns)
        } else {
            (launch_ns, 0)
        };
        let start_ns = start_ns.wrapping_add(signed(start_correction[row]));
        let duration_ns = duration_ns.wrapping_add(signed(duration_correction[row]));
        (times.start_ns[row], times.duration_ns[row]) = (start_ns, duration_ns);
        faults |= u64::from(!is_sound(is_timed, launch_ns, start_ns, duration_ns));
        earliest = earliest.min(launch_ns);
        latest = latest.max(start_ns.saturating_add(duration_ns));
    }
    (times.last_launch_ns, times.last_end, times.range) = (launch_ns, end, (earliest, latest));
    times.is_sound &= faults == 0;
}
