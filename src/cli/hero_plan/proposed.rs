//! Manifests that are not applied yet, as they would be once the webhook has seen them.

use std::sync::Arc;

use crate::api::{Body, Object, Workload};
use crate::model::Name;

/// A workload that chooses no scheduler gets this one, as one with a queue label does when it is created.
pub fn hand_to(scheduler: &Name, object: &mut Object) {
    match &mut object.body {
        Body::Workload(job) => hand_job_to(scheduler, job),
        Body::Pod(pod) if pod.node.is_none() && is_unset(&pod.template.scheduler) => {
            Arc::make_mut(&mut pod.template).scheduler = scheduler.clone();
        }
        _ => {}
    }
}

fn hand_job_to(scheduler: &Name, job: &mut Workload) {
    job.change_pods(|pods| {
        if is_unset(&pods.scheduler) {
            pods.scheduler = scheduler.clone();
        }
    });
}

fn is_unset(scheduler: &str) -> bool {
    matches!(scheduler, "" | "default-scheduler")
}
