//! Level Zero.
//!
//! Calls arrive at our preloaded exports, which our `dlsym` hands out too. The loader's tracing
//! layer would cost several times as much.
//!
//! A command is timed by the event that it signals. `append` gives it one, `recording` follows
//! regular command lists through their executions, and `flights` reads the events. A *lane* is
//! what runs commands: a queue, or an immediate command list.

mod append;
mod blocks;
mod call;
mod devices;
mod driver;
mod events;
mod execute;
mod flights;
mod function;
mod kernels;
mod objects;
mod preload;
mod recording;
mod results;
pub(crate) mod stalls;
mod state;
mod stock;
mod table;
mod waits;
mod work;

use gprec_ring::{Api, ApiTable};

pub(crate) use preload::{exports, substitute};
pub(crate) use state::{forget_commands, harvest_everything};

/// Function numbers count on from OpenCL's.
const FIRST_FUNCTION: usize = crate::opencl::FUNCTION_COUNT;

pub(crate) fn api_table() -> ApiTable {
    let functions = table::FUNCTIONS.iter().map(|it| (it.name, it.level));
    crate::api::table(Api::LevelZero, functions, results::notes())
}
