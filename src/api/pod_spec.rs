//! A pod's spec, and the [`Shape`] that it gives.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::decode::FieldError;
use super::devices::{PodClaimWire, PodClaims};
use super::meta::{Meta, Metadata, ObjectKey, labels};
use super::peer_rules::{ANTI_AFFINITY, PodAffinity, SpreadConstraint, peer_rules};
use super::quantity::ResourceList;
use super::requests::{Container, Parts, Requirements, Resize, Sizes};
use super::selector::{NodeSelector, NodeSelectorTerm, equal_to};
use super::toleration::TolerationWire;
use super::workloads::native_workload::WorkloadRef;
use super::{Dialect, GroupName};
use crate::messages::{Reason, Why};
use crate::model::{Footprint, HostPort, Labels, Name, NodeRules, Shape};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub scheduler_name: Name,
    pub node_name: Name,
    pub priority: Option<i32>,
    pub priority_class_name: Name,
    pub preemption_policy: Name,
    pub runtime_class_name: Name,
    pub restart_policy: Name,
    pub active_deadline_seconds: Option<i64>,
    pub scheduling_gates: Vec<IgnoredAny>,
    pub containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: ResourceList,
    #[serde(deserialize_with = "labels")]
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<TolerationWire>,
    topology_spread_constraints: Vec<SpreadConstraint>,
    host_network: bool,
    host_users: Option<bool>,
    volumes: Vec<Volume>,
    resource_claims: Vec<PodClaimWire>,
    pub workload_ref: Option<WorkloadRef>,
    scheduling_group: SchedulingGroup,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchedulingGroup {
    pod_group_name: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Preference {
    weight: u8,
    preference: NodeSelectorTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: Name,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    // Disks that are named in the pod itself have rules of their own about sharing.
    aws_elastic_block_store: Option<IgnoredAny>,
    gce_persistent_disk: Option<IgnoredAny>,
    azure_disk: Option<IgnoredAny>,
    cinder: Option<IgnoredAny>,
    portworx_volume: Option<IgnoredAny>,
    vsphere_volume: Option<IgnoredAny>,
    rbd: Option<IgnoredAny>,
    iscsi: Option<IgnoredAny>,
}

impl Volume {
    fn is_inline_disk(&self) -> bool {
        let disks = [
            self.aws_elastic_block_store,
            self.gce_persistent_disk,
            self.azure_disk,
            self.cinder,
            self.portworx_volume,
            self.vsphere_volume,
            self.rbd,
            self.iscsi,
        ];
        disks.iter().any(Option::is_some)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimUse {
    Named(Name),
    /// The name of a volume for which a controller makes the pod a claim of its own.
    Ephemeral(Name),
}

impl ClaimUse {
    pub fn key(&self, pod: &Meta) -> ObjectKey {
        match self {
            ClaimUse::Named(name) => pod.key.sibling(name),
            ClaimUse::Ephemeral(volume) => pod.key.sibling(&format!("{}-{volume}", pod.key.name).into()),
        }
    }
}

impl PodSpec {
    pub fn shape(&self, owner: &Metadata, resize: &Resize<'_>) -> Result<Shape, FieldError> {
        let parts = Parts {
            containers: &self.containers,
            init_containers: &self.init_containers,
            pod_level: &self.resources,
            overhead: &self.overhead,
        };
        let Affinity { pod_affinity, pod_anti_affinity, .. } = &self.affinity;
        let repels = pod_anti_affinity.required(owner, ANTI_AFFINITY)?;
        let footprint = Arc::new(Footprint {
            requests: parts.requests(resize),
            ports: self.host_ports(),
            anti_affinity: repels,
            ..Footprint::default()
        });
        // Once a pod has a node, its other rules no longer matter, and are not worth their memory.
        if !self.node_name.is_empty() {
            return Ok(Shape { footprint, ..Shape::default() });
        }
        let peers = peer_rules(owner, pod_affinity, pod_anti_affinity, &self.topology_spread_constraints)?;
        Ok(Shape { footprint, rules: Arc::new(self.node_rules()?), peers: peers.map(Arc::new), claims: None })
    }

    pub fn has_toleration_for(&self, key: &str) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(key))
    }

    pub fn node_failure_seconds(&self) -> u32 {
        let covering = self.tolerations.iter().filter(|toleration| toleration.covers("node.kubernetes.io/unreachable"));
        covering.filter_map(TolerationWire::seconds).min().unwrap_or(0)
    }

    pub fn into_sizes(self) -> Sizes {
        let slim = |all: Vec<Container>| all.into_iter().map(Container::into_size).collect();
        let containers = slim(self.containers);
        let init_containers = slim(self.init_containers);
        Sizes { containers, init_containers, pod_level: self.resources, overhead: self.overhead }
    }

    pub fn claims(&self) -> Vec<ClaimUse> {
        let claim = |volume: &Volume| match &volume.persistent_volume_claim {
            Some(source) => Some(ClaimUse::Named(source.claim_name.clone())),
            None => volume.ephemeral.map(|_| ClaimUse::Ephemeral(volume.name.clone())),
        };
        self.volumes.iter().filter_map(claim).collect()
    }

    pub fn resource_claims(&self) -> Result<Option<Arc<PodClaims>>, FieldError> {
        PodClaims::of(&self.resource_claims, &self.init_containers, &self.containers)
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let long_running = self.containers.iter().chain(self.init_containers.iter().filter(|init| init.is_sidecar()));
        let ports = long_running.flat_map(|container| &container.ports).map(|port| HostPort {
            // The API server fills these in on a pod, but not on a template.
            port: if port.host_port == 0 && self.host_network { port.container_port } else { port.host_port },
            protocol: if port.protocol.is_empty() { "TCP".into() } else { port.protocol.clone() },
            address: Some(port.host_ip.clone()).filter(|address| !address.is_empty() && address != "0.0.0.0"),
        });
        ports.filter(|port| port.port > 0).collect()
    }

    fn node_rules(&self) -> Result<NodeRules, FieldError> {
        let affinity = self.affinity.node_affinity.required.as_ref().map(NodeSelector::terms).transpose();
        let tolerations = self.tolerations.iter().enumerate().map(|(index, toleration)| {
            toleration.toleration().map_err(|problem| FieldError::at(format!("spec.tolerations[{index}]"))(problem))
        });
        let preferred = self.affinity.node_affinity.preferred.iter();
        Ok(NodeRules {
            selector: equal_to(&self.node_selector),
            affinity: affinity.map_err(FieldError::at("spec.affinity.nodeAffinity"))?,
            tolerations: tolerations.collect::<Result<_, _>>()?,
            // A preference that makes no sense is met by no node.
            preferred: preferred
                .filter_map(|preference| Some((preference.weight.into(), preference.preference.term().ok()?)))
                .collect(),
            features: self.required_features(),
            ..NodeRules::default()
        })
    }

    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    /// Those that kube-scheduler's NodeDeclaredFeatures infers from a spec.
    fn required_features(&self) -> Vec<Name> {
        let features = [
            (self.all_containers().any(Container::restarts_all_containers), "RestartAllContainersOnContainerExits"),
            (self.host_network && self.host_users == Some(false), "UserNamespacesHostNetworkSupport"),
            (self.all_containers().any(Container::has_bind_mount_options), "VolumeBindMountOptions"),
        ];
        features.into_iter().filter(|(needed, _)| *needed).map(|(_, feature)| Name::new_static(feature)).collect()
    }

    /// A part of a GPU, for which Volcano's device plugins wait for the scheduler to choose the device.
    fn shared_gpu(&self) -> Option<&Name> {
        let lists =
            self.all_containers().flat_map(|container| [&container.resources.requests, &container.resources.limits]);
        let mut names = lists.flat_map(ResourceList::iter).filter(|(_, quantity)| quantity.0 > 0).map(|(name, _)| name);
        names.find(|name| name.starts_with("volcano.sh/vgpu-") || name.starts_with("volcano.sh/gpu-"))
    }

    /// The first hard constraint that Tutti can't honour.
    pub fn unsupported(&self, metadata: &Metadata) -> Option<Reason> {
        let numa_policy = metadata.annotations.numa_policy.as_deref().unwrap_or_default();
        let constraints = [
            (!matches!(numa_policy, "" | "none"), "the annotation volcano.sh/numa-topology-policy"),
            (self.tolerations.iter().any(TolerationWire::compares), "a toleration with Lt or Gt"),
            (
                self.volumes.iter().any(Volume::is_inline_disk),
                "a disk that is named in the pod and not through a claim",
            ),
        ];
        let constraint = constraints.into_iter().find(|(used, _)| *used).map(|(_, what)| what.to_owned());
        let what =
            constraint.or_else(|| Some(format!("a request for {} (Volcano's GPU sharing)", self.shared_gpu()?)))?;
        Some(
            Why::Unsupported { problem: format!("Tutti can't honour {what}; remove it, or use another scheduler.") }
                .into(),
        )
    }

    pub fn group(&self, metadata: &Metadata) -> Option<GroupName> {
        let native =
            || Some(GroupName { dialect: Dialect::Native, name: self.scheduling_group.pod_group_name.clone()? });
        metadata.group().or_else(native)
    }
}

impl PodSpec {
    /// Takes these keys, which have commas between them, out of the `nodeSelector`.
    pub(super) fn take_from_selector(&mut self, keys: &str) -> Labels {
        let pairs = self.node_selector.iter().map(|(key, value)| (key.clone(), value.clone()));
        let (taken, left): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| keys.split(',').any(|other| other == key));
        self.node_selector = left.into_iter().collect();
        taken.into_iter().collect()
    }
}
