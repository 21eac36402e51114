//! What can be told to a waiting gang beyond its reason.
//!
//! - `smaller` tries the gang with fewer pods or a looser topology rule, on the cluster as it is.
//! - `copy` is a copy of the engine that may be changed and run on. In such a copy, `forecast` lets declared runtimes
//!   run out, `grants` adds quota or nodes, and `terms` changes the gang's annotations or priority.
//! - `obstructions` lists who has what the gang lacks, and `contention` whether a running gang is in anybody's way.
//! - `best_case` is the cluster as it may be one day.

mod best_case;
mod contention;
mod copy;
mod forecast;
mod grants;
mod obstructions;
mod smaller;
mod terms;

pub use best_case::{nodes_revision, without_pods};
pub use contention::{excess_over_quota, first_in_the_way};
pub use forecast::{Forecast, HeroHold, forecast_all, forecast_one};
pub use grants::grants_for;
pub use obstructions::{Obstruction, obstructions_of, starving_gangs_before};
pub use smaller::smaller_requests;
pub use terms::better_terms;

use super::placement::STEP_BUDGET;
use super::queue::SchedulingQueue;
use super::state::State;
use super::{Effort, Engine};
use crate::model::{GangId, GangRequest, QueueKey, Rank, Urgency};

/// The queue in which the gang waits, and how many are ahead of it there, counted up to `most`.
pub fn place_of(pending: &SchedulingQueue, gang: GangId, most: usize) -> Option<(&QueueKey, usize)> {
    Some((&pending.get(gang)?.request.queue, pending.ahead_of(gang).take(most).count()))
}

pub fn has_pending_gangs(pending: &SchedulingQueue) -> bool {
    pending.all().len() > 0
}

/// In the order of their turns.
pub fn ahead_of(pending: &SchedulingQueue, gang: GangId) -> Vec<GangId> {
    let mut tickets: Vec<_> = pending.ahead_of(gang).collect();
    tickets.sort_unstable();
    tickets.into_iter().map(|(_, gang)| gang).collect()
}

/// How many gangs wait for their minimum in the queue.
pub fn waiting_in(pending: &SchedulingQueue, queue: &QueueKey) -> usize {
    pending.all().filter(|(_, pending)| pending.request.queue == *queue && !pending.request.rank.elastic).count()
}

/// Changes places with gangs of the same queue, priority and second, if that leaves so many ahead of it.
pub fn move_among_equals(engine: &mut Engine, gang: GangId, ahead: usize) {
    let Some(original) = engine.pending.request_of(gang) else { return };
    let is_equal = |other: &GangRequest| {
        other.queue == original.queue && Rank { arrival: original.rank.arrival, ..other.rank } == original.rank
    };
    let equals = engine.pending.all().filter(|(_, other)| is_equal(&other.request));
    let mut equals: Vec<(u64, GangId)> = equals.map(|(id, other)| (other.request.rank.arrival, id)).collect();
    equals.sort_unstable();
    let Some(from) = equals.iter().position(|(_, id)| *id == gang) else { return };
    let to = (from + ahead).checked_sub(engine.pending.ahead_of(gang).count());
    let Some(to) = to.filter(|to| *to < equals.len()) else { return };
    let (arrivals, mut gangs): (Vec<u64>, Vec<GangId>) = equals.into_iter().unzip();
    gangs.remove(from);
    gangs.insert(to, gang);
    for (arrival, id) in arrivals.into_iter().zip(gangs) {
        if let Some(mut request) =
            engine.pending.request_of(id).filter(|request| request.rank.arrival != arrival).cloned()
        {
            request.rank.arrival = arrival;
            engine.submit(id, request);
        }
    }
}

/// Nodes, allocations and waiting pods: what a copy costs.
pub fn bulk_of(engine: &Engine) -> usize {
    let waiting: usize = engine.pending.all().map(|(_, pending)| pending.request.members.len()).sum();
    engine.state.cluster.slots() + engine.state.allocations.len() + waiting
}

/// That of a gang which has nothing yet, and starts by its queue's rules.
fn request_to_advise_on<'a>(state: &'a State, pending: &'a SchedulingQueue, gang: GangId) -> Option<&'a GangRequest> {
    let request = &pending.get(gang)?.request;
    let is_new = request.rank.urgency == Urgency::Normal && !request.rank.elastic && state.holds(gang) == 0;
    (is_new && request.hero_role.hero().is_none()).then_some(request)
}

/// For one question, when someone waits for the answer and no scheduling does.
fn generous_effort() -> Effort {
    Effort(20 * STEP_BUDGET)
}

/// The least of `1..=most` that works, taking it that all above one that works do too. A trial that works says how much
/// it has used, which is mostly the answer. One that is cut short counts as a failure, so the answer has always worked.
fn least_that_works(most: u32, mut trial: impl FnMut(u32) -> Option<u32>) -> Option<u32> {
    let used = Some(most).filter(|most| *most > 0).and_then(&mut trial)?;
    let mut too_few = 0;
    let mut enough = most;
    let mut stride = 1_u32;
    let mut guess = Some(used.max(1)).filter(|used| *used < most);
    while too_few + 1 < enough {
        let count = guess.take().unwrap_or_else(|| {
            stride = stride.saturating_mul(2);
            too_few.midpoint(enough).max(enough.saturating_sub(stride / 2))
        });
        if trial(count).is_some() { enough = count } else { too_few = count }
    }
    Some(enough)
}
