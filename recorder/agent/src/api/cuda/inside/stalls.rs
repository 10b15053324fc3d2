//! `--stalls`: samples of the program as it runs, or with `--launches`, of single launches.

use std::time::{Duration, Instant};

use gprec_cupti::{Context, Profiler, Result, Sampler, Samples};
use gprec_ring::{Api, CodeInfo, Level, Message, PcCount, StallMessage};

use super::mode::Meter;
use super::{KernelLaunch, cubins};
use crate::api::cuda::kernels;
use crate::core::thread::Thread;
use crate::services::selection;

/// Powers of two of cycles. CUPTI decodes some 30 million samples a second on one core. A busy
/// GPU of 132 multiprocessors makes 4 million with the first period, and 32 with the second.
const CONTINUOUS_PERIOD: u8 = 16;
const LAUNCH_PERIOD: u8 = 13;

/// The same sites recur, so a trace takes sums over this long.
const SUMMED_OVER: Duration = Duration::from_secs(1);

struct Stalls {
    sampler: Sampler<'static>,
    is_continuous: bool,
    samples: Samples,
    since: Instant,
    since_tick: u64,
}

pub(super) fn open(
    profiler: &'static Profiler,
    context: Context,
    is_continuous: bool,
    thread: &Thread,
) -> Result<Option<Box<dyn Meter>>> {
    let period = if is_continuous {
        CONTINUOUS_PERIOD
    } else {
        LAUNCH_PERIOD
    };
    Ok(Some(Box::new(Stalls {
        sampler: Sampler::new(profiler, context, period, is_continuous)?,
        is_continuous,
        samples: Samples::default(),
        since: Instant::now(),
        since_tick: thread.now(),
    })))
}

impl Meter for Stalls {
    fn begin(&mut self, _: &KernelLaunch, _: &Thread) -> Result<()> {
        self.sampler.start()
    }

    fn end(&mut self, _: &KernelLaunch, _: bool, _: &Thread) -> Result<()> {
        self.sampler.stop()?;
        self.sampler.read(&mut self.samples)
    }

    fn flush(&mut self, thread: &Thread) -> Result<()> {
        if self.since.elapsed() >= SUMMED_OVER || !thread.records(Level::Work) {
            self.send(thread);
        }
        match self.is_continuous {
            true => self.take(Sampler::read, thread),
            false => Ok(()),
        }
    }

    fn finish(&mut self, thread: &Thread) -> Result<()> {
        let outcome = self.take(Sampler::finish, thread);
        self.send(thread);
        outcome
    }
}

impl Stalls {
    /// The sampler runs on while recording is off, and has to be emptied.
    fn take(
        &mut self,
        read: fn(&mut Sampler<'static>, &mut Samples) -> Result<()>,
        thread: &Thread,
    ) -> Result<()> {
        match thread.records(Level::Work) {
            true => read(&mut self.sampler, &mut self.samples),
            false => read(&mut self.sampler, &mut Samples::default()),
        }
    }

    fn send(&mut self, thread: &Thread) {
        let Samples {
            functions,
            overflowed,
        } = std::mem::take(&mut self.samples);
        let ticks = [self.since_tick, thread.now()];
        (self.since, self.since_tick) = (Instant::now(), ticks[1]);
        let functions: Vec<_> = (functions.into_iter())
            .filter(|(function, _)| !self.is_continuous || selection::has_kernel(&function.name))
            .map(|(function, sums)| {
                let code = CodeInfo {
                    kernel: Some(kernels::announced(function.name.as_bytes(), thread)),
                    module: cubins::stored(function.cubin, thread),
                    name: function.name,
                };
                let count = |((offset, reason), count)| PcCount {
                    offset,
                    reason,
                    count,
                };
                (Some(code), sums.into_iter().map(count).collect())
            })
            .collect();
        if overflowed || !functions.is_empty() {
            thread.send(&Message::Stalls(StallMessage::Samples {
                api: Api::Cuda,
                ticks,
                overflowed,
                reasons: self.sampler.reasons(),
                functions,
            }));
        }
    }
}
