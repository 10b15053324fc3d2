//! The host's stack, as arguments of a call's or a command's slice.
//!
//! Perfetto has a field for stacks from version 53 on, but earlier versions count it as an error.

use std::rc::Rc;

use gprec_analysis::input::Input;
use gprec_analysis::stacks::{Node, ROOT, StackIndex};
use gprec_format::ProcessId;
use rustc_hash::FxHashMap;

/// The texts of so many stacks are kept.
const MAX_CACHED: usize = 1 << 14;

/// Keys, each with its text.
type Texts = Rc<[(&'static str, String)]>;

pub(super) struct StackTexts {
    index: Option<StackIndex>,
    cache: FxHashMap<Node, Texts>,
}

impl StackTexts {
    pub(super) fn new(input: &Input) -> Self {
        Self {
            index: StackIndex::read(input),
            cache: FxHashMap::default(),
        }
    }

    /// Describes the stack of a call, or else the one with the number `captured`.
    pub(super) fn of(
        &mut self,
        input: &Input,
        process: ProcessId,
        (correlation, start_ns): (u64, u64),
        captured: Option<u32>,
    ) -> Option<Texts> {
        let index = self.index.as_ref()?;
        let called = || (index.calls(input, process, [start_ns].into_iter())).number(correlation);
        let node =
            Some(index.node(process, captured.or_else(called))).filter(|&node| node != ROOT)?;
        if self.cache.len() == MAX_CACHED {
            self.cache.clear();
        }
        let texts = self.cache.entry(node).or_insert_with(|| {
            let tree = &index.tree;
            let sites = tree.ancestry(node).map(|node| tree.site(node));
            let frames = sites
                .filter(|site| !site.is_plumbing())
                .map(|site| site.full_label());
            let texts = [
                ("line", tree.line(node).map(|line| line.full_label())),
                ("operator", tree.operators(node).next().map(Into::into)),
                ("stack", frames.reduce(|inner, outer| inner + "\n" + &outer)),
            ];
            (texts
                .into_iter()
                .filter_map(|(key, text)| Some((key, text?))))
            .collect()
        });
        Some(Rc::clone(texts))
    }
}
