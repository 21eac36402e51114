//! Short builders for what tests submit.
//!
//! A node has 8 GPUs and 96 CPUs. A pod asks for 8 GPUs and 1 CPU, so it fills a node, and is Tutti's to schedule.

pub mod devices;
pub mod queues;
pub mod reana;
pub mod sets;
pub mod storage;
pub mod unclaimed;

use serde_json::{Value, json};

/// Every pod built here has this label, by which tests find a gang's pods. Tutti does not read it.
pub const GANG_LABEL: &str = "gang";
pub const MIN_MEMBERS: &str = "scheduling.tutti.dev/min-members";
pub const GPU: &str = "nvidia.com/gpu";

/// Manifests, in the order in which they are to be created.
#[derive(Clone, Debug)]
pub struct Objects(Vec<Value>);

pub fn object(api_version: &str, kind: &str, name: &str) -> Objects {
    Objects(vec![json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})])
}

pub fn namespace(name: &str) -> Objects {
    object("v1", "Namespace", name)
}

pub fn node(name: &str) -> Objects {
    let room = json!({"cpu": "96", "memory": "1Ti", "pods": "110", GPU: "8"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    object("v1", "Node", name).label("kubernetes.io/hostname", name).with(json!({"status": status}))
}

/// `node-0`, `node-1` and so on.
pub fn nodes(count: usize) -> Objects {
    (0..count).map(|index| node(&format!("node-{index}"))).collect()
}

/// A lone pod, in a gang of the same name.
pub fn pod(name: &str) -> Objects {
    object("v1", "Pod", name).with(pod_template(name))
}

/// Pods `GANG-0`, `GANG-1` and so on, which only the tests' label joins.
pub fn pods(gang: &str, count: usize) -> Objects {
    (0..count).map(|index| pod(&format!("{gang}-{index}")).label(GANG_LABEL, gang)).collect()
}

/// A Job whose pods all run at once, and which fails with the first of them.
pub fn job(name: &str, size: usize) -> Objects {
    let spec = json!({"parallelism": size, "completions": size, "backoffLimit": 0, "template": pod_template(name)});
    object("batch/v1", "Job", name).with(json!({"spec": spec}))
}

pub fn volcano_group(name: &str, min_member: usize) -> Objects {
    object("scheduling.volcano.sh/v1beta1", "PodGroup", name).with(json!({"spec": {"minMember": min_member}}))
}

/// A Volcano PodGroup and its pods, all of which are needed.
pub fn volcano_gang(name: &str, size: usize) -> Objects {
    volcano_group(name, size).and(pods(name, size).in_volcano_group(name))
}

pub fn coscheduling_group(name: &str, min_member: usize) -> Objects {
    object("scheduling.x-k8s.io/v1alpha1", "PodGroup", name).with(json!({"spec": {"minMember": min_member}}))
}

/// A coscheduling PodGroup and its pods, all of which are needed.
pub fn coscheduling_gang(name: &str, size: usize) -> Objects {
    coscheduling_group(name, size).and(pods(name, size).in_coscheduling_group(name))
}

fn pod_template(gang: &str) -> Value {
    let resources = json!({"requests": {"cpu": "1", "memory": "1Gi", GPU: "8"}, "limits": {GPU: "8"}});
    json!({
        "metadata": {"labels": {GANG_LABEL: gang}},
        "spec": {
            "schedulerName": "tutti",
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "trainer", "resources": resources}],
        },
    })
}

impl Objects {
    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.0.iter()
    }

    pub fn first(&self) -> &Value {
        &self.0[0]
    }

    pub fn and(self, others: Self) -> Self {
        [self, others].into_iter().collect()
    }

    /// One of these, one of the others, and so on.
    pub fn interleaved(self, others: Self) -> Self {
        assert_eq!(self.0.len(), others.0.len(), "only lists of one length can be interleaved");
        Self(self.0.into_iter().zip(others.0).flat_map(<[Value; 2]>::from).collect())
    }

    /// Merges `patch` into every object.
    pub fn with(mut self, patch: Value) -> Self {
        self.0.iter_mut().for_each(|object| merge(object, &patch));
        self
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn in_namespace(self, name: &str) -> Self {
        self.with(json!({"metadata": {"namespace": name}}))
    }

    pub fn in_volcano_group(self, name: &str) -> Self {
        self.annotation("scheduling.k8s.io/group-name", name)
    }

    pub fn in_coscheduling_group(self, name: &str) -> Self {
        self.label("scheduling.x-k8s.io/pod-group", name)
    }

    /// Merges `patch` into the spec of every pod and pod template.
    pub fn pod_spec(mut self, patch: Value) -> Self {
        self.pod_specs().for_each(|spec| merge(spec, &patch));
        self
    }

    /// Jobs whose pods go on the nodes in slices of this size.
    pub fn in_slices(self, size: usize) -> Self {
        let annotations = json!({
            "kueue.x-k8s.io/podset-slice-required-topology": "kubernetes.io/hostname",
            "kueue.x-k8s.io/podset-slice-size": size.to_string(),
        });
        self.spec(json!({"template": {"metadata": {"annotations": annotations}}}))
    }

    /// Hands the pods to kube-scheduler.
    pub fn foreign(self) -> Self {
        self.pod_spec(json!({"schedulerName": "default-scheduler"}))
    }

    /// Pods that no scheduler may bind until their `schedulingGates` are removed.
    pub fn gated(self) -> Self {
        self.pod_spec(json!({"schedulingGates": [{"name": "example.com/approval"}]}))
    }

    /// Pods that are bound from their creation.
    pub fn on_node(self, name: &str) -> Self {
        self.pod_spec(json!({"nodeName": name}))
    }

    /// How many GPUs each node has, and each pod asks for.
    pub fn gpus(self, count: u32) -> Self {
        self.amount(GPU, count)
    }

    /// How many CPUs each node has, and each pod asks for.
    pub fn cpus(self, count: u32) -> Self {
        self.amount("cpu", count)
    }

    fn amount(mut self, resource: &str, count: u32) -> Self {
        let amount = json!({resource: count.to_string()});
        for spec in self.pod_specs() {
            merge(&mut spec["containers"][0]["resources"], &json!({"requests": amount, "limits": amount}));
        }
        for node in self.0.iter_mut().filter(|object| object["kind"] == "Node") {
            merge(&mut node["status"], &json!({"capacity": amount, "allocatable": amount}));
        }
        self
    }

    fn pod_specs(&mut self) -> impl Iterator<Item = &mut Value> {
        self.0.iter_mut().filter_map(|object| {
            let pointer = if object["kind"] == "Pod" { "/spec" } else { "/spec/template/spec" };
            object.pointer_mut(pointer)
        })
    }
}

impl From<Value> for Objects {
    fn from(object: Value) -> Self {
        Self(vec![object])
    }
}

impl FromIterator<Objects> for Objects {
    fn from_iter<I: IntoIterator<Item = Objects>>(lists: I) -> Self {
        Self(lists.into_iter().flat_map(|list| list.0).collect())
    }
}

/// Maps are merged key by key; anything else is replaced.
pub fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, _) => *target = patch.clone(),
    }
}
