//! A placed gang's members gather one by one, as kube-scheduler gets to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Answer, ExtenderState, RequestId};
use crate::cache::{Gang, Intent, PodEntry, Readiness, Stage};
use crate::model::{GangId, Name, PodId, Time};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Alarm, Scheduler};

/// kube-scheduler makes no call for a member whose room another pod has taken, if it sees no other.
const CHECK_ALLOCATIONS_EVERY: Duration = Duration::from_secs(1);

/// How far kube-scheduler has come with one gang's members.
#[derive(Default)]
pub struct PermitWait {
    pub was_heard: bool,
    parked: u32,
    has_failed: bool,
    /// Set while it has allocations that are not bound.
    next_check: Option<Time>,
    /// The nodes that were planned for it, and not offered.
    pub avoided_nodes: BTreeSet<Name>,
    /// Since when that has been so, with no member arriving.
    pub stalled_since: Option<Time>,
    pub was_replanned: bool,
    /// What its pods were last told, and the revisions of the gang and the engine at the time.
    pub refusal: Option<((u64, u64), String)>,
}

impl PermitWait {
    pub fn is_under_way(&self) -> bool {
        self.next_check.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitingPod {
    Woken,
    /// kube-scheduler has been given its node.
    Steered,
    /// kube-scheduler counts it on that node, and waits for the answer to its bind.
    Parked(RequestId, Name),
}

impl ExtenderState {
    pub fn take_failure(&mut self, gang: GangId) -> bool {
        self.permit_waits.get_mut(gang).is_some_and(|permit_wait| std::mem::take(&mut permit_wait.has_failed))
    }

    pub(super) fn is_parked(&self, pod: PodId) -> bool {
        matches!(self.presence.get(&pod), Some((_, WaitingPod::Parked(..))))
    }

    /// Whether its allocation can be moved without kube-scheduler's noticing.
    pub(super) fn is_unsteered(&self, pod: PodId) -> bool {
        matches!(self.presence.get(&pod), None | Some((_, WaitingPod::Woken)))
    }
}

impl Scheduler {
    pub(in crate::scheduler) fn awaits_call(&self, pod: PodId) -> bool {
        self.config.is_extender && self.writes.is_binding(pod) && !self.extender.is_parked(pod)
    }

    /// The members that have an allocation, and whose bind kube-scheduler has not asked for.
    pub(in crate::scheduler) fn absent(&self, id: GangId) -> Vec<PodId> {
        let members =
            self.cache.gang(id).filter(|_| self.config.is_extender).into_iter().flat_map(|gang| &gang.members);
        members.copied().filter(|&pod| self.awaits_call(pod)).collect()
    }

    /// Wakes a pod that has an allocation, if kube-scheduler has set it aside. It would leave it there for minutes.
    pub(in crate::scheduler) fn activate(&mut self, pod: PodId) {
        if !self.awaits_call(pod) || self.extender.presence.contains_key(&pod) {
            return;
        }
        let gang = self.cache.pod(pod).filter(|entry| entry.pod.was_refused).and_then(|entry| entry.gang);
        if let Some(gang) =
            gang.filter(|&gang| self.lifecycles.get(gang).is_some_and(|lifecycle| lifecycle.binds.claims.is_empty()))
        {
            self.wake(pod, gang, Duration::ZERO);
        }
    }

    pub(super) fn wake(&mut self, pod: PodId, gang: GangId, after: Duration) {
        self.extender.presence.insert(pod, (gang, WaitingPod::Woken));
        self.set_desired(WriteTarget::UnschedulablePod(pod), DesiredState::Wake);
        if after.is_zero() {
            self.enqueue(WriteTarget::UnschedulablePod(pod))
        } else {
            self.timers.set(Alarm::Retry(WriteTarget::UnschedulablePod(pod)), Some(self.now + after))
        }
    }

    pub(super) fn park(&mut self, call: RequestId, pod: PodId, gang: GangId) -> Option<Answer> {
        if self.extender.is_parked(pod) {
            return Some(Answer::Retry("an earlier bind of this pod is still waiting for its gang".into()));
        }
        self.extender.presence.insert(pod, (gang, WaitingPod::Parked(call, self.planned_node(pod)?.clone())));
        self.extender.parked.insert(call, pod);
        let permit_wait = self.extender.permit_wait(gang)?;
        permit_wait.parked += 1;
        permit_wait.stalled_since = None;
        self.lifecycles.get_mut(gang)?.timeout.progress(&self.pace);
        self.finish(&WriteTarget::UnschedulablePod(pod));
        self.enqueue(WriteTarget::Pod(pod));
        None
    }

    /// Whether enough members are parked for their binds to go out. Roles and subgroups start whole, so they wait for
    /// all.
    pub(in crate::scheduler) fn has_enough_waiting(&self, id: GangId, readiness: &Readiness) -> bool {
        let Some(gang) = self.cache.gang(id).filter(|_| self.config.is_extender && !self.lifecycles[id].binds.sent)
        else {
            return true;
        };
        let parked = self.extender.permit_waits.get(id).map_or(0, |permit_wait| permit_wait.parked);
        let has_role = |(role, needed): (&Name, &u32)| {
            let of_role = self.cache.members(gang).filter(|(_, entry)| entry.pod.template.role == *role);
            let present = of_role.filter(|&(pod, entry)| {
                matches!(entry.stage(), Stage::Bound | Stage::Succeeded) || self.extender.is_parked(pod)
            });
            present.count() >= *needed as usize
        };
        parked >= gang.tally[Stage::Binding]
            || parked > 0 && self.only_followers_are_absent(gang)
            || !gang.is_job_set()
                && !gang.has_parts()
                && (gang.tally[Stage::Bound] + parked).saturating_add(readiness.done) >= readiness.size
                && gang.group.iter().flat_map(|group| &group.1.minimum.roles).all(has_role)
    }

    /// kube-scheduler tries a pod that needs to be near a sibling again only when that is bound. Its allocation is held
    /// meanwhile.
    fn only_followers_are_absent(&self, gang: &Gang) -> bool {
        let follows = |entry: &PodEntry| {
            let mut selectors = entry
                .shape()
                .peers
                .iter()
                .flat_map(|peers| &peers.affinity)
                .filter_map(|term| term.pods.labels.as_ref());
            selectors.any(|selector| {
                !selector.matches(&entry.pod.identity.labels)
                    && self.cache.members(gang).any(|(_, other)| selector.matches(&other.pod.identity.labels))
            })
        };
        let mut last = None;
        self.cache.has_pod_affinity(gang)
            && self
                .cache
                .members(gang)
                .filter(|&(pod, _)| self.awaits_call(pod))
                .all(|(_, entry)| last.replace(Arc::as_ptr(&entry.pod.template)) == last || follows(entry))
    }

    /// kube-scheduler no longer waits for this parked bind. Once binds are going out, it is better to finish them.
    pub(super) fn abandon(&mut self, pod: PodId) {
        let Some(&(gang, _)) = self.extender.presence.get(&pod) else { return };
        if self.lifecycles.get(gang).is_some_and(|lifecycle| !lifecycle.binds.sent) {
            let problem =
                "kube-scheduler stopped waiting for the gang's binds: it restarted, or its httpTimeout is too short";
            self.fail_permit_wait(gang, problem.into());
        }
    }

    pub(super) fn fail_permit_wait(&mut self, gang: GangId, problem: String) {
        if let Some((lifecycle, permit_wait)) = self.lifecycles.get_mut(gang).zip(self.extender.permit_wait(gang)) {
            lifecycle.binds.error = Some(problem);
            permit_wait.has_failed = true;
            self.cache.mark_dirty(gang);
        }
    }

    /// The pod's pending write has ended: it is bound, or has lost its allocation.
    pub(in crate::scheduler) fn end_permit_wait(&mut self, pod: PodId) {
        let Some((gang, presence)) = self.extender.presence.remove(&pod) else { return };
        self.finish(&WriteTarget::UnschedulablePod(pod));
        if let WaitingPod::Parked(call, node) = presence {
            self.extender.parked.remove(&call);
            self.extender.dismissed.push((call, pod, node));
            if let Some(permit_wait) = self.extender.permit_waits.get_mut(gang) {
                permit_wait.parked = permit_wait.parked.saturating_sub(1);
            }
        }
    }

    pub(in crate::scheduler) fn answer_dismissed(&mut self) {
        for (call, pod, node) in std::mem::take(&mut self.extender.dismissed) {
            let entry = self.cache.pod(pod);
            let is_bound = entry.is_some_and(|entry| {
                entry.pod.node.as_ref().map_or(entry.intent == Intent::Bound, |other| *other == node)
            });
            let failure = entry.and_then(|entry| self.lifecycles.get(entry.gang?)?.failure.as_ref());
            let answer = match failure {
                _ if is_bound => Answer::Node(node),
                Some(failure) => Answer::Retry(failure.to_string()),
                None => Answer::Retry("the gang's plan no longer holds, so all its pods are let go together".into()),
            };
            self.output.answers.push((call, answer));
        }
    }

    /// When to look at the gang again. If that is now, it has lost an allocation.
    pub(in crate::scheduler) fn check_permit_wait(&mut self, id: GangId) -> Option<Time> {
        let gang =
            self.cache.gang(id).filter(|_| self.config.is_extender && !self.extender.is_moving_allocation(id))?;
        let is_allocated = gang.tally[Stage::Binding] > 0;
        let unbound = gang.unbound();
        if self.cache.is_planned(gang) {
            self.add_preemptor(id);
        }
        if !is_allocated && self.engine.holds(id) == 0 {
            self.end_clearance(id);
        }
        if unbound == 0 {
            self.extender.permit_waits.remove(id);
            return None;
        }
        let permit_wait = self.extender.permit_wait(id)?;
        if !is_allocated {
            permit_wait.next_check = None;
            permit_wait.stalled_since = None;

            return None;
        }
        let due = *permit_wait.next_check.get_or_insert(self.now + CHECK_ALLOCATIONS_EVERY);
        if due > self.now {
            return Some(due);
        }
        permit_wait.next_check = Some(self.now + CHECK_ALLOCATIONS_EVERY);
        for pod in self.absent(id) {
            let is_sound =
                self.cache.pod(pod).is_some_and(|entry| self.engine.is_allocation_valid(pod, &entry.shape().rules));
            if !is_sound && self.extender.is_unsteered(pod) {
                self.extender.mending.entry(id).or_default();
                self.withdraw(pod, None);
            }
        }
        Some(if self.extender.is_moving_allocation(id) { self.now } else { self.now + CHECK_ALLOCATIONS_EVERY })
    }
}
