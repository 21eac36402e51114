//! Which topology rule keeps a gang out.

use std::cmp::Reverse;

use super::levels_of;
use super::plan::{Measure, Plan};
use crate::engine::placement::Solver;
use crate::engine::state::cluster::NodeId;
use crate::model::{IndexMap, Name, TopologyRequest};

/// A required rule that can't be met, in numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopologyMiss {
    pub rule: TopologyRequest,
    /// The pods that must share a domain.
    pub pods: u32,
    /// How many sets of that size the gang needs, and for how many there is room.
    pub sets: (u32, u32),
    pub domains: u32,
    /// The domain with the most room among those that it may use, and how many of the pods fit there.
    pub best: Option<(Name, u32)>,
    /// Whether members that are placed already have fixed the domain.
    pub anchored: bool,
}

impl TopologyMiss {
    fn is_refuted_by_counting(&self) -> bool {
        self.best.as_ref().is_none_or(|(_, fit)| *fit < self.pods) || self.sets.0 > self.sets.1.max(1)
    }
}

impl Solver<'_> {
    /// The required rule that is most likely at fault: the first that counting alone refutes.
    pub(in crate::engine::placement) fn topology_miss(&mut self) -> Option<TopologyMiss> {
        let everyone: Vec<u32> = self.pod_sets.batches.iter().map(|batch| batch.count).collect();
        let plan = Plan::new(self, &everyone, self.pod_sets.layout.parts.len() == 1);
        let nodes: Vec<NodeId> = self.cluster().nodes().map(|(node, _)| node).collect();
        let slice_counts = self.slice_counts(&plan);
        let runs = std::iter::once(&[0][..]).chain(plan.runs.iter().flatten().map(Vec::as_slice));
        let runs = runs.map(|run| (run, self.room_for(&plan, Measure::copies(run[0], 1), &nodes)));
        let mut misses = runs
            .chain(slice_counts.iter().map(|slice_count| (slice_count.parts.as_slice(), slice_count.room)))
            .filter_map(|(parts, room)| self.miss(&plan, parts, room, &nodes));
        let first = misses.next()?;
        if first.is_refuted_by_counting() {
            Some(first)
        } else {
            misses.find(TopologyMiss::is_refuted_by_counting).or(Some(first))
        }
    }

    /// For parts with one rule, of which `room` fit.
    fn miss(&self, plan: &Plan, parts: &[usize], room: u32, nodes: &[NodeId]) -> Option<TopologyMiss> {
        let part = parts[0];
        let layout = &self.pod_sets.layout;
        let (rule, levels) = plan.rules[part].as_ref().filter(|(rule, _)| rule.limit.is_some())?;
        let level = levels_of(rule, levels).last().map(|level| &levels.by_height[level]);
        let domains = level.map(|level| self.domains_for(plan, part, level, nodes, true)).unwrap_or_default();
        let best = domains.iter().map(|(&domain, nodes)| (self.fit_at_best(plan, part, nodes), Reverse(domain))).max();
        let total = self.pod_sets.missing.total.max(1);
        let pods = if part == 0 { total } else { plan.contents[part].iter().map(|(_, count)| count).sum() };
        let spare_sets = self.pod_sets.pods().saturating_sub(total) / pods.max(1);
        let of_family = layout.parts[part].family.map_or(1, |family| layout.families[family].max(1));
        let sets = parts.len() as u32;
        Some(TopologyMiss {
            rule: rule.clone(),
            pods,
            sets: (sets.saturating_sub(spare_sets).max(of_family).min(sets), room),
            domains: domains.len() as u32,
            best: best.zip(level).map(|((fit, domain), level)| (level.names[domain.0 as usize].clone(), fit)),
            anchored: !plan.anchors[part].is_empty(),
        })
    }

    fn fit_at_best(&self, plan: &Plan, part: usize, nodes: &[NodeId]) -> u32 {
        let mut sizes: IndexMap<_, (usize, u32)> = IndexMap::default();
        for &(pod_set, count) in &plan.contents[part] {
            sizes.entry(self.size(pod_set)).or_insert((pod_set, 0)).1 += self.capacity_on(pod_set, nodes).min(count);
        }
        let room = |pod_set| nodes.iter().map(|&node| self.holds_of_size(pod_set, node)).fold(0, u32::saturating_add);
        sizes.into_values().map(|(pod_set, fit)| fit.min(room(pod_set))).sum()
    }
}
