//! The rules that any allocation must keep, whichever devices it has. They share no code with either scheduler.

mod amounts;
mod matching;
mod record;

use serde_json::Value;
use tutti_testbed::manifests::devices::DRIVER;
use tutti_testbed::{elements, text};

use super::hearing::{Outcome, Verdict};
use super::pair::{Pair, Pool};

pub type Check = Result<(), String>;

pub fn require(holds: bool, fault: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(fault()) }
}

/// One entry of an allocation's results, with what it refers to.
struct Grant<'a> {
    result: &'a Value,
    /// The exact request, or the alternative.
    ask: &'a Value,
    pool: &'a Pool,
    device: &'a Value,
}

impl Grant<'_> {
    fn request(&self) -> &str {
        text(&self.result["request"])
    }

    fn is_on(&self, result: &Value) -> bool {
        ["pool", "device"].iter().all(|field| self.result[field] == result[field])
    }

    fn is_share(&self) -> bool {
        self.device["allowMultipleAllocations"] == true
    }

    /// The device if it chooses its nodes itself, or else its slice's fields.
    fn reach(&self) -> &Value {
        matching::reach(self.pool, self.device)
    }
}

pub fn results(claim: &Value) -> &[Value] {
    elements(&claim["status"]["allocation"]["devices"]["results"])
}

/// Whether a constraint or a configuration is for this `request` or `request/alternative`.
pub fn covers(entry: &Value, request: &str) -> bool {
    let (listed, parent) = (elements(&entry["requests"]), request.split('/').next());
    listed.is_empty() || listed.iter().any(|name| name == request || name.as_str() == parent)
}

/// `is_old` excuses what kube-scheduler did not write before 1.37.
pub fn check(pair: &Pair, outcome: &Outcome, is_old: bool) -> Check {
    if !matches!(outcome.verdict, Verdict::Bound) {
        let holds_nothing = pair.driver_fails || outcome.claims.iter().all(|claim| results(claim).is_empty());
        return require(holds_nothing, || "a pod that waits has devices".to_owned());
    }
    require(outcome.pods.iter().all(|pod| pod.node() == Some(&pair.name)), || "it is on another node".to_owned())?;
    record::extended_resources(pair, &outcome.pods[0], &outcome.claims[pair.claims.len()..])?;
    let mut all = Vec::new();
    for claim in &outcome.claims {
        let grants: Vec<_> = results(claim).iter().map(|it| grant(pair, claim, it)).collect::<Result<_, _>>()?;
        matching::requests(pair, claim, &grants)?;
        matching::constraints(claim, &grants)?;
        record::reservation(claim, &outcome.pods)?;
        record::node_selector(pair, claim, &grants)?;
        record::configuration(claim, &grants, is_old)?;
        grants.iter().try_for_each(|grant| record::copies(grant, is_old))?;
        all.extend(grants);
    }
    amounts::check(pair, &all)
}

fn grant<'a>(pair: &'a Pair, claim: &'a Value, result: &'a Value) -> Result<Grant<'a>, String> {
    let named = |list: &'a [Value], name: &str| list.iter().find(|element| element["name"] == name);
    let find = || {
        let (requests, name) = (elements(&claim["spec"]["devices"]["requests"]), text(&result["request"]));
        let ask = match name.split_once('/') {
            Some((parent, name)) => named(elements(&named(requests, parent)?["firstAvailable"]), name)?,
            None => named(requests, name)?.get("exactly")?,
        };
        let pool = pair.pools.iter().find(|pool| result["pool"] == pool.name && !pool.is_incomplete)?;
        let device = named(&pool.devices, text(&result["device"])).filter(|_| result["driver"] == DRIVER)?;
        Some(Grant { result, ask, pool, device })
    };
    find().ok_or_else(|| format!("{result} names no request, or no usable device"))
}
