//! What an administrator grants to the gangs of one queue, and what the other queues give up for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Amount, Name, QueueKey, Resources, Selector, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeroPolicy {
    pub queue: QueueKey,
    pub namespaces: Selector,
    pub ceiling: BTreeMap<Name, Ceiling>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    /// `None` is the rest of the queue's tree, or every queue if it stands alone.
    pub donors: Option<Vec<Name>>,
    pub floors: Vec<Floor>,
    pub drain_ahead: Duration,
    pub notice: Duration,
    pub spares: u32,
    pub hold_on_failure: Duration,
    pub dry_run: bool,
    /// The spec from which all this was read, as JSON.
    pub source: String,
}

impl HeroPolicy {
    /// Whether both could be in force at some time from now on.
    pub fn competes_with(&self, other: &HeroPolicy, now: Time) -> bool {
        let from = self.start.max(other.start).max(Some(now));
        self.queue == other.queue && [self.end, other.end].into_iter().flatten().all(|end| from < Some(end))
    }
}

/// What a donor keeps of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Floor {
    pub queue: Name,
    /// Without one, it holds in each flavor that no other floor of the queue names.
    pub flavor: Option<Name>,
    pub resource: Name,
    pub amount: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ceiling {
    Amount(Amount),
    /// In thousandths of a percent of what all nodes have.
    Share(Amount),
}

impl Ceiling {
    pub fn of(self, capacity: Amount) -> Amount {
        match self {
            Ceiling::Amount(amount) => amount,
            Ceiling::Share(share) => capacity.saturating_mul(share) / 100_000,
        }
    }
}

/// What a gang has to do with a HeroPolicy, which is given by its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum HeroRole {
    #[default]
    Ordinary,
    /// It is an ordinary gang for now: the window has yet to open, or the policy is a dry run.
    Pending(Name),
    Hero(Name),
}

impl HeroRole {
    pub fn policy(&self) -> Option<&Name> {
        match self {
            HeroRole::Ordinary => None,
            HeroRole::Pending(policy) | HeroRole::Hero(policy) => Some(policy),
        }
    }

    pub fn hero(&self) -> Option<&Name> {
        self.policy().filter(|_| matches!(self, HeroRole::Hero(_)))
    }
}

/// Nominal quota that a queue does without while a hero has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    pub policy: Name,
    pub queue: QueueKey,
    /// Empty where the queue has no flavors.
    pub flavor: Name,
    pub resource: Name,
    pub amount: Amount,
    /// The part that stands for spares and for nodes that are down. The cohort may go on borrowing it.
    pub lent: Amount,
    pub floor: Amount,
}

/// The room that a HeroPolicy has on a node, as it is recorded there. Under a former hero, it has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeHold {
    /// The id of the plan.
    pub plan: Name,
    pub is_spare: bool,
    pub room: Resources,
    /// Whether other schedulers are kept off the node.
    pub is_tainted: bool,
    /// The gangs here that are or were heroes, each by the hash of its owner's UID, and the notice that they are owed.
    pub heroes: BTreeSet<u32>,
    pub notice: Duration,
}
