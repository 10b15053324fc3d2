//! Turns notes about the inside of kernels into chunks.
//!
//! Such a note can overtake the launch that it is about, in another ring, so it is taken up only
//! at the end of the next pass.

use gprec_format::Module;
use gprec_ring::Note;

use crate::blocks::{self, BlockLog};
use crate::commands::CommandLog;
use crate::counters::CounterLog;
use crate::sink::Sink;

#[derive(Default)]
pub(crate) struct Measurements {
    /// The notes of the pass before, and of this one.
    waiting: [Vec<Note>; 2],
    blocks: BlockLog,
    counters: CounterLog,
}

impl Measurements {
    pub(crate) fn add(&mut self, note: Note) {
        self.waiting[1].push(note);
    }

    pub(crate) fn end_pass(&mut self, commands: &CommandLog, sink: &mut Sink) {
        self.waiting.swap(0, 1);
        for note in std::mem::take(&mut self.waiting[1]) {
            self.take_up(note, commands, sink);
        }
    }

    fn take_up(&mut self, note: Note, commands: &CommandLog, sink: &mut Sink) {
        match note {
            Note::Counters(note) => self.counters.add(note, commands, sink),
            Note::Module { id, bytes } => sink.write_module(&Module { id, bytes }),
            Note::BlockMap(map) => blocks::write_map(map, sink),
            Note::Uncounted(kernel) => blocks::write_uncounted(kernel, sink),
            Note::BlockCounts { command, buffer } => {
                self.blocks.add(command, buffer, commands, sink);
            }
            Note::Activity(_) | Note::Clock(_) | Note::Stalls(_) => {}
            Note::Thread { .. } | Note::Queue { .. } | Note::Kernel { .. } | Note::Anomaly(_) => {}
        }
    }

    /// Writes what has been gathered.
    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        self.blocks.flush(sink);
        self.counters.flush(sink);
    }
}
