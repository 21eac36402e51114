//! Which queues ask for nodes by ProvisioningRequest, and on what terms.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::api::Kind;
use crate::api::decode::FieldError;
use crate::api::queues::QueueWire;
use crate::messages::Reason;
use crate::model::{Name, Resources};

/// The one `controllerName` whose checks Tutti carries out.
pub const PROVISIONING_CONTROLLER: &str = "kueue.x-k8s.io/provisioning-request";

/// A ClusterQueue's use of an AdmissionCheck.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckRule {
    pub name: Name,
    pub on_flavors: Vec<Name>,
}

impl CheckRule {
    pub fn covers(&self, flavor: &Name) -> bool {
        self.on_flavors.is_empty() || self.on_flavors.contains(flavor)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AdmissionCheck {
    /// The name of its ProvisioningRequestConfig.
    pub config: Name,
    pub validation_error: Option<Reason>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CheckSpec {
    controller_name: Name,
    parameters: Reference,
    /// Kueue no longer reads it either, and its older CRDs fill it in.
    #[serde(rename = "retryDelayMinutes")]
    _retry_delay_minutes: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_group: Name,
    kind: Name,
    name: Name,
}

pub(in crate::api) fn admission_check(wire: &QueueWire) -> Result<AdmissionCheck, FieldError> {
    let (CheckSpec { controller_name, parameters, .. }, mut faults) = wire.read(&[])?;
    let kind = Kind::ProvisioningRequestConfig;
    if controller_name.is_empty() {
        faults.invalid("spec.controllerName", "is missing");
    } else if controller_name != PROVISIONING_CONTROLLER {
        faults.refuse(format!("checks of the controller {controller_name}"));
    } else if parameters.api_group != kind.resource().0 || parameters.kind != kind.name() || parameters.name.is_empty()
    {
        faults.invalid("spec.parameters", "must name a ProvisioningRequestConfig of the apiGroup kueue.x-k8s.io");
    }
    let validation_error = faults.into_validation_error(Kind::AdmissionCheck, &wire.metadata);
    Ok(AdmissionCheck { config: parameters.name, validation_error })
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProvisioningConfig {
    pub provisioning_class_name: Name,
    pub parameters: BTreeMap<Name, Name>,
    managed_resources: Vec<Name>,
    retry_strategy: RetryStrategy,
    pod_set_updates: PodSetUpdates,
    pub pod_set_merge_policy: Option<MergePolicy>,
    #[serde(skip)]
    pub validation_error: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum MergePolicy {
    IdenticalPodTemplates,
    IdenticalWorkloadSchedulingRequirements,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct RetryStrategy {
    #[serde(rename = "backoffLimitCount")]
    retries: u32,
    #[serde(rename = "backoffBaseSeconds")]
    first_pause: u32,
    #[serde(rename = "backoffMaxSeconds")]
    longest_pause: u32,
}

impl Default for RetryStrategy {
    fn default() -> Self {
        RetryStrategy { retries: 3, first_pause: 60, longest_pause: 1800 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSetUpdates {
    node_selector: Vec<SelectorUpdate>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct SelectorUpdate {
    key: Name,
    #[serde(rename = "valueFromProvisioningClassDetail")]
    detail: Name,
}

impl ProvisioningConfig {
    pub(in crate::api) fn invalid(reason: Reason) -> ProvisioningConfig {
        ProvisioningConfig { validation_error: Some(reason), ..ProvisioningConfig::default() }
    }

    /// Whether pods of this size belong in a request.
    pub fn manages(&self, requests: &Resources) -> bool {
        self.managed_resources.is_empty() || self.managed_resources.iter().any(|resource| requests.get(resource) > 0)
    }

    /// The pause after a failed attempt, of which the first is 1. `None` if that was the last.
    pub fn pause_after(&self, attempt: u32) -> Option<Duration> {
        let RetryStrategy { retries, first_pause, longest_pause } = self.retry_strategy;
        let doubled = u64::from(first_pause) << attempt.saturating_sub(1).min(31);
        (attempt <= retries).then(|| Duration::from_secs(doubled.min(longest_pause.into())))
    }

    /// The labels of the nodes that a request with these `provisioningClassDetails` has brought.
    pub fn node_labels(&self, details: &BTreeMap<Name, Name>) -> Vec<(Name, Name)> {
        let updates = self.pod_set_updates.node_selector.iter();
        updates.filter_map(|update| Some((update.key.clone(), details.get(&update.detail)?.clone()))).collect()
    }
}

pub(in crate::api) fn provisioning_config(wire: &QueueWire) -> Result<ProvisioningConfig, FieldError> {
    let (config, mut faults) = wire.read::<ProvisioningConfig>(&[])?;
    if config.provisioning_class_name.is_empty() {
        faults.invalid("spec.provisioningClassName", "is missing");
    }
    let mut updates = config.pod_set_updates.node_selector.iter();
    if let Some(index) = updates.position(|update| update.key.is_empty() || update.detail.is_empty()) {
        let problem = "needs a key and a valueFromProvisioningClassDetail";
        faults.invalid(format!("spec.podSetUpdates.nodeSelector[{index}]"), problem);
    }
    let validation_error = faults.into_validation_error(Kind::ProvisioningRequestConfig, &wire.metadata);
    Ok(ProvisioningConfig { validation_error, ..config })
}
