//! What can be told to a waiting gang beyond its reason.
//!
//! - `smaller` tries the gang with fewer pods or a looser topology rule, on the cluster as it is.
//! - `rehearsal` is a copy of the engine that may be changed and played on. `forecast` lets declared runtimes run out
//!   in one, `grants` gives one more quota or nodes, and `terms` changes the gang's annotations or priority.
//! - `obstructions` lists who has what the gang lacks.

mod forecast;
mod grants;
mod obstructions;
mod rehearsal;
mod smaller;
mod terms;

pub use forecast::{Forecast, HeroHold};
pub use obstructions::Obstruction;

use super::solve::STEP_BUDGET;
use super::{Effort, Engine};
use crate::model::{Demand, GangId, QueueKey, Rank, Urgency};

impl Engine {
    /// The queue in which the gang waits, and how many are ahead of it there, counted up to `most`.
    pub fn place_of(&self, gang: GangId, most: usize) -> Option<(&QueueKey, usize)> {
        Some((&self.line.get(gang)?.demand.queue, self.line.ahead_of(gang).take(most).count()))
    }

    pub fn has_line(&self) -> bool {
        self.line.all().len() > 0
    }

    pub fn demand_of(&self, gang: GangId) -> Option<&Demand> {
        Some(&self.line.get(gang)?.demand)
    }

    /// In the order of their turns.
    pub fn ahead_of(&self, gang: GangId) -> Vec<GangId> {
        let mut tickets: Vec<_> = self.line.ahead_of(gang).collect();
        tickets.sort_unstable();
        tickets.into_iter().map(|(_, gang)| gang).collect()
    }

    /// How many gangs wait for their minimum in the queue.
    pub fn waiting_in(&self, queue: &QueueKey) -> usize {
        self.line.all().filter(|(_, own)| own.demand.queue == *queue && !own.demand.rank.elastic).count()
    }

    /// Changes places with gangs of the same queue, priority and second, if that leaves so many ahead of it.
    pub fn move_among_equals(&mut self, gang: GangId, ahead: usize) {
        let Some(own) = self.demand_of(gang) else { return };
        let is_equal =
            |other: &Demand| other.queue == own.queue && Rank { arrival: own.rank.arrival, ..other.rank } == own.rank;
        let equals = self.line.all().filter(|(_, other)| is_equal(&other.demand));
        let mut equals: Vec<(u64, GangId)> = equals.map(|(id, other)| (other.demand.rank.arrival, id)).collect();
        equals.sort_unstable();
        let Some(from) = equals.iter().position(|(_, id)| *id == gang) else { return };
        let to = (from + ahead).checked_sub(self.line.ahead_of(gang).count());
        let Some(to) = to.filter(|to| *to < equals.len()) else { return };
        let (arrivals, mut gangs): (Vec<u64>, Vec<GangId>) = equals.into_iter().unzip();
        gangs.remove(from);
        gangs.insert(to, gang);
        for (arrival, id) in arrivals.into_iter().zip(gangs) {
            if let Some(mut demand) = self.demand_of(id).filter(|own| own.rank.arrival != arrival).cloned() {
                demand.rank.arrival = arrival;
                self.submit(id, demand);
            }
        }
    }

    /// Nodes, seats and waiting pods: what a copy costs.
    pub fn bulk(&self) -> usize {
        let waiting: usize = self.line.all().map(|(_, own)| own.demand.members.len()).sum();
        self.cluster.slots() + self.residents.len() + waiting
    }

    /// That of a gang which has nothing yet, and starts by its queue's rules.
    fn demand_to_advise_on(&self, gang: GangId) -> Option<&Demand> {
        let demand = &self.line.get(gang)?.demand;
        let is_new = demand.rank.urgency == Urgency::Normal && !demand.rank.elastic && self.holds(gang) == 0;
        (is_new && demand.calling.hero().is_none()).then_some(demand)
    }
}

/// For one question, when someone waits for the answer and no scheduling does.
fn patience() -> Effort {
    Effort(20 * STEP_BUDGET)
}

/// The least of `1..=most` that works, taking it that all above one that works do too. A trial that works says how much
/// it has used, which is mostly the answer. One that is cut short counts as a failure, so the answer has always worked.
fn least_that_works(most: u32, mut trial: impl FnMut(u32) -> Option<u32>) -> Option<u32> {
    let used = Some(most).filter(|most| *most > 0).and_then(&mut trial)?;
    let (mut too_few, mut enough, mut stride) = (0, most, 1_u32);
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
