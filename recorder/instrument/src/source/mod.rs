//! The rewriter for OpenCL C: preprocess, outline, walk each function, plan, and write.

mod body;
mod builtins;
mod control;
mod device;
mod emit;
mod eval;
mod expression;
mod files;
mod includes;
mod lex;
mod macros;
mod options;
mod outline;
mod plan;
mod preprocess;
mod program;
mod promises;
mod spelling;
mod trips;
mod uncopyable;

pub use includes::included_files;

use crate::{BlockMap, Error, Flush};
use std::path::Path;

/// The source of one `clBuildProgram` or `clCompileProgram`.
#[derive(Clone, Copy, Debug)]
pub struct Unit<'a> {
    /// What the map and messages call it.
    pub name: &'a str,
    /// The strings of `clCreateProgramWithSource`, joined.
    pub source: &'a [u8],
    /// Its build or compile options.
    pub options: &'a str,
    /// The embedded headers of `clCompileProgram`.
    pub headers: &'a [Header<'a>],
}

/// A header that the program gave to `clCompileProgram`.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    /// The name by which it is included.
    pub name: &'a str,
    /// Its text.
    pub source: &'a [u8],
}

/// What the source rewriter needs from the world.
pub trait Host {
    /// The content of a file that an `#include` may mean, or `None`. A relative path starts at the
    /// working directory.
    fn read(&mut self, path: &Path) -> Option<Vec<u8>>;

    /// Builds `source` for the device with `options`, and gives the names of its kernels, or else
    /// the build log. Nothing is run.
    ///
    /// This is how the device decides each `#if` that names a macro which the program does not
    /// define, and tells us which operands of `#` and `##` are its macros. A unit usually needs one
    /// probe or none. The reply depends on the device and the arguments alone, so it may be cached.
    fn probe(&mut self, source: &str, options: &str) -> Result<Vec<String>, String>;
}

/// A rewritten OpenCL C program.
#[derive(Clone, Debug)]
pub struct RewrittenSource {
    /// The new source of each unit, in order. It includes no file.
    pub sources: Vec<String>,
    /// How to read its counters.
    pub map: BlockMap,
}

/// Rewrites a program that is built from one unit, or linked from several.
pub fn rewrite_source(
    units: &[Unit],
    flush: Flush,
    host: &mut dyn Host,
) -> Result<RewrittenSource, Error> {
    let mut files = files::Files::default();
    let (mut outlines, mut preambles) = (Vec::new(), Vec::new());
    for unit in units {
        let preprocessed = preprocess::preprocess(unit, &mut files, host)?;
        outlines.push(outline::Outline::new(preprocessed.tokens, &files)?);
        preambles.push(preprocessed.preamble);
    }
    uncopyable::check_program(&outlines, &files)?;
    let program = program::Program::new(outlines, preambles, &files);
    let mut map = BlockMap {
        files: files.finish(),
        ..BlockMap::default()
    };
    let plan = plan::plan(&program, flush, &mut map)?;
    let sources = (0..units.len())
        .map(|unit| emit::emit(&program, &plan, unit, flush))
        .collect();
    Ok(RewrittenSource { sources, map })
}
