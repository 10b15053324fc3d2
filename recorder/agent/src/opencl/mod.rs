//! OpenCL.
//!
//! There are two ways in, to the same wrappers. A loader that knows layers loads us as one
//! (`layer`). Under a loader that does not, calls arrive at our preloaded exports (`preload`).
//!
//! Every OpenCL argument and result is an integer or a pointer, so the wrappers pass machine
//! words and need no declarations. A hook reads through a pointer only once the driver has
//! accepted it, or where the driver would read it too.

mod backlog;
mod blocks;
mod call;
mod commands;
mod counters;
mod devices;
mod driver;
mod function;
mod handle;
mod headers;
mod kernels;
mod layer;
mod memory;
mod objects;
mod pending;
mod preload;
mod queues;
mod results;
mod stalls;
mod table;
mod thunks;
mod waits;

use gprec_ring::{Api, ApiTable};

pub(crate) use pending::{forget_commands, harvest};
pub(crate) use preload::{exports, substitute};
pub(crate) use table::COUNT as FUNCTION_COUNT;

pub(crate) fn api_table() -> ApiTable {
    let functions = table::FUNCTIONS.iter().map(|it| (it.name, it.level));
    crate::api::table(Api::OpenCl, functions, results::notes())
}
