//! The chunks of block maps and block counts.

use gprec_format::blockmap::*;
use gprec_format::{BlockCounts, BlockMap, Chunk, Invocation, Kind, ProcessId, Trace, Writer};

fn written(chunk: &impl Chunk) -> std::io::Result<Trace> {
    let file = tempfile::NamedTempFile::new()?;
    Writer::new(file.reopen()?)?.write(chunk)?;
    Ok(Trace::from_bytes(std::fs::read(&file)?).unwrap())
}

fn map() -> KernelMap {
    KernelMap {
        name: "größe".into(),
        level: Level::Gen,
        sites: 2,
        instructions: vec![Instruction {
            lanes_site: Some(1),
            text: Some("nop".into()),
            ..Instruction::default()
        }],
        ..KernelMap::default()
    }
}

fn row(launch_ns: Option<u64>, counts: Vec<u64>) -> Invocation {
    Invocation {
        correlation: launch_ns,
        launch_ns,
        buffer: Buffer::new(u64::MAX, 2, counts),
    }
}

#[test]
fn maps_and_counts_are_read_back() {
    let entry = BlockMap::Counted(map().into());
    let trace = written(&entry).unwrap();
    assert_eq!(trace.frames()[0].kind, Kind(6));
    assert_eq!(trace.read::<BlockMap>(&trace.frames()[0]).unwrap(), entry);

    for counts in [vec![], vec![0; 4], vec![u64::MAX, 0, 1 << 32, 7]] {
        let chunk = BlockCounts {
            process: ProcessId(2),
            rows: vec![
                row(Some(90), counts.clone()),
                row(None, vec![]),
                row(Some(20), counts),
            ],
        };
        let trace = written(&chunk).unwrap();
        let frame = trace.frames()[0];
        let stated = (frame.kind, frame.rows, frame.start_ns, frame.end_ns);
        assert_eq!(stated, (Kind(7), 3, 20, 90));
        assert_eq!(trace.read::<BlockCounts>(&frame).unwrap(), chunk);
    }
}

#[test]
fn what_a_reader_could_not_index_is_refused() {
    let faults: [fn(&mut KernelMap); 4] = [
        |map| map.sites = 1,
        |map| map.instructions.push(Instruction::default()),
        |map| map.instructions[0].place = Some(Place { file: 0, line: 1 }),
        |map| map.name = "x".repeat(MAX_MAP_BYTES),
    ];
    for fault in faults {
        let mut map = map();
        fault(&mut map);
        assert!(written(&BlockMap::Counted(map.into())).is_err());
    }
    let odd = BlockCounts::pack(ProcessId(0), [row(None, vec![1, 2, 3])]);
    assert!(written(&odd[0]).is_err());
}

#[test]
fn large_buffers_are_fitted_to_the_limit() {
    let mut large = row(None, vec![1; MAX_COUNTS * 2]);
    large.buffer = large.buffer.fitted();
    assert!(large.buffer.site_totals().eq(vec![2; MAX_COUNTS]));
    let chunks = BlockCounts::pack(ProcessId(0), [large, row(None, vec![1, 2])]);
    assert_eq!(chunks.len(), 2);
    assert!(chunks.iter().all(|chunk| written(chunk).is_ok()));
}
