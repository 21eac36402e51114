//! What keeps preemption from going round in a circle.

use crate::engine::Engine;
use crate::model::{GangId, IndexSet};

impl Engine {
    /// A gang doesn't take its place back from one that took it, directly or not, until one of their queues has gained
    /// or lost a gang. Whatever the policies say, evictions therefore stop when nothing new happens.
    pub(super) fn takers_of(&self, gang: GangId) -> IndexSet<GangId> {
        let mut takers = IndexSet::from_iter([gang]);
        let mut next = 0;
        while let Some(&victim) = takers.get_index(next) {
            let preempted_by =
                self.admitted_gangs.get(victim).into_iter().flat_map(|admitted_gang| &admitted_gang.preempted_by);
            takers.extend(preempted_by.filter(|(by, at)| self.turnover(victim, *by) == Some(*at)).map(|(by, _)| by));
            next += 1;
        }
        takers
    }

    fn turnover(&self, victim: GangId, by: GangId) -> Option<u64> {
        let of = |gang| Some(self.quotas[self.admitted_gangs.get(gang)?.queue?].turnover);
        Some(of(victim)? + of(by)?)
    }

    pub(super) fn note_preempted_by(&mut self, victim: GangId, by: GangId) {
        let mut preempted_by = std::mem::take(&mut self.admitted_gangs.all[victim].preempted_by);
        preempted_by.retain(|&(other, at)| other != by && self.turnover(victim, other) == Some(at));
        preempted_by.extend(self.turnover(victim, by).map(|at| (by, at)));
        self.admitted_gangs.all[victim].preempted_by = preempted_by;
    }
}
