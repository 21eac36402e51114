//! The words in which stories speak of queues. Unless one says otherwise, only GPUs have quota.

use serde_json::{Value, json};

use crate::harness::{Results, Sim};
use crate::objects::*;

pub const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
pub const GPU: &str = "nvidia.com/gpu";

/// Adds the flavor `any`, a LocalQueue named after each ClusterQueue, and the PriorityClasses `p1` to `p3`.
pub fn cluster(objects: impl IntoIterator<Item = Value>) -> Sim {
    let objects: Vec<_> = objects.into_iter().collect();
    let names =
        objects.iter().filter(|object| object["kind"] == "ClusterQueue").map(|object| &object["metadata"]["name"]);
    let locals: Vec<_> = names.map(|name| local_queue(name.as_str().unwrap(), name.as_str().unwrap())).collect();
    let class = |value: u32| object("scheduling.k8s.io/v1", "PriorityClass", &format!("p{value}")).set("value", value);
    Sim::of(objects.into_iter().chain(locals).chain([flavor("any")]).chain((1..=3).map(class)))
}

/// With more GPUs than any queue has quota for.
pub fn roomy(objects: impl IntoIterator<Item = Value>) -> Sim {
    cluster(objects).with("--nodes 8x8")
}

pub fn flavor(name: &str) -> Value {
    object(KUEUE, "ResourceFlavor", name)
}

pub fn cluster_queue(name: &str, gpus: i32) -> Value {
    object(KUEUE, "ClusterQueue", name).set("spec.namespaceSelector", json!({})).quota(GPU, &[("any", gpus)])
}

/// A ClusterQueue in the cohort `all`.
pub fn sharing(name: &str, gpus: i32) -> Value {
    cluster_queue(name, gpus).set("spec.cohortName", "all")
}

pub fn cohort(name: &str, gpus: i32) -> Value {
    object(KUEUE, "Cohort", name).quota(GPU, &[("any", gpus)])
}

pub fn local_queue(name: &str, cluster_queue: &str) -> Value {
    object(KUEUE, "LocalQueue", name).set("spec.clusterQueue", cluster_queue)
}

pub fn volcano_queue(name: &str) -> Value {
    object("scheduling.volcano.sh/v1beta1", "Queue", name)
}

pub fn hero_policy(name: &str, cluster_queue: &str) -> Value {
    object("scheduling.tutti.dev/v1alpha1", "HeroPolicy", name).set("spec.queue.name", cluster_queue)
}

/// A suspended Job whose pods have one GPU each.
pub fn queued(name: &str, queue: &str, pods: u32) -> Value {
    job(name, pods, 1).in_queue(queue).set("spec.suspend", true)
}

pub fn cpu_node(name: &str, cpus: u32) -> Value {
    node(name, 0).set("status.allocatable.cpu", cpus)
}

pub trait Queueing: Manifest {
    fn labelled(self, key: &str, value: &str) -> Value;
    /// Sets a field in the spec of a pod, or of a Job's pods.
    fn pod_spec(self, path: &str, value: impl Into<Value>) -> Value;
    /// Sets `borrowingLimit` or `lendingLimit`.
    fn limit(self, field: &str, amount: u32) -> Value;

    fn in_queue(self, name: &str) -> Value {
        self.labelled("kueue.x-k8s.io/queue-name", name)
    }

    fn priority(self, value: i32) -> Value {
        self.pod_spec("priority", value)
    }

    fn asking(self, resources: Value) -> Value {
        self.pod_spec("containers", json!([{"name": "main", "resources": resources}]))
    }

    fn cpus(self, amount: impl Into<Value>) -> Value {
        self.asking(json!({"requests": {"cpu": amount.into()}}))
    }

    fn quota(self, resource: &str, flavors: &[(&str, impl Into<Value> + Copy)]) -> Value {
        let quota = |amount: Value| json!([{"name": resource, "nominalQuota": amount}]);
        let flavors = flavors.iter().map(|&(name, amount)| json!({"name": name, "resources": quota(amount.into())}));
        let flavors: Vec<_> = flavors.collect();
        self.set("spec.resourceGroups", json!([{"coveredResources": [resource], "flavors": flavors}]))
    }

    fn reclaiming(self, policy: &str) -> Value {
        self.set("spec.preemption.reclaimWithinCohort", policy)
    }

    fn preempting_within(self) -> Value {
        self.set("spec.preemption.withinClusterQueue", "LowerPriority")
    }
}

impl Queueing for Value {
    fn labelled(mut self, key: &str, value: &str) -> Value {
        self["metadata"]["labels"][key] = value.into();
        self
    }

    fn pod_spec(self, path: &str, value: impl Into<Value>) -> Value {
        let spec = if self["kind"] == "Job" { "spec.template.spec" } else { "spec" };
        self.set(&format!("{spec}.{path}"), value)
    }

    fn limit(mut self, field: &str, amount: u32) -> Value {
        self["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0][field] = amount.into();
        self
    }
}

impl Results {
    /// The gangs that lost members to another, in input order.
    pub fn victims(&self) -> Vec<&str> {
        self.names().into_iter().filter(|name| self.gang(name)["preemptions"] != 0).collect()
    }

    pub fn running(&self) -> Vec<&str> {
        self.names().into_iter().filter(|name| self.gang(name)["state"] == "Running").collect()
    }

    /// The code of a pending gang's reason, or another's state.
    pub fn fate(&self, name: &str) -> String {
        let gang = self.gang(name);
        if gang["state"] == "Pending" { self.waits_for(name) } else { gang["state"].as_str().unwrap() }.to_owned()
    }

    #[track_caller]
    pub fn is_told(&self, name: &str, words: &str) {
        let message = self.gang(name)["reason"]["message"].as_str().unwrap_or_default();
        assert!(message.contains(words), "expected {words:?} in: {message}");
    }
}
