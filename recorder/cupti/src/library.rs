//! Loads the first copy of CUPTI that works. The agent and `gprec --check` both load it this way,
//! so that they come to the same verdict.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use crate::{Error, borrowed, owned, search};

/// The values of `cuptiGetVersion` from CUDA 12.0 to the last release of 13.
const KNOWN_VERSIONS: Range<u32> = 18..140_000;

const INSUFFICIENT_PRIVILEGES: [u32; 2] = [35, 40];
const ANOTHER_SUBSCRIBER: u32 = 39;

/// Looks a name up in a `dlopen` handle. The agent passes its own, because it replaces `dlsym`.
pub type LookUp = unsafe fn(*mut c_void, &CStr) -> Option<usize>;

/// A copy of CUPTI from CUDA 12 or 13. It stays loaded for the rest of the process.
#[derive(Clone)]
pub struct Library {
    handle: NonNull<c_void>,
    look_up: LookUp,
    driver_version: u32,
    pub path: PathBuf,
    /// As `cuptiGetVersion` gives it: below 100 for CUDA 12, and from 130000 for CUDA 13.
    pub version: u32,
}

// SAFETY: any thread may use a `dlopen` handle, and this one is never closed.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Tries the copies of CUPTI in turn, until `attach` succeeds with one. `attach` fails with a
    /// `CUptiResult`. The error names the first failure, with its remedy.
    ///
    /// `loaded` has the paths of all libraries that the program has loaded.
    ///
    /// # Safety
    /// `look_up` must behave as `dlsym` does, and NVIDIA's driver must be loaded: without it,
    /// CUPTI 13.2 overflows the stack in any call.
    pub unsafe fn load<T>(
        driver_version: u32,
        loaded: &[&Path],
        look_up: LookUp,
        mut attach: impl FnMut(Self) -> Result<T, u32>,
    ) -> Result<T, String> {
        let mut first_failure = None;
        for path in search::candidates(search::newest_major(driver_version), loaded) {
            // SAFETY: the path is that of a CUPTI, and the caller vouches for the rest.
            let failure = match unsafe { Self::open(&path, driver_version, look_up) } {
                Err(failure) => failure,
                // A copy that fails here is not closed, since the driver may now point into it.
                Ok(library) => match attach(library.clone()) {
                    Ok(attached) => return Ok(attached),
                    Err(code) if remedy_for_any_copy(code).is_some() => {
                        return Err(library.explain(code));
                    }
                    Err(code) => Some(library.explain(code)),
                },
            };
            first_failure = first_failure.or(failure);
        }
        Err(
            first_failure.unwrap_or_else(|| match driver_version / 1000 {
                major @ ..12 => format!("the driver is for CUDA {major}; gprec needs 12 or later"),
                _ => format!("CUPTI was not found; {}", how_to_install(driver_version)),
            }),
        )
    }

    /// Closes the library again unless it is of use. The error is `None` if there is none to open.
    ///
    /// # Safety
    /// As for [`Self::load`], and the path must be that of a CUPTI.
    unsafe fn open(
        path: &Path,
        driver_version: u32,
        look_up: LookUp,
    ) -> Result<Self, Option<String>> {
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|_| None)?;
        // SAFETY: the name is a C string, and programs load CUPTI in this way.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
        let Some(handle) = NonNull::new(handle) else {
            // SAFETY: `dlerror` gives null or a C string.
            let cause = unsafe { owned(libc::dlerror()) };
            let remedy = how_to_install(driver_version);
            return Err(path.is_absolute().then(|| format!("{cause}; {remedy}")));
        };
        let mut library = Self {
            handle,
            look_up,
            driver_version,
            path: path.into(),
            version: 0,
        };
        let failure = match library.identify() {
            Ok(()) if KNOWN_VERSIONS.contains(&library.version) => return Ok(library),
            Ok(()) => format!(
                "{} is of a release that gprec does not know (version {}); {}",
                library.path.display(),
                library.version,
                how_to_install(driver_version)
            ),
            Err(code) => library.explain(code),
        };
        // SAFETY: this gives back our own reference, and nothing of the library is in use.
        unsafe { libc::dlclose(handle.as_ptr()) };
        Err(Some(failure))
    }

    /// Fills in the path and the version. From CUDA 13.2 on, `cuptiGetVersion` binds CUPTI to the
    /// driver first, and fails if it cannot.
    fn identify(&mut self) -> Result<(), u32> {
        type GetVersion = unsafe extern "C" fn(*mut u32) -> u32;
        let address = (self.symbol(c"cuptiGetVersion")).ok_or(Error::NOT_IMPLEMENTED)?;
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: all zeros is a valid `Dl_info`, whose name is null or a C string. The address is
        // that of a function of this type, which gets a place for its answer.
        let code = unsafe {
            libc::dladdr(address as *const c_void, info.as_mut_ptr());
            self.path = OsStr::from_bytes(borrowed(info.assume_init().dli_fname).to_bytes()).into();
            std::mem::transmute::<usize, GetVersion>(address)(&mut self.version)
        };
        if code == 0 { Ok(()) } else { Err(code) }
    }

    /// The address of one of its functions.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open, and the caller of `load` has vouched for the function.
        unsafe { (self.look_up)(self.handle.as_ptr(), name) }
    }

    /// CUPTI's name for a `CUptiResult`.
    pub fn result_text(&self, code: u32) -> String {
        type GetResultString = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;
        let mut text = std::ptr::null();
        // SAFETY: that is the function's type. It takes any number, and may give a C string.
        let text = unsafe {
            if let Some(address) = self.symbol(c"cuptiGetResultString") {
                std::mem::transmute::<usize, GetResultString>(address)(code, &mut text);
            }
            owned(text)
        };
        match text.is_empty() {
            true => format!("CUPTI error {code}"),
            false => text,
        }
    }

    /// The cause and the remedy of a failure with this `CUptiResult`.
    pub fn explain(&self, code: u32) -> String {
        let remedy = remedy_for_any_copy(code)
            .map(String::from)
            .unwrap_or_else(|| {
                let remedy = how_to_install(self.driver_version);
                format!("it may not fit the driver or the GPU; {remedy}")
            });
        let (path, text) = (self.path.display(), self.result_text(code));
        format!("{path} says {text}: {remedy}")
    }
}

/// The remedy of a failure that another copy of CUPTI would have too.
fn remedy_for_any_copy(code: u32) -> Option<&'static str> {
    match code {
        ANOTHER_SUBSCRIBER => {
            Some("another profiler or a debugger has the GPU's tracing; run one tool at a time")
        }
        _ if INSUFFICIENT_PRIVILEGES.contains(&code) => Some(
            "run as root, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0",
        ),
        _ => None,
    }
}

/// Advises the CUPTI of the driver's own release, which is the one that is sure to fit it.
fn how_to_install(driver_version: u32) -> String {
    let package = match (search::newest_major(driver_version), driver_version) {
        (..13, _) => "nvidia-cuda-cupti-cu12".into(),
        (_, ..14_000) => format!("'nvidia-cuda-cupti==13.{}.*'", driver_version % 1000 / 10),
        _ => "'nvidia-cuda-cupti==13.*'".to_owned(),
    };
    format!(
        "run `pip install {package}`, or add the folder of the CUDA toolkit's libcupti.so to \
         LD_LIBRARY_PATH"
    )
}
