//! Why a job stopped: a hang, or a fault on a device.
//!
//! Both show as commands that never finished. So does a job that was killed, or that is still
//! running, and those are told apart by how long the device has finished nothing. A trace with no
//! such commands, and no call in flight, is not read at all, unless it ends in a pause: that may be
//! a hang on the host.

mod backlog;
mod excuses;
mod fault;
mod hang;
mod pause;
mod peers;
mod position;
mod standstill;
mod suspects;
mod watched;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::base::Name;
use crate::collectives::Collectives;
use crate::input::Inputs;
use backlog::Backlog;

pub use fault::Fault;
pub use hang::{Absent, Hang, Scene, State};
pub(crate) use pause::may_end_in_a_pause;
pub use position::Wait;
pub(crate) use standstill::Steps;
pub use standstill::{Party, Standstill};
pub use suspects::Suspect;
pub(crate) use watched::UsualWaits;

/// The anomaly of a blocking copy, behind which unfinished commands may have ended.
pub const TIMES_HELD_UP: &str = "times-held-up";

#[derive(Default)]
pub struct Stops {
    pub hang: Option<Hang>,
    /// This is `None` if the job has faulted, or hangs anywhere but on the host.
    pub standstill: Option<Standstill>,
    /// The first fault of each process, the earliest first.
    pub faults: Vec<Fault>,
}

/// What a trace's summary says of where to look.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signs {
    /// The status has a command or a call in flight.
    pub is_in_flight: bool,
    /// The chunks have unfinished commands that the status does not list.
    pub has_unlisted: bool,
    /// Some call returned, or outside the window may have returned, the error of a fault.
    pub may_have_faulted: bool,
    pub has_failed: bool,
    /// Some commands were only watched.
    pub has_watched: bool,
    /// It also has collectives, and is not known to have succeeded.
    pub may_wait_unseen: bool,
    /// It is not known to have succeeded, and some process had paused shortly before its end.
    pub may_stand_still: bool,
}

/// For each kernel, the longest time that is known to be normal.
pub(crate) type UsualTimes<'a> = FxHashMap<&'a Name, u64>;

impl Signs {
    fn are_any(self) -> bool {
        self.is_in_flight
            || self.has_unlisted
            || self.may_have_faulted
            || self.may_wait_unseen
            || self.may_stand_still
    }
}

impl Stops {
    /// `signs` has an entry for each trace, and `collectives` must reach to the end of the run.
    pub(crate) fn find<'a>(
        inputs: &Inputs,
        signs: &[Signs],
        usual: impl FnOnce() -> (UsualTimes<'a>, UsualWaits),
        collectives: &Collectives,
        steps: impl FnOnce() -> Result<Steps>,
    ) -> Result<Self> {
        let has_failed = signs.iter().any(|signs| signs.has_failed);
        let aborted = Vec::from_iter(has_failed.then(|| hang::aborted(collectives))).concat();
        if aborted.is_empty() && !signs.iter().any(|signs| signs.are_any()) {
            return Ok(Self::default());
        }
        let mut backlogs = Vec::new();
        inputs.analyze(
            |input| Backlog::all_of(input, signs[input.source.index]),
            |own| backlogs.extend(own),
        )?;
        let hang = Hang::find(&backlogs, usual(), collectives, &aborted);
        let is_explained = hang.is_some() || backlogs.iter().any(|own| own.fault.is_some());
        let (standstill, on_the_host) = match is_explained {
            true => (None, None),
            false => Standstill::find(&backlogs, collectives, steps)?.unzip(),
        };
        let hang = hang.or(on_the_host.flatten());
        let mut faults = Vec::from_iter(backlogs.into_iter().filter_map(|own| own.fault));
        faults.sort_by_key(|fault| fault.time_ns);
        Ok(Self {
            hang,
            standstill,
            faults,
        })
    }
}
