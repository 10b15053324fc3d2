//! The chunk of named ranges.

use gprec_format::*;

fn write(chunk: &Ranges) -> std::io::Result<Trace> {
    let file = tempfile::NamedTempFile::new()?;
    Writer::new(file.reopen()?)?.write(chunk)?;
    Ok(Trace::from_bytes(std::fs::read(&file)?).unwrap())
}

fn ranges(rows: usize) -> Ranges {
    let mut random = fastrand::Rng::with_seed(rows as u64);
    let row = |_| Range {
        name: random.u32(..2),
        tid: random.u32(..),
        scope: [Scope::Thread, Scope::Process, Scope::Instant][random.usize(..3)],
        finished: random.bool(),
        start_ns: random.u64(..MAX_TIME_NS / 2),
        duration_ns: random.u64(..MAX_TIME_NS / 2) >> random.u32(..64),
    };
    Ranges {
        process: ProcessId(3),
        names: vec![String::new(), "größe\n".into()],
        rows: (0..rows).map(row).collect(),
    }
}

#[test]
fn ranges_are_read_back_under_a_frame_that_covers_them() {
    for chunk in [0, 1, 257, MAX_ROWS].map(ranges) {
        let trace = write(&chunk).unwrap();
        let frame = trace.frames()[0];
        let start_ns = chunk
            .rows
            .iter()
            .map(|range| range.start_ns)
            .min()
            .unwrap_or(0);
        let end_ns = chunk.rows.iter().map(Range::end_ns).max().unwrap_or(0);
        assert_eq!(
            (frame.kind, frame.start_ns, frame.end_ns),
            (Kind(12), start_ns, end_ns)
        );
        assert!(trace.read::<Ranges>(&frame).unwrap() == chunk);
    }
}

#[test]
fn a_row_with_no_name_or_an_impossible_end_is_refused() {
    let (mut nameless, mut endless) = (ranges(1), ranges(1));
    nameless.rows[0].name = 2;
    endless.rows[0].duration_ns = u64::MAX;
    assert!(write(&nameless).is_err() && write(&endless).is_err());
}
