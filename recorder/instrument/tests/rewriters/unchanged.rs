//! An instrumented kernel computes what the original does, or is declined.

use crate::device::{Device, launch, numbers, on_device, output};
use crate::offline::{Offline, rewrite, unit};
use gprec_instrument::{Flush, Unit, rewrite_source};
use std::process::Command;

const MACROS: &str = "#define STRING(...) #__VA_ARGS__
    #define VALUE(...) STRING(__VA_ARGS__)
    #define JOIN(a, b) a##b
    #define GLUE(a, b) JOIN(a, b)
    #define SAY(text) for (uint i = 0; i < sizeof(text); i++) out[n++] = text[i];
    #define HERE(ignored) __LINE__
    #define SAME(x) x
";

/// A kernel whose first work-item runs `body`, which stores values with `out[n++]` and `SAY`.
fn kernel(before: &str, body: &str) -> String {
    format!(
        "{MACROS}{before}\nkernel void run(global uint *out) {{
        if (get_global_id(0) || get_global_id(1)) return;
        uint n = 0;\n{body}\n}}"
    )
}

#[track_caller]
fn assert_unchanged(source: &str, options: &str) {
    let bare = on_device(options, &[source.into()], &["run".into(), "0".into()]).unwrap();
    let bare = numbers(&bare);
    assert_ne!(bare[0], 0);
    let counted = &launch(source, options, Flush::PerItem)[0].outputs;
    let text = |values: &[u64]| format!("{:?}", &values[..400]);
    assert!(counted == &bare, "{}\n{}", text(counted), text(&bare));
}

#[test]
fn lines_files_and_names_are_the_originals() {
    let before = r#"constant uint first = __LINE__, ticket = __COUNTER__;
        uint named(global uint *out, uint n) { if (n) { SAY(__func__) SAY(__FUNCTION__) } return n; }
        #define NAME "dir\\made.py"
        #define OUTER(x) HERE(x) + 1000 * x"#;
    let body = r#"out[n++] = first + ticket; out[n++] = __COUNTER__; out[n++] = __builtin_LINE();
        out[n++] = HERE(a
            b
        );
        out[n++] = OUTER(
            __LINE__
        ) + SAME(__builtin_LINE()
        );
        n = named(out, n); SAY(__func__)
        #line 500 "gen.py"
        SAY(__FILE__) SAY(VALUE(__FILE__:__LINE__)) out[n++] = __builtin_LINE();
        #line \
            7
        SAY(__FILE__) out[n++] = __LINE__;
        #if __LINE__ == 8
        #line 90 NAME
        #endif
        SAY(__FILE__) out[n++] = GLUE(__LINE__, 0) + GLUE(1, __COUNTER__);
        # 33 "marker.cl"
        SAY(__FILE__) out[n++] = __LINE__;"#;
    assert_unchanged(&kernel(before, body), "");
}

#[test]
fn the_devices_macros_are_expanded_before_they_are_quoted_or_pasted() {
    let before = "#define BITS_8 88\n#define BITS_CHAR_BIT 99
        uint in_120(uint x) { if (x) return 120; return 0; }
        uint in___OPENCL_C_VERSION__(uint x) { return 1; }
        #define HALF(x) STRING(x FLT_MAX)";
    let body = r#"SAY(VALUE(__OPENCL_C_VERSION__)) SAY(VALUE(FLT_MAX)) SAY(STRING(CHAR_BIT))
        SAY(VALUE(max(n, CHAR_BIT) < as_int(1.0f), "a\n" inline)) SAY("<" VALUE(INT_MAX) ">")
        SAY(HALF(plain)) SAY(VALUE(FROM_OPTIONS))
        out[n++] = GLUE(BITS_, CHAR_BIT); out[n++] = JOIN(BITS_, CHAR_BIT);
        out[n++] = GLUE(in_, __OPENCL_C_VERSION__)(n); out[n++] = GLUE(CHAR_BIT, 1);"#;
    let options = "-cl-std=CL1.2 -DFROM_OPTIONS=SHRT_MAX";
    assert_unchanged(&kernel(before, body), options);
}

#[test]
fn an_attribute_still_names_the_same_parameter() {
    let before = "__attribute__((nonnull(2), noinline))
        uint either(global uint *maybe, global uint *surely) { if (maybe) return 1; return 2; }";
    let body = "out[0] = either(out[1] ? out : 0, out);";
    assert_unchanged(&kernel(before, body), "");
}

#[test]
fn values_that_only_the_driver_knows_are_declined() {
    for (body, options, expected) in [
        ("SAY(__FILE__)", "", "`#line 1 \"kernel.cl\"`"),
        ("SAY(__PRETTY_FUNCTION__)", "", "use `__func__`"),
        ("__builtin_FUNCTION();", "", "use `__func__`"),
        ("__builtin_COLUMN();", "", "`__builtin_COLUMN` would have"),
        ("SAY(__TIME__)", "", "`__TIME__` would have another value"),
        ("SAY(VALUE(__FILE__))", "", "makes of `__FILE__`"),
        ("SAY(VALUE(VALUE(CHAR_BIT)))", "", "makes of `(CHAR_BIT)`"),
        ("SAY(STRING(<:))", "", "makes of `[`"),
        ("SAY(VALUE(X))", "-DX=a\"b\"c", "makes of `abc`"),
        ("GLUE(-, FLT_MAX);", "", "its macro `FLT_MAX`"),
        ("#define float int\nas_float(n);", "", "your macro `float`"),
        ("// why??/\nout[0] = 1;", "", "trigraph"),
        (
            "#define HALF(x) STRING(x INT_MAX)\nSAY(HALF(CHAR_BIT))",
            "",
            "makes of `CHAR_BIT`",
        ),
    ] {
        let source = kernel("", body);
        let unit = Unit {
            options,
            ..unit(&source)
        };
        let reason = match rewrite_source(&[unit], Flush::PerItem, &mut Device) {
            Ok(rewritten) => format!("{:?}", rewritten.map.skipped).replace('\\', ""),
            Err(error) => error.to_string(),
        };
        assert!(reason.contains(expected), "{body}: {reason}");
    }
}

#[test]
fn only_kernels_that_can_see_such_a_value_are_declined() {
    let kernels = "kernel void user(void) { f(); } kernel void other(void) {}";
    let map = rewrite(&format!("void f(void) {{ __FILE__; }} {kernels}"));
    let map = map.unwrap().map;
    assert_eq!(
        [&map.skipped[0].name, &map.kernels[0].name],
        ["user", "other"]
    );
    let shared = format!("constant char file[] = __FILE__; void f(void) {{}} {kernels}");
    assert!(rewrite(&shared).is_err());

    // `#line` in a header does not name the file that includes it.
    let source = "#include \"a.h\"\nkernel void run(void) { __FILE__; }";
    let host = &mut Offline(&[("a.h", "#line 1 \"a\"\nconstant char file[] = __FILE__;")]);
    let rewritten = rewrite_source(&[unit(source)], Flush::PerItem, host).unwrap();
    assert_eq!(rewritten.map.skipped.len(), 1);
}

/// White space and line numbers show in strings, and OpenCL compilers are built on clang.
#[test]
fn random_macros_are_quoted_as_by_clang() {
    let mut random = fastrand::Rng::with_seed(5);
    let pieces = [
        "A",
        "B",
        "E",
        "F",
        "x",
        "y",
        "+",
        "F(x)",
        "F()",
        "F( y )",
        "G(,)",
        "G(y, A)",
        "G(E,x )",
        "(x)",
        "(E )",
        "\"s\"",
        "__LINE__",
        "JOIN(x,y)",
        "GLUE( x, )",
        "STRING( x)",
        "REST(x)",
        "REST(x, y)",
        "REST(x,y)",
    ];
    let mut words = |most: usize, gaps: &[&str]| {
        let mut text = String::new();
        for _ in 0..random.usize(..=most) {
            let piece = pieces[random.usize(..pieces.len())];
            let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
            let must_part = text.ends_with(is_word) && piece.starts_with(is_word);
            text += gaps[random.usize(usize::from(must_part)..gaps.len())];
            text += piece;
        }
        text
    };
    let mut compared = 0;
    for _ in 0..150 {
        let heads = ["A", "B", "F(x)", "G(x, y)"];
        let macros = heads.map(|head| format!("#define {head} {}\n", words(3, &["", " "])));
        let source = format!(
            "{MACROS}#define E\n#define REST(x, ...) [x, ## __VA_ARGS__ ]\n{}BEGIN = VALUE([{}]);",
            macros.concat(),
            words(6, &["", " ", "\n"])
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &source).unwrap();
        let mut clang = Command::new("clang-15");
        clang.args(["-E", "-P", "-x", "cl", "-cl-no-stdinc"]);
        let string = |text: &str| {
            let text = text.split_once("BEGIN").unwrap().1;
            text[text.find('"').unwrap()..text.rfind('"').unwrap()].to_owned()
        };
        if let Ok(expected) = output(clang.arg(file.path())) {
            let found = rewrite(&source).unwrap_or_else(|error| panic!("{source}: {error}"));
            assert_eq!(string(&found.sources[0]), string(&expected), "{source}");
            compared += 1;
        }
    }
    assert!(compared > 75, "{compared}");
}
