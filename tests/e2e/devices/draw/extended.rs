//! Containers that ask for extended resources which a class backs.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::devices::classes::{ANY, FAST};
use crate::devices::pair::{Pair, pick};

const EXPLICIT: &str = "example.com/";
const IMPLICIT: &str = "deviceclass.resource.kubernetes.io/";

/// Other resources shift the numbers in the names of its requests.
fn container(name: &str, prefix: &str, classes: &[&str], dice: &mut Rng) -> Value {
    let mut amounts = pick(dice, &[json!({}), json!({"cpu": "1"}), json!({"cpu": "1", "memory": "1Gi"})]);
    for class in classes {
        amounts[format!("{prefix}{class}")] = pick(dice, &["1", "1", "2"]).into();
    }
    json!({"name": name, "image": "trainer", "resources": {"requests": amounts, "limits": amounts}})
}

fn containers(prefix: &str, dice: &mut Rng) -> Value {
    let first = pick(dice, &[&[ANY][..], &[FAST], &[ANY, FAST]]);
    let second = pick(dice, &[&[][..], &[ANY], &[FAST]]);
    json!({"containers": [container("main", prefix, first, dice), container("second", prefix, second, dice)]})
}

pub fn explicit(pair: &mut Pair, dice: &mut Rng) {
    pair.pod_spec = Some(containers(EXPLICIT, dice));
}

pub fn implicit(pair: &mut Pair, dice: &mut Rng) {
    pair.pod_spec = Some(containers(IMPLICIT, dice));
}

pub fn init_containers(pair: &mut Pair, dice: &mut Rng) {
    let mut sidecar = container("sidecar", EXPLICIT, pick(dice, &[&[][..], &[ANY]]), dice);
    sidecar["restartPolicy"] = "Always".into();
    // In 1.34 an init container reuses no devices, so there it asks for what no other container does.
    let plain: &[_] =
        if pair.is_old() { &[("fetch", FAST)] } else { &[("fetch", ANY), ("check", ANY), ("warm", FAST)] };
    let mut inits = vec![sidecar];
    for (name, class) in &plain[..dice.usize(1..=plain.len())] {
        inits.push(container(name, EXPLICIT, &[class], dice));
    }
    dice.shuffle(&mut inits);
    pair.pod_spec = Some(json!({"initContainers": inits, "containers": [container("main", EXPLICIT, &[ANY], dice)]}));
}

/// Devices are no help where the plugin has too few. On 1.37, one that has none leaves the name to DRA.
pub fn device_plugin(pair: &mut Pair, dice: &mut Rng) {
    // kube-scheduler never binds a pod that has claims if a plugin serves all its extended resources.
    let second = match (pair.claims.is_empty(), pair.is_old()) {
        (false, _) => &[FAST],
        (true, false) => pick(dice, &[&[][..], &[ANY], &[FAST]]),
        // 1.34 can't mix a plugin and DRA in one pod.
        (true, true) => pick(dice, &[&[][..], &[ANY]]),
    };
    let containers = [container("main", EXPLICIT, &[ANY], dice), container("second", EXPLICIT, second, dice)];
    pair.pod_spec = Some(json!({"containers": containers}));
    let served = dice.u8(u8::from(pair.is_old())..=3);
    pair.plugin = Some(json!({format!("{EXPLICIT}{ANY}"): served.to_string()}));
}
