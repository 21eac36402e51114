//! A pod from its creation until it is gone, with the kubelet's part in it.

use std::sync::Arc;
use std::time::Duration;

use super::checkpoints::restart_checkpoints;
use super::chronicle::note_eviction;
use super::gangs::GangId;
use super::nodes::NodeId;
use super::progress::Progress;
use super::resource_quotas::{count_pod_in, count_pod_out};
use super::volumes::{create_ephemeral_claims, delete_ephemeral_claims};
use super::{Cluster, Event};
use crate::api::{BindAttempt, Body, Charge, Dialect, Kind, Meta, Phase, Pod};
use crate::cache::GangKey;
use crate::model::{Minimum, Name};
use crate::simulator::history::Stay;
use crate::simulator::scenario::{EphemeralClaim, ON_SUBMISSION, PodPlan};

/// How often `gangs.readyWithin` is let run out for a gang with a pod on a node that never recovers.
const MAX_FALSE_STARTS: u32 = 3;

slotmap::new_key_type! {
    pub struct PodId;
}

pub struct LivePod {
    pub gang: GangId,
    pub meta: Meta,
    pub pod: Pod,
    pub owner: Owner,
    /// It counts only if it has a task of its own.
    pub progress: Progress,
    pub lead: Duration,
    /// The pod as it is made again, unless it has a Job or was being deleted at second 0.
    fresh: Option<Pod>,
    grace: Duration,
    claims: Vec<EphemeralClaim>,
    node: Option<NodeId>,
    /// Its place in its gang's stays, while it is on its node.
    stay: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Owner {
    /// The simulator stands in, so that a bare pod's work is not lost with it.
    Nobody,
    /// The pod has an index for as long as the Job counts on it.
    Job { job: usize, index: Option<u32> },
}

impl LivePod {
    pub fn is_working(&self) -> bool {
        self.stay.is_some() && !self.pod.terminating
    }
}

impl Cluster<'_> {
    pub(super) fn create_pod(&mut self, gang_id: GangId, plan: PodPlan, owner: Owner, progress: Progress) {
        let PodPlan { mut meta, fresh, found, grace, lead, claims } = plan;
        let node =
            found.as_ref().and_then(|pod| self.nodes.find(pod.occupies()?)).filter(|node| self.nodes.is_up(*node));
        let is_leaving = found.as_ref().is_some_and(|pod| pod.terminating && !pod.has_ended());
        if is_leaving && node.is_none() {
            return;
        }
        let mut pod = found.filter(|pod| node.is_some() || pod.has_ended()).map_or_else(|| fresh.clone(), |pod| *pod);
        pod.terminating = false;
        if pod.rare.gone_by.is_some() {
            pod.rare.gone_by = None;
        }

        // A Job's new pod can meet the old one, or a bare pod of the same name.
        let name = meta.key.name.clone();
        let mut suffixes = 1..;
        while self.pods_by_name.contains_key(&meta.key) {
            meta.key.name = smol_str::format_smolstr!("{name}-r{}", suffixes.next().unwrap_or(0));
        }
        // A lone pod that is made again is the same work, with its place in line and the time that it has run.
        if meta.uid.is_empty() {
            self.api.admit(&mut meta);
        }
        create_ephemeral_claims(self, &meta, &claims, node.is_some());
        self.resource_claims.pod_created(&mut self.api, &meta, &mut pod);

        let gang = self.gangs.get_mut(&gang_id).expect("a gang outlives its pods");
        if let Owner::Job { job, .. } = owner {
            pod.job = Some(Arc::new(gang.jobs[job].reference()));
        }
        if let Some(member) = &pod.template.set {
            let member = gang.membership(member).map(Box::new);
            Arc::make_mut(&mut pod.template).set = member;
        }
        // The scheduler looks past a group that is of the Job controller's making.
        if let Owner::Job { job, .. } = owner
            && pod.template.group.as_ref().is_some_and(|group| group.dialect == Dialect::Native)
        {
            Arc::make_mut(&mut pod.template).group.clone_from(&gang.jobs[job].plan.job.pods().group);
        }
        gang.key = Some(GangKey::of_pod(&meta, &pod));
        if let Some(plain) = pod.template.plain_group.as_ref().filter(|_| pod.template.group.is_none()) {
            gang.minimum = Minimum::of(plain.total);
        }
        gang.unended_pods += u32::from(!pod.has_ended());
        if pod.phase == Phase::Succeeded {
            gang.count_present(&pod.template.role, 1);
        }
        let fresh = (matches!(owner, Owner::Nobody) && !is_leaving).then_some(fresh);
        let key = meta.key.clone();
        let id = self.pods.insert(LivePod {
            gang: gang_id,
            meta,
            pod,
            owner,
            progress,
            fresh,
            grace,
            lead,
            claims,
            node: None,
            stay: None,
        });
        gang.pods.insert(id);
        self.pods_by_name.insert(key, id);
        count_pod_in(self, id);
        match node {
            Some(node) => self.place_pod(id, node),
            None => self.write_pod(id),
        }
        if is_leaving {
            self.terminate_pod(id);
        }
    }

    pub(super) fn write_pod(&mut self, id: PodId) {
        let live = &mut self.pods[id];
        if live.pod.identity.terminating != live.pod.terminating {
            Arc::make_mut(&mut live.pod.identity).terminating = live.pod.terminating;
        }
        self.api.write(&mut live.meta, Body::Pod(live.pod.clone()));
    }

    pub(super) fn bind_pod(&mut self, id: PodId, node: Name, attempt: BindAttempt, charge: Option<Arc<Charge>>) {
        let node_id = self.nodes.find(&node).expect("the scheduler knows only the scenario's nodes");
        let pod = &mut self.pods[id].pod;
        pod.node = Some(node);
        pod.attempt = Some(attempt);
        pod.reported_code = None;
        pod.charge = charge;
        self.place_pod(id, node_id);
    }

    fn place_pod(&mut self, id: PodId, node: NodeId) {
        self.pods[id].node = Some(node);
        self.nodes.pods_on(node).insert(id);
        let live = &mut self.pods[id];
        let date = self.api.date();
        live.pod.started = Some(live.pod.started.map_or(date, |started| started.min(date)));
        // A node that is gone for good would have its gang released and queued again for ever.
        live.pod.ready = self.gangs[&live.gang].false_starts >= MAX_FALSE_STARTS
            && self.scenario.nodes[node].outages.iter().any(|outage| outage.until.is_none());
        // A pod that tolerates every taint can be bound to a failed node, and starts when that is back.
        if self.nodes.is_up(node) { self.start_pod(id, node) } else { self.write_pod(id) }
    }

    pub(super) fn start_pod(&mut self, id: PodId, node: NodeId) {
        let now = self.api.now;
        let live = &mut self.pods[id];
        let template = &live.pod.template;
        let devices = self.resource_claims.devices_of(&live.meta, &live.pod);
        let claimed: f32 = devices.map(|(device, pods)| self.scenario.gpus_in(node, device) / pods as f32).sum();
        let stays = &mut self.records[live.gang].stays;
        live.stay = Some(stays.len());
        stays.push(Stay {
            pod: live.meta.key.name.clone(),
            role: template.role.clone(),
            node: node as u32,
            gpus: self.scenario.accelerators.count(&template.shape.footprint.requests) as f32 + claimed,
            start: now,
            end: None,
        });
        live.pod.phase = Phase::Running;
        live.pod.ready = true;

        let gang = self.gangs.get_mut(&live.gang).expect("a gang outlives its pods");
        gang.running_pods += 1;
        gang.count_present(&template.role, 1);
        self.changed_gangs.insert(live.gang);
        if let Some(task) = gang.task_of(live.owner) {
            live.progress.start(now);
            let gang = live.gang;
            let done_at = live.progress.done_at(task);
            if let Some(at) = done_at {
                self.schedule(at, Event::PodDone(id));
            }
            restart_checkpoints(self, gang);
        }
        self.write_pod(id);
    }

    pub(super) fn pod_succeeded(&mut self, id: PodId) {
        count_pod_out(self, id);
        self.leave_node(id);
        let live = &mut self.pods[id];
        live.pod.phase = Phase::Succeeded;
        self.resource_claims.pod_ended(&mut self.api, &live.meta, &live.pod);
        let gang = self.gangs.get_mut(&live.gang).expect("a gang outlives its pods");
        gang.running_pods -= 1;
        gang.unended_pods -= 1;
        if let Owner::Job { job, index } = &mut live.owner
            && index.take().is_some()
        {
            gang.jobs[*job].pod_succeeded();
            gang.jobs[*job].write(&mut self.api);
            self.changed_jobs.insert((live.gang, *job));
        }
        self.changed_gangs.insert(live.gang);
        self.write_pod(id);
    }

    /// For a pod whose gang has finished, and which is about to be deleted.
    pub(super) fn write_success(&mut self, id: PodId) {
        if self.pods[id].is_working() {
            self.pods[id].pod.phase = Phase::Succeeded;
            self.write_pod(id);
        }
    }

    /// Deletes a pod gracefully: its work stops at once, and it keeps its room until it has exited.
    pub(super) fn terminate_pod(&mut self, id: PodId) {
        let live = &self.pods[id];
        if live.pod.terminating || live.pod.has_ended() {
            return;
        }
        note_eviction(self, live.node);
        let live = &self.pods[id];
        if live.stay.is_none() || live.grace.is_zero() {
            return self.lose_pod(id);
        }
        let gang = live.gang;
        let owner = live.owner;
        let gone_at = self.api.now + live.grace;
        self.stop_work(id);
        self.changed_gangs.insert(gang);
        (self.pods[id].pod.terminating, self.pods[id].pod.rare.gone_by) =
            (true, Some(self.api.date() + self.pods[id].grace));
        self.write_pod(id);
        self.schedule(gone_at, Event::PodExit(id));
        if matches!(owner, Owner::Job { job, .. } if !self.gang(gang).jobs[job].plan.replaces_after_exit) {
            self.hand_back_to_job(id);
        }
    }

    /// The pod is gone before its work is done, and is made again.
    pub(super) fn lose_pod(&mut self, id: PodId) {
        self.stop_work(id);
        self.hand_back_to_job(id);
        let LivePod { gang: gang_id, meta, pod, progress, fresh, grace, lead, claims, .. } = self.delete_pod(id);
        let gang = self.gang(gang_id);
        gang.pods.swap_remove(&id);
        gang.unended_pods -= 1;
        if let Some(fresh) = fresh {
            // A PodGroup keeps its place in line by itself. Other pods have only their own age for that.
            let created = if pod.template.group.is_some() { ON_SUBMISSION } else { meta.created };
            let is_lone = pod.template.group.is_none() && pod.template.plain_group.is_none();
            let meta = Meta { created, uid: if is_lone { meta.uid } else { Name::default() }, ..meta };
            gang.to_recreate.push((PodPlan { meta, fresh, found: None, grace, lead, claims }, progress));
        }
        self.changed_gangs.insert(gang_id);
    }

    fn stop_work(&mut self, id: PodId) {
        let live = &mut self.pods[id];
        if !live.is_working() {
            return;
        }
        let gang = self.gangs.get_mut(&live.gang).expect("a gang outlives its pods");
        gang.running_pods -= 1;
        gang.count_present(&live.pod.template.role, -1);
        let comes_back = live.fresh.is_some() || matches!(live.owner, Owner::Job { index: Some(_), .. });
        let now = self.api.now;
        let task = gang.task_of(live.owner);
        let lost = if let Some(task) = task {
            live.progress.interrupt(now, task)
        } else {
            let lost = if gang.has_its_minimum() { None } else { gang.progress.interrupt(now, gang.work) };
            // Partial admission may yet make separate tasks of it.
            live.progress = gang.progress;
            lost
        };
        if let Some(lost) = lost.filter(|_| comes_back && !gang.is_stopped) {
            self.records[live.gang].restart(now - lost, now, live.stay.filter(|_| task.is_some()));
        }
    }

    fn hand_back_to_job(&mut self, id: PodId) {
        let live = &mut self.pods[id];
        if let Owner::Job { job, index } = &mut live.owner
            && let Some(index) = index.take()
        {
            let gang = live.gang;
            let job = *job;
            let progress = live.progress;
            self.gang(gang).jobs[job].pod_lost(index, progress);
            self.changed_jobs.insert((gang, job));
        }
    }

    /// Takes the pod out of the cluster. Its gang is the caller's business.
    pub(super) fn delete_pod(&mut self, id: PodId) -> LivePod {
        count_pod_out(self, id);
        self.leave_node(id);
        let live = self.pods.remove(id).expect("a pod is deleted once");
        self.pods_by_name.remove(&live.meta.key);
        self.api.delete(Kind::Pod, live.meta.clone());
        delete_ephemeral_claims(self, &live.meta, &live.claims);
        self.resource_claims.pod_ended(&mut self.api, &live.meta, &live.pod);
        live
    }

    fn leave_node(&mut self, id: PodId) {
        let live = &mut self.pods[id];
        if let Some(node) = live.node.take() {
            self.nodes.pods_on(node).swap_remove(&id);
        }
        if let Some(stay) = live.stay.take() {
            self.records[live.gang].stays[stay].end = Some(self.api.now);
        }
    }
}
