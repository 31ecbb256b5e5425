//! The nodes, and the order between them.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use itertools::Itertools;

use super::{Cube, Group, Node, NodeId, dependency_order};
use crate::diagnostic::{Result, problem};

pub struct Dag {
    nodes: Vec<Node>,
    names: HashMap<String, NodeId>,
    children: Vec<Vec<NodeId>>,
    order: Vec<NodeId>,
}

impl Index<NodeId> for Dag {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Dag {
    pub(super) fn new(nodes: Vec<Node>) -> Result<Self> {
        let mut children = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            node.parents.iter().for_each(|parent| children[parent.0].push(NodeId(index)));
        }
        let names =
            nodes.iter().enumerate().map(|(index, node)| (node.name.clone(), NodeId(index))).collect();
        Ok(Self { order: build_order(&nodes)?, nodes, names, children })
    }

    /// Every node, each after all that it waits for.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.order.iter().map(|&id| (id, &self[id]))
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn find(&self, name: &str) -> Result<NodeId> {
        let unknown =
            || problem!("nothing is named `{name}`").suggest(name, self.iter().map(|(_, node)| &node.name));
        self.names.get(name).copied().ok_or_else(unknown)
    }

    /// For a name that loading has checked.
    pub fn named(&self, name: &str) -> &Node {
        &self[self.names[name]]
    }

    pub fn children(&self, id: NodeId) -> &[NodeId] {
        &self.children[id.0]
    }

    /// The number of keys in the cube's largest stage.
    pub fn most_keys(&self, cube: &Cube) -> usize {
        let stages = self.nodes.iter().filter_map(Node::stage).filter(|stage| stage.cube.name == cube.name);
        stages.map(|stage| stage.keys.len()).max().unwrap_or(0)
    }

    /// The nodes themselves, and those up to `depth` steps upstream.
    pub fn ancestors(&self, of: impl IntoIterator<Item = NodeId>, depth: usize) -> BTreeSet<NodeId> {
        spread(of, depth, |id| &self[id].parents)
    }

    /// What a node's query reads: its parents, and what the views among those read.
    pub fn reach_through_views(&self, id: NodeId) -> BTreeSet<NodeId> {
        spread(
            self[id].parents.clone(),
            usize::MAX,
            |id| if self[id].is_view() { &self[id].parents } else { &[] },
        )
    }

    pub fn descendants(&self, of: impl IntoIterator<Item = NodeId>, depth: usize) -> BTreeSet<NodeId> {
        spread(of, depth, |id| self.children(id))
    }
}

fn spread<'a>(
    from: impl IntoIterator<Item = NodeId>,
    depth: usize,
    next: impl Fn(NodeId) -> &'a [NodeId],
) -> BTreeSet<NodeId> {
    let mut found: BTreeSet<_> = from.into_iter().collect();
    let mut edge: Vec<_> = found.iter().copied().collect();
    for _ in 0..depth {
        edge = edge.into_iter().flat_map(&next).copied().filter(|&id| found.insert(id)).collect();
        if edge.is_empty() {
            break;
        }
    }
    found
}

/// Nodes by their distance from the start of the run, and then as they were listed.
pub(super) fn build_order(nodes: &[Node]) -> Result<Vec<NodeId>> {
    let waits_for =
        |index: usize| nodes[index].parents.iter().chain(&nodes[index].gate_inputs).map(|input| input.0);
    let groups = dependency_order(nodes.len(), waits_for);
    let circles = groups.iter().filter_map(|group| Some((group.first, group.circle.as_ref()?)));
    if let Some((_, circle)) = circles.min() {
        let names = circle.iter().chain(&circle[..1]).map(|&index| &nodes[index].name).join(" -> ");
        let (first, second) = (&nodes[circle[0]], &nodes[circle[1 % circle.len()]]);
        return Err(problem!("models go in a circle: {names}")
            .at(&first.place.find(&second.name))
            .help("remove one of these refs"));
    }
    let mut depth = vec![0; nodes.len()];
    for Group { first: index, .. } in groups {
        depth[index] = waits_for(index).map(|input| depth[input] + 1).max().unwrap_or(0);
    }
    Ok((0..nodes.len()).sorted_by_key(|&index| depth[index]).map(NodeId).collect())
}
