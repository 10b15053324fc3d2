//! How often each edge of a flow graph was taken, from how often each block ran: what enters a
//! block leaves it. An edge that this does not decide stays unknown.

use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Node {
    pub count: u128,
    /// The nodes to which control goes without a jump, and with one.
    pub next: Option<usize>,
    pub jump: Option<usize>,
    /// Whether the node has a way in, or a way out, that is no edge.
    pub is_entry: bool,
    pub may_leave: bool,
}

/// Edge `2n` is node n's `next`, and edge `2n + 1` its `jump`.
pub(super) struct Graph<'a> {
    nodes: &'a [Node],
    taken: Vec<Option<u128>>,
}

/// Edges whose sum is a block's count, of which `open` are still unknown and share `rest`.
struct Balance {
    edges: Vec<usize>,
    open: usize,
    rest: Option<u128>,
}

impl<'a> Graph<'a> {
    pub(super) fn solve(nodes: &'a [Node]) -> Self {
        let taken = vec![None; nodes.len() * 2];
        let mut graph = Self { nodes, taken };
        // Balance `2n` is of the edges out of node n, and `2n + 1` of those into it.
        let balance = |node: &Node, is_partial: bool| Balance {
            edges: Vec::new(),
            open: 0,
            rest: (!is_partial || node.count == 0).then_some(node.count),
        };
        let pairs = nodes
            .iter()
            .map(|node| [balance(node, node.may_leave), balance(node, node.is_entry)]);
        let mut balances: Vec<Balance> = pairs.flatten().collect();
        for edge in 0..graph.taken.len() {
            for side in graph.sides(edge) {
                balances[side].edges.push(edge);
                balances[side].open += 1;
            }
        }
        let mut unsettled: Vec<usize> = (0..balances.len()).collect();
        while let Some(at) = unsettled.pop() {
            let Balance { open, rest, .. } = balances[at];
            let Some(share) = rest.filter(|&rest| open == 1 || rest == 0) else {
                continue;
            };
            for edge in std::mem::take(&mut balances[at].edges) {
                if graph.taken[edge].is_none() {
                    graph.taken[edge] = Some(share);
                    for side in graph.sides(edge) {
                        let balance = &mut balances[side];
                        balance.open -= 1;
                        balance.rest = balance.rest.and_then(|rest| rest.checked_sub(share));
                        unsettled.push(side);
                    }
                }
            }
        }
        graph
    }

    fn head(&self, edge: usize) -> Option<usize> {
        let node = &self.nodes[edge / 2];
        [node.next, node.jump][edge % 2]
    }

    /// Returns the two balances that an edge is in, or none if there is no such edge.
    fn sides(&self, edge: usize) -> impl Iterator<Item = usize> + use<> {
        let sides = self.head(edge).map(|head| [edge / 2 * 2, head * 2 + 1]);
        sides.into_iter().flatten()
    }

    /// Returns how often a node went on to the next.
    pub(super) fn onward(&self, node: usize) -> Option<u128> {
        self.taken[node * 2]
    }

    /// Returns how often each loop was entered, by its header, and the nodes that start a loop
    /// again.
    pub(super) fn loops(&self) -> (BTreeMap<usize, u128>, BTreeSet<usize>) {
        let mut entries = BTreeMap::new();
        let mut latches = BTreeSet::new();
        for (edge, header) in self.back_edges() {
            let rest = entries
                .entry(header)
                .or_insert(Some(self.nodes[header].count));
            *rest = rest.and_then(|rest: u128| rest.checked_sub(self.taken[edge]?));
            latches.insert(edge / 2);
        }
        let known = entries
            .into_iter()
            .filter_map(|(header, count)| Some((header, count?)));
        (known.collect(), latches)
    }

    /// Returns the edges that close a cycle, with their heads. Not every backward jump does:
    /// compilers put rare paths behind the kernel's end.
    fn back_edges(&self) -> Vec<(usize, usize)> {
        let mut found = Vec::new();
        let mut seen = vec![false; self.nodes.len()];
        let mut on_path = seen.clone();
        for root in 0..self.nodes.len() {
            let mut path = Vec::from_iter((!seen[root]).then_some((root, 0)));
            while let Some((node, way)) = path.pop() {
                (seen[node], on_path[node]) = (true, way < 2);
                if way == 2 {
                    continue;
                }
                path.push((node, way + 1));
                let edge = node * 2 + way;
                match self.head(edge) {
                    Some(head) if on_path[head] => found.push((edge, head)),
                    Some(head) if !seen[head] => path.push((head, 0)),
                    _ => {}
                }
            }
        }
        found
    }
}
