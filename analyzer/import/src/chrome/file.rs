//! Walks through one file: its events, and the members around them, in whatever order they come.

use std::io::Read;

use anyhow::{Context, Result, bail};

use super::buffer::{Buffer, Stop};
use super::event::{Arguments, Event, Flaw};
use super::json::{Cursor, Fault, Raw, Scanned};
use super::repair;
use crate::output::Output;
use crate::source::Source;

const EVENTS: &str = "traceEvents";

/// What one tool means by its events.
pub(crate) trait Dialect {
    type Arguments<'a>: Arguments<'a>;

    /// The keys of the members beside the events that it reads.
    const MEMBERS: &'static [&'static str] = &[];

    /// What a file lacks if it is cut short.
    const WHEN_CUT: &'static str = "";

    fn event<'a>(&mut self, event: &Event<'a, Self::Arguments<'a>>) -> Result<(), Flaw>;

    /// Takes a member beside the events. Its value need not be JSON, and it may be given twice.
    fn member(&mut self, _key: &[u8], _value: Raw) {}

    /// Whether it has kept no event so far.
    fn is_empty(&self) -> bool;
}

struct Walk<'w, R, D> {
    source: &'w Source,
    buffer: Buffer<R>,
    dialect: &'w mut D,
    output: &'w mut Output,
    /// The events that have been read, whatever became of them.
    events: u64,
    /// What is wrong with the first event that could not be used.
    first_fault: Option<String>,
}

/// Gives a file's events to `dialect`, and returns their number.
pub(crate) fn read<D: Dialect>(
    source: &Source,
    dialect: &mut D,
    output: &mut Output,
) -> Result<u64> {
    let mut walk = Walk {
        source,
        buffer: Buffer::new(source.text()?),
        dialect,
        output,
        events: 0,
        first_fault: None,
    };
    let (outcome, events) = (walk.document(), walk.events);
    if let Some(fault) = walk.first_fault.filter(|_| walk.dialect.is_empty()) {
        bail!("{source} has no event that can be read; the first fault is at {fault}");
    }
    match outcome {
        Ok(()) => {}
        Err(Stop::Failed(error)) => return Err(error).context(source.to_string()),
        Err(Stop::Malformed(at, expected)) => {
            bail!("{source}: {}", walk.buffer.malformed(at, expected))
        }
        Err(Stop::Cut(place)) if walk.dialect.is_empty() => {
            bail!(
                "{source} is cut short at {place}, before its first event; copy or record it again"
            )
        }
        Err(Stop::Cut(place)) => walk.output.report("file-cut", true, || {
            format!(
                "{source} is cut short at {place}; the {events} events before that were read{}",
                D::WHEN_CUT
            )
        }),
    }
    Ok(events)
}

fn add<'a, D: Dialect>(dialect: &mut D, event: &Event<'a, D::Arguments<'a>>) -> Result<(), Flaw> {
    match event.phase.is_absent() {
        _ if event.is_empty() => Ok(()),
        true => Err(Flaw::from("an event with `ph`").of_work()),
        false => dialect.event(event),
    }
}

impl<R: Read, D: Dialect> Walk<'_, R, D> {
    fn document(&mut self) -> Result<(), Stop> {
        if self.buffer.piece(|cursor| cursor.accept(b'['))? {
            self.list()?;
        } else {
            (self.buffer).piece(|cursor| cursor.expect(b'{', &"the `{` that begins a trace"))?;
            self.members()?;
        }
        // unitrace closes its file when it is asked to flush, and may then write more events.
        match (self.buffer).piece(|cursor| cursor.expect(b',', &"the end of the file")) {
            Ok(()) => match self.list() {
                Err(Stop::Cut(_)) => Ok(()),
                other => other,
            },
            Err(Stop::Cut(_)) => Ok(()),
            other => other,
        }
    }

    fn members(&mut self) -> Result<(), Stop> {
        let mut is_first = true;
        loop {
            let dialect = &mut *self.dialect;
            let next = self.buffer.piece(|cursor| {
                let has_more = cursor.has_item(b'}', is_first)?;
                has_more.then(|| member(cursor, dialect)).transpose()
            });
            is_first = false;
            match next {
                Ok(None) => return Ok(()),
                Ok(Some(false)) => {}
                Ok(Some(true)) => self.list()?,
                Err(Stop::Malformed(at, expected)) => {
                    if !self.pass_member(at, expected)? {
                        return Ok(());
                    }
                    is_first = true;
                }
                Err(stop) => return Err(stop),
            }
        }
    }

    /// Moves past a member that is not JSON. Returns whether any that matters follows it.
    fn pass_member(&mut self, at: usize, expected: &str) -> Result<bool, Stop> {
        let (fault, keys) = (
            self.buffer.malformed(at, expected),
            [D::MEMBERS, &[EVENTS]].concat(),
        );
        let dialect = &mut *self.dialect;
        let mut pass = |bytes: &[u8]| {
            let mut cursor = Cursor::new(bytes);
            if let Ok(key) = cursor.key() {
                dialect.member(key, Raw(&bytes[cursor.at..]));
            }
            memchr::memmem::find(bytes, b"\"ph\"").is_some()
        };
        let passed =
            (self.buffer).piece(|cursor| repair::until_a_member(cursor, &keys).map(&mut pass));
        let (has_events, has_more) = match passed {
            Err(Stop::Cut(_)) if self.events > 0 => {
                let rest = self.buffer.piece(|cursor| {
                    cursor.accept(b',')?;
                    let start = std::mem::replace(&mut cursor.at, cursor.bytes.len());
                    Ok(pass(&cursor.bytes[start..]))
                });
                (rest?, false)
            }
            Err(Stop::Cut(_)) => return Err(Stop::Failed(anyhow::anyhow!(fault))),
            other => (other?, true),
        };
        let what = if has_events {
            "the events there are"
        } else {
            "that part of the header is"
        };
        (self.output).report("bad-header", has_events, || {
            format!("{}, {fault}, so {what} left out", self.source)
        });
        Ok(has_more)
    }

    fn list(&mut self) -> Result<(), Stop> {
        let mut is_first = true;
        loop {
            let dialect = &mut *self.dialect;
            let next = self.buffer.piece(|cursor| {
                if !cursor.has_item(b']', is_first)? {
                    return Ok(None);
                }
                cursor.peek()?;
                let (start, mut event) = (cursor.at, Event::default());
                event.scan(cursor)?;
                Ok(Some((start, add(dialect, &event))))
            });
            is_first = false;
            match next {
                Ok(None) => return Ok(()),
                Ok(Some((_, Ok(())))) => {}
                Ok(Some((start, Err(flaw)))) => self.report(start, flaw),
                Err(Stop::Malformed(_, expected)) => {
                    self.salvage(expected)?;
                    is_first = true;
                }
                Err(stop) => return Err(stop),
            }
            self.events += 1;
        }
    }

    /// Moves to the next event, and makes what it can of the bytes before that.
    fn salvage(&mut self, expected: &'static str) -> Result<(), Stop> {
        let dialect = &mut *self.dialect;
        let mut take = |bytes: &[u8], end: usize| {
            let outcome = match repair::salvage(bytes) {
                Some(event) => add(dialect, &event),
                None if bytes.iter().all(|byte| b", \t\r\n".contains(byte)) => Ok(()),
                None => Err(Flaw::from(expected).of_work()),
            };
            (end - bytes.len(), outcome)
        };
        let next = (self.buffer)
            .piece(|cursor| Ok(take(repair::until_the_next_event(cursor)?, cursor.at)));
        let (start, outcome) = match next {
            Err(Stop::Cut(_)) => (self.buffer)
                .piece(|cursor| Ok(take(repair::until_the_last_brace(cursor)?, cursor.at)))?,
            other => other?,
        };
        outcome.unwrap_or_else(|flaw| self.report(start, flaw));
        Ok(())
    }

    /// Counts a bad event, which begins at `start` of the last piece.
    fn report(&mut self, start: usize, flaw: Flaw) {
        let at = self.buffer.last_piece + start;
        let fault = || format!("{}: expected {}", self.buffer.place(at), flaw.expected);
        self.first_fault.get_or_insert_with(fault);
        (self.output).report("bad-events", flaw.is_work, || {
            format!("{}, {}, so that event cannot be used", self.source, fault())
        });
    }
}

/// Reads one member of the file. If it is the events, stops after their bracket and returns true.
fn member<D: Dialect>(cursor: &mut Cursor, dialect: &mut D) -> Scanned<bool> {
    let key = cursor.key()?;
    if key == EVENTS.as_bytes() {
        return cursor.expect(b'[', &"an array of events").map(|()| true);
    }
    dialect.member(key, cursor.value()?);
    // A quote within a string would otherwise pass for the end of the member.
    match cursor.peek()? {
        b',' | b'}' => Ok(false),
        _ => Err(Fault::Expected(&"`,` or `}`")),
    }
}
