//! Which topology rule keeps a gang out.

use std::cmp::Reverse;

use super::arrange::{capacity_on, room_for};
use super::plan::{Measure, Plan};
use super::slices::slice_counts;
use super::{domains_for, levels_of};
use crate::engine::placement::Solver;
use crate::engine::state::NodeId;
use crate::model::{IndexMap, TopologyMiss};

impl TopologyMiss {
    fn is_refuted_by_counting(&self) -> bool {
        self.best.as_ref().is_none_or(|(_, fit)| *fit < self.pods) || self.sets.0 > self.sets.1.max(1)
    }
}

/// The required rule that is most likely at fault: the first that counting alone refutes.
pub fn topology_miss(solver: &mut Solver<'_>) -> Option<TopologyMiss> {
    let everyone: Vec<u32> = solver.pod_sets.batches.iter().map(|batch| batch.count).collect();
    let plan = Plan::new(solver, &everyone, solver.pod_sets.layout.parts.len() == 1);
    let nodes: Vec<NodeId> = solver.cluster().nodes().map(|(node, _)| node).collect();
    let slice_counts = slice_counts(solver, &plan);
    let runs = std::iter::once(&[0][..]).chain(plan.runs.iter().flatten().map(Vec::as_slice));
    let runs = runs.map(|run| (run, room_for(solver, &plan, Measure::copies(run[0], 1), &nodes)));
    let mut misses = runs
        .chain(slice_counts.iter().map(|slice_count| (slice_count.parts.as_slice(), slice_count.room)))
        .filter_map(|(parts, room)| miss(solver, &plan, parts, room, &nodes));
    let first = misses.next()?;
    if first.is_refuted_by_counting() {
        Some(first)
    } else {
        misses.find(TopologyMiss::is_refuted_by_counting).or(Some(first))
    }
}

/// For parts with one rule, of which `room` fit.
fn miss(solver: &Solver<'_>, plan: &Plan, parts: &[usize], room: u32, nodes: &[NodeId]) -> Option<TopologyMiss> {
    let part = parts[0];
    let layout = &solver.pod_sets.layout;
    let (rule, levels) = plan.rules[part].as_ref().filter(|(rule, _)| rule.limit.is_some())?;
    let level = levels_of(rule, levels).last().map(|level| &levels.by_height[level]);
    let domains = level.map(|level| domains_for(plan, part, level, nodes, true)).unwrap_or_default();
    let best = domains.iter().map(|(&domain, nodes)| (fit_at_best(solver, plan, part, nodes), Reverse(domain))).max();
    let total = solver.pod_sets.missing.total.max(1);
    let pods = if part == 0 { total } else { plan.contents[part].iter().map(|(_, count)| count).sum() };
    let spare_sets = solver.pod_sets.pods().saturating_sub(total) / pods.max(1);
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

fn fit_at_best(solver: &Solver<'_>, plan: &Plan, part: usize, nodes: &[NodeId]) -> u32 {
    let mut sizes: IndexMap<_, (usize, u32)> = IndexMap::default();
    for &(pod_set, count) in &plan.contents[part] {
        sizes.entry(solver.size(pod_set)).or_insert((pod_set, 0)).1 += capacity_on(solver, pod_set, nodes).min(count);
    }
    let room = |pod_set| nodes.iter().map(|&node| solver.holds_of_size(pod_set, node)).fold(0, u32::saturating_add);
    sizes.into_values().map(|(pod_set, fit)| fit.min(room(pod_set))).sum()
}
