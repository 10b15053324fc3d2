//! Kernel rewriters that count basic blocks.

mod count;
mod flow;
mod flush;
mod limits;
mod map;
mod source;
mod spirv;

pub use flush::Flush;
pub use map::*;
pub use source::{Header, Host, RewrittenSource, Unit, rewrite_source};
pub use spirv::{RewrittenSpirv, rewrite_spirv};

/// Why a whole program cannot be rewritten, in words for its user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
