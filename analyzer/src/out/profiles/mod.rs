//! Stacks for other tools: folded text for flame graphs, and pprof's format.

pub(crate) mod folded;
pub(crate) mod pprof;
