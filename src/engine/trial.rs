//! Changes to the cluster that are kept, or undone, whole.

use std::sync::Arc;

use super::amounts::Load;
use super::cluster::{Cluster, NodeId};

/// The room that one pod takes, or that is held for one.
#[derive(Clone, Debug)]
pub struct Seat {
    pub node: NodeId,
    pub load: Arc<Load>,
}

/// So many members of one batch on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub batch: usize,
    pub node: NodeId,
    pub count: u32,
}

/// The live cluster plus an undo log. Dropping it undoes everything.
pub struct Trial<'a> {
    pub cluster: &'a mut Cluster,
    spots: Vec<Spot>,
    loads: Vec<&'a Load>,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a mut Cluster) -> Self {
        cluster.update_index();
        Trial { cluster, spots: Vec::new(), loads: Vec::new() }
    }

    pub fn place(&mut self, spot: Spot, load: &'a Load) {
        self.cluster.charge(spot.node, load, spot.count as i32);
        self.spots.push(spot);
        self.loads.push(load);
    }

    pub fn undo_last(&mut self) -> Option<Spot> {
        let (spot, load) = self.spots.pop().zip(self.loads.pop())?;
        self.cluster.charge(spot.node, load, -(spot.count as i32));
        Some(spot)
    }

    pub fn spots(&self) -> &[Spot] {
        &self.spots
    }

    /// Gives a spot to another batch, which must be of the same kind.
    pub fn reassign(&mut self, spot: usize, batch: usize) {
        self.spots[spot].batch = batch;
    }

    pub fn commit(mut self) -> Vec<Spot> {
        std::mem::take(&mut self.spots)
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        while self.undo_last().is_some() {}
    }
}
