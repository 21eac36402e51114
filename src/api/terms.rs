//! The labels and annotations with which a workload names its queue, and states its terms there.

use std::time::Duration;

use super::EvictAt;
use super::meta::{Metadata, parse_time};
use crate::messages::{Reason, Why};
use crate::model::{Name, Time, parse_duration};

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueName {
    pub source: QueueSource,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueSource {
    /// The label `kueue.x-k8s.io/queue-name`: a LocalQueue.
    Kueue,
    /// A PodGroup's `spec.queue`, or the annotation `scheduling.volcano.sh/queue-name`.
    Volcano,
    /// A column of a trace, which doesn't say which kind of queue it means. It passes any `namespaceSelector`, so
    /// nothing that a cluster's user can write may give it.
    Trace,
}

impl QueueSource {
    /// An empty name is none.
    pub fn named(self, name: &Name) -> Option<QueueName> {
        (!name.is_empty()).then(|| QueueName { source: self, name: name.clone() })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    /// A WorkloadPriorityClass.
    pub priority_class: Option<Name>,
    pub max_exec_time: Option<Duration>,
    /// The work before it is not lost in an eviction.
    pub checkpoint: Option<Time>,
    /// By `volcano.sh/preemptable`.
    pub protected: bool,
    /// The least of the times that it declares.
    pub runtime: Option<Duration>,
    pub preemptible: bool,
    /// The `activeDeadlineSeconds` of its spec.
    pub deadline: Option<Duration>,
    /// A hero's notice to it.
    pub evict_at: Option<Box<EvictAt>>,
    /// By [`PAUSED`](super::PAUSED).
    pub paused: bool,
    /// The node label of which all its pods must share one value.
    pub domain: Option<Name>,
    /// Whether even its members above the minimum are evicted only with the rest.
    pub goes_whole: bool,
    /// Who created the object, as the webhook has recorded.
    pub user: Option<Name>,
}

impl Terms {
    /// Those of a pod, with what the workload that it is a replica of adds.
    pub fn under(&self, owner: &Terms) -> Terms {
        Terms {
            priority_class: owner.priority_class.as_ref().or(self.priority_class.as_ref()).cloned(),
            max_exec_time: owner.max_exec_time.or(self.max_exec_time),
            runtime: self.runtime.into_iter().chain(owner.runtime).min(),
            protected: self.protected || owner.protected,
            preemptible: self.preemptible || owner.preemptible,
            paused: self.paused || owner.paused,
            ..self.clone()
        }
    }

    /// With the `activeDeadlineSeconds` of its spec.
    pub(super) fn within(self, seconds: Option<i64>) -> Terms {
        let deadline =
            seconds.and_then(|number| u64::try_from(number).ok()).filter(|number| *number > 0).map(Duration::from_secs);
        Terms { runtime: self.runtime.into_iter().chain(deadline).min(), deadline, ..self }
    }
}

/// One of Kueue's groups of plain pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PlainGroup {
    pub name: Name,
    pub total: u32,
    /// Whether it follows from the kind of their workload, and so is no sign that they ask for Tutti.
    pub is_implied: bool,
}

/// Reads a truth value as upstream's Go code does.
pub(super) fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

pub(super) fn parse_count(text: &str) -> Option<u32> {
    text.parse::<i32>().ok().filter(|count| *count > 0).map(i32::unsigned_abs)
}

/// The validation error of a label or an annotation of Kueue's. `what` is `label` or `annotation`.
pub(super) fn invalid(what: &str, key: &str, problem: &str) -> Reason {
    Reason::invalid(format!("the {what} kueue.x-k8s.io/{key} {problem}. Correct it."))
}

pub(super) fn unsupported(what: &str) -> Reason {
    Why::Unsupported { problem: format!("Tutti doesn't support {what}. Remove it.") }.into()
}

impl Metadata {
    pub(super) fn kueue_queue(&self) -> Option<QueueName> {
        QueueSource::Kueue.named(self.labels.get(QUEUE_LABEL)?)
    }

    pub(super) fn queue(&self) -> Option<QueueName> {
        self.kueue_queue().or_else(|| QueueSource::Volcano.named(self.annotations.volcano_queue.as_ref()?))
    }

    pub(super) fn volcano_min_member(&self) -> Option<u32> {
        self.annotations.volcano_min_member.as_deref().and_then(parse_count)
    }

    fn max_exec_time(&self) -> Option<&Name> {
        self.labels.get("kueue.x-k8s.io/max-exec-time-seconds")
    }

    fn max_runtime(&self) -> Result<Option<Duration>, String> {
        let runtime = self.annotations.max_runtime.as_deref().map(parse_duration).transpose()?;
        Ok(runtime.map(|runtime| runtime.max(Duration::from_millis(1))))
    }

    pub(super) fn terms(&self) -> Terms {
        let max_exec_time = self.max_exec_time().and_then(|text| Some(Duration::from_secs(parse_count(text)?.into())));
        let evict_at = self.annotations.plan.clone().map(|plan| {
            let time = self.annotations.evict_at.as_deref().and_then(|text| parse_time(text).ok());
            Box::new(EvictAt { plan, time: time.unwrap_or(Time(i64::MAX)) })
        });
        let preemptable = self.annotations.preemptable.as_ref().or_else(|| self.labels.get("volcano.sh/preemptable"));
        Terms {
            priority_class: self.labels.get("kueue.x-k8s.io/priority-class").filter(|name| !name.is_empty()).cloned(),
            max_exec_time,
            runtime: self.max_runtime().ok().flatten().into_iter().chain(max_exec_time).min(),
            preemptible: self.annotations.preemptible.as_deref().and_then(parse_bool) == Some(true),
            evict_at,
            user: self.annotations.user.clone().filter(|user| !user.is_empty()),
            // A running workload writes it, and a slip there must not stop it.
            checkpoint: self.annotations.checkpoint.as_ref().and_then(|text| parse_time(text).ok()),
            protected: preemptable.is_some_and(|text| parse_bool(text) != Some(true)),
            paused: self.annotations.paused.as_deref().and_then(parse_bool) == Some(true),
            ..Terms::default()
        }
    }

    fn plain_group_name(&self) -> Option<&Name> {
        let label = || self.labels.get("kueue.x-k8s.io/pod-group-name");
        self.annotations
            .plain_group
            .as_ref()
            .filter(|name| !name.is_empty())
            .or_else(label)
            .filter(|name| !name.is_empty())
    }

    /// Without a total, it is a group of one that has a validation error.
    pub(super) fn plain_group(&self) -> Option<PlainGroup> {
        let total = || self.annotations.plain_group_total.as_deref().and_then(parse_count).unwrap_or(1);
        let named =
            self.plain_group_name().map(|name| PlainGroup { name: name.clone(), total: total(), is_implied: false });
        named.or_else(|| self.replica())
    }

    /// What is wrong with a pod's part in a plain group.
    pub(super) fn plain_group_validation_error(&self) -> Option<Reason> {
        let problem = match (self.plain_group_name(), &self.annotations.plain_group_total) {
            (Some(_), None) => "is missing, and pod-group-name needs it".into(),
            (Some(_), Some(total)) if parse_count(total).is_none() => {
                format!("is {total:?}, and must be a whole number from 1")
            }
            (None, Some(_)) => "needs kueue.x-k8s.io/pod-group-name".into(),
            _ => return None,
        };
        Some(invalid("annotation", "pod-group-total-count", &problem))
    }

    /// What is wrong with its [`Terms`].
    pub(super) fn terms_validation_error(&self) -> Option<Reason> {
        let of_owner = |key, problem| Reason::invalid(format!("the annotation scheduling.tutti.dev/{key}: {problem}."));
        if let Err(problem) = self.max_runtime() {
            return Some(of_owner("max-runtime", problem));
        }
        for (key, text) in [("preemptible", &self.annotations.preemptible), ("paused", &self.annotations.paused)] {
            if let Some(text) = text.as_ref().filter(|text| parse_bool(text).is_none()) {
                return Some(of_owner(key, format!("{text:?} is not a truth value; write \"true\" or \"false\"")));
            }
        }
        if let Some(text) = self.annotations.volcano_min_member.as_ref().filter(|text| parse_count(text).is_none()) {
            let key = "scheduling.volcano.sh/group-min-member";
            let detail = format!("the annotation {key} is {text:?}, and must be a whole number from 1. Correct it.");
            return Some(Reason::invalid(detail));
        }
        let seconds = self.max_exec_time().filter(|text| parse_count(text).is_none())?;
        Some(invalid("label", "max-exec-time-seconds", &format!("is {seconds:?}, and must be a whole number from 1")))
    }

    /// The first feature of Kueue's that it asks for and Tutti lacks.
    pub(super) fn unsupported_feature(&self) -> Option<Reason> {
        let annotations = &self.annotations;
        let is_on = |text: &Option<Name>| text.as_deref().and_then(parse_bool) == Some(true);
        let is_set = |text: &Option<Name>| text.as_ref().is_some_and(|text| !text.is_empty());
        let prebuilt =
            self.labels.get("kueue.x-k8s.io/prebuilt-workload-name").is_some() || is_set(&annotations.prebuilt);
        let features = [
            (is_on(&annotations.elastic_job), "elastic-job"),
            (prebuilt, "prebuilt-workload-name"),
            (is_set(&annotations.gated_by), "admission-gated-by"),
            (is_on(&annotations.fast_admission), "pod-group-fast-admission"),
            (is_on(&annotations.serving), "pod-group-serving"),
            (is_set(&annotations.topology_spreading), "podset-topology-spreading"),
            (is_set(&annotations.wait_for_pods_ready), "wait-for-pods-ready"),
            (is_set(&annotations.priority_boost), "priority-boost"),
        ];
        let (_, key) = features.into_iter().find(|(used, _)| *used)?;
        Some(unsupported(&format!("kueue.x-k8s.io/{key}")))
    }

    /// Of a pod or a PodGroup. Kueue's features matter only on what is in one of its queues.
    pub(super) fn queueing_validation_error(&self) -> Option<Reason> {
        self.terms_validation_error().or_else(|| self.kueue_queue().and_then(|_| self.unsupported_feature()))
    }
}
