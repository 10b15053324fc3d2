//! A file's operators and Python frames, nested by time, and the links from its backward passes.

use rustc_hash::FxHashMap;

use crate::timeline::{Span, Text, Texts};

/// The operator around each node of a backward pass has this before the node's name.
pub(super) const NODE_PREFIX: &str = "autograd::engine::evaluate_function: ";

/// The built-in method in which a thread waits for the backward pass that it started.
const RUN_BACKWARD: &str = "<built-in method run_backward";

/// A scope that lies deeper has no stack, which keeps every walk to the root short.
const MAX_DEPTH: usize = 1024;

/// An operator or a Python frame.
pub(super) struct Scope {
    pub span: Span,
    pub tid: u32,
    pub name: Text,
    pub is_python: bool,
}

/// A thread and a time.
pub(super) type Point = (u32, u64);

#[derive(Default)]
pub(super) struct Scopes {
    pub list: Vec<Scope>,
    /// The start of a forward operator and of its backward node, keyed by the id of their link.
    pub links: FxHashMap<u64, [Option<Point>; 2]>,
}

/// Scopes are known by their index in `scopes`, which are in the order of thread and start.
pub(super) struct Nesting {
    pub scopes: Vec<Scope>,
    places: Vec<Place>,
    /// The forward operator of each backward node that has a link.
    forwards: FxHashMap<u32, u32>,
    /// The calls that run a backward pass, by start.
    backward_calls: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Place {
    parent: Option<u32>,
    /// The innermost backward node that it lies in, or is.
    node: Option<u32>,
    is_too_deep: bool,
}

impl Nesting {
    pub(super) fn new(Scopes { mut list, links }: Scopes, texts: &Texts) -> Self {
        list.retain(|scope| scope.span[0] <= scope.span[1]);
        list.sort_by_key(|scope| (scope.tid, scope.span[0], !scope.span[1], !scope.is_python));
        let (mut places, mut open) = (Vec::<Place>::with_capacity(list.len()), Vec::<u32>::new());
        let mut backward_calls = Vec::new();
        for (at, scope) in (0..).zip(&list) {
            // Times are rounded, so a scope can seem to end just after the one that it lies in.
            let middle = scope.span[0].midpoint(scope.span[1]);
            let has_ended = |outer: &Scope| outer.tid != scope.tid || outer.span[1] <= middle;
            while (open.pop_if(|outer| has_ended(&list[*outer as usize]))).is_some() {}
            let (parent, name) = (open.last().copied(), texts.get(scope.name));
            let outer_node = parent.and_then(|parent| places[parent as usize].node);
            let is_too_deep = open.len() == MAX_DEPTH;
            places.push(Place {
                parent,
                node: name.starts_with(NODE_PREFIX).then_some(at).or(outer_node),
                is_too_deep,
            });
            open.extend((!is_too_deep).then_some(at));
            backward_calls.extend(name.starts_with(RUN_BACKWARD).then_some(at));
        }
        backward_calls.sort_by_key(|&at| list[at as usize].span);
        let mut nesting = Self {
            scopes: list,
            places,
            forwards: FxHashMap::default(),
            backward_calls,
        };
        let mut links = Vec::from_iter(links);
        links.sort_unstable();
        let forwards = links.into_iter().filter_map(|(_, [forward, backward])| {
            let node = nesting.places[nesting.innermost(backward?)? as usize].node?;
            Some((node, nesting.innermost(forward?)?))
        });
        nesting.forwards = forwards.collect();
        nesting
    }

    /// Returns the scope that a thread was in at some time.
    pub(super) fn innermost(&self, (tid, time): Point) -> Option<u32> {
        let begun =
            (self.scopes).partition_point(|scope| (scope.tid, scope.span[0]) <= (tid, time));
        let last = begun
            .checked_sub(1)
            .filter(|&at| self.scopes[at].tid == tid)?;
        let mut outward = std::iter::successors(Some(last as u32), |&at| self.parent(at));
        let found = outward.find(|&at| time <= self.scopes[at as usize].span[1]);
        found.filter(|&at| !self.places[at as usize].is_too_deep)
    }

    pub(super) fn parent(&self, scope: u32) -> Option<u32> {
        self.places[scope as usize].parent
    }

    /// For a scope in a backward pass, returns the forward one that caused it. A node that has no
    /// forward half, such as `AccumulateGrad`, is caused by the call that runs the pass.
    pub(super) fn forward(&self, scope: u32) -> Option<u32> {
        let node = self.places[scope as usize].node?;
        self.forwards.get(&node).copied().or_else(|| {
            let span = |call: &u32| self.scopes[*call as usize].span;
            let start = span(&node)[0];
            let begun = (self.backward_calls).partition_point(|call| span(call)[0] <= start);
            let last = self.backward_calls[..begun].last();
            last.filter(|call| start <= span(call)[1]).copied()
        })
    }
}
