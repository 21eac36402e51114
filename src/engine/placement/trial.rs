//! The places that one solver has tried so far.

use crate::engine::state::{Cluster, Load, NodeId};

/// So many members of one batch on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeAssignment {
    pub batch: usize,
    pub node: NodeId,
    pub count: u32,
}

/// The live cluster plus an undo log. Dropping it undoes everything.
pub struct Trial<'a> {
    pub cluster: &'a mut Cluster,
    node_assignments: Vec<NodeAssignment>,
    loads: Vec<&'a Load>,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a mut Cluster) -> Self {
        cluster.update_index();
        Trial { cluster, node_assignments: Vec::new(), loads: Vec::new() }
    }

    pub fn place(&mut self, node_assignment: NodeAssignment, load: &'a Load) {
        self.cluster.charge(node_assignment.node, load, node_assignment.count as i32);
        self.node_assignments.push(node_assignment);
        self.loads.push(load);
    }

    pub fn undo_last(&mut self) -> Option<NodeAssignment> {
        let (node_assignment, load) = self.node_assignments.pop().zip(self.loads.pop())?;
        self.cluster.charge(node_assignment.node, load, -(node_assignment.count as i32));
        Some(node_assignment)
    }

    pub fn node_assignments(&self) -> &[NodeAssignment] {
        &self.node_assignments
    }

    /// Gives a node assignment to another batch, which must be of the same pod set.
    pub fn reassign(&mut self, node_assignment: usize, batch: usize) {
        self.node_assignments[node_assignment].batch = batch;
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        for (placed, load) in self.node_assignments.iter().zip(&self.loads) {
            self.cluster.charge_lazily(placed.node, load, -(placed.count as i32));
        }
    }
}
