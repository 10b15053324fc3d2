//! The chunk of hardware counter values.

use gprec_format::*;

fn samples() -> CounterSamples {
    let launch = |launch_ns, values: [Option<f64>; 2]| MeasuredLaunch {
        kernel: 0,
        correlation: u64::MAX,
        launch_ns,
        values: values.into(),
    };
    let share = Counter {
        name: "l2_hit_rate".into(),
        unit: Some("%".into()),
        ratio: true,
    };
    CounterSamples {
        process: ProcessId(2),
        counters: vec![Counter::default(), share],
        kernels: vec![MeasuredKernel {
            name: "größe".into(),
            kernel_id: Some(7),
            device: DeviceId(1),
            serialised: true,
            passes: 3,
        }],
        rows: vec![
            launch(90, [Some(f64::MAX), None]),
            launch(20, [Some(0.0), Some(99.5)]),
        ],
    }
}

#[test]
fn values_are_read_back_under_a_frame_that_covers_their_launches() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.reopen().unwrap()).unwrap();
    writer.write(&samples()).unwrap();
    let trace = Trace::from_bytes(std::fs::read(&file).unwrap()).unwrap();
    let frame = trace.frames()[0];
    assert_eq!(trace.read::<CounterSamples>(&frame).unwrap(), samples());
    let stated = (frame.kind, frame.rows, frame.start_ns, frame.end_ns);
    assert_eq!(stated, (Kind(11), 2, 20, 90));
}

#[test]
fn a_launch_that_does_not_fit_its_tables_is_refused() {
    let faults: [fn(&mut MeasuredLaunch); 3] = [
        |row| row.kernel = 1,
        |row| row.values.push(None),
        |row| row.values[0] = Some(f64::NAN),
    ];
    for spoil in faults {
        let mut samples = samples();
        spoil(&mut samples.rows[1]);
        let mut writer = Writer::new(tempfile::tempfile().unwrap()).unwrap();
        assert!(writer.write(&samples).is_err());
    }
}
