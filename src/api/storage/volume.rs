//! PersistentVolumes, and the nodes that can reach them.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::claim::{Status, Traits, traits};
use super::{MIGRATED, Storage};
use crate::api::decode::{FieldError, Wire};
use crate::api::meta::Metadata;
use crate::api::quantity::ResourceList;
use crate::api::selector::NodeSelector;
use crate::api::{Body, Kind, ObjectKey};
use crate::model::{Attachable, Labels, Name, NodeTerm, Operator, Reach, Requirement, Selector};

/// The old names of the zone and region labels, and the present ones.
const ZONE_LABELS: [(&str, &str); 2] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub traits: Traits,
    pub labels: Labels,
    /// The claim that it is bound to or reserved for, and its UID if that is given.
    pub claim: Option<(ObjectKey, Name)>,
    /// Whether a claim that doesn't have it yet could get it.
    pub available: bool,
    pub reach: Reach,
    pub attachable: Option<Attachable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeWire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    storage_class_name: Name,
    capacity: ResourceList,
    access_modes: Vec<Name>,
    volume_mode: Name,
    volume_attributes_class_name: Name,
    claim_ref: Option<ClaimRef>,
    node_affinity: NodeAffinity,
    csi: Option<Csi>,
    aws_elastic_block_store: Option<IgnoredAny>,
    gce_persistent_disk: Option<IgnoredAny>,
    azure_disk: Option<IgnoredAny>,
    cinder: Option<IgnoredAny>,
    portworx_volume: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: Name,
    name: Name,
    uid: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Csi {
    driver: Name,
    volume_handle: Name,
}

/// A volume's zone labels bind only nodes that have some zone label themselves. `a__b` means either zone.
fn zone_terms(labels: &Labels) -> impl Iterator<Item = Vec<NodeTerm>> {
    let term = |requirements: Vec<(&str, Operator)>| {
        let requirements = requirements.into_iter().map(|(key, operator)| Requirement { key: key.into(), operator });
        NodeTerm { labels: Selector(requirements.collect()), name: Vec::new() }
    };
    let keys = || ZONE_LABELS.into_iter().flat_map(|(old, new)| [(old, new), (new, new)]);
    keys().filter_map(move |(key, present_key)| {
        let zones = Operator::In(labels.get(key)?.split("__").map(|zone| zone.trim().into()).collect());
        Some(vec![
            term(keys().map(|(key, _)| (key, Operator::DoesNotExist)).collect()),
            term(vec![(key, zones.clone())]),
            term(vec![(key, Operator::DoesNotExist), (present_key, zones)]),
        ])
    })
}

impl Wire for VolumeWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let VolumeWire { metadata, spec, status } = self;
        let affinity = spec
            .node_affinity
            .required
            .as_ref()
            .map(NodeSelector::terms)
            .transpose()
            .map_err(FieldError::at("spec.nodeAffinity"))?;
        let sources = [
            spec.aws_elastic_block_store,
            spec.gce_persistent_disk,
            spec.azure_disk,
            spec.cinder,
            spec.portworx_volume,
        ];
        let migrated = sources.iter().zip(MIGRATED).find(|(source, _)| source.is_some());
        let migrated = migrated.map(|(_, (_, driver))| Attachable::new(driver.into(), metadata.name.clone()));
        let volume = Volume {
            traits: traits(
                &metadata,
                spec.storage_class_name,
                &spec.capacity,
                spec.access_modes,
                &spec.volume_mode,
                spec.volume_attributes_class_name,
            ),
            claim: spec.claim_ref.map(|ClaimRef { namespace, name, uid }| (ObjectKey { namespace, name }, uid)),
            // Only a manifest has no phase.
            available: matches!(status.phase.as_str(), "Available" | "") && metadata.deletion_timestamp.is_none(),
            reach: Reach(affinity.into_iter().chain(zone_terms(&metadata.labels)).collect()),
            attachable: spec.csi.map(|csi| Attachable::new(csi.driver, csi.volume_handle)).or(migrated),
            labels: metadata.labels,
        };
        Ok(Storage::Volume(volume).into_body())
    }
}
