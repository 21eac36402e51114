//! A ProvisioningRequest: whose it is, and what its autoscaler has said.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::api::decode::{FieldError, Wire};
use crate::api::meta::{Metadata, parse_time};
use crate::api::pod::Condition;
use crate::api::{Body, Kind, Queueing};
use crate::model::{Name, Time, printable};

/// On a request of Tutti's. The value is a [`RequestRecord`] in JSON.
pub const REQUESTED_FOR: &str = "scheduling.tutti.dev/requested-for";
/// On a pod that uses the nodes of a request.
pub const CONSUME_REQUEST: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
pub const CONSUME_CLASS: &str = "autoscaling.x-k8s.io/provisioning-class-name";

const MAX_MESSAGE_BYTES: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProvisioningRequest {
    /// `None` if it isn't Tutti's.
    pub record: Option<RequestRecord>,
    pub class: Name,
    /// The names of its PodTemplates.
    pub templates: Vec<Name>,
    pub state: RequestState,
    /// What the autoscaler says of that state.
    pub message: Name,
    pub details: BTreeMap<Name, Name>,
}

/// All that a new scheduler needs to carry on with a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestRecord {
    pub scheduler: Name,
    pub gang: RequestedGang,
    pub flavors: Vec<Name>,
    /// When the gang began to ask, in seconds.
    pub since: i64,
    /// From 1, for these flavors.
    pub attempt: u32,
    pub count: u32,
    /// A hash of their roles and sizes.
    pub pods: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestedGang {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    /// Empty for a group of plain pods.
    pub uid: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RequestState {
    /// No autoscaler has taken it, or the one that has finds no capacity and goes on trying.
    #[default]
    Doubtful,
    Accepted,
    Provisioned(Time),
    /// Its nodes are no longer kept for it.
    BookingExpired(Time),
    CapacityRevoked,
    Failed(Time),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::api) struct RequestWire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    provisioning_class_name: Name,
    pod_sets: Vec<PodSet>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSet {
    pod_template_ref: Reference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    provisioning_class_details: BTreeMap<Name, Name>,
}

impl Status {
    /// With the condition that explains it. The order is Kueue's.
    fn state(&self, created: Time) -> (RequestState, Option<&Condition>) {
        let find = |name: &str| self.conditions.iter().find(|condition| condition.r#type == name);
        let holds = |name: &str| find(name).filter(|condition| condition.status == "True");
        let outcomes = [
            ("Failed", RequestState::Failed as fn(Time) -> RequestState),
            ("CapacityRevoked", |_| RequestState::CapacityRevoked),
            ("BookingExpired", RequestState::BookingExpired),
            ("Provisioned", RequestState::Provisioned),
        ];
        if let Some((condition, state)) = outcomes.into_iter().find_map(|(name, state)| Some((holds(name)?, state))) {
            let since = condition.last_transition_time.as_ref().and_then(|time| parse_time(time).ok());
            return (state(since.unwrap_or(created)), Some(condition));
        }
        let progress = find("Provisioned");
        let lacks_capacity = progress.is_some_and(|condition| condition.reason == "CapacityIsNotFound");
        let is_promising = holds("Accepted").is_some() && !lacks_capacity;
        (if is_promising { RequestState::Accepted } else { RequestState::Doubtful }, progress)
    }
}

fn in_words(condition: &Condition) -> Name {
    let text = if condition.message.is_empty() { &*condition.reason } else { &condition.message };
    printable(text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].trim_end_matches(['.', ' '])).into()
}

impl Wire for RequestWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let RequestWire { metadata, spec, status } = self;
        let (state, condition) = status.state(metadata.meta().created);
        let record = metadata.annotations.requested_for.as_deref().filter(|_| metadata.deletion_timestamp.is_none());
        Ok(Body::Queueing(Box::new(Queueing::ProvisioningRequest(ProvisioningRequest {
            record: record.and_then(|text| serde_json::from_str(text).ok()),
            class: spec.provisioning_class_name,
            templates: spec.pod_sets.into_iter().map(|pods| pods.pod_template_ref.name).collect(),
            state,
            message: condition.map(in_words).unwrap_or_default(),
            details: status.provisioning_class_details,
        }))))
    }
}
