//! What the webhook changes in an object, as a JSON patch. `conditions` selects the requests that need it.

use serde_json::{Value, json};

use super::claims::{MetadataKey, PRIORITY, Pods, QUEUE};
use super::json_patch::{add, add_to};
use super::train_jobs;
use crate::api::json::{elements, escaped, text};
use crate::api::{GangGrouping, Kind, MULTIKUEUE, SUSPENDED, default_submitter};
use crate::model::{EvictionCause, Name};

/// From a CronJob to the metadata of its Jobs.
pub const JOB_METADATA: &str = "/spec/jobTemplate/metadata";
pub const PASSED_TO_JOBS: [MetadataKey; 2] = [QUEUE, PRIORITY];

/// The kinds that the webhook knows.
pub fn targets() -> impl Iterator<Item = Kind> {
    [Kind::Pod].into_iter().chain(Kind::workloads().filter(|kind| *kind != Kind::NativeWorkload))
}

/// The patch for the `request` of an AdmissionReview. What makes no sense is left for the API server to refuse.
pub fn patch(request: &Value, names: &[Name]) -> Vec<Value> {
    let resource = &request["resource"];
    let is_named = |kind: &Kind| kind.resource() == (text(&resource["group"]), text(&resource["resource"]));
    let (object, old) = (&request["object"], &request["oldObject"]);
    if !text(&request["subResource"]).is_empty() || !object["spec"].is_object() {
        return Vec::new();
    }
    match (targets().find(is_named), text(&request["operation"])) {
        (Some(Kind::TrainJob), "CREATE") => train_jobs::at_creation(object, names),
        (Some(Kind::TrainJob), "UPDATE") => train_jobs::at_update(object, old),
        (Some(kind), "CREATE" | "UPDATE") if kind.grouping() == Some(GangGrouping::Jobs) => label_jobs(object, old),
        (Some(kind), "CREATE") => at_creation(kind, object, names),
        (Some(kind), "UPDATE") if kind.is_workload() => at_update(kind, object, old, names),
        (None, "CREATE") if QUEUE.is_on(object) && controller(object).is_none() => label_unknown(object),
        _ => Vec::new(),
    }
}

fn at_creation(kind: Kind, object: &Value, names: &[Name]) -> Vec<Value> {
    let (all, Some(name)) = (Pods::of(kind, object), names.first()) else { return Vec::new() };
    let mut patch: Vec<Value> =
        all.iter().filter(|pods| pods.are_to_be_named(names)).map(|pods| pods.name(name)).collect();
    let is_tuttis = |pods: &&Pods<'_>| pods.are_to_be_named(names) || pods.are_tuttis(names);
    if kind.grouping() == Some(GangGrouping::Replicas) {
        patch.extend(all.iter().filter(is_tuttis).filter_map(|pods| pods.label(object, QUEUE.value_on(object))));
    }
    // Tutti would never resume what another scheduler is to place.
    if !all.is_empty() && all.iter().all(|pods| is_tuttis(&pods)) {
        patch.extend(name_submitter(kind, object, name));
        if waits_suspended(kind, object, &all) {
            patch.extend(suspend(kind, object));
        }
    }
    patch
}

/// A lone pod waits as a pod, where clients that read only pods see why, unless its Job's deadline would run meanwhile.
fn waits_suspended(kind: Kind, object: &Value, all: &[Pods<'_>]) -> bool {
    let has_deadline = all.iter().any(Pods::have_deadline);
    if kind == Kind::Job && has_deadline {
        // These set `suspend` themselves, and would undo it.
        let is_managed = Kind::workloads().any(|owner| owner.is_set() && Some(owner.name()) == controller(object));
        return !is_managed && (QUEUE.is_on(object) || QUEUE.is_on(&object["spec"]["template"]));
    }
    let at_once = all.iter().map(|pods| pods.found.pods_at_once()).fold(0, u64::saturating_add);
    QUEUE.is_on(object) && controller(object).is_none() && (at_once > 1 || has_deadline || kind.is_integration())
}

/// A manifest that is applied again would take the name away, which is refused where templates are immutable, and
/// restarts the pods where they aren't.
fn at_update(kind: Kind, object: &Value, old: &Value, names: &[Name]) -> Vec<Value> {
    let (before, Some(first)) = (Pods::of(kind, old), names.first()) else { return Vec::new() };
    let has_replicas = kind.grouping() == Some(GangGrouping::Replicas);
    let was_tuttis = before.iter().any(|pods| pods.are_tuttis(names));
    let mut patch = Vec::new();
    for pods in Pods::of(kind, object) {
        let earlier = before.iter().find(|earlier| earlier.found.spec_pointer == pods.found.spec_pointer);
        let label = match earlier {
            Some(earlier) if earlier.are_tuttis(names) => {
                patch.extend(pods.are_to_be_named(names).then(|| pods.name(earlier.found.scheduler)));
                QUEUE.value_in(earlier.found.metadata)
            }
            _ if pods.are_to_be_named(names) && (has_replicas || earlier.is_none() && was_tuttis) => {
                patch.push(pods.name(first));
                QUEUE.value_on(object)
            }
            _ => "",
        };
        patch.extend(pods.label(object, label).filter(|_| has_replicas && QUEUE.is_on(object)));
    }
    patch.extend(
        name_submitter(kind, object, first).filter(|_| old["spec"]["submitterPodTemplate"].is_object() && was_tuttis),
    );
    patch.extend(train_jobs::keep_claim_policies(object, old, names));
    patch
}

/// KubeRay's own template for a RayJob's submitter would go to the default scheduler, and use no quota.
fn name_submitter(kind: Kind, object: &Value, name: &str) -> Option<Value> {
    let mut template = default_submitter(&object["spec"]).filter(|_| kind == Kind::RayJob && QUEUE.is_on(object))?;
    template["spec"]["schedulerName"] = name.into();
    Some(add("/spec/submitterPodTemplate", template))
}

/// A label that its user has given the Jobs stays. One that came from the CronJob follows the CronJob's.
fn label_jobs(object: &Value, old: &Value) -> Vec<Value> {
    let of_jobs =
        |sign: MetadataKey, object| sign.value_in(Value::pointer(object, JOB_METADATA).unwrap_or(&Value::Null));
    let is_due = |&sign: &MetadataKey| {
        let (wanted, found) = (sign.value_on(object), of_jobs(sign, object));
        !wanted.is_empty() && found != wanted && (found.is_empty() || found == sign.value_on(old))
    };
    let due = PASSED_TO_JOBS.into_iter().filter(|_| QUEUE.is_on(object)).filter(is_due);
    let mut labels =
        object.pointer(JOB_METADATA).and_then(|metadata| metadata["labels"].as_object()).cloned().unwrap_or_default();
    let changes = due.map(|sign| labels.insert(sign.key.into(), sign.value_on(object).into())).count();
    Vec::from_iter((changes > 0).then(|| add_to(object, &format!("{JOB_METADATA}/labels"), labels.into())))
}

/// Nothing is known of the kind but that pods come from templates. With the label, each is queued by itself.
fn label_unknown(object: &Value) -> Vec<Value> {
    Pods::anywhere_in(object).iter().filter_map(|pods| pods.label(object, QUEUE.value_on(object))).collect()
}

/// The kind of the owner that decides the object's `suspend`, and might undo a change. A CronJob only makes Jobs.
pub fn controller(object: &Value) -> Option<&str> {
    let owner = elements(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?;
    Some(text(&owner["kind"])).filter(|kind| *kind != "CronJob")
}

/// The mark is what makes Tutti resume it.
pub fn suspend(kind: Kind, object: &Value) -> Vec<Value> {
    let runs_elsewhere =
        [&object["spec"], &object["spec"]["runPolicy"]].iter().any(|spec| spec["managedBy"] == MULTIKUEUE);
    let is_due = !kind.is_suspended(object) && !runs_elsewhere && kind.can_suspend(object);
    let Some(field) = kind.adapter().and_then(|adapter| adapter.suspend).filter(|_| is_due) else { return Vec::new() };
    let mark = format!("/metadata/annotations/{}", escaped(SUSPENDED));
    vec![add_to(object, field, json!(true)), add_to(object, &mark, json!(EvictionCause::Queued.as_str()))]
}
