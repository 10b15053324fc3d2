//! Follows the commands of Level Zero's lists, and times them without making the program wait.
//!
//! `work` and `kernels` say what a command does, and the three `block` files count inside it. All
//! the files here share one `State`, under one lock.
//!
//! Sources are named by their paths in intel/compute-runtime, Intel's driver, under
//! `level_zero/core/source/`. The test driver has each rule that is cited here.
//!
//! # Lists and queues
//!
//! A program *appends* commands to a command list. An *immediate* list runs each command as it is
//! appended. A *regular* list only records them, and runs them each time that it is *executed*, on
//! a command queue or on an immediate list. Here a [`queues::Queue`] is whatever runs commands: a
//! command queue or an immediate list. A list of either kind is *in order* if each command waits
//! for the one before; otherwise commands may overlap until a barrier. SYCL and PyTorch use
//! in-order immediate lists.
//!
//! # Events
//!
//! A command can signal one event, and an event that was made with timestamps then holds the
//! command's start and end. There is no other way to time a command. Events are of two kinds:
//!
//! - A *pool event* is a flag in memory. It stays signalled until the host or the device resets
//!   it, so until then it still shows its last use.
//! - A *counter-based event* refers to a position in an in-order list. It needs no reset, and each
//!   append that names it rebinds it at once, which orphans the timestamps of its last command.
//!   SYCL reuses such an event as soon as its own reference is gone, finished or not.
//!
//! The second kind has a trap. If a kernel is to signal a counter-based event with timestamps, then
//! every query of that event, even of its status, spins until the kernel ends or five seconds have
//! passed (`queryCounterBasedEventStatus` in `event/event_impl.inl`). And on Battlemage and Max, an
//! in-order immediate list turns a pool event into a counter-based one
//! (`handleCounterBasedEventOperations` in `cmdlist/cmdlist_hw.inl`).
//!
//! # Which event a command signals
//!
//! Nearly always it is a [`resources::TimingEvent`], a pool event of the agent's:
//!
//! - If the program gave no event, ours takes the empty place.
//! - If it gave one, ours takes its place, and a barrier behind the command signals the program's.
//!   We call that a *relay*. In an in-order list the barrier changes no order. If the program's
//!   event has timestamps they would be the barrier's, so ours becomes its *substitute*, which
//!   answers the program's queries for them.
//! - In a list that is not in order, a barrier would keep commands from overlapping. So there a
//!   command keeps the program's pool event if that has timestamps, and we *share* it. `events` adds
//!   timestamps to the program's pools for this. A regular list shares only those events for which
//!   the program asked for timestamps itself.
//!
//! A shared event must be read before the program resets, reuses or destroys it, so those calls are
//! hooked. If a list is about to overwrite one that has not been signalled yet, the device first
//! copies its timestamps to a [`resources::Readback`]. Intel's driver keeps 64 KiB for each such
//! copy until the list is reset, which an immediate list never is. So after the first of them,
//! immediate lists share no more events.
//!
//! # When events are read
//!
//! Two defences keep the trap from closing. First, each timing event is exempted from conversion
//! when it is made, so no event that we read is ever counter-based. Second, in case a driver
//! converts them all the same, the program's threads read the event of an in-order immediate list
//! only once its command is known to have finished. Until then only a thread of the agent's asks,
//! and it holds no lock that an append needs (`poll`). No driver converts the events of other
//! lists, so any thread may ask about those.
//!
//! What is known to have finished comes from the program's own waits (`waits`). Each queue numbers
//! its commands, and an event or a fence remembers the [`pending::Milestone`] that its signal
//! proves: a range of those numbers. A wait list puts the milestones that it waits for into that
//! same sequence. So when the program sees a signal, by waiting or by polling, we follow the chain
//! through every queue that led to it. Those commands are recorded before the call returns, and
//! survive an `_exit` or a kill. The work is in proportion to them, and not to the backlog.
//!
//! # Regular lists
//!
//! A regular list's commands signal the same events at every execution, and the program may
//! execute it again while it still runs. `replay` explains how each execution keeps its own times.

pub(super) mod append;
mod block_counts;
mod block_launch;
pub(super) mod blocks;
pub(super) mod captures;
mod clock;
pub(super) mod events;
pub(super) mod execute;
pub(super) mod kernels;
pub(super) mod lists;
mod pending;
mod pending_command;
mod plan;
pub(super) mod poll;
pub(super) mod queues;
mod replay;
mod resources;
pub(super) mod state;
pub(super) mod substitutes;
pub(super) mod waits;
pub(super) mod work;
