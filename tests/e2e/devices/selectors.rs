//! CEL expressions, each with its meaning in Rust. `$a` and `$c` are the driver's attributes and capacities.

use serde_json::Value;
use tutti_testbed::manifests::devices::DRIVER;
use tutti_testbed::{text, thousandths};

pub type Selector = (&'static str, fn(&Value) -> bool);

pub const ATTRIBUTES: &[Selector] = &[
    ("$a.index >= 2", |d| int(d, "index") >= 2),
    ("$a.index % 2 == 1 && $a.numa != 1", |d| int(d, "index") % 2 == 1 && int(d, "numa") != 1),
    ("$a.fast", is_fast),
    ("!$a['fast']", |d| !is_fast(d)),
    ("$a.fast ? $a.index < 3 : $a.numa == 0", |d| if is_fast(d) { int(d, "index") < 3 } else { int(d, "numa") == 0 }),
    ("$a.model == 'h100'", |d| model(d) == "h100"),
    ("$a.model in ['a100', 'l4']", |d| model(d) != "h100"),
    ("$a.model.matches('^[ah][0-9]{3}$')", |d| model(d) != "l4"),
    ("$a.model.upperAscii().startsWith('A') || size($a.model) == 2", |d| model(d) != "h100"),
    ("['l', 'h'].exists(letter, $a.model.contains(letter))", |d| model(d) != "a100"),
    ("device.attributes['resource.kubernetes.io'].pcieRoot.split(':')[1] == '00'", |d| {
        d["attributes"]["resource.kubernetes.io/pcieRoot"]["string"] == "pci0000:00"
    }),
];

pub const QUANTITIES: &[Selector] = &[
    ("$c.memory.compareTo(quantity('40Gi')) >= 0", |d| memory(d) >= 40),
    ("$c.memory.isGreaterThan(quantity('80G'))", |d| memory(d) == 80),
    ("$c.memory.isLessThan(quantity('40Gi'))", |d| memory(d) < 40),
    ("$c.memory == quantity('40960Mi')", |d| memory(d) == 40),
    ("$c.memory.sub(quantity('16Gi')).isGreaterThan(quantity('0'))", |d| memory(d) > 16),
    ("$c.memory.add(1).asInteger() > 42949672960", |d| memory(d) >= 40),
    ("$c.memory.isInteger() && $c.memory.asApproximateFloat() < 5e10", |d| memory(d) <= 40),
];

pub const VERSIONS: &[Selector] = &[
    ("$a.firmware.isGreaterThan(semver('1.9.0'))", |d| firmware(d) != "1.2.3"),
    ("$a.firmware.isLessThan(semver('2.0.0'))", |d| firmware(d) != "2.0.0"),
    ("$a.firmware.compareTo(semver('2.0.0-rc.2')) > 0", |d| firmware(d).starts_with('2')),
    ("$a.firmware == semver('1.10.0')", |d| firmware(d) == "1.10.0"),
    ("$a.firmware.major() == 1 && $a.firmware.minor() + $a.firmware.patch() == 5", |d| firmware(d) == "1.2.3"),
    ("isSemver('1.2.3') && $a.firmware.compareTo(semver('v2.0', true)) == 0", |d| firmware(d) == "2.0.0"),
];

/// Only some devices have a `link`.
pub const GUARDS: &[Selector] = &[
    ("has($a.link)", |d| link(d).is_some()),
    ("!has($a.link) || $a.link == 'nvlink'", |d| link(d) != Some("pcie")),
    ("'link' in $a && $a.link != 'pcie'", |d| link(d) == Some("nvlink")),
    ("$a.?link.orValue('pcie') == 'pcie'", |d| link(d) != Some("nvlink")),
    ("!$a[?'link'].hasValue()", |d| link(d).is_none()),
    ("cel.bind(gpu, $a, gpu.fast && has(gpu.link))", |d| is_fast(d) && link(d).is_some()),
    ("!has(device.attributes['unknown.example.com'].link) && $a.fast", is_fast),
    ("!('power' in $c) && $a.index > 0", |d| int(d, "index") > 0),
];

/// These meet an error, and get past it. The last would fail on the devices of most other nodes.
pub const ABSORBED: &[Selector] = &[
    ("$a.absent == 1 || $a.index >= 0", |_| true),
    ("!($a.absent == 1 && $a.index < 0)", |_| true),
    ("$a.slot >= 0", |_| true),
];

/// These fail on every device.
pub const FAILING: &[Selector] = &[
    ("$a.absent == 1", |_| false),
    ("!($a.absent == 1)", |_| false),
    ("device.attributes['unknown.example.com'].model != 'l4'", |_| false),
    ("$c.power.isLessThan(quantity('1'))", |_| false),
    ("1 / ($a.index - $a.index) >= 0", |_| false),
    ("$a.model > 1", |_| false),
    ("quantity($a.model).isInteger()", |_| false),
];

pub fn expression((short, _): Selector) -> String {
    short
        .replace("$a", &format!("device.attributes['{DRIVER}']"))
        .replace("$c", &format!("device.capacity['{DRIVER}']"))
}

pub fn holds(wanted: &str, device: &Value) -> bool {
    let mut all = [ATTRIBUTES, QUANTITIES, VERSIONS, GUARDS, ABSORBED, FAILING].into_iter().flatten();
    all.find(|&&selector| expression(selector) == wanted).is_some_and(|(_, meaning)| meaning(device))
}

/// Null if the device lacks it. A name in the driver's domain may be published with or without it.
pub fn attribute<'a>(device: &'a Value, name: &str) -> &'a Value {
    let (all, bare) = (&device["attributes"], name.strip_prefix(&format!("{DRIVER}/")).unwrap_or(name));
    all.get(bare).unwrap_or(&all[format!("{DRIVER}/{bare}")])
}

pub fn is_fast(device: &Value) -> bool {
    attribute(device, "fast")["bool"] == true
}

fn int(device: &Value, name: &str) -> i64 {
    attribute(device, name)["int"].as_i64().unwrap()
}

fn model(device: &Value) -> &str {
    text(&attribute(device, "model")["string"])
}

fn firmware(device: &Value) -> &str {
    text(&attribute(device, "firmware")["version"])
}

fn link(device: &Value) -> Option<&str> {
    attribute(device, "link")["string"].as_str()
}

/// In Gi.
fn memory(device: &Value) -> i128 {
    thousandths(text(&device["capacity"]["memory"]["value"])) / thousandths("1Gi")
}
