//! Makes twins and shadows, and keeps each shadow's settings in step with its kernel's.

use std::sync::Arc;

use gprec_instrument::Flush;
use rustc_hash::FxHashMap;

use super::{is_on, refused};
use crate::blocks::{Counting, Rewritten, build_failed, start, with_stack};
use crate::identity::Identity;
use crate::level_zero::call::Call;
use crate::level_zero::driver::{Callee, Typed, at};
use crate::level_zero::kernels::{Module, inputs};
use crate::level_zero::state;
use crate::level_zero::table::Id;
use crate::overhead::as_overhead;
use crate::selection;
use crate::thread::Thread;
use crate::words::bytes;

const SPIRV: u32 = 0;
const KERNEL_DESCRIPTION: u32 = 0x1d;

const NATIVE: &str = "its module is a native binary; give Level Zero SPIR-V (for SYCL, compile \
    for spir64 and set SYCL_CACHE_PERSISTENT=0)";
const LINKED: &str =
    "its module is linked from several inputs; link them beforehand, with spirv-link";

struct Twin {
    handle: usize,
    rewritten: Rewritten,
}

#[derive(Clone)]
pub(super) struct Shadow {
    pub(super) handle: usize,
    pub(super) counting: Arc<Counting>,
    /// The result with which it refused its kernel's group size.
    pub(super) size_refused: Option<i32>,
    /// Whether a launch has given its kernel arguments that it does not have.
    pub(super) is_behind: bool,
    /// The result with which it refused any other setting.
    pub(super) fault: Option<i32>,
}

/// By the program's handles, each with the reason if there is none. `--kernels` leaves some out.
#[derive(Default)]
pub(in crate::level_zero) struct Shadows {
    twins: FxHashMap<usize, Result<Arc<Twin>, String>>,
    pub(super) kernels: FxHashMap<usize, Result<Shadow, String>>,
}

/// The twin is built at once, as only the driver knows the sizes of specialisation constants.
pub(in crate::level_zero) fn module_created(
    call: &Call,
    description: Typed<Module>,
    module: usize,
) {
    if !start() {
        return;
    }
    let names = Id::zeModuleGetKernelNames.list([module, 0, 0], 0_usize);
    // SAFETY: the driver's names last as long as their module.
    let is_chosen =
        |&name: &usize| selection::has_kernel(&String::from_utf8_lossy(unsafe { bytes(name, 0) }));
    if (names.is_empty() || names.iter().any(is_chosen))
        && let Some(thread) = Thread::current()
    {
        let [context, device, ..] = call.arguments;
        let build = || build(context, device, description).map(Arc::new);
        let twin = as_overhead(thread, || with_stack(build));
        state::with(|state| state.shadows.twins.insert(module, twin));
    }
}

fn build(context: usize, device: usize, original: Typed<Module>) -> Result<Twin, String> {
    let [(module, code)] = inputs(&original)[..] else {
        return Err(LINKED.into());
    };
    if module.format != SPIRV {
        return Err(NATIVE.into());
    }
    let (rewritten, mut code) = Rewritten::spirv(code.into(), Flush::PerItem, false)?;
    let body = Module {
        size: code.len(),
        code: at(&mut code[..]),
        ..module
    };
    let (mut description, mut handle, mut log) =
        (Typed::new(original.kind, body), 0_usize, 0_usize);
    let built = Id::zeModuleCreate.call([
        context,
        device,
        at(&mut description),
        at(&mut handle),
        at(&mut log),
    ]);
    let mut text = Vec::new();
    if log != 0 {
        text = Id::zeModuleBuildLogGetString.list([log, 0, 0], 0_u8);
        let _ = Id::zeModuleBuildLogDestroy.call([log]);
    }
    match built {
        Ok(()) => Ok(Twin { handle, rewritten }),
        Err(_) => Err(build_failed(
            String::from_utf8_lossy(&text).trim_end_matches('\0'),
        )),
    }
}

pub(in crate::level_zero) fn destroying_module(module: usize) {
    if is_on()
        && let Some(Some(Ok(twin))) = state::with(|state| state.shadows.twins.remove(&module))
    {
        let _ = Id::zeModuleDestroy.call([twin.handle]);
    }
}

pub(in crate::level_zero) fn kernel_created(module: usize, kernel: usize, identity: &Identity) {
    let Some(thread) = Thread::current().filter(|_| is_on()) else {
        return;
    };
    let twin = state::with(|state| {
        state.shadows.kernels.remove(&kernel);
        state.shadows.twins.get(&module).cloned()
    });
    if let Some(twin) = twin
        .flatten()
        .filter(|_| selection::has_kernel(&identity.name))
    {
        let shadow = twin.and_then(|twin| twin.shadow(identity, thread));
        state::with(|state| state.shadows.kernels.insert(kernel, shadow));
    }
}

impl Twin {
    fn shadow(&self, identity: &Identity, thread: &Thread) -> Result<Shadow, String> {
        let counting = self
            .rewritten
            .counting(identity, thread)
            .ok_or("its module's SPIR-V does not define it")??;
        let mut description = Typed::new(KERNEL_DESCRIPTION, [0, counting.entry.as_ptr() as usize]);
        let handle = Id::zeKernelCreate
            .create([self.handle, at(&mut description), 0])
            .map_err(|result| refused("make its counting version", result))?;
        Ok(Shadow {
            handle,
            counting: counting.into(),
            size_refused: None,
            is_behind: false,
            fault: None,
        })
    }
}

/// Hooks `zeKernelDestroy`.
pub(in crate::level_zero) fn destroying_kernel(call: &mut Call) {
    if is_on()
        && let Some(Some(Ok(shadow))) =
            state::with(|state| state.shadows.kernels.remove(&call.arguments[0]))
    {
        let _ = Id::zeKernelDestroy.call([shadow.handle]);
    }
}

/// Repeats a call that has set something on a kernel, on its shadow.
pub(in crate::level_zero) fn mirror(call: &mut Call) {
    if !is_on() {
        return;
    }
    state::with(|state| {
        if let Some(Ok(shadow)) = state.shadows.kernels.get_mut(&call.arguments[0]) {
            let refusal = call.repeat_on(shadow.handle).err();
            if call.is(Id::zeKernelSetGroupSize) {
                shadow.size_refused = refusal;
            } else {
                shadow.fault = shadow.fault.or(refusal);
            }
        }
    });
}
