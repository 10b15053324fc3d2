//! Finds CUPTI, and the few of its functions and the driver's that the timeline needs.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gprec_ring::{cupti_advice, cupti_candidates};

use super::hooks::Context;
use crate::libraries::{self, Library};

/// The values of `cuptiGetVersion` from CUDA 12.0 to the last of 13.
const KNOWN_VERSIONS: std::ops::Range<u32> = 18..140_000;

const NOT_INITIALIZED: u32 = 15;
const INSUFFICIENT_PRIVILEGES: [u32; 2] = [35, 40];
const ANOTHER_SUBSCRIBER: u32 = 39;

const BUFFER_FOR_EACH_THREAD: u32 = 9;
const LONGEST_PERIOD_MS: u32 = 2_000_000_000;

pub(super) type Callback = extern "C" fn(usize, u32, u32, *const c_void);
pub(super) type BufferRequested = extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub(super) type BufferCompleted = extern "C" fn(Context, u32, *mut u8, usize, usize);

/// Declares a struct of functions that return a status, and how to fill it from a library.
macro_rules! functions {
    ($table:ident { $($field:ident = $name:literal ($($argument:ty),*);)* }) => {
        pub(super) struct $table {
            $(pub(super) $field: unsafe extern "C" fn($($argument),*) -> u32,)*
        }

        impl $table {
            fn of(library: &Library) -> Option<Self> {
                type Address = usize;
                // SAFETY: each type is that of the function named.
                Some(unsafe {
                    Self {$($field: std::mem::transmute::<
                        Address,
                        unsafe extern "C" fn($($argument),*) -> u32,
                    >(library.symbol($name)?),)*}
                })
            }
        }
    };
}

functions!(Functions {
    version = c"cuptiGetVersion"(*mut u32);
    result_string = c"cuptiGetResultString"(u32, *mut *const c_char);
    timestamp = c"cuptiGetTimestamp"(*mut u64);
    device_id = c"cuptiGetDeviceId"(Context, *mut u32);
    stream_id = c"cuptiGetStreamIdEx"(Context, usize, u8, *mut u32);
    subscribe = c"cuptiSubscribe"(*mut usize, Callback, usize);
    unsubscribe = c"cuptiUnsubscribe"(usize);
    enable_callback = c"cuptiEnableCallback"(u32, usize, u32, u32);
    callback_name = c"cuptiGetCallbackName"(u32, u32, *mut *const c_char);
    register_buffers = c"cuptiActivityRegisterCallbacks"(BufferRequested, BufferCompleted);
    set_attribute = c"cuptiActivitySetAttribute"(u32, *mut usize, *mut u8);
    enable = c"cuptiActivityEnable"(u32);
    disable = c"cuptiActivityDisable"(u32);
    flush = c"cuptiActivityFlushAll"(u32);
    next_record = c"cuptiActivityGetNextRecord"(*mut u8, usize, *mut *mut u8);
    dropped = c"cuptiActivityGetNumDroppedRecords"(Context, u32, *mut usize);
});

functions!(Driver {
    version = c"cuDriverGetVersion"(*mut u32);
    error_name = c"cuGetErrorName"(i32, *mut *const c_char);
    device_name = c"cuDeviceGetName"(*mut u8, i32, u32);
    device_uuid = c"cuDeviceGetUuid_v2"(*mut [u8; 16], u32);
    device_memory = c"cuDeviceTotalMem_v2"(*mut usize, u32);
    device_attribute = c"cuDeviceGetAttribute"(*mut i32, u32, u32);
    is_capturing = c"cuStreamIsCapturing"(usize, *mut u32);
});

pub(super) struct Cupti {
    pub(super) call: Functions,
    pub(super) driver: Driver,
    /// As `cuptiGetVersion` gives it: below 100 for CUDA 12, and from 130000 for CUDA 13.
    pub(super) version: u32,
    pub(super) driver_version: u32,
    pub(super) path: PathBuf,
    library: Library,
    driver_library: Library,
}

/// Asks a function for one value. `None` if it fails.
pub(super) fn ask<T: Default>(function: impl FnOnce(*mut T) -> u32) -> Option<T> {
    let mut value = T::default();
    (function(&raw mut value) == 0).then_some(value)
}

/// Asks a function for a string that its library keeps.
pub(super) fn ask_text(function: impl FnOnce(*mut *const c_char) -> u32) -> Option<String> {
    let text = ask(function).filter(|text| !text.is_null())?;
    // SAFETY: the functions that this is used with give C strings.
    Some(unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

impl Cupti {
    /// A CUPTI that the program has loaded comes first, as only one can trace at a time.
    pub(super) fn load() -> Result<Self, String> {
        let loaded = Library::all();
        let named = |prefix| (loaded.iter()).filter(move |it| it.file_name_starts_with(prefix));
        let (driver, driver_library) = named("libcuda.so")
            .find_map(|library| Some((Driver::of(library)?, library.clone())))
            .ok_or("the driver is too old; gprec needs one for CUDA 12 or later")?;
        // SAFETY: it takes a place for the answer, and works before the driver has started.
        let driver_version = ask(|it| unsafe { (driver.version)(it) }).unwrap_or(0);
        let usable = |library: Library| {
            let call = Functions::of(&library)?;
            // SAFETY: it takes a place for the answer.
            let version = ask(|it| unsafe { (call.version)(it) })?;
            (KNOWN_VERSIONS.contains(&version)).then_some((call, version, library))
        };
        let on_disk = || {
            let paths: Vec<&Path> = loaded.iter().map(Library::path).collect();
            let candidates = cupti_candidates(driver_version, &paths);
            candidates.iter().find_map(|path| usable(open(path)?))
        };
        let (call, version, library) = (named("libcupti").cloned().find_map(usable))
            .or_else(on_disk)
            .ok_or_else(|| cupti_advice(driver_version))?;
        libraries::pin(call.version as usize);
        libraries::pin(driver.version as usize);
        Ok(Self {
            call,
            driver,
            version,
            driver_version,
            path: library.path().into(),
            library,
            driver_library,
        })
    }

    pub(super) fn symbol(&self, name: &CStr) -> Option<usize> {
        self.library.symbol(name)
    }

    pub(super) fn driver_symbol(&self, name: &CStr) -> Option<usize> {
        self.driver_library.symbol(name)
    }

    /// Leaves every flush to us. CUPTI's own thread would flush when it sees fit, and whenever a
    /// thread that has a buffer to itself ends. Call before any buffer is asked for.
    pub(super) fn stop_own_flushes(&self) {
        self.set_flag(BUFFER_FOR_EACH_THREAD, false);
        self.set_flush_period(LONGEST_PERIOD_MS);
    }

    /// 0 has CUPTI flush when it sees fit.
    pub(super) fn set_flush_period(&self, period_ms: u32) {
        type SetPeriod = unsafe extern "C" fn(u32) -> u32;
        if let Some(address) = self.symbol(c"cuptiActivityFlushPeriod") {
            // SAFETY: that is the function's type, and it takes any period.
            unsafe { std::mem::transmute::<usize, SetPeriod>(address)(period_ms) };
        }
    }

    /// Sets one of the attributes of activities, if this CUPTI has it.
    pub(super) fn set_flag(&self, attribute: u32, value: bool) {
        let (mut size, mut value) = (1, value.into());
        // SAFETY: the value has the size that we give.
        unsafe { (self.call.set_attribute)(attribute, &mut size, &mut value) };
    }

    pub(super) fn result_text(&self, result: u32) -> String {
        // SAFETY: it takes any number, and a place for the answer.
        ask_text(|it| unsafe { (self.call.result_string)(result, it) })
            .unwrap_or_else(|| format!("CUPTI error {result}"))
    }

    /// Turns a failure into its cause and its cure.
    pub(super) fn check(&self, result: u32) -> Result<(), String> {
        let cure = match result {
            0 => return Ok(()),
            ANOTHER_SUBSCRIBER => {
                "another profiler or a debugger has the GPU's tracing; run one tool at a time"
            }
            _ if INSUFFICIENT_PRIVILEGES.contains(&result) => {
                "run as root, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0"
            }
            NOT_INITIALIZED => {
                "it may not fit the driver; put the CUPTI of the driver's CUDA release, which \
                 nvidia-smi shows, first in LD_LIBRARY_PATH"
            }
            _ => "check that this CUPTI supports the GPU and its driver",
        };
        let (path, text) = (self.path.display(), self.result_text(result));
        Err(format!("{path} says {text}: {cure}"))
    }
}

fn open(path: &Path) -> Option<Library> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: the name is a C string, and the library is one that programs load like this.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
    let address = (!handle.is_null()).then(|| libraries::symbol(handle, c"cuptiGetVersion"));
    Library::containing(address??)
}
