//! From the members' rules and the allocations, to counters and checks.

use super::counter::Counter;
use super::storage::Storage;
use super::{Check, PodSetRules, Relations, Test};
use crate::engine::placement::{PodSet, PodSets};
use crate::engine::state::{Allocations, Cluster, Namespaces, NodeId, Token, TopologyKey};
use crate::model::{
    FilterFailure, Footprint, HashMap, HostPort, Identity, IndexSet, Name, NodeRules, NodeStorage, PodTerm, Spread,
};

/// What a trial needs to know, other than the nodes.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// `None` on the empty cluster, where a pod or a volume that the gang needs might yet come.
    pub allocations: Option<&'a Allocations>,
    pub namespaces: &'a Namespaces,
    pub storage: &'a HashMap<Name, NodeStorage>,
}

/// What a counter counts. Pod sets that look for the same share it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Counted<'a> {
    /// Pods that match all these terms, by the domains of this label.
    Matching(&'a [PodTerm], &'a Name),
    /// Pods that have this anti-affinity term.
    Repelling(PodTerm),
    /// The rules and the fellow constraints decide which nodes count.
    Spreading(&'a Spread, &'a NodeRules, &'a [Spread]),
    Port(&'a HostPort),
    SoleClaim(&'a Name),
}

struct Compiler<'a, 'c> {
    pod_sets: &'a PodSets,
    around: Surroundings<'a>,
    cluster: &'c mut Cluster,
    counted: IndexSet<Counted<'a>>,
    counters: Vec<Counter>,
}

impl<'a> Relations<'a> {
    pub fn compile(pod_sets: &'a PodSets, cluster: &mut Cluster, around: Surroundings<'a>) -> Relations<'a> {
        if !pod_sets.has_relations {
            return Relations::default();
        }
        let own_terms: IndexSet<&PodTerm> =
            pod_sets.sets.iter().flat_map(|pod_set| &pod_set.shape.footprint.anti_affinity).collect();
        let mut compiler = Compiler { pod_sets, around, cluster, counted: IndexSet::default(), counters: Vec::new() };
        let mut sets: Vec<PodSetRules> =
            pod_sets.sets.iter().map(|pod_set| compiler.rules_of(pod_set, &own_terms)).collect();
        for batch in pod_sets.batches.iter() {
            sets[batch.pod_set].members += batch.count;
        }
        let counters = compiler.counters;
        for (index, counter) in counters.iter().enumerate() {
            for &pod_set in counter.fed_by.iter() {
                sets[pod_set].feeds.push(index);
            }
        }
        for rules in sets.iter_mut() {
            rules.checks.sort_by_key(|check| !counters[check.counter].domains.coarse);
        }
        Relations { counters, sets, storage: Storage::new(pod_sets, cluster, around) }
    }
}

impl<'a> Compiler<'a, '_> {
    fn rules_of(&mut self, pod_set: &'a PodSet, own_terms: &IndexSet<&PodTerm>) -> PodSetRules {
        let footprint = &pod_set.shape.footprint;
        let namespaces = self.around.namespaces;
        let of_allocations = self
            .around
            .allocations
            .map(|allocations| allocations.terms_against(&pod_set.identity, namespaces))
            .unwrap_or_default();
        let of_members = own_terms.iter().copied().filter(|term| namespaces.selects(&term.pods, &pod_set.identity));
        let against: IndexSet<&PodTerm> = of_allocations.iter().map(|term| &**term).chain(of_members).collect();

        let ports = footprint.ports.iter().map(|port| (Counted::Port(port), FilterFailure::Port(port.port)));
        let claims = footprint
            .sole_claims
            .iter()
            .map(|claim| (Counted::SoleClaim(claim), FilterFailure::ClaimInUse(claim.clone())));
        let repels =
            footprint.anti_affinity.iter().map(|term| (matching(term), FilterFailure::AntiAffinity(term.key.clone())));
        let repelled = against
            .into_iter()
            .map(|term| (Counted::Repelling(term.clone()), FilterFailure::Repelled(term.key.clone())));
        let avoid = |(counted, failure)| Check { counter: self.counter(counted), test: Test::Avoid, failure };
        let mut rules = PodSetRules {
            checks: ports.chain(claims).chain(repels).chain(repelled).map(avoid).collect(),
            ..PodSetRules::default()
        };

        let Some(peers) = &pod_set.shape.peers else { return rules };
        rules.checks.extend(self.affinity(&peers.affinity, &pod_set.identity));
        for spread in &peers.spread {
            let counter = self.counter(Counted::Spreading(spread, &pod_set.shape.rules, &peers.spread));
            if !spread.required {
                rules.preferences.push((counter, -NodeRules::FULL_SCORE));
                continue;
            }
            let self_match = namespaces.selects(&spread.term.pods, &pod_set.identity).into();
            let too_few_domains = self.counters[counter].eligible().count() < spread.min_domains as usize;
            let test = Test::Spread { max_skew: spread.max_skew, self_match, too_few_domains };
            rules.checks.push(Check { counter, test, failure: FilterFailure::Spread(spread.term.key.clone()) });
        }
        let weights = peers.preferred.iter().map(|(weight, _)| i64::from(*weight).abs()).sum::<i64>().max(1);
        for (weight, term) in &peers.preferred {
            rules
                .preferences
                .push((self.counter(matching(term)), NodeRules::FULL_SCORE * i64::from(*weight) / weights));
        }
        rules
    }

    fn affinity(&mut self, terms: &'a [PodTerm], identity: &Identity) -> Vec<Check> {
        let counters: Vec<usize> = terms.iter().map(|term| self.counter(Counted::Matching(terms, &term.key))).collect();
        let wants_itself = terms.iter().all(|term| self.around.namespaces.selects(&term.pods, identity));
        let check = |(term, &counter): (&PodTerm, &usize)| {
            let test = match wants_itself {
                false if self.around.allocations.is_none() => Test::HasKey,
                _ => Test::Join { first: wants_itself.then(|| counters.clone()) },
            };
            Check { counter, test, failure: FilterFailure::PodAffinity(term.key.clone()) }
        };
        terms.iter().zip(&counters).map(check).collect()
    }

    fn counter(&mut self, counted: Counted<'a>) -> usize {
        let (index, is_new) = self.counted.insert_full(counted.clone());
        if !is_new {
            return index;
        }
        let key = match &counted {
            Counted::Matching(_, key) => TopologyKey::Label((*key).clone()),
            Counted::Repelling(term) | Counted::Spreading(Spread { term, .. }, ..) => {
                TopologyKey::Label(term.key.clone())
            }
            Counted::Port(_) => TopologyKey::Node,
            Counted::SoleClaim(_) => TopologyKey::Cluster,
        };
        let sets = self
            .pod_sets
            .sets
            .iter()
            .enumerate()
            .filter(|(_, pod_set)| self.counts(&counted, &pod_set.identity, &pod_set.shape.footprint));
        let fed_by = sets.map(|(index, _)| index).collect();
        let mut counter = Counter::new(self.cluster.domains(&key), fed_by);
        if let Counted::Spreading(spread, rules, all) = counted {
            let eligible = self.cluster.nodes().filter(|(_, node)| {
                all.iter().all(|other| other.required != spread.required || node.labels.get(&other.term.key).is_some())
                    && !(spread.honours_affinity && rules.unmet_selector(node).is_some())
                    && !(spread.honours_taints && rules.untolerated_taint(node).is_some())
            });
            counter.restrict_to(eligible.map(|(id, _)| id));
        }
        for node in self.allocation_nodes(&counted) {
            counter.add(node, 1);
        }
        self.counters.push(counter);
        index
    }

    fn counts(&self, counted: &Counted<'_>, pod: &Identity, footprint: &Footprint) -> bool {
        let matches = |term: &PodTerm| self.around.namespaces.selects(&term.pods, pod);
        match counted {
            Counted::Matching(terms, _) => terms.iter().all(matches),
            Counted::Repelling(term) => footprint.anti_affinity.contains(term),
            Counted::Spreading(Spread { term, .. }, ..) => {
                !pod.terminating
                    && matches(term)
                    && term.pods.labels.as_ref().is_some_and(|selector| !selector.0.is_empty())
            }
            Counted::Port(port) => footprint.ports.iter().any(|host_port| host_port.conflicts_with(port)),
            Counted::SoleClaim(claim) => footprint.sole_claims.contains(claim),
        }
    }

    /// The node of each allocation that is counted.
    fn allocation_nodes(&self, counted: &Counted<'_>) -> Vec<NodeId> {
        let Some(allocations) = self.around.allocations else { return Vec::new() };
        let candidates = match counted {
            Counted::Repelling(term) => return allocations.nodes_with_term(term).collect(),
            Counted::Matching([], _) => return Vec::new(),
            Counted::Matching([term, ..], _) | Counted::Spreading(Spread { term, .. }, ..) => {
                allocations.candidates(&term.pods)
            }
            Counted::Port(port) => Box::new(allocations.holding(&Token::Port(port.port))),
            Counted::SoleClaim(claim) => Box::new(allocations.holding(&Token::SoleClaim((*claim).clone()))),
        };
        let counted =
            candidates.filter(|allocation| self.counts(counted, &allocation.identity, &allocation.load.footprint));
        counted.map(|allocation| allocation.node).collect()
    }
}

fn matching(term: &PodTerm) -> Counted<'_> {
    Counted::Matching(std::slice::from_ref(term), &term.key)
}
