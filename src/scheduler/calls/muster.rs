//! A seated gang's members gather one by one, as kube-scheduler gets to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Answer, CallId, Desk};
use crate::cache::{Gang, Intent, PodEntry, Stage, Standing};
use crate::model::{GangId, Name, PodId, Time};
use crate::scheduler::errands::{Goal, Subject};
use crate::scheduler::{Alarm, Scheduler};

/// kube-scheduler makes no call for a member whose room another pod has taken, if it sees no other.
const CHECK_SEATS_EVERY: Duration = Duration::from_secs(1);

/// How far kube-scheduler has come with one gang's members.
#[derive(Default)]
pub struct Muster {
    pub was_heard: bool,
    parked: u32,
    has_failed: bool,
    /// Set while it has seats that are not bound.
    next_check: Option<Time>,
    /// The nodes that were planned for it, and not offered.
    pub shunned: BTreeSet<Name>,
    /// Since when that has been so, with no member arriving.
    pub stalled_since: Option<Time>,
    pub was_replanned: bool,
    /// What its pods were last told, and the revisions of the gang and the engine at the time.
    pub refusal: Option<((u64, u64), String)>,
}

impl Muster {
    pub fn is_under_way(&self) -> bool {
        self.next_check.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Woken,
    /// kube-scheduler has been given its node.
    Steered,
    /// kube-scheduler counts it on that node, and waits for the answer to its bind.
    Parked(CallId, Name),
}

impl Desk {
    pub fn take_failure(&mut self, gang: GangId) -> bool {
        self.musters.get_mut(gang).is_some_and(|muster| std::mem::take(&mut muster.has_failed))
    }

    pub(super) fn is_parked(&self, pod: PodId) -> bool {
        matches!(self.presence.get(&pod), Some((_, Presence::Parked(..))))
    }

    /// Whether its seat can be moved without kube-scheduler's noticing.
    pub(super) fn is_unsteered(&self, pod: PodId) -> bool {
        matches!(self.presence.get(&pod), None | Some((_, Presence::Woken)))
    }
}

impl Scheduler {
    pub(in crate::scheduler) fn awaits_call(&self, pod: PodId) -> bool {
        self.config.is_extender && self.errands.is_binding(pod) && !self.desk.is_parked(pod)
    }

    /// The members that have a seat, and whose bind kube-scheduler has not asked for.
    pub(in crate::scheduler) fn absent(&self, id: GangId) -> Vec<PodId> {
        let members =
            self.cache.gang(id).filter(|_| self.config.is_extender).into_iter().flat_map(|gang| &gang.members);
        members.copied().filter(|&pod| self.awaits_call(pod)).collect()
    }

    /// Wakes a pod that has a seat, if kube-scheduler has set it aside. It would leave it there for minutes.
    pub(in crate::scheduler) fn summon(&mut self, pod: PodId) {
        if !self.awaits_call(pod) || self.desk.presence.contains_key(&pod) {
            return;
        }
        let gang = self.cache.pod(pod).filter(|entry| entry.pod.was_refused).and_then(|entry| entry.gang);
        if let Some(gang) = gang.filter(|&gang| self.lives.get(gang).is_some_and(|life| life.binds.claims.is_empty())) {
            self.wake(pod, gang, Duration::ZERO);
        }
    }

    pub(super) fn wake(&mut self, pod: PodId, gang: GangId, after: Duration) {
        self.desk.presence.insert(pod, (gang, Presence::Woken));
        self.set_goal(Subject::Sleeper(pod), Goal::Wake);
        match after.is_zero() {
            true => self.enqueue(Subject::Sleeper(pod)),
            false => self.timers.set(Alarm::Retry(Subject::Sleeper(pod)), Some(self.now + after)),
        }
    }

    pub(super) fn park(&mut self, call: CallId, pod: PodId, gang: GangId) -> Option<Answer> {
        if self.desk.is_parked(pod) {
            return Some(Answer::Retry("an earlier bind of this pod is still waiting for its gang".into()));
        }
        self.desk.presence.insert(pod, (gang, Presence::Parked(call, self.planned_node(pod)?.clone())));
        self.desk.parked.insert(call, pod);
        let muster = self.desk.muster(gang)?;
        (muster.parked, muster.stalled_since) = (muster.parked + 1, None);
        self.lives.get_mut(gang)?.patience.progress(&self.pace);
        self.finish(&Subject::Sleeper(pod));
        self.enqueue(Subject::Pod(pod));
        None
    }

    /// Whether enough members are parked for their binds to go out. Roles and subgroups start whole, so they wait for all.
    pub(in crate::scheduler) fn has_mustered(&self, id: GangId, standing: &Standing) -> bool {
        let Some(gang) = self.cache.gang(id).filter(|_| self.config.is_extender && !self.lives[id].binds.sent) else {
            return true;
        };
        let parked = self.desk.musters.get(id).map_or(0, |muster| muster.parked);
        let has_role = |(role, needed): (&Name, &u32)| {
            let of_role = self.cache.members(gang).filter(|(_, entry)| entry.pod.template.role == *role);
            let present = of_role.filter(|&(pod, entry)| {
                matches!(entry.stage(), Stage::Bound | Stage::Succeeded) || self.desk.is_parked(pod)
            });
            present.count() >= *needed as usize
        };
        parked >= gang.tally[Stage::Binding]
            || parked > 0 && self.only_followers_are_absent(gang)
            || !gang.is_cast()
                && !gang.has_parts()
                && (gang.tally[Stage::Bound] + parked).saturating_add(standing.done) >= standing.size
                && gang.group.iter().flat_map(|group| &group.1.minimum.roles).all(has_role)
    }

    /// kube-scheduler tries a pod that needs to be near a sibling again only when that is bound. Its seat is held meanwhile.
    fn only_followers_are_absent(&self, gang: &Gang) -> bool {
        let follows = |own: &PodEntry| {
            let mut selectors =
                own.shape().peers.iter().flat_map(|peers| &peers.affinity).filter_map(|term| term.pods.labels.as_ref());
            selectors.any(|selector| {
                !selector.matches(&own.pod.identity.labels)
                    && self.cache.members(gang).any(|(_, other)| selector.matches(&other.pod.identity.labels))
            })
        };
        let mut last = None;
        self.cache.has_pod_affinity(gang)
            && self
                .cache
                .members(gang)
                .filter(|&(pod, _)| self.awaits_call(pod))
                .all(|(_, own)| last.replace(Arc::as_ptr(&own.pod.template)) == last || follows(own))
    }

    /// kube-scheduler no longer waits for this parked bind. Once binds are going out, it is better to finish them.
    pub(super) fn abandon(&mut self, pod: PodId) {
        let Some(&(gang, _)) = self.desk.presence.get(&pod) else { return };
        if self.lives.get(gang).is_some_and(|life| !life.binds.sent) {
            let problem =
                "kube-scheduler stopped waiting for the gang's binds: it restarted, or its httpTimeout is too short";
            self.fail_muster(gang, problem.into());
        }
    }

    pub(super) fn fail_muster(&mut self, gang: GangId, problem: String) {
        if let Some((life, muster)) = self.lives.get_mut(gang).zip(self.desk.muster(gang)) {
            (life.binds.error, muster.has_failed) = (Some(problem), true);
            self.cache.touch(gang);
        }
    }

    /// The pod's errand has ended: it is bound, or has lost its seat.
    pub(in crate::scheduler) fn dismiss(&mut self, pod: PodId) {
        let Some((gang, presence)) = self.desk.presence.remove(&pod) else { return };
        self.finish(&Subject::Sleeper(pod));
        if let Presence::Parked(call, node) = presence {
            self.desk.parked.remove(&call);
            self.desk.dismissed.push((call, pod, node));
            self.desk
                .musters
                .get_mut(gang)
                .into_iter()
                .for_each(|muster| muster.parked = muster.parked.saturating_sub(1));
        }
    }

    pub(in crate::scheduler) fn answer_dismissed(&mut self) {
        for (call, pod, node) in std::mem::take(&mut self.desk.dismissed) {
            let entry = self.cache.pod(pod);
            let is_bound =
                entry.is_some_and(|own| own.pod.node.as_ref().map_or(own.intent == Intent::Bound, |own| *own == node));
            let failure = entry.and_then(|entry| self.lives.get(entry.gang?)?.failure.as_ref());
            let answer = match failure {
                _ if is_bound => Answer::Node(node),
                Some(failure) => Answer::Retry(failure.to_string()),
                None => Answer::Retry("the gang's plan no longer holds, so all its pods are let go together".into()),
            };
            self.output.answers.push((call, answer));
        }
    }

    /// When to look at the gang again. If that is now, it has lost a seat.
    pub(in crate::scheduler) fn check_muster(&mut self, id: GangId) -> Option<Time> {
        let gang = self.cache.gang(id).filter(|_| self.config.is_extender && !self.desk.is_mending(id))?;
        let (is_seated, unbound) = (gang.tally[Stage::Binding] > 0, gang.unbound());
        if self.cache.is_planned(gang) {
            self.add_preemptor(id);
        }
        if !is_seated && self.engine.holds(id) == 0 {
            self.end_clearance(id);
        }
        if unbound == 0 {
            self.desk.musters.remove(id);
            return None;
        }
        let muster = self.desk.muster(id)?;
        if !is_seated {
            (muster.next_check, muster.stalled_since) = (None, None);

            return None;
        }
        let due = *muster.next_check.get_or_insert(self.now + CHECK_SEATS_EVERY);
        if due > self.now {
            return Some(due);
        }
        muster.next_check = Some(self.now + CHECK_SEATS_EVERY);
        for pod in self.absent(id) {
            let is_sound =
                self.cache.pod(pod).is_some_and(|entry| self.engine.seat_is_sound(pod, &entry.shape().rules));
            if !is_sound && self.desk.is_unsteered(pod) {
                self.desk.mending.entry(id).or_default();
                self.withdraw(pod, None);
            }
        }
        Some(if self.desk.is_mending(id) { self.now } else { self.now + CHECK_SEATS_EVERY })
    }
}
