//! The state of the recording, written again and again so that a live or killed trace has one.

use rkyv::{Archive, Deserialize, Serialize};

use super::{Codec, Encoded, check_names, check_rowless_frame, check_times, unarchive};
use crate::{Exit, Frame, Operation, ProcessId};

/// Everything here counts from the start of the run, so the last status replaces all before it.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct Status {
    /// When it was taken. For the last status of a finished run, that is the run's length.
    pub time_ns: u64,
    /// The Unix time at `time_ns`, which shows how the trace's clock drifts from the calendar's.
    pub unix_ns: Option<u64>,
    /// Whether the recording ended in good order, with nothing more to come.
    pub finished: bool,
    /// How the program ended.
    pub exit: Option<Exit>,
    /// Rows in the chunks before this one. If a reader finds fewer, it knows how many it lost.
    pub calls_written: u64,
    pub commands_written: u64,
    /// Records that the program could not hand over.
    pub records_dropped: u64,
    /// An estimate of the time that recording took from the program's threads, summed over them.
    pub overhead_ns: Option<u64>,
    /// When recording was on. `None` if it always was.
    pub windows: Option<Vec<Window>>,
    /// Calls that have not returned, also those whose process has died.
    pub calls_in_flight: Vec<CallInFlight>,
    /// Commands that have not been seen to end. Of each queue, the oldest come first.
    pub commands_in_flight: Vec<CommandsInFlight>,
    pub anomalies: Vec<Anomaly>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Window {
    pub start_ns: u64,
    /// The window's end, or `None` while it is open.
    pub end_ns: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct CallInFlight {
    pub process: ProcessId,
    pub tid: u32,
    pub name: String,
    pub start_ns: u64,
}

/// Unfinished commands with the same operation.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct CommandsInFlight {
    pub process: ProcessId,
    pub operation: Operation,
    pub count: u64,
    /// The thread and launch time of the oldest.
    pub tid: u32,
    pub launch_ns: u64,
    /// Whether their process has ended, so that they also stand in a command chunk, as
    /// unfinished. If not, they are in no chunk yet and add to the commands submitted.
    pub written: bool,
}

/// Something that the recorder could not do or did not believe.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Anomaly {
    /// A stable name in kebab-case.
    pub kind: String,
    pub count: u64,
    /// The cause and, where there is one, the remedy.
    pub message: String,
    /// Whether the trace lacks data because of it.
    pub loss: bool,
}

impl Status {
    fn validate(&self) -> Result<(), String> {
        let (calls, commands) = (&self.calls_in_flight, &self.commands_in_flight);
        check_names(calls.iter().map(|call| &call.name))?;
        check_names(commands.iter().map(|commands| &commands.operation.name))?;
        check_times(calls.iter().map(|call| call.start_ns))?;
        check_times(commands.iter().map(|commands| commands.launch_ns))?;
        let windows = self.windows.iter().flatten();
        check_times(windows.flat_map(|window| [window.start_ns, window.end_ns.unwrap_or(0)]))?;
        check_times([self.time_ns, self.unix_ns.unwrap_or(0)])
    }
}

impl Codec for Status {
    fn encode(&self) -> Result<Encoded, String> {
        self.validate()?;
        Encoded::new(self, 0, (self.time_ns, self.time_ns))
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        let status: Self = unarchive(archive)?;
        check_rowless_frame(frame, (status.time_ns, status.time_ns))?;
        status.validate().map(|()| status)
    }
}
