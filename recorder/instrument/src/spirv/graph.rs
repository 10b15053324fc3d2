//! The fewest counters that determine a flow graph, after Knuth.
//!
//! What flows into a block flows out of it. So the edges of a spanning tree follow from the other
//! edges, and only those are counted. The tree takes the edges of the deepest loops first.

use crate::limits::Budget;
use crate::{Count, Error};
use std::cmp::Reverse;

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    /// How much we would rather not count it, among the edges of its loop depth.
    pub cost: u8,
}

/// Node 0 is the entry, and the last is the exit.
pub(super) struct Graph {
    pub edges: Vec<Edge>,
    pub outgoing: Vec<Vec<usize>>,
    /// Each node's incoming edges, from reachable nodes only.
    pub incoming: Vec<Vec<usize>>,
    /// When a depth-first search entered and left each node; `None` if it cannot be reached.
    visits: Vec<Option<(usize, usize)>>,
}

pub(super) struct Cycle {
    pub header: usize,
    pub back_edges: Vec<usize>,
    /// Edges by which the header ends the loop before its body begins.
    pub refusals: Vec<usize>,
}

pub(super) struct Solution {
    /// The edge that each site counts.
    pub counted: Vec<usize>,
    /// The count of each edge.
    pub counts: Vec<Count>,
    pub cycles: Vec<Cycle>,
}

impl Graph {
    pub(super) fn new(nodes: usize, edges: Vec<Edge>) -> Self {
        let mut outgoing = vec![Vec::new(); nodes];
        for (index, edge) in edges.iter().enumerate() {
            outgoing[edge.from].push(index);
        }
        let mut incoming = vec![Vec::new(); nodes];
        let mut visits = vec![None; nodes];
        visits[0] = Some((0, 0));
        let (mut path, mut clock) = (vec![(0, 0, 0)], 0);
        while let Some((node, entered, next)) = path.pop() {
            clock += 1;
            let Some(&edge) = outgoing[node].get(next) else {
                visits[node] = Some((entered, clock));
                continue;
            };
            path.push((node, entered, next + 1));
            let to = edges[edge].to;
            incoming[to].push(edge);
            if visits[to].is_none() {
                visits[to] = Some((clock, clock));
                path.push((to, clock, 0));
            }
        }
        Self {
            edges,
            outgoing,
            incoming,
            visits,
        }
    }

    fn descends(&self, node: usize, ancestor: usize) -> bool {
        let visits = self.visits[node].zip(self.visits[ancestor]);
        visits.is_some_and(|(inner, outer)| outer.0 <= inner.0 && inner.1 <= outer.1)
    }

    /// The loops, and how many of them each node is in.
    fn cycles(&self, budget: &mut Budget) -> Result<(Vec<Cycle>, Vec<u32>), Error> {
        let nodes = self.visits.len();
        let (mut cycles, mut depths) = (Vec::new(), vec![0; nodes]);
        let mut last_loop = vec![None; nodes];
        for header in 0..nodes {
            let goes_back = |&edge: &usize| self.descends(self.edges[edge].from, header);
            let back_edges: Vec<_> = self.incoming[header]
                .iter()
                .copied()
                .filter(goes_back)
                .collect();
            if back_edges.is_empty() {
                continue;
            }
            let mut waiting = back_edges.clone();
            last_loop[header] = Some(header);
            depths[header] += 1;
            while let Some(edge) = waiting.pop() {
                budget.spend(1)?;
                let node = self.edges[edge].from;
                if self.descends(node, header) && last_loop[node].replace(header) != Some(header) {
                    depths[node] += 1;
                    waiting.extend(&self.incoming[node]);
                }
            }
            // Where the end of the body tests, as in a rotated loop, the header is part of the
            // body.
            let tests_at_end = back_edges.iter().any(|&edge| {
                let leaves = |&out: &usize| last_loop[self.edges[out].to] != Some(header);
                self.outgoing[self.edges[edge].from].iter().any(leaves)
            });
            let refuses =
                |&edge: &usize| !tests_at_end && last_loop[self.edges[edge].to] != Some(header);
            let refusals = self.outgoing[header]
                .iter()
                .copied()
                .filter(refuses)
                .collect();
            cycles.push(Cycle {
                header,
                back_edges,
                refusals,
            });
        }
        Ok((cycles, depths))
    }

    pub(super) fn solve(&self, budget: &mut Budget) -> Result<Solution, Error> {
        let nodes = self.visits.len();
        let (cycles, depths) = self.cycles(budget)?;
        let mut order: Vec<_> = self.incoming.concat();
        order.sort_by_key(|&index| {
            let edge = self.edges[index];
            Reverse((depths[edge.from].min(depths[edge.to]), edge.cost))
        });
        let mut counts = vec![Count::default(); self.edges.len()];
        // For each node, what is known to flow in less what is known to flow out.
        let mut surplus = vec![Count::default(); nodes];
        surplus[0] = Count::once();
        surplus[nodes - 1] = Count::once().times(-1);
        let mut components: Vec<_> = (0..nodes).collect();
        let (mut tree, mut counted) = (vec![Vec::new(); nodes], Vec::new());
        for index in order {
            let Edge { from, to, .. } = self.edges[index];
            let roots = (root(&mut components, from), root(&mut components, to));
            if roots.0 != roots.1 {
                components[roots.0] = roots.1;
                tree[from].push(index);
                tree[to].push(index);
                continue;
            }
            counts[index] = Count::site(counted.len() as u32);
            counted.push(index);
            surplus[from] = surplus[from].minus(&counts[index]);
            surplus[to] = surplus[to].plus(&counts[index]);
            budget.spend((surplus[from].terms.len() + surplus[to].terms.len()) / 16)?;
        }
        // From the leaves up, a node's surplus can leave only by the edge to its parent.
        for (node, index, parent) in self.top_down(&tree).into_iter().rev() {
            let leaving = std::mem::take(&mut surplus[node]);
            surplus[parent] = surplus[parent].plus(&leaving);
            budget.spend(leaving.terms.len() + surplus[parent].terms.len() / 16)?;
            counts[index] = leaving.times(if self.edges[index].from == node {
                1
            } else {
                -1
            });
        }
        Ok(Solution {
            counted,
            counts,
            cycles,
        })
    }

    /// Each node of the tree but the entry, with its edge to its parent, and that parent.
    fn top_down(&self, tree: &[Vec<usize>]) -> Vec<(usize, usize, usize)> {
        let (mut order, mut waiting) = (Vec::new(), vec![(0, None)]);
        while let Some((parent, arrived_by)) = waiting.pop() {
            for &index in tree[parent]
                .iter()
                .filter(|&&index| Some(index) != arrived_by)
            {
                let Edge { from, to, .. } = self.edges[index];
                let node = if from == parent { to } else { from };
                order.push((node, index, parent));
                waiting.push((node, Some(index)));
            }
        }
        order
    }
}

fn root(components: &mut [usize], mut node: usize) -> usize {
    while components[node] != node {
        components[node] = components[components[node]];
        node = components[node];
    }
    node
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::map_budget;

    /// Any graph, with irreducible loops and unreachable nodes, in which every node can reach the
    /// exit.
    fn random_graph(random: &mut fastrand::Rng) -> Graph {
        let exit = random.usize(2..30);
        let mut edges = Vec::new();
        for from in 0..exit {
            let onward = random.usize(from + 1..=exit.min(from + 3));
            let others: Vec<_> = (0..random.usize(..3))
                .map(|_| random.usize(1..=exit))
                .collect();
            let edge = |to| Edge {
                from,
                to,
                cost: random.u8(..3),
            };
            edges.extend(others.into_iter().chain([onward]).map(edge));
        }
        Graph::new(exit + 1, edges)
    }

    #[test]
    fn the_counted_edges_give_every_edge_of_random_walks() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let graph = random_graph(&mut random);
            let (walks, mut taken) = (20, vec![0; graph.edges.len()]);
            for _ in 0..walks {
                let mut node = 0;
                while let Some(&edge) = random.choice(&graph.outgoing[node]) {
                    taken[edge] += 1;
                    node = graph.edges[edge].to;
                }
            }
            let solution = graph.solve(&mut map_budget()).unwrap();
            let sites: Vec<_> = solution.counted.iter().map(|&edge| taken[edge]).collect();
            let derived: Vec<_> = solution
                .counts
                .iter()
                .map(|count| count.evaluate(walks, &sites))
                .collect();
            assert_eq!(derived, taken);
            let nodes = graph.visits.iter().flatten().count();
            assert_eq!(
                sites.len(),
                graph.incoming.concat().len() + 1 - nodes,
                "not the fewest"
            );
        }
    }
}
