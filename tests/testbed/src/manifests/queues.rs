//! Builders for Kueue's and Volcano's queues. Unless a test says otherwise, only GPUs are scarce.

use serde_json::{Value, json};

use super::{GPU, Objects, job, merge, object};

pub const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
/// The flavor of which [`cluster_queue`] has quota.
pub const DEFAULT_FLAVOR: &str = "default";

/// A flavor that every node has.
pub fn flavor(name: &str) -> Objects {
    object(KUEUE, "ResourceFlavor", name).with(json!({"spec": {}}))
}

/// A ClusterQueue that every namespace may use. It needs `flavor(DEFAULT_FLAVOR)`.
pub fn cluster_queue(name: &str, gpus: i64) -> Objects {
    object(KUEUE, "ClusterQueue", name).spec(json!({"namespaceSelector": {}})).quota(&[(DEFAULT_FLAVOR, gpus)])
}

pub fn local_queue(name: &str, cluster_queue: &str) -> Objects {
    object(KUEUE, "LocalQueue", name).spec(json!({"clusterQueue": cluster_queue}))
}

/// A [`cluster_queue`], and a LocalQueue of the same name for it.
pub fn kueue_queue(name: &str, gpus: i64) -> Objects {
    cluster_queue(name, gpus).and(local_queue(name, name))
}

/// A Cohort with no quota of its own.
pub fn cohort(name: &str) -> Objects {
    object(KUEUE, "Cohort", name).spec(json!({}))
}

pub fn workload_priority(name: &str, value: i32) -> Objects {
    object(KUEUE, "WorkloadPriorityClass", name).with(json!({"value": value}))
}

pub fn volcano_queue(name: &str) -> Objects {
    object("scheduling.volcano.sh/v1beta1", "Queue", name).spec(json!({"weight": 1}))
}

/// An AdmissionCheck, and a ProvisioningRequestConfig of the same name for the atomic class.
pub fn provisioning_check(name: &str) -> Objects {
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": name});
    let check = json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters});
    let config = json!({"provisioningClassName": crate::autoscaler::ATOMIC});
    object(KUEUE, "AdmissionCheck", name).spec(check).and(object(KUEUE, "ProvisioningRequestConfig", name).spec(config))
}

/// A flavor for the nodes of the autoscaler's pool of that name.
pub fn pool_flavor(name: &str) -> Objects {
    flavor(name).spec(json!({"nodeLabels": {crate::autoscaler::POOL: name}}))
}

/// A HeroPolicy for the ClusterQueue of the same name, which gives no notice.
pub fn hero_policy(name: &str) -> Objects {
    let spec = json!({"queue": {"kind": "ClusterQueue", "name": name}, "notice": "0s"});
    object("scheduling.tutti.dev/v1alpha1", "HeroPolicy", name).spec(spec)
}

/// A suspended [`job`] that names a LocalQueue.
pub fn queued_job(name: &str, size: usize, queue: &str) -> Objects {
    job(name, size).spec(json!({"suspend": true})).in_local_queue(queue)
}

impl Objects {
    /// Merges `patch` into the spec of every object.
    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    /// Merges `patch` into the spec of the objects of one kind.
    pub fn spec_of(mut self, kind: &str, patch: Value) -> Self {
        self.0.iter_mut().filter(|object| object["kind"] == kind).for_each(|object| merge(&mut object["spec"], &patch));
        self
    }

    pub fn in_local_queue(self, name: &str) -> Self {
        self.label("kueue.x-k8s.io/queue-name", name)
    }

    /// Of ClusterQueues, on all flavors.
    pub fn with_check(self, name: &str) -> Self {
        self.spec_of("ClusterQueue", json!({"admissionChecksStrategy": {"admissionChecks": [{"name": name}]}}))
    }

    /// Of PodGroups.
    pub fn in_volcano_queue(self, name: &str) -> Self {
        self.spec_of("PodGroup", json!({"queue": name}))
    }

    /// Of ClusterQueues and Cohorts.
    pub fn in_cohort(self, name: &str) -> Self {
        self.spec_of("ClusterQueue", json!({"cohortName": name})).spec_of("Cohort", json!({"parentName": name}))
    }

    /// Gives ClusterQueues and Cohorts so many GPUs of each flavor, with more CPUs and memory than any test needs.
    pub fn quota(self, flavors: &[(&str, i64)]) -> Self {
        let flavors = flavors.iter().map(|(name, gpus)| {
            let quota = |resource, amount: &str| json!({"name": resource, "nominalQuota": amount});
            let resources = [quota(GPU, &gpus.to_string()), quota("cpu", "10000"), quota("memory", "100Ti")];
            json!({"name": name, "resources": resources})
        });
        let group = json!({"coveredResources": [GPU, "cpu", "memory"], "flavors": flavors.collect::<Vec<_>>()});
        let patch = json!({"resourceGroups": [group]});
        self.spec_of("ClusterQueue", patch.clone()).spec_of("Cohort", patch)
    }

    /// In GPUs, of every flavor.
    pub fn borrowing_limit(self, gpus: i64) -> Self {
        self.gpu_limit("borrowingLimit", gpus)
    }

    /// In GPUs, of every flavor.
    pub fn lending_limit(self, gpus: i64) -> Self {
        self.gpu_limit("lendingLimit", gpus)
    }

    fn gpu_limit(mut self, field: &str, gpus: i64) -> Self {
        let lists =
            self.0.iter_mut().filter_map(|object| object.pointer_mut("/spec/resourceGroups/0/flavors")?.as_array_mut());
        lists.flatten().for_each(|flavor| flavor["resources"][0][field] = gpus.to_string().into());
        self
    }
}
