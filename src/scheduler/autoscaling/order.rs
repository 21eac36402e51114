//! What goes into a ProvisioningRequest.

use std::sync::Arc;

use super::resuming::{maker_of, pod_set_of};
use crate::api::{Kind, Meta, ObjectKey, ProvisioningConfig, RequestRecord, RequestedGang, WorkloadKey, hash_of};
use crate::cache::{Cache, Gang};
use crate::model::{Name, ScaleUp, Toleration, WantedPods};

/// With the hash, a name then fits in a label, where providers put it.
const NAME_BYTES: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub record: RequestRecord,
    pub config: Arc<ProvisioningConfig>,
    /// Its annotations may add parameters, and the request is deleted with it.
    pub owner: (Kind, Meta),
    pub pods: Vec<OrderedPods>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OrderedPods {
    pub source: PodSource,
    pub count: u32,
    pub node_labels: Vec<(Name, Name)>,
    pub tolerations: Vec<Toleration>,
}

/// Where the whole spec of such a pod can be read. The cache keeps too little of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodSource {
    Pod(ObjectKey),
    PodSet(WorkloadKey, Name),
}

/// `None` if what the gang is named after is gone.
pub(super) fn identity_of(cache: &Cache, gang: &Gang) -> Option<RequestedGang> {
    let (_, top) = cache.event_target(gang)?;
    let kind = gang.key.kind;
    let uid = if matches!(kind, Kind::Job | Kind::Pod) { &gang.key.uid } else { &top.uid };
    let (api_version, name) = (kind.api_version().into(), gang.key.key.name.clone());
    Some(RequestedGang { api_version, kind: kind.name().into(), name, uid: uid.clone() })
}

pub(super) fn source_of(cache: &Cache, gang: &Gang, pods: &WantedPods) -> Option<PodSource> {
    match pods.members.iter().find_map(|&pod| cache.pod(pod)) {
        Some(entry) => Some(PodSource::Pod(entry.meta.key.clone())),
        None => Some(PodSource::PodSet(maker_of(cache, gang)?, pod_set_of(cache, gang, pods)?.name.clone())),
    }
}

impl Order {
    pub(super) fn new(
        cache: &Cache,
        gang: &Gang,
        scale_up: &ScaleUp,
        config: &Arc<ProvisioningConfig>,
        attempt: u32,
    ) -> Option<Order> {
        let managed = || scale_up.pods.iter().filter(|pods| config.manages(&pods.shape.footprint.requests));
        let ordered = |pods: &WantedPods| {
            Some(OrderedPods {
                source: source_of(cache, gang, pods)?,
                count: pods.count,
                node_labels: pods.node_labels().map(|(key, value)| (key.clone(), value.clone())).collect(),
                tolerations: pods.tolerations.clone(),
            })
        };
        let size = |pods: &WantedPods| {
            let amounts = pods.shape.footprint.requests.iter().map(|(name, amount)| format!(",{name}={amount}"));
            hash_of(&format!("{}{}", pods.role, String::from_iter(amounts)))
        };
        let record = RequestRecord {
            scheduler: cache.config.scheduler_names.first()?.clone(),
            gang: identity_of(cache, gang)?,
            flavors: scale_up.flavors.clone(),
            since: scale_up.since.seconds(),
            attempt,
            count: managed().map(|pods| pods.count).fold(0, u32::saturating_add),
            pods: managed().map(size).fold(0, u32::wrapping_add),
        };
        let owner = cache.event_target(gang).map(|(kind, meta)| (kind, meta.clone()))?;
        Some(Order { record, config: config.clone(), owner, pods: managed().filter_map(ordered).collect() })
    }

    /// The same order has the same name, so a write that is repeated makes no second request.
    pub(super) fn key(&self) -> ObjectKey {
        let name = &self.record.gang.name;
        let prefix = name[..name.floor_char_boundary(NAME_BYTES)].trim_end_matches(['.', '-']);
        let prefix = if self.record.gang.uid.is_empty() { "pod-group" } else { prefix };
        let hash = hash_of(&serde_json::json!(self.record).to_string());
        self.owner.1.key.sibling(&format!("{prefix}-{hash:08x}").into())
    }
}
