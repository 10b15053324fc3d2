//! A back end for each API. None of them imports another.

pub(crate) mod cuda;
pub(crate) mod hip;
mod itt;
pub(crate) mod level_zero;
mod nvtx;
pub(crate) mod opencl;
