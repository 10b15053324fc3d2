//! The functions with which a program makes tasks, regions, frames, events and markers.

use std::collections::BTreeMap;
use std::ffi::c_int;

use gprec_ring::Edge;

use super::names::{self, Domain, Text};
use crate::core::cold::Cold;
use crate::core::guard::guard;
use crate::services::ranges::{self, full_name, record};

/// With more open than this, a program is taken never to end them.
const MAX_OPEN: usize = 1 << 18;

/// `__itt_id`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id([u64; 3]);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Instance {
    Task(Id),
    Frame(Id),
}

/// The ranges that any thread may end, by their domains. A program uses its ids again, and the
/// collector needs ones that never repeat.
static OPEN: Cold<BTreeMap<(u64, Instance), u64>> = Cold::new(BTreeMap::new());

fn name(domain: &str, text: Option<&Text>) -> String {
    full_name(Some(domain), text.map(Text::get).unwrap_or_default().into())
}

fn push(domain: &Domain, name: impl FnOnce(&str) -> String) {
    if let Some(domain_name) = domain.recorded_name() {
        record(|| Edge::Push {
            domain: domain.key(),
            name: name(&domain_name),
        });
    }
}

/// A second beginning of an instance that is open does nothing.
fn start(domain: &Domain, instance: Instance, name: impl FnOnce(&str) -> String) {
    let Some(domain_name) = domain.recorded_name() else {
        return;
    };
    let id = ranges::new_id();
    let is_new = |open: &mut BTreeMap<_, _>| {
        if open.len() == MAX_OPEN {
            open.clear();
        }
        *open.entry((domain.key(), instance)).or_insert(id) == id
    };
    if guard(|| OPEN.with(is_new)) == Some(true) {
        let name = || name(&domain_name);
        record(|| Edge::Start { id, name: name() });
    }
}

fn end(domain: &Domain, instance: Instance) {
    if let Some(Some(id)) = guard(|| OPEN.with(|open| open.remove(&(domain.key(), instance)))) {
        record(|| Edge::End { id });
    }
}

pub(super) extern "C" fn begin_task(domain: &Domain, _: Id, _parent: Id, text: Option<&Text>) {
    push(domain, |domain| name(domain, text));
}

pub(super) extern "C" fn begin_task_of_function(domain: &Domain, _: Id, _: Id, function: usize) {
    push(domain, |domain| {
        full_name(Some(domain), format!("{function:#x}"))
    });
}

pub(super) extern "C" fn end_task(domain: &Domain) {
    record(|| Edge::Pop {
        domain: domain.key(),
    });
}

pub(super) extern "C" fn begin_overlapped(domain: &Domain, id: Id, _: Id, text: Option<&Text>) {
    start(domain, Instance::Task(id), |domain| name(domain, text));
}

pub(super) extern "C" fn end_overlapped(domain: &Domain, id: Id) {
    end(domain, Instance::Task(id));
}

/// A frame has no name but its domain's.
pub(super) extern "C" fn begin_frame(domain: &Domain, id: Option<&Id>) {
    let frame = Instance::Frame(id.copied().unwrap_or_default());
    start(domain, frame, |domain| full_name(None, domain.into()));
}

pub(super) extern "C" fn end_frame(domain: &Domain, id: Option<&Id>) {
    end(domain, Instance::Frame(id.copied().unwrap_or_default()));
}

pub(super) extern "C" fn mark(domain: &Domain, _: Id, text: Option<&Text>, _scope: c_int) {
    if let Some(domain) = domain.recorded_name() {
        record(|| Edge::Mark {
            name: name(&domain, text),
        });
    }
}

/// Events need not nest, so each is a domain of its own. Its number is below every address. A
/// program need not end one, and it then lasts until it starts again.
pub(super) extern "C" fn start_event(event: c_int) -> c_int {
    end_event(event);
    if let Some(name) = names::event_name(event) {
        record(|| Edge::Push {
            domain: event as u64,
            name: full_name(None, name),
        });
    }
    0
}

pub(super) extern "C" fn end_event(event: c_int) -> c_int {
    if event > 0 {
        record(|| Edge::Pop {
            domain: event as u64,
        });
    }
    0
}
