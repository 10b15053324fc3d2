//! Which lists are capturing a graph. Their commands go into the graph instead of running, and an
//! event of ours would go with them.
//!
//! A capture spreads to other lists through events, so while one lasts we leave every immediate
//! list alone.

use super::state;
use crate::api::level_zero::arguments::Created;
use crate::api::level_zero::call::Call;
use crate::core::thread::explain;
use crate::intel::driver::{CommandList, Graph, Handle};

struct Capture {
    list: CommandList,
    /// A program needs the graph to pause the capture, and it can have it only from our hooks.
    graph: Option<Graph>,
    is_paused: bool,
}

#[derive(Default)]
pub(super) struct Captures(Vec<Capture>);

impl Captures {
    #[inline]
    pub(super) fn are_active(&self) -> bool {
        self.0.iter().any(|capture| !capture.is_paused)
    }

    /// Whether a capture began on the list with this handle, and is not paused.
    pub(super) fn has(&self, list: usize) -> bool {
        (self.0.iter()).any(|capture| capture.list.word() == list && !capture.is_paused)
    }

    /// Call this for a command that is left alone because of a capture.
    pub(super) fn explain_omission(&self, list: CommandList) {
        if !self.has(list.word()) {
            let message = "commands that other lists got while a graph was being captured are \
                           not in the trace, unless they are part of that graph";
            explain("commands-during-capture", message, false);
        }
    }

    pub(super) fn end(&mut self, list: CommandList) {
        self.0.retain(|capture| capture.list != list);
    }
}

fn begin(list: CommandList, graph: Option<Graph>) {
    let capture = Capture {
        list,
        graph,
        is_paused: false,
    };
    state::with(|state| {
        state.captures.end(list);
        state.captures.0.push(capture);
    });
}

pub(in crate::api::level_zero) fn began(_: &mut Call, list: CommandList) {
    begin(list, None);
}

pub(in crate::api::level_zero) fn began_into(_: &mut Call, (list, graph): (CommandList, Graph)) {
    begin(list, Some(graph));
}

pub(in crate::api::level_zero) fn ended(_: &mut Call, list: CommandList) {
    state::with(|state| state.captures.end(list));
}

/// Hooks `zeCommandListGetGraphExt`.
pub(in crate::api::level_zero) fn graph_given(
    _: &mut Call,
    (list, Created(graph)): (CommandList, Created<Graph>),
) {
    update(
        |capture| capture.list == list,
        |capture| capture.graph = Some(graph),
    );
}

pub(in crate::api::level_zero) fn paused(_: &mut Call, graph: Graph) {
    update(
        |capture| capture.graph == Some(graph),
        |capture| capture.is_paused = true,
    );
}

pub(in crate::api::level_zero) fn resumed(_: &mut Call, graph: Graph) {
    update(
        |capture| capture.graph == Some(graph),
        |capture| capture.is_paused = false,
    );
}

fn update(is_meant: impl Fn(&Capture) -> bool, change: impl FnOnce(&mut Capture)) {
    state::with(|state| {
        (state.captures.0.iter_mut())
            .find(|capture| is_meant(capture))
            .map(change)
    });
}
