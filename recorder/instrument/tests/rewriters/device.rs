//! Runs rewritten kernels on a real OpenCL device, through `device.c`.

use gprec_instrument::{Count, Flush, Host, Kernel, RewrittenSource, Unit, rewrite_source};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub(crate) const WORK_ITEMS: u64 = 48;
pub(crate) const PER_GROUP: Flush = Flush::PerGroup {
    local_bytes: 16 << 10,
};

static RUNNER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // Test processes may run side by side, so the runner appears whole or not at all.
    let built = tempfile::tempdir_in(folder).unwrap();
    let (built, runner) = (
        built.path().join("runner"),
        folder.join("instrument-device"),
    );
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rewriters/device.c");
    output(
        Command::new("cc")
            .arg(source)
            .arg("-lOpenCL")
            .arg("-o")
            .arg(&built),
    )
    .unwrap();
    std::fs::rename(built, &runner).unwrap();
    runner
});

/// What a command prints, or its complaint.
pub(crate) fn output(command: &mut Command) -> Result<String, String> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

pub(crate) fn on_device(
    options: &str,
    sources: &[String],
    launches: &[String],
) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(&*RUNNER);
    command.arg(options);
    for (index, source) in sources.iter().enumerate() {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, source).unwrap();
        command.arg(path);
    }
    output(command.arg("--").args(launches))
}

pub(crate) fn numbers(line: &str) -> Vec<u64> {
    line.split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect()
}

pub(crate) struct Device;

impl Host for Device {
    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        std::fs::read(path).ok()
    }

    fn probe(&mut self, source: &str, options: &str) -> Result<Vec<String>, String> {
        let names = on_device(options, &[source.to_owned()], &[])?;
        Ok(names.trim().split(';').map(str::to_owned).collect())
    }
}

/// One launch of a counted kernel.
pub(crate) struct Launch {
    pub kernel: Kernel,
    pub outputs: Vec<u64>,
    sites: Vec<u64>,
}

impl Launch {
    pub(crate) fn count(&self, count: &Count) -> u64 {
        count.evaluate(WORK_ITEMS, &self.sites)
    }

    pub(crate) fn line_of(&self, file: u32, line: u32) -> u64 {
        let mut lines = self.kernel.lines.iter();
        let found = lines.find(|found| (found.place.file, found.place.line) == (file, line));
        let block = found
            .unwrap_or_else(|| panic!("no statement on line {line}"))
            .block;
        self.count(&self.kernel.blocks[block as usize].count)
    }

    pub(crate) fn line(&self, line: u32) -> u64 {
        self.line_of(0, line)
    }
}

/// Rewrites a program, and launches each of its kernels once.
pub(crate) fn launch_units(units: &[Unit], flush: Flush) -> Vec<Launch> {
    let rewritten = rewrite_source(units, flush, &mut Device).unwrap();
    run(rewritten, units[0].options)
}

/// Builds a rewritten program, and launches each of its kernels once.
pub(crate) fn run(rewritten: RewrittenSource, options: &str) -> Vec<Launch> {
    assert_eq!(rewritten.map.skipped, []);
    let kernels = rewritten.map.kernels;
    let launches: Vec<_> = kernels
        .iter()
        .flat_map(|k| [k.entry.clone(), k.buffer_bytes().to_string()])
        .collect();
    let printed = on_device(options, &rewritten.sources, &launches).unwrap();
    let mut lines = printed.lines().map(numbers);
    let read = |kernel: Kernel| {
        let (outputs, counters) = (lines.next().unwrap(), lines.next().unwrap());
        let sites = counters
            .chunks(kernel.buckets as usize)
            .map(|site| site.iter().sum())
            .collect();
        Launch {
            kernel,
            outputs,
            sites,
        }
    };
    kernels.into_iter().map(read).collect()
}

pub(crate) fn launch(source: &str, options: &str, flush: Flush) -> Vec<Launch> {
    launch_units(
        &[Unit {
            options,
            ..crate::offline::unit(source)
        }],
        flush,
    )
}
