//! Workloads as they are written by those who have never heard of Tutti: with no scheduler's name.

use serde_json::{Value, json};

use super::{Objects, job, object, pod};

pub fn plain_pod(name: &str) -> Objects {
    without_scheduler(pod(name))
}

pub fn plain_job(name: &str, size: usize) -> Objects {
    without_scheduler(job(name, size))
}

/// It has one replicated job for each of `jobs`, with that Job's labels.
pub fn job_set_of(name: &str, jobs: &Objects) -> Objects {
    let replicated = |job: &Value| {
        let mut metadata = job["metadata"].clone();
        let name = metadata.as_object_mut().and_then(|fields| fields.remove("name"));
        json!({"name": name, "template": {"metadata": metadata, "spec": job["spec"]}})
    };
    let spec = json!({"replicatedJobs": jobs.iter().map(replicated).collect::<Value>()});
    object("jobset.x-k8s.io/v1alpha2", "JobSet", name).spec(spec)
}

pub fn plain_train_job(name: &str) -> Objects {
    object("trainer.kubeflow.org/v1alpha1", "TrainJob", name).spec(json!({"runtimeRef": {"name": "torch"}}))
}

fn without_scheduler(mut objects: Objects) -> Objects {
    for spec in objects.pod_specs().filter_map(Value::as_object_mut) {
        spec.remove("schedulerName");
    }
    objects
}
