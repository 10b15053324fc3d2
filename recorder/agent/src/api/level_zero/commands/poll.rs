//! Collects the times of commands that the program has not waited for: every 50 ms, and at exit.
//!
//! The events of in-order immediate lists are read with the state's lock released, and never on a
//! thread of the program's. A driver that did block on one would hold up only us.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::clock;
use super::resources::TimingEvent;
use super::state::{as_agent, lock_if_in_use};
use crate::core::backend::Pass;
use crate::core::guard::guard;
use crate::sys::threads::{sleep, without_signals};

/// The lock is released after this many commands.
const BATCH: usize = 256;

/// The exit goes on if one query has not returned after this long.
const QUERY_TIMEOUT: Duration = Duration::from_millis(250);

pub(in crate::api::level_zero) fn harvest(pass: Pass) {
    as_agent(|| {
        let queues = lock_if_in_use()?.pending.busy_queues();
        if pass == Pass::Last {
            let state = lock_if_in_use()?;
            let events = |&(queue, _): &(u32, _)| state.pending.blocking_events(queue, usize::MAX);
            let events = queues.iter().map(events).collect();
            drop(state);
            read_on_another_thread(events);
        }
        for (queue, _) in queues {
            loop {
                if pass == Pass::Periodic {
                    let events = lock_if_in_use()?.pending.blocking_events(queue, BATCH);
                    read_in_order(&events, &AtomicUsize::new(0));
                }
                if lock_if_in_use()?.pending.collect(queue, BATCH) < BATCH {
                    break;
                }
            }
        }
        if pass == Pass::Periodic {
            clock::read_all();
        }
        Some(())
    });
}

/// Reads the events of an in-order list up to the first that is not signalled, and counts them.
fn read_in_order(events: &[Arc<TimingEvent>], progress: &AtomicUsize) {
    for event in events {
        if event.read().is_none() {
            break;
        }
        progress.fetch_add(1, Relaxed);
    }
}

/// Reads each queue's events for the thread that is ending the process, which waits for as long as
/// the reading makes progress.
fn read_on_another_thread(queues: Vec<Vec<Arc<TimingEvent>>>) {
    if queues.iter().all(Vec::is_empty) {
        return;
    }
    let work = Arc::new((queues, AtomicUsize::new(0)));
    let read = |(queues, progress): &(Vec<Vec<_>>, AtomicUsize)| {
        queues
            .iter()
            .for_each(|events| read_in_order(events, progress));
    };
    let (shared, builder) = (
        work.clone(),
        std::thread::Builder::new().name("gprec-exit".into()),
    );
    let spawn = || builder.spawn(move || guard(|| as_agent(move || read(&shared))));
    let Ok(reader) = without_signals(spawn) else {
        return read(&work);
    };
    let (mut progress, mut last_progress) = (0, Instant::now());
    while !reader.is_finished() && last_progress.elapsed() < QUERY_TIMEOUT {
        sleep(Duration::from_micros(50));
        if std::mem::replace(&mut progress, work.1.load(Relaxed)) != progress {
            last_progress = Instant::now();
        }
    }
}
