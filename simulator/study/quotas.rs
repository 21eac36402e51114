//! `--scale-quotas`: quota that follows the cluster's size. Without it, more nodes would only stand idle.

use std::collections::BTreeMap;

use crate::api::{Body, Queueing};
use crate::model::{Amount, HashMap, Limits, Name, Quota, Selector};
use crate::simulator::scenario::{NodePlan, Scenario};

/// Scales Kueue's quotas of GPUs so that each flavor's add up to what its nodes have, and keep their proportions.
pub fn scale(scenario: &mut Scenario) -> Result<(), String> {
    let mut selectors: HashMap<Name, Selector> = HashMap::default();
    for object in &scenario.fixtures {
        if let Body::Queueing(queueing) = &object.body
            && let Queueing::Flavor(flavor) = &**queueing
        {
            selectors.insert(object.meta.key.name.clone(), flavor.flavor.nodes.clone());
        }
    }
    let mut by_flavor: BTreeMap<(&Name, &Name), Vec<&mut Limits>> = BTreeMap::new();
    for object in &mut scenario.fixtures {
        let Body::Queueing(queueing) = &mut object.body else { continue };
        let Queueing::Queue(queue) = &mut **queueing else { continue };
        let Quota::Flavored(groups) = &mut queue.spec.quota else { continue };
        for group in groups {
            for (flavor, limits) in &mut group.flavors {
                for (resource, limits) in group.resources.iter().zip(limits) {
                    if scenario.accelerators.contains(resource) {
                        by_flavor.entry((resource, &*flavor)).or_default().push(limits);
                    }
                }
            }
        }
    }
    if by_flavor.values().flatten().all(|limits| limits.nominal == 0) {
        return Err("no ClusterQueue or Cohort has a quota of GPUs; Volcano's weights scale by themselves".into());
    }
    // Flavors that select the same nodes share them.
    let mut by_nodes: BTreeMap<(&Name, Vec<usize>), Vec<&mut Limits>> = BTreeMap::new();
    for ((resource, flavor), quotas) in by_flavor {
        let is_of_flavor = |plan: &NodePlan| {
            plan.equipped.allocatable.get(resource) > 0
                && selectors.get(flavor).is_none_or(|selector| selector.matches(&plan.node.labels))
        };
        let nodes = (0..scenario.nodes.len()).filter(|&node| is_of_flavor(&scenario.nodes[node])).collect();
        by_nodes.entry((resource, nodes)).or_default().extend(quotas);
    }
    for ((resource, nodes), quotas) in by_nodes {
        let gpus = nodes.iter().map(|&node| scenario.nodes[node].equipped.allocatable.get(resource));
        scale_to(gpus.fold(0, Amount::saturating_add), quotas);
    }
    Ok(())
}

fn scale_to(gpus: Amount, quotas: Vec<&mut Limits>) {
    let total = quotas.iter().map(|limits| limits.nominal).fold(0, Amount::saturating_add);
    if total == 0 {
        return;
    }
    let scaled = |amount: Amount| amount.saturating_mul(gpus).saturating_add(total / 2) / total;
    // Rounding the running sum loses no GPU.
    let mut before: Amount = 0;
    for limits in quotas {
        let after = before.saturating_add(limits.nominal);
        let nominal = scaled(after) - scaled(before);
        let lending = limits.lending.map(|lending| scaled(lending).min(nominal));
        *limits = Limits { nominal, borrowing: limits.borrowing.map(scaled), lending };
        before = after;
    }
}
