//! Everything that went into a program, so that we can build it again in any context.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gprec_instrument::{Header, Unit};

use super::setting::Settings;
use crate::api::opencl::handle::{ClProgram, DriverFunction};
use crate::api::opencl::headers::may_include;

#[derive(Clone)]
pub(super) enum Code {
    Source(Arc<[u8]>),
    Spirv {
        module: Arc<[u8]>,
        /// The driver's function that loaded it.
        load: DriverFunction,
    },
}

/// The content of each path that an `#include` may have meant, or `None` if there was no file.
pub(super) type Files = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// The inputs of one `clBuildProgram` or `clCompileProgram`.
pub(super) struct Compilation {
    pub(super) code: Code,
    pub(super) options: Vec<u8>,
    pub(super) headers: Vec<(String, Arc<[u8]>)>,
    pub(super) constants: Settings<ClProgram>,
    /// The included files as they were when it was compiled. By the first launch the application
    /// may have removed them, or left their folder.
    pub(super) files: OnceLock<Files>,
}

#[derive(Clone)]
pub(super) struct BuildInputs {
    pub(super) parts: Vec<Arc<Compilation>>,
    /// The link's options, or `None` if the one part was built by `clBuildProgram`, and not linked.
    pub(super) link_options: Option<Vec<u8>>,
}

impl Compilation {
    pub(super) fn source(&self) -> Option<&[u8]> {
        match &self.code {
            Code::Source(source) => Some(source),
            Code::Spirv { .. } => None,
        }
    }

    pub(super) fn may_include_files(&self) -> bool {
        self.source().is_some_and(may_include)
    }
}

/// Calls `work` with those of `parts` that are source, in the form that the rewriter takes.
pub(super) fn with_units<T>(parts: &[Arc<Compilation>], work: impl FnOnce(&[Unit]) -> T) -> T {
    let sources: Vec<_> = parts
        .iter()
        .filter_map(|part| Some((part, part.source()?)))
        .collect();
    let described: Vec<_> = (1..)
        .zip(&sources)
        .map(|(number, (part, _))| {
            let name = match sources.len() {
                1 => "<source>".to_owned(),
                _ => format!("<source {number}>"),
            };
            let headers = part.headers.iter();
            let headers: Vec<_> = headers
                .map(|(name, source)| Header { name, source })
                .collect();
            (name, String::from_utf8_lossy(&part.options), headers)
        })
        .collect();
    let units: Vec<_> = (described.iter().zip(&sources))
        .map(|((name, options, headers), (_, source))| Unit {
            name,
            source,
            options,
            headers,
        })
        .collect();
    work(&units)
}

/// The files of all the parts. The rewriter knows one content for each path.
pub(super) fn files_of(parts: &[Arc<Compilation>]) -> Result<Files, String> {
    let mut all = Files::new();
    for (path, content) in parts.iter().filter_map(|part| part.files.get()).flatten() {
        if all.entry(path.clone()).or_insert_with(|| content.clone()) != content {
            return Err(format!(
                "{} changed between the compilations that its program links; give each version \
                 a name of its own",
                path.display()
            ));
        }
    }
    Ok(all)
}
