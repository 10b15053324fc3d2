//! The functions with which a program makes marks and ranges.
//!
//! # Safety
//! Those that are `unsafe` take the program's arguments to the NVTX function that they stand for.
//! `FORM` says in which form that function gets its text.

use std::cell::Cell;

use gprec_ring::Edge;

use super::nccl;
use super::payloads::{self, Payload};
use super::text::{self, Attributes, Domain, IN_ATTRIBUTES};
use crate::services::ranges::{self, record};
use crate::sys::words::array;

/// What a pop returns if the thread has no range open in the domain.
const NOTHING_TO_POP: i32 = -1;
/// `NVTX_NO_PUSH_POP_TRACKING`, which says that a range's depth is not known.
const DEPTH_NOT_KNOWN: i32 = -2;

/// A thread's depth is followed in this many domains at once. Its ranges are recorded in all.
const TRACKED_DOMAINS: usize = 16;

thread_local! {
    /// The key of a domain, and how many ranges this thread has pushed in it and not yet popped.
    /// An entry with a depth of 0 is free.
    static DEPTHS: [Cell<(u64, i32)>; TRACKED_DOMAINS] =
        const { [const { Cell::new((0, 0)) }; TRACKED_DOMAINS] };
}

/// Adds to this thread's depth in a domain, and returns the depth before.
fn change_depth(domain: Domain, change: i32) -> Option<i32> {
    DEPTHS.with(|entries| {
        let of_domain = entries.iter().find(|entry| entry.get().0 == domain.key());
        let entry = of_domain.or_else(|| entries.iter().find(|entry| entry.get().1 == 0))?;
        let (_, depth) = entry.get();
        entry.set((domain.key(), depth.saturating_add(change).max(0)));
        Some(depth)
    })
}

fn full_name(domain: Domain, message: String) -> String {
    ranges::full_name(domain.0.map(String::as_str), message)
}

fn record_mark(domain: Domain, message: impl FnOnce() -> String) {
    record(|| Edge::Mark {
        name: full_name(domain, message()),
    });
}

fn record_start(domain: Domain, message: impl FnOnce() -> String) -> u64 {
    let id = ranges::new_id();
    record(|| Edge::Start {
        id,
        name: full_name(domain, message()),
    });
    id
}

/// Returns the new range's depth in its domain, from 0.
fn record_push(domain: Domain, message: impl FnOnce() -> String) -> i32 {
    record(|| Edge::Push {
        domain: domain.key(),
        name: full_name(domain, message()),
    });
    change_depth(domain, 1).unwrap_or(DEPTH_NOT_KNOWN)
}

/// Declares the three functions that begin an event of one kind: in the default domain, in any
/// domain, and with payloads in place of a text.
macro_rules! beginnings {
    ($($plain:ident, $in_domain:ident, $with_payloads:ident = $record:ident -> $result:ty;)*) => {$(
        pub(super) unsafe extern "C" fn $plain<const FORM: u32>(text: usize) -> $result {
            // SAFETY: the caller vouches for the text.
            unsafe { $in_domain::<FORM>(Domain::default(), text) }
        }

        pub(super) unsafe extern "C" fn $in_domain<const FORM: u32>(
            domain: Domain,
            text: usize,
        ) -> $result {
            // SAFETY: the caller vouches for the text.
            $record(domain, || unsafe { text::read(domain, FORM, text) })
        }

        pub(super) unsafe extern "C" fn $with_payloads(
            domain: Domain,
            first: *const Payload,
            count: usize,
        ) -> $result {
            // SAFETY: the caller vouches for the payloads.
            $record(domain, || unsafe { payloads::message(domain, array(first as usize, count)) })
        }
    )*};
}

beginnings! {
    mark, mark_in, mark_with_payloads = record_mark -> ();
    start, start_in, start_with_payloads = record_start -> u64;
    push, push_in, push_with_payloads = record_push -> i32;
}

/// `nvtxDomainRangePushEx`, with which NCCL begins each of its functions.
pub(super) unsafe extern "C" fn push_with_attributes(domain: Domain, attributes: usize) -> i32 {
    // SAFETY: the caller vouches for the attributes.
    unsafe {
        let depth = push_in::<IN_ATTRIBUTES>(domain, attributes);
        nccl::follow(domain, || {
            Attributes::at(attributes).map_or(&[], Attributes::payloads)
        });
        depth
    }
}

pub(super) extern "C" fn end(id: u64) {
    record(|| Edge::End { id });
}

pub(super) extern "C" fn end_in(_: Domain, id: u64) {
    end(id);
}

pub(super) extern "C" fn end_with_payloads(_: Domain, id: u64, _: *const Payload, _: usize) {
    end(id);
}

pub(super) extern "C" fn pop() -> i32 {
    pop_in(Domain::default())
}

/// Returns the depth of the range that it ends.
pub(super) extern "C" fn pop_in(domain: Domain) -> i32 {
    record(|| Edge::Pop {
        domain: domain.key(),
    });
    match change_depth(domain, -1) {
        Some(0) => NOTHING_TO_POP,
        Some(depth) => depth - 1,
        None => DEPTH_NOT_KNOWN,
    }
}

pub(super) unsafe extern "C" fn pop_with_payloads(
    domain: Domain,
    first: *const Payload,
    count: usize,
) -> i32 {
    // SAFETY: the caller vouches for the payloads.
    unsafe { nccl::follow(domain, || array(first as usize, count)) };
    pop_in(domain)
}
