//! The devices that claims have been given, and what they cost.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Device, DeviceReach};
use crate::model::{Amount, Name, NodeTerm, Operator, Reach, Resources};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceShare {
    Sole,
    /// So much of each of the device's capacities.
    Part(SmallVec<[Amount; 1]>),
}

impl DeviceShare {
    pub fn amounts(&self) -> &[Amount] {
        if let DeviceShare::Part(amounts) = self { amounts } else { &[] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceUse {
    pub request: Name,
    pub device: Arc<Device>,
    pub share: DeviceShare,
    /// It takes nothing from others.
    pub is_admin: bool,
    /// Whether its pod's requests have the device's card.
    pub is_counted: bool,
}

impl DeviceUse {
    fn key(&self) -> impl Ord + Hash {
        (self.device.owners, &self.request, &self.share, self.is_admin, self.is_counted)
    }
}

impl Hash for DeviceUse {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl PartialOrd for DeviceUse {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for DeviceUse {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimAllocation {
    pub uses: SmallVec<[DeviceUse; 1]>,
    /// If several may have it: the claim's UID, and where it can be used. Its devices then count once for them all.
    pub shared: Option<Arc<(Name, Reach)>>,
}

impl ClaimAllocation {
    pub fn is_of(&self, uid: &Name) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.0 == *uid)
    }
}

/// One for each of a pod's claims.
pub type PodDevices = Arc<[ClaimAllocation]>;

/// Where a claim can be used that got these devices for a pod on this node. `None` is everywhere.
pub fn node_term_for(uses: &[DeviceUse], node: &Name) -> Option<NodeTerm> {
    let mut all = NodeTerm::default();
    for spec in uses.iter().map(|used| &used.device.spec) {
        match &spec.reach {
            DeviceReach::AllNodes if !spec.binds_to_node => {}
            DeviceReach::Selected(term) if !spec.binds_to_node => {
                let labels: Vec<_> = term.labels.0.iter().filter(|one| !all.labels.0.contains(one)).cloned().collect();
                let names: Vec<_> = term.name.iter().filter(|one| !all.name.contains(one)).cloned().collect();
                all.labels.0.extend(labels);
                all.name.extend(names);
            }
            _ => return Some(NodeTerm::by_name(Operator::In(vec![node.clone()]))),
        }
    }
    (all != NodeTerm::default()).then_some(all)
}

/// What devices cost a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceCost {
    /// A ClusterQueue must cover these.
    pub quota: Resources,
    /// Volcano's keys. They count where a queue states them.
    pub keys: Resources,
}

impl DeviceCost {
    pub fn plus(&self, other: &DeviceCost, times: Amount) -> DeviceCost {
        DeviceCost { quota: self.quota.plus(&other.quota, times), keys: self.keys.plus(&other.keys, times) }
    }

    /// For devices whose quota the pod's own requests stand for.
    pub fn only_keys(self) -> DeviceCost {
        DeviceCost { keys: self.keys, ..DeviceCost::default() }
    }

    pub fn larger(&self, other: &DeviceCost) -> DeviceCost {
        DeviceCost { quota: self.quota.larger(&other.quota), keys: self.keys.larger(&other.keys) }
    }
}

/// What a pod's claims add to its footprint.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceCharge {
    /// The part of its requests that stands for whole cards. Its queue pays the costs instead.
    pub counted: Resources,
    /// Each with the claim's UID if that is shared. Only one of its pods has to pay for such a claim.
    pub costs: Vec<(Option<Name>, DeviceCost)>,
    /// The claim or template through which it joins a ComputeDomain.
    pub compute_domain: Option<Name>,
}

impl DeviceCharge {
    pub fn total(&self) -> DeviceCost {
        self.costs.iter().fold(DeviceCost::default(), |sum, (_, cost)| sum.plus(cost, 1))
    }
}
