//! Who is stuck, where only launches were recorded and no command is ever seen to end.
//!
//! A rank is stuck in a collective if it has launched one that a peer has not, and has long launched
//! nothing. Any other hang shows only as a call that does not return.

use std::collections::BTreeMap;
use std::sync::Arc;

use gprec_format::{CommandKind, Exit};

use super::backlog::Backlog;
use super::hang::{DOUBTFULLY_STUCK_NS, STUCK_NS, Stuck, USUAL_FACTOR};
use crate::collectives::{Collectives, Launch, Who};

/// How long the calls take that can wait for a device.
#[derive(Clone, Copy, Default)]
pub(crate) struct UsualWaits {
    /// This leaves out the waits of start-up.
    pub typical_ns: u64,
    pub longest_ns: u64,
}

/// Returns each rank's first launch of a collective that some peer has not launched.
pub(super) fn unanswered(collectives: &Collectives) -> BTreeMap<&Who, &Launch> {
    let (participants, mut first) = (&collectives.participants, BTreeMap::new());
    for group in collectives.groups.iter().filter(|group| group.is_lined_up) {
        for member in &group.members {
            if let Some(launch) = member.launch(group.first_lacking(), participants) {
                let who = &participants[member.participant].who;
                let known: &mut &Launch = first.entry(who).or_insert(launch);
                if launch.launch_ns < known.launch_ns {
                    *known = launch;
                }
            }
        }
    }
    first
}

pub(super) fn stuck(
    backlog: &Backlog,
    unanswered: Option<&Launch>,
    usual: UsualWaits,
) -> Option<Stuck> {
    let limit = |least_ns: u64, usual_ns: u64| least_ns.max(usual_ns.saturating_mul(USUAL_FACTOR));
    let in_collective = unanswered.and_then(|launch| {
        let least_ns = match backlog.call {
            Some(_) => STUCK_NS,
            None => DOUBTFULLY_STUCK_NS,
        };
        let elapsed_ns = backlog.seen_ns.saturating_sub(launch.launch_ns);
        // A watchdog ends the wait, and the program may launch more before it fails.
        let was_aborted = backlog.has_ended
            && backlog.exit.is_some_and(|exit| exit != Exit::Code(0))
            && elapsed_ns >= DOUBTFULLY_STUCK_NS;
        let is_stalled = backlog.stalled_ns(launch.launch_ns) >= limit(least_ns, usual.typical_ns);
        (is_stalled || was_aborted).then(|| Stuck {
            who: backlog.who.clone(),
            kernel: Some(Arc::clone(&launch.kernel.name)),
            kind: CommandKind::Kernel,
            launch_ns: launch.launch_ns,
            elapsed_ns,
        })
    });
    in_collective.or_else(|| {
        let &(_, start_ns) = backlog.call.as_ref().filter(|_| backlog.may_be_waiting)?;
        let elapsed_ns = backlog.stalled_ns(start_ns);
        (elapsed_ns >= limit(DOUBTFULLY_STUCK_NS, usual.longest_ns)).then(|| Stuck {
            who: backlog.who.clone(),
            kernel: None,
            kind: CommandKind::Kernel,
            launch_ns: start_ns,
            elapsed_ns,
        })
    })
}
