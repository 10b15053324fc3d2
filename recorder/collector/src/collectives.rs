//! Gathers one process's collectives and communicators into their tables.
//!
//! A communicator that is made in the background is announced without its hash, which first shows
//! in a call on it. If only one communicator lacks a hash and only one hash lacks a communicator,
//! the two belong together. They are paired at a flush, since either can overtake the other in
//! another thread's ring.

use gprec_format::tables::{CollectiveCall, CollectiveKind, Communicator, Row};
use gprec_format::{ProcessId, TableBuilder};
use gprec_ring::CollectiveMessage;
use rustc_hash::FxHashMap;

use crate::sink::Sink;

/// Past this many communicators in one process, none is paired any more.
const MAX_REMEMBERED: usize = 1 << 16;

pub(crate) struct CollectiveLog {
    calls: TableBuilder,
    communicators: TableBuilder,
    /// Each hash that has been seen, and whether it has a row in `communicators`.
    hashes: FxHashMap<u64, bool>,
    /// The size and the member of each communicator that lacks its hash.
    unnamed: Vec<[Option<u32>; 2]>,
    /// How many collectives each communicator has had.
    counts: FxHashMap<u64, u64>,
}

impl CollectiveLog {
    pub(crate) fn new(process: ProcessId) -> Self {
        Self {
            calls: TableBuilder::of::<CollectiveCall>(Some(process)),
            communicators: TableBuilder::of::<Communicator>(Some(process)),
            hashes: FxHashMap::default(),
            unnamed: Vec::new(),
            counts: FxHashMap::default(),
        }
    }

    pub(crate) fn add(&mut self, message: CollectiveMessage, tid: u32, sink: &mut Sink) {
        match message {
            CollectiveMessage::Call {
                tick,
                kind,
                bytes,
                communicator,
                peer,
                is_captured,
            } => {
                let time_ns = sink.timebase.time_ns(tick);
                if let Some(hash) = communicator.filter(|_| self.has_room()) {
                    self.hashes.entry(hash).or_insert(false);
                }
                if sink.windows.contain(time_ns) {
                    let call = CollectiveCall {
                        time_ns,
                        tid,
                        operation: kind.name().into(),
                        bytes: Some(bytes),
                        communicator,
                        peer,
                        correlation: None,
                        sequence: (communicator.filter(|_| !is_captured))
                            .and_then(|hash| self.next_number(hash, kind, sink)),
                        is_captured: is_captured.then_some(true),
                    };
                    self.calls.push(call.cells());
                }
            }
            CollectiveMessage::Communicator { hash, size, member } => match hash {
                Some(hash) => self.add_communicator(hash, [size, member]),
                None if self.has_room() => self.unnamed.push([size, member]),
                None => {}
            },
        }
        if self.calls.is_full() || self.communicators.is_full() {
            self.write(sink);
        }
    }

    /// Every member of a communicator calls its collectives in one order, so their numbers match
    /// ranks whose traces lack device times or their starts. Sends and receives are between two
    /// members only, and calls that a pause hid cannot be counted.
    fn next_number(&mut self, hash: u64, kind: CollectiveKind, sink: &Sink) -> Option<u64> {
        let is_of_all = !matches!(kind, CollectiveKind::Send | CollectiveKind::Receive);
        (is_of_all && sink.windows.is_always_on() && self.hashes.contains_key(&hash)).then(|| {
            let count = self.counts.entry(hash).or_default();
            std::mem::replace(count, *count + 1)
        })
    }

    fn has_room(&self) -> bool {
        self.hashes.len() + self.unnamed.len() < MAX_REMEMBERED
    }

    fn add_communicator(&mut self, communicator: u64, [size, member]: [Option<u32>; 2]) {
        if self.has_room() {
            self.hashes.insert(communicator, true);
        }
        let row = Communicator {
            communicator,
            size,
            member,
            name: None,
        };
        self.communicators.push(row.cells());
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        let mut without_rows = self.hashes.iter().filter(|&(_, &has_row)| !has_row);
        if let [membership] = self.unnamed[..]
            && let (Some((&hash, _)), None) = (without_rows.next(), without_rows.next())
            && self.has_room()
        {
            self.unnamed.clear();
            self.add_communicator(hash, membership);
        }
        self.write(sink);
    }

    fn write(&mut self, sink: &mut Sink) {
        let tables = [self.communicators.take(), self.calls.take()];
        tables.iter().flatten().for_each(|table| sink.write(table));
    }
}
