//! The nodes that a gang competes for.

use fixedbitset::FixedBitSet;

use crate::engine::placement::PodSets;
use crate::engine::state::{NodeId, ResourceId, State};
use crate::model::{Amount, HashMap};

/// By slot.
pub type NodeSet = FixedBitSet;

pub fn nodes_in(set: &NodeSet) -> impl Iterator<Item = NodeId> {
    set.ones().map(|slot| NodeId(slot as u32))
}

#[derive(Clone, Default)]
pub struct ContestedNodes {
    /// The nodes that have so many of an accelerator, as of that epoch of the cluster.
    large_enough: HashMap<(ResourceId, Amount), NodeSet>,
    epoch: u64,
}

impl ContestedNodes {
    /// The nodes that its pods could use. Beside pods with accelerators, those without don't count: a launcher that
    /// could run anywhere competes with nobody.
    pub fn nodes_for(&mut self, state: &mut State, pod_sets: &PodSets) -> NodeSet {
        if std::mem::replace(&mut self.epoch, state.cluster.epoch()) != state.cluster.epoch() {
            self.large_enough.clear();
        }
        let has_accelerators = pod_sets.sets.iter().any(|pod_set| pod_set.load.request.accelerators() > 0);
        let mut all = NodeSet::new();
        for pod_set in &pod_sets.sets {
            let request = &pod_set.load.request;
            if has_accelerators && request.accelerators() == 0 {
                continue;
            }
            let mut nodes = state.cluster.filter(&pod_set.shape.rules).allowed().clone();
            for &resource in request.accelerator_ids() {
                let amount = request.get(resource);
                nodes.intersect_with(self.large_enough.entry((resource, amount)).or_insert_with(|| {
                    let all = state.cluster.nodes().map(|(id, _)| id);
                    all.filter(|&id| state.cluster[id].allocatable.get(resource) >= amount).map(NodeId::slot).collect()
                }));
            }
            all.union_with(&nodes);
        }
        all
    }
}
