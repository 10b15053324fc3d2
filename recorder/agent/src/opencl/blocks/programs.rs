//! Follows the program's programs from source, module or binary to what each device runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Once, OnceLock};

use xxhash_rust::xxh3::xxh3_64;

use super::compiler::keep_files;
use super::recipe::{Code, Part, Recipe};
use super::registry::Registry;
use super::setting::{Setting, Settings};
use super::twin::Build;
use crate::cold::Cold;
use crate::guard::guard;
use crate::opencl::call::Call;
use crate::opencl::driver;
use crate::opencl::kernels::strings;
use crate::opencl::results::{BUILD_PROGRAM_FAILURE, COMPILE_PROGRAM_FAILURE};
use crate::opencl::table::Id;
use crate::words::{bytes, invoke};

const FROM_BINARY: &str = "its program, or a part of it, was loaded from a binary, which has no \
    source to count; turn off the program's kernel cache (PYOPENCL_NO_CACHE=1, \
    OPENCV_OPENCL_CACHE_ENABLE=0, SYCL_CACHE_PERSISTENT=0, tinygrad's CACHELEVEL=0) or empty it";
pub(super) const UNSEEN: &str = "it is built into the driver, or was made by a function that \
    gprec does not know; only kernels from source or SPIR-V are counted";

/// A kernel counts as a reference, since the program can get the handle back from it.
pub(super) static PROGRAMS: Registry<Program> = Registry::new();

/// The recipe of each binary that the program has asked for, by its hash. CLBlast, tinygrad and
/// others load their own binaries again within one run.
static BINARIES: Cold<BTreeMap<u64, Recipe>> = Cold::new(BTreeMap::new());

/// By device.
type Builds = BTreeMap<usize, Arc<Build>>;

pub(super) struct Program {
    /// `None` for a binary or the result of a link, whose builds are settled when it is made.
    code: Option<Code>,
    constants: Cold<Settings>,
    builds: Cold<Builds>,
}

impl Program {
    fn register(handle: usize, code: Option<Code>, builds: Builds) {
        let program = Self {
            code,
            constants: Cold::new(Settings::default()),
            builds: Cold::new(builds),
        };
        PROGRAMS.insert(handle, program);
    }

    /// A sub-device runs what was built for its parent.
    pub(super) fn build_for(&self, device: usize) -> Option<Arc<Build>> {
        let parent = |&child: &usize| driver::DEVICE_PARENT.of(child).filter(|&it| it != child);
        std::iter::successors(Some(device), parent)
            .find_map(|device| self.builds.with(|builds| builds.get(&device).cloned()))
    }
}

pub(super) fn source_loaded(call: &mut Call) {
    let source = strings(call, 1, 2, 3).concat().into();
    Program::register(call.returned, Some(Code::Source(source)), Builds::new());
}

pub(super) fn il_loaded(call: &mut Call) {
    let code = Code::Spirv {
        // SAFETY: the driver has read the module.
        module: unsafe { call.array(1, call.arguments[2]) }.into(),
        load: call.target,
    };
    Program::register(call.returned, Some(code), Builds::new());
}

pub(super) fn binary_loaded(call: &mut Call) {
    let devices = devices(call, call.arguments[0]).into_iter();
    let builds = devices.zip(strings(call, 1, 4, 3)).map(|(device, binary)| {
        let hash = xxh3_64(binary);
        let recipe = BINARIES.with(|known| known.get(&hash).cloned());
        Build::entry(device, recipe.ok_or(FROM_BINARY))
    });
    Program::register(call.returned, None, builds.collect());
}

/// Hooks `clGetProgramInfo`.
pub(super) fn queried(call: &mut Call) {
    let [handle, _, room, value, ..] = call.arguments;
    let wants_binaries = call.int(1) == driver::PROGRAM_BINARIES.1 && value != 0;
    let Some(program) = PROGRAMS.get(handle).filter(|_| wants_binaries) else {
        return;
    };
    let [devices, sizes] = [driver::PROGRAM_DEVICES, driver::PROGRAM_BINARY_SIZES]
        .map(|property| property.list_of::<usize>(handle).unwrap_or_default());
    // SAFETY: the driver has read the list of places.
    let places = unsafe { call.array::<usize>(3, sizes.len().min(room / size_of::<usize>())) };
    for ((device, size), &place) in devices.into_iter().zip(sizes).zip(places) {
        let recipe = program.build_for(device).map(|it| it.recipe.clone());
        if let Some(Ok(recipe)) = recipe.filter(|_| size != 0) {
            // SAFETY: the driver has written the binary there.
            let hash = xxh3_64(unsafe { bytes(place, size) });
            BINARIES.with(|known| known.insert(hash, recipe));
        }
    }
}

pub(super) fn specialised(call: &mut Call) {
    if let Some(program) = PROGRAMS.get(call.arguments[0]) {
        let constant = Setting::of(call);
        program.constants.with(|constants| constants.add(constant));
    }
}

/// The devices that a call lists in its second and third arguments, or else all of the context's.
fn devices(call: &Call, context: usize) -> Vec<usize> {
    // SAFETY: the driver reads the list.
    match unsafe { call.array(2, call.int(1) as usize) } {
        [] => driver::CONTEXT_DEVICES.list_of(context).unwrap_or_default(),
        listed => listed.to_vec(),
    }
}

fn options(call: &Call) -> Vec<u8> {
    // SAFETY: the driver reads the options.
    unsafe { bytes(call.arguments[3], 0) }.to_vec()
}

/// A build or compilation that is under way.
struct Building {
    program: Arc<Program>,
    context: usize,
    part: Arc<Part>,
    /// What each of its devices had before.
    replaced: Vec<(usize, Option<Arc<Build>>)>,
}

/// Hooks `clBuildProgram` and `clCompileProgram`. The recipe is in place before the call, whose
/// callback may already launch kernels.
pub(super) fn build(call: &mut Call) {
    let building = guard(|| Building::begin(call)).flatten();
    call.run_hook();
    guard(|| building.map(|building| building.end(call)));
}

impl Building {
    fn begin(call: &Call) -> Option<Self> {
        let program = PROGRAMS.get(call.arguments[0])?;
        let context = driver::PROGRAM_CONTEXT.of(call.arguments[0])?;
        let part = Arc::new(Part {
            code: program.code.clone()?,
            options: options(call),
            headers: headers(call),
            constants: program.constants.with(|constants| constants.clone()),
            files: OnceLock::new(),
        });
        let recipe = Recipe {
            parts: vec![part.clone()],
            link_options: None,
        };
        let replace = |device| {
            let (_, build) = Build::entry(device, Ok(recipe.clone()));
            (device, program.builds.with(|it| it.insert(device, build)))
        };
        let replaced = devices(call, context).into_iter().map(replace).collect();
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

fn headers(call: &Call) -> Vec<(String, Arc<[u8]>)> {
    let count = match call.function.id {
        Id::clCompileProgram => call.int(4) as usize,
        _ => 0,
    };
    let header = |(&program, &name): (&usize, &usize)| {
        let Code::Source(text) = PROGRAMS.get(program)?.code.clone()? else {
            return None;
        };
        // SAFETY: the driver is about to read the name.
        let name = String::from_utf8_lossy(unsafe { bytes(name, 0) });
        Some((name.into_owned(), text))
    };
    // SAFETY: the driver is about to read both lists.
    let (programs, names) = unsafe { (call.array(5, count), call.array(6, count)) };
    programs.iter().zip(names).filter_map(header).collect()
}

/// A link that is under way. Its program first shows in the call's result or in its callback.
struct Linking {
    builds: Builds,
    registered: Once,
    /// The program's callback, and its argument.
    callback: [usize; 2],
}

/// Hooks `clLinkProgram`.
pub(super) fn link(call: &mut Call) {
    let Some(linking) = guard(|| Arc::new(Linking::begin(call))) else {
        return call.run_hook();
    };
    if linking.callback[0] != 0 {
        call.arguments[6] = linked as *const () as usize;
        call.arguments[7] = Arc::into_raw(linking.clone()) as usize;
    }
    call.run_hook();
    call.on_success(|call| linking.register(call.returned));
}

extern "C-unwind" fn linked(program: usize, linking: *const Linking) {
    // SAFETY: `link` gave the driver a reference for this, its one call.
    let linking = unsafe { Arc::from_raw(linking) };
    let [callback, argument] = linking.callback;
    guard(move || linking.register(program));
    // SAFETY: these are the arguments that the program's callback would have got.
    unsafe { invoke(callback, &[program, argument]) };
}

impl Linking {
    fn begin(call: &Call) -> Self {
        // SAFETY: the driver is about to read the list.
        let inputs = unsafe { call.array::<usize>(5, call.int(4) as usize) };
        let recipe = |device| {
            let mut parts = Vec::new();
            for &input in inputs {
                let build = PROGRAMS.get(input).and_then(|it| it.build_for(device));
                parts.extend(build.ok_or(UNSEEN)?.recipe.clone()?.parts);
            }
            Ok(Recipe {
                parts,
                link_options: Some(options(call)),
            })
        };
        let devices = devices(call, call.arguments[0]).into_iter();
        Self {
            builds: devices.map(|it| Build::entry(it, recipe(it))).collect(),
            registered: Once::new(),
            callback: [call.arguments[6], call.arguments[7]],
        }
    }

    fn register(&self, program: usize) {
        self.registered
            .call_once(|| Program::register(program, None, self.builds.clone()));
    }
}
