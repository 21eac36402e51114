//! The constraints between a trial's members and other pods, and among the members themselves.
//!
//! They are compiled for each trial into counters by domain. Placing a member feeds some counters, and is allowed by
//! checks on others. A gang without such constraints has none of either.

mod ceiling;
mod compile;
mod counter;
mod matching;
mod storage;

pub use compile::Surroundings;

use self::counter::Counter;
use self::storage::Storage;
use crate::engine::state::{Cluster, Domains, NodeId};
use crate::model::{FilterFailure, Name, Source};

enum Test {
    /// The domain has no such pod.
    Avoid,
    /// The node is in some domain.
    HasKey,
    /// The domain has such a pod. If `first` is set, the check also passes while all those counters are at zero.
    Join {
        first: Option<Vec<usize>>,
    },
    Spread {
        max_skew: u32,
        self_match: u32,
        too_few_domains: bool,
    },
}

struct Check {
    counter: usize,
    test: Test,
    failure: FilterFailure,
}

#[derive(Default)]
struct PodSetRules {
    /// Those on coarse domains come first.
    checks: Vec<Check>,
    /// Counters, each with the score of one pod in it.
    preferences: Vec<(usize, i64)>,
    feeds: Vec<usize>,
    members: u32,
}

#[derive(Default)]
pub struct Relations<'a> {
    counters: Vec<Counter>,
    sets: Vec<PodSetRules>,
    storage: Option<Storage<'a>>,
}

pub struct Refused {
    pub failure: FilterFailure,
    /// Whether it holds for every node of the same [`Relations::cell`].
    pub whole_cell: bool,
}

impl Relations<'_> {
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty() && self.storage.is_none()
    }

    /// Whether the pod set's members have to be placed one at a time.
    pub fn binds(&self, pod_set: usize) -> bool {
        self.sets.get(pod_set).is_some_and(|rules| !(rules.checks.is_empty() && rules.preferences.is_empty()))
            || self.storage.as_ref().is_some_and(|storage| storage.binds(pod_set))
    }

    /// Whether the first nodes that allow a member are as good for it as any.
    pub fn is_indifferent(&self, pod_set: usize) -> bool {
        self.sets.get(pod_set).is_none_or(|rules| rules.preferences.is_empty())
    }

    /// Whether placing one member can open a node to another, so that the order of placing matters.
    pub fn is_ordered(&self) -> bool {
        self.sets.iter().flat_map(|rules| &rules.checks).any(|check| !self.is_long_running(check))
    }

    /// Whether a search over nodes covers every possibility.
    pub fn is_exhaustive(&self) -> bool {
        self.storage.as_ref().is_none_or(Storage::is_exhaustive)
    }

    fn is_long_running(&self, check: &Check) -> bool {
        matches!(check.test, Test::Avoid | Test::HasKey) || self.counters[check.counter].fed_by.is_empty()
    }

    fn passes(&self, check: &Check, node: NodeId) -> bool {
        let counter = &self.counters[check.counter];
        match (&check.test, counter.at(node)) {
            (Test::Avoid, count) => count.is_none_or(|count| count == 0),
            (_, None) => false,
            (Test::HasKey, _) => true,
            (Test::Join { first }, Some(count)) => count > 0 || first.as_ref().is_some_and(|all| self.are_empty(all)),
            (Test::Spread { max_skew, self_match, too_few_domains }, Some(count)) => {
                count + self_match <= max_skew.saturating_add(if *too_few_domains { 0 } else { counter.least() })
            }
        }
    }

    fn are_empty(&self, counters: &[usize]) -> bool {
        counters.iter().all(|&counter| self.counters[counter].total == 0)
    }

    fn checks(&self, pod_set: usize) -> &[Check] {
        self.sets.get(pod_set).map_or(&[], |rules| &rules.checks)
    }

    pub fn refusal(&self, cluster: &Cluster, pod_set: usize, node: NodeId) -> Option<Refused> {
        match self.checks(pod_set).iter().find(|check| !self.passes(check, node)) {
            Some(check) => Some(Refused {
                failure: check.failure.clone(),
                whole_cell: self.counters[check.counter].domains.coarse,
            }),
            None => {
                Some(Refused { failure: self.storage.as_ref()?.failure(cluster, pod_set, node)?, whole_cell: false })
            }
        }
    }

    /// Whether the node is closed to the pod set whatever other members are placed first.
    pub fn rules_out(&self, cluster: &Cluster, pod_set: usize, node: NodeId) -> bool {
        let fails = |check: &Check| {
            if self.is_long_running(check) {
                !self.passes(check, node)
            } else {
                self.counters[check.counter].at(node).is_none()
            }
        };
        self.checks(pod_set).iter().any(fails)
            || self.storage.as_ref().is_some_and(|storage| storage.failure(cluster, pod_set, node).is_some())
    }

    /// The part of the node's score that comes from coarse domains, or the part that doesn't.
    pub fn score(&self, pod_set: usize, node: NodeId, coarse: bool) -> i64 {
        let preferences = self.sets.get(pod_set).into_iter().flat_map(|rules| &rules.preferences);
        let preferences = preferences
            .map(|&(counter, weight)| (&self.counters[counter], weight))
            .filter(|(counter, _)| counter.domains.coarse == coarse);
        // A node outside the domains of a spread constraint is worse than any inside.
        let count = |counter: &Counter| counter.at(node).unwrap_or(if counter.counts_on(node) { 0 } else { u32::MAX });
        preferences.map(|(counter, weight)| weight * i64::from(count(counter))).sum()
    }

    /// The node's coarse domains, as far as the pod set cares. Nodes of one cell rise and fall in its favour together.
    pub fn cell(&self, pod_set: usize, node: NodeId) -> Vec<Option<usize>> {
        let preferences =
            self.sets.get(pod_set).into_iter().flat_map(|rules| &rules.preferences).map(|(counter, _)| *counter);
        let domains = self
            .checks(pod_set)
            .iter()
            .map(|check| check.counter)
            .chain(preferences)
            .map(|counter| &self.counters[counter].domains);
        domains.filter(|domains| domains.coarse).map(|domains| domains.of(node)).collect()
    }

    /// Equal for nodes that no relation can tell apart.
    pub fn likeness(&self, cluster: &Cluster, node: NodeId) -> Vec<(Option<usize>, bool)> {
        let of = |counter: &Counter| {
            if counter.domains.coarse {
                (counter.domains.of(node), counter.counts_on(node))
            } else {
                (counter.at(node).map(|count| count as usize), counter.counts_on(node))
            }
        };
        let unique = self.storage.as_ref().map(|_| (Some(cluster[node].rank as usize), true));
        self.counters.iter().map(of).chain(unique).collect()
    }

    /// Pod sets that must all land in one domain, because they want each other and no such pod runs yet.
    pub fn cliques(&self) -> Vec<(&[usize], &Domains)> {
        let opens = |pod_set: usize, counter: usize| {
            let is_open = |check: &Check| matches!(&check.test, Test::Join { first: Some(all) } if self.are_empty(all));
            self.checks(pod_set).iter().any(|check| check.counter == counter && is_open(check))
        };
        let closed = |(index, counter): &(usize, &Counter)| {
            !counter.fed_by.is_empty() && counter.fed_by.iter().all(|&pod_set| opens(pod_set, *index))
        };
        self.counters
            .iter()
            .enumerate()
            .filter(closed)
            .map(|(_, counter)| (counter.fed_by.as_slice(), &*counter.domains))
            .collect()
    }

    pub fn place(&mut self, cluster: &Cluster, pod_set: usize, node: NodeId) {
        self.feed(pod_set, node, 1);
        if let Some(storage) = &mut self.storage {
            storage.place(cluster, pod_set, node);
        }
    }

    /// Members are taken off in the reverse of the order in which they were placed.
    pub fn unplace(&mut self, pod_set: usize, node: NodeId) {
        self.feed(pod_set, node, -1);
        if let Some(storage) = &mut self.storage {
            storage.unplace(pod_set, node);
        }
    }

    fn feed(&mut self, pod_set: usize, node: NodeId, sign: i32) {
        for &counter in self.sets.get(pod_set).into_iter().flat_map(|rules| &rules.feeds) {
            self.counters[counter].add(node, sign);
        }
    }

    /// How each open claim of the placed members is to be satisfied.
    pub fn sources(&self, cluster: &Cluster) -> Vec<(Name, Source)> {
        self.storage.as_ref().map_or_else(Vec::new, |storage| storage.sources(cluster))
    }

    /// Pod sets for which this is equal have the same [`Relations::volume_slots`].
    pub fn private_drivers(&self, pod_set: usize) -> &[&Name] {
        self.storage.as_ref().map_or(&[], |storage| storage.private_drivers(pod_set))
    }

    pub fn volume_slots(&self, cluster: &Cluster, pod_set: usize, node: NodeId) -> u32 {
        self.storage.as_ref().and_then(|storage| storage.slots(cluster, pod_set, node)).unwrap_or(u32::MAX)
    }

    /// If so many of each pod set were placed, how many free volumes they would need and have, when that is too few.
    pub fn volume_shortage(&self, counts: impl Iterator<Item = (usize, u32)>) -> Option<(u32, u32)> {
        self.storage.as_ref()?.shortage(counts)
    }
}
