//! Whether room will come by itself sooner than the victims' lost work is worth.

use std::time::Duration;

use super::VictimSet;
use super::units::dominant_share_of;
use crate::engine::queue::{Attempt, FlavorAssignment, worst_shortage};
use crate::engine::state::{CPU, State};
use crate::model::Amount;

/// What any victim loses beyond its work, by having to start again.
const RESTART: Duration = Duration::from_mins(1);
/// Fewer finishes than this say nothing of a rate. The pods of a gang that end together are one.
const LEAST_EVIDENCE: usize = 3;

/// The lost work is worth the time for which the gang, at its size, would have to run to do as much.
pub fn is_worth_waiting(
    state: &mut State,
    attempt: &Attempt,
    assignment: &FlavorAssignment,
    victims: &VictimSet,
) -> bool {
    let need = assignment.pod_sets.total();
    let running = victims.units.iter().filter(|unit| unit.started(state).is_some());
    let losses = running.map(|unit| unit.work.saturating_add(unit.size.saturating_mul(RESTART.as_millis() as Amount)));
    let worth = losses.fold(0, Amount::saturating_add) / dominant_share_of(state, need.positive());
    let largest = assignment.pod_sets.sets.iter().max_by_key(|pod_set| pod_set.load.request.accelerators());
    let Some(pod_set) = largest.filter(|_| worth > 0) else { return false };
    let resource = pod_set.load.request.accelerator_ids().first().copied().unwrap_or(CPU);
    let nodes = state.cluster.filter(&pod_set.shape.rules);
    let limit = worst_shortage(state, attempt, &assignment.total).map(|shortage| shortage.at);

    let (finishes, window) = state.finishes.recent(state.now);
    let helpful = finishes.filter(|finish| {
        let queue = || state.quotas.find(finish.queue.as_ref()?);
        nodes.allows(finish.node)
            && limit.is_none_or(|at| queue().is_some_and(|queue| state.quotas.is_below(queue, at)))
    });
    // The gang's size, at the rate at which such room came free, must take less time than the loss is worth.
    let enough = need.get(resource).saturating_mul(window.as_millis() as Amount) / worth;
    let (mut freed, mut count, mut last) = (0, 0, None);
    helpful.filter(|finish| finish.load.request.get(resource) > 0).any(|finish| {
        freed = finish.load.request.get(resource).saturating_add(freed);
        count += usize::from(last.replace(finish.run) != Some(finish.run));
        freed > enough && count >= LEAST_EVIDENCE
    })
}
