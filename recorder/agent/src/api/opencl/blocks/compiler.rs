//! A device's compiler, as it builds our programs and answers the rewriter's questions.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::Arc;

use gprec_instrument::{Flush, Host, rewrite_source};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::inputs::{Compilation, Files, with_units};
use crate::api::opencl::driver::{self, status_of};
use crate::api::opencl::function::Id;
use crate::api::opencl::handle::{ClContext, ClDevice, ClProgram, DriverFunction, Handle, Owned};
use crate::api::opencl::{headers, results};
use crate::core::cold::Cold;
use crate::services::blocks::with_stack;

/// The errors of its methods are build logs, or the names of statuses.
pub(super) struct Compiler {
    pub(super) context: Handle<ClContext>,
    pub(super) device: Handle<ClDevice>,
    pub(super) files: Files,
}

/// Options come from a C string, so they hold no 0.
pub(super) fn terminated(options: &[u8]) -> CString {
    CString::new(options).unwrap_or_default()
}

/// Expanded macros draw warnings, which `-Werror` makes fatal and some drivers print.
pub(super) fn quiet(options: &[u8]) -> CString {
    terminated(&[b"-w ", options].concat())
}

pub(super) fn load_source(
    context: Handle<ClContext>,
    source: &str,
) -> Result<Owned<ClProgram>, String> {
    let (text, length) = (source.as_ptr(), source.len());
    let (texts, lengths) = (&raw const text as usize, &raw const length as usize);
    let create = Id::clCreateProgramWithSource;
    // SAFETY: there is one string, with its length.
    unsafe { Owned::create(create, &[context.raw(), 1, texts, lengths]) }.map_err(results::name)
}

impl Compiler {
    /// # Safety
    /// `load` must be `clCreateProgramWithIL` or its extension's form.
    pub(super) unsafe fn load_spirv(
        &self,
        module: &[u8],
        load: DriverFunction,
        part: &Compilation,
    ) -> Result<Owned<ClProgram>, String> {
        let arguments = [self.context.raw(), module.as_ptr() as usize, module.len()];
        // SAFETY: `load` takes a context and a module with its length.
        let program = unsafe { Owned::create_with(load, &arguments) };
        let program = program.map_err(results::name)?;
        for constant in part.constants.after(0) {
            constant.apply(&program).map_err(results::name)?;
        }
        Ok(program)
    }

    /// Builds a program that `is_whole`, and compiles any other for a later link.
    pub(super) fn compile(
        &self,
        program: Owned<ClProgram>,
        options: &CStr,
        is_whole: bool,
    ) -> Result<Owned<ClProgram>, String> {
        let (devices, options) = (&raw const self.device as usize, options.as_ptr() as usize);
        let arguments = [program.raw(), 1, devices, options, 0, 0, 0, 0, 0];
        // SAFETY: there is one device, and neither a header nor a callback.
        let status = unsafe {
            if is_whole {
                status_of(Id::clBuildProgram, &arguments[..6])
            } else {
                status_of(Id::clCompileProgram, &arguments)
            }
        };
        if status == 0 {
            return Ok(program);
        }
        let log = driver::BUILD_LOG.text_of(program.raw(), self.device.raw());
        Err(format!(
            "{}\n{}",
            log.unwrap_or_default(),
            results::name(status)
        ))
    }

    pub(super) fn link(
        &self,
        objects: &[Owned<ClProgram>],
        options: &[u8],
    ) -> Result<Owned<ClProgram>, String> {
        let inputs: Vec<_> = objects.iter().map(Owned::raw).collect();
        let text = terminated(options);
        let (devices, options) = (&raw const self.device as usize, text.as_ptr() as usize);
        let (count, list) = (inputs.len(), inputs.as_ptr() as usize);
        let arguments = [self.context.raw(), 1, devices, options, count, list, 0, 0];
        // SAFETY: the lists are as long as we say, and there is no callback.
        unsafe { Owned::create(Id::clLinkProgram, &arguments) }.map_err(results::name)
    }
}

impl Host for Compiler {
    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        let read = || headers::read_file(path);
        self.files.entry(path.into()).or_insert_with(read).clone()
    }

    fn probe(&mut self, source: &str, options: &str) -> Result<Vec<String>, String> {
        static ANSWERS: Cold<BTreeMap<(usize, u64), String>> = Cold::new(BTreeMap::new());
        let question = xxh3_64_with_seed(source.as_bytes(), xxh3_64(options.as_bytes()));
        let key = (self.device.raw(), question);
        let names = match ANSWERS.with(|answers| answers.get(&key).cloned()) {
            Some(names) => names,
            None => {
                let program = load_source(self.context, source)?;
                let program = self.compile(program, &quiet(options.as_bytes()), true)?;
                let names = driver::PROGRAM_KERNEL_NAMES.text_of(program.raw());
                let names = names.unwrap_or_default();
                ANSWERS.with(|answers| answers.insert(key, names.clone()));
                names
            }
        };
        Ok(names.split(';').map(Into::into).collect())
    }
}

/// Reads the files that a part includes, which only preprocessing it can name.
pub(super) fn keep_files(
    part: &Arc<Compilation>,
    context: Handle<ClContext>,
    devices: &[Handle<ClDevice>],
) {
    if !part.may_include_files() {
        return;
    }
    let read = with_stack(|| {
        Ok(devices.iter().fold(Files::new(), |files, &device| {
            let mut compiler = Compiler {
                context,
                device,
                files,
            };
            // What fails here fails again at the first launch, and is reported then.
            with_units(std::slice::from_ref(part), |units| {
                drop(rewrite_source(units, Flush::PerItem, &mut compiler));
            });
            compiler.files
        }))
    });
    part.files.get_or_init(|| read.unwrap_or_default());
}
