//! Carrying out what the scheduler asks for, with the API server's preconditions.

use std::sync::Arc;

use super::Cluster;
use super::pods::PodId;
use super::set_controller::patch_owner;
use super::volumes::{provision_volume, reserve_volume};
use crate::api::{Body, EvictAt, Kind, Meta, Workload};
use crate::cache::ClaimWrite;
use crate::model::EvictionCause;
use crate::scheduler::{Action, ActionId, Input, JobChange, Outcome};

impl Cluster<'_> {
    pub(super) fn carry_out(&mut self, id: ActionId, action: Action) {
        if !matches!(action, Action::Publish { .. } | Action::Hold { .. } | Action::Warn { .. }) {
            self.last_change = self.api.now;
        }
        let done = match action {
            Action::Bind { pod, node, attempt, charge, .. } => {
                let id = self.unbound_pod(&pod).filter(|id| self.pods[*id].meta.version == pod.version);
                id.map(|id| self.bind_pod(id, node, attempt, charge))
            }
            Action::BumpVersion { pod, reason } => self.unbound_pod(&pod).map(|id| {
                self.pods[id].pod.reported_code = Some(reason.code);
                self.write_pod(id);
            }),
            Action::Fail { pod, reason, .. } => self.unbound_pod(&pod).map(|id| {
                let gang = self.pods[id].gang;
                self.gang(gang).is_stopped = true;
                self.records[gang].failed = Some(reason);
                self.changed_gangs.insert(gang);
            }),
            Action::Mark { pod, cause } => self.find_pod(&pod).map(|id| {
                self.pods[id].pod.rare.evicting = cause.map(|cause| Box::new(cause.as_str().into()));
                self.write_pod(id);
            }),
            Action::Evict { pod, cause, .. } => self.find_pod(&pod).map(|id| {
                self.pods[id].pod.preempted |= cause.kind == EvictionCause::Preempted;
                self.terminate_pod(id);
            }),
            Action::ForceDelete { pod } => self.find_pod(&pod).map(|id| self.lose_pod(id)),
            Action::Suspend { kind, job, cause, change } => self.patch_job(kind, &job, Some(cause), change),
            Action::Reserve { volume, claim } => reserve_volume(self, &volume, &claim),
            Action::Provision { claim, .. } => provision_volume(self, &claim),
            Action::Claim { object, write } => match write {
                ClaimWrite::NameInPod(status) => self.unbound_pod(&object).map(|id| {
                    self.pods[id].pod.claim_names.get_or_insert_default().extended = status;
                    self.write_pod(id);
                }),
                write => self.resource_claims.carry_out(&mut self.api, &object, write),
            },
            // Only a new scheduler would read this back.
            Action::Publish { policy, status } => {
                self.heroes.get_mut(&policy.key.name).map(|record| record.note(self.api.now, &status))
            }
            Action::Hold { node, hold, is_protected } => {
                self.nodes.find(&node.key.name).map(|id| self.set_hold(id, hold, is_protected))
            }
            Action::Warn { kind, object, notice } => self.set_notice(kind, &object, notice.map(Box::new)),
            Action::Pause { job, cause, .. } => self.change_workloads(&job, |job| {
                (job.terms.paused, job.paused_for) = (true, Some(Box::new(cause.clone())));
            }),
            // Its pods do without them, since the autoscaler here knows their flavors.
            Action::SetNodeSelectors { job, selectors, .. } => self.change_workloads(&job, |job| {
                job.change_pods(|pods| pods.added_selector = selectors.get(&pods.name).cloned().unwrap_or_default());
            }),
            Action::Tolerate { pod, tolerations } => self.unbound_pod(&pod).map(|id| {
                let rules = &mut Arc::make_mut(&mut self.pods[id].pod.template).shape.rules;
                Arc::make_mut(rules).tolerations.extend(tolerations);
                self.write_pod(id);
            }),
            Action::Order { request, order } => Some(request).map(|request| self.create_request(request, &order)),
            Action::Cancel { request, .. } => Some(request).map(|request| self.delete_request(request)),
            Action::Probe { .. } | Action::Wake { .. } => Some(()),
            Action::Resume { kind, job, change } => self.patch_job(kind, &job, None, change),
        };
        self.api.inputs.push(Input::Done(id, if done.is_some() { Outcome::Done } else { Outcome::Stale }));
    }

    fn find_pod(&self, meta: &Meta) -> Option<PodId> {
        self.pods_by_name.get(&meta.key).copied().filter(|id| self.pods[*id].meta.uid == meta.uid)
    }

    fn unbound_pod(&self, meta: &Meta) -> Option<PodId> {
        self.find_pod(meta).filter(|id| self.pods[*id].pod.node.is_none())
    }

    fn set_notice(&mut self, kind: Kind, object: &Meta, notice: Option<Box<EvictAt>>) -> Option<()> {
        if kind == Kind::Pod {
            let id = self.find_pod(object)?;
            Arc::make_mut(&mut self.pods[id].pod.template).terms.evict_at = notice;
            self.write_pod(id);
        } else if let Some(&(gang, job)) = self.jobs_by_uid.get(&object.uid) {
            let controller = &mut self.gangs.get_mut(&gang)?.jobs[job];
            controller.plan.job.terms.evict_at = notice;
            controller.write(&mut self.api);
        } else if let Some(gang) = self.groups_by_uid.get(&object.uid) {
            let (meta, group) = self.gangs.get_mut(gang)?.group.as_deref_mut()?;
            group.terms.evict_at = notice;
            self.api.write(meta, Body::PodGroup(Box::new(group.clone())));
        } else {
            let owners = &mut self.gangs.get_mut(self.owners_by_uid.get(&object.uid)?)?.owners;
            let (meta, owner) = owners.iter_mut().find(|(meta, _)| meta.uid == object.uid)?;
            owner.terms.evict_at = notice;
            self.api.write(meta, Body::Workload(Box::new(owner.clone())));
        }
        Some(())
    }

    /// A Job, or else a JobSet along with its TrainJob.
    fn change_workloads(&mut self, top: &Meta, change: impl Fn(&mut Workload)) -> Option<()> {
        if let Some(&(gang, job)) = self.jobs_by_uid.get(&top.uid) {
            let controller = &mut self.gangs.get_mut(&gang)?.jobs[job];
            change(&mut controller.plan.job);
            controller.write(&mut self.api);
            return Some(());
        }
        for (meta, owner) in &mut self.gangs.get_mut(self.owners_by_uid.get(&top.uid)?)?.owners {
            change(owner);
            self.api.write(meta, Body::Workload(Box::new(owner.clone())));
        }
        Some(())
    }

    fn patch_job(&mut self, kind: Kind, meta: &Meta, cause: Option<EvictionCause>, change: JobChange) -> Option<()> {
        if kind != Kind::Job {
            return patch_owner(self, meta, cause, change);
        }
        let (gang, job) = *self.jobs_by_uid.get(&meta.uid)?;
        (self.gang(gang).jobs[job].plan.meta.version == meta.version)
            .then(|| self.set_suspended(gang, job, cause, change))
    }
}
