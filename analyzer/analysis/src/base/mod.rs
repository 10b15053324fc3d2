//! What every layer uses: names, units, histograms, and the selection of a part of a trace.

mod autograd;
mod communication;
mod curve;
mod faults;
mod histogram;
mod homes;
mod marks;
mod names;
mod roles;
mod selection;
mod short_names;
mod signature;
mod text;
pub mod units;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use autograd::{is_autograd_range, is_autograd_thread};
pub(crate) use communication::is_point_to_point;
pub use curve::Curve;
pub(crate) use faults::{is_fault, reports_a_fault};
pub use histogram::{Bin, Distribution};
pub(crate) use histogram::{Histogram, Line};
pub use homes::without_user_names;
pub use marks::{MARKS, mark_names};
pub use names::{Name, Names};
pub use roles::{Role, Roles};
pub use selection::{Selection, Window};
pub use short_names::ShortNames;
pub use text::{ellipsize, is_unprintable, printable};

/// Locks a mutex, even one whose last holder panicked. That panic is reported by its own thread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Of an even number of values, this returns the greater of the two in the middle.
pub(crate) fn median<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    let middle = values.len() / 2;
    values.into_iter().nth(middle)
}
