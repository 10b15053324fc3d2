//! A fault on the device, which some later call reports.

use gprec_format::{Api, Function, ProcessId};

use super::backlog::Unfinished;
use super::suspects::{Suspect, Waits};
use crate::collectives::Who;
use crate::input::Input;

/// Its times are on the common time base.
pub struct Fault {
    pub who: Who,
    /// The trace's place among the inputs.
    pub trace: usize,
    pub api: Api,
    /// The first call that failed, its error and its start.
    pub call: String,
    pub error: String,
    pub time_ns: u64,
    /// The start of the last wait that succeeded.
    pub last_wait_ns: Option<u64>,
    /// In the order of their first launches.
    pub suspects: Vec<Suspect>,
    /// The commands that are stored as unfinished, and that are known to have ended.
    pub ended: u64,
}

/// A process's first call that reported a fault.
pub(super) struct FirstError {
    pub function: Function,
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Fault {
    /// `left` has the commands that the waits have not cleared, in the order of their launches.
    pub(super) fn of(
        input: &Input,
        process: ProcessId,
        waits: &Waits,
        left: &[Unfinished],
        ended: u64,
    ) -> Option<Self> {
        let error = waits.error.as_ref()?;
        Some(Self {
            who: Who::of(input, process),
            trace: input.source.index,
            api: error.function.api,
            call: error.function.name.clone(),
            error: error.function.result_name.clone().unwrap_or_default(),
            time_ns: input.common(error.start_ns),
            last_wait_ns: waits.last_ns().map(|time_ns| input.common(time_ns)),
            suspects: Suspect::among(left.iter().filter(|own| own.launch_ns <= error.end_ns)),
            ended,
        })
    }
}
