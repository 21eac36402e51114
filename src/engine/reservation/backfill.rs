//! Lets work use reserved room if it is declared to end in time, or may be evicted.

use std::time::Duration;

use crate::engine::queue::EquivalenceClassId;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::state::reservations::ReservationOwner;
use crate::engine::{Decision, Effort, Engine};
use crate::model::{GangId, HashMap};

/// What looking at an equivalence class is taken to cost, in the solver's steps.
const STEPS_PER_CLASS: u64 = 30;

impl Engine {
    /// It is for when no gang can start in the ordinary way.
    pub(in crate::engine) fn backfill(&mut self, effort: &mut Effort) -> Option<Decision> {
        if self.reservations.is_empty() || self.starvation.backfilled_at == self.revision {
            return None;
        }
        effort.spend(STEPS_PER_CLASS * self.scheduling_queue.backfillable.len() as u64);
        for gang in self.backfill_candidates() {
            if self.are_pod_sets_outdated(gang) {
                self.requeue(gang);
            }
            let Some((attempt, class)) =
                self.attempt_context(gang).zip(self.scheduling_queue.get(gang).map(|waiting| waiting.class))
            else {
                continue;
            };
            let owners = self.open_to(class, self.scheduling_queue.get(gang)?.request.backfill.runtime);
            let mut owners: Vec<ReservationOwner> =
                owners.into_iter().chain(self.bypassable_reservations(gang)).collect();
            owners.sort_unstable();
            owners.dedup();
            let attempt = AttemptContext { may_preempt: false, bypasses_reservations: true, ..attempt };
            let assignments = self.scheduling_queue.classes[class].assignments.clone();
            let outcome = self.begin().open(&owners).evaluate(&attempt, &assignments, effort);
            if let Ok(proposal) = outcome {
                return self.commit_proposal(gang, proposal, true);
            }
        }
        self.starvation.backfilled_at = self.revision;
        None
    }

    /// The reservations that a gang of the equivalence class may fill if it runs for so long.
    fn open_to(&self, class: EquivalenceClassId, runtime: Option<Duration>) -> Vec<ReservationOwner> {
        let class = &self.scheduling_queue.classes[class];
        let end = runtime.map(|runtime| self.now + runtime);
        let open = self.reservations.binding(class.root).filter(|(_, reservation)| {
            reservation.lends && class.key.is_preemptible
                || end.zip(reservation.until).is_some_and(|(end, until)| end <= until)
        });
        open.map(|(owner, _)| owner.clone()).collect()
    }

    /// In the order of their turns. Of each equivalence class, the first that may fill anything, and the first that may
    /// fill most.
    fn backfill_candidates(&mut self) -> Vec<GangId> {
        let widest = |class: &EquivalenceClassId| {
            (*class, self.open_to(*class, self.scheduling_queue.classes[*class].shortest()))
        };
        let mut classes: Vec<_> =
            self.scheduling_queue.backfillable.iter().map(widest).filter(|(_, open)| !open.is_empty()).collect();
        let mut owners: Vec<ReservationOwner> = classes.iter().flat_map(|(_, open)| open).cloned().collect();
        owners.extend(self.reservations.starving().filter(|_| !classes.is_empty()).cloned());
        owners.sort_unstable();
        owners.dedup();
        // One look with all of them open rules out most classes, and those with equal pod sets share it.
        let mut tx = self.begin();
        tx.open(&owners);
        let mut places = HashMap::default();
        classes.retain(|&(class, _)| {
            let queue = tx.scheduling_queue.classes[class].key.queue;
            let assignments = tx.scheduling_queue.classes[class].assignments.clone();
            assignments.least().any(|assignment| {
                tx.quotas.shortages(queue, &assignment.total).next().is_none()
                    && *places.entry(assignment.sets_id).or_insert_with(|| tx.has_place(assignment))
            })
        });
        drop(tx);
        let mut candidates = Vec::new();
        for (id, widest) in classes {
            let class = &self.scheduling_queue.classes[id];
            let open = |gang| {
                self.scheduling_queue
                    .get(gang)
                    .map_or(0, |pending| self.open_to(id, pending.request.backfill.runtime).len())
            };
            let tickets = || class.tickets().take_while(|(_, gang)| self.scheduling_queue.blocker_of(*gang).is_none());
            let firsts = [1, widest.len()].map(|least| tickets().find(|(_, gang)| open(*gang) >= least));
            candidates.extend(firsts.into_iter().flatten().map(|ticket| (&class.queue_rank, ticket)));
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates.into_iter().map(|(_, (_, gang))| gang).collect()
    }
}
