//! The name that users see for a kernel's symbol.
//!
//! A trace stores symbols. `ganalyze` demangles them for display, and both programs demangle them
//! for `--kernels`, so that a name copied from a report selects the same kernel when recording.

use std::fmt;

use cpp_demangle::{BorrowedSymbol, DemangleOptions, ParseOptions};

/// A symbol past one of these limits stays mangled. Back-references let a short symbol stand for
/// an exponentially long name.
const MAX_SYMBOL_BYTES: usize = 16 << 10;
const MAX_DEMANGLED_BYTES: usize = 256 << 10;
const MAX_RECURSION: u32 = 192;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// Returns `None` if the symbol is not a C++ one, or is past the limits.
pub fn demangle(symbol: &str) -> Option<String> {
    demangle_with(symbol, DemangleOptions::new())
}

/// Like [`demangle`], but leaves out the function's parameters and the type of its result.
pub fn demangle_name(symbol: &str) -> Option<String> {
    demangle_with(symbol, DemangleOptions::new().no_params().no_return_type())
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix, a kernel named `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") || symbol.len() > MAX_SYMBOL_BYTES {
        return None;
    }
    let parsing = ParseOptions::default().recursion_limit(MAX_RECURSION);
    let parsed = BorrowedSymbol::new_with_options(symbol.as_bytes(), &parsing).ok()?;
    let mut text = Bounded(String::new());
    let options = options.recursion_limit(MAX_RECURSION);
    parsed.structured_demangle(&mut text, &options).ok()?;
    // SYCL names a kernel by the symbol of a type's name.
    let name = text.0.strip_prefix("typeinfo name for ").unwrap_or(&text.0);
    Some(name.to_owned())
}
