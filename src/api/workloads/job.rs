//! Kubernetes' own Jobs.

use serde::Deserialize;

use super::adapter::Reader;
use super::job_set::PER_JOB;
use super::pod_set::TemplateManifest;
use super::{Adapter, Condition, GangGrouping, PodSet, SetMember, TemplatePath, Workload, refuse_multikueue, says};
use crate::api::decode::{FieldError, Wire};
use crate::api::meta::Metadata;
use crate::api::pod_spec::PodSpec;
use crate::api::scheduling::Scheduling;
use crate::api::terms::{invalid, parse_bool, parse_count, unsupported};
use crate::api::{Body, Kind};
use crate::messages::Reason;
use crate::model::Name;

pub const ADAPTER: Adapter = Adapter {
    framework: "batch/job",
    short_names: &[],
    grouping: GangGrouping::Gang,
    suspend: Some("/spec/suspend"),
    templates: &[TemplatePath::at("/spec/template")],
    scheduler: None,
    member_of: |_| None,
    reader: Reader::Wire {
        outline: |manifest, reason| match JobWire::<TemplateOutline>::deserialize(manifest) {
            Ok(outline) => Some(outline.into_invalid(reason)),
            Err(_) => Some(Workload::invalid(Kind::Job, reason)),
        },
    },
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobWire<P: Default = PodSpec> {
    pub(super) metadata: Metadata,
    spec: Spec<P>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<P: Default> {
    parallelism: Option<u32>,
    completions: Option<u32>,
    completion_mode: Name,
    suspend: bool,
    manual_selector: bool,
    managed_by: Name,
    active_deadline_seconds: Option<i64>,
    backoff_limit_per_index: Option<u32>,
    scheduling: Scheduling,
    template: TemplateManifest<P>,
}

/// The little that is read of a template that can't be understood.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateOutline {
    scheduler_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    start_time: Option<Name>,
    active: u32,
    terminating: u32,
    succeeded: u32,
    failed: u32,
    failed_indexes: String,
    conditions: Vec<Condition>,
}

impl Status {
    fn says_any(&self, conditions: &[&str]) -> bool {
        conditions.iter().any(|condition| says(&self.conditions, condition, "True"))
    }

    fn has_run(&self) -> bool {
        let counters = [self.active, self.terminating, self.succeeded, self.failed];
        self.start_time.is_some() || counters != [0; 4] || says(&self.conditions, "Suspended", "False")
    }
}

/// Counts a list such as `1,3-5`.
fn count_indexes(list: &str) -> u32 {
    let lengths = list.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    });
    lengths.fold(0, u32::saturating_add)
}

impl<P: Default> JobWire<P> {
    /// Makes a JobSet's template for Jobs stand for any one of them, whose pods get these labels.
    pub fn adopt<'a>(&mut self, namespace: &Name, labels: impl Iterator<Item = (&'a str, &'a Name)>) {
        self.metadata.namespace = namespace.clone();
        self.metadata.name = PER_JOB;
        self.metadata.uid = PER_JOB;
        self.spec.template.add_labels(labels);
        // The JobSet's webhook makes this the default.
        if self.spec.completion_mode.is_empty() {
            self.spec.completion_mode = "Indexed".into();
        }
    }

    /// All but what needs its pods' spec.
    fn outline(&self) -> (Workload, PodSet) {
        let JobWire { metadata, spec, status } = self;
        let mut job = Workload::of(Kind::Job, metadata, spec.suspend);
        let labelled = &spec.template.metadata;
        job.member = SetMember::of(labelled).map(|member| Box::new((member, labelled.job_index())));
        job.has_succeeded = status.says_any(&["Complete", "SuccessCriteriaMet"]);
        job.finished |= job.has_succeeded || status.says_any(&["Failed", "FailureTarget"]);
        // A JobSet changes the spec of a Job only to suspend or resume it.
        job.has_run = status.has_run() || job.member.is_some() && metadata.generation > 1;
        job.awaits_controller = !spec.suspend
            && matches!(spec.managed_by.as_str(), "" | "kubernetes.io/job-controller")
            && (status.start_time.is_none() || says(&status.conditions, "Suspended", "True"));
        job.is_stopping = spec.suspend && status.start_time.is_some() && !says(&status.conditions, "Suspended", "True");
        job.managed = metadata
            .controller()
            .is_some_and(|owner| Kind::workloads().any(|kind| kind.is_set() && kind.name() == owner.kind));
        job.terms = spec.scheduling.add_to(job.terms.within(spec.active_deadline_seconds));
        let mut pods = PodSet {
            replicas: 1,
            parallelism: spec.parallelism.unwrap_or(1),
            completions: spec.completions.or(spec.parallelism.is_none().then_some(1)),
            succeeded: status.succeeded,
            failed: status.failed,
            failed_indexes: count_indexes(&status.failed_indexes),
            indexed: spec.completion_mode == "Indexed",
            deadline: job.terms.deadline,
            queue: job.queue.clone(),
            ..PodSet::default()
        };
        let minimum =
            self.read_min_members(&job, &mut pods).and_then(|()| self.read_partial_admission(&job, &mut pods));
        job.validation_error = (minimum.err()).or_else(|| metadata.terms_validation_error()).or_else(|| {
            spec.scheduling.unsupported("spec.scheduling", job.member.is_some() || labelled.group().is_some())
        });
        (job, pods)
    }

    /// Pods that run in waves, or that fail and are retried one by one, don't need each other.
    fn read_min_members(&self, job: &Workload, pods: &mut PodSet) -> Result<(), Reason> {
        // Kubernetes, too, reads the policy only of a Job that stands by itself.
        if job.member.is_some() {
            return Ok(());
        }
        let (parallelism, completions) = as_submitted(job, pods);
        let is_independent = completions > Some(parallelism) || self.spec.backoff_limit_per_index.is_some();
        let stated = self
            .spec
            .scheduling
            .scheduling_policy
            .min_members(pods.parallelism)
            .or_else(|| self.metadata.volcano_min_member());
        pods.min_members = stated.or(is_independent.then_some(1));
        if let Some(text) = &self.metadata.annotations.min_members {
            let problem = format!(
                "the annotation scheduling.tutti.dev/min-members is {text:?}, and must be a whole number from 1. Correct it."
            );
            pods.min_members = Some(parse_count(text).ok_or_else(|| Reason::invalid(problem))?);
        }
        Ok(())
    }

    fn read_partial_admission(&self, job: &Workload, pods: &mut PodSet) -> Result<(), Reason> {
        let (parallelism, completions) = as_submitted(job, pods);
        if let Some(text) = &self.metadata.annotations.completions_follow {
            let refuse = |problem| invalid("annotation", "job-completions-equal-parallelism", problem);
            let follows = parse_bool(text).ok_or_else(|| refuse("must be \"true\" or \"false\""))?;
            pods.completions_follow = follows && pods.indexed && completions == Some(parallelism);
            // As in Kueue, a Job is not checked again when it is resized later.
            if follows && !pods.completions_follow && !job.has_run {
                return Err(refuse("needs an Indexed Job whose completions equal its parallelism"));
            }
        }
        if let Some(text) = &self.metadata.annotations.min_parallelism {
            let count = parallelism.min(completions.unwrap_or(u32::MAX));
            let Some(least) = parse_count(text).filter(|least| *least < count || job.has_run) else {
                let problem =
                    format!("is {text:?}, and must be a whole number from 1 and below the pod count of {count}");
                return Err(invalid("annotation", "job-min-parallelism", &problem));
            };
            pods.min_parallelism = (least < count).then_some(least);
        }
        Ok(())
    }
}

/// Its parallelism and its completions before partial admission lowered them.
fn as_submitted(job: &Workload, pods: &PodSet) -> (u32, Option<u32>) {
    let original = job.admission.unwrap_or_default();
    (original.parallelism.unwrap_or(pods.parallelism), original.completions.or(pods.completions))
}

impl JobWire<TemplateOutline> {
    pub fn into_invalid(self, reason: Reason) -> Workload {
        let (job, pods) = self.outline();
        let TemplateManifest { metadata, spec } = self.spec.template;
        let pods = PodSet { group: metadata.group(), scheduler: spec.scheduler_name, ..pods };
        Workload { pod_sets: [pods].into(), validation_error: Some(reason), ..job }
    }
}

impl Wire for JobWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        Ok(Body::Workload(Box::new(self.into_job()?)))
    }
}

impl JobWire {
    pub fn into_job(self) -> Result<Workload, FieldError> {
        let (mut job, pods) = self.outline();
        let JobWire { metadata, spec: Spec { template, managed_by, manual_selector, .. }, .. } = self;
        // The policy of its pods' group is in another workload's Workload, and can't be known before they exist.
        if metadata.annotations.group_template.is_some() {
            job.validation_error
                .get_or_insert_with(|| unsupported("the annotation scheduling.k8s.io/group-template-name"));
        }
        if job.validation_error.is_none() && metadata.kueue_queue().is_some() {
            job.validation_error = refuse_multikueue(&managed_by)
                .or_else(|| metadata.unsupported_feature())
                .or_else(|| template.metadata.unsupported_feature())
                .or_else(|| template.spec.unsupported(&template.metadata));
        }
        let pods = pods.with_template(&metadata, template, !manual_selector);
        Ok(Workload { pod_sets: [pods.map_err(|error| error.within("spec.template"))?].into(), ..job })
    }
}
