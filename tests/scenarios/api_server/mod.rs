//! As much of the API server and the kubelets as the scheduler can notice.

pub mod claims;
mod kubelet;
mod resource_quota;
mod writes;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde_json::{Value, json};
use tutti::api::{Kind, Object, decode};
use tutti::model::{Time, format_time};
use tutti::scheduler::Input;
use tutti_testbed::manifests::GPU;

use crate::job_controller::JobController;

#[derive(Default)]
pub struct ApiServer {
    pub now: Time,
    /// Those of a kind that Tutti doesn't read are under `None`.
    objects: BTreeMap<(Option<Kind>, String), Value>,
    /// What the watches have not delivered yet.
    pub watches: BTreeMap<Kind, VecDeque<Input>>,
    pub version: u64,
    pub events: Vec<Value>,
    /// Tutti only writes them.
    pub pod_templates: BTreeMap<String, Value>,
    /// Pods that the scheduler deleted.
    pub evicted: Vec<String>,
    /// The gangs whose pods never get ready once they are bound, as with a bad image.
    pub never_ready: BTreeSet<String>,
    /// The gangs whose pods an admission policy keeps the scheduler from deleting.
    pub undeletable: BTreeSet<String>,
    /// Whether Trainer's updates of JobSets are refused.
    pub is_trainer_stuck: bool,
    /// Whether a pod that doesn't fit its node is failed there. Otherwise its bind fails the test.
    pub kubelets_reject: bool,
    /// The gangs whose pods exit with 0 when they are deleted, and so end as `Succeeded`. Others exit with 143.
    pub exits_cleanly: BTreeSet<String>,
    /// What admission changes in each new pod.
    pub mutate_pod: Option<fn(&mut Value)>,
    pub job_controller: JobController,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn gang_of(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["gang"])
}

pub fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

/// GPUs and CPUs, where they are plain numbers.
pub fn amounts(list: &Value) -> [u64; 2] {
    [GPU, "cpu"].map(|resource| text(&list[resource]).parse().unwrap_or(0))
}

pub fn asks(pod: &Value) -> [u64; 2] {
    amounts(&pod["spec"]["containers"][0]["resources"]["requests"])
}

pub fn read(kind: Kind, object: &Value) -> Object {
    decode(kind, &object.to_string())
        .unwrap_or_else(|bad| Object { meta: bad.meta, body: bad.body.expect("a stand-in") })
}

/// Replaces the condition of the same type, as a strategic merge patch does.
pub fn set_condition(object: &mut Value, condition: Value) {
    let mut conditions = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
    match conditions.iter_mut().find(|old| old["type"] == condition["type"]) {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
    object["status"]["conditions"] = conditions.into();
}

pub fn condition(r#type: &str, holds: bool, since: Time) -> Value {
    json!({"type": r#type, "status": if holds { "True" } else { "False" }, "lastTransitionTime": format_time(since)})
}

/// The condition of that type, if it is true.
pub fn holds<'a>(object: &'a Value, r#type: &str) -> Option<&'a Value> {
    condition_of(object, r#type).filter(|condition| condition["status"] == "True")
}

pub fn condition_of<'a>(object: &'a Value, r#type: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == r#type)
}

/// A list that is left out is empty.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl ApiServer {
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.stored(Some(kind))
    }

    fn stored(&self, kind: Option<Kind>) -> impl Iterator<Item = &Value> {
        let from_first = self.objects.range((kind, String::new())..);
        from_first.take_while(move |(key, _)| key.0 == kind).map(|(_, object)| object)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(Some(kind), name.to_owned()))
    }

    pub fn names(&self, kind: Kind, wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        self.all(kind).filter(|object| wanted(object)).map(|object| name(object).to_owned()).collect()
    }

    pub fn list(&self, kind: Kind) -> Vec<Input> {
        let objects = self.all(kind).map(|object| Input::Applied(read(kind, object)));
        [Input::Relisting(kind)].into_iter().chain(objects).chain([Input::Listed(kind)]).collect()
    }

    pub fn create(&mut self, manifest: &Value) {
        assert!(self.try_create(manifest), "a ResourceQuota refuses {}", name(manifest));
    }

    /// Says whether admission let it in.
    pub fn try_create(&mut self, manifest: &Value) -> bool {
        let kind = Kind::of(text(&manifest["apiVersion"]), text(&manifest["kind"]));
        assert!(kind.is_some() || manifest["kind"] == "ResourceQuota", "Tutti doesn't read {}", manifest["kind"]);
        let mut object = manifest.clone();
        let metadata = &mut object["metadata"];
        metadata["uid"] = format!("uid-{}", self.version).into();
        metadata["creationTimestamp"] = format_time(self.now).into();
        if kind.is_none_or(Kind::is_namespaced) && metadata["namespace"].is_null() {
            metadata["namespace"] = "default".into();
        }
        if kind == Some(Kind::Pod) {
            if let Some(mutate) = self.mutate_pod {
                mutate(&mut object);
            }
            if !self.is_within_resource_quotas(&object) {
                return false;
            }
        }
        let old = self.objects.insert((kind, name(manifest).to_owned()), object);
        assert!(old.is_none(), "{} exists already", name(manifest));
        self.store(kind, name(manifest), |_| {});
        self.update_resource_quotas();
        true
    }

    /// The object gets a new version, even if it stays the same.
    pub fn change(&mut self, kind: Kind, name: &str, change: impl FnOnce(&mut Value)) {
        self.store(Some(kind), name, change);
        self.update_resource_quotas();
    }

    fn store(&mut self, kind: Option<Kind>, name: &str, change: impl FnOnce(&mut Value)) {
        let object = self.objects.get_mut(&(kind, name.to_owned())).expect("an object to change");
        change(object);
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let Some(kind) = kind else { return };
        self.job_controller.observe(kind, object);
        self.watches.entry(kind).or_default().push_back(Input::Applied(read(kind, object)));
    }

    /// It goes at once, whatever its finalizers and its kubelet would say.
    pub fn remove(&mut self, kind: Kind, name: &str) {
        let object = self.objects.remove(&(Some(kind), name.to_owned())).expect("an object to remove");
        self.job_controller.observe(kind, &object);
        self.watches.entry(kind).or_default().push_back(Input::Deleted(kind, read(kind, &object).meta));
        self.update_resource_quotas();
    }

    /// It stays until its kubelet has stopped it, and its finalizers are off.
    pub fn delete_pod(&mut self, name: &str) {
        let pod = self.get(Kind::Pod, name).expect("a pod to delete");
        let is_forced = pod["metadata"]["deletionGracePeriodSeconds"] == 0;
        let is_on_node = pod["spec"]["nodeName"].is_string() && !has_ended(pod) && !is_forced;
        if !is_on_node && items(&pod["metadata"]["finalizers"]).is_empty() {
            self.remove(Kind::Pod, name);
        } else if !is_terminating(pod) {
            let grace = if is_on_node { pod["spec"]["terminationGracePeriodSeconds"].as_u64() } else { None };
            let deadline = format_time(self.now + Duration::from_secs(grace.unwrap_or(0)));
            self.change(Kind::Pod, name, |pod| pod["metadata"]["deletionTimestamp"] = deadline.into());
        }
    }
}
