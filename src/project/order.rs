//! Puts things after those that they use, and finds the circles that prevent it.

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

/// One item, or several that all use one another.
pub struct Group {
    /// The least of their positions.
    pub first: usize,
    /// If `first` depends on itself, the way round: from an item that it uses, up to and including `first`.
    pub circle: Option<Vec<usize>>,
}

/// Groups the positions below `count`. Each group comes after all that it uses.
pub fn dependency_order<I: Iterator<Item = usize>>(count: usize, uses: impl Fn(usize) -> I) -> Vec<Group> {
    let mut graph = DiGraph::<(), (), usize>::default();
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges((0..count).flat_map(|item| uses(item).map(move |other| (item, other))));
    let group = |members: Vec<NodeIndex<usize>>| {
        let first = members.iter().min().expect("no group is empty").index();
        let circle = uses(first).map(NodeIndex::new).find(|other| members.contains(other)).map(|next| {
            let (_, path) = astar(&graph, next, |node| node.index() == first, |_| 1, |_| 0)
                .expect("they reach one another");
            path.into_iter().map(NodeIndex::index).collect()
        });
        Group { first, circle }
    };
    kosaraju_scc(&graph).into_iter().map(group).collect()
}
