//! `ganalyze blocks`, and the import of instcount's output.

mod instcount;
mod machine;
mod source;

use gprec_format::blockmap::{Buffer, KernelMap};
use gprec_format::{BlockCounts, BlockMap, Invocation, ProcessId};

use crate::fixture::Recording;

/// Writes a map, and a chunk of launches 1 us apart.
pub(crate) fn write(
    recording: &mut Recording,
    map: KernelMap,
    buffers: impl IntoIterator<Item = Buffer>,
) {
    let map = map.finish().unwrap();
    let rows = (1..).zip(buffers).map(|(number, buffer)| Invocation {
        correlation: Some(number),
        launch_ns: Some(number * 1000),
        buffer: Buffer {
            map: map.id,
            ..buffer
        },
    });
    for chunk in BlockCounts::pack(ProcessId(0), rows) {
        recording.write(&chunk);
    }
    recording.write(&BlockMap::Counted(map.into()));
}
