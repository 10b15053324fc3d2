//! Names kernels, and tells apart those that share a name by their module and build options.

use xxhash_rust::xxh3::Xxh3;

use super::blocks;
use crate::api::level_zero::arguments::Created;
use crate::api::level_zero::call::Call;
use crate::core::handles::HandleMap;
use crate::intel::driver::structures::{KernelDescription, ModuleDescription, Structure};
use crate::intel::driver::{Context, Device, Handle, Kernel, Module};
use crate::intel::stalls;
use crate::services::identity::{Identity, Kernels};

const SIZE_BITS: usize = 21;

/// Each module's hash of its code and options.
static BUILDS: HandleMap = HandleMap::new();
static MODULE_DEVICES: HandleMap = HandleMap::new();
static KERNELS: Kernels = Kernels::new();
/// The three sizes of each kernel's groups, packed.
static GROUP_SIZES: HandleMap = HandleMap::new();

pub(in crate::api::level_zero) fn module_created<'a>(
    call: &mut Call,
    (context, device, description, Created(module)): (
        Context,
        Device,
        &Structure<'a, ModuleDescription<'a>>,
        Created<Module>,
    ),
) {
    let (inputs, mut hash) = (description.inputs(), Xxh3::new());
    for input in &inputs {
        hash.update(input.code());
        hash.update(input.options());
    }
    BUILDS.insert(module.word(), hash.digest());
    MODULE_DEVICES.insert(module.word(), device.word() as u64);
    call.put_to_work(device);
    blocks::module_created(context, device, &inputs, module);
}

pub(in crate::api::level_zero) fn destroying_module(_: &mut Call, module: Module) {
    stalls::unload(module);
    blocks::destroying_module(module);
}

pub(in crate::api::level_zero) fn created(
    _: &mut Call,
    (module, description, Created(kernel)): (
        Module,
        &Structure<KernelDescription>,
        Created<Kernel>,
    ),
) {
    let build = BUILDS.get(module.word()).unwrap_or(0);
    let identity = KERNELS.identify(kernel.word(), description.body.name(), build);
    set_group_size(kernel, [0; 3]);
    blocks::kernel_created(module, kernel, identity);
    let device = MODULE_DEVICES.get(module.word()).unwrap_or(0) as usize;
    // SAFETY: the map holds handles of devices only.
    if let Some(device) = unsafe { Device::from_word(device) } {
        stalls::kernel_created(device, module, kernel, identity);
    }
}

#[inline]
pub(super) fn identity(kernel: Kernel) -> &'static Identity {
    KERNELS.get(kernel.word()).unwrap_or_else(|| {
        let name = kernel.name().unwrap_or_else(|| "unnamed kernel".into());
        KERNELS.identify(kernel.word(), &name, 0)
    })
}

/// Hooks `zeKernelSetGroupSize`.
///
/// # Safety
/// The call must be of that function.
pub(in crate::api::level_zero) unsafe fn group_size_set(
    call: &mut Call,
    (kernel, x, y, z): (Kernel, u32, u32, u32),
) {
    set_group_size(kernel, [x, y, z]);
    // SAFETY: the call has set something on a kernel.
    unsafe { blocks::mirror(call, true) };
}

pub(super) fn set_group_size(kernel: Kernel, size: [u32; 3]) {
    // Runtimes set the same size before every launch, and a look-up takes no lock.
    if group_size(kernel) != size {
        let pack = |word, &extent: &u32| word << SIZE_BITS | u64::from(extent);
        GROUP_SIZES.insert(kernel.word(), size.iter().rev().fold(0, pack));
    }
}

/// Returns zeros if the program has set none.
pub(super) fn group_size(kernel: Kernel) -> [u32; 3] {
    let packed = GROUP_SIZES.get(kernel.word()).unwrap_or(0);
    std::array::from_fn(|axis| (packed >> (SIZE_BITS * axis)) as u32 & ((1 << SIZE_BITS) - 1))
}
