//! Turns one process's edits of device memory into the rows of `memory_events`.
//!
//! One thread can free what another allocated, and their rings are read in turn. So an edit waits for
//! two passes, by when all that came before it has been read and has its stack, and edits are then
//! applied in the order of their ticks.
//!
//! While recording is off, the books are kept and nothing is written. What has changed is written as
//! the next window opens, so a long pause costs no more rows than there are allocations.

mod books;

use gprec_format::tables::{MemoryChange, MemoryEvent, Row};
use gprec_format::{ProcessId, TableBuilder};
use gprec_ring::{DeviceInfo, MemoryEdit, MemoryKey, MemoryMessage, MemoryRequest};
use rustc_hash::FxHashMap;

use crate::sink::Sink;
use crate::stacks::StackLog;
use books::{Books, Number};

/// A process may have this many pointers, handles and mappings at a time, on this many devices.
const MAX_KEYS: usize = 1 << 22;
const MAX_DEVICES: usize = 1 << 10;

struct Waiting {
    /// The number by which `StackLog` gives its stack.
    ticket: u64,
    pass: u64,
    tick: u64,
    edit: MemoryEdit,
}

/// An event that has taken place, and may not have been written.
#[derive(Clone, Copy)]
struct Event {
    time_ns: u64,
    address: Option<u64>,
    request: MemoryRequest,
    stack: Option<u32>,
}

/// What has changed while recording was off.
struct Backlog {
    since_ns: u64,
    /// The allocations from this one on have no rows.
    first: Number,
    /// The frees of those that have.
    frees: Vec<Event>,
}

struct Rows {
    table: TableBuilder,
    devices: FxHashMap<u64, DeviceInfo>,
}

pub(crate) struct MemoryLog {
    waiting: Vec<Waiting>,
    tickets: u64,
    pass: u64,
    /// No row is earlier than the one before it.
    latest_ns: u64,
    books: Books<Event>,
    backlog: Option<Backlog>,
    rows: Rows,
}

impl Rows {
    fn push(&mut self, change: MemoryChange, event: Event, time_ns: u64, sink: &mut Sink) {
        let device = event
            .request
            .device
            .and_then(|number| self.devices.get(&number));
        let row = MemoryEvent {
            time_ns,
            event: change,
            device: device.map(|info| sink.device(info).0),
            kind: event.request.kind.name().into(),
            address: event.address,
            bytes: event.request.bytes,
            stack: event.stack,
            earlier_ns: time_ns.checked_sub(event.time_ns).filter(|&ns| ns > 0),
            allocated_bytes: None,
            reserved_bytes: None,
        };
        self.table.push(row.cells());
        if self.table.is_full() {
            self.flush(sink);
        }
    }

    fn flush(&mut self, sink: &mut Sink) {
        self.table.take().inspect(|table| sink.write(table));
    }
}

impl MemoryLog {
    pub(crate) fn new(process: ProcessId) -> Self {
        Self {
            waiting: Vec::new(),
            tickets: 0,
            pass: 0,
            latest_ns: 0,
            books: Books::new(),
            backlog: None,
            rows: Rows {
                table: TableBuilder::of::<MemoryEvent>(Some(process)),
                devices: FxHashMap::default(),
            },
        }
    }

    pub(crate) fn add(
        &mut self,
        message: MemoryMessage,
        ring: usize,
        stacks: &mut StackLog,
        sink: &mut Sink,
    ) {
        match message {
            MemoryMessage::Device(number, info) if self.rows.devices.len() < MAX_DEVICES => {
                self.rows.devices.insert(number, info);
            }
            MemoryMessage::Device(..) => {}
            MemoryMessage::Edit { tick, stack, edit } => {
                self.tickets += 1;
                let (ticket, pass) = (self.tickets, self.pass);
                if let Some(stack) = stack {
                    stacks.add_for_ticket(ring, stack, (ticket, tick), sink);
                }
                self.waiting.push(Waiting {
                    ticket,
                    pass,
                    tick,
                    edit,
                });
            }
        }
    }

    /// Call after each pass over the rings, once `stacks` has ended its own.
    pub(crate) fn end_pass(&mut self, stacks: &mut StackLog, sink: &mut Sink) {
        let old = self.waiting.iter().filter(|own| own.pass + 2 <= self.pass);
        if let Some(last) = old.map(|own| own.tick).max() {
            self.waiting.sort_by_key(|own| own.tick);
            let ready = self.waiting.partition_point(|own| own.tick <= last);
            for own in Vec::from_iter(self.waiting.drain(..ready)) {
                self.apply(own.edit, own.tick, stacks.redeem(own.ticket), sink);
            }
        }
        self.pass += 1;
        if self.backlog.is_some() {
            let ticks = self.waiting.iter().map(|own| own.tick);
            let earliest_ns = ticks.min().map(|tick| sink.timebase.time_ns(tick));
            self.catch_up(earliest_ns.unwrap_or_else(|| sink.timebase.now_ns()), sink);
        }
    }

    fn apply(&mut self, edit: MemoryEdit, tick: u64, stack: Option<u32>, sink: &mut Sink) {
        let time_ns = sink.timebase.time_ns(tick).max(self.latest_ns);
        self.catch_up(time_ns, sink);
        self.latest_ns = time_ns;
        if !sink.windows.contain(time_ns) {
            self.backlog.get_or_insert(Backlog {
                since_ns: time_ns,
                first: self.books.next_number(),
                frees: Vec::new(),
            });
        }
        let event = |address, request| Event {
            time_ns,
            address,
            request,
            stack,
        };
        match edit {
            MemoryEdit::Allocated { .. } | MemoryEdit::Shared { .. }
                if self.books.keys() >= MAX_KEYS =>
            {
                sink.report("too-many-allocations", true, || {
                    format!("a process has over {MAX_KEYS} allocations at once, and the rest are not counted")
                });
            }
            MemoryEdit::Allocated {
                key,
                request,
                context,
            } => {
                let replaced = self.books.forget(key);
                self.freed(replaced, None, sink);
                let (MemoryKey::Pointer(word) | MemoryKey::Handle(word) | MemoryKey::Mapping(word)) =
                    key;
                let event = event(Some(word), request);
                self.books.allocate(key, tick, context, event);
                self.write_if_on(MemoryChange::Allocate, event, sink);
            }
            MemoryEdit::Refused(request) => {
                self.write_if_on(MemoryChange::Fail, event(None, request), sink)
            }
            MemoryEdit::Shared { key, of } => {
                let replaced = self.books.share(key, of, tick);
                self.freed(replaced, None, sink);
            }
            MemoryEdit::Released { what, since } => {
                let ended = self.books.release(what, since);
                self.freed(ended, stack, sink);
            }
        }
    }

    fn write_if_on(&mut self, change: MemoryChange, event: Event, sink: &mut Sink) {
        if self.backlog.is_none() {
            self.rows.push(change, event, event.time_ns, sink);
        }
    }

    fn freed(
        &mut self,
        ended: impl IntoIterator<Item = (Number, Event)>,
        stack: Option<u32>,
        sink: &mut Sink,
    ) {
        for (number, allocation) in ended {
            let event = Event {
                time_ns: self.latest_ns,
                stack,
                ..allocation
            };
            match &mut self.backlog {
                Some(backlog) => backlog
                    .frees
                    .extend((number < backlog.first).then_some(event)),
                None => self.write_if_on(MemoryChange::Free, event, sink),
            }
        }
    }

    /// Writes the backlog, if a window has opened by `until_ns`.
    fn catch_up(&mut self, until_ns: u64, sink: &mut Sink) {
        let since_ns = self.backlog.as_ref().map(|backlog| backlog.since_ns);
        let opening_ns = since_ns.and_then(|since_ns| sink.windows.opening(since_ns, until_ns));
        let Some((opening_ns, backlog)) =
            opening_ns.and_then(|ns| Some((ns, self.backlog.take()?)))
        else {
            return;
        };
        self.latest_ns = self.latest_ns.max(opening_ns);
        for event in backlog.frees {
            (self.rows).push(MemoryChange::Free, event, self.latest_ns, sink);
        }
        for &event in self.books.since(backlog.first) {
            (self.rows).push(MemoryChange::Allocate, event, self.latest_ns, sink);
        }
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        self.rows.flush(sink);
    }
}
