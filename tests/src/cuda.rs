//! CUDA for the tests: the stand-ins of `drivers/cuda`, or under `make test-gpu` the real thing.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gprec_format::{Range, Ranges};

use crate::{C, Job, Runtime, Trace, paths};

/// Whether the tests that run on either are to use the machine's GPU.
pub fn is_real() -> bool {
    env::var_os("GPREC_TEST_GPU").is_some()
}

/// The folder of the toolkit whose `nvcc` is on the path.
fn toolkit() -> PathBuf {
    let folders = env::var_os("PATH").unwrap();
    let nvcc =
        env::split_paths(&folders).find_map(|folder| folder.join("nvcc").canonicalize().ok());
    let nvcc = nvcc.expect("no nvcc: add the CUDA toolkit's bin folder to PATH");
    nvcc.ancestors().nth(2).unwrap().into()
}

/// The folder into which `tests/setup` puts NVIDIA's wheels.
pub fn wheels() -> PathBuf {
    let python = paths::venv("lib").read_dir().unwrap().flatten();
    let mut wheels = python.map(|version| version.path().join("site-packages/nvidia"));
    wheels
        .find(|path| path.exists())
        .expect("no CUDA headers: run `tests/setup test`")
}

/// The compiler's options for NVIDIA's headers of a major release, from its wheels.
pub fn wheel_headers(major: u32) -> Vec<OsString> {
    let wheels = wheels();
    let names = if major == 12 {
        &["cuda_cupti", "cuda_runtime"][..]
    } else {
        &["cu13"]
    };
    let option = |name| ["-isystem".into(), wheels.join(name).join("include").into()];
    names.iter().flat_map(option).collect()
}

fn stand_in(source: &str, name: &str, major: u32) -> C {
    // CUPTI's headers include these two, which need nvcc's, and we use nothing of them.
    C::library(source, name)
        .with_file("builtin_types.h", String::new())
        .with_file("generated_cuda_runtime_api_meta.h", String::new())
        .args(wheel_headers(major))
}

pub fn test_driver(major: u32) -> PathBuf {
    stand_in("drivers/cuda/driver.c", "libcuda.so.1", major).build()
}

pub fn test_nvml() -> PathBuf {
    stand_in("drivers/cuda/nvml.c", "libnvidia-ml.so.1", 13).build()
}

pub fn test_cupti(major: u32) -> PathBuf {
    test_cupti_with(major, &[])
}

/// The stand-in for CUPTI, built with these of its macros defined.
pub fn test_cupti_with(major: u32, macros: &[&str]) -> PathBuf {
    stand_in(
        "drivers/cuda/cupti.c",
        &format!("libcupti.so.{major}"),
        major,
    )
    .args(macros.iter().map(|definition| format!("-D{definition}")))
    .args(["-Wl,-Bsymbolic".into(), test_driver(major)])
    .build()
}

/// A CUPTI that also samples kernels and counts their instructions.
pub fn measuring_cupti() -> PathBuf {
    stand_in("drivers/cuda/measuring.c", "libcupti.so.13", 13)
        .args(["-Wl,-Bsymbolic".into(), test_driver(13)])
        .build()
}

/// A CUPTI of this `cuptiGetVersion` that fails with `result` when asked to look inside kernels.
pub fn refusing_cupti(version: u32, result: &str) -> PathBuf {
    stand_in("drivers/cuda/refusing.c", "libcupti.so.13", 13)
        .args([format!("-DVERSION={version}"), format!("-DRESULT={result}")])
        .args(["-Wl,-Bsymbolic".into(), test_driver(13)])
        .build()
}

/// The CUPTI that goes with [`Runtime::Cuda`].
pub fn cupti() -> PathBuf {
    if !is_real() {
        return test_cupti(13);
    }
    let places =
        ["lib64", "extras/CUPTI/lib64"].map(|folder| toolkit().join(folder).join("libcupti.so"));
    places
        .into_iter()
        .find(|path| path.exists())
        .expect("the CUDA toolkit has no CUPTI")
}

/// What the C compiler needs for a program on the driver's API.
pub(crate) fn options() -> Vec<OsString> {
    if is_real() {
        let (include, stubs) = (toolkit().join("include"), toolkit().join("lib64/stubs"));
        vec![
            "-isystem".into(),
            include.into(),
            "-L".into(),
            stubs.into(),
            "-lcuda".into(),
        ]
    } else {
        [wheel_headers(13), vec![test_driver(13).into()]].concat()
    }
}

/// A job from a line such as `"features graph"`: a C program of `programs/cuda/` and its arguments.
pub fn program(line: &str, flags: &[&str]) -> Job {
    let mut words = line.split(' ');
    let source = format!("programs/cuda/{}.c", words.next().unwrap());
    let program = C::program(&source).args(flags).args(options()).build();
    Job::new(program).args(words).on(Runtime::Cuda)
}

/// The same for a `.cu` file, which needs a GPU.
pub fn nvcc_program(line: &str, flags: &[&str]) -> Job {
    let mut words = line.split(' ');
    let source = format!("programs/cuda/{}.cu", words.next().unwrap());
    let program = C::program(&source).with_nvcc().args(flags).build();
    on_the_gpu(Job::new(program).args(words))
}

/// A script of `programs/python/`, in the user's own Python, which needs a GPU.
pub fn python(script: &str) -> Job {
    let script = paths::source("programs/python").join(script);
    on_the_gpu(Job::new("python3").arg(script))
}

pub fn on_the_gpu(job: Job) -> Job {
    let needed =
        env::vars().filter(|(name, _)| name.starts_with("CUDA_") || name == "LD_LIBRARY_PATH");
    needed.fold(job, |job, (name, value)| job.env(&name, value))
}

pub(crate) fn configure(job: Job) -> Job {
    if is_real() {
        on_the_gpu(job)
    } else {
        job.with_libraries(&[&test_driver(13), &test_cupti(13)])
    }
}

impl Trace {
    /// The name of each range and mark, and whether it was seen to end, in the order of the starts.
    pub fn ranges(&self) -> Vec<(String, bool)> {
        let trace = gprec_format::Trace::open(&self.path).unwrap();
        let mut ranges = Vec::new();
        for frame in trace.frames() {
            if let Ok(Ranges { names, rows, .. }) = trace.read(frame) {
                let name = |row: &Range| names[row.name as usize].clone();
                ranges.extend(
                    rows.iter()
                        .map(|row| (row.start_ns, (name(row), row.finished))),
                );
            }
        }
        ranges.sort();
        ranges.into_iter().map(|(_, range)| range).collect()
    }
}

impl Job {
    /// Makes the folders of these libraries all of `LD_LIBRARY_PATH`.
    pub fn with_libraries(self, libraries: &[&Path]) -> Self {
        let folders = libraries.iter().map(|library| library.parent().unwrap());
        self.env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap())
    }
}

/// Makes a test on CUDA of each of these functions of an `&Api`.
#[macro_export]
macro_rules! on_cuda {
    ($($case:ident),+ $(,)?) => {
        $crate::on_every_api!(@in cuda, CUDA: $($case)+);
    };
}
