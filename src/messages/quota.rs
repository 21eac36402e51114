//! Clauses about quota and flavors.

use std::fmt;

use super::listed;
use crate::model::{Amount, Name, QueueKey, format_amount};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantity {
    pub amount: Amount,
    pub resource: Name,
    /// Empty if it goes without saying.
    pub flavor: Name,
}

impl Quantity {
    pub fn of(amount: Amount, resource: &Name) -> Quantity {
        Quantity { amount, resource: resource.clone(), flavor: Name::default() }
    }

    /// Another amount of the same resource, as a bare number.
    pub(super) fn other(&self, amount: Amount) -> String {
        format_amount(&self.resource, amount.max(0))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.other(self.amount), self.resource)?;
        if self.flavor.is_empty() { Ok(()) } else { write!(f, " of flavor {}", self.flavor) }
    }
}

/// Reads like ` in flavor h100`, or is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InFlavors(Vec<Name>);

impl InFlavors {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a Name>) -> InFlavors {
        InFlavors(names.into_iter().filter(|name| !name.is_empty()).cloned().collect())
    }
}

impl fmt::Display for InFlavors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [] => Ok(()),
            [name] => write!(f, " in flavor {name}"),
            names => write!(f, " in flavors {}", listed(names)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QuotaShortage {
    pub asked: Quantity,
    pub queue: QueueKey,
    pub left: Amount,
    pub used: Amount,
    pub limit: QuotaLimit,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum QuotaLimit {
    Own(Amount),
    /// The nodes have no more, once other queues' guarantees are set aside.
    Guarantees,
    Lender(QueueKey),
}

impl fmt::Display for QuotaShortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let QuotaShortage { asked, queue, left, used, limit } = self;
        write!(f, "{asked}, and {queue} has {} left ({} ", asked.other(*left), asked.other(*used))?;
        match limit {
            QuotaLimit::Own(limit) => write!(f, "of {} in use)", asked.other(*limit)),
            QuotaLimit::Guarantees => write!(f, "in use; the rest is in use by other queues, or guaranteed to them)"),
            QuotaLimit::Lender(lender) => write!(f, "in use, and {lender} has no more to lend)"),
        }
    }
}

messages! {
    /// Why a pod can't have a flavor, whatever nodes there are.
    FlavorMismatch {
        Missing => "doesn't exist";
        Taint { key: Name } => "has taint {key}, which the pod doesn't tolerate";
        Selector { key: Name } => "has another {key} than the pod's nodeSelector";
        Affinity => "doesn't match the pod's node affinity";
    }
}

/// Of one resource: the ClusterQueues' nominal quota, the most that Volcano's Queues may use, and what the nodes have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Overpromise {
    pub resource: Name,
    pub nominal: Amount,
    pub volcano: Amount,
    pub capacity: Amount,
}

impl Overpromise {
    pub const REMEDY: &str = "Give the Volcano Queues a capability that leaves the nominal quota, or lower that quota.";
}

impl fmt::Display for Overpromise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = &self.resource;
        let [nominal, volcano, capacity] =
            [self.nominal, self.volcano, self.capacity].map(|amount| format_amount(resource, amount));
        write!(
            f,
            "ClusterQueues have a nominal quota of {nominal} {resource} and Volcano Queues may use {volcano}, but the \
             nodes have only {capacity}. Neither kind of queue can reclaim from the other."
        )
    }
}
