//! The rewriter of SPIR-V.

#![no_main]

use std::process::Command;

use gprec_fuzz::{evaluate, flush_for, in_checkout, seed};
use gprec_instrument::rewrite_spirv;

libfuzzer_sys::fuzz_target!(
    init: {
        let sample = in_checkout("recorder/instrument/tests/rewriters/sample.spvasm");
        let mut assembler = Command::new("spirv-as");
        assembler.args(["--target-env", "spv1.2", "-o", "-"]).arg(sample);
        seed("sample.spv", &assembler.output().expect("run `tests/setup test`").stdout);
    },
    |input: &[u8]| {
        if let Ok(rewritten) = rewrite_spirv(input, flush_for(input)) {
            evaluate(&rewritten.map);
        }
    }
);
