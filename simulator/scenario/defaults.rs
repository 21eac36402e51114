//! What the API server adds to a new pod from LimitRanges and its RuntimeClass.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{
    Body, Kind, LimitRange, Object, Pod, PodTemplate, PodUsage, Queueing, RuntimeClass, decode_manifest, set_field,
};
use crate::messages::Reason;
use crate::model::{HashMap, Name, NodeRules, Resources};

#[derive(Default)]
pub struct Defaults {
    /// By namespace.
    ranges: HashMap<Name, Vec<LimitRange>>,
    classes: HashMap<Name, RuntimeClass>,
    /// The lowest PriorityClass that is a `globalDefault`.
    default_priority: Option<(i32, Name)>,
}

/// The outcome for one pod spec.
#[derive(Clone)]
pub enum Defaulting {
    Unchanged,
    Changed(Resources, Arc<NodeRules>),
    Refused(Reason),
}

impl Defaults {
    pub fn new<'a>(objects: impl Iterator<Item = &'a Object>) -> Defaults {
        let mut objects: Vec<_> = objects.collect();
        // The scheduler applies them by name, and must plan a suspended Job with the pods that it then gets.
        objects.sort_by_key(|object| &object.meta.key);
        let mut defaults = Defaults::default();
        for Object { meta, body } in objects {
            if let Body::PriorityClass(class) = body
                && class.global_default
            {
                let known = defaults.default_priority.take();
                defaults.default_priority = known.into_iter().chain([(class.value, meta.key.name.clone())]).min();
            }
            match if let Body::Queueing(queueing) = body { &**queueing } else { continue } {
                Queueing::LimitRange(limit_range) => {
                    defaults.ranges.entry(meta.key.namespace.clone()).or_default().push(limit_range.clone())
                }
                Queueing::RuntimeClass(runtime_class) => {
                    drop(defaults.classes.insert(meta.key.name.clone(), runtime_class.clone()))
                }
                _ => {}
            }
        }
        defaults
    }

    /// What a ResourceQuota counts for each pod from this template.
    pub fn usage(&self, namespace: &str, pod_template: &PodTemplate) -> Option<PodUsage> {
        let ranges: Vec<_> = self.ranges.get(namespace).into_iter().flatten().collect();
        let class = pod_template.runtime_class.as_ref().and_then(|name| self.classes.get(name));
        let default_priority = self.default_priority.as_ref().map(|(_, name)| name.clone());
        pod_template.usage(&ranges, class, &default_priority.unwrap_or_default())
    }

    pub fn for_spec(&self, namespace: &str, spec: &Value) -> Defaulting {
        let ranges: Vec<_> = self.ranges.get(namespace).into_iter().flatten().collect();
        let class = spec["runtimeClassName"].as_str().and_then(|name| self.classes.get(name));
        if ranges.is_empty() && class.is_none() {
            return Defaulting::Unchanged;
        }
        // Only a Job keeps its containers as they are written. A faulty spec is reported where its pod is decoded.
        let mut job = json!({"spec": {"template": {"spec": spec}}});
        set_field(&mut job, &["spec", "template", "spec", "nodeName"], "");
        let Ok(Body::Workload(job)) = decode_manifest(Kind::Job, &job).map(|object| object.body) else {
            return Defaulting::Unchanged;
        };
        match job.pods().pod_template.as_ref().map(|pod_template| pod_template.admit(&ranges, class)) {
            None => Defaulting::Unchanged,
            Some(Ok(template)) => Defaulting::Changed(template.shape.footprint.requests.clone(), template.shape.rules),
            Some(Err(problem)) => Defaulting::Refused(Reason::invalid(format!(
                "the API server would refuse the pod: {problem}. Correct that, or the pod's spec."
            ))),
        }
    }
}

impl Defaulting {
    /// A pod that would be refused is made all the same, with a flaw, so that its gang waits with the cause.
    pub fn apply(&self, pod: &mut Pod) {
        match self {
            Defaulting::Unchanged => {}
            Defaulting::Changed(requests, rules) => {
                let shape = &mut Arc::make_mut(&mut pod.template).shape;
                Arc::make_mut(&mut shape.footprint).requests = requests.clone();
                if pod.node.is_none() {
                    shape.rules = rules.clone();
                }
            }
            Defaulting::Refused(validation_error) => {
                Arc::make_mut(&mut pod.template).validation_error = Some(validation_error.clone())
            }
        }
    }
}
