//! What kind of program a timeline is of, so that advice can fit it.

use super::Timeline;
use crate::input::Input;
use crate::stacks::has_python_samples;

#[derive(Clone, Copy, Default)]
pub struct Program {
    pub is_pytorch: bool,
    /// Whether some of its kernels were made by `torch.compile`.
    pub is_compiled: bool,
    /// Whether it has the threads that only PyTorch's DataLoader starts.
    pub has_loader_threads: bool,
    /// Whether it replays any graph or command buffer.
    pub replays: bool,
    /// Whether the trace shows where its Python threads were between their calls.
    pub has_samples: bool,
}

impl Program {
    pub(super) fn of(timeline: &Timeline, input: &Input) -> Self {
        let any_kernel = |words: &[&str]| {
            let mut symbols = timeline.tables.labels.iter().map(|label| &label.0);
            symbols.any(|symbol| words.iter().any(|word| symbol.contains(word)))
        };
        let is_compiled = any_kernel(&["triton_poi_fused", "triton_red_fused", "triton_per_fused"]);
        let own_threads = (timeline.process, 0)..=(timeline.process, u32::MAX);
        let mut threads = input.directory.threads.range(own_threads);
        Self {
            is_pytorch: is_compiled
                || is_from_pytorchs_profiler(input)
                || any_kernel(&["at::native::", "2at6native"]),
            is_compiled,
            has_loader_threads: threads.any(|(_, name)| name.starts_with("pt_data_")),
            has_samples: has_python_samples(input),
            replays: timeline.shapes().iter().any(|shape| shape.is_replayed),
        }
    }
}

fn is_from_pytorchs_profiler(input: &Input) -> bool {
    input.property("imported_from") == Some("kineto")
}
