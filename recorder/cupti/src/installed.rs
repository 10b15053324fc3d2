//! For tests: the real CUPTI that `tests/setup` installs. Its headers and its catalogue of metrics
//! need no GPU.

use std::ffi::{CStr, CString};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::Profiler;

const HEADERS: [&str; 5] = [
    "pcsampling",
    "sass_metrics",
    "range_profiler",
    "profiler_host",
    "target",
];

/// A structure's name in C, its size, and each field's offset and size.
type Layout<'a> = (&'a str, usize, &'a [(usize, usize)]);

fn folder() -> PathBuf {
    gprec_tests::cuda::wheels().join("cu13")
}

pub(crate) fn profiler() -> Profiler {
    let path = folder().join("lib/libcupti.so.13");
    let name = CString::new(path.to_str().unwrap()).unwrap();
    // SAFETY: the names are C strings, and the library is CUPTI 13, which is never closed.
    unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) as usize;
        assert_ne!(library, 0, "cannot load {}", path.display());
        let symbols = move |name: &CStr| {
            Some(libc::dlsym(library as _, name.as_ptr()) as usize).filter(|&address| address != 0)
        };
        Profiler::new(&path, Box::new(symbols))
    }
}

/// Has a C++ compiler take each structure apart by position, so that it also counts the fields.
/// It compiles only if each call of a `fail_` function is dead code.
pub(crate) fn check_layouts(header_bytes: usize, layouts: &[Layout]) {
    let mut source = HEADERS
        .map(|header| format!("#include <cupti_{header}.h>\n"))
        .concat();
    for &(name, size, fields) in layouts {
        let header = (0..header_bytes).step_by(8).map(|offset| (offset, 8));
        let body = fields
            .iter()
            .map(|&(offset, size)| (header_bytes + offset, size));
        let fields: Vec<_> = header.chain(body).collect();
        let names: Vec<_> = (0..fields.len()).map(|index| format!("f{index}")).collect();
        let (names, size) = (names.join(", "), (header_bytes + size).next_multiple_of(8));
        source += &format!(
            "[[gnu::error(\"{name} has another layout\")]] void fail_{name}();\n\
             void check_{name}() {{\n\
             {name} whole;\n\
             auto &[{names}] = whole;\n\
             if (sizeof whole != {size}"
        );
        for (index, (offset, size)) in fields.iter().enumerate() {
            source += &format!(" || sizeof f{index} != {size}");
            source += &format!(" || (char *)&f{index} - (char *)&whole != {offset}");
        }
        if header_bytes != 0 {
            let end = fields.last().map_or(0, |(offset, size)| offset + size);
            let suffix = if name.contains("PCSampling") {
                "Size"
            } else {
                "_STRUCT_SIZE"
            };
            source += &format!(" || {name}{suffix} != {end}");
        }
        source += &format!(") fail_{name}();\n}}\n");
    }
    let mut compiler = Command::new("c++")
        .args("-std=c++17 -O1 -w -S -o /dev/null -xc++ - -I".split(' '))
        .arg(folder().join("include"))
        .stdin(Stdio::piped())
        .spawn()
        .expect("cannot run c++");
    let written = compiler.stdin.take().unwrap().write_all(source.as_bytes());
    assert!(compiler.wait().unwrap().success() && written.is_ok());
}
