//! The headers that a build reads, which are as much part of a kernel as its program's own text.

use std::path::Path;

use gprec_instrument::{Header, Unit, included_files};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::call::Call;
use super::driver::Property;
use super::function::Id;
use crate::services::blocks::with_stack;
use crate::sys::words::bytes;

const PROGRAM_SOURCE: Property = Property(Id::clGetProgramInfo, 0x1164);

/// A quick test that spares most programs the search for their headers.
pub(super) fn may_include(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    text.contains("include") || text.contains("import")
}

/// Whether build options name a header themselves, as clang's can.
pub(super) fn forces_include(options: &[u8]) -> bool {
    let mut words = options.split(u8::is_ascii_whitespace);
    words.any(|word| matches!(word, b"-include" | b"-imacros"))
}

/// Reads only regular files, since reading a pipe or a device might never end.
pub(super) fn read_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| std::fs::read(path).ok()).flatten()
}

/// The name and the program of each header that a `clCompileProgram` is given.
///
/// # Safety
/// The call must be a `clBuildProgram` or a `clCompileProgram`.
pub(super) unsafe fn embedded(call: &Call) -> Vec<(String, usize)> {
    let count = match call.function.id {
        Id::clCompileProgram => call.int(4) as usize,
        _ => 0,
    };
    // SAFETY: the driver reads both lists.
    let (programs, names) = unsafe { (call.array(5, count), call.array(6, count)) };
    // SAFETY: the driver reads each name.
    let text = |&name: &usize| String::from_utf8_lossy(unsafe { bytes(name, 0) }).into_owned();
    names
        .iter()
        .map(text)
        .zip(programs.iter().copied())
        .collect()
}

/// Mixes the content of each header that a build may read into `hash`. With no header, `hash` is
/// returned as it is. Paths are left out, so a kernel is the same one wherever it is built.
///
/// # Safety
/// The call must be a `clBuildProgram` or a `clCompileProgram`.
pub(super) unsafe fn mix_into(hash: u64, call: &Call) -> u64 {
    // SAFETY: the caller vouches for the call, and the driver reads its options.
    let (embedded, options) = unsafe { (embedded(call), bytes(call.arguments[3], 0)) };
    let source_of = |program| PROGRAM_SOURCE.bytes_of(program).unwrap_or_default();
    let texts: Vec<_> = (embedded.iter().map(|&(_, program)| source_of(program))).collect();
    let headers = embedded.iter().zip(&texts);
    let headers: Vec<_> = (headers.map(|((name, _), source)| Header { name, source })).collect();
    let unit = Unit {
        name: "",
        source: &source_of(call.arguments[0]),
        options: &String::from_utf8_lossy(options),
        headers: &headers,
    };
    let mixed = with_stack(|| {
        let files = included_files(&unit, &mut read_file).into_iter();
        Ok(files.fold(hash, |hash, text| xxh3_64_with_seed(&text, hash)))
    });
    mixed.unwrap_or(hash)
}
