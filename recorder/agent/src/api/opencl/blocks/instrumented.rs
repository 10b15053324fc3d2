//! Builds the instrumented copy of a program, for one device.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use gprec_instrument::Flush;
use gprec_ring::DeviceType;

use super::compiler::{Compiler, load_source, quiet, terminated};
use super::inputs::{BuildInputs, Code, files_of, with_units};
use super::programs::UNSEEN;
use crate::api::opencl::call::Call;
use crate::api::opencl::handle::{ClContext, ClDevice, ClProgram, Handle, Owned};
use crate::api::opencl::{devices, driver};
use crate::core::cold::Cold;
use crate::core::thread::Thread;
use crate::services::blocks::{Counting, Rewritten, build_failed, with_stack};
use crate::services::identity::Identity;

/// The context of each instrumented program that exists.
static CONTEXTS: Cold<Vec<Handle<ClContext>>> = Cold::new(Vec::new());

/// How an instrumented program adds its counters to their buffer.
#[derive(Clone, Copy)]
pub(super) enum Variant {
    /// In the way that is fastest on the device.
    Fastest,
    /// In a way that takes no local memory.
    WithoutLocalMemory,
}

/// The latest build of an application's program for one device.
pub(super) struct Build {
    pub(super) device: Handle<ClDevice>,
    /// An error says why its kernels cannot be counted.
    pub(super) inputs: Result<BuildInputs, &'static str>,
    /// The instrumented copies, indexed by [`Variant`]. `Err` says why one could not be built.
    copies: [OnceLock<Result<Arc<InstrumentedProgram>, String>>; 2],
}

pub(super) struct InstrumentedProgram {
    pub(super) program: Owned<ClProgram>,
    pub(super) context: Handle<ClContext>,
    pub(super) device: Handle<ClDevice>,
    /// The device's local memory, if this program takes some of it.
    pub(super) local_limit: Option<u64>,
    rewritten: Vec<Rewritten>,
    /// The block map of each kernel, by its id. It is kept here because some applications create a
    /// kernel anew for each launch.
    kernels: Cold<BTreeMap<u64, Result<Arc<Counting>, String>>>,
}

impl Build {
    pub(super) fn entry(
        device: Handle<ClDevice>,
        inputs: Result<BuildInputs, &'static str>,
    ) -> (Handle<ClDevice>, Arc<Self>) {
        let build = Self {
            device,
            inputs,
            copies: Default::default(),
        };
        (device, Arc::new(build))
    }

    /// Returns the instrumented copy, and builds it on the first call.
    pub(super) fn instrumented(
        &self,
        context: Handle<ClContext>,
        variant: Variant,
    ) -> Result<Arc<InstrumentedProgram>, String> {
        let inputs = self.inputs.as_ref().map_err(|&reason| reason)?;
        let build =
            || InstrumentedProgram::build(inputs, context, self.device, variant).map(Arc::new);
        self.copies[variant as usize]
            .get_or_init(|| with_stack(build))
            .clone()
    }
}

impl InstrumentedProgram {
    fn build(
        inputs: &BuildInputs,
        context: Handle<ClContext>,
        device: Handle<ClDevice>,
        variant: Variant,
    ) -> Result<Self, String> {
        let local_limit = match (variant, devices::device_type(device.raw())) {
            (Variant::Fastest, Some(DeviceType::Cpu)) => {
                driver::DEVICE_LOCAL_BYTES.of(device.raw())
            }
            _ => None,
        };
        let flush = local_limit.map_or(Flush::PerItem, |bytes: u64| Flush::PerGroup {
            local_bytes: u32::try_from(bytes / 2).unwrap_or(u32::MAX),
        });
        let mut compiler = Compiler {
            context,
            device,
            files: files_of(&inputs.parts)?,
        };
        let (of_sources, sources) = with_units(&inputs.parts, |units| {
            Rewritten::source(units, flush, &mut compiler)
        })?;
        let (mut rewritten, mut sources) = (vec![of_sources], sources.into_iter());
        let mut objects = Vec::new();
        for part in &inputs.parts {
            let (object, options) = match &part.code {
                Code::Source(_) => {
                    let source = sources.next().unwrap_or_default();
                    (load_source(context, &source), quiet(&part.options))
                }
                Code::Spirv { module, load } => {
                    let is_linked = inputs.parts.len() > 1;
                    let (map, module) = Rewritten::spirv(module.clone(), flush, is_linked)?;
                    rewritten.push(map);
                    // SAFETY: `load` is the function that took the application's module.
                    let object = unsafe { compiler.load_spirv(&module, *load, part) };
                    (object, terminated(&part.options))
                }
            };
            let is_whole = inputs.link_options.is_none();
            let object = object.and_then(|object| compiler.compile(object, &options, is_whole));
            objects.push(object.map_err(|log| build_failed(&log))?);
        }
        let program = match &inputs.link_options {
            Some(options) => compiler.link(&objects, options),
            None => Ok(objects.remove(0)),
        };
        let program = program.map_err(|log| build_failed(&log))?;
        CONTEXTS.with(|contexts| contexts.push(context));
        Ok(Self {
            program,
            context,
            device,
            local_limit,
            rewritten,
            kernels: Cold::new(BTreeMap::new()),
        })
    }

    pub(super) fn counting(
        &self,
        identity: &Identity,
        thread: &Thread,
    ) -> Result<Arc<Counting>, String> {
        let known = self
            .kernels
            .with(|kernels| kernels.get(&identity.id).cloned());
        known.unwrap_or_else(|| {
            let mut parts = self.rewritten.iter();
            let found = parts.find_map(|part| part.counting(identity, thread));
            let found = found.unwrap_or_else(|| Err(UNSEEN.into())).map(Arc::new);
            self.kernels
                .with(|kernels| kernels.insert(identity.id, found.clone()));
            found
        })
    }
}

impl Drop for InstrumentedProgram {
    fn drop(&mut self) {
        CONTEXTS.with(|contexts| {
            let place = contexts.iter().position(|&context| context == self.context);
            place.map(|place| contexts.swap_remove(place))
        });
    }
}

/// Takes our programs out of a context's reference count, on drivers that count programs. Creating
/// one more program shows whether this driver does.
///
/// # Safety
/// The call must be a `clGetContextInfo` that has succeeded.
pub(super) unsafe fn hide_references(call: &mut Call) {
    let [context, _, _, value, ..] = call.arguments;
    if call.int(1) != driver::CONTEXT_REFERENCES.1 || value == 0 {
        return;
    }
    // SAFETY: the driver has just accepted the context.
    let context = unsafe { Handle::new(context) };
    let ours = CONTEXTS.with(|all| all.iter().filter(|&&other| other == context).count()) as u32;
    let references = || driver::CONTEXT_REFERENCES.of::<u32>(context.raw());
    let Some(before) = references().filter(|&count| ours != 0 && count > ours) else {
        return;
    };
    let sample = load_source(context, " ");
    if sample.is_ok() && references() > Some(before) {
        // SAFETY: the driver has just written the count there.
        unsafe { (value as *mut u32).write_unaligned(before - ours) };
    }
}
