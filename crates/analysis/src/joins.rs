//! Where the two sides of a branch meet again.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};

/// For each node, the first other one that all paths from it to the end pass, if there is one.
pub fn joins(successors: &[Vec<usize>]) -> Vec<Option<usize>> {
    let end = successors.len();
    let mut reversed = DiGraph::<(), (), usize>::default();
    (0..=end).for_each(|_| _ = reversed.add_node(()));
    for (from, targets) in successors.iter().enumerate() {
        for &to in targets.iter().chain(targets.is_empty().then_some(&end)) {
            reversed.add_edge(NodeIndex::new(to), NodeIndex::new(from), ());
        }
    }
    let dominators = simple_fast(&reversed, NodeIndex::new(end));
    let join = |node| dominators.immediate_dominator(NodeIndex::new(node)).map(NodeIndex::index);
    (0..end).map(|node| join(node).filter(|&join| join != end)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn arms_meet_unless_one_leaves() {
        assert_eq!(super::joins(&[vec![1, 2], vec![3], vec![3], vec![]])[0], Some(3));
        assert_eq!(super::joins(&[vec![1, 2], vec![], vec![]])[0], None);
    }
}
