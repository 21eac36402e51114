//! What a pod's claims ask for.

use std::sync::Arc;

use super::ClaimAllocation;
use crate::model::{Amount, Name, Toleration};

/// The API server refuses a larger allocation.
pub const MAX_DEVICES_PER_CLAIM: usize = 32;

/// The devices of a class that pass some selectors. The engine is told which those are, under its number.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub number: u64,
    pub class: Name,
    pub selectors: Vec<Name>,
}

impl std::hash::Hash for Selection {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceRequest {
    /// For an alternative, `request/alternative`.
    pub name: Name,
    pub selection: Arc<Selection>,
    /// `None` is all that match.
    pub count: Option<u32>,
    pub tolerations: Vec<Toleration>,
    pub capacity: Vec<(Name, Amount)>,
    pub is_admin: bool,
    /// The resource of which the pod's requests have one for each device.
    pub counted_as: Option<Name>,
    /// It stands for a request of that resource, and lapses on a node whose devices don't provide it.
    pub is_extended: bool,
    /// Each device that matches fills a card of that resource, and no two the same card.
    pub takes_whole_cards: bool,
    /// Some device that matches can be used from several nodes, or shares counters with one that can.
    pub may_be_remote: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Constraint {
    pub attribute: Name,
    /// Otherwise the values must match.
    pub is_distinct: bool,
    /// With none, it is for all.
    pub requests: Vec<Name>,
}

impl Constraint {
    pub fn covers(&self, request: &str) -> bool {
        let parent = request.split_once('/').map_or(request, |(parent, _)| parent);
        self.requests.is_empty() || self.requests.iter().any(|name| name == request || name == parent)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceClaim {
    /// Each with its alternatives, the best first.
    pub requests: Vec<Vec<DeviceRequest>>,
    pub constraints: Vec<Constraint>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ClaimNeed {
    /// `shared` is the claim's UID, if other pods may use it too.
    Open {
        claim: Arc<DeviceClaim>,
        shared: Option<Name>,
    },
    Allocated(ClaimAllocation),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceNeeds {
    pub claims: Vec<ClaimNeed>,
    /// Resources that the pod asks for by name, and that only a device plugin can give it.
    pub unbacked: Vec<Name>,
    /// Its driver starts a pod of its own beside it.
    pub needs_pod_slot: bool,
}

impl DeviceNeeds {
    pub fn open_claims(&self) -> impl Iterator<Item = &DeviceClaim> {
        self.claims.iter().filter_map(|need| match need {
            ClaimNeed::Open { claim, .. } => Some(&**claim),
            ClaimNeed::Allocated(_) => None,
        })
    }

    /// With every alternative.
    pub fn requests(&self) -> impl Iterator<Item = &DeviceRequest> {
        self.open_claims().flat_map(|claim| &claim.requests).flatten()
    }

    /// Whether each request has cards of its own, of which any that match will do.
    pub fn is_plain(&self) -> bool {
        let is_plain = |need: &ClaimNeed| match need {
            ClaimNeed::Open { claim, shared: None } => {
                let count = claim.requests.iter().flatten().map(|request| request.count.unwrap_or(0) as usize);
                claim.constraints.is_empty() && count.sum::<usize>() <= MAX_DEVICES_PER_CLAIM
            }
            _ => false,
        };
        let is_alone = |request: &DeviceRequest| {
            self.requests().filter(|other| other.counted_as == request.counted_as).count() == 1
        };
        self.claims.iter().all(is_plain)
            && !self.needs_pod_slot
            && self.unbacked.is_empty()
            && self.requests().all(|request| request.takes_whole_cards && is_alone(request))
    }

    /// The request, if all that the pod needs is one device for a claim of its own.
    pub fn only_device(&self) -> Option<&DeviceRequest> {
        let [ClaimNeed::Open { claim, shared: None }] = &self.claims[..] else { return None };
        let [alternatives] = &claim.requests[..] else { return None };
        let [request] = &alternatives[..] else { return None };
        let has_no_more = claim.constraints.is_empty() && self.unbacked.is_empty() && !self.needs_pod_slot;
        (has_no_more && request.count == Some(1) && !request.is_extended && !request.is_admin).then_some(request)
    }

    /// Whether what happens on other nodes can matter to it.
    pub fn looks_beyond_its_node(&self) -> bool {
        self.requests().any(|request| request.may_be_remote)
    }
}
