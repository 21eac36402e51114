//! The writes that are owed to the cluster.
//!
//! An errand states a goal for one object, and lasts until the cache shows it reached. The action for it is worked out
//! afresh at each try, from the object as it is then, so retries and recovery are one path.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use slotmap::SlotMap;

use super::heroes::Record;
use super::{Action, ActionId, Alarm, Cause, JobChange, Scheduler};
use crate::api::{Charge, JobKey, Meta, ObjectKey};
use crate::cache::{Intent, Stage};
use crate::model::{Code, GangId, HashMap, Name, PodId, QueueKind, Reason, Source};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Pod(PodId),
    Job(JobKey),
    Claim(ObjectKey),
    Gang(GangId),
    Record(Record),
    /// A pod that kube-scheduler has set aside, and should try again.
    Sleeper(PodId),
}

#[derive(Clone, Debug)]
pub enum Goal {
    Bind(Name),
    /// Make sure that the pod isn't bound, and free its seat. If it is bound after all, evict it if a cause is given.
    Withdraw(Option<Cause>),
    Fail(Arc<Reason>),
    /// It will be evicted when its gang's rollback gets to it. Nothing is written for it until then.
    Doomed(Cause),
    Mark(Cause),
    /// Its gang stays after all.
    Unmark,
    Evict(Cause),
    Suspend(&'static str, JobChange),
    Resume(JobChange),
    /// Get the claim its volume, for this gang.
    Supply(GangId, Source),
    Probe,
    Wake,
    /// Write what a hero's plan owes the object by then.
    Record,
}

pub struct Errand {
    pub goal: Goal,
    pub in_flight: Option<ActionId>,
    /// The version of the object at the last try.
    pub tried_at: Option<Name>,
    /// A bind for this version of the pod may yet land. Binds name the version, so any newer one settles the doubt.
    pub doubt: Option<Name>,
    pub failures: u32,
    queued: bool,
}

/// An action that has not been answered.
pub struct Flight {
    pub subject: Subject,
    pub is_bind: bool,
    /// The action, if it is for a [`Record`].
    pub record: Option<Box<Action>>,
}

#[derive(Default)]
pub struct Errands {
    pub open: HashMap<Subject, Errand>,
    pub flights: SlotMap<ActionId, Flight>,
    pub binds_in_flight: usize,
    /// Gangs with binds to send, by ticket. One is sent whole before the next begins, so a crash leaves few partial.
    pub ready_gangs: BTreeSet<(u64, GangId)>,
    pub tickets: u64,
    /// All but binds. They have a window of their own, so that hanging binds can't hold up a rollback.
    others: VecDeque<Subject>,
}

impl Errands {
    pub fn goal(&self, pod: PodId) -> Option<&Goal> {
        self.open.get(&Subject::Pod(pod)).map(|errand| &errand.goal)
    }

    pub fn is_binding(&self, pod: PodId) -> bool {
        matches!(self.goal(pod), Some(Goal::Bind(_)))
    }
}

impl Scheduler {
    /// Whether stopping now would leave a write unanswered, or a gang partial that could be completed.
    pub fn is_mid_write(&self) -> bool {
        let begun = |subject: &Subject| match subject {
            Subject::Pod(pod) if self.errands.is_binding(*pod) => self
                .cache
                .pod(*pod)
                .and_then(|entry| self.lives.get(entry.gang?))
                .is_some_and(|life| life.binds.sent && !life.binds.was_refused && !self.awaits_call(*pod)),
            Subject::Pod(pod) if !matches!(self.errands.goal(*pod), Some(Goal::Evict(_))) => true,
            _ => self.errands.open[subject].queued,
        };
        !self.errands.flights.is_empty() || self.errands.open.keys().any(begun)
    }

    /// Whether binds are waiting for their turn, which status writes should not delay.
    pub fn has_binds_queued(&self) -> bool {
        !self.errands.ready_gangs.is_empty() || self.pace.paused_until().is_some()
    }

    /// Gives the object a goal, in place of any other. The first try is up to the caller.
    pub(super) fn set_goal(&mut self, subject: Subject, goal: Goal) {
        let old = self.errands.open.remove(&subject);
        let doubt = old.and_then(|old| match old.in_flight.and_then(|action| self.errands.flights.get(action)) {
            Some(flight) if flight.is_bind => old.tried_at,
            _ => old.doubt,
        });
        self.timers.set(Alarm::Retry(subject.clone()), None);
        self.errands
            .open
            .insert(subject, Errand { goal, in_flight: None, tried_at: None, doubt, failures: 0, queued: false });
    }

    pub(super) fn pursue(&mut self, subject: Subject, goal: Goal) {
        self.set_goal(subject.clone(), goal);
        if !self.conclude(&subject) {
            self.enqueue(subject);
        }
    }

    pub(super) fn finish(&mut self, subject: &Subject) {
        if self.errands.open.remove(subject).is_some() {
            self.timers.set(Alarm::Retry(subject.clone()), None);
            match subject {
                Subject::Claim(claim) => self.cache.volumes.assume(claim, None),
                Subject::Pod(pod) => self.dismiss(*pod),
                _ => {}
            }
        }
    }

    pub(super) fn enqueue(&mut self, subject: Subject) {
        if matches!(subject, Subject::Pod(pod) if self.awaits_call(pod)) {
            return;
        }
        let Some(errand) = self.errands.open.get_mut(&subject) else { return };
        if errand.in_flight.is_some() || std::mem::replace(&mut errand.queued, true) {
            return;
        }
        match (&errand.goal, subject) {
            (Goal::Bind(_), Subject::Pod(pod)) => {
                let gang = self.cache.pod(pod).and_then(|entry| entry.gang);
                if let Some((gang, life)) = gang.and_then(|gang| Some((gang, self.lives.get_mut(gang)?))) {
                    life.binds.unsent.push_back(pod);
                    self.cache.touch(gang);
                }
            }
            (_, subject) => self.errands.others.push_back(subject),
        }
    }

    /// The object has changed, which may have reached the goal, or made a try that was turned down worth repeating.
    pub(super) fn nudge(&mut self, subject: Subject) {
        if self.conclude(&subject) {
            return;
        }
        let version = match &subject {
            Subject::Pod(pod) => self.cache.pod(*pod).map(|entry| &entry.meta.version),
            Subject::Job(job) => self.cache.workload(job).map(|(meta, _)| &meta.version),
            // Its write may be to a volume, so it is left to its timer.
            Subject::Claim(_) | Subject::Gang(_) | Subject::Record(_) | Subject::Sleeper(_) => return,
        };
        let tried_at = self.errands.open.get(&subject).and_then(|errand| errand.tried_at.as_ref());
        if tried_at.is_some() && tried_at != version {
            self.enqueue(subject);
        }
    }

    /// Ends the errand if there is nothing more to write for it, and says whether it is over.
    pub(super) fn conclude(&mut self, subject: &Subject) -> bool {
        let Some(errand) = self.errands.open.get(subject) else { return true };
        let reached = match subject {
            Subject::Gang(_) | Subject::Record(_) | Subject::Sleeper(_) => false,
            Subject::Claim(claim) => {
                !matches!(&errand.goal, Goal::Supply(_, source) if self.supply_action(claim, source).is_some())
            }
            Subject::Job(job) => self.cache.workload(job).is_none_or(|(_, job)| match errand.goal {
                Goal::Resume(JobChange { admission: Some(record), .. }) => {
                    job.finished || !job.marked && job.admission == Some(record)
                }
                Goal::Resume(_) => !job.marked,
                _ => job.suspended || job.finished,
            }),
            &Subject::Pod(pod) => match (self.cache.pod(pod), &errand.goal) {
                (None, _) => true,
                (Some(entry), Goal::Doomed(_) | Goal::Mark(_) | Goal::Evict(_)) => entry.pod.terminating,
                (Some(entry), Goal::Unmark) => entry.pod.evicting.is_none(),
                (Some(entry), Goal::Withdraw(evict)) if entry.pod.node.is_some() => {
                    self.bound_after_all(pod, evict.clone());
                    return true;
                }
                (Some(entry), Goal::Fail(_)) if entry.pod.node.is_some() => {
                    self.cache.set_intent(pod, Intent::None);
                    true
                }
                (Some(entry), Goal::Withdraw(_)) if errand.doubt.as_ref() != Some(&entry.meta.version) => {
                    self.engine.unseat(pod);
                    self.cache.set_intent(pod, Intent::None);
                    true
                }
                (Some(entry), _) => entry.pod.node.is_some(),
            },
        };
        if reached {
            self.finish(subject);
        }
        reached
    }

    pub(super) fn dispatch(&mut self) {
        let window = self.pace.window();
        while self.errands.flights.len() - self.errands.binds_in_flight < window
            && let Some(subject) = self.errands.others.pop_front()
        {
            if self.take_turn(&subject)
                && let Some(action) = self.action_for(&subject)
            {
                self.send(subject, action);
            }
        }
        while self.errands.binds_in_flight < window
            && let Some(&(ticket, gang)) = self.errands.ready_gangs.first()
        {
            if !self.send_binds(gang, window - self.errands.binds_in_flight) {
                self.errands.ready_gangs.remove(&(ticket, gang));
            }
        }
    }

    /// Whether a queue entry is still wanted: the goal may have been reached, or replaced, while it waited.
    fn take_turn(&mut self, subject: &Subject) -> bool {
        self.errands.open.get_mut(subject).is_some_and(|errand| std::mem::take(&mut errand.queued))
    }

    /// Sends up to `most` of the gang's binds, and says whether it may have more.
    fn send_binds(&mut self, gang: GangId, most: usize) -> bool {
        let Some(life) = self.lives.get_mut(gang).filter(|life| life.binds.sent || !self.stopping) else {
            return false;
        };
        let Some(attempt) = life.binds.attempt.filter(|_| !life.binds.unsent.is_empty()) else { return false };
        // The first bind can't be taken back, so the whole placement is checked until one has landed.
        let unbound = self.cache.gang(gang).filter(|own| own.tally[Stage::Bound] == 0 && life.binds.sent);
        let checked = life.binds.unsent.iter().copied().take(if life.binds.sent { most } else { usize::MAX });
        let checked = checked.chain(unbound.into_iter().flat_map(|own| own.members.iter().copied()));
        let is_sound =
            |pod| self.cache.pod(pod).is_some_and(|entry| self.engine.seat_is_sound(pod, &entry.shape().rules));
        if let Some(pod) = checked.filter(|&pod| self.errands.is_binding(pod)).find(|&pod| !is_sound(pod)) {
            self.withdraw(pod, None);
            return false;
        }
        for pod in life.binds.unsent.drain(..most.min(life.binds.unsent.len())).collect::<Vec<_>>() {
            let subject = Subject::Pod(pod);
            if self.errands.is_binding(pod)
                && self.take_turn(&subject)
                && let (Some(entry), Some(Goal::Bind(node))) = (self.cache.pod(pod), self.errands.goal(pod))
            {
                let charge = self.engine.charge_of(pod).filter(|(queue, _)| queue.kind != QueueKind::BuiltIn);
                let charge = charge.map(|(queue, flavors)| {
                    Arc::new(Charge { queue: queue.clone(), flavors: flavors.into(), size: None })
                });
                self.send(subject, Action::Bind { pod: entry.meta.clone(), node: node.clone(), attempt, charge });
                self.lives[gang].binds.sent = true;
            }
        }
        self.cache.touch(gang);
        true
    }

    fn action_for(&mut self, subject: &Subject) -> Option<Action> {
        Some(match (subject, self.errands.open.get(subject)?.goal.clone()) {
            (Subject::Claim(claim), Goal::Supply(_, source)) => self.supply_action(claim, &source)?,
            (Subject::Claim(_), _) => return None,
            (Subject::Record(record), _) => self.action_for_record(record).or_else(|| {
                self.finish(subject);
                None
            })?,
            (&Subject::Gang(gang), _) => Action::Probe {
                namespace: Meta {
                    key: ObjectKey::global(&self.cache.gang(gang)?.key.key.namespace),
                    ..Meta::default()
                },
            },
            (Subject::Job(job), Goal::Suspend(label, change)) => {
                Action::Suspend { kind: job.kind, job: self.cache.workload(job)?.0.clone(), label, change }
            }
            (Subject::Job(job), Goal::Resume(change)) => {
                Action::Resume { kind: job.kind, job: self.cache.workload(job)?.0.clone(), change }
            }
            (Subject::Job(_), _) | (Subject::Pod(_), Goal::Doomed(_)) => return None,
            (&Subject::Pod(pod), Goal::Mark(cause)) => {
                Action::Mark { pod: self.cache.pod(pod)?.meta.clone(), label: Some(cause.label) }
            }
            (&Subject::Pod(pod), Goal::Unmark) => Action::Mark { pod: self.cache.pod(pod)?.meta.clone(), label: None },
            (&Subject::Pod(pod), Goal::Fail(reason)) => {
                let entry = self.cache.pod(pod)?;
                let container = entry.pod.first_container.as_deref().cloned().unwrap_or_default();
                Action::Fail { pod: entry.meta.clone(), container, reason }
            }
            (&Subject::Pod(pod), Goal::Evict(_)) if self.leave_to_job(pod) => return None,
            (&Subject::Pod(pod), Goal::Evict(cause)) => {
                let entry = self.cache.pod(pod)?;
                Action::Evict { pod: entry.meta.clone(), cause, tracked: entry.pod.tracked && !entry.pod.has_ended() }
            }
            (&Subject::Sleeper(pod), _) => Action::Wake { pod: self.cache.pod(pod)?.meta.clone() },
            (&Subject::Pod(pod), Goal::Withdraw(_)) if self.config.is_extender => {
                Action::Wake { pod: self.cache.pod(pod)?.meta.clone() }
            }
            (&Subject::Pod(pod), Goal::Withdraw(_)) => {
                let entry = self.cache.pod(pod)?;
                let failure = entry.gang.and_then(|gang| self.lives.get(gang)?.failure.clone());
                let moved =
                    || Reason::new(Code::BindFailed, "its node changed while it was being bound. It is placed again.");
                Action::Fence { pod: entry.meta.clone(), reason: failure.unwrap_or_else(moved) }
            }
            (&Subject::Pod(_), _) => {
                // The entry is from an earlier goal, and the bind keeps its own place in its gang's queue.
                self.enqueue(subject.clone());
                return None;
            }
        })
    }

    fn send(&mut self, subject: Subject, action: Action) {
        let is_bind = matches!(action, Action::Bind { .. });
        self.errands.binds_in_flight += usize::from(is_bind);
        let record = matches!(subject, Subject::Record(_)).then(|| Box::new(action.clone()));
        let id = self.errands.flights.insert(Flight { subject: subject.clone(), is_bind, record });
        if let Some(errand) = self.errands.open.get_mut(&subject) {
            (errand.in_flight, errand.tried_at) = (Some(id), Some(action.object().version.clone()));
        }
        self.timers.set(Alarm::Retry(subject), None);
        self.output.actions.push((id, action));
    }
}
