//! Builders for JobSets and their replicated jobs.

use serde_json::{Value, json};

use super::{Objects, job, object};

/// A replicated job: one Job of so many pods, which [`Objects::pod_spec`] and the like can change.
pub fn role(name: &str, size: usize) -> Objects {
    job(name, size).with(json!({"spec": {"completionMode": "Indexed"}, "replicas": 1}))
}

/// Its pods are in the gang of its name.
pub fn job_set(name: &str, roles: impl IntoIterator<Item = Objects>) -> Objects {
    let replicated = |role: Objects| {
        let role = role.with(json!({"spec": {"template": {"metadata": {"labels": {super::GANG_LABEL: name}}}}}));
        let (job, mut value) = (role.first(), json!({}));
        for field in ["replicas", "dependsOn"].into_iter().filter(|field| !job[field].is_null()) {
            value[field] = job[field].clone();
        }
        let mut metadata = job["metadata"].clone();
        value["name"] = metadata.as_object_mut().and_then(|fields| fields.remove("name")).into();
        value["template"] = json!({"metadata": metadata, "spec": job["spec"]});
        value
    };
    let roles: Vec<Value> = roles.into_iter().map(replicated).collect();
    object("jobset.x-k8s.io/v1alpha2", "JobSet", name).with(json!({"spec": {"replicatedJobs": roles}}))
}

impl Objects {
    /// Of a [`role`].
    pub fn replicas(self, count: usize) -> Self {
        self.with(json!({"replicas": count}))
    }

    /// Of a [`role`]. `status` is `Ready` or `Complete`.
    pub fn after(self, status: &str, roles: &[&str]) -> Self {
        let all: Vec<Value> = roles.iter().map(|name| json!({"name": name, "status": status})).collect();
        self.with(json!({"dependsOn": all}))
    }

    /// Of a JobSet or a [`role`]: each Job gets a value of this node label to itself.
    pub fn exclusive(self, label: &str) -> Self {
        self.annotation("alpha.jobset.sigs.k8s.io/exclusive-topology", label)
    }
}
