//! Equal pods of a workload: a count and a template.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{GroupName, PodTemplate, QueueName};
use serde::Deserialize;

use crate::api::decode::FieldError;
use crate::api::meta::Metadata;
use crate::api::pod_spec::PodSpec;
use crate::messages::Reason;
use crate::model::{Labels, Name};

/// The Job controller's, after failed pods.
const FIRST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(600);

/// It runs as `replicas` Jobs would, and the other counts are those of each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodSet {
    pub name: Name,
    pub replicas: u32,
    /// How many of them have succeeded, as the workload last counted.
    pub succeeded_replicas: u32,
    pub parallelism: u32,
    pub completions: Option<u32>,
    /// How many of its pods need each other, unless all do. It is 1 for a set of independent tasks.
    pub min_members: Option<u32>,
    /// How far partial admission may lower its parallelism.
    pub min_parallelism: Option<u32>,
    /// Whether that lowers its completions too.
    pub completions_follow: bool,
    /// Pods that succeeded, also those that have been deleted since.
    pub succeeded: u32,
    pub failed: u32,
    /// Indexes that used up their retries, and get no new pod.
    pub failed_indexes: u32,
    pub indexed: bool,
    /// The `activeDeadlineSeconds` of each replica.
    pub deadline: Option<Duration>,
    /// What Tutti has added to its `nodeSelector`, to ask for nodes. `pod_template` is without that.
    pub added_selector: Labels,
    /// The PodGroup that its pods join.
    pub group: Option<GroupName>,
    pub scheduler: Name,
    pub queue: Option<QueueName>,
    /// `None` if it can't be read.
    pub pod_template: Option<Arc<PodTemplate>>,
    pub validation_error: Option<Reason>,
    /// The pod sets, by index, that must have succeeded before it starts.
    pub after_complete: Vec<usize>,
    /// The same, for those that must be ready.
    pub after_ready: Vec<usize>,
    /// Whether its controller may make its next pods only once those before have started.
    pub comes_singly: bool,
    /// The node label of which each replica gets a value to itself.
    pub exclusive: Option<Name>,
    /// Whether each replica has its nodes by a label that an administrator has put on them.
    pub is_pinned: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TemplateManifest<P: Default = PodSpec> {
    pub metadata: Metadata,
    pub spec: P,
}

impl<P: Default> TemplateManifest<P> {
    /// Those that its controller gives the pods.
    pub fn add_labels<'a>(&mut self, added: impl IntoIterator<Item = (&'a str, &'a Name)>) {
        let added = added.into_iter().map(|(key, value)| (Name::from(key), value.clone()));
        let stated = self.metadata.labels.iter().map(|(key, value)| (key.clone(), value.clone()));
        self.metadata.labels = added.chain(stated).collect();
    }
}

impl PodSet {
    /// With `has_job_labels`, its pods get the labels that the API server gives those of a Job.
    pub(super) fn with_template(
        self,
        owner: &Metadata,
        mut template: TemplateManifest,
        has_job_labels: bool,
    ) -> Result<PodSet, FieldError> {
        let (group, scheduler) = (template.spec.group(&template.metadata), template.spec.scheduler_name.clone());
        let added = template.metadata.annotations.added_selector.as_deref();
        let added_selector = added.map(|keys| template.spec.take_from_selector(keys)).unwrap_or_default();
        let template = PodTemplate::new(owner, template.metadata, template.spec, has_job_labels)?;
        Ok(PodSet { group, scheduler, added_selector, pod_template: Some(Arc::new(template)), ..self })
    }
    /// What its pods call their role.
    pub fn pod_role(&self) -> &Name {
        self.pod_template.as_ref().map_or(&self.name, |pod_template| &pod_template.template().role)
    }

    /// How many pods a replica runs at once, when so many have succeeded.
    pub fn pods_due(&self, succeeded: u32) -> u32 {
        match self.completions {
            Some(all) => self.parallelism.min(all.saturating_sub(self.failed_indexes).saturating_sub(succeeded)),
            None if succeeded > 0 => 0,
            None => self.parallelism,
        }
    }

    /// How often its pods will be followed by others before it has its completions.
    pub fn later_rounds(&self) -> u32 {
        let left = self.completions.map_or(0, |completions| completions.saturating_sub(self.succeeded));
        left.saturating_sub(1) / self.parallelism.max(1)
    }

    /// How many of so many pods must run at once.
    pub fn needed_of(&self, pods: u32) -> u32 {
        pods.min(self.min_members.unwrap_or(u32::MAX))
    }

    /// How many of a replica's pods its gang can't start without.
    pub fn minimum(&self) -> u32 {
        self.needed_of(self.gang_size())
    }

    /// How many of a replica's pods are placed, or done, at once.
    pub fn gang_size(&self) -> u32 {
        match self.completions {
            Some(completions) => self.parallelism.min(completions.saturating_sub(self.failed_indexes)),
            // In a work queue, the first success means that no more pods are made.
            None if self.succeeded > 0 => 1,
            None => self.parallelism,
        }
    }

    /// How long the Job controller may wait before it replaces a pod that has failed. It also counts the failures
    /// that a `podFailurePolicy` keeps out of the status, which are among the `lost` pods.
    pub fn replacement_delay(&self, lost: u32) -> Duration {
        let doubled = |earlier: u32| FIRST_DELAY.saturating_mul(1 << earlier.min(10)).min(LONGEST_DELAY);
        self.failed.max(lost).checked_sub(1).map_or(Duration::ZERO, doubled)
    }
}
