//! What keeps preemption from going round in a circle.

use crate::engine::Engine;
use crate::model::{GangId, IndexSet};

impl Engine {
    /// A gang doesn't take its place back from one that took it, directly or not, until one of their queues has gained
    /// or lost a gang. Whatever the policies say, evictions therefore stop when nothing new happens.
    pub(super) fn takers_of(&self, gang: GangId) -> IndexSet<GangId> {
        let (mut takers, mut next) = (IndexSet::from_iter([gang]), 0);
        while let Some(&victim) = takers.get_index(next) {
            let grudges = self.tenants.get(victim).into_iter().flat_map(|tenant| &tenant.grudges);
            takers.extend(grudges.filter(|(by, at)| self.turnover(victim, *by) == Some(*at)).map(|(by, _)| by));
            next += 1;
        }
        takers
    }

    fn turnover(&self, victim: GangId, by: GangId) -> Option<u64> {
        let of = |gang| Some(self.quotas[self.tenants.get(gang)?.queue?].turnover);
        Some(of(victim)? + of(by)?)
    }

    pub(super) fn bear_grudge(&mut self, victim: GangId, by: GangId) {
        let mut grudges = std::mem::take(&mut self.tenants.all[victim].grudges);
        grudges.retain(|&(other, at)| other != by && self.turnover(victim, other) == Some(at));
        grudges.extend(self.turnover(victim, by).map(|at| (by, at)));
        self.tenants.all[victim].grudges = grudges;
    }
}
