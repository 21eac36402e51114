//! Dynamic Resource Allocation. One driver has all devices, and a node's pool and slice have the node's name.

use serde_json::{Value, json};

use super::{GPU, Objects, object};

pub const VERSION: &str = "resource.k8s.io/v1";
pub const DRIVER: &str = "gpu.example.com";
/// What a template calls its request, and a pod its claim.
pub const REQUEST: &str = "gpu";

/// A class of all the driver's devices.
pub fn device_class(name: &str) -> Objects {
    let selector = json!({"cel": {"expression": format!("device.driver == '{DRIVER}'")}});
    object(VERSION, "DeviceClass", name).with(json!({"spec": {"selectors": [selector]}}))
}

/// A whole pool: `gpu-0`, `gpu-1` and so on, with the attribute `index` and 80Gi of `memory`.
pub fn slice(node: &str, count: usize) -> Objects {
    let device = |index| {
        let capacity = json!({"memory": {"value": "80Gi"}});
        json!({"name": format!("gpu-{index}"), "attributes": {"index": {"int": index}}, "capacity": capacity})
    };
    let devices: Vec<_> = (0..count).map(device).collect();
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
    object(VERSION, "ResourceSlice", node).with(json!({"spec": spec}))
}

pub fn resource_claim(name: &str, class: &str, count: usize) -> Objects {
    object(VERSION, "ResourceClaim", name).with(json!({"spec": claim_spec(class, count)}))
}

pub fn claim_template(name: &str, class: &str, count: usize) -> Objects {
    object(VERSION, "ResourceClaimTemplate", name).with(json!({"spec": {"spec": claim_spec(class, count)}}))
}

fn claim_spec(class: &str, count: usize) -> Value {
    json!({"devices": {"requests": [{"name": REQUEST, "exactly": {"deviceClassName": class, "count": count}}]}})
}

impl Objects {
    /// Each pod gets a claim of its own from this template, in place of its GPUs.
    pub fn claiming(self, template: &str) -> Self {
        self.with_claim(json!({"name": REQUEST, "resourceClaimTemplateName": template}))
    }

    /// All pods use this one claim, in place of their GPUs.
    pub fn sharing(self, claim: &str) -> Self {
        self.with_claim(json!({"name": REQUEST, "resourceClaimName": claim}))
    }

    fn with_claim(mut self, entry: Value) -> Self {
        for spec in self.pod_specs() {
            spec["resourceClaims"] = json!([entry]);
            let resources = &mut spec["containers"][0]["resources"];
            resources["claims"] = json!([{"name": REQUEST}]);
            for part in ["requests", "limits"] {
                resources[part].as_object_mut().and_then(|amounts| amounts.remove(GPU));
            }
        }
        self
    }
}
