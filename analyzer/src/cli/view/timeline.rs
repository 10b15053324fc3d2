//! The Perfetto file, or a part of it, made when the page asks for it.

use std::io::{BufWriter, Seek};

use anyhow::{Context, Result};
use gprec_analysis::base::Selection;
use gprec_analysis::input::Inputs;
use tiny_http::{Response, ResponseBox};

use super::parts::{no_part, window};
use super::server::{header, refusal};
use crate::out::perfetto;

/// The query is empty, or `START-END` in nanoseconds.
pub(super) fn answer(inputs: &Inputs, selection: &Selection, query: &str) -> ResponseBox {
    let whole = query.is_empty().then_some(selection.window);
    let Some(window) = whole.or_else(|| window(selection.window, query)) else {
        return no_part();
    };
    export(
        inputs,
        &Selection {
            window,
            ..selection.clone()
        },
    )
    .unwrap_or_else(|error| refusal(500, &format!("{error:#}")))
}

fn export(inputs: &Inputs, selection: &Selection) -> Result<ResponseBox> {
    if let Some(advice) = perfetto::advice(inputs, selection.window)? {
        let reason = format!("Select a shorter part of the chart: {advice}.");
        return Ok(refusal(422, &reason));
    }
    let file = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR")?;
    let mut out = BufWriter::new(file);
    perfetto::write(inputs, selection, &mut out)?;
    let mut file = out.into_inner()?;
    file.rewind()?;
    let kind = header("Content-Type", "application/octet-stream");
    Ok(Response::from_file(file).with_header(kind).boxed())
}
