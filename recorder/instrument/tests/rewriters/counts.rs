//! Counts on a real device, against the same work done on the host.

use crate::device::{Device, PER_GROUP, WORK_ITEMS, launch, launch_units, numbers, on_device};
use crate::offline::{Offline, rewrite, unit};
use gprec_instrument::{Flush, Header, Unit, rewrite_source};

const ID: &str = "-DID=(get_global_id(1)*12+get_global_id(0))";

#[test]
fn collatz_matches_the_host() {
    let source = "kernel void collatz(global uint *out) {
        uint n = ID + 1, steps = 0;
        while (n != 1) {
            if (n & 1)
                n = 3 * n + 1;
            else
                n /= 2;
            if (n == 0)
                return;
            steps++;
        }
        out[ID] = steps;
    }";
    let (mut odd, mut steps) = (0, Vec::new());
    for start in 1..=WORK_ITEMS {
        let next = |&n: &u64| Some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
        let path: Vec<_> = std::iter::successors(Some(start), next)
            .take_while(|&n| n != 1)
            .collect();
        odd += path.iter().filter(|&n| n % 2 == 1).count() as u64;
        steps.push(path.len() as u64);
    }
    let all: u64 = steps.iter().sum();
    for flush in [Flush::PerItem, PER_GROUP] {
        let run = &launch(source, ID, flush)[0];
        assert_eq!(run.outputs[..steps.len()], steps);
        let lines = [2, 3, 4, 5, 7, 9, 10, 12].map(|line| run.line(line));
        assert_eq!(lines, [48, 48, all, odd, all - odd, 0, all, 48]);
        let (the_loop, parity) = (&run.kernel.loops[0], &run.kernel.branches[0]);
        assert_eq!(
            [&the_loop.entries, &the_loop.iterations].map(|c| run.count(c)),
            [48, all]
        );
        assert_eq!(
            [&parity.taken, &parity.not_taken].map(|c| run.count(c)),
            [odd, all - odd]
        );
        assert_eq!(run.kernel.sites, 3);
    }
}

#[test]
fn counts_pass_two_to_the_32_with_either_kind_of_atomic() {
    // The compiler turns the loop into a product, so this takes no time.
    let source = "kernel void long_loop(global uint *out) {
        for (ulong i = 0; i < (ID + 1) * 0x90000001ul; i++)
            ;
    }";
    let expected = (1..=WORK_ITEMS).sum::<u64>() * 0x9000_0001;
    for flush in [Flush::PerItem, PER_GROUP] {
        assert_eq!(launch(source, ID, flush)[0].line(3), expected);
    }
    // With no room in local memory, all work-items add to one bucket, whose low half often wraps.
    let flush = Flush::PerGroup { local_bytes: 0 };
    let rewritten = rewrite_source(
        &[Unit {
            options: ID,
            ..unit(source)
        }],
        flush,
        &mut Device,
    )
    .unwrap();
    let without = format!("#undef cl_khr_int64_base_atomics\n{}", rewritten.sources[0]);
    let kernel = &rewritten.map.kernels[0];
    let printed = on_device(
        ID,
        &[without],
        &[kernel.entry.clone(), kernel.buffer_bytes().to_string()],
    );
    assert_eq!(
        numbers(printed.unwrap().lines().nth(1).unwrap())[0],
        expected
    );
}

#[test]
fn barriers_and_local_memory_work_as_before() {
    let source =
        "__attribute__((reqd_work_group_size(4, 2, 1))) kernel void sum(global uint *out) {
        #pragma OPENCL FP_CONTRACT OFF
        local uint part[8];
        uint me = get_local_id(1) * 4 + get_local_id(0);
        part[me] = me;
        #pragma unroll STEPS
        for (uint half_way = 4; half_way > 0; half_way >>= 1) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me < half_way)
                part[me] += part[me + half_way];
        }
        if (me != 0) LEAVE;
        else atomic_add(out, part[0]);
    }";
    for options in ["-DSTEPS=3 -DLEAVE=return", "-D STEPS=1 -D LEAVE="] {
        let run = &launch(source, options, PER_GROUP)[0];
        assert_eq!(run.outputs[0], 6 * (0..8).sum::<u64>());
        assert_eq!(
            [8, 10, 13].map(|line| run.line(line)),
            [3 * 48, 6 * (4 + 2 + 1), 6]
        );
    }
}

#[test]
fn helpers_of_every_kind_are_counted_for_each_kernel() {
    let source = "#define OVERLOAD __attribute__((overloadable))
    uint later(uint);
    uint OVERLOAD twice(uint x) { return 2 * x; }
    float OVERLOAD twice(float x) { return 2 * x; }
    static inline uint (parity)(void) { if (ID & 1)
        return 1; return 0; }
    __attribute__((reqd_work_group_size(4, 2, 1))) kernel void inner(global uint *out) {
        if (ID >= 40) return;
        out[ID] = parity() && later(ID);
    }
    kernel void outer(global uint *out) {
        uint later(uint x);
        inner(out);
        out[ID] += twice((uint)twice(twice(1.0f))) + sizeof(later(0)) + (ID < 5 ? ({ uint y = 0;
            for (uint i = 0; i < ID; i++)
                y += later(i); y; }) : 0);
    }
    uint later(uint x) {
        return x; }";
    let runs = launch(source, ID, PER_GROUP);
    assert_eq!(
        [6, 8, 9, 19].map(|line| runs[0].line(line)),
        [20, 48, 40, 20]
    );
    let lines = [3, 4, 6, 9, 14, 15, 16, 19].map(|line| runs[1].line(line));
    assert_eq!(lines, [48, 96, 20, 40, 48, 5, 10, 30]);
    assert_eq!(runs[1].outputs[..6], [12, 13, 13, 16, 18, 13]);
}

#[test]
fn units_link_with_their_embedded_headers() {
    let headers = [
        Header {
            name: "lib/api.h",
            source: b"#include \"types.h\"\nnumber clip(number);",
        },
        Header {
            name: "lib/types.h",
            source: b"typedef uint number;",
        },
    ];
    let main = "#include \"lib/api.h\"
        static number own(number x) {
            return x; }
        kernel void run(global uint *out) { out[ID] = clip(own(ID)); }";
    let library = "#include <lib/api.h>
        static number own(number x) { if (x > 9)
            return 9; return x; }
        number clip(number x) { return own(x); }";
    let units = [("main.cl", main), ("clip.cl", library)].map(|(name, source)| Unit {
        name,
        options: ID,
        headers: &headers,
        ..unit(source)
    });
    let run = &launch_units(&units, PER_GROUP)[0];
    assert_eq!(run.outputs[7..12], [7, 8, 9, 9, 9]);
    assert_eq!(run.kernel.functions.len(), 4);
    assert_eq!(
        [run.line_of(0, 3), run.line_of(3, 3), run.line_of(3, 4)],
        [48, 38, 48]
    );
}

#[test]
fn the_device_decides_conditions_on_its_own_macros() {
    let source = "#if __OPENCL_C_VERSION__ == 110
        #  ifdef __FAST_RELAXED_MATH__
        #    define TRIPS 2
        #  endif
        #elif defined(CLK_LOCAL_MEM_FENCE) && !defined NOT_THE_DEVICES
        #  define TRIPS 5
        #else
        #  error no device gets here
        #endif
        kernel void run(global uint *out) { for (int i = 0; i < TRIPS; i++)
            out[1] = CHAR_BIT; }";
    for (options, trips) in [
        ("-cl-std=CL1.2", 5),
        ("-cl-std=CL1.1 -cl-fast-relaxed-math", 2),
    ] {
        let run = &launch(source, options, Flush::PerItem)[0];
        assert_eq!((run.line(11), run.outputs[1]), (48 * trips, 8));
    }
}

#[test]
fn source_rewritten_for_another_device_does_not_build() {
    let source = "#ifndef __OPENCL_VERSION__\n#endif\nkernel void run(void) {}";
    let rewritten = rewrite_source(&[unit(source)], Flush::PerItem, &mut Offline(&[])).unwrap();
    assert!(
        on_device("", &rewritten.sources, &[])
            .unwrap_err()
            .contains("another device")
    );
}

#[test]
fn a_long_chain_of_early_returns_stays_exact_and_small() {
    let arms: String = (0..300)
        .map(|n| format!("if (ID == {n}) return;\nelse "))
        .collect();
    let returns: String = (0..100)
        .map(|n| format!("if (ID == {n} + 1000) return;\n"))
        .collect();
    let source = format!("kernel void run(global uint *out) {{ {returns}{arms}out[0] = 1; }}");
    let run = &launch(&source, &format!("{ID} -cl-opt-disable"), Flush::PerItem)[0];
    assert_eq!(
        [100, 101, 111, 148, 149, 401].map(|line| run.line(line)),
        [48, 48, 38, 1, 0, 0]
    );
    assert!(
        run.kernel
            .blocks
            .iter()
            .all(|block| block.count.terms.len() < 64)
    );
}

#[test]
fn only_loops_that_are_surely_constant_go_without_a_counter() {
    let trips = |code: &str| {
        let map = rewrite(&format!("kernel void run(int n) {{ {code} }}"))
            .unwrap()
            .map;
        let iterations = &map.kernels[0].loops[0].iterations;
        iterations.terms.is_empty().then_some(iterations.per_item)
    };
    assert_eq!(trips("for (int i = 0; i < 64 / 8; ++i) n += i;"), Some(8));
    assert_eq!(
        trips("for (int i = 1; i >= -1; i--) if (n) continue;"),
        Some(3)
    );
    assert_eq!(
        trips("for (uint i = 32; i; i = i >> 1) {} return;"),
        Some(6)
    );
    for doubtful in [
        "for (int i = 0; i < n; i++);",
        "for (int i = 0; i < 8; i++) if (n) n--; else break;",
        "for (int i = 0; i < 8; i++) { if (n) return; }",
        "for (int i = 0; i < 8; i++) (i) += n;",
        "for (int i = 0; i < 8; i++) change(&i);",
        "for (int i = -1; i < 8u; i++);",
        "for (uint i = 3; i >= 0; i--);",
        "for (char i = 0; i < 200; i++);",
        "for (int i = 0, j = n; i < 8; i++, i++);",
        "goto in; for (int i = 0; i < 8; i++) { in:; }",
        "switch (n) { case 0: for (int i = 0; i < 8; i++) { case 1:; } }",
    ] {
        assert_eq!(trips(doubtful), None, "{doubtful}");
    }
}

#[test]
fn only_kernels_that_use_a_variable_which_outlives_a_launch_are_skipped() {
    let skipped = |code: &str| {
        let kernels =
            "kernel void user(void) { f(); } kernel void other(global int *x) { *x = 1; }";
        let map = rewrite(&format!("{code} {kernels}")).unwrap().map;
        let names = map.skipped.into_iter().map(|kernel| kernel.name);
        names.collect::<Vec<_>>()
    };
    for code in [
        "struct s; struct t { int a; }; enum { A }; typedef int u; void f(void) { u a = A; }",
        "constant int n = 2 * 3, m[2] = {1, 2};; void f(void) { n + m[0]; }",
        "constant char *constant n = \"\"; void f(void) { n; }",
        "void f(void) { static constant int c = 1; }",
        "global int n; void f(void) {}",
    ] {
        assert!(skipped(code).is_empty(), "{code}");
    }
    for code in [
        "global int n; void f(void) { n++; }",
        "int m, n[2] = {1}; void f(void) { n[0]++; }",
        "struct s n; void f(void) { n; }",
        "struct { int a; } n; void f(void) { n.a++; }",
        "int (*n)[4]; void f(void) { n++; }",
        "constant int *n; void f(void) { n++; }",
        "int n; global int *constant p = &n; void f(void) { ++*p; }",
        "void f(void) { static int n; }",
    ] {
        assert_eq!(skipped(code), ["user"], "{code}");
    }
}
