//! The times of kernels whose counters are read.
//!
//! CUPTI's record of such a kernel has no times, but one of the counters is its duration. The
//! record and the reading come on different threads, and the later of the two completes the other.

use std::collections::BTreeMap;

use gprec_ring::Activity;

use crate::core::cold::Cold;

/// What has arrived of each awaited launch, keyed by its command.
static AWAITED: Cold<BTreeMap<u64, Half>> = Cold::new(BTreeMap::new());

enum Half {
    Neither,
    Record(Activity),
    Times([u64; 2]),
}

/// Call before the launch.
pub(super) fn expect(command: u64) {
    AWAITED.with(|awaited| awaited.insert(command, Half::Neither));
}

/// The launch failed, so no record will come.
pub(super) fn cancel(command: u64) {
    AWAITED.with(|awaited| awaited.remove(&command));
}

/// Returns the record, unless it has to wait for its times.
pub(super) fn complete(record: Activity) -> Option<Activity> {
    AWAITED.with(|awaited| match awaited.remove(&record.command) {
        Some(Half::Neither) => {
            awaited.insert(record.command, Half::Record(record));
            None
        }
        Some(Half::Times(times)) => Some(timed(record, times)),
        Some(Half::Record(_)) | None => Some(record),
    })
}

/// Returns the record, if it was waiting. Zeros leave it untimed.
pub(super) fn supply(command: u64, times: [u64; 2]) -> Option<Activity> {
    AWAITED.with(|awaited| match awaited.remove(&command)? {
        Half::Record(record) => Some(timed(record, times)),
        Half::Neither | Half::Times(_) => {
            awaited.insert(command, Half::Times(times));
            None
        }
    })
}

fn timed(record: Activity, [start, end]: [u64; 2]) -> Activity {
    match record.end {
        0 => Activity {
            start,
            end,
            ..record
        },
        _ => record,
    }
}

#[test]
fn a_record_gets_its_times_once_whichever_comes_first() {
    let record = |command| Activity {
        graph_node: 0,
        command,
        function: 0,
        queue: 1,
        kind: gprec_ring::WorkKind::Kernel,
        kernel: 2,
        bytes: 0,
        groups: [3; 3],
        group_size: [4; 3],
        resources: Default::default(),
        has_ended: true,
        start: 0,
        end: 0,
    };
    let whole = |command| {
        Some(Activity {
            start: 10,
            end: 25,
            ..record(command)
        })
    };
    (1..=3).for_each(expect);
    assert_eq!((complete(record(1)), supply(1, [10, 25])), (None, whole(1)));
    assert_eq!((supply(2, [10, 25]), complete(record(2))), (None, whole(2)));
    cancel(3);
    assert_eq!(complete(record(4)), Some(record(4)));
    assert!(AWAITED.with(|awaited| awaited.is_empty()));
}
