//! A running count of the places that some nodes have for equal pods.

use crate::engine::state::{Cluster, NodeId, Room};
use crate::model::HashMap;

/// So many equal pods, and where they may go.
#[derive(Clone, Default)]
pub struct SlotRequest {
    pub request: Room,
    pub count: u32,
    pub most_per_node: u32,
    /// Places count only in whole slices of this size within one cell.
    pub slice: u32,
    /// Each node is a cell of its own, unless there are slices.
    pub cells: Vec<Vec<NodeId>>,
}

#[derive(Default)]
pub struct SlotCount {
    pub want: SlotRequest,
    /// Each node's cell and places.
    nodes: HashMap<NodeId, (usize, u32)>,
    by_cell: Vec<u32>,
    pub total: u32,
}

impl SlotRequest {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.cells.iter().flatten().copied()
    }

    pub fn places(&self, room: &Room) -> u32 {
        room.times(&self.request, self.most_per_node)
    }
}

impl SlotCount {
    pub fn new(want: SlotRequest, cluster: &Cluster) -> SlotCount {
        let cells = want.cells.iter().enumerate();
        let nodes = cells.flat_map(|(cell, nodes)| nodes.iter().map(move |&node| (node, (cell, 0)))).collect();
        let all: Vec<NodeId> = want.nodes().collect();
        let mut slot_count = SlotCount { by_cell: vec![0; want.cells.len()], want, nodes, total: 0 };
        for node in all {
            slot_count.recount(node, cluster);
        }
        slot_count
    }

    pub fn recount(&mut self, node: NodeId, cluster: &Cluster) {
        let Some((cell, places)) = self.nodes.get_mut(&node) else { return };
        let new = self.want.places(&cluster[node].free);
        let slice = self.want.slice;
        let in_cell = &mut self.by_cell[*cell];
        self.total -= *in_cell - *in_cell % slice;
        *in_cell = *in_cell + new - std::mem::replace(places, new);
        self.total += *in_cell - *in_cell % slice;
    }

    /// What the total would be if the node had this room.
    pub fn total_with(&self, node: NodeId, room: &Room) -> u32 {
        let Some(&(cell, places)) = self.nodes.get(&node) else { return self.total };
        let in_slices = |count: u32| count - count % self.want.slice;
        self.total - in_slices(self.by_cell[cell]) + in_slices(self.by_cell[cell] - places + self.want.places(room))
    }

    pub fn cell_of(&self, node: NodeId) -> Option<usize> {
        self.nodes.get(&node).map(|(cell, _)| *cell)
    }

    pub fn places_on(&self, node: NodeId) -> u32 {
        self.nodes.get(&node).map_or(0, |(_, places)| *places)
    }

    /// How many more places would complete a slice there.
    pub fn lacking_in(&self, cell: usize) -> u32 {
        self.want.slice - self.by_cell[cell] % self.want.slice
    }

    pub fn missing(&self) -> u32 {
        self.want.count.saturating_sub(self.total)
    }
}
