//! A gang's life. Whenever something happens to a gang, [`Scheduler::reconcile`] looks at it once.
//!
//! | Job | Modules |
//! |---|---|
//! | Where it stands | `phase` |
//! | Admitting a suspended Job | `admission`, `oversized`, `resumes`, `resource_quotas` |
//! | Binding | `binds`, `volumes` |
//! | A gang that can't get its minimum | `deadline`, `rejections`, `rollback` |
//! | Ending a run | `preemption`, `run_limits`, `backfill`, `resizes`; `evictions` carries that out |

pub mod admission;
pub mod backfill;
pub mod binds;
pub mod deadline;
pub mod evictions;
pub mod oversized;
pub mod phase;
pub mod preemption;
pub mod rejections;
pub mod resizes;
pub mod resource_quotas;
pub mod resumes;
pub mod rollback;
pub mod run_limits;
pub mod volumes;

use std::collections::BTreeSet;

use self::admission::AdmissionState;
use self::backfill::Backfill;
use self::binds::Binds;
use self::deadline::GangTimeout;
use self::oversized::most_worth_planning;
use self::phase::{GangPhase, PhaseEvent, PhaseTracker};
use self::rejections::Rejections;
use self::run_limits::RunLimits;
use super::feedback::Wait;
use super::writes::WriteTarget;
use super::{Alarm, Scheduler};
use crate::api::Kind;
use crate::cache::{Readiness, Stage};
use crate::model::{Basis, GangId, Minimum, Name, PodId, Reason, Time, Urgency};

/// All that the scheduler knows of a gang beyond its objects. After a restart, `recover` makes it anew.
#[derive(Default)]
pub struct Lifecycle {
    /// What the engine was last told, to tell it only of changes.
    submitted: Option<Submission>,
    pub phase: PhaseTracker,
    pub binds: Binds,
    pub timeout: GangTimeout,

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
    pub admission: AdmissionState,
    pub run_limits: RunLimits,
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
    fn new(phase: PhaseTracker) -> Lifecycle {
        Lifecycle { phase, ..Lifecycle::default() }
    }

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
        self.phase.apply(PhaseEvent::EvictionBegan, now);
        self.submitted = None;
        self.admission = AdmissionState::None;
        self.binds.sent = false;
        self.run_limits.end_run();
        self.backfill.end_run();
    }
}

/// What a gang's request was made from. While that stays the same, so does the request.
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
    /// For a gang with parts, which must stay near the members that have allocations.
    allocated: Option<u32>,
}

impl Scheduler {
    /// Says whether there was any gang to reconcile.
    pub(super) fn reconcile_dirty(&mut self) -> bool {
        let mut any = false;
        loop {
            self.catch_up();
            let dirty = self.cache.take_dirty();
            if dirty.is_empty() {
                return any;
            }
            any = true;
            for &gang in dirty.iter() {
                self.charge_if_new(gang);
            }
            for gang in dirty {
                self.reconcile(gang);
                self.track_wait(gang);
            }
        }
    }

    /// Works out what follows from many objects at once, which a reconcile relies on.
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
        if !self.lifecycles.contains_key(gang) && self.engine.has_allocations(gang) {
            self.update_admission_terms(gang);
        }
    }

    /// Ends what has run out of time, sets the gang's next alarm, and puts it in line or takes it out.
    pub(super) fn reconcile(&mut self, id: GangId) {
        self.output.changed.push(id);
        if self.cache.forget_if_empty(id) {
            return self.forget(id);
        }
        if !self.lifecycles.contains_key(id) {
            self.recover(id);
        }
        self.cache.end_run_if_over(id);
        self.cache.learn_tolerations(id);
        self.cache.set_admitted_to(id, self.engine.queue_of(id));
        self.suspend_if_flexible(id);
        if self.heroes.has_doubts && self.has_decided {
            self.sweep_notices_of(id);
        }
        let Some(gang) = self.cache.gang(id) else { return };
        let readiness = self.cache.readiness(gang);
        let eligible = self.cache.is_eligible(gang, &readiness) && !self.is_being_suspended(id);
        let is_binding = gang.tally[Stage::Binding] > 0;
        let keeps_being_rejected = self.check_rejections(id, &readiness);
        let lifecycle = &self.lifecycles[id];
        let is_allocated = readiness.missing.is_met() || self.extender.is_moving_allocation(id);
        if is_binding && !lifecycle.binds.sent && !(eligible && is_allocated) {
            return self.withdraw_binds(id, None);
        }
        let claim_failed = self.track_claims(id);
        self.track_binds(id, &readiness);
        let deadline = self.deadline(id, &readiness);
        let has_failed = claim_failed || self.extender.take_failure(id) || keeps_being_rejected;
        if has_failed || deadline.is_some_and(|deadline| deadline <= self.now) {
            return self.give_up(id, &readiness, eligible);
        }
        let ends = [
            self.check_admission(id, &readiness),
            self.check_resource_quotas(id, &readiness),
            self.suspend_if_deadline_runs(id),
            self.check_run_limits(id, &readiness),
            self.check_backfill(id),
            self.check_permit_wait(id),
        ];
        if ends.contains(&Some(self.now)) {
            return self.cache.mark_dirty(id);
        }
        let lifecycle = &mut self.lifecycles[id];
        lifecycle.banned_until.take_if(|until| *until <= self.now || lifecycle.rollbacks == 0);
        lifecycle.protected_until.take_if(|until| *until <= self.now);
        if !self.engine.awaits_victims(id) {
            lifecycle.nominations = Vec::new();
        }
        self.update_admission_terms(id);
        let lifecycle = &mut self.lifecycles[id];
        if lifecycle.backoff_until.take_if(|until| *until <= self.now).is_some() {
            lifecycle.resting.clear();
        }
        let waits = [deadline, lifecycle.backoff_until, lifecycle.banned_until, lifecycle.protected_until];
        self.timers.set(Alarm::Reconcile(id), ends.into_iter().chain(waits).flatten().min());
        self.advance_evictions(id);
        self.ask_for_room(id, readiness, eligible && self.is_heard(id));
        self.resume_jobs(id);
    }

    /// Tells the engine the terms on which the gang has its room.
    fn update_admission_terms(&mut self, id: GangId) {
        if self.engine.has_allocations(id) {
            self.cache.keep_priority(id);
        }
        self.cache.set_admitted_to(id, self.engine.queue_of(id));
        let Some(gang) = self.cache.gang(id) else { return };
        let readiness = self.cache.readiness(gang);
        let phase = self.lifecycles.get(id).map(|lifecycle| lifecycle.phase.get()).unwrap_or_default();
        let awaits_members = readiness.awaited > 0 || phase == GangPhase::Binding || phase.has_lost_members();
        let keeps_room = awaits_members && gang.tally[Stage::Bound] > 0;
        let mut admission_terms = self.cache.admission_terms(gang, &readiness, keeps_room);
        admission_terms.backfill = self
            .lifecycles
            .get(id)
            .map_or(admission_terms.backfill, |lifecycle| lifecycle.backfill.terms(admission_terms.backfill));
        if let Some(lifecycle) = self.lifecycles.get_mut(id) {
            // Between two pods, a Job has none that could tell its priority.
            let known = lifecycle
                .priority
                .filter(|_| gang.members.is_empty() && gang.key.kind == Kind::Job && !self.cache.is_planned(gang));
            admission_terms.priority = *lifecycle.priority.insert(known.unwrap_or(admission_terms.priority));
            if lifecycle.protected_until.is_some() {
                admission_terms.protected = true;
                admission_terms.immune = true;
            }
        }
        self.engine.set_admission_terms(id, admission_terms);
        self.cache.set_admitted_to(id, self.engine.queue_of(id));
    }

    fn forget(&mut self, id: GangId) {
        self.engine.forget(id);
        self.drop_claims(id);
        self.extender.forget(id);
        self.resource_quotas.forget(id);
        self.idle.set(id, false);
        self.oversized.set(id, false);
        self.end_clearance(id);
        self.finish(&WriteTarget::Gang(id));
        self.timers.set(Alarm::Reconcile(id), None);
        if let Some(lifecycle) = self.lifecycles.remove(id) {
            self.writes.ready_gangs.remove(&(lifecycle.binds.ticket, id));
        }
    }

    fn ask_for_room(&mut self, id: GangId, readiness: Readiness, eligible: bool) {
        let planned = self.is_due_for_planning(id, &readiness);
        let is_oversized = self.check_size(id, planned || eligible && !readiness.has_min_members, planned);
        self.oversized.set(id, is_oversized);
        let (Some(gang), lifecycle) = (self.cache.gang(id), &mut self.lifecycles[id]) else { return };
        lifecycle.made_no_pods &= gang.unbound() == 0;
        // Under `managedResources`, kube-scheduler binds some members by itself, and that is no reason to jump the
        // queue.
        let runs_without_tutti =
            !self.config.is_extender && gang.tally[Stage::Bound] > 0 && gang.latest_attempt().is_none();
        let is_partial = lifecycle.phase.get() == GangPhase::Binding || lifecycle.phase.get().has_lost_members();
        let repair = !readiness.missing.is_met()
            && (is_partial || runs_without_tutti || self.extender.is_moving_allocation(id))
            || lifecycle.admission != AdmissionState::None;
        let resting = if readiness.missing.is_met() { lifecycle.resting.len() } else { 0 };
        let backs_off = lifecycle.backoff_until.is_some() && !repair && resting == 0;
        if !(planned || eligible && gang.tally[Stage::Waiting] > 0)
            || lifecycle.is_evicting()
            || backs_off
            || is_oversized
        {
            lifecycle.failure.take_if(|_| lifecycle.backoff_until.is_none() && readiness.has_min_members);
            lifecycle.submitted = None;
            return self.engine.withdraw(id);
        }
        lifecycle.failure.take_if(|_| resting == 0);
        let urgency = if repair { Urgency::Repair } else { Urgency::Normal };
        let submission = Submission {
            revision: gang.revision,
            missing: if planned { Minimum::of(self.cache.pods_due(gang)) } else { readiness.missing },
            urgency,
            resting,
            planned,
            allowed: if planned { self.resource_quotas.allowed(id) } else { 0 },
            may_preempt: lifecycle.may_preempt(),
            holds: self.engine.holds(id),
            allocated: gang.has_parts().then(|| gang.tally.sum(&[Stage::Binding, Stage::Bound])),
        };
        if lifecycle.submitted.as_ref() != Some(&submission) {
            let most = most_worth_planning(&self.cache, &mut self.engine, id, submission.allowed);
            let mut request = if planned {
                self.cache.planned_request(gang, most, urgency, |pod| self.engine.node_of(pod)).and_then(Result::ok)
            } else {
                self.cache.gang_request(gang, submission.missing.clone(), urgency, |pod| self.engine.node_of(pod)).ok()
            };
            if let Some(request) = request.as_mut() {
                request.backfill = lifecycle.backfill.terms(request.backfill);
                request.members.retain(|member| resting == 0 || !lifecycle.resting.contains(&member.pod));
                request.preempts &= submission.may_preempt;
                if planned && lifecycle.made_no_pods {
                    request.basis = Basis::Guess;
                }
                // A hero's plan gives notice long before it has room, so it needs its real pods from the start.
                if request.basis == Basis::Guess && request.hero_role.hero().is_some() && self.cache.is_planned(gang) {
                    return self.resume_to_confirm(id, u32::MAX);
                }
                self.extender.advise(id, request);
                lifecycle.rejections.avoid(self.now, request);
            }
            match request.filter(|request| !request.members.is_empty()) {
                Some(request) => self.engine.submit(id, request),
                None => self.engine.withdraw(id),
            }
            lifecycle.submitted = Some(submission);
        }
    }
}
