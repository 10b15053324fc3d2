//! Writes timelines in Perfetto's format, a slice at a time.
//!
//! Perfetto sorts events by time as it loads them, and keeps the order of the file for equal
//! times. So a slice's end is written straight after its start, and nothing is held back.

mod counters;
mod subtracks;

use std::io::{self, Write};

use perfetto_protos::debug_annotation::{DebugAnnotation, DebugAnnotationName};
use perfetto_protos::interned_data::InternedData;
use perfetto_protos::process_descriptor::ProcessDescriptor;
use perfetto_protos::profile_common::InternedString;
use perfetto_protos::thread_descriptor::ThreadDescriptor;
use perfetto_protos::trace_packet::TracePacket;
use perfetto_protos::trace_packet::trace_packet::SequenceFlags;
use perfetto_protos::track_descriptor::TrackDescriptor;
use perfetto_protos::track_event::track_event::Type;
use perfetto_protos::track_event::{EventCategory, EventName, TrackEvent};
use protobuf::{CodedOutputStream, Message};
use rustc_hash::FxHashMap;

pub use counters::CounterTrack;
use subtracks::Subtracks;

/// The field of Perfetto's `Trace` message that holds the packets.
const PACKET_FIELD: u32 = 1;
const SEQUENCE: u32 = 1;

/// A row of the timeline.
#[derive(Clone, Copy)]
pub struct Track(usize);

pub struct Slice<'a> {
    pub name: &'a str,
    pub category: &'a str,
    pub start_ns: u64,
    /// This is `None` if the slice never ended.
    pub end_ns: Option<u64>,
    pub arguments: &'a [(&'a str, Argument<'a>)],
    /// An arrow joins the slice that has a number here to the one that has it in `flow_in`.
    pub flows_out: &'a [u64],
    pub flow_in: Option<u64>,
}

pub enum Argument<'a> {
    Signed(i64),
    Unsigned(u64),
    Text(&'a str),
}

struct TrackState {
    subtracks: Subtracks,
    /// Perfetto's id for each subtrack.
    uuids: Vec<u64>,
    /// What describes a further subtrack.
    sibling: TrackDescriptor,
}

/// Numbers for strings, each of which is written once.
#[derive(Default)]
struct Interner(FxHashMap<String, u64>);

impl Interner {
    fn id(&mut self, text: &str, define: impl FnOnce(u64, String)) -> u64 {
        if let Some(&id) = self.0.get(text) {
            return id;
        }
        let id = self.0.len() as u64 + 1;
        self.0.insert(text.to_owned(), id);
        define(id, text.to_owned());
        id
    }
}

pub struct Timeline<'w> {
    out: CodedOutputStream<'w>,
    tracks: Vec<TrackState>,
    last_uuid: u64,
    names: Interner,
    categories: Interner,
    keys: Interner,
    texts: Interner,
}

impl<'w> Timeline<'w> {
    pub fn new(out: &'w mut dyn Write) -> io::Result<Self> {
        let mut timeline = Self {
            out: CodedOutputStream::new(out),
            tracks: Vec::new(),
            last_uuid: 0,
            names: Interner::default(),
            categories: Interner::default(),
            keys: Interner::default(),
            texts: Interner::default(),
        };
        let mut packet = TracePacket::new();
        packet.set_first_packet_on_sequence(true);
        packet.set_sequence_flags(SequenceFlags::SEQ_INCREMENTAL_STATE_CLEARED as u32);
        timeline.write(packet)?;
        Ok(timeline)
    }

    /// Adds the parent of a process's tracks. Perfetto merges processes that have the same `pid`.
    pub fn process(&mut self, pid: i32, name: &str, command_line: &[String]) -> io::Result<Track> {
        let mut process = ProcessDescriptor::new();
        process.set_pid(pid);
        process.set_process_name(name.to_owned());
        process.cmdline = command_line.to_vec();
        let mut descriptor = TrackDescriptor::new();
        descriptor.process = Some(process).into();
        self.add_track(descriptor.clone(), descriptor, false)
    }

    /// Adds a track whose slices nest. Perfetto merges threads that have the same `tid`.
    pub fn thread(&mut self, process: Track, pid: i32, tid: i32, name: &str) -> io::Result<Track> {
        let mut thread = ThreadDescriptor::new();
        thread.set_pid(pid);
        thread.set_tid(tid);
        thread.set_thread_name(name.to_owned());
        let mut descriptor = TrackDescriptor::new();
        descriptor.thread = Some(thread).into();
        let sibling = self.child(process, &format!("{name} {tid}: overlapping calls"));
        self.add_track(descriptor, sibling, true)
    }

    /// Adds a track whose slices lie side by side where they overlap.
    pub fn track(&mut self, process: Track, name: &str) -> io::Result<Track> {
        let descriptor = self.child(process, name);
        self.add_track(descriptor.clone(), descriptor, false)
    }

    fn child(&self, parent: Track, name: &str) -> TrackDescriptor {
        let mut descriptor = TrackDescriptor::new();
        descriptor.set_parent_uuid(self.tracks[parent.0].uuids[0]);
        descriptor.set_name(name.to_owned());
        descriptor
    }

    fn add_track(
        &mut self,
        descriptor: TrackDescriptor,
        sibling: TrackDescriptor,
        nests: bool,
    ) -> io::Result<Track> {
        let uuids = vec![self.describe(descriptor)?];
        let subtracks = Subtracks::new(nests);
        self.tracks.push(TrackState {
            subtracks,
            uuids,
            sibling,
        });
        Ok(Track(self.tracks.len() - 1))
    }

    fn describe(&mut self, mut descriptor: TrackDescriptor) -> io::Result<u64> {
        self.last_uuid += 1;
        descriptor.set_uuid(self.last_uuid);
        let mut packet = TracePacket::new();
        packet.set_track_descriptor(descriptor);
        self.write(packet)?;
        Ok(self.last_uuid)
    }

    /// A track takes its slices in the order of their start, and an outer one before an inner.
    pub fn slice(&mut self, track: Track, slice: &Slice) -> io::Result<()> {
        let state = &mut self.tracks[track.0];
        let subtrack = (state.subtracks).place(slice.start_ns, slice.end_ns.unwrap_or(u64::MAX));
        if subtrack == state.uuids.len() {
            let sibling = state.sibling.clone();
            let uuid = self.describe(sibling)?;
            self.tracks[track.0].uuids.push(uuid);
        }
        let uuid = self.tracks[track.0].uuids[subtrack];
        let (mut event, definitions) = self.opening(slice);
        let end_ns = match slice.end_ns {
            Some(end_ns) if end_ns == slice.start_ns => {
                event.set_type(Type::TYPE_INSTANT);
                None
            }
            end_ns => {
                event.set_type(Type::TYPE_SLICE_BEGIN);
                end_ns
            }
        };
        self.write_event(uuid, slice.start_ns, event, definitions)?;
        end_ns.map_or(Ok(()), |end_ns| {
            let mut event = TrackEvent::new();
            event.set_type(Type::TYPE_SLICE_END);
            self.write_event(uuid, end_ns, event, None)
        })
    }

    /// Returns the event that begins a slice, and the strings that it is the first to use.
    fn opening(&mut self, slice: &Slice) -> (TrackEvent, Option<Box<InternedData>>) {
        let mut new = None::<Box<InternedData>>;
        // Each kind of string has a message of its own, and they are all alike.
        macro_rules! intern {
            ($interner:ident, $text:expr, $list:ident, $message:ident, $field:ident) => {
                self.$interner.id($text, |id, text| {
                    let mut entry = $message::new();
                    (entry.iid, entry.$field) = (Some(id), Some(text.into()));
                    new.get_or_insert_default().$list.push(entry);
                })
            };
        }
        let mut event = TrackEvent::new();
        event.set_name_iid(intern!(names, slice.name, event_names, EventName, name));
        let category = intern!(
            categories,
            slice.category,
            event_categories,
            EventCategory,
            name
        );
        event.category_iids.push(category);
        for (key, argument) in slice.arguments {
            let mut annotation = DebugAnnotation::new();
            let key = intern!(keys, key, debug_annotation_names, DebugAnnotationName, name);
            annotation.set_name_iid(key);
            match *argument {
                Argument::Signed(number) => annotation.set_int_value(number),
                Argument::Unsigned(number) => annotation.set_uint_value(number),
                Argument::Text(text) => {
                    let id = intern!(
                        texts,
                        text,
                        debug_annotation_string_values,
                        InternedString,
                        str
                    );
                    annotation.set_string_value_iid(id);
                }
            }
            event.debug_annotations.push(annotation);
        }
        event.flow_ids.extend(slice.flows_out);
        event.terminating_flow_ids.extend(slice.flow_in);
        (event, new)
    }

    fn write_event(
        &mut self,
        uuid: u64,
        time_ns: u64,
        mut event: TrackEvent,
        definitions: Option<Box<InternedData>>,
    ) -> io::Result<()> {
        event.set_track_uuid(uuid);
        let mut packet = TracePacket::new();
        packet.set_timestamp(time_ns);
        packet.set_sequence_flags(SequenceFlags::SEQ_NEEDS_INCREMENTAL_STATE as u32);
        packet.interned_data.0 = definitions;
        packet.set_track_event(event);
        self.write(packet)
    }

    fn write(&mut self, mut packet: TracePacket) -> io::Result<()> {
        packet.set_trusted_packet_sequence_id(SEQUENCE);
        packet.compute_size();
        protobuf::rt::write_message_field_with_cached_size(PACKET_FIELD, &packet, &mut self.out)?;
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        Ok(self.out.flush()?)
    }
}
