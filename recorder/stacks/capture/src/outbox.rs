//! Numbers the definitions that a thread sends to the collector.

use gprec_ring::{
    LibraryFile, MAX_DEFINED_FRAMES, MAX_STACK_DEFINITIONS, PythonFrame, RawStack, StackMessage,
};

/// How many definitions of each kind the collector has had since the caches were last emptied.
#[derive(Default)]
pub(crate) struct Counts {
    libraries: u32,
    python_frames: u32,
    node_types: u32,
    stacks: u32,
    /// Of all those stacks.
    frames: usize,
    /// Whether a message was dropped, so that the collector lacks something that the caches refer to.
    pub(crate) has_lost_one: bool,
}

impl Counts {
    /// Leaves room for all that one more stack can define.
    pub(crate) fn is_nearly_full(&self) -> bool {
        let counts = [
            self.libraries,
            self.python_frames,
            self.node_types,
            self.stacks,
        ];
        (counts.into_iter()).any(|count| count as usize > MAX_STACK_DEFINITIONS / 2)
            || self.frames > MAX_DEFINED_FRAMES - MAX_STACK_DEFINITIONS
    }
}

pub(crate) struct Outbox<'a> {
    pub(crate) counts: &'a mut Counts,
    /// Returns false if the message was dropped.
    pub(crate) deliver: &'a mut dyn FnMut(StackMessage) -> bool,
}

impl Outbox<'_> {
    pub(crate) fn send(&mut self, message: StackMessage) {
        self.counts.has_lost_one = self.counts.has_lost_one || !(self.deliver)(message);
    }

    fn define<T>(
        &mut self,
        count: fn(&mut Counts) -> &mut u32,
        message: fn(u32, T) -> StackMessage,
        definition: T,
    ) -> u32 {
        let number = *count(self.counts);
        *count(self.counts) += 1;
        self.send(message(number, definition));
        number
    }

    pub(crate) fn define_library(&mut self, file: LibraryFile) -> u32 {
        self.define(|counts| &mut counts.libraries, StackMessage::Library, file)
    }

    pub(crate) fn define_python_frame(&mut self, frame: PythonFrame) -> u32 {
        let message = StackMessage::PythonFrame;
        self.define(|counts| &mut counts.python_frames, message, frame)
    }

    pub(crate) fn define_node_type(&mut self, name: String) -> u32 {
        self.define(
            |counts| &mut counts.node_types,
            StackMessage::NodeType,
            name,
        )
    }

    pub(crate) fn define_stack(&mut self, stack: RawStack) -> u32 {
        self.counts.frames += stack.frames.len();
        self.define(|counts| &mut counts.stacks, StackMessage::Stack, stack)
    }
}
