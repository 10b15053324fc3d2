//! Tracks that are graphs of a number.

use std::io;

use perfetto_protos::counter_descriptor::CounterDescriptor;
use perfetto_protos::track_event::TrackEvent;
use perfetto_protos::track_event::track_event::Type;

use crate::{Timeline, Track};

#[derive(Clone, Copy)]
pub struct CounterTrack(u64);

impl Timeline<'_> {
    pub fn counter(
        &mut self,
        process: Track,
        name: &str,
        unit: Option<&str>,
    ) -> io::Result<CounterTrack> {
        let mut counter = CounterDescriptor::new();
        counter.unit_name = unit.map(Into::into);
        let mut descriptor = self.child(process, name);
        descriptor.counter = Some(counter).into();
        self.describe(descriptor).map(CounterTrack)
    }

    /// The graph keeps this value until the next.
    pub fn value(&mut self, track: CounterTrack, time_ns: u64, value: f64) -> io::Result<()> {
        let mut event = TrackEvent::new();
        event.set_type(Type::TYPE_COUNTER);
        event.set_double_counter_value(value);
        self.write_event(track.0, time_ns, event, None)
    }
}
