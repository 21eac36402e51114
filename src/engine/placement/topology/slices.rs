//! Counts the room for parts that are of one size but not alike, such as slices of pods with a claim each.

use super::plan::Plan;
use super::{levels_of, usable};
use crate::engine::placement::Solver;
use crate::engine::placement::task::Scope;
use crate::engine::state::NodeId;
use crate::model::IndexMap;

/// Innermost parts with the same required rule, and equally many pods of one size.
pub struct SliceCount {
    pub parts: Vec<usize>,
    /// No more of them than this fit.
    pub room: u32,
}

pub fn slice_counts(solver: &Solver<'_>, plan: &Plan) -> Vec<SliceCount> {
    let mut crowds: IndexMap<_, Vec<usize>> = IndexMap::default();
    for (part, contents) in plan.contents.iter().enumerate().filter(|(part, _)| plan.runs[*part].is_empty()) {
        if let Some((rule, _)) = plan.rules[part].as_ref().filter(|(rule, _)| rule.limit.is_some())
            && let Some(size) = contents.first().map(|&(pod_set, _)| solver.size(pod_set))
            && contents.iter().all(|&(pod_set, _)| solver.size(pod_set) == size)
        {
            let pods: u32 = contents.iter().map(|(_, count)| count).sum();
            crowds.entry((rule, size, pods)).or_default().push(part);
        }
    }
    let nodes = usable(solver, &Scope::Everywhere);
    let slice_count = |((_, _, pods), parts): ((_, _, u32), Vec<usize>)| {
        let (rule, levels) = plan.rules[parts[0]].as_ref()?;
        let holds = |&node: &NodeId| solver.holds_of_size(plan.main_pod_set(parts[0]), node);
        let domains = levels.by_height[levels_of(rule, levels).last()?].split(&nodes);
        let rooms = domains.values().map(|nodes| nodes.iter().map(holds).fold(0, u32::saturating_add) / pods);
        Some(SliceCount { room: rooms.fold(0, u32::saturating_add), parts })
    };
    crowds.into_iter().filter(|(_, parts)| parts.len() > 1).filter_map(slice_count).collect()
}
