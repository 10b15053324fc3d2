//! The import of instcount's text and JSON.

#![no_main]

use gprec_fuzz::{check_import, seed_with_files};
use gprec_import::Format;

libfuzzer_sys::fuzz_target!(init: seed_with_files("testdata/instcount", ""), |input: &[u8]| {
    check_import(Format::Instcount, [input]);
});
