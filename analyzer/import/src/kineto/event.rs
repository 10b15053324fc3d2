//! What each of PyTorch's events is, and the arguments that an import uses.

use super::collectives::CollectiveArguments;
use super::memory::MemoryArguments;
use crate::chrome::{self, Raw};

pub(super) type Event<'a> = chrome::Event<'a, Arguments<'a>>;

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

impl<'a> chrome::Arguments<'a> for Arguments<'a> {
    #[inline(always)]
    fn field(&mut self, key: &[u8]) -> Option<&mut Raw<'a>> {
        Some(match key {
            b"name" => &mut self.name,
            b"correlation" => &mut self.correlation,
            b"device" => &mut self.device,
            b"stream" => &mut self.stream,
            b"bytes" | b"size" => &mut self.bytes,
            b"grid" => &mut self.grid,
            b"block" => &mut self.block,
            b"registers per thread" => &mut self.registers,
            b"shared memory" => &mut self.shared,
            _ => return (self.collective.field(key)).or_else(|| self.memory.field(key)),
        })
    }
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
    /// The event repeats others, or is for a viewer.
    Ignored,
    Unknown,
}

impl Role {
    /// The categories with capitals are those of PyTorch 1. Each vendor's have its own prefix.
    pub(super) fn of(event: &Event) -> Self {
        match (event.phase.unquoted(), event.category.unquoted()) {
            (b"X", b"user_annotation") => Self::Range,
            (b"X", b"cpu_op" | b"Operator") => Self::Operator,
            (b"s" | b"f", b"fwdbwd" | b"forward_backward") => Self::Link,
            (b"X", b"python_function") => Self::StackFrame,
            (b"X", b"kernel" | b"Kernel") => Self::Kernel,
            (b"X", b"Memcpy") => Self::Copy,
            (b"X", b"Memset") => Self::Fill,
            (b"X", b"Runtime") => Self::Call,
            (b"X", b"cuda_event" | b"overhead" | b"Trace") | (b"s" | b"t" | b"f", _) => {
                Self::Ignored
            }
            // Without Kineto, PyTorch gives its events no category.
            (b"X", b"") if event.pid.unquoted() == b"CPU functions" => Self::Operator,
            (b"X", category) => match category.splitn(2, |&byte| byte == b'_').nth(1) {
                Some(b"runtime" | b"driver") => Self::Call,
                Some(b"memcpy") => Self::Copy,
                Some(b"memset") => Self::Fill,
                Some(b"user_annotation" | b"sync") => Self::Ignored,
                _ => Self::Unknown,
            },
            (b"i", b"cpu_instant_event") if event.name.unquoted() != b"[memory]" => Self::Mark,
            (b"i", _) => Self::Ignored,
            (b"M", _) => Self::Label,
            _ => Self::Unknown,
        }
    }
}
