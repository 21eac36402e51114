//! The scheduling cycle: next gang, proposal, commit.
//!
//! - `evaluate` makes a proposal of flavors, quota, nodes and victims, and `elastic` adds members above the minimum.
//! - `commit` carries a proposal out.
//! - `backfill` is for when no gang can start in its turn, and `unmanaged` for an extender's gang, at the cost of
//!   kube-scheduler's other pods.

mod backfill;
mod commit;
mod elastic;
mod evaluate;
mod unmanaged;

pub use evaluate::{Proposal, evaluate, run_solver, solve, solve_without};

use self::evaluate::Evaluation;
use super::queue::{
    Attempt, QueueSignal, RequeueCondition, RequeueSignal, attempt_of, bypassable_reservations, is_starving,
};
use super::state::Owner;
use super::{Decision, Effort, Engine};
use crate::model::GangId;

/// What giving a gang its turn is taken to cost, in the solver's steps.
const STEPS_PER_TURN: u64 = 300;

impl Engine {
    /// Serves the first gang in line that can start, with or without victims. If it gives nothing and the effort is
    /// not spent, no gang can.
    pub fn decide(&mut self, effort: &mut Effort) -> Option<Decision> {
        while !effort.is_spent() {
            let Some(gang) = self.next_in_line(effort) else { return self.backfill(effort) };
            effort.spend(STEPS_PER_TURN);
            self.pending.refresh_pod_sets(&mut self.state, gang);
            if !self.pending.is_first_of_class(gang) {
                continue;
            }
            let attempt = attempt_of(&self.state, &self.pending, gang)?;
            if attempt.key.hero_role.hero().is_some() {
                // Its policy plans for it.
                self.pending.send(attempt.class, []);
                continue;
            }
            let bypassable = bypassable_reservations(&self.state, &self.pending, gang);
            match self.propose(&attempt, &bypassable, effort) {
                Ok(proposal) => return self.commit_proposal(gang, proposal, false),
                Err(conditions) => self.refuse(&attempt, !bypassable.is_empty(), conditions),
            }
        }
        None
    }

    /// The first gang that is worth a trial. Room that has just come free is reserved before anybody is woken for it.
    fn next_in_line(&mut self, effort: &mut Effort) -> Option<GangId> {
        self.state.cluster.update_index();
        self.pending.wake_for_quota(&mut self.state);
        self.starvation.update_starving(&mut self.state, &mut self.pending, effort);
        self.pending.wake_for_room(&mut self.state);
        self.pending.wake_for_quota(&mut self.state);
        self.pending.next(&self.state)
    }

    /// A gang leaves others' reservations alone if it can.
    fn propose(&mut self, attempt: &Attempt, bypassable: &[Owner], effort: &mut Effort) -> Evaluation {
        let gang = attempt.gang;
        // The first member above the minimum to be placed would give up the nomination for the rest.
        if attempt.rank.elastic && self.state.awaited_by(gang).next().is_some() {
            return Err(Vec::new());
        }
        if bypassable.is_empty() {
            return evaluate(&mut self.state.begin_for(gang), &mut self.pending, attempt, effort);
        }
        let without_victims = Attempt { may_preempt: false, ..attempt.clone() };
        if !is_starving(&self.state, &self.pending, gang)
            && let Ok(proposal) = evaluate(&mut self.state.begin_for(gang), &mut self.pending, &without_victims, effort)
        {
            return Ok(proposal);
        }
        let bypassing = Attempt { bypasses_reservations: true, ..attempt.clone() };
        let proposal = evaluate(self.state.begin_for(gang).open(bypassable), &mut self.pending, &bypassing, effort)?;
        for owner in bypassable {
            self.state.reservations.invalidate(owner);
            self.starvation.note_passed(&mut self.state, &mut self.pending, owner, gang);
        }
        Ok(proposal)
    }

    /// Puts the gang's equivalence class to sleep until its prospects improve.
    fn refuse(&mut self, attempt: &Attempt, could_bypass: bool, mut conditions: Vec<RequeueCondition>) {
        let gang = attempt.gang;
        if attempt.is_nominated && self.state.awaited_by(gang).next().is_none() {
            return self.pending.drop_nomination(&mut self.state, gang);
        } else if attempt.is_nominated {
            conditions.push((RequeueSignal::Vacated(gang), 1));
        } else if self.state.holds(gang) > 0 || could_bypass {
            self.widen(attempt, &mut conditions);
        } else {
            conditions.sort_unstable();
            conditions.dedup_by_key(|(signal, _)| *signal);
        }
        self.pending.send(attempt.class, conditions);
    }

    /// Signals were read with reservations open, and so would mislead. Only those that count events don't.
    fn widen(&mut self, attempt: &Attempt, conditions: &mut Vec<RequeueCondition>) {
        use RequeueSignal::{Queue, Releases, Room};

        let root = self.state.quotas[attempt.key.queue].root;
        let of_tree = Owner::Starving(root);
        let holds_only_quota =
            self.state.reservations.get(&of_tree).is_some_and(|reservation| reservation.rooms.is_empty());
        if is_starving(&self.state, &self.pending, attempt.gang)
            && holds_only_quota
            && conditions.iter().any(|(signal, _)| matches!(signal, Room(_)))
        {
            self.state.reservations.invalidate(&of_tree);
        }
        let lacks_room = conditions.iter().any(|(signal, _)| !matches!(signal, Queue(..)));
        conditions.retain(|(signal, _)| matches!(signal, Room(_) | Queue(_, QueueSignal::Candidates(_))));
        if lacks_room || self.state.holds(attempt.gang) > 0 {
            conditions.push(self.pending.after_rise(&self.state, Releases, 1));
        }
        conditions.push(self.pending.after_rise(&self.state, Queue(root, QueueSignal::Changes), 1));
    }
}
