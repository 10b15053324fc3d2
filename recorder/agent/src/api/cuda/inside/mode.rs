//! The three modes: what each needs, and what to tell someone who cannot have it.

use gprec_cupti::{Error, Result};
use gprec_ring::{Flags, Settings};

use super::KernelLaunch;
use crate::api::cuda::cupti::Cupti;
use crate::core::thread::Thread;

const OUT_OF_MEMORY: u32 = 8;
/// CUPTI's results when the counters are taken: a hardware error, busy, and unknown.
const TAKEN: [u32; 3] = [9, 26, 999];
/// Not supported at all, or under virtualisation, confidential computing, CMP, MIG, SLI or WSL.
const UNSUPPORTED: [u32; 7] = [27, 33, 41, 42, 43, 44, 45];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Blocks,
    Stalls,
    Counters,
}

/// One mode's instruments in one context.
pub(super) trait Meter: Send {
    /// The context is idle, and this launch comes next.
    fn begin(&mut self, launch: &KernelLaunch, thread: &Thread) -> Result<()>;

    /// The context is idle again.
    fn end(&mut self, launch: &KernelLaunch, succeeded: bool, thread: &Thread) -> Result<()>;

    /// Runs about twenty times a second.
    fn flush(&mut self, _: &Thread) -> Result<()> {
        Ok(())
    }

    /// Runs last, while the context still works.
    fn finish(&mut self, _: &Thread) -> Result<()> {
        Ok(())
    }
}

impl Mode {
    /// Only one can run: patched code has other stalls, a replay loses the patches' counts, and
    /// the sampler and the counters want the same hardware.
    pub(super) fn choose(settings: &Settings, thread: &Thread) -> Option<Self> {
        let modes = [
            (Self::Blocks, settings.blocks),
            (Self::Stalls, settings.stalls),
            (Self::Counters, !settings.counters.is_empty()),
        ];
        let mut wanted =
            (modes.into_iter()).filter_map(|(mode, is_wanted)| is_wanted.then_some(mode));
        let first = wanted.next()?;
        for other in wanted {
            let (first, name) = (first.name(), other.name());
            let cause =
                format!("it cannot be combined with --{first}; record again with --{name} alone");
            other.fail(&cause, thread);
        }
        Some(first)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks",
            Self::Stalls => "stalls",
            Self::Counters => "counters",
        }
    }

    /// What it does to a launch that it takes.
    pub(super) fn flags(self) -> Flags {
        match self {
            Self::Blocks => Flags(Flags::INSTRUMENTED.0 | Flags::SERIALISED.0),
            Self::Stalls | Self::Counters => Flags::SERIALISED,
        }
    }

    /// Older releases lack the functions, or lay their structures out otherwise.
    pub(super) fn check_version(self, cupti: &Cupti) -> std::result::Result<(), String> {
        let (release, version) = match self {
            Self::Blocks | Self::Stalls => gprec_cupti::OLDEST,
            Self::Counters => gprec_cupti::OLDEST_WITH_COUNTERS,
        };
        match cupti.library.version >= version {
            true => Ok(()),
            false => Err(format!(
                "{} is too old; run `pip install 'nvidia-cuda-cupti-cu12>={release}'`, or put \
                 the CUPTI of CUDA {release} or later first in LD_LIBRARY_PATH",
                cupti.library.path.display()
            )),
        }
    }

    pub(super) fn fail(self, cause: &str, thread: &Thread) {
        let name = self.name();
        let message = format!("--{name} failed for CUDA: {cause}");
        thread.report(&format!("{name}-failed"), message, true);
    }
}

/// Turns a failure into its cause and its remedy.
pub(super) fn explain(cupti: &Cupti, Error { function, code }: Error) -> String {
    let is_second_setup = function == c"cuptiSassMetricsSetConfig" && code == OUT_OF_MEMORY;
    let function = function.to_string_lossy();
    let remedy = if is_second_setup {
        "CUPTI cannot count again after a context that it counted in has ended, as at \
         cudaDeviceReset; choose one context's launches with --kernels and --launches"
    } else if TAKEN.contains(&code) {
        "another process may hold the GPU's counters; measure one process on each GPU, end other \
         profilers, and pause DCGM with `dcgmi profile --pause`"
    } else if UNSUPPORTED.contains(&code) {
        "this GPU, or the way in which it is shared or virtualised, does not allow it; use a \
         whole GPU of compute capability 7.5 or later"
    } else {
        return format!("in {function}, {}", cupti.library.explain(code));
    };
    format!(
        "{function} says {}: {remedy}",
        cupti.library.result_text(code)
    )
}
