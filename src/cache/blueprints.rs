//! Suspended Jobs: which of them wait for Tutti, and the pods that they would make.

use std::sync::Arc;

use super::layout::Seen;
use super::{Cache, Gang, PodEntry, Stage, Standing};
use crate::api::{
    Blueprint, ClaimUse, Job, JobRef, Kind, LimitRange, Meta, ObjectKey, Pod, PodIndex, Queueing, RuntimeClass,
    Template,
};
use crate::model::{Basis, Code, Demand, GangId, Minimum, Name, PodId, QueueKind, Reason, Urgency};

/// As many as Kubernetes allows an Indexed Job.
pub(super) const MAX_PLANNED_PODS: u32 = 100_000;

impl Cache {
    /// Whether it is up to Tutti to resume the Job. One that its user or its owner has paused stays paused.
    pub fn awaits_admission(&self, key: &ObjectKey, job: &Job) -> bool {
        let is_new = || job.admission.is_none() && !self.has_run(key, job);
        // Tutti gives a reason only to those that wait for it.
        let is_its_owners = job.has_owner && job.says.is_none();
        job.suspended
            && !job.finished
            && !job.managed
            && (job.marked || !is_its_owners && self.is_queued(key, job) && is_new())
    }

    pub(super) fn is_queued(&self, key: &ObjectKey, job: &Job) -> bool {
        job.queue.is_some() || self.has_default_queue(key)
    }

    /// How many pods the Job that is this gang runs at once, from now on.
    pub fn pods_due(&self, gang: &Gang) -> u32 {
        match (&gang.cast, self.own_job(gang)) {
            (Some(cast), _) => cast.pods_due(gang),
            (None, Some((_, job))) => job.pods_due(job.succeeded.max(gang.tally[Stage::Succeeded])),
            (None, None) => 0,
        }
    }

    /// Whether a new pod takes the place of one that has just succeeded.
    pub fn has_successor(&self, gang: &Gang) -> bool {
        match &gang.cast {
            Some(cast) => cast.is_serial(),
            None => self.own_job(gang).is_some_and(|(_, job)| self.pods_due(gang) >= job.parallelism.max(1)),
        }
    }

    /// Whether the gang is a Job that waits, without pods, to be admitted.
    pub fn is_planned(&self, gang: &Gang) -> bool {
        let Some((meta, job)) = self.own_job(gang).filter(|_| gang.blueprint.is_some() || gang.is_cast()) else {
            return false;
        };
        // Outside queues, a Job that was rolled back waits with its pods, as it did at first.
        let is_unqueued = || self.home(gang).is_ok_and(|home| home.queue.kind == QueueKind::BuiltIn);
        let was_rolled_back = job.mark.as_ref().is_some_and(|mark| Code::named(mark).is_some());
        self.awaits_admission(&meta.key, job) && self.pods_due(gang) > 0 && !(was_rolled_back && is_unqueued())
    }

    pub(super) fn blueprint_flaw(&self, gang: &Gang, standing: &Standing) -> Option<Reason> {
        if standing.awaited == 0 && !self.is_planned(gang) {
            return None;
        }
        // A later stage that can never run is worth knowing of before the earlier ones have.
        let of_roles = gang.cast.iter().flat_map(|cast| &cast.roles).map(|own| &own.template);
        let mut templates = gang.blueprint.as_deref().into_iter().chain(of_roles);
        let too_many =
            || format!("at most {MAX_PLANNED_PODS} pods can be planned before they exist. Lower its parallelism.");
        (templates.find_map(|own| own.as_ref().map_or_else(|flaw| Some(flaw.clone()), |own| own.flaw.clone())))
            .or_else(|| (self.pods_due(gang) > MAX_PLANNED_PODS).then(|| Reason::new(Code::Unsupported, too_many())))
    }

    /// The pod as the API server would make it, in the namespace of `beside`.
    pub(super) fn defaulted(&self, beside: &ObjectKey, blueprint: &Blueprint) -> Result<Template, Reason> {
        let (ranges, class) = self.defaults_for(beside, blueprint);
        let mut template = blueprint.defaulted(&ranges, class)?;
        self.resource_tolerations.add_to(&mut template);
        Ok(template)
    }

    pub(super) fn defaults_for<'a>(
        &'a self,
        beside: &'a ObjectKey,
        blueprint: &Blueprint,
    ) -> (Vec<&'a LimitRange>, Option<&'a RuntimeClass>) {
        let ranges = self.queueing_beside(Kind::LimitRange, beside).filter_map(|object| match object {
            Queueing::LimitRange(range) => Some(range),
            _ => None,
        });
        let class = blueprint.runtime_class.as_ref().and_then(|name| {
            match self.queueing(Kind::RuntimeClass, &ObjectKey::global(name)) {
                Some((_, Queueing::RuntimeClass(class))) => Some(class),
                _ => None,
            }
        });
        (ranges.collect(), class)
    }

    /// Gates may never be removed, and tolerations may never be added.
    fn basis_of<'a>(&self, mut blueprints: impl Iterator<Item = &'a Arc<Blueprint>>) -> Basis {
        let is_guess =
            blueprints.any(|blueprint| blueprint.gated || self.resource_tolerations.is_guessing(blueprint.template()));
        if is_guess { Basis::Guess } else { Basis::Template }
    }

    /// Works out the pods of a Job that is suspended, or that may have been resumed a moment ago.
    pub(super) fn draw_blueprint(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        let job =
            self.own_job(gang).filter(|(_, job)| !gang.jobs.is_empty() && (job.suspended || job.admission.is_some()));
        let drawn = job
            .and_then(|(meta, job)| Some(self.defaulted(&meta.key, job.blueprint.as_ref().filter(|_| !job.finished)?)));
        let meta = job.map(|(meta, _)| meta.clone()).unwrap_or_default();
        let drawn = drawn.map(|drawn| Box::new(drawn.map(|template| self.with_named_claims(&meta, template))));
        let gang = &mut self.gangs[id];
        if gang.blueprint != drawn {
            (gang.blueprint, gang.revision) = (drawn, gang.revision + 1);
            self.touched.insert(id);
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

    pub(super) fn redraw_blueprints(&mut self, affected: impl Fn(&Gang) -> bool) {
        let gangs =
            self.gangs.iter().filter(|(_, gang)| (gang.blueprint.is_some() || gang.is_cast()) && affected(gang));
        for id in gangs.map(|(id, _)| id).collect::<Vec<_>>() {
            self.sets.outdated.extend(self.gangs[id].is_cast().then_some(id));
            self.draw_blueprint(id);
        }
    }

    /// What the pods that have no seat will ask for, once they exist. `seat` gives the node of a pod that has one.
    /// A Job that can do with fewer pods asks for at `most` so many.
    pub fn planned_demand<'a>(
        &'a self,
        gang: &'a Gang,
        most: u32,
        urgency: Urgency,
        seat: impl Fn(PodId) -> Option<&'a Name>,
    ) -> Option<Result<Demand, Reason>> {
        if let Some(cast) = &gang.cast {
            let stand_ins = self.stand_ins(gang, cast, &[Stage::Binding, Stage::Bound]);
            let mut seen = self.seen(gang, seat);
            seen.retain(|own| own.entry.stage() != Stage::Waiting);
            let demand = self.demand_with(gang, seen, &stand_ins, Minimum::default(), urgency);
            let basis = self.basis_of(cast.on_stage().filter_map(|(_, role)| role.job.blueprint.as_ref()));
            return Some(demand.map(|demand| Demand { basis, ..demand }));
        }
        let ((meta, job), template) = (self.own_job(gang)?, gang.blueprint.as_deref()?.as_ref().ok()?);
        let pod = Pod {
            template: template.clone(),
            identity: job.blueprint.as_ref()?.identity.clone(),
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
            PodEntry::stand_in(Pod { index: job.indexed.then_some(PodIndex { job: 0, pod: index }), ..pod.clone() })
        };
        let entries: Vec<PodEntry> = (0..distinct).map(entry).collect();
        let seen = (0..).zip(&entries).map(|(index, entry)| Seen {
            id: PodId::expected(index),
            entry,
            count: each,
            node: None,
        });
        let missing = Minimum::of(if least.is_some() { count } else { needed });
        let demand = self.demand_of(gang, seen.filter(|_| count > 0).collect(), missing, urgency);
        Some(demand.map(|demand| Demand { basis: self.basis_of(job.blueprint.iter()), least, ..demand }))
    }
}
