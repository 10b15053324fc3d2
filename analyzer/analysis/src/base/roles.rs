//! What an API function is for. A recording stores that, and in other traces the name has to tell.

use std::sync::Arc;

use gprec_format::tables::{self, FunctionRole};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Wait,
    /// The function produces a program or module from which kernels can be made.
    Build,
    /// The function is a step towards a build.
    Compile,
    Allocate,
    Free,
    /// The function asks what is there. Programs expect some of these to fail.
    Probe,
    Other,
}

/// The first row with a word that the name holds decides.
#[rustfmt::skip]
const WORDS: [(&str, Role); 7] = [
    ("Get Query Init CanAccess PeerAccess IsCapturing Occupancy Peek FromType", Role::Probe),
    ("Synchronize clFinish clWaitForEvents QueueFinish urEventWait piEventsWait", Role::Wait),
    ("clBuildProgram clLinkProgram zeModuleCreate urProgramBuild ModuleLoad LibraryLoad", Role::Build),
    ("clCreateProgram clCompileProgram cuLink rtcCompile", Role::Compile),
    // An allocator that is ordered with a stream keeps a pool, and so is no fault.
    ("Async Enqueue", Role::Other),
    ("Free HostUnregister clReleaseMemObject zeImageDestroy cuMemRelease", Role::Free),
    ("Alloc Malloc HostRegister clCreateBuffer clCreateImage zeImageCreate cuMemCreate", Role::Allocate),
];

/// The roles that traces store, keyed by the function's name.
#[derive(Default)]
pub struct Roles(FxHashMap<Arc<str>, tables::Role>);

impl Roles {
    pub fn of(&self, function: &str) -> Role {
        use tables::Role as Stored;
        match self.0.get(function) {
            None => Role::of(function),
            Some(Stored::Wait) => Role::Wait,
            Some(Stored::Build) => Role::Build,
            Some(Stored::Compile) => Role::Compile,
            Some(Stored::Allocate) => Role::Allocate,
            Some(Stored::Free) => Role::Free,
            Some(Stored::Query) => Role::Probe,
            Some(Stored::Launch | Stored::Copy | Stored::Work | Stored::Other) => Role::Other,
        }
    }

    /// Says whether a function launches, copies or waits, any of which can block on the device.
    /// Only a recording knows that of the first two.
    pub fn blocking(&self, function: &str) -> Option<tables::Role> {
        use tables::Role::{Copy, Launch, Wait};
        let guessed = || (Role::of(function) == Role::Wait).then_some(Wait);
        let role = self.0.get(function).copied().or_else(guessed);
        role.filter(|role| matches!(role, Launch | Copy | Wait))
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl FromIterator<FunctionRole> for Roles {
    fn from_iter<I: IntoIterator<Item = FunctionRole>>(rows: I) -> Self {
        Self(
            rows.into_iter()
                .map(|row| (row.function, row.role))
                .collect(),
        )
    }
}

impl Role {
    /// Guesses from the name alone. [`Roles::of`] asks the trace first.
    pub fn of(name: &str) -> Self {
        let fits = |row: &&(&str, Self)| row.0.split(' ').any(|word| name.contains(word));
        WORDS.iter().find(fits).map_or(Self::Other, |row| row.1)
    }

    pub fn builds(self) -> bool {
        matches!(self, Self::Build | Self::Compile)
    }

    pub fn manages_memory(self) -> bool {
        matches!(self, Self::Allocate | Self::Free)
    }
}

#[cfg(test)]
mod tests {
    use super::Role::{self, *};

    #[test]
    fn every_api_is_understood() {
        #[rustfmt::skip]
        let cases = [
            (Wait, "clFinish zeEventHostSynchronize cuCtxSynchronize hipStreamSynchronize"),
            (Build, "clBuildProgram zeModuleCreate cuModuleLoadDataEx hipModuleLoad"),
            (Allocate, "clSVMAlloc zeMemAllocDevice cudaMallocHost cuMemAlloc hipHostMalloc"),
            (Free, "clReleaseMemObject zeMemFree cudaFree hipHostFree"),
            (Probe, "clGetMemAllocInfoINTEL clGetProgramBuildInfo cudaEventQuery cuInit"),
            (Other, "cudaMallocAsync clEnqueueSVMFree cudaStreamWaitEvent"),
            (Other, "clSetKernelArg zeCommandListAppendWaitOnEvents hipLaunchKernel cudaMemcpy"),
        ];
        for (role, names) in cases {
            for name in names.split(' ') {
                assert_eq!(Role::of(name), role, "{name}");
            }
        }
    }
}
