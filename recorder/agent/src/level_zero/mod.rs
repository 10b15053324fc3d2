//! Level Zero.
//!
//! Calls arrive at our preloaded exports, which our `dlsym` hands out too. The loader's tracing
//! layer would cost several times as much.
//!
//! | module | job |
//! |---|---|
//! | `table`, `function`, `preload`, `call`, `arguments` | intercept each call, and run its hook |
//! | `timing` | times commands; it explains Level Zero's lists and events |
//! | `work`, `kernels` | say what each command does |
//! | `blocks` | `--blocks` |
//! | `driver`, `stalls` | the agent's own calls, and `--stalls`. OpenCL uses these two as well, and they import nothing else from here |

mod arguments;
mod blocks;
mod call;
mod driver;
mod function;
mod kernels;
mod preload;
pub(crate) mod stalls;
mod table;
mod timing;
mod work;

use gprec_ring::{Api, ApiTable};

pub(crate) use preload::{exports, substitute};
pub(crate) use timing::poll::harvest;

/// Function numbers count on from OpenCL's.
const FIRST_FUNCTION: usize = crate::opencl::FUNCTION_COUNT;

pub(crate) fn api_table() -> ApiTable {
    let functions = (table::FUNCTIONS.iter()).map(|function| (function.name, function.level));
    crate::api::table(Api::LevelZero, functions, driver::results::notes())
}

/// For a forked child: the commands and the samplers are its parent's.
pub(crate) fn forget_commands() {
    timing::state::forget();
    stalls::forget_sampler();
}
