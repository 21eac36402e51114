//! What devices are like, and who has them already.

use fastrand::Rng;
use serde_json::{Value, json};
use tutti_testbed::manifests::devices::{DRIVER, VERSION};
use tutti_testbed::manifests::{merge, object};

use super::Feature;
use crate::devices::pair::{Pair, pick, push};

pub fn device(index: usize, dice: &mut Rng) -> Value {
    let numa = pick(dice, &["numa".to_owned(), format!("{DRIVER}/numa")]);
    let mut attributes = json!({
        "index": {"int": index},
        numa: {"int": dice.u8(..2)},
        "fast": {"bool": dice.u8(..5) < 3},
        "model": {"string": pick(dice, &["a100", "h100", "l4"])},
        "firmware": {"version": pick(dice, &["1.2.3", "1.10.0", "2.0.0-rc.10", "2.0.0"])},
        "mixed": pick(dice, &[json!({"int": 1}), json!({"string": "1"})]),
        "resource.kubernetes.io/pcieRoot": {"string": pick(dice, &["pci0000:00", "pci0000:80"])},
    });
    if dice.u8(..3) > 0 {
        attributes["link"] = json!({"string": pick(dice, &["nvlink", "pcie"])});
    }
    let capacity = json!({"memory": {"value": pick(dice, &["16Gi", "40Gi", "80Gi"])}, "cores": {"value": "4"}});
    json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": capacity})
}

fn taint(is_old: bool, dice: &mut Rng) -> Value {
    let effects = &["NoSchedule", "NoExecute", "NoSchedule", "NoExecute", "None"][..5 - usize::from(is_old)];
    json!({"key": pick(dice, &["heat", "ecc"]), "value": pick(dice, &["low", "high"]), "effect": pick(dice, effects)})
}

fn tolerate(pair: &mut Pair, dice: &mut Rng) {
    let tolerations = [
        json!({"operator": "Exists"}),
        json!({"operator": "Exists", "effect": "NoSchedule"}),
        json!({"key": "heat", "operator": "Exists"}),
        json!({"key": "heat", "operator": "Equal", "value": "low"}),
        json!({"key": "ecc", "operator": "Equal", "value": "high"}),
        json!({"key": "ecc", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 600}),
    ];
    for ask in pair.asks() {
        for _ in 0..dice.usize(..=2) {
            push(&mut ask["tolerations"], pick(dice, &tolerations));
        }
    }
}

pub fn taints(pair: &mut Pair, dice: &mut Rng) {
    let is_old = pair.is_old();
    for device in pair.devices() {
        for _ in 0..pick(dice, &[0, 1, 1, 1, 2]) {
            push(&mut device["taints"], taint(is_old, dice));
        }
    }
    tolerate(pair, dice);
}

pub fn taint_rule(pair: &mut Pair, dice: &mut Rng) {
    let narrower =
        [json!({}), json!({"driver": DRIVER}), json!({"driver": "nic.example.com"}), json!({"device": "gpu-0"})];
    let mut selector = pick(dice, &narrower);
    selector["pool"] = pair.pools[0].name.as_str().into();
    let spec = json!({"deviceSelector": selector, "taint": taint(false, dice)});
    pair.others.push(object(VERSION, "DeviceTaintRule", &pair.name).spec(spec).first().clone());
    tolerate(pair, dice);
}

/// Each device fits its counters by itself.
pub fn partitions(pair: &mut Pair, dice: &mut Rng) {
    let counters = |memory: u8, engines: u8| json!({"memory": {"value": format!("{memory}Gi")}, "engines": {"value": engines.to_string()}});
    let (pool, sets) = (&mut pair.pools[0], &["card-0", "card-1"][..pick(dice, &[1, 1, 2])]);
    pool.counter_sets = sets.iter().map(|name| json!({"name": name, "counters": counters(40, 4)})).collect();
    for device in &mut pool.devices {
        let drawn = counters(pick(dice, &[10, 20, 20, 40]), dice.u8(1..=3));
        device["consumesCounters"] = json!([{"counterSet": pick(dice, sets), "counters": drawn}]);
    }
}

/// So few devices that requests must share them.
pub fn capacity(pair: &mut Pair, dice: &mut Rng) {
    let policies = [
        Value::Null,
        json!({"default": "4Gi", "validValues": ["4Gi", "8Gi", "16Gi"]}),
        json!({"default": "6Gi", "validRange": {"min": "2Gi", "step": "4Gi", "max": "14Gi"}}),
        json!({"default": "8Gi", "validRange": {"min": "4Gi"}}),
    ];
    let one_core = json!({"default": "1", "validRange": {"min": "1"}});
    pair.pools[0].devices.truncate(dice.usize(1..=3));
    for device in pair.devices() {
        if dice.u8(..6) > 0 {
            let cores = if dice.u8(..5) == 0 { &Value::Null } else { &one_core };
            let capacity =
                json!({"memory": {"requestPolicy": pick(dice, &policies)}, "cores": {"requestPolicy": cores}});
            merge(device, &json!({"allowMultipleAllocations": true, "capacity": capacity}));
        }
    }
    let is_old = pair.is_old();
    for ask in pair.asks() {
        if dice.u8(..5) > 0 {
            ask["capacity"]["requests"]["memory"] = pick(dice, &["1Gi", "3Gi", "5000Mi", "8Gi", "15Gi", "20Gi"]).into();
        }
        if dice.u8(..4) == 0 {
            ask["capacity"]["requests"]["cores"] = pick(dice, &["2", "3", "5"]).into();
        }
        // 1.34 may give one request the same device twice.
        if is_old {
            ask["count"] = 1.into();
        }
    }
}

/// A driver that fails has conditions on all devices, so that no choice avoids it.
pub fn binding_conditions(pair: &mut Pair, dice: &mut Rng) {
    let fails = dice.u8(..4) == 0 && !pair.has(Feature::SharedClaim) && !pair.has(Feature::DevicePlugin);
    pair.driver_fails = fails;
    let conditions = json!({"bindingConditions": ["Attached", "Powered"], "bindingFailureConditions": ["Broken"]});
    for device in pair.devices() {
        if fails || dice.u8(..6) > 0 {
            merge(device, &conditions);
            device["bindsToNode"] = dice.bool().into();
        }
    }
}

pub fn taken(pair: &mut Pair, dice: &mut Rng) {
    let pool = &pair.pools[0];
    let mut devices = pool.devices.clone();
    dice.shuffle(&mut devices);
    // More might overdraw a counter.
    devices.truncate(if pair.has(Feature::Partitions) { 1 } else { dice.usize(1..=devices.len()) });
    for (index, device) in devices.iter().enumerate() {
        let request = format!("other-{index}");
        let mut result = json!({"request": request, "driver": DRIVER, "pool": pool.name, "device": device["name"]});
        if device["allowMultipleAllocations"] == true {
            result["shareID"] = format!("00000000-0000-4000-8000-{index:012}").into();
            result["consumedCapacity"] =
                json!({"memory": pick(dice, &["8Gi", "12Gi"]), "cores": pick(dice, &["1", "3"])});
        } else if dice.u8(..5) == 0 {
            result["adminAccess"] = true.into();
        }
        pair.taken.push(result);
    }
}
