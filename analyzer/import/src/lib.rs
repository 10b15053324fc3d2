//! Turns other profilers' files into gprec traces.
//!
//! Each format is a module with two functions: `recognises`, which looks at the start of a file,
//! and `import`, which reads its files and writes chunks to an [`Output`].

mod chunks;
mod eustall;
mod instcount;
mod kineto;
mod output;
mod rocprofv3;
mod source;
mod timeline;

use std::fs::File;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};

use output::Output;

pub use eustall::Layout;
pub use source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Traces from PyTorch's profiler, as JSON
    Kineto,
    /// Instruction counts from pti-gpu's instcount, as text or JSON
    Instcount,
    /// Raw reports of Intel's EU stall sampler; needs --layout
    Eustall,
    /// Traces, counters and PC samples from AMD's rocprofv3, as CSV or JSON
    Rocprofv3,
}

#[derive(Args, Default)]
pub struct Options {
    /// The tool that wrote the files; without this, their content decides
    #[arg(long, value_enum)]
    pub from: Option<Format>,
    /// The GPU that wrote an eustall dump
    #[arg(long, value_enum)]
    pub layout: Option<Layout>,
    /// Keep the Python frames of a PyTorch trace as ranges, beside its operators and annotations
    #[arg(long)]
    pub python_frames: bool,
    /// Store every argument of the profiled program. By default, those that could be secrets are masked
    #[arg(long)]
    pub full_command_line: bool,
}

/// What the user should hear of an import that has succeeded.
pub struct Summary {
    /// A sentence on what was imported, and the command that shows it.
    pub imported: String,
    pub warnings: Vec<String>,
}

/// Writes one trace of all `sources` to an empty file that is open for reading and writing.
pub fn import(sources: &[Source], options: &Options, trace: File) -> Result<Summary> {
    let format = match options.from {
        Some(format) => format,
        None if options.layout.is_some() => Format::Eustall,
        None => common_format(sources)?,
    };
    let mut output = Output::new(trace, format.name(), options.full_command_line)?;
    let imported = match format {
        Format::Kineto => kineto::import(sources, options.python_frames, &mut output)?,
        Format::Rocprofv3 => rocprofv3::import(sources, &mut output)?,
        Format::Instcount => instcount::import(sources, &mut output)?,
        Format::Eustall => eustall::import(sources, options.layout, &mut output)?,
    };
    let warnings = output.finish()?;
    Ok(Summary { imported, warnings })
}

impl Format {
    fn name(self) -> String {
        let value = self.to_possible_value();
        value
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }

    fn of(source: &Source) -> Result<Self> {
        let head = source.head()?;
        ensure!(!head.is_empty(), "{source} is empty");
        ensure!(
            !head.starts_with(b"\x89GPREC"),
            "{source} is a gprec trace already; read it with `ganalyze report`"
        );
        if rocprofv3::recognises(source, &head) {
            return Ok(Self::Rocprofv3);
        }
        if kineto::recognises(source, &head)? {
            return Ok(Self::Kineto);
        }
        // instcount's listing can follow any amount of the program's own output, so it is tried
        // last.
        if instcount::recognises(source)? {
            return Ok(Self::Instcount);
        }
        let names: Vec<String> = Self::value_variants()
            .iter()
            .map(|format| format.name())
            .collect();
        bail!(
            "{source} is in no format that ganalyze recognises; name its format with --from ({})",
            names.join(", ")
        )
    }
}

fn common_format(sources: &[Source]) -> Result<Format> {
    let Some((first, others)) = sources.split_first() else {
        bail!("there is no file to import");
    };
    let format = Format::of(first)?;
    for other in others {
        let its = Format::of(other)?;
        ensure!(
            its == format,
            "{first} is from {}, but {other} is from {}; import them into a trace each",
            format.name(),
            its.name()
        );
    }
    Ok(format)
}
