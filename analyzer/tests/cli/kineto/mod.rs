//! `ganalyze import` on the traces of PyTorch's profiler: small ones of ours, damaged ones, and
//! public ones.

mod bad_input;
mod events;
mod samples;

const NVIDIA: &str = include_str!("../../../../testdata/kineto/nvidia.json");
const AMD: &str = include_str!("../../../../testdata/kineto/amd.json");
