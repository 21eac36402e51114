//! Resources by number instead of by name, so that the hot path compares no strings.

use std::sync::Arc;

use smallvec::SmallVec;

use super::memo::{Memo, is_shared};
use crate::model::{
    self, Accelerators, Amount, ClaimAllocation, DeviceCost, Footprint, IndexSet, Name, PodDevices, Resources,
};

pub type ResourceId = usize;
pub const CPU: ResourceId = 0;
pub const MEMORY: ResourceId = 1;
pub const PODS: ResourceId = 2;

const MAX_LOADS: usize = 1 << 16;

/// Numbers the resources, and interns footprints.
#[derive(Clone)]
pub struct Catalog {
    pub accelerators: Accelerators,
    names: IndexSet<Name>,
    loads: Memo<Arc<Footprint>, Arc<Load>>,
}

impl Catalog {
    pub fn new(accelerators: Accelerators) -> Self {
        Catalog {
            accelerators,
            names: [model::CPU, model::MEMORY, model::PODS].map(Name::from).into_iter().collect(),
            loads: Memo::default(),
        }
    }

    pub fn name(&self, resource: ResourceId) -> &Name {
        &self.names[resource]
    }

    pub fn id(&mut self, name: &Name) -> ResourceId {
        self.names.insert_full(name.clone()).0
    }

    pub fn amounts(&mut self, resources: &Resources) -> Amounts {
        Amounts::new(&mut self.names, &self.accelerators, resources)
    }

    pub fn room(&mut self, resources: &Resources) -> Room {
        self.amounts(resources).iter().collect()
    }

    pub fn resources(&self, room: &Room) -> Resources {
        room.positive().map(|(resource, amount)| (self.name(resource).clone(), amount)).collect()
    }

    pub fn find(&self, name: &Name) -> Option<ResourceId> {
        self.names.get_index_of(name)
    }

    pub fn load(&mut self, footprint: &Arc<Footprint>) -> Arc<Load> {
        self.loads.sweep(|_, load| is_shared(load));
        let compile = || {
            let mut amounts = |resources: &Resources| Amounts::new(&mut self.names, &self.accelerators, resources);
            let with_devices = footprint.devices.as_ref().map(|devices| {
                let DeviceCost { quota, keys } = devices.total();
                let due = footprint.requests.plus(&devices.counted, -1).plus(&quota, 1);
                Box::new(Bill { due: amounts(&due), with_keys: amounts(&due.larger(&keys)) })
            });
            Arc::new(Load { request: amounts(&footprint.requests), with_devices, footprint: footprint.clone() })
        };
        self.loads.get_or_insert_with(footprint, MAX_LOADS, compile).clone()
    }
}

/// A footprint, ready for arithmetic.
#[derive(Debug)]
pub struct Load {
    pub footprint: Arc<Footprint>,
    pub request: Amounts,
    /// What its queue pays in place of the request.
    pub with_devices: Option<Box<Bill>>,
}

#[derive(Debug)]
pub struct Bill {
    pub due: Amounts,
    /// With what counts only in a queue that states it.
    pub with_keys: Amounts,
}

impl Load {
    /// What a ClusterQueue must have quota of.
    pub fn due(&self) -> &Amounts {
        self.with_devices.as_ref().map_or(&self.request, |bill| &bill.due)
    }

    /// All that a queue may have quota of.
    pub fn chargeable(&self) -> &Amounts {
        self.with_devices.as_ref().map_or(&self.request, |bill| &bill.with_keys)
    }
}

/// A request, or a node's allocatable resources: positive amounts only.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    entries: SmallVec<[(ResourceId, Amount); 4]>,
    accelerators: SmallVec<[ResourceId; 1]>,
}

impl Amounts {
    fn new(names: &mut IndexSet<Name>, accelerators: &Accelerators, resources: &Resources) -> Amounts {
        let mut amounts = Amounts::default();
        for (name, amount) in resources.iter() {
            let (resource, _) = names.insert_full(name.clone());
            amounts.entries.push((resource, amount));
            if accelerators.contains(name) {
                amounts.accelerators.push(resource);
            }
        }
        amounts
    }

    pub fn iter(&self) -> impl Iterator<Item = (ResourceId, Amount)> {
        self.entries.iter().copied()
    }

    pub fn get(&self, resource: ResourceId) -> Amount {
        self.iter().find(|(other_resource, _)| *other_resource == resource).map_or(0, |(_, amount)| amount)
    }

    pub fn accelerator_ids(&self) -> &[ResourceId] {
        &self.accelerators
    }

    pub fn accelerators(&self) -> Amount {
        self.accelerators.iter().map(|&resource| self.get(resource)).sum()
    }
}

/// What is free on a node. It is negative where other schedulers, or a node that shrank, have overcommitted it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Room(SmallVec<[Amount; 4]>, Option<PodDevices>);

impl Room {
    /// Room that is kept names its devices, unless any would do. Its arithmetic leaves them out.
    pub fn devices(&self) -> &[ClaimAllocation] {
        self.1.as_deref().unwrap_or_default()
    }

    pub fn add_devices<'a>(&mut self, devices: impl IntoIterator<Item = &'a ClaimAllocation>) {
        let mut all = self.devices().to_vec();
        all.extend(devices.into_iter().cloned());
        self.1 = (!all.is_empty()).then(|| all.into());
    }
    pub fn get(&self, resource: ResourceId) -> Amount {
        self.0.get(resource).copied().unwrap_or(0)
    }

    pub fn add(&mut self, amounts: &Amounts, times: i64) {
        for (resource, amount) in amounts.iter() {
            self.add_one(resource, scaled(amount, times));
        }
    }

    pub fn add_one(&mut self, resource: ResourceId, amount: Amount) {
        if resource >= self.0.len() {
            self.0.resize(resource + 1, 0);
        }
        self.0[resource] = self.0[resource].saturating_add(amount);
    }

    pub fn iter(&self) -> impl Iterator<Item = (ResourceId, Amount)> {
        self.0.iter().copied().enumerate()
    }

    /// It drops the zeros at its end, so that equal amounts compare equal.
    pub fn add_room(&mut self, other: &Room, times: i64) {
        for (resource, amount) in other.positive() {
            self.add_one(resource, scaled(amount, times));
        }
        while self.0.last() == Some(&0) {
            self.0.pop();
        }
    }

    pub fn positive(&self) -> impl Iterator<Item = (ResourceId, Amount)> {
        self.iter().filter(|(_, amount)| *amount > 0)
    }

    pub fn is_empty(&self) -> bool {
        self.positive().next().is_none()
    }

    pub fn covers(&self, other: &Room) -> bool {
        other.positive().all(|(resource, amount)| amount <= self.get(resource))
    }

    /// What it has more than the other.
    pub fn beyond(&self, other: &Room) -> Room {
        self.iter().map(|(resource, amount)| (resource, amount - other.get(resource))).collect()
    }

    /// How many times the other goes into it, up to `most`.
    pub fn times(&self, other: &Room, most: u32) -> u32 {
        let times = |(resource, amount)| if self.get(resource) < amount { 0 } else { self.get(resource) / amount };
        other.positive().map(times).fold(Amount::from(most), Amount::min) as u32
    }

    /// How many such requests fit, up to `most`.
    pub fn holds(&self, request: &Amounts, most: u32) -> u32 {
        request.iter().fold(most, |most, (resource, amount)| {
            let free = self.get(resource);
            if free < amount {
                0
            } else if free >= amount.saturating_mul(most.into()) {
                most
            } else {
                (free / amount) as u32
            }
        })
    }

    pub fn fits(&self, request: &Amounts) -> bool {
        request.iter().all(|(resource, amount)| amount <= self.get(resource))
    }

    /// The resource that such requests use up first. An accelerator wins a tie.
    pub fn scarcest(&self, request: &Amounts) -> Option<ResourceId> {
        let holds = |&(resource, amount): &(ResourceId, Amount)| {
            (self.get(resource).max(0) / amount, !request.accelerators.contains(&resource))
        };
        request.iter().min_by_key(holds).map(|(resource, _)| resource)
    }
}

/// Of the amounts that are positive.
impl FromIterator<(ResourceId, Amount)> for Room {
    fn from_iter<I: IntoIterator<Item = (ResourceId, Amount)>>(amounts: I) -> Room {
        let mut room = Room::default();
        amounts
            .into_iter()
            .filter(|(_, amount)| *amount > 0)
            .for_each(|(resource, amount)| room.add_one(resource, amount));
        room
    }
}

/// Most calls count one pod in or out, and a 128-bit product that saturates is slow.
pub fn scaled(amount: Amount, times: i64) -> Amount {
    match times {
        1 => amount,
        -1 => amount.saturating_neg(),
        _ => amount.saturating_mul(times.into()),
    }
}
