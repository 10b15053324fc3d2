//! NVIDIA's management library, NVML. The numbers and layouts are those of `nvml.h`.

use std::ffi::{CStr, CString, c_char};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use gprec_format::tables::{Metrics, Throttling};
use gprec_ring::{Location, PciAddress};
use libloading::Library;

use super::sysfs::Counter;
use super::{Sensors, Target};

const LIBRARY: &str = "libnvidia-ml.so.1";

/// An `nvmlReturn_t`.
type Status = u32;
const NO_PERMISSION: Status = 4;
const FUNCTION_NOT_FOUND: Status = 13;
const GPU_IS_LOST: Status = 15;

const SM_CLOCK: usize = 1;
const MEMORY_CLOCK: usize = 2;
const CORE_SENSOR: usize = 0;

/// `nvmlDeviceGetPowerUsage` gives the mean of the last second on recent GPUs. This field does not.
const INSTANT_POWER: u32 = 186;
const UNSIGNED_INT: u32 = 1;

/// The bits of the reasons for a lower clock. The hardware's slowdown is set with either of its causes.
const POWER_CAP: u64 = 0x4;
const HARDWARE_SLOWDOWN: u64 = 0x8;
const THERMAL: u64 = 0x20 | 0x40;
const POWER_BRAKE: u64 = 0x80;

/// The ids of GPM's metrics: busy SMs, occupancy, tensor cores and memory bandwidth in percent, and then
/// both directions of PCIe and of NVLink in MiB a second.
const GPM_METRICS: [u32; 8] = [2, 3, 5, 10, 20, 21, 60, 61];
/// Two of its samples must be further apart than this.
const GPM_REFRESH: Duration = Duration::from_millis(100);
/// Each release makes the array in a request longer, without a new version. It had 477 entries in 13.5.
const GPM_ROOM: usize = 2048;

#[repr(C)]
#[derive(Default)]
struct MemoryInfo {
    version: u32,
    total_reserved_and_free: [u64; 3],
    used: u64,
}

#[repr(C)]
#[derive(Default)]
struct FieldValue {
    id: u32,
    scope: u32,
    times: [i64; 2],
    value_type: u32,
    status: Status,
    value: [u32; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct GpmMetric {
    id: u32,
    status: Status,
    value: f64,
    names: [usize; 3],
}

#[repr(C)]
struct GpmRequest {
    version: u32,
    count: u32,
    samples: [usize; 2],
    metrics: [GpmMetric; GPM_ROOM],
}

struct Nvml(Library);

static NVML: LazyLock<Result<Nvml, String>> = LazyLock::new(|| {
    // SAFETY: it is NVIDIA's library, and this process exists to bear what that does.
    let nvml = unsafe { Library::new(LIBRARY) }.map(Nvml).map_err(|_| {
        format!("{LIBRARY} cannot be loaded. It comes with the driver, and a container needs NVIDIA_DRIVER_CAPABILITIES to include utility")
    })?;
    // SAFETY: it takes no arguments.
    match unsafe { nvml.call(c"nvmlInit_v2", &[]) } {
        Ok(()) => Ok(nvml),
        Err(status) => Err(format!("NVML does not start: {}", nvml.explain(status))),
    }
});

fn address<T>(place: &mut T) -> usize {
    std::ptr::from_mut(place) as usize
}

impl Nvml {
    /// # Safety
    /// The arguments must be what the function takes: at most three, each an integer or a pointer.
    unsafe fn call(&self, name: &CStr, arguments: &[usize]) -> Result<(), Status> {
        type Function = unsafe extern "C" fn(usize, usize, usize) -> Status;
        let word = |at: usize| arguments.get(at).copied().unwrap_or(0);
        // SAFETY: a function ignores the registers of arguments that it does not have.
        let status = unsafe {
            let function = self.0.get::<Function>(name.to_bytes_with_nul());
            function.map_or(FUNCTION_NOT_FOUND, |function| {
                function(word(0), word(1), word(2))
            })
        };
        if status == 0 { Ok(()) } else { Err(status) }
    }

    /// Calls a function whose last argument is a place for its answer, which starts as `blank`.
    ///
    /// # Safety
    /// As for [`Self::call`], and the answer must be a `T`.
    unsafe fn ask<T>(&self, name: &CStr, arguments: &[usize], mut blank: T) -> Result<T, Status> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.call(name, &[arguments, &[address(&mut blank)]].concat()) }?;
        Ok(blank)
    }

    fn explain(&self, status: Status) -> String {
        type Explain = unsafe extern "C" fn(Status) -> *const c_char;
        // SAFETY: that is the function's type, and it gives null or a C string that NVML keeps.
        let text = unsafe {
            let text = self
                .0
                .get::<Explain>(b"nvmlErrorString\0")
                .ok()
                .map(|explain| explain(status));
            text.filter(|text| !text.is_null())
                .map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        text.map_or(format!("error {status}"), Into::into)
    }

    /// An instance under MIG has a UUID of its own and no sensors, so its address finds the whole GPU.
    fn find(&self, Location { uuid, pci }: Location) -> Result<usize, String> {
        let by_uuid = uuid.map(|uuid| {
            let mut text = format!("{:032x}", u128::from_be_bytes(uuid));
            [20, 16, 12, 8]
                .into_iter()
                .for_each(|at| text.insert(at, '-'));
            (c"nvmlDeviceGetHandleByUUID", format!("GPU-{text}"))
        });
        let by_address = pci.and_then(
            |PciAddress {
                 domain,
                 bus,
                 device,
                 ..
             }| {
                Some((
                    c"nvmlDeviceGetHandleByPciBusId_v2",
                    format!("{:08X}:{bus:02X}:{device:02X}.0", domain?),
                ))
            },
        );
        let mut cause = "its driver gives neither a UUID nor a PCI address".to_owned();
        for (function, name) in by_uuid.into_iter().chain(by_address) {
            let text = CString::new(&*name).unwrap_or_default();
            // SAFETY: both functions take a C string and a place for a handle.
            match unsafe { self.ask(function, &[text.as_ptr() as usize], 0_usize) } {
                Ok(handle) => return Ok(handle),
                Err(status) => {
                    cause = format!("NVML does not find {name}: {}", self.explain(status))
                }
            }
        }
        Err(cause)
    }
}

/// The performance monitors of Hopper and later GPUs, which give the change between two samples.
struct Monitors {
    request: Box<GpmRequest>,
    /// When the first of the request's samples was taken.
    sampled: Option<Instant>,
}

pub(super) struct Gpu {
    nvml: &'static Nvml,
    handle: usize,
    max_clock_mhz: Option<u32>,
    millijoules: Counter,
    monitors: Option<Monitors>,
    /// The last reading's failure that the user can do something about, if it had one.
    refusal: Option<Status>,
}

impl Monitors {
    fn open(nvml: &Nvml, handle: usize) -> Option<Self> {
        // SAFETY: the first takes a structure of its version and the answer, and the second a place
        // for a handle.
        let samples = unsafe {
            let [_, is_supported] = nvml
                .ask(c"nvmlGpmQueryDeviceSupport", &[handle], [1_u32, 0])
                .ok()?;
            let allocate = || nvml.ask(c"nvmlGpmSampleAlloc", &[], 0_usize).ok();
            (is_supported != 0).then(|| Some([allocate()?, allocate()?]))??
        };
        let request = Box::new(GpmRequest {
            version: 1,
            count: GPM_METRICS.len() as u32,
            samples,
            metrics: [GpmMetric::default(); GPM_ROOM],
        });
        Some(Self {
            request,
            sampled: None,
        })
    }

    /// Returns a value for each of `GPM_METRICS`, where there is one.
    fn read(&mut self, nvml: &Nvml, handle: usize) -> Result<[Option<f64>; 8], Status> {
        if self
            .sampled
            .is_some_and(|then| then.elapsed() <= GPM_REFRESH)
        {
            return Ok([None; 8]);
        }
        let request = &mut *self.request;
        // SAFETY: it takes a device, and a sample that NVML has allocated.
        unsafe { nvml.call(c"nvmlGpmSampleGet", &[handle, request.samples[1]]) }?;
        (request.metrics.iter_mut().zip(GPM_METRICS)).for_each(|(metric, id)| metric.id = id);
        let has_two = self.sampled.replace(Instant::now()).is_some();
        // SAFETY: the request has the layout of the version that it states, and two filled samples.
        let is_known =
            has_two && unsafe { nvml.call(c"nvmlGpmMetricsGet", &[address(request)]) }.is_ok();
        request.samples.swap(0, 1);
        Ok(std::array::from_fn(|at| {
            let GpmMetric { status, value, .. } = request.metrics[at];
            (is_known && status == 0 && value.is_finite()).then_some(value)
        }))
    }
}

impl Gpu {
    pub(super) fn open(target: &Target) -> Result<Self, String> {
        let nvml = NVML.as_ref()?;
        let handle = nvml.find(target.location)?;
        // SAFETY: it takes a device, a clock and a place for an `unsigned int`.
        let max_clock = unsafe { nvml.ask(c"nvmlDeviceGetMaxClockInfo", &[handle, SM_CLOCK], 0) };
        Ok(Self {
            nvml,
            handle,
            max_clock_mhz: max_clock.ok(),
            millijoules: Counter::default(),
            monitors: (target.may_use_monitors)
                .then(|| Monitors::open(nvml, handle))
                .flatten(),
            refusal: None,
        })
    }

    fn keep<T>(&mut self, answer: Result<T, Status>) -> Option<T> {
        if let Err(status @ (NO_PERMISSION | GPU_IS_LOST)) = answer {
            self.refusal = Some(status);
        }
        answer.ok()
    }

    /// # Safety
    /// The function must take the device, then `argument` if there is one, and a place for a `T`.
    unsafe fn ask<T>(&mut self, name: &CStr, argument: Option<usize>, blank: T) -> Option<T> {
        let arguments = Vec::from_iter([self.handle].into_iter().chain(argument));
        // SAFETY: the caller vouches for the function.
        self.keep(unsafe { self.nvml.ask(name, &arguments, blank) })
    }

    fn milliwatts(&mut self) -> Option<u32> {
        let field = FieldValue {
            id: INSTANT_POWER,
            ..FieldValue::default()
        };
        // SAFETY: the first takes a count and so many fields, and the second gives an `unsigned int`.
        unsafe {
            let field = self.ask(c"nvmlDeviceGetFieldValues", Some(1), field);
            let field = field.filter(|field| field.status == 0 && field.value_type == UNSIGNED_INT);
            (field.map(|field| field.value[0]))
                .or_else(|| self.ask(c"nvmlDeviceGetPowerUsage", None, 0))
        }
    }

    fn throttling(&mut self) -> Option<Throttling> {
        // Releases before 535 have only the second name.
        let names = [
            c"nvmlDeviceGetCurrentClocksEventReasons",
            c"nvmlDeviceGetCurrentClocksThrottleReasons",
        ];
        // SAFETY: both give an `unsigned long long`.
        let reasons = names
            .into_iter()
            .find_map(|name| unsafe { self.ask(name, None, 0_u64) })?;
        Some(Throttling {
            power: reasons & POWER_CAP != 0,
            thermal: reasons & THERMAL != 0,
            hardware: reasons & POWER_BRAKE != 0
                || reasons & (HARDWARE_SLOWDOWN | THERMAL) == HARDWARE_SLOWDOWN,
        })
    }
}

impl Sensors for Gpu {
    fn read(&mut self) -> Metrics {
        self.refusal = None;
        let monitored =
            (self.monitors.as_mut()).map(|monitors| monitors.read(self.nvml, self.handle));
        let [
            sm_busy,
            occupancy,
            tensor,
            bandwidth,
            pcie_out,
            pcie_in,
            link_in,
            link_out,
        ] = monitored
            .and_then(|values| self.keep(values))
            .unwrap_or_default();
        let memory = MemoryInfo {
            version: size_of::<MemoryInfo>() as u32 | 2 << 24,
            ..MemoryInfo::default()
        };
        // SAFETY: each blank has the type of its function's answer. Utilisation is two `unsigned int`s.
        let (clock_mhz, memory_clock_mhz, celsius, limit, memory, utilisation, energy) = unsafe {
            (
                self.ask(c"nvmlDeviceGetClockInfo", Some(SM_CLOCK), 0_u32),
                self.ask(c"nvmlDeviceGetClockInfo", Some(MEMORY_CLOCK), 0_u32),
                self.ask(c"nvmlDeviceGetTemperature", Some(CORE_SENSOR), 0_u32),
                self.ask(c"nvmlDeviceGetEnforcedPowerLimit", None, 0_u32),
                self.ask(c"nvmlDeviceGetMemoryInfo_v2", None, memory),
                self.ask(c"nvmlDeviceGetUtilizationRates", None, [0_u32; 2]),
                self.ask(c"nvmlDeviceGetTotalEnergyConsumption", None, 0_u64),
            )
        };
        let watts = |milliwatts: u32| f64::from(milliwatts) / 1e3;
        // Further digits are noise, and would only make the trace larger.
        let share = |percent: f64| ((percent * 10.0).round() / 1e3).clamp(0.0, 1.0);
        let rate = |one: Option<f64>, other: Option<f64>| {
            Some(((one? + other?) * 1024.0).round() * 1024.0)
        };
        Metrics {
            power_watts: self.milliwatts().map(watts),
            power_limit_watts: limit.map(watts),
            energy_joules: (self.millijoules.advance(energy))
                .map(|(millijoules, _)| millijoules / 1e3),
            clock_mhz,
            max_clock_mhz: clock_mhz.and(self.max_clock_mhz),
            memory_clock_mhz,
            throttling: self.throttling(),
            temperature_celsius: celsius.map(f64::from),
            memory_bytes: memory.map(|memory| memory.used),
            busy: utilisation.map(|[percent, _]| share(percent.into())),
            sm_busy: sm_busy.map(share),
            sm_occupancy: occupancy.map(share),
            tensor_busy: tensor.map(share),
            memory_bandwidth: bandwidth.map(share),
            pcie_bytes_per_second: rate(pcie_out, pcie_in),
            nvlink_bytes_per_second: rate(link_in, link_out),
            ..Metrics::default()
        }
    }

    fn refusal(&self) -> Option<String> {
        let status = self.refusal?;
        let remedy = if status == NO_PERMISSION {
            "; record as root to get them"
        } else {
            ""
        };
        Some(format!(
            "NVML answers \"{}\"{remedy}",
            self.nvml.explain(status)
        ))
    }
}
