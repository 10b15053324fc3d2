//! The events of commands that have not been seen to end, and the harvest of their times.
//!
//! A launch only drops its event into a lock-free inbox. Whoever harvests next sorts the inbox by
//! queue, reads the finished events and releases them: the program's thread after a wait, when
//! the device is idle anyway, or the background thread. An event holds its queue and context
//! alive, so we also harvest before the program releases or counts those.

use std::collections::VecDeque;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_queue::ArrayQueue;
use gprec_ring::{Completion, Ending, Level};
use rustc_hash::FxHashMap;

use super::call::Call;
use super::queues::Queue;
use super::{blocks, driver};
use crate::harvester::lock_briefly;
use crate::overhead::as_overhead;
use crate::thread::Thread;

const INBOX_ENTRIES: usize = 1024;

/// After a wait for events, how many unfinished commands of an out-of-order queue to look past.
/// Looking at them all would make a wait for each in turn quadratic.
const LOOK_AHEAD: usize = 16;

/// Queues share lanes by their id, so that memory does not grow with the number of queues.
static LANES: [AtomicPtr<Lane>; 64] = [const { AtomicPtr::new(ptr::null_mut()) }; 64];

#[derive(Clone, Copy)]
pub(super) struct Pending {
    /// We hold one reference to it.
    pub(super) event: usize,
    pub(super) command: u64,
    /// The tick at which the enqueue call returned.
    pub(super) launched: u64,
}

/// What the program has just learnt of a queue's commands.
#[derive(Clone, Copy)]
pub(super) enum Wait<'a> {
    Nothing,
    /// `clFinish` began and returned at these ticks.
    Finish(u64, u64),
    /// These events had ended by this tick.
    Events(&'a [usize], u64),
}

impl Wait<'_> {
    /// The tick by which the command had ended, if this wait says so.
    fn saw(self, pending: &Pending) -> Option<u64> {
        match self {
            Self::Nothing => None,
            Self::Finish(start, end) => (pending.launched <= start).then_some(end),
            Self::Events(events, end) => {
                (events.len() <= LOOK_AHEAD && events.contains(&pending.event)).then_some(end)
            }
        }
    }
}

struct Lane {
    inbox: ArrayQueue<(Queue, Pending)>,
    /// What a full inbox held. No driver is called under this lock.
    overflow: Mutex<Vec<(Queue, Pending)>>,
    /// By queue id, oldest first. Whoever holds this lock is the lane's harvester.
    sorted: Mutex<FxHashMap<u32, (Queue, VecDeque<Pending>)>>,
}

fn existing(slot: &AtomicPtr<Lane>) -> Option<&'static Lane> {
    // SAFETY: the pointer is null or a lane that `new_lane` leaked.
    unsafe { slot.load(Acquire).as_ref() }
}

fn slot_of(queue: Queue) -> &'static AtomicPtr<Lane> {
    &LANES[queue.id() as usize % LANES.len()]
}

#[cold]
fn new_lane(slot: &AtomicPtr<Lane>) -> &'static Lane {
    let lane = Box::leak(Box::new(Lane {
        inbox: ArrayQueue::new(INBOX_ENTRIES),
        overflow: Mutex::default(),
        sorted: Mutex::default(),
    }));
    let _ = slot.compare_exchange(ptr::null_mut(), lane, AcqRel, Acquire);
    existing(slot).unwrap_or(lane)
}

#[inline]
pub(super) fn add(queue: Queue, pending: Pending) {
    let lane = existing(slot_of(queue)).unwrap_or_else(|| new_lane(slot_of(queue)));
    if let Err(entry) = lane.inbox.push((queue, pending)) {
        lane.gather().push(entry);
    }
}

impl Lane {
    /// Moves the inbox to the overflow list.
    fn gather(&self) -> MutexGuard<'_, Vec<(Queue, Pending)>> {
        let mut overflow = self.overflow.lock().unwrap_or_else(PoisonError::into_inner);
        overflow.extend(std::iter::from_fn(|| self.inbox.pop()).take(INBOX_ENTRIES));
        overflow
    }

    /// Harvests one queue, or all. Returns whether any of their commands are left.
    fn harvest(&self, only: Option<Queue>, wait: Wait, thread: &Thread) -> bool {
        // Releasing an event can run a callback of the program's, which can bring us here again.
        if thread.harvesting.replace(true) {
            return true;
        }
        let left = lock_briefly(&self.sorted).is_none_or(|mut sorted| {
            for (queue, pending) in self.gather().drain(..) {
                sorted
                    .entry(queue.id())
                    .or_insert((queue, VecDeque::new()))
                    .1
                    .push_back(pending);
            }
            match only {
                Some(queue) => sorted.get_mut(&queue.id()).is_some_and(|(_, commands)| {
                    harvest_commands(commands, queue, wait, thread);
                    !commands.is_empty()
                }),
                None => {
                    sorted.retain(|_, (queue, commands)| {
                        harvest_commands(commands, *queue, wait, thread);
                        !commands.is_empty()
                    });
                    !sorted.is_empty()
                }
            }
        });
        thread.harvesting.set(false);
        left
    }
}

fn harvest_commands(commands: &mut VecDeque<Pending>, queue: Queue, wait: Wait, thread: &Thread) {
    let look_ahead = match wait {
        _ if queue.in_order() => 0,
        Wait::Events(..) => LOOK_AHEAD,
        _ => usize::MAX,
    };
    let mut unfinished = Vec::new();
    while let Some(&pending) = commands.front() {
        match completion(&pending, wait, thread) {
            Some(completion) => {
                if thread.records(Level::Paused) {
                    thread.push(completion.words());
                }
                driver::release_event(pending.event);
            }
            None if unfinished.len() == look_ahead => break,
            None => unfinished.push(pending),
        }
        commands.pop_front();
    }
    unfinished
        .into_iter()
        .rev()
        .for_each(|pending| commands.push_front(pending));
}

/// `None` while the command has not ended.
#[inline]
fn completion(pending: &Pending, wait: Wait, thread: &Thread) -> Option<Completion> {
    let event = pending.event;
    let timestamps = || {
        let [end, start] = [driver::EVENT_END.of(event)?, driver::EVENT_START.of(event)?];
        let before = [driver::EVENT_QUEUED, driver::EVENT_SUBMITTED];
        let [queued, submitted] = before.map(|time| time.of(event).unwrap_or(0));
        Some(Ending::Timed([queued, submitted, start, end]))
    };
    // The status comes first: some drivers give timestamps for a command that has failed.
    let ending = match driver::EVENT_STATUS.of::<i32>(event) {
        Some(1..) => return None,
        Some(status @ ..0) => Ending::Failed(status),
        Some(0) | None => timestamps().unwrap_or(Ending::NoTimestamps),
    };
    let seen = wait.saw(pending).unwrap_or_else(|| thread.now());
    let has_failed = matches!(ending, Ending::Failed(_));
    if blocks::is_on() && !blocks::collect(pending.command, has_failed, thread) {
        return None;
    }
    Some(Completion {
        command: pending.command,
        seen,
        ending,
    })
}

/// Harvests on a thread of the program's, whose time that takes.
pub(super) fn harvest_after(queue: Queue, wait: Wait, thread: &Thread) -> bool {
    as_overhead(thread, || {
        super::counters::harvest(thread);
        existing(slot_of(queue)).is_some_and(|lane| lane.harvest(Some(queue), wait, thread))
    })
}

fn harvest_handle(handle: usize, wait: Wait) -> bool {
    let found = Queue::find(handle).zip(Thread::current());
    found.is_some_and(|(queue, thread)| harvest_after(queue, wait, thread))
}

pub(super) fn harvest_queue(handle: usize) -> bool {
    harvest_handle(handle, Wait::Nothing)
}

pub(crate) fn harvest_everything() {
    for lane in LANES.iter().filter_map(existing) {
        if let Some(thread) = Thread::current() {
            super::counters::harvest(thread);
            lane.harvest(None, Wait::Nothing, thread);
        }
    }
}

/// For a forked child, in which another thread may have held a lane's lock.
pub(crate) fn forget_commands() {
    blocks::forget_readbacks();
    LANES
        .iter()
        .for_each(|slot| slot.store(ptr::null_mut(), Relaxed));
}

pub(super) fn after_finish(call: &mut Call) {
    harvest_handle(
        call.arguments[0],
        Wait::Finish(call.record.start, call.record.end),
    );
}

pub(super) fn after_wait(call: &mut Call) {
    // SAFETY: the driver has read the list.
    let events = unsafe { call.array::<usize>(1, call.int(0) as usize) };
    // A wait that is not recorded has no times.
    let wait = call
        .thread
        .map_or(Wait::Nothing, |_| Wait::Events(events, call.record.end));
    let mut previous = 0;
    for queue in events
        .iter()
        .filter_map(|&event| driver::EVENT_QUEUE.of(event))
    {
        if std::mem::replace(&mut previous, queue) != queue {
            harvest_handle(queue, wait);
        }
    }
}

/// A release implies a flush, which some drivers do only when the last reference goes.
pub(super) fn before_queue_release(call: &mut Call) {
    if harvest_queue(call.arguments[0]) {
        driver::flush(call.arguments[0]);
    }
}

pub(super) fn before_context_release(_: &mut Call) {
    harvest_everything();
}

pub(super) fn before_context_query(call: &mut Call) {
    if call.int(1) == driver::CONTEXT_REFERENCES.1 {
        harvest_everything();
    }
}

pub(super) fn before_event_query(call: &mut Call) {
    if call.int(1) == driver::EVENT_REFERENCES.1 {
        driver::EVENT_QUEUE.of(call.arguments[0]).map(harvest_queue);
    }
}
