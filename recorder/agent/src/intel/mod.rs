//! The agent's own calls to Level Zero, and Intel's stall sampler, which works through them. Both
//! OpenCL and Level Zero programs need these.

pub(crate) mod driver;
pub(crate) mod stalls;
