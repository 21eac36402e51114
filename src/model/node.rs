//! A node, as far as placement cares.

use std::sync::Arc;

use super::devices::{DeviceRequest, NodeDevices};
use super::{Accelerators, Amount, Labels, Name, NodeHold, Resources, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: Name,
    pub created: Time,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub allocatable: Resources,
    /// The capacity of each extended resource of which less is allocatable, or none: its devices are unhealthy, or
    /// their plugin has yet to register again.
    pub unhealthy: Vec<(Name, Amount)>,
    /// Its `declaredFeatures`.
    pub features: Vec<Name>,
    /// Its taint is not among `taints`, since it is meant for other schedulers.
    pub hold: Option<Box<NodeHold>>,
    /// Set if Tutti has marked it so that autoscalers leave it: whether the marks are all there.
    pub protection: Option<bool>,
    /// Those that it reaches through Dynamic Resource Allocation. The cache adds them.
    pub devices: Option<Arc<NodeDevices>>,
}

impl Node {
    /// Whether it has the resource through its devices, and not from a device plugin.
    pub fn has_devices_for(&self, resource: &Name) -> bool {
        self.devices.as_ref().is_some_and(|devices| devices.resources.contains(resource))
    }

    /// Whether the request has to be met with devices here.
    pub fn serves(&self, request: &DeviceRequest) -> bool {
        !request.is_extended || request.counted_as.as_ref().is_some_and(|resource| self.has_devices_for(resource))
    }

    /// Cards that it also offers under an extended resource's name count once.
    pub fn count_of(&self, accelerators: &Accelerators) -> Amount {
        let all = accelerators.count(&self.allocatable);
        let Some(devices) = &self.devices else { return all };
        let is_of_card = |name: &&Name| {
            devices.devices.iter().any(|device| device.card.as_ref().is_some_and(|card| card.resource == **name))
        };
        let (cards, others): (Vec<_>, Vec<_>) =
            devices.resources.iter().filter(|name| accelerators.contains(name)).partition(is_of_card);
        all - others.iter().filter(|_| !cards.is_empty()).map(|name| self.allocatable.get(name)).sum::<Amount>()
    }

    pub fn is_in_service(&self) -> bool {
        !self.cordoned && self.is_up()
    }

    pub fn is_up(&self) -> bool {
        let is_down = |taint: &Taint| {
            matches!(taint.key.as_str(), "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
        };
        !self.taints.iter().any(is_down)
    }

    /// The node as it is when nothing passing ails it: no cordon, and no taint that Kubernetes or Tutti takes off
    /// again.
    pub fn at_its_best(&self) -> Node {
        let passing = |taint: &Taint| {
            taint.key.starts_with("node.kubernetes.io/") || taint.key.starts_with("scheduling.tutti.dev/")
        };
        let taints = self.taints.iter().filter(|taint| !passing(taint)).cloned().collect();
        Node { taints, cordoned: false, ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
