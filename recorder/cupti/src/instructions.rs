//! SASS metrics: CUPTI patches a kernel's code to count how often each instruction runs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char};

use crate::layout::{parameters, records};
use crate::{Context, Function, Profiler, Result, owned};

/// The metrics that count executions by warps, and by their active threads.
const METRICS: [&CStr; 2] = [
    c"smsp__sass_inst_executed",
    c"smsp__sass_thread_inst_executed",
];

const SUMMED_OVER_THE_GPU: u8 = 0;

parameters! {
    FindMetric = "CUpti_SassMetrics_GetProperties_Params" {
        chip: *const c_char, name: *const c_char, found: Details
    }
    SetConfig = "CUpti_SassMetricsSetConfig_Params" {
        count: usize, metrics: *const Wanted, device: u32
    }
    UnsetConfig = "CUpti_SassMetricsUnsetConfig_Params" { device: u32 }
    Enable = "CUpti_SassMetricsEnable_Params" { context: usize, patches_at_launch: u8 }
    Disable = "CUpti_SassMetricsDisable_Params" { context: usize, dropped: usize }
    GetSizes = "CUpti_SassMetricsGetDataProperties_Params" {
        context: usize, records: usize, values_each: usize
    }
}

records! {
    Details = "CUpti_SassMetrics_MetricDetails" {
        id: u64, name: *const c_char, description: *const c_char
    }
    Wanted = "CUpti_SassMetrics_Config" { id: u64, granularity: u8 }
    Record = "CUpti_SassMetrics_Data" {
        size: usize, private: usize, cubin: u32, symbol: u32, function: *const c_char, offset: u32,
        values: *mut Value
    }
    Flush = "CUpti_SassMetricsFlushData_Params" {
        size: usize, private: usize, context: usize, records: usize, values_each: usize,
        place: *mut Record
    }
    Value = "CUpti_SassMetrics_InstanceValue" { metric: u64, value: u64 }
}

/// For each function, by the offset of each instruction: how many warps ran it, and how many
/// threads. Those that never ran are there too.
pub type Executed = BTreeMap<Function, BTreeMap<u32, [u64; 2]>>;

/// A device has one at a time.
pub struct InstructionCounter<'a> {
    profiler: &'a Profiler,
    context: usize,
    device: u32,
    metrics: [u64; 2],
    is_configured: bool,
    is_counting: bool,
}

impl<'a> InstructionCounter<'a> {
    pub fn new(profiler: &'a Profiler, Context(context): Context, device: u32) -> Result<Self> {
        let (chip, mut metrics) = (profiler.chip(device)?, [0; 2]);
        for (id, name) in metrics.iter_mut().zip(METRICS) {
            let question = FindMetric {
                chip: chip.as_ptr(),
                name: name.as_ptr(),
                ..Default::default()
            };
            // SAFETY: both are C strings.
            *id = unsafe { profiler.call(c"cuptiSassMetricsGetProperties", question) }?
                .found
                .id;
        }
        Ok(Self {
            profiler,
            context,
            device,
            metrics,
            is_configured: false,
            is_counting: false,
        })
    }

    /// CUPTI takes no configuration after one has been unset, so this waits for the first launch:
    /// a context in which nothing is counted must not use it up.
    fn configure(&mut self) -> Result<()> {
        let wanted = self.metrics.map(|id| Wanted {
            id,
            granularity: SUMMED_OVER_THE_GPU,
        });
        let config = SetConfig {
            count: wanted.len(),
            metrics: wanted.as_ptr(),
            device: self.device,
        };
        // SAFETY: CUPTI copies that many metrics.
        unsafe { self.profiler.call(c"cuptiSassMetricsSetConfig", config) }?;
        self.is_configured = true;
        Ok(())
    }

    /// Kernels that are launched from now on are patched. The counts stay 0 while CUPTI times
    /// concurrent kernels, which it does by patching too.
    pub fn start(&mut self) -> Result<()> {
        if !self.is_configured {
            self.configure()?;
        }
        let enable = Enable {
            context: self.context,
            patches_at_launch: 1,
        };
        // SAFETY: it holds no pointer but the context.
        unsafe { self.profiler.call(c"cuptiSassMetricsEnable", enable) }?;
        self.is_counting = true;
        Ok(())
    }

    /// Takes the counts, and gives the kernels their own code back. They must have ended.
    pub fn stop(&mut self) -> Result<Executed> {
        let executed = self.read();
        self.disable().and(executed)
    }

    fn read(&self) -> Result<Executed> {
        let question = GetSizes {
            context: self.context,
            ..Default::default()
        };
        // SAFETY: it holds no pointer but the context.
        let sizes =
            unsafe { (self.profiler).call(c"cuptiSassMetricsGetDataProperties", question) }?;
        let mut values = vec![Value::default(); sizes.records * sizes.values_each];
        if values.is_empty() {
            return Ok(Executed::new());
        }
        let record = |index| Record {
            size: size_of::<Record>(),
            values: values.as_mut_ptr().wrapping_add(index * sizes.values_each),
            ..Default::default()
        };
        let mut records: Vec<_> = (0..sizes.records).map(record).collect();
        let mut flush = Flush {
            // CUPTI refuses any other size, though it reads the last field too.
            size: std::mem::offset_of!(Flush, place),
            private: 0,
            context: self.context,
            records: sizes.records,
            values_each: sizes.values_each,
            place: records.as_mut_ptr(),
        };
        // SAFETY: there is room for that many records and values. CUPTI gives each record a C
        // string as its name, and we are done with the names when we free them.
        unsafe {
            self.profiler
                .call_with(c"cuptiSassMetricsFlushData", &mut flush)?;
            let functions = records.iter().map(|record| Function {
                cubin: record.cubin,
                name: owned(record.function),
            });
            let rows = (functions
                .zip(&records)
                .zip(values.chunks(sizes.values_each)))
            .map(|((function, record), values)| (function, record.offset, values));
            let executed = fold(rows, self.metrics);
            free_copied_names(&records);
            Ok(executed)
        }
    }

    fn disable(&mut self) -> Result<()> {
        let disable = Disable {
            context: self.context,
            dropped: 0,
        };
        self.is_counting = false;
        // SAFETY: it holds no pointer but the context.
        unsafe { self.profiler.call(c"cuptiSassMetricsDisable", disable) }.map(drop)
    }
}

impl Drop for InstructionCounter<'_> {
    fn drop(&mut self) {
        if self.is_counting {
            let _ = self.disable();
        }
        if self.is_configured {
            let unset = UnsetConfig {
                device: self.device,
            };
            // SAFETY: it holds no pointer.
            let _ = unsafe { self.profiler.call(c"cuptiSassMetricsUnsetConfig", unset) };
        }
    }
}

/// Frees the names of the records if CUPTI has made a copy for each.
///
/// No header says who owns a record's `functionName`. CUPTI 12.4 to 13.0 call `strdup` for every
/// record and keep no pointer to the copy, so not freeing them would leak up to a megabyte at each
/// launch. A function has many records, so a CUPTI that keeps its names shows itself by giving two
/// records the same pointer. Nothing is freed then.
///
/// # Safety
/// The records must be what one call of `cuptiSassMetricsFlushData` gave, and their names unused.
unsafe fn free_copied_names(records: &[Record]) {
    let names: BTreeSet<_> = records.iter().map(|record| record.function).collect();
    let functions = records.iter().map(|record| (record.cubin, record.symbol));
    if names.len() == records.len() && BTreeSet::from_iter(functions).len() < records.len() {
        for name in names {
            // SAFETY: the name is null, or a copy that `strdup` made for this record alone.
            unsafe { libc::free(name.cast_mut().cast()) };
        }
    }
}

/// CUPTI has a record for each metric of each instruction.
fn fold<'a>(
    records: impl Iterator<Item = (Function, u32, &'a [Value])>,
    metrics: [u64; 2],
) -> Executed {
    let mut executed = Executed::new();
    for (function, offset, values) in records {
        let sums = executed
            .entry(function)
            .or_default()
            .entry(offset)
            .or_default();
        for (sum, metric) in sums.iter_mut().zip(metrics) {
            let values = values.iter().filter(|value| value.metric == metric);
            *sum += values.map(|value| value.value).sum::<u64>();
        }
    }
    executed
}

#[test]
fn an_h200s_records_fold_into_the_trips_that_the_program_made() {
    let capture = include_str!("../../../testdata/cuda-kernels/sass-records.txt");
    let lines = |kind| {
        capture
            .lines()
            .filter_map(move |line| line.strip_prefix(kind))
    };
    let id = |name: &CStr| {
        let mut ids = lines("metric ").filter_map(|line| line.split_once(' '));
        let (_, id) = ids
            .find(|metric| metric.0.as_bytes() == name.to_bytes())
            .unwrap();
        id.parse().unwrap()
    };
    let record = |line: &str| {
        let words: Vec<_> = line.split([' ', ':']).collect();
        let function = Function {
            name: words[0].into(),
            cubin: u32::from_str_radix(words[1], 16).unwrap(),
        };
        let [offset, metric, value] = [2, 3, 4].map(|index| words[index].parse::<u64>().unwrap());
        (function, offset as u32, [Value { metric, value }])
    };
    let records: Vec<_> = lines("record ").map(record).collect();
    let rows = records
        .iter()
        .map(|record| (record.0.clone(), record.1, &record.2[..]));
    let (function, walk) = fold(rows, METRICS.map(id)).pop_first().unwrap();
    assert_eq!(function.name, "walk");

    let trips: Vec<u64> = (0..64 * 256).map(|thread| thread * 7 % 41).collect();
    let by_warps: u64 = trips.chunks(32).filter_map(|warp| warp.iter().max()).sum();
    assert_eq!(walk[&0], [trips.len() as u64 / 32, trips.len() as u64]);
    assert_eq!(walk[&0x100], [by_warps, trips.iter().sum::<u64>()]);
}
