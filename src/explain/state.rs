//! Where a workload stands, as its own objects show it.

use std::collections::BTreeSet;

use super::State;
use super::namespace::Namespace;
use super::published::Event;
use super::subject::Subject;
use super::text::{ago, moment};
use crate::api::{Kind, Phase, Workload, WorkloadKey};
use crate::cache::{
    Gang, PodEntry, Stage, awaits_admission, backfill_terms, is_paused, is_planned, notices_on, pods_due, readiness_of,
};
use crate::model::{EvictionCause, Name, Time, count_of};

impl Namespace {
    /// `is_told` says whether Tutti has published a reason for it.
    pub(super) fn state_of(
        &self,
        subject: &Subject<'_>,
        event: Option<&Event>,
        is_told: bool,
        now: Time,
    ) -> (State, String) {
        let owner = self.owner_of(subject);
        let is_foreign = !is_told && event.is_none() && !self.is_tuttis(subject, owner);
        let settled = match subject.pod {
            Some(pod) => self.state_of_pod(pod, now),
            None => self.outcome(subject).or_else(|| self.running(subject.gang?, owner, now)),
        };
        let scheduler = self.scheduler_of(subject).map_or("default-scheduler", Name::as_str);
        if let Some((state, summary)) = settled {
            let by =
                (is_foreign && state == State::Running).then(|| format!(" Its scheduler is {scheduler}, not Tutti."));
            return (state, summary + &by.unwrap_or_default());
        }
        if subject.gang.map_or(owner.is_some_and(|job| job.terms.paused), |gang| is_paused(&self.cache, gang)) {
            return (State::Paused, "`tutti resume` gives it back its place in its queue.".into());
        }
        if let Some(job) = owner.filter(|job| self.is_suspended_by_user(subject, job, is_told)) {
            let kind = job.kind.name();
            let how = "`tutti resume` starts it";
            return (State::Paused, format!("The {kind} was suspended by its user, so Tutti leaves it alone. {how}."));
        }
        if is_foreign {
            let says = self.refusal(subject).map(|message| format!(" That one says: {message}")).unwrap_or_default();
            let remedy = "For Tutti to take it, delete it and create it again with schedulerName: tutti.";
            return (State::OtherScheduler, format!("Its scheduler is {scheduler}, not Tutti. {remedy}{says}"));
        }
        let is_on_its_way = |event: &&Event| {
            matches!(event.reason, "AwaitingVolumes" | "AwaitingDevices")
                || event.reason == "Admitted" && !is_told && owner.is_some_and(|job| !job.suspended)
        };
        match event.filter(is_on_its_way) {
            Some(event) => (State::Starting, event.message.to_string()),
            None => (State::Waiting, self.wait_in_words(subject, owner, now)),
        }
    }

    /// The topmost workload that may be suspended.
    fn owner_of(&self, subject: &Subject<'_>) -> Option<&Workload> {
        let of_gang = subject.gang.and_then(|gang| {
            let face = self.cache.event_target(gang).map(|(kind, meta)| WorkloadKey { kind, key: meta.key.clone() });
            let face = face.filter(|job_key| job_key.kind.is_workload());
            self.cache.workload(face.as_ref().or(gang.paused_jobs.first())?).map(|(_, job)| job)
        });
        let job_key = self.job_of(subject);
        job_key.filter(|job| job.kind == Kind::Job && !job.managed).or(of_gang).or(job_key)
    }

    fn job_of(&self, subject: &Subject<'_>) -> Option<&Workload> {
        self.cache.workload(&WorkloadKey { kind: subject.kind, key: subject.key.clone() }).map(|(_, job)| job)
    }

    pub(super) fn scheduler_of<'a>(&'a self, subject: &Subject<'a>) -> Option<&'a Name> {
        let pod = subject.pod.or_else(|| Some(self.cache.members(subject.gang?).next()?.1));
        let of_workload = || {
            let (_, job) =
                self.cache.workload(&WorkloadKey { kind: subject.kind.runs_as(), key: subject.key.clone() })?;
            job.pod_sets.iter().map(|pods| &pods.scheduler).max_by_key(|name| self.config.answers_to(name))
        };
        pod.map(|entry| &entry.pod.template.scheduler).or_else(of_workload)
    }

    /// The scheduler's configuration may have more names than this one, so its marks count too.
    fn is_tuttis(&self, subject: &Subject<'_>, owner: Option<&Workload>) -> bool {
        self.scheduler_of(subject).is_none_or(|name| self.config.answers_to(name))
            || subject.gang.is_some_and(|gang| gang.latest_attempt().is_some())
            || owner.is_some_and(|job| job.suspended_for.is_some() || job.admission.is_some())
    }

    /// A `default` LocalQueue that can't be seen may have queued it, and then Tutti has given a reason.
    fn is_suspended_by_user(&self, subject: &Subject<'_>, job: &Workload, is_told: bool) -> bool {
        let may_be_queued = self.forbidden.contains(&Kind::LocalQueue) && job.admission.is_none() && !job.has_run;
        let key = subject.gang.filter(|_| job.kind != Kind::Job).map_or(&subject.key, |gang| &gang.key.key);
        let is_owner_unseen = job.managed || job.parent.is_some();
        let is_queued = awaits_admission(&self.cache, key, job) || may_be_queued && is_told;
        job.suspended && !is_owner_unseen && !is_queued
    }

    fn state_of_pod(&self, PodEntry { pod, .. }: &PodEntry, now: Time) -> Option<(State, String)> {
        Some(match (pod.phase, &pod.node) {
            (Phase::Succeeded, _) => (State::Finished, "It has succeeded.".into()),
            (Phase::Failed, _) => match &pod.rare.verdict {
                Some(verdict) => (State::Failed, format!("Tutti failed it instead of letting it wait. {}", verdict.0)),
                None => (State::Failed, "It has failed. See its status and its logs.".into()),
            },
            _ if pod.terminating => (State::Finished, "It is being deleted.".into()),
            (Phase::Pending, Some(node)) => {
                (State::Starting, format!("It is bound to {node}. If it doesn't come up, see its Events there."))
            }
            (_, Some(node)) => {
                let since = pod.started.map(|time| format!(" since {}", moment(time, now))).unwrap_or_default();
                let notice = pod.template.terms.evict_at.as_ref().map(|evict_at| eviction_in_words(evict_at.time, now));
                (State::Running, format!("It runs on {node}{since}.{}", notice.unwrap_or_default()))
            }
            (_, None) => return None,
        })
    }

    fn outcome(&self, subject: &Subject<'_>) -> Option<(State, String)> {
        let of_job = self.job_of(subject).map(|job| job.finished.then_some(job.has_succeeded));
        let of_gang = || {
            let gang = subject.gang?;
            let phase = gang.group.as_deref().map_or("", |(_, group)| group.status.phase.as_str());
            let succeeded = gang.tally[Stage::Succeeded];
            let failed = gang.tally[Stage::Failed];
            let have_ended = succeeded + failed > 0 && gang.paused_jobs.is_empty() && !gang.is_set();
            let is_over = matches!(phase, "Completed" | "Finished" | "Failed") || have_ended;
            let is_empty = gang.unbound() + gang.bound() == 0;
            gang.outcome().or((is_over && is_empty).then_some(failed == 0 && phase != "Failed"))
        };
        let verdict = || self.cache.members(subject.gang?).find_map(|(_, entry)| entry.pod.rare.verdict.as_ref());
        Some(match (of_job.unwrap_or_else(of_gang)?, verdict()) {
            (true, _) => (State::Finished, "It has succeeded.".into()),
            (_, Some(verdict)) => (State::Failed, format!("Tutti failed it instead of letting it wait. {}", verdict.0)),
            _ => (State::Failed, "It has failed, or is being deleted. See its status and its pods.".into()),
        })
    }

    fn running(&self, gang: &Gang, owner: Option<&Workload>, now: Time) -> Option<(State, String)> {
        let bound = gang.bound();
        let waiting = gang.unbound();
        // Without its PodGroup in sight, the minimum is that of its last attempt.
        if bound == 0
            || owner.is_some_and(|job| job.suspended)
            || waiting > 0 && !readiness_of(&self.cache, gang).has_min_members
        {
            return None;
        }
        let nodes: BTreeSet<&Name> = self.cache.members(gang).filter_map(|(_, entry)| entry.pod.occupies()).collect();
        let pods = count_of(bound, "pod is", "pods are");
        let nodes = count_of(nodes.len() as u64, "node", "nodes");
        let since = self.start_of(gang).map(|time| format!(" since {}", moment(time, now)));
        let mut sentences = format!("{pods} on {nodes}{}.", since.unwrap_or_default());
        if gang.running < bound {
            let pods = count_of(bound - gang.running, "of them has", "of them have");
            sentences += &format!(" {pods} yet to come up; if that lasts, see the pods' Events.");
        }
        let members = self.cache.members(gang).map(|(_, entry)| entry).filter(|entry| entry.stage() == Stage::Bound);
        let unready = members.filter(|entry| entry.pod.phase != Phase::Pending && !entry.pod.ready);
        let unready: Vec<_> =
            unready.filter_map(|entry| Some((&entry.meta.key.name, entry.pod.node.as_ref()?))).collect();
        if let Some((pod, node)) = unready.iter().min() {
            let pods = count_of(unready.len() as u64, "of them is", "of them are");
            let which = if unready.len() > 1 { ", such as" } else { ":" };
            sentences += &format!(" {pods} not Ready{which} {pod} on {node}.");
        }
        let readiness = readiness_of(&self.cache, gang);
        if !readiness.has_min_members && !readiness.absent.is_met() {
            let pods = count_of(readiness.absent.total.max(1), "pod", "pods");
            sentences += &format!(
                " It lacks {pods} of its minimum of {}, which its controller has yet to make.",
                readiness.size
            );
        }
        sentences.extend(self.end_of(gang).map(|end| format!(" Its declared runtime ends at {}.", moment(end, now))));
        sentences.extend(
            notices_on(&self.cache, gang)
                .map(|(.., evict_at)| evict_at.time)
                .max()
                .map(|at| eviction_in_words(at, now)),
        );
        if let Some((_, pod)) = self.cache.unplaced(gang).next() {
            let pods = count_of(waiting, "pod above the minimum waits", "pods above the minimum wait");
            sentences += &format!(" {pods}; ask about pod/{} for why.", pod.meta.key.name);
        }
        Some((if gang.running == 0 { State::Starting } else { State::Running }, sentences))
    }

    pub(super) fn start_of(&self, gang: &Gang) -> Option<Time> {
        let bound = self.cache.members(gang).filter(|(_, entry)| entry.stage() == Stage::Bound);
        bound.filter_map(|(_, entry)| entry.pod.started).min()
    }

    pub(super) fn end_of(&self, gang: &Gang) -> Option<Time> {
        Some(self.start_of(gang)? + backfill_terms(&self.cache, gang).runtime?)
    }

    fn wait_in_words(&self, subject: &Subject<'_>, owner: Option<&Workload>, now: Time) -> String {
        let Some(gang) = subject.gang else {
            return match subject.kind {
                Kind::TrainJob if self.forbidden.contains(&Kind::JobSet) => "It has no pods yet.".into(),
                Kind::TrainJob => {
                    "Trainer has not made its JobSet, so Tutti has nothing to plan. See its Events.".into()
                }
                Kind::CronJob => "None of its Jobs waits or runs now.".into(),
                _ => "It has no pods, and Tutti has nothing to plan. See its Events.".into(),
            };
        };
        let size = if is_planned(&self.cache, gang) {
            pods_due(&self.cache, gang)
        } else if self.cache.owner(gang).is_none() {
            gang.unbound()
        } else {
            readiness_of(&self.cache, gang).size
        };
        let created = subject.pod.map(|entry| &entry.meta).or(self.cache.owner(gang)).map(|meta| meta.created);
        let created = created.or_else(|| self.cache.members(gang).map(|(_, entry)| entry.meta.created).min());
        let mut sentences = Vec::new();
        sentences.extend(created.map(|time| format!("It was created {}.", ago(time, now))));
        match self.cache.event_target(gang).map_or(gang.key.kind, |(kind, _)| kind) {
            kind if kind == subject.kind && gang.key.key == subject.key => {}
            _ if subject.census.is_some() => {}
            _ if gang.key.kind == Kind::Pod => sentences.push(format!("Its gang is {}.", gang.key)),
            kind => sentences.push(format!("Its gang is {} {}.", kind.name(), gang.key.key.name)),
        }
        if size > 1 {
            sentences.push(format!("{size} pods must start together."));
        }
        if owner.is_some_and(|job| job.suspended_for == Some(EvictionCause::Preempted)) {
            sentences.push("It was preempted, and resumes by itself.".into());
        }
        sentences.join(" ")
    }
}

fn eviction_in_words(time: Time, now: Time) -> String {
    format!(" It will be evicted at {}; write a checkpoint before then.", moment(time, now))
}
