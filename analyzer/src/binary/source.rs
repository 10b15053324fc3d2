//! The source files that a binary's lines name, where this machine has them.

use std::path::Path;

/// A trace can name any file. Only what looks like source is quoted, so that a report made from
/// someone else's trace does not carry this machine's secrets.
const SOURCE_EXTENSIONS: [&str; 14] = [
    "c", "cc", "cl", "cpp", "cu", "cuh", "cxx", "f90", "h", "hip", "hpp", "inl", "jl", "py",
];
const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub(crate) fn read_source(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let (file, extension) = (path.metadata().ok()?, path.extension()?.to_str()?);
    if !(file.is_file() && file.len() <= MAX_SOURCE_BYTES && SOURCE_EXTENSIONS.contains(&extension))
    {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
