//! Runs the vendors' disassemblers, and reads the instructions out of what they print.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::Listing;

/// Returns the listings of the sections that hold these symbols, by the sections' names.
pub(super) fn nvidia(
    cubin: &[u8],
    symbols: impl Iterator<Item = usize>,
) -> Result<FxHashMap<Vec<u8>, Listing>> {
    let symbols: Vec<String> = symbols.map(|index| index.to_string()).collect();
    let toolkit = std::env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into());
    let text = run(
        &[
            "nvdisasm".into(),
            PathBuf::from(toolkit).join("bin/nvdisasm"),
        ],
        &["-c", "-ndf", "-fun", &symbols.join(",")],
        cubin,
        "it comes with the CUDA toolkit, and in the Python package nvidia-cuda-nvdisasm",
    )?;
    let listing = |section: &str| {
        let (name, rest) = section.trim_start().split_once(',')?;
        Some((name.into(), with_labels_resolved(rest)))
    };
    Ok(text.split("\t.section\t").filter_map(listing).collect())
}

/// A listing keeps no labels, so ``BRA `(.L_x_2)`` becomes `BRA 0xa0`, as `cuobjdump` prints it.
fn with_labels_resolved(section: &str) -> Listing {
    let (mut listing, mut labels, mut waiting) = (Listing::new(), FxHashMap::default(), Vec::new());
    for line in section.lines() {
        if let Some((offset, text)) = instruction(line) {
            labels.extend(waiting.drain(..).map(|label| (label, offset)));
            listing.insert(offset, text);
        } else {
            waiting.extend(
                line.strip_suffix(':')
                    .filter(|label| label.starts_with(".L")),
            );
        }
    }
    for text in listing.values_mut() {
        if let Some((before, label)) = text
            .strip_suffix(')')
            .and_then(|rest| rest.split_once("`("))
            && let Some(offset) = labels.get(label)
        {
            *text = format!("{before}{offset:#x}");
        }
    }
    listing
}

pub(super) fn intel(code: &[u8], platform: Option<&str>) -> Result<Listing> {
    let platform = platform.context("the binary is for a GPU that this release does not know")?;
    let text = run(
        &["iga64".into()],
        &["-d", &format!("-p={platform}"), "-Xprint-pc"],
        code,
        "it comes with Intel's graphics compiler, on Debian and Ubuntu as libigc-tools",
    )?;
    Ok(text.lines().filter_map(instruction).collect())
}

/// Reads `/*00d0*/ LDG.E R3, [R2] ;` and `/* [00D0] */ send.ugm ... // remark`.
fn instruction(line: &str) -> Option<(u64, String)> {
    let (offset, text) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let offset = u64::from_str_radix(offset.trim_matches([' ', '[', ']']), 16).ok()?;
    let words: Vec<&str> = text
        .trim_end_matches([' ', ';'])
        .split_whitespace()
        .collect();
    Some((offset, words.join(" ")))
}

/// Runs the first of `programs` that exists, on a file that holds `input`.
fn run(programs: &[PathBuf], arguments: &[&str], input: &[u8], source: &str) -> Result<String> {
    let name = programs[0].display();
    let file = tempfile::NamedTempFile::new()
        .and_then(|mut file| file.write_all(input).map(|()| file))
        .with_context(|| format!("cannot write a file for {name}; set TMPDIR"))?;
    for program in programs {
        let mut command = Command::new(program);
        command.args(arguments).arg(file.path());
        let output = match command.stdin(Stdio::null()).output() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            output => output.with_context(|| format!("cannot run {name}"))?,
        };
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{name} failed, and may be older than the GPU: {}",
            errors.lines().last().unwrap_or("it gave no reason")
        );
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    bail!("{name} is not on PATH; {source}")
}
