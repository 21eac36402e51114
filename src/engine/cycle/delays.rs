//! What puts a preemption off: its victims' minimum runtime, room that is likely to come by itself, or room that
//! is still being handed out.

use std::sync::Arc;
use std::time::Duration;

use super::Proposal;
use super::among_holds::HoldsAroundGang;
use super::backfill::BackfillAdmission;
use super::evaluate::Evaluation;
use super::warnings::needs_notice;
use crate::engine::preemption::{EvictionUnit, PreemptionReason, VictimSet, is_worth_waiting, rival_for_room};
use crate::engine::queue::{
    Attempt, OPEN, Postponement, QueueSignal, RequeueCondition, RequeueSignal, VictimFilter, at_time,
};
use crate::engine::state::{Owner, QueueId, State};
use crate::engine::{Effort, Engine};
use crate::model::{Certainty, GangId, PreemptionDelays, Time, Urgency};

const SETTLE: Duration = Duration::from_secs(1);
/// With more equivalence classes in line, a start that evicts nobody doesn't look through them for a rival.
const MAX_CLASSES_ASKED: usize = 256;
/// So many further sets of victims are tried where a rival would take the room of the best.
const OTHER_VICTIM_SETS: usize = 3;

pub(super) enum TurnOutcome {
    Start(Proposal),
    Backfill(BackfillAdmission),
    Wait(Vec<RequeueCondition>),
    /// Its equivalence class has changed.
    Requeue,
}

pub(super) fn units_of(proposal: &Proposal) -> &[EvictionUnit] {
    proposal.victims.as_ref().map_or(&[], |victims| &victims.units)
}

fn evicts_running_work(state: &State, proposal: &Proposal) -> bool {
    units_of(proposal).iter().any(|unit| unit.started(state).is_some())
}

impl Engine {
    /// For a copy in which everything happens at once.
    pub(in crate::engine) fn drop_delays(&mut self) {
        self.state.set_delays(PreemptionDelays::default());
        self.scale_ups.set_limit(None);
        for admitted in self.state.admitted.all.values_mut() {
            admitted.was_hero = false;
        }
        let postponed = self.pending.classes.values_mut().filter_map(|class| class.postponed.take().and(class.first()));
        for gang in postponed.chain(self.warnings.keys().copied()).collect::<Vec<_>>() {
            self.pending.requeue(&mut self.state, gang);
        }
    }

    /// What becomes of the gang in its turn.
    pub(super) fn weigh(&mut self, attempt: &Attempt, effort: &mut Effort) -> TurnOutcome {
        let gang = attempt.gang;
        if let Some(until) = self.returning.victim_due_back(&self.state, &self.pending, gang) {
            return self.settle(attempt, until);
        }
        let holds = HoldsAroundGang::around(&self.state, &self.pending, attempt);
        let postponement = self.pending.postponement_of(&self.state, gang);
        let patient_until =
            postponement.filter(|(cause, _)| matches!(cause, Postponement::Patience(_))).map(|(_, until)| until);
        let is_due = self.pending.classes[attempt.class].patient_until.is_some_and(|until| until <= self.state.now);
        // A gang whose patience has just run out keeps its turn. Any other takes the place that it has now.
        if self.pending.set_patient_until(attempt.class, patient_until) && !is_due {
            return TurnOutcome::Wait(vec![OPEN]);
        }
        if let Some(until) = patient_until {
            return match self.propose(&attempt.without_preemption(), &holds, effort) {
                Ok(proposal) if self.is_premature(gang, &proposal) => TurnOutcome::Wait(vec![at_time(until)]),
                Ok(proposal) => TurnOutcome::Start(proposal),
                Err(conditions) => TurnOutcome::Wait([conditions, vec![at_time(until)]].concat()),
            };
        }
        let settled_at = match self.pending.classes[attempt.class].postponed {
            Some((Postponement::Settling(until), _)) => until,
            _ => self.state.now + SETTLE,
        };
        self.postpone(attempt, None);
        if let Some(verdict) = self.follow_warning(attempt, &holds, effort) {
            return verdict;
        }
        let evaluation = self.propose_after_min_runtime(attempt, &holds, effort);
        let evaluation = evaluation.and_then(|proposal| self.unless_in_vain(attempt, &holds, proposal, effort));
        let since = &mut self.pending.classes[attempt.class].may_preempt_since;
        *since = evaluation.is_ok().then(|| since.unwrap_or(self.state.now));
        let proposal = match evaluation {
            Ok(proposal) => proposal,
            Err(_) if self.drop_warning(gang) => return TurnOutcome::Requeue,
            Err(conditions) => return TurnOutcome::Wait(conditions),
        };
        if self.is_premature(gang, &proposal) {
            return TurnOutcome::Wait(vec![self.pending.after_rise(&self.state, RequeueSignal::Releases, 1)]);
        }
        if proposal.victims.is_none() {
            let gives_way = settled_at > self.state.now && self.would_be_evicted_at_once(attempt, &holds, &proposal);
            return if gives_way { self.settle(attempt, settled_at) } else { TurnOutcome::Start(proposal) };
        }
        if !units_of(&proposal).is_empty() {
            if let Some(admission) = self.backfill_instead(gang, effort) {
                return TurnOutcome::Backfill(admission);
            }
            if self.becomes_patient(attempt, &proposal) {
                return TurnOutcome::Wait(vec![OPEN]);
            }
            if let Some(until) = self.unsettled_until(attempt, &proposal) {
                return self.settle(attempt, until);
            }
        }
        let is_guess = self.pending.request_of(gang).is_some_and(|request| request.certainty == Certainty::Guess);
        let needs_notice = needs_notice(&self.state, &proposal);
        match (is_guess, proposal.counts_on_others) {
            // Nobody is warned on a guess.
            (true, true) => TurnOutcome::Wait(vec![self.pending.after_rise(&self.state, RequeueSignal::Releases, 1)]),
            (false, counts_on_others) if counts_on_others || needs_notice => self.warn(attempt, &proposal),
            _ => TurnOutcome::Start(proposal),
        }
    }

    fn is_premature(&self, gang: GangId, proposal: &Proposal) -> bool {
        self.state.reservations.has_scale_up(gang)
            && self.scale_ups.is_premature(&self.state, gang, &proposal.nodes(), proposal.count())
    }

    fn settle(&mut self, attempt: &Attempt, until: Time) -> TurnOutcome {
        self.postpone(attempt, Some(Postponement::Settling(until)));
        let changes = QueueSignal::Changes.of(self.state.quotas[attempt.key.queue].root);
        TurnOutcome::Wait(vec![at_time(until), self.pending.after_rise(&self.state, changes, 1)])
    }

    /// A borrower's turn can come before that of a gang which may reclaim its room, as when that has let an earlier
    /// gang of its queue go first.
    fn would_be_evicted_at_once(&mut self, attempt: &Attempt, holds: &HoldsAroundGang, proposal: &Proposal) -> bool {
        let is_borrower = self.pending.classes[attempt.class].queue_rank.height > 0;
        if !is_borrower || !attempt.key.is_initial_admission || self.pending.classes.len() > MAX_CLASSES_ASKED {
            return false;
        }
        self.rival_for(attempt, holds, proposal).is_some()
    }

    fn rival_for(&mut self, attempt: &Attempt, holds: &HoldsAroundGang, proposal: &Proposal) -> Option<QueueId> {
        let takes = (&proposal.assignment.total, &proposal.rooms(&self.state));
        let leaving = proposal.victims.as_ref().map(VictimSet::allocations).unwrap_or_default();
        let mut tx = self.state.begin_for(attempt.gang);
        rival_for_room(tx.open(&holds.bypassable), &self.pending, attempt, takes, &leaving)
    }

    fn postpone(&mut self, attempt: &Attempt, cause: Option<Postponement>) {
        let postponed = cause.map(|cause| (cause, attempt.rank.priority.0));
        let old = std::mem::replace(&mut self.pending.classes[attempt.class].postponed, postponed);
        self.state.revision += u64::from(old != postponed);
    }

    /// One eviction must not set off the next in the same moment, while the room that it frees is still being handed
    /// out. So a victim doesn't preempt at once, and a gang that was waiting doesn't evict one that has just started.
    fn unsettled_until(&self, attempt: &Attempt, proposal: &Proposal) -> Option<Time> {
        let starts = units_of(proposal).iter().filter_map(|unit| unit.started(&self.state));
        let last_start = starts.filter(|started| attempt.rank.created < *started).max();
        let evicted = self.state.admitted.get(attempt.gang).and_then(|admitted| admitted.preempted_at);
        let evicted = evicted.filter(|_| !attempt.is_nominated && evicts_running_work(&self.state, proposal));
        let until = last_start.max(evicted)? + SETTLE;
        (until > self.state.now).then_some(until)
    }

    /// A gang that has waited long enough to have room held, or that runs in part, has no patience.
    fn becomes_patient(&mut self, attempt: &Attempt, proposal: &Proposal) -> bool {
        let may_wait = attempt.key.urgency == Urgency::Normal && !self.state.reservations.gathers_for(attempt.gang);
        let victims = proposal.victims.as_ref().filter(|_| may_wait && !self.state.delays.patience.is_zero());
        let is_worth_it =
            victims.is_some_and(|victims| is_worth_waiting(&mut self.state, attempt, &proposal.assignment, victims));
        self.postpone(attempt, is_worth_it.then_some(Postponement::Patience(self.state.now.max(attempt.rank.created))));
        let is_patient = self.pending.postponement_of(&self.state, attempt.gang).is_some();
        if !is_patient {
            self.postpone(attempt, None);
        }
        is_patient
    }

    fn propose_after_min_runtime(
        &mut self,
        attempt: &Attempt,
        holds: &HoldsAroundGang,
        effort: &mut Effort,
    ) -> Evaluation {
        let proposal = self.propose_in_victims_place(attempt, holds, effort)?;
        let (now, min_runtime) = (self.state.now, self.state.delays.min_runtime);
        if min_runtime.is_zero() {
            return Ok(proposal);
        }
        let victim_filter = VictimFilter { started_by: Some(now - min_runtime), ..VictimFilter::default() };
        let young = units_of(&proposal).iter().filter(|unit| !unit.passes(&self.state, &victim_filter));
        let Some(youngest) = young.filter_map(|unit| unit.started(&self.state)).max() else { return Ok(proposal) };
        let evaluation = self.propose_in_victims_place(&Attempt { victim_filter, ..attempt.clone() }, holds, effort);
        evaluation.map_err(|mut conditions| {
            self.postpone(attempt, Some(Postponement::MinRuntime(youngest + min_runtime)));
            // Other victims may come of age sooner.
            let gangs = self.state.admitted.preemptible(self.state.quotas[attempt.key.queue].root);
            let ages = gangs.flat_map(|(_, gang)| self.state.allocations_of(gang)).map(|pod| pod.since + min_runtime);
            conditions.push(at_time(ages.filter(|at| *at > now).fold(youngest + min_runtime, Ord::min)));
            conditions
        })
    }

    /// Nobody is evicted for room that a waiting gang would take from the preemptor at once.
    fn unless_in_vain(
        &mut self,
        attempt: &Attempt,
        holds: &HoldsAroundGang,
        proposal: Proposal,
        effort: &mut Effort,
    ) -> Evaluation {
        if attempt.key.urgency != Urgency::Normal || !evicts_running_work(&self.state, &proposal) {
            return Ok(proposal);
        }
        let Some(theirs) = self.rival_for(attempt, holds, &proposal) else { return Ok(proposal) };
        self.propose(&attempt.without_preemption(), holds, effort).or_else(|mut conditions| {
            let changes = [attempt.key.queue, theirs].map(|queue| QueueSignal::Changes.of(queue));
            conditions.extend(changes.map(|signal| self.pending.after_rise(&self.state, signal, 1)));
            self.propose_out_of_rivals_reach(attempt, holds, proposal, effort).ok_or(conditions)
        })
    }

    /// Other victims may leave room that no rival fits in.
    fn propose_out_of_rivals_reach(
        &mut self,
        attempt: &Attempt,
        holds: &HoldsAroundGang,
        mut proposal: Proposal,
        effort: &mut Effort,
    ) -> Option<Proposal> {
        let (mut attempt, min_runtime) = (attempt.clone(), self.state.delays.min_runtime);
        attempt.victim_filter.started_by = (!min_runtime.is_zero()).then(|| self.state.now - min_runtime);
        for _ in 0..OTHER_VICTIM_SETS {
            Arc::make_mut(&mut attempt.victim_filter.spared).extend(proposal.victims.as_ref()?.evicted());
            proposal = self.propose_in_victims_place(&attempt, holds, effort).ok()?;
            if self.rival_for(&attempt, holds, &proposal).is_none() {
                return Some(proposal);
            }
        }
        None
    }

    /// A victim that goes before a starving gang would move into its room at once. The preemptor may as well have that.
    pub(super) fn propose_in_victims_place(
        &mut self,
        attempt: &Attempt,
        holds: &HoldsAroundGang,
        effort: &mut Effort,
    ) -> Evaluation {
        let proposal = self.propose(attempt, holds, effort)?;
        if proposal.victims.is_none() {
            return Ok(proposal);
        }
        let outranks = |owner: &Owner| {
            let Owner::Starving(starving) = owner else { return false };
            let Some(theirs) = self.pending.request_of(*starving) else { return false };
            let foreign = units_of(&proposal).iter().filter(|unit| unit.class.reason != PreemptionReason::Backfill);
            foreign.filter_map(|unit| self.state.terms_of(unit.gang)).any(|victim| {
                victim.priority > theirs.rank.priority.0
                    || (&victim.queue, victim.priority) == (&theirs.queue, theirs.rank.priority.0)
                        && victim.queued < (theirs.rank.created, theirs.rank.arrival)
            })
        };
        let wider = holds.passing(outranks);
        if wider.in_the_way.len() == holds.in_the_way.len() {
            return Ok(proposal);
        }
        Ok(self.propose(attempt, &wider, effort).unwrap_or(proposal))
    }
}
