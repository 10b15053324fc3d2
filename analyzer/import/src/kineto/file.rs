//! Walks through one file: its events, and the members around them, in whatever order they come.

use std::io::Read;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::buffer::{Buffer, Stop};
use super::capture::Capture;
use super::event::Event;
use super::json::{Cursor, Fault, Raw, Scanned};
use crate::output::Output;
use crate::source::Source;
use crate::timeline::as_name;

/// What a file says beside its events.
#[derive(Default)]
pub(super) struct Header {
    /// The Unix time from which its timestamps count.
    pub base_ns: Option<u64>,
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub host: String,
    pub devices: Value,
    pub is_amd: bool,
}

impl Header {
    fn add(&mut self, key: &[u8], value: Raw) -> Scanned<()> {
        // These two only describe, so an import does without one that it cannot read.
        let description = || serde_json::from_slice::<Value>(value.0).unwrap_or_default();
        match key {
            _ if value.is_absent() => {}
            b"baseTimeNanoseconds" => {
                self.base_ns = Some(value.count().ok_or(Fault::Expected(&"nanoseconds"))?);
            }
            b"distributedInfo" => {
                let description = description();
                let number = |key: &str| {
                    let text = description[key].to_string();
                    Raw(text.as_bytes()).count()?.try_into().ok()
                };
                (self.rank, self.world_size) = (number("rank"), number("world_size"));
            }
            b"deviceProperties" => self.devices = description(),
            b"host_name" => self.host = as_name(&value.text()).into(),
            b"hip_runtime_version" => self.is_amd = true,
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn read(source: &Source, python_frames: bool, output: &mut Output) -> Result<Capture> {
    let mut capture = Capture::new(python_frames);
    let mut buffer = Buffer::new(source.text()?);
    match document(&mut buffer, &mut capture) {
        Ok(()) => {}
        Err(Stop::Failed(error)) => return Err(error).context(source.to_string()),
        Err(Stop::Cut(place)) if capture.is_empty() => {
            bail!(
                "{source} is cut short at {place}, before its first event; copy or record it again"
            )
        }
        Err(Stop::Cut(place)) => output.report("file-cut", true, || {
            format!(
                "{source} is cut short at {place}; the {} events before that were read. PyTorch \
                 writes the GPU's work last",
                capture.events
            )
        }),
    }
    Ok(capture)
}

fn document(buffer: &mut Buffer<impl Read>, capture: &mut Capture) -> Result<(), Stop> {
    if buffer.piece(|cursor| cursor.accept(b'['))? {
        events(buffer, capture)?;
    } else {
        buffer.piece(|cursor| cursor.expect(b'{', &"the `{` that begins a trace"))?;
        let mut is_first = true;
        while buffer.piece(|cursor| cursor.has_item(b'}', is_first))? {
            is_first = false;
            if buffer.piece(|cursor| member(cursor, &mut capture.header))? {
                events(buffer, capture)?;
            }
        }
    }
    let end = |cursor: &mut Cursor| {
        cursor
            .peek()
            .and(Err(Fault::Expected(&"the end of the file")))
    };
    match buffer.piece(end) {
        Err(Stop::Cut(_)) => Ok(()),
        other => other,
    }
}

/// Reads one member of the file. If it is the events, stops after their bracket and returns true.
fn member(cursor: &mut Cursor, header: &mut Header) -> Scanned<bool> {
    let key = cursor.key()?;
    if key == b"traceEvents" {
        return cursor.expect(b'[', &"an array of events").map(|()| true);
    }
    cursor.peek()?;
    let start = cursor.at;
    let value = cursor.value()?;
    header.add(key, value).inspect_err(|_| cursor.at = start)?;
    Ok(false)
}

fn events(buffer: &mut Buffer<impl Read>, capture: &mut Capture) -> Result<(), Stop> {
    let mut is_first = true;
    let mut next = |cursor: &mut Cursor| {
        if !cursor.has_item(b']', is_first)? {
            return Ok(false);
        }
        cursor.peek()?;
        let (start, mut event) = (cursor.at, Event::default());
        event.scan(cursor)?;
        capture.add(&event).inspect_err(|_| cursor.at = start)?;
        is_first = false;
        Ok(true)
    };
    while buffer.piece(&mut next)? {}
    Ok(())
}
