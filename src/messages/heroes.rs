//! Clauses about heroes and their donors.

use std::fmt;

use super::{InFlavors, Quantity, joined, listed, or_nothing};
use crate::model::{Amount, Name, QueueKey, Time, count_of, format_amount, format_time};

messages! {
    /// How other gangs' reasons speak of a policy's room.
    HeroName {
        Present { policy: Name, until: Option<Time> } =>
            "the hero of HeroPolicy {policy}{}", or_nothing(until, |end| format!(" (until {})", format_time(*end)));
        Gone { policy: Name, until: Time } =>
            "HeroPolicy {policy} (for a hero that is gone, until {} or until its holdOnFailure is set to 0)",
            format_time(*until);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HeroNames(pub Vec<HeroName>);

impl fmt::Display for HeroNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.0.is_empty() { "a hero".into() } else { joined(self.0.iter().take(3), " and ") })
    }
}

messages! {
    /// What a plan is waiting for.
    HeroOutlook {
        VictimsEnd { count: u64 } => "Preemption is off, so {} must end first.", gangs(*count);
        Window { count: u64, at: Time } =>
            "The window opens at {}, with {} to evict so far.", format_time(*at), gangs(*count);
        Notice { count: u64, until: Time } => "The notice to {} ends at {}.", gangs(*count), format_time(*until);
        Eviction { count: u64 } => "{} will be evicted.", gangs(*count);
        PodsLeaving => "It starts when the pods that are ending there have gone.";
    }
}

fn gangs(count: u64) -> String {
    count_of(count, "gang", "gangs")
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QueueFloor {
    pub queue: QueueKey,
    pub resource: Name,
    pub amount: Amount,
    pub flavor: InFlavors,
}

impl QueueFloor {
    fn in_words(&self, verb: &str) -> String {
        format!("{} {verb} {}{}", self.queue, format_amount(&self.resource, self.amount), self.flavor)
    }

    pub(super) fn advice(lowered: &[QueueFloor]) -> String {
        let floors: Vec<String> = lowered.iter().map(|floor| floor.in_words("to")).collect();
        if floors.is_empty() {
            "lower the floors".into()
        } else {
            format!("lower the floor or guarantee of {}", listed(&floors))
        }
    }
}

impl fmt::Display for QueueFloor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_words("keeps"))
    }
}

messages! {
    /// Why the donors can't give more.
    DonorLimit {
        Floors { floors: Vec<QueueFloor> } => "{}", listed(floors);
        Guarantees => "other queues have guarantees";
        Bystanders { queues: Vec<QueueKey> } => "the quota of {} is not to be taken", listed(queues);
        Taken { heroes: HeroNames } => "some is taken by {heroes}";
    }
}

messages! {
    DonorRemedy {
        LowerFloors { by: Quantity } => "lower floors or guarantees by {}", by.other(by.amount);
        NameDonors => "name more queues in spec.donors";
        Wait => "wait until that quota is given back";
        AskForLess { by: Quantity } => "ask for {} less", by.other(by.amount);
    }
}
