//! What keeps preemption from going round in a circle.

use crate::engine::state::State;
use crate::model::{GangId, IndexSet};

/// A gang doesn't take its place back from one that took it, directly or not, until one of their queues has gained
/// or lost a gang. Whatever the policies say, evictions therefore stop when nothing new happens.
pub fn takers_of(state: &State, gang: GangId) -> IndexSet<GangId> {
    let mut takers = IndexSet::from_iter([gang]);
    let mut next = 0;
    while let Some(&victim) = takers.get_index(next) {
        let preempted_by =
            state.admitted.get(victim).into_iter().flat_map(|admitted_gang| admitted_gang.preempted_by.iter());
        takers.extend(preempted_by.filter(|(by, at)| turnover_of(state, victim, *by) == Some(*at)).map(|(by, _)| by));
        next += 1;
    }
    takers
}

fn turnover_of(state: &State, victim: GangId, by: GangId) -> Option<u64> {
    let of = |gang| Some(state.quotas[state.admitted.get(gang)?.queue?].turnover);
    Some(of(victim)? + of(by)?)
}

pub fn note_preempted_by(state: &mut State, victim: GangId, by: GangId) {
    let mut preempted_by = std::mem::take(&mut state.admitted.all[victim].preempted_by);
    preempted_by.retain(|&(other, at)| other != by && turnover_of(state, victim, other) == Some(at));
    preempted_by.extend(turnover_of(state, victim, by).map(|at| (by, at)));
    state.admitted.all[victim].preempted_by = preempted_by;
}
