//! A pod as the cache keeps it: what the cluster says, and what Tutti is doing to it.

use std::sync::Arc;

use crate::api::{Meta, ObjectKey, Phase, Pod, ResizableRequests, Template};
use crate::messages::Reason;
use crate::model::{GangId, Name, PodDevices, Shape};

pub struct PodEntry {
    pub meta: Meta,
    pub pod: Pod,
    /// Other schedulers' pods are in no gang, unless they may count against a queue.
    pub gang: Option<GangId>,
    /// Whether it is Tutti's to place.
    pub ours: bool,
    pub intent: Intent,
    /// Its template as it was read, if it has inherited anything.
    pub(super) own_template: Option<Arc<Template>>,
    pub(super) role_status: RoleStatus,
    pub(super) with_claims: Option<Box<WithClaims>>,
}

/// What follows from a pod's claims for volumes and for devices, if it has any.
#[derive(Clone, Default, PartialEq)]
pub(super) struct WithClaims {
    pub shape: Shape,
    /// Those that it names, and then the one for its extended resources.
    pub resource_claims: Vec<ObjectKey>,
    /// How many of them it names.
    pub named: usize,
    /// Once it is placed, and they are known.
    pub devices: Option<PodDevices>,
    /// Why it can't be placed as they are.
    pub problem: Option<Reason>,
    /// Whether the pod had a node when this was worked out.
    pub is_bound: bool,
}

impl WithClaims {
    fn device_count(&self) -> usize {
        self.devices.iter().flat_map(|claims| claims.iter()).map(|claim| claim.uses.len()).sum()
    }
}

/// What has been decided about a pod that the watch doesn't show yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intent {
    #[default]
    None,
    /// It has an allocation, and its bind is queued or under way.
    Binding,
    /// The API server has acknowledged its bind.
    Bound,
    /// It is being evicted, or its allocation is being taken back.
    Leaving,
    /// It succeeded in an earlier run.
    Retired,
}

/// Whether a JobSet's pod is part of what the JobSet runs now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleStatus {
    Now,
    /// It is left from before a restart, and is about to be deleted.
    Past,
    /// Its role is over, or its watch is ahead of the Jobs'.
    Other,
}

/// How a pod counts in its gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Unbound, and another scheduler's.
    Foreign,
    Gated,
    /// Unbound, and no part of what its JobSet runs now.
    OutOfTurn,
    /// Unbound, and `Invalid` or `Unsupported`, or without a ResourceClaim that it needs.
    Invalid,
    Waiting,
    Binding,
    Bound,
    Leaving,
    Succeeded,
    Retired,
    Failed,
}

impl Stage {
    pub(super) const COUNT: usize = Stage::Failed as usize + 1;
    pub const LIVE: [Stage; 5] = [Stage::Gated, Stage::Invalid, Stage::Waiting, Stage::Binding, Stage::Bound];
}

impl PodEntry {
    /// A claim is released when its pod has ended, and the watch on pods may be behind. The two must end together, or
    /// nothing would know whose room has come free.
    pub(super) fn with_claims_until_its_end(&self, new: Box<WithClaims>) -> Box<WithClaims> {
        let old = self.with_claims.as_ref().filter(|old| old.is_bound && !self.pod.has_ended());
        old.filter(|old| new.device_count() < old.device_count()).map_or(new, Box::clone)
    }

    pub(super) fn new(meta: Meta, pod: Pod, gang: Option<GangId>, ours: bool, intent: Intent) -> PodEntry {
        PodEntry { meta, pod, gang, ours, intent, own_template: None, role_status: RoleStatus::Now, with_claims: None }
    }

    /// For a pod that doesn't exist yet.
    pub(super) fn placeholder(pod: Pod) -> PodEntry {
        PodEntry::new(Meta::default(), pod, None, true, Intent::None)
    }

    pub fn as_read(&self) -> &Arc<Template> {
        self.own_template.as_ref().unwrap_or(&self.pod.template)
    }

    pub fn shape(&self) -> &Shape {
        self.with_claims.as_ref().map_or(&self.pod.template.shape, |with_claims| &with_claims.shape)
    }

    pub fn resource_claims(&self) -> &[ObjectKey] {
        self.with_claims.as_ref().map_or(&[], |with_claims| &with_claims.resource_claims)
    }

    pub(super) fn extended_claim(&self) -> Option<&ObjectKey> {
        self.resource_claims().get(self.with_claims.as_ref()?.named)
    }

    pub fn devices(&self) -> Option<&PodDevices> {
        self.with_claims.as_ref()?.devices.as_ref()
    }

    /// The claim or template through which it joins a ComputeDomain.
    pub(super) fn compute_domain(&self) -> Option<&Name> {
        self.shape().footprint.devices.as_ref()?.compute_domain.as_ref()
    }

    /// Why it can't be placed anywhere, by itself or by its claims.
    pub fn validation_error(&self) -> Option<&Reason> {
        self.pod.template.validation_error.as_ref().or_else(|| self.with_claims.as_ref()?.problem.as_ref())
    }

    pub fn claims(&self) -> impl Iterator<Item = ObjectKey> {
        self.pod.template.claims.iter().map(|claim| claim.key(&self.meta))
    }

    pub fn size(&self) -> ResizableRequests {
        ResizableRequests::of(&self.pod.template.shape.footprint.requests)
    }

    pub(super) fn lacks_confirmed_charge(&self) -> bool {
        self.ours
            && self.pod.node.is_some()
            && self.pod.confirmed_charge().is_none_or(|charge| charge.size != Some(self.size()))
    }

    /// Whether it is on a node or waits for one, and so is part of its gang's present run.
    pub fn is_live(&self) -> bool {
        Stage::LIVE.contains(&self.stage())
    }

    pub fn stage(&self) -> Stage {
        match (self.pod.phase, self.intent) {
            (_, Intent::Retired) => Stage::Retired,
            (Phase::Succeeded | Phase::Failed, _) if self.role_status == RoleStatus::Past => Stage::Retired,
            (Phase::Succeeded, _) => Stage::Succeeded,
            _ if self.pod.terminating => Stage::Leaving,
            (Phase::Failed, _) => Stage::Failed,
            (_, Intent::Leaving) => Stage::Leaving,
            _ if self.role_status == RoleStatus::Past && (self.pod.node.is_some() || self.intent == Intent::Bound) => {
                Stage::Leaving
            }
            (_, Intent::Bound) => Stage::Bound,
            _ if self.pod.node.is_some() => Stage::Bound,
            (_, Intent::Binding) => Stage::Binding,
            _ if !self.ours => Stage::Foreign,
            _ if self.role_status != RoleStatus::Now => Stage::OutOfTurn,
            _ if self.pod.gated => Stage::Gated,
            _ if self.validation_error().is_some() => Stage::Invalid,
            _ => Stage::Waiting,
        }
    }
}
