//! What can be told to a waiting gang beyond its reason.
//!
//! - `smaller` tries the gang with fewer pods or a looser topology rule, on the cluster as it is.
//! - `copy` is a copy of the engine that may be changed and run on. In such a copy, `forecast` lets declared runtimes
//!   run out, `grants` adds quota or nodes, and `terms` changes the gang's annotations or priority.
//! - `obstructions` lists who has what the gang lacks, and `contention` whether a running gang is in anybody's way.
//! - `best_case` is the cluster as it may be one day.

pub mod best_case;
pub mod contention;
mod copy;
mod forecast;
mod grants;
mod obstructions;
mod smaller;
mod terms;

pub use forecast::{Forecast, HeroHold};
pub use obstructions::Obstruction;

use super::placement::STEP_BUDGET;
use super::{Effort, Engine};
use crate::model::{GangId, GangRequest, QueueKey, Rank, Urgency};

impl Engine {
    /// The queue in which the gang waits, and how many are ahead of it there, counted up to `most`.
    pub fn place_of(&self, gang: GangId, most: usize) -> Option<(&QueueKey, usize)> {
        Some((&self.scheduling_queue.get(gang)?.request.queue, self.scheduling_queue.ahead_of(gang).take(most).count()))
    }

    pub fn has_pending_gangs(&self) -> bool {
        self.scheduling_queue.all().len() > 0
    }

    pub fn request_of(&self, gang: GangId) -> Option<&GangRequest> {
        Some(&self.scheduling_queue.get(gang)?.request)
    }

    /// In the order of their turns.
    pub fn ahead_of(&self, gang: GangId) -> Vec<GangId> {
        let mut tickets: Vec<_> = self.scheduling_queue.ahead_of(gang).collect();
        tickets.sort_unstable();
        tickets.into_iter().map(|(_, gang)| gang).collect()
    }

    /// How many gangs wait for their minimum in the queue.
    pub fn waiting_in(&self, queue: &QueueKey) -> usize {
        self.scheduling_queue
            .all()
            .filter(|(_, pending)| pending.request.queue == *queue && !pending.request.rank.elastic)
            .count()
    }

    /// Changes places with gangs of the same queue, priority and second, if that leaves so many ahead of it.
    pub fn move_among_equals(&mut self, gang: GangId, ahead: usize) {
        let Some(original) = self.request_of(gang) else { return };
        let is_equal = |other: &GangRequest| {
            other.queue == original.queue && Rank { arrival: original.rank.arrival, ..other.rank } == original.rank
        };
        let equals = self.scheduling_queue.all().filter(|(_, other)| is_equal(&other.request));
        let mut equals: Vec<(u64, GangId)> = equals.map(|(id, other)| (other.request.rank.arrival, id)).collect();
        equals.sort_unstable();
        let Some(from) = equals.iter().position(|(_, id)| *id == gang) else { return };
        let to = (from + ahead).checked_sub(self.scheduling_queue.ahead_of(gang).count());
        let Some(to) = to.filter(|to| *to < equals.len()) else { return };
        let (arrivals, mut gangs): (Vec<u64>, Vec<GangId>) = equals.into_iter().unzip();
        gangs.remove(from);
        gangs.insert(to, gang);
        for (arrival, id) in arrivals.into_iter().zip(gangs) {
            if let Some(mut request) = self.request_of(id).filter(|request| request.rank.arrival != arrival).cloned() {
                request.rank.arrival = arrival;
                self.submit(id, request);
            }
        }
    }

    /// Nodes, allocations and waiting pods: what a copy costs.
    pub fn bulk(&self) -> usize {
        let waiting: usize = self.scheduling_queue.all().map(|(_, pending)| pending.request.members.len()).sum();
        self.cluster.slots() + self.allocations.len() + waiting
    }

    /// That of a gang which has nothing yet, and starts by its queue's rules.
    fn request_to_advise_on(&self, gang: GangId) -> Option<&GangRequest> {
        let request = &self.scheduling_queue.get(gang)?.request;
        let is_new = request.rank.urgency == Urgency::Normal && !request.rank.elastic && self.holds(gang) == 0;
        (is_new && request.hero_role.hero().is_none()).then_some(request)
    }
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
