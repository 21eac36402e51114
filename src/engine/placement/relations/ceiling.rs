//! The most members of one pod set that its rules about itself allow.

use super::{Check, Relations, Test};
use crate::engine::state::NodeId;
use crate::model::HashMap;

impl Relations<'_> {
    /// The checks on counters that the pod set feeds itself.
    fn own_checks(&self, pod_set: usize) -> impl Iterator<Item = &Check> {
        self.checks(pod_set).iter().filter(move |check| self.counters[check.counter].fed_by.contains(&pod_set))
    }

    /// Whether two members of the pod set can't share this node.
    pub fn is_solitary(&self, pod_set: usize, node: NodeId) -> bool {
        self.own_checks(pod_set)
            .any(|check| matches!(check.test, Test::Avoid) && self.counters[check.counter].at(node).is_some())
    }

    /// Whether [`Relations::ceiling`] can be less than the sum over the nodes.
    pub fn has_ceiling(&self, pod_set: usize) -> bool {
        self.own_checks(pod_set)
            .any(|check| self.counters[check.counter].domains.coarse || !matches!(check.test, Test::Avoid))
    }

    /// `room` has every node that could take members of the pod set, and how many. `strays` more may go elsewhere.
    pub fn ceiling(&self, pod_set: usize, room: &[(NodeId, u32)], strays: u32) -> u64 {
        let all = room.iter().map(|&(_, count)| u64::from(count)).sum();
        self.own_checks(pod_set).filter_map(|check| self.ceiling_of(check, pod_set, room, strays)).fold(all, u64::min)
    }

    fn ceiling_of(&self, check: &Check, pod_set: usize, room: &[(NodeId, u32)], strays: u32) -> Option<u64> {
        let counter = &self.counters[check.counter];
        let mut by_domain = HashMap::<usize, u64>::default();
        let mut uncounted = 0;
        for &(node, count) in room {
            match counter.domains.of(node).filter(|_| counter.counts_on(node)) {
                Some(domain) => *by_domain.entry(domain).or_default() += u64::from(count),
                None => uncounted += u64::from(count),
            }
        }
        let room_in = |domain| by_domain.get(&domain).copied().unwrap_or(0);
        let counted = match &check.test {
            Test::Avoid => by_domain.len() as u64,
            // Other pod sets could open more domains.
            Test::Join { .. } if counter.fed_by != [pod_set] => return None,
            Test::HasKey => return None,
            Test::Join { first: Some(all) } if self.are_empty(all) => by_domain.values().copied().max().unwrap_or(0),
            Test::Join { .. } => {
                room.iter().filter(|(node, _)| counter.at(*node) > Some(0)).map(|&(_, count)| u64::from(count)).sum()
            }
            Test::Spread { max_skew, too_few_domains, .. } => {
                let highest_least = counter.eligible().map(|(domain, count)| u64::from(count) + room_in(domain)).min();
                // Each other member that is counted could raise the least count by one.
                let others =
                    counter.fed_by.iter().filter(|&&other| other != pod_set).map(|&other| self.sets[other].members);
                let raise: u64 = others.chain([strays]).map(u64::from).sum();
                let top =
                    u64::from(*max_skew) + highest_least.filter(|_| !too_few_domains).map_or(0, |least| least + raise);
                counter.eligible().map(|(domain, count)| room_in(domain).min(top.saturating_sub(count.into()))).sum()
            }
        };
        Some(counted + uncounted)
    }
}
