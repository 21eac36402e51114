//! Manifests with only what a story needs.

use serde_json::{Value, json};

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn other(api_version: &str, kind: &str) -> Value {
    object(api_version, kind, "other")
}

pub fn node(name: &str, gpus: u32) -> Value {
    object("v1", "Node", name).set("status.allocatable", json!({"cpu": 96, "nvidia.com/gpu": gpus}))
}

pub fn pod(name: &str, gpus: u32) -> Value {
    let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": gpus}}});
    object("v1", "Pod", name).set("spec.containers", json!([container]))
}

pub fn job(name: &str, pods: u32, gpus: u32) -> Value {
    let spec = json!({"parallelism": pods, "completions": pods, "template": {"spec": pod("", gpus)["spec"]}});
    object("batch/v1", "Job", name).set("spec", spec)
}

pub fn group(name: &str, minimum: u32) -> Value {
    object("scheduling.volcano.sh/v1beta1", "PodGroup", name).set("spec.minMember", minimum)
}

/// Equal members of a PodGroup, named `GROUP-pod-0`…
pub fn members(group: &str, count: u32, gpus: u32) -> Value {
    pod(&format!("{group}-pod"), gpus).in_group(group).sim("replicas", &count.to_string())
}

pub trait Manifest: Sized {
    /// Sets the field at a path such as `spec.suspend`.
    fn set(self, path: &str, value: impl Into<Value>) -> Value;
    fn annotated(self, key: &str, value: &str) -> Value;

    fn sim(self, name: &str, value: &str) -> Value {
        self.annotated(&format!("sim.tutti.dev/{name}"), value)
    }

    fn at(self, time: &str) -> Value {
        self.sim("submit-at", time)
    }

    fn lasting(self, duration: &str) -> Value {
        self.sim("duration", duration)
    }

    fn in_group(self, name: &str) -> Value {
        self.annotated("scheduling.k8s.io/group-name", name)
    }

    fn running_on(self, node: &str) -> Value {
        self.set("spec.nodeName", node).set("status.phase", "Running")
    }

    fn down(self, from: &str, until: &str) -> Value {
        self.sim("fail-at", from).sim("recover-at", until)
    }
}

impl Manifest for Value {
    fn set(mut self, path: &str, value: impl Into<Value>) -> Value {
        *path.split('.').fold(&mut self, |map, key| &mut map[key]) = value.into();
        self
    }

    fn annotated(mut self, key: &str, value: &str) -> Value {
        self["metadata"]["annotations"][key] = value.into();
        self
    }
}

/// A ClusterQueue of the cohort `lab` with so many GPUs, and its LocalQueue. It needs [`any_flavor`].
pub fn team(name: &str, gpus: u32) -> [Value; 2] {
    let flavor = json!({"name": "any", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": gpus}]});
    let spec = json!({
        "cohortName": "lab", "namespaceSelector": {}, "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": [flavor]}],
    });
    let kueue = |kind| object("kueue.x-k8s.io/v1beta2", kind, name);
    [kueue("ClusterQueue").set("spec", spec), kueue("LocalQueue").set("spec.clusterQueue", name)]
}

pub fn any_flavor() -> Value {
    object("kueue.x-k8s.io/v1beta2", "ResourceFlavor", "any")
}

/// The queues `a` and `b` with these quotas, as the text of a file.
pub fn two_teams(a: u32, b: u32) -> String {
    json!([&[any_flavor()][..], &team("a", a), &team("b", b)].concat()).to_string()
}
