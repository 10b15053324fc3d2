//! A capture's operators and stack frames, nested by time, and the links from its backward passes.

use rustc_hash::FxHashMap;

use super::capture::{Span, Text, Texts};

/// The operator around each node of a backward pass has this before the node's name.
pub(super) const NODE_PREFIX: &str = "autograd::engine::evaluate_function: ";

/// The built-in method in which a thread waits for the backward pass that it started.
const RUN_BACKWARD: &str = "<built-in method run_backward";

/// A scope that lies deeper has no stack, which keeps every walk to the root short.
const MAX_DEPTH: usize = 1024;

/// What a scope is a frame of.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Level {
    /// Its name is as PyTorch writes it: `train.py(12): step`.
    Python,
    Operator,
    /// A name that the program has given to a part of its model.
    Part,
}

pub(super) struct Scope {
    pub span: Span,
    pub tid: u32,
    pub name: Text,
    pub level: Level,
}

/// A frame of a stack that a tool took at a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NativeFrame {
    pub function: Option<Text>,
    pub library: Option<Text>,
}

/// A thread and a time.
pub(crate) type Point = (u32, u64);

#[derive(Default)]
pub(crate) struct Scopes {
    list: Vec<Scope>,
    /// The start of a forward operator and of its backward node, keyed by the id of their link.
    pub links: FxHashMap<u64, [Option<Point>; 2]>,
    /// Native stacks from the outermost frame in, keyed by the file's ids for them.
    pub chains: FxHashMap<u64, Vec<NativeFrame>>,
    /// The id of each call's native stack, keyed by the call's correlation id.
    pub chain_of_call: FxHashMap<u64, u64>,
}

impl Scopes {
    pub(crate) fn add(&mut self, level: Level, name: Text, tid: u32, span: Span) {
        self.list.push(Scope {
            span,
            tid,
            name,
            level,
        });
    }

    /// Returns the name of a range. PyTorch's `emit_nvtx` puts one around each operator, with a text
    /// such as `aten::mm, seq = 7, op_id = 90`. A backward node has the `seq` of its forward operator.
    pub(super) fn add_emitted(
        &mut self,
        text: &str,
        tid: u32,
        span: Span,
        texts: &mut Texts,
    ) -> Text {
        let ends = [", seq = ", ", op_id = ", ", sizes = "].map(|key| text.find(key));
        let (name, details) = text.split_at(ends.into_iter().flatten().min().unwrap_or(text.len()));
        let sequence = details.strip_prefix(", seq = ");
        let sequence = sequence.and_then(|rest| rest.split(',').next()?.parse::<u64>().ok());
        let is_word = |word: &str| {
            word.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let is_dispatched = name.split_once("::").is_some_and(|(library, operator)| {
            is_word(operator) && is_word(library) && library == library.to_ascii_lowercase()
        });
        let is_node = name.starts_with(NODE_PREFIX);
        // The same text is given to the program's own `record_function`, which is no operator.
        let is_operator = is_node
            || sequence.is_some()
            || name.starts_with("aten::")
            || !details.is_empty() && (is_dispatched || name.starts_with("triton_"));
        let interned = texts.intern(name);
        if is_operator {
            self.add(Level::Operator, interned, tid, span);
        }
        // Operators that make no node repeat the number of the next one that does.
        if let Some(sequence) = sequence.filter(|_| is_node || !name.contains("Backward")) {
            let end = &mut self.links.entry(sequence).or_default()[usize::from(is_node)];
            if end.is_none_or(|(_, time)| time < span[0]) {
                *end = Some((tid, span[0]));
            }
        }
        interned
    }

    pub(super) fn renumber(&mut self, offset: u64) {
        let chains = self.chain_of_call.drain();
        let moved = chains.map(|(correlation, chain)| (correlation.wrapping_add(offset), chain));
        self.chain_of_call = FxHashMap::from_iter(Vec::from_iter(moved));
    }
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
    pub(super) fn new(
        Scopes {
            mut list, links, ..
        }: Scopes,
        texts: &Texts,
    ) -> Self {
        list.retain(|scope| scope.span[0] <= scope.span[1]);
        list.sort_by_key(|scope| (scope.tid, scope.span[0], !scope.span[1], scope.level));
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
