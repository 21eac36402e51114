//! What stands in the way of one kind of pod, node by node.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::engine::placement::Solver;
use crate::engine::placement::pod_sets::PodSet;
use crate::engine::placement::relations::Objection;
use crate::engine::state::amounts::{Catalog, ResourceId, Room};
use crate::model::{Amount, Obstacle, PODS, Resources, count_of, format_amount};

/// The rarer causes are summed up, to keep the message short.
const MAX_CAUSES: usize = 4;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Busy,
    TooSmall(ResourceId),
    Closed(Obstacle),
    Refused(Objection),
}

#[derive(Default)]
pub struct Census {
    nodes: u32,
    causes: BTreeMap<Cause, u32>,
    /// For each resource, on how many open nodes it is what is lacking.
    scarce: BTreeMap<ResourceId, u32>,
    /// The most of it that a node has which is too small by it.
    largest_too_small: BTreeMap<ResourceId, Amount>,
    pub most_per_node: u32,
}

impl Census {
    /// It leaves members placed in the solver's trial.
    pub fn take(solver: &mut Solver<'_>, batch: usize) -> Census {
        let pod_sets = solver.pod_sets;
        let mut census = Census::default();
        let index = pod_sets.batches[batch].pod_set;
        let count = pod_sets.pods();
        let pod_set = &pod_sets.sets[index];
        let mut open = Vec::new();
        let request = &pod_set.load.request;
        for (id, node) in solver.cluster().nodes() {
            census.nodes += 1;
            if let Some(obstacle) = pod_set.shape.rules.obstacle(node) {
                census.count(Cause::Closed(obstacle));
                continue;
            }
            let node_info = &solver.cluster()[id];
            let mut whole = Room::default();
            whole.add(&node_info.allocatable, 1);
            let holds = whole.holds(request, if solver.relations.is_solitary(index, id) { 1 } else { count });
            census.most_per_node = census.most_per_node.max(holds);
            let Some(resource) = if holds == 0 { &whole } else { &node_info.free }.scarcest(request) else { continue };
            let is_in_the_way = holds == 0 || node_info.free.holds(request, holds) < holds;
            *census.scarce.entry(resource).or_default() += u32::from(is_in_the_way);
            if holds == 0 {
                census.count(Cause::TooSmall(resource));
                let most = census.largest_too_small.entry(resource).or_default();
                *most = whole.get(resource).max(*most);
            } else {
                open.push((id, is_in_the_way));
            }
        }
        // The gang's rules about itself only show once its first members are there.
        if solver.relations.binds(index) {
            solver.saturate(batch);
        }
        for (node, is_busy) in open {
            let has_room = solver.cluster()[node].free.fits(request);
            match solver.relations.refusal(solver.cluster(), index, node).filter(|_| has_room || !is_busy) {
                Some(refused) => census.count(Cause::Refused(refused.objection)),
                None if is_busy => census.count(Cause::Busy),
                None => {}
            }
        }
        census
    }

    fn count(&mut self, cause: Cause) {
        *self.causes.entry(cause).or_default() += 1;
    }

    /// Whether something other than room closes nodes, which a new node must get past too.
    pub fn has_rules(&self) -> bool {
        self.causes.keys().any(|cause| {
            matches!(
                cause,
                Cause::Refused(_)
                    | Cause::Closed(
                        Obstacle::Selector(_)
                            | Obstacle::QueueSelector(_)
                            | Obstacle::Affinity
                            | Obstacle::Feature(_)
                            | Obstacle::Volume
                    )
            )
        })
    }

    /// The key of a required affinity that no node with room meets.
    pub fn unmet_affinity(&self) -> Option<&str> {
        self.causes.keys().find_map(|cause| {
            if let Cause::Refused(Objection::Affinity(key)) = cause { Some(key.as_str()) } else { None }
        })
    }

    /// A claim that only one pod may use, and that one does. No new node helps against that.
    pub fn claim_in_use(&self) -> Option<&str> {
        self.causes.keys().find_map(|cause| {
            if let Cause::Refused(Objection::ClaimInUse(claim)) = cause { Some(claim.as_str()) } else { None }
        })
    }

    /// What a new node needs for so many pods: their accelerators, and whatever runs out first.
    pub fn what_matters(&self, catalog: &Catalog, pod_set: &PodSet, pods: u32) -> String {
        let scarcest = self
            .scarce
            .iter()
            .max_by_key(|(resource, count)| (**count, catalog.name(**resource)))
            .map(|(&resource, _)| resource);
        if scarcest.is_some_and(|resource| catalog.name(resource) == PODS) {
            return format!("room for {}", count_of(pods, "pod", "pods"));
        }
        let request = &pod_set.load.request;
        let matters = |(resource, _): &(ResourceId, _)| {
            scarcest.is_none_or(|scarcest| scarcest == *resource) || request.accelerator_ids().contains(resource)
        };
        let amounts = request
            .iter()
            .filter(matters)
            .map(|(resource, amount)| (catalog.name(resource).clone(), amount * Amount::from(pods)));
        Resources::from_iter(amounts).to_string()
    }

    pub fn describe(&self, catalog: &Catalog) -> String {
        let mut parts: Vec<_> =
            self.causes.iter().map(|(cause, &count)| (Reverse(count), self.phrase(catalog, cause, count))).collect();
        parts.sort();
        let others: u32 = parts.iter().skip(MAX_CAUSES).map(|(count, _)| count.0).sum();
        let mut parts: Vec<String> =
            parts.into_iter().take(MAX_CAUSES).map(|(count, phrase)| format!("{} {phrase}", count.0)).collect();
        if others > 0 {
            parts.push(count_of(others, "is ruled out otherwise", "are ruled out otherwise"));
        }
        let nodes = count_of(self.nodes, "node", "nodes");
        match parts.split_last() {
            None => format!("The cluster has {nodes}."),
            Some((last, [])) => format!("Of {nodes}, {last}."),
            Some((last, rest)) => format!("Of {nodes}, {} and {last}.", rest.join(", ")),
        }
    }

    fn phrase(&self, catalog: &Catalog, cause: &Cause, count: u32) -> String {
        let (is, has, does) = if count == 1 { ("is", "has", "doesn't") } else { ("are", "have", "don't") };
        match cause {
            Cause::Busy => format!("{is} busy"),
            Cause::TooSmall(resource) => match (catalog.name(*resource), self.largest_too_small.get(resource)) {
                (name, Some(&most)) if most > 0 => {
                    format!("{has} too little {name} (at most {})", format_amount(name, most))
                }
                (name, _) => format!("{has} no {name}"),
            },
            Cause::Closed(Obstacle::Cordoned) => format!("{is} cordoned"),
            Cause::Closed(Obstacle::Taint(key)) => format!("{has} taint {key}"),
            Cause::Closed(Obstacle::Selector(key)) => format!("{does} match nodeSelector {key}"),
            Cause::Closed(Obstacle::QueueSelector(key)) if key == "volcano.sh/nodegroup-name" => {
                format!("{is} outside the queue's node groups")
            }
            Cause::Closed(Obstacle::QueueSelector(key)) => format!("{does} match the flavor's label {key}"),
            Cause::Closed(Obstacle::Affinity) => format!("{does} match the node affinity"),
            Cause::Closed(Obstacle::Feature(name)) => format!("{does} declare the feature {name}"),
            Cause::Closed(Obstacle::Volume) => "can't reach the pod's volumes".to_owned(),
            Cause::Refused(Objection::Port(port)) => format!("{has} hostPort {port} in use"),
            Cause::Refused(Objection::AntiAffinity(key)) => format!("{is} ruled out by pod anti-affinity on {key}"),
            Cause::Refused(Objection::Repelled(key)) => {
                format!("{is} ruled out by another pod's anti-affinity on {key}")
            }
            Cause::Refused(Objection::Affinity(key)) => format!("{does} meet the pod affinity on {key}"),
            Cause::Refused(Objection::Spread(key)) => format!("would break the topology spread on {key}"),
            Cause::Refused(Objection::ClaimInUse(claim)) => format!("can't share ReadWriteOncePod claim {claim}"),
            Cause::Refused(Objection::VolumeLimit(driver)) => format!("{is} at the volume limit of {driver}"),
            Cause::Refused(Objection::NoDriver(driver)) => format!("{does} run the CSI driver {driver}"),
            Cause::Refused(Objection::NoVolume(claim)) => format!("{has} no volume for claim {claim}"),
        }
    }
}
