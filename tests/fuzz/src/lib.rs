//! What several fuzz targets share: seeding a corpus, and checking an import or a rewriter's map.

use std::fs;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use gprec_format::Trace;
use gprec_import::{Format, Options, Source, import};
use gprec_instrument::{BlockMap, Flush};

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// Does nothing while one input is being replayed.
pub fn seed(name: &str, bytes: &[u8]) {
    if let Some(corpus) = std::env::var_os("GPREC_FUZZ_CORPUS") {
        fs::write(Path::new(&corpus).join(name), bytes).unwrap();
    }
}

pub fn seed_with_files(folder: &str, ending: &str) {
    for entry in fs::read_dir(in_checkout(folder)).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if name.ends_with(ending) {
            seed(&name, &fs::read(entry.path()).unwrap());
        }
    }
}

/// Whatever an importer accepts must make a trace that is whole.
pub fn check_import<'a>(format: Format, files: impl IntoIterator<Item = &'a [u8]>) {
    let source = |bytes: &[u8]| Source::from_bytes("input".into(), bytes.into());
    let sources = Vec::from_iter(files.into_iter().map(source));
    let options = Options {
        from: Some(format),
        python_frames: true,
        ..Options::default()
    };
    let mut file = tempfile::tempfile().unwrap();
    if import(&sources, &options, file.try_clone().unwrap()).is_ok() {
        let mut bytes = Vec::new();
        file.rewind().unwrap();
        file.read_to_end(&mut bytes).unwrap();
        let trace = Trace::from_bytes(bytes).unwrap();
        assert!(trace.is_closed());
        for frame in trace.frames() {
            trace.verify(frame).unwrap();
        }
    }
}

/// Either way of flushing, chosen by the input so that a failure replays.
pub fn flush_for(input: &[u8]) -> Flush {
    match crc32fast::hash(input) % 2 {
        0 => Flush::PerItem,
        _ => Flush::PerGroup { local_bytes: 4096 },
    }
}

/// Panics if a map points past its sites, functions or blocks.
pub fn evaluate(map: &BlockMap) {
    for kernel in &map.kernels {
        let totals = vec![1; kernel.sites as usize];
        for block in &kernel.blocks {
            block.count.evaluate(1, &totals);
            assert!((block.function as usize) < kernel.functions.len());
        }
        assert!(
            kernel
                .lines
                .iter()
                .all(|line| (line.block as usize) < kernel.blocks.len())
        );
    }
}
