//! Moves the cuts of a loop from its anchor to where the program's own turn begins, and decides
//! what at either end is still a turn.

use std::ops::Range;

use super::turns::{Pattern, Sequence};

/// A first or last turn may do much else, if it holds this share of the typical one.
const LEAST_HELD: f64 = 0.5;

/// So many launches are tried as the start of a first turn.
const TRIED_STARTS: usize = 16;

/// Returns where each turn begins, and then where the last ends.
pub(super) fn cuts(sequence: &Sequence, pattern: &Pattern) -> Option<Vec<usize>> {
    let (launches, length) = (sequence.launches, pattern.turn.len());
    let opening = opening(sequence, pattern)?;
    let (token, lead) = (
        launches[opening].token,
        (pattern.turn.end - opening) % length,
    );
    let follows_wait = |at: usize| at == 0 || launches[at - 1].is_waited;
    let opens_after_wait = follows_wait(pattern.turn.end - lead);
    let mut after = 0;
    let cuts = pattern.places.iter().map(|&anchor| {
        let reach = std::mem::replace(&mut after, anchor + 1)..anchor + 1;
        let expected = anchor.saturating_sub(lead).max(reach.start);
        let openings = reach.filter(|&at| launches[at].token == token);
        let misfit = |&at: &usize| {
            let is_far = at.abs_diff(expected) > length / 2;
            (
                is_far,
                opens_after_wait && !follows_wait(at),
                at.abs_diff(expected),
            )
        };
        openings.min_by_key(misfit).unwrap_or(expected)
    });
    let cuts: Vec<usize> = cuts.collect();

    let is_like = |pair: &[usize]| pattern.is_like(sequence, pair[0]..pair[1]);
    let holds = |piece: Range<usize>| pattern.held_by(sequence, piece) >= LEAST_HELD;
    let first = cuts.windows(2).position(is_like)?;
    let mut last = cuts.windows(2).rposition(is_like)? + 1;
    while last + 1 < cuts.len() && holds(cuts[last]..cuts[last + 1]) {
        last += 1;
    }

    // The first turns may lack the anchor, and start-up may have it. So each begins at whichever
    // opening launch makes it most like the others.
    let mut earlier = vec![cuts[first + 1]];
    while let Some(&end) = earlier.last() {
        let near = (end.saturating_sub(2 * length)..end).filter(|&at| launches[at].token == token);
        let mut starts: Vec<usize> = near.collect();
        starts.sort_by_key(|start| (end - start).abs_diff(length));
        starts.truncate(TRIED_STARTS);
        starts.extend(cuts[..cuts.partition_point(|&cut| cut < end)].last());
        let fits = starts.into_iter().rev().filter(|&start| holds(start..end));
        let fits = fits.map(|start| (pattern.likeness_of(sequence, start..end), start));
        match fits.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, start)) => earlier.push(start),
            None => break,
        }
    }
    let later = cuts[first + 2..last + 1].iter().copied();
    let mut cuts: Vec<usize> = earlier.into_iter().rev().chain(later).collect();

    // No anchor follows the last turn. It ends where the launches stop following the pattern.
    let lengths = cuts.windows(2).filter(|pair| is_like(pair));
    let lengths: Vec<usize> = lengths.map(|pair| pair[1] - pair[0]).collect();
    let (shortest, longest) = (*lengths.iter().min()?, *lengths.iter().max()?);
    let start = *cuts.last()?;
    let mut rest = start + 1..launches.len().min(start + longest);
    let end = 1 + rest
        .rfind(|&at| pattern.has_pair(sequence.pair_at(at)))
        .unwrap_or(start);
    if end <= launches.len() && 10 * (end - start) >= 9 * shortest && is_like(&[start, end]) {
        cuts.push(end);
    }
    Some(cuts)
}

/// Returns the launch of the typical turn with which the program's turn most likely begins.
///
/// The loop was entered and left there, unless the recording began or ended in mid-turn. And a turn
/// tends to begin after a wait, after the host's longest pause, and with an upload.
fn opening(sequence: &Sequence, pattern: &Pattern) -> Option<usize> {
    let (launches, turn) = (sequence.launches, pattern.turn.clone());
    let is_like = |pair: &&[usize]| pattern.is_like(sequence, pair[0]..pair[1]);
    let first = pattern.places.windows(2).find(is_like)?[0];
    let last = pattern.places.windows(2).rfind(is_like)?[1];
    let follows = |at: &usize| pattern.has_pair(sequence.pair_at(*at));
    let back = (1..=first).rev().take_while(follows).count();
    let forward = (last + 1..launches.len()).take_while(follows).count();
    let nearest = |token: u32, offset: usize| {
        let same = turn.clone().filter(|&at| launches[at].token == token);
        same.min_by_key(|at| at.abs_diff(turn.start + offset % turn.len()))
    };
    let entered = nearest(launches[first - back].token, turn.len() - back % turn.len());
    let left = nearest(launches[last + forward].token, forward);

    // The launch before the turn's first is taken to be like its last.
    let previous = |at: usize| {
        if at == turn.start {
            turn.end - 1
        } else {
            at - 1
        }
    };
    let pause = |at: usize| launches[previous(at) + 1].time_ns - launches[previous(at)].time_ns;
    let longest = turn.clone().map(pause).max()?.max(1);
    let weight = |at: usize| {
        let signs = [
            (entered == Some(at), 2.0),
            (left == Some(previous(at)), 2.0),
            (launches[previous(at)].is_waited, 1.0),
            (launches[previous(at)].is_download, 0.5),
            (launches[at].is_upload, 0.5),
        ];
        let signs = signs.iter().filter(|sign| sign.0).map(|sign| sign.1);
        signs.sum::<f64>() + pause(at) as f64 / longest as f64
    };
    turn.clone()
        .rev()
        .max_by(|&a, &b| weight(a).total_cmp(&weight(b)))
}
