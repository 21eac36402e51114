//! Clauses about ResourceClaims and their devices.

use std::fmt;

use super::joined;
use crate::model::{Amount, MAX_DEVICES_PER_CLAIM, Name, count_of, format_thousandths, printable};

/// Selectors can be ten thousand bytes long.
const SELECTOR_CHARS: usize = 160;

/// A selector on one line, in quotes.
pub fn quoted_selector(selector: &str) -> String {
    let line = joined(selector.split_whitespace(), " ");
    let shown: String = line.chars().take(SELECTOR_CHARS).collect();
    format!("`{}{}`", printable(&shown), if shown.len() < line.len() { "..." } else { "" })
}

/// One request of a claim, and what the nodes that its pod may use have for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceCensus {
    pub request: Name,
    pub class: Name,
    pub selectors: Vec<Name>,
    pub capacity: Vec<(Name, Amount)>,
    /// Each attribute, and whether its values must differ.
    pub constraints: Vec<(Name, bool)>,
    pub count: Option<u32>,
    pub alternatives: u32,
    pub matching: u32,
    /// Those that are selected, and can't grant the capacity.
    pub too_small: u32,
    pub free: u32,
    /// If any of those can be shared: for how many such requests they have room.
    pub shares: Option<u32>,
    /// Whether some of them are partitions, which may overlap.
    pub has_partitions: bool,
    pub tainted: u32,
    pub unusable: u32,
    /// On one node.
    pub most_free: u32,
}

impl DeviceCensus {
    fn asked(&self) -> String {
        let count = self.count.map_or("all of a node's devices".into(), |count| count_of(count, "device", "devices"));
        let capacity = self.capacity.iter().map(|(name, amount)| format!("{} {name}", format_thousandths(*amount)));
        let constraints = self.constraints.iter().map(|(attribute, is_distinct)| {
            format!("{} {attribute}", if *is_distinct { "a different" } else { "the same" })
        });
        let selectors = self.selectors.iter().take(2).map(|selector| quoted_selector(selector));
        let clauses =
            [(" where ", joined(selectors, " and ")), (" with ", joined(capacity.chain(constraints), " and "))];
        let clauses =
            clauses.into_iter().filter(|(_, text)| !text.is_empty()).map(|(word, text)| format!("{word}{text}"));
        format!("{count} of class {}{}", self.class, joined(clauses, ""))
    }
}

impl fmt::Display for DeviceCensus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = if self.alternatives > 1 { ", and its alternatives don't fit either" } else { "" };
        write!(f, "request {} of each pod needs {}{others}. ", self.request, self.asked())?;
        if self.count.is_some_and(|count| count as usize > MAX_DEVICES_PER_CLAIM) {
            return write!(f, "Kubernetes allows a claim at most {MAX_DEVICES_PER_CLAIM}");
        }
        if self.matching == 0 && self.too_small > 0 {
            return write!(
                f,
                "{}, but none can grant that capacity",
                count_of(self.too_small, "device matches", "devices match")
            );
        }
        if self.matching == 0 {
            return f.write_str("No device matches on the nodes that the pods may use");
        }
        let matching = count_of(self.matching, "device matches", "devices match");
        match self.shares {
            Some(shares) => write!(f, "{matching}, with room for {}", count_of(shares, "such share", "such shares"))?,
            None => write!(f, "{matching}, and {} free", count_of(self.free, "is", "are"))?,
        }
        if self.has_partitions && self.free > 1 {
            f.write_str(" as partitions that may overlap")?;
        }
        if self.free > self.most_free && self.shares.is_none() {
            write!(f, ", at most {} on one node", self.most_free)?;
        }
        if self.tainted > 0 {
            write!(f, "; {} a taint that it doesn't tolerate", count_of(self.tainted, "has", "have"))?;
        }
        if self.unusable > 0 {
            write!(f, "; {} in a pool that is incomplete or invalid", count_of(self.unusable, "is", "are"))?;
        }
        Ok(())
    }
}

messages! {
    /// Why a pod can't use one of its ResourceClaims yet.
    ClaimWait {
        NotMade { template: Name } =>
            "Kubernetes has not made its ResourceClaim from template {template} yet. If that lasts, see the pod's Events.";
        NoTemplate { template: Name } => "ResourceClaimTemplate {template} doesn't exist. Create it, or correct its name.";
        NoClaim { claim: Name } => "ResourceClaim {claim} doesn't exist. Create it, or correct its name.";
        Deleting { claim: Name } => "ResourceClaim {claim} is being deleted. Create it again once it is gone.";
        NotOwned { claim: Name } => "ResourceClaim {claim} was not made for this pod. Create the pod again.";
        Full { claim: Name, most: usize } =>
            "ResourceClaim {claim} is reserved for {most} pods, which is the most. Wait for one to end, or use another claim.";
        NoClass { request: Name, class: Name } =>
            "request {request} names DeviceClass {class}, which doesn't exist. Install its driver, or correct the name.";
        Evaluating { request: Name } => "the selectors of request {request} are still being tried on the devices.";
    }
}
