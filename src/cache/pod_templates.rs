//! Suspended Jobs: which of them wait for Tutti, and the pods that they would make.

use std::sync::Arc;

use super::devices::PodView;
use super::later_pods::build_later_template;
use super::layout::LayoutMember;
use super::placeholders::placeholders_for;
use super::pods::WithClaims;
use super::requests::{request_of, request_with, seen_members};
use super::resolved_queue::{has_default_queue, resolved_queue};
use super::{Cache, Gang, PodEntry, Readiness, Stage};
use crate::api::{
    ClaimUse, JobRef, Kind, LimitRange, Meta, ObjectKey, Pod, PodIndex, PodTemplate, Queueing, RuntimeClass, Template,
    Workload,
};
use crate::messages::{Reason, Why};
use crate::model::{Certainty, EvictionCause, GangId, GangRequest, Minimum, Name, PodId, QueueKind, Urgency};

/// As many as Kubernetes allows an Indexed Job.
pub(super) const MAX_PLANNED_PODS: u32 = 100_000;

/// Whether it is up to Tutti to resume the Job. One that its user or its owner has paused stays paused.
pub fn awaits_admission(cache: &Cache, key: &ObjectKey, job: &Workload) -> bool {
    let is_new = || job.admission.is_none() && !cache.has_run(key, job);
    // Tutti gives a reason only to those that wait for it.
    let is_its_owners = job.has_owner && job.reported_code.is_none();
    job.suspended
        && !job.finished
        && !job.managed
        && (job.suspended_for.is_some() || !is_its_owners && is_queued(cache, key, job) && is_new())
}

/// Whether the gang's pods exist only for an autoscaler to see. It is still planned from its templates.
pub fn is_resumed_to_ask(cache: &Cache, gang: &Gang) -> bool {
    let is_suspended_by_user = |job: &Workload| job.suspended && job.suspended_for.is_none();
    let asks = |job: &Workload| job.asked().is_some() && !job.finished && !job.managed && !is_suspended_by_user(job);
    gang.bound() == 0 && cache.own_workload(gang).is_some_and(|(_, job)| asks(job))
}

pub fn is_queued(cache: &Cache, key: &ObjectKey, job: &Workload) -> bool {
    job.queue.is_some() || has_default_queue(cache, key)
}

/// How many pods the Job that is this gang runs at once, from now on.
pub fn pods_due(cache: &Cache, gang: &Gang) -> u32 {
    match (&gang.active_roles, cache.own_workload(gang)) {
        (Some(active_roles), _) => active_roles.pods_due(gang),
        (None, Some((_, job))) => job.pods_due(gang.succeeded_in(job)),
        (None, None) => 0,
    }
}

/// Whether a new pod takes the place of one that has just succeeded.
pub fn has_successor(cache: &Cache, gang: &Gang) -> bool {
    match &gang.active_roles {
        Some(active_roles) => active_roles.is_serial(),
        None => cache.own_workload(gang).is_some_and(|(_, job)| pods_due(cache, gang) >= job.pods().parallelism.max(1)),
    }
}

/// Whether the gang is a Job that waits to be admitted, and has no pods that could be bound.
pub fn is_planned(cache: &Cache, gang: &Gang) -> bool {
    let Some((meta, job)) = cache.own_workload(gang).filter(|_| gang.pod_template.is_some() || gang.is_set()) else {
        return false;
    };
    // Outside queues, a Job that was rolled back waits with its pods, as it did at first.
    let is_unqueued = || resolved_queue(cache, gang).is_ok_and(|resolved| resolved.queue.kind == QueueKind::BuiltIn);
    let was_rolled_back = job.suspended_for.is_some_and(EvictionCause::is_failure);
    let waits = awaits_admission(cache, &meta.key, job) || job.asked().is_some() && is_resumed_to_ask(cache, gang);
    waits && pods_due(cache, gang) > 0 && !(was_rolled_back && is_unqueued())
}

pub fn pod_template_validation_error(cache: &Cache, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
    if readiness.awaited == 0 && !is_planned(cache, gang) {
        return None;
    }
    // A later stage that can never run is worth knowing of before the earlier ones have.
    let of_roles = gang.active_roles.iter().flat_map(|active_roles| &active_roles.roles).map(|role| &role.template);
    let mut templates = gang.pod_template.as_deref().into_iter().chain(of_roles);
    let error = templates.find_map(|template| match template {
        Ok(template) => template.validation_error.clone(),
        Err(error) => Some(error.clone()),
    });
    error.or_else(|| {
        (pods_due(cache, gang) > MAX_PLANNED_PODS).then(|| Why::TooManyToPlan { most: MAX_PLANNED_PODS }.into())
    })
}

/// The pod as the API server would make it, in the namespace of `beside`.
pub fn defaulted(cache: &Cache, beside: &ObjectKey, pod_template: &PodTemplate) -> Result<Template, Reason> {
    let (ranges, class) = defaults_for(cache, beside, pod_template);
    let mut template = pod_template.defaulted(&ranges, class)?;
    cache.resource_tolerations.add_to(&mut template);
    Ok(template)
}

pub fn defaults_for<'a>(
    cache: &'a Cache,
    beside: &'a ObjectKey,
    pod_template: &PodTemplate,
) -> (Vec<&'a LimitRange>, Option<&'a RuntimeClass>) {
    let ranges = cache.queueing_beside(Kind::LimitRange, beside).filter_map(|object| match object {
        Queueing::LimitRange(range) => Some(range),
        _ => None,
    });
    let class = pod_template.runtime_class.as_ref().and_then(|name| {
        match cache.queueing(Kind::RuntimeClass, &ObjectKey::global(name)) {
            Some((_, Queueing::RuntimeClass(class))) => Some(class),
            _ => None,
        }
    });
    (ranges.collect(), class)
}

/// Scheduling gates may never be removed, and tolerations may never be added.
fn certainty_of<'a>(cache: &Cache, mut pod_templates: impl Iterator<Item = &'a Arc<PodTemplate>>) -> Certainty {
    let is_guess = pod_templates
        .any(|pod_template| pod_template.gated || cache.resource_tolerations.is_guessing(pod_template.template()));
    if is_guess { Certainty::Guess } else { Certainty::Template }
}

/// Works out the pods of a Job that is suspended, or that may have been resumed a moment ago.
pub fn build_pod_template(cache: &mut Cache, id: GangId) {
    let gang = &cache.gangs[id];
    let job =
        cache.own_workload(gang).filter(|(_, job)| !gang.jobs.is_empty() && (job.suspended || job.admission.is_some()));
    let drawn = job.and_then(|(meta, job)| {
        Some(defaulted(cache, &meta.key, job.pods().pod_template.as_ref().filter(|_| !job.finished)?))
    });
    let meta = job.map(|(meta, _)| meta.clone()).unwrap_or_default();
    let drawn = drawn.map(|drawn| Box::new(drawn.map(|template| with_named_claims(cache, &meta, template))));
    let gang = &mut cache.gangs[id];
    if gang.pod_template != drawn {
        (gang.pod_template, gang.revision) = (drawn, gang.revision + 1);
        cache.dirty.insert(id);
    }
}

/// A volume's claim that is made for each pod doesn't exist yet, and is left to the pod. A ResourceClaim of that sort
/// is planned from its template.
pub fn with_named_claims(cache: &mut Cache, job: &Meta, mut template: Template) -> Arc<Template> {
    template.claims.retain(|claim| matches!(claim, ClaimUse::Named(_)));
    if !template.claims.is_empty() {
        template.shape = cache.volumes.shape_with(job, &template.shape, &template.claims, false);
    }
    if template.resource_claims.as_ref().is_some_and(|claims| cache.devices.concern(claims)) {
        let mut with_claims = WithClaims { shape: template.shape.clone(), ..WithClaims::default() };
        let view = PodView {
            meta: job,
            template: &template,
            id: None,
            names: None,
            has_node: false,
            is_binding: false,
            is_ours: false,
        };
        cache.devices.work_in(&view, &mut with_claims, &cache.nodes);
        template.shape = with_claims.shape;
        template.validation_error = template.validation_error.or(with_claims.problem);
    }
    let mut template = Arc::new(template);
    cache.templates.intern(&mut template);
    template
}

pub fn rebuild_pod_templates(cache: &mut Cache, affected: impl Fn(&Gang) -> bool) {
    let gangs = cache.gangs.iter().filter(|(_, gang)| (gang.pod_template.is_some() || gang.is_set()) && affected(gang));
    for id in gangs.map(|(id, _)| id).collect::<Vec<_>>() {
        cache.sets.outdated.extend(cache.gangs[id].is_set().then_some(id));
        build_pod_template(cache, id);
    }
    for key in cache.sets.later_templates.keys().cloned().collect::<Vec<_>>() {
        build_later_template(cache, &key);
    }
}

/// What the pods that have no allocation will ask for, once they exist. `allocation` gives the node of a pod that
/// has one. A Job that can do with fewer pods asks for at `most` so many.
pub fn planned_request<'a>(
    cache: &'a Cache,
    gang: &'a Gang,
    most: u32,
    urgency: Urgency,
    allocation: impl Fn(PodId) -> Option<&'a Name>,
) -> Option<Result<GangRequest, Reason>> {
    if let Some(active_roles) = &gang.active_roles {
        let placeholders = placeholders_for(cache, gang, active_roles, &[Stage::Binding, Stage::Bound]);
        let mut seen = seen_members(cache, gang, allocation);
        seen.retain(|seen| seen.entry.stage() != Stage::Waiting);
        let request = request_with(cache, gang, seen, &placeholders, Minimum::default(), urgency);
        let certainty = match gang.group.is_none() && !gang.key.kind.is_set() {
            // Its PodGroup may yet ask for more, such as a topology.
            true => Certainty::Guess,
            false => certainty_of(cache, active_roles.running().filter_map(|(_, role)| role.pod_template.as_ref())),
        };
        return Some(request.map(|request| GangRequest { certainty, ..request }));
    }
    let (meta, job) = cache.own_workload(gang)?;
    let template = gang.pod_template.as_deref()?.as_ref().ok()?;
    let pod = Pod {
        template: template.clone(),
        identity: job.pods().pod_template.as_ref()?.identity.clone(),
        job: Some(Arc::new(JobRef { name: meta.key.name.clone(), uid: meta.uid.clone() })),
        ..Pod::default()
    };
    let least = job.pods().min_parallelism.filter(|_| job.suspended || job.asked().is_some());
    let needed = job.pods_needed(gang.succeeded_in(job)).min(MAX_PLANNED_PODS);
    let count = pods_due(cache, gang).min(MAX_PLANNED_PODS).min(most.max(least.unwrap_or(needed)));
    // Only slices tell the members apart.
    let has_slices = template.topology.as_ref().is_some_and(|topology| !topology.slices.is_empty());
    let (distinct, each) = if has_slices { (count, 1) } else { (1, count) };
    let entry = |index| {
        PodEntry::placeholder(Pod {
            index: job.pods().indexed.then_some(PodIndex { job: 0, pod: index }),
            ..pod.clone()
        })
    };
    let entries: Vec<PodEntry> = (0..distinct).map(entry).collect();
    let seen = (0..).zip(&entries).map(|(index, entry)| LayoutMember {
        id: PodId::expected(index),
        entry,
        count: each,
        node: None,
    });
    let missing = Minimum::of(if least.is_some() { count } else { needed });
    let request = request_of(cache, gang, seen.filter(|_| count > 0).collect(), missing, urgency);
    Some(request.map(|request| GangRequest {
        certainty: certainty_of(cache, job.pods().pod_template.iter()),
        least,
        ..request
    }))
}
