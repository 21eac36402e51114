//! The places that one solver has tried so far.

use crate::engine::state::{Cluster, Load, NodeId};
use crate::model::PodDevices;

/// So many members of one batch on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAssignment {
    pub batch: usize,
    pub node: NodeId,
    pub count: u32,
    /// Each member's, if they need any.
    pub devices: Vec<PodDevices>,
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

    /// Its devices must have been charged.
    pub fn place(&mut self, node_assignment: NodeAssignment, load: &'a Load) {
        self.cluster.charge(node_assignment.node, load, node_assignment.count as i32);
        self.node_assignments.push(node_assignment);
        self.loads.push(load);
    }

    pub fn undo_last(&mut self) -> Option<NodeAssignment> {
        let (node_assignment, load) = self.node_assignments.pop().zip(self.loads.pop())?;
        self.cluster.charge(node_assignment.node, load, -(node_assignment.count as i32));
        node_assignment.devices.iter().for_each(|devices| self.cluster.charge_devices(devices, -1));
        Some(node_assignment)
    }

    /// Gives members other devices. Each is given by its node assignment and its place in that.
    pub fn move_devices(&mut self, moved: Vec<((usize, usize), PodDevices)>) {
        for ((assignment, index), new) in moved {
            self.cluster.charge_devices(&new, 1);
            self.cluster
                .charge_devices(&std::mem::replace(&mut self.node_assignments[assignment].devices[index], new), -1);
        }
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
            placed.devices.iter().for_each(|devices| self.cluster.charge_devices(devices, -1));
        }
    }
}
