//! The three kinds of chunk that stall sampling writes.

use std::fmt::Debug;
use std::io::{self, Read};

use gprec_format::*;

fn read_back<C: Chunk + PartialEq + Debug>(chunk: &C) -> io::Result<(Kind, u64, u64)> {
    let mut file = tempfile::tempfile()?;
    Writer::new(file.try_clone()?)?.write(chunk)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let trace = Trace::from_bytes(bytes).unwrap();
    let frame = trace.frames()[0];
    assert_eq!(&trace.read::<C>(&frame).unwrap(), chunk);
    Ok((frame.kind, frame.start_ns, frame.end_ns))
}

#[test]
fn code_ranges_apply_to_the_whole_run() {
    let ranges = CodeRanges {
        process: ProcessId(3),
        loaded: vec![CodeRange {
            space: 7,
            address: u64::MAX - 63,
            bytes: 64,
            time_ns: 5,
            name: "größe".into(),
            kernel_id: Some(u64::MAX),
            module: None,
        }],
        unloaded: vec![CodeUnload {
            space: 7,
            address: u64::MAX - 63,
            time_ns: 9,
        }],
    };
    assert_eq!(read_back(&ranges).unwrap(), (Kind(8), 0, MAX_TIME_NS));
}

#[test]
fn reports_are_kept_untouched_even_if_cut() {
    let mut reports = StallReports {
        bytes: (0..=200).collect(),
        layout: StallLayout(99),
        tile: Some(1),
        start_ns: 10,
        end_ns: 20,
        overflowed: true,
        ..StallReports::default()
    };
    assert_eq!(read_back(&reports).unwrap(), (Kind(9), 10, 20));
    reports.start_ns = 21;
    assert!(read_back(&reports).is_err());
}

#[test]
fn samples_name_only_the_reasons_that_they_list() {
    let mut samples = PcSamples {
        process: ProcessId(0),
        api: Api::Hip,
        start_ns: 1,
        end_ns: 2,
        overflowed: false,
        reasons: vec!["issued".into(), "waitcnt".into()],
        kernels: vec![SampledKernel {
            name: Some("scale".into()),
            sites: vec![SampledSite {
                file: Some("scale.hip".into()),
                line: Some(4),
                instruction: Some("s_waitcnt vmcnt(0)".into()),
                counts: vec![(1, u64::MAX), (0, 1)],
                ..SampledSite::default()
            }],
            ..SampledKernel::default()
        }],
    };
    assert_eq!(read_back(&samples).unwrap(), (Kind(10), 1, 2));
    samples.reasons.pop();
    assert!(read_back(&samples).is_err());
}
