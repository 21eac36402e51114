//! What the nodes have for the request that a gang lacks devices for.

use std::sync::Arc;

use super::Solver;
use crate::engine::state::{matching, selected};
use crate::messages::DeviceCensus;
use crate::model::{Amount, Device, DeviceClaim, DeviceRequest, DeviceShare, DeviceUsage, HashSet, Node};

impl Solver<'_> {
    /// If the nodes that the pod set may use have devices for fewer members than are needed, whatever their room.
    pub(super) fn survey_devices(&self, pod_set: usize, needed: u32) -> Option<DeviceCensus> {
        let (needs, rules) = (self.needs(pod_set)?, &self.pod_sets.sets[pod_set].shape.rules);
        let nodes: Vec<_> = self.cluster().nodes().filter(|(_, node)| rules.filter(node).is_none()).collect();
        let places = nodes.iter().map(|&(node, _)| u64::from(self.device_places(pod_set, node, needed)));
        let nodes: Vec<&Node> = nodes.iter().map(|(_, node)| *node).collect();
        let mut all = Vec::new();
        for claim in needs.open_claims() {
            let firsts =
                claim.requests.iter().filter_map(|all| Some((all.first().filter(|one| !one.is_extended)?, all.len())));
            all.extend(firsts.map(|(request, alternatives)| self.count_devices(&nodes, claim, request, alternatives)));
        }
        let scarcest = all
            .into_iter()
            .min_by_key(|census| (census.alternatives > 1, census.free / census.count.unwrap_or(1).max(1)))?;
        let is_short = needs.looks_beyond_its_node() && self.device_supply(pod_set, needed) < needed;
        (is_short || places.sum::<u64>() < needed.into()).then_some(scarcest)
    }

    fn count_devices(
        &self,
        nodes: &[&Node],
        claim: &DeviceClaim,
        request: &DeviceRequest,
        alternatives: usize,
    ) -> DeviceCensus {
        let devices = &self.cluster().devices;
        let constraints = claim.constraints.iter().filter(|constraint| constraint.covers(&request.name));
        let mut census = DeviceCensus {
            request: request.name.clone(),
            class: request.selection.class.clone(),
            selectors: request.selection.selectors.clone(),
            capacity: request.capacity.clone(),
            constraints: constraints.map(|rule| (rule.attribute.clone(), rule.is_distinct)).collect(),
            count: request.count,
            alternatives: alternatives as u32,
            ..DeviceCensus::default()
        };
        let (mut seen, mut shares, mut are_shared) = (HashSet::default(), 0, false);
        for node in nodes {
            let mut free_here = 0;
            for (device, share) in matching(devices, node, request) {
                let is_open = devices.is_open(device, request);
                let is_free = is_open && (request.is_admin || devices.ledger().has_room(device, &share));
                free_here += u32::from(is_free);
                if seen.insert(device.owners) {
                    census.matching += 1;
                    census.free += u32::from(is_free);
                    census.unusable += u32::from(!is_open && !device.is_usable);
                    census.tainted += u32::from(!is_open && device.is_usable);
                    census.has_partitions |= device.card.as_ref().is_some_and(|card| !card.is_filled);
                    let is_part = device.size_of(&share) < 1000 && share != DeviceShare::Sole;
                    are_shared |= is_part;
                    shares +=
                        Amount::from(is_free) * if is_part { devices.ledger().shares_left(device, &share) } else { 1 };
                }
            }
            let is_too_small = |device: &&Arc<Device>| {
                device.spec.share_for(&request.capacity).is_none() && seen.insert(device.owners)
            };
            census.too_small += selected(devices, node, request).filter(is_too_small).count() as u32;
            census.most_free = census.most_free.max(free_here);
        }
        census.shares = are_shared.then(|| u32::try_from(shares).unwrap_or(u32::MAX));
        census
    }
}
