//! Which files a unit may include.

use crate::offline::{Offline, unit};
use gprec_instrument::{Header, Host, Unit, included_files};

const FILES: &[(&str, &str)] = &[
    ("here.h", "here"),
    ("one/a.h", "a\n#include \"b.h\"\n#include \"a.h\""),
    ("one/b.h", "beside"),
    ("two/b.h", "shadowed"),
    ("one/next.h", "next\n#include_next <next.h>"),
    ("two/next.h", "after"),
    ("one/chooses.h", "chooses\n#define CHOSEN \"here.h\""),
    ("one/f32.h", "single"),
    ("one/f64.h", "double"),
];

/// The first word of each file that is found.
fn found(source: &str, options: &str) -> String {
    let headers = [Header {
        name: "given.h",
        source: b"given\n#include <b.h>",
    }];
    let unit = Unit {
        options: &format!("-I one -Itwo {options}"),
        headers: &headers,
        ..unit(source)
    };
    let files = included_files(&unit, &mut |path| Offline(FILES).read(path));
    let texts = files.iter().map(|file| str::from_utf8(file).unwrap());
    let words: Vec<_> = texts.filter_map(|text| text.lines().next()).collect();
    words.join(" ")
}

#[test]
fn every_way_to_include_a_file_is_followed() {
    let by_precision = "#ifdef cl_khr_fp64\n#define BITS 64\n#else\n#define BITS 32\n#endif
        #define QUOTE(x) #x\n#define NAME(x) QUOTE(f##x.h)\n#define FILE(x) NAME(x)
        #include FILE(BITS)";
    for (source, options, expected) in [
        ("#include \"here.h\"", "", "here"),
        (" # /* */ include \\\n<a.h>", "", "a beside"),
        ("#include \"given.h\"", "", "given beside"),
        ("#include <next.h>", "", "next after"),
        ("#include <gone.h>\n#include <b.h>", "", "beside"),
        ("#include FILE", "-DFILE=<f32.h>", "single"),
        ("#include <chooses.h>\n#include CHOSEN", "", "chooses here"),
        (by_precision, "", "double single"),
        ("#if __has_include(<b.h>)\n#endif", "", "beside"),
        (
            "#include <b.h>",
            "-cl-std=CLC++ -include here.h",
            "here beside",
        ),
        (
            "#define F(a, b) a\n#define G F(1)\n#define G F(<b.h>, 1)\n#include G",
            "",
            "beside",
        ),
        (
            "x = \"/*\";\n#include <b.h>\ny /*\n#include <a.h>\n*/",
            "",
            "beside",
        ),
        ("// #include <b.h>\n\"#include <b.h>\" include", "", ""),
    ] {
        assert_eq!(found(source, options), expected, "{source}");
    }
}
