//! The preprocessor, against the C compiler's.

use crate::device::{launch, numbers, on_device, output};
use crate::offline::{Offline, rewrite, unit};
use gprec_instrument::{Flush, Unit, rewrite_source};
use std::process::Command;

/// What follows the word BEGIN, without white space.
fn tail(text: &str) -> String {
    text.split_once("BEGIN")
        .unwrap()
        .1
        .split_whitespace()
        .collect()
}

fn by_cc(source: &str) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, source).unwrap();
    let printed = output(
        Command::new("cc")
            .args(["-E", "-P", "-x", "c"])
            .arg(file.path()),
    );
    printed.ok().map(|text| tail(&text))
}

fn by_us(source: &str) -> Option<String> {
    rewrite(source)
        .ok()
        .map(|rewritten| tail(&rewritten.sources[0]))
}

#[test]
fn hard_macros_expand_as_in_c() {
    let source = r#"
#define self self + other
#define other self
#define call(f) f(1)
#define later(a) a * sooner
#define sooner(a) later(a)
#define glue(a, b) a ## b
#define three(a, b, c) a ## b ## c
#define quote(a) #a
#define value(a) quote(a)
#define log(format, ...) printf(format, ## __VA_ARGS__)
#define named(rest...) [rest]
#define none() 0
#define long_one 1 + \
   2 /* over
   lines */ + 3
#define HAS_SELF defined(self)
BEGIN = self; x = later(2)(9), call(later), none, none(), none
();
x = glue(1, e)+glue(,)glue(a,)glue(,b) three(,,c) three(a,,c) glue(no, ne)() glue(<, <=);
x = quote( "a\n"  '\\' self ), value(long_one), log("a"), log("a", 1, (2, 3)), named(1, 2);
x = call(
#if HAS_SELF && -1 > 0u && (2 || 1 / 0) && 0x10 >> 2 == 010 / 2 && (0 ? 1 : -7 % 4) == -3
yes
#elif 1
no
#endif
), __LINE__, __COUNTER__, __COUNTER__;
#if 0
it's not C
#unknown
#if 1
#else
#endif
#else
#line 100
x = __LINE__;
#endif
"#;
    assert_eq!(by_us(source).unwrap(), by_cc(source).unwrap());
}

#[test]
fn random_macros_expand_as_in_c() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces = [
        "A", "B", "F", "G", "x", "y", "1", "+", "F(x)", "G(y, A)", "F(F)(B)", "G(, F)", "(x)",
    ];
    let mut words = |most: usize| {
        let words = (0..random.usize(..=most)).map(|_| pieces[random.usize(..pieces.len())]);
        words.collect::<Vec<_>>().join(" ")
    };
    for _ in 0..40 {
        let heads = ["A", "B", "F(x)", "G(x, y)"];
        let macros = heads
            .map(|head| format!("#define {head} {}\n", words(3)))
            .concat();
        let source = format!("{macros}BEGIN = {};", words(8));
        assert_eq!(by_us(&source), by_cc(&source), "{source}");
    }
}

#[test]
fn build_options_mean_what_they_mean_to_the_device() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("seven.h"), "#define SEVEN 7").unwrap();
    let source = "#include <seven.h>\nkernel void run(global uint *out) {
        out[0] = SEVEN; out[1] = SUM; out[2] = ONE; out[3] = SQUARE(3);\n#undef ONE
        uint ONE = 9; out[4] = ONE; }";
    let options = format!(
        "-I {} -DSUM=\"1 + 4\" -D ONE -DSQUARE(x)=x*x",
        folder.path().display()
    );
    let plain = on_device(&options, &[source.into()], &["run".into(), "0".into()]).unwrap();
    assert_eq!(numbers(&plain)[..5], [7, 5, 1, 9, 9]);
    assert_eq!(
        launch(source, &options, Flush::PerItem)[0].outputs,
        numbers(&plain)
    );
}

#[test]
fn includes_are_searched_in_order_and_kept_in_the_map() {
    let files = [
        ("my headers/a.h", "#pragma once\n#include \"b.h\"\nint a;"),
        ("my headers/b.h", "int beside;"),
        ("first/b.h", "int listed;"),
        ("c.h", "int here;"),
    ];
    let source = "#define C \"c.h\"\nint BEGIN;\n#include <a.h>\n#include \"a.h\"\n#include <b.h>
        #if __has_include(\"c.h\") && !__has_include(<d.h>)\n#include C\n#endif";
    let unit = Unit {
        options: "-Ifirst -I \"my headers\"",
        ..unit(source)
    };
    let rewritten = rewrite_source(&[unit], Flush::PerItem, &mut Offline(&files)).unwrap();
    assert_eq!(
        tail(&rewritten.sources[0]),
        ";intbeside;inta;intlisted;inthere;"
    );
    let stored = rewritten.map.files[1..]
        .iter()
        .map(|file| (&*file.name, file.text.as_deref().unwrap()));
    assert_eq!(stored.collect::<Vec<_>>(), files);

    let ambiguous = [("first/a.h", "int one;"), ("a.h", "int other;")];
    let error = rewrite_source(&[unit], Flush::PerItem, &mut Offline(&ambiguous)).unwrap_err();
    assert!(error.to_string().contains("drivers disagree"), "{error}");
}

#[test]
fn a_file_as_editors_save_it_reads_like_a_clean_one() {
    let clean = "#define N \\\n 2\nkernel void run(int n) { // caf\n if (n > N)\n  n = 'e';\n}";
    let mut saved = b"\xef\xbb\xbf".to_vec();
    for line in clean.replace("\\\n", "\\ \n").lines() {
        saved.extend(
            line.bytes()
                .chain(line.ends_with("caf").then_some(0xe9))
                .chain(*b"\r\n"),
        );
    }
    saved.push(0);
    let (clean, saved) = (rewrite(clean).unwrap(), rewrite(&saved).unwrap());
    assert_eq!(saved.sources, clean.sources);
    assert_eq!(saved.map.kernels[0].lines, clean.map.kernels[0].lines);
    let offset = clean.map.kernels[0].blocks[1].offset as usize;
    assert!(clean.map.files[0].text.as_ref().unwrap()[offset..].starts_with("n = 'e'"));
}
