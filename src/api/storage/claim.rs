//! PersistentVolumeClaims.

use serde::Deserialize;

use super::Storage;
use crate::api::decode::{FieldError, Wire};
use crate::api::meta::Metadata;
use crate::api::quantity::ResourceList;
use crate::api::selector::LabelSelector;
use crate::api::{Body, Kind};
use crate::model::{Amount, Name, Selector};

/// On a claim: the node for which its volume is to be provisioned. A provisioner that fails takes it off.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub wants: Traits,
    pub selector: Selector,
    pub volume: Option<Name>,
    /// Whether the volume controller has finished binding it to that volume.
    pub bound: bool,
    pub lost: bool,
    pub deleting: bool,
    pub selected_node: Option<Name>,
    /// The UID of its controller.
    pub owner: Option<Name>,
}

/// What a claim asks for, or what a volume offers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Traits {
    pub class: Name,
    pub size: Amount,
    pub access_modes: Vec<Name>,
    pub block: bool,
    pub attributes_class: Name,
}

impl Traits {
    pub fn satisfies(&self, wants: &Traits) -> bool {
        (&self.class, self.block, &self.attributes_class) == (&wants.class, wants.block, &wants.attributes_class)
            && self.size >= wants.size
            && wants.access_modes.iter().all(|mode| self.access_modes.contains(mode))
    }

    pub fn has_mode(&self, mode: &str) -> bool {
        self.access_modes.iter().any(|other| other == mode)
    }
}

/// The fields that claims and volumes share.
pub(super) fn traits(
    metadata: &Metadata,
    class: Name,
    size: &ResourceList,
    access_modes: Vec<Name>,
    mode: &str,
    attributes_class: Name,
) -> Traits {
    let class = metadata.annotations.storage_class.clone().unwrap_or(class);
    Traits { class, size: size.rounded().get("storage"), access_modes, block: mode == "Block", attributes_class }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimWire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    storage_class_name: Name,
    resources: Requests,
    access_modes: Vec<Name>,
    volume_mode: Name,
    volume_attributes_class_name: Name,
    selector: LabelSelector,
    volume_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub phase: Name,
}

impl Wire for ClaimWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let ClaimWire { metadata, spec, status } = self;
        let claim = Claim {
            wants: traits(
                &metadata,
                spec.storage_class_name,
                &spec.resources.requests,
                spec.access_modes,
                &spec.volume_mode,
                spec.volume_attributes_class_name,
            ),
            selector: spec.selector.0,
            bound: !spec.volume_name.is_empty() && metadata.annotations.bind_completed.is_some(),
            volume: Some(spec.volume_name).filter(|name| !name.is_empty()),
            lost: status.phase == "Lost",
            deleting: metadata.deletion_timestamp.is_some(),
            owner: metadata.controller().map(|owner| owner.uid.clone()),
            selected_node: metadata.annotations.selected_node,
        };
        Ok(Storage::Claim(claim).into_body())
    }
}
