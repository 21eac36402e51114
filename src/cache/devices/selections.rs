//! The devices that each request's class and selectors match. Each selector is tried once on each device, and never
//! in the engine's search.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::Outdated;
use super::classes::{Classes, Failure, Selectors};
use super::inventory::Inventory;
use super::pools::{Listed, Pool};
use crate::api::SelectorError;
use crate::cache::Change;
use crate::model::{Amount, DeviceCost, DeviceReach, HashMap, HashSet, IndexSet, Name, PoolKey, Selection};

/// In the units of a selector's cost, of which ten thousand take about a millisecond.
const BUDGET_PER_STEP: u64 = 100_000;
/// What one selection may cost in all: so much, and so much more for each device.
const COST_LIMIT: (u64, u64) = (600_000, 300);
const MAX_SUMMARIES: usize = 256;

/// A selector that fails on a device.
#[derive(Clone, PartialEq)]
pub struct Failed {
    pub failure: Failure,
    pub is_of_class: bool,
    /// `None` if it fails on them all.
    pub device: Option<(String, DeviceReach)>,
}

/// What holds for all devices that a request could get.
#[derive(Clone, Default, PartialEq)]
pub struct Summary {
    pub has_devices: bool,
    /// The most that one of them costs.
    pub cost: DeviceCost,
    /// If each fills a card of this resource.
    pub resource: Option<Name>,
    pub has_card_each: bool,
    pub may_be_remote: bool,
    /// On the nodes that have any: the fewest, and the most.
    pub per_node: (u32, u32),
    /// If it could get only devices of pools that Tutti doesn't understand: a pool, and its field.
    pub unsupported: Option<(PoolKey, Name)>,
}

#[derive(Default)]
struct Matches {
    devices: Vec<Arc<Listed>>,
    failed: Vec<Failed>,
    unsupported: Option<Name>,
}

pub struct Entry {
    pub selection: Arc<Selection>,
    selectors: Selectors,
    pending: BTreeSet<PoolKey>,
    by_pool: BTreeMap<PoolKey, Matches>,
    /// What it has cost, and on how many devices.
    spent: (u64, u64),
    pub is_ready: bool,
    published: Option<Arc<FixedBitSet>>,
    pub failed: Vec<Failed>,
    /// By the capacity that is asked for.
    summaries: HashMap<Vec<(Name, Amount)>, Summary>,
}

#[derive(Default)]
pub struct Selections {
    numbers: HashMap<(Name, Vec<Name>), u64>,
    entries: BTreeMap<u64, Entry>,
    /// Those with pools to go through, or with news for the engine.
    due: BTreeSet<u64>,
    made: u64,
    spent: u64,
    sweep_at: usize,
}

impl Entry {
    fn evaluate(&mut self, key: PoolKey, pool: &Pool) {
        let mut matches = Matches::default();
        for listed in pool.devices.values() {
            let Some((_, of_class)) = listed.classes.iter().find(|(class, _)| *class == self.selection.class) else {
                continue;
            };
            self.spent = (self.spent.0 + 1, self.spent.1 + 1);
            let result =
                of_class.clone().map_or_else(|| self.selectors.matches(&listed.view(), &mut self.spent.0), Err);
            let result = match self.selection.selectors.last() {
                Some(last) if self.spent.0 > COST_LIMIT.0 + COST_LIMIT.1 * self.spent.1 => {
                    Err((last.clone(), SelectorError::TooCostly))
                }
                _ => result,
            };
            let spec = &listed.device.spec;
            match result {
                Ok(false) => {}
                // The selector may be about the very field that is not understood.
                Ok(true) | Err((_, SelectorError::Failed(_))) if pool.unsupported.is_some() => {
                    matches.unsupported = pool.unsupported.clone()
                }
                Ok(true) => matches.devices.push(listed.clone()),
                Err(failure @ (_, SelectorError::Failed(_))) => {
                    let is_known =
                        |failed: &Failed| failed.device.as_ref().is_some_and(|(_, reach)| *reach == spec.reach);
                    let device = Some((format!("{}/{}", key.name, spec.name), spec.reach.clone()));
                    if pool.is_usable && !matches.failed.iter().any(is_known) {
                        matches.failed.push(Failed { failure, is_of_class: of_class.is_some(), device });
                    }
                }
                Err(failure) => {
                    matches.failed = vec![Failed { failure, is_of_class: of_class.is_some(), device: None }];
                    self.pending.clear();
                    break;
                }
            }
        }
        if !matches.devices.is_empty() || !matches.failed.is_empty() || matches.unsupported.is_some() {
            self.by_pool.insert(key, matches);
        }
    }

    fn devices(&self) -> impl Iterator<Item = &Arc<Listed>> {
        self.by_pool.values().flat_map(|matches| &matches.devices)
    }

    pub fn summary(&mut self, capacity: &[(Name, Amount)], classes: &Classes) -> Summary {
        if let Some(known) = self.summaries.get(capacity) {
            return known.clone();
        }
        let summary = self.sum_up(capacity, classes);
        if self.summaries.len() < MAX_SUMMARIES {
            self.summaries.insert(capacity.to_vec(), summary.clone());
        }
        summary
    }

    fn sum_up(&self, capacity: &[(Name, Amount)], classes: &Classes) -> Summary {
        let class = &self.selection.class;
        let mut summary = Summary { has_card_each: true, ..Summary::default() };
        let (mut resources, mut cards, mut per_node) =
            (IndexSet::default(), HashSet::default(), HashMap::<_, u32>::default());
        let mut last = None;
        for (listed, share) in
            self.devices().filter_map(|listed| Some((listed, listed.device.spec.share_for(capacity)?)))
        {
            let device = &listed.device;
            resources.insert(device.whole_resource(&share));
            summary.has_card_each &= device.card.as_ref().is_some_and(|card| cards.insert(card.counter));
            summary.may_be_remote |= device.card.is_none();
            *per_node.entry(device.spec.reach.node()).or_default() += 1;
            // Most devices cost the same as the one before.
            let priced =
                Some((&device.spec.capacities, &listed.sources, listed.sources.first().map(|_| &device.spec.consumes)));
            if std::mem::replace(&mut last, priced) != priced {
                summary.cost = summary.cost.larger(&classes.cost_of(class, Some((listed, &share))));
            }
        }
        summary.has_devices = !resources.is_empty();
        summary.resource = resources.first().filter(|_| resources.len() == 1).and_then(|only| only.cloned());
        let remote = per_node.remove(&None).unwrap_or(0);
        summary.per_node =
            (per_node.values().copied().min().unwrap_or(0), per_node.values().copied().max().unwrap_or(0) + remote);
        if !summary.has_devices {
            summary.cost = classes.cost_of(class, None);
            summary.unsupported =
                self.by_pool.iter().find_map(|(key, matches)| Some((key.clone(), matches.unsupported.clone()?)));
        }
        summary
    }

    /// Tells the engine, and says which pods have to hear of it.
    fn publish(&mut self, classes: &Classes, changes: &mut Vec<Change>) -> Outdated {
        let selected: Arc<FixedBitSet> = Arc::new(self.devices().map(|listed| listed.device.index as usize).collect());
        if self.published.replace(selected.clone()).is_none_or(|old| old != selected) {
            changes.push(Change::Selection(self.selection.number, Some(selected)));
        }
        let failed = self.by_pool.values().flat_map(|matches| &matches.failed).cloned().collect();
        let mut has_changed = std::mem::replace(&mut self.failed, failed) != self.failed;
        let old = std::mem::take(&mut self.summaries);
        has_changed |= old.len() >= MAX_SUMMARIES;
        for (capacity, summary) in old {
            has_changed = has_changed || self.summary(&capacity, classes) != summary;
        }
        match std::mem::replace(&mut self.is_ready, true) {
            false => Outdated::Awaiting,
            true if has_changed => Outdated::All,
            true => Outdated::None,
        }
    }
}

impl Selections {
    pub fn get_or_add(&mut self, class: &Name, selectors: &[Name], inventory: &Inventory) -> &mut Entry {
        let number = *self.numbers.entry((class.clone(), selectors.to_vec())).or_insert_with(|| {
            self.made += 1;
            self.due.insert(self.made);
            self.made
        });
        self.entries.entry(number).or_insert_with(|| Entry {
            selection: Arc::new(Selection { number, class: class.clone(), selectors: selectors.to_vec() }),
            selectors: Selectors::new(selectors),
            pending: inventory.pools().keys().cloned().collect(),
            by_pool: BTreeMap::new(),
            spent: (0, 0),
            is_ready: false,
            published: None,
            failed: Vec::new(),
            summaries: HashMap::default(),
        })
    }

    pub fn get(&self, selection: &Selection) -> Option<&Entry> {
        self.entries.get(&selection.number)
    }

    pub fn outdate(&mut self, pool: &PoolKey) {
        for (&number, entry) in &mut self.entries {
            // A selector that is too costly or unsupported stays so.
            if entry.failed.iter().all(|failed| failed.device.is_some() || failed.is_of_class) {
                entry.by_pool.remove(pool);
                entry.pending.insert(pool.clone());
                self.due.insert(number);
            }
        }
    }

    pub fn refill(&mut self) {
        self.spent = 0;
    }

    pub fn are_pending(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn are_due(&self) -> bool {
        self.due
            .iter()
            .any(|number| self.spent < BUDGET_PER_STEP || self.entries[number].selection.selectors.is_empty())
    }

    /// Within the step's budget, the cheapest first, so that a costly selector holds up no other.
    pub fn evaluate(&mut self, inventory: &Inventory, classes: &Classes, changes: &mut Vec<Change>) -> Outdated {
        let cost = |entry: &Entry| {
            if entry.selection.selectors.is_empty() { 0 } else { 1 + entry.spent.0 / (entry.spent.1 + 1) }
        };
        let mut line: BTreeSet<(u64, u64)> =
            self.due.iter().map(|number| (cost(&self.entries[number]), *number)).collect();
        let mut outdated = Outdated::None;
        while let Some((rank, number)) = line.pop_first()
            && let Some(entry) = self.entries.get_mut(&number)
        {
            if rank > 0 && self.spent >= BUDGET_PER_STEP && !entry.pending.is_empty() {
                // Its pods wait, and are not judged by half of the devices.
                outdated = if std::mem::take(&mut entry.is_ready) { Outdated::All } else { outdated };
            } else if let Some(key) = entry.pending.pop_first() {
                let before = entry.spent.0;
                inventory.pools().get(&key).into_iter().for_each(|pool| entry.evaluate(key.clone(), pool));
                self.spent += if rank > 0 { entry.spent.0 - before } else { 0 };
                line.insert((cost(entry), number));
            } else {
                self.due.remove(&number);
                outdated = entry.publish(classes, changes).max(outdated);
            }
        }
        outdated
    }

    pub fn is_crowded(&self) -> bool {
        self.entries.len() > self.sweep_at
    }

    /// Forgets those that no pod has.
    pub fn sweep(&mut self, changes: &mut Vec<Change>) {
        self.entries.retain(|&number, entry| {
            let is_kept = Arc::strong_count(&entry.selection) > 1;
            changes.extend((!is_kept).then_some(Change::Selection(number, None)));
            is_kept
        });
        self.numbers.retain(|_, number| self.entries.contains_key(number));
        self.due.retain(|number| self.entries.contains_key(number));
        self.sweep_at = 2 * self.entries.len() + 16;
    }
}
