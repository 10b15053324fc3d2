//! Keeps other threads' launches and flushes out while a launch is measured.
//!
//! It is a reader-writer lock whose turns outlast a function: one starts in the callback before a
//! launch, and ends in the one after it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Turns that are under way in company.
    others: usize,
    /// A turn alone is under way, or waits for those.
    is_taken: bool,
    is_removed: bool,
}

pub(super) struct Turn<'a> {
    gate: &'a Gate,
    is_alone: bool,
}

impl Gate {
    pub(super) fn enter(&self, is_alone: bool) -> Turn<'_> {
        let mut state = self.wait(self.state(), |state| state.is_taken);
        if is_alone {
            state.is_taken = true;
            drop(self.wait(state, |state| state.others != 0));
        } else {
            state.others += 1;
        }
        self.resume(is_alone)
    }

    /// Takes up a turn that was kept.
    pub(super) fn resume(&self, is_alone: bool) -> Turn<'_> {
        Turn {
            gate: self,
            is_alone,
        }
    }

    /// Lets everyone through for good: kept turns may never be taken up from here on.
    pub(super) fn remove(&self) {
        self.state().is_removed = true;
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        is_barred: fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        let waited = self
            .changed
            .wait_while(state, |state| is_barred(state) && !state.is_removed);
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    pub(super) fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.gate.state();
        if self.is_alone {
            state.is_taken = false;
        } else {
            state.others = state.others.saturating_sub(1);
        }
        if self.is_alone || state.is_taken {
            self.gate.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn a_measured_launch_has_no_company() {
        let (gate, launching) = (Gate::default(), AtomicUsize::new(0));
        let launch = |is_alone| {
            gate.enter(is_alone).keep();
            let _turn = gate.resume(is_alone);
            let before = launching.fetch_add(1, SeqCst);
            std::thread::yield_now();
            let after = launching.fetch_sub(1, SeqCst);
            assert!(!is_alone || (before, after) == (0, 1));
        };
        std::thread::scope(|scope| {
            for period in 2..6 {
                scope.spawn(move || (0..300).for_each(|index| launch(index % period == 0)));
            }
        });
    }

    #[test]
    fn a_turn_that_never_ends_holds_nobody_up_once_the_gate_is_removed() {
        let gate = Gate::default();
        gate.enter(true).keep();
        std::thread::scope(|scope| {
            let waiters = [false, true].map(|is_alone| (is_alone, &gate));
            let waiters =
                waiters.map(|(is_alone, gate)| scope.spawn(move || gate.enter(is_alone).is_alone));
            gate.remove();
            assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [false, true]);
        });
    }
}
