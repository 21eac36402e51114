//! The cluster with every passing trouble over. Only what doesn't fit that may be failed for never fitting.

use crate::cache::Change;
use crate::engine::{Engine, without_pods};
use crate::model::{Amount, HashMap, Name, Node, Resources, Taint};

/// Of a resource that no node is known to have had any of.
const ANY_AMOUNT: Amount = u32::MAX as Amount;

#[derive(Default)]
pub struct BestCase {
    /// The most that each node has offered. A kubelet that restarts offers no devices for a while.
    peaks: HashMap<Name, Resources>,
    /// It is made when it is needed, and dropped when the cluster changes.
    engine: Option<Box<Engine>>,
}

fn larger(first: &Resources, second: &Resources) -> Resources {
    let beyond = second.iter().map(|(name, amount)| (name.clone(), amount - first.get(name)));
    first.iter().map(|(name, amount)| (name.clone(), amount)).chain(beyond).collect()
}

/// Any other taint may be there for maintenance.
fn is_for_good(taint: &Taint, node: &Node) -> bool {
    taint.key.starts_with("node-role.kubernetes.io/") || node.allocatable.get(&taint.key) > 0
}

impl BestCase {
    /// For any change that is not about one gang.
    pub fn note(&mut self, change: &Change) {
        self.engine = None;
        match change {
            Change::Node(name, Some(node)) => {
                let peak = self.peaks.entry(name.clone()).or_default();
                *peak = larger(peak, &node.allocatable);
            }
            Change::Node(name, None) => _ = self.peaks.remove(name),
            _ => {}
        }
    }

    pub fn engine(&mut self, real: &Engine) -> &mut Engine {
        let peaks = &self.peaks;
        self.engine.get_or_insert_with(|| {
            let most_anywhere = peaks.values().fold(Resources::default(), |most, peak| larger(&most, peak));
            Box::new(without_pods(real, |node| {
                let peak = peaks.get(&node.name).unwrap_or(&node.allocatable);
                let healthy = node.unhealthy.iter().map(|(name, capacity)| {
                    let known = [*capacity, peak.get(name), most_anywhere.get(name)];
                    (name.clone(), known.into_iter().find(|amount| *amount > 0).unwrap_or(ANY_AMOUNT))
                });
                let taints = node.taints.iter().filter(|taint| is_for_good(taint, node)).cloned().collect();
                Node { allocatable: larger(peak, &healthy.collect()), taints, ..node.clone() }
            }))
        })
    }
}
