//! Volume limits, and the choice of volumes for open claims, within one trial.

use super::Surroundings;
use super::matching::Matching;
use crate::engine::placement::pod_sets::PodSets;
use crate::engine::state::{Cluster, NodeId, Token};
use crate::model::{
    Attachable, FilterFailure, HashMap, HashSet, IndexSet, Name, NodeStorage, OpenClaim, Source, Supply,
};

pub struct Storage<'a> {
    pod_sets: &'a PodSets,
    limits: &'a HashMap<Name, NodeStorage>,
    chooses_volumes: bool,
    /// A missing driver may yet start, so it closes no node of the empty cluster.
    needs_drivers: bool,
    /// How many users each volume has, by node and driver.
    attached: HashMap<(NodeId, &'a Name), HashMap<&'a Name, u32>>,
    matching: Matching<'a>,
    /// By pod set, the driver of each volume that one member has to itself, and that is on no node yet.
    private_drivers: Vec<Vec<&'a Name>>,
}

impl<'a> Storage<'a> {
    pub fn new(pod_sets: &'a PodSets, cluster: &Cluster, around: Surroundings<'a>) -> Option<Storage<'a>> {
        let drivers: IndexSet<&Name> = pod_sets
            .sets
            .iter()
            .flat_map(|pod_set| &pod_set.shape.footprint.volumes)
            .map(|volume| &volume.driver)
            .collect();
        let chooses_volumes =
            around.allocations.is_some() && pod_sets.sets.iter().any(|pod_set| pod_set.shape.claims.is_some());
        let needs_drivers = around.allocations.is_some()
            && pod_sets
                .sets
                .iter()
                .flat_map(|pod_set| &pod_set.shape.footprint.volumes)
                .any(|volume| volume.needs_driver);
        if !chooses_volumes && !needs_drivers && (drivers.is_empty() || around.storage.is_empty()) {
            return None;
        }
        let mut storage = Storage {
            pod_sets,
            limits: around.storage,
            chooses_volumes,
            needs_drivers,
            attached: HashMap::default(),
            matching: Matching::default(),
            private_drivers: Vec::new(),
        };
        if let Some(allocations) = around.allocations {
            for allocation in drivers.iter().flat_map(|&driver| allocations.holding(&Token::Driver(driver.clone()))) {
                storage.attach(&allocation.load.footprint.volumes, allocation.node, 1);
            }
            for (node, node_storage) in
                around.storage.iter().filter_map(|(name, node_storage)| Some((cluster.find(name)?, node_storage)))
            {
                storage.attach(&node_storage.attached, node, 1);
            }
        }
        storage.private_drivers = storage.find_private_drivers();
        Some(storage)
    }

    fn find_private_drivers(&self) -> Vec<Vec<&'a Name>> {
        let mut users = HashMap::<&Name, u32>::default();
        for batch in &self.pod_sets.batches {
            for volume in self.volumes(batch.pod_set).iter() {
                *users.entry(&volume.id).or_default() += batch.count;
            }
        }
        for id in self.attached.values().flat_map(HashMap::keys) {
            users.remove(id);
        }
        let private = |pod_set| self.volumes(pod_set).iter().filter(|volume| users.get(&volume.id) == Some(&1));
        (0..self.pod_sets.sets.len()).map(|pod_set| private(pod_set).map(|volume| &volume.driver).collect()).collect()
    }

    pub fn private_drivers(&self, pod_set: usize) -> &[&'a Name] {
        &self.private_drivers[pod_set]
    }

    /// How many members with private volumes like this pod set's the node's limits allow.
    pub fn slots(&self, cluster: &Cluster, pod_set: usize, node: NodeId) -> Option<u32> {
        let slots = |(driver, limit): &(Name, u32)| {
            let free = limit.saturating_sub(self.attached.get(&(node, driver)).map_or(0, HashMap::len) as u32);
            free.checked_div(self.private_drivers[pod_set].iter().filter(|other| **other == driver).count() as u32)
        };
        self.limits.get(&cluster[node].name)?.limits.iter().filter_map(slots).min()
    }

    fn claims(&self, pod_set: usize) -> &'a [OpenClaim] {
        self.pod_sets.sets[pod_set].shape.claims.as_deref().filter(|_| self.chooses_volumes).unwrap_or(&[])
    }

    fn volumes(&self, pod_set: usize) -> &'a [Attachable] {
        &self.pod_sets.sets[pod_set].shape.footprint.volumes
    }

    pub fn binds(&self, pod_set: usize) -> bool {
        !(self.claims(pod_set).is_empty() && self.volumes(pod_set).is_empty())
    }

    pub fn is_exhaustive(&self) -> bool {
        self.matching.is_exhaustive()
    }

    pub fn failure(&self, cluster: &Cluster, pod_set: usize, node: NodeId) -> Option<FilterFailure> {
        let storage = self.limits.get(&cluster[node].name);
        let lacks_driver = |volume: &&Attachable| {
            volume.needs_driver && storage.is_none_or(|storage| !storage.drivers.contains(&volume.driver))
        };
        if self.needs_drivers
            && let Some(volume) = self.volumes(pod_set).iter().find(lacks_driver)
        {
            return Some(FilterFailure::NoDriver(volume.driver.clone()));
        }
        for (driver, limit) in storage.into_iter().flat_map(|storage| &storage.limits) {
            let attached = self.attached.get(&(node, driver));
            let is_new = |volume: &&Attachable| {
                volume.driver == *driver && attached.is_none_or(|ids| !ids.contains_key(&volume.id))
            };
            let new = self.volumes(pod_set).iter().filter(is_new).count();
            if new > 0 && new + attached.map_or(0, HashMap::len) > *limit as usize {
                return Some(FilterFailure::VolumeLimit(driver.clone()));
            }
        }
        self.matching
            .unmatched(cluster, self.claims(pod_set), node)
            .map(|claim| FilterFailure::NoVolume(claim.name.clone()))
    }

    pub fn place(&mut self, cluster: &Cluster, pod_set: usize, node: NodeId) {
        self.attach(self.volumes(pod_set), node, 1);
        self.matching.add(cluster, self.claims(pod_set), node);
    }

    pub fn unplace(&mut self, pod_set: usize, node: NodeId) {
        self.attach(self.volumes(pod_set), node, -1);
        self.matching.remove_last(self.claims(pod_set));
    }

    fn attach(&mut self, volumes: &'a [Attachable], node: NodeId, sign: i32) {
        for Attachable { driver, id, .. } in volumes {
            let ids = self.attached.entry((node, driver)).or_default();
            match ids.get(id).map_or(0, |&users| users).saturating_add_signed(sign) {
                0 => ids.remove(id),
                users => ids.insert(id, users),
            };
        }
    }

    pub fn sources(&self, cluster: &Cluster) -> Vec<(Name, Source)> {
        self.matching.sources(cluster)
    }

    pub fn shortage(&self, counts: impl Iterator<Item = (usize, u32)>) -> Option<(u32, u32)> {
        let claims = counts.filter(|(_, count)| *count > 0).flat_map(|(pod_set, _)| self.claims(pod_set));
        let claims: IndexSet<&OpenClaim> =
            claims.filter(|claim| claim.supply.provision.is_none() && !self.matching.has(claim)).collect();
        let supplies: IndexSet<&Supply> = claims.iter().map(|claim| &claim.supply).collect();
        let volumes: HashSet<&Name> =
            supplies.iter().flat_map(|supply| supply.offers.iter().map(|(volume, _)| volume)).collect();
        (volumes.len() < claims.len()).then_some((claims.len() as u32, volumes.len() as u32))
    }
}
