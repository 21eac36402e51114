//! The writes that are owed to the cluster.
//!
//! A pending write has the desired state of one object, and lasts until the cache shows it reached. The action for it
//! is worked out afresh at each try, from the object as it is then, so retries and recovery are one path.

mod outcomes;
mod pace;

pub use outcomes::on_response;
pub use pace::Pace;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use slotmap::SlotMap;

use super::autoscaling::{Order, consumed_request, next_to_resume};
use super::context::Context;
use super::extender::{awaits_call, end_permit_wait};
use super::gang::{bound_after_all, follow_claim, leave_to_job, supply_action, withdraw_bind};
use super::hero::{Heroes, Record, action_for_record};
use super::{Action, ActionId, Alarm, Cause, JobChange};
use crate::api::{Charge, Meta, ObjectKey, WorkloadKey};
use crate::cache::{ClaimProgress, Intent, PodEntry, claim_progress, pod_progress, take_claim_write};
use crate::messages::{Reason, Why};
use crate::model::{EvictionCause, GangId, HashMap, Name, PodId, QueueKind, Source, Toleration};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WriteTarget {
    Pod(PodId),
    Job(WorkloadKey),
    Claim(ObjectKey),
    ResourceClaim(ObjectKey),
    Gang(GangId),
    Record(Record),
    /// A pod that kube-scheduler has set aside, and should try again.
    UnschedulablePod(PodId),
    Tolerations(PodId),
    /// A ProvisioningRequest.
    Request(ObjectKey),
    Pause(WorkloadKey),
}

#[derive(Clone, Debug)]
pub enum DesiredState {
    Bind(Name),
    /// Make sure that the pod isn't bound, and free its allocation. If it is bound after all, evict it if a cause is
    /// given.
    Withdraw(Option<Cause>),
    Fail(Arc<Reason>),
    /// It will be evicted when its gang's rollback gets to it. Nothing is written for it until then.
    EvictionQueued(Cause),
    Mark(Cause),
    /// Its gang stays after all.
    Unmark,
    Evict(Cause),
    Suspend(EvictionCause, JobChange),
    Resume(JobChange),
    /// Get the claim its volume, for this gang.
    Supply(GangId, Source),
    /// Give the ResourceClaim the devices that its pods were placed with, or take back those of a placement that was given up.
    Devices,
    Probe,
    Wake,
    /// Write what a hero's plan owes the object by then.
    Record,
    Tolerate(Vec<Toleration>),
    Order(GangId, Arc<Order>),
    Delete,
    /// With the cause.
    Pause(Name),
}

pub struct PendingWrite {
    pub desired: DesiredState,
    pub in_flight: Option<ActionId>,
    /// The version of the object at the last try.
    pub tried_at: Option<Name>,
    /// A bind for this version of the pod may yet land. Binds name the version, so any newer one settles the doubt.
    pub unconfirmed_version: Option<Name>,
    pub failures: u32,
    pub(super) queued: bool,
}

/// An action that has not been answered.
pub struct InFlightWrite {
    pub target: WriteTarget,
    pub is_bind: bool,
    /// The action, if it is for a [`DesiredState::Record`].
    pub record: Option<Box<Action>>,
}

#[derive(Default)]
pub struct PendingWrites {
    pub open: HashMap<WriteTarget, PendingWrite>,
    pub in_flight: SlotMap<ActionId, InFlightWrite>,
    pub binds_in_flight: usize,
    /// Gangs with binds to send, by ticket. One is sent whole before the next begins, so a crash leaves few partial.
    pub ready_gangs: BTreeSet<(u64, GangId)>,
    pub tickets: u64,
    /// All but binds. They have a window of their own, so that hanging binds can't hold up a rollback.
    others: VecDeque<WriteTarget>,
}

impl PendingWrites {
    pub fn desired(&self, pod: PodId) -> Option<&DesiredState> {
        self.open.get(&WriteTarget::Pod(pod)).map(|write| &write.desired)
    }

    pub fn is_binding(&self, pod: PodId) -> bool {
        matches!(self.desired(pod), Some(DesiredState::Bind(_)))
    }
}

impl Context {
    /// Gives the object a desired state, in place of any other. The first try is up to the caller.
    pub(super) fn set_desired(&mut self, target: WriteTarget, desired: DesiredState) {
        let old = self.writes.open.remove(&target);
        let doubt = old.and_then(|old| match old.in_flight.and_then(|action| self.writes.in_flight.get(action)) {
            Some(in_flight) if in_flight.is_bind => old.tried_at,
            _ => old.unconfirmed_version,
        });
        self.timers.set(Alarm::Retry(target.clone()), None);
        self.writes.open.insert(
            target,
            PendingWrite {
                desired,
                in_flight: None,
                tried_at: None,
                unconfirmed_version: doubt,
                failures: 0,
                queued: false,
            },
        );
    }

    pub(super) fn ensure(&mut self, target: WriteTarget, desired: DesiredState) {
        self.set_desired(target.clone(), desired);
        if !self.finish_if_done(&target) {
            self.enqueue(target);
        }
    }

    pub(super) fn finish(&mut self, target: &WriteTarget) {
        if self.writes.open.remove(target).is_some() {
            self.timers.set(Alarm::Retry(target.clone()), None);
            match target {
                WriteTarget::Claim(claim) => self.cache.volumes.assume(claim, None),
                WriteTarget::Pod(pod) => end_permit_wait(self, *pod),
                _ => {}
            }
        }
    }

    pub(super) fn enqueue(&mut self, target: WriteTarget) {
        if matches!(target, WriteTarget::Pod(pod) if awaits_call(self, pod)) {
            return;
        }
        let Some(write) = self.writes.open.get_mut(&target) else { return };
        if write.in_flight.is_some() || std::mem::replace(&mut write.queued, true) {
            return;
        }
        match (&write.desired, target) {
            (DesiredState::Bind(_), WriteTarget::Pod(pod)) => {
                let gang = self.cache.pod(pod).and_then(|entry| entry.gang);
                if let Some((gang, lifecycle)) = gang.and_then(|gang| Some((gang, self.lifecycles.get_mut(gang)?))) {
                    lifecycle.binds.unsent.push_back(pod);
                    self.cache.mark_dirty(gang);
                }
            }
            // A claim that is under way goes on first, so that gangs start one after another and not all at the end.
            (DesiredState::Devices, target) if write.tried_at.is_some() => self.writes.others.push_front(target),
            (_, target) => self.writes.others.push_back(target),
        }
    }

    /// The object has changed, which may have reached the desired state, or made a try that was turned down worth
    /// repeating.
    pub(super) fn on_update(&mut self, target: WriteTarget) {
        if self.finish_if_done(&target) {
            return;
        }
        let version = match &target {
            WriteTarget::Pod(pod) | WriteTarget::Tolerations(pod) => {
                self.cache.pod(*pod).map(|entry| &entry.meta.version)
            }
            WriteTarget::Job(job) | WriteTarget::Pause(job) => self.cache.workload(job).map(|(meta, _)| &meta.version),
            WriteTarget::ResourceClaim(claim) => return follow_claim(self, claim.clone()),
            // Its write may be to a volume, so it is left to its timer.
            WriteTarget::Claim(_)
            | WriteTarget::Gang(_)
            | WriteTarget::Record(_)
            | WriteTarget::Request(_)
            | WriteTarget::UnschedulablePod(_) => return,
        };
        let tried_at = self.writes.open.get(&target).and_then(|write| write.tried_at.as_ref());
        if tried_at.is_some() && tried_at != version {
            self.enqueue(target);
        }
    }

    /// Ends the pending write if there is nothing more to write for it, and says whether it is over.
    pub(super) fn finish_if_done(&mut self, target: &WriteTarget) -> bool {
        let Some(write) = self.writes.open.get(target) else { return true };
        let reached = match target {
            WriteTarget::Gang(_) | WriteTarget::Record(_) | WriteTarget::UnschedulablePod(_) => false,
            WriteTarget::Request(key) => {
                let request = self.cache.request(key);
                if matches!(write.desired, DesiredState::Delete) {
                    request.is_none_or(|(_, request)| request.record.is_none())
                } else {
                    request.is_some()
                }
            }
            WriteTarget::Pause(job) => self.cache.workload(job).is_none_or(|(_, job)| job.terms.paused || job.finished),
            &WriteTarget::Tolerations(pod) => self.cache.pod(pod).is_none_or(|PodEntry { pod, .. }| {
                let has_all = |wanted| pod.template.shape.rules.has_tolerations(wanted);
                pod.node.is_some() || matches!(&write.desired, DesiredState::Tolerate(wanted) if has_all(wanted))
            }),
            WriteTarget::ResourceClaim(claim) => {
                !matches!(claim_progress(&self.cache, claim), ClaimProgress::Write(..))
            }
            WriteTarget::Claim(claim) => {
                !matches!(&write.desired, DesiredState::Supply(_, source) if supply_action(&self.cache, claim, source).is_some())
            }
            WriteTarget::Job(job) => self.cache.workload(job).is_none_or(|(_, job)| match write.desired {
                DesiredState::Resume(JobChange { admission: Some(record), .. }) => {
                    job.finished || job.suspended_for.is_none() && job.admission == Some(record)
                }
                DesiredState::Resume(_) => job.suspended_for.is_none(),
                // The CRD of an older operator drops the field, and only the mark shows that the write has landed.
                DesiredState::Suspend(cause, _)
                    if write.tried_at.is_some() && job.suspended_for == Some(cause) && job.kind.is_integration() =>
                {
                    true
                }
                _ => job.suspended || job.finished,
            }),
            &WriteTarget::Pod(pod) => match (self.cache.pod(pod), &write.desired) {
                (None, _) => true,
                (Some(entry), DesiredState::EvictionQueued(_) | DesiredState::Mark(_) | DesiredState::Evict(_)) => {
                    entry.pod.terminating
                }
                (Some(entry), DesiredState::Unmark) => entry.pod.rare.evicting.is_none(),
                (Some(entry), DesiredState::Withdraw(evict)) if entry.pod.node.is_some() => {
                    bound_after_all(self, pod, evict.clone());
                    return true;
                }
                (Some(entry), DesiredState::Fail(_)) if entry.pod.node.is_some() => {
                    self.cache.set_intent(pod, Intent::None);
                    true
                }
                (Some(entry), DesiredState::Withdraw(_))
                    if write.unconfirmed_version.as_ref() != Some(&entry.meta.version) =>
                {
                    self.engine.state.deallocate(pod);
                    self.cache.set_intent(pod, Intent::None);
                    true
                }
                (Some(entry), _) => entry.pod.node.is_some(),
            },
        };
        if reached {
            self.finish(target);
        }
        reached
    }

    /// Whether a queue entry is still wanted: the desired state may have been reached, or replaced, while it waited.
    fn take_turn(&mut self, target: &WriteTarget) -> bool {
        self.writes.open.get_mut(target).is_some_and(|write| std::mem::take(&mut write.queued))
    }

    fn send(&mut self, target: WriteTarget, action: Action) {
        let is_bind = matches!(action, Action::Bind { .. });
        self.writes.binds_in_flight += usize::from(is_bind);
        let record = matches!(target, WriteTarget::Record(_)).then(|| Box::new(action.clone()));
        let id = self.writes.in_flight.insert(InFlightWrite { target: target.clone(), is_bind, record });
        if let Some(write) = self.writes.open.get_mut(&target) {
            write.in_flight = Some(id);
            write.tried_at = Some(action.object().version.clone());
        }
        self.timers.set(Alarm::Retry(target), None);
        self.output.actions.push((id, action));
    }
}

pub fn dispatch(cx: &mut Context, heroes: &mut Heroes) {
    let window = cx.pace.window();
    while cx.writes.in_flight.len() - cx.writes.binds_in_flight < window.div_ceil(2)
        && let Some(target) = cx.writes.others.pop_front()
    {
        if cx.take_turn(&target)
            && let Some(action) = action_for(cx, heroes, &target)
        {
            cx.send(target, action);
        }
    }
    while cx.writes.binds_in_flight < window
        && let Some(&(ticket, gang)) = cx.writes.ready_gangs.first()
    {
        if !send_binds(cx, gang, window - cx.writes.binds_in_flight) {
            cx.writes.ready_gangs.remove(&(ticket, gang));
        }
    }
}

/// Sends up to `most` of the gang's binds, and says whether it may have more.
fn send_binds(cx: &mut Context, gang: GangId, most: usize) -> bool {
    let Some(lifecycle) = cx.lifecycles.get_mut(gang).filter(|lifecycle| lifecycle.binds.sent || !cx.stopping) else {
        return false;
    };
    let Some(attempt) = lifecycle.binds.attempt.filter(|_| !lifecycle.binds.unsent.is_empty()) else {
        return false;
    };
    // The first bind can't be taken back, so the whole placement is checked until one has landed.
    let unbound = cx.cache.gang(gang).filter(|gang| gang.bound() == 0 && lifecycle.binds.sent);
    let checked = lifecycle.binds.unsent.iter().copied().take(if lifecycle.binds.sent { most } else { usize::MAX });
    let checked = checked.chain(unbound.into_iter().flat_map(|gang| gang.members.iter().copied()));
    let mut claims = HashMap::default();
    let mut is_sound = |pod| {
        cx.cache.pod(pod).is_some_and(|entry| {
            cx.engine.state.is_allocation_valid(pod, &entry.shape().rules)
                && pod_progress(&cx.cache, entry, &mut claims) == ClaimProgress::Settled
        })
    };
    if let Some(pod) = checked.filter(|&pod| cx.writes.is_binding(pod)).find(|&pod| !is_sound(pod)) {
        withdraw_bind(cx, pod, None);
        return false;
    }
    let unsent = &mut lifecycle.binds.unsent;
    for pod in unsent.drain(..most.min(unsent.len())).collect::<Vec<_>>() {
        let target = WriteTarget::Pod(pod);
        if cx.writes.is_binding(pod)
            && cx.take_turn(&target)
            && let (Some(entry), Some(DesiredState::Bind(node))) = (cx.cache.pod(pod), cx.writes.desired(pod))
        {
            let charge = cx.engine.state.charge_of(pod).filter(|(queue, _)| queue.kind != QueueKind::BuiltIn);
            let charge = charge
                .map(|(queue, flavors)| Arc::new(Charge { queue: queue.clone(), flavors: flavors.into(), size: None }));
            let request = consumed_request(cx, gang, entry);
            cx.send(target, Action::Bind { pod: entry.meta.clone(), node: node.clone(), attempt, charge, request });
            cx.lifecycles[gang].binds.sent = true;
        }
    }
    cx.cache.mark_dirty(gang);
    true
}

fn action_for(cx: &mut Context, heroes: &mut Heroes, target: &WriteTarget) -> Option<Action> {
    Some(match (target, cx.writes.open.get(target)?.desired.clone()) {
        (WriteTarget::Claim(claim), DesiredState::Supply(_, source)) => supply_action(&cx.cache, claim, &source)?,
        (WriteTarget::Claim(_), _) => return None,
        (WriteTarget::ResourceClaim(claim), _) => {
            let (object, write) = take_claim_write(&mut cx.cache, claim).or_else(|| {
                cx.finish(target);
                None
            })?;
            Action::Claim { object, write }
        }
        (WriteTarget::Record(record), _) => action_for_record(cx, heroes, record).or_else(|| {
            cx.finish(target);
            None
        })?,
        (&WriteTarget::Gang(gang), _) => Action::Probe {
            namespace: Meta { key: ObjectKey::global(&cx.cache.gang(gang)?.key.key.namespace), ..Meta::default() },
        },
        (WriteTarget::Job(job), DesiredState::Suspend(cause, change)) => {
            Action::Suspend { kind: job.kind, job: cx.cache.workload(job)?.0.clone(), cause, change }
        }
        (WriteTarget::Job(job), DesiredState::Resume(change)) => next_to_resume(cx, job, change)?,
        (WriteTarget::Pause(job), DesiredState::Pause(cause)) => {
            Action::Pause { kind: job.kind, job: cx.cache.workload(job)?.0.clone(), cause }
        }
        (&WriteTarget::Tolerations(pod), DesiredState::Tolerate(tolerations)) => {
            Action::Tolerate { pod: cx.cache.pod(pod)?.meta.clone(), tolerations }
        }
        (WriteTarget::Request(key), DesiredState::Order(_, order)) => {
            Action::Order { request: Meta { key: key.clone(), ..Meta::default() }, order }
        }
        (WriteTarget::Request(key), _) => {
            let (meta, request) = cx.cache.request(key)?;
            Action::Cancel { request: meta.clone(), templates: request.templates.clone() }
        }
        (WriteTarget::Pause(_) | WriteTarget::Tolerations(_), _) => return None,
        (WriteTarget::Job(_), _) | (WriteTarget::Pod(_), DesiredState::EvictionQueued(_)) => return None,
        (&WriteTarget::Pod(pod), DesiredState::Mark(cause)) => {
            Action::Mark { pod: cx.cache.pod(pod)?.meta.clone(), cause: Some(cause.kind) }
        }
        (&WriteTarget::Pod(pod), DesiredState::Unmark) => {
            Action::Mark { pod: cx.cache.pod(pod)?.meta.clone(), cause: None }
        }
        (&WriteTarget::Pod(pod), DesiredState::Fail(reason)) => {
            let entry = cx.cache.pod(pod)?;
            let container = entry.pod.first_container.as_deref().cloned().unwrap_or_default();
            Action::Fail { pod: entry.meta.clone(), container, reason }
        }
        (&WriteTarget::Pod(pod), DesiredState::Evict(_)) if leave_to_job(cx, pod) => return None,
        (&WriteTarget::Pod(pod), DesiredState::Evict(cause)) => {
            let entry = cx.cache.pod(pod)?;
            Action::Evict {
                pod: entry.meta.clone(),
                cause,
                tracker: entry.pod.tracker.filter(|_| !entry.pod.has_ended()),
            }
        }
        (&WriteTarget::UnschedulablePod(pod), _) => Action::Wake { pod: cx.cache.pod(pod)?.meta.clone() },
        (&WriteTarget::Pod(pod), DesiredState::Withdraw(_)) if cx.config.is_extender => {
            Action::Wake { pod: cx.cache.pod(pod)?.meta.clone() }
        }
        (&WriteTarget::Pod(pod), DesiredState::Withdraw(_)) => {
            let entry = cx.cache.pod(pod)?;
            let failure = entry.gang.and_then(|gang| cx.lifecycles.get(gang)?.backoff.failure.clone());
            let moved = || Why::NodeChanged.into();
            Action::BumpVersion { pod: entry.meta.clone(), reason: failure.unwrap_or_else(moved) }
        }
        (&WriteTarget::Pod(_), _) => {
            // The entry is from an earlier desired state, and the bind keeps its own place in its gang's queue.
            cx.enqueue(target.clone());
            return None;
        }
    })
}
