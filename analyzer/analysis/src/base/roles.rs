//! What an API function is for, as far as its name says.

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
    ("Synchronize clFinish clWaitForEvents", Role::Wait),
    ("clBuildProgram clLinkProgram zeModuleCreate ModuleLoad LibraryLoad", Role::Build),
    ("clCreateProgram clCompileProgram cuLink rtcCompile", Role::Compile),
    // An allocator that is ordered with a stream keeps a pool, and so is no fault.
    ("Async Enqueue", Role::Other),
    ("Free HostUnregister clReleaseMemObject zeImageDestroy cuMemRelease", Role::Free),
    ("Alloc Malloc HostRegister clCreateBuffer clCreateImage zeImageCreate cuMemCreate", Role::Allocate),
];

impl Role {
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
