//! Who takes turns inside a queue, and what each of them has used.

use serde::{Deserialize, Serialize};

use super::{QueueKey, QueueKind, fnv_1a};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShareAmong {
    #[default]
    None,
    LocalQueue,
    Namespace,
    User,
}

/// One LocalQueue, namespace or user in one queue. It is stored in the cluster, so how it is made must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountId(pub u64);

impl AccountId {
    /// `holder` is such as `user ada`.
    pub fn new(queue: &QueueKey, holder: &str) -> Self {
        let kind = match queue.kind {
            QueueKind::BuiltIn => "",
            QueueKind::ClusterQueue | QueueKind::Cohort => "kueue",
            QueueKind::Volcano => "volcano",
        };
        AccountId(fnv_1a(&format!("{kind}\n{}\n{holder}", queue.name)))
    }
}

/// What a gang's usage is counted against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub id: AccountId,
    /// In thousandths.
    pub weight: u64,
}

/// The mean numbers of accelerators and of CPUs in use. A moment counts half as much after each half-life.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Consumed {
    pub accelerators: f64,
    pub cpus: f64,
}

impl Consumed {
    /// So few that CPUs decide only where there are no accelerators.
    const PER_CPU: f64 = 0.001;

    pub fn in_accelerators(self) -> f64 {
        self.accelerators + self.cpus * Self::PER_CPU
    }
}
