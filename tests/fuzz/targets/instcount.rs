//! The import of instcount's text and JSON. Whatever it accepts must make a trace that is whole.

#![no_main]

use std::io::{Read, Seek};

use gprec_format::Trace;
use gprec_fuzz::seed_with_files;
use gprec_import::{Format, Options, Source, import};

libfuzzer_sys::fuzz_target!(init: seed_with_files("testdata/instcount", ""), |input: &[u8]| {
    let mut file = tempfile::tempfile().unwrap();
    let source = Source::from_bytes("input".into(), input.into());
    let mut options = Options::default();
    options.from = Some(Format::Instcount);
    if import(&[source], &options, file.try_clone().unwrap()).is_ok() {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        let trace = Trace::from_bytes(bytes).unwrap();
        assert!(trace.is_closed());
        trace.frames().iter().for_each(|frame| trace.verify(frame).unwrap());
    }
});
