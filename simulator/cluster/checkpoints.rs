//! Gangs tell the scheduler of their checkpoints, as a workload does with `scheduling.tutti.dev/checkpoint-at`.
//!
//! A checkpoint is no event, or a gang without a duration would keep the run going for ever. It matters only in the
//! choice of victims, so the latest one is written just before a decision that has a gang waiting.

use std::sync::Arc;
use std::time::Duration;

use super::gangs::GangId;
use super::progress::in_whole_intervals;
use super::{Cluster, HORIZON};
use crate::api::Body;
use crate::model::Time;

/// Frequent checkpoints would cost a write for each running gang at each decision. So once a run has had this many
/// writes, a gang whose interval is shorter than [`FREQUENT`] says once that it has nothing to lose.
const EXACT_WRITES: u64 = 10_000;
const FREQUENT: Duration = Duration::from_secs(300);

/// The gang, or one of its tasks, begins to work.
pub fn restart_checkpoints(cluster: &mut Cluster<'_>, id: GangId) {
    let now = cluster.api.now;
    let gang = cluster.gang(id);
    let Some(next) = gang.work.checkpoint_every.map(|every| now + every) else { return };
    if let Some(old) = gang.next_checkpoint.replace(next) {
        cluster.checkpoints.remove(&(old, id));
    }
    cluster.checkpoints.insert((next, id));
}

pub fn announce_checkpoints(cluster: &mut Cluster<'_>) {
    let now = cluster.api.now;
    if cluster.waiting_gangs.is_empty() {
        return;
    }
    while let Some(&(due, id)) = cluster.checkpoints.first().filter(|(due, _)| *due <= now) {
        cluster.checkpoints.pop_first();
        let Some(gang) = cluster.gangs.get_mut(&id).filter(|gang| gang.is_running()) else { continue };
        let Some(every) = gang.work.checkpoint_every else { continue };
        cluster.checkpoint_writes += 1;
        if every < FREQUENT && cluster.checkpoint_writes > EXACT_WRITES {
            annotate(cluster, id, cluster.scenario.start + HORIZON);
            continue;
        }
        let latest = due + in_whole_intervals(now - due, every);
        gang.next_checkpoint = Some(latest + every);
        cluster.checkpoints.insert((latest + every, id));
        annotate(cluster, id, cluster.scenario.start + latest);
    }
}

fn annotate(cluster: &mut Cluster<'_>, id: GangId, checkpoint: Time) {
    let gang = cluster.gangs.get_mut(&id).expect("it is running");
    if let Some((meta, group)) = gang.group.as_deref_mut() {
        group.terms.checkpoint = Some(checkpoint);
        return cluster.api.write(meta, Body::PodGroup(Box::new(group.clone())));
    }
    if let Some((meta, top)) = gang.owners.first_mut() {
        top.terms.checkpoint = Some(checkpoint);
        return cluster.api.write(meta, Body::Workload(Box::new(top.clone())));
    }
    for job in &mut gang.jobs {
        job.plan.job.terms.checkpoint = Some(checkpoint);
        job.write(&mut cluster.api);
    }
    if gang.jobs.is_empty() {
        for pod in gang.pods.clone() {
            Arc::make_mut(&mut cluster.pods[pod].pod.template).terms.checkpoint = Some(checkpoint);
            cluster.write_pod(pod);
        }
    }
}
