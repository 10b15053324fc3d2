//! The range profiler: hardware counters over one kernel, which CUPTI replays as often as the
//! plan needs, restoring the device's memory in between.

use std::ffi::c_char;

use crate::layout::parameters;
use crate::{Catalogue, Context, Plan, Profiler, Result};

const A_RANGE_FOR_EACH_KERNEL: u32 = 1;
const REPLAY_KERNELS: u32 = 2;

parameters! {
    GetAvailable = "CUpti_Profiler_GetCounterAvailability_Params" {
        context: usize, bytes: usize, account: *mut u8
    }
    Enable = "CUpti_RangeProfiler_Enable_Params" { context: usize, handle: usize }
    Target = "CUpti_RangeProfiler_Start_Params" { handle: usize }
    GetImageSize = "CUpti_RangeProfiler_GetCounterDataSize_Params" {
        handle: usize, names: *const *const c_char, count: usize, ranges: usize, nodes: u32,
        bytes: usize
    }
    ClearImage = "CUpti_RangeProfiler_CounterDataImage_Initialize_Params" {
        handle: usize, bytes: usize, image: *mut u8
    }
    SetConfig = "CUpti_RangeProfiler_SetConfig_Params" {
        handle: usize, schedule_bytes: usize, schedule: *const u8, image_bytes: usize,
        image: *mut u8, range: u32, replay: u32, ranges: usize, levels: u16, first_level: u16,
        pass: usize, level: u16
    }
    Stop = "CUpti_RangeProfiler_Stop_Params" {
        handle: usize, pass: usize, level: usize, is_whole: u8
    }
    Decode = "CUpti_RangeProfiler_DecodeData_Params" { handle: usize, dropped: usize }
    CountRanges = "CUpti_RangeProfiler_GetCounterDataInfo_Params" {
        image: *const u8, bytes: usize, ranges: usize
    }
}

/// The counters over one kernel.
#[derive(Debug)]
pub struct Reading {
    /// A value for each of the plan's metrics. One that is not known is not finite.
    pub values: Vec<f64>,
    pub duration_ns: Option<u64>,
}

pub struct CounterReader<'a> {
    profiler: &'a Profiler,
    target: Target,
    plan: Plan<'a>,
    /// Raw counts. CUPTI keeps its address.
    image: Vec<u8>,
}

impl<'a> CounterReader<'a> {
    pub fn new(
        profiler: &'a Profiler,
        Context(context): Context,
        device: u32,
        wanted: &[String],
    ) -> Result<Self> {
        let chip = profiler.chip(device)?;
        let ask = |bytes, account| {
            let question = GetAvailable {
                context,
                bytes,
                account,
            };
            // SAFETY: there is room for that many bytes. With none, it only says how many.
            unsafe { profiler.call(c"cuptiProfilerGetCounterAvailability", question) }
        };
        let mut available = vec![0; ask(0, std::ptr::null_mut())?.bytes];
        ask(available.len(), available.as_mut_ptr())?;
        let plan = Catalogue::new(profiler, &chip, Some(&available))?.plan(wanted)?;
        let enable = Enable { context, handle: 0 };
        // SAFETY: it holds no pointer but the context.
        let handle = unsafe { profiler.call(c"cuptiRangeProfilerEnable", enable) }?.handle;
        let names = plan.names();
        let mut reader = Self {
            profiler,
            target: Target { handle },
            plan,
            image: Vec::new(),
        };
        let question = GetImageSize {
            handle,
            names: names.as_ptr(),
            count: names.len(),
            ranges: 1,
            nodes: 1,
            bytes: 0,
        };
        // SAFETY: it points to that many C strings.
        let answer = unsafe { profiler.call(c"cuptiRangeProfilerGetCounterDataSize", question) }?;
        reader.image = vec![0; answer.bytes];
        Ok(reader)
    }

    pub fn plan(&self) -> &Plan<'a> {
        &self.plan
    }

    /// The next kernel to be launched is measured.
    pub fn start(&mut self) -> Result<()> {
        let (handle, bytes, image) = (
            self.target.handle,
            self.image.len(),
            self.image.as_mut_ptr(),
        );
        let clear = ClearImage {
            handle,
            bytes,
            image,
        };
        let config = SetConfig {
            handle,
            schedule_bytes: self.plan.schedule.len(),
            schedule: self.plan.schedule.as_ptr(),
            image_bytes: bytes,
            image,
            range: A_RANGE_FOR_EACH_KERNEL,
            replay: REPLAY_KERNELS,
            ranges: 1,
            levels: 1,
            first_level: 1,
            pass: 0,
            level: 1,
        };
        let profiler = self.profiler;
        // SAFETY: the schedule and the image live until the profiler is disabled.
        unsafe {
            profiler.call(c"cuptiRangeProfilerCounterDataImageInitialize", clear)?;
            profiler.call(c"cuptiRangeProfilerSetConfig", config)?;
            profiler
                .call(c"cuptiRangeProfilerStart", self.target)
                .map(drop)
        }
    }

    /// Returns `None` unless exactly one kernel ran, in all of its passes.
    pub fn stop(&mut self) -> Result<Option<Reading>> {
        let (profiler, handle) = (self.profiler, self.target.handle);
        let stop = Stop {
            handle,
            ..Default::default()
        };
        let count = CountRanges {
            image: self.image.as_ptr(),
            bytes: self.image.len(),
            ranges: 0,
        };
        // SAFETY: the handle and the image are ours. Decoding crashes unless the profiler has
        // started and stopped, and the first call fails if it has not.
        let outcome = unsafe {
            (
                profiler.call(c"cuptiRangeProfilerStop", stop)?.is_whole != 0,
                profiler
                    .call(
                        c"cuptiRangeProfilerDecodeData",
                        Decode { handle, dropped: 0 },
                    )?
                    .dropped,
                profiler
                    .call(c"cuptiRangeProfilerGetCounterDataInfo", count)?
                    .ranges,
            )
        };
        if outcome != (true, 0, 1) {
            return Ok(None);
        }
        self.plan.evaluate(&self.image).map(Some)
    }
}

impl Drop for CounterReader<'_> {
    fn drop(&mut self) {
        // SAFETY: it takes the handle alone, which is not used again.
        let _ = unsafe { (self.profiler).call(c"cuptiRangeProfilerDisable", self.target) };
    }
}
