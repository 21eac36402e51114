//! A device, and the devices of a node. Capacities and counters are in thousandths.

use std::sync::Arc;

use super::DeviceShare;
use crate::model::{Amount, HashMap, Name, Node, NodeTerm, Taint};

/// Numbers anything about devices of which the use is added up.
pub type CounterId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Name),
    Version(Name),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolKey {
    pub driver: Name,
    pub name: Name,
}

/// The nodes from which a device can be used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DeviceReach {
    Node(Name),
    Selected(NodeTerm),
    #[default]
    AllNodes,
}

impl DeviceReach {
    pub fn includes(&self, node: &Node) -> bool {
        match self {
            DeviceReach::Node(name) => *name == node.name,
            DeviceReach::Selected(term) => term.matches(node),
            DeviceReach::AllNodes => true,
        }
    }

    /// If there is only one.
    pub fn node(&self) -> Option<&Name> {
        if let DeviceReach::Node(name) = self { Some(name) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceCapacity {
    /// As it is published, which is how a request must spell it.
    pub name: Name,
    pub value: Amount,
    /// What a share takes that doesn't ask for it.
    pub default: Amount,
    pub policy: RequestPolicy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RequestPolicy {
    /// In rising order.
    Values(Vec<Amount>),
    Range {
        min: Amount,
        max: Amount,
        step: Amount,
    },
}

impl DeviceCapacity {
    /// What a request takes, if the device can grant it.
    fn rounded(&self, asked: Option<Amount>) -> Option<Amount> {
        let taken = match (asked, &self.policy) {
            (None, _) => self.default,
            (Some(asked), RequestPolicy::Values(values)) => *values.iter().find(|value| **value >= asked)?,
            (Some(asked), &RequestPolicy::Range { min, max, step }) => {
                Some(min + ((asked - min).max(0) + step - 1) / step * step).filter(|taken| *taken <= max)?
            }
        };
        (taken <= self.value).then_some(taken)
    }
}

/// A device as its ResourceSlice has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceSpec {
    pub name: Name,
    /// Sorted by their names, which all have a domain.
    pub attributes: Vec<(Name, Attribute)>,
    pub capacities: Vec<DeviceCapacity>,
    pub allows_multiple: bool,
    /// A counter set, a counter of it, and an amount.
    pub consumes: Vec<(Name, Name, Amount)>,
    /// Those that keep a request away.
    pub taints: Vec<Taint>,
    pub reach: DeviceReach,
    pub binds_to_node: bool,
    pub binding_conditions: Vec<Name>,
    pub binding_failure_conditions: Vec<Name>,
}

impl DeviceSpec {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        let index = self.attributes.binary_search_by(|(other, _)| other.as_str().cmp(name)).ok()?;
        Some(&self.attributes[index].1)
    }

    /// What a request for so much capacity takes of the device, if that can grant it at all.
    pub fn share_for(&self, asked: &[(Name, Amount)]) -> Option<DeviceShare> {
        if !asked.iter().all(|(name, _)| self.capacities.iter().any(|capacity| capacity.name == *name)) {
            return None;
        }
        let of = |capacity: &DeviceCapacity| {
            capacity.rounded(asked.iter().find(|(name, _)| *name == capacity.name).map(|(_, amount)| *amount))
        };
        match self.allows_multiple {
            true => self.capacities.iter().map(of).collect::<Option<_>>().map(DeviceShare::Part),
            false => {
                (asked.is_empty() || self.capacities.iter().all(|one| of(one).is_some())).then_some(DeviceShare::Sole)
            }
        }
    }
}

/// What a partition takes of one of its pool's counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draw {
    pub counter: CounterId,
    pub amount: Amount,
    pub total: Amount,
}

/// One piece of hardware in a node: a device, or the counter set that partitions are cut from. The node has one of
/// `resource` for each card, so that whole cards are counted like any other resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    /// Counts the uses that no pod's request stands for. While there is one, the node lacks the card.
    pub counter: CounterId,
    pub node: Name,
    pub resource: Name,
    /// Whether this device leaves nothing of the card for another.
    pub is_filled: bool,
    /// How much of it the device is, in thousandths.
    pub part: Amount,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// Its counters keep their numbers for as long as anything has this.
    pub pool: Arc<PoolKey>,
    pub spec: Arc<DeviceSpec>,
    /// Its place in the sets of devices that selectors match.
    pub index: u32,
    /// They count the claims that have it to themselves, and all that use it.
    pub owners: CounterId,
    pub users: CounterId,
    /// One for each capacity, if it allows several allocations.
    pub capacities: Vec<CounterId>,
    pub draws: Vec<Draw>,
    /// With those of DeviceTaintRules.
    pub taints: Vec<Taint>,
    pub card: Option<Card>,
    /// Whether its pool is complete, valid and understood.
    pub is_usable: bool,
}

impl Device {
    /// The resource that such a use takes one of, if it leaves nothing of the card.
    pub fn whole_resource(&self, share: &DeviceShare) -> Option<&Name> {
        let takes_all = match share {
            DeviceShare::Sole => true,
            DeviceShare::Part(amounts) => {
                !amounts.is_empty() && amounts.iter().zip(&self.spec.capacities).all(|(taken, of)| *taken >= of.value)
            }
        };
        self.card.as_ref().filter(|card| card.is_filled && takes_all).map(|card| &card.resource)
    }

    /// How much of its card such a use takes, in thousandths.
    pub fn size_of(&self, share: &DeviceShare) -> Amount {
        let part = |taken: Amount, all: Amount| taken.saturating_mul(1000) / all.max(1);
        let of_card = self
            .card
            .as_ref()
            .map_or_else(|| self.main_draw().map_or(1000, |draw| part(draw.amount, draw.total)), |card| card.part);
        let shares = share.amounts().iter().zip(&self.spec.capacities).map(|(taken, of)| part(*taken, of.value));
        of_card * shares.max().unwrap_or(1000) / 1000
    }

    /// That of the largest counter, which is a GPU's memory.
    pub fn main_draw(&self) -> Option<&Draw> {
        self.draws.iter().max_by_key(|draw| draw.total)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeDevices {
    /// By driver, pool and slice, and then as they are listed.
    pub devices: Vec<Arc<Device>>,
    /// What the node's `allocatable` has only because of these devices.
    pub resources: Vec<Name>,
    /// Whether all its pools are usable. Otherwise it is not known what all its devices are.
    pub is_complete: bool,
}

impl NodeDevices {
    /// Those of a new node that is like this one. Its own devices get counters from `next` on.
    pub fn copied_for(&self, node: &Name, next: &mut CounterId) -> NodeDevices {
        let mut numbers = HashMap::default();
        let mut copy = |device: &Arc<Device>| {
            if device.spec.reach.node().is_none() {
                return device.clone();
            }
            let mut device = Device::clone(device);
            let card = device.card.as_mut().map(|card| {
                card.node = node.clone();
                &mut card.counter
            });
            let draws = device.draws.iter_mut().map(|draw| &mut draw.counter);
            let own = [&mut device.owners, &mut device.users].into_iter().chain(&mut device.capacities);
            for counter in own.chain(draws).chain(card) {
                *counter = *numbers.entry(*counter).or_insert_with(|| std::mem::replace(next, *next + 1));
            }
            Arc::new(device)
        };
        NodeDevices { devices: self.devices.iter().map(&mut copy).collect(), ..self.clone() }
    }

    /// The first number that none of their counters has.
    pub fn end_of_counters(&self) -> CounterId {
        let last = |device: &Arc<Device>| {
            let shared =
                device.draws.iter().map(|draw| draw.counter).chain(device.card.iter().map(|card| card.counter));
            shared.chain(device.capacities.iter().copied()).fold(device.owners.max(device.users), CounterId::max)
        };
        self.devices.iter().map(last).max().map_or(0, |last| last + 1)
    }
}
