//! PC sampling: where the warps of one context are, and why they wait.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::ptr;

use crate::layout::{parameters, records};
use crate::{Context, Error, Function, Profiler, Result, owned, reasons};

/// The attributes that we set.
const PERIOD: u32 = 1;
const REASONS: u32 = 2;
const HARDWARE_BUFFER: u32 = 4;
const STARTS_AND_STOPS: u32 = 6;
const LAST_BUFFER: u32 = 8;
const DECODER_SLEEP: u32 = 9;

/// The default is 512 MB, which takes a third of a second to set up.
const HARDWARE_BUFFER_BYTES: usize = 128 << 20;
const DECODER_SLEEP_MS: usize = 20;

/// CUPTI discards what does not fit in one buffer when sampling ends.
const BUFFER_SITES: usize = 1 << 15;
const NAME_BYTES: usize = 128;

/// What a read returns once the hardware's buffer has been full.
const OVERFLOWED: u32 = 8;

parameters! {
    Target = "CUpti_PCSamplingEnableParams" { context: usize }
    CountCounters = "CUpti_PCSamplingGetNumStallReasonsParams" { context: usize, count: *mut usize }
    NameCounters = "CUpti_PCSamplingGetStallReasonsParams" {
        context: usize, count: usize, indices: *mut u32, names: *const *mut u8
    }
    Configure = "CUpti_PCSamplingConfigurationInfoParams" {
        context: usize, count: usize, attributes: *mut Attribute
    }
    GetData = "CUpti_PCSamplingGetDataParams" { context: usize, batch: *mut Batch }
}

records! {
    Attribute = "CUpti_PCSamplingConfigurationInfo" { kind: u32, result: u32, value: [usize; 3] }
    Batch = "CUpti_PCSamplingData" {
        size: usize, room: usize, samples: u64, dropped: u64, filled: usize, remaining: usize,
        range: u64, sites: *mut Site, samples_in_tools: u64, was_full: u8
    }
    Site = "CUpti_PCSamplingPCData" {
        size: usize, cubin: u64, offset: u64, symbol: u32, padding: u32, function: *const c_char,
        filled: usize, counts: *mut Count, correlation: u32
    }
    Count = "CUpti_PCSamplingStallReason" { counter: u32, samples: u32 }
}

/// Sums of samples.
#[derive(Debug, Default)]
pub struct Samples {
    /// Each function's samples, keyed by offset and by the reason's place in [`Sampler::reasons`].
    pub functions: BTreeMap<Function, BTreeMap<(u64, u32), u64>>,
    /// Whether some were lost.
    pub overflowed: bool,
}

pub struct Sampler<'a> {
    profiler: &'a Profiler,
    target: Target,
    reasons: Vec<(u32, String)>,
    buffer: Buffer,
    /// CUPTI keeps its address, and fills it when sampling stops. A read empties it.
    last_buffer: Buffer,
    is_enabled: bool,
}

// SAFETY: CUPTI's functions work from any thread, and the buffers are this sampler's alone.
unsafe impl Send for Sampler<'_> {}

enum Switch {
    Enable,
    Disable,
    Start,
    Stop,
}

/// A [`Batch`] and all that it points to, at fixed addresses.
struct Buffer {
    batch: Vec<Batch>,
    sites: Vec<Site>,
    counts: Vec<Count>,
}

impl Buffer {
    fn new(room: usize, reasons: usize) -> Self {
        let mut counts = vec![Count::default(); room * reasons];
        let site = |index| Site {
            size: size_of::<Site>(),
            counts: counts.as_mut_ptr().wrapping_add(index * reasons),
            ..Default::default()
        };
        let mut sites: Vec<_> = (0..room).map(site).collect();
        let batch = vec![Batch {
            size: size_of::<Batch>(),
            room,
            sites: sites.as_mut_ptr(),
            ..Default::default()
        }];
        Self {
            batch,
            sites,
            counts,
        }
    }

    /// Moves its samples out, and returns whether CUPTI has more. Samples in the code with which
    /// CUPTI times kernels have no site, and are left out.
    fn empty_into(&mut self, samples: &mut Samples, reasons: &[(u32, String)]) -> bool {
        let batch = &mut self.batch[0];
        samples.overflowed |= batch.dropped != 0 || batch.was_full != 0;
        let counts = self.counts.chunks(reasons.len().max(1));
        for (site, counts) in self.sites.iter().zip(counts).take(batch.filled) {
            let function = Function {
                cubin: site.cubin as u32,
                // SAFETY: it is a C string, which CUPTI shares among its records.
                name: unsafe { owned(site.function) },
            };
            let sums = samples.functions.entry(function).or_default();
            for count in counts.iter().take(site.filled) {
                if let Ok(reason) = reasons.binary_search_by_key(&count.counter, |reason| reason.0)
                {
                    let sum = sums.entry((site.offset, reason as u32)).or_default();
                    *sum += u64::from(count.samples);
                }
            }
        }
        (batch.filled, batch.dropped, batch.was_full) = (0, 0, 0);
        std::mem::take(&mut batch.remaining) != 0
    }
}

impl<'a> Sampler<'a> {
    /// Each multiprocessor samples one warp in every 2^`period` cycles: from now on, or else
    /// only between [`Self::start`] and [`Self::stop`].
    pub fn new(
        profiler: &'a Profiler,
        Context(context): Context,
        period: u8,
        is_continuous: bool,
    ) -> Result<Self> {
        let mut sampler = Self {
            profiler,
            target: Target { context },
            reasons: Vec::new(),
            buffer: Buffer::new(0, 0),
            last_buffer: Buffer::new(0, 0),
            is_enabled: false,
        };
        sampler.switch(Switch::Enable)?;
        sampler.is_enabled = true;
        sampler.reasons = sampler.find_reasons()?;
        sampler.buffer = Buffer::new(BUFFER_SITES, sampler.reasons.len());
        sampler.last_buffer = Buffer::new(BUFFER_SITES, sampler.reasons.len());
        let indices: Vec<u32> = sampler.reasons.iter().map(|reason| reason.0).collect();
        let attribute = |kind, first, second| Attribute {
            kind,
            result: 0,
            value: [first, second, 0],
        };
        let mut attributes = [
            attribute(REASONS, indices.len(), indices.as_ptr() as usize),
            attribute(
                LAST_BUFFER,
                sampler.last_buffer.batch.as_mut_ptr() as usize,
                0,
            ),
            attribute(STARTS_AND_STOPS, usize::from(!is_continuous), 0),
            attribute(PERIOD, period.into(), 0),
            attribute(HARDWARE_BUFFER, HARDWARE_BUFFER_BYTES, 0),
            attribute(DECODER_SLEEP, DECODER_SLEEP_MS, 0),
        ];
        let configure = Configure {
            context,
            count: attributes.len(),
            attributes: attributes.as_mut_ptr(),
        };
        // SAFETY: CUPTI copies the indices, and the buffer lives until sampling is disabled.
        unsafe { profiler.call(c"cuptiPCSamplingSetConfigurationAttribute", configure) }?;
        Ok(sampler)
    }

    fn find_reasons(&self) -> Result<Vec<(u32, String)>> {
        let (context, mut count) = (self.target.context, 0);
        let question = CountCounters {
            context,
            count: &mut count,
        };
        // SAFETY: it has a place for the answer.
        unsafe { (self.profiler).call(c"cuptiPCSamplingGetNumStallReasons", question) }?;
        let (mut indices, mut names) = (vec![0; count], vec![[0; NAME_BYTES]; count]);
        let places: Vec<_> = names
            .iter_mut()
            .map(|name| ptr::from_mut(name).cast())
            .collect();
        let question = NameCounters {
            context,
            count,
            indices: indices.as_mut_ptr(),
            names: places.as_ptr(),
        };
        // SAFETY: there is room for that many indices, and names of the size that CUPTI states.
        unsafe { (self.profiler).call(c"cuptiPCSamplingGetStallReasons", question) }?;
        let text = |name| CStr::from_bytes_until_nul(name).ok()?.to_str().ok();
        let names = names.iter().map(|name| text(name).unwrap_or_default());
        Ok(reasons::of(indices.into_iter().zip(names)))
    }

    /// In lower_snake_case. Each sample has exactly one, so their counts can be added.
    pub fn reasons(&self) -> Vec<String> {
        self.reasons.iter().map(|reason| reason.1.clone()).collect()
    }

    pub fn start(&mut self) -> Result<()> {
        self.switch(Switch::Start)
    }

    /// Waits until the samples so far can be read.
    pub fn stop(&mut self) -> Result<()> {
        self.switch(Switch::Stop)
    }

    /// Adds what CUPTI has decoded. It does not wait for the device.
    pub fn read(&mut self, samples: &mut Samples) -> Result<()> {
        loop {
            let question = GetData {
                context: self.target.context,
                batch: self.buffer.batch.as_mut_ptr(),
            };
            // SAFETY: the batch has room for as many sites and reasons as CUPTI was told.
            match unsafe { self.profiler.call(c"cuptiPCSamplingGetData", question) } {
                Ok(_) if self.buffer.empty_into(samples, &self.reasons) => {}
                Ok(_) => return Ok(()),
                Err(Error {
                    code: OVERFLOWED, ..
                }) => {
                    samples.overflowed = true;
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Ends sampling, and adds the last samples.
    pub fn finish(&mut self, samples: &mut Samples) -> Result<()> {
        self.read(samples)?;
        self.is_enabled = false;
        self.switch(Switch::Disable)?;
        samples.overflowed |= self.last_buffer.empty_into(samples, &self.reasons);
        Ok(())
    }

    fn switch(&self, switch: Switch) -> Result<()> {
        let function = match switch {
            Switch::Enable => c"cuptiPCSamplingEnable",
            Switch::Disable => c"cuptiPCSamplingDisable",
            Switch::Start => c"cuptiPCSamplingStart",
            Switch::Stop => c"cuptiPCSamplingStop",
        };
        // SAFETY: each of these functions takes the context alone.
        unsafe { self.profiler.call(function, self.target) }.map(drop)
    }
}

impl Drop for Sampler<'_> {
    fn drop(&mut self) {
        if self.is_enabled {
            let _ = self.switch(Switch::Disable);
        }
    }
}

#[cfg(test)]
mod tests;
