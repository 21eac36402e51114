//! What a gang's objects say about its priority, its time, and its part in preemption.

use std::time::Duration;

use super::{Cache, Gang, Readiness, Stage};
use crate::api::{Dialect, Kind, ObjectKey, Queueing, Template, Terms};
use crate::model::{AdmissionTerms, BackfillTerms, Code, GangId, Name, QueueKey, QueueKind, Reason, Time};

const CRITICAL_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

impl Cache {
    /// Those of its PodGroup, its Job and its pods, in this order.
    pub(super) fn terms<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = &'a Terms> {
        self.owners_terms(gang).chain(gang.templates().map(|template| &template.terms))
    }

    fn workload_priority(&self, name: &Name) -> Option<i32> {
        match self.queueing(Kind::WorkloadPriorityClass, &ObjectKey::global(name))? {
            (_, Queueing::WorkloadPriority(value)) => Some(*value),
            _ => None,
        }
    }

    pub(super) fn priority_validation_error(&self, gang: &Gang) -> Option<Reason> {
        let name = self.terms(gang).find_map(|terms| terms.priority_class.as_ref())?;
        let remedy = "Create it, or correct the label kueue.x-k8s.io/priority-class.";
        let validation_error =
            || Reason::new(Code::Invalid, format!("WorkloadPriorityClass {name} doesn't exist. {remedy}"));
        self.workload_priority(name).or(gang.class_priority).is_none().then(validation_error)
    }

    /// The value of the class that the gang as a whole names. Unlike a pod's own, that is written nowhere.
    pub fn class_priority(&self, gang: &Gang) -> Option<i32> {
        let value = match self.terms(gang).find_map(|terms| terms.priority_class.as_ref()) {
            Some(name) => self.workload_priority(name),
            None => {
                let (_, group) = gang.group.as_deref().filter(|(_, group)| !group.priority_class.is_empty())?;
                self.priority_classes.get(&group.priority_class).map(|class| class.value)
            }
        };
        value.or(gang.class_priority)
    }

    /// The gang has room, and keeps this priority if its class is deleted or misspelt.
    pub fn keep_priority(&mut self, id: GangId) {
        if let Some(priority) = self.gangs.get(id).and_then(|gang| self.class_priority(gang)) {
            self.gangs[id].class_priority = Some(priority);
        }
    }

    /// Reads back the priority that an earlier scheduler kept. Its user can edit the record, so a gang that waits gets
    /// no more than it could by naming a class.
    pub fn recover_priority(&mut self, id: GangId) {
        let Some(gang) = self.gangs.get(id) else { return };
        let of_pods =
            gang.latest_attempt().filter(|_| gang.tally[Stage::Bound] > 0).and_then(|attempt| attempt.priority);
        let highest = || {
            let classes = self.all_queueing(Kind::WorkloadPriorityClass);
            classes.filter_map(|(meta, _)| self.workload_priority(&meta.key.name)).fold(0, i32::max)
        };
        self.gangs[id].class_priority = of_pods.or_else(|| Some(self.record(gang).priority?.min(highest())));
    }

    pub fn priority(&self, gang: &Gang) -> i32 {
        self.class_priority(gang).unwrap_or_else(|| match gang.group.as_deref() {
            // Volcano never looks at the pods' priority.
            Some((_, group)) if group.dialect == Dialect::Volcano => self.priority_of_class(&group.priority_class),
            _ => gang.templates().map(|template| self.priority_of(template)).max().unwrap_or(0),
        })
    }

    pub(super) fn priority_of(&self, template: &Template) -> i32 {
        template.priority.unwrap_or_else(|| self.priority_of_class(&template.priority_class))
    }

    fn priority_of_class(&self, name: &Name) -> i32 {
        // Kubernetes takes the lowest default if a race has left several.
        let default =
            || self.priority_classes.values().filter(|class| class.global_default).map(|class| class.value).min();
        let built_in = CRITICAL_CLASSES.iter().find(|(class, _)| class == name).map(|(_, value)| *value);
        self.priority_classes.get(name).map(|class| class.value).or(built_in).or_else(default).unwrap_or(0)
    }

    /// In a ClusterQueue, only the queue's policy decides.
    pub(super) fn preempts(&self, gang: &Gang, queue: &QueueKey) -> bool {
        let class_forbids = |name| self.priority_classes.get(name).is_some_and(|class| class.never_preempts);
        let forbids = gang.group.as_deref().is_some_and(|(_, group)| class_forbids(&group.priority_class))
            || gang.templates().any(|template| template.never_preempts || class_forbids(&template.priority_class));
        self.config.preemption.enable && (queue.kind == QueueKind::ClusterQueue || !forbids)
    }

    /// Whether Tutti may take the gang off its nodes.
    pub fn is_in_charge_of(&self, gang: &Gang) -> bool {
        self.manages(&gang.key.key.namespace)
            && (gang.ours > 0 || gang.members.is_empty())
            && !self.was_placed_by_another(gang)
    }

    /// The simulator answers to every name, and stands in for Volcano. What others have placed stays theirs.
    pub(super) fn was_placed_by_another(&self, gang: &Gang) -> bool {
        let is_foreign = |template: &Template| {
            !matches!(template.scheduler.as_str(), "" | "volcano")
                && !self.config.scheduler_names.contains(&template.scheduler)
        };
        self.config.any_scheduler_name
            && gang.tally[Stage::Bound] > 0
            && gang.latest_attempt().is_none()
            && gang.templates().any(is_foreign)
    }

    fn is_critical(gang: &Gang) -> bool {
        let is_critical =
            |template: &Template| CRITICAL_CLASSES.iter().any(|(name, _)| template.priority_class == *name);
        gang.key.key.namespace == "kube-system" || gang.templates().any(is_critical)
    }

    /// Those of its PodGroup and its Job, which speak for all its pods.
    fn owners_terms<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = &'a Terms> {
        let owners = gang.group.as_deref().map(|(_, group)| &group.terms).into_iter();
        owners.chain(self.owners(gang).map(|(_, job)| &job.terms))
    }

    /// What only its pods say counts if all of them say it.
    pub fn backfill_terms(&self, gang: &Gang) -> BackfillTerms {
        let pods = || gang.templates().map(|template| &template.terms);
        let of_pods = pods().map(|terms| terms.runtime).reduce(|a, b| Some(a?.max(b?))).flatten();
        BackfillTerms {
            runtime: self.owners_terms(gang).filter_map(|terms| terms.runtime).chain(of_pods).min(),
            preemptible: self.owners_terms(gang).any(|terms| terms.preemptible)
                || pods().map(|terms| terms.preemptible).min() == Some(true),
            backfilled: gang.tally[Stage::Bound] > 0 && gang.latest_attempt().is_some_and(|attempt| attempt.backfill),
        }
    }

    pub fn admission_terms(&self, gang: &Gang, readiness: &Readiness, keeps_room: bool) -> AdmissionTerms {
        let queue = self.charged_queue(gang).unwrap_or_else(|| QueueKind::Volcano.named(Name::default()));
        let has_bundles = gang.group.as_deref().is_some_and(|(_, group)| !group.sub_groups.is_empty())
            || gang
                .templates()
                .any(|template| template.topology.as_ref().is_some_and(|topology| !topology.slices.is_empty()));
        let is_divisible = readiness.has_min_members && !has_bundles && !gang.is_job_set();
        let roles =
            gang.group.as_deref().filter(|_| is_divisible).into_iter().flat_map(|(_, group)| &group.minimum.roles);
        let spare = |(role, needed): (&Name, &u32)| {
            let present = gang.roles.get(role).map_or(0, |tally| tally.sum(&[Stage::Bound, Stage::Succeeded]));
            (role.clone(), (present + gang.departed.get(role).unwrap_or(&0)).saturating_sub(*needed))
        };
        let vital = gang
            .templates()
            .filter(|template| template.is_required && !template.role.is_empty())
            .map(|template| (template.role.clone(), 0));
        let of_pods = || gang.member_templates().map(|template| template.terms.checkpoint).min().flatten();
        let hero = self.hero_role(gang).hero().cloned();
        let is_critical = Self::is_critical(gang);
        let is_out_of_reach = hero.is_some() || !self.is_in_charge_of(gang);
        let is_exempt = || is_critical || self.terms(gang).any(|terms| terms.protected);
        AdmissionTerms {
            priority: self.priority(gang),
            bare: gang.bare > 0,
            queued: (self.queued_at(gang), gang.arrival),
            surplus: if is_divisible { readiness.surplus } else { 0 },
            role_surplus: roles.map(spare).chain(vital).collect(),
            protected: gang.tally[Stage::Binding] > 0
                || is_out_of_reach
                || queue.kind != QueueKind::ClusterQueue && is_exempt(),
            immune: is_out_of_reach || is_critical,
            backfill: self.backfill_terms(gang),
            hero,
            keeps_room,
            checkpoint: self.owners_terms(gang).filter_map(|terms| terms.checkpoint).chain(of_pods()).max(),
            queue,
        }
    }

    /// The time by which it has its place in line.
    pub fn queued_at(&self, gang: &Gang) -> Time {
        self.record(gang).requeued.max(self.owner(gang).map(|meta| meta.created)).unwrap_or_default()
    }

    pub fn max_exec_time(&self, gang: &Gang) -> Option<Duration> {
        self.terms(gang).find_map(|terms| terms.max_exec_time)
    }
}
