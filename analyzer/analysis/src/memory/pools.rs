//! Knows the frameworks that take memory from the driver in large blocks, and hand it out themselves.

use gprec_format::ProcessId;

use crate::base::is_autograd_thread;
use crate::input::Input;
use crate::stacks::{CallTree, Node, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Pool {
    PyTorch,
    /// The allocator of JAX and of TensorFlow.
    Xla,
    CuPy,
    Rmm,
    Tinygrad,
    Sycl,
}

/// Parts of the name of a library, a function or a file that only a pool's own code has.
const SIGNS: [(Pool, &[&str]); 6] = [
    (
        Pool::PyTorch,
        &["libc10_cuda", "libc10_xpu", "CUDACachingAllocator"],
    ),
    (Pool::Xla, &["BFCAllocator", "xla_cuda_plugin"]),
    (Pool::CuPy, &["cupy/cuda/memory."]),
    (Pool::Rmm, &["rmm::mr::pool_memory_resource"]),
    (Pool::Tinygrad, &["LRUAllocator"]),
    (Pool::Sycl, &["libumf."]),
];

fn mentions(site: &Site, sign: &str) -> bool {
    let mut names = [&site.library, &site.function, &site.file]
        .into_iter()
        .flatten();
    names.any(|name| name.contains(sign))
}

impl Pool {
    pub fn name(self) -> &'static str {
        match self {
            Self::PyTorch => "PyTorch",
            Self::Xla => "XLA",
            Self::CuPy => "CuPy",
            Self::Rmm => "RMM",
            Self::Tinygrad => "tinygrad",
            Self::Sycl => "SYCL",
        }
    }

    /// Returns the pool that a stack runs through.
    pub(super) fn of_stack(tree: &CallTree, node: Node) -> Option<Self> {
        tree.ancestry(node).find_map(|node| {
            let is_signed =
                |signs: &[&str]| signs.iter().any(|sign| mentions(tree.site(node), sign));
            let (pool, _) = SIGNS.iter().find(|(_, signs)| is_signed(signs))?;
            Some(*pool)
        })
    }

    /// Returns the pool of a process whose stacks lack the native frames that would show it.
    pub(super) fn of_process(
        input: &Input,
        process: ProcessId,
        tree: Option<&CallTree>,
    ) -> Option<Self> {
        let mut threads = (input.directory.threads).range((process, 0)..=(process, u32::MAX));
        if threads.any(|(_, name)| is_autograd_thread(name)) {
            return Some(Self::PyTorch);
        }
        let packages = [
            (Self::PyTorch, "-packages/torch/"),
            (Self::Xla, "-packages/jax/"),
            (Self::Xla, "-packages/tensorflow/"),
            (Self::CuPy, "-packages/cupy/"),
        ];
        let tree = tree?;
        let is_used = |(_, folder): &(Self, &str)| tree.sites().any(|site| mentions(site, folder));
        packages.into_iter().find(is_used).map(|(pool, _)| pool)
    }
}
