//! Rewrites GPU kernels so that they count their basic blocks: bytes in, bytes and a [`BlockMap`]
//! out. [`rewrite_source`] takes OpenCL C, and [`rewrite_spirv`] takes SPIR-V.
//!
//! A work-item counts in private 64-bit variables and adds them to a buffer as it ends. Only real
//! choices get a counter, a *site*; every other count is a sum over sites that the map spells out.
//!
//! ```
//! use gprec_instrument::{Flush, Host, Unit, rewrite_source};
//! # struct Device;
//! # impl Host for Device {
//! #     fn read(&mut self, _: &std::path::Path) -> Option<Vec<u8>> { None }
//! #     fn probe(&mut self, _: &str, _: &str) -> Result<Vec<String>, String> { Err("none".into()) }
//! # }
//!
//! let source = b"kernel void halve(global uint *x) {
//!     while (x[get_global_id(0)] > 1)
//!         x[get_global_id(0)] /= 2;
//! }";
//! let unit = Unit { name: "halve.cl", source, options: "", headers: &[] };
//! let rewritten = rewrite_source(&[unit], Flush::PerItem, &mut Device)?;
//! let kernel = &rewritten.map.kernels[0];
//! assert_eq!((kernel.argument, kernel.sites), (1, 1));
//!
//! // After a launch of 64 work-items that left a total of 200 in the one site:
//! assert_eq!(kernel.loops[0].entries.evaluate(64, &[200]), 64);
//! assert_eq!(kernel.loops[0].iterations.evaluate(64, &[200]), 200);
//! # Ok::<(), gprec_instrument::Error>(())
//! ```
//!
//! # What the host does
//!
//! 1. **Build the program's own version first**, and keep it. It gives the program its errors,
//!    logs, binaries and every answer about a kernel, and it is what runs when anything below
//!    fails. A rewritten binary must never reach the program, which may cache it.
//! 2. **Rewrite**, with [`Flush::PerGroup`] for a CPU device and [`Flush::PerItem`] for any other.
//!    Rewritten source holds for the device that answered [`Host::probe`], and fails to build on a
//!    device that would answer otherwise.
//! 3. **Build the result as a second program**, with the same options and specialisation constants.
//!    For source, add `-w`: expanded macros draw warnings that `-Werror` would make fatal.
//! 4. For each of [`BlockMap::kernels`], create the kernel named [`Kernel::entry`], and give it the
//!    arguments that the program gives the original.
//! 5. **At each launch**, set argument [`Kernel::argument`] to a global buffer of
//!    [`Kernel::buffer_bytes`], aligned to 8 and filled with zeros. Launches in flight at once need
//!    a buffer each, unless only their sum is wanted. Every counted kernel has this argument, even
//!    one with no site.
//! 6. When it has finished, **store the buffer and the number of work-items**, the product of the
//!    global sizes. The buffer is `[site][bucket]` of 64-bit counts in the device's byte order,
//!    which is `[site][tile][bucket]` with one tile.
//!
//! ## Linking
//!
//! Rewrite source when it is linked, not when it is compiled. Remember each `clCompileProgram` as a
//! [`Unit`], also through libraries, and pass all units of a `clLinkProgram` in one call. Compile
//! each new source with its unit's options and no headers, and link them with the same options.
//! Rewrite SPIR-V one module at a time; imports and exports keep their signatures, and calls across
//! modules are not counted.
//!
//! ## When something fails
//!
//! | what | the host |
//! |---|---|
//! | an [`Error`] | runs all the program's kernels unchanged, and reports its text |
//! | a kernel in [`BlockMap::skipped`] | runs it unchanged, and reports [`Skipped::reason`] |
//! | the second build fails | runs all unchanged, and reports the build log |
//! | a counting kernel needs more local memory than the device has | rewrites with [`Flush::PerItem`] |
//! | it allows a smaller work-group than a launch asks for, or its launch is refused | runs that launch unchanged, and reports it |
//! | a kernel in neither list | runs it unchanged, and reports it |
//!
//! The two programs have a copy each of variables that outlive a launch, so a kernel that uses one
//! is skipped. That needs the whole program in view: count nothing in a link with a binary, or in
//! one of several parts of which one is a module that [`RewrittenSpirv::has_globals`].
//!
//! # What is a block
//!
//! In source, blocks are runs of statements, and the tests of loops. `&&`, `||` and `?:` do not
//! split one, but a function that they call is counted exactly. Code from a macro belongs to the
//! line that uses the macro. In SPIR-V, blocks are the module's own, after whatever optimisation its
//! compiler did.
//!
//! Not counted, each with a reason for the user: C++ for OpenCL as source, blocks (`^`) and
//! device-side enqueue, function pointers, recursion, a jump out of `({ ... })`, a call of the
//! program's own overload of a built-in function, a call of a kernel that declares local memory, a
//! call through an alias or an expression, and a value that the copy would not share, such as
//! `__PRETTY_FUNCTION__`. The device must have 64-bit integers and 32-bit global atomics.
//!
//! # Limits
//!
//! Beyond these, and on malformed input, the result is an [`Error`] or a skipped kernel. An
//! optimised build needs at most 512 KiB of stack.
//!
//! | of | at most |
//! |---|---|
//! | a file or a module | 256 MiB |
//! | tokens that a unit's files and macros make | 16 Mi |
//! | nesting of statements, of `#include`s, and of macro calls in arguments | 256; `else if` does not nest |
//! | blocks in a function | 50,000 |
//! | blocks, lines and terms in a map | 16 Mi |
//! | probes for a unit | 32 |

mod flow;
mod flush;
mod limits;
mod map;
mod source;
mod spirv;

pub use flush::Flush;
pub use map::*;
pub use source::{Header, Host, RewrittenSource, Unit, included_files, rewrite_source};
pub use spirv::{RewrittenSpirv, rewrite_spirv};

/// Why a whole program cannot be rewritten, in words for its user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
