//! One open trace: its catalog, its last status, and an account of what could not be read.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use gprec_format::tables::WATCHED;
use gprec_format::{Anomaly, Catalog, Chunk, Damage, Frame, Kind, MAX_TIME_NS, Status, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::recorded::Captures;
use super::{Directory, KindNames, Losses, Source};
use crate::base::units::counted;
use crate::base::{Window, lock};

pub struct Input<'a> {
    pub trace: Arc<Trace>,
    pub source: &'a Source,
    pub directory: Directory,
    /// The last status that can be read, without the commands that may have ended since.
    pub status: Option<Status>,
    /// Under `gprec --watch`, when commands were timed. Recording itself was always on.
    pub timed_windows: Option<Vec<gprec_format::Window>>,
    on_progress: fn(u64),
    /// The calls and the commands that the status counts, and that no frame does.
    unframed: [u128; 2],
    /// The offsets of the chunks of ranks that were not asked for.
    hidden: FxHashSet<u64>,
    ledger: Mutex<Ledger>,
    pub(super) captures: OnceLock<Captures>,
}

/// What reading has found so far. A chunk counts once, however many analyses read it.
#[derive(Default)]
struct Ledger {
    /// The offsets of the chunks that have been read, whole or not.
    read: FxHashSet<u64>,
    damaged: Vec<(Frame, Damage)>,
}

/// Whether a chunk has times of its own. A table with no time in it applies to the whole run.
fn has_times(frame: &Frame) -> bool {
    !frame.kind.is_table() || (frame.start_ns, frame.end_ns) != (0, MAX_TIME_NS)
}

/// Returns the time of a trace's last event, on its own clock.
pub(super) fn end_ns(trace: &Trace) -> Option<u64> {
    let timed =
        (trace.frames().iter()).filter(|frame| frame.kind.holds_events() && has_times(frame));
    timed.map(|frame| frame.end_ns).max()
}

impl<'a> Input<'a> {
    pub(super) fn new(trace: Arc<Trace>, source: &'a Source, on_progress: fn(u64)) -> Self {
        let mut input = Self {
            trace,
            source,
            directory: Directory::default(),
            status: None,
            timed_windows: None,
            on_progress,
            unframed: [0; 2],
            hidden: FxHashSet::default(),
            ledger: Mutex::default(),
            captures: OnceLock::new(),
        };
        let mut directory = Directory::default();
        let catalogs = input.frames(Kind::CATALOG);
        let catalogs = catalogs.filter_map(|frame| input.read::<Catalog>(frame));
        catalogs.for_each(|catalog| directory.update(catalog));
        directory.mask_command_lines();
        input.directory = directory;
        (input.status, input.unframed) = input
            .last_status()
            .map_or((None, [0; 2]), |(status, unframed)| {
                (Some(status), unframed)
            });
        if input.property(WATCHED).is_some() {
            let windows = (input.status.as_mut()).and_then(|status| status.windows.take());
            input.timed_windows = Some(windows.unwrap_or_default());
        }
        if let Some(status) = &mut input.status {
            status.anomalies.extend(source.doubt.clone());
        }
        if let Some(ranks) = &source.ranks {
            input.hidden = input.drop_other_ranks(ranks);
        }
        input
    }

    fn last_status(&self) -> Option<(Status, [u128; 2])> {
        let (offset, mut status) = (self.frames(Kind::STATUS).rev())
            .find_map(|frame| Some((frame.offset, self.read::<Status>(frame)?)))?;
        if self
            .frames(Kind::COMMANDS)
            .any(|frame| frame.offset > offset)
        {
            status.commands_in_flight.retain(|entry| entry.written);
        }
        let missing = |kind, written: u64| {
            let before = self.frames(kind).filter(|frame| frame.offset < offset);
            u128::from(written.saturating_sub(before.map(|frame| u64::from(frame.rows)).sum()))
        };
        let calls = missing(Kind::CALLS, status.calls_written);
        let commands = missing(Kind::COMMANDS, status.commands_written);
        Some((status, [calls, commands]))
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

    /// Returns the frames of one kind, in the order of the file.
    pub fn frames(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Frame> {
        self.trace
            .frames()
            .iter()
            .filter(move |frame| frame.kind == kind && !self.hidden.contains(&frame.offset))
    }

    /// Returns the frames that can hold a record of `window`, which is on the common time base, by
    /// start.
    pub fn frames_in(&self, kind: Kind, window: Window) -> Vec<&Frame> {
        let window = self.own(window);
        let mut frames: Vec<_> = self
            .frames(kind)
            .filter(|frame| window.touches(frame) || !has_times(frame))
            .collect();
        frames.sort_by_key(|frame| frame.start_ns);
        frames
    }

    /// Decodes a chunk. For a damaged one it returns `None`, and adds the chunk to the losses.
    pub fn read<C: Chunk>(&self, frame: &Frame) -> Option<C> {
        self.account(frame, self.trace.read(frame))
    }

    /// Reads every chunk of a kind, in parallel.
    pub fn read_all<C: Chunk + Send>(&self) -> impl ParallelIterator<Item = C> {
        let frames: Vec<&Frame> = self.frames(C::KIND).collect();
        frames.into_par_iter().filter_map(|frame| self.read(frame))
    }

    /// Decodes the chosen chunks that nothing has read yet, only to find damage.
    pub fn verify(&self, is_chosen: impl Fn(&Frame) -> bool) {
        let ledger = lock(&self.ledger);
        let unread = self
            .trace
            .frames()
            .iter()
            .filter(|frame| !ledger.read.contains(&frame.offset));
        let unread: Vec<&Frame> = unread.filter(|frame| is_chosen(frame)).collect();
        drop(ledger);
        (unread.into_par_iter())
            .for_each(|frame| _ = self.account(frame, self.trace.verify(frame)));
    }

    /// Makes sure that the losses cover every event of `window`, in any kind of chunk.
    pub fn verify_events(&self, window: Window) {
        let window = self.own(window);
        self.verify(|frame| frame.kind.holds_events() && window.touches(frame));
    }

    /// Takes the result of reading a chunk, and adds any damage to the losses.
    pub fn account<T>(&self, frame: &Frame, result: Result<T, Damage>) -> Option<T> {
        (self.on_progress)(frame.packed_bytes.into());
        let mut ledger = lock(&self.ledger);
        let is_new = ledger.read.insert(frame.offset);
        result
            .map_err(|damage| ledger.damaged.extend(is_new.then_some((*frame, damage))))
            .ok()
    }

    /// Ask for this after reading, which can find more.
    pub fn losses(&self) -> Losses {
        let [calls, commands] = self.unframed;
        let mut losses = Losses {
            damage: self.trace.damage().to_vec(),
            calls,
            commands,
            rows: BTreeMap::new(),
            cut: !self.trace.is_closed() && !self.trace.is_live(),
        };
        let names = LazyCell::new(|| KindNames::of(&self.trace));
        for (frame, damage) in &lock(&self.ledger).damaged {
            losses.damage.push(damage.clone());
            *match frame.kind {
                _ if frame.rows == 0 => continue,
                Kind::CALLS => &mut losses.calls,
                Kind::COMMANDS => &mut losses.commands,
                kind => losses.rows.entry(names.get(kind)).or_default(),
            } += u128::from(frame.rows);
        }
        losses.damage.sort_by_key(|damage| damage.offset);
        losses.damage.dedup_by_key(|damage| damage.offset);
        losses
    }

    /// Returns the length of the run so far, on the trace's own clock.
    pub fn wall_ns(&self) -> Option<u64> {
        end_ns(&self.trace)
    }

    /// Returns a sentence on what the file has lost, if anything.
    pub fn warning(&self) -> Option<String> {
        Some(format!("{}: {}", self.name(), self.losses().describe()?))
    }

    /// Says what the file has lost and the recording missed, for outputs that have no place for
    /// health.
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
