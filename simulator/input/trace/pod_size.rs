//! The accelerator that a trace's jobs ask for, and how many of it go into one pod.

use std::collections::BTreeMap;
use std::path::Path;

use crate::cache::Cache;
use crate::files::InputError;
use crate::model::{Accelerators, Amount, Name};
use crate::simulator::input::Remarks;
use crate::simulator::scenario::NodePlan;

pub struct PodSize {
    pub resource: Name,
    /// 0 if no node has any.
    pub gpus: u32,
    /// Whether device plugins provide all of it. The simulator then makes GPUs of it that can be shared.
    pub may_be_shared: bool,
}

impl PodSize {
    /// Whole cards go before slices of cards, and then the kind of which the cluster has most.
    pub fn of(
        nodes: &[NodePlan],
        counted: &Cache,
        accelerators: &Accelerators,
        chosen: Option<u32>,
        trace: &Path,
        remarks: &mut Remarks,
    ) -> PodSize {
        let all_are_cordoned = nodes.iter().all(|node_plan| node_plan.node.cordoned);
        let is_open = |plan: &&NodePlan| !plan.node.cordoned || all_are_cordoned;
        let mut kinds = BTreeMap::<&Name, Vec<Amount>>::new();
        for (name, amount) in nodes.iter().filter(is_open).flat_map(|plan| plan.equipped.allocatable.iter()) {
            if amount > 0 && accelerators.contains(name) {
                kinds.entry(name).or_default().push(amount);
            }
        }
        let best = kinds.iter().max_by_key(|(name, sizes)| (!name.contains("/mig-"), sizes.iter().sum::<Amount>()));
        let Some((&resource, sizes)) = best else {
            return PodSize { resource: "nvidia.com/gpu".into(), gpus: 0, may_be_shared: false };
        };
        if kinds.len() > 1 {
            let problem = format!("the nodes have several kinds of accelerator, and its jobs ask for {resource}");
            remarks.warn("accelerators", || InputError::new(trace, problem));
        }
        let largest = sizes.iter().copied().max().unwrap_or(0);
        let on_largest: Amount = sizes.iter().filter(|size| **size == largest).sum();
        if chosen.is_none() && 2 * on_largest < sizes.iter().sum() {
            let problem = format!(
                "its jobs are cut into pods of {largest} GPUs, as the largest node has, though most GPUs are on smaller \
                 nodes; choose another size with --gpus-per-pod"
            );
            remarks.warn("pod size", || InputError::new(trace, problem));
        }
        let is_of_driver =
            |plan: &NodePlan| plan.equipped.allocatable.get(resource) > plan.node.allocatable.get(resource);
        let may_be_shared = !nodes.iter().any(is_of_driver);
        let resource = if may_be_shared { resource.clone() } else { counted.devices.extended_resource_for(resource) };
        PodSize { resource, may_be_shared, gpus: chosen.unwrap_or(u32::try_from(largest).unwrap_or(u32::MAX)) }
    }
}
