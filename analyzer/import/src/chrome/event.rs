//! One trace event, with the members that an import uses.

use xxhash_rust::xxh3::xxh3_64;

use super::json::{Cursor, Raw, Scanned};
use crate::sink::Span;

/// The members of `args` that a dialect uses.
pub(crate) trait Arguments<'a>: Default {
    fn field(&mut self, key: &[u8]) -> Option<&mut Raw<'a>>;
}

/// Declares [`Arguments`] that have one field for each key.
macro_rules! arguments {
    ($type:ident { $($field:ident: $key:literal,)* }) => {
        #[derive(Default)]
        struct $type<'a> {
            $($field: $crate::chrome::Raw<'a>,)*
        }

        impl<'a> $crate::chrome::Arguments<'a> for $type<'a> {
            fn field(&mut self, key: &[u8]) -> Option<&mut $crate::chrome::Raw<'a>> {
                match key {
                    $($key => Some(&mut self.$field),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use arguments;

#[derive(Default)]
pub(crate) struct Event<'a, A> {
    pub phase: Raw<'a>,
    pub category: Raw<'a>,
    pub name: Raw<'a>,
    pub pid: Raw<'a>,
    pub tid: Raw<'a>,
    pub id: Raw<'a>,
    start: Raw<'a>,
    duration: Raw<'a>,
    pub args: A,
}

/// Why an event cannot be used.
#[derive(Clone, Copy)]
pub(crate) struct Flaw {
    pub expected: &'static str,
    /// Whether the event can be work of a device.
    pub is_work: bool,
}

impl Flaw {
    pub(crate) fn of_work(self) -> Self {
        Self {
            is_work: true,
            ..self
        }
    }
}

impl From<&'static str> for Flaw {
    fn from(expected: &'static str) -> Self {
        Self {
            expected,
            is_work: false,
        }
    }
}

impl<'a, A: Arguments<'a>> Event<'a, A> {
    #[inline(always)]
    pub(super) fn field(&mut self, key: &[u8]) -> Option<&mut Raw<'a>> {
        Some(match key {
            b"ph" => &mut self.phase,
            b"cat" => &mut self.category,
            b"name" => &mut self.name,
            b"pid" => &mut self.pid,
            b"tid" => &mut self.tid,
            b"id" => &mut self.id,
            b"ts" => &mut self.start,
            b"dur" => &mut self.duration,
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn scan(&mut self, cursor: &mut Cursor<'a>) -> Scanned<()> {
        cursor.object(|cursor, key| {
            if key == b"args" && cursor.peek()? == b'{' {
                return cursor.object(|cursor, key| {
                    *self.args.field(key).unwrap_or(&mut Raw::default()) = cursor.value()?;
                    Ok(())
                });
            }
            *self.field(key).unwrap_or(&mut Raw::default()) = cursor.value()?;
            Ok(())
        })
    }

    /// Whether it has nothing that an event has, like the one with which JAX ends its list.
    pub(super) fn is_empty(&self) -> bool {
        self.phase.is_absent() && self.name.is_absent() && self.start.is_absent()
    }

    /// Returns the span in nanoseconds, which is one instant unless the event is of the phase `X`.
    /// A negative time makes a span that ends before it starts.
    pub(crate) fn span(&self) -> Result<Span, Flaw> {
        let start = self
            .start
            .scaled(3)
            .ok_or("an event whose `ts` is microseconds")?;
        let duration = match self.phase.unquoted() {
            b"X" => self
                .duration
                .scaled(3)
                .ok_or("an event whose `dur` is microseconds")?,
            _ => 0,
        };
        Ok(match u64::try_from(start) {
            Ok(start) => [start, start.saturating_add_signed(duration)],
            Err(_) => [1, 0],
        })
    }

    pub(crate) fn label(&self) -> Result<std::borrow::Cow<'a, str>, Flaw> {
        let name = (!self.name.is_absent()).then(|| self.name.text());
        Ok(name.ok_or("an event with a `name`")?)
    }

    /// Names its kind, for a list of what was left out.
    pub(crate) fn kind(&self) -> String {
        match self.category.is_absent() {
            true => format!("the phase {}", self.phase.text()),
            false => self.category.text().into(),
        }
    }
}

/// Returns the id of a device or stream. Some are text, such as `stream 7`, and some are addresses.
pub(crate) fn wide_id(raw: Raw) -> u64 {
    let last_word = || Raw(raw.unquoted().rsplit(|&byte| byte == b' ').next()?).scaled(0);
    match raw.scaled(0).or_else(last_word) {
        Some(number) => number.unsigned_abs(),
        None if raw.is_absent() => 0,
        None => xxh3_64(raw.0) >> 33,
    }
}

/// Returns the id of a process or thread. Some threads have the 64 bits of their `pthread_t`.
pub(crate) fn id(raw: Raw) -> u32 {
    wide_id(raw) as u32
}
