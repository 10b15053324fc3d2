//! When to sample a thread that begins no call.

use gprec_ring::PythonThread;

/// A thread is sampled once it has been quiet this long, and from then on at intervals of this
/// share of the time that it has been quiet, within these bounds. So a hang adds two rows a second.
const SHORTEST_INTERVAL_NS: u64 = 2_000_000;
const LONGEST_INTERVAL_NS: u64 = 500_000_000;
const INTERVAL_SHARE: u64 = 16;

#[derive(Default)]
pub(super) struct Quiet {
    pub(super) python_thread: Option<PythonThread>,
    /// When the thread last entered or left a call that has a stack.
    since_ns: u64,
    /// The time up to which its samples account for it.
    sampled_ns: u64,
    request: Option<Request>,
}

/// A sample that the sampler has been asked for.
struct Request {
    /// The start of the time that it will stand for.
    start_ns: u64,
    /// When the thread stopped being quiet, if it has.
    end_ns: Option<u64>,
}

impl Quiet {
    #[inline]
    pub(super) fn restart(&mut self, time_ns: u64) {
        (self.since_ns, self.sampled_ns) = (time_ns, time_ns);
        if let Some(request) = &mut self.request {
            request.end_ns.get_or_insert(time_ns);
        }
    }

    pub(super) fn since_ns(&self) -> u64 {
        self.since_ns
    }

    /// No sample stands for time in which recording was off.
    pub(super) fn skip_to(&mut self, time_ns: u64) {
        self.sampled_ns = time_ns;
    }

    pub(super) fn is_due(&self, now_ns: u64) -> bool {
        let interval_ns = (now_ns.saturating_sub(self.since_ns) / INTERVAL_SHARE)
            .clamp(SHORTEST_INTERVAL_NS, LONGEST_INTERVAL_NS);
        self.request.is_none() && now_ns.saturating_sub(self.sampled_ns) >= interval_ns
    }

    /// Accounts for the thread up to this time. Returns how much of it that adds.
    pub(super) fn sample(&mut self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(std::mem::replace(&mut self.sampled_ns, time_ns))
    }

    pub(super) fn request(&mut self) {
        self.request = Some(Request {
            start_ns: self.sampled_ns,
            end_ns: None,
        });
    }

    /// Takes the time of the requested sample. Returns the start of the time that it stands for, or
    /// `None` if the thread had made a call by then.
    pub(super) fn answer(&mut self, time_ns: u64) -> Option<u64> {
        let Request { start_ns, end_ns } = self.request.take()?;
        self.sampled_ns = self.sampled_ns.max(time_ns);
        (end_ns.is_none_or(|end_ns| time_ns < end_ns)).then_some(start_ns.min(time_ns))
    }
}
