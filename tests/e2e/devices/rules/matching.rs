//! Whether the devices are those that were asked for.

use serde_json::Value;
use tutti_testbed::manifests::devices::DRIVER;
use tutti_testbed::{elements, text};

use super::{Check, Grant, covers, require};
use crate::devices::classes::FAST;
use crate::devices::pair::{PAIR, Pair, Pool};
use crate::devices::selectors::{attribute, holds, is_fast};

pub fn requests(pair: &Pair, claim: &Value, grants: &[Grant]) -> Check {
    for request in elements(&claim["spec"]["devices"]["requests"]) {
        let name = text(&request["name"]);
        let own: Vec<_> = grants.iter().filter(|grant| grant.request().split('/').next() == Some(name)).collect();
        let first = own.first().ok_or_else(|| format!("{name} has no device"))?;
        require(own.iter().all(|grant| grant.request() == first.request()), || format!("{name} mixes alternatives"))?;
        let matches = |pool: &Pool| pool.devices.iter().filter(|it| is_match(pair, pool, it, first.ask)).count();
        let wanted = match first.ask["count"].as_u64() {
            Some(count) => count as usize,
            None => pair.pools.iter().map(matches).sum(),
        };
        require(own.len() == wanted, || format!("{name} has {} devices, not {wanted}", own.len()))?;
    }
    for (index, grant @ Grant { result, ask, pool, device }) in grants.iter().enumerate() {
        require(is_match(pair, pool, device, ask), || format!("{result} doesn't match, or is out of reach"))?;
        require(taints(pair, grant).all(|taint| is_tolerated(taint, ask)), || format!("{result} is tainted"))?;
        let repeats = |other: &Grant| other.is_on(result) && (!grant.is_share() || other.request() == grant.request());
        require(!grants[..index].iter().any(repeats), || format!("{result} repeats a device"))?;
    }
    Ok(())
}

pub fn constraints(claim: &Value, grants: &[Grant]) -> Check {
    for constraint in elements(&claim["spec"]["devices"]["constraints"]) {
        let must_match = constraint["matchAttribute"].is_string();
        let name = text(&constraint[if must_match { "matchAttribute" } else { "distinctAttribute" }]);
        let covered = grants.iter().filter(|grant| covers(constraint, grant.request()));
        let values: Vec<_> = covered.map(|grant| attribute(grant.device, name)).collect();
        let keeps = |(index, value): (usize, &&Value)| {
            !value.is_null() && values[..index].iter().all(|other| (other == value) == must_match)
        };
        require(values.iter().enumerate().all(keeps), || format!("{values:?} break {constraint}"))?;
    }
    Ok(())
}

pub fn reach<'a>(pool: &'a Pool, device: &'a Value) -> &'a Value {
    if pool.reach["perDeviceNodeSelection"] == true { device } else { &pool.reach }
}

fn is_match(pair: &Pair, pool: &Pool, device: &Value, ask: &Value) -> bool {
    reaches(pair, reach(pool, device))
        && (ask["deviceClassName"] != FAST || is_fast(device))
        && elements(&ask["selectors"]).iter().all(|selector| holds(text(&selector["cel"]["expression"]), device))
}

fn reaches(pair: &Pair, reach: &Value) -> bool {
    if let Some(node) = reach["nodeName"].as_str() {
        return node == pair.name;
    }
    elements(&reach["nodeSelector"]["nodeSelectorTerms"][0]["matchExpressions"]).iter().all(|requirement| {
        let label = if requirement["key"] == PAIR { &pair.name } else { "east" };
        (requirement["values"][0] == label) == (requirement["operator"] == "In")
    })
}

fn taints<'a>(pair: &'a Pair, grant: &'a Grant) -> impl Iterator<Item = &'a Value> {
    let selects = |spec: &&Value| {
        let id = [("driver", DRIVER), ("pool", &grant.pool.name), ("device", text(&grant.device["name"]))];
        id.iter().all(|(field, name)| spec["deviceSelector"].get(field).is_none_or(|wanted| wanted == name))
    };
    let rules = pair.others.iter().filter(|object| object["kind"] == "DeviceTaintRule").map(|rule| &rule["spec"]);
    rules.filter(selects).map(|spec| &spec["taint"]).chain(elements(&grant.device["taints"]))
}

fn is_tolerated(taint: &Value, ask: &Value) -> bool {
    let tolerates = |toleration: &Value| {
        ["key", "effect"].iter().all(|field| toleration[field].is_null() || toleration[field] == taint[field])
            && (toleration["operator"] == "Exists" || toleration["value"] == taint["value"])
    };
    taint["effect"] == "None" || elements(&ask["tolerations"]).iter().any(tolerates)
}
