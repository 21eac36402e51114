//! The devices that one request could get on one node, and which of them is best.

use std::sync::Arc;

use super::{DeviceDraft, Devices};
use crate::model::{Amount, Device, DeviceClaim, DeviceRequest, DeviceShare, DeviceUsage, DeviceUse, Node};

/// What a use does to the cards. The least is the best.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fitness {
    /// Whole cards that it breaks into.
    pub opened: i64,
    /// What it leaves of its cards, in thousandths.
    pub left: i64,
    /// What it takes of them, unless its pod's request counts that.
    pub taken: i64,
}

/// The node's devices that the request selects, and that are large enough for it.
pub fn matching<'a>(
    devices: &'a Devices,
    node: &'a Node,
    request: &'a DeviceRequest,
) -> impl Iterator<Item = (&'a Arc<Device>, DeviceShare)> {
    selected(devices, node, request).filter_map(|device| Some((device, device.spec.share_for(&request.capacity)?)))
}

pub fn selected<'a>(
    devices: &'a Devices,
    node: &'a Node,
    request: &DeviceRequest,
) -> impl Iterator<Item = &'a Arc<Device>> + use<'a> {
    let selected = devices.selected(&request.selection);
    let all = node.devices.iter().flat_map(|all| &all.devices);
    all.filter(move |device| selected.is_some_and(|selected| selected.contains(device.index as usize)))
}

fn use_of(request: &DeviceRequest, device: &Arc<Device>, share: DeviceShare) -> DeviceUse {
    let is_counted = request.counted_as.is_some() && request.counted_as.as_ref() == device.whole_resource(&share);
    DeviceUse { request: request.name.clone(), device: device.clone(), share, is_admin: request.is_admin, is_counted }
}

impl Devices {
    /// For a request that takes whole cards.
    fn free_cards<'a>(
        &'a self,
        node: &'a Node,
        request: &'a DeviceRequest,
    ) -> impl Iterator<Item = (&'a Arc<Device>, DeviceShare)> {
        let is_free = move |device: &&Arc<Device>| {
            self.ledger.get(device.users) == 0 && self.ledger.has_counters(device) && self.is_open(device, request)
        };
        selected(self, node, request)
            .filter(is_free)
            .filter_map(|device| Some((device, device.spec.share_for(&request.capacity)?)))
    }

    /// How many pods the node has whole cards for, as far as one of their requests goes.
    pub fn places_for(&self, node: &Node, request: &DeviceRequest, most: u32) -> u32 {
        let count = request.count.unwrap_or(1).max(1) as usize;
        if node.serves(request) {
            (self.free_cards(node, request).take(most as usize * count).count() / count) as u32
        } else {
            most
        }
    }

    /// The whole cards that are free. Those that have to be attached come last.
    pub fn cards_for<'a>(&'a self, node: &'a Node, request: &'a DeviceRequest) -> impl Iterator<Item = DeviceUse> {
        let with = move |are_ready: bool| {
            let cards = self.free_cards(node, request);
            cards.filter(move |(device, _)| device.spec.binding_conditions.is_empty() == are_ready)
        };
        with(true).chain(with(false)).map(|(device, share)| use_of(request, device, share))
    }
}

impl DeviceDraft<'_> {
    /// What the request can choose from, the best first, and how many it takes. `others` are the nodes of the claim's
    /// further pods.
    pub(super) fn candidates(
        &self,
        node: &Node,
        others: &[&Node],
        claim: &DeviceClaim,
        request: &DeviceRequest,
    ) -> Option<(Vec<DeviceUse>, usize)> {
        let is_possible = |used: &DeviceUse| {
            let spec = &used.device.spec;
            let mut constraints = claim.constraints.iter().filter(|constraint| constraint.covers(&request.name));
            self.devices.is_open(&used.device, request)
                && self.allows(used)
                && constraints.all(|constraint| spec.attribute(&constraint.attribute).is_some())
                && others.iter().all(|other| !spec.binds_to_node && spec.reach.includes(other))
        };
        let all = matching(self.devices, node, request).map(|(device, share)| use_of(request, device, share));
        let Some(count) = request.count else {
            let is_known = self.devices.is_at_its_best || node.devices.as_ref()?.is_complete;
            let all: Vec<DeviceUse> = all.collect();
            let count = all.len();
            return (is_known && count > 0 && all.iter().all(is_possible)).then_some((all, count));
        };
        let mut possible: Vec<DeviceUse> = all.filter(is_possible).collect();
        if possible.len() > count as usize {
            possible.sort_by_cached_key(|used| {
                let device = &used.device;
                let card = device.main_draw().map(|draw| draw.counter);
                (!device.spec.binding_conditions.is_empty(), device.size_of(&used.share), self.fitness(used), card)
            });
        }
        (possible.len() >= count as usize).then_some((possible, count as usize))
    }

    /// That of the best device that the request could get by itself.
    pub fn best_fitness(&self, node: &Node, request: &DeviceRequest) -> Option<Fitness> {
        let with_room = matching(self.devices, node, request).filter(|(device, share)| self.has_room(device, share));
        let uses = with_room
            .filter(|(device, _)| self.devices.is_open(device, request))
            .map(|(device, share)| use_of(request, device, share));
        uses.filter(|used| self.allows(used)).map(|used| self.fitness(&used)).min()
    }

    /// For a use that is not counted in.
    pub fn fitness(&self, used: &DeviceUse) -> Fitness {
        let device = &used.device;
        let part = |left: Amount, all: Amount| (left.saturating_mul(1000) / all.max(1)).clamp(0, 1000) as i64;
        let capacities = device.capacities.iter().zip(&device.spec.capacities).zip(used.share.amounts());
        let of_device = capacities.map(|((&counter, of), taken)| part(of.value - self.get(counter) - taken, of.value));
        let of_card =
            || device.main_draw().map(|draw| part(draw.total - self.get(draw.counter) - draw.amount, draw.total));
        Fitness {
            opened: self.card_opened_by(used).is_some().into(),
            left: of_device.min().or_else(of_card).unwrap_or(0),
            taken: if used.is_counted || device.card.is_none() {
                0
            } else {
                device.size_of(&used.share).min(1000) as i64
            },
        }
    }

    /// Among the partitions of the best card, it puts those first that rule out the least of the others.
    pub(super) fn spare_large_partitions(&self, node: &Node, candidates: &mut [DeviceUse]) {
        let kind = |used: &DeviceUse| Some((used.device.main_draw()?.counter, used.device.size_of(&used.share)));
        let Some(best) = candidates.first().and_then(kind) else { return };
        let alike = candidates.iter().take_while(|used| kind(used) == Some(best)).count();
        let all = node.devices.iter().flat_map(|all| &all.devices);
        let free: Vec<_> =
            all.filter(|other| !other.draws.is_empty() && self.has_room(other, &DeviceShare::Sole)).collect();
        candidates[..alike].sort_by_cached_key(|used| {
            let mut after = self.clone();
            after.charge_use(used, 1);
            free.iter()
                .filter(|other| !after.has_counters(other))
                .map(|other| other.size_of(&DeviceShare::Sole))
                .sum::<Amount>()
        });
    }
}
