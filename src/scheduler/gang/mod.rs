//! A gang's life. Whenever something happens to a gang, [`Scheduler::reconcile`] looks at it once.
//!
//! | Job | Modules |
//! |---|---|
//! | Where it stands | `phase`, `hold`, `backoff`; `recover` works that out after a restart |
//! | Admitting a suspended Job | `admission`, `oversized`, `resumes`, `resource_quotas` |
//! | Asking the engine for room | `submit` |
//! | Binding | `binds`, `volumes`, `devices` |
//! | A gang that can't get its minimum | `deadline`, `rejections`, `rollback` |
//! | Ending a run | `preemption`, `run_limits`, `backfill`, `resizes`; `evictions` carries that out |

mod admission;
mod backfill;
mod backoff;
pub mod binds;
mod deadline;
mod devices;
mod evictions;
pub mod hold;
mod oversized;
mod phase;
mod preemption;
pub mod recover;
mod rejections;
mod resizes;
mod resource_quotas;
mod resumes;
mod rollback;
mod run_limits;
pub mod submit;
mod volumes;

pub use admission::{Admissions, own_target, resume_to_confirm};
pub use backoff::Backoff;
pub use deadline::probe_answered;
pub use devices::follow_claim;
pub use hold::Hold;
pub use oversized::{most_worth_planning, recheck_oversized};
pub use phase::GangPhase;
pub use preemption::{fate_of, preempt, preempt_victim};
pub use rejections::note_rejection;
pub use resizes::{Resized, evict_over_quota};
pub use resource_quotas::ResourceQuotas;
pub use resumes::{Resumes, send_resumes, watch_job_controller};
pub use rollback::{bound_after_all, members_where, withdraw_bind, withdraw_binds};
pub use run_limits::release_idle;
pub use submit::place;
pub use volumes::supply_action;

use self::admission::{
    awaits_new_replica, check_hold, is_being_suspended, resume_jobs, suspend_if_deadline_runs, suspend_if_flexible,
};
use self::backfill::{Backfill, check_backfill};
use self::binds::{Binds, track_binds};
use self::deadline::{GangTimeout, next_deadline};
use self::evictions::advance_evictions;
use self::hold::HoldEvent;
use self::phase::{PhaseEvent, PhaseTracker};
use self::recover::recover;
use self::rejections::{Rejections, check_rejections};
use self::resource_quotas::check_resource_quotas;
use self::rollback::give_up;
use self::run_limits::{RunLimits, check_run_limits};
use self::submit::{RequestInputs, ask_for_room};
use self::volumes::{drop_claims, track_claims};
use super::autoscaling::{ScaleUpProgress, follow_scale_up, forget_asking};
use super::context::Context;
use super::extender::{check_permit_wait, end_clearance, is_heard};
use super::feedback::Wait;
use super::hero::{follow_policies, sweep_notices_of};
use super::writes::WriteTarget;
use super::{Alarm, Scheduler};
use crate::api::{Kind, WorkloadKey};
use crate::cache::{
    Stage, admission_terms, end_run_if_over, is_eligible, is_planned, keep_priority, learn_tolerations, readiness_of,
    replica_of, set_admitted_to,
};
use crate::messages::Reason;
use crate::model::{GangId, Name, PodId, Sparse, Time, static_default};

pub use evictions::{
    evict_instead_of_suspending, evict_singly, evict_unmarked, eviction_refused, leave_to_job, release,
};

/// All that the scheduler knows of a gang beyond its objects. After a restart, `recover` makes it anew.
#[derive(Default)]
pub struct Lifecycle {
    pub phase: PhaseTracker,
    pub hold: Sparse<Hold>,
    pub binds: Sparse<Binds>,
    pub timeout: Sparse<GangTimeout>,
    pub backoff: Sparse<Backoff>,
    pub rejections: Sparse<Rejections>,
    pub run_limits: Sparse<RunLimits>,
    pub backfill: Sparse<Backfill>,
    pub wait: Sparse<Wait>,
    pub asking: Option<Box<ScaleUpProgress>>,
    pub has_recovered_scale_up: bool,
    /// What the engine was last told while the gang is in line, to tell it only of changes.
    pub submitted: Option<Box<RequestInputs>>,
    priority: Option<i32>,
    /// Why it, or a later stage of it, can never start. It holds for this revision of the gang.
    pub oversized: Option<Box<(u64, Reason)>>,
    /// The nodes that are being cleared for its pods.
    pub nominations: Sparse<Vec<(PodId, Name)>>,
    /// Members that have failed or been deleted since one last succeeded.
    pub lost_pods: u32,
    /// Which replica of which workload it is, if its controller would make it anew as a whole.
    replica: Option<Box<(WorkloadKey, u32)>>,
}

static_default!(Hold, Binds, GangTimeout, Backoff, Rejections, RunLimits, Backfill, Wait);

impl Lifecycle {
    pub fn is_evicting(&self) -> bool {
        self.phase.get() == GangPhase::Evicting
    }

    /// A gang that simply runs needs hardly any of its parts.
    fn shrink(&mut self) {
        self.hold.shrink();
        self.binds.shrink();
        self.timeout.shrink();
        self.backoff.shrink();
        self.rejections.shrink();
        self.run_limits.shrink();
        self.backfill.shrink();
        self.wait.shrink();
    }

    pub fn end_run(&mut self, now: Time) {
        self.phase.apply(PhaseEvent::EvictionBegan, now);
        self.hold.apply(HoldEvent::Ended, now);
        self.submitted = None;
        self.binds.sent = false;
        self.run_limits.end_run();
        self.backfill.end_run();
    }
}

/// What a check of a gang has found. The least of several counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckResult {
    /// It has acted, so the gang must be reconciled anew.
    Changed,
    Again(Time),
}

impl Scheduler {
    /// Says whether there was any gang to reconcile. Too many are left as the backlog.
    pub(super) fn reconcile_dirty(&mut self) -> bool {
        let mut any = false;
        while !self.backlog.is_under_way() {
            // Catching up can be long too, and can make many more gangs dirty.
            if self.cx.has_decided && self.defer_if_many() {
                return true;
            }
            self.catch_up();
            if self.defer_if_many() {
                return true;
            }
            let dirty = self.cx.cache.take_dirty();
            if dirty.is_empty() {
                return any;
            }
            any = true;
            for &gang in dirty.iter() {
                self.charge_if_new(gang);
            }
            for gang in dirty {
                self.reconcile(gang);
                self.feedback.track_wait(&mut self.cx, gang);
            }
        }
        true
    }

    /// Works out what follows from many objects at once, which a reconcile relies on.
    pub(super) fn catch_up(&mut self) {
        loop {
            self.cx.cache.catch_up();
            self.pass_on_changes();
            self.admissions.resource_quotas.catch_up(&mut self.cx.cache);
            if !std::mem::take(&mut self.heroes.are_outdated) {
                return;
            }
            follow_policies(&mut self.cx, &mut self.heroes);
        }
    }

    /// After a restart, all that runs must be charged before anything is held.
    pub(super) fn charge_if_new(&mut self, gang: GangId) {
        if !self.cx.lifecycles.contains_key(gang) && self.cx.engine.state.has_allocations(gang) {
            update_admission_terms(&mut self.cx, gang);
        }
    }

    /// Ends what has run out of time, sets the gang's next alarm, and puts it in line or takes it out.
    pub(super) fn reconcile(&mut self, id: GangId) {
        self.cx.output.changed.push(id);
        if !awaits_new_replica(&self.cx, id) && self.cx.cache.forget_if_empty(id) {
            return self.forget(id);
        }
        if !self.cx.lifecycles.contains_key(id) {
            recover(&mut self.cx, id);
        }
        end_run_if_over(&mut self.cx.cache, id);
        learn_tolerations(&mut self.cx.cache, id);
        set_admitted_to(&mut self.cx.cache, id, self.cx.engine.state.queue_of(id));
        suspend_if_flexible(&mut self.cx, id);
        if self.heroes.has_doubts && self.cx.has_decided {
            sweep_notices_of(&mut self.cx, &mut self.heroes, id);
        }
        let Some(gang) = self.cx.cache.gang(id) else { return };
        if let Some(replica) = replica_of(&self.cx.cache, gang) {
            self.cx.lifecycles[id].replica = Some(Box::new(replica));
        }
        let readiness = readiness_of(&self.cx.cache, gang);
        let eligible = is_eligible(&self.cx.cache, gang, &readiness) && !is_being_suspended(&self.cx, id);
        let is_binding = gang.tally[Stage::Binding] > 0;
        let keeps_being_rejected = check_rejections(&mut self.cx, id, &readiness);
        let lifecycle = &self.cx.lifecycles[id];
        let is_allocated = readiness.missing.is_met() || self.cx.extender.is_moving_allocation(id);
        if is_binding && !lifecycle.binds.sent && !(eligible && is_allocated) {
            return withdraw_binds(&mut self.cx, id, None);
        }
        let claim_failed = track_claims(&mut self.cx, id) | devices::track_devices(&mut self.cx, id);
        track_binds(&mut self.cx, id, &readiness);
        let deadline = next_deadline(&mut self.cx, &self.heroes, id, &readiness);
        let has_failed = claim_failed || self.cx.extender.take_failure(id) || keeps_being_rejected;
        if has_failed || deadline.is_some_and(|deadline| deadline <= self.cx.now) {
            return give_up(&mut self.cx, &self.heroes, id, &readiness, eligible);
        }
        let checks = [
            check_hold(&mut self.cx, &self.admissions.resumes, id, &readiness),
            check_resource_quotas(&mut self.cx, &mut self.admissions.resource_quotas, id, &readiness),
            suspend_if_deadline_runs(&mut self.cx, id),
            check_run_limits(&mut self.cx, &mut self.idle, id, &readiness),
            check_backfill(&mut self.cx, id),
            check_permit_wait(&mut self.cx, id),
        ];
        let again = match checks.into_iter().flatten().min() {
            Some(CheckResult::Changed) => return self.cx.cache.mark_dirty(id),
            Some(CheckResult::Again(time)) => Some(time),
            None => None,
        };
        let lifecycle = &mut self.cx.lifecycles[id];
        self.cx.timers.set(
            Alarm::Reconcile(id),
            [again, deadline, lifecycle.backoff.expire(self.cx.now)].into_iter().flatten().min(),
        );
        if !self.cx.engine.state.awaits_victims(id) {
            lifecycle.nominations = Sparse::default();
        }
        update_admission_terms(&mut self.cx, id);
        advance_evictions(&mut self.cx, id);
        let may_ask = eligible && is_heard(&self.cx, id);
        ask_for_room(&mut self.cx, &mut self.admissions, id, &readiness, may_ask);
        resume_jobs(&mut self.cx, &self.admissions.resource_quotas, id);
        // At once, so that the next gang finds the pods that this one is about to make promised.
        if follow_scale_up(&mut self.cx, id) {
            check_resource_quotas(&mut self.cx, &mut self.admissions.resource_quotas, id, &readiness);
            self.cx.cache.mark_dirty(id);
        }
        self.cx.lifecycles[id].shrink();
        self.cx.cache.shrink(id);
    }

    fn forget(&mut self, id: GangId) {
        self.cx.engine.forget(id);
        drop_claims(&mut self.cx, id);
        forget_asking(&mut self.cx, id);
        self.cx.extender.forget(id);
        self.admissions.resource_quotas.forget(id);
        self.idle.set(id, false);
        self.admissions.oversized.set(id, false);
        end_clearance(&mut self.cx, id);
        self.cx.finish(&WriteTarget::Gang(id));
        self.cx.timers.set(Alarm::Reconcile(id), None);
        if let Some(lifecycle) = self.cx.lifecycles.remove(id) {
            self.cx.writes.ready_gangs.remove(&(lifecycle.binds.ticket, id));
        }
    }
}

/// Tells the engine the terms on which the gang has its room.
fn update_admission_terms(cx: &mut Context, id: GangId) {
    if cx.engine.state.has_allocations(id) {
        keep_priority(&mut cx.cache, id);
    }
    set_admitted_to(&mut cx.cache, id, cx.engine.state.queue_of(id));
    let Some(gang) = cx.cache.gang(id) else { return };
    let readiness = readiness_of(&cx.cache, gang);
    let phase = cx.lifecycles.get(id).map(|lifecycle| lifecycle.phase.get()).unwrap_or_default();
    let keeps_room = (readiness.awaited > 0 || phase.is_partial()) && gang.bound() > 0;
    let mut terms = admission_terms(&cx.cache, gang, &readiness, keeps_room);
    if let Some(lifecycle) = cx.lifecycles.get_mut(id) {
        terms.backfill = lifecycle.backfill.terms(terms.backfill);
        // Between two pods, a Job has none that could tell its priority.
        let makes_more = gang.key.kind == Kind::Job && !is_planned(&cx.cache, gang) || lifecycle.replica.is_some();
        let is_between_pods = gang.members.is_empty() && makes_more;
        terms.priority =
            *lifecycle.priority.insert(lifecycle.priority.filter(|_| is_between_pods).unwrap_or(terms.priority));
        terms.protected |= lifecycle.backoff.protected_until.is_some();
        terms.immune |= lifecycle.backoff.protected_until.is_some();
    }
    cx.engine.set_admission_terms(id, terms);
    set_admitted_to(&mut cx.cache, id, cx.engine.state.queue_of(id));
}
