//! All that went into a program, so that it can be made again in any context.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gprec_instrument::{Header, Unit};

use super::setting::Settings;

#[derive(Clone)]
pub(super) enum Code {
    Source(Arc<[u8]>),
    Spirv {
        module: Arc<[u8]>,
        /// The driver's function that loaded it.
        load: usize,
    },
}

/// The content of each path that an `#include` may have meant, or `None` if there was no file.
pub(super) type Files = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// The inputs of one `clBuildProgram` or `clCompileProgram`.
pub(super) struct Part {
    pub(super) code: Code,
    pub(super) options: Vec<u8>,
    pub(super) headers: Vec<(String, Arc<[u8]>)>,
    pub(super) constants: Settings,
    /// As they were when it was compiled. By its first launch the program may have removed them,
    /// or left their folder.
    pub(super) files: OnceLock<Files>,
}

#[derive(Clone)]
pub(super) struct Recipe {
    pub(super) parts: Vec<Arc<Part>>,
    /// `None` if the one part was built and not linked.
    pub(super) link_options: Option<Vec<u8>>,
}

impl Part {
    pub(super) fn source(&self) -> Option<&[u8]> {
        match &self.code {
            Code::Source(source) => Some(source),
            Code::Spirv { .. } => None,
        }
    }

    pub(super) fn may_include_files(&self) -> bool {
        let headers = self.headers.iter().map(|(_, text)| &**text);
        let mut texts = self.source().into_iter().chain(headers);
        texts.any(|text| text.windows(7).any(|word| word == b"include"))
    }
}

/// Shows those of `parts` that are source as the rewriter takes them.
pub(super) fn with_units<T>(parts: &[Arc<Part>], work: impl FnOnce(&[Unit]) -> T) -> T {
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
pub(super) fn files_of(parts: &[Arc<Part>]) -> Result<Files, String> {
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
