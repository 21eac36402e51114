//! Room for a gang at the cost of pods that are in no gang. They have no quota, so only the place is in question.

use super::evaluate::solve_without;
use crate::engine::preemption::{VictimSet, find_unmanaged_victims, room_that_is_coming};
use crate::engine::queue::{attempt_of, worst_shortage};
use crate::engine::{Effort, Engine};
use crate::model::{GangId, PodId, Time};

impl Engine {
    /// The most expendable `candidates` come first. If the whole gang has quota, and a place without some of them,
    /// that room is nominated to it, and they must be evicted.
    pub fn clear_room(&mut self, gang: GangId, candidates: &[PodId]) -> Option<Vec<PodId>> {
        let attempt = attempt_of(&self.state, &self.pending, gang)
            .filter(|attempt| !attempt.is_nominated && !attempt.rank.elastic)?;
        let mut tx = self.state.begin_for(gang);
        let proposal = attempt.assignments.whole().find_map(|assignment| {
            if worst_shortage(&tx, &attempt, &assignment.total).is_some() {
                return None;
            }
            let mut leaving = room_that_is_coming(&tx, assignment);
            let victims = find_unmanaged_victims(tx.begin().remove(&leaving), &assignment.pod_sets, candidates)?;
            leaving.extend(victims);
            solve_without(
                &mut tx,
                &attempt,
                VictimSet { units: Vec::new(), leaving },
                assignment,
                &mut Effort::default(),
            )
        })?;
        drop(tx);
        let needed = self.state.allocations.each(proposal.victims.iter().flat_map(|victims| &victims.leaving));
        let victims: Vec<PodId> = needed.filter(|victim| victim.is_staying()).filter_map(|victim| victim.pod).collect();
        for &pod in &victims {
            self.state.set_leaving(pod, Time(i64::MAX), false);
        }
        self.commit_proposal(gang, proposal, false).map(|_| victims)
    }
}
