//! The Perfetto file, or a part of it, made when the page asks for it.

use std::io::{BufWriter, Seek};

use anyhow::{Context, Result};
use gprec_analysis::base::{Selection, Window};
use gprec_analysis::input::Inputs;
use tiny_http::{Response, ResponseBox};

use super::server::{header, refusal};
use crate::out::perfetto;

/// The query is empty, or `START-END` in nanoseconds.
pub(super) fn answer(inputs: &Inputs, selection: &Selection, query: &str) -> ResponseBox {
    let Some(window) = window(selection.window, query) else {
        return refusal(400, "That is no part of the timeline.");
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

fn window(whole: Window, query: &str) -> Option<Window> {
    if query.is_empty() {
        return Some(whole);
    }
    let (start, end) = query.split_once('-')?;
    let (start_ns, end_ns) = whole.clip(start.parse().ok()?, end.parse().ok()?);
    (start_ns < end_ns).then_some(Window { start_ns, end_ns })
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
