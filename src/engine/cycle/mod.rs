//! The scheduling cycle: next gang, proposal, commit.
//!
//! - `evaluate` makes a proposal of flavors, quota, nodes and victims, and `elastic` adds members above the minimum.
//! - `among_holds` does that beside other gangs' reservations. `delays` puts a preemption off, and `warnings` keeps it
//!   while its victims have their notice.
//! - `commit` carries a proposal out, and `returning` keeps its victims' places in line.
//! - `backfill` is for when no gang can start in its turn, and `unmanaged` for an extender's gang, at the cost of
//!   kube-scheduler's other pods.

mod among_holds;
mod backfill;
mod commit;
mod delays;
mod elastic;
mod evaluate;
mod returning;
mod unmanaged;
mod warnings;

pub use backfill::BackfillScan;
pub use evaluate::{Proposal, run_solver, solve, solve_without};
pub use returning::ReturningVictims;
pub use warnings::DeferredPreemption;

use self::delays::TurnOutcome;
use super::queue::{Attempt, QueueSignal, RequeueCondition, RequeueSignal, Turn, attempt_of, bypassable_reservations};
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
            let Some(Turn { gang, on_behalf_of }) = self.next_in_line(effort) else {
                let backfilled = self.backfill(effort);
                if backfilled.is_none() && self.scale_ups.choose_if_due(&mut self.state, &mut self.pending) {
                    continue;
                }
                return backfilled;
            };
            effort.spend(STEPS_PER_TURN);
            self.pending.refresh_pod_sets(&mut self.state, gang);
            if !self.pending.is_first_of_class(gang) {
                continue;
            }
            let attempt = attempt_of(&self.state, &self.pending, gang)?;
            if attempt.key.hero_role.hero().is_some() {
                // Its policy plans for it.
                self.drop_warning(gang);
                self.pending.send(attempt.class, []);
                continue;
            }
            match self.weigh(&attempt, effort) {
                TurnOutcome::Start(_) | TurnOutcome::Backfill(_) if on_behalf_of.is_some() => {
                    let queue_rank = self.pending.classes[attempt.class].queue_rank.clone();
                    if let Some(later) = on_behalf_of.filter(|&later| self.pending.classes.contains_key(later)) {
                        self.pending.set_queue_rank(later, queue_rank);
                    }
                }
                TurnOutcome::Start(proposal) => return self.start(gang, proposal),
                TurnOutcome::Backfill(admission) => return self.commit_backfill(gang, admission),
                TurnOutcome::Wait(conditions) => self.refuse(&attempt, conditions),
                TurnOutcome::Requeue => self.pending.requeue(&mut self.state, gang),
            }
        }
        None
    }

    /// The first gang that is worth a trial. Room that has just come free is reserved before anybody is woken for it.
    fn next_in_line(&mut self, effort: &mut Effort) -> Option<Turn> {
        self.state.cluster.update_index();
        self.pending.follow_usage(&mut self.state);
        self.pending.wake_for_quota(&mut self.state);
        self.scale_ups.keep_up(&mut self.state, &mut self.pending);
        self.starvation.update_starving(&mut self.state, &mut self.pending, effort);
        self.pending.wake_for_room(&mut self.state);
        self.pending.wake_for_quota(&mut self.state);
        self.pending.wake_for_time(&self.state);
        self.pending.next(&self.state)
    }

    fn start(&mut self, gang: GangId, proposal: Proposal) -> Option<Decision> {
        if proposal.passes_holds {
            for owner in bypassable_reservations(&self.state, &self.pending, gang) {
                self.starvation.note_passed(&mut self.state, &mut self.pending, &owner, gang);
            }
        }
        self.commit_proposal(gang, proposal, false)
    }

    /// Puts the gang's equivalence class to sleep until its prospects improve.
    fn refuse(&mut self, attempt: &Attempt, mut conditions: Vec<RequeueCondition>) {
        let gang = attempt.gang;
        if attempt.is_nominated && self.state.awaited_by(gang).next().is_none() {
            return self.pending.drop_nomination(&mut self.state, gang);
        } else if attempt.is_nominated {
            conditions.push((RequeueSignal::Vacated(gang), 1));
        } else if self.state.holds(gang) > 0 || self.state.reservations.gathers_for(gang) {
            self.widen(attempt, &mut conditions);
        }
        conditions.sort_unstable();
        conditions.dedup_by_key(|(signal, _)| *signal);
        self.pending.send(attempt.class, conditions);
    }

    /// Signals were read with the gang's own reservation open, and so would mislead. Only those that count events don't.
    fn widen(&mut self, attempt: &Attempt, conditions: &mut Vec<RequeueCondition>) {
        use RequeueSignal::{Clock, Queue, Releases, Room};

        let own = Owner::Starving(attempt.gang);
        let holds_only_quota =
            self.state.reservations.get(&own).is_some_and(|reservation| reservation.rooms.is_empty());
        if holds_only_quota && conditions.iter().any(|(signal, _)| matches!(signal, Room(_))) {
            self.state.reservations.invalidate(&own);
        }
        let lacks_room = conditions.iter().any(|(signal, _)| !matches!(signal, Clock | Queue(..)));
        conditions.retain(|(signal, _)| matches!(signal, Clock | Room(_) | Queue(_, QueueSignal::Candidates(_))));
        if lacks_room || self.state.holds(attempt.gang) > 0 {
            conditions.push(self.pending.after_rise(&self.state, Releases, 1));
        }
        let root = self.state.quotas[attempt.key.queue].root;
        conditions.push(self.pending.after_rise(&self.state, QueueSignal::Changes.of(root), 1));
    }
}
