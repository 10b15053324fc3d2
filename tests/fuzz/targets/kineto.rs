//! The import of PyTorch's JSON, as one file or, split at a form feed, as several.

#![no_main]

use gprec_fuzz::{check_import, seed_with_files};
use gprec_import::Format;

libfuzzer_sys::fuzz_target!(init: seed_with_files("testdata/kineto", ".json"), |input: &[u8]| {
    check_import(Format::Kineto, input.splitn(3, |&byte| byte == 0x0c));
});
