//! The tests that need an NVIDIA GPU and its toolkit. `make test-gpu` runs them.

mod gauges;
mod kernels;
mod ranks;
mod stacks;
mod timelines;
mod watch;
