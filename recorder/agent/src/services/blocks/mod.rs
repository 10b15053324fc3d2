//! Hands block counts to the collector, for every API and level.

mod gtpin;
mod rewritten;
mod stack;

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gprec_ring::Message;
use gprec_ring::blockmap::{Buffer, KernelMap, Uncounted};
pub(crate) use rewritten::{Counting, Invocation, Rewritten, build_failed};
pub(crate) use stack::with_stack;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use crate::core::cold::Cold;
use crate::core::thread::Thread;
use crate::services::selection;

static REWRITING: AtomicBool = AtomicBool::new(false);

/// Call ahead of an API's first program or module. Says whether its kernels are to be rewritten.
pub(crate) fn start() -> bool {
    let is_wanted = selection::settings().is_some_and(|settings| settings.blocks);
    REWRITING.store(is_wanted, Relaxed);
    is_wanted
}

/// What [`start`] said, at a cost that every call can pay.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    REWRITING.load(Relaxed)
}

/// A kernel's map, which goes to the collector ahead of the kernel's first counts.
pub(crate) struct Counted {
    map: KernelMap,
    /// A forked child shares its parent's trace, so it keeps this too.
    announced: AtomicBool,
}

impl Counted {
    /// Fails with a reason for [`uncounted`] if the map is malformed or over a limit.
    pub(crate) fn new(map: KernelMap) -> Result<Self, String> {
        Ok(Self {
            map: map.finish()?,
            announced: AtomicBool::new(false),
        })
    }

    pub(crate) fn map(&self) -> &KernelMap {
        &self.map
    }

    /// `command` is the id of the launch, which must have had `Flags::INSTRUMENTED`. Returns false
    /// if the counts were dropped.
    pub(crate) fn send(&self, command: Option<u64>, buffer: Buffer, thread: &Thread) -> bool {
        if !self.announced.load(Acquire) && thread.send(&Message::BlockMap(self.map.clone().into()))
        {
            self.announced.store(true, Release);
        }
        let buffer = buffer.fitted();
        if let Err(fault) = buffer.validate() {
            uncounted(self.map.kernel_id, &self.map.name, &fault, thread);
            return false;
        }
        thread.send(&Message::BlockCounts { command, buffer })
    }
}

/// Says why a launch of a kernel is not counted, and what the user can do. Repeats are not sent.
pub(crate) fn uncounted(kernel_id: Option<u64>, name: &str, reason: &str, thread: &Thread) {
    static SENT: Cold<BTreeSet<u64>> = Cold::new(BTreeSet::new());
    let key = Xxh3DefaultBuilder.hash_one((kernel_id, name, reason));
    if SENT.with(|sent| sent.insert(key)) {
        let kernel = Uncounted {
            name: name.into(),
            kernel_id,
            reason: reason.into(),
        };
        if !thread.send(&Message::Uncounted(kernel.bounded())) {
            SENT.with(|sent| sent.remove(&key));
        }
    }
}
