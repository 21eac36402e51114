//! What devices count for in the figures.

use super::Scenario;
use crate::api::{AllocatedDevice, Body, ClaimSource, ClaimSpec, DeviceObject, Object, Pod};
use crate::model::{Accelerators, DEVICE_CLASS_KEY, HashMap, Name};

/// How many GPUs, or parts of one, each claim and template asks for. The key has its namespace.
#[derive(Default)]
pub struct ClaimedGpus(HashMap<(Name, ClaimSource), u64>);

impl ClaimedGpus {
    pub fn new(fixtures: &[Object], accelerators: &Accelerators) -> ClaimedGpus {
        let count = |spec: &ClaimSpec| {
            let first_choices = spec.requests.iter().filter_map(|alternatives| alternatives.first());
            let gpus = first_choices.filter(|one| accelerators.contains(&format!("{DEVICE_CLASS_KEY}{}", one.class)));
            gpus.map(|request| u64::from(request.count.unwrap_or(1))).sum()
        };
        let entry = |Object { meta, body }: &Object| {
            let (source, spec) = match if let Body::Devices(object) = body { &**object } else { return None } {
                DeviceObject::Claim(claim) => (ClaimSource::Claim(meta.key.name.clone()), &claim.spec),
                DeviceObject::Template(spec) => (ClaimSource::Template(meta.key.name.clone()), spec),
                _ => return None,
            };
            Some(((meta.key.namespace.clone(), source), count(spec)))
        };
        ClaimedGpus(fixtures.iter().filter_map(entry).collect())
    }
}

impl Scenario {
    /// A part of a GPU counts as one.
    pub fn gpus_asked_by(&self, namespace: &Name, pod: &Pod) -> u64 {
        let sources = pod.template.resource_claims.iter().flat_map(|claims| &claims.sources);
        let claimed = sources.filter_map(|(_, source)| self.claimed_gpus.0.get(&(namespace.clone(), source.clone())));
        let stated = u64::try_from(self.accelerators.count(&pod.template.shape.footprint.requests));
        stated.unwrap_or(u64::MAX).saturating_add(claimed.sum())
    }

    /// How much of one of the node's GPUs a claim has with that device.
    pub fn gpus_in(&self, node: usize, allocated: &AllocatedDevice) -> f32 {
        let mut devices = self.nodes[node].equipped.devices.iter().flat_map(|all| &all.devices);
        let device = devices.find(|device| device.spec.name == allocated.device && *device.pool == allocated.pool);
        let gpu =
            device.filter(|device| device.card.as_ref().is_some_and(|card| self.accelerators.contains(&card.resource)));
        gpu.filter(|_| !allocated.is_admin)
            .map_or(0.0, |gpu| gpu.size_of(&allocated.share_of(&gpu.spec)) as f32 / 1000.0)
    }
}
