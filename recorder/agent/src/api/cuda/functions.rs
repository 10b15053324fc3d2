//! The runtime's and the driver's functions. CUPTI names them, and we know them by their names.

use gprec_ring::{Api, ApiTable, CallsTraced, FunctionInfo, NO_RESULT, ResultInfo};

use super::cupti::{Cupti, ask_text};
use super::effects::Effect;

pub(super) const DRIVER_DOMAIN: u32 = 1;
pub(super) const RUNTIME_DOMAIN: u32 = 2;

const FIRST: u16 = Api::Cuda.first_function();
const IDS_IN_A_DOMAIN: u32 = 0x800;

/// Stand for the call behind a transfer, where that is not known.
pub(super) const SOME_COPY: u16 = FIRST;
pub(super) const SOME_FILL: u16 = FIRST + 1;

/// Not a failure: the answer to a query.
const NOT_READY: i32 = 600;

/// How the names begin, after `cu` or `cuda`, of the functions that cause commands.
const ORIGINS: [&str; 4] = ["Launch", "GraphLaunch", "Memcpy", "Memset"];

/// How the names begin of the other functions that enqueue, wait, allocate or build.
const OTHER_WORK: &str = "Malloc Free HostAlloc HostRegister HostUnregister MemAlloc MemFree \
    MemHostAlloc MemHostRegister MemHostUnregister MemCreate MemRelease MemMap MemUnmap \
    MemSetAccess MemPoolTrimTo MemPrefetch ArrayCreate Array3DCreate ArrayDestroy \
    MipmappedArrayCreate MipmappedArrayDestroy EventRecord StreamWait StreamWriteValue \
    StreamBatchMemOp StreamAddCallback GraphicsMapResources GraphicsUnmapResources DeviceReset \
    StreamBegin StreamEnd GraphInstantiate GraphExecUpdate GraphUpload ModuleLoad LibraryLoad \
    FuncLoad LinkAdd LinkComplete ProfilerStart ProfilerStop";

/// How more such names end. Releases add functions of these families for each new kind of object,
/// as `cudaExecutionCtxSynchronize`, `cuGreenCtxWaitEvent` and `cuWaitExternalSemaphoresAsync`
/// show.
const ENDINGS_OF_WORK: [&str; 4] = ["Async", "Synchronize", "RecordEvent", "WaitEvent"];

/// The runtime has no table to ask once it is linked statically. These are its common results.
const RUNTIME_RESULTS: [(i32, &str); 22] = [
    (0, "cudaSuccess"),
    (1, "cudaErrorInvalidValue"),
    (2, "cudaErrorMemoryAllocation"),
    (3, "cudaErrorInitializationError"),
    (4, "cudaErrorCudartUnloading"),
    (9, "cudaErrorInvalidConfiguration"),
    (21, "cudaErrorInvalidMemcpyDirection"),
    (98, "cudaErrorInvalidDeviceFunction"),
    (100, "cudaErrorNoDevice"),
    (101, "cudaErrorInvalidDevice"),
    (209, "cudaErrorNoKernelImageForDevice"),
    (400, "cudaErrorInvalidResourceHandle"),
    (NOT_READY, "cudaErrorNotReady"),
    (700, "cudaErrorIllegalAddress"),
    (701, "cudaErrorLaunchOutOfResources"),
    (702, "cudaErrorLaunchTimeout"),
    (704, "cudaErrorPeerAccessAlreadyEnabled"),
    (710, "cudaErrorAssert"),
    (716, "cudaErrorMisalignedAddress"),
    (719, "cudaErrorLaunchFailure"),
    (900, "cudaErrorStreamCaptureUnsupported"),
    (901, "cudaErrorStreamCaptureInvalidated"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Plain,
    /// It causes any number of commands.
    Origin,
    /// The driver's launch of one kernel, which the runtime's launches also go through.
    Launch { has_config: bool, per_thread: bool },
    /// `cudaProfilerStart` or `Stop`.
    Profiler(bool),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Function {
    pub(super) role: Role,
    pub(super) effect: Option<Effect>,
    pub(super) is_work: bool,
    /// Whether `--calls` keeps its calls. If not, we get them only for their effect.
    pub(super) is_traced: bool,
    /// Whether what it returns is a status.
    pub(super) has_status: bool,
}

pub(super) struct Functions {
    /// Each domain's functions, indexed by CUPTI's id. An id with no function has an empty name.
    domains: [Vec<(String, Function)>; 2],
}

/// The number by which the collector knows a function.
pub(super) fn number(domain: u32, id: u32) -> u16 {
    FIRST + (domain * IDS_IN_A_DOMAIN + id) as u16
}

impl Functions {
    pub(super) fn of(cupti: &Cupti, calls: CallsTraced) -> Self {
        let domain = |domain| {
            let described = |id| {
                // SAFETY: it takes any numbers, and may give a C string.
                let name = unsafe { ask_text(|name| (cupti.call.callback_name)(domain, id, name)) };
                describe(&name.filter(|_| id != 0).unwrap_or_default(), calls)
            };
            (0..IDS_IN_A_DOMAIN).map(described).collect()
        };
        Self {
            domains: [DRIVER_DOMAIN, RUNTIME_DOMAIN].map(domain),
        }
    }

    #[inline]
    pub(super) fn get(&self, domain: u32, id: u32) -> Option<Function> {
        let functions = self.domains.get(domain.wrapping_sub(1) as usize)?;
        Some(functions.get(id as usize)?.1)
    }

    /// The domain and the id of each function whose callbacks we need.
    pub(super) fn wanted(&self) -> impl Iterator<Item = (u32, u32)> {
        (self.domains.iter().zip(DRIVER_DOMAIN..)).flat_map(|(functions, domain)| {
            (functions.iter().zip(0..))
                .filter(|((_, function), _)| function.is_traced || function.effect.is_some())
                .map(move |(_, id)| (domain, id))
        })
    }

    pub(super) fn tables(&self, cupti: &Cupti) -> [ApiTable; 3] {
        let table = |first, functions: &[(String, Function)], results: Vec<(i32, String)>| {
            let functions = functions.iter().map(|(name, function)| FunctionInfo {
                name: name.clone(),
                is_work: function.is_work,
            });
            let results = results.into_iter().map(|(code, name)| ResultInfo {
                code,
                name,
                failed: ![0, NOT_READY, NO_RESULT].contains(&code),
            });
            ApiTable {
                api: Api::Cuda,
                first,
                functions: functions.collect(),
                results: results.collect(),
            }
        };
        // SAFETY: it takes any number, and may give a C string.
        let name = |code| unsafe { ask_text(|name| (cupti.driver.error_name)(code, name)) };
        let of_driver = (0..1000).filter_map(|code| Some((code, name(code)?)));
        let of_runtime = RUNTIME_RESULTS.map(|(code, name)| (code, name.into()));
        let [driver, runtime] = &self.domains;
        let transfers = ["memcpy", "memset"].map(|name| describe(name, CallsTraced::None));
        [
            table(SOME_COPY, &transfers, Vec::new()),
            table(number(DRIVER_DOMAIN, 0), driver, of_driver.collect()),
            table(number(RUNTIME_DOMAIN, 0), runtime, of_runtime.into()),
        ]
    }
}

/// The name that programmers write, from CUPTI's such as `cudaMemcpy_ptds_v7000`.
fn describe(full_name: &str, calls: CallsTraced) -> (String, Function) {
    let mut name = full_name;
    while let Some((stem, suffix)) = name.rsplit_once('_')
        && (suffix.starts_with("pt") || suffix.starts_with('v'))
    {
        name = stem;
    }
    let of_runtime = name.trim_start_matches('_').strip_prefix("cuda");
    let verb = of_runtime.or(name.strip_prefix("cu")).unwrap_or_default();
    let role = match name {
        "cuLaunchKernel" | "cuLaunchCooperativeKernel" | "cuLaunchKernelEx" => Role::Launch {
            has_config: name.ends_with("Ex"),
            per_thread: full_name.ends_with("_ptsz"),
        },
        _ if verb == "ProfilerStart" => Role::Profiler(true),
        _ if verb == "ProfilerStop" => Role::Profiler(false),
        _ if ORIGINS.iter().any(|start| verb.starts_with(start)) => Role::Origin,
        _ => Role::Plain,
    };
    let returns_no_status = ["GetErrorName", "GetErrorString", "CreateChannelDesc"];
    let is_work = role != Role::Plain
        || OTHER_WORK.split(' ').any(|start| verb.starts_with(start))
        || ENDINGS_OF_WORK.iter().any(|end| verb.ends_with(end));
    let function = Function {
        role,
        effect: Effect::of(full_name, name),
        is_work,
        is_traced: match calls {
            // The runtime calls the second only to give CUPTI a kernel's name.
            CallsTraced::All => !["", "cuKernelGetName"].contains(&name),
            CallsTraced::Work => is_work,
            CallsTraced::None => matches!(role, Role::Profiler(_)),
        },
        has_status: of_runtime.is_none()
            || verb.starts_with("Launch")
            || !(name.starts_with('_') || returns_no_status.contains(&verb)),
    };
    (name.into(), function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_known_by_name() {
        let launch = |has_config, per_thread| Role::Launch {
            has_config,
            per_thread,
        };
        #[rustfmt::skip]
        let cases = [
            ("cudaMemcpy_ptds_v7000", "cudaMemcpy", Role::Origin, true),
            ("cuMemcpyDtoH_v2_ptds", "cuMemcpyDtoH", Role::Origin, true),
            ("cuLaunchKernel", "cuLaunchKernel", launch(false, false), true),
            ("cuLaunchKernelEx_ptsz", "cuLaunchKernelEx", launch(true, true), true),
            ("cudaGraphLaunch_v10000", "cudaGraphLaunch", Role::Origin, true),
            ("cuStreamBeginCapture_v2", "cuStreamBeginCapture", Role::Plain, true),
            ("cudaProfilerStop_v4000", "cudaProfilerStop", Role::Profiler(false), true),
            ("cuCtxSynchronize_v2", "cuCtxSynchronize", Role::Plain, true),
            ("cudaGetDevice_v3020", "cudaGetDevice", Role::Plain, false),
            ("cuMemGetInfo_v2", "cuMemGetInfo", Role::Plain, false),
            ("__cudaRegisterVar", "__cudaRegisterVar", Role::Plain, false),
            ("", "", Role::Plain, false),
        ];
        for (full_name, name, role, is_work) in cases {
            let (short, function) = describe(full_name, CallsTraced::Work);
            assert_eq!(
                (short.as_str(), function.role, function.is_work),
                (name, role, is_work)
            );
        }
    }

    /// The names are those in the headers of CUPTI 13.5.
    #[test]
    fn every_kind_of_wait_and_build_is_traced_by_default() {
        let work = "cudaExecutionCtxSynchronize_v13010 cudaExecutionCtxRecordEvent_v13010 \
            cudaExecutionCtxWaitEvent_v13010 cuCtxRecordEvent cuCtxWaitEvent cuGreenCtxRecordEvent \
            cuGreenCtxWaitEvent cuGraphExecUpdate_v2 cudaGraphExecUpdate_v10020 cuFuncLoad \
            cuWaitExternalSemaphoresAsync_ptsz cudaSignalExternalSemaphoresAsync_v2_v11020 \
            cuStreamBatchMemOp_v2_ptsz cudaStreamBeginRecaptureToGraph_v13030 cuEventSynchronize \
            cudaDeviceSynchronize_v3020 cudaThreadSynchronize_v3020 cuStreamSynchronize_ptsz";
        let others = "cuEventQuery cuFuncIsLoaded cuStreamIsCapturing cuGraphAddEventWaitNode \
            cuDeviceRegisterAsyncNotification cuGraphConditionalHandleCreate cuModuleUnload";
        for (names, is_traced) in [(work, true), (others, false)] {
            for name in names.split(' ') {
                let (_, function) = describe(name, CallsTraced::Work);
                assert_eq!(function.is_traced, is_traced, "{name}");
            }
        }
    }
}
