//! From what a rewriter made of a program to the counts of its launches, for any API.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::Arc;

use gprec_instrument::{BlockMap, Flush, Host, Kernel, Unit, rewrite_source, rewrite_spirv};
use gprec_ring::blockmap::{Buffer, File, KernelMap, Level};

use super::Counted;
use crate::core::thread::Thread;
use crate::services::identity::Identity;
use crate::services::modules;

/// The meaning of a rewritten program's counters. Make it inside [`super::with_stack`].
///
/// Every error here is a reason for [`super::uncounted`].
pub(crate) struct Rewritten {
    map: BlockMap,
    /// The program's own module, if it is SPIR-V.
    module: Option<Arc<[u8]>>,
}

const LINKED_GLOBALS: &str = "it is linked with a module whose variables keep their values between \
    launches, and an instrumented program would have copies of its own; link the modules beforehand, \
    with spirv-link";

impl Rewritten {
    /// Rewrites OpenCL C, and also returns each unit's new source.
    pub(crate) fn source(
        units: &[Unit],
        flush: Flush,
        host: &mut dyn Host,
    ) -> Result<(Self, Vec<String>), String> {
        let new = rewrite_source(units, flush, host)
            .map_err(|error| format!("its source could not be rewritten: {error}"))?;
        let (map, module) = (new.map, None);
        Ok((Self { map, module }, new.sources))
    }

    /// Rewrites SPIR-V, and also returns the new module. `is_linked` says whether it has other
    /// parts.
    pub(crate) fn spirv(
        module: Arc<[u8]>,
        flush: Flush,
        is_linked: bool,
    ) -> Result<(Self, Vec<u8>), String> {
        let new = rewrite_spirv(&module, flush)
            .map_err(|error| format!("its SPIR-V could not be rewritten: {error}"))?;
        if is_linked && new.has_globals {
            return Err(LINKED_GLOBALS.into());
        }
        let (map, module) = (new.map, Some(module));
        Ok((Self { map, module }, new.module))
    }

    /// Sends the kernel's source to the trace. `None` if the program has no such kernel.
    pub(crate) fn counting(
        &self,
        identity: &Identity,
        thread: &Thread,
    ) -> Option<Result<Counting, String>> {
        let BlockMap {
            kernels, skipped, ..
        } = &self.map;
        if let Some(skipped) = skipped.iter().find(|kernel| kernel.name == identity.name) {
            return Some(Err(skipped.reason.clone()));
        }
        let kernel = kernels.iter().find(|kernel| kernel.name == identity.name)?;
        let map = self.kernel_map(kernel.clone(), identity.id, thread);
        Some(Counted::new(map).map(|counted| Counting {
            entry: CString::new(&*kernel.entry).unwrap_or_default(),
            argument: kernel.argument,
            buffer_bytes: kernel.buffer_bytes(),
            buckets: kernel.buckets,
            counted,
        }))
    }

    fn kernel_map(&self, kernel: Kernel, kernel_id: u64, thread: &Thread) -> KernelMap {
        let places = kernel.blocks.iter().filter_map(|block| block.place);
        let places = places.chain(kernel.lines.iter().map(|line| line.place));
        let used: BTreeSet<u32> = places.map(|place| place.file).collect();
        let files = (0..).zip(&self.map.files).map(|(index, file)| {
            let text = file.text.as_ref().filter(|_| used.contains(&index));
            File {
                name: file.name.clone(),
                module: text.map(|text| modules::store(text.as_bytes(), thread)),
            }
        });
        let module = self.module.as_deref();
        KernelMap {
            kernel_id: Some(kernel_id),
            name: kernel.name,
            level: module.map_or(Level::Source, |_| Level::Spirv),
            module: module.map(|bytes| modules::store(bytes, thread)),
            sites: kernel.sites,
            files: files.collect(),
            functions: kernel.functions,
            blocks: kernel.blocks,
            lines: kernel.lines,
            loops: kernel.loops,
            branches: kernel.branches,
            ..KernelMap::default()
        }
    }
}

/// The instrumented copy of one kernel.
pub(crate) struct Counting {
    /// Its name in the rewritten program.
    pub(crate) entry: CString,
    /// The index of its last argument: a buffer of zeros, a new one for each launch.
    pub(crate) argument: u32,
    pub(crate) buffer_bytes: usize,
    buckets: u32,
    counted: Counted,
}

/// A launch that is counted.
#[derive(Clone, Copy)]
pub(crate) struct Invocation {
    pub(crate) command: u64,
    /// How many launches of its kernel came before it.
    pub(crate) launch: u64,
    pub(crate) global_size: [u64; 3],
}

impl Counting {
    pub(crate) fn sites(&self) -> u32 {
        self.counted.map().sites
    }

    /// `counts` is the buffer as the launch left it.
    pub(crate) fn send(&self, invocation: Invocation, mut counts: Vec<u64>, thread: &Thread) {
        let map = self.counted.map();
        // A kernel with no site has a buffer all the same.
        counts.truncate(map.sites as usize * self.buckets as usize);
        let buffer = Buffer {
            launch: Some(invocation.launch),
            work_items: invocation
                .global_size
                .into_iter()
                .fold(1, u64::wrapping_mul),
            ..Buffer::new(map.id, self.buckets, counts)
        };
        self.counted.send(Some(invocation.command), buffer, thread);
    }

    /// Says why a launch left no counts.
    pub(crate) fn report(&self, reason: &str, thread: &Thread) {
        let map = self.counted.map();
        super::uncounted(map.kernel_id, &map.name, reason, thread);
    }
}

/// The reason for a kernel whose instrumented copy drew this log from the driver's compiler.
pub(crate) fn build_failed(log: &str) -> String {
    const SHOWN_LINES: usize = 3;
    let lines = || log.lines().map(str::trim).filter(|line| !line.is_empty());
    let errors = lines().filter(|line| line.contains("error"));
    let mut shown: Vec<_> = errors.take(SHOWN_LINES).collect();
    if shown.is_empty() {
        shown.extend(lines().take(SHOWN_LINES));
    }
    format!(
        "the driver did not build its instrumented copy ({}); please report this with the kernel",
        shown.join("; ")
    )
}
