//! The objects that quota and preemption depend on.
//!
//! Upstream's webhooks may be absent, so their checks are made here. An object that fails one is kept, with a
//! validation error.

mod budget;
mod flavor;
mod groups;
mod kueue;
mod manifest;
mod volcano;

pub(super) use budget::BudgetWire;
pub(super) use manifest::{QueueWire, stand_in};

use serde::Deserialize;
use serde_json::Value;

use super::{
    AdmissionCheck, CheckRule, FairShareUsage, Kind, LimitRange, ProvisioningConfig, ProvisioningRequest,
    ResourceQuota, RuntimeClass,
};
use crate::messages::Reason;
use crate::model::{Amount, DisruptionBudget, Flavor, Name, Queue, QueueKind, Selector};
use std::sync::Arc;

/// The Volcano Queue that is the parent of those that name none.
pub const ROOT_QUEUE: &str = "root";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Queueing {
    Queue(QueueObject),
    LocalQueue(LocalQueue),
    Flavor(FlavorObject),
    WorkloadPriority(i32),
    LimitRange(LimitRange),
    ResourceQuota(ResourceQuota),
    RuntimeClass(RuntimeClass),
    Budget(DisruptionBudget),
    AdmissionCheck(AdmissionCheck),
    ProvisioningConfig(Arc<ProvisioningConfig>),
    ProvisioningRequest(ProvisioningRequest),
    Usage(Arc<FairShareUsage>),
}

impl Queueing {
    pub fn kind(&self) -> Kind {
        match self {
            Queueing::Queue(queue) => Kind::of_queue(queue.kind).unwrap_or(Kind::ClusterQueue),
            Queueing::LocalQueue(_) => Kind::LocalQueue,
            Queueing::Flavor(_) => Kind::ResourceFlavor,
            Queueing::WorkloadPriority(_) => Kind::WorkloadPriorityClass,
            Queueing::LimitRange(_) => Kind::LimitRange,
            Queueing::ResourceQuota(_) => Kind::ResourceQuota,
            Queueing::RuntimeClass(_) => Kind::RuntimeClass,
            Queueing::Budget(_) => Kind::DisruptionBudget,
            Queueing::AdmissionCheck(_) => Kind::AdmissionCheck,
            Queueing::ProvisioningConfig(_) => Kind::ProvisioningRequestConfig,
            Queueing::ProvisioningRequest(_) => Kind::ProvisioningRequest,
            Queueing::Usage(_) => Kind::FairShareUsage,
        }
    }

    /// Of the kinds that have a status for Tutti to write.
    pub fn observed(&self) -> Option<&Observed> {
        match self {
            Queueing::Queue(queue) => Some(&queue.observed),
            Queueing::LocalQueue(queue) => Some(&queue.observed),
            _ => None,
        }
    }
}

/// A ClusterQueue, a Cohort or a Volcano Queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueObject {
    pub kind: QueueKind,
    /// With a validation error, it lends nothing.
    pub spec: Queue,
    /// Who may use it. `None` matches no namespace.
    pub namespaces: Option<Selector>,
    pub stop: StopPolicy,
    pub checks: Vec<CheckRule>,
    pub terminating: bool,
    /// `Invalid` or `Unsupported`.
    pub validation_error: Option<Reason>,
    pub observed: Observed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalQueue {
    pub cluster_queue: Name,
    /// In thousandths.
    pub weight: Amount,
    pub stop: StopPolicy,
    pub validation_error: Option<Reason>,
    pub observed: Observed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlavorObject {
    pub flavor: Flavor,
    pub topology: Option<Name>,
    pub validation_error: Option<Reason>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum StopPolicy {
    #[default]
    None,
    /// Nothing new starts.
    Hold,
    /// What runs is evicted too.
    HoldAndDrain,
}

/// What it takes to write an object's status. It changes with every such write, and no decision depends on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// The version in which it was read.
    pub api_version: Name,
    pub generation: i64,
    pub status: Value,
}
