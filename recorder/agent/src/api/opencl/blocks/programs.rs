//! Follows the application's programs from source, SPIR-V or binary to what each device runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Once, OnceLock};

use xxhash_rust::xxh3::xxh3_64;

use super::compiler::keep_files;
use super::inputs::{BuildInputs, Code, Compilation};
use super::instrumented::Build;
use super::registry::Registry;
use super::setting::{Setting, Settings};
use crate::api::opencl::call::Call;
use crate::api::opencl::driver;
use crate::api::opencl::handle::{ClContext, ClDevice, ClProgram, DriverFunction, Handle};
use crate::api::opencl::headers::embedded;
use crate::api::opencl::kernels::strings;
use crate::api::opencl::results::{BUILD_PROGRAM_FAILURE, COMPILE_PROGRAM_FAILURE};
use crate::core::cold::Cold;
use crate::core::guard::guard;
use crate::sys::words::{bytes, invoke};

const FROM_BINARY: &str = "its program, or a part of it, was loaded from a binary, which has no \
    source to count; turn off or empty the application's kernel cache (gprec sets \
    PYOPENCL_NO_CACHE=1, OPENCV_OPENCL_CACHE_ENABLE=0 and tinygrad's CACHELEVEL=0 unless they \
    are set; for SYCL, set SYCL_CACHE_PERSISTENT=0)";
pub(super) const UNSEEN: &str = "it is built into the driver, or was made by a function that \
    gprec does not know; only kernels from source or SPIR-V are counted";

/// Each kernel counts as a reference to its program, since the application can get the program's
/// handle back from it.
pub(super) static PROGRAMS: Registry<Program> = Registry::new();

/// The inputs of each binary that the application has asked for, by its hash. CLBlast, tinygrad and
/// others load their own binaries again within one run.
static BINARIES: Cold<BTreeMap<u64, BuildInputs>> = Cold::new(BTreeMap::new());

type Builds = BTreeMap<Handle<ClDevice>, Arc<Build>>;

pub(super) struct Program {
    /// Its source or SPIR-V. A binary or a linked program has none, as its builds are settled at
    /// once.
    code: Option<Code>,
    constants: Cold<Settings<ClProgram>>,
    builds: Cold<Builds>,
}

impl Program {
    fn register(handle: usize, code: Option<Code>, builds: Builds) {
        let program = Self {
            code,
            constants: Cold::new(Settings::new()),
            builds: Cold::new(builds),
        };
        PROGRAMS.insert(handle, program);
    }

    /// A sub-device runs what was built for its parent.
    pub(super) fn build_for(&self, device: Handle<ClDevice>) -> Option<Arc<Build>> {
        std::iter::successors(Some(device), |child| child.parent())
            .find_map(|device| self.builds.with(|builds| builds.get(&device).cloned()))
    }
}

/// # Safety
/// The call must be a `clCreateProgramWithSource` that has succeeded.
pub(super) unsafe fn source_loaded(call: &mut Call) {
    // SAFETY: the driver has read the strings.
    let source = unsafe { strings(call, 1, 2, 3) }.concat().into();
    Program::register(call.returned, Some(Code::Source(source)), Builds::new());
}

/// # Safety
/// The call must be a `clCreateProgramWithIL`, or its extension's form, that has succeeded.
pub(super) unsafe fn il_loaded(call: &mut Call) {
    let code = Code::Spirv {
        // SAFETY: the driver has read the module.
        module: unsafe { call.array(1, call.arguments[2]) }.into(),
        load: DriverFunction::of(call),
    };
    Program::register(call.returned, Some(code), Builds::new());
}

/// # Safety
/// The call must be a `clCreateProgramWithBinary` that has succeeded.
pub(super) unsafe fn binary_loaded(call: &mut Call) {
    // SAFETY: the driver has accepted the context, the devices and the binaries.
    let (devices, binaries) = unsafe {
        let context = Handle::new(call.arguments[0]);
        (devices(call, context), strings(call, 1, 4, 3))
    };
    let builds = devices.into_iter().zip(binaries).map(|(device, binary)| {
        let hash = xxh3_64(binary);
        let inputs = BINARIES.with(|known| known.get(&hash).cloned());
        Build::entry(device, inputs.ok_or(FROM_BINARY))
    });
    Program::register(call.returned, None, builds.collect());
}

/// Remembers where each binary that the application gets has come from.
///
/// # Safety
/// The call must be a `clGetProgramInfo` that has succeeded.
pub(super) unsafe fn queried(call: &mut Call) {
    let [handle, _, room, value, ..] = call.arguments;
    let wants_binaries = call.int(1) == driver::PROGRAM_BINARIES.1 && value != 0;
    let Some(program) = PROGRAMS.get(handle).filter(|_| wants_binaries) else {
        return;
    };
    // SAFETY: the driver has just accepted the program.
    let devices = unsafe { Handle::<ClProgram>::new(handle) }.devices();
    let sizes = driver::PROGRAM_BINARY_SIZES.list_of::<usize>(handle);
    let sizes = sizes.unwrap_or_default();
    // SAFETY: the driver has read the list of places.
    let places = unsafe { call.array::<usize>(3, sizes.len().min(room / size_of::<usize>())) };
    for ((device, size), &place) in devices.into_iter().zip(sizes).zip(places) {
        let inputs = program.build_for(device).map(|build| build.inputs.clone());
        if let Some(Ok(inputs)) = inputs.filter(|_| size != 0) {
            // SAFETY: the driver has written the binary there.
            let hash = xxh3_64(unsafe { bytes(place, size) });
            BINARIES.with(|known| known.insert(hash, inputs));
        }
    }
}

/// # Safety
/// The call must be a `clSetProgramSpecializationConstant` that has succeeded.
pub(super) unsafe fn specialised(call: &mut Call) {
    if let Some(program) = PROGRAMS.get(call.arguments[0]) {
        // SAFETY: the caller vouches for the call.
        let constant = unsafe { Setting::of(call) };
        program.constants.with(|constants| constants.add(constant));
    }
}

/// The devices that a call lists in its second and third arguments, or else all of the context's.
///
/// # Safety
/// The driver must read that list, in a call that concerns this context.
unsafe fn devices(call: &Call, context: Handle<ClContext>) -> Vec<Handle<ClDevice>> {
    // SAFETY: the caller vouches for the list, and a handle is a word.
    match unsafe { call.array(2, call.int(1) as usize) } {
        [] => context.devices(),
        listed => listed.to_vec(),
    }
}

/// # Safety
/// The call must be a build, a compilation or a link.
unsafe fn options(call: &Call) -> Vec<u8> {
    // SAFETY: the driver reads the options.
    unsafe { bytes(call.arguments[3], 0) }.to_vec()
}

/// A build or compilation that is under way.
struct Building {
    program: Arc<Program>,
    context: Handle<ClContext>,
    part: Arc<Compilation>,
    /// What each of its devices had before.
    replaced: Vec<(Handle<ClDevice>, Option<Arc<Build>>)>,
}

/// Forwards a build. Its inputs are in place before the call, whose callback may already launch
/// kernels.
///
/// # Safety
/// The call must be a `clBuildProgram` or `clCompileProgram` that has not been forwarded.
pub(super) unsafe fn build(call: &mut Call, hook: impl FnOnce(&mut Call)) {
    // SAFETY: the caller vouches for the call.
    let building = guard(|| unsafe { Building::begin(call) }).flatten();
    hook(call);
    guard(|| building.map(|building| building.end(call)));
}

impl Building {
    /// # Safety
    /// As for [`build`].
    unsafe fn begin(call: &Call) -> Option<Self> {
        let program = PROGRAMS.get(call.arguments[0])?;
        // SAFETY: the program is in the registry, so the application holds it.
        let context = unsafe { Handle::<ClProgram>::new(call.arguments[0]) }.context()?;
        // SAFETY: the caller vouches for the call.
        let (devices, options, headers) =
            unsafe { (devices(call, context), options(call), embedded(call)) };
        let text_of = |(name, program)| match PROGRAMS.get(program)?.code.clone()? {
            Code::Source(text) => Some((name, text)),
            Code::Spirv { .. } => None,
        };
        let part = Arc::new(Compilation {
            code: program.code.clone()?,
            options,
            headers: headers.into_iter().filter_map(text_of).collect(),
            constants: program.constants.with(|constants| constants.clone()),
            files: OnceLock::new(),
        });
        let inputs = BuildInputs {
            parts: vec![part.clone()],
            link_options: None,
        };
        let replace = |device| {
            let (_, build) = Build::entry(device, Ok(inputs.clone()));
            (
                device,
                program.builds.with(|builds| builds.insert(device, build)),
            )
        };
        let replaced = devices.into_iter().map(replace).collect();
        Some(Self {
            program,
            context,
            part,
            replaced,
        })
    }

    fn end(self, call: &Call) {
        match call.record.result {
            0 => {
                let devices: Vec<_> = self.replaced.iter().map(|&(device, _)| device).collect();
                keep_files(&self.part, self.context, &devices);
            }
            // Some of the devices may have succeeded.
            BUILD_PROGRAM_FAILURE | COMPILE_PROGRAM_FAILURE => {}
            // The call was refused, and the earlier builds stand.
            _ => {
                for (device, earlier) in self.replaced.into_iter().rev() {
                    drop(self.program.builds.with(|builds| match earlier {
                        Some(earlier) => builds.insert(device, earlier),
                        None => builds.remove(&device),
                    }));
                }
            }
        }
    }
}

/// A link that is under way. Its program first shows in the call's result or in its callback.
struct Linking {
    builds: Builds,
    registered: Once,
    /// The application's callback, and its argument.
    callback: [usize; 2],
}

/// Forwards a link, with a callback of ours around the application's.
///
/// # Safety
/// The call must be a `clLinkProgram` that has not been forwarded.
pub(super) unsafe fn link(call: &mut Call, hook: impl FnOnce(&mut Call)) {
    // SAFETY: the caller vouches for the call.
    let Some(linking) = guard(|| Arc::new(unsafe { Linking::begin(call) })) else {
        return hook(call);
    };
    if linking.callback[0] != 0 {
        call.arguments[6] = linked as *const () as usize;
        call.arguments[7] = Arc::into_raw(linking.clone()) as usize;
    }
    hook(call);
    call.on_success(|call| linking.register(call.returned));
}

/// # Safety
/// Only the driver may call this, once, with the argument that [`link`] gave it.
unsafe extern "C-unwind" fn linked(program: usize, linking: *const Linking) {
    // SAFETY: `link` gave the driver a reference for this, its one call.
    let linking = unsafe { Arc::from_raw(linking) };
    let [callback, argument] = linking.callback;
    guard(move || linking.register(program));
    // SAFETY: these are the arguments that the application's callback would have got.
    unsafe { invoke(callback, &[program, argument]) };
}

impl Linking {
    /// # Safety
    /// As for [`link`].
    unsafe fn begin(call: &Call) -> Self {
        // SAFETY: the driver is about to read the context, both lists and the options.
        let (devices, programs, options) = unsafe {
            (
                devices(call, Handle::new(call.arguments[0])),
                call.array::<usize>(5, call.int(4) as usize),
                options(call),
            )
        };
        let inputs_for = |device| {
            let mut parts = Vec::new();
            for &handle in programs {
                let build = (PROGRAMS.get(handle)).and_then(|program| program.build_for(device));
                parts.extend(build.ok_or(UNSEEN)?.inputs.clone()?.parts);
            }
            Ok(BuildInputs {
                parts,
                link_options: Some(options.clone()),
            })
        };
        let build = |device| Build::entry(device, inputs_for(device));
        Self {
            builds: devices.into_iter().map(build).collect(),
            registered: Once::new(),
            callback: [call.arguments[6], call.arguments[7]],
        }
    }

    fn register(&self, program: usize) {
        self.registered
            .call_once(|| Program::register(program, None, self.builds.clone()));
    }
}
