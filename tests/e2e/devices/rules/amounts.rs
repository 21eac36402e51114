//! Whether any device, capacity or counter is given out beyond what there is.

use serde_json::Value;
use tutti_testbed::{elements, text, thousandths};

use super::{Check, Grant, require};
use crate::devices::pair::Pair;

fn amount(quantity: &Value) -> Option<i128> {
    quantity.as_str().map(thousandths)
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// `grants` are those of all the pod's claims.
pub fn check(pair: &Pair, grants: &[Grant]) -> Check {
    let results = grants.iter().map(|grant| grant.result).chain(&pair.taken);
    let in_use: Vec<_> = results.filter(|result| result["adminAccess"] != true).collect();
    for grant in grants.iter().filter(|grant| grant.ask["adminAccess"] != true) {
        let users: Vec<_> = in_use.iter().copied().filter(|result| grant.is_on(result)).collect();
        if grant.is_share() { share(grant, &users)? } else { whole(grant, &users)? }
    }
    for pool in &pair.pools {
        let is_used =
            |device: &&Value| in_use.iter().any(|it| it["pool"] == pool.name && it["device"] == device["name"]);
        let draws = pool.devices.iter().filter(is_used).flat_map(|device| elements(&device["consumesCounters"]));
        for set in &pool.counter_sets {
            for (name, counter) in entries(&set["counters"]) {
                let from_set = draws.clone().filter(|draw| draw["counterSet"] == set["name"]);
                let drawn: i128 = from_set.filter_map(|draw| amount(&draw["counters"][name]["value"])).sum();
                require(Some(drawn) <= amount(&counter["value"]), || format!("{name} of {set} is overdrawn"))?;
            }
        }
    }
    Ok(())
}

fn whole(Grant { result, ask, device, .. }: &Grant, users: &[&Value]) -> Check {
    require(users.len() == 1, || format!("{result} is given twice"))?;
    let has = |(name, asked): (&String, &Value)| amount(asked) <= amount(&device["capacity"][name]["value"]);
    require(entries(&ask["capacity"]["requests"]).all(has), || format!("{result} is too small"))?;
    require(result["shareID"].is_null() && result["consumedCapacity"].is_null(), || format!("{result} is no share"))
}

fn share(Grant { result, ask, device, .. }: &Grant, users: &[&Value]) -> Check {
    let with_its_id = users.iter().filter(|user| user["shareID"] == result["shareID"]).count();
    require(!text(&result["shareID"]).is_empty() && with_its_id == 1, || format!("{result} needs its own shareID"))?;
    for (name, capacity) in entries(&device["capacity"]) {
        let due = due(capacity, amount(&ask["capacity"]["requests"][name]));
        let is_right = due.is_some() && due == amount(&result["consumedCapacity"][name]);
        require(is_right, || format!("{result} should consume {due:?} thousandths of {name}"))?;
        let consumed: i128 = users.iter().filter_map(|user| amount(&user["consumedCapacity"][name])).sum();
        require(Some(consumed) <= amount(&capacity["value"]), || format!("{result} overdraws {name}"))?;
    }
    Ok(())
}

/// What a share consumes, if the policy allows it.
fn due(capacity: &Value, asked: Option<i128>) -> Option<i128> {
    let policy = &capacity["requestPolicy"];
    let Some(asked) = asked else { return amount(&policy["default"]).or(amount(&capacity["value"])) };
    if let Some(values) = policy["validValues"].as_array() {
        return values.iter().filter_map(amount).find(|&value| value >= asked);
    }
    let [min, step, max] = ["min", "step", "max"].map(|field| amount(&policy["validRange"][field]));
    let (min, step) = (min.unwrap_or(0), step.unwrap_or(1));
    Some(min + ((asked - min).max(0) + step - 1) / step * step).filter(|&due| max.is_none_or(|max| due <= max))
}
