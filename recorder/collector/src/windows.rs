//! When recording is on. A call or command belongs to the window in which its call began.

use gprec_format::{MAX_TIME_NS, Window};

/// Agents start writing this long before a planned window, so that its edge is exact.
const LEAD_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Windows {
    /// In order, some perhaps still to come. `None` if recording is always on.
    planned: Option<Vec<Window>>,
    duration_ns: Option<u64>,
}

impl Windows {
    /// Recording begins after the delay or, if paused and with no delay, at the first toggle.
    /// Each window lasts for the duration at most.
    pub fn new(delay_ns: Option<u64>, duration_ns: Option<u64>, paused: bool) -> Self {
        let mut windows = Self {
            planned: None,
            duration_ns,
        };
        if paused && delay_ns.is_none() {
            windows.planned = Some(Vec::new());
        } else if delay_ns.or(duration_ns).is_some() {
            windows.open(delay_ns.unwrap_or(0));
        }
        windows
    }

    fn open(&mut self, start_ns: u64) {
        let end_ns = self
            .duration_ns
            .map(|length| start_ns.saturating_add(length).min(MAX_TIME_NS));
        self.planned
            .get_or_insert_default()
            .push(Window { start_ns, end_ns });
    }

    #[inline]
    pub(crate) fn is_always_on(&self) -> bool {
        self.planned.is_none()
    }

    #[inline]
    pub(crate) fn contain(&self, time_ns: u64) -> bool {
        self.planned.as_ref().is_none_or(|windows| {
            let latest = windows
                .iter()
                .rev()
                .find(|window| window.start_ns <= time_ns);
            latest.is_some_and(|window| window.end_ns.is_none_or(|end| time_ns < end))
        })
    }

    /// Whether recording is on at any time between these two.
    pub(crate) fn meet(&self, start_ns: u64, end_ns: u64) -> bool {
        let mut windows = self.planned.iter().flatten().rev();
        let latest = windows.find(|window| window.start_ns <= end_ns);
        self.contain(start_ns) || latest.is_some_and(|window| start_ns <= window.start_ns)
    }

    /// Returns the start of the first window that opens after `since_ns`, and by `until_ns`.
    pub(crate) fn opening(&self, since_ns: u64, until_ns: u64) -> Option<u64> {
        let starts = self.planned.iter().flatten().map(|window| window.start_ns);
        let later = starts.rev().take_while(|&start_ns| start_ns > since_ns);
        later.last().filter(|&start_ns| start_ns <= until_ns)
    }

    pub(crate) fn is_open_or_about_to_be(&self, now_ns: u64) -> bool {
        let next = self.planned.as_ref().and_then(|windows| windows.last());
        self.contain(now_ns)
            || next.is_some_and(|next| (now_ns..now_ns + LEAD_NS).contains(&next.start_ns))
    }

    /// Overrides whatever was planned. Returns whether recording is now on.
    pub(crate) fn toggle(&mut self, now_ns: u64) -> bool {
        let was_open = self.contain(now_ns);
        let windows = self.planned.get_or_insert_with(|| {
            vec![Window {
                start_ns: 0,
                end_ns: None,
            }]
        });
        windows.retain(|window| window.start_ns <= now_ns);
        match windows.last_mut() {
            Some(current) if was_open => current.end_ns = Some(now_ns),
            _ => self.open(now_ns),
        }
        !was_open
    }

    /// The windows as far as they have happened.
    pub(crate) fn until(&self, now_ns: u64) -> Option<Vec<Window>> {
        let begun = self
            .planned
            .as_ref()?
            .iter()
            .filter(|window| window.start_ns <= now_ns);
        let so_far = |window: &Window| Window {
            end_ns: window.end_ns.filter(|&end| end <= now_ns),
            ..*window
        };
        Some(begun.map(so_far).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inside(windows: &Windows) -> Vec<u64> {
        (0..10).filter(|&time| windows.contain(time)).collect()
    }

    #[test]
    fn delay_and_duration_make_one_window() {
        assert_eq!(inside(&Windows::new(Some(3), Some(2), false)), [3, 4]);
        assert_eq!(inside(&Windows::new(Some(8), None, false)), [8, 9]);
        assert_eq!(inside(&Windows::new(None, Some(2), false)), [0, 1]);
        assert_eq!(inside(&Windows::new(None, None, false)).len(), 10);
    }

    #[test]
    fn toggles_open_windows_that_the_duration_cuts_short() {
        let mut windows = Windows::new(None, Some(3), true);
        assert_eq!(
            [1, 2, 5].map(|time| windows.toggle(time)),
            [true, false, true]
        );
        assert_eq!(inside(&windows), [1, 5, 6, 7]);
        assert_eq!(
            windows.until(6).unwrap()[1],
            Window {
                start_ns: 5,
                end_ns: None
            }
        );
    }
}
