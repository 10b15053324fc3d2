//! Gathers one process's calls into chunks.

use gprec_format::{Call, Calls, CallsKept, ProcessId};
use gprec_ring as ring;
use rustc_hash::FxHashMap;

use crate::sink::{CHUNK_NAME_BYTES, CHUNK_ROWS, Sink};
use crate::vocabulary::Vocabulary;

pub(crate) struct CallLog {
    chunk: Calls,
    /// By the first word of a call's record: its entry in the chunk, or `None` if it is not kept.
    entries: FxHashMap<u64, Option<u32>>,
    name_bytes: usize,
    next_correlation: u64,
}

impl CallLog {
    pub(crate) fn new(process: ProcessId) -> Self {
        let chunk = Calls {
            process,
            ..Calls::default()
        };
        Self {
            chunk,
            entries: FxHashMap::default(),
            name_bytes: 0,
            next_correlation: 1,
        }
    }

    /// Takes a call if it is one of those kept. Returns its correlation, which a call that
    /// launches a command has in any case, or `None` if recording was off.
    #[inline]
    pub(crate) fn add(
        &mut self,
        call: &ring::Call,
        tid: u32,
        vocabulary: &Vocabulary,
        sink: &mut Sink,
    ) -> Option<u64> {
        let start_ns = sink.timebase.time_ns(call.start);
        if !sink.windows.contain(start_ns) {
            return None;
        }
        let correlation = self.next_correlation;
        self.next_correlation += 1;
        let entry = match self.entries.get(&call.words()[0]) {
            Some(&entry) => entry,
            None => self.new_entry(call, vocabulary, sink),
        };
        if let Some(function) = entry {
            let duration_ns = sink.timebase.time_ns(call.end).saturating_sub(start_ns);
            self.chunk.rows.push(Call {
                function,
                tid,
                start_ns,
                duration_ns,
                correlation,
            });
            if self.chunk.rows.len() == CHUNK_ROWS {
                self.flush(sink);
            }
        }
        Some(correlation)
    }

    #[cold]
    fn new_entry(
        &mut self,
        call: &ring::Call,
        vocabulary: &Vocabulary,
        sink: &mut Sink,
    ) -> Option<u32> {
        if self.name_bytes > CHUNK_NAME_BYTES || self.entries.len() == CHUNK_ROWS {
            self.flush(sink);
        }
        let is_kept = match sink.calls_kept() {
            CallsKept::Default | CallsKept::All => true,
            CallsKept::Work => vocabulary.is_work(call.function),
            CallsKept::None => false,
        };
        let entry = is_kept.then(|| {
            let function = vocabulary.describe(call);
            self.name_bytes +=
                function.name.len() + function.result_name.as_ref().map_or(0, String::len);
            self.chunk.functions.push(function);
            self.chunk.functions.len() as u32 - 1
        });
        self.entries.insert(call.words()[0], entry);
        entry
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        if !self.chunk.rows.is_empty() {
            sink.write(&self.chunk);
            sink.totals.calls_written += self.chunk.rows.len() as u64;
        }
        self.chunk.rows.clear();
        self.chunk.functions.clear();
        self.entries.clear();
        self.name_bytes = 0;
    }
}
