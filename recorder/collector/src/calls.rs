//! Gathers one process's calls into chunks.

use gprec_format::{Call, Calls, CallsKept, ProcessId};
use gprec_ring as ring;
use rustc_hash::FxHashMap;

use crate::sink::{CHUNK_NAME_BYTES, CHUNK_ROWS, Sink};
use crate::vocabulary::Vocabulary;

pub(crate) struct CallLog {
    chunk: Calls,
    /// Each call's entry in the chunk, keyed by its record's first word. `None` means not kept.
    entries: FxHashMap<u64, Option<u32>>,
    name_bytes: usize,
    last_correlation: u64,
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
            last_correlation: 0,
        }
    }

    /// Takes those of a thread's calls that are kept. Returns the correlation of the last, which
    /// it has even if it is not kept, or `None` if recording was off.
    #[inline]
    pub(crate) fn add(
        &mut self,
        run: &[[u64; 3]],
        tid: u32,
        vocabulary: &Vocabulary,
        sink: &mut Sink,
    ) -> Option<u64> {
        let (timebase, mut last) = (sink.timebase, None);
        for repeats in run.chunk_by(|one, next| one[0] == next[0]) {
            if sink.windows.is_always_on() {
                last = Some(self.add_repeats(repeats, tid, vocabulary, sink));
                continue;
            }
            for call @ [_, start, _] in repeats {
                let is_on = sink.windows.contain(timebase.time_ns(*start));
                last = is_on.then(|| self.add_repeats(&[*call], tid, vocabulary, sink));
            }
        }
        last
    }

    /// Takes calls that differ only in their times. Returns the correlation of the last.
    #[inline(always)]
    fn add_repeats(
        &mut self,
        mut calls: &[[u64; 3]],
        tid: u32,
        vocabulary: &Vocabulary,
        sink: &mut Sink,
    ) -> u64 {
        while let Some(&[what, ..]) = calls.first() {
            if self.chunk.rows.len() == sink.chunk_rows {
                self.flush(sink);
            }
            let known = self.entries.get(&what).copied();
            let entry = known.unwrap_or_else(|| self.new_entry(what, vocabulary, sink));
            let fitting;
            (fitting, calls) =
                calls.split_at(calls.len().min(sink.chunk_rows - self.chunk.rows.len()));
            if let Some(function) = entry {
                let (timebase, first) = (sink.timebase, self.last_correlation + 1);
                let row = |(index, &[_, start, end]): (usize, &[u64; 3])| {
                    let start_ns = timebase.time_ns(start);
                    Call {
                        function,
                        tid,
                        start_ns,
                        duration_ns: timebase.time_ns(end).saturating_sub(start_ns),
                        correlation: first + index as u64,
                    }
                };
                self.chunk.rows.extend(fitting.iter().enumerate().map(row));
            }
            self.last_correlation += fitting.len() as u64;
        }
        self.last_correlation
    }

    #[cold]
    fn new_entry(&mut self, what: u64, vocabulary: &Vocabulary, sink: &mut Sink) -> Option<u32> {
        if self.name_bytes > CHUNK_NAME_BYTES || self.entries.len() == CHUNK_ROWS {
            self.flush(sink);
        }
        let call = ring::Call::from_words([what, 0, 0]);
        let role = vocabulary.role(call.function);
        let is_kept = match sink.calls_kept() {
            CallsKept::Default | CallsKept::All => true,
            CallsKept::Work => role.is_some_and(ring::Role::is_work),
            CallsKept::None => false,
        };
        let entry = is_kept.then(|| {
            let function = vocabulary.describe(&call);
            if let Some(role) = role {
                sink.add_role(&function.name, role);
            }
            self.name_bytes +=
                function.name.len() + function.result_name.as_ref().map_or(0, String::len);
            self.chunk.functions.push(function);
            self.chunk.functions.len() as u32 - 1
        });
        self.entries.insert(what, entry);
        entry
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        if !self.chunk.rows.is_empty() {
            sink.write_calls(&self.chunk);
        }
        self.chunk.rows.clear();
        self.chunk.functions.clear();
        self.entries.clear();
        self.name_bytes = 0;
    }
}
