//! How devices are published.

use fastrand::Rng;
use serde_json::{Value, json};
use tutti_testbed::manifests::merge;

use super::hardware::device;
use crate::devices::pair::{PAIR, Pair, Pool, pick};

/// The devices are divided, and their names repeat. Another driver's pool has the same names again.
pub fn several(pair: &mut Pair, dice: &mut Rng) {
    let pool = &pair.pools[0];
    let foreign = pool.slice("nic", 2, 1).spec(json!({"driver": "nic.example.com", "devices": pool.devices}));
    pair.others.push(foreign.first().clone());
    divide(pair, dice, "second");
}

pub fn incomplete(pair: &mut Pair, dice: &mut Rng) {
    divide(pair, dice, "incomplete").is_incomplete = true;
}

fn divide<'a>(pair: &'a mut Pair, dice: &mut Rng, suffix: &str) -> &'a mut Pool {
    let first = &mut pair.pools[0];
    let moved = first.devices.split_off(dice.usize(1..first.devices.len().max(2)));
    let devices = (0..moved.len().max(1)).map(|index| device(index, dice)).collect();
    let pool = Pool { name: format!("{}-{suffix}", pair.name), devices, ..first.clone() };
    pair.pools.push(pool);
    pair.pools.last_mut().unwrap()
}

pub fn node_selector(pair: &mut Pair, dice: &mut Rng) {
    for pool in &mut pair.pools {
        pool.reach = json!({"nodeSelector": selector(&pair.name, dice)});
    }
}

pub fn per_device(pair: &mut Pair, dice: &mut Rng) {
    let pool = &mut pair.pools[0];
    // 1.34 takes a pool for incomplete if one of its slices has nothing for the node.
    (pool.reach, pool.is_split) = (json!({"perDeviceNodeSelection": true}), false);
    for device in &mut pool.devices {
        let reach = match dice.u8(..5) {
            0 => json!({"nodeName": "elsewhere"}),
            1 => json!({"nodeName": pair.name}),
            _ => json!({"nodeSelector": selector(&pair.name, dice)}),
        };
        merge(device, &reach);
    }
}

/// It selects the pair's node, or none.
fn selector(pair: &str, dice: &mut Rng) -> Value {
    let own = json!({"key": PAIR, "operator": "In", "values": [pair]});
    let zone = |operator, zone| json!({"key": "zone", "operator": operator, "values": [zone]});
    let choices = [json!([own]), json!([own, zone("In", "east")]), json!([zone("NotIn", "west"), own])];
    let expressions = if dice.u8(..4) == 0 { json!([own, zone("In", "west")]) } else { pick(dice, &choices) };
    json!({"nodeSelectorTerms": [{"matchExpressions": expressions}]})
}

/// The older generation has devices that the newer one has lost.
pub fn stale(pair: &mut Pair, dice: &mut Rng) {
    let pool = &mut pair.pools[0];
    let mut devices = pool.devices.clone();
    devices.iter_mut().for_each(|device| device["consumesCounters"] = Value::Null);
    pool.devices.truncate(dice.usize(1..=3));
    // Were the node reached only by a lost device, 1.34 would not see the newer generation.
    if pool.reach["perDeviceNodeSelection"] == true {
        merge(&mut pool.devices[0], &json!({"nodeName": pair.name, "nodeSelector": null}));
    }
    pair.others.push(pool.slice("stale", 1, 1).spec(json!({"devices": devices})).first().clone());
}
