//! The objects that quota and preemption depend on.

use std::collections::{BTreeMap, BTreeSet};

use super::tree::{Health, TreeBuilder};
use super::{Cache, Change, put};
use crate::api::{Kind, Meta, ObjectKey, Observed, Queueing};
use crate::model::{QueueKey, QueueTree};

#[derive(Default)]
pub(super) struct Queues {
    objects: BTreeMap<(Kind, ObjectKey), (Meta, Queueing)>,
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
    blueprints: bool,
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
        from_first.take_while(move |((own, _), _)| *own == kind).map(|(_, object)| object)
    }

    pub(super) fn set_queueing(&mut self, kind: Kind, key: &ObjectKey, new: Option<(Meta, Queueing)>) {
        let now = new.as_ref().map(settings);
        if put(&mut self.queues.objects, &(kind, key.clone()), new).as_ref().map(settings) != now {
            let outdated = &mut self.queues.outdated;
            match kind {
                Kind::DisruptionBudget => outdated.budgets = true,
                Kind::LimitRange | Kind::RuntimeClass => outdated.blueprints = true,
                _ => outdated.tree = true,
            }
        }
    }

    /// The objects of the kind in one namespace.
    pub(super) fn queueing_beside(&self, kind: Kind, key: &ObjectKey) -> impl Iterator<Item = &Queueing> {
        let from_first = self.queues.objects.range((kind, key.sibling(&Default::default()))..);
        let own = from_first.take_while(move |((own, other), _)| *own == kind && other.namespace == key.namespace);
        own.map(|(_, (_, object))| object)
    }

    pub(super) fn catch_up_on_queues(&mut self) {
        let Outdated { tree, budgets, blueprints } = std::mem::take(&mut self.queues.outdated);
        if budgets {
            let budgets = self.all_queueing(Kind::DisruptionBudget).filter_map(|(_, object)| match object {
                Queueing::Budget(budget) => Some(budget.clone()),
                _ => None,
            });
            self.changes.push(Change::Budgets(budgets.collect()));
        }
        if blueprints {
            self.redraw_blueprints(|_| true);
        }
        if tree {
            let (tree, health) = TreeBuilder::build(self);
            if tree != self.queues.tree {
                self.changes.push(Change::Queues(Box::new(tree.clone())));
            }
            self.queues.parents = tree.queues.values().filter_map(|queue| queue.parent.clone()).collect();
            (self.queues.tree, self.queues.health) = (tree, health);
            self.revise(|_| true);
            self.changes.push(Change::HeroPolicies);
        }
    }
}
