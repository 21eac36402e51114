//! All pools, and which nodes reach them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::classes::Classes;
use super::pools::{Context, Listed, Numbers, Pool};
use crate::api::{ResourceSlice, TaintRule};
use crate::model::{
    Amount, DeviceReach, DeviceUsage, HashMap, HashSet, Ledger, Name, Node, NodeDevices, PoolKey, Resources,
};

#[derive(Default)]
pub struct Inventory {
    pools: BTreeMap<PoolKey, Pool>,
    pool_of_slice: BTreeMap<Name, PoolKey>,
    rules: BTreeMap<Name, TaintRule>,
    /// By node, the pools that name it. Those that any node may reach are under `None`.
    by_node: BTreeSet<(Option<Name>, PoolKey)>,
    nodes_of: HashMap<PoolKey, BTreeSet<Option<Name>>>,
    outdated: BTreeSet<PoolKey>,
    /// Those that have no slice.
    empty: BTreeSet<PoolKey>,
    numbers: Numbers,
}

fn reaches_of(pool: &Pool) -> impl Iterator<Item = &DeviceReach> {
    pool.current_slices().flat_map(|slice| slice.reach.iter().chain(slice.devices.iter().map(|device| &device.reach)))
}

impl Inventory {
    pub fn slice_names(&self) -> impl Iterator<Item = &Name> {
        self.pool_of_slice.keys()
    }

    pub fn rule_names(&self) -> impl Iterator<Item = &Name> {
        self.rules.keys()
    }

    pub fn pools(&self) -> &BTreeMap<PoolKey, Pool> {
        &self.pools
    }

    pub fn set_slice(&mut self, name: &Name, new: Option<Arc<ResourceSlice>>) {
        let old_key = crate::cache::put(&mut self.pool_of_slice, name, new.as_ref().map(|slice| slice.pool.clone()));
        let old = old_key.and_then(|key| self.pools.get_mut(&key)?.slices.remove(name));
        if old != new {
            self.outdated.extend(old.iter().chain(&new).map(|slice| slice.pool.clone()));
        }
        if let Some(slice) = new {
            self.pools.entry(slice.pool.clone()).or_insert_with_key(Pool::new).slices.insert(name.clone(), slice);
        }
    }

    pub fn set_rule(&mut self, name: &Name, new: Option<TaintRule>) {
        let old = crate::cache::put(&mut self.rules, name, new.clone());
        if old != new {
            self.outdated.extend(
                self.pools.keys().filter(|pool| old.iter().chain(&new).any(|rule| rule.reaches(pool))).cloned(),
            );
        }
    }

    pub fn outdate_all(&mut self) {
        self.outdated.extend(self.pools.keys().cloned());
    }

    pub fn outdate_pools_of(&mut self, node: &Name) {
        let pools: Vec<PoolKey> = self.pools_of(Some(node.clone())).cloned().collect();
        self.outdated.extend(pools);
    }

    pub fn is_outdated(&self) -> bool {
        !self.outdated.is_empty()
    }

    fn pools_of(&self, node: Option<Name>) -> impl Iterator<Item = &PoolKey> {
        let from = self.by_node.range((node.clone(), PoolKey::default())..);
        from.take_while(move |(other, _)| *other == node).map(|(_, pool)| pool)
    }

    /// For a claim that has it.
    pub fn device(&mut self, pool: &PoolKey, name: &Name) -> Arc<Listed> {
        if !self.pools.contains_key(pool) {
            self.empty.insert(pool.clone());
        }
        self.pools.entry(pool.clone()).or_insert_with_key(Pool::new).device(name, &mut self.numbers)
    }

    /// Gives the pools that may have changed, and the nodes that reach them or did.
    pub fn rebuild(
        &mut self,
        classes: &mut Classes,
        nodes: &HashMap<Name, Arc<Node>>,
    ) -> (BTreeSet<PoolKey>, BTreeSet<Name>) {
        let outdated = std::mem::take(&mut self.outdated);
        let mut affected = BTreeSet::new();
        if !outdated.is_empty() {
            self.dissolve_empty_pools(&outdated);
        }
        for key in &outdated {
            let Some(pool) = self.pools.get_mut(key) else { continue };
            pool.build(&mut Context { numbers: &mut self.numbers, classes, rules: &self.rules, nodes });
            if pool.slices.is_empty() {
                self.empty.insert(key.clone())
            } else {
                self.empty.remove(key)
            };
            let reached: BTreeSet<_> = reaches_of(pool).map(|reach| reach.node().cloned()).collect();
            for node in self.nodes_of.remove(key).into_iter().flatten() {
                self.by_node.remove(&(node.clone(), key.clone()));
                affected.insert(node);
            }
            self.by_node.extend(reached.iter().map(|node| (node.clone(), key.clone())));
            affected.extend(reached.iter().cloned());
            self.nodes_of.extend((!reached.is_empty()).then(|| (key.clone(), reached)));
        }
        let affected = if affected.contains(&None) {
            nodes.keys().cloned().collect()
        } else {
            affected.into_iter().flatten().collect()
        };
        (outdated, affected)
    }

    fn dissolve_empty_pools(&mut self, except: &BTreeSet<PoolKey>) {
        self.empty.retain(|key| {
            let is_over =
                !except.contains(key) && self.pools.get_mut(key).is_none_or(|pool| pool.dissolve(&mut self.numbers));
            if is_over {
                self.pools.remove(key);
            }
            !is_over
        });
    }

    /// The node with its devices, and with one more of a resource for each card.
    pub fn with_devices(&self, node: &Arc<Node>, classes: &Classes) -> Arc<Node> {
        if self.by_node.is_empty() {
            return node.clone();
        }
        let keys: BTreeSet<&PoolKey> = self.pools_of(Some(node.name.clone())).chain(self.pools_of(None)).collect();
        let pools = keys.into_iter().filter_map(|key| self.pools.get(key));
        let pools: Vec<&Pool> = pools.filter(|pool| reaches_of(pool).any(|reach| reach.includes(node))).collect();
        if pools.is_empty() {
            return node.clone();
        }
        let all = pools.iter().flat_map(|pool| pool.devices.values());
        let all: Vec<&Arc<Listed>> = all.filter(|listed| listed.device.spec.reach.includes(node)).collect();
        let mut seen = HashSet::default();
        let cards =
            all.iter().filter_map(|listed| listed.device.card.as_ref()).filter(|card| seen.insert(card.counter));
        let backed = classes.backers().iter().filter(|(resource, _)| node.allocatable.get(resource) == 0);
        let others = backed.map(|(resource, class)| {
            (
                resource.clone(),
                all.iter().filter(|listed| listed.is_in(class)).map(|listed| beside_cards(listed, resource)).sum(),
            )
        });
        let added: Resources = cards.map(|card| (card.resource.clone(), 1)).chain(others).collect();
        let devices = NodeDevices {
            devices: all.iter().map(|listed| listed.device.clone()).collect(),
            resources: added.iter().map(|(resource, _)| resource.clone()).collect(),
            is_complete: pools.iter().all(|pool| pool.is_usable),
        };
        Arc::new(Node {
            allocatable: node.allocatable.plus(&added, 1),
            devices: Some(Arc::new(devices)),
            ..Node::clone(node)
        })
    }
}

/// How many requests for an extended resource the device could meet, unless its card is counted as one.
fn beside_cards(listed: &Listed, resource: &Name) -> Amount {
    let device = &listed.device;
    match device.spec.share_for(&[]) {
        _ if device.card.as_ref().is_some_and(|card| card.resource == *resource) => 0,
        Some(share) if device.spec.allows_multiple => {
            Ledger::default().shares_left(device, &share).min(u16::MAX.into())
        }
        share => share.is_some().into(),
    }
}
