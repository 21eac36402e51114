//! What each HeroPolicy has taken from each of its donors.

use std::collections::BTreeMap;
use std::fmt;

use crate::cache::Cache;
use crate::model::{Amount, Cut, Name, QueueKey, Time, format_amount, format_time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Donation {
    pub policy: Name,
    /// Accelerators first.
    pub cuts: Vec<Cut>,
    /// The end of the policy's window.
    pub until: Option<Time>,
}

/// By donor. A hero's own queue is cut too, but that is its own quota in use.
pub fn donations(cache: &Cache) -> BTreeMap<QueueKey, Vec<Donation>> {
    let mut cuts: Vec<&Cut> = cache.heroes.cuts().filter(|cut| cut.amount > 0).collect();
    cuts.sort_by_key(|cut| {
        (&cut.policy, !cache.config.accelerators.contains(&cut.resource), &cut.resource, &cut.flavor)
    });
    let mut donors: BTreeMap<QueueKey, Vec<Donation>> = BTreeMap::new();
    for cut in cuts {
        let Some((_, object)) = cache.heroes.policies.get(&cut.policy) else { continue };
        let mut named = object.status.plan.iter().flat_map(|plan| &plan.by_donor);
        let (is_donor, until) = match &object.policy {
            Ok(policy) => (policy.queue != cut.queue, policy.end),
            // The spec can't say which queue is the hero's, but the status still names the donors.
            Err(_) => (
                named.any(|donor_status| {
                    donor_status.queue == cut.queue.name && donor_status.kind == cut.queue.kind.as_str()
                }),
                None,
            ),
        };
        if is_donor {
            let donations = donors.entry(cut.queue.clone()).or_default();
            match donations.last_mut().filter(|last| last.policy == cut.policy) {
                Some(last) => last.cuts.push(cut.clone()),
                None => donations.push(Donation { policy: cut.policy.clone(), cuts: vec![cut.clone()], until }),
            }
        }
    }
    donors
}

impl Donation {
    fn amounts(&self, of: fn(&Cut) -> Amount) -> String {
        let words = |cut: &Cut| {
            let amount = format!("{} {}", format_amount(&cut.resource, of(cut)), cut.resource);
            if cut.flavor.is_empty() { amount } else { format!("{amount} in flavor {}", cut.flavor) }
        };
        self.cuts.iter().filter(|cut| of(cut) > 0).map(words).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Donation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HeroPolicy {} has taken quota: {}.", self.policy, self.amounts(|cut| cut.amount))?;
        if self.cuts.iter().any(|cut| cut.floor > 0) {
            write!(f, " The queue's floor is {}.", self.amounts(|cut| cut.floor))?;
        }
        match self.until {
            Some(end) => write!(f, " It returns when the hero ends, or with the window's end at {}.", format_time(end)),
            None => write!(f, " It returns when the hero ends."),
        }
    }
}
