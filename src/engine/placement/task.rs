//! A placement problem without topology: which members, on which nodes, and how many must start.

use std::rc::Rc;

use super::pod_sets::{Batch, PodSets};
use crate::engine::state::NodeId;
use crate::model::{Minimum, Name};

#[derive(Clone)]
pub enum Scope {
    Everywhere,
    Among(Rc<[NodeId]>),
    /// These nodes, filled in this order.
    Along(Rc<[NodeId]>),
}

impl Scope {
    pub fn nodes(&self) -> Option<&[NodeId]> {
        match self {
            Scope::Everywhere => None,
            Scope::Among(nodes) | Scope::Along(nodes) => Some(nodes),
        }
    }

    /// Some of its nodes, in its order.
    pub fn narrowed(&self, nodes: Vec<NodeId>) -> Scope {
        if let Scope::Along(_) = self { Scope::Along(nodes.into()) } else { Scope::Among(nodes.into()) }
    }
}

#[derive(Clone)]
pub struct Item {
    pub batch: usize,
    pub pod_set: usize,
    pub count: u32,
    pub scope: Scope,
}

/// At least `count` members of these items.
#[derive(Clone)]
pub struct Need {
    pub role: Option<Name>,
    pub items: Vec<usize>,
    pub count: u32,
}

impl Need {
    pub fn deficit(&self, placed: &[u32]) -> u32 {
        self.count.saturating_sub(self.items.iter().map(|&item| placed[item]).sum())
    }
}

#[derive(Clone)]
pub struct Task {
    pub items: Vec<Item>,
    /// The roles', and then the one for all items.
    pub needs: Vec<Need>,
}

impl Task {
    /// The request's minimum, or any one member of an elastic request.
    pub fn minimum(pod_sets: &PodSets, scope: &Scope) -> Task {
        let Minimum { total, roles } = &pod_sets.missing;
        let item = |(batch, entry): (usize, &Batch)| Item {
            batch,
            pod_set: entry.pod_set,
            count: entry.count,
            scope: scope.clone(),
        };
        let need = |role: Option<&Name>, count| {
            let items = (0..pod_sets.batches.len())
                .filter(|&batch| role.is_none_or(|role| pod_sets.batches[batch].role == *role));
            Need { role: role.cloned(), items: items.collect(), count }
        };
        let needs = roles.iter().map(|(role, &count)| need(Some(role), count)).chain([need(None, (*total).max(1))]);
        Task { items: pod_sets.batches.iter().enumerate().map(item).collect(), needs: needs.collect() }
    }

    pub fn all_of(items: Vec<Item>) -> Task {
        let need =
            Need { role: None, items: (0..items.len()).collect(), count: items.iter().map(|item| item.count).sum() };
        Task { items, needs: vec![need] }
    }

    pub fn is_met(&self, placed: &[u32]) -> bool {
        self.needs.iter().all(|need| need.deficit(placed) == 0)
    }

    /// Whether every member is needed.
    pub fn is_rigid(&self) -> bool {
        self.needs.last().is_some_and(|all| all.count >= self.items.iter().map(|item| item.count).sum())
    }
}
