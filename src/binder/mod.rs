//! Carries out one action. The scheduler decides how many run at once, and what to do about a failure.

mod devices;
mod eviction;
mod failure;
mod holds;
mod requests;
mod stuck;
mod templates;

pub use holds::hold_patch;

use std::convert::identity;

use serde_json::{Value, json};

use self::eviction::evict;
use self::failure::failure_patch;
use self::holds::set_hold;
use crate::api::{
    ADMISSION, ATTEMPT, CHARGE, CONSUME_CLASS, CONSUME_REQUEST, EVICT_AT, EVICTING, Kind, Meta, ObjectKey, PAUSED,
    PAUSED_FOR, PLAN, SELECTED_NODE, SUSPENDED, WAITING,
};
use crate::client::Client;
use crate::model::{EvictionCause, Time, format_time};
use crate::request::{Verb, Write};
use crate::scheduler::{Action, JobChange, Outcome};
use crate::status::{pod_condition, wake};

/// What an action needs of the API server.
pub trait Api {
    fn read(&self, path: &str) -> impl Future<Output = Result<Value, Outcome>>;
    fn write(&self, write: &Write) -> impl Future<Output = Outcome>;
}

impl Api for Client {
    fn read(&self, path: &str) -> impl Future<Output = Result<Value, Outcome>> {
        Client::read(self, path)
    }

    fn write(&self, write: &Write) -> impl Future<Output = Outcome> {
        Client::write(self, write)
    }
}

pub async fn carry_out(client: &impl Api, action: &Action, now: Time) -> Outcome {
    let write = match action {
        Action::Bind { pod, node, attempt, charge, request } => {
            let mut annotations = json!({ATTEMPT: attempt.to_string()});
            if let Some(charge) = &charge {
                annotations[CHARGE] = charge.to_string().into();
            }
            if let Some((name, class)) = request.as_deref() {
                (annotations[CONSUME_REQUEST], annotations[CONSUME_CLASS]) = (json!(name), json!(class));
            }
            binding(pod, node, annotations)
        }
        Action::BumpVersion { pod, reason } => {
            let mut write = pod_condition(pod, reason, false, Some(now));
            // The pod gets a new version only if something in it changes, even when it says the same already.
            write.body["status"]["conditions"][0]["lastProbeTime"] = format_time(now).into();
            write
        }
        Action::Wake { pod } => wake(pod),
        Action::Fail { pod, container, reason } => failure_patch(pod, container, reason, now),
        Action::Mark { pod, cause } => Write {
            verb: Verb::MergePatch,
            path: Kind::Pod.object_path(&pod.key),
            body: json!({"metadata": {"uid": pod.uid, "annotations": {EVICTING: cause.map(EvictionCause::as_str)}}}),
        },
        Action::Evict { pod, cause, tracker } => return evict(client, pod, cause, *tracker, now).await,
        Action::ForceDelete { pod } => return stuck::force_delete(client, pod, now).await,
        Action::Suspend { kind, job, cause, change } => suspend(*kind, job, Some(*cause), change),
        Action::Resume { kind, job, change } => suspend(*kind, job, None, change),
        Action::Pause { kind, job, cause } => {
            let body = json!({"metadata": {"uid": job.uid, "resourceVersion": job.version, "annotations": {PAUSED: "true", PAUSED_FOR: cause}}});
            Write { verb: Verb::MergePatch, path: kind.object_path(&job.key), body }
        }
        Action::SetNodeSelectors { kind, job, selectors } => {
            return templates::set_node_selectors(client, *kind, job, selectors).await.unwrap_or_else(identity);
        }
        Action::Tolerate { pod, tolerations } => {
            return templates::tolerate(client, pod, tolerations).await.unwrap_or_else(identity);
        }
        Action::Order { request, order } => {
            return requests::create(client, &request.key, order).await.unwrap_or_else(identity);
        }
        Action::Cancel { request, templates } => return requests::delete(client, request, templates).await,
        Action::Reserve { volume, claim } => {
            let ObjectKey { namespace, name } = &claim.key;
            let reference = json!({"apiVersion": "v1", "kind": Kind::Claim.name(), "namespace": namespace, "name": name, "uid": claim.uid});
            // With this annotation, the volume controller frees the volume again if the claim takes another.
            patch(
                Kind::Volume,
                volume,
                json!({"pv.kubernetes.io/bound-by-controller": "yes"}),
                json!({"claimRef": reference}),
            )
        }
        Action::Claim { object, write } => devices::claim_write(object, write, now),
        Action::Publish { policy, status } => Write {
            verb: Verb::MergePatch,
            path: format!("{}/status", Kind::HeroPolicy.object_path(&policy.key)),
            body: json!({"metadata": {"uid": policy.uid}, "status": status}),
        },
        Action::Hold { node, hold, is_protected } => {
            return set_hold(client, &node.key.name, hold.as_ref(), *is_protected).await;
        }
        Action::Warn { kind, object, notice } => {
            let (time, plan) = notice.as_ref().map(|evict_at| (format_time(evict_at.time), &evict_at.plan)).unzip();
            let body = json!({"metadata": {"uid": object.uid, "annotations": {EVICT_AT: time, PLAN: plan}}});
            Write { verb: Verb::MergePatch, path: kind.object_path(&object.key), body }
        }
        Action::Probe { namespace } => {
            Write { verb: Verb::Get, path: Kind::Namespace.object_path(&namespace.key), body: Value::Null }
        }
        Action::Provision { claim, node } => patch(Kind::Claim, claim, json!({SELECTED_NODE: node}), json!({})),
    };
    client.write(&write).await
}

/// It applies only to this version of the pod, if it has one.
pub fn binding(pod: &Meta, node: &str, annotations: Value) -> Write {
    let metadata =
        json!({"name": pod.key.name, "uid": pod.uid, "resourceVersion": pod.version, "annotations": annotations});
    let body =
        json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"kind": "Node", "name": node}});
    Write { verb: Verb::Create, path: format!("{}/binding", Kind::Pod.object_path(&pod.key)), body }
}

fn suspend(
    kind: Kind,
    job: &Meta,
    cause: Option<EvictionCause>,
    JobChange { admission, parallelism, completions }: &JobChange,
) -> Write {
    let mut annotations = json!({SUSPENDED: cause.map(EvictionCause::as_str), WAITING: null});
    let mut spec = kind.spec_with_suspend(cause.is_some());
    if let Some(record) = &admission {
        annotations[ADMISSION] = record.text_for(job).into();
    }
    if let Some(count) = *parallelism {
        spec["parallelism"] = count.into();
    }
    if let Some(count) = *completions {
        spec["completions"] = count.into();
    }
    patch(kind, job, annotations, spec)
}

/// It applies only to this version of the object.
fn patch(kind: Kind, object: &Meta, annotations: Value, spec: Value) -> Write {
    let metadata = json!({"uid": object.uid, "resourceVersion": object.version, "annotations": annotations});
    Write {
        verb: Verb::MergePatch,
        path: kind.object_path(&object.key),
        body: json!({"metadata": metadata, "spec": spec}),
    }
}
