//! `--scale-quotas`: quota that follows the cluster's size. Without it, more nodes would only stand idle.

use std::collections::BTreeSet;

use crate::api::{Body, Queueing};
use crate::model::{Amount, Limits, Name, Quota};
use crate::simulator::scenario::Scenario;

/// Scales Kueue's quotas of GPUs so that they add up to the cluster's, and keep their proportions.
pub fn scale(scenario: &mut Scenario) -> Result<(), String> {
    let gpus = scenario.nodes.iter().map(|plan| plan.gpus as Amount).fold(0, Amount::saturating_add);
    let mut quotas: Vec<(&Name, &Name, &mut Limits)> = Vec::new();
    for object in &mut scenario.fixtures {
        let Body::Queueing(own) = &mut object.body else { continue };
        let Queueing::Queue(queue) = &mut **own else { continue };
        let Quota::Flavored(groups) = &mut queue.spec.quota else { continue };
        for group in groups {
            for (flavor, limits) in &mut group.flavors {
                let of_gpus =
                    group.resources.iter().zip(limits).filter(|(resource, _)| scenario.accelerators.contains(resource));
                quotas.extend(of_gpus.map(|(resource, limits)| (&*flavor, resource, limits)));
            }
        }
    }
    let total = quotas.iter().map(|(.., limits)| limits.nominal).fold(0, Amount::saturating_add);
    if total == 0 {
        return Err("no ClusterQueue or Cohort has a quota of GPUs; Volcano's weights scale by themselves".into());
    }
    if quotas.iter().map(|(flavor, resource, _)| (flavor, resource)).collect::<BTreeSet<_>>().len() > 1 {
        return Err("the queues have GPUs of several flavors, so set each quota by itself".into());
    }
    let scaled = |amount: Amount| amount.saturating_mul(gpus).saturating_add(total / 2) / total;
    // Rounding the running sum loses no GPU.
    let mut before: Amount = 0;
    for (.., limits) in quotas {
        let after = before.saturating_add(limits.nominal);
        let nominal = scaled(after) - scaled(before);
        let lending = limits.lending.map(|lending| scaled(lending).min(nominal));
        (*limits, before) = (Limits { nominal, borrowing: limits.borrowing.map(scaled), lending }, after);
    }
    Ok(())
}
