//! Gives every command and every gap of some traces to a stack.

use std::ops::AddAssign;

use anyhow::Result;
use gprec_format::ProcessId;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::blame::Blame;
use super::pass::{Contribution, Pass};
use super::{CallTree, Node, ROOT, Site, SiteKind};
use crate::base::{Names, Selection};
use crate::input::chunks::in_order;
use crate::input::{Input, Inputs};
use crate::steps::Job;

/// Once the tree of all traces has so many nodes, a new stack keeps only its line and operator.
const MAX_NODES: usize = 1 << 21;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The kernels and batches, the other commands, and how many of both have no times.
    pub launches: u64,
    pub transfers: u64,
    pub untimed: u64,
    pub kernel_ns: u64,
    pub transfer_ns: u64,
    /// The part of those two times that backward passes took.
    pub backward_ns: u64,
    /// The idle time from the first steady step on, and before it.
    pub idle_ns: u64,
    pub startup_idle_ns: u64,
    /// The part of `idle_ns` in which work had long been launched from here, and did not start.
    pub late_start_ns: u64,
}

impl Cost {
    pub fn device_ns(&self) -> u64 {
        self.kernel_ns.saturating_add(self.transfer_ns)
    }

    /// Whether the device time means anything: there are no commands, or some have times.
    pub fn is_timed(&self) -> bool {
        self.untimed == 0 || self.untimed < self.launches + self.transfers
    }

    /// Returns the time by which rows are ordered.
    pub fn weight_ns(&self) -> u64 {
        self.device_ns().saturating_add(self.idle_ns)
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        macro_rules! add {
            ($($field:ident)*) => {$(self.$field = self.$field.saturating_add(other.$field);)*};
        }
        add!(launches transfers untimed kernel_ns transfer_ns backward_ns);
        add!(idle_ns startup_idle_ns late_start_ns);
    }
}

/// The costs of all processes, summed by stack. Each stack ends in a kernel, a transfer or idling.
#[derive(Default)]
pub struct Profile {
    pub tree: CallTree,
    pub(super) costs: FxHashMap<Node, Cost>,
    /// How many of the traces have stacks, and the processes in those that ran commands.
    pub traces: usize,
    pub processes: Vec<ProcessLines>,
    /// Whether records are missing, so that no gap is known to be idle time.
    pub lacks_records: bool,
    /// Whether it has only some kernels, and so neither transfers nor idle time.
    pub is_filtered: bool,
    /// Whether no command has device times, so that only their counts say anything.
    pub is_untimed: bool,
    /// Whether any trace has Python's frames alone, and so only the operators of backward passes.
    pub lacks_operators: bool,
    /// Whether installed applications stand in for the user's code in any trace.
    pub has_stand_ins: bool,
    /// The format of the first trace that another tool recorded.
    pub imported_from: Option<String>,
    /// The traces that define more stacks than were read.
    pub warnings: Vec<String>,
    /// What the traces have lost.
    pub gaps: Vec<String>,
}

/// The lines that say most about one process.
pub struct ProcessLines {
    /// The index of its trace among the inputs' sources.
    pub trace: usize,
    pub process: ProcessId,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    /// The line at which its host kept the devices idle longest, and for how long.
    pub idlest: Option<(Blame, u64)>,
    /// Where its host was for most of the time since its last command, and its last call.
    pub last_seen: Option<Blame>,
    pub last_call: Option<Blame>,
}

impl Profile {
    /// `job` says where start-up ends.
    pub fn gather(inputs: &Inputs, selection: &Selection, job: &Job) -> Result<Self> {
        let (mut profile, names) = (Self::default(), Names::default());
        let contribute = |input: &Input| {
            let pass = Pass::new(input, selection, &names, job)?;
            in_order(pass.frames.len(), |(), place| pass.read(place)).for_each(|()| {});
            Some(pass.finish())
        };
        inputs.analyze(contribute, |own| profile.merge(own))?;
        Ok(profile.finish(selection))
    }

    /// Call this once every trace has been merged.
    pub(crate) fn finish(mut self, selection: &Selection) -> Self {
        self.is_filtered = selection.names_kernels();
        self.is_untimed = !self.total().is_timed();
        if !self.has_idle() {
            let is_idle = |node| self.tree.site(node).kind == SiteKind::Idle;
            self.costs.retain(|&node, _| !is_idle(node));
        }
        self
    }

    /// Takes `None` for a trace without stacks.
    pub(crate) fn merge(&mut self, own: Option<Contribution>) {
        let Some(own) = own else { return };
        self.traces += 1;
        self.lacks_records |= !own.is_whole;
        self.lacks_operators |= own.lacks_operators;
        self.has_stand_ins |= own.index.has_stand_ins;
        self.imported_from = self.imported_from.take().or(own.imported_from.clone());
        self.gaps.extend(own.gaps);
        self.warnings.extend(own.index.is_cut.then(|| {
            let name = own.name;
            format!("{name} has too many different stacks, and the later ones count as unknown")
        }));
        let tree = &own.index.tree;
        let mut leaves = Vec::from_iter(own.commands);
        for (process, positions) in own.idle {
            self.processes.push(process);
            leaves.extend(positions.into_iter().map(|(position, cost)| {
                let leaf = match position.since.and_then(|since| tree.line(since)) {
                    Some(line) => Site {
                        kind: SiteKind::Idle,
                        is_user: false,
                        operator: None,
                        ..line.clone()
                    },
                    None => Site::marker(SiteKind::Idle, None),
                };
                ((position.node, leaf), cost)
            }));
        }
        leaves.sort_by(|one, other| one.0.cmp(&other.0));
        let mut copies = FxHashMap::from_iter([(ROOT, ROOT)]);
        for ((node, leaf), cost) in leaves {
            let copy = self.copy(tree, node, &mut copies);
            *self.costs.entry(self.tree.add(copy, &leaf)).or_default() += cost;
        }
    }

    fn copy(&mut self, from: &CallTree, node: Node, copies: &mut FxHashMap<Node, Node>) -> Node {
        let new = Vec::from_iter((from.ancestry(node)).take_while(|at| !copies.contains_key(at)));
        if !new.is_empty() && self.tree.size() >= MAX_NODES {
            let mut sites = from.ancestry(node).map(|at| from.site(at));
            let operator = sites.find(|site| site.operator.is_some());
            let kept = from.line(node).into_iter().chain(operator);
            return kept.fold(ROOT, |parent, site| self.tree.add(parent, site));
        }
        for &at in new.iter().rev() {
            copies.insert(at, self.tree.add(copies[&from.parent(at)], from.site(at)));
        }
        copies[&node]
    }

    /// Returns the stacks that have a cost of their own, in a fixed order.
    pub fn leaves(&self) -> impl Iterator<Item = (Node, Cost)> {
        (0..self.tree.size() as Node).filter_map(|node| Some((node, *self.costs.get(&node)?)))
    }

    pub fn has_idle(&self) -> bool {
        !self.lacks_records && !self.is_filtered && !self.is_untimed
    }

    /// Returns the figure by which a tree is pruned.
    pub fn size(&self, cost: Cost) -> u64 {
        match self.is_untimed {
            true => cost.launches + cost.transfers,
            false => cost.weight_ns(),
        }
    }

    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.costs.values().for_each(|&cost| total += cost);
        total
    }
}
