//! The cluster with every passing trouble over. Only what doesn't fit that may be failed for never fitting.

use std::sync::Arc;

use crate::cache::Change;
use crate::engine::{Engine, without_pods};
use crate::model::{Amount, GangRequest, HashMap, Name, Node, Resources, Taint};

/// Of a resource that no node is known to have had any of.
const ANY_AMOUNT: Amount = u32::MAX as Amount;

#[derive(Default)]
pub struct BestCase {
    /// The most that each node has offered. A kubelet that restarts offers no devices for a while.
    peaks: HashMap<Name, Resources>,
    /// It is made when it is needed, and dropped when the cluster changes.
    engine: Option<Box<Engine>>,
}

/// Any other taint may be there for maintenance.
fn is_for_good(taint: &Taint, node: &Node) -> bool {
    taint.key.starts_with("node-role.kubernetes.io/") || node.allocatable.get(&taint.key) > 0
}

/// A driver withdraws all its devices while it restarts, and leaves no sign of them. So they never count as lacking.
pub fn without_devices(mut request: GangRequest) -> GangRequest {
    for shape in
        request.members.iter_mut().map(|member| &mut member.shape).filter(|shape| shape.rules.devices.is_some())
    {
        let needs = Arc::make_mut(&mut shape.rules).devices.take().unwrap_or_default();
        let footprint = Arc::make_mut(&mut shape.footprint);
        let is_of_devices =
            |resource: &Name| needs.requests().any(|request| request.counted_as.as_ref() == Some(resource));
        let others = footprint.requests.iter().filter(|(resource, _)| !is_of_devices(resource));
        footprint.requests = others.map(|(resource, amount)| (resource.clone(), amount)).collect();
    }
    request
}

impl BestCase {
    /// For any change that is not about one gang.
    pub fn note(&mut self, change: &Change) {
        self.engine = None;
        match change {
            Change::Node(name, Some(node)) => {
                let peak = self.peaks.entry(name.clone()).or_default();
                *peak = peak.larger(&node.allocatable);
            }
            Change::Node(name, None) => _ = self.peaks.remove(name),
            _ => {}
        }
    }

    pub fn engine(&mut self, real: &Engine) -> &mut Engine {
        let peaks = &self.peaks;
        self.engine.get_or_insert_with(|| {
            let most_anywhere = peaks.values().fold(Resources::default(), |most, peak| most.larger(peak));
            Box::new(without_pods(real, |node| {
                let peak = peaks.get(&node.name).unwrap_or(&node.allocatable);
                let healthy = node.unhealthy.iter().map(|(name, capacity)| {
                    let known = [*capacity, peak.get(name), most_anywhere.get(name)];
                    (name.clone(), known.into_iter().find(|amount| *amount > 0).unwrap_or(ANY_AMOUNT))
                });
                let taints = node.taints.iter().filter(|taint| is_for_good(taint, node)).cloned().collect();
                Node { allocatable: peak.larger(&healthy.collect()), taints, ..node.clone() }
            }))
        })
    }
}
