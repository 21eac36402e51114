//! The exact search for devices: first an alternative for each request, and then its devices.
//!
//! Two kinds of choice are tried only once: those between equal claims, and those between equal devices.

use std::sync::Arc;

use super::claims::OpenClaim;
use super::{DeviceDraft, NoDevices};
use crate::model::{
    Amount, CounterId, Device, DeviceRequest, DeviceShare, DeviceUsage, DeviceUse, HashMap, IndexMap, IndexSet,
    MAX_DEVICES_PER_CLAIM,
};

/// Each request and each device is a level of recursion.
const MAX_DEPTH: usize = 1024;

/// How often one search may take a choice back.
pub struct Steps {
    pub left: u32,
    /// Whether its devices will be kept, so that the best of equal ones are worth looking for.
    pub is_final: bool,
}

impl Default for Steps {
    fn default() -> Self {
        Steps { left: 10_000, is_final: false }
    }
}

impl Steps {
    pub fn few() -> Steps {
        Steps { left: 32, is_final: false }
    }

    fn spend(&mut self, steps: usize) -> Result<(), NoDevices> {
        let left = self.left.checked_sub(steps as u32);
        self.left = left.unwrap_or(0);
        left.map(drop).ok_or(NoDevices::Undecided)
    }
}

/// One way to meet one request of one claim.
pub(super) struct Slot<'a> {
    pub claim: usize,
    pub request: &'a DeviceRequest,
    pub count: usize,
    pub candidates: Vec<DeviceUse>,
}

struct Search<'s, 'd> {
    draft: &'s mut DeviceDraft<'d>,
    claims: &'s [OpenClaim<'s>],
    steps: &'s mut Steps,
    /// The chosen alternatives, in the order of the claims and their requests.
    slots: Vec<&'s Slot<'s>>,
    /// Indexes of those, in the order in which they are filled. The flag says that its claim is just like the one before.
    order: Vec<(usize, bool)>,
    /// An index of `slots`, and one of its candidates.
    picks: Vec<(usize, usize)>,
    /// By device, a number that devices share if no request or constraint tells them apart.
    kinds: Option<HashMap<CounterId, usize>>,
}

/// Each device with its claim. The draft is left as it was, unless the search is undecided.
pub(super) fn search<'s>(
    draft: &'s mut DeviceDraft<'_>,
    claims: &'s [OpenClaim<'s>],
    requests: &'s [Vec<Slot<'s>>],
    steps: &'s mut Steps,
) -> Result<Vec<(usize, DeviceUse)>, NoDevices> {
    let most = requests.iter().map(|slots| slots.iter().map(|slot| slot.count).max().unwrap_or(0) + 2);
    if most.sum::<usize>() > MAX_DEPTH {
        return Err(NoDevices::Undecided);
    }
    let mut search =
        Search { draft, claims, steps, slots: Vec::new(), order: Vec::new(), picks: Vec::new(), kinds: None };
    if !search.choose_alternatives(requests, &mut Vec::new())? {
        return Err(NoDevices::Impossible);
    }
    search.picks.sort_unstable();
    let found =
        search.picks.iter().map(|&(slot, at)| (search.slots[slot].claim, search.slots[slot].candidates[at].clone()));
    let found: Vec<_> = found.collect();
    found.iter().for_each(|(_, used)| search.draft.charge_use(used, -1));
    Ok(found)
}

impl<'s> Search<'s, '_> {
    fn are_equal(&self, one: usize, other: usize) -> bool {
        let (a, b) = (&self.claims[one], &self.claims[other]);
        let is_ordinary = |claim: &OpenClaim<'_>| {
            claim.shared.is_none() && claim.spec.requests.iter().flatten().all(|request| !request.is_admin)
        };
        one != other && std::ptr::eq(a.spec, b.spec) && std::ptr::eq(a.node, b.node) && is_ordinary(a) && is_ordinary(b)
    }

    fn choose_alternatives(
        &mut self,
        requests: &'s [Vec<Slot<'s>>],
        chosen: &mut Vec<usize>,
    ) -> Result<bool, NoDevices> {
        let Some(alternatives) = requests.get(chosen.len()) else { return self.fill_slots() };
        let claim = alternatives[0].claim;
        let is_first = self.slots.last().is_none_or(|slot| slot.claim != claim);
        let twin = || (0..claim).rfind(|&other| is_first && alternatives.len() > 1 && self.are_equal(other, claim));
        let least =
            twin().and_then(|twin| self.slots.iter().position(|slot| slot.claim == twin)).map_or(0, |at| chosen[at]);
        let taken: usize = self.slots.iter().filter(|slot| slot.claim == claim).map(|slot| slot.count).sum();
        for (index, slot) in alternatives.iter().enumerate().skip(least) {
            chosen.push(index);
            self.slots.push(slot);
            if taken + slot.count <= MAX_DEVICES_PER_CLAIM
                && self.has_supply(slot)
                && self.choose_alternatives(requests, chosen)?
            {
                return Ok(true);
            }
            chosen.pop();
            self.slots.pop();
            self.steps.spend((alternatives.len() > 1).into())?;
        }
        Ok(false)
    }

    /// Whether the devices are enough in number for this request of all its claims so far.
    fn has_supply(&self, slot: &Slot<'_>) -> bool {
        let claims = self.slots.iter().filter(|other| self.is_like(slot, other)).count() as Amount;
        let times = |used: &DeviceUse| match &used.share {
            DeviceShare::Sole => 1,
            share => self.draft.shares_left(&used.device, share).min(claims),
        };
        if claims == 1 || slot.request.is_admin {
            return true;
        }
        let (mut supply, mut by_card) = (0, IndexMap::<CounterId, Vec<&Device>>::default());
        for used in &slot.candidates {
            match used.device.card.as_ref().filter(|_| used.share == DeviceShare::Sole && !used.device.draws.is_empty())
            {
                Some(card) => by_card.entry(card.counter).or_default().push(&used.device),
                None => supply += times(used),
            }
        }
        supply + by_card.values().map(|partitions| self.most_at_once(partitions)).sum::<Amount>()
            >= claims * slot.count as Amount
    }

    /// An upper bound, from each of a card's counters and from all of them together.
    fn most_at_once(&self, partitions: &[&Device]) -> Amount {
        let draws = partitions.iter().flat_map(|device| &device.draws);
        let totals: IndexMap<CounterId, Amount> = draws.map(|draw| (draw.counter, draw.total)).collect();
        let bound = |counts: &dyn Fn(CounterId, Amount) -> bool| {
            let drawn = |device: &&Device| {
                device
                    .draws
                    .iter()
                    .filter(|draw| counts(draw.counter, draw.total))
                    .map(|draw| draw.amount)
                    .sum::<Amount>()
            };
            let counters = totals.iter().filter(|(counter, total)| counts(**counter, **total));
            let left: Amount = counters.map(|(&counter, total)| (total - self.draft.get(counter)).max(0)).sum();
            left.checked_div(partitions.iter().map(drawn).min()?)
        };
        let bounds = totals
            .iter()
            .flat_map(|(&counter, &total)| [bound(&|other, _| other == counter), bound(&|_, other| other == total)]);
        bounds.flatten().fold(partitions.len() as Amount, Amount::min)
    }

    fn is_like(&self, slot: &Slot<'_>, other: &Slot<'_>) -> bool {
        std::ptr::eq(slot.request, other.request)
            && (slot.claim == other.claim || self.are_equal(slot.claim, other.claim))
    }

    /// The requests with the least choice go first.
    fn fill_slots(&mut self) -> Result<bool, NoDevices> {
        let slots = &self.slots;
        let mut order: Vec<usize> = (0..slots.len()).collect();
        if slots.len() > 1 {
            let leader = |slot: &Slot<'_>| slots.iter().position(|other| self.is_like(slot, other));
            order.sort_by_cached_key(|&at| (slots[at].candidates.len() - slots[at].count, leader(slots[at])));
        }
        let requests_of =
            |claim| slots.iter().filter(move |slot| slot.claim == claim).map(|slot| &raw const *slot.request);
        let follows_twin = |place: usize| {
            let (slot, before) = (slots[order[place]], slots[order[place - 1]]);
            self.is_like(slot, before)
                && order[..place].iter().all(|&at| slots[at].claim != slot.claim)
                && requests_of(slot.claim).eq(requests_of(before.claim))
        };
        self.order = (0..order.len()).map(|place| (order[place], place > 0 && follows_twin(place))).collect();
        self.kinds = None;
        let is_filled = self.fill(0, 0, 0)?;
        self.steps.spend(if is_filled { 0 } else { self.slots.len() - 1 })?;
        Ok(is_filled)
    }

    /// Gives the slot at that place the rest of its devices, from its candidates at `from` on, and then the later slots.
    fn fill(&mut self, place: usize, given: usize, from: usize) -> Result<bool, NoDevices> {
        let Some(&(index, _)) = self.order.get(place) else { return Ok(true) };
        let slot = self.slots[index];
        if given == slot.count {
            let follows_twin = self.order.get(place + 1).is_some_and(|(_, follows)| *follows);
            let first = self.picks.get(self.picks.len() - given).filter(|_| follows_twin);
            return self.fill(place + 1, 0, first.map_or(0, |(_, at)| *at));
        }
        let mut tried = Vec::new();
        for at in from..=slot.candidates.len() - (slot.count - given) {
            let used = &slot.candidates[at];
            let is_repeat = !tried.is_empty() && tried.contains(&self.state_of(used));
            if is_repeat || !self.draft.allows(used) || !self.goes_with_picks(index, used) {
                continue;
            }
            self.draft.charge_use(used, 1);
            self.picks.push((index, at));
            if self.fill(place, given + 1, at + 1)? {
                return Ok(true);
            }
            self.picks.pop();
            self.draft.charge_use(used, -1);
            self.steps.spend(1)?;
            tried.push(self.state_of(used));
        }
        Ok(false)
    }

    fn goes_with_picks(&self, index: usize, used: &DeviceUse) -> bool {
        let claim = self.slots[index].claim;
        let goes_with = |&(other_index, at): &(usize, usize)| {
            let other_slot = self.slots[other_index];
            let other = &other_slot.candidates[at];
            // As in kube-scheduler, what a pod has for admin access is taken for its later requests.
            let earlier = if other_index < index { other } else { used };
            let clashes = (used.is_admin || other.is_admin)
                && used.share == DeviceShare::Sole
                && used.device.owners == other.device.owners
                && (other_slot.claim == claim || earlier.is_admin && !(used.is_admin && other.is_admin))
                && self.claims[other_slot.claim].pod == self.claims[claim].pod;
            let constraints = self.claims[claim].spec.constraints.iter().filter(|_| other_slot.claim == claim);
            let mut binding = constraints.filter(|rule| rule.covers(&used.request) && rule.covers(&other.request));
            !clashes
                && binding.all(|rule| {
                    let [one, other] = [used, other].map(|used| used.device.spec.attribute(&rule.attribute));
                    (one != other) == rule.is_distinct
                })
        };
        self.picks.iter().all(goes_with)
    }

    /// Devices for which this is equal can change places in what is left of the search.
    fn state_of(&mut self, used: &DeviceUse) -> (usize, Vec<Amount>) {
        let device = &used.device;
        let kind = self.kinds.get_or_insert_with(|| kinds_of(self.claims, &self.slots))[&device.owners];
        let counters = device.capacities.iter().copied().chain([device.users]);
        (kind, counters.map(|counter| self.draft.get(counter)).collect())
    }
}

fn kinds_of(claims: &[OpenClaim<'_>], slots: &[&Slot<'_>]) -> HashMap<CounterId, usize> {
    let attributes: IndexSet<_> =
        claims.iter().flat_map(|claim| &claim.spec.constraints).map(|rule| &rule.attribute).collect();
    let has_admin = slots.iter().any(|slot| slot.request.is_admin);
    let mut devices = IndexMap::default();
    for (index, slot) in slots.iter().enumerate() {
        for DeviceUse { device, share, is_counted, .. } in &slot.candidates {
            devices.entry(device.owners).or_insert_with(|| (device, Vec::new())).1.push((index, share, *is_counted));
        }
    }
    let mut kinds = IndexSet::default();
    let kind_of = |(id, (device, uses)): (CounterId, (&Arc<Device>, _))| {
        let values: Vec<_> = attributes.iter().map(|name| device.spec.attribute(name).cloned()).collect();
        let capacities: Vec<_> = device.spec.capacities.iter().map(|capacity| capacity.value).collect();
        let card = device.card.as_ref().map(|card| (card.node.clone(), card.resource.clone()));
        let unique = (has_admin || !device.draws.is_empty()).then_some(id);
        (id, kinds.insert_full((uses, values, capacities, card, unique)).0)
    };
    devices.into_iter().map(kind_of).collect()
}
