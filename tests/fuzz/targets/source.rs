//! The rewriter of OpenCL C, on a device for which no condition holds.

#![no_main]

#[path = "../../../recorder/instrument/tests/rewriters/offline.rs"]
#[allow(dead_code)]
mod offline;

use gprec_fuzz::{evaluate, flush_for, seed, seed_with_files};
use gprec_instrument::rewrite_source;

const CONTROL: &str = "#define N(x, ...) x##1 + #x[0]
#if defined(N) && 2 > 1
int f(int a) { switch (a) { case 1: return 2; default: break; } return ({ a; }); }
#endif
kernel void k(global int *a) { local int b[4];
again: do { if (f(*a)) continue; else goto again; } while (--*a);
  for (;;) { barrier(1); if (N(a)) return; } }";

libfuzzer_sys::fuzz_target!(
    init: {
        seed_with_files("testdata/binaries", ".cl");
        seed("control.cl", CONTROL.as_bytes());
    },
    |input: &[u8]| {
        let units = [offline::unit(input)];
        if let Ok(rewritten) = rewrite_source(&units, flush_for(input), &mut offline::Offline(&[])) {
            evaluate(&rewritten.map);
        }
    }
);
