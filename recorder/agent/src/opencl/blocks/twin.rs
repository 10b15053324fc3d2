//! Builds the rewritten twin of a program, for one device.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use gprec_instrument::Flush;
use gprec_ring::Backend;

use super::compiler::{Compiler, load_source, quiet, terminated};
use super::owned::Owned;
use super::programs::UNSEEN;
use super::recipe::{Code, Recipe, files_of, with_units};
use crate::blocks::{Counting, Rewritten, build_failed, with_stack};
use crate::cold::Cold;
use crate::identity::Identity;
use crate::opencl::call::Call;
use crate::opencl::{devices, driver};
use crate::thread::Thread;

/// The context of each twin.
static CONTEXTS: Cold<Vec<usize>> = Cold::new(Vec::new());

/// Which way a twin's counters reach their buffer.
#[derive(Clone, Copy)]
pub(super) enum Variant {
    /// The best for the device.
    Fastest,
    /// One that adds no local memory.
    Lean,
}

/// What a program has for one device.
pub(super) struct Build {
    pub(super) device: usize,
    /// An error says why its kernels cannot be counted.
    pub(super) recipe: Result<Recipe, &'static str>,
    /// By variant.
    twins: [OnceLock<Result<Arc<Twin>, String>>; 2],
}

pub(super) struct Twin {
    pub(super) program: Owned,
    pub(super) context: usize,
    pub(super) device: usize,
    /// The device's local memory, if this twin takes some of it.
    pub(super) local_limit: Option<u64>,
    rewritten: Vec<Rewritten>,
    /// By kernel id. Some programs create a kernel anew for each launch.
    kernels: Cold<BTreeMap<u64, Result<Arc<Counting>, String>>>,
}

impl Build {
    pub(super) fn entry(device: usize, recipe: Result<Recipe, &'static str>) -> (usize, Arc<Self>) {
        let build = Self {
            device,
            recipe,
            twins: Default::default(),
        };
        (device, Arc::new(build))
    }

    /// Builds it the first time.
    pub(super) fn twin(&self, context: usize, variant: Variant) -> Result<Arc<Twin>, String> {
        let recipe = self.recipe.as_ref().map_err(|&reason| reason)?;
        let build = || Twin::build(recipe, context, self.device, variant).map(Arc::new);
        self.twins[variant as usize]
            .get_or_init(|| with_stack(build))
            .clone()
    }
}

impl Twin {
    fn build(
        recipe: &Recipe,
        context: usize,
        device: usize,
        variant: Variant,
    ) -> Result<Self, String> {
        let local_limit = match (variant, devices::backend(device)) {
            (Variant::Fastest, Some(Backend::Cpu)) => driver::DEVICE_LOCAL_BYTES.of(device),
            _ => None,
        };
        let flush = local_limit.map_or(Flush::PerItem, |bytes: u64| Flush::PerGroup {
            local_bytes: u32::try_from(bytes / 2).unwrap_or(u32::MAX),
        });
        let mut compiler = Compiler {
            context,
            device,
            files: files_of(&recipe.parts)?,
        };
        let (of_sources, sources) = with_units(&recipe.parts, |units| {
            Rewritten::source(units, flush, &mut compiler)
        })?;
        let (mut rewritten, mut sources) = (vec![of_sources], sources.into_iter());
        let mut objects = Vec::new();
        for part in &recipe.parts {
            let (object, options) = match &part.code {
                Code::Source(_) => {
                    let source = sources.next().unwrap_or_default();
                    (load_source(context, &source), quiet(&part.options))
                }
                Code::Spirv { module, load } => {
                    let is_linked = recipe.parts.len() > 1;
                    let (map, module) = Rewritten::spirv(module.clone(), flush, is_linked)?;
                    rewritten.push(map);
                    let object = compiler.load_spirv(&module, *load, part);
                    (object, terminated(&part.options))
                }
            };
            let is_whole = recipe.link_options.is_none();
            let object = object.and_then(|object| compiler.compile(object, &options, is_whole));
            objects.push(object.map_err(|log| build_failed(&log))?);
        }
        let program = match &recipe.link_options {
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
        let known = self.kernels.with(|it| it.get(&identity.id).cloned());
        known.unwrap_or_else(|| {
            let mut parts = self.rewritten.iter();
            let found = parts.find_map(|part| part.counting(identity, thread));
            let found = found.unwrap_or_else(|| Err(UNSEEN.into())).map(Arc::new);
            self.kernels
                .with(|it| it.insert(identity.id, found.clone()));
            found
        })
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        CONTEXTS.with(|contexts| {
            let place = contexts.iter().position(|&it| it == self.context);
            place.map(|place| contexts.swap_remove(place))
        });
    }
}

/// Hooks `clGetContextInfo`: some drivers count each program as a reference, twins too.
pub(super) fn hide_references(call: &mut Call) {
    let [context, _, _, value, ..] = call.arguments;
    if call.int(1) != driver::CONTEXT_REFERENCES.1 || value == 0 {
        return;
    }
    let twins = CONTEXTS.with(|all| all.iter().filter(|&&it| it == context).count()) as u32;
    let references = || driver::CONTEXT_REFERENCES.of::<u32>(context);
    let Some(before) = references().filter(|&count| twins != 0 && count > twins) else {
        return;
    };
    let sample = load_source(context, " ");
    if sample.is_ok() && references() > Some(before) {
        // SAFETY: the driver has just written the count there.
        unsafe { (value as *mut u32).write_unaligned(before - twins) };
    }
}
