//! The allocations that pods have or that are held, indexed by what other pods' rules look for.

use std::hash::Hash;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use slotmap::{SecondaryMap, SlotMap};

use super::{Cluster, Flavors, Load, NodeId, QuotaCharge, UsageScope};
use crate::model::{
    ClaimAllocation, GangId, HashMap, HashSet, HostPort, Identity, Labels, Name, Operator, PodDevices, PodId,
    PodSelector, PodTerm, Time,
};

slotmap::new_key_type! {
    pub struct AllocationId;
}

/// The room that one pod takes on one node, or that is held for one.
#[derive(Clone)]
pub struct Allocation {
    pub node: NodeId,
    pub load: Arc<Load>,
    pub devices: Option<PodDevices>,
    pub identity: Arc<Identity>,
    /// An allocation without a pod is held for one.
    pub pod: Option<PodId>,
    pub gang: Option<GangId>,
    /// Another scheduler's pod is never evicted, whatever its gang.
    pub is_foreign: bool,
    /// Whether it never ends by itself.
    pub is_long_running: bool,
    pub role: Name,
    /// When its work began.
    pub since: Time,
    pub flavors: Flavors,
    /// `None` if it is in no queue that exists.
    pub charge: Option<Arc<QuotaCharge>>,
    pub usage_scope: UsageScope,
    /// When it is shutting down: the time after which its room is no longer counted on.
    pub leaves_by: Option<Time>,
    /// While it is above zero, a transaction is pretending that the allocation is free, and no query finds it.
    pub removals: u8,
}

impl Allocation {
    /// A slot of a gang's reservation. It becomes a pod's allocation by naming the pod.
    pub fn new(node: NodeId, load: Arc<Load>, identity: Arc<Identity>, flavors: Flavors, since: Time) -> Allocation {
        Allocation {
            node,
            load,
            devices: None,
            identity,
            pod: None,
            gang: None,
            is_foreign: false,
            is_long_running: false,
            role: Name::default(),
            since,
            flavors,
            charge: None,
            usage_scope: UsageScope::Both,
            leaves_by: None,
            removals: 0,
        }
    }

    pub fn devices(&self) -> &[ClaimAllocation] {
        self.devices.as_deref().unwrap_or_default()
    }

    pub fn is_staying(&self) -> bool {
        self.leaves_by.is_none()
    }

    /// Whether it has a pod that is not shutting down.
    pub fn is_working(&self) -> bool {
        self.pod.is_some() && self.is_staying()
    }
}

/// Something that a pod takes, other than room.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Token {
    Port(u16),
    PortOn(u16, NodeId),
    Driver(Name),
    SoleClaim(Name),
}

type Label = (Name, Name);

/// The pods that have one anti-affinity term.
#[derive(Clone)]
struct AntiAffinityOwners {
    allocations: HashSet<AllocationId>,
    /// A pod can match the term only if it has one of these labels. `None` stands for any pod.
    filed_under: Vec<Option<Label>>,
}

#[derive(Clone, Default)]
struct ChangedNodes {
    list: Vec<NodeId>,
    is_listed: FixedBitSet,
}

impl ChangedNodes {
    fn add(&mut self, node: NodeId) {
        self.is_listed.grow(node.slot() + 1);
        if !self.is_listed.put(node.slot()) {
            self.list.push(node);
        }
    }
}

#[derive(Clone, Default)]
pub struct Allocations {
    allocations: SlotMap<AllocationId, Allocation>,
    of_pod: SecondaryMap<PodId, AllocationId>,
    on_node: Vec<Vec<AllocationId>>,
    changed_nodes: ChangedNodes,
    /// It is built when the first pod with such a rule is placed, so other clusters don't pay for it.
    by_label: Option<HashMap<Label, HashSet<AllocationId>>>,
    by_token: HashMap<Token, HashSet<AllocationId>>,
    anti_affinity_owners: HashMap<Arc<PodTerm>, AntiAffinityOwners>,
    terms_by_label: HashMap<Option<Label>, HashSet<Arc<PodTerm>>>,
}

/// The labels of every namespace.
#[derive(Clone, Default)]
pub struct Namespaces {
    pub labels: HashMap<Name, Labels>,
    none: Labels,
}

impl Namespaces {
    pub fn selects(&self, selector: &PodSelector, pod: &Identity) -> bool {
        let labels = selector.namespace_labels.as_ref().and_then(|_| self.labels.get(&pod.namespace));
        selector.matches(pod, labels.unwrap_or(&self.none))
    }
}

fn tokens(allocation: &Allocation) -> impl Iterator<Item = Token> {
    let footprint = &allocation.load.footprint;
    let ports =
        footprint.ports.iter().flat_map(|port| [Token::Port(port.port), Token::PortOn(port.port, allocation.node)]);
    let drivers = footprint.volumes.iter().map(|volume| Token::Driver(volume.driver.clone()));
    ports.chain(drivers).chain(footprint.sole_claims.iter().cloned().map(Token::SoleClaim))
}

fn labels_of(identity: &Identity) -> impl Iterator<Item = Label> {
    identity.labels.iter().map(|(key, value)| (key.clone(), value.clone()))
}

/// The labels of which a matching pod must have one: those of the requirement for which `cost` is least.
fn narrowest(selector: &PodSelector, cost: impl Fn(Label) -> usize) -> Option<Vec<Label>> {
    let choices =
        selector.labels.iter().flat_map(|labels| &labels.0).filter_map(|requirement| match &requirement.operator {
            Operator::In(values) => {
                Some(values.iter().map(|value| (requirement.key.clone(), value.clone())).collect::<Vec<_>>())
            }
            _ => None,
        });
    let mut labels = choices.min_by_key(|labels| labels.iter().cloned().map(&cost).sum::<usize>())?;
    labels.sort();
    labels.dedup();
    Some(labels)
}

fn file<K: Hash + Eq, V: Hash + Eq>(index: &mut HashMap<K, HashSet<V>>, key: K, value: V) {
    index.entry(key).or_default().insert(value);
}

fn unfile<K: Hash + Eq, V: Hash + Eq>(index: &mut HashMap<K, HashSet<V>>, key: &K, value: &V) {
    if index.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
        index.remove(key);
    }
}

impl std::ops::Index<AllocationId> for Allocations {
    type Output = Allocation;

    fn index(&self, allocation: AllocationId) -> &Allocation {
        &self.allocations[allocation]
    }
}

/// For all but its pod, node, footprint and labels, which are indexed.
impl std::ops::IndexMut<AllocationId> for Allocations {
    fn index_mut(&mut self, allocation: AllocationId) -> &mut Allocation {
        self.note_change(allocation);
        &mut self.allocations[allocation]
    }
}

impl Allocations {
    pub fn get(&self, allocation: AllocationId) -> Option<&Allocation> {
        self.allocations.get(allocation)
    }

    pub fn iter(&self) -> impl Iterator<Item = (AllocationId, &Allocation)> {
        self.allocations.iter()
    }

    pub fn len(&self) -> usize {
        self.allocations.len()
    }

    pub fn allocation_of(&self, pod: PodId) -> Option<AllocationId> {
        self.of_pod.get(pod).copied()
    }

    pub fn of_pod(&self, pod: PodId) -> Option<&Allocation> {
        Some(&self[self.allocation_of(pod)?])
    }

    pub fn each<'a>(&'a self, ids: impl IntoIterator<Item = &'a AllocationId>) -> impl Iterator<Item = &'a Allocation> {
        ids.into_iter().map(|&id| &self[id])
    }

    pub fn on(&self, node: NodeId) -> impl Iterator<Item = &Allocation> {
        self.each(self.allocations_on(node))
    }

    pub fn allocations_on(&self, node: NodeId) -> &[AllocationId] {
        self.on_node.get(node.slot()).map_or(&[], Vec::as_slice)
    }

    pub fn note_change(&mut self, allocation: AllocationId) {
        self.changed_nodes.add(self.allocations[allocation].node);
    }

    /// The nodes on which an allocation has come, gone or changed since the last call.
    pub fn take_changed_nodes(&mut self) -> Vec<NodeId> {
        let nodes = std::mem::take(&mut self.changed_nodes.list);
        for node in nodes.iter() {
            self.changed_nodes.is_listed.remove(node.slot());
        }
        nodes
    }

    /// Counts a transaction's removal in or out, and says whether it was the first or the last.
    pub fn count_removal(&mut self, allocation: AllocationId, is_removed: bool) -> bool {
        let removals = &mut self.allocations[allocation].removals;
        *removals = if is_removed { *removals + 1 } else { *removals - 1 };
        *removals == u8::from(is_removed)
    }

    pub fn swap(&mut self, first: PodId, second: PodId) {
        let Some((one, other)) = self.allocation_of(first).zip(self.allocation_of(second)) else { return };
        let identities = [one, other].map(|allocation| self.allocations[allocation].identity.clone());
        for ((pod, allocation), identity) in [(first, other), (second, one)].into_iter().zip(identities) {
            self.allocations[allocation].pod = Some(pod);
            self.of_pod.insert(pod, allocation);
            self.relabel(allocation, identity);
        }
    }

    /// Its pod must not have an allocation already.
    pub fn insert(&mut self, allocation: Allocation) -> AllocationId {
        let id = self.allocations.insert(allocation);
        let allocation = &self.allocations[id];
        if let Some(pod) = allocation.pod {
            self.of_pod.insert(pod, id);
        }
        self.on_node.resize_with(self.on_node.len().max(allocation.node.slot() + 1), Vec::new);
        self.on_node[allocation.node.slot()].push(id);
        self.changed_nodes.add(allocation.node);
        if let Some(index) = &mut self.by_label {
            for label in labels_of(&allocation.identity) {
                file(index, label, id);
            }
        }
        for token in tokens(allocation) {
            file(&mut self.by_token, token, id);
        }
        for term in &allocation.load.footprint.anti_affinity {
            let owners = self.anti_affinity_owners.entry(Arc::new(term.clone())).or_insert_with_key(|term| {
                let labels =
                    narrowest(&term.pods, |label| self.terms_by_label.get(&Some(label)).map_or(0, HashSet::len));
                let filed_under = labels.map_or(vec![None], |labels| labels.into_iter().map(Some).collect());
                for label in &filed_under {
                    file(&mut self.terms_by_label, label.clone(), term.clone());
                }
                AntiAffinityOwners { allocations: HashSet::default(), filed_under }
            });
            owners.allocations.insert(id);
        }
        id
    }

    pub fn remove(&mut self, id: AllocationId) -> Option<Allocation> {
        let allocation = self.allocations.remove(id)?;
        allocation.pod.and_then(|pod| self.of_pod.remove(pod));
        self.changed_nodes.add(allocation.node);
        if let Some(allocations) = self.on_node.get_mut(allocation.node.slot()) {
            allocations.retain(|allocation| *allocation != id);
        }
        if let Some(index) = &mut self.by_label {
            for label in labels_of(&allocation.identity) {
                unfile(index, &label, &id);
            }
        }
        for token in tokens(&allocation) {
            unfile(&mut self.by_token, &token, &id);
        }
        for term in &allocation.load.footprint.anti_affinity {
            if self
                .anti_affinity_owners
                .get_mut(term)
                .is_some_and(|owners| owners.allocations.remove(&id) && owners.allocations.is_empty())
                && let Some((term, gone)) = self.anti_affinity_owners.remove_entry(term)
            {
                for label in gone.filed_under.iter() {
                    unfile(&mut self.terms_by_label, label, &term);
                }
            }
        }
        Some(allocation)
    }

    pub fn relabel(&mut self, id: AllocationId, identity: Arc<Identity>) {
        let old = std::mem::replace(&mut self.allocations[id].identity, identity);
        if let Some(index) = &mut self.by_label {
            for label in labels_of(&old) {
                unfile(index, &label, &id);
            }
            for label in labels_of(&self.allocations[id].identity) {
                file(index, label, id);
            }
        }
    }

    /// Makes [`Allocations::candidates`] fast from now on.
    pub fn index_labels(&mut self) {
        self.by_label.get_or_insert_with(|| {
            let mut index = HashMap::<Label, HashSet<AllocationId>>::default();
            for (id, allocation) in &self.allocations {
                for label in labels_of(&allocation.identity) {
                    file(&mut index, label, id);
                }
            }
            index
        });
    }

    fn present<'a>(
        &'a self,
        allocations: impl Iterator<Item = &'a AllocationId>,
    ) -> impl Iterator<Item = &'a Allocation> {
        self.each(allocations).filter(|allocation| allocation.removals == 0)
    }

    /// All allocations that the selector matches, and maybe others, in no order.
    pub fn candidates<'a>(&'a self, selector: &PodSelector) -> Box<dyn Iterator<Item = &'a Allocation> + 'a> {
        if selector.labels.is_none() {
            return Box::new(std::iter::empty());
        }
        let narrowed =
            |index| Some((index, narrowest(selector, |label| HashMap::get(index, &label).map_or(0, HashSet::len))?));
        match self.by_label.as_ref().and_then(narrowed) {
            Some((index, labels)) => {
                Box::new(self.present(labels.into_iter().filter_map(|label| index.get(&label)).flatten()))
            }
            None => Box::new(self.allocations.values().filter(|allocation| allocation.removals == 0)),
        }
    }

    /// In no order.
    pub fn holding(&self, token: &Token) -> impl Iterator<Item = &Allocation> + use<'_> {
        self.present(self.by_token.get(token).into_iter().flatten())
    }

    /// Whether another allocation has one of this one's ports or sole claims. The kubelet would fail one of the two.
    pub fn has_rival(&self, allocation: &Allocation, cluster: &Cluster) -> bool {
        let footprint = &allocation.load.footprint;
        let others = |token| self.holding(&token).filter(|other| other.pod.is_some() && other.pod != allocation.pod);
        // Placement doesn't count a pod whose node is gone, and the two must agree.
        let is_counted = |other: &Allocation| cluster[other.node].node.is_some();
        let is_taken = |port: &HostPort| {
            let mut theirs =
                others(Token::PortOn(port.port, allocation.node)).flat_map(|other| &other.load.footprint.ports);
            theirs.any(|other| other.conflicts_with(port))
        };
        footprint.ports.iter().any(is_taken)
            || footprint.sole_claims.iter().any(|claim| others(Token::SoleClaim(claim.clone())).any(is_counted))
    }

    /// The allocations' anti-affinity terms that match this pod, in order.
    pub fn terms_against(&self, pod: &Identity, namespaces: &Namespaces) -> Vec<Arc<PodTerm>> {
        if self.anti_affinity_owners.is_empty() {
            return Vec::new();
        }
        let filed =
            labels_of(pod).map(Some).chain([None]).filter_map(|label| self.terms_by_label.get(&label)).flatten();
        let mut terms: Vec<_> = filed.filter(|term| namespaces.selects(&term.pods, pod)).cloned().collect();
        terms.sort();
        terms
    }

    /// The nodes of the allocations that have this anti-affinity term, in no order.
    pub fn nodes_with_term(&self, term: &PodTerm) -> impl Iterator<Item = NodeId> + use<'_> {
        self.present(self.anti_affinity_owners.get(term).into_iter().flat_map(|owners| &owners.allocations))
            .map(|allocation| allocation.node)
    }
}
