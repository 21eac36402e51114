//! Applies the requests that the binder and the status writer really send, with their preconditions.

use std::cell::RefCell;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use serde_json::{Value, json};
use tutti::api::{Kind, ObjectKey};
use tutti::binder::{Api, carry_out};
use tutti::request::{Verb, Write};
use tutti::scheduler::{Action, Outcome};

use super::{ApiServer, condition, condition_of, is_terminating, items, set_condition, text};

/// It answers without delay.
struct Connection<'a>(RefCell<&'a mut ApiServer>);

impl Api for Connection<'_> {
    async fn read(&self, path: &str) -> Result<Value, Outcome> {
        self.0.borrow().find(path).map(|(_, object, _)| object.clone()).ok_or(Outcome::Stale)
    }

    async fn write(&self, write: &Write) -> Outcome {
        self.0.borrow_mut().write(write)
    }
}

/// A JSON merge patch: `null` removes a field.
fn merge_patch(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        merge_patch(&mut target[key], value);
    }
    target.as_object_mut().expect("a map").retain(|_, value| !value.is_null());
}

/// Of the lists that Tutti patches, conditions have a merge key, and finalizers are a set.
fn strategic_merge_patch(object: &mut Value, mut patch: Value) {
    let metadata = patch["metadata"].as_object_mut();
    if let Some(unwanted) = metadata.and_then(|metadata| metadata.remove("$deleteFromPrimitiveList/finalizers"))
        && let Some(finalizers) = object["metadata"].get_mut("finalizers").and_then(Value::as_array_mut)
    {
        finalizers.retain(|finalizer| !items(&unwanted).contains(finalizer));
    }
    let conditions = patch.get_mut("status").and_then(|status| status.as_object_mut()?.remove("conditions"));
    merge_patch(object, &patch);
    for fields in items(&conditions.unwrap_or_default()) {
        let mut merged = condition_of(object, text(&fields["type"])).cloned().unwrap_or_default();
        merge_patch(&mut merged, fields);
        set_condition(object, merged);
    }
}

fn differs(object: &Value, preconditions: &Value, field: &str) -> bool {
    !text(&preconditions[field]).is_empty() && preconditions[field] != object["metadata"][field]
}

impl ApiServer {
    /// Lets the binder carry it out.
    pub fn perform(&mut self, action: &Action) -> Outcome {
        let now = self.now;
        let connection = Connection(RefCell::new(self));
        let requests = pin!(carry_out(&connection, action, now));
        match requests.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => panic!("{action:?} waits for something other than the API server"),
        }
    }

    /// The object at that path, and the rest of the path, which names a subresource.
    fn find<'a>(&self, path: &'a str) -> Option<(Kind, &Value, &'a str)> {
        let subresource = ["/status", "/binding"].into_iter().find(|end| path.ends_with(end)).unwrap_or_default();
        let path = &path[..path.len() - subresource.len()];
        let (_, name) = path.rsplit_once('/')?;
        Kind::ALL.iter().find_map(|&kind| {
            let object = self.get(kind, name)?;
            let key = ObjectKey { namespace: text(&object["metadata"]["namespace"]).into(), name: name.into() };
            let versions = [kind.api_version(), text(&object["apiVersion"])];
            let is_there = versions.iter().any(|version| kind.object_path_in(version, &key) == path);
            is_there.then_some((kind, object, subresource))
        })
    }

    pub fn write(&mut self, Write { verb, path, body }: &Write) -> Outcome {
        if body["kind"] == "Event" {
            self.events.push(body.clone());
            return Outcome::Done;
        }
        if let Some((_, name)) = path.split_once("/podtemplates") {
            let is_done = match verb {
                Verb::Create => self.pod_templates.insert(super::name(body).into(), body.clone()).is_none(),
                _ => self.pod_templates.remove(&name[1..]).is_some(),
            };
            return if is_done { Outcome::Done } else { Outcome::Stale };
        }
        if let Some(kind) =
            [Kind::ResourceClaim, Kind::ProvisioningRequest].into_iter().find(|kind| body["kind"] == kind.name())
        {
            if self.get(kind, super::name(body)).is_some() {
                return Outcome::Stale;
            }
            self.create(body);
            return Outcome::Done;
        }
        if body["kind"] == Kind::FairShareUsage.name() {
            match self.get(Kind::FairShareUsage, super::name(body)) {
                Some(_) => {
                    self.change(Kind::FairShareUsage, super::name(body), |usage| usage["spec"] = body["spec"].clone())
                }
                None => self.create(body),
            }
            return Outcome::Done;
        }
        let Some((kind, object, subresource)) = self.find(path) else { return Outcome::Stale };
        let preconditions = if *verb == Verb::Delete { &body["preconditions"] } else { &body["metadata"] };
        if differs(object, preconditions, "resourceVersion") {
            return Outcome::Stale;
        }
        if differs(object, preconditions, "uid") {
            let is_patch = matches!(verb, Verb::MergePatch | Verb::StrategicPatch);
            return if is_patch { Outcome::Refused("metadata.uid: field is immutable".into()) } else { Outcome::Stale };
        }
        let name = super::name(object).to_owned();
        match (verb, kind, subresource) {
            (Verb::Get, _, "") => {}
            (Verb::Create, Kind::Pod, "/binding") => {
                assert!(object["spec"]["nodeName"].is_null(), "{name} is bound a second time");
                if is_terminating(object) {
                    return Outcome::Stale;
                }
                self.check_claims_at_bind(object, text(&body["target"]["name"]));
                self.bind(&name, body);
            }
            (Verb::Delete, Kind::Pod, "") if self.undeletable.contains(super::gang_of(object)) => {
                return Outcome::Refused("denied by a policy".into());
            }
            (Verb::Delete, Kind::ResourceClaim | Kind::ProvisioningRequest, "") => self.remove(kind, &name),
            (Verb::Delete, Kind::Pod, "") if body["dryRun"].is_array() => {}
            (Verb::Delete, Kind::Pod, "") => {
                if body["gracePeriodSeconds"] == 0 {
                    self.change(kind, &name, |pod| pod["metadata"]["deletionGracePeriodSeconds"] = 0.into());
                }
                self.delete_pod(&name);
                self.evicted.push(name);
            }
            (Verb::MergePatch | Verb::StrategicPatch, _, "" | "/status") => {
                let mut patch = body.clone();
                // Volcano's PodGroup has no subresource for its status.
                if kind != Kind::VolcanoPodGroup {
                    let ignored = if subresource.is_empty() { "status" } else { "spec" };
                    patch.as_object_mut().expect("a map").remove(ignored);
                }
                let mut patched = object.clone();
                if *verb == Verb::StrategicPatch {
                    assert!(!kind.is_custom(), "a custom resource takes no strategic merge patch");
                    strategic_merge_patch(&mut patched, patch);
                } else {
                    merge_patch(&mut patched, &patch);
                }
                let is_started = object["spec"]["suspend"] != true || object["status"]["startTime"].is_string();
                if kind == Kind::Job && is_started && patched["spec"]["template"] != object["spec"]["template"] {
                    return Outcome::Refused("spec.template: field is immutable".into());
                }
                if kind == Kind::ResourceClaim {
                    super::claims::validate_claim(object, &patched);
                }
                // A patch that changes nothing makes no new version, and no watch shows it.
                if patched != *object {
                    self.change(kind, &name, |object| *object = patched);
                }
            }
            _ => panic!("the model doesn't know {verb:?} {path}"),
        }
        Outcome::Done
    }

    fn bind(&mut self, pod: &str, binding: &Value) {
        let node = text(&binding["target"]["name"]);
        let scheduled = condition("PodScheduled", true, self.now);
        self.start_pod(pod, node, |pod| {
            pod["spec"]["nodeName"] = node.into();
            merge_patch(&mut pod["metadata"]["annotations"], &binding["metadata"]["annotations"]);
            set_condition(pod, scheduled);
        });
    }
}
