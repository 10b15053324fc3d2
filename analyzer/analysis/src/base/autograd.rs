//! How to know the threads on which PyTorch runs the backward pass.
//!
//! `backward()` hands the pass to a thread for each device, and blocks until that has launched it
//! all. So what such a thread launches belongs to whatever the caller of `backward()` is inside.

/// Recent releases of PyTorch name these threads.
pub fn is_autograd_thread(thread_name: &str) -> bool {
    thread_name.starts_with("pt_autograd")
}

/// PyTorch's profiler and `emit_nvtx` put a range around each node of the backward pass.
pub fn is_autograd_range(range_name: &str) -> bool {
    range_name.starts_with("autograd::engine::evaluate_function")
}
