//! Where a gang stands against its minimum, and what keeps it from asking for room.

use std::borrow::Cow;

use super::{Cache, Gang, PodEntry, Stage};
use crate::api::{Job, Kind};
use crate::model::{Code, Minimum, Reason, count_of, format_duration};

pub struct Readiness {
    /// The minimum.
    pub size: u32,
    /// How many pods count toward it by having succeeded.
    pub done: u32,
    /// Pods that its JobSet makes only once the minimum has started. They need room with it, but are no part of it yet.
    pub awaited: u32,
    /// Whether the minimum is bound, or has succeeded.
    pub has_min_members: bool,
    /// What has no allocation yet.
    pub missing: Minimum,
    /// What doesn't even have a pod that could be placed.
    pub absent: Minimum,
    /// How many of its bound members it could do without.
    pub surplus: u32,
}

impl Cache {
    /// Of a gang that is no JobSet.
    pub(super) fn minimum<'a>(&self, gang: &'a Gang) -> Cow<'a, Minimum> {
        if let Some(minimum) = gang.group.as_deref().map(|(_, group)| &group.minimum).or(gang.last_minimum.as_ref()) {
            return Cow::Borrowed(minimum);
        }
        let of_job = self.own_job(gang).map(|(_, job)| job.gang_size().min(job.min_members.unwrap_or(u32::MAX)));
        let size = of_job.or_else(|| plain_totals(gang).max()).or(gang.latest_attempt().map(|attempt| attempt.size));
        Cow::Owned(Minimum::of(size.unwrap_or(1).max(1)))
    }

    pub fn readiness(&self, gang: &Gang) -> Readiness {
        if let Some(active_roles) = &gang.active_roles {
            return active_roles.readiness(gang);
        }
        let minimum = self.minimum(gang);
        let done = match self.own_job(gang).map(|(_, job)| (job, job.succeeded.max(gang.tally[Stage::Succeeded]))) {
            // Its minimum must run at once for as long as it has so many tasks left.
            Some((job, succeeded)) if job.min_members.is_some() => {
                minimum.total.saturating_sub(job.pods_needed(succeeded))
            }
            Some((_, succeeded)) => succeeded,
            None => gang.succeeded(),
        };
        let lacking = |stages: &[Stage]| {
            let of_role = |role: &_| {
                let present = gang.roles.get(role).map_or(0, |tally| tally.sum(stages) + tally[Stage::Succeeded]);
                present + gang.departed.get(role).unwrap_or(&0)
            };
            minimum.less(gang.tally.sum(stages).saturating_add(done), of_role)
        };
        Readiness {
            size: minimum.total,
            done,
            awaited: 0,
            surplus: gang.tally[Stage::Bound].saturating_sub(minimum.total.saturating_sub(done)),
            has_min_members: lacking(&[Stage::Bound]).is_met(),
            missing: lacking(&[Stage::Bound, Stage::Binding]),
            absent: lacking(&[Stage::Bound, Stage::Binding, Stage::Waiting]),
        }
    }

    /// Whether the gang's pods may ask for room. It is the cheap form of [`Cache::inadmissible_reason`].
    pub fn is_eligible(&self, gang: &Gang, readiness: &Readiness) -> bool {
        readiness.absent.is_met() && !self.is_planned(gang) && self.is_admissible(gang, readiness)
    }

    pub fn is_admissible(&self, gang: &Gang, readiness: &Readiness) -> bool {
        self.manages(&gang.key.key.namespace) && self.inadmissible_reason(gang, readiness).is_none()
    }

    /// Why the gang can't ask for room, whatever the cluster has.
    pub fn inadmissible_reason(&self, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
        self.inadmissible_reason_beyond_pods(gang, readiness).or_else(|| self.lack_of_pods(gang, readiness))
    }

    /// Why it is inadmissible, as far as its own namespace shows.
    pub fn lack_of_pods(&self, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
        let job = self.own_job(gang).map(|(_, job)| job);
        let name = &gang.key.key.name;
        let kind = job.map_or(Kind::Job, Job::kind).name();
        let stays = |(_, entry): (_, &PodEntry)| self.lingers(gang, entry);
        let detail = match self.is_planned(gang) {
            true if self.members(gang).any(stays) => {
                format!("{kind} {name} is suspended, and is queued again once its pods are going.")
            }
            true => return None,
            false if job.is_some_and(|job| job.suspended) => {
                format!("{kind} {name} is suspended, so it has no pods. Resume it to start.")
            }
            false if readiness.absent.is_met() => return None,
            false if self.lacks_only_mpi_launcher(gang, readiness) => {
                "the workers exist, and the launcher doesn't. If the MPIJob has launcherCreationPolicy: WaitForWorkersReady, \
                 set its schedulingPolicy.minAvailable to the number of workers."
                    .to_owned()
            }
            false => return Some(waiting_for_pods(gang, readiness)),
        };
        Some(Reason::new(Code::WaitingForPods, detail))
    }

    /// The MPI operator counts the launcher in the minimum even if it will make it only once the workers run.
    fn lacks_only_mpi_launcher(&self, gang: &Gang, readiness: &Readiness) -> bool {
        let is_worker = |(_, entry): (_, &PodEntry)| {
            let says = |key, value| entry.pod.identity.labels.get(key).is_some_and(|found| found == value);
            entry.stage() == Stage::Waiting
                && says("training.kubeflow.org/operator-name", "mpi-operator")
                && says("training.kubeflow.org/job-role", "worker")
        };
        readiness.absent.total == 1
            && gang.jobs.is_empty()
            && !gang.members.is_empty()
            && self.members(gang).all(is_worker)
    }

    /// Why it would be inadmissible even with all its pods.
    pub fn inadmissible_reason_beyond_pods(&self, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
        let job = self.own_job(gang).map(|(_, job)| job);
        let name = &gang.key.key.name;
        // What its queue has admitted is completed, whatever has happened to the queue since.
        let is_admitted = gang.admitted_to.is_some() && (!readiness.missing.is_met() || job.is_some());
        let of_owners = || {
            self.owners(gang)
                .filter(|_| job.is_some() || !gang.sets.is_empty())
                .find_map(|(_, job)| job.validation_error.clone())
        };
        let own_validation_error =
            gang.group.as_ref().and_then(|group| group.1.validation_error.clone()).or_else(of_owners);
        let member_validation_error =
            (!readiness.absent.is_met()).then(|| self.member_validation_error(gang)).flatten();
        let priority_validation_error = (!is_admitted).then(|| self.priority_validation_error(gang)).flatten();
        let validation_errors = [
            own_validation_error,
            member_validation_error,
            self.pod_template_validation_error(gang, readiness),
            plain_group_validation_error(gang),
            priority_validation_error,
        ];
        if let Some(validation_error) =
            validation_errors.into_iter().flatten().min_by_key(|validation_error| validation_error.code)
        {
            return Some(validation_error);
        }
        if let Some(reason) = self.missing_owner(gang) {
            return Some(reason);
        }
        let reason = |code, detail: String| Some(Reason::new(code, detail));
        if self.owner(gang).is_none() {
            return match gang.key.kind {
                Kind::Job => reason(
                    Code::WaitingForPods,
                    format!(
                        "Job {name}, which says how many pods to wait for, doesn't exist. If it was deleted, delete its pods too."
                    ),
                ),
                kind => reason(
                    Code::PodGroupNotFound,
                    format!(
                        "PodGroup {name} ({}) doesn't exist in namespace {}. Create it, or correct the name on the pod.",
                        kind.api_version(),
                        gang.key.key.namespace
                    ),
                ),
            };
        }
        let time_is_up = self.max_exec_time(gang).filter(|limit| self.record(gang).ran >= *limit).and_then(|limit| {
            let remedy = "Raise the label kueue.x-k8s.io/max-exec-time-seconds, or submit it anew.";
            reason(
                Code::NotPermitted,
                format!("the gang has used up its {} of running time. {remedy}", format_duration(limit)),
            )
        });
        let of_queue = (!is_admitted).then(|| self.queue_inadmissible_reason(gang)).flatten();
        of_queue.into_iter().chain(time_is_up).min_by_key(|reason| reason.code)
    }

    fn member_validation_error(&self, gang: &Gang) -> Option<Reason> {
        if gang.tally[Stage::Flawed] == 0 {
            return None;
        }
        let validation_errors = self
            .unplaced(gang)
            .filter_map(|(_, entry)| Some((entry.pod.template.validation_error.as_ref()?, &entry.meta.key.name)));
        let (validation_error, pod) =
            validation_errors.min_by_key(|(validation_error, pod)| (validation_error.code, *pod))?;
        Some(match gang.key.kind {
            Kind::Pod if gang.members.len() == 1 => validation_error.clone(),
            _ => Reason::new(
                validation_error.code,
                format!("the gang can't start without pod {pod}: {}", validation_error.detail),
            ),
        })
    }

    /// Whether an earlier scheduler stopped in the middle of binding this gang: the last attempt reached too few pods,
    /// and one that took part in it is still unbound. A gang that lost a member has only newer pods waiting.
    pub fn was_left_half_bound(&self, gang: &Gang) -> bool {
        gang.attempts.last_key_value().is_some_and(|(attempt, _)| {
            gang.attempts.values().sum::<u32>() < attempt.size
                && self.unplaced(gang).any(|(_, entry)| entry.meta.created <= attempt.cutoff)
        })
    }
}

/// What the members of a group of plain pods say that its size is.
fn plain_totals(gang: &Gang) -> impl Iterator<Item = u32> {
    gang.templates()
        .filter(|_| gang.key.kind == Kind::Pod)
        .filter_map(|template| Some(template.plain_group.as_ref()?.total))
}

fn plain_group_validation_error(gang: &Gang) -> Option<Reason> {
    let total = plain_totals(gang).next()?;
    let first = gang.templates().next()?;
    let key = if plain_totals(gang).any(|other| other != total) {
        "pod-group-total-count"
    } else if gang.templates().any(|template| template.queue != first.queue) {
        "queue-name"
    } else {
        return None;
    };
    let detail =
        format!("the pods of group {} differ in kueue.x-k8s.io/{key}. Give them all the same.", gang.key.key.name);
    Some(Reason::new(Code::Invalid, detail))
}

fn waiting_for_pods(gang: &Gang, Readiness { size, absent, .. }: &Readiness) -> Reason {
    let mut detail = format!(
        "{} of the {} that must start together can be placed",
        size.saturating_sub(absent.total),
        count_of(*size, "pod", "pods")
    );
    for (role, count) in absent.roles.iter().take(3) {
        detail += &format!("; role {role} lacks {count}");
    }
    let gated = gang.tally[Stage::Gated];
    let foreign = gang.tally[Stage::Foreign];
    detail += &if gated > 0 {
        format!(". {} scheduling gates, which their controller must remove.", count_of(gated, "pod has", "pods have"))
    } else if foreign > 0 {
        format!(". {} another schedulerName; give all members the same one.", count_of(foreign, "pod has", "pods have"))
    } else if gang.group.as_deref().is_some_and(|(_, group)| group.sub_groups.iter().any(|policy| policy.at_least > 0))
    {
        ". Create the rest, or lower the PodGroup's minMember and minSubGroups.".to_owned()
    } else if gang.is_job_set() {
        ". If the rest don't appear, see the Events of the JobSet and its Jobs.".to_owned()
    } else if gang.key.kind == Kind::Job {
        ". If the rest don't appear, see the Job's Events.".to_owned()
    } else if gang.key.kind == Kind::Pod {
        ". Create the rest, as kueue.x-k8s.io/pod-group-total-count says.".to_owned()
    } else {
        ". Create the rest, or lower the PodGroup's minimum.".to_owned()
    };
    Reason::new(Code::WaitingForPods, detail)
}
