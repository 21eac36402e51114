//! Gives each open claim of a trial a volume. An earlier claim gives up its volume to a later one if it can have
//! another, so whether members fit doesn't depend on the order in which they were placed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::engine::state::{Cluster, NodeId};
use crate::model::{HashMap, HashSet, IndexMap, Name, OpenClaim, Reach, Source};

/// Each claim in a chain of swaps is a level of recursion.
const MAX_SWAPS: usize = 256;

#[derive(Clone, Copy)]
struct Choice<'a> {
    claim: &'a OpenClaim,
    /// The free volume that it takes; otherwise one is provisioned.
    assignments: Option<&'a (Name, Reach)>,
}

#[derive(Default)]
pub struct Matching<'a> {
    choices: IndexMap<&'a Name, Choice<'a>>,
    /// By volume.
    holders: HashMap<&'a Name, &'a OpenClaim>,
    /// By claim, the node of each member that uses it.
    users: HashMap<&'a Name, Vec<NodeId>>,
    /// For each placed member, the choices that it replaced.
    replaced: Vec<Vec<Choice<'a>>>,
    reachable: RefCell<Reachable>,
    was_cut_short: Cell<bool>,
}

/// Indexes into a supply's offers. Claims share supplies, and matching a node is slow.
#[derive(Default)]
struct Reachable {
    by_node: HashMap<(u64, NodeId), Rc<[usize]>>,
    /// Equal lists share one `Rc`, so that a search can tell which it has been through.
    lists: HashSet<Rc<[usize]>>,
}

/// What would change if one more member came.
struct Draft<'m, 'a> {
    matching: &'m Matching<'a>,
    cluster: &'m Cluster,
    claims: &'a [OpenClaim],
    node: NodeId,
    choices: IndexMap<&'a Name, Choice<'a>>,
    holders: HashMap<&'a Name, Option<&'a OpenClaim>>,
    /// The volumes whose holder has been asked to move, and the lists of which that holds for all.
    asked: HashSet<&'a Name>,
    searched: HashSet<(u64, *const usize)>,
}

impl<'a> Matching<'a> {
    pub fn is_exhaustive(&self) -> bool {
        !self.was_cut_short.get()
    }

    pub fn has(&self, claim: &OpenClaim) -> bool {
        self.choices.contains_key(&claim.name)
    }

    /// The claim that would have no volume if a member with these claims came to the node.
    pub fn unmatched(&self, cluster: &Cluster, claims: &'a [OpenClaim], node: NodeId) -> Option<&'a OpenClaim> {
        self.draft(cluster, claims, node).err()
    }

    pub fn add(&mut self, cluster: &Cluster, claims: &'a [OpenClaim], node: NodeId) {
        let changes = self.draft(cluster, claims, node).unwrap_or_default();
        for claim in claims.iter() {
            self.users.entry(&claim.name).or_default().push(node);
        }
        let replaced = self.apply(&changes);
        self.replaced.push(replaced);
    }

    pub fn remove_last(&mut self, claims: &'a [OpenClaim]) {
        for claim in claims {
            let users = self.users.entry(&claim.name).or_default();
            users.pop();
            if users.is_empty()
                && let Some(Choice { assignments: Some((volume, _)), .. }) = self.choices.swap_remove(&claim.name)
            {
                self.holders.remove(volume);
            }
        }
        let replaced = self.replaced.pop().unwrap_or_default();
        self.apply(&replaced);
    }

    /// Gives the choices that these replace.
    fn apply(&mut self, changes: &[Choice<'a>]) -> Vec<Choice<'a>> {
        let old: Vec<_> = changes.iter().filter_map(|new| self.choices.insert(&new.claim.name, *new)).collect();
        for (volume, _) in old.iter().filter_map(|choice| choice.assignments) {
            self.holders.remove(volume);
        }
        self.holders.extend(changes.iter().filter_map(|new| Some((&new.assignments?.0, new.claim))));
        old
    }

    pub fn sources(&self, cluster: &Cluster) -> Vec<(Name, Source)> {
        let source = |(&claim, choice): (&&Name, &Choice<'_>)| match choice.assignments {
            Some((volume, _)) => Some((claim.clone(), Source::Volume(volume.clone()))),
            None => Some((claim.clone(), Source::Provision(cluster[*self.users.get(claim)?.first()?].name.clone()))),
        };
        self.choices.iter().filter_map(source).collect()
    }

    fn draft(
        &self,
        cluster: &Cluster,
        claims: &'a [OpenClaim],
        node: NodeId,
    ) -> Result<Vec<Choice<'a>>, &'a OpenClaim> {
        let (choices, holders, asked, searched) = Default::default();
        let mut draft = Draft { matching: self, cluster, claims, node, choices, holders, asked, searched };
        let mut unsettled = Vec::new();
        for claim in claims {
            let first_user = self.users.get(&claim.name).and_then(|users| users.first());
            if claim.single_node && first_user.is_some_and(|first| *first != node) {
                return Err(claim);
            }
            let assignments = self.choices.get(&claim.name).map(|choice| choice.assignments);
            let reach = assignments
                .and_then(|assignments| assignments.map(|(_, reach)| reach).or(claim.supply.provision.as_deref()));
            if !reach.is_some_and(|reach| reaches(cluster, reach, node)) {
                draft.holders.extend(assignments.flatten().map(|(volume, _)| (volume, None)));
                unsettled.push(claim);
            }
        }
        for claim in unsettled {
            (draft.asked, draft.searched) = Default::default();
            if !draft.find_volume(claim, 0) {
                return Err(claim);
            }
        }
        Ok(draft.choices.into_values().collect())
    }

    fn reachable(&self, cluster: &Cluster, claim: &OpenClaim, node: NodeId) -> Rc<[usize]> {
        let Reachable { by_node, lists } = &mut *self.reachable.borrow_mut();
        let offers = &claim.supply.offers;
        let list = || {
            let list: Rc<[usize]> =
                (0..offers.len()).filter(|&assignments| reaches(cluster, &offers[assignments].1, node)).collect();
            let list = lists.get(&list).cloned().unwrap_or(list);
            lists.insert(list.clone());
            list
        };
        by_node.entry((claim.supply.number, node)).or_insert_with(list).clone()
    }
}

fn reaches(cluster: &Cluster, reach: &Reach, node: NodeId) -> bool {
    cluster[node].node.as_ref().is_some_and(|node| reach.includes(node))
}

impl<'a> Draft<'_, 'a> {
    fn holder(&self, volume: &Name) -> Option<&'a OpenClaim> {
        self.holders.get(volume).copied().unwrap_or_else(|| self.matching.holders.get(volume).copied())
    }

    /// The smallest free volume, else a new one, else one whose holder can have another.
    fn find_volume(&mut self, claim: &'a OpenClaim, swaps: usize) -> bool {
        let matching = self.matching;
        let cluster = self.cluster;
        let supply = &claim.supply;
        let newcomer = self.claims.iter().any(|open_claim| open_claim.name == claim.name).then_some(self.node);
        let mut nodes = matching.users.get(&claim.name).into_iter().flatten().copied().chain(newcomer);
        let Some(first) = nodes.next() else { return false };
        let others = nodes.filter(|&node| node != first);
        let serves_others = |reach: &Reach| others.clone().all(|node| reaches(cluster, reach, node));

        let list = matching.reachable(cluster, claim, first);
        let list_id = (supply.number, list.as_ptr());
        let list = if self.searched.contains(&list_id) { &[] } else { &*list };
        let offers =
            list.iter().map(|&assignments| &supply.offers[assignments]).filter(|(_, reach)| serves_others(reach));
        let mut assignments = offers.clone().find(|(volume, _)| self.holder(volume).is_none());
        let can_provision = |reach: &Reach| reaches(cluster, reach, first) && serves_others(reach);
        if assignments.is_none() && !supply.provision.as_deref().is_some_and(can_provision) {
            if swaps >= MAX_SWAPS {
                matching.was_cut_short.set(true);
                return false;
            }
            if others.clone().next().is_none() {
                self.searched.insert(list_id);
            }
            assignments = offers.clone().find(|(volume, _)| {
                self.asked.insert(volume)
                    && self.holder(volume).is_some_and(|holder| self.find_volume(holder, swaps + 1))
            });
            if assignments.is_none() {
                return false;
            }
        }
        self.holders.extend(assignments.map(|(volume, _)| (volume, Some(claim))));
        self.choices.insert(&claim.name, Choice { claim, assignments });
        true
    }
}
