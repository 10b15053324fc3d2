//! One open trace: its catalog, its last status, and an account of what could not be read.

use std::sync::{Arc, Mutex, PoisonError};

use gprec_format::{Anomaly, Catalog, Chunk, Damage, Frame, Kind, Status, Trace};
use rayon::prelude::*;

use super::{Directory, Source};
use crate::base::Window;
use crate::base::units::counted;

pub struct Input<'a> {
    pub trace: Arc<Trace>,
    pub source: &'a Source,
    pub directory: Directory,
    /// The last one that can be read, without the commands that may have ended since.
    pub status: Option<Status>,
    on_progress: fn(u64),
    losses: Mutex<Losses>,
}

/// What is missing from a file, as far as it has been read.
#[derive(Clone, Default)]
pub struct Losses {
    pub damage: Vec<Damage>,
    pub calls: u128,
    pub commands: u128,
    /// Whether the file lacks its end, though nobody is writing it.
    pub cut: bool,
}

impl<'a> Input<'a> {
    pub(super) fn new(trace: Arc<Trace>, source: &'a Source, on_progress: fn(u64)) -> Self {
        let losses = Mutex::new(Losses {
            damage: trace.damage().to_vec(),
            cut: !trace.is_closed() && !trace.is_live(),
            ..Losses::default()
        });
        let mut input = Self {
            trace,
            source,
            directory: Directory::default(),
            status: None,
            on_progress,
            losses,
        };
        let mut directory = Directory::default();
        let catalogs = input.frames(Kind::CATALOG);
        let catalogs = catalogs.filter_map(|frame| input.read::<Catalog>(frame));
        catalogs.for_each(|catalog| directory.update(catalog));
        directory.mask_command_lines();
        input.directory = directory;
        input.status = input.last_status();
        if let Some(status) = &mut input.status {
            status.anomalies.extend(source.doubt.clone());
        }
        input
    }

    fn last_status(&self) -> Option<Status> {
        let (offset, mut status) = (self.frames(Kind::STATUS).rev())
            .find_map(|frame| Some((frame.offset, self.read::<Status>(frame)?)))?;
        if self.frames(Kind::COMMANDS).any(|it| it.offset > offset) {
            status.commands_in_flight.retain(|entry| entry.written);
        }
        let missing = |kind, written: u64| {
            let before = self.frames(kind).filter(|frame| frame.offset < offset);
            u128::from(written.saturating_sub(before.map(|it| u64::from(it.rows)).sum()))
        };
        self.update_losses(|losses| {
            losses.calls += missing(Kind::CALLS, status.calls_written);
            losses.commands += missing(Kind::COMMANDS, status.commands_written);
        });
        Some(status)
    }

    pub fn name(&self) -> String {
        self.source.path.display().to_string()
    }

    /// Moves a time of this trace to the common time base. The format keeps both terms under 2^62.
    #[inline]
    pub fn common(&self, time_ns: u64) -> u64 {
        time_ns + self.source.offset_ns
    }

    /// Moves a window of the common time base to this trace's own clock.
    pub fn own(&self, window: Window) -> Window {
        Window {
            start_ns: window.start_ns.saturating_sub(self.source.offset_ns),
            end_ns: window.end_ns.saturating_sub(self.source.offset_ns),
        }
    }

    /// Returns one of the run's properties, such as an option of `gprec`.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.directory.run.as_ref()?.property(name)
    }

    /// Returns the anomalies that the recorder or the importer stored.
    pub fn anomalies(&self) -> impl Iterator<Item = &Anomaly> {
        self.status.iter().flat_map(|status| &status.anomalies)
    }

    /// Says how many records the recorder dropped, if it dropped any.
    pub fn dropped(&self) -> Option<String> {
        let records = self.status.as_ref()?.records_dropped;
        (records > 0).then(|| format!("{} dropped", counted(records, "record")))
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.frames(kind).next().is_some()
    }

    /// In the order of the file.
    pub fn frames(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Frame> {
        self.trace.frames().iter().filter(move |it| it.kind == kind)
    }

    /// Those that can hold a record of `window`, which is on the common time base, by their start.
    pub fn frames_in(&self, kind: Kind, window: Window) -> Vec<&Frame> {
        let window = self.own(window);
        let mut frames: Vec<_> = self.frames(kind).filter(|it| window.touches(it)).collect();
        frames.sort_by_key(|frame| frame.start_ns);
        frames
    }

    /// `None` for a damaged chunk, which is added to the losses.
    pub fn read<C: Chunk>(&self, frame: &Frame) -> Option<C> {
        self.account(frame, self.trace.read(frame))
    }

    /// Reads every chunk of a kind, in parallel.
    pub fn read_all<C: Chunk + Send>(&self) -> impl ParallelIterator<Item = C> {
        let frames: Vec<&Frame> = self.frames(C::KIND).collect();
        frames.into_par_iter().filter_map(|frame| self.read(frame))
    }

    /// Decodes a chunk of any kind, only to find damage.
    pub fn verify(&self, frame: &Frame) {
        self.account(frame, self.trace.verify(frame));
    }

    /// Takes the result of reading a chunk, and adds any damage to the losses.
    pub fn account<T>(&self, frame: &Frame, result: Result<T, Damage>) -> Option<T> {
        (self.on_progress)(frame.packed_bytes.into());
        let lose = |damage: Damage| {
            self.update_losses(|losses| {
                match frame.kind {
                    Kind::CALLS => losses.calls += u128::from(frame.rows),
                    Kind::COMMANDS => losses.commands += u128::from(frame.rows),
                    _ => {}
                }
                losses.damage.push(damage);
            });
        };
        result.map_err(lose).ok()
    }

    fn update_losses<T>(&self, update: impl FnOnce(&mut Losses) -> T) -> T {
        update(&mut self.losses.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Ask after reading, which can find more.
    pub fn losses(&self) -> Losses {
        let mut losses = self.update_losses(|losses| losses.clone());
        losses.damage.sort_by_key(|damage| damage.offset);
        losses.damage.dedup_by_key(|damage| damage.offset);
        losses
    }

    /// The length of the run so far, on the trace's own clock.
    pub fn wall_ns(&self) -> Option<u64> {
        let records = self.frames(Kind::CALLS).chain(self.frames(Kind::COMMANDS));
        let ends = records.map(|frame| frame.end_ns.min(gprec_format::MAX_TIME_NS));
        ends.chain(self.status.as_ref().map(|it| it.time_ns)).max()
    }

    /// A sentence on what the file has lost, if anything.
    pub fn warning(&self) -> Option<String> {
        Some(format!("{}: {}", self.name(), self.losses().describe()?))
    }

    /// That, and what the recording missed: for outputs that have no place for health.
    pub fn gaps(&self) -> Vec<String> {
        // `Inputs::warnings` has the doubt about the job already.
        let is_loss =
            |anomaly: &&Anomaly| anomaly.loss && Some(*anomaly) != self.source.doubt.as_ref();
        let losses = self
            .anomalies()
            .filter(is_loss)
            .map(|anomaly| anomaly.message.clone());
        let missed = self.dropped().into_iter().chain(losses);
        let missed = missed.map(|gap| format!("{}: {gap}", self.name()));
        self.warning().into_iter().chain(missed).collect()
    }
}

impl Losses {
    pub fn describe(&self) -> Option<String> {
        let faults = [
            self.describe_damage(),
            self.describe_records(),
            self.describe_cut(),
        ];
        let faults: Vec<String> = faults.into_iter().flatten().collect();
        (!faults.is_empty()).then(|| faults.join("; "))
    }

    pub fn describe_damage(&self) -> Option<String> {
        let first = self.damage.first()?;
        Some(match self.damage.len() {
            1 => format!("the file is damaged: {first}"),
            places => format!("the file is damaged in {places} places; in the first, {first}"),
        })
    }

    pub fn describe_records(&self) -> Option<String> {
        let calls = counted(self.calls, "call");
        let commands = counted(self.commands, "command");
        (self.calls + self.commands > 0).then(|| format!("{calls} and {commands} are lost"))
    }

    pub fn describe_cut(&self) -> Option<String> {
        self.cut.then(|| {
            "the trace is unfinished: it was cut short or gprec was killed, so its end is missing"
                .into()
        })
    }
}
