//! Lets work use reserved room if it is declared to end in time, or may be evicted.

use std::time::Duration;

use super::evaluate::evaluate;
use crate::engine::queue::{
    Attempt, EquivalenceClass, EquivalenceClassId, EquivalenceKey, attempt_of, bypassable_reservations, has_place,
};
use crate::engine::state::Owner;
use crate::engine::{Decision, Effort, Engine};
use crate::model::{GangId, HashMap};

/// What looking at an equivalence class is taken to cost, in the solver's steps.
const STEPS_PER_CLASS: u64 = 30;

impl Engine {
    /// It is for when no gang can start in the ordinary way.
    pub(super) fn backfill(&mut self, effort: &mut Effort) -> Option<Decision> {
        if self.state.reservations.gathering().next().is_none() || self.backfilled_at == self.state.revision {
            return None;
        }
        effort.spend(STEPS_PER_CLASS * self.pending.backfillable.len() as u64);
        for gang in self.backfill_candidates() {
            self.pending.refresh_pod_sets(&mut self.state, gang);
            let Some(attempt) = attempt_of(&self.state, &self.pending, gang) else { continue };
            let mut owners = self.open_to(attempt.class, self.pending.request_of(gang)?.backfill.runtime);
            owners.extend(bypassable_reservations(&self.state, &self.pending, gang));
            owners.sort_unstable();
            owners.dedup();
            let attempt = Attempt { may_preempt: false, bypasses_reservations: true, ..attempt };
            let evaluation = evaluate(self.state.begin().open(&owners), &mut self.pending, &attempt, effort);
            if let Ok(proposal) = evaluation {
                return self.commit_proposal(gang, proposal, true);
            }
        }
        self.backfilled_at = self.state.revision;
        None
    }

    /// The reservations that a gang of the equivalence class may fill if it runs for so long.
    fn open_to(&self, class: EquivalenceClassId, runtime: Option<Duration>) -> Vec<Owner> {
        let class = &self.pending.classes[class];
        let end = runtime.map(|runtime| self.state.now + runtime);
        let open = self.state.reservations.binding(class.root).filter(|(_, reservation)| {
            reservation.lends && class.key.is_preemptible
                || end.zip(reservation.until).is_some_and(|(end, until)| end <= until)
        });
        open.map(|(owner, _)| owner.clone()).collect()
    }

    /// In the order of their turns. Of each equivalence class, the first that may fill anything, and the first that may
    /// fill most.
    fn backfill_candidates(&mut self) -> Vec<GangId> {
        let widest =
            |class: &EquivalenceClassId| (*class, self.open_to(*class, self.pending.classes[*class].shortest()));
        let mut classes: Vec<_> =
            self.pending.backfillable.iter().map(widest).filter(|(_, open)| !open.is_empty()).collect();
        let mut owners: Vec<Owner> = classes.iter().flat_map(|(_, open)| open).cloned().collect();
        owners.extend(self.state.reservations.starving().filter(|_| !classes.is_empty()).cloned());
        owners.sort_unstable();
        owners.dedup();
        // One look with all of them open rules out most classes, and those with equal pod sets share it.
        let mut tx = self.state.begin();
        tx.open(&owners);
        let mut places = HashMap::default();
        classes.retain(|&(class, _)| {
            let EquivalenceClass { key: EquivalenceKey { queue, .. }, ref assignments, .. } =
                self.pending.classes[class];
            assignments.least().any(|assignment| {
                tx.quotas.can_pay(queue, &assignment.total)
                    && *places.entry(assignment.sets_id).or_insert_with(|| has_place(&mut tx, assignment))
            })
        });
        drop(tx);
        let mut candidates = Vec::new();
        for (id, widest) in classes {
            let class = &self.pending.classes[id];
            let runtime = |gang| self.pending.request_of(gang)?.backfill.runtime;
            let tickets = || class.tickets().take_while(|(_, gang)| self.pending.blocker_of(*gang).is_none());
            let firsts = [1, widest.len()]
                .map(|least| tickets().find(|(_, gang)| self.open_to(id, runtime(*gang)).len() >= least));
            candidates.extend(firsts.into_iter().flatten().map(|ticket| (&class.queue_rank, ticket)));
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates.into_iter().map(|(_, (_, gang))| gang).collect()
    }
}
