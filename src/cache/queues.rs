//! The objects that quota and preemption depend on.

use std::collections::{BTreeMap, BTreeSet};

use super::pod_templates::rebuild_pod_templates;
use super::provisioning::index_request;
use super::resolved_queue::local_queue;
use super::tree::{Health, TreeBuilder};
use super::{Cache, Change, put};
use crate::api::{Kind, Meta, ObjectKey, Observed, QueueSource, Queueing};
use crate::messages::{Reason, Why};
use crate::model::{QueueKey, QueueTree};

#[derive(Default)]
pub(super) struct Queues {
    objects: BTreeMap<(Kind, ObjectKey), (Meta, Queueing)>,
    /// The kinds that have never been listed, each with the objects that are known not to exist.
    unreadable: BTreeMap<Kind, BTreeSet<ObjectKey>>,
    pub tree: QueueTree,
    pub health: BTreeMap<QueueKey, Health>,
    pub parents: BTreeSet<QueueKey>,
    /// What has to be worked out again before the next decision.
    pub outdated: Outdated,
}

#[derive(Default)]
pub(super) struct Outdated {
    pub tree: bool,
    budgets: bool,
    pub pod_templates: bool,
}

/// Without what changes when only its status is written.
fn settings((_, object): &(Meta, Queueing)) -> Queueing {
    let mut object = object.clone();
    match &mut object {
        Queueing::Queue(queue) => queue.observed = Observed::default(),
        Queueing::LocalQueue(queue) => queue.observed = Observed::default(),
        _ => {}
    }
    object
}

impl Cache {
    pub fn queueing(&self, kind: Kind, key: &ObjectKey) -> Option<&(Meta, Queueing)> {
        self.queues.objects.get(&(kind, key.clone()))
    }

    /// Every object of the kind, in the order of their keys.
    pub fn all_queueing(&self, kind: Kind) -> impl Iterator<Item = &(Meta, Queueing)> {
        let from_first = self.queues.objects.range((kind, ObjectKey::default())..);
        from_first.take_while(move |((other, _), _)| *other == kind).map(|(_, object)| object)
    }

    pub(super) fn set_queueing(&mut self, kind: Kind, key: &ObjectKey, new: Option<(Meta, Queueing)>) {
        if kind == Kind::ProvisioningRequest {
            index_request(self, key, new.as_ref());
        }
        let now = new.as_ref().map(settings);
        if put(&mut self.queues.objects, &(kind, key.clone()), new).as_ref().map(settings) != now {
            let outdated = &mut self.queues.outdated;
            match kind {
                Kind::DisruptionBudget => outdated.budgets = true,
                Kind::ResourceQuota => self.changes.push(Change::ResourceQuota(key.namespace.clone())),
                Kind::LimitRange | Kind::RuntimeClass => outdated.pod_templates = true,
                Kind::ProvisioningRequest | Kind::FairShareUsage => {}
                _ => outdated.tree = true,
            }
        }
    }

    pub fn set_unreadable(&mut self, kind: Kind, absent: Option<BTreeSet<ObjectKey>>) {
        let has_changed = put(&mut self.queues.unreadable, &kind, absent.clone()) != absent;
        if kind.is_of_devices() {
            self.devices.set_unreadable(kind, absent.is_some());
        }
        if has_changed && kind.is_workload() {
            self.pass_down_all();
        }
        self.queues.outdated.tree |= has_changed;
    }

    pub fn unreadable_kinds(&self) -> impl Iterator<Item = Kind> {
        self.queues.unreadable.keys().copied()
    }

    /// Why it can't be known which queue a name leads to from its namespace, or what quota that has.
    pub(super) fn unreadable_queue(&self, source: Option<QueueSource>, local: &ObjectKey) -> Option<Reason> {
        if self.queues.unreadable.is_empty() {
            return None;
        }
        let may_hide =
            |kind, key: &ObjectKey| self.queues.unreadable.get(&kind).is_some_and(|absent| !absent.contains(key));
        let may_be_kueues = source != Some(QueueSource::Volcano);
        let kind = if may_be_kueues && may_hide(Kind::LocalQueue, local) {
            Kind::LocalQueue
        } else if may_be_kueues && local_queue(self, local).is_some() {
            self.unreadable_kinds()
                .find(|&kind| kind.is_queueing() && kind != Kind::VolcanoQueue && !kind.is_dispensable())?
        } else if source != Some(QueueSource::Kueue) && may_hide(Kind::VolcanoQueue, &ObjectKey::global(&local.name)) {
            Kind::VolcanoQueue
        } else {
            return None;
        };
        Some(Why::QueuesUnreadable { kind: kind.name(), queue: local.name.clone() }.into())
    }

    /// The objects of the kind in one namespace.
    pub(super) fn queueing_beside(&self, kind: Kind, key: &ObjectKey) -> impl Iterator<Item = &Queueing> {
        let from_first = self.queues.objects.range((kind, key.sibling(&Default::default()))..);
        let take_while =
            from_first.take_while(move |((of_kind, other), _)| *of_kind == kind && other.namespace == key.namespace);
        take_while.map(|(_, (_, object))| object)
    }

    pub(super) fn catch_up_on_queues(&mut self) {
        let Outdated { tree, budgets, pod_templates } = std::mem::take(&mut self.queues.outdated);
        if budgets {
            let budgets = self.all_queueing(Kind::DisruptionBudget).filter_map(|(_, object)| match object {
                Queueing::Budget(budget) => Some(budget.clone()),
                _ => None,
            });
            self.changes.push(Change::Budgets(budgets.collect()));
        }
        if pod_templates {
            rebuild_pod_templates(self, |_| true);
        }
        if tree {
            let (tree, health) = TreeBuilder::build(self);
            if tree != self.queues.tree {
                self.changes.push(Change::Queues(Box::new(tree.clone())));
            }
            self.queues.parents = tree.queues.values().filter_map(|queue| queue.parent.clone()).collect();
            self.queues.tree = tree;
            self.queues.health = health;
            self.revise(|_| true);
            self.changes.push(Change::HeroPolicies);
        }
    }
}
