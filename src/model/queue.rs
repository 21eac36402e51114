//! Queues as the engine sees them. Kueue's and Volcano's objects both become nodes of one tree.

use std::collections::BTreeMap;
use std::fmt;

use super::{Amount, Cut, Name, NodeTerm, PodSelector, QueueOrder, Selector, ShareAmong, Taint, Toleration};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueKind {
    /// It has no object and no limits.
    #[default]
    BuiltIn,
    ClusterQueue,
    Cohort,
    Volcano,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueKey {
    pub kind: QueueKind,
    pub name: Name,
}

impl QueueKind {
    pub const ALL: [QueueKind; 4] =
        [QueueKind::ClusterQueue, QueueKind::Cohort, QueueKind::Volcano, QueueKind::BuiltIn];

    pub fn as_str(self) -> &'static str {
        match self {
            QueueKind::BuiltIn => "BuiltIn",
            QueueKind::ClusterQueue => "ClusterQueue",
            QueueKind::Cohort => "Cohort",
            QueueKind::Volcano => "Queue",
        }
    }

    pub fn named(self, name: impl Into<Name>) -> QueueKey {
        QueueKey { kind: self, name: name.into() }
    }
}

impl fmt::Display for QueueKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            QueueKind::BuiltIn => write!(f, "the built-in queue {}", self.name),
            kind => write!(f, "{} {}", kind.as_str(), self.name),
        }
    }
}

/// The default is the built-in queue: no limits, and higher priority preempts lower.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    pub parent: Option<QueueKey>,
    pub quota: Quota,
    /// `None` leaves it to the configuration.
    pub order: Option<QueueOrder>,
    /// The same.
    pub share_among: Option<ShareAmong>,
    /// A higher one is served first, and reclaimed from last.
    pub priority: i32,
    /// In thousandths.
    pub weight: Amount,
    pub preemption: PreemptionPolicy,
    pub fungibility: Fungibility,
    /// Whether other queues may take back what it borrows.
    pub reclaimable: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Queue {
            parent: None,
            quota: Quota::Unlimited,
            order: None,
            share_among: None,
            priority: 0,
            weight: 1000,
            preemption: PreemptionPolicy { within: Victims::LowerPriority, ..PreemptionPolicy::default() },
            fungibility: Fungibility::default(),
            reclaimable: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Quota {
    Unlimited,
    /// Fixed amounts. A resource that no group covers can't be used.
    Flavored(Vec<ResourceGroup>),
    /// A part of the cluster, by weight or by `deserved`.
    Shared(Box<Share>),
}

/// A pod gets all of these resources from one flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceGroup {
    pub resources: Vec<Name>,
    /// In the order in which they are tried, each with the limits of every resource, in the order of `resources`.
    pub flavors: Vec<(Name, Vec<Limits>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub nominal: Amount,
    pub borrowing: Option<Amount>,
    pub lending: Option<Amount>,
}

/// Amounts by resource. Zero differs from absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    /// If it is empty, the weight decides.
    pub deserved: BTreeMap<Name, Amount>,
    pub guarantee: BTreeMap<Name, Amount>,
    pub capability: BTreeMap<Name, Amount>,
    /// The nodes that the queue's pods may use.
    pub affinity: Flavor,
}

impl Share {
    pub fn states(&self, resource: &Name) -> bool {
        [&self.deserved, &self.guarantee, &self.capability].iter().any(|amounts| amounts.contains_key(resource))
    }
}

/// A kind of node. The default is any node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub nodes: Selector,
    /// With their weights.
    pub preferred: Vec<(i32, NodeTerm)>,
    /// Only pods that tolerate these may have the flavor.
    pub taints: Vec<Taint>,
    /// Pods that have the flavor tolerate this too.
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PreemptionPolicy {
    /// In the queue itself.
    pub within: Victims,
    /// In other queues of the tree that borrow.
    pub reclaim: Victims,
    /// A gang that will borrow too may still reclaim from gangs of a lower priority than its own, up to this one.
    pub while_borrowing: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum Victims {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

/// When a later flavor is preferred to an earlier one that could be had. The default is Kueue's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fungibility {
    /// Try the next flavor rather than borrow.
    pub shuns_borrowing: bool,
    /// Preempt rather than try the next flavor.
    pub preempts_at_once: bool,
    /// Preempt rather than borrow.
    pub prefers_preempting: bool,
}

/// When, under fair sharing, a gang may take from a queue with a higher share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum FairRule {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

/// All queues. Every parent is among them, and there is no cycle.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueTree {
    pub queues: BTreeMap<QueueKey, Queue>,
    pub flavors: BTreeMap<Name, Flavor>,
    /// Resources whose names begin so need no quota.
    pub exempt: Vec<Name>,
    /// Empty if fair sharing is off.
    pub fair_rules: Vec<FairRule>,
    /// The queues are as their objects state them, without these.
    pub cuts: Vec<Cut>,
}

/// One resource of one flavor in one queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuotaLine {
    /// Empty where the queue has no flavors.
    pub flavor: Name,
    pub resource: Name,
    /// What it is entitled to now, with its descendants. `None` if nothing is set for the resource.
    pub nominal: Option<Amount>,
    /// The most that it can ever use. `None` if only the cluster limits it.
    pub limit: Option<Amount>,
    /// By pods and holds, with its descendants'. Room that is promised to a preemptor counts once its victims are gone.
    pub used: Amount,
    pub borrowed: Amount,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DisruptionBudget {
    pub pods: PodSelector,
    pub allowance: Allowance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// So many more pods may go.
    Pods(u32),
    /// So many must stay.
    AllBut(u32),
    /// This percentage of them may go, rounded up.
    Percent(u32),
    /// This percentage of them must stay, rounded up.
    AllButPercent(u32),
}
