//! What the webhook changes in an object, as a JSON patch. `conditions` must select whatever this changes.

use serde_json::{Value, json};

use crate::api::json::{elements, text};
use crate::api::{FoundTemplate, Kind, MULTIKUEUE, SUSPENDED, nested};
use crate::model::{EvictionCause, Name};

/// A label or an annotation, which counts if it isn't empty.
#[derive(Clone, Copy)]
pub struct Sign {
    pub map: &'static str,
    pub key: &'static str,
}

pub const QUEUE: Sign = Sign { map: "labels", key: "kueue.x-k8s.io/queue-name" };
/// Trainer doesn't pass a TrainJob's labels on, so this is put on the JobSet of a queue-labelled one.
pub const QUEUED_ABOVE: Sign = Sign { map: "labels", key: "scheduling.tutti.dev/queued" };
/// What a pod, or a pod template, asks for Tutti with.
pub const POD_SIGNS: [Sign; 5] = [
    QUEUE,
    Sign { map: "annotations", key: "scheduling.k8s.io/group-name" },
    Sign { map: "labels", key: "scheduling.x-k8s.io/pod-group" },
    Sign { map: "labels", key: "kueue.x-k8s.io/pod-group-name" },
    Sign { map: "annotations", key: "kueue.x-k8s.io/pod-group-name" },
];
/// Owns Tutti's entry in a TrainJob's `runtimePatches`.
pub const MANAGER: &str = "scheduling.tutti.dev/webhook";
pub const CLAIM_POLICIES: &str = "volumeClaimPolicies";
pub const DEADLINE: &str = "activeDeadlineSeconds";

impl Sign {
    fn is_on(self, object: &Value) -> bool {
        !text(&object["metadata"][self.map][self.key]).is_empty()
    }
}

/// The kinds that the webhook is asked about.
pub fn targets() -> impl Iterator<Item = Kind> {
    [Kind::Pod].into_iter().chain(Kind::workloads())
}

/// The scheduler names that say that nobody chose one. The API server fills in the second.
pub fn replaceable(own_names: &[Name]) -> impl Iterator<Item = &'static str> {
    ["", "default-scheduler"].into_iter().filter(|name| !own_names.iter().any(|other| other == name))
}

/// How pods, or something that they belong to, ask for Tutti.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    None,
    UnlessAnotherIsNamed,
    /// Their TrainJob was suspended before its runtime was known, and only Tutti would resume it.
    Always,
}

impl Claim {
    fn by(sign: Sign, object: &Value) -> Claim {
        if sign.is_on(object) { Claim::UnlessAnotherIsNamed } else { Claim::None }
    }
}

/// One kind of pod that an object makes, or the pod that it is.
struct Pods<'a> {
    /// A JSON pointer to `template`.
    path: String,
    template: &'a Value,
    claim: Claim,
    at_once: u64,
    /// Whether their Job has `activeDeadlineSeconds`, which counts whenever it is not suspended.
    has_deadline: bool,
}

impl<'a> Pods<'a> {
    fn of(kind: Kind, object: &'a Value) -> Vec<Pods<'a>> {
        let is_queued_above = kind.is_set() && QUEUED_ABOVE.is_on(object);
        let above = if is_queued_above { Claim::Always } else { Claim::by(QUEUE, object) };
        let pods = |FoundTemplate { pointer, template, job, count }| {
            let signs = POD_SIGNS.into_iter().map(|sign| Claim::by(sign, template));
            let claim = signs.chain(job.map(|job| Claim::by(QUEUE, job))).fold(above, Claim::max);
            let has_deadline = job.is_some_and(|job| !job["spec"][DEADLINE].is_null());
            Pods { path: pointer, template, claim, at_once: count, has_deadline }
        };
        kind.templates_in(object).into_iter().map(pods).collect()
    }

    fn scheduler(&self) -> &'a str {
        text(&self.template["spec"]["schedulerName"])
    }

    fn needs_a_scheduler(&self) -> bool {
        self.template["spec"].is_object() && text(&self.template["spec"]["nodeName"]).is_empty()
    }

    fn are_tuttis(&self, names: &[Name]) -> bool {
        self.needs_a_scheduler() && names.iter().any(|name| name == self.scheduler())
    }

    fn are_to_be_named(&self, names: &[Name]) -> bool {
        self.needs_a_scheduler()
            && match self.claim {
                Claim::None => false,
                Claim::UnlessAnotherIsNamed => replaceable(names).any(|name| name == self.scheduler()),
                Claim::Always => !self.are_tuttis(names),
            }
    }

    fn name(&self, scheduler: &str) -> Value {
        add(&format!("{}/spec/schedulerName", self.path), json!(scheduler))
    }
}

/// The patch for the `request` of an AdmissionReview. What makes no sense is left for the API server to refuse.
pub fn patch(request: &Value, names: &[Name]) -> Vec<Value> {
    let is_named = |kind: &Kind| {
        let (group, resource) = kind.resource();
        text(&request["resource"]["group"]) == group && request["resource"]["resource"] == resource
    };
    let object = &request["object"];
    let old = &request["oldObject"];
    let is_whole = text(&request["subResource"]).is_empty() && object["spec"].is_object();
    match (targets().find(is_named).filter(|_| is_whole), text(&request["operation"])) {
        (Some(Kind::TrainJob), "CREATE") if QUEUE.is_on(object) => {
            let labels = json!({QUEUED_ABOVE.key: "true"});
            let entry =
                json!({"manager": MANAGER, "trainingRuntimeSpec": {"template": {"metadata": {"labels": labels}}}});
            // Only its runtime knows how many pods it has.
            let suspension = if controller(object).is_none() { suspend(Kind::TrainJob, object) } else { Vec::new() };
            add_runtime_patch(object, &entry).into_iter().chain(suspension).collect()
        }
        (Some(Kind::TrainJob), "UPDATE") if QUEUE.is_on(object) => {
            own_runtime_patch(old).and_then(|entry| add_runtime_patch(object, entry)).into_iter().collect()
        }
        (Some(kind), "CREATE") => at_creation(kind, object, names),
        (Some(kind), "UPDATE") if kind.is_workload() => {
            keep_names(kind, object, old, names).into_iter().chain(keep_claim_policies(object, old, names)).collect()
        }
        _ => Vec::new(),
    }
}

fn at_creation(kind: Kind, object: &Value, names: &[Name]) -> Vec<Value> {
    let (all, Some(name)) = (Pods::of(kind, object), names.first()) else { return Vec::new() };
    let mut patch: Vec<Value> =
        all.iter().filter(|pods| pods.are_to_be_named(names)).map(|pods| pods.name(name)).collect();
    // Tutti would never resume what another scheduler is to place.
    let is_tuttis = !all.is_empty() && all.iter().all(|pods| pods.are_to_be_named(names) || pods.are_tuttis(names));
    if is_tuttis && waits_suspended(kind, object, &all) {
        patch.extend(suspend(kind, object));
    }
    patch
}

/// A lone pod waits as a pod, where clients that read only pods see why, unless its Job's deadline would run meanwhile.
fn waits_suspended(kind: Kind, object: &Value, all: &[Pods<'_>]) -> bool {
    let has_deadline = all.iter().any(|pods| pods.has_deadline);
    if kind == Kind::Job && has_deadline {
        // These two set `suspend` themselves, and would undo it.
        let is_managed = matches!(controller(object), Some("JobSet" | "MPIJob"));
        return !is_managed && (QUEUE.is_on(object) || QUEUE.is_on(&object["spec"]["template"]));
    }
    let at_once = all.iter().map(|pods| pods.at_once).fold(0, u64::saturating_add);
    QUEUE.is_on(object) && controller(object).is_none() && (at_once > 1 || has_deadline)
}

/// A manifest that is applied again would take the name away, and be refused since templates are immutable.
fn keep_names(kind: Kind, object: &Value, old: &Value, names: &[Name]) -> Vec<Value> {
    let pairs = Pods::of(kind, object).into_iter().zip(Pods::of(kind, old));
    let losing = pairs.filter(|(new, old)| new.are_to_be_named(names) && old.are_tuttis(names));
    losing.map(|(new, old)| new.name(old.scheduler())).collect()
}

/// JobSet fills in this immutable list only at creation, and Trainer applies it again without that. So the JobSet of a
/// torchtune TrainJob could be neither suspended nor resumed.
fn keep_claim_policies(set: &Value, old: &Value, names: &[Name]) -> Option<Value> {
    let policies = old["spec"].get(CLAIM_POLICIES).filter(|policies| **policies != set["spec"][CLAIM_POLICIES])?;
    let is_trainers = elements(&set["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "TrainJob");
    let is_tuttis = Pods::of(Kind::JobSet, old).iter().any(|pods| pods.are_tuttis(names));
    (is_trainers && is_tuttis).then(|| add(&format!("/spec/{CLAIM_POLICIES}"), policies.clone()))
}

/// The kind of the owner that decides the object's `suspend`, and might undo a change. A CronJob only makes Jobs.
fn controller(object: &Value) -> Option<&str> {
    let owner = elements(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?;
    Some(text(&owner["kind"])).filter(|kind| *kind != "CronJob")
}

/// The mark is what makes Tutti resume it.
fn suspend(kind: Kind, object: &Value) -> Vec<Value> {
    let runs_elsewhere = object["spec"]["managedBy"] == MULTIKUEUE;
    let Some(adapter) = kind.adapter().filter(|_| !kind.is_suspended(object) && !runs_elsewhere) else {
        return Vec::new();
    };
    let mark = format!("/metadata/annotations/{}", SUSPENDED.replace('/', "~1"));
    vec![add_to(object, adapter.suspend, json!(true)), add_to(object, &mark, json!(EvictionCause::Queued.as_str()))]
}

/// Also adds the maps on the way that the object lacks.
fn add_to(object: &Value, path: &str, value: Value) -> Value {
    let mut ends = path.match_indices('/').map(|(at, _)| at);
    let end = ends.find(|&at| !object.pointer(&path[..at]).is_some_and(Value::is_object)).unwrap_or(path.len());
    add(&path[..end], nested(&path[end..], value))
}

fn own_runtime_patch(train_job: &Value) -> Option<&Value> {
    elements(&train_job["spec"]["runtimePatches"]).iter().find(|entry| entry["manager"] == MANAGER)
}

fn add_runtime_patch(train_job: &Value, entry: &Value) -> Option<Value> {
    own_runtime_patch(train_job).is_none().then(|| {
        if train_job["spec"]["runtimePatches"].is_array() {
            add("/spec/runtimePatches/-", entry.clone())
        } else {
            add("/spec/runtimePatches", json!([entry]))
        }
    })
}

/// On a field that exists, `add` replaces.
fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}
