//! The objects that quota depends on: which queues and HeroPolicies are faulty, and what pods get by default.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::{Manifest, Manifests};
use crate::api::{Body, Kind, Object, Queueing, decode_manifest};
use crate::cache::{Cache, health_of, hero_fault, local_health};
use crate::config::Config;
use crate::files::InputError;
use crate::model::{CPU, DEVICE_CLASS_KEY, HashSet, MEMORY, Name, PODS, Quota, Time, format_time};
use crate::simulator::input::Remarks;
use crate::simulator::scenario::{Defaults, GangPlan, NodePlan};

/// Further faulty objects are only counted.
const NAMED_FAULTS: usize = 10;

impl Manifests<'_> {
    /// Warns of each queue that the scheduler will find inactive, unless it is stopped on purpose, and of each
    /// HeroPolicy that it won't follow.
    pub fn check_queues(&self, start: Time, remarks: &mut Remarks) {
        let matters = |manifest: &&Manifest<'_>| {
            matches!(manifest.object.body, Body::Queueing(_) | Body::Topology(_) | Body::HeroPolicy(_))
        };
        let mut cache = Cache::new(Arc::new(Config::default()));
        for manifest in self.fixtures.iter().filter(matters) {
            cache.apply(manifest.object.clone());
        }
        cache.catch_up();
        let faults =
            self.fixtures.iter().filter_map(|manifest| Some((manifest, fault(&cache, &manifest.object, start)?)));
        for (number, (Manifest { source, object, .. }, fault)) in faults.enumerate() {
            let kind = object.kind().name();
            let key = &object.meta.key;
            let fault = fault.strip_prefix(&format!("{kind} {}: ", key.name)).unwrap_or(&fault);
            let problem = format!("{kind} {key} is inactive: {fault}");
            let topic = format!("faulty queue {}", number.min(NAMED_FAULTS - 1));
            remarks.warn(&topic, || InputError::new(source.path, problem));
        }
    }

    /// Warns of a quota that limits nothing, such as one of the credits that Kueue's transformations charge.
    pub fn check_quota_resources(
        &self,
        nodes: &[NodePlan],
        gangs: &[GangPlan],
        resources: &crate::config::Resources,
        remarks: &mut Remarks,
    ) {
        let of_nodes = nodes.iter().flat_map(|plan| plan.equipped.allocatable.iter().map(|(name, _)| name.as_str()));
        let mut checked: HashSet<&str> = of_nodes.chain([CPU, MEMORY, PODS]).collect();
        checked.extend(resources.device_class_mappings.iter().map(|mapping| mapping.name.as_str()));
        for manifest in &self.fixtures {
            let Body::Queueing(queueing) = &manifest.object.body else { continue };
            let Queueing::Queue(queue) = &**queueing else { continue };
            let resources: BTreeSet<&Name> = match &queue.spec.quota {
                Quota::Unlimited => continue,
                Quota::Flavored(groups) => groups.iter().flat_map(|group| &group.resources).collect(),
                Quota::Shared(share) => [&share.deserved, &share.guarantee, &share.capability]
                    .into_iter()
                    .flat_map(|amounts| amounts.keys())
                    .collect(),
            };
            for resource in resources.into_iter().filter(|resource| !resource.contains(DEVICE_CLASS_KEY)) {
                if checked.insert(resource.as_str()) && !gangs.iter().any(|gang| gang.asks_for(resource)) {
                    let problem = format!(
                        "no node has {resource} and no pod asks for it, so its quota has no effect; \
                         check the name, and note that Kueue's resource transformations are not applied"
                    );
                    remarks.warn(&format!("unused quota {resource}"), || manifest.error(problem));
                }
            }
        }
    }

    /// A trace that begins at `first` is played from `start`, while a window keeps its dates.
    pub fn warn_of_windows(&self, first: Time, start: Time, remarks: &mut Remarks) {
        for Manifest { source, object, .. } in &self.fixtures {
            let Body::HeroPolicy(hero) = &object.body else { continue };
            if hero.policy.as_ref().is_ok_and(|policy| policy.start.or(policy.end).is_some()) {
                let name = &object.meta.key.name;
                let first = format_time(first);
                let start = format_time(start);
                let problem = format!(
                    "HeroPolicy {name}: its window keeps its dates, but the trace is moved to the newest creationTimestamp, \
                     {start}; for the trace's own dates, give --now {first}"
                );
                remarks.warn("moved trace", || InputError::new(source.path, problem));
            }
        }
    }

    /// The RuntimeClasses that pods name and the input lacks. They usually come with the cluster.
    pub fn missing_runtime_classes(&self, remarks: &mut Remarks) -> Vec<Object> {
        let classes = self.fixtures.iter().filter(|manifest| manifest.object.kind() == Kind::RuntimeClass);
        let mut known: HashSet<Name> = classes.map(|manifest| manifest.object.meta.key.name.clone()).collect();
        let mut missing = Vec::new();
        for manifest in self.workloads.iter().filter(|manifest| !manifest.source.is_saved) {
            let (field, spec) = manifest.pod_spec();
            let Some(name) = spec["runtimeClassName"].as_str().filter(|name| !name.is_empty()) else { continue };
            if known.insert(name.into()) {
                let problem = format!("the input has no RuntimeClass {name}, so it adds nothing to its pods");
                remarks.warn("runtime class", || manifest.error(format!("{field}.runtimeClassName: {problem}")));
                let overhead = spec.get("overhead").cloned().unwrap_or_else(|| json!({}));
                let class = json!({"metadata": {"name": name}, "overhead": {"podFixed": overhead}});
                missing.extend(decode_manifest(Kind::RuntimeClass, &class));
            }
        }
        missing
    }

    pub fn defaults(&self, stand_ins: &[Object]) -> Defaults {
        Defaults::new(self.fixtures().chain(stand_ins))
    }
}

fn fault(cache: &Cache, Object { meta, body }: &Object, now: Time) -> Option<String> {
    if matches!(body, Body::HeroPolicy(_)) {
        return hero_fault(cache, &meta.key.name, now).map(|(_, message)| message);
    }
    let health = match if let Body::Queueing(queueing) = body { &**queueing } else { return None } {
        Queueing::Queue(queue_object) => health_of(cache, &queue_object.kind.named(meta.key.name.clone())),
        Queueing::LocalQueue(local_queue) => local_health(cache, &meta.key, local_queue),
        Queueing::Flavor(flavor_object) => {
            return flavor_object.validation_error.as_ref().map(|validation_error| validation_error.why.to_string());
        }
        _ => return None,
    };
    match health.reason {
        // A ClusterQueue's fault is told once, and not for each of its LocalQueues.
        "Ready" | "Stopped" | "ClusterQueueIsInactive" => None,
        "ClusterQueueDoesNotExist" => Some(format!("spec.clusterQueue: {}", health.message)),
        _ => Some(health.message),
    }
}
