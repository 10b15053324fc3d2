//! Our records of the application's objects, by handle, for as long as it holds them.
//!
//! We count its references ourselves. A reference of ours would show in the object's count, and
//! that count includes the driver's own references.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::core::cold::Cold;

pub(super) struct Registry<T>(Cold<BTreeMap<usize, (u64, Arc<T>)>>);

// Dropping an entry calls the driver, so each method drops its entry after it has left the lock.
impl<T> Registry<T> {
    pub(super) const fn new() -> Self {
        Self(Cold::new(BTreeMap::new()))
    }

    pub(super) fn insert(&self, handle: usize, value: T) {
        let entry = (1, Arc::new(value));
        drop(self.0.with(|entries| entries.insert(handle, entry)));
    }

    pub(super) fn get(&self, handle: usize) -> Option<Arc<T>> {
        self.0.with(|entries| Some(entries.get(&handle)?.1.clone()))
    }

    pub(super) fn retain(&self, handle: usize) -> Option<Arc<T>> {
        self.0.with(|entries| {
            let (references, value) = entries.get_mut(&handle)?;
            *references += 1;
            Some(value.clone())
        })
    }

    pub(super) fn release(&self, handle: usize) {
        drop(self.0.with(|entries| {
            let (references, _) = entries.get_mut(&handle)?;
            *references -= 1;
            (*references == 0).then(|| entries.remove(&handle))
        }));
    }
}
