//! Suspended Jobs: which of them wait for Tutti, and the pods that they would make.

use std::sync::Arc;

use super::layout::Seen;
use super::{Cache, Gang, PodEntry, Readiness, Stage};
use crate::api::{
    ClaimUse, Job, JobRef, Kind, LimitRange, Meta, ObjectKey, Pod, PodIndex, PodTemplate, Queueing, RuntimeClass,
    Template,
};
use crate::model::{Basis, Code, EvictionCause, GangId, GangRequest, Minimum, Name, PodId, QueueKind, Reason, Urgency};

/// As many as Kubernetes allows an Indexed Job.
pub(super) const MAX_PLANNED_PODS: u32 = 100_000;

impl Cache {
    /// Whether it is up to Tutti to resume the Job. One that its user or its owner has paused stays paused.
    pub fn awaits_admission(&self, key: &ObjectKey, job: &Job) -> bool {
        let is_new = || job.admission.is_none() && !self.has_run(key, job);
        // Tutti gives a reason only to those that wait for it.
        let is_its_owners = job.has_owner && job.reported_code.is_none();
        job.suspended
            && !job.finished
            && !job.managed
            && (job.suspended_for.is_some() || !is_its_owners && self.is_queued(key, job) && is_new())
    }

    pub(super) fn is_queued(&self, key: &ObjectKey, job: &Job) -> bool {
        job.queue.is_some() || self.has_default_queue(key)
    }

    /// How many pods the Job that is this gang runs at once, from now on.
    pub fn pods_due(&self, gang: &Gang) -> u32 {
        match (&gang.active_roles, self.own_job(gang)) {
            (Some(active_roles), _) => active_roles.pods_due(gang),
            (None, Some((_, job))) => job.pods_due(job.succeeded.max(gang.tally[Stage::Succeeded])),
            (None, None) => 0,
        }
    }

    /// Whether a new pod takes the place of one that has just succeeded.
    pub fn has_successor(&self, gang: &Gang) -> bool {
        match &gang.active_roles {
            Some(active_roles) => active_roles.is_serial(),
            None => self.own_job(gang).is_some_and(|(_, job)| self.pods_due(gang) >= job.parallelism.max(1)),
        }
    }

    /// Whether the gang is a Job that waits, without pods, to be admitted.
    pub fn is_planned(&self, gang: &Gang) -> bool {
        let Some((meta, job)) = self.own_job(gang).filter(|_| gang.pod_template.is_some() || gang.is_job_set()) else {
            return false;
        };
        // Outside queues, a Job that was rolled back waits with its pods, as it did at first.
        let is_unqueued = || self.resolved_queue(gang).is_ok_and(|resolved| resolved.queue.kind == QueueKind::BuiltIn);
        let was_rolled_back = job.suspended_for.is_some_and(EvictionCause::is_failure);
        self.awaits_admission(&meta.key, job) && self.pods_due(gang) > 0 && !(was_rolled_back && is_unqueued())
    }

    pub(super) fn pod_template_validation_error(&self, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
        if readiness.awaited == 0 && !self.is_planned(gang) {
            return None;
        }
        // A later stage that can never run is worth knowing of before the earlier ones have.
        let of_roles = gang.active_roles.iter().flat_map(|active_roles| &active_roles.roles).map(|role| &role.template);
        let mut templates = gang.pod_template.as_deref().into_iter().chain(of_roles);
        let too_many =
            || format!("at most {MAX_PLANNED_PODS} pods can be planned before they exist. Lower its parallelism.");
        (templates.find_map(|template| {
            template.as_ref().map_or_else(
                |validation_error| Some(validation_error.clone()),
                |template| template.validation_error.clone(),
            )
        }))
        .or_else(|| (self.pods_due(gang) > MAX_PLANNED_PODS).then(|| Reason::new(Code::Unsupported, too_many())))
    }

    /// The pod as the API server would make it, in the namespace of `beside`.
    pub(super) fn defaulted(&self, beside: &ObjectKey, pod_template: &PodTemplate) -> Result<Template, Reason> {
        let (ranges, class) = self.defaults_for(beside, pod_template);
        let mut template = pod_template.defaulted(&ranges, class)?;
        self.resource_tolerations.add_to(&mut template);
        Ok(template)
    }

    pub(super) fn defaults_for<'a>(
        &'a self,
        beside: &'a ObjectKey,
        pod_template: &PodTemplate,
    ) -> (Vec<&'a LimitRange>, Option<&'a RuntimeClass>) {
        let ranges = self.queueing_beside(Kind::LimitRange, beside).filter_map(|object| match object {
            Queueing::LimitRange(range) => Some(range),
            _ => None,
        });
        let class = pod_template.runtime_class.as_ref().and_then(|name| {
            match self.queueing(Kind::RuntimeClass, &ObjectKey::global(name)) {
                Some((_, Queueing::RuntimeClass(class))) => Some(class),
                _ => None,
            }
        });
        (ranges.collect(), class)
    }

    /// Scheduling gates may never be removed, and tolerations may never be added.
    fn basis_of<'a>(&self, mut pod_templates: impl Iterator<Item = &'a Arc<PodTemplate>>) -> Basis {
        let is_guess = pod_templates
            .any(|pod_template| pod_template.gated || self.resource_tolerations.is_guessing(pod_template.template()));
        if is_guess { Basis::Guess } else { Basis::Template }
    }

    /// Works out the pods of a Job that is suspended, or that may have been resumed a moment ago.
    pub(super) fn build_pod_template(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        let job =
            self.own_job(gang).filter(|(_, job)| !gang.jobs.is_empty() && (job.suspended || job.admission.is_some()));
        let drawn = job.and_then(|(meta, job)| {
            Some(self.defaulted(&meta.key, job.pod_template.as_ref().filter(|_| !job.finished)?))
        });
        let meta = job.map(|(meta, _)| meta.clone()).unwrap_or_default();
        let drawn = drawn.map(|drawn| Box::new(drawn.map(|template| self.with_named_claims(&meta, template))));
        let gang = &mut self.gangs[id];
        if gang.pod_template != drawn {
            (gang.pod_template, gang.revision) = (drawn, gang.revision + 1);
            self.dirty.insert(id);
        }
    }

    /// A claim that is made for each pod doesn't exist yet, and is left to the pod.
    pub(super) fn with_named_claims(&mut self, job: &Meta, mut template: Template) -> Arc<Template> {
        template.claims.retain(|claim| matches!(claim, ClaimUse::Named(_)));
        if !template.claims.is_empty() {
            template.shape = self.volumes.shape_with(job, &template.shape, &template.claims, false);
        }
        let mut template = Arc::new(template);
        self.templates.intern(&mut template);
        template
    }

    pub(super) fn rebuild_pod_templates(&mut self, affected: impl Fn(&Gang) -> bool) {
        let gangs =
            self.gangs.iter().filter(|(_, gang)| (gang.pod_template.is_some() || gang.is_job_set()) && affected(gang));
        for id in gangs.map(|(id, _)| id).collect::<Vec<_>>() {
            self.sets.outdated.extend(self.gangs[id].is_job_set().then_some(id));
            self.build_pod_template(id);
        }
    }

    /// What the pods that have no allocation will ask for, once they exist. `allocation` gives the node of a pod that
    /// has one. A Job that can do with fewer pods asks for at `most` so many.
    pub fn planned_request<'a>(
        &'a self,
        gang: &'a Gang,
        most: u32,
        urgency: Urgency,
        allocation: impl Fn(PodId) -> Option<&'a Name>,
    ) -> Option<Result<GangRequest, Reason>> {
        if let Some(active_roles) = &gang.active_roles {
            let placeholders = self.placeholders(gang, active_roles, &[Stage::Binding, Stage::Bound]);
            let mut seen = self.seen(gang, allocation);
            seen.retain(|seen| seen.entry.stage() != Stage::Waiting);
            let request = self.request_with(gang, seen, &placeholders, Minimum::default(), urgency);
            let basis = self.basis_of(active_roles.running().filter_map(|(_, role)| role.job.pod_template.as_ref()));
            return Some(request.map(|request| GangRequest { basis, ..request }));
        }
        let (meta, job) = self.own_job(gang)?;
        let template = gang.pod_template.as_deref()?.as_ref().ok()?;
        let pod = Pod {
            template: template.clone(),
            identity: job.pod_template.as_ref()?.identity.clone(),
            job: Some(JobRef { name: meta.key.name.clone(), uid: meta.uid.clone() }),
            ..Pod::default()
        };
        let least = job.min_parallelism.filter(|_| job.suspended);
        let needed = job.pods_needed(job.succeeded.max(gang.tally[Stage::Succeeded])).min(MAX_PLANNED_PODS);
        let count = self.pods_due(gang).min(MAX_PLANNED_PODS).min(most.max(least.unwrap_or(needed)));
        // Only slices tell the members apart.
        let has_slices = template.topology.as_ref().is_some_and(|topology| !topology.slices.is_empty());
        let (distinct, each) = if has_slices { (count, 1) } else { (1, count) };
        let entry = |index| {
            PodEntry::placeholder(Pod { index: job.indexed.then_some(PodIndex { job: 0, pod: index }), ..pod.clone() })
        };
        let entries: Vec<PodEntry> = (0..distinct).map(entry).collect();
        let seen = (0..).zip(&entries).map(|(index, entry)| Seen {
            id: PodId::expected(index),
            entry,
            count: each,
            node: None,
        });
        let missing = Minimum::of(if least.is_some() { count } else { needed });
        let request = self.request_of(gang, seen.filter(|_| count > 0).collect(), missing, urgency);
        Some(request.map(|request| GangRequest { basis: self.basis_of(job.pod_template.iter()), least, ..request }))
    }
}
