//! What claims ask for.

use fastrand::Rng;
use serde_json::{Value, json};
use tutti_testbed::manifests::devices::DRIVER;
use tutti_testbed::manifests::merge;
use tutti_testbed::{elements, text};

use super::{Feature, hardware};
use crate::devices::classes::{ANY, CONFIGURED, FAST, config};
use crate::devices::pair::{Pair, asks_of, pick, push};
use crate::devices::selectors::{ABSORBED, FAILING, Selector, expression};

const CONSTRAINED: &[&str] = &["numa", "model", "fast", "firmware", "link", "mixed", "resource.kubernetes.io/pcieRoot"];

fn request(name: &str, count: usize) -> Value {
    json!({"name": name, "exactly": {"deviceClassName": ANY, "count": count}})
}

/// Some ask for one device too many, so that features which refuse nothing are also seen waiting.
pub fn first_claim(pair: &mut Pair, dice: &mut Rng) {
    let devices = pair.pools[0].devices.len();
    let requests = match dice.u8(..10) {
        0 => json!([request("a", devices), request("b", 1)]),
        1..=3 => json!([request("a", dice.usize(1..=2)), request("b", 1)]),
        _ => json!([request("a", dice.usize(1..=2))]),
    };
    pair.claims.push(json!({"requests": requests}));
}

/// One for fast devices may need what the first claim would take by itself.
pub fn second_claim(pair: &mut Pair, dice: &mut Rng) {
    let mut request = request("a", dice.usize(1..=2));
    request["exactly"]["deviceClassName"] = pick(dice, &[ANY, FAST]).into();
    pair.claims.push(json!({"requests": [request]}));
}

/// Only in the first claim: the alternative that a later one gets depends on the devices of the first.
pub fn first_available(pair: &mut Pair, dice: &mut Rng) {
    let requests = pair.claims[0]["requests"].as_array_mut().unwrap();
    let chosen = dice.usize(..requests.len());
    let alternative = |(name, most): (&str, usize)| json!({"name": name, "deviceClassName": pick(dice, &[ANY, FAST]), "count": dice.usize(most / 2..=most)});
    let alternatives = [("x", 6), ("y", 4), ("z", 2)].map(alternative);
    requests[chosen] = json!({"name": requests[chosen]["name"], "firstAvailable": alternatives});
}

/// A request, or one of its alternatives.
fn reference(claim: &Value, dice: &mut Rng) -> String {
    let request = pick(dice, elements(&claim["requests"]));
    let name = text(&request["name"]);
    if request["firstAvailable"].is_array() && dice.bool() {
        return format!("{name}/{}", pick(dice, &["x", "y", "z"]));
    }
    name.to_owned()
}

fn constrain(pair: &mut Pair, dice: &mut Rng, kind: &str, names: &[&str]) {
    let claim = &mut pair.claims[0];
    if elements(&claim["requests"]).len() == 1 {
        push(&mut claim["requests"], request("b", 1));
    }
    let name = pick(dice, names);
    let name = if name.contains('/') { name.to_owned() } else { format!("{DRIVER}/{name}") };
    let requests = match dice.u8(..4) {
        0 => json!([reference(claim, dice)]),
        1 => json!(["a", "b"]),
        _ => Value::Null,
    };
    push(&mut claim["constraints"], json!({kind: name, "requests": requests}));
}

pub fn match_attribute(pair: &mut Pair, dice: &mut Rng) {
    constrain(pair, dice, "matchAttribute", CONSTRAINED);
}

pub fn distinct_attribute(pair: &mut Pair, dice: &mut Rng) {
    if !pair.is_old() {
        return constrain(pair, dice, "distinctAttribute", CONSTRAINED);
    }
    // 1.34 takes equal values for distinct. There all differ, and some are missing.
    for (serial, device) in pair.devices().enumerate().filter(|_| dice.u8(..3) > 0) {
        device["attributes"]["serial"] = json!({"int": serial});
    }
    constrain(pair, dice, "distinctAttribute", &["serial"]);
}

pub fn all(pair: &mut Pair, dice: &mut Rng) {
    // A broken constraint or an incomplete pool is an error for `All`, after which kube-scheduler tries nothing else.
    if pair.claims[0]["constraints"].is_array() || pair.has(Feature::IncompletePool) {
        pair.claims[0]["requests"][0] = request("a", 1);
        return ask_for_all(&mut pair.claims[0]["requests"][0]["exactly"], dice);
    }
    let is_old = pair.is_old();
    let mut asks: Vec<_> = pair.asks().collect();
    let mut chosen = dice.usize(..asks.len());
    // After one device of a later alternative that takes all, 1.34 goes on with the first alternative.
    while is_old && matches!(text(&asks[chosen]["name"]), "y" | "z") {
        chosen -= 1;
    }
    ask_for_all(asks[chosen], dice);
}

fn ask_for_all(ask: &mut Value, dice: &mut Rng) {
    merge(ask, &json!({"allocationMode": "All", "count": null, "deviceClassName": pick(dice, &[ANY, FAST])}));
}

fn add_selector(ask: &mut Value, selector: Selector) {
    push(&mut ask["selectors"], json!({"cel": {"expression": expression(selector)}}));
}

pub fn select(pair: &mut Pair, dice: &mut Rng, selectors: &[Selector]) {
    for (index, ask) in pair.asks().enumerate() {
        if index == 0 || dice.bool() {
            add_selector(ask, pick(dice, selectors));
        }
    }
}

/// An error in the first alternative is not a mere mismatch: the second is never tried.
pub fn selector_error(pair: &mut Pair, dice: &mut Rng) {
    pair.devices().for_each(|device| device["attributes"]["slot"] = json!({"int": 1}));
    if dice.u8(..5) < 3 {
        return select(pair, dice, ABSORBED);
    }
    let alternative = |name| json!({"name": name, "deviceClassName": ANY});
    let mut request = json!({"name": "a", "firstAvailable": (["x", "y", "z"].map(alternative))});
    add_selector(&mut request["firstAvailable"][0], pick(dice, FAILING));
    pair.claims[0]["requests"][0] = request;
}

pub fn configuration(pair: &mut Pair, dice: &mut Rng) {
    for ask in pair.asks().filter(|ask| ask["deviceClassName"] == ANY) {
        ask["deviceClassName"] = pick(dice, &[ANY, CONFIGURED[0], CONFIGURED[1]]).into();
    }
    for claim in &mut pair.claims {
        for index in 0..dice.usize(1..=3) {
            let mut entry = config(&format!("own-{index}"));
            if dice.u8(..3) > 0 {
                entry["requests"] = json!([reference(claim, dice)]);
            }
            push(&mut claim["config"], entry);
        }
    }
}

/// Only the last claim, since kube-scheduler keeps its devices from the pod's later requests.
pub fn admin_access(pair: &mut Pair, dice: &mut Rng) {
    asks_of(pair.claims.last_mut().unwrap()).for_each(|ask| ask["adminAccess"] = true.into());
    if !pair.has(Feature::Taken) {
        hardware::taken(pair, dice);
    }
}
