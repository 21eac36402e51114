//! What a gang's objects say about its priority, its time, and its part in preemption.

use std::collections::BTreeMap;
use std::time::Duration;

use super::accounts::gang_account;
use super::heroes::hero_role_of;
use super::records::record_of;
use super::resolved_queue::charged_queue;
use super::{Cache, Gang, Readiness, Stage};
use crate::api::{Dialect, Kind, ObjectKey, Queueing, Template, Terms};
use crate::messages::{Reason, Why};
use crate::model::{AdmissionTerms, BackfillTerms, GangId, Name, QueueKey, QueueKind, Time};

const CRITICAL_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

/// Those of its PodGroup, its Job and its pods, in this order.
pub fn stated_terms<'a>(cache: &'a Cache, gang: &'a Gang) -> impl Iterator<Item = &'a Terms> {
    owners_terms(cache, gang).chain(gang.templates().map(|template| &template.terms))
}

pub fn is_paused(cache: &Cache, gang: &Gang) -> bool {
    let of_jobs = cache.jobs_of(gang).take_while(|_| gang.sets.is_empty()).map(|(_, job)| &job.terms);
    stated_terms(cache, gang).chain(of_jobs).any(|terms| terms.paused)
}

fn workload_priority(cache: &Cache, name: &Name) -> Option<i32> {
    match cache.queueing(Kind::WorkloadPriorityClass, &ObjectKey::global(name))? {
        (_, Queueing::WorkloadPriority(value)) => Some(*value),
        _ => None,
    }
}

pub fn priority_validation_error(cache: &Cache, gang: &Gang) -> Option<Reason> {
    let name = stated_terms(cache, gang).find_map(|terms| terms.priority_class.as_ref())?;
    let is_missing = workload_priority(cache, name).or(gang.class_priority).is_none();
    is_missing.then(|| Why::PriorityClassNotFound { name: name.clone() }.into())
}

/// The value of the class that the gang as a whole names. Unlike a pod's own, that is written nowhere.
pub fn class_priority(cache: &Cache, gang: &Gang) -> Option<i32> {
    let value = match stated_terms(cache, gang).find_map(|terms| terms.priority_class.as_ref()) {
        Some(name) => workload_priority(cache, name),
        None => {
            let of_group = gang.group.iter().map(|group| &group.1.priority_class);
            let name =
                of_group.chain(cache.owners(gang).map(|(_, job)| &job.priority_class)).find(|name| !name.is_empty())?;
            cache.priority_classes.get(name).map(|class| class.value)
        }
    };
    value.or(gang.class_priority)
}

/// The gang has room, and keeps this priority if its class is deleted or misspelt.
pub fn keep_priority(cache: &mut Cache, id: GangId) {
    if let Some(priority) = cache.gangs.get(id).and_then(|gang| class_priority(cache, gang)) {
        cache.gangs[id].class_priority = Some(priority);
    }
}

/// Reads back the priority that an earlier scheduler kept. Its user can edit the record, so a gang that waits gets
/// no more than it could by naming a class.
pub fn recover_priority(cache: &mut Cache, id: GangId) {
    let Some(gang) = cache.gangs.get(id) else { return };
    let of_pods = gang.latest_attempt().filter(|_| gang.bound() > 0).and_then(|attempt| attempt.priority);
    let highest = || {
        let classes = cache.all_queueing(Kind::WorkloadPriorityClass);
        classes.filter_map(|(meta, _)| workload_priority(cache, &meta.key.name)).fold(0, i32::max)
    };
    cache.gangs[id].class_priority = of_pods.or_else(|| Some(record_of(cache, gang).priority?.min(highest())));
}

pub fn gang_priority(cache: &Cache, gang: &Gang) -> i32 {
    class_priority(cache, gang).unwrap_or_else(|| match gang.group.as_deref() {
        // Volcano never looks at the pods' priority.
        Some((_, group)) if group.dialect == Dialect::Volcano => priority_of_class(cache, &group.priority_class),
        _ => gang.templates().map(|template| priority_of(cache, template)).max().unwrap_or(0),
    })
}

pub fn priority_of(cache: &Cache, template: &Template) -> i32 {
    template.priority.unwrap_or_else(|| priority_of_class(cache, &template.priority_class))
}

fn priority_of_class(cache: &Cache, name: &Name) -> i32 {
    // Kubernetes takes the lowest default if a race has left several.
    let default =
        || cache.priority_classes.values().filter(|class| class.global_default).map(|class| class.value).min();
    let built_in = CRITICAL_CLASSES.iter().find(|(class, _)| class == name).map(|(_, value)| *value);
    cache.priority_classes.get(name).map(|class| class.value).or(built_in).or_else(default).unwrap_or(0)
}

/// In a ClusterQueue, only the queue's policy decides.
pub fn gang_preempts(cache: &Cache, gang: &Gang, queue: &QueueKey) -> bool {
    let class_forbids = |name| cache.priority_classes.get(name).is_some_and(|class| class.never_preempts);
    let forbids = gang.group.as_deref().is_some_and(|(_, group)| class_forbids(&group.priority_class))
        || gang.templates().any(|template| template.never_preempts || class_forbids(&template.priority_class));
    cache.config.preemption.enable && (queue.kind == QueueKind::ClusterQueue || !forbids)
}

/// Whether Tutti may take the gang off its nodes.
pub fn is_in_charge_of(cache: &Cache, gang: &Gang) -> bool {
    cache.manages(gang.namespace()) && (gang.ours > 0 || gang.members.is_empty()) && !was_placed_by_another(cache, gang)
}

/// The simulator answers to every name, and stands in for Volcano. What others have placed stays theirs.
pub fn was_placed_by_another(cache: &Cache, gang: &Gang) -> bool {
    let is_foreign = |template: &Template| {
        !matches!(template.scheduler.as_str(), "" | "volcano")
            && !cache.config.scheduler_names.contains(&template.scheduler)
    };
    cache.config.any_scheduler_name
        && gang.bound() > 0
        && gang.latest_attempt().is_none()
        && gang.templates().any(is_foreign)
}

fn is_critical(gang: &Gang) -> bool {
    let is_critical = |template: &Template| CRITICAL_CLASSES.iter().any(|(name, _)| template.priority_class == *name);
    gang.key.key.namespace == "kube-system" || gang.templates().any(is_critical)
}

/// Those of its PodGroup and its Job, which speak for all its pods.
fn owners_terms<'a>(cache: &'a Cache, gang: &'a Gang) -> impl Iterator<Item = &'a Terms> {
    let of_group =
        |is_copy| gang.group.as_deref().filter(|(_, group)| group.is_copy() == is_copy).map(|(_, group)| &group.terms);
    of_group(false).into_iter().chain(cache.owners(gang).map(|(_, job)| &job.terms)).chain(of_group(true))
}

/// What only its pods say counts if all of them say it.
pub fn backfill_terms(cache: &Cache, gang: &Gang) -> BackfillTerms {
    let pods = || gang.templates().map(|template| &template.terms);
    let of_pods = pods().map(|terms| terms.runtime).reduce(|a, b| Some(a?.max(b?))).flatten();
    BackfillTerms {
        runtime: owners_terms(cache, gang).filter_map(|terms| terms.runtime).chain(of_pods).min(),
        preemptible: owners_terms(cache, gang).any(|terms| terms.preemptible)
            || pods().map(|terms| terms.preemptible).min() == Some(true),
        backfilled: gang.bound() > 0 && gang.latest_attempt().is_some_and(|attempt| attempt.backfill),
        has_overrun: false,
        later_rounds: cache
            .own_workload(gang)
            .filter(|_| gang.key.kind == Kind::Job)
            .map_or(0, |(_, job)| job.pods().later_rounds()),
        is_long_running: gang.templates().any(|template| template.long_running),
    }
}

pub fn admission_terms(cache: &Cache, gang: &Gang, readiness: &Readiness, keeps_room: bool) -> AdmissionTerms {
    let queue = charged_queue(cache, gang).unwrap_or_else(|| QueueKind::Volcano.named(Name::default()));
    let has_bundles = gang.group.as_deref().is_some_and(|(_, group)| !group.sub_groups.is_empty())
        || gang
            .templates()
            .any(|template| template.topology.as_ref().is_some_and(|topology| !topology.slices.is_empty()));
    let is_divisible =
        readiness.has_min_members && !has_bundles && !owners_terms(cache, gang).any(|terms| terms.goes_whole);
    let of_set = gang
        .active_roles
        .iter()
        .filter(|_| is_divisible && readiness.surplus > 0)
        .flat_map(|active_roles| active_roles.surplus(gang));
    let roles = gang
        .group
        .as_deref()
        .filter(|_| is_divisible && !gang.is_set())
        .into_iter()
        .flat_map(|(_, group)| &group.minimum.roles);
    let spare = |(role, needed): (&Name, &u32)| {
        let present = gang.roles.get(role).map_or(0, |tally| tally.sum(&[Stage::Bound, Stage::Succeeded]));
        (role.clone(), (present + gang.departed.get(role).unwrap_or(&0)).saturating_sub(*needed))
    };
    let vital = gang
        .templates()
        .filter(|template| template.is_required && !template.role.is_empty())
        .map(|template| (template.role.clone(), 0));

    let role_surplus: BTreeMap<_, _> =
        roles.map(spare).chain(of_set.map(|(role, count)| (role.clone(), count))).chain(vital).collect();

    let hero = hero_role_of(cache, gang).hero().cloned();
    let is_critical = is_critical(gang);
    let is_out_of_reach = hero.is_some() || !is_in_charge_of(cache, gang);
    let is_exempt = || is_critical || stated_terms(cache, gang).any(|terms| terms.protected);
    AdmissionTerms {
        priority: gang_priority(cache, gang),
        account: gang_account(cache, gang, &queue),
        bare: gang.bare > 0,
        queued: (queued_at(cache, gang), gang.arrival),
        surplus: if is_divisible { readiness.surplus } else { 0 },
        role_surplus: role_surplus.into(),
        protected: gang.tally[Stage::Binding] > 0
            || is_out_of_reach
            || queue.kind != QueueKind::ClusterQueue && is_exempt(),
        immune: is_out_of_reach || is_critical,
        backfill: backfill_terms(cache, gang),
        hero: hero.into(),
        keeps_room,
        checkpoint: checkpoint_of(cache, gang),
        queue,
    }
}

/// The work before it is not lost in an eviction.
pub fn checkpoint_of(cache: &Cache, gang: &Gang) -> Option<Time> {
    let of_pods = gang.member_templates().map(|template| template.terms.checkpoint).min().flatten();
    owners_terms(cache, gang).filter_map(|terms| terms.checkpoint).chain(of_pods).max()
}

/// The time by which it has its place in line.
pub fn queued_at(cache: &Cache, gang: &Gang) -> Time {
    // Trainer makes the PodGroup anew for each run.
    let train_job = cache.own_workload(gang).filter(|(_, job)| job.kind.runs_as() != job.kind).map(|(meta, _)| meta);
    record_of(cache, gang).requeued.max(train_job.or(cache.owner(gang)).map(|meta| meta.created)).unwrap_or_default()
}

pub fn max_exec_time(cache: &Cache, gang: &Gang) -> Option<Duration> {
    stated_terms(cache, gang).find_map(|terms| terms.max_exec_time)
}
