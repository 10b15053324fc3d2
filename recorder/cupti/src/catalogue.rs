//! A chip's metrics, and how to schedule some of them on its counters. None of this needs a GPU.

use std::ffi::{CStr, CString, c_char};

use crate::layout::parameters;
use crate::{Profiler, Reading, Result, borrowed, owned};

const DURATION: &str = "gpu__time_duration.sum";

/// What the name `default` stands for, and what each is.
pub const DEFAULT_METRICS: [(&str, &str); 9] = [
    (DURATION, "the kernel's time"),
    (
        "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        "SM throughput",
    ),
    (
        "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
        "memory throughput",
    ),
    (
        "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
        "DRAM throughput",
    ),
    (
        "sm__warps_active.avg.pct_of_peak_sustained_active",
        "achieved occupancy",
    ),
    ("l1tex__t_sector_hit_rate.pct", "L1 hit rate"),
    ("lts__t_sector_hit_rate.pct", "L2 hit rate"),
    ("dram__bytes.sum", "bytes to and from DRAM"),
    ("smsp__inst_executed.sum", "instructions executed by warps"),
];

const RANGE_PROFILER: u32 = 0;

/// The kinds of metric.
const COUNTER: u32 = 0;
const RATIO: u32 = 1;
const THROUGHPUT: u32 = 2;

parameters! {
    Open = "CUpti_Profiler_Host_Initialize_Params" {
        purpose: u32, chip: *const c_char, available: *const u8, host: usize
    }
    Close = "CUpti_Profiler_Host_Deinitialize_Params" { host: usize }
    List = "CUpti_Profiler_Host_GetBaseMetrics_Params" {
        host: usize, kind: u32, names: *const *const c_char, count: usize
    }
    Describe = "CUpti_Profiler_Host_GetMetricProperties_Params" {
        host: usize, name: *const c_char, description: *const c_char, part: *const c_char,
        unit: *const c_char, kind: u32
    }
    Add = "CUpti_Profiler_Host_ConfigAddMetrics_Params" {
        host: usize, names: *const *const c_char, count: usize
    }
    GetScheduleSize = "CUpti_Profiler_Host_GetConfigImageSize_Params" { host: usize, bytes: usize }
    GetSchedule = "CUpti_Profiler_Host_GetConfigImage_Params" {
        host: usize, bytes: usize, schedule: *mut u8
    }
    CountPasses = "CUpti_Profiler_Host_GetNumOfPasses_Params" {
        bytes: usize, schedule: *const u8, passes: usize
    }
    Evaluate = "CUpti_Profiler_Host_EvaluateToGpuValues_Params" {
        host: usize, image: *const u8, bytes: usize, range: usize, names: *const *const c_char,
        count: usize, values: *mut f64
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    /// The metric's name with its suffix, as in `dram__bytes.sum`.
    pub name: String,
    pub description: String,
    pub unit: Option<String>,
    /// Whether the values of several launches can be added.
    pub is_sum: bool,
}

pub struct Catalogue<'a> {
    profiler: &'a Profiler,
    chip: CString,
    available: Option<Vec<u8>>,
    host: usize,
}

/// The metrics that a user asked for, scheduled on a chip's counters.
pub struct Plan<'a> {
    pub metrics: Vec<Metric>,
    /// The names that the chip has no metric for.
    pub unknown: Vec<String>,
    /// Those that cannot be read with the ones before them, as PCIe's cannot with an SM's.
    pub refused: Vec<String>,
    /// How often a kernel has to run.
    pub passes: u32,
    /// Those of `metrics`, and then the kernel's time if it is not among them.
    names: Vec<CString>,
    pub(crate) schedule: Vec<u8>,
    catalogue: Catalogue<'a>,
}

impl<'a> Catalogue<'a> {
    /// `available` is a device's own account of its counters.
    pub fn new(profiler: &'a Profiler, chip: &CStr, available: Option<&[u8]>) -> Result<Self> {
        let open = Open {
            purpose: RANGE_PROFILER,
            chip: chip.as_ptr(),
            available: available.map_or_else(std::ptr::null, <[u8]>::as_ptr),
            host: 0,
        };
        // SAFETY: the name is a C string, and the account is CUPTI's own or null.
        let host = unsafe { profiler.call(c"cuptiProfilerHostInitialize", open) }?.host;
        Ok(Self {
            profiler,
            chip: chip.into(),
            available: available.map(Vec::from),
            host,
        })
    }

    /// Every metric, with its usual suffix, in the order of their names.
    pub fn metrics(&self) -> Result<Vec<Metric>> {
        let mut metrics = Vec::new();
        for kind in [COUNTER, RATIO, THROUGHPUT] {
            let question = List {
                host: self.host,
                kind,
                ..Default::default()
            };
            // SAFETY: the handle is ours.
            let list =
                unsafe { (self.profiler).call(c"cuptiProfilerHostGetBaseMetrics", question) }?;
            // SAFETY: CUPTI keeps that many C strings.
            let name = |index| unsafe { owned(*list.names.add(index)) };
            // Those with a prefix repeat others, for periodic sampling.
            let names: Vec<_> = (0..list.count)
                .map(name)
                .filter(|name| !name.contains('.'))
                .collect();
            metrics.extend(names.iter().filter_map(|name| self.find(name)));
        }
        metrics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(metrics)
    }

    /// A name without a suffix gets the usual one for its kind.
    fn find(&self, name: &str) -> Option<Metric> {
        if !name.contains('.') {
            // CUPTI 12 does not tell a bare name's kind, so each kind's suffix is tried.
            let of_a_ratio = if name.ends_with("_rate") {
                "pct"
            } else {
                "ratio"
            };
            let suffixes = ["sum", of_a_ratio, "avg.pct_of_peak_sustained_elapsed"];
            return suffixes
                .iter()
                .find_map(|suffix| self.find(&format!("{name}.{suffix}")));
        }
        let c_name = CString::new(name).ok()?;
        let question = Describe {
            host: self.host,
            name: c_name.as_ptr(),
            ..Default::default()
        };
        let function = c"cuptiProfilerHostGetMetricProperties";
        // SAFETY: the name is a C string.
        let found = unsafe { self.profiler.call(function, question) }.ok()?;
        // SAFETY: they are C strings of CUPTI's.
        let (description, unit) = unsafe { (owned(found.description), borrowed(found.unit)) };
        Some(Metric {
            name: name.into(),
            description,
            unit: (!unit.is_empty()).then(|| unit.to_string_lossy().into()),
            is_sum: found.kind == COUNTER && name.ends_with(".sum"),
        })
    }

    /// A catalogue of its own that holds these metrics. CUPTI gives each addition separate passes,
    /// and takes none after one has failed.
    fn holding(&self, metrics: &[Metric]) -> Result<Self> {
        let fresh = Self::new(self.profiler, &self.chip, self.available.as_deref())?;
        let names = names_with_duration(metrics);
        let names = pointers(&names);
        let add = Add {
            host: fresh.host,
            names: names.as_ptr(),
            count: names.len(),
        };
        // SAFETY: it points to that many C strings.
        unsafe { (self.profiler).call(c"cuptiProfilerHostConfigAddMetrics", add) }?;
        Ok(fresh)
    }

    /// Schedules those of the `wanted` that can be measured, each once.
    pub fn plan(&self, wanted: &[String]) -> Result<Plan<'a>> {
        let expanded = wanted.iter().flat_map(|name| match name.as_str() {
            "default" => DEFAULT_METRICS.map(|metric| metric.0).into(),
            name => vec![name],
        });
        let (mut metrics, mut unknown) = (Vec::new(), Vec::new());
        for name in expanded {
            match self.find(name) {
                Some(metric) if metrics.contains(&metric) => {}
                Some(metric) => metrics.push(metric),
                None => unknown.push(name.into()),
            }
        }
        let mut refused = Vec::new();
        let catalogue = self.holding(&metrics).or_else(|_| {
            for metric in std::mem::take(&mut metrics) {
                metrics.push(metric);
                if self.holding(&metrics).is_err() {
                    refused.extend(metrics.pop().map(|metric| metric.name));
                }
            }
            self.holding(&metrics)
        })?;
        let (profiler, host) = (self.profiler, catalogue.host);
        // SAFETY: the schedule has the size that CUPTI asked for.
        let (schedule, passes) = unsafe {
            let question = GetScheduleSize { host, bytes: 0 };
            let bytes = profiler
                .call(c"cuptiProfilerHostGetConfigImageSize", question)?
                .bytes;
            let mut room = vec![0; bytes];
            let schedule = room.as_mut_ptr();
            let question = GetSchedule {
                host,
                bytes,
                schedule,
            };
            profiler.call(c"cuptiProfilerHostGetConfigImage", question)?;
            let question = CountPasses {
                bytes,
                schedule,
                passes: 0,
            };
            (
                room,
                profiler
                    .call(c"cuptiProfilerHostGetNumOfPasses", question)?
                    .passes,
            )
        };
        Ok(Plan {
            names: names_with_duration(&metrics),
            metrics,
            unknown,
            refused,
            passes: passes as u32,
            schedule,
            catalogue,
        })
    }
}

impl Drop for Catalogue<'_> {
    fn drop(&mut self) {
        let close = Close { host: self.host };
        // SAFETY: the handle is ours, and is not used again.
        let _ = unsafe { self.profiler.call(c"cuptiProfilerHostDeinitialize", close) };
    }
}

impl Plan<'_> {
    pub(crate) fn names(&self) -> Vec<*const c_char> {
        pointers(&self.names)
    }

    /// Computes the metrics from the raw counts of one kernel.
    pub(crate) fn evaluate(&self, image: &[u8]) -> Result<Reading> {
        let (names, mut values) = (self.names(), vec![f64::NAN; self.names.len()]);
        let Catalogue { profiler, host, .. } = &self.catalogue;
        let question = Evaluate {
            host: *host,
            image: image.as_ptr(),
            bytes: image.len(),
            range: 0,
            names: names.as_ptr(),
            count: names.len(),
            values: values.as_mut_ptr(),
        };
        // SAFETY: there are that many names, and as many places for values.
        unsafe { profiler.call(c"cuptiProfilerHostEvaluateToGpuValues", question) }?;
        let duration = (self.names.iter().zip(&values))
            .find(|(name, value)| name.as_bytes() == DURATION.as_bytes() && value.is_finite());
        let duration_ns = duration.map(|(_, &value)| value as u64);
        values.truncate(self.metrics.len());
        Ok(Reading {
            values,
            duration_ns,
        })
    }
}

fn names_with_duration(metrics: &[Metric]) -> Vec<CString> {
    let names = metrics.iter().map(|metric| metric.name.as_str());
    let duration = names
        .clone()
        .all(|name| name != DURATION)
        .then_some(DURATION);
    names.chain(duration).flat_map(CString::new).collect()
}

fn pointers(names: &[CString]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

#[cfg(test)]
mod tests;
