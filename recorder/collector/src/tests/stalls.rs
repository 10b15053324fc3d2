//! The messages of `--stalls` become chunks.

use gprec_format::{CodeRanges, PcSamples, StallLayout, StallReports};
use gprec_ring::{CodeInfo, PcCount, StallMessage};

use super::*;

fn recorded(messages: Vec<StallMessage>) -> (Trace, Status) {
    record(|region, drain| {
        let producer = region.producer(0);
        for message in messages {
            for piece in message_pieces(&Message::Stalls(message), producer.capacity() / 4) {
                push(&producer, &piece);
                drain();
            }
        }
    })
}

fn code() -> CodeInfo {
    CodeInfo {
        name: "k".into(),
        kernel: Some(9),
        module: Some(5),
    }
}

fn samples(counts: Vec<PcCount>) -> StallMessage {
    StallMessage::Samples {
        api: Api::Cuda,
        ticks: [0; 2],
        overflowed: false,
        reasons: vec!["selected".into(), "wait".into()],
        functions: vec![(Some(code()), counts)],
    }
}

#[test]
fn reports_are_untouched_and_follow_the_code_that_they_need() {
    let (space, address, bytes) = (3, 0x1000, Vec::from_iter(0..=255).repeat(4096));
    let (trace, _) = recorded(vec![
        StallMessage::Loaded {
            space,
            address,
            bytes: 64,
            tick: 0,
            code: code(),
        },
        StallMessage::Reports {
            space,
            layout: gprec_ring::StallLayout::Xe3p,
            tile: Some(1),
            ticks: [0; 2],
            period_ns: None,
            overflowed: true,
            bytes: bytes.clone(),
        },
        StallMessage::Unloaded {
            space,
            address,
            tick: 0,
        },
    ]);
    let kinds = trace.frames().iter().map(|frame| frame.kind.0);
    assert_eq!(Vec::from_iter(kinds.filter(|&kind| kind >= 8)), [8, 9, 8]);
    let expected = StallReports {
        bytes,
        space,
        layout: StallLayout::XE3P,
        tile: Some(1),
        overflowed: true,
        ..StallReports::default()
    };
    assert!(chunks::<StallReports>(&trace, Kind::STALL_REPORTS) == [expected]);
    let ranges: Vec<CodeRanges> = chunks(&trace, Kind::CODE_RANGES);
    let (range, unload) = (&ranges[0].loaded[0], ranges[1].unloaded[0]);
    assert_eq!((range.kernel_id, range.module), (Some(9), Some(5)));
    assert_eq!((unload.space, unload.address), (space, address));
}

#[test]
fn many_samples_are_split_and_an_unlisted_reason_does_not_end_the_trace() {
    let count = |index: u64| PcCount {
        offset: index / 2 * 16,
        reason: index as u32 % 2,
        count: index,
    };
    let unlisted = PcCount {
        reason: 2,
        ..count(0)
    };
    let sent: Vec<_> = (0..100_000).map(count).collect();
    let (trace, status) = recorded(vec![samples(vec![unlisted]), samples(sent.clone())]);
    assert_eq!(status.anomalies[0].kind, "samples-malformed");
    let written: Vec<PcSamples> = chunks(&trace, Kind::PC_SAMPLES);
    assert!(written.len() > 1);
    let sites = written
        .iter()
        .flat_map(|chunk| &chunk.kernels)
        .flat_map(|kernel| &kernel.sites);
    let found = sites.flat_map(|site| {
        site.counts.iter().map(|&(reason, count)| PcCount {
            offset: site.offset.unwrap(),
            reason,
            count,
        })
    });
    assert!(found.eq(sent));
}
