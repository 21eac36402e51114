//! What two schedulers that both bind a pair must have written alike. Which devices they take is their own choice.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use serde_json::{Value, json};
use tutti_testbed::{elements, text, thousandths};

use super::hearing::Outcome;
use super::pair::Pair;
use super::rules::{Check, covers, require, results};

fn alike<'a, T, V: Debug + PartialEq>(what: &str, both: [&'a T; 2], view: impl Fn(&'a T) -> V) -> Check {
    let [expected, found] = both.map(view);
    require(expected == found, || format!("{what}: kube-scheduler has {expected:?}, and Tutti {found:?}"))
}

fn sorted(list: &Value) -> Vec<String> {
    let mut list: Vec<_> = elements(list).iter().map(Value::to_string).collect();
    list.sort();
    list
}

/// kube-scheduler's outcome comes first.
pub fn check(pair: &Pair, both: [&Outcome; 2]) -> Check {
    alike("claims", both, |outcome| outcome.claims.len())?;
    alike("requestMappings", both, |it| {
        sorted(&it.pods[0].0["status"]["extendedResourceClaimStatus"]["requestMappings"])
    })?;
    both[0].claims.iter().zip(&both[1].claims).try_for_each(|claims| check_claim(pair, claims.into()))
}

fn check_claim(pair: &Pair, both: [&Value; 2]) -> Check {
    alike("requests", both, |claim| sorted(&claim["spec"]["devices"]["requests"]))?;
    alike("finalizers", both, |claim| &claim["metadata"]["finalizers"])?;
    alike("consumers", both, |claim| {
        elements(&claim["status"]["reservedFor"]).iter().map(|it| text(&it["name"])).collect::<BTreeSet<_>>()
    })?;
    alike("the first request's alternative", both, |claim| {
        counts(claim).into_keys().find(|request| request.starts_with("a/"))
    })?;
    // A later request's alternative depends on the devices that earlier ones took.
    if counts(both[0]).keys().eq(counts(both[1]).keys()) {
        alike("counts", both, counts)?;
        alike("config", both, |claim| configuration(claim, pair.is_old()))?;
    }
    let [expected, found] = both.map(by_device);
    if expected.keys().eq(found.keys()) {
        alike("nodeSelector", both, |claim| {
            let term = &claim["status"]["allocation"]["nodeSelector"]["nodeSelectorTerms"][0];
            [sorted(&term["matchFields"]), sorted(&term["matchExpressions"])]
        })?;
    }
    let mut shared = expected.iter().filter_map(|(key, expected)| Some([*expected, *found.get(key)?]));
    shared.try_for_each(|both| alike("a result", both, |result| comparable(result, pair.is_old())))
}

fn counts(claim: &Value) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    results(claim).iter().for_each(|result| *counts.entry(text(&result["request"])).or_default() += 1);
    counts
}

fn by_device(claim: &Value) -> BTreeMap<[&str; 3], &Value> {
    results(claim).iter().map(|result| (["request", "pool", "device"].map(|it| text(&result[it])), result)).collect()
}

/// Each entry with the requests that it is for, since a driver reads "none listed" and "all listed" alike.
fn configuration(claim: &Value, is_old: bool) -> Vec<String> {
    let mut entries = Vec::new();
    for entry in elements(&claim["status"]["allocation"]["devices"]["config"]) {
        // 1.34 repeats a class's entries for each of its requests, and doesn't say which they are for.
        let is_vague = is_old && entry["source"] == "FromClass";
        let requests: Vec<_> =
            counts(claim).into_keys().filter(|request| !is_vague && covers(entry, request)).collect();
        let entry = json!([entry["source"], entry["opaque"], requests]).to_string();
        if !(is_vague && entries.contains(&entry)) {
            entries.push(entry);
        }
    }
    entries
}

fn comparable(result: &Value, is_old: bool) -> Value {
    let mut result = result.clone();
    result["shareID"] = result["shareID"].is_string().into();
    result["adminAccess"] = (result["adminAccess"] == true).into();
    for (_, quantity) in result["consumedCapacity"].as_object_mut().into_iter().flatten() {
        *quantity = thousandths(text(quantity)).to_string().into();
    }
    // 1.34 doesn't copy them. The rules see to it that Tutti does.
    if is_old {
        result["tolerations"] = Value::Null;
    }
    result
}
