//! A gang that was a hero and runs on. It pays like any other, but nobody preempts it before it has had its notice.

use std::collections::BTreeSet;

use crate::engine::{Effort, Engine};
use crate::model::{GangId, Name};

impl Engine {
    /// While it is set, the gang is no candidate for preemption. It says whether that has changed.
    pub fn set_awaits_notice(&mut self, gang: GangId, awaits: bool) -> bool {
        let Some(admitted_gang) =
            self.admitted_gangs.all.get_mut(gang).filter(|admitted_gang| admitted_gang.awaits_notice != awaits)
        else {
            return false;
        };
        admitted_gang.awaits_notice = awaits;
        self.reindex_preemptible(gang);
        true
    }

    /// Whether it has a pod that is not shutting down.
    pub fn has_staying_pods(&self, gang: GangId) -> bool {
        self.admitted_gangs
            .get(gang)
            .is_some_and(|admitted_gang| admitted_gang.staying as usize > admitted_gang.holds.len())
    }

    /// Where those are.
    pub fn nodes_of_staying_pods(&self, gang: GangId) -> BTreeSet<Name> {
        let allocations = self
            .admitted_gangs
            .get(gang)
            .into_iter()
            .flat_map(|admitted_gang| &admitted_gang.allocations)
            .map(|&allocation| &self.allocations[allocation]);
        let staying = allocations.filter(|allocation| allocation.pod.is_some() && allocation.leaves_by.is_none());
        staying.map(|allocation| self.cluster[allocation.node].name.clone()).collect()
    }

    /// A waiting gang that would preempt this one if the notices of all `former` heroes were over. It changes nothing.
    pub fn would_be_preempted_by(&mut self, victim: GangId, former: &[GangId]) -> Option<GangId> {
        let root = self.quotas[self.admitted_gangs.get(victim)?.queue?].root;
        // A starving gang of any tree may evict what was backfilled.
        let is_backfilled = self.reservations.backfilled.contains(&victim);
        let classes = self
            .scheduling_queue
            .classes
            .values()
            .filter(|class| class.key.preempts && class.key.hero_role.hero().is_none());
        let firsts = classes.filter(|class| class.root == root || is_backfilled).filter_map(|class| class.first());
        let waiting: Vec<GangId> =
            firsts.filter(|&gang| gang != victim && self.scheduling_queue.blocker_of(gang).is_none()).collect();

        let preemptible: Vec<GangId> =
            former.iter().copied().filter(|&gang| self.set_awaits_notice(gang, false)).collect();
        let preemptor = waiting.into_iter().find(|&gang| self.would_preempt(gang, victim));
        for gang in preemptible {
            self.set_awaits_notice(gang, true);
        }
        preemptor
    }

    fn would_preempt(&mut self, gang: GangId, victim: GangId) -> bool {
        let (Some(mut attempt), Some(class)) = (self.attempt_context(gang), self.scheduling_queue.class_of(gang))
        else {
            return false;
        };
        let assignments = class.assignments.clone();
        let bypassable = self.bypassable_reservations(gang);
        attempt.bypasses_reservations = !bypassable.is_empty();
        let mut tx = self.begin_for(gang);
        tx.open(&bypassable);
        let Ok(proposal) = tx.evaluate(&attempt, &assignments, &mut Effort::default()) else {
            return false;
        };
        let is_victim =
            proposal.victim_set.iter().flat_map(|victim_set| &victim_set.units).any(|unit| unit.gang == victim);
        tx.revoke(proposal);
        is_victim
    }
}
