//! One pool: from its ResourceSlices to devices, with their counters and cards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::classes::{Classes, Failure, SourceIndex};
use crate::api::{DeviceView, ResourceSlice, TaintRule, qualified};
use crate::model::{Amount, Card, CounterId, Device, DeviceSpec, Draw, HashMap, IndexMap, Name, Node, PoolKey};

/// A device, with what the classes make of it.
#[derive(Clone, Default, PartialEq)]
pub struct Listed {
    pub device: Arc<Device>,
    /// With domains, as selectors see them.
    capacity: Vec<(Name, Amount)>,
    /// Those that have it, and those whose selectors fail on it.
    pub classes: Vec<(Name, Option<Failure>)>,
    pub sources: Vec<SourceIndex>,
}

impl Listed {
    pub fn view(&self) -> DeviceView<'_> {
        let Device { pool, spec, .. } = &*self.device;
        DeviceView {
            driver: &pool.driver,
            attributes: &spec.attributes,
            capacity: &self.capacity,
            allows_multiple: spec.allows_multiple,
        }
    }

    pub fn is_in(&self, class: &Name) -> bool {
        self.classes.iter().any(|(other, failure)| other == class && failure.is_none())
    }
}

/// What a counter counts. Whatever a use does to other counters is part of it, so that it is undone as it was done.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Counted {
    Owners(Name),
    Users(Name, Vec<(CounterId, Amount)>),
    Capacity(Name, Name),
    Counter(Name, Name),
    Card(CardName, Name, Name),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum CardName {
    Device(Name),
    CounterSet(Name),
}

/// Hands out the numbers of all pools' counters.
#[derive(Default)]
pub struct Numbers {
    next: CounterId,
    free: BTreeSet<CounterId>,
}

/// What building a pool goes by.
pub struct Context<'a> {
    pub numbers: &'a mut Numbers,
    pub classes: &'a mut Classes,
    pub rules: &'a BTreeMap<Name, TaintRule>,
    pub nodes: &'a HashMap<Name, Arc<Node>>,
}

#[derive(Default)]
pub struct Pool {
    key: Arc<PoolKey>,
    pub slices: BTreeMap<Name, Arc<ResourceSlice>>,
    counters: HashMap<Counted, CounterId>,
    pub devices: IndexMap<Name, Arc<Listed>>,
    /// Devices that are not published, and that claims may still have. A driver withdraws its slices when it restarts.
    unlisted: HashMap<Name, Arc<Listed>>,
    pub is_usable: bool,
    pub unsupported: Option<Name>,
}

impl Pool {
    pub fn new(key: &PoolKey) -> Pool {
        Pool { key: Arc::new(key.clone()), ..Pool::default() }
    }

    /// Those of the latest generation.
    pub fn current_slices(&self) -> impl Iterator<Item = &Arc<ResourceSlice>> {
        let generation = self.slices.values().map(|slice| slice.generation).max();
        self.slices.values().filter(move |slice| Some(slice.generation) == generation)
    }

    /// For a claim that has it, whether or not it is published.
    pub fn device(&mut self, name: &Name, numbers: &mut Numbers) -> Arc<Listed> {
        if let Some(listed) = self.devices.get(name).or_else(|| self.unlisted.get(name)) {
            return listed.clone();
        }
        let spec = Arc::new(DeviceSpec { name: name.clone(), ..DeviceSpec::default() });
        let listed =
            Arc::new(Listed { device: Arc::new(self.numbered(&spec, Vec::new(), numbers)), ..Listed::default() });
        self.unlisted.insert(name.clone(), listed.clone());
        listed
    }

    /// Forgets the devices that nothing has any more. If nothing is left of the pool, it says so, and frees its numbers.
    pub fn dissolve(&mut self, numbers: &mut Numbers) -> bool {
        self.unlisted.retain(|_, listed| Arc::strong_count(listed) > 1 || Arc::strong_count(&listed.device) > 1);
        let is_over = self.slices.is_empty() && Arc::strong_count(&self.key) == 1;
        if is_over {
            numbers.free.extend(self.counters.values());
        }
        is_over
    }

    fn number(&mut self, counted: Counted, numbers: &mut Numbers) -> CounterId {
        let Numbers { next, free } = numbers;
        *self
            .counters
            .entry(counted)
            .or_insert_with(|| free.pop_first().unwrap_or_else(|| std::mem::replace(next, *next + 1)))
    }

    fn numbered(&mut self, spec: &Arc<DeviceSpec>, draws: Vec<Draw>, numbers: &mut Numbers) -> Device {
        let name = || spec.name.clone();
        let owners = self.number(Counted::Owners(name()), numbers);
        let users = self
            .number(Counted::Users(name(), draws.iter().map(|draw| (draw.counter, draw.amount)).collect()), numbers);
        let shared = spec.capacities.iter().filter(|_| spec.allows_multiple);
        let capacities =
            shared.map(|capacity| self.number(Counted::Capacity(name(), capacity.name.clone()), numbers)).collect();
        Device {
            pool: self.key.clone(),
            spec: spec.clone(),
            index: owners,
            owners,
            users,
            capacities,
            draws,
            ..Device::default()
        }
    }

    pub fn build(&mut self, cx: &mut Context<'_>) {
        let slices: Vec<Arc<ResourceSlice>> = self.current_slices().cloned().collect();
        let all_sets = || slices.iter().flat_map(|slice| &slice.counter_sets);
        let all_specs = || slices.iter().flat_map(|slice| &slice.devices);
        let sets: HashMap<&Name, _> = all_sets().map(|(name, counters)| (name, counters)).collect();
        let specs: IndexMap<&Name, _> = all_specs().map(|spec| (&spec.name, spec)).collect();
        let total = |set: &Name, counter: &Name| sets.get(set)?.get(counter).copied();
        self.unsupported = slices.iter().find_map(|slice| slice.unsupported.clone());
        self.is_usable = self.unsupported.is_none()
            && slices.iter().all(|slice| slice.slice_count == slices.len() as i64)
            && (sets.len(), specs.len()) == (all_sets().count(), all_specs().count())
            && all_specs().flat_map(|spec| &spec.consumes).all(|(set, counter, _)| total(set, counter).is_some());

        let mut all = Vec::new();
        for spec in specs.values() {
            let draws = spec.consumes.iter().filter_map(|(set, name, amount)| {
                let counter = self.number(Counted::Counter(set.clone(), name.clone()), cx.numbers);
                Some(Draw { counter, amount: *amount, total: total(set, name)? })
            });
            let draws = draws.collect();
            let ruled = cx.rules.values().filter_map(|rule| rule.taint_of(&self.key, &spec.name));
            let taints = spec.taints.iter().chain(ruled).cloned().collect();
            let device = Device { taints, is_usable: self.is_usable, ..self.numbered(spec, draws, cx.numbers) };
            all.push(classified(device, cx.classes));
        }
        self.add_cards(&mut all, cx);

        self.unlisted.extend(self.devices.drain(..));
        for mut listed in all {
            let old = self.unlisted.remove(&listed.device.spec.name);
            // In the middle of an update, its counters may be missing, though it has not changed.
            if let Some(old) = old.as_ref().filter(|old| !self.is_usable && old.device.spec == listed.device.spec) {
                let device = Arc::make_mut(&mut listed.device);
                *device = Device { is_usable: false, taints: device.taints.clone(), ..Device::clone(&old.device) };
            }
            let listed = old.filter(|old| **old == listed).unwrap_or_else(|| Arc::new(listed));
            self.devices.insert(listed.device.spec.name.clone(), listed);
        }
    }

    fn add_cards(&mut self, all: &mut [Listed], cx: &mut Context<'_>) {
        let mut cards = IndexMap::<CardName, Vec<usize>>::default();
        for (index, Listed { device, .. }) in all.iter().enumerate() {
            let sets: BTreeSet<&Name> = device.spec.consumes.iter().map(|(set, ..)| set).collect();
            let own = sets.is_empty().then(|| CardName::Device(device.spec.name.clone()));
            for card in sets.into_iter().cloned().map(CardName::CounterSet).chain(own) {
                cards.entry(card).or_default().push(index);
            }
        }
        for (name, members) in cards {
            let devices: Vec<Listed> = members.iter().map(|&index| all[index].clone()).collect();
            let is_within = |listed: &Listed| {
                let spec = &listed.device.spec;
                spec.reach == devices[0].device.spec.reach
                    && spec.consumes.iter().all(|(set, ..)| *set == spec.consumes[0].0)
            };
            let Some(node) = devices[0].device.spec.reach.node().filter(|_| devices.iter().all(is_within)) else {
                continue;
            };
            let filled: Vec<bool> = devices.iter().map(|listed| fills_its_card(&listed.device, &devices)).collect();
            let Some(resource) = resource_for(&devices, &filled, cx.nodes.get(node), cx.classes) else { continue };
            let counter = self.number(Counted::Card(name, node.clone(), resource.clone()), cx.numbers);
            for (index, is_filled) in members.into_iter().zip(filled) {
                let part = if is_filled { 1000 } else { part_of_card(&all[index].device, &devices) };
                Arc::make_mut(&mut all[index].device).card =
                    Some(Card { counter, node: node.clone(), resource: resource.clone(), is_filled, part });
            }
        }
    }
}

fn classified(device: Device, classes: &mut Classes) -> Listed {
    let capacity =
        device.spec.capacities.iter().map(|capacity| (qualified(&device.pool.driver, &capacity.name), capacity.value));
    let capacity = capacity.collect::<BTreeMap<_, _>>().into_iter().collect();
    let listed = Listed { device: Arc::new(device), capacity, ..Listed::default() };
    Listed { classes: classes.of_device(&listed.view()), sources: classes.sources_for(&listed.view()), ..listed }
}

/// It goes by the largest counters: a GPU's memory, or else all its slices.
fn part_of_card(device: &Device, card: &[Listed]) -> Amount {
    let draws = || card.iter().flat_map(|listed| &listed.device.draws);
    let largest = draws().map(|draw| draw.total).max().unwrap_or(0);
    let counters: BTreeSet<CounterId> = draws().filter(|draw| draw.total == largest).map(|draw| draw.counter).collect();
    let taken: Amount = device.draws.iter().filter(|draw| draw.total == largest).map(|draw| draw.amount).sum();
    taken.saturating_mul(1000) / largest.saturating_mul(counters.len() as Amount).max(1)
}

fn fills_its_card(device: &Device, card: &[Listed]) -> bool {
    let excludes = |other: &Device| {
        let is_overdrawn = |draw: &Draw| {
            other.draws.iter().any(|theirs| theirs.counter == draw.counter && theirs.amount + draw.amount > draw.total)
        };
        other.owners == device.owners || device.draws.iter().any(is_overdrawn)
    };
    card.iter().all(|other| excludes(&other.device))
}

/// The name under which a node counts the card. A pod that asks for an extended resource is counted before it has
/// devices, so that name is only for cards that each such request fills.
fn resource_for(card: &[Listed], filled: &[bool], node: Option<&Arc<Node>>, classes: &Classes) -> Option<Name> {
    let is_whole = |(listed, is_filled): (&Listed, &bool)| {
        let spec = &listed.device.spec;
        let takes_all =
            !spec.capacities.is_empty() && spec.capacities.iter().all(|capacity| capacity.default >= capacity.value);
        *is_filled && (!spec.allows_multiple || takes_all)
    };
    let is_possible = |name: &Name| {
        let of_backer =
            |(listed, _): &(&Listed, &bool)| classes.backers().get(name).is_some_and(|class| listed.is_in(class));
        node.is_none_or(|node| node.allocatable.get(name) == 0)
            && card.iter().zip(filled).filter(of_backer).all(is_whole)
    };
    let mut names = BTreeSet::new();
    for (listed, is_filled) in card.iter().zip(filled) {
        for (class, _) in listed.classes.iter().filter(|(_, failure)| failure.is_none()) {
            let ranked = (0..).zip(classes.card_names(class));
            names.extend(ranked.filter_map(|(rank, name)| Some((!is_filled, rank, name?))));
        }
    }
    names.into_iter().map(|(.., name)| name).find(is_possible)
}
