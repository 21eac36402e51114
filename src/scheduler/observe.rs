//! Takes in what the watches report, and keeps each pod's allocation true.

use super::extender::{activate, hang_up, receive};
use super::gang::{follow_claim, note_rejection, withdraw_bind};
use super::hero::{note_hero_pod_ended, see_node_hold, see_status};
use super::writes::{WriteTarget, on_response};
use super::{Input, Scheduler};
use crate::api::{Kind, Phase};
use crate::cache::{Change, Intent, PodEntry, Stage, has_successor};
use crate::engine::PlacedPod;
use crate::messages::Event;
use crate::model::{EvictionCause, GangId, IndexMap, Name, PodId};

impl Scheduler {
    pub(super) fn observe(&mut self, input: Input) {
        match input {
            Input::Applied(object) => {
                self.watches.saw(object.kind(), &object.meta.key);
                self.cx.cache.apply(object);
            }
            Input::Deleted(kind, meta) => self.cx.cache.remove(kind, &meta.key),
            Input::Interrupted(kind) => self.set_current(kind, false),
            Input::Resumed(kind) => self.set_current(kind, true),
            Input::Relisting(kind) => self.begin_list(kind),
            Input::Listed(kind) => self.end_list(kind),
            Input::Unreadable(kind, absent) => self.do_without(kind, absent),
            Input::Done(action, outcome) => on_response(&mut self.cx, &mut self.heroes, action, outcome),
            Input::Call(id, call) => receive(&mut self.cx, id, *call),
            Input::HungUp(id) => hang_up(&mut self.cx, id),
        }
        self.pass_on_changes();
    }

    pub(super) fn pass_on_changes(&mut self) {
        for change in self.cx.cache.take_changes() {
            if self.cx.config.feedback.is_on() {
                self.feedback.note(&change, self.cx.now);
            }
            match change {
                Change::Node(name, node) => self.cx.engine.state.set_node(&name, node),
                Change::Pod { id, reshaped } => self.pod_changed(id, reshaped),
                Change::PodGone(id, entry) => self.pod_ended(id, entry.gang, PodEnd::of(&entry)),
                Change::PodGrew(id, size) => _ = self.resized.entry(id).or_insert(size),
                Change::NodeDown(node) => self.tell_of_node_down(&node),
                Change::ResourceQuota(namespace) => self.admissions.resource_quotas.note_change(namespace),
                Change::Job(key) => {
                    self.cx.on_update(WriteTarget::Pause(key.clone()));
                    self.cx.on_update(WriteTarget::Job(key))
                }
                Change::Claim(key) => self.cx.on_update(WriteTarget::Claim(key)),
                Change::ResourceClaim(key) => follow_claim(&mut self.cx, key),
                Change::ProvisioningRequest(key) => self.cx.on_update(WriteTarget::Request(key)),
                Change::PinnedDevices(change) => {
                    self.cx.engine.state.replace_devices(change[0].as_slice(), change[1].as_slice())
                }
                Change::Selection(number, devices) => self.cx.engine.state.set_selection(number, devices),
                Change::Namespace(name, labels) => self.cx.engine.state.set_namespace(&name, labels),
                Change::Network(network) => self.cx.engine.state.set_network(network),
                Change::NodeStorage(node, storage) => self.cx.engine.state.set_storage(&node, storage),
                Change::Queues(tree) => self.cx.engine.set_queues(*tree),
                Change::HeroPolicies => self.heroes.are_outdated = true,
                Change::HeroStatus(policy) => see_status(&mut self.cx, &mut self.heroes, policy),
                Change::NodeHold(node) => see_node_hold(&self.cx.cache, &mut self.heroes, node),
                Change::Budgets(budgets) => self.cx.engine.state.set_budgets(budgets),
            }
        }
    }

    fn pod_changed(&mut self, id: PodId, reshaped: bool) {
        let Some(entry) = self.cx.cache.pod(id) else { return };
        match entry.pod.occupies() {
            Some(node) => {
                self.cx.engine.state.allocate(id, node, placed_pod(entry));
                if let Some(gone_by) = entry.pod.rare.gone_by {
                    let job = self.cx.cache.top_workload(entry);
                    let was_preempted = entry.pod.preempted
                        || job.is_some_and(|(_, job)| job.suspended_for == Some(EvictionCause::Preempted));
                    self.cx.engine.state.set_leaving(id, gone_by + self.cx.config.gangs.complete_within, was_preempted);
                }
                if let Some(lifecycle) = entry.gang.and_then(|gang| self.cx.lifecycles.get_mut(gang))
                    && self.cx.writes.is_binding(id)
                {
                    lifecycle.timeout.progress(&self.cx.pace);
                }
            }
            None if entry.pod.has_ended() || entry.pod.terminating => {
                let gang = entry.gang;
                let end = PodEnd::of(entry);
                note_rejection(&mut self.cx, id);
                return self.pod_ended(id, gang, end);
            }
            // Room that another scheduler has cleared is its pod's. An extender leaves that to kube-scheduler's
            // filters.
            None if !entry.ours && !self.cx.config.is_extender => match entry.pod.rare.nominated.as_deref() {
                Some(node) => self.cx.engine.state.allocate(id, node, PlacedPod { gang: None, ..placed_pod(entry) }),
                None => self.cx.engine.state.deallocate(id),
            },
            None if reshaped && entry.stage() == Stage::Binding => withdraw_bind(&mut self.cx, id, None),
            None => {
                if let Some(node) = self.cx.engine.state.node_of(id).cloned() {
                    self.cx.engine.state.allocate(id, &node, placed_pod(entry));
                    activate(&mut self.cx, id);
                }
            }
        }
        self.cx.on_update(WriteTarget::Tolerations(id));
        self.cx.on_update(WriteTarget::Pod(id));
    }

    fn tell_of_node_down(&mut self, node: &Name) {
        let mut gangs = IndexMap::<GangId, u32>::default();
        for entry in self.cx.engine.state.members_on(node).filter_map(|pod| self.cx.cache.pod(pod)) {
            if let Some(gang) = entry.gang.filter(|_| {
                entry.ours && entry.stage() == Stage::Bound && self.cx.cache.manages(&entry.meta.key.namespace)
            }) {
                *gangs.entry(gang).or_default() += 1;
            }
        }
        for (gang, count) in gangs {
            self.cx.output.warn(gang, &Event::NodeNotReady { node: node.clone(), count });
        }
    }

    /// The pod takes no room any more. Its gang's reconcile, later in this step, decides whether the room stays held.
    fn pod_ended(&mut self, id: PodId, gang: Option<GangId>, PodEnd { phase, has_run, was_evicted }: PodEnd) {
        if has_run && !was_evicted {
            self.cx.engine.state.note_finished(id);
        }
        self.resized.remove(&id);
        self.cx.finish(&WriteTarget::Pod(id));
        self.cx.finish(&WriteTarget::UnschedulablePod(id));
        self.cx.finish(&WriteTarget::Tolerations(id));
        if let Some(gang) = gang {
            note_hero_pod_ended(&mut self.cx, &mut self.heroes, id, gang, phase);
        }
        if let Some(lifecycle) = gang
            .and_then(|gang| self.cx.lifecycles.get_mut(gang))
            .filter(|_| self.cx.engine.state.node_of(id).is_some())
        {
            lifecycle.lost_pods =
                if phase == Phase::Succeeded { 0 } else { lifecycle.lost_pods.saturating_add((!was_evicted).into()) };
        }
        // Only a Job makes a new pod in place of one that has succeeded.
        let gang = gang.and_then(|gang| self.cx.cache.gang(gang));
        let is_job = gang.is_some_and(|gang| gang.key.kind == Kind::Job || has_successor(&self.cx.cache, gang));
        let was_alone =
            gang.is_some_and(|gang| gang.key.kind == Kind::Pod && !gang.key.uid.is_empty() && gang.is_empty());
        if !was_alone && !was_evicted && (phase != Phase::Succeeded || is_job) {
            self.cx.engine.state.hold_allocation(id)
        } else {
            self.cx.engine.state.deallocate(id)
        }
    }
}

struct PodEnd {
    phase: Phase,
    /// It had a node, whose kubelet didn't turn it away.
    has_run: bool,
    /// Its room is then another's, and is not held for its replacement.
    was_evicted: bool,
}

impl PodEnd {
    fn of(PodEntry { pod, intent, .. }: &PodEntry) -> PodEnd {
        PodEnd {
            phase: pod.phase,
            has_run: pod.node.is_some() && pod.rare.rejection.is_none(),
            was_evicted: pod.node.is_some() && (*intent == Intent::Leaving || pod.preempted && pod.terminating),
        }
    }
}

fn placed_pod(entry: &PodEntry) -> PlacedPod<'_> {
    PlacedPod {
        footprint: &entry.shape().footprint,
        devices: entry.devices(),
        identity: &entry.pod.identity,
        gang: entry.gang,
        is_foreign: !entry.ours,
        is_long_running: entry.pod.template.long_running,
        role: &entry.pod.template.role,
        since: entry.pod.started,
        flavors: entry.pod.charge.as_ref().map_or(&[], |charge| &charge.flavors),
    }
}
