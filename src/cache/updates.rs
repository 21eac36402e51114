//! Applies what the watches report, and notes what follows from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::active_roles::catch_up_on_sets;
use super::devices::PodView;
use super::heroes::{set_hero_policy, set_node_hold};
use super::ownership::{adopt_members, is_ours, places_job};
use super::pod_templates::{build_pod_template, rebuild_pod_templates};
use super::pods::WithClaims;
use super::records::{carry_over_group, carry_over_job, carry_over_pod};
use super::runs::{note_arrival, note_departure, retire_earlier_run};
use super::{Cache, Change, Gang, GangKey, Intent, PodEntry, Stage, put};
use crate::api::{
    Body, Kind, Meta, Namespace, Object, ObjectKey, Pod, PodGroup, PriorityClass, ResizableRequests, Storage, Store,
    Workload, WorkloadKey,
};
use crate::model::{GangId, Name, Node, PodId};

impl Cache {
    pub fn apply(&mut self, object: Object) {
        let kind = object.kind();
        let Object { meta, mut body } = object;
        match &mut body {
            _ if !self.config.reads(kind) => return,
            // A new list mostly repeats what is known.
            Body::Pod(_) if self.find_pod(&meta).is_some_and(|(_, old)| old.meta.is_same_version(&meta)) => return,
            Body::PodGroup(group) if group.is_jobs_own() => return,
            Body::Workload(job) => carry_over_job(self, &meta, job),
            Body::PodGroup(group) => carry_over_group(self, &meta, group),
            _ => {}
        }
        match body {
            Body::Pod(pod) => self.put_pod(meta, pod),
            Body::Node(node) => self.set_node(&meta.key.name, Some(node)),
            Body::Namespace(namespace) => self.set_namespace(&meta.key.name, Some(namespace)),
            Body::Workload(job) => self.set_workload(WorkloadKey::of(&meta, &job), Some((meta, *job))),
            Body::PriorityClass(class) => self.set_priority_class(&meta.key.name, Some(class)),
            Body::PodGroup(group) => self.set_group(&GangKey::of(kind, &meta), Some((meta, *group))),
            Body::HyperNode(hyper_node) => self.networks.set_hyper_node(&meta.key.name, Some(hyper_node)),
            Body::Topology(levels) => self.set_topology(&meta.key.name, Some(levels)),
            Body::Storage(storage) => self.set_storage(kind, &meta.key.clone(), Some((meta, *storage))),
            Body::Devices(object) => self.devices.set(kind, &meta.key.clone(), Some((meta, *object))),
            Body::HeroPolicy(hero_object) => set_hero_policy(self, &meta.key.name.clone(), Some((meta, *hero_object))),
            Body::Queueing(queueing) => self.set_queueing(kind, &meta.key.clone(), Some((meta, *queueing))),
        }
    }

    pub fn remove(&mut self, kind: Kind, key: &ObjectKey) {
        match kind.store() {
            Store::Pods => self.remove_pod(key),
            Store::Nodes => self.set_node(&key.name, None),
            Store::Namespaces => self.set_namespace(&key.name, None),
            Store::Workloads(_) => self.set_workload(WorkloadKey { kind, key: key.clone() }, None),
            Store::PriorityClasses => self.set_priority_class(&key.name, None),
            Store::PodGroups => {
                self.set_group(&GangKey { kind, key: key.clone(), uid: Name::default() }, None);
            }
            Store::HyperNodes => self.networks.set_hyper_node(&key.name, None),
            Store::Topologies => self.set_topology(&key.name, None),
            Store::HeroPolicies => set_hero_policy(self, &key.name, None),
            Store::Queueing => self.set_queueing(kind, key, None),
            Store::Storage => self.set_storage(kind, key, None),
            Store::Devices => self.devices.set(kind, key, None),
        }
    }

    /// Every object of the kind, in no order.
    pub fn keys(&self, kind: Kind) -> Vec<ObjectKey> {
        let global = ObjectKey::global;
        match kind.store() {
            Store::Pods => self.pods().map(|entry| entry.meta.key.clone()).collect(),
            Store::Nodes => self.nodes.keys().map(global).collect(),
            Store::Namespaces => self.namespaces.keys().map(global).collect(),
            Store::Workloads(_) if kind == Kind::Job => self.jobs.keys().cloned().collect(),
            Store::Workloads(_) => {
                self.sets.workloads.keys().filter(|set| set.kind == kind).map(|set| set.key.clone()).collect()
            }
            Store::PriorityClasses => self.priority_classes.keys().map(global).collect(),
            Store::PodGroups => {
                let groups = self.gangs.values().filter(|gang| gang.key.kind == kind && gang.group.is_some());
                groups.map(|gang| gang.key.key.clone()).collect()
            }
            Store::HyperNodes => self.networks.hyper_nodes.keys().map(global).collect(),
            Store::Topologies => self.networks.topologies.keys().map(global).collect(),
            Store::HeroPolicies => self.heroes.policies.keys().map(global).collect(),
            Store::Devices => self.devices.keys(kind),
            Store::Queueing => self.all_queueing(kind).map(|(meta, _)| meta.key.clone()).collect(),
            Store::Storage => self.volumes.all(kind).map(|(meta, _)| meta.key.clone()).collect(),
        }
    }

    /// Works out what depends on many objects at once. It is put off until a decision is due, since they come in
    /// bursts.
    pub fn catch_up(&mut self) {
        self.has_caught_up = true;
        self.catch_up_on_queues();
        if std::mem::take(&mut self.storage_changed) {
            rebuild_pod_templates(self, |gang| gang.templates().any(|template| !template.claims.is_empty()));
        }
        // A set's pod templates may be the first to have a selector.
        loop {
            self.catch_up_on_devices();
            if !self.sets.outdated.is_empty() {
                catch_up_on_sets(self);
            }
            if !self.devices.is_outdated() {
                break;
            }
        }
        if let Some(network) = self.networks.rebuild() {
            self.changes.push(Change::Network(Arc::new(network)));
            self.revise(Gang::has_parts);
        }
        if self.volumes.is_outdated() {
            self.catch_up_on_volumes();
        }
    }

    fn catch_up_on_volumes(&mut self) {
        self.changes.extend(
            self.volumes.take_outdated_nodes().into_iter().map(|(node, storage)| Change::NodeStorage(node, storage)),
        );
        let (claims, pods) = self.volumes.take_outdated_claims();
        self.changes.extend(claims.into_iter().map(Change::Claim));
        pods.into_iter().for_each(|id| self.rework_claims(id));
    }

    /// One of the pod's claims may have changed.
    pub(super) fn rework_claims(&mut self, id: PodId) {
        let new = self.with_claims(id);
        let entry = &self.pods[id];
        self.dirty.extend(entry.gang);
        if new == entry.with_claims {
            return;
        }
        if let Some(gang) = entry.gang {
            self.gangs[gang].revision += 1;
        }
        let has_other_keys = new.as_ref().map_or(&[][..], |new| &new.resource_claims) != entry.resource_claims();
        if has_other_keys {
            self.index_claims(id, false);
        }
        self.recount_pod(id, |entry| entry.with_claims = new);
        if has_other_keys {
            self.index_claims(id, true);
        }
        self.changes.push(Change::Pod { id, reshaped: false });
    }

    fn set_storage(&mut self, kind: Kind, key: &ObjectKey, new: Option<(Meta, Storage)>) {
        self.volumes.set(kind, key, new);
        self.storage_changed = true;
    }

    fn with_claims(&mut self, id: PodId) -> Option<Box<WithClaims>> {
        let entry @ PodEntry { meta, pod, .. } = &self.pods[id];
        let template = &*pod.template;
        let has_devices = template.resource_claims.as_ref().is_some_and(|claims| self.devices.concern(claims))
            || pod.claim_names.is_some();
        let shape = match template.claims.is_empty() {
            true => has_devices.then(|| template.shape.clone())?,
            false => self.volumes.shape_with(meta, &template.shape, &template.claims, pod.node.is_some()),
        };
        let mut with_claims = Box::new(WithClaims { shape, is_bound: pod.node.is_some(), ..WithClaims::default() });
        if has_devices {
            let (has_node, is_binding) = (pod.node.is_some(), entry.intent != Intent::None);
            let (names, is_ours) = (pod.claim_names.as_deref(), self.allocates_for(entry));
            let view = PodView { meta, template, id: Some(id), names, has_node, is_binding, is_ours };
            self.devices.work_in(&view, &mut with_claims, &self.nodes);
        }
        Some(entry.with_claims_until_its_end(with_claims))
    }

    pub fn set_intent(&mut self, id: PodId, intent: Intent) {
        self.change_pod(id, |entry| entry.intent = intent);
    }

    pub(super) fn gang_for(&mut self, key: GangKey) -> GangId {
        self.find_gang(&key).unwrap_or_else(|| {
            self.arrivals += 1;
            let id = self.gangs.insert(Gang::new(key, self.arrivals));
            self.gang_ids.insert(&self.gangs[id].key, id);
            id
        })
    }

    pub(super) fn put_pod(&mut self, meta: Meta, mut pod: Pod) {
        // A relist can show a namesake without the deletion, or after a restore of etcd a pod from before its bind.
        let is_another = |old: &PodEntry| old.meta.uid != meta.uid || old.pod.node.is_some() && pod.node.is_none();
        let mut known = self.pod_named(&meta.key);
        if known.take_if(|id| is_another(&self.pods[*id])).is_some() {
            self.remove_pod(&meta.key);
        }
        let mut own_template = self.inherit(&meta, &mut pod, known.map(|id| &self.pods[id]));
        own_template.iter_mut().for_each(|template| self.templates.intern(template));
        carry_over_pod(self, known, &meta, &mut pod);
        let old = known.map(|id| &self.pods[id]);
        let is_made_or_deleted = old.is_none_or(|old| old.pod.terminating != pod.terminating);
        self.job_controller_writes += u64::from(pod.job.is_some() && is_made_or_deleted);
        let on_record = || pod.confirmed_charge()?.size;
        let size_before = old.filter(|old| old.pod.node.is_some()).map(PodEntry::size).or_else(on_record);
        let grew_from = size_before.filter(|before| {
            ResizableRequests::of(&pod.template.shape.footprint.requests).above(*before).next().is_some()
        });
        self.templates.intern(&mut pod.template);
        self.identities.intern(&mut pod.identity);
        pod.job.iter_mut().for_each(|job| self.job_refs.intern(job));
        let ours = is_ours(self, &meta, &pod);
        let gang = (ours || pod.may_be_queued()).then(|| self.gang_for(GangKey::of_pod(&meta, &pod)));
        let Some(id) = known else {
            let id = self.pods.insert(PodEntry { own_template, ..PodEntry::new(meta, pod, gang, ours, Intent::None) });
            self.pod_ids.insert(&self.pods[id].meta.key, id);
            self.index_pod(id, 1);
            note_arrival(self, id);
            self.changes.push(Change::Pod { id, reshaped: false });
            return self.changes.extend(grew_from.map(|size| Change::PodGrew(id, size)));
        };
        let old = &self.pods[id];
        let reshaped = old.gang != gang || !Arc::ptr_eq(&old.pod.template, &pod.template);
        let is_read_alike = old.own_template == own_template;
        let intent = if pod.node.is_some() && matches!(old.intent, Intent::Binding | Intent::Bound) {
            Intent::None
        } else {
            old.intent
        };
        // A pod doesn't get around its queue by outliving the Job that named it.
        let ours = ours || old.ours && old.gang == gang;
        if reshaped
            || !is_read_alike
            || old.pod.claim_names != pod.claim_names
            || ours != old.ours
            || !Arc::ptr_eq(&old.pod.identity, &pod.identity)
        {
            self.index_pod(id, -1);
            let with_claims = self.pods[id].with_claims.take().filter(|_| !reshaped);
            self.pods[id] = PodEntry { own_template, with_claims, ..PodEntry::new(meta, pod, gang, ours, intent) };
            self.index_pod(id, 1);
        } else {
            self.change_pod(id, |entry| (entry.meta, entry.pod, entry.intent) = (meta, pod, intent));
        }
        self.changes.push(Change::Pod { id, reshaped });
        self.changes.extend(grew_from.map(|size| Change::PodGrew(id, size)));
    }

    fn remove_pod(&mut self, key: &ObjectKey) {
        let Some(id) = self.pod_named(key) else { return };
        self.pod_ids.remove(key, id);
        note_departure(self, id);
        self.note_departure_from_claims(id);
        self.index_pod(id, -1);
        self.changes.extend(self.pods.remove(id).map(|entry| Change::PodGone(id, Box::new(entry))));
    }

    /// Adds a pod to its gang and to its claims' users (`1`), or takes it out (`-1`).
    pub(super) fn index_pod(&mut self, id: PodId, sign: i32) {
        if sign > 0 {
            let with_claims = self.with_claims(id);
            let entry = &mut self.pods[id];
            entry.with_claims = with_claims;
            entry.role_status =
                entry.gang.map_or(entry.role_status, |gang| self.gangs[gang].role_status(&entry.pod.template));
        }
        self.index_claims(id, sign > 0);
        let entry = &self.pods[id];
        self.dependents.count_pod(id, entry, sign > 0);
        self.volumes.index_object(id, entry.claims(), sign > 0);
        self.queues.outdated.pod_templates |= self.resource_tolerations.count_pod(entry, sign);
        let Some(gang_id) = entry.gang else { return };
        let gang = &mut self.gangs[gang_id];
        if sign > 0 {
            gang.members.insert(id)
        } else {
            gang.members.remove(&id)
        };
        gang.count(id, entry, sign);
        gang.count_template(&entry.pod.template, sign);
        gang.revision += u64::from(entry.stage() == Stage::Waiting);
        self.dirty.insert(gang_id);
    }

    /// Changes a pod that stays in its gang.
    pub(super) fn change_pod(&mut self, id: PodId, change: impl FnOnce(&mut PodEntry)) {
        self.recount_pod(id, change);
        self.outdate_claims_of(id);
    }

    fn recount_pod(&mut self, id: PodId, change: impl FnOnce(&mut PodEntry)) {
        let Some(entry) = self.pods.get_mut(id) else { return };
        let Some(gang_id) = entry.gang else { return change(entry) };
        let gang = &mut self.gangs[gang_id];
        let was_waiting = entry.stage() == Stage::Waiting;
        gang.count(id, entry, -1);
        change(entry);
        gang.count(id, entry, 1);
        gang.revision += u64::from(was_waiting != (entry.stage() == Stage::Waiting));
        self.dirty.insert(gang_id);
    }

    fn set_node(&mut self, name: &Name, mut node: Option<Arc<Node>>) {
        let marked = node.as_mut().filter(|node| node.hold.is_some() || node.protection.is_some()).map(Arc::make_mut);
        let (hold, protection) = marked.map_or((None, None), |node| (node.hold.take(), node.protection.take()));
        set_node_hold(self, name, hold.map(|node_hold| *node_hold), protection);
        // Most updates are heartbeats, which change nothing that is kept here.
        if self.nodes.get(name) == node.as_ref() {
            return;
        }
        let old = match &node {
            Some(node) => self.nodes.insert(name.clone(), node.clone()),
            None => self.nodes.remove(name),
        };
        for (node, sign) in node.iter().map(|new| (new, 1)).chain(old.iter().map(|old| (old, -1))) {
            self.queues.outdated.pod_templates |= self.resource_tolerations.count_node(node, sign);
        }
        if old.as_ref().zip(node.as_ref()).is_some_and(|(old, new)| old.is_up() && !new.is_up()) {
            self.changes.push(Change::NodeDown(name.clone()));
        }
        if self.networks.count_labels(old.as_ref().map(|old| &old.labels), node.as_ref().map(|new| &new.labels)) {
            self.revise(Gang::has_parts);
        }
        let node = node.map(|node| self.devices.join(old.as_deref(), &node));
        self.changes.push(Change::Node(name.clone(), node));
    }

    fn set_namespace(&mut self, name: &Name, namespace: Option<Namespace>) {
        let (labels, queue) = namespace.map_or((None, None), |namespace| (Some(namespace.labels), namespace.queue));
        if put(&mut self.namespace_queues, name, queue.clone()) != queue {
            self.revise(|gang| gang.key.key.namespace == *name);
        }
        let managed = self.manages(name);
        let old = put(&mut self.namespaces, name, labels.clone());
        if old != labels {
            self.changes.push(Change::Namespace(name.clone(), labels));
            if managed != self.manages(name) || !self.queues.health.is_empty() {
                self.revise(|gang| gang.key.key.namespace == *name);
            }
        }
    }

    fn set_priority_class(&mut self, name: &Name, class: Option<PriorityClass>) {
        if put(&mut self.priority_classes, name, class) != class {
            self.revise(|_| true);
        }
    }

    fn set_topology(&mut self, name: &Name, levels: Option<Arc<[Name]>>) {
        if put(&mut self.networks.topologies, name, levels.clone()) != levels {
            self.revise(Gang::has_parts);
            self.queues.outdated.tree |= !self.queues.health.is_empty();
        }
    }

    pub(super) fn revise(&mut self, affected: impl Fn(&Gang) -> bool) {
        for (id, gang) in self.gangs.iter_mut().filter(|(_, gang)| affected(gang)) {
            gang.revision += 1;
            self.dirty.insert(id);
        }
    }

    fn set_group(&mut self, key: &GangKey, new: Option<(Meta, PodGroup)>) {
        let id = self.gang_for(key.clone());
        let gang = &mut self.gangs[id];
        let old = std::mem::replace(&mut gang.group, new.map(Box::new));
        gang.revision += u64::from(old.as_deref().map(terms) != gang.group.as_deref().map(terms));
        gang.domain = gang.group.as_deref().and_then(|(_, group)| group.terms.domain.clone()).into();
        let is_new = old.as_ref().map(|old| &old.0.uid) != gang.group.as_ref().map(|new| &new.0.uid);
        gang.last_minimum = old.filter(|_| gang.group.is_none()).map(|old| Box::new(old.1.minimum));
        self.sets.outdated.extend((!gang.sets.is_empty()).then_some(id));
        if is_new {
            self.gangs[id].record = None;
            retire_earlier_run(self, id);
        }
        self.dirty.insert(id);
    }

    pub(super) fn set_job(&mut self, key: &ObjectKey, mut new: Option<(Meta, Workload)>) {
        let old = self.jobs.remove(key);
        self.inherit_job(old.as_ref(), new.as_mut());
        let is_first_seen = old.is_none() && new.is_some();
        let awaits_controller =
            |job: &Option<(Meta, Workload)>| job.as_ref().is_some_and(|(_, job)| job.awaits_controller);
        self.job_controller_writes += u64::from(awaits_controller(&old) && !awaits_controller(&new));
        let reordered = old.as_ref().map(job_terms) != new.as_ref().map(job_terms);
        let mut gangs = Vec::new();
        for ((meta, job), present) in old.iter().map(|old| (old, false)).chain(new.iter().map(|new| (new, true))) {
            self.note_child(meta, job, present);
            let gang_key = GangKey::of_job(meta, job);
            let attach = present && places_job(self, meta, job);
            let Some(id) = (if attach { Some(self.gang_for(gang_key)) } else { self.find_gang(&gang_key) }) else {
                continue;
            };
            let gang = &mut self.gangs[id];
            set_membership(&mut gang.jobs, key.clone(), attach);
            if gang.key.kind == Kind::Job {
                gang.domain = job.terms.domain.clone().into();
            }
            let is_paused = attach && job.member.is_none() && (job.suspended_for.is_some() || job.suspended);
            set_membership(&mut gang.paused_jobs, WorkloadKey::of(meta, job), is_paused);
            gang.revision += u64::from(reordered);
            self.dirty.insert(id);
            gangs.push(id);
        }
        self.jobs.extend(new.map(|new| (key.clone(), new)));
        gangs.dedup();
        for gang in gangs {
            build_pod_template(self, gang);
            adopt_members(self, gang);
        }
        let key = WorkloadKey { kind: Kind::Job, key: key.clone() };
        if is_first_seen {
            self.pass_down(&key);
        }
        self.changes.push(Change::Job(key));
    }
}

fn set_membership<T: Ord>(set: &mut BTreeSet<T>, value: T, belongs: bool) {
    if belongs {
        set.insert(value)
    } else {
        set.remove(&value)
    };
}

/// What of a PodGroup goes into its request, other than the minimum.
fn terms((meta, group): &(Meta, PodGroup)) -> impl PartialEq {
    (
        meta.created,
        &group.queue,
        &group.priority_class,
        &group.network,
        &group.sub_groups,
        &group.min_resources,
        (&group.terms.priority_class, group.terms.runtime, group.terms.preemptible),
    )
}

/// The same for a Job, other than its pods.
pub(super) fn job_terms((_, job): &(Meta, Workload)) -> impl PartialEq {
    (
        (&job.queue, &job.priority_class),
        (&job.terms.priority_class, job.terms.runtime, job.terms.preemptible),
        job.admission.map(|admission| admission.requeued),
        (job.pods().min_parallelism, job.pods().min_members),
    )
}
