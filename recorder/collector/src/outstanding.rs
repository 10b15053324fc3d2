//! A map for commands that have been launched and have not ended.
//!
//! A thread numbers its commands in order, and they mostly end in that order. So they wait in a
//! queue for each thread, which costs a fraction of a hash table's cache misses. Only those that
//! break the order, such as one that hangs, go into a table.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// An id's bits from here up say which ring it comes from.
const STREAM_SHIFT: u32 = 48;

/// A queue may hold this many ended commands, and one more for each that has not ended.
const SLACK: usize = 256;

pub(crate) struct Outstanding<T> {
    streams: FxHashMap<u64, Stream<T>>,
    stragglers: FxHashMap<u64, T>,
}

struct Stream<T> {
    first_id: u64,
    slots: VecDeque<Option<T>>,
    filled: usize,
}

impl<T> Default for Outstanding<T> {
    fn default() -> Self {
        Self {
            streams: FxHashMap::default(),
            stragglers: FxHashMap::default(),
        }
    }
}

impl<T> Stream<T> {
    fn index(&self, id: u64) -> usize {
        id.wrapping_sub(self.first_id) as usize
    }

    /// Drops the first slot. A command in it becomes a straggler.
    fn advance(&mut self, stragglers: &mut FxHashMap<u64, T>) {
        if let Some(Some(value)) = self.slots.pop_front() {
            self.filled -= 1;
            stragglers.insert(self.first_id, value);
        }
        self.first_id = self.first_id.wrapping_add(1);
    }
}

impl<T> Outstanding<T> {
    #[inline]
    pub(crate) fn insert(&mut self, id: u64, value: T) {
        let new = || Stream {
            first_id: id,
            slots: VecDeque::new(),
            filled: 0,
        };
        let stream = self.streams.entry(id >> STREAM_SHIFT).or_insert_with(new);
        if stream.index(id) != stream.slots.len() {
            while !stream.slots.is_empty() {
                stream.advance(&mut self.stragglers);
            }
            stream.first_id = id;
        }
        stream.slots.push_back(Some(value));
        stream.filled += 1;
    }

    #[inline]
    pub(crate) fn get(&self, id: u64) -> Option<&T> {
        let stream = self.streams.get(&(id >> STREAM_SHIFT))?;
        match stream.slots.get(stream.index(id)) {
            Some(slot) => slot.as_ref(),
            None => self.stragglers.get(&id),
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: u64) -> Option<T> {
        let stream = self.streams.get_mut(&(id >> STREAM_SHIFT))?;
        let index = stream.index(id);
        let Some(slot) = stream.slots.get_mut(index) else {
            return self.stragglers.remove(&id);
        };
        let value = slot.take()?;
        stream.filled -= 1;
        while stream.slots.front().is_some_and(Option::is_none)
            || stream.slots.len() > 2 * stream.filled + SLACK
        {
            stream.advance(&mut self.stragglers);
        }
        Some(value)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        let queued = self
            .streams
            .values()
            .flat_map(|stream| stream.slots.iter().flatten());
        queued.chain(self.stragglers.values())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_holds_what_a_set_holds_in_bounded_room() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut map, mut model) = (Outstanding::default(), BTreeSet::new());
        let mut next = [0, 1 << STREAM_SHIFT];
        for _ in 0..50_000 {
            let next = &mut next[random.usize(..2)];
            *next += if random.u32(..5000) == 0 { 3 } else { 1 };
            map.insert(*next, *next);
            model.insert(*next);
            for id in [0, 1, 40, 2000].map(|most| next.saturating_sub(random.u64(0..=most))) {
                // A few commands hang.
                if id % 1000 != 0 {
                    assert_eq!(map.get(id), model.get(&id));
                    assert_eq!(map.remove(id), model.take(&id));
                }
            }
        }
        assert_eq!(map.values().copied().collect::<BTreeSet<u64>>(), model);
        assert!(
            map.streams
                .values()
                .all(|stream| stream.slots.len() < 2 * SLACK)
        );
    }
}
