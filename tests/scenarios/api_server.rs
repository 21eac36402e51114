//! As much of the API server and the kubelets as the scheduler can notice.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Value, json};
use tutti::api::{
    ADMISSION, ATTEMPT, CHARGE, EVICT_AT, EVICTING, HOLD, HOLD_TAINT, Kind, Meta, Object, PLAN, SELECTED_NODE,
    SUSPENDED, WAITING, WOKEN, decode, format_time, hold_text,
};
use tutti::binder::failure_patch;
use tutti::model::{NodeHold, Time};
use tutti::request::{Verb, Write};
use tutti::scheduler::{Action, Cause, Input, JobChange, Outcome};
use tutti_testbed::manifests::GPU;

#[derive(Default)]
pub struct ApiServer {
    pub now: Time,
    objects: BTreeMap<(Kind, String), Value>,
    /// What the watches have not delivered yet.
    pub watches: BTreeMap<Kind, VecDeque<Input>>,
    pub version: u64,
    pub events: Vec<Value>,
    /// Pods that the scheduler deleted.
    pub evicted: Vec<String>,
    /// The gangs whose pods never get ready once they are bound, as with a bad image.
    pub never_ready: BTreeSet<String>,
    /// Whether Trainer's updates of JobSets are refused.
    pub is_trainer_stuck: bool,
    /// Whether a pod that doesn't fit its node is failed there. Otherwise its bind fails the test.
    pub kubelets_reject: bool,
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

fn patch_job(job: &mut Value, mark: Option<&str>, change: &JobChange) {
    job["spec"]["suspend"] = mark.is_some().into();
    change.parallelism.iter().for_each(|&count| job["spec"]["parallelism"] = count.into());
    change.completions.iter().for_each(|&count| job["spec"]["completions"] = count.into());
    let annotations = &mut job["metadata"]["annotations"];
    (annotations[SUSPENDED], annotations[WAITING]) = (mark.into(), Value::Null);
    change.admission.iter().for_each(|record| annotations[ADMISSION] = record.to_string().into());
    annotations.as_object_mut().expect("a map").retain(|_, value| !value.is_null());
}

/// Replaces the condition of the same type, as a strategic merge patch does.
pub fn set_condition(object: &mut Value, condition: Value) {
    let mut conditions = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
    match conditions.iter_mut().find(|own| own["type"] == condition["type"]) {
        Some(own) => *own = condition,
        None => conditions.push(condition),
    }
    object["status"]["conditions"] = conditions.into();
}

pub fn condition(r#type: &str, holds: bool, since: Time) -> Value {
    json!({"type": r#type, "status": if holds { "True" } else { "False" }, "lastTransitionTime": format_time(since)})
}

/// The condition of that type, if it is true.
pub fn holds<'a>(object: &'a Value, r#type: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|own| own["type"] == r#type && own["status"] == "True")
}

/// A JSON merge patch: `null` removes a field.
fn merge_patch(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    fields.iter().for_each(|(key, value)| merge_patch(&mut target[key], value));
    target.as_object_mut().expect("a map").retain(|_, value| !value.is_null());
}

impl ApiServer {
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.objects
            .range((kind, String::new())..)
            .take_while(move |((own, _), _)| *own == kind)
            .map(|(_, object)| object)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind, name.to_owned()))
    }

    pub fn names(&self, kind: Kind, wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        self.all(kind).filter(|object| wanted(object)).map(|object| name(object).to_owned()).collect()
    }

    pub fn list(&self, kind: Kind) -> Vec<Input> {
        let objects = self.all(kind).map(|object| Input::Applied(read(kind, object)));
        [Input::Relisting(kind)].into_iter().chain(objects).chain([Input::Listed(kind)]).collect()
    }

    pub fn create(&mut self, manifest: &Value) {
        let kind = Kind::of(text(&manifest["apiVersion"]), text(&manifest["kind"])).expect("a kind that Tutti reads");
        let old = self.objects.insert((kind, name(manifest).to_owned()), manifest.clone());
        assert!(old.is_none(), "{} exists already", name(manifest));
        let (uid, created) = (format!("uid-{}", self.version), format_time(self.now));
        self.change(kind, name(manifest), |object| {
            let metadata = &mut object["metadata"];
            (metadata["uid"], metadata["creationTimestamp"]) = (uid.into(), created.into());
            if kind.is_namespaced() && metadata["namespace"].is_null() {
                metadata["namespace"] = "default".into();
            }
        });
    }

    pub fn change(&mut self, kind: Kind, name: &str, change: impl FnOnce(&mut Value)) {
        let object = self.objects.get_mut(&(kind, name.to_owned())).expect("an object to change");
        change(object);
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.watches.entry(kind).or_default().push_back(Input::Applied(read(kind, object)));
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        let object = self.objects.remove(&(kind, name.to_owned())).expect("an object to remove");
        self.watches.entry(kind).or_default().push_back(Input::Deleted(kind, read(kind, &object).meta));
    }

    /// A bound pod stays until its kubelet has stopped it.
    pub fn delete_pod(&mut self, name: &str) {
        let grace = self.get(Kind::Pod, name).and_then(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64());
        let now = format_time(self.now + std::time::Duration::from_secs(grace.unwrap_or(0)));
        match self.get(Kind::Pod, name).is_some_and(|pod| pod["spec"]["nodeName"].is_string() && !has_ended(pod)) {
            true => self.change(Kind::Pod, name, |pod| pod["metadata"]["deletionTimestamp"] = now.into()),
            false => self.remove(Kind::Pod, name),
        }
    }

    pub fn free_on(&self, node: &str) -> [i64; 2] {
        let room = self.get(Kind::Node, node).map_or([0; 2], |node| amounts(&node["status"]["allocatable"]));
        let pods = self.all(Kind::Pod).filter(|pod| pod["spec"]["nodeName"] == node && !has_ended(pod));
        pods.map(asks)
            .fold(room.map(|amount| amount as i64), |free, ask| [free[0] - ask[0] as i64, free[1] - ask[1] as i64])
    }

    /// It panics if a bind overcommits a node.
    pub fn perform(&mut self, action: &Action) -> Outcome {
        let Meta { key, uid, version, .. } = action.object();
        let kind = match action {
            Action::Suspend { kind, .. } | Action::Resume { kind, .. } => *kind,
            Action::Probe { .. } => return Outcome::Done,
            Action::Publish { .. } => Kind::HeroPolicy,
            Action::Hold { hold, .. } => return self.set_hold(&key.name, hold.as_ref()),
            Action::Warn { kind, .. } => *kind,
            Action::Reserve { .. } => Kind::Volume,
            Action::Provision { .. } => Kind::Claim,
            _ => Kind::Pod,
        };
        let Some(object) = self.get(kind, &key.name).filter(|object| object["metadata"]["uid"] == uid.as_str()) else {
            return Outcome::Stale;
        };
        if object["metadata"]["resourceVersion"] != version.as_str()
            && !matches!(
                action,
                Action::Mark { .. }
                    | Action::Wake { .. }
                    | Action::Evict { .. }
                    | Action::Publish { .. }
                    | Action::Warn { .. }
            )
        {
            return Outcome::Stale;
        }
        match action {
            Action::Bind { node, attempt, charge, .. } => {
                assert!(object["spec"]["nodeName"].is_null(), "{key} is bound a second time");
                let (now, is_ready) = (self.now, !self.never_ready.contains(gang_of(object)));
                self.change(kind, &key.name, |pod| {
                    pod["spec"]["nodeName"] = node.as_str().into();
                    pod["metadata"]["annotations"][ATTEMPT] = attempt.to_string().into();
                    charge.iter().for_each(|charge| pod["metadata"]["annotations"][CHARGE] = charge.to_string().into());
                    pod["status"] = json!({
                        "phase": if is_ready { "Running" } else { "Pending" },
                        "conditions": [condition("PodScheduled", true, now), condition("Ready", is_ready, now)],
                    });
                });
                let overcommitted =
                    self.get(Kind::Node, node).is_some() && self.free_on(node).iter().any(|&free| free < 0);
                assert!(!overcommitted || self.kubelets_reject, "{key} overcommits {node}");
                if overcommitted {
                    self.change(kind, &key.name, |pod| {
                        let conditions = [condition("PodScheduled", true, now)];
                        pod["status"] =
                            json!({"phase": "Failed", "reason": "OutOfnvidia.com/gpu", "conditions": conditions})
                    });
                }
            }
            Action::Fence { reason, .. } => self.change(kind, &key.name, |pod| {
                pod["status"]["conditions"] =
                    json!([{"type": "PodScheduled", "status": "False", "message": reason.to_string()}]);
            }),
            Action::Fail { pod, container, reason } => {
                assert!(object["spec"]["nodeName"].is_null(), "{key} is failed on its node");
                let patch = failure_patch(pod, container, reason, self.now).body;
                self.change(kind, &key.name, |pod| merge_patch(&mut pod["status"], &patch["status"]));
            }
            Action::Wake { pod } => {
                self.change(kind, &key.name, |own| own["metadata"]["annotations"][WOKEN] = pod.version.as_str().into())
            }
            Action::Mark { label, .. } => {
                self.change(kind, &key.name, |pod| pod["metadata"]["annotations"][EVICTING] = (*label).into())
            }
            Action::Reserve { claim, .. } => self.change(kind, &key.name, |volume| {
                volume["spec"]["claimRef"] =
                    json!({"namespace": claim.key.namespace, "name": claim.key.name, "uid": claim.uid});
            }),
            Action::Provision { node, .. } => self.change(kind, &key.name, |claim| {
                claim["metadata"]["annotations"][SELECTED_NODE] = node.as_str().into()
            }),
            Action::Probe { .. } | Action::Hold { .. } => {}
            Action::Publish { status, .. } => {
                self.change(kind, &key.name, |policy| merge_patch(&mut policy["status"], &json!(status)))
            }
            Action::Warn { notice, .. } => {
                let (time, plan) = notice.as_ref().map(|own| (format_time(own.time), &own.plan)).unzip();
                self.change(kind, &key.name, |object| {
                    merge_patch(&mut object["metadata"]["annotations"], &json!({EVICT_AT: time, PLAN: plan}))
                });
            }
            Action::Evict { cause, .. } => {
                let mut target = condition("DisruptionTarget", true, self.now);
                let reason =
                    if cause.label == Cause::PREEMPTED { "PreemptionByScheduler" } else { "RollbackByScheduler" };
                (target["reason"], target["message"]) = (reason.into(), cause.message.as_str().into());
                self.change(kind, &key.name, |pod| set_condition(pod, target));
                self.evicted.push(key.name.to_string());
                self.delete_pod(&key.name);
            }
            Action::Suspend { label, change, .. } => {
                self.change(kind, &key.name, |job| patch_job(job, Some(label), change))
            }
            Action::Resume { change, .. } => self.change(kind, &key.name, |job| patch_job(job, None, change)),
        }
        Outcome::Done
    }

    fn set_hold(&mut self, node: &str, hold: Option<&NodeHold>) -> Outcome {
        let Some(old) = self.get(Kind::Node, node) else { return Outcome::Stale };
        let mut taints = old["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.retain(|taint| taint["key"] != HOLD_TAINT);
        taints.extend(
            hold.filter(|own| own.is_tainted)
                .map(|own| json!({"key": HOLD_TAINT, "value": own.plan, "effect": "NoSchedule"})),
        );
        let patch = json!({"metadata": {"annotations": {HOLD: hold.map(hold_text)}}, "spec": {"taints": taints}});
        self.change(Kind::Node, node, |node| merge_patch(node, &patch));
        Outcome::Done
    }

    pub fn write_status(&mut self, write: &Write) -> Outcome {
        if matches!(write.verb, Verb::Create | Verb::Apply) {
            self.events.push(write.body.clone());
            return Outcome::Done;
        }
        if let Some(version) = write.body["metadata"]["annotations"].get(WOKEN) {
            let pod = self.names(Kind::Pod, |pod| pod["metadata"]["uid"] == write.body["metadata"]["uid"]);
            pod.iter().for_each(|pod| {
                self.change(Kind::Pod, pod, |pod| pod["metadata"]["annotations"][WOKEN] = version.clone())
            });
            return Outcome::Done;
        }
        let is_target = |object: &Value| {
            ["uid", "resourceVersion"].iter().all(|field| object["metadata"][field] == write.body["metadata"][field])
        };
        let Some((kind, name)) = self.objects.iter().find(|(_, object)| is_target(object)).map(|(key, _)| key.clone())
        else {
            return Outcome::Stale;
        };
        self.change(kind, &name, |object| merge_patch(object, &write.body));
        Outcome::Done
    }

    pub fn stop_terminating_pods(&mut self) {
        self.names(Kind::Pod, is_terminating).iter().for_each(|pod| self.remove(Kind::Pod, pod));
    }
}
