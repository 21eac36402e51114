//! A pod's requests, counted as the kubelet counts them.

use serde::Deserialize;

use super::quantity::{Quantity, ResourceList};
use crate::model::{CPU, MEMORY, Name, PODS, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: Name,
    pub resources: Requirements,
    restart_policy: Name,
    pub ports: Vec<Port>,
    restart_policy_rules: Vec<RestartRule>,
    volume_mounts: Vec<VolumeMount>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct RestartRule {
    action: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeMount {
    bind_mount_options: Vec<Name>,
}

impl Container {
    /// Of an init container: whether it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    pub fn restarts_all_containers(&self) -> bool {
        self.restart_policy_rules.iter().any(|rule| rule.action == "RestartAllContainers")
    }

    pub fn has_bind_mount_options(&self) -> bool {
        self.volume_mounts.iter().any(|mount| !mount.bind_mount_options.is_empty())
    }

    /// Only what its requests are worked out from.
    pub fn into_size(self) -> Container {
        let Container { name, resources, restart_policy, .. } = self;
        Container { name, resources, restart_policy, ..Container::default() }
    }

    /// The API server copies limits to missing requests on pods, but not on templates.
    pub fn requests(&self) -> ResourceList {
        let mut requests = self.resources.requests.clone();
        requests.fill_from(&self.resources.limits);
        requests
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    pub host_port: u16,
    pub container_port: u16,
    pub protocol: Name,
    #[serde(rename = "hostIP")]
    pub host_ip: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    name: Name,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
    pub state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ContainerState {
    pub running: Option<serde::de::IgnoredAny>,
    pub waiting: Option<Waiting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Waiting {
    pub reason: Name,
}

/// What the kubelet says that running containers have, which differs from the spec during a resize.
#[derive(Default)]
pub(super) struct Resize<'a> {
    pub statuses: [&'a [ContainerStatus]; 2],
    /// What the pod as a whole has, and what it has been granted.
    pub pod_level: Option<[&'a ResourceList; 2]>,
    /// The kubelet will never grant the spec.
    pub infeasible: bool,
}

impl Resize<'_> {
    fn requests_of(&self, container: &Container) -> ResourceList {
        let status = self.statuses.into_iter().flatten().find(|status| status.name == container.name);
        let Some((status, actual)) = status.and_then(|status| Some((status, status.resources.as_ref()?))) else {
            return container.requests();
        };
        self.largest(container.requests(), [&actual.requests, &status.allocated_resources])
    }

    fn largest(&self, wanted: ResourceList, reported: [&ResourceList; 2]) -> ResourceList {
        let mut requests = if self.infeasible { ResourceList::default() } else { wanted };
        for list in reported {
            requests.raise_to(list);
        }
        requests
    }
}

/// All that a pod's requests are worked out from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Sizes {
    pub containers: Box<[Container]>,
    pub init_containers: Box<[Container]>,
    pub pod_level: Requirements,
    pub overhead: ResourceList,
}

impl Sizes {
    pub fn parts(&self) -> Parts<'_> {
        let Sizes { containers, init_containers, pod_level, overhead } = self;
        Parts { containers, init_containers, pod_level, overhead }
    }

    /// Writes down the requests that the API server fills in before a LimitRange has its say.
    pub fn default_requests(&mut self) {
        for container in self.containers.iter_mut().chain(&mut self.init_containers) {
            container.resources.requests = container.requests();
        }
        if !self.pod_level.limits.is_empty() {
            let total = self.parts().without_overhead(&Resize::default());
            let pod_level = total.iter().filter(|(name, _)| is_pod_level(name));
            for (name, request) in pod_level {
                self.pod_level.requests.set(name, request);
            }
        }
    }

    /// Of the pod as a whole, without its overhead.
    pub fn totals(&self) -> Requirements {
        let stated = |container: &Container| container.resources.limits.clone();
        let mut limits = self.parts().of_containers(stated, stated);
        for (name, limit) in self.pod_level.limits.iter() {
            limits.set(name, limit);
        }
        Requirements { requests: self.parts().without_overhead(&Resize::default()), limits }
    }
}

/// Whether a pod may state the resource for all its containers together.
fn is_pod_level(name: &str) -> bool {
    name == CPU || name == MEMORY || name.starts_with("hugepages-")
}

pub(super) struct Parts<'a> {
    pub containers: &'a [Container],
    pub init_containers: &'a [Container],
    pub pod_level: &'a Requirements,
    pub overhead: &'a ResourceList,
}

impl Parts<'_> {
    pub fn requests(&self, resize: &Resize<'_>) -> Resources {
        let mut total = self.without_overhead(resize);
        total.add(self.overhead);
        total.set(&Name::new_static(PODS), Quantity(1000));
        total.rounded()
    }

    fn without_overhead(&self, resize: &Resize<'_>) -> ResourceList {
        let mut total = self.of_containers(|container| resize.requests_of(container), Container::requests);
        let pod_level = |(name, _): &(&Name, Quantity)| is_pod_level(name);
        for (name, limit) in self.pod_level.limits.iter().filter(pod_level) {
            // Huge pages can't be overcommitted, so their request is always the limit.
            if total.get(name).is_none() || name.starts_with("hugepages-") {
                total.set(name, limit);
            }
        }
        let mut requests = self.pod_level.requests.clone();
        if let Some(reported) = resize.pod_level.filter(|_| !requests.is_empty()) {
            requests = resize.largest(requests, reported);
        }
        for (name, request) in requests.iter().filter(pod_level) {
            total.set(name, request);
        }
        total
    }

    /// The larger of the steady state and the worst moment of starting up.
    fn of_containers(
        &self,
        lasting: impl Fn(&Container) -> ResourceList,
        passing: impl Fn(&Container) -> ResourceList,
    ) -> ResourceList {
        let mut steady = ResourceList::default();
        let mut peak = ResourceList::default();
        for container in self.init_containers {
            if container.is_sidecar() {
                steady.add(&lasting(container));
            } else {
                let mut during_init = passing(container);
                during_init.add(&steady);
                peak.raise_to(&during_init);
            }
        }
        for container in self.containers.iter() {
            steady.add(&lasting(container));
        }
        steady.raise_to(&peak);
        steady
    }
}
