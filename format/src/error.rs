//! What can be wrong with a trace: it cannot be opened at all, or a part of it is lost.

use std::io;

use crate::VERSION;

/// Why a file cannot be read as a trace. The messages read on from the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is not a regular file; copy the trace to one first")]
    NotAFile,
    #[error("is empty (0 bytes); nothing was written to it, so record or copy it again")]
    Empty,
    #[error("is cut short inside its header and holds no data; copy it again")]
    CutHeader,
    #[error("is not a gprec trace; record one with `gprec -- PROGRAM`")]
    Foreign,
    #[error(
        "has format version {0}, newer than the version {VERSION} that this release reads; \
         upgrade gprec"
    )]
    Newer(u32),
}

/// A part of a trace that could not be read. The rest of the trace is still good.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{bytes} bytes at offset {offset} are lost: {cause}")]
pub struct Damage {
    pub offset: u64,
    pub bytes: u64,
    pub cause: String,
}

impl Damage {
    pub(crate) fn new(span: std::ops::Range<usize>, cause: impl Into<String>) -> Self {
        Self {
            offset: span.start as u64,
            bytes: span.len() as u64,
            cause: cause.into(),
        }
    }
}
