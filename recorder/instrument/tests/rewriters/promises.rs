//! Counts stay exact where the source lets the compiler merge, drop or move a call.

use crate::device::{WORK_ITEMS, launch, launch_units};
use crate::offline::{Offline, rewrite, unit};
use gprec_instrument::{Flush, Unit, rewrite_source};

/// Each work-item calls `f` seven times: twice alike, once in vain, and four times in a loop.
const CALLS: &str = "uint g = get_global_id(0), sum = f(g); sum += f(g); f(g + 2);
    for (uint i = 0; i < 4 + out[1]; i++) sum += f(g);
    out[2 + get_global_id(1) * 12 + g] = sum;";
const BODY: &str = "{ if (x & 1)\nreturn 7;\nreturn 9; }";

#[test]
fn every_spelling_of_const_and_pure_is_counted() {
    // What comes before the body, and what comes first in the kernel.
    let spellings = [
        ("static inline __attribute__((const)) uint f(uint x)", ""),
        ("uint __attribute__((noinline, pure)) f(uint x)", ""),
        ("__attribute((__const__(),noinline)) uint f(uint x)", ""),
        ("__attribute__((__const)) const uint f(const uint x)", ""),
        ("uint f(uint) __attribute__((__pure__)); uint f(uint x)", ""),
        ("PROMISE(con, st) uint f(uint x)", ""),
        ("uint f(uint x)", "uint f(uint) __attribute__((const));"),
        ("uint f(uint x)", "uint __attribute__((pure)) f(uint);"),
        ("__device_const uint f(uint x)", ""),
        ("uint f(uint x)", "uint f(uint) __device_const;"),
    ];
    // One program holds them all, to save builds. Each takes five lines.
    let part = |(number, (head, first))| {
        let text = format!(
            "kernel void run{number}(global uint *out);\n{head} {BODY}\n\
             kernel void run{number}(global uint *out) {{ {first} {CALLS} }}"
        );
        let text = text.replace("f(", &format!("f{number}("));
        text.replace(";\n    ", "; ") + "\n"
    };
    let parts: String = spellings.into_iter().enumerate().map(part).collect();
    let source = format!("#define PROMISE(a, b) __attribute__((a##b))\n{parts}");
    // To the rewriter, a macro that only the build has is one of the device's.
    let rewritten = rewrite_source(&[unit(&source)], Flush::PerItem, &mut Offline(&[])).unwrap();
    let runs = crate::device::run(rewritten, "-D__device_const=__attribute__((const))");
    assert_eq!(runs.len(), spellings.len());
    for (run, line) in runs.iter().zip((4..).step_by(5)) {
        let counts = [run.line(line), run.line(line + 1)];
        assert_eq!(counts, [7 * WORK_ITEMS / 2; 2], "{}", run.kernel.name);
        assert_eq!(run.outputs[2..4], [6 * 9, 6 * 7]);
    }
}

#[test]
fn a_promise_in_another_unit_or_two_calls_up_is_taken_back() {
    let main = format!(
        "uint f(uint) __attribute__((const)); kernel void run(global uint *out) {{ {CALLS} }}"
    );
    let library = format!(
        "uint inner(uint x) {BODY} __attribute__((pure)) uint f(uint x) {{ return inner(x); }}"
    );
    let units = [("main.cl", &main), ("f.cl", &library)].map(|(name, source)| Unit {
        name,
        ..unit(source)
    });
    let run = &launch_units(&units, Flush::PerItem)[0];
    assert_eq!(run.line_of(1, 2), 7 * WORK_ITEMS / 2);
}

#[test]
fn promises_in_newer_syntax_leave_the_copy() {
    let source = format!(
        "[[gnu::const, gnu::noinline]] uint f(uint x) {BODY}
        kernel void run(global uint *out) {{ {CALLS}
            [[intel::ivdep(8)]] for (;;) {{}}
            #pragma ivdep
            for (;;) {{}} }}"
    );
    let new = rewrite(&source).unwrap().sources.remove(0);
    assert_eq!(new.matches("gnu :: const").count(), 1, "{new}");
    assert_eq!(new.matches("gnu :: noinline").count(), 2, "{new}");
    assert!(!new.contains("ivdep"), "{new}");
}

#[test]
fn a_loop_that_is_declared_safe_to_vectorise_is_counted() {
    let source = "__attribute__((noinline)) void fill(global uint *out, private long *to, int n) {
        #pragma clang loop vectorize(assume_safety) vectorize_width(4)
        for (int i = 0; i < n; i++)
            to[i] = i + out[i];
    }
    kernel void run(global uint *out) { long own[64]; fill(out, own, 64 - out[0]);
        out[100] = own[out[1] + 5]; }";
    let run = &launch(source, "", Flush::PerItem)[0];
    assert_eq!((run.line(4), run.outputs[100]), (64 * WORK_ITEMS, 5));
}

#[test]
fn a_call_in_an_initialiser_that_is_dropped_is_not_counted() {
    let source = "uint f(uint x) {\nreturn x + 1; }
        kernel void run(global uint *out) {
            uint once[1] = {f(1), f(2)}, again[1] = {[0] = f(3), [0] = 8};
            out[0] = once[0] + again[0]; }";
    let run = &launch(source, "", Flush::PerItem)[0];
    assert_eq!((run.line(2), run.outputs[0]), (WORK_ITEMS, 10));
}

#[test]
fn calls_that_cannot_be_redirected_are_declined() {
    let reason = |before: &str, call: &str| {
        let source = format!("void f(int *x) {{}} {before} kernel void run(int n) {{ {call}; }}");
        match rewrite(&source) {
            Ok(rewritten) => format!("{:?}", rewritten.map.skipped),
            Err(error) => error.to_string(),
        }
    };
    for call in [
        "(*f)(&n)",
        "((f))(&n)",
        "_Generic(n, int: f)(&n)",
        "__builtin_choose_expr(1, f, f)(&n)",
        "int m __attribute__((cleanup(f)))",
    ] {
        assert!(reason("", call).contains("write `f(...)`"), "{call}");
    }
    for before in [
        "void g(int *) __attribute__((alias(\"f\")));",
        "void g(int *) __asm__(\"f\");",
    ] {
        assert!(reason(before, "g(&n)").contains("the linker"), "{before}");
    }
    let harmless = "int g(int) __asm(\"llvm.bswap.i32\"); struct f { int weak; };";
    assert_eq!(reason(harmless, "(f)(&n); (struct f *)(g(n))"), "[]");

    let units = ["__attribute__((weak)) void f(void) {}", "void f(void) {}"].map(unit);
    assert!(rewrite_source(&units, Flush::PerItem, &mut Offline(&[])).is_err());
}
