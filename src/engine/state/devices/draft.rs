//! The use of devices with some changes pretended. Unlike a transaction, it needs only a shared borrow.

use smallvec::SmallVec;

use super::Devices;
use crate::engine::state::{Amounts, Cluster, NodeId, ResourceId};
use crate::model::{Amount, Card, ClaimAllocation, CounterId, DeviceUsage, DeviceUse, HashMap, Name};

#[derive(Clone)]
pub struct DeviceDraft<'a> {
    pub(super) devices: &'a Devices,
    /// Without it, no device is in use and every node has room.
    pub(super) cluster: Option<&'a Cluster>,
    changes: HashMap<CounterId, Amount>,
    /// How many more cards each node lacks.
    cards: SmallVec<[((NodeId, ResourceId), Amount); 2]>,
    /// How many more hold each shared claim.
    holders: Vec<(ClaimAllocation, i64)>,
}

impl DeviceUsage for DeviceDraft<'_> {
    fn get(&self, counter: CounterId) -> Amount {
        let real = if self.cluster.is_some() { self.devices.ledger.get(counter) } else { 0 };
        if self.changes.is_empty() { real } else { real + self.changes.get(&counter).unwrap_or(&0) }
    }

    fn add(&mut self, counter: CounterId, amount: Amount) {
        *self.changes.entry(counter).or_default() += amount;
    }
}

impl<'a> DeviceDraft<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        DeviceDraft { cluster: Some(cluster), ..DeviceDraft::unused(&cluster.devices) }
    }

    pub(super) fn unused(devices: &'a Devices) -> Self {
        DeviceDraft { devices, cluster: None, changes: HashMap::default(), cards: SmallVec::new(), holders: Vec::new() }
    }

    pub fn reset(&mut self) {
        *self = DeviceDraft { cluster: self.cluster, ..DeviceDraft::unused(self.devices) };
    }

    /// Counts the whole cards of a pod that the cluster has not been charged for.
    pub fn take_cards(&mut self, node: NodeId, request: &Amounts) {
        for &(_, resource) in &self.devices.card_resources {
            self.count_cards((node, resource), request.get(resource));
        }
    }

    fn count_cards(&mut self, place: (NodeId, ResourceId), amount: Amount) {
        match self.cards.iter_mut().find(|(other, _)| *other == place) {
            Some((_, lacking)) => *lacking += amount,
            None => self.cards.extend((amount != 0).then_some((place, amount))),
        }
    }

    fn place_of(&self, card: &Card) -> Option<(NodeId, ResourceId)> {
        self.cluster?.find(&card.node).zip(self.devices.resource_of(card))
    }

    pub(super) fn charge_use(&mut self, used: &DeviceUse, sign: Amount) {
        // kube-scheduler wants the capacity and the counters to be there for admin access too.
        if used.is_admin {
            self.charge_capacities(used, sign);
            self.charge_draws(&used.device, if self.is_shared_already(used) { 0 } else { sign });
        } else if let Some(place) = self.charge(used, sign).and_then(|card| self.place_of(card)) {
            self.count_cards(place, sign);
        }
    }

    fn is_shared_already(&self, used: &DeviceUse) -> bool {
        used.device.spec.allows_multiple && self.cluster.is_some() && self.devices.ledger.get(used.device.users) > 0
    }

    /// Counts claims in (`1`) or out (`-1`).
    pub fn charge_claims(&mut self, claims: &[ClaimAllocation], sign: i64) {
        for claim in claims {
            if claim.shared.is_none() || self.count_holder(claim, sign) == sign.max(0) {
                claim.uses.iter().filter(|used| !used.is_admin).for_each(|used| self.charge_use(used, sign.into()));
            }
        }
    }

    /// Gives how many hold the claim afterwards.
    fn count_holder(&mut self, claim: &ClaimAllocation, sign: i64) -> i64 {
        match self.holders.iter_mut().find(|(other, _)| other == claim) {
            Some((_, more)) => *more += sign,
            None => self.holders.push((claim.clone(), sign)),
        }
        self.holders_of(claim)
    }

    fn all_holders(&self, uid: &Name) -> impl Iterator<Item = &(ClaimAllocation, i64)> {
        self.cluster.and_then(|_| self.devices.shared.get(uid)).into_iter().flatten().chain(&self.holders)
    }

    fn holders_of(&self, claim: &ClaimAllocation) -> i64 {
        let all = claim.shared.iter().flat_map(|shared| self.all_holders(&shared.0));
        all.filter(|(other, _)| other == claim).map(|(_, holders)| holders).sum()
    }

    /// The devices that another pod has been given for the claim.
    pub(super) fn allocation_of(&self, uid: &Name) -> Option<&ClaimAllocation> {
        self.all_holders(uid).map(|(claim, _)| claim).find(|claim| claim.is_of(uid) && self.holders_of(claim) > 0)
    }

    pub(super) fn contests(&self, claim: &ClaimAllocation) -> bool {
        claim.uses.iter().any(|used| self.is_contested(used))
    }

    /// The card that is whole now, and would not be with this use, though no request counts it.
    pub(super) fn card_opened_by<'u>(&self, used: &'u DeviceUse) -> Option<&'u Card> {
        used.device.card.as_ref().filter(|card| !used.is_counted && !used.is_admin && self.get(card.counter) == 0)
    }

    pub(super) fn allows(&self, used: &DeviceUse) -> bool {
        let device = &used.device;
        if used.is_admin {
            return self.shares_left(device, &used.share) > 0
                && (self.is_shared_already(used) || self.has_counters(device));
        }
        // Room may be kept for whole cards without saying which.
        let has_spare = |(node, resource): (NodeId, ResourceId)| {
            let lacking =
                self.cards.iter().find(|(place, _)| *place == (node, resource)).map_or(0, |(_, count)| *count);
            self.cluster.is_none_or(|cluster| cluster[node].free.get(resource) > lacking)
        };
        self.has_room(device, &used.share)
            && self.card_opened_by(used).and_then(|card| self.place_of(card)).is_none_or(has_spare)
    }
}
