//! The device classes, which all pairs share.

use serde_json::{Value, json};
use tutti_testbed::manifests::Objects;
use tutti_testbed::manifests::devices::{DRIVER, device_class};

/// The class of all devices, and that of the fast ones. Each also backs `example.com/CLASS`.
pub const ANY: &str = "any";
pub const FAST: &str = "fast";
/// Classes of all devices, with one and with two entries of configuration.
pub const CONFIGURED: [&str; 2] = ["tuned", "twice-tuned"];

pub fn classes() -> Objects {
    let attributes = format!("device.attributes['{DRIVER}']");
    // A slice's padding has no attributes.
    let all = [format!("device.driver == '{DRIVER}'"), format!("has({attributes}.index)")];
    let fast = [&all[..], &[format!("{attributes}.fast")]].concat();
    let backing =
        |name, selectors| class(name, selectors).spec(json!({"extendedResourceName": format!("example.com/{name}")}));
    let tuned = class(CONFIGURED[0], &all).spec(json!({"config": [config("clock")]}));
    let twice_tuned = class(CONFIGURED[1], &all).spec(json!({"config": [config("power"), config("fan")]}));
    backing(ANY, &all[..]).and(backing(FAST, &fast)).and(tuned).and(twice_tuned)
}

fn class(name: &str, expressions: &[String]) -> Objects {
    let selectors: Vec<_> = expressions.iter().map(|expression| json!({"cel": {"expression": expression}})).collect();
    device_class(name).spec(json!({"selectors": selectors}))
}

pub fn config(setting: &str) -> Value {
    json!({"opaque": {"driver": DRIVER, "parameters": {"setting": setting}}})
}
