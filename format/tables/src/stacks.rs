//! The host's call stacks. Frames and stacks are definitions, which events refer to by number.
//!
//! The numbers are unique within a process. Definitions are resolved in the background, so they
//! can lie later in the file than the first event that uses them, and a live or cut trace can lack
//! the last of them.

use std::sync::Arc;

/// The setting of a command's operation that holds the [`Stack`] at which the command was put into
/// a graph. The stack of the command's call is that of the graph's launch.
pub const CAPTURE_STACK: &str = "capture_stack";

crate::table! {
    /// A place in the host's code.
    StackFrame in "stack_frames" {
        frame: u32 as Integer,
        /// [`StackFrame::PYTHON`] or [`StackFrame::NATIVE`].
        language: Arc<str> as Text,
        /// A Python function's qualified name, or a demangled symbol without its parameters.
        function: Option<Arc<str>> as Text,
        file: Option<Arc<str>> as Text,
        line: Option<u32> as Integer,
        /// The path of the executable or shared library that holds native code.
        library: Option<Arc<str>> as Text,
        /// For native code without a line: the last byte of the call, as `addr2line` takes it.
        address: Option<u64> as Id,
        /// Whether the compiler inlined this function into the frame that called it.
        is_inlined: bool as Boolean,
        /// Whether it lies outside installed packages, standard libraries and system libraries.
        is_user: bool as Boolean,
        /// The PyTorch operator or backward node that this frame runs, such as `aten::mm` or
        /// `MmBackward0`.
        operator: Option<Arc<str>> as Text,
    }
}

impl StackFrame {
    pub const PYTHON: &str = "python";
    pub const NATIVE: &str = "native";
}

crate::table! {
    /// A call stack, as its innermost frame and the stack of that frame's caller.
    ///
    /// The rows of `parent` and `forward` come earlier in the file. Several stacks may have the
    /// same frames.
    Stack in "stacks" {
        stack: u32 as Integer,
        parent: Option<u32> as Integer,
        frame: u32 as Integer,
        /// For a call in a backward pass: the stack of the forward code that caused it. Only the
        /// row that an event names has it.
        forward: Option<u32> as Integer,
        /// In a row without a parent: why the stack lacks frames, if it does.
        cut: Option<Arc<str>> as Text,
    }
}

crate::table! {
    /// The stack of a call, and so of the commands that have its correlation id.
    CallStack in "call_stacks" {
        correlation: u64 as Integer,
        stack: u32 as Integer,
        /// The start of the call. It gives the chunk its range of time, so the recorder stores it
        /// only for the earliest and the latest call of each chunk.
        time_ns: Option<u64> as Time,
    }
}

crate::table! {
    /// Where a thread was while it began no GPU call.
    StackSample in "stack_samples" {
        time_ns: u64 as Time,
        /// The sample stands for this much time before `time_ns`: back to the thread's previous
        /// sample, or to its last call.
        duration_ns: u64 as Duration,
        tid: u32 as Integer,
        stack: u32 as Integer,
        /// Whether the thread was inside a GPU call, whose stack this then is.
        in_call: bool as Boolean,
    }
}
