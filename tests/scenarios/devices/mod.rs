//! Devices that are given out through Dynamic Resource Allocation.

mod binding;
mod choice;
mod exactness;
mod making_room;
mod quota;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::*;

pub use self::choice::{partitioned, shareable};
use crate::api_server::claims::{claims_of, results};
use crate::api_server::text;
use crate::world::World;

pub const CLASS: &str = "gpu.example.com";

/// A node that has these devices, and no device plugin.
pub fn node_with(name: &str, devices: impl IntoIterator<Item = Value>) -> Objects {
    node(name).gpus(0).and(slice(name, 0).spec(json!({"devices": Value::from_iter(devices)})))
}

/// `gpu-0`, `gpu-1` and so on, of these models.
pub fn gpu_node(name: &str, models: &[&str]) -> Objects {
    let gpu = |(index, model)| json!({"name": format!("gpu-{index}"), "attributes": {"model": {"string": model}}});
    node_with(name, models.iter().enumerate().map(gpu))
}

/// `node-0` and so on, with 8 H100s each, the class, and the templates `gpus-1` to `gpus-8`.
fn uniform(count: usize) -> Objects {
    let nodes = (0..count).map(|index| gpu_node(&format!("node-{index}"), &["h100"; 8]));
    nodes
        .chain((1..=8).map(|count| template(&format!("gpus-{count}"), any(count))))
        .chain([device_class(CLASS)])
        .collect()
}

pub fn any(count: u32) -> Value {
    json!({"deviceClassName": CLASS, "count": count})
}

pub fn selecting(expression: &str, count: u32) -> Value {
    json!({"deviceClassName": CLASS, "count": count, "selectors": [{"cel": {"expression": expression}}]})
}

pub fn of_model(model: &str, count: u32) -> Value {
    selecting(&format!("device.attributes['{DRIVER}'].model == '{model}'"), count)
}

pub fn template_of(name: &str, devices: Value) -> Objects {
    object(VERSION, "ResourceClaimTemplate", name).spec(json!({"spec": {"devices": devices}}))
}

pub fn template(name: &str, exactly: Value) -> Objects {
    template_of(name, json!({"requests": [{"name": REQUEST, "exactly": exactly}]}))
}

/// The class is charged as the queues' GPUs.
pub fn mapped() -> Value {
    json!({"resources": {"deviceClassMappings": [{"name": GPU, "deviceClassNames": [CLASS]}]}})
}

impl World {
    fn claim_of(&self, pod: &str) -> &Value {
        self.object(Kind::ResourceClaim, claims_of(self.object(Kind::Pod, pod)).next().expect("a claim"))
    }

    /// Each as `pool/device`, sorted.
    fn devices_of(&self, gang: &str) -> Vec<String> {
        let pods = self.bound_pods(gang);
        let all = pods.iter().flat_map(|pod| results(self.claim_of(pod)));
        let mut all: Vec<_> = all.map(|one| format!("{}/{}", text(&one["pool"]), text(&one["device"]))).collect();
        all.sort();
        all
    }

    fn allocated_devices(&self) -> usize {
        self.api.all(Kind::ResourceClaim).map(|claim| results(claim).len()).sum()
    }
}
