//! The seats that pods have or that are held, indexed by what other pods' rules look for.

use std::hash::Hash;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use slotmap::{SecondaryMap, SlotMap};

use super::cluster::{Cluster, NodeId};
use super::quota::{Bill, Books, Flavors};
use super::trial::Seat;
use crate::model::{
    GangId, HashMap, HashSet, HostPort, Identity, Labels, Name, Operator, PodId, PodSelector, PodTerm, Time,
};

slotmap::new_key_type! {
    pub struct SeatId;
}

#[derive(Clone)]
pub struct Resident {
    pub seat: Seat,
    pub identity: Arc<Identity>,
    /// A seat without a pod is held for one.
    pub pod: Option<PodId>,
    pub gang: Option<GangId>,
    /// Another scheduler's pod is never evicted, whatever its gang.
    pub is_foreign: bool,
    /// Whether it never ends by itself.
    pub is_lasting: bool,
    pub role: Name,
    /// When its work began.
    pub since: Time,
    pub flavors: Flavors,
    /// `None` if it is in no queue that exists.
    pub bill: Option<Arc<Bill>>,
    pub books: Books,
    /// When it is shutting down: the time after which its room is no longer counted on.
    pub leaves_by: Option<Time>,
    /// While it is above zero, a trial is pretending that the seat is free, and no query finds it.
    pub lifts: u8,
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
struct Repellers {
    seats: HashSet<SeatId>,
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
pub struct Residents {
    seats: SlotMap<SeatId, Resident>,
    of_pod: SecondaryMap<PodId, SeatId>,
    on_node: Vec<Vec<SeatId>>,
    changed_nodes: ChangedNodes,
    /// It is built when the first pod with such a rule is placed, so other clusters don't pay for it.
    by_label: Option<HashMap<Label, HashSet<SeatId>>>,
    by_token: HashMap<Token, HashSet<SeatId>>,
    repellers: HashMap<Arc<PodTerm>, Repellers>,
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

fn tokens(seat: &Seat) -> impl Iterator<Item = Token> {
    let footprint = &seat.load.footprint;
    let ports = footprint.ports.iter().flat_map(|port| [Token::Port(port.port), Token::PortOn(port.port, seat.node)]);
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

impl std::ops::Index<SeatId> for Residents {
    type Output = Resident;

    fn index(&self, seat: SeatId) -> &Resident {
        &self.seats[seat]
    }
}

/// For all but its pod, node, footprint and labels, which are indexed.
impl std::ops::IndexMut<SeatId> for Residents {
    fn index_mut(&mut self, seat: SeatId) -> &mut Resident {
        self.note_change(seat);
        &mut self.seats[seat]
    }
}

impl Residents {
    pub fn count(&self) -> usize {
        self.seats.len()
    }

    pub fn get(&self, seat: SeatId) -> Option<&Resident> {
        self.seats.get(seat)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SeatId, &Resident)> {
        self.seats.iter()
    }

    pub fn len(&self) -> usize {
        self.seats.len()
    }

    pub fn seat_of(&self, pod: PodId) -> Option<SeatId> {
        self.of_pod.get(pod).copied()
    }

    pub fn seats_on(&self, node: NodeId) -> &[SeatId] {
        self.on_node.get(node.slot()).map_or(&[], Vec::as_slice)
    }

    pub fn gangs_on(&self, node: NodeId) -> impl Iterator<Item = GangId> {
        self.seats_on(node).iter().filter_map(|&seat| self.seats[seat].gang)
    }

    pub fn note_change(&mut self, seat: SeatId) {
        self.changed_nodes.add(self.seats[seat].seat.node);
    }

    /// The nodes on which a seat has come, gone or changed since the last call.
    pub fn take_changed_nodes(&mut self) -> Vec<NodeId> {
        let nodes = std::mem::take(&mut self.changed_nodes.list);
        nodes.iter().for_each(|node| self.changed_nodes.is_listed.remove(node.slot()));
        nodes
    }

    /// Counts a lift in or out, which changes nothing for good. It says whether that was the first or the last.
    pub fn count_lift(&mut self, seat: SeatId, up: bool) -> bool {
        let lifts = &mut self.seats[seat].lifts;
        *lifts = if up { *lifts + 1 } else { *lifts - 1 };
        *lifts == u8::from(up)
    }

    pub fn members_on(&self, node: NodeId) -> impl Iterator<Item = PodId> {
        self.on_node.get(node.slot()).into_iter().flatten().filter_map(|&seat| self.seats[seat].pod)
    }

    pub fn swap(&mut self, first: PodId, second: PodId) {
        let Some((one, other)) = self.seat_of(first).zip(self.seat_of(second)) else { return };
        let identities = [one, other].map(|seat| self.seats[seat].identity.clone());
        for ((pod, seat), identity) in [(first, other), (second, one)].into_iter().zip(identities) {
            self.seats[seat].pod = Some(pod);
            self.of_pod.insert(pod, seat);
            self.relabel(seat, identity);
        }
    }

    /// Its pod must not have a seat already.
    pub fn insert(&mut self, resident: Resident) -> SeatId {
        let id = self.seats.insert(resident);
        let resident = &self.seats[id];
        if let Some(pod) = resident.pod {
            self.of_pod.insert(pod, id);
        }
        self.on_node.resize_with(self.on_node.len().max(resident.seat.node.slot() + 1), Vec::new);
        self.on_node[resident.seat.node.slot()].push(id);
        self.changed_nodes.add(resident.seat.node);
        if let Some(index) = &mut self.by_label {
            labels_of(&resident.identity).for_each(|label| file(index, label, id));
        }
        tokens(&resident.seat).for_each(|token| file(&mut self.by_token, token, id));
        for term in &resident.seat.load.footprint.repels {
            let repellers = self.repellers.entry(Arc::new(term.clone())).or_insert_with_key(|term| {
                let labels =
                    narrowest(&term.pods, |label| self.terms_by_label.get(&Some(label)).map_or(0, HashSet::len));
                let filed_under = labels.map_or(vec![None], |labels| labels.into_iter().map(Some).collect());
                for label in &filed_under {
                    file(&mut self.terms_by_label, label.clone(), term.clone());
                }
                Repellers { seats: HashSet::default(), filed_under }
            });
            repellers.seats.insert(id);
        }
        id
    }

    pub fn remove(&mut self, id: SeatId) -> Option<Resident> {
        let resident = self.seats.remove(id)?;
        resident.pod.and_then(|pod| self.of_pod.remove(pod));
        self.changed_nodes.add(resident.seat.node);
        self.on_node.get_mut(resident.seat.node.slot()).into_iter().for_each(|seats| seats.retain(|own| *own != id));
        if let Some(index) = &mut self.by_label {
            labels_of(&resident.identity).for_each(|label| unfile(index, &label, &id));
        }
        tokens(&resident.seat).for_each(|token| unfile(&mut self.by_token, &token, &id));
        for term in &resident.seat.load.footprint.repels {
            if self.repellers.get_mut(term).is_some_and(|own| own.seats.remove(&id) && own.seats.is_empty())
                && let Some((term, gone)) = self.repellers.remove_entry(term)
            {
                gone.filed_under.iter().for_each(|label| unfile(&mut self.terms_by_label, label, &term));
            }
        }
        Some(resident)
    }

    pub fn relabel(&mut self, id: SeatId, identity: Arc<Identity>) {
        let old = std::mem::replace(&mut self.seats[id].identity, identity);
        if let Some(index) = &mut self.by_label {
            labels_of(&old).for_each(|label| unfile(index, &label, &id));
            labels_of(&self.seats[id].identity).for_each(|label| file(index, label, id));
        }
    }

    /// Makes [`Residents::candidates`] fast from now on.
    pub fn index_labels(&mut self) {
        self.by_label.get_or_insert_with(|| {
            let mut index = HashMap::<Label, HashSet<SeatId>>::default();
            for (id, resident) in &self.seats {
                labels_of(&resident.identity).for_each(|label| file(&mut index, label, id));
            }
            index
        });
    }

    fn present<'a>(&'a self, seats: impl Iterator<Item = &'a SeatId>) -> impl Iterator<Item = &'a Resident> {
        seats.map(|&id| &self.seats[id]).filter(|resident| resident.lifts == 0)
    }

    /// All residents that the selector matches, and maybe others, in no order.
    pub fn candidates<'a>(&'a self, selector: &PodSelector) -> Box<dyn Iterator<Item = &'a Resident> + 'a> {
        if selector.labels.is_none() {
            return Box::new(std::iter::empty());
        }
        let narrowed =
            |index| Some((index, narrowest(selector, |label| HashMap::get(index, &label).map_or(0, HashSet::len))?));
        match self.by_label.as_ref().and_then(narrowed) {
            Some((index, labels)) => {
                Box::new(self.present(labels.into_iter().filter_map(|label| index.get(&label)).flatten()))
            }
            None => Box::new(self.seats.values().filter(|resident| resident.lifts == 0)),
        }
    }

    /// In no order.
    pub fn holding(&self, token: &Token) -> impl Iterator<Item = &Resident> + use<'_> {
        self.present(self.by_token.get(token).into_iter().flatten())
    }

    /// Whether another resident has one of this one's ports or sole claims. The kubelet would fail one of the two.
    pub fn has_rival(&self, own: &Resident, cluster: &Cluster) -> bool {
        let footprint = &own.seat.load.footprint;
        let others = |token| self.holding(&token).filter(|other| other.pod.is_some() && other.pod != own.pod);
        // Placement doesn't count a pod whose node is gone, and the two must agree.
        let is_counted = |other: &Resident| cluster[other.seat.node].node.is_some();
        let is_taken = |port: &HostPort| {
            let mut theirs =
                others(Token::PortOn(port.port, own.seat.node)).flat_map(|other| &other.seat.load.footprint.ports);
            theirs.any(|other| other.conflicts_with(port))
        };
        footprint.ports.iter().any(is_taken)
            || footprint.sole_claims.iter().any(|claim| others(Token::SoleClaim(claim.clone())).any(is_counted))
    }

    /// The residents' anti-affinity terms that match this pod, in order.
    pub fn terms_against(&self, pod: &Identity, namespaces: &Namespaces) -> Vec<Arc<PodTerm>> {
        if self.repellers.is_empty() {
            return Vec::new();
        }
        let filed =
            labels_of(pod).map(Some).chain([None]).filter_map(|label| self.terms_by_label.get(&label)).flatten();
        let mut terms: Vec<_> = filed.filter(|term| namespaces.selects(&term.pods, pod)).cloned().collect();
        terms.sort();
        terms
    }

    /// The nodes of the residents that have this anti-affinity term, in no order.
    pub fn repelling(&self, term: &PodTerm) -> impl Iterator<Item = NodeId> + use<'_> {
        self.present(self.repellers.get(term).into_iter().flat_map(|own| &own.seats)).map(|own| own.seat.node)
    }
}
