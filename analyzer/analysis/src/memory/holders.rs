//! Sums what stacks hold by the user's line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use gprec_format::ProcessId;

use super::Pool;
use super::tally::{Amount, Share, Tally};
use crate::stacks::{Site, StackIndex};

/// Where memory was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The innermost frame of the user's own code, if the stack has one.
    pub line: Option<Site>,
    /// The user's frame that called that one. Programs often allocate through one helper.
    pub caller: Option<Site>,
    /// The framework whose pool asked the driver.
    pub pool: Option<Pool>,
}

/// The blocks of one place and one innermost operator.
#[derive(Clone, Debug)]
pub struct Holder {
    pub place: Place,
    pub operator: Option<Arc<str>>,
    pub bytes: u64,
    pub blocks: u64,
}

/// Names the stacks of one process.
#[derive(Clone, Copy)]
pub(super) struct Places<'a> {
    pub index: Option<&'a StackIndex>,
    pub process: ProcessId,
}

impl Places<'_> {
    pub(super) fn of(self, stack: Option<u32>) -> Place {
        let Some(index) = self.index else {
            return Place::default();
        };
        let (tree, node) = (&index.tree, index.node(self.process, stack));
        let sites = tree.ancestry(node).map(|node| tree.site(node));
        let mut own = sites.filter(|site| site.is_user).cloned();
        Place {
            line: own.next(),
            caller: own.next(),
            pool: Pool::of_stack(tree, node),
        }
    }

    fn operator(self, stack: Option<u32>) -> Option<Arc<str>> {
        let index = self.index?;
        let mut operators = index.tree.operators(index.node(self.process, stack));
        // Every operator gets its result's memory through one of these.
        let is_plumbing = |name: &&str| name.starts_with("aten::empty") || *name == "aten::resize_";
        operators.find(|name| !is_plumbing(name)).map(Into::into)
    }

    /// Returns the places with some bytes, the largest first.
    pub(super) fn holders(self, tally: &Tally, amount: impl Fn(&Share) -> Amount) -> Vec<Holder> {
        let stacks = (tally.stacks.iter()).map(|(&stack, share)| (stack, amount(share)));
        let mut holders = BTreeMap::new();
        for (stack, amount) in stacks.filter(|(_, amount)| amount.bytes > 0) {
            let entry = holders.entry((self.of(stack), self.operator(stack)));
            let holder = entry.or_insert_with_key(|(place, operator)| Holder {
                place: place.clone(),
                operator: operator.clone(),
                bytes: 0,
                blocks: 0,
            });
            holder.bytes = holder.bytes.saturating_add(amount.bytes);
            holder.blocks += amount.blocks;
        }
        let mut holders = Vec::from_iter(holders.into_values());
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        holders
    }
}
