//! What each API's folder asks of the session, and tells it.

use std::ffi::CStr;

use gprec_ring::{Api, ApiTable, FunctionNote, Level, ResultNote};

use crate::environment;
use crate::thread::Thread;

/// Whether calls are only to be passed on: `--api` leaves this API out, or no `gprec` is there.
pub(crate) fn is_skipped(api: Api) -> bool {
    environment::session().is_none_or(|session| session.settings.skipped.contains(&api))
}

/// Whether commands are being recorded, or may be later.
pub(crate) fn is_session_open() -> bool {
    Thread::current().is_some_and(|thread| thread.records(Level::Paused))
}

/// From each function's name, and the least level at which its calls are recorded.
pub(crate) fn table<'a>(
    api: Api,
    functions: impl Iterator<Item = (&'a CStr, Level)>,
    results: Vec<ResultNote>,
) -> ApiTable {
    let note = |(name, level): (&CStr, Level)| FunctionNote {
        name: name.to_string_lossy().into(),
        is_work: level == Level::Work,
    };
    ApiTable {
        api,
        functions: functions.map(note).collect(),
        results,
    }
}
