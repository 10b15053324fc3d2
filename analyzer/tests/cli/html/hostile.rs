//! Names that attack the page, and a trace that is too large in every way, in browsers.

use std::fs;

use gprec_format::blockmap::{Block, Buffer, Count, File, KernelMap, Line, Place};
use gprec_format::*;

use super::{data, in_browsers, items, rows, section};
use crate::fixture::*;
use crate::{blocks, stalls};

const MARKUP: [&str; 7] = [
    "</script><script>owned=1</script>",
    "<img src=x onerror=\"owned=1\">",
    "<!--<script>",
    "'\"><iframe srcdoc='<script>parent.owned=1</script>'>",
    "</style>&lt;${owned=1}\\",
    "{data}{script}",
    "__proto__",
];

/// Writes `page.html`, runs a scenario of `tests/browser/` on it, and returns it.
#[track_caller]
fn browse(folder: &Folder, scenario: &str, arguments: &[&str]) -> String {
    folder.text("report . --format html -o page.html");
    in_browsers(folder, &[&[scenario, "page.html"], arguments].concat());
    fs::read_to_string(folder.path("page.html")).unwrap()
}

/// Uses each name for a kernel, a function, a range and an anomaly. The first takes longest.
fn name_everything(trace: &mut Recording, names: &[String]) {
    let timed = || (1..=names.len() as u64).rev().zip(names);
    trace.commands(timed().map(|(ns, name)| kernel(name, 0, 0, ns)));
    trace.calls(timed().map(|(ns, name)| call(name, 0, ns)));
    trace.ranges(timed().map(|(duration_ns, name)| {
        (
            &**name,
            Range {
                name: 0,
                tid: TID,
                scope: Scope::Thread,
                finished: true,
                start_ns: 0,
                duration_ns,
            },
        )
    }));
    (trace.status.anomalies).extend(names.iter().take(3).map(|name| Anomaly {
        kind: "odd".into(),
        count: 1,
        message: name.clone(),
        loss: false,
    }));
}

/// A kernel whose source, stall reasons and counters are all made of `texts`. Its last line is
/// its hottest.
fn look_inside(trace: &mut Recording, id: u64, name: &str, texts: &[String]) {
    let lines = texts.len() as u32;
    trace.write(&Module {
        id,
        bytes: texts.join("\n").into(),
    });
    let place = |at| Place {
        file: 0,
        line: at + 1,
    };
    let block = |at| Block {
        count: Count::site(at),
        function: 0,
        place: Some(place(at)),
        offset: 0,
        instructions: Vec::new(),
    };
    let map = KernelMap {
        name: name.into(),
        kernel_id: Some(id),
        sites: lines,
        files: vec![File {
            name: name.into(),
            module: Some(id),
        }],
        functions: vec![name.into()],
        blocks: (0..lines).map(block).collect(),
        lines: (0..lines)
            .map(|block| Line {
                place: place(block),
                block,
            })
            .collect(),
        ..KernelMap::default()
    };
    blocks::write(
        trace,
        map,
        [Buffer::new(0, 1, (1..=u64::from(lines)).collect())],
    );

    let reasons: Vec<String> = texts.iter().take(40).cloned().collect();
    let site = |(at, text): (u32, &String)| SampledSite {
        file: Some(name.into()),
        line: Some(at + 1),
        instruction: Some(text.clone()),
        counts: vec![(at % reasons.len() as u32, u64::from(at) + 1)],
        ..SampledSite::default()
    };
    let sampled = SampledKernel {
        name: Some(name.into()),
        kernel_id: Some(id),
        module: None,
        sites: (0..).zip(texts.iter().take(300)).map(site).collect(),
    };
    trace.write(&PcSamples {
        reasons,
        ..stalls::summed(Api::Hip, "", [sampled])
    });

    let counter = |name: &String| Counter {
        name: name.clone(),
        unit: None,
        ratio: false,
    };
    let counters: Vec<_> = texts.iter().take(300).map(counter).collect();
    trace.write(&CounterSamples {
        process: ProcessId(0),
        kernels: vec![MeasuredKernel {
            name: name.into(),
            kernel_id: Some(id),
            passes: 1,
            ..MeasuredKernel::default()
        }],
        rows: vec![MeasuredLaunch {
            values: vec![Some(1.0); counters.len()],
            ..MeasuredLaunch::default()
        }],
        counters,
    });
}

#[test]
fn names_stay_text() {
    let mut names = MARKUP.map(String::from).to_vec();
    names.push("line\nbreak \u{202e}reversed \0".into());
    let folder = Folder::with(|trace| {
        name_everything(trace, &names);
        let device = Device {
            id: DeviceId(0),
            api: Api::OpenCl,
            device_type: DeviceType::Gpu,
            name: MARKUP[0].into(),
            properties: Vec::new(),
        };
        trace.write(&Catalog {
            devices: vec![device],
            ..Catalog::default()
        });
        look_inside(trace, 1, MARKUP[0], &names);
    });
    fs::rename(
        folder.path("t.gpt"),
        folder.path(&format!("{}.gpt", MARKUP[1])),
    )
    .unwrap();
    let spelt_out = [r"line\nbreak \u{202e}reversed \u{0}"];
    let page = browse(&folder, "names", &[&MARKUP[..], &spelt_out].concat());
    assert_eq!(page.matches("</script>").count(), 2);
}

/// 300 ranks. The first has 20,000 kernels, names of up to 1 MB, and 14 sources of 4 MB.
#[test]
fn a_huge_trace_gives_a_small_page_that_says_what_it_lacks() {
    let long = |at: usize, bytes: usize| format!("{at}{}", "<é\u{200b}\x01x".repeat(bytes / 8));
    let folder = Folder::new();
    for rank in 0..300 {
        let mut trace = folder.record(&format!("{rank}.gpt"), Some(rank), 0);
        let chunks = if rank == 0 { 200 } else { 1 };
        for first in (0..chunks).map(|chunk| chunk * 100) {
            let bytes = |at| match (rank, at) {
                (0, 0..3) => 1_000_000,
                (0, 3..300) => 4000,
                _ => 40,
            };
            let names: Vec<_> = (first..first + 100).map(|at| long(at, bytes(at))).collect();
            name_everything(&mut trace, &names);
        }
        trace.status.time_ns = 1000;
        if rank == 0 {
            let lines: Vec<_> = (0..4000).map(|at| long(at, 1000)).collect();
            (0..14).for_each(|id| look_inside(&mut trace, id, &long(id as usize, 9000), &lines));
        }
        trace.finish();
    }
    let page = browse(&folder, "huge", &["20000"]);
    assert!(
        (1_500_000..2_000_000).contains(&page.len()),
        "{} bytes",
        page.len()
    );

    let page = data(&page);
    let panels = items(section(&page, "blocks")).last().unwrap();
    let source = rows(&items(panels)[0], "source");
    assert!(
        source.iter().any(|row| row["Line"][1] == 4000),
        "the hottest line is gone"
    );
}
