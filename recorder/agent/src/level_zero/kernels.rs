//! Names kernels, and tells apart those that share a name by their module and build options.

use xxhash_rust::xxh3::Xxh3;

use super::call::Call;
use super::driver::{Callee, Typed};
use super::table::Id;
use super::{blocks, devices, stalls};
use crate::handles::HandleMap;
use crate::identity::{Identity, Kernels};
use crate::words::bytes;

const MODULE_PROGRAM: u32 = 0x2_0002;
const SIZE_BITS: usize = 21;

/// Each module's hash of its code and options.
static BUILDS: HandleMap = HandleMap::new();
static MODULE_DEVICES: HandleMap = HandleMap::new();
static KERNELS: Kernels = Kernels::new();
/// The three sizes of each kernel's groups, packed.
static GROUP_SIZES: HandleMap = HandleMap::new();

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Module {
    pub(super) format: u32,
    pub(super) size: usize,
    pub(super) code: usize,
    pub(super) options: usize,
    pub(super) constants: usize,
}

/// Several inputs, which are linked into a module. They replace the module's own.
#[repr(C)]
#[derive(Clone, Copy)]
struct Program {
    count: u32,
    sizes: *const usize,
    codes: *const usize,
    options: *const usize,
    constants: *const usize,
}

/// Each input of a module that the driver has just made, as a module of its own and as its code.
pub(super) fn inputs<'a>(description: &Typed<Module>) -> Vec<(Module, &'a [u8])> {
    let mut inputs = vec![description.body];
    if let Some(program) = description.extension::<Program>(MODULE_PROGRAM) {
        let input = |index| {
            let entry = |list: *const usize| {
                if list.is_null() {
                    0
                } else {
                    // SAFETY: each list that is there has an entry for each input.
                    unsafe { *list.add(index) }
                }
            };
            Module {
                format: description.body.format,
                size: entry(program.sizes),
                code: entry(program.codes),
                options: entry(program.options),
                constants: entry(program.constants),
            }
        };
        inputs = (0..program.count as usize).map(input).collect();
    }
    // SAFETY: the driver has read the code.
    let with_code = |it: Module| (it, unsafe { bytes(it.code, it.size) });
    inputs
        .into_iter()
        .filter(|it| it.size != 0)
        .map(with_code)
        .collect()
}

pub(super) fn module_created(call: &mut Call) {
    let (Some(description), Some(module)) = (call.pointee(2), call.pointee(3)) else {
        return;
    };
    let mut hash = Xxh3::new();
    for (input, code) in inputs(&description) {
        hash.update(code);
        // SAFETY: the driver has read the options.
        hash.update(unsafe { bytes(input.options, 0) });
    }
    BUILDS.insert(module, hash.digest());
    MODULE_DEVICES.insert(module, call.arguments[1] as u64);
    devices::put_to_work(call.arguments[1], call);
    blocks::module_created(call, description, module);
}

pub(super) fn destroying_module(call: &mut Call) {
    stalls::unload(call.arguments[0]);
    blocks::destroying_module(call.arguments[0]);
}

pub(super) fn created(call: &mut Call) {
    let (module, kernel) = (call.arguments[0], call.created());
    // The name follows a word of flags.
    let name = call
        .pointee::<Typed<[usize; 2]>>(1)
        .map_or(0, |it| it.body[1]);
    // SAFETY: the driver has read the name.
    let name = unsafe { bytes(name, 0) };
    let identity = KERNELS.identify(kernel, name, BUILDS.get(module).unwrap_or(0));
    set_group_size(kernel, [0; 3]);
    blocks::kernel_created(module, kernel, identity);
    if let Some(device) = MODULE_DEVICES.get(module) {
        stalls::kernel_created(device as usize, module, kernel, identity);
    }
}

#[inline]
pub(super) fn identity(kernel: usize) -> &'static Identity {
    KERNELS.get(kernel).unwrap_or_else(|| {
        let name = Id::zeKernelGetName.list([kernel, 0, 0], 0_u8);
        KERNELS.identify(
            kernel,
            name.strip_suffix(&[0]).unwrap_or(b"unnamed kernel"),
            0,
        )
    })
}

/// Hooks `zeKernelSetGroupSize`.
pub(super) fn group_size_set(call: &mut Call) {
    set_group_size(
        call.arguments[0],
        [1, 2, 3].map(|position| call.int(position)),
    );
    blocks::mirror(call);
}

pub(super) fn set_group_size(kernel: usize, size: [u32; 3]) {
    // Runtimes set the same size before every launch, and a look-up takes no lock.
    if group_size(kernel) != size {
        let packed = size
            .iter()
            .rev()
            .fold(0, |word, &it| word << SIZE_BITS | u64::from(it));
        GROUP_SIZES.insert(kernel, packed);
    }
}

/// Zeros if the program has set none.
pub(super) fn group_size(kernel: usize) -> [u32; 3] {
    let packed = GROUP_SIZES.get(kernel).unwrap_or(0);
    std::array::from_fn(|axis| (packed >> (SIZE_BITS * axis)) as u32 & ((1 << SIZE_BITS) - 1))
}
