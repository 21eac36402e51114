//! A gang that was a hero and runs on. It pays like any other, but nobody preempts it before it has had its notice.

use crate::engine::cycle::evaluate;
use crate::engine::queue::{SchedulingQueue, attempt_of, bypassable_reservations};
use crate::engine::state::State;
use crate::engine::{Effort, Engine};
use crate::model::GangId;

/// A waiting gang that would preempt this one if the notices of all `former` heroes were over. It changes nothing.
pub fn would_be_preempted_by(engine: &mut Engine, victim: GangId, former: &[GangId]) -> Option<GangId> {
    let root = engine.state.quotas[engine.state.admitted.get(victim)?.queue?].root;
    // A starving gang of any tree may evict what was backfilled.
    let is_backfilled = engine.state.reservations.backfilled.contains(&victim);
    let classes =
        engine.pending.classes.values().filter(|class| class.key.preempts && class.key.hero_role.hero().is_none());
    let firsts = classes.filter(|class| class.root == root || is_backfilled).filter_map(|class| class.first());
    let waiting: Vec<GangId> =
        firsts.filter(|&gang| gang != victim && engine.pending.blocker_of(gang).is_none()).collect();

    let preemptible: Vec<GangId> =
        former.iter().copied().filter(|&gang| engine.state.set_awaits_notice(gang, false)).collect();
    let preemptor =
        waiting.into_iter().find(|&gang| would_preempt(&mut engine.state, &mut engine.pending, gang, victim));
    for gang in preemptible {
        engine.state.set_awaits_notice(gang, true);
    }
    preemptor
}

fn would_preempt(state: &mut State, pending: &mut SchedulingQueue, gang: GangId, victim: GangId) -> bool {
    let Some(mut attempt) = attempt_of(state, pending, gang) else { return false };
    let bypassable = bypassable_reservations(state, pending, gang);
    attempt.bypasses_reservations = !bypassable.is_empty();
    let proposal = evaluate(state.begin_for(gang).open(&bypassable), pending, &attempt, &mut Effort::default());
    proposal.is_ok_and(|proposal| proposal.victims.iter().flat_map(|set| &set.units).any(|unit| unit.gang == victim))
}
