//! Reads JSON values from a slice, without copying them and without turning numbers into floats.
//!
//! It also takes what Kineto writes and JSON forbids: any byte in a string, `inf` and `nan`, and a
//! comma before a closing bracket. It reads valid JSON too, although `serde_json` could, because it
//! resumes in the middle of a stream, keeps the events before a cut, and is faster.

use std::borrow::Cow;

use serde::Deserializer as _;
use serde::de::Visitor;

/// How deep a value that is passed over may nest.
const MAX_DEPTH: u32 = 128;

#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// The slice ends within the value.
    Short,
    /// What should have been at the cursor.
    Expected(&'static &'static str),
}

pub(super) type Scanned<T> = Result<T, Fault>;

pub(super) struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

const ONES: u64 = u64::MAX / 0xff;

/// Sets the top bit of the first byte that is `byte`, and of none before it.
fn marks(word: u64, byte: u8) -> u64 {
    let zeros = word ^ (ONES * u64::from(byte));
    zeros.wrapping_sub(ONES) & !zeros & (ONES << 7)
}

impl<'a> Cursor<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    #[inline(always)]
    fn word(&self, at: usize) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    /// Moves to the next byte that is not white space, and returns it.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> Scanned<u8> {
        let mut at = self.at;
        loop {
            match *self.bytes.get(at).ok_or(Fault::Short)? {
                b' ' | b'\t' | b'\r' => at += 1,
                b'\n' => {
                    let indent = self.word(at + 1).map_or(1, |word| word ^ (ONES * 0x20));
                    at += 1 + indent.trailing_zeros() as usize / 8;
                }
                byte => {
                    self.at = at;
                    return Ok(byte);
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn accept(&mut self, byte: u8) -> Scanned<bool> {
        let is_next = self.peek()? == byte;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    #[inline(always)]
    pub(super) fn expect(&mut self, byte: u8, what: &'static &'static str) -> Scanned<()> {
        self.accept(byte)?
            .then_some(())
            .ok_or(Fault::Expected(what))
    }

    /// Moves to the next item of an array or object, or else past the bracket that closes it.
    #[inline(always)]
    pub(super) fn has_item(&mut self, close: u8, is_first: bool) -> Scanned<bool> {
        if is_first || self.accept(b',')? {
            return Ok(!self.accept(close)?);
        }
        let what = if close == b'}' {
            &"`,` or `}`"
        } else {
            &"`,` or `]`"
        };
        self.expect(close, what).map(|()| false)
    }

    /// Returns a member's key as it is written, without its quotes. Its value comes next.
    #[inline(always)]
    pub(super) fn key(&mut self) -> Scanned<&'a [u8]> {
        self.expect(b'"', &"a key in quotes")?;
        let start = self.at;
        self.close_string()?;
        let key = &self.bytes[start..self.at - 1];
        self.expect(b':', &"`:`")?;
        Ok(key)
    }

    /// `member` is given each key, and must read its value.
    #[inline(always)]
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &'a [u8]) -> Scanned<()>,
    ) -> Scanned<()> {
        self.expect(b'{', &"`{`")?;
        let mut is_first = true;
        while self.has_item(b'}', std::mem::take(&mut is_first))? {
            let key = self.key()?;
            member(self, key)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn value(&mut self) -> Scanned<Raw<'a>> {
        self.peek()?;
        let start = self.at;
        self.skip(0)?;
        Ok(Raw(&self.bytes[start..self.at]))
    }

    #[inline(always)]
    fn skip(&mut self, depth: u32) -> Scanned<()> {
        match self.peek()? {
            b'"' => {
                self.at += 1;
                self.close_string()
            }
            b'[' | b'{' => self.skip_nested(depth + 1),
            _ => self.skip_bare(),
        }
    }

    fn skip_nested(&mut self, depth: u32) -> Scanned<()> {
        if depth > MAX_DEPTH {
            return Err(Fault::Expected(&"a value that nests at most 128 deep"));
        }
        if !self.accept(b'[')? {
            return self.object(|cursor, _| cursor.skip(depth));
        }
        let mut is_first = true;
        while self.has_item(b']', std::mem::take(&mut is_first))? {
            self.skip(depth)?;
        }
        Ok(())
    }

    /// Most strings are short, so the search begins a word at a time.
    #[inline(always)]
    fn close_string(&mut self) -> Scanned<()> {
        for at in [self.at, self.at + 8, self.at + 16] {
            let Some(word) = self.word(at) else { break };
            let found = marks(word, b'"') | marks(word, b'\\');
            if found != 0 {
                let end = at + found.trailing_zeros() as usize / 8;
                if self.bytes[end] == b'\\' {
                    break;
                }
                self.at = end + 1;
                return Ok(());
            }
        }
        self.close_long_string()
    }

    fn close_long_string(&mut self) -> Scanned<()> {
        loop {
            let rest = self.bytes.get(self.at..).ok_or(Fault::Short)?;
            let found = memchr::memchr2(b'"', b'\\', rest).ok_or(Fault::Short)?;
            self.at += found + 1;
            if rest[found] == b'"' {
                return Ok(());
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn after_digits(&self, mut at: usize) -> usize {
        while let Some(word) = self.word(at) {
            let digits = word ^ (ONES * 0x30);
            let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES << 7);
            if others != 0 {
                return at + others.trailing_zeros() as usize / 8;
            }
            at += 8;
        }
        at
    }

    /// Skips a number or a word. Nearly all are plain digits, with at most a point among them.
    #[inline(always)]
    fn skip_bare(&mut self) -> Scanned<()> {
        let mut end = self.after_digits(self.at);
        if end > self.at {
            if self.bytes.get(end) == Some(&b'.') {
                end = self.after_digits(end + 1);
            }
            if let Some(b',' | b']' | b'}' | b'\n' | b'\r') = self.bytes.get(end) {
                self.at = end;
                return Ok(());
            }
        }
        self.skip_other_bare()
    }

    fn skip_other_bare(&mut self) -> Scanned<()> {
        let rest = &self.bytes[self.at..];
        let is_end = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte);
        let token = &rest[..rest.iter().position(is_end).ok_or(Fault::Short)?];
        let is_number = || str::from_utf8(token).is_ok_and(|token| token.parse::<f64>().is_ok());
        if !matches!(token, b"null" | b"true" | b"false") && !is_number() {
            return Err(Fault::Expected(&"a value"));
        }
        self.at += token.len();
        Ok(())
    }
}

/// A value as it is written. One that is absent is empty.
#[derive(Clone, Copy, Default)]
pub(crate) struct Raw<'a>(pub &'a [u8]);

impl<'a> Raw<'a> {
    pub(crate) fn is_absent(self) -> bool {
        matches!(self.0, b"" | b"null")
    }

    pub(crate) fn unquoted(self) -> &'a [u8] {
        match self.0 {
            [b'"', inside @ .., b'"'] => inside,
            other => other,
        }
    }

    /// A backslash that begins no escape, as in a Windows path, leaves the string as it is written. So
    /// does a quote that has none.
    pub(crate) fn text(self) -> Cow<'a, str> {
        let inside = self.unquoted();
        if memchr::memchr(b'\\', inside).is_some() {
            let mut json = serde_json::Deserializer::from_slice(self.0);
            if let (Ok(text), Ok(())) = (json.deserialize_bytes(Lossy), json.end()) {
                return text.into();
            }
        }
        str::from_utf8(inside).map_or_else(|_| String::from_utf8_lossy(inside), Cow::from)
    }

    /// Returns a number, in quotes or not, times `10^decimals` and rounded to the nearest whole
    /// one.
    pub(crate) fn scaled(self, decimals: i64) -> Option<i64> {
        let (sign, text) = match self.unquoted().trim_ascii() {
            [b'-', rest @ ..] => (-1, rest),
            text => (1, text),
        };
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest
            .strip_prefix(b".")
            .map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            _ if whole.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i8>().ok()?,
            _ => return None,
        };
        let Ok(places) = usize::try_from(whole.len() as i64 + decimals + i64::from(exponent))
        else {
            return Some(0);
        };
        let digit = |place: usize| {
            let digit = (whole.get(place)).or_else(|| fraction.get(place - whole.len()));
            digit.map_or(0, |digit| i64::from(digit - b'0'))
        };
        let append = |value: i64, place| value.checked_mul(10)?.checked_add(digit(place));
        let value = (0..places).try_fold(0, append)?;
        Some(sign * value.checked_add((digit(places) >= 5).into())?)
    }

    pub(crate) fn count(self) -> Option<u64> {
        self.scaled(0)?.try_into().ok()
    }

    /// Reads an array of three counts.
    pub(crate) fn size(self) -> Option<[u64; 3]> {
        let mut items = self
            .0
            .strip_prefix(b"[")?
            .strip_suffix(b"]")?
            .split(|&byte| byte == b',');
        let mut next = || Raw(items.next()?.trim_ascii()).count();
        Some([next()?, next()?, next()?])
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Takes a string whose bytes or escapes need not be Unicode.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_become_exact_nanoseconds() {
        for (text, ns) in [
            ("1682725898236567.891", Some(1_682_725_898_236_567_891)),
            ("1682725898236567", Some(1_682_725_898_236_567_000)),
            ("1.682725898236567e+15", Some(1_682_725_898_236_567_000)),
            ("5.8389999999999995", Some(5_839)),
            ("\"10.0\"", Some(10_000)),
            ("9E-3", Some(9)),
            ("5e-4", Some(1)),
            ("5e-9", Some(0)),
            ("-0.001", Some(-1)),
            ("9223372036854775.808", None),
            ("1e999", None),
            ("nan", None),
            ("\"1,5\"", None),
            ("", None),
        ] {
            assert_eq!(Raw(text.as_bytes()).scaled(3), ns, "{text}");
        }
    }

    fn random_value(rng: &mut fastrand::Rng, depth: u32) -> serde_json::Value {
        let text = |rng: &mut fastrand::Rng| -> String {
            let letters = [
                '"', '\\', '\n', 'é', '😀', '#', ']', 'a', 'b', 'c', 'd', 'e',
            ];
            (0..rng.u8(..40))
                .map(|_| rng.choice(letters).unwrap())
                .collect()
        };
        match rng.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => text(rng).into(),
            1 => (rng.i64(..) >> rng.u8(..64)).into(),
            2 => (rng.f64() * 10f64.powi(rng.i32(-20..20))).into(),
            3 => rng.choice([None, Some(true), Some(false)]).unwrap().into(),
            4 => (0..rng.u8(..5))
                .map(|_| random_value(rng, depth - 1))
                .collect(),
            _ => (0..rng.u8(..5))
                .map(|_| (text(rng), random_value(rng, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn any_value_is_found_whole_and_any_part_of_one_is_short() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let value = random_value(&mut rng, 3);
            for written in [format!("{value}"), format!("{value:#}")] {
                let followed = format!("{written}, \"and more to come\"");
                let found = Cursor::new(followed.as_bytes()).value().ok().unwrap();
                assert_eq!(found.0, written.as_bytes());
                if let Some(text) = value.as_str() {
                    assert_eq!(found.text(), text);
                }
                for end in 0..written.len() {
                    let part = Cursor::new(&written.as_bytes()[..end]).value();
                    assert!(matches!(part, Err(Fault::Short)), "{written} to {end}");
                }
            }
        }
    }
}
