//! A gang's way from waiting to whole.

use std::collections::BTreeSet;

use super::admission::Expectation;
use super::backfill::Backfill;
use super::binds::Binds;
use super::deadline::Patience;
use super::errands::Subject;
use super::feedback::Wait;
use super::oversized::most_worth_planning;
use super::phase::{GangEvent, GangPhase, PhaseTracker};
use super::rejections::Rejections;
use super::tenure::Tenure;
use super::{Alarm, Scheduler};
use crate::api::Kind;
use crate::cache::{Stage, Standing};
use crate::model::{Basis, GangId, Minimum, Name, PodId, Reason, Time, Urgency};

/// All that the scheduler knows of a gang beyond its objects. After a restart, `take_up` makes it anew.
#[derive(Default)]
pub struct Lifecycle {
    /// What the engine was last told, to tell it only of changes.
    submitted: Option<Submission>,
    pub phase: PhaseTracker,
    pub binds: Binds,
    pub patience: Patience,

    /// Why it was rolled back, until it asks for room again.
    pub failure: Option<Reason>,
    priority: Option<i32>,
    pub rollbacks: u32,
    pub backoff_until: Option<Time>,
    /// Until then it preempts nobody. A gang that keeps failing to start would evict the same victims again and again.
    pub banned_until: Option<Time>,
    /// Until then it is no victim, since it can't be evicted.
    pub protected_until: Option<Time>,
    /// Why it, or a later stage of it, can never start. It holds for this revision of the gang.
    pub oversized: Option<Box<(u64, Reason)>>,
    /// The nodes that are being cleared for its pods.
    pub nominations: Vec<(PodId, Name)>,
    /// If only these elastic members failed to bind, the backoff is theirs alone.
    pub resting: BTreeSet<PodId>,
    pub rejections: Rejections,
    pub expectation: Expectation,
    pub tenure: Tenure,
    /// Members that have failed or been deleted since one last succeeded.
    pub lost_pods: u32,
    pub backfill: Backfill,
    pub wait: Wait,
    /// Whether Tutti has asked for the Job to be suspended so that it can be planned.
    pub was_held_back: bool,
    /// Whether its last admission ran out without a pod, so that its template is only a guess.
    pub made_no_pods: bool,
}

impl Lifecycle {
    /// Whether it is in line for pods that don't exist yet.
    pub fn is_planning(&self) -> bool {
        self.submitted.as_ref().is_some_and(|submission| submission.planned)
    }

    pub fn is_in_line(&self) -> bool {
        self.submitted.is_some()
    }

    pub fn is_submitted_at(&self, revision: u64) -> bool {
        self.submitted.as_ref().is_some_and(|last| last.revision == revision)
    }

    pub fn may_preempt(&self) -> bool {
        self.banned_until.is_none()
    }

    /// The engine no longer has it in line.
    pub fn left_line(&mut self) {
        self.submitted = None;
    }

    pub fn is_evicting(&self) -> bool {
        self.phase.get() == GangPhase::Evicting
    }

    pub fn end_run(&mut self, now: Time) {
        self.phase.apply(GangEvent::EvictionBegan, now);
        self.submitted = None;
        self.expectation = Expectation::None;
        self.binds.sent = false;
        self.tenure.end_run();
        self.backfill.end_run();
    }
}

/// What a gang's demand was made from. While that stays the same, so does the demand.
#[derive(PartialEq)]
struct Submission {
    revision: u64,
    missing: Minimum,
    urgency: Urgency,
    holds: usize,
    resting: usize,
    planned: bool,
    /// How many pods its ResourceQuotas allow, if it is planned.
    allowed: u32,
    may_preempt: bool,
    /// For a gang with parts, which must stay near the members that have seats.
    seated: Option<u32>,
}

impl Scheduler {
    /// Says whether there was any gang to review.
    pub(super) fn review_touched(&mut self) -> bool {
        let mut any = false;
        loop {
            self.catch_up();
            let touched = self.cache.take_touched();
            if touched.is_empty() {
                return any;
            }
            any = true;
            touched.iter().for_each(|&gang| self.charge_if_new(gang));
            for gang in touched {
                self.review(gang);
                self.track_wait(gang);
            }
        }
    }

    /// Works out what follows from many objects at once, which a review relies on.
    pub(super) fn catch_up(&mut self) {
        loop {
            self.cache.catch_up();
            self.pass_on_changes();
            self.resource_quotas.catch_up(&mut self.cache);
            if !std::mem::take(&mut self.heroes.are_outdated) {
                return;
            }
            self.follow_policies();
        }
    }

    /// After a restart, all that runs must be charged before anything is held.
    pub(super) fn charge_if_new(&mut self, gang: GangId) {
        if !self.lives.contains_key(gang) && self.engine.has_seats(gang) {
            self.update_tenancy(gang);
        }
    }

    /// Ends what has run out of time, sets the gang's next alarm, and puts it in line or takes it out.
    pub(super) fn review(&mut self, id: GangId) {
        self.output.changed.push(id);
        if self.cache.forget_if_empty(id) {
            return self.forget(id);
        }
        if !self.lives.contains_key(id) {
            self.take_up(id);
        }
        self.cache.end_run_if_over(id);
        self.cache.learn_tolerations(id);
        self.cache.set_admitted_to(id, self.engine.queue_of(id));
        self.suspend_if_flexible(id);
        if self.heroes.has_doubts && self.has_decided {
            self.sweep_notices_of(id);
        }
        let Some(gang) = self.cache.gang(id) else { return };
        let standing = self.cache.standing(gang);
        let eligible = self.cache.is_eligible(gang, &standing) && !self.is_being_suspended(id);
        let is_binding = gang.tally[Stage::Binding] > 0;
        let keeps_being_rejected = self.review_rejections(id, &standing);
        let life = &self.lives[id];
        let is_seated = standing.missing.is_met() || self.desk.is_mending(id);
        if is_binding && !life.binds.sent && !(eligible && is_seated) {
            return self.withdraw_binds(id, None);
        }
        let claim_failed = self.track_claims(id);
        self.track_binds(id, &standing);
        let deadline = self.deadline(id, &standing);
        let has_failed = claim_failed || self.desk.take_failure(id) || keeps_being_rejected;
        if has_failed || deadline.is_some_and(|deadline| deadline <= self.now) {
            return self.give_up(id, &standing, eligible);
        }
        let ends = [
            self.check_expectation(id, &standing),
            self.check_resource_quotas(id, &standing),
            self.suspend_if_deadline_runs(id),
            self.check_tenure(id, &standing),
            self.check_backfill(id),
            self.check_muster(id),
        ];
        if ends.contains(&Some(self.now)) {
            return self.cache.touch(id);
        }
        let life = &mut self.lives[id];
        life.banned_until.take_if(|until| *until <= self.now || life.rollbacks == 0);
        life.protected_until.take_if(|until| *until <= self.now);
        if !self.engine.awaits_victims(id) {
            life.nominations = Vec::new();
        }
        self.update_tenancy(id);
        let life = &mut self.lives[id];
        if life.backoff_until.take_if(|until| *until <= self.now).is_some() {
            life.resting.clear();
        }
        let waits = [deadline, life.backoff_until, life.banned_until, life.protected_until];
        self.timers.set(Alarm::Review(id), ends.into_iter().chain(waits).flatten().min());
        self.advance_evictions(id, &standing);
        self.ask_for_room(id, standing, eligible && self.is_heard(id));
        self.resume_jobs(id);
    }

    /// Tells the engine the terms on which the gang has its room.
    fn update_tenancy(&mut self, id: GangId) {
        if self.engine.has_seats(id) {
            self.cache.keep_priority(id);
        }
        self.cache.set_admitted_to(id, self.engine.queue_of(id));
        let Some(gang) = self.cache.gang(id) else { return };
        let standing = self.cache.standing(gang);
        let phase = self.lives.get(id).map(|life| life.phase.get()).unwrap_or_default();
        let awaits_members = standing.awaited > 0 || phase == GangPhase::Binding || phase.has_lost_members();
        let keeps_room = awaits_members && gang.tally[Stage::Bound] > 0;
        let mut tenancy = self.cache.tenancy(gang, &standing, keeps_room);
        tenancy.filler = self.lives.get(id).map_or(tenancy.filler, |life| life.backfill.terms(tenancy.filler));
        if let Some(life) = self.lives.get_mut(id) {
            // Between two pods, a Job has none that could tell its priority.
            let known = life
                .priority
                .filter(|_| gang.members.is_empty() && gang.key.kind == Kind::Job && !self.cache.is_planned(gang));
            tenancy.priority = *life.priority.insert(known.unwrap_or(tenancy.priority));
            if life.protected_until.is_some() {
                tenancy.protected = true;
                tenancy.immune = true;
            }
        }
        self.engine.set_tenancy(id, tenancy);
        self.cache.set_admitted_to(id, self.engine.queue_of(id));
    }

    fn forget(&mut self, id: GangId) {
        self.engine.forget(id);
        self.drop_claims(id);
        self.desk.forget(id);
        self.resource_quotas.forget(id);
        self.idle.set(id, false);
        self.oversized.set(id, false);
        self.end_clearance(id);
        self.finish(&Subject::Gang(id));
        self.timers.set(Alarm::Review(id), None);
        if let Some(life) = self.lives.remove(id) {
            self.errands.ready_gangs.remove(&(life.binds.ticket, id));
        }
    }

    fn ask_for_room(&mut self, id: GangId, standing: Standing, eligible: bool) {
        let planned = self.is_due_for_planning(id, &standing);
        let is_oversized = self.check_size(id, planned || eligible && !standing.whole, planned);
        self.oversized.set(id, is_oversized);
        let (Some(gang), life) = (self.cache.gang(id), &mut self.lives[id]) else { return };
        life.made_no_pods &= gang.unbound() == 0;
        // Under `managedResources`, kube-scheduler binds some members by itself, and that is no reason to jump the queue.
        let runs_without_tutti =
            !self.config.is_extender && gang.tally[Stage::Bound] > 0 && gang.latest_attempt().is_none();
        let is_partial = life.phase.get() == GangPhase::Binding || life.phase.get().has_lost_members();
        let repair = !standing.missing.is_met() && (is_partial || runs_without_tutti || self.desk.is_mending(id))
            || life.expectation != Expectation::None;
        let resting = if standing.missing.is_met() { life.resting.len() } else { 0 };
        let backs_off = life.backoff_until.is_some() && !repair && resting == 0;
        if !(planned || eligible && gang.tally[Stage::Waiting] > 0) || life.is_evicting() || backs_off || is_oversized {
            life.failure.take_if(|_| life.backoff_until.is_none() && standing.whole);
            life.submitted = None;
            return self.engine.withdraw(id);
        }
        life.failure.take_if(|_| resting == 0);
        let urgency = if repair { Urgency::Repair } else { Urgency::Normal };
        let submission = Submission {
            revision: gang.revision,
            missing: if planned { Minimum::of(self.cache.pods_due(gang)) } else { standing.missing },
            urgency,
            resting,
            planned,
            allowed: if planned { self.resource_quotas.allowed(id) } else { 0 },
            may_preempt: life.may_preempt(),
            holds: self.engine.holds(id),
            seated: gang.has_parts().then(|| gang.tally.sum(&[Stage::Binding, Stage::Bound])),
        };
        if life.submitted.as_ref() != Some(&submission) {
            let most = most_worth_planning(&self.cache, &mut self.engine, id, submission.allowed);
            let mut demand = match planned {
                true => {
                    self.cache.planned_demand(gang, most, urgency, |pod| self.engine.node_of(pod)).and_then(Result::ok)
                }
                false => {
                    self.cache.demand(gang, submission.missing.clone(), urgency, |pod| self.engine.node_of(pod)).ok()
                }
            };
            if let Some(demand) = demand.as_mut() {
                demand.filler = life.backfill.terms(demand.filler);
                demand.members.retain(|member| resting == 0 || !life.resting.contains(&member.pod));
                demand.preempts &= submission.may_preempt;
                if planned && life.made_no_pods {
                    demand.basis = Basis::Guess;
                }
                // A hero's plan gives notice long before it has room, so it needs its real pods from the start.
                if demand.basis == Basis::Guess && demand.calling.hero().is_some() && self.cache.is_planned(gang) {
                    return self.resume_to_confirm(id, u32::MAX);
                }
                self.desk.advise(id, demand);
                life.rejections.avoid(self.now, demand);
            }
            match demand.filter(|demand| !demand.members.is_empty()) {
                Some(demand) => self.engine.submit(id, demand),
                None => self.engine.withdraw(id),
            }
            life.submitted = Some(submission);
        }
    }
}
