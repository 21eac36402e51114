//! Which of an object's pod templates ask for Tutti.

use serde_json::{Value, json};

use super::json_patch::{add, add_to};
use crate::api::json::{escaped, text};
use crate::api::{FoundTemplate, Kind, QUEUE_LABEL, TemplatePath, VOLCANO_GROUP};
use crate::model::Name;

/// A label or an annotation, which counts if it isn't empty.
#[derive(Clone, Copy)]
pub struct MetadataKey {
    pub map: &'static str,
    pub key: &'static str,
}

pub const QUEUE: MetadataKey = MetadataKey { map: "labels", key: QUEUE_LABEL };
pub const PRIORITY: MetadataKey = MetadataKey { map: "labels", key: "kueue.x-k8s.io/priority-class" };
/// Trainer doesn't pass a TrainJob's labels on, so this is put on the JobSet of a queue-labelled one.
pub const QUEUED_ABOVE: MetadataKey = MetadataKey { map: "labels", key: "scheduling.tutti.dev/queued" };
/// Who created the object.
pub const USER: MetadataKey = MetadataKey { map: "annotations", key: "scheduling.tutti.dev/user" };
/// What a pod, or a pod template, asks for Tutti with.
pub const POD_SIGNS: [MetadataKey; 5] = [
    QUEUE,
    MetadataKey { map: "annotations", key: VOLCANO_GROUP },
    MetadataKey { map: "labels", key: "scheduling.x-k8s.io/pod-group" },
    MetadataKey { map: "labels", key: "kueue.x-k8s.io/pod-group-name" },
    MetadataKey { map: "annotations", key: "kueue.x-k8s.io/pod-group-name" },
];
pub const DEADLINE: &str = "activeDeadlineSeconds";

impl MetadataKey {
    pub fn value_in(self, metadata: &Value) -> &str {
        text(&metadata[self.map][self.key])
    }

    pub fn value_on(self, object: &Value) -> &str {
        self.value_in(&object["metadata"])
    }

    pub fn is_on(self, object: &Value) -> bool {
        !self.value_on(object).is_empty()
    }
}

/// The scheduler names that say that nobody chose one. The API server fills in the second.
pub fn replaceable(own_names: &[Name]) -> impl Iterator<Item = &'static str> {
    ["", "default-scheduler"].into_iter().filter(|name| !own_names.iter().any(|other| other == name))
}

/// How pods, or something that they belong to, ask for Tutti.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    None,
    UnlessAnotherIsNamed,
    /// Their TrainJob was suspended before its runtime was known, and only Tutti would resume it.
    Always,
}

/// One kind of pod that an object makes, or the pod that it is.
pub struct Pods<'a> {
    pub found: FoundTemplate<'a>,
    claim: Claim,
}

impl<'a> Pods<'a> {
    pub fn of(kind: Kind, object: &'a Value) -> Vec<Pods<'a>> {
        let pods = |found: FoundTemplate<'a>| {
            let asks = [object].into_iter().chain(found.job).any(|above| QUEUE.is_on(above))
                || POD_SIGNS.iter().any(|sign| !sign.value_in(found.metadata).is_empty());
            let claim = match asks {
                _ if kind == Kind::JobSet && QUEUED_ABOVE.is_on(object) => Claim::Always,
                true => Claim::UnlessAnotherIsNamed,
                false => Claim::None,
            };
            Pods { found, claim }
        };
        kind.templates_in(object).into_iter().map(pods).collect()
    }

    /// Whatever has a `spec` with `containers`, in an object of any kind.
    pub fn anywhere_in(object: &'a Value) -> Vec<Pods<'a>> {
        let (mut found, mut open) = (Vec::new(), vec![("/spec".to_owned(), &object["spec"])]);
        while let Some((pointer, value)) = open.pop() {
            match value {
                _ if value["spec"].get("containers").is_some() => {
                    let template = FoundTemplate::new(&pointer, value, TemplatePath::at("").parts());
                    found.push(Pods { found: template, claim: Claim::None });
                }
                Value::Object(fields) => {
                    open.extend(fields.iter().map(|(key, part)| (format!("{pointer}/{}", escaped(key)), part)))
                }
                Value::Array(items) => {
                    open.extend(items.iter().zip(0..).map(|(item, index)| (format!("{pointer}/{index}"), item)))
                }
                _ => {}
            }
        }
        found
    }

    /// Whether their Job has `activeDeadlineSeconds`, which counts whenever it is not suspended.
    pub fn have_deadline(&self) -> bool {
        self.found.job.is_some_and(|job| !job["spec"][DEADLINE].is_null())
    }

    fn need_a_scheduler(&self) -> bool {
        self.found.spec.is_object() && text(&self.found.spec["nodeName"]).is_empty()
    }

    pub fn are_tuttis(&self, names: &[Name]) -> bool {
        self.need_a_scheduler() && names.iter().any(|name| name == self.found.scheduler)
    }

    pub fn name_another(&self, names: &[Name]) -> bool {
        self.need_a_scheduler()
            && !self.are_tuttis(names)
            && (self.found.is_scheduler_fixed || replaceable(names).all(|name| name != self.found.scheduler))
    }

    pub fn are_to_be_named(&self, names: &[Name]) -> bool {
        let is_open = self.claim == Claim::Always || self.claim != Claim::None && !self.name_another(names);
        is_open && self.need_a_scheduler() && !self.are_tuttis(names)
    }

    pub fn name(&self, scheduler: &str) -> Value {
        add(&format!("{}/schedulerName", self.found.spec_pointer), json!(scheduler))
    }

    /// Gives them this queue if they name none, so that they have one even before their workload has been seen.
    pub fn label(&self, object: &Value, queue: &str) -> Option<Value> {
        let path = format!("{}/labels/{}", self.found.metadata_pointer, escaped(QUEUE.key));
        (!queue.is_empty() && QUEUE.value_in(self.found.metadata).is_empty())
            .then(|| add_to(object, &path, json!(queue)))
    }
}
