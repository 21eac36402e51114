//! A gang's request without its identity, so that equal gangs share one answer.

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::NodeAssignment;
use crate::engine::state::{Allocations, CPU, Catalog, Cluster, Load, MEMORY, Namespaces, Room, Rooms};
use crate::model::{
    GangId, GangRequest, Identity, IndexMap, IndexSet, Layout, Minimum, Name, PodSelector, PodTerm, Shape,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSets {
    pub missing: Minimum,
    /// Largest first, and then by rank.
    pub sets: Vec<PodSet>,
    /// By part, then by pod set.
    pub batches: Vec<Batch>,
    pub layout: Layout,
    /// Whether other pods matter to it for more than the room that they take.
    pub has_relations: bool,
    pub has_devices: bool,
    /// Set when the answer depends on who asks: for a gang with relations, or one that has room held for it.
    pub owner: Option<GangId>,
}

/// Members that every rule treats alike.
#[derive(Clone, Debug)]
pub struct PodSet {
    pub shape: Shape,
    pub load: Arc<Load>,
    /// That of any one of them.
    pub identity: Arc<Identity>,
}

impl PartialEq for PodSet {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
    }
}

impl Eq for PodSet {}

impl Hash for PodSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.shape.hash(state);
    }
}

/// Members that are interchangeable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Batch {
    pub part: usize,
    pub pod_set: usize,
    pub role: Name,
    pub count: u32,
}

/// Which of the gang's own selectors match a member, and which allocations' terms do. Pods differ in labels that no
/// rule looks at, such as their index, and that must not tell them apart.
type Visibility = (SmallVec<[bool; 8]>, Vec<Arc<PodTerm>>);

pub fn selectors_of(shape: &Shape) -> impl Iterator<Item = &PodSelector> {
    let peers = shape.peers.iter().flat_map(|peers| {
        let preferred = peers.preferred.iter().map(|(_, term)| term);
        peers.affinity.iter().chain(peers.spread.iter().map(|spread| &spread.term)).chain(preferred)
    });
    peers.chain(&shape.footprint.anti_affinity).map(|term| &term.pods)
}

impl PodSets {
    /// The pod sets, and for each batch the indexes of its members. They hold while the allocations' terms stay.
    pub fn new(
        gang_request: &GangRequest,
        catalog: &mut Catalog,
        allocations: &Allocations,
        namespaces: &Namespaces,
    ) -> (PodSets, Vec<Vec<usize>>) {
        let members = &gang_request.members;
        let mut selectors: IndexSet<&PodSelector> =
            members.iter().flat_map(|member| selectors_of(&member.shape)).collect();
        selectors.sort_unstable();
        let mut groups: IndexMap<(&Shape, Visibility), Vec<usize>> = IndexMap::default();
        for (index, member) in members.iter().enumerate() {
            let seen_by = selectors.iter().map(|selector| namespaces.selects(selector, &member.identity)).collect();
            let key = (&member.shape, (seen_by, allocations.terms_against(&member.identity, namespaces)));
            match groups.last_mut().filter(|(last, _)| **last == key) {
                Some((_, indexes)) => indexes.push(index),
                None => groups.entry(key).or_default().push(index),
            }
        }
        let has_relations =
            groups.keys().any(|(shape, (_, repelled_by))| shape.has_relations() || !repelled_by.is_empty());
        let mut groups: Vec<_> =
            groups.into_iter().map(|(key, indexes)| (catalog.load(&key.0.footprint), key, indexes)).collect();
        let size =
            |Load { request, .. }: &Load| Reverse((request.accelerators(), request.get(CPU), request.get(MEMORY)));
        groups.sort_by(|a, b| size(&a.0).cmp(&size(&b.0)).then_with(|| a.2[0].cmp(&b.2[0])));

        let mut sets = Vec::new();
        let mut batches = Vec::new();
        for (pod_set, (load, (shape, _), mut indexes)) in groups.into_iter().enumerate() {
            sets.push(PodSet { shape: shape.clone(), load, identity: members[indexes[0]].identity.clone() });
            let place = |index: &usize| (members[*index].part, &members[*index].role);
            indexes.sort_by_key(place);
            for run in indexes.chunk_by(|a, b| place(a) == place(b)) {
                let (part, role) = place(&run[0]);
                batches.push((
                    Batch {
                        part,
                        pod_set,
                        role: role.clone(),
                        count: run.iter().map(|&index| members[index].count).sum(),
                    },
                    run.to_vec(),
                ));
            }
        }
        batches.sort();
        let (batches, members) = batches.into_iter().unzip();
        let missing = gang_request.missing.clone();
        let layout = gang_request.layout.clone();
        let has_devices = sets.iter().any(|pod_set| pod_set.shape.rules.devices.is_some());
        (PodSets { missing, sets, batches, layout, has_relations, has_devices, owner: None }, members)
    }

    /// The pod sets for so many members of each batch, and where each new batch comes from. Unless it is `elastic`,
    /// all of them are needed.
    pub fn narrowed(&self, counts: &[u32], elastic: bool) -> (PodSets, Vec<usize>) {
        let origins: Vec<usize> = (0..counts.len()).filter(|&batch| counts[batch] > 0).collect();
        let batches = origins.iter().map(|&batch| Batch { count: counts[batch], ..self.batches[batch].clone() });
        let pod_sets = PodSets {
            missing: Minimum::of(if elastic { 0 } else { counts.iter().sum() }),
            sets: self.sets.clone(),
            batches: batches.collect(),
            layout: Layout { parts: self.layout.parts.clone(), families: vec![0; self.layout.families.len()] },
            ..*self
        };
        (pod_sets, origins)
    }

    /// Whether only counting decides if it fits.
    pub fn is_uniform(&self) -> bool {
        self.are_alike() && !self.has_devices
    }

    /// Whether its members are equal, and have no rule about each other or about other pods.
    pub fn are_alike(&self) -> bool {
        self.batches.len() == 1 && self.layout.parts.is_empty() && !self.has_relations
    }

    /// Whether pods on other nodes than its own can be in its way.
    pub fn looks_beyond_its_nodes(&self) -> bool {
        let mut needs = self.sets.iter().filter_map(|pod_set| pod_set.shape.rules.devices.as_ref());
        self.has_relations || needs.any(|needs| needs.looks_beyond_its_node())
    }

    /// Whether it has more members than it needs.
    pub fn has_surplus(&self) -> bool {
        self.pods() > self.missing.total
    }

    pub fn is_elastic(&self) -> bool {
        self.missing.is_met()
    }

    pub fn pods(&self) -> u32 {
        self.batches.iter().map(|batch| batch.count).sum()
    }

    pub fn of_batch(&self, batch: usize) -> &PodSet {
        &self.sets[self.batches[batch].pod_set]
    }

    /// What all its members ask for.
    pub fn total(&self) -> Room {
        let mut total = Room::default();
        for batch in &self.batches {
            total.add(&self.sets[batch.pod_set].load.request, batch.count.into());
        }
        total
    }

    /// What these members take of each node.
    pub fn rooms(&self, cluster: &Cluster, placed: &[NodeAssignment]) -> Rooms {
        let mut rooms = Rooms::new();
        for NodeAssignment { batch, node, count, devices } in placed {
            let (pod_set, room) = (self.of_batch(*batch), rooms.entry(*node).or_default());
            room.add(&pod_set.load.request, (*count).into());
            if pod_set.shape.rules.devices.as_ref().is_some_and(|needs| !cluster.are_interchangeable(*node, needs)) {
                room.add_devices(devices.iter().flat_map(|claims| claims.iter()));
            }
        }
        rooms
    }
}
