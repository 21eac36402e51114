//! Devices within one trial. A member that finds none free may have the devices of earlier members chosen anew, so
//! whether members fit doesn't depend on the order in which they were placed.

use std::cell::Cell;

use smallvec::SmallVec;

use super::task::Task;
use super::{PodSets, Solver};
use crate::engine::state::{Claimant, DeviceDraft, Fitness, NoDevices, NodeId, PODS, Steps, allocate, matching};
use crate::model::{
    Amount, ClaimAllocation, ClaimNeed, DeviceNeeds, DeviceRequest, DeviceShare, DeviceUsage, HashSet, Name,
    PodDevices, Reach,
};

/// How often the searches of one trial may take a choice back, before each gets only a few.
const STEPS_PER_TRIAL: u32 = 100_000;

#[derive(Default)]
pub struct DeviceSearch {
    pub is_needed: bool,
    /// All members take whole cards, and those that take cards of one resource take any of the same.
    is_plain: bool,
    /// Members on different nodes may compete for a device.
    spans_nodes: bool,
    steps_spent: Cell<u32>,
    was_cut_short: Cell<bool>,
}

/// A member that is placed: its node assignment, and its place in that.
type Placed = (usize, usize);

/// Devices for one more member.
pub struct DeviceOffer {
    devices: PodDevices,
    /// The members that would get other devices than they have.
    moved: Vec<(Placed, PodDevices)>,
}

impl DeviceSearch {
    pub fn new(pod_sets: &PodSets) -> DeviceSearch {
        if !pod_sets.has_devices {
            return DeviceSearch::default();
        }
        let all = || pod_sets.sets.iter().filter_map(|pod_set| pod_set.shape.rules.devices.as_deref());
        let choice =
            |request: &DeviceRequest| (request.selection.number, request.tolerations.clone(), request.capacity.clone());
        let choices: HashSet<_> =
            all().flat_map(DeviceNeeds::requests).map(|one| (&one.counted_as, choice(one))).collect();
        let resources: HashSet<_> = choices.iter().map(|(resource, _)| resource).collect();
        DeviceSearch {
            is_needed: true,
            is_plain: all().all(DeviceNeeds::is_plain) && choices.len() == resources.len(),
            spans_nodes: all().any(DeviceNeeds::looks_beyond_its_node),
            ..DeviceSearch::default()
        }
    }

    /// Whether a member that got no devices is proven to have none.
    pub fn is_exhaustive(&self) -> bool {
        !self.was_cut_short.get()
    }
}

impl<'a> Solver<'a> {
    pub(super) fn needs(&self, pod_set: usize) -> Option<&'a DeviceNeeds> {
        self.pod_sets.sets[pod_set].shape.rules.devices.as_deref()
    }

    /// Whether each member needs a search of its own.
    pub(super) fn searches_devices(&self, pod_set: usize) -> bool {
        self.devices.is_needed && !self.devices.is_plain && self.needs(pod_set).is_some()
    }

    /// Whether the devices that a node has for a member can make it a better or a worse one.
    pub(super) fn ranks_devices(&self, pod_set: usize) -> bool {
        let is_counted = |request: &DeviceRequest| request.takes_whole_cards || request.is_admin;
        self.searches_devices(pod_set) && self.needs(pod_set).is_some_and(|needs| !needs.requests().all(is_counted))
    }

    pub(super) fn has_alternatives(&self, pod_set: usize) -> bool {
        let mut requests =
            self.needs(pod_set).into_iter().flat_map(DeviceNeeds::open_claims).flat_map(|claim| &claim.requests);
        requests.any(|alternatives| alternatives.len() > 1)
    }

    pub(super) fn has_devices_for(&self, pod_set: usize, node: NodeId) -> bool {
        !self.devices.is_needed || self.device_places(pod_set, node, 1) > 0
    }

    /// How many more members the node has devices for, up to `most`. It is too high only if a search stopped early.
    pub(super) fn device_places(&self, pod_set: usize, node: NodeId, most: u32) -> u32 {
        let Some((needs, host)) = self.needs(pod_set).zip(self.cluster()[node].node.as_deref()) else { return most };
        if self.devices.is_plain {
            return needs.requests().fold(most, |most, request| self.cluster().devices.places_for(host, request, most));
        }
        let mut draft = DeviceDraft::new(self.cluster());
        for placed in 0..most {
            match self.add_member(&mut draft, pod_set, node, placed, false) {
                Ok(_) => {}
                Err(NoDevices::Undecided) if placed > 0 => return most,
                Err(_) => return placed,
            }
        }
        most
    }

    /// The draft has so many members of the pod set on the node that the trial has not.
    fn add_member(
        &self,
        draft: &mut DeviceDraft<'_>,
        pod_set: usize,
        node: NodeId,
        drafted: u32,
        is_final: bool,
    ) -> Result<DeviceOffer, NoDevices> {
        let needs = self.needs(pod_set).ok_or(NoDevices::Impossible)?;
        if needs.needs_pod_slot && self.cluster()[node].free.get(PODS) < Amount::from(drafted) + 2 {
            return Err(NoDevices::Impossible);
        }
        let newcomer = Claimant { node, needs };
        draft.take_cards(node, self.request(pod_set));
        let alone = self.search(draft, &[newcomer], is_final);
        let neighbours = if alone.is_ok() { Vec::new() } else { self.neighbours(node, needs) };
        if alone.is_ok() || neighbours.is_empty() && drafted == 0 {
            return Ok(DeviceOffer { devices: alone?.remove(0), moved: Vec::new() });
        }
        draft.reset();
        for _ in 0..=drafted {
            draft.take_cards(node, self.request(pod_set));
        }
        for &((assignment, index), _) in &neighbours {
            draft.charge_claims(&self.trial.node_assignments()[assignment].devices[index], -1);
        }
        if !neighbours.is_empty() {
            self.search(&mut draft.clone(), &[newcomer], false)?;
        }
        let newcomers = std::iter::repeat_n(newcomer, drafted as usize + 1);
        let all: Vec<_> = neighbours.iter().map(|(_, claimant)| *claimant).chain(newcomers).collect();
        let mut found = self.search(draft, &all, is_final)?;
        let devices = found.pop().ok_or(NoDevices::Impossible)?;
        Ok(DeviceOffer { devices, moved: neighbours.iter().map(|(placed, _)| *placed).zip(found).collect() })
    }

    fn search(
        &self,
        draft: &mut DeviceDraft<'_>,
        claimants: &[Claimant<'_>],
        is_final: bool,
    ) -> Result<Vec<PodDevices>, NoDevices> {
        let DeviceSearch { steps_spent, was_cut_short, .. } = &self.devices;
        let has_steps = is_final || steps_spent.get() < STEPS_PER_TRIAL;
        let mut steps = Steps { is_final, ..if has_steps { Steps::default() } else { Steps::few() } };
        let (before, unchanged) = (steps.left, is_final.then(|| draft.clone()));
        let mut found = allocate(draft, claimants, &mut steps);
        steps_spent.set(steps_spent.get().saturating_add(before - steps.left));
        // In the usual order, this search has been seen to succeed.
        if let Some(unchanged) = unchanged.filter(|_| found == Err(NoDevices::Undecided)) {
            *draft = unchanged;
            found = allocate(draft, claimants, &mut Steps::default());
        }
        was_cut_short.set(was_cut_short.get() || found == Err(NoDevices::Undecided));
        found
    }

    /// The placed members whose devices a member on this node could want.
    fn neighbours(&self, node: NodeId, wanted: &DeviceNeeds) -> Vec<(Placed, Claimant<'a>)> {
        let looks_afar = |need: &&ClaimNeed| matches!(need, ClaimNeed::Open { claim, .. } if claim.requests.iter().flatten().any(|request| request.may_be_remote));
        let has_one_such_claim = wanted.claims.iter().filter(looks_afar).count() <= 1;
        let is_in_the_way = |claim: &ClaimAllocation| {
            let is_its_own = |(uid, reach): &(Name, Reach)| {
                let is_it = |need: &ClaimNeed| matches!(need, ClaimNeed::Open { shared: Some(own), .. } if own == uid);
                let reaches = self.cluster()[node].node.as_deref().is_some_and(|node| reach.includes(node));
                has_one_such_claim && reaches && wanted.claims.iter().any(is_it)
            };
            claim
                .shared
                .as_deref()
                .map_or(claim.uses.iter().any(|used| used.device.card.is_none()), |shared| !is_its_own(shared))
        };
        let mut neighbours = Vec::new();
        for (assignment, placed) in self.trial.node_assignments().iter().enumerate() {
            let is_near = placed.node == node
                || self.devices.spans_nodes && placed.devices.iter().any(|claims| claims.iter().any(is_in_the_way));
            if let Some(needs) = self.needs(self.pod_sets.batches[placed.batch].pod_set).filter(|_| is_near) {
                let claimant = Claimant { node: placed.node, needs };
                neighbours.extend((0..placed.devices.len()).map(|index| ((assignment, index), claimant)));
            }
        }
        neighbours
    }

    /// How far down their lists of alternatives a member's requests would go on the node, and what that does to its cards.
    pub(super) fn device_merit(&self, pod_set: usize, node: NodeId) -> Option<(i64, Fitness)> {
        let mut draft = DeviceDraft::new(self.cluster());
        // It is asked of many nodes, and one device that displaces nobody needs no search.
        if let Some(request) = self.needs(pod_set)?.only_device().filter(|_| self.trial.node_assignments().is_empty()) {
            draft.take_cards(node, self.request(pod_set));
            return draft.best_fitness(self.cluster()[node].node.as_deref()?, request).map(|fitness| (0, fitness));
        }
        let offer = self.add_member(&mut draft.clone(), pod_set, node, 0, false).ok()?;
        let (mut rank, mut fitness) = (offer.moved.len().min(1), Fitness::default());
        for (need, claim) in self.needs(pod_set)?.claims.iter().zip(offer.devices.iter()) {
            let ClaimNeed::Open { claim: asked, .. } = need else { continue };
            let is_chosen = |request: &DeviceRequest| claim.uses.iter().any(|used| used.request == request.name);
            rank += asked.requests.iter().filter_map(|all| all.iter().position(is_chosen)).sum::<usize>();
            for Fitness { opened, left, taken } in claim.uses.iter().map(|used| draft.fitness(used)) {
                fitness = Fitness {
                    opened: fitness.opened + opened,
                    left: fitness.left + left,
                    taken: fitness.taken + taken,
                };
            }
        }
        Some((rank as i64, fitness))
    }

    /// Charges the devices of so many more members, which the node must have.
    pub(super) fn take_devices(&mut self, pod_set: usize, node: NodeId, count: u32) -> Vec<PodDevices> {
        let Some(needs) = self.needs(pod_set) else { return Vec::new() };
        if self.devices.is_plain {
            let all = self.first_cards(needs, node, count);
            all.iter().for_each(|devices| self.trial.cluster.charge_devices(devices, 1));
            return all;
        }
        let take = |_| {
            let offer = self.add_member(&mut DeviceDraft::new(self.cluster()), pod_set, node, 0, true).ok();
            debug_assert!(offer.is_some(), "a member was placed where it has no devices");
            let DeviceOffer { devices, moved } = offer?;
            self.trial.move_devices(moved);
            self.trial.cluster.charge_devices(&devices, 1);
            Some(devices)
        };
        (0..count).filter_map(take).collect()
    }

    /// For so many members, in one pass over the node's devices for each request.
    fn first_cards(&self, needs: &DeviceNeeds, node: NodeId, count: u32) -> Vec<PodDevices> {
        let Some(node) = self.cluster()[node].node.as_deref() else { return Vec::new() };
        let mut free: SmallVec<[_; 1]> =
            needs.requests().map(|request| self.cluster().devices.cards_for(node, request)).collect();
        let of_member = |_| {
            let mut free = free.iter_mut();
            let of_claim = |claim: &ClaimNeed| {
                let mut allocation = ClaimAllocation::default();
                let requests = if let ClaimNeed::Open { claim, .. } = claim { &claim.requests[..] } else { &[] };
                for (request, cards) in requests.iter().flatten().zip(&mut free) {
                    allocation
                        .uses
                        .extend(cards.take(request.count.filter(|_| node.serves(request)).unwrap_or(0) as usize));
                }
                allocation
            };
            needs.claims.iter().map(of_claim).collect()
        };
        (0..count).map(of_member).collect()
    }

    /// A pod set of which fewer members fit than must, since their nodes reach the same devices, and how many do.
    pub(super) fn shortage_of_remote_devices(&self, task: &Task) -> Option<(usize, u32, u32)> {
        let mut items = task.items.iter().filter(|_| self.devices.spans_nodes && self.mark() == 0);
        let spare = task.items.iter().map(|item| item.count).sum::<u32>().saturating_sub(task.needs.last()?.count);
        items.find_map(|item| {
            let needed = item.count.checked_sub(spare)?;
            Some(self.device_supply(item.pod_set, needed))
                .filter(|fit| *fit < needed)
                .map(|fit| (item.batch, fit, needed))
        })
    }

    /// For how many members the devices of all their nodes are enough in number, up to `most`.
    pub(super) fn device_supply(&self, pod_set: usize, most: u32) -> u32 {
        let private = self.needs(pod_set).into_iter().flat_map(|needs| &needs.claims).filter_map(|need| match need {
            ClaimNeed::Open { claim, shared: None } => Some(&claim.requests),
            _ => None,
        });
        private.flatten().fold(most, |most, alternatives| match &alternatives[..] {
            [only] if !only.is_admin && !only.is_extended => self.supply_for(pod_set, only, most),
            _ => most,
        })
    }

    fn supply_for(&self, pod_set: usize, request: &DeviceRequest, most: u32) -> u32 {
        let (devices, count) = (&self.cluster().devices, Amount::from(request.count.unwrap_or(1).max(1)));
        let nodes = self.filters[pod_set].nodes().filter_map(|node| self.cluster()[node].node.as_deref());
        let (mut seen, mut supply) = (HashSet::default(), 0);
        for (device, share) in nodes.flat_map(|node| matching(devices, node, request)) {
            if seen.insert(device.owners)
                && devices.is_open(device, request)
                && devices.ledger().has_room(device, &share)
            {
                supply += if share == DeviceShare::Sole { 1 } else { devices.ledger().shares_left(device, &share) };
            }
            if supply >= count * Amount::from(most) {
                return most;
            }
        }
        (supply / count) as u32
    }
}
