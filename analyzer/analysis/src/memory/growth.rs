//! Decides from the floors of a run's parts whether its memory is still growing, and since when.
//!
//! A leak raises the floor for good, again and again, up to the end. A cache stops doing so, a pool
//! does it only now and then, and memory that each epoch frees gets no higher than it was before.

use std::ops::RangeInclusive;

/// The floor must have risen so often.
const MIN_RISES: usize = 3;

/// A growth through this share of the parts need not pass what was held for a while before it.
const NEARLY_ALL: f64 = 0.7;

/// Returns the parts through which the memory grew, and by how much. `old_frees` has what each part
/// freed of the memory of start-up. Doing that once lowers the floor, but ends no leak.
pub(super) fn measure(floors: &[u64], old_frees: &[u64]) -> Option<(RangeInclusive<usize>, u64)> {
    // What the first part frees lowers all floors alike.
    let frees = (0..floors.len()).zip(old_frees).skip(1);
    let (freed_in, &freed) = frees.max_by_key(|part| part.1)?;
    let mut restored = floors.to_vec();
    for floor in &mut restored[freed_in..] {
        *floor = floor.saturating_add(freed);
    }
    [floors, &restored].into_iter().find_map(|floors| {
        let parts = find(floors)?;
        let bytes = floors[*parts.end()] - floors[*parts.start()];
        Some((parts, bytes))
    })
}

/// Returns the first and the last part in which a growth that still lasts raised the floor. The
/// last one's floor is the higher.
fn find(floors: &[u64]) -> Option<RangeInclusive<usize>> {
    let (parts, quarter) = (floors.len(), floors.len() / 4);
    let kept = |part: usize| floors[part..].iter().min();
    let rises = Vec::from_iter((1..parts).filter(|&part| kept(part) > kept(part - 1)));
    let rises = (rises.chunk_by(|one, next| next - one <= quarter + 1)).next_back()?;
    let pause = rises.windows(2).map(|two| two[1] - two[0]).max()?;
    let (first, last) = (rises[0], rises[rises.len() - 1]);
    let length = last - first + pause;
    let is_new = floors[..first].iter().max() < kept(rises[1]);
    let grows = rises.len() >= MIN_RISES
        && parts - 1 - last <= pause
        && (is_new || length as f64 >= NEARLY_ALL * parts as f64);
    // A part may also hold something for a while, which would distort the rate.
    let plain = |rise: usize| (rise..parts).find(|&part| Some(&floors[part]) == kept(rise));
    grows.then_some(plain(first)?..=plain(last)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_floor_that_still_rises_is_growth() {
        let of = |floor: fn(u64) -> u64| find(&Vec::from_iter((0..16).map(floor)));
        assert_eq!(of(|part| part), Some(1..=15));
        assert_eq!(of(|part| part / 4), Some(4..=12), "now and then");
        assert_eq!(of(|part| part.saturating_sub(8)), Some(9..=15), "late");
        // An evaluation holds much more, in one part.
        assert_eq!(of(|part| part + 1000 * u64::from(part == 0)), Some(2..=15));
        assert_eq!(of(|part| part + 1000 * u64::from(part == 1)), Some(2..=15));
        assert_eq!(of(|part| part + 1000 * u64::from(part == 8)), Some(1..=15));
        assert_eq!(of(|part| part.min(10)), None, "a cache");
        assert_eq!(of(|part| part % 8), None, "each epoch frees it");
        assert_eq!(of(|part| part / 7), None, "twice");
        assert_eq!(of(|part| part.saturating_sub(12)), Some(13..=15), "later");
        assert_eq!(of(|part| part.saturating_sub(13)), None, "only at the end");
        assert_eq!(find(&[1, 2, 3, 4]), Some(1..=3));
    }
}
