//! `tutti pause` and `tutti resume`. They only annotate the workload, and the scheduler does the rest.

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::caller::{KubectlOptions, WorkloadArgument};
use crate::api::{Body, GangGrouping, Kind, Object, ObjectKey, PAUSED, PAUSED_FOR, SUSPENDED, Workload, decode};
use crate::client::{Client, RequestError};
use crate::command::{Failure, block_on, look, print};
use crate::explain::Target;
use crate::model::{EvictionCause, printable};
use crate::request::{Verb, Write};
use crate::scheduler::Outcome;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    named: WorkloadArgument,
    #[command(flatten)]
    caller: KubectlOptions,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PauseOrResume {
    Pause,
    Resume,
}

pub fn run(options: &Options, intent: PauseOrResume) -> Result<(), Failure> {
    let target = options.named.target()?;
    let line = block_on(async {
        let (client, namespace) = options.caller.connect().await?;
        let found = find(&client, &target, &namespace).await?;
        let (path, object) = found.ok_or_else(|| options.named.not_found(&target, &namespace))?;
        let name = format!("{} {}", object.kind().name(), object.meta.key);
        let (body, effect) = change(&object, intent).map_err(|problem| options.named.refuse(problem))?;
        match client.write(&Write { verb: Verb::MergePatch, path, body }).await {
            Outcome::Done => Ok(format!("{name} {effect}\n")),
            Outcome::Refused(error) | Outcome::Unknown(error) => {
                Err(Failure::Other(format!("can't change {name}: {error}")))
            }
            Outcome::Stale | Outcome::Unavailable(_) => {
                Err(Failure::Other(format!("can't change {name} now; try again")))
            }
        }
    })?;
    print(line.as_bytes())
}

/// The object, and its path in the version that the cluster serves.
async fn find(client: &Client, target: &Target, namespace: &str) -> Result<Option<(String, Object)>, Failure> {
    let key = ObjectKey { namespace: namespace.into(), name: target.name.clone() };
    let mut refusal = None;
    for (kind, version) in target.kinds.iter().flat_map(|&kind| kind.api_versions().map(move |version| (kind, version)))
    {
        let path = kind.object_path_in(version, &key);
        let answer = timeout(look::ANSWER_WITHIN, client.exchange(Method::GET, &path, &Value::Null)).await;
        match answer.map_err(RequestError::lost).flatten() {
            Ok(manifest) => {
                let object = decode(kind, &manifest.to_string()).or_else(|bad| match bad.body {
                    Some(body) => Ok(Object { meta: bad.meta, body }),
                    None => Err(Failure::Other(
                        printable(&format!("can't read {} {key}: {}", kind.name(), bad.error)).into(),
                    )),
                });
                return Ok(Some((path, object?)));
            }
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {}
            Err(error) => {
                refusal.get_or_insert(Failure::Other(format!("can't read {} {key}: {error}", kind.name())));
            }
        }
    }
    refusal.map_or(Ok(None), Err)
}

/// The patch and what comes of it, or why there is none.
fn change(object: &Object, intent: PauseOrResume) -> Result<(Value, &'static str), String> {
    let kind = object.kind();
    let pauses = intent == PauseOrResume::Pause;
    if let Some(problem) = obstacle(object).filter(|_| pauses) {
        return Err(printable(&problem).into());
    }
    let annotations = json!({PAUSED: pauses.then_some("true"), PAUSED_FOR: null});
    let mut patch = json!({"metadata": {"uid": object.meta.uid, "annotations": annotations}});
    let set_suspend = |patch: &mut Value| patch["spec"] = kind.spec_with_suspend(pauses);
    let effect = match &object.body {
        _ if kind.grouping() == Some(GangGrouping::Jobs) => {
            set_suspend(&mut patch);
            if pauses {
                "is paused, and makes no more Jobs. Those that it has made go on."
            } else {
                "makes Jobs again."
            }
        }
        // Its gang may be its operator's PodGroup, and Tutti could then only delete its pods, which would fail it.
        Body::Workload(job) if pauses && is_outside_queues(job) => {
            patch["metadata"]["annotations"] = json!({});
            set_suspend(&mut patch);
            "is paused. Its operator stops its pods, and makes none until `tutti resume`."
        }
        Body::Workload(job) if pauses && !job.suspended && is_started_by_another(job) => {
            set_suspend(&mut patch);
            "is paused. Its controller stops its pods, and makes none until `tutti resume`."
        }
        Body::PodGroup(_) if pauses => {
            "is paused. Tutti starts none of its pods, and stops them if a controller would make them again."
        }
        _ if pauses => "is paused. Tutti stops its pods if it has started any, and starts none until `tutti resume`.",
        Body::Workload(job) if job.terms.paused && job.suspended_for.is_none() && is_started_by_another(job) => {
            set_suspend(&mut patch);
            "is resumed, and its controller makes its pods."
        }
        // Its user has suspended it. With the mark, Tutti resumes it when it has room.
        Body::Workload(job) if job.suspended && job.suspended_for.is_none() && !job.managed => {
            match !is_outside_queues(job) && (job.queue.is_some() || job.admission.is_some()) {
                true => patch["metadata"]["annotations"][SUSPENDED] = EvictionCause::Queued.as_str().into(),
                false => set_suspend(&mut patch),
            }
            "is resumed, and starts in its turn."
        }
        _ => "is resumed, and starts in its turn.",
    };
    Ok((patch, effect))
}

fn is_outside_queues(job: &Workload) -> bool {
    job.kind.is_set()
        && job.kind.is_integration()
        && !job.has_queue_label()
        && job.suspended_for.is_none()
        && !job.managed
}

/// Such as by Kueue, before a move to Tutti. Tutti stops only its own pods.
fn is_started_by_another(job: &Workload) -> bool {
    let is_default = |name: &str| matches!(name, "" | "default-scheduler");
    job.admission.is_none() && !job.managed && job.pod_sets.iter().all(|pod_set| is_default(&pod_set.scheduler))
}

fn obstacle(Object { meta, body }: &Object) -> Option<String> {
    let (kind, name) = match body {
        Body::Workload(job) if job.finished => return Some("has ended already".into()),
        Body::Workload(job) => match (&job.parent, &job.member) {
            (Some(parent), _) => (parent.0, &meta.key.name),
            (None, member) => member.as_ref().map(|member| (member.0.kind, &member.0.set))?,
        },
        Body::Pod(pod) => match (&pod.template.set, &pod.job) {
            (Some(member), _) => (member.kind, &member.set),
            (None, Some(job)) => (Kind::Job, &job.name),
            _ => {
                return pod
                    .node
                    .as_ref()
                    .map(|_| "has started, and a pod that is stopped is gone for good. Delete it instead".into());
            }
        },
        _ => return None,
    };
    Some(format!("is a part of {} {name}. Pause that instead", kind.name()))
}
