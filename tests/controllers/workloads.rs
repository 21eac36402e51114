//! TrainJobs and JobSets.

use serde_json::{Value, json};
use tutti_testbed::manifests::{GPU, Objects, job, object};

/// It uses the runtime of its own name, and each of its trainers fills a node.
pub fn train_job(name: &str, nodes: usize) -> Objects {
    let trainer = json!({"numNodes": nodes, "resourcesPerNode": {"limits": {GPU: "8"}}});
    let spec = json!({"runtimeRef": {"name": name}, "trainer": trainer});
    object("trainer.kubeflow.org/v1alpha1", "TrainJob", name).spec(spec)
}

pub fn job_set(name: &str, replicated_jobs: &[Value]) -> Objects {
    object("jobset.x-k8s.io/v1alpha2", "JobSet", name).spec(json!({"replicatedJobs": replicated_jobs}))
}

/// So many Jobs of so many pods, whose label `gang` is `name`.
pub fn replicated(name: &str, jobs: usize, pods: usize, gpus: u32) -> Value {
    json!({"name": name, "replicas": jobs, "template": {"spec": job(name, pods).gpus(gpus).first()["spec"]}})
}
