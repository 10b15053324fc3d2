//! The one way in which `gprec` and `ganalyze` write a file or a folder that the user has named.
//!
//! An output is written as a [`Draft`], which has no name, and takes its place in [`publish`] only
//! once it is whole. A command that fails or is killed therefore leaves the old output as it was.
//! What happens to the file that has the name already depends on what it is:
//!
//! | it is                                              | for a trace | for a derived output |
//! |----------------------------------------------------|-------------|----------------------|
//! | empty                                              | replaced    | replaced             |
//! | a trace                                            | kept        | refused              |
//! | a derived output with an intact seal               | refused     | replaced             |
//! | like a derived output, but with no intact seal     | refused     | kept                 |
//! | anything else                                      | refused     | refused              |
//!
//! A file that is kept becomes `FILE.old`, and the `FILE.old` before it gets the next free number.
//! Symbolic links are followed first, so all of this happens beside the file that they lead to.

mod draft;
mod links;
mod moves;
mod occupant;
mod publish;
mod seal;
mod staging;
mod trace;

use std::fs::File;
use std::io;
use std::path::Path;

pub use draft::Draft;
pub use links::{follow_links, is_stream, open_stream};
pub use publish::{Published, publish};
pub use staging::clean_up_on_signals;
pub use trace::begin_trace;

/// What an output is, which decides whose place it may take.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A trace. It may be the only record of its run, so it is never deleted.
    Trace,
    /// A report, a page or an export, which can be made again from its traces. The function says
    /// whether a file has the content of one.
    Derived(fn(&File) -> bool),
}

/// The folder that holds `path`, which may be a bare name.
fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

/// Turns the error of a file that is not there into `None`.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
