//! Which keys refer to which allocation, and so when an allocation ends.

use std::collections::BTreeMap;

use gprec_ring::{MemoryKey, Released};

/// An allocation's number. Later ones have greater numbers.
pub(super) type Number = u64;

struct Name {
    allocation: Number,
    references: u64,
    /// When the program got the key.
    tick: u64,
    context: Option<u64>,
}

pub(super) struct Books<T> {
    names: BTreeMap<MemoryKey, Name>,
    /// Each allocation, with the number of its keys.
    live: BTreeMap<Number, (T, u64)>,
    next: Number,
}

impl<T> Books<T> {
    pub(super) fn new() -> Self {
        Self {
            names: BTreeMap::new(),
            live: BTreeMap::new(),
            next: 0,
        }
    }

    pub(super) fn keys(&self) -> usize {
        self.names.len()
    }

    /// Returns the number that the next allocation will get.
    pub(super) fn next_number(&self) -> Number {
        self.next
    }

    /// Returns the live allocations from this number on, in order.
    pub(super) fn since(&self, first: Number) -> impl Iterator<Item = &T> {
        self.live.range(first..).map(|(_, (entry, _))| entry)
    }

    /// Takes a key away. Returns its allocation if that has ended.
    pub(super) fn forget(&mut self, key: MemoryKey) -> Option<(Number, T)> {
        let number = self.names.remove(&key)?.allocation;
        let (_, keys) = self.live.get_mut(&number)?;
        *keys -= 1;
        (*keys == 0).then(|| Some((number, self.live.remove(&number)?.0)))?
    }

    /// The key must be free.
    pub(super) fn allocate(&mut self, key: MemoryKey, tick: u64, context: Option<u64>, entry: T) {
        self.live.insert(self.next, (entry, 0));
        self.name(key, self.next, tick, context);
        self.next += 1;
    }

    fn name(&mut self, key: MemoryKey, allocation: Number, tick: u64, context: Option<u64>) {
        if let Some((_, keys)) = self.live.get_mut(&allocation) {
            *keys += 1;
            let references = 1;
            self.names.insert(
                key,
                Name {
                    allocation,
                    references,
                    tick,
                    context,
                },
            );
        }
    }

    /// Returns the allocation that has ended, if the key was the last of another.
    pub(super) fn share(
        &mut self,
        key: MemoryKey,
        of: MemoryKey,
        tick: u64,
    ) -> Option<(Number, T)> {
        let parent = match of {
            MemoryKey::Mapping(_) => self.names.range(MemoryKey::Mapping(0)..=of).next_back(),
            _ => self.names.get_key_value(&of),
        };
        let parent = parent.map(|(_, name)| name.allocation);
        match self.names.get_mut(&key) {
            Some(name) if Some(name.allocation) == parent => {
                name.references += 1;
                None
            }
            _ => {
                let ended = self.forget(key);
                parent.inspect(|&allocation| self.name(key, allocation, tick, None));
                ended
            }
        }
    }

    /// Applies a release that began at the tick `since`, and returns the allocations that it ends.
    pub(super) fn release(&mut self, what: Released, since: u64) -> Vec<(Number, T)> {
        let older = |(&key, name): (&MemoryKey, &Name)| (name.tick <= since).then_some(key);
        let keys: Vec<MemoryKey> = match what {
            Released::Reference(key) => {
                let name = self.names.get_mut(&key).filter(|name| name.tick <= since);
                let left = name.map(|name| {
                    name.references -= 1;
                    name.references
                });
                Vec::from_iter((left == Some(0)).then_some(key))
            }
            Released::Mappings { start, bytes } => {
                let range =
                    MemoryKey::Mapping(start)..MemoryKey::Mapping(start.saturating_add(bytes));
                self.names.range(range).filter_map(older).collect()
            }
            Released::Context(context) => {
                let own = self
                    .names
                    .iter()
                    .filter(|(_, name)| name.context == Some(context));
                own.filter_map(older).collect()
            }
        };
        keys.into_iter()
            .filter_map(|key| self.forget(key))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use gprec_ring::MemoryKey::{Handle, Mapping, Pointer};

    use super::*;

    #[test]
    fn a_slow_free_spares_the_allocation_that_took_its_address() {
        let mut books = Books::new();
        books.allocate(Pointer(8), 1, None, "old");
        assert_eq!(books.forget(Pointer(8)), Some((0, "old")));
        books.allocate(Pointer(8), 5, None, "new");
        assert_eq!(books.release(Released::Reference(Pointer(8)), 3), []);
        assert_eq!(
            books.release(Released::Reference(Pointer(8)), 6),
            [(1, "new")]
        );
    }

    #[test]
    fn a_handle_that_is_got_back_from_a_mapping_keeps_the_memory() {
        let mut books = Books::new();
        books.allocate(Handle(7), 1, None, "pages");
        books.share(Mapping(100), Handle(7), 2);
        assert_eq!(books.release(Released::Reference(Handle(7)), 3), []);
        books.share(Handle(7), Mapping(130), 4);
        let all = Released::Mappings {
            start: 0,
            bytes: u64::MAX,
        };
        assert_eq!(books.release(all, 5), []);
        assert_eq!(
            books.release(Released::Reference(Handle(7)), 6),
            [(0, "pages")]
        );
        assert_eq!(books.keys(), 0);
    }
}
