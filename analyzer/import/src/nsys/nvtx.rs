//! NVTX's ranges and marks. As in a recording, a range of a domain has that before its name.

use std::borrow::Cow;

use anyhow::Result;
use gprec_format::Scope;
use rustc_hash::FxHashMap;

use super::nccl::Payloads;
use super::{Processes, Session, split};
use crate::database::Cell;
use crate::output::Output;

pub(super) const EVENTS: &str = "NVTX_EVENTS";

/// The numbers of `ENUM_NSYS_EVENT_TYPE`.
const MARK: i64 = 34;
const THREAD_NAME: i64 = 39;
const PUSHED: i64 = 59;
const STARTED: i64 = 60;
const DOMAIN: i64 = 75;

/// A text is a string of its own, or one that was registered.
fn message<'t>(session: &'t Session, text: Cell<'t>, id: Cell) -> Option<Cow<'t, str>> {
    session.string(id).map(Cow::from).or(text.text())
}

#[rustfmt::skip]
pub(super) fn read(session: &Session, processes: &mut Processes, output: &mut Output) -> Result<()> {
    let mut domains = FxHashMap::<(u64, u64), String>::default();
    let columns = ["eventType?", "globalTid?", "domainId?", "text?", "textId?"];
    session.database.rows(EVENTS, columns, |[kind, thread, domain, text, text_id]| {
        if kind.integer()? == DOMAIN {
            domains.insert((split(thread.id()?).0, domain.id()?), message(session, text, text_id)?.into());
        }
        Some(())
    })?;

    let payloads = Payloads::read(session.database)?;
    let columns = ["start", "end", "eventType?", "globalTid?", "domainId?", "text?", "textId?", "binaryData?"];
    session.database.events((EVENTS, false), columns, output, |row| {
        let [start, end, kind, thread, domain, text, text_id, payload] = row;
        let text = message(session, text, text_id).unwrap_or_default();
        let scope = match kind.integer().unwrap_or(PUSHED) {
            MARK => Scope::Instant,
            PUSHED => Scope::Thread,
            STARTED => Scope::Process,
            THREAD_NAME => {
                let (capture, tid) = processes.of(thread);
                capture.threads.insert(tid, text.into());
                return Some(());
            }
            _ => return Some(()),
        };
        let is_open = end.is_null() && scope != Scope::Instant;
        let span = session.span(start, if is_open || scope == Scope::Instant { start } else { end })?;
        let process = split(thread.id().unwrap_or(0)).0;
        let (capture, tid) = processes.of(thread);
        match domain.id().and_then(|domain| domains.get(&(process, domain))) {
            Some(domain) => capture.add_range(&format!("{domain}:{text}"), scope, tid, span),
            None => capture.add_range(&text, scope, tid, span),
        }
        capture.markers.last_mut()?.finished = !is_open;
        if let Some(function) = text.strip_prefix("nccl").filter(|_| domain.id() != Some(0)) {
            payloads.add(function, payload.bytes(), (tid, span), &mut capture.collectives);
        }
        Some(())
    })
}
