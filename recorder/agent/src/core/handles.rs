//! What we know of a driver's objects, by handle. A look-up takes no lock and writes nothing.
//!
//! Entries are never removed. When the driver reuses a handle, the call that creates the new
//! object overwrites the entry, so a map is as large as the driver's heap has been.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use crate::core::cold::Cold;

pub(crate) struct HandleMap {
    table: AtomicPtr<Table>,
    /// The number of entries, and every table so far. An outgrown one is never freed, as a reader
    /// may still be in it; listed here, it is no leak to a sanitizer. Together they are smaller
    /// than the current table.
    written: Cold<(usize, Vec<&'static Table>)>,
}

/// Open addressing, at most half full. Handle 0 marks a free slot.
struct Table(Box<[(AtomicUsize, AtomicU64)]>);

impl Table {
    fn new(slots: usize) -> Self {
        Self((0..slots).map(|_| Default::default()).collect())
    }

    /// The handle's slot and true, or the free slot where it belongs and false.
    #[inline]
    fn find(&self, handle: usize) -> (&(AtomicUsize, AtomicU64), bool) {
        let mut index = handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        loop {
            let slot = &self.0[index & (self.0.len() - 1)];
            match slot.0.load(Acquire) {
                0 => return (slot, false),
                key if key == handle => return (slot, true),
                _ => index += 1,
            }
        }
    }

    /// Returns whether the handle is new.
    fn set(&self, handle: usize, value: u64) -> bool {
        let (slot, found) = self.find(handle);
        slot.1.store(value, Release);
        slot.0.store(handle, Release);
        !found
    }
}

impl HandleMap {
    pub(crate) const fn new() -> Self {
        Self {
            table: AtomicPtr::new(ptr::null_mut()),
            written: Cold::new((0, Vec::new())),
        }
    }

    #[inline]
    fn table(&self) -> Option<&'static Table> {
        // SAFETY: the pointer is null or a table that `insert` leaked.
        unsafe { self.table.load(Acquire).as_ref() }
    }

    #[inline]
    pub(crate) fn get(&self, handle: usize) -> Option<u64> {
        let (slot, found) = self.table()?.find(handle);
        found.then(|| slot.1.load(Acquire))
    }

    pub(crate) fn insert(&self, handle: usize, value: u64) {
        if handle == 0 {
            return;
        }
        self.written.with(|(entries, tables)| {
            let roomy = self.table().filter(|table| *entries * 2 < table.0.len());
            let table = roomy.unwrap_or_else(|| {
                let grown = self.grow();
                tables.push(grown);
                grown
            });
            *entries += usize::from(table.set(handle, value));
        });
    }

    /// Sets every value to 0.
    pub(crate) fn clear(&self) {
        self.written.with(|_| {
            let slots = self.table().map_or(&[][..], |table| &table.0);
            slots.iter().for_each(|(_, value)| value.store(0, Release));
        });
    }

    fn grow(&self) -> &'static Table {
        let old = self.table().map_or(&[][..], |table| &table.0);
        let new = Box::leak(Box::new(Table::new((old.len() * 2).max(64))));
        for (handle, value) in old.iter().filter(|slot| slot.0.load(Relaxed) != 0) {
            new.set(handle.load(Relaxed), value.load(Relaxed));
        }
        self.table.store(new, Release);
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_always_finds_an_entry_while_the_map_grows() {
        let map = HandleMap::new();
        map.insert(8, 1);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (2..5000).for_each(|n| map.insert(n * 8, n as u64)));
            while !writer.is_finished() {
                assert_eq!(map.get(8), Some(1));
            }
        });
        assert!((1..5000).all(|n| map.get(n * 8) == Some(n as u64)));
        assert_eq!((map.get(0), map.get(4)), (None, None));
    }

    #[test]
    fn a_reused_handle_takes_its_new_value() {
        let map = HandleMap::new();
        map.insert(16, 1);
        map.insert(16, 2);
        assert_eq!(map.get(16), Some(2));
    }
}
