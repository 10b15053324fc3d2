//! The runtimes that programs run on, each chosen by environment variables alone.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{C, Job, paths};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    Pocl,
    /// PoCL, under a loader that ignores layers, as CUDA's does.
    PoclWithoutLayers,
    /// PoCL, under the Khronos loader, which starts and stops layers in its own way.
    PoclOnKhronosLoader,
    IntelCpu,
    Oclgrind,
    /// The GPU of `drivers/opencl/driver.c`, on which nothing executes.
    TestDriver,
    /// The stand-ins of `drivers/cuda`, or under `make test-gpu` the machine's GPU.
    Cuda,
    /// [`Self::PoclWithoutLayers`], or under `make test-gpu` NVIDIA's OpenCL.
    OpenClOfCuda,
    /// The GPU of `drivers/level_zero/`, behind the system's loader.
    LevelZero,
    /// The same, behind a loader that has today's entry points.
    LevelZeroOnCurrentLoader,
    /// Intel's GPU driver, for both APIs, without a GPU: it builds kernels and runs none.
    IntelWithoutGpu,
    /// The AMD GPU of `drivers/opencl/amd.c`, which has hardware counters.
    AmdTestDriver,
}

impl Runtime {
    /// The driver's library.
    pub fn driver(self) -> PathBuf {
        match self {
            Self::Pocl | Self::PoclWithoutLayers | Self::PoclOnKhronosLoader => {
                let icd = std::env::var("GPREC_TEST_POCL")
                    .or_else(|_| fs::read_to_string("/etc/OpenCL/vendors/pocl.icd"));
                icd.expect("no PoCL: run `tests/setup test`").trim().into()
            }
            Self::IntelCpu => paths::venv("lib/libintelocl.so"),
            Self::Oclgrind => "/usr/lib/oclgrind/liboclgrind-rt-icd.so".into(),
            Self::TestDriver => test_driver(),
            Self::OpenClOfCuda => "libnvidia-opencl.so.1".into(),
            Self::Cuda => panic!("CUDA is no OpenCL runtime"),
            Self::LevelZero | Self::LevelZeroOnCurrentLoader => {
                C::library("drivers/level_zero/driver.c", "libtestze.so").build()
            }
            Self::IntelWithoutGpu => "/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so".into(),
            Self::AmdTestDriver => C::library("drivers/opencl/amd.c", "libamdtest.so").build(),
        }
    }

    pub(crate) fn configure(self, job: Job) -> Job {
        if self == Self::Cuda {
            return crate::cuda::configure(job);
        }
        if self == Self::OpenClOfCuda && !crate::cuda::is_real() {
            return Self::PoclWithoutLayers.configure(job);
        }
        if let Self::LevelZero | Self::LevelZeroOnCurrentLoader = self {
            let job = job.env("ZE_ENABLE_ALT_DRIVERS", self.driver());
            return if self == Self::LevelZero {
                job
            } else {
                job.env("LD_LIBRARY_PATH", current_ze_loader())
            };
        }
        let job = job.with_drivers(&[self]);
        match self {
            Self::IntelWithoutGpu => job
                .env("NEOReadDebugKeys", "1")
                .env("SetCommandStreamReceiver", "1")
                .env("ProductFamilyOverride", "tgllp"),
            Self::PoclWithoutLayers => job
                .env("OCL_ICD_VENDORS", self.driver())
                .env("LD_LIBRARY_PATH", layerless_loader().parent().unwrap()),
            Self::OpenClOfCuda => {
                crate::cuda::on_the_gpu(job).env("OCL_ICD_FILENAMES", self.driver())
            }
            Self::PoclOnKhronosLoader => job.env("LD_LIBRARY_PATH", paths::venv("lib")),
            _ => job,
        }
    }
}

/// Makes a test on this runtime of each of these functions of a [`Runtime`].
#[macro_export]
macro_rules! on_runtime {
    ($module:ident, $runtime:ident: $($quick:ident)*; slow: $($slow:ident)*) => {
        mod $module {
            $(#[test]
            fn $quick() {
                super::$quick($crate::Runtime::$runtime)
            })*
            $(#[test]
            #[ignore = "slow, or needs a large package"]
            fn $slow() {
                super::$slow($crate::Runtime::$runtime)
            })*
        }
    };
}

impl Job {
    /// Makes these runtimes the only OpenCL platforms.
    pub fn with_drivers(self, runtimes: &[Runtime]) -> Self {
        let vendors = tempfile::tempdir_in(self.path("")).unwrap().keep();
        for runtime in runtimes {
            let line = format!("{}\n", runtime.driver().display());
            fs::write(vendors.join(format!("{runtime:?}.icd")), line).unwrap();
        }
        self.env("OCL_ICD_VENDORS", vendors)
    }
}

fn current_ze_loader() -> PathBuf {
    let folder = paths::dev_cache("level-zero/lib");
    assert!(
        folder.exists(),
        "no current Level Zero loader: run `tests/setup test-slow`"
    );
    folder
}

fn test_driver() -> PathBuf {
    C::library("drivers/opencl/driver.c", "libtestdriver.so").build()
}

/// Builds `drivers/opencl/loader.c`, with the symbols and versions of the system's loader.
fn layerless_loader() -> PathBuf {
    let system = printed("cc", "-print-file-name=libOpenCL.so", &[]);
    let symbols = printed("nm", "-D", &[Path::new(system.trim())]);
    let mut versions: BTreeMap<&str, String> = BTreeMap::new();
    let mut exports = String::new();
    for (name, version) in symbols
        .split_whitespace()
        .filter_map(|word| word.split_once("@@"))
    {
        writeln!(exports, "EXPORT({name})").unwrap();
        write!(versions.entry(version).or_default(), "{name};").unwrap();
    }
    let script = versions
        .iter()
        .map(|(version, names)| format!("{version} {{ {names} }};\n"));
    C::library("drivers/opencl/loader.c", "libOpenCL.so.1")
        .with_file("exports.h", exports)
        .with_file("versions", script.collect())
        .args(["-Wl,--version-script=versions"])
        .build()
}

fn printed(program: &str, option: &str, files: &[&Path]) -> String {
    let output = Command::new(program)
        .arg(option)
        .args(files)
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}
