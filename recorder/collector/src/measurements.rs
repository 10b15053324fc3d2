//! Turns messages about the inside of kernels into chunks.
//!
//! Such a message can overtake the launch that it is about, in another ring, so it is taken up only
//! at the end of the next pass.

use gprec_format::Module;
use gprec_ring::Message;

use crate::blocks::{self, BlockLog};
use crate::commands::CommandLog;
use crate::counters::CounterLog;
use crate::sink::Sink;

#[derive(Default)]
pub(crate) struct Measurements {
    /// The messages of the pass before, and of this one.
    waiting: [Vec<Message>; 2],
    blocks: BlockLog,
    counters: CounterLog,
}

impl Measurements {
    pub(crate) fn add(&mut self, message: Message) {
        self.waiting[1].push(message);
    }

    pub(crate) fn end_pass(&mut self, commands: &CommandLog, sink: &mut Sink) {
        self.waiting.swap(0, 1);
        for message in std::mem::take(&mut self.waiting[1]) {
            self.take_up(message, commands, sink);
        }
    }

    fn take_up(&mut self, message: Message, commands: &CommandLog, sink: &mut Sink) {
        match message {
            Message::Counters(message) => self.counters.add(message, commands, sink),
            Message::Module { id, bytes } => sink.write_module(&Module { id, bytes }),
            Message::BlockMap(map) => blocks::write_map(map, sink),
            Message::Uncounted(kernel) => blocks::write_uncounted(kernel, sink),
            Message::BlockCounts { command, buffer } => {
                self.blocks.add(command, buffer, commands, sink);
            }
            Message::Activity(_) | Message::Clock(_) | Message::Stalls(_) => {}
            Message::Thread { .. }
            | Message::Queue { .. }
            | Message::Kernel { .. }
            | Message::Functions(_)
            | Message::Range { .. }
            | Message::Collective(_)
            | Message::Stacks(_)
            | Message::Memory(_)
            | Message::Anomaly(_) => {}
        }
    }

    /// Writes what has been gathered.
    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        self.blocks.flush(sink);
        self.counters.flush(sink);
    }
}
