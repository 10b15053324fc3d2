//! Which branches count as divergent.

use gprec_format::Module;
use gprec_format::blockmap::*;

use super::ids;
use crate::blocks::write;
use crate::fixture::Folder;

/// Of 1,000 work-items, 600 pass the `if` on line 2, and run the three lines behind it.
fn diverges(condition: &str) -> bool {
    let place = |line| Place { file: 0, line };
    let block = |line, count| Block {
        count,
        function: 0,
        place: Some(place(line)),
        offset: 0,
        instructions: Vec::new(),
    };
    let line = |(line, block)| Line {
        place: place(line),
        block,
    };
    let map = KernelMap {
        name: "scale".into(),
        sites: 1,
        files: vec![File {
            name: "scale.cl".into(),
            module: Some(7),
        }],
        functions: vec!["scale".into()],
        blocks: vec![block(2, Count::once()), block(3, Count::site(0))],
        lines: [(2, 0), (3, 1), (4, 1), (5, 1)].map(line).into(),
        branches: vec![Branch {
            block: 0,
            place: Some(place(2)),
            taken: Count::site(0),
            not_taken: Count::once().minus(&Count::site(0)),
        }],
        ..KernelMap::default()
    };
    let folder = Folder::with(|trace| {
        let source =
            format!("kernel void scale() {{\nif ({condition}) {{ x[i] = 0;\na;\nb;\nc; }} }}");
        trace.write(&Module {
            id: 7,
            bytes: source.into(),
        });
        write(
            trace,
            map,
            [Buffer {
                work_items: 1000,
                ..Buffer::new(0, 1, vec![600])
            }],
        );
    });
    ids(&folder) == ["divergent-branch"]
}

#[test]
fn a_bounds_check_is_no_divergence() {
    for check in [
        "i < n",
        "get_global_id(0) < args->n",
        "x < width && y < height",
    ] {
        assert!(!diverges(check), "{check}");
    }
    for choice in ["mask[i] > 0", "i % 5 < 3", "(i & 7) > 2", "is_alive"] {
        assert!(diverges(choice), "{choice}");
    }
}
