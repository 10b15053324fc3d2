//! The calls that enqueue a command: each gets an event, whether or not the program wants one,
//! and is recorded with what it asks the device to do.

use gprec_ring::{Flags, Launch, Work, WorkKind};

use super::backlog::Pending;
use super::call::Call;
use super::pending::{self, Wait};
use super::queues::Queue;
use super::{driver, kernels, memory, waits};
use crate::thread::Thread;
use crate::{allocations, guard, harvester};

/// What an enqueue function does. The numbers are positions of arguments.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Moves(WorkKind, Size),
    /// A map that returns its address.
    Maps(Size),
    MapsAt(usize, Size),
    Unmaps(usize),
    /// A copy between two bare pointers.
    CopiesPointers,
    FreesPointers,
    /// A kernel over a range of work-items.
    Range,
    /// A kernel over a count of work-groups.
    Groups,
    Task,
    /// A command buffer.
    Batch,
}

#[derive(Clone, Copy)]
pub(super) enum Size {
    Unknown,
    Bytes(usize),
    /// Three extents, the first in bytes.
    Region(usize),
    /// An image, and three extents in its pixels.
    Pixels(usize, usize),
    /// A count, and a list of memory objects.
    Objects(usize, usize),
}

pub(super) fn enqueue(call: &mut Call, action: Action, blocks: bool) {
    let Some(thread) = call.thread else {
        return call.forward();
    };
    let is_kernel = matches!(action, Action::Range | Action::Task);
    let mut gpu_lock = is_kernel
        // SAFETY: the call launches a kernel, and is about to be forwarded.
        .then(|| unsafe { super::counters::before_launch(call, thread) })
        .flatten();
    let (position, mut own_event) = (call.event_position(), 0_usize);
    let is_ours = call.arguments[position] == 0;
    if is_ours {
        call.arguments[position] = &raw mut own_event as usize;
    }
    let counters = super::blocks::forward(call, action, thread);
    call.on_success(|call| {
        if matches!(action, Action::Range) {
            guard::inject_fault();
        }
        // SAFETY: the driver has just written the event there.
        let event = unsafe { call.array::<usize>(position, 1) }[0];
        let handle = match action {
            Action::Batch => driver::EVENT_QUEUE.of(event).unwrap_or(0),
            _ => call.arguments[0],
        };
        let (queue, mut work) = (
            Queue::announced(handle, thread),
            describe(call, action, thread),
        );
        let command = thread.new_command_id();
        if counters.is_some() {
            work.flags.0 |= Flags::INSTRUMENTED.0;
        }
        if let Some(gpu_lock) = &mut gpu_lock {
            // SAFETY: the driver has just returned this event.
            work.flags.0 |= unsafe { gpu_lock.launched(command, event) }.0;
        }
        // The launch is this call's record.
        call.thread = None;
        if !thread.push(
            Launch {
                call: call.record,
                command,
                queue: queue.id(),
                work,
            }
            .words(),
        ) {
            if is_ours {
                driver::release_event(event);
            }
            return;
        }
        if event != 0 && (is_ours || driver::retain_event(event)) {
            if let Some(counters) = counters {
                // SAFETY: these are the queue and the event of the launch, and we hold the event.
                unsafe { counters.read_after(handle, event, command, &work, thread) };
            }
            pending::add(
                queue,
                Pending {
                    event,
                    command,
                    launched: call.record.end,
                },
            );
            harvester::watch();
        }
        waits::note_wait_list(call, position - 2, handle);
        if blocks {
            pending::harvest_after(queue, Wait::Events(&[event], call.record.end), thread);
            pending::harvest_dependencies(thread);
        }
    });
}

fn describe(call: &Call, action: Action, thread: &Thread) -> Work {
    let map = |address, size: Size| {
        let work = Work::new(WorkKind::Map, size.bytes(call));
        memory::mapped(address, work.bytes);
        work
    };
    match action {
        Action::Moves(kind, size) => Work::new(kind, size.bytes(call)),
        Action::Maps(size) => map(call.returned, size),
        Action::MapsAt(address, size) => map(call.arguments[address], size),
        Action::Unmaps(address) => Work::new(
            WorkKind::OtherTransfer,
            memory::unmapped(call.arguments[address]),
        ),
        Action::CopiesPointers => {
            let [_, _, destination, source, bytes, ..] = call.arguments;
            Work::new(allocations::direction(destination, source), bytes as u64)
        }
        Action::FreesPointers => {
            // SAFETY: the driver has read the list.
            allocations::forget(unsafe { call.array(2, call.int(1) as usize) });
            Work::new(WorkKind::Marker, 0)
        }
        Action::Batch => Work::new(WorkKind::Batch, 0),
        Action::Range | Action::Groups | Action::Task => {
            let sizes = |position| extents(call, position, call.int(2) as usize);
            let (global_size, local_size) = match action {
                Action::Task => ([1; 3], [1; 3]),
                Action::Groups => {
                    let (groups, local) = (sizes(4), sizes(5));
                    (
                        std::array::from_fn(|axis| groups[axis].saturating_mul(local[axis])),
                        local,
                    )
                }
                _ => (sizes(4), sizes(5)),
            };
            let kernel = kernels::announced(call.arguments[1], thread);
            Work {
                kernel,
                global_size,
                local_size,
                ..Work::new(WorkKind::Kernel, 0)
            }
        }
    }
}

/// The extents at a pointer that the driver has accepted, padded with ones; zeros for null.
pub(super) fn extents(call: &Call, position: usize, dimensions: usize) -> [u64; 3] {
    // SAFETY: the driver has read that many.
    match unsafe { call.array::<u64>(position, dimensions.min(3)) } {
        [] => [0; 3],
        given => std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1)),
    }
}

impl Size {
    fn bytes(self, call: &Call) -> u64 {
        let volume = |region, unit| {
            extents(call, region, 3)
                .into_iter()
                .fold(unit, u64::saturating_mul)
        };
        match self {
            Self::Unknown => 0,
            Self::Bytes(size) => call.arguments[size] as u64,
            Self::Region(region) => volume(region, 1),
            Self::Pixels(image, region) => volume(
                region,
                driver::IMAGE_PIXEL_BYTES
                    .of(call.arguments[image])
                    .unwrap_or(0),
            ),
            Self::Objects(count, list) => {
                // SAFETY: the driver has read the list.
                let objects = unsafe { call.array::<usize>(list, call.int(count) as usize) };
                objects
                    .iter()
                    .filter_map(|&object| driver::MEMORY_BYTES.of::<u64>(object))
                    .sum()
            }
        }
    }
}
