//! What the webhook changes in an object, as a JSON patch. `conditions` must select whatever this changes.

use serde_json::{Value, json};

use crate::api::SUSPENDED;
use crate::api::json::{elements, text};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Pod,
    Job,
    JobSet,
    TrainJob,
}

impl Target {
    pub const ALL: [Target; 4] = [Target::Pod, Target::Job, Target::JobSet, Target::TrainJob];

    /// Its group, version and resource.
    pub fn resource(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Target::Pod => ("", "v1", "pods"),
            Target::Job => ("batch", "v1", "jobs"),
            Target::JobSet => ("jobset.x-k8s.io", "v1alpha2", "jobsets"),
            Target::TrainJob => ("trainer.kubeflow.org", "v1alpha1", "trainjobs"),
        }
    }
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
    fn of(target: Target, object: &'a Value) -> Vec<Pods<'a>> {
        match target {
            Target::Pod => vec![Pods::new(String::new(), object, Claim::None, 1)],
            Target::Job => vec![Pods::of_job("", object, Claim::None, 1)],
            Target::JobSet => {
                let claim = if QUEUED_ABOVE.is_on(object) { Claim::Always } else { Claim::by(QUEUE, object) };
                let of_replicated_job = |(index, job): (usize, &'a Value)| {
                    let path = format!("/spec/replicatedJobs/{index}/template");
                    Pods::of_job(&path, &job["template"], claim, job["replicas"].as_u64().unwrap_or(1))
                };
                elements(&object["spec"]["replicatedJobs"]).iter().enumerate().map(of_replicated_job).collect()
            }
            Target::TrainJob => Vec::new(),
        }
    }

    fn of_job(path: &str, job: &'a Value, above: Claim, replicas: u64) -> Self {
        let spec = &job["spec"];
        let each = spec["parallelism"].as_u64().unwrap_or(1).min(spec["completions"].as_u64().unwrap_or(u64::MAX));
        let claim = above.max(Claim::by(QUEUE, job));
        let pods = Pods::new(format!("{path}/spec/template"), &spec["template"], claim, each.saturating_mul(replicas));
        Pods { has_deadline: !spec[DEADLINE].is_null(), ..pods }
    }

    fn new(path: String, template: &'a Value, above: Claim, at_once: u64) -> Self {
        let claim = POD_SIGNS.into_iter().map(|sign| Claim::by(sign, template)).fold(above, Claim::max);
        Pods { path, template, claim, at_once, has_deadline: false }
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
    let is_named = |target: &Target| {
        let (group, _, resource) = target.resource();
        text(&request["resource"]["group"]) == group && request["resource"]["resource"] == resource
    };
    let object = &request["object"];
    let old = &request["oldObject"];
    let is_whole = text(&request["subResource"]).is_empty() && object["spec"].is_object();
    match (Target::ALL.into_iter().find(is_named).filter(|_| is_whole), text(&request["operation"])) {
        (Some(Target::TrainJob), "CREATE") if QUEUE.is_on(object) => {
            let labels = json!({QUEUED_ABOVE.key: "true"});
            let entry =
                json!({"manager": MANAGER, "trainingRuntimeSpec": {"template": {"metadata": {"labels": labels}}}});
            // Only its runtime knows how many pods it has.
            let suspension = if controller(object).is_none() { suspend(object) } else { Vec::new() };
            add_runtime_patch(object, &entry).into_iter().chain(suspension).collect()
        }
        (Some(Target::TrainJob), "UPDATE") if QUEUE.is_on(object) => {
            own_runtime_patch(old).and_then(|entry| add_runtime_patch(object, entry)).into_iter().collect()
        }
        (Some(target), "CREATE") => at_creation(target, object, names),
        (Some(target @ (Target::Job | Target::JobSet)), "UPDATE") => {
            keep_names(target, object, old, names).into_iter().chain(keep_claim_policies(object, old, names)).collect()
        }
        _ => Vec::new(),
    }
}

fn at_creation(target: Target, object: &Value, names: &[Name]) -> Vec<Value> {
    let (all, Some(name)) = (Pods::of(target, object), names.first()) else { return Vec::new() };
    let mut patch: Vec<Value> =
        all.iter().filter(|pods| pods.are_to_be_named(names)).map(|pods| pods.name(name)).collect();
    // Tutti would never resume what another scheduler is to place.
    let is_tuttis = all.iter().all(|pods| pods.are_to_be_named(names) || pods.are_tuttis(names));
    if is_tuttis && waits_suspended(target, object, &all) {
        patch.extend(suspend(object));
    }
    patch
}

/// A lone pod waits as a pod, where clients that read only pods see why, unless its Job's deadline would run meanwhile.
fn waits_suspended(target: Target, object: &Value, all: &[Pods<'_>]) -> bool {
    let has_deadline = all.iter().any(|pods| pods.has_deadline);
    if target == Target::Job && has_deadline {
        // These two set `suspend` themselves, and would undo it.
        let is_managed = matches!(controller(object), Some("JobSet" | "MPIJob"));
        return !is_managed && (QUEUE.is_on(object) || QUEUE.is_on(&object["spec"]["template"]));
    }
    let at_once = all.iter().map(|pods| pods.at_once).fold(0, u64::saturating_add);
    QUEUE.is_on(object) && controller(object).is_none() && (at_once > 1 || has_deadline)
}

/// A manifest that is applied again would take the name away, and be refused since templates are immutable.
fn keep_names(target: Target, object: &Value, old: &Value, names: &[Name]) -> Vec<Value> {
    let pairs = Pods::of(target, object).into_iter().zip(Pods::of(target, old));
    let losing = pairs.filter(|(new, old)| new.are_to_be_named(names) && old.are_tuttis(names));
    losing.map(|(new, old)| new.name(old.scheduler())).collect()
}

/// JobSet fills in this immutable list only at creation, and Trainer applies it again without that. So the JobSet of a
/// torchtune TrainJob could be neither suspended nor resumed.
fn keep_claim_policies(set: &Value, old: &Value, names: &[Name]) -> Option<Value> {
    let policies = old["spec"].get(CLAIM_POLICIES).filter(|policies| **policies != set["spec"][CLAIM_POLICIES])?;
    let is_trainers = elements(&set["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "TrainJob");
    let is_tuttis = Pods::of(Target::JobSet, old).iter().any(|pods| pods.are_tuttis(names));
    (is_trainers && is_tuttis).then(|| add(&format!("/spec/{CLAIM_POLICIES}"), policies.clone()))
}

/// The kind of the owner that decides the object's `suspend`, and might undo a change. A CronJob only makes Jobs.
fn controller(object: &Value) -> Option<&str> {
    let owner = elements(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?;
    Some(text(&owner["kind"])).filter(|kind| *kind != "CronJob")
}

/// The mark is what makes Tutti resume it.
fn suspend(object: &Value) -> Vec<Value> {
    let metadata = &object["metadata"];
    let runs_elsewhere = object["spec"]["managedBy"] == "kueue.x-k8s.io/multikueue";
    if object["spec"]["suspend"] == true || runs_elsewhere {
        return Vec::new();
    }
    let mark = if metadata["annotations"].is_object() {
        add(&format!("/metadata/annotations/{}", SUSPENDED.replace('/', "~1")), json!(EvictionCause::Queued.as_str()))
    } else {
        add("/metadata/annotations", json!({SUSPENDED: EvictionCause::Queued.as_str()}))
    };
    vec![add("/spec/suspend", json!(true)), mark]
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
