//! Reads events that are not JSON, because a name has quotes in it or a value is blank.
//!
//! Quotes cannot be trusted in such an event, so its end is found by the start of the next one, and
//! the end of its name by the member that follows that.

use super::event::{Arguments, Event};
use super::json::{Cursor, Fault, Raw, Scanned};

/// A name ends before the first of these, or else before the first of any other member.
const AFTER_A_NAME: [&[&[u8]]; 2] = [&[b"pid"], &[b"ph", b"cat", b"tid", b"ts", b"dur", b"args"]];

fn cursor_at(bytes: &[u8], at: usize) -> Cursor<'_> {
    let mut cursor = Cursor::new(bytes);
    cursor.at = at;
    cursor
}

/// Whether `bytes` begin with this key and its colon.
fn begins_with_key(bytes: &[u8], key: &[u8]) -> bool {
    let rest = bytes.trim_ascii_start().strip_prefix(b"\"");
    let rest = rest.and_then(|rest| rest.strip_prefix(key)?.strip_prefix(b"\""));
    rest.is_some_and(|rest| rest.trim_ascii_start().starts_with(b":"))
}

fn take<'a>(cursor: &mut Cursor<'a>, length: Option<usize>) -> Scanned<&'a [u8]> {
    let start = cursor.at;
    cursor.at += length.ok_or(Fault::Short)?;
    Ok(&cursor.bytes[start..cursor.at])
}

/// Moves past whatever lies before the next event, and returns it.
pub(super) fn until_the_next_event<'a>(cursor: &mut Cursor<'a>) -> Scanned<&'a [u8]> {
    cursor.accept(b',')?;
    cursor.peek()?;
    let rest = &cursor.bytes[cursor.at..];
    // A writer begins all its events alike. Only the oldest PyTorch begins them with the name.
    let key: &[u8] = match begins_with_key(&rest[1..], b"name") {
        true => b"name",
        false => b"ph",
    };
    let is_event = |&at: &usize| {
        begins_with_key(&rest[at + 1..], key)
            && !matches!(rest[..at].trim_ascii_end(), [] | [.., b':' | b'"'])
    };
    take(cursor, memchr::memchr_iter(b'{', rest).find(is_event))
}

/// The same for the last event, which the end of the list follows.
pub(super) fn until_the_last_brace<'a>(cursor: &mut Cursor<'a>) -> Scanned<&'a [u8]> {
    cursor.accept(b',')?;
    let rest = &cursor.bytes[cursor.at..];
    let is_end = |&at: &usize| rest[..at].trim_ascii_end().ends_with(b"}");
    take(cursor, memchr::memchr_iter(b']', rest).find(is_end))
}

/// Moves past a member of the file, up to the next one with any of these keys, and returns it.
pub(super) fn until_a_member<'a>(cursor: &mut Cursor<'a>, keys: &[&str]) -> Scanned<&'a [u8]> {
    cursor.accept(b',')?;
    cursor.peek()?;
    let rest = &cursor.bytes[cursor.at..];
    let is_member = |&at: &usize| {
        at > 0
            && keys
                .iter()
                .any(|key| begins_with_key(&rest[at..], key.as_bytes()))
    };
    take(cursor, memchr::memchr_iter(b'"', rest).find(is_member))
}

/// Finds the members that `fields` wants, at any depth of a text that need not be JSON. The first of
/// each key counts, unless its value is blank or broken.
pub(crate) fn loose_members<'a>(bytes: &'a [u8], fields: &mut impl Arguments<'a>) {
    for at in memchr::memchr2_iter(b'{', b',', bytes) {
        let mut cursor = cursor_at(bytes, at + 1);
        if let Ok(key) = cursor.key()
            && let Some(field) = fields.field(key).filter(|field| field.is_absent())
            && let Ok(value) = cursor.value()
            && matches!(cursor.peek(), Ok(b',' | b'}'))
        {
            *field = value;
        }
    }
}

/// Returns the length of the string that `bytes` begin with, whatever quotes it holds.
fn length_of_name(bytes: &[u8]) -> Option<usize> {
    AFTER_A_NAME.iter().find_map(|keys| {
        let quotes = memchr::memchr_iter(b'"', bytes).skip(1);
        quotes.map(|at| at + 1).find(|&end| {
            let rest = bytes[end..].trim_ascii_start().strip_prefix(b",");
            rest.is_some_and(|rest| keys.iter().any(|key| begins_with_key(rest, key)))
        })
    })
}

/// Returns `None` for bytes that are cut short or overwritten, of which no value can be trusted.
pub(super) fn salvage<'a, A: Arguments<'a>>(bytes: &'a [u8]) -> Option<Event<'a, A>> {
    let whole = bytes.trim_ascii_end();
    let whole = whole.strip_suffix(b",").unwrap_or(whole).trim_ascii_end();
    if !whole.ends_with(b"}") || whole.contains(&0) {
        return None;
    }
    let (mut cursor, mut event) = (Cursor::new(whole), Event::<A>::default());
    let read = cursor.object(|cursor, key| {
        let first = cursor.peek()?;
        let rest = &whole[cursor.at..];
        let value = match (key, first) {
            (_, b',' | b'}') => Raw::default(),
            (b"name", b'"') => match length_of_name(rest) {
                None => cursor.value()?,
                length => Raw(take(cursor, length)?),
            },
            (b"args", b'{') => {
                loose_members(take(cursor, Some(rest.len() - 1))?, &mut event.args);
                return Ok(());
            }
            _ => cursor.value()?,
        };
        *event.field(key).unwrap_or(&mut Raw::default()) = value;
        Ok(())
    });
    (read.is_ok() && cursor.at == whole.len()).then_some(event)
}
