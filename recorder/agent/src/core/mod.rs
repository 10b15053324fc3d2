//! The process's and each thread's link to the collector, and the means to keep state safely inside
//! another program. Nothing here names an API.

pub(crate) mod backend;
pub(crate) mod cold;
pub(crate) mod environment;
pub(crate) mod guard;
pub(crate) mod handles;
pub(crate) mod overhead;
pub(crate) mod per_process;
pub(crate) mod process;
pub(crate) mod thread;
