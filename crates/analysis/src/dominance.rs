//! Which nodes every path to another must pass.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use std::ops::Range;

/// For each node that can be reached, the numbers of all that it dominates, beginning with its own.
pub struct Dominance(Vec<Range<usize>>);

impl Dominance {
    /// Paths start at node 0.
    pub fn new(successors: &[Vec<usize>]) -> Self {
        let mut graph = DiGraph::<(), (), usize>::default();
        successors.iter().for_each(|_| _ = graph.add_node(()));
        for (from, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&to| _ = graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ()));
        }
        let dominators = simple_fast(&graph, NodeIndex::new(0));
        let mut children = vec![Vec::new(); successors.len()];
        for node in graph.node_indices() {
            dominators.immediate_dominator(node).inspect(|parent| children[parent.index()].push(node.index()));
        }
        let (mut spans, mut path, mut count) = (vec![0..0; successors.len()], vec![0], 1);
        while let Some(&node) = path.last() {
            if let Some(child) = children[node].pop() {
                spans[child].start = count;
                count += 1;
                path.push(child);
            } else {
                spans[node].end = count;
                path.pop();
            }
        }
        Dominance(spans)
    }

    /// Whether `later` can be reached, and only by way of `earlier`.
    pub fn comes_before(&self, earlier: usize, later: usize) -> bool {
        earlier != later && !self.0[later].is_empty() && self.0[earlier].contains(&self.0[later].start)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_arm_does_not_come_before_the_join_nor_anything_before_dead_code() {
        let dominance = super::Dominance::new(&[vec![1, 2], vec![3], vec![3], vec![4, 0], vec![], vec![4]]);
        let before = |later| Vec::from_iter((0..6).filter(|&earlier| dominance.comes_before(earlier, later)));
        assert_eq!([0, 1, 3, 4, 5].map(before), [vec![], vec![0], vec![0], vec![0, 3], vec![]]);
    }
}
