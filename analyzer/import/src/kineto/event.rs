//! One entry of `traceEvents`, with the members that an import uses.

use xxhash_rust::xxh3::xxh3_64;

use super::collectives::CollectiveArguments;
use super::json::{Cursor, Fault, Raw, Scanned};
use super::memory::MemoryArguments;
use crate::timeline::Span;

#[derive(Default)]
pub(super) struct Event<'a> {
    pub phase: Raw<'a>,
    pub category: Raw<'a>,
    pub name: Raw<'a>,
    pub pid: Raw<'a>,
    pub tid: Raw<'a>,
    pub id: Raw<'a>,
    start: Raw<'a>,
    duration: Raw<'a>,
    pub args: Arguments<'a>,
}

#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub name: Raw<'a>,
    pub correlation: Raw<'a>,
    pub device: Raw<'a>,
    pub stream: Raw<'a>,
    pub bytes: Raw<'a>,
    pub grid: Raw<'a>,
    pub block: Raw<'a>,
    pub registers: Raw<'a>,
    pub shared: Raw<'a>,
    pub collective: CollectiveArguments<'a>,
    pub memory: MemoryArguments<'a>,
}

/// What an event becomes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Kernel,
    Copy,
    Fill,
    Call,
    Range,
    Operator,
    StackFrame,
    /// The event is one end of a link from a forward operator to its backward node.
    Link,
    Mark,
    /// The event names a process or a thread.
    Label,
    /// The event repeats others, is for a viewer, or has no place in a trace.
    Ignored,
    Unknown,
}

impl<'a> Event<'a> {
    #[inline]
    pub(super) fn scan(&mut self, cursor: &mut Cursor<'a>) -> Scanned<()> {
        cursor.object(|cursor, key| {
            let field = match key {
                b"ph" => &mut self.phase,
                b"cat" => &mut self.category,
                b"name" => &mut self.name,
                b"pid" => &mut self.pid,
                b"tid" => &mut self.tid,
                b"id" => &mut self.id,
                b"ts" => &mut self.start,
                b"dur" => &mut self.duration,
                b"args" if cursor.peek()? == b'{' => return self.args.scan(cursor),
                _ => &mut Raw::default(),
            };
            *field = cursor.value()?;
            Ok(())
        })
    }

    /// The categories with capitals are those of PyTorch 1.
    pub(super) fn role(&self) -> Scanned<Role> {
        Ok(match (self.phase.unquoted(), self.category.unquoted()) {
            (b"X", b"user_annotation") => Role::Range,
            (b"X", b"cpu_op" | b"Operator") => Role::Operator,
            (b"s" | b"f", b"fwdbwd" | b"forward_backward") => Role::Link,
            (b"X", b"python_function") => Role::StackFrame,
            (b"X", b"kernel" | b"Kernel") => Role::Kernel,
            (b"X", b"gpu_memcpy" | b"Memcpy") => Role::Copy,
            (b"X", b"gpu_memset" | b"Memset") => Role::Fill,
            (b"X", b"cuda_runtime" | b"cuda_driver" | b"Runtime") => Role::Call,
            (
                b"X",
                b"gpu_user_annotation" | b"cuda_sync" | b"cuda_event" | b"overhead" | b"Trace",
            )
            | (b"s" | b"t" | b"f", _) => Role::Ignored,
            (b"i", b"cpu_instant_event") if self.name.unquoted() != b"[memory]" => Role::Mark,
            (b"i", _) => Role::Ignored,
            (b"M", _) => Role::Label,
            _ if self.phase.is_absent() => return Err(Fault::Expected(&"an event with `ph`")),
            _ => Role::Unknown,
        })
    }

    /// Returns the span in nanoseconds. A negative time makes a span that ends before it starts.
    pub(super) fn span(&self, role: Role) -> Scanned<Span> {
        let start = self.start.scaled(3);
        let start = start.ok_or(Fault::Expected(&"an event whose `ts` is microseconds"))?;
        let duration = if matches!(role, Role::Mark | Role::Link) {
            Some(0)
        } else {
            self.duration.scaled(3)
        };
        let duration = duration.ok_or(Fault::Expected(&"an event whose `dur` is microseconds"))?;
        Ok(match u64::try_from(start) {
            Ok(start) => [start, start.saturating_add_signed(duration)],
            Err(_) => [1, 0],
        })
    }
}

impl<'a> Arguments<'a> {
    fn scan(&mut self, cursor: &mut Cursor<'a>) -> Scanned<()> {
        cursor.object(|cursor, key| {
            let field = match key {
                b"name" => &mut self.name,
                b"correlation" => &mut self.correlation,
                b"device" => &mut self.device,
                b"stream" => &mut self.stream,
                b"bytes" | b"size" => &mut self.bytes,
                b"grid" => &mut self.grid,
                b"block" => &mut self.block,
                b"registers per thread" => &mut self.registers,
                b"shared memory" => &mut self.shared,
                _ => match (self.collective.field(key)).or_else(|| self.memory.field(key)) {
                    Some(field) => field,
                    None => &mut Raw::default(),
                },
            };
            *field = cursor.value()?;
            Ok(())
        })
    }
}

/// Returns the id of a process, thread, device or stream. Some are text, such as `stream 7`, and
/// some threads have the 64 bits of their `pthread_t`.
pub(super) fn id(raw: Raw) -> u32 {
    let last_word = || Raw(raw.unquoted().rsplit(|&byte| byte == b' ').next()?).scaled(0);
    match raw.scaled(0).or_else(last_word) {
        Some(number) => number.unsigned_abs() as u32,
        None if raw.is_absent() => 0,
        None => xxh3_64(raw.0) as u32 >> 1,
    }
}
