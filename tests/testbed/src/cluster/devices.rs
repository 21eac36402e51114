//! A cluster with Dynamic Resource Allocation, and the audit of its claims.

use std::collections::HashMap;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Cluster, or_panic};
use crate::{Binaries, Kubelets, elements, text};

const CLAIMS: &str = "/apis/resource.k8s.io/v1/resourceclaims";
/// They are on by default from 1.36.
const ALPHA_GATES: &str = "--feature-gates=DRAConsumableCapacity=true,DRADeviceBindingConditions=true,\
    DRADeviceTaints=true,DRAExtendedResource=true,DRAPartitionableDevices=true";
/// With device taints on, 1.34's kube-scheduler does nothing until it can list DeviceTaintRules.
const ALPHA_API: &str = "--runtime-config=resource.k8s.io/v1alpha3=true";

/// One device, or a share of one, that a claim has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllocatedDevice {
    pub claim: String,
    pub pool: String,
    pub device: String,
    /// The UIDs of the claim's consumers.
    pub reserved_for: Vec<String>,
    /// The one node that the allocation names, if it does.
    pub node: Option<String>,
}

impl Binaries {
    /// Such as 34, for what must be known before a cluster starts.
    pub fn minor_version(&self) -> Result<u32> {
        let output = Command::new(&self.api_server).arg("--version").output()?;
        let version = String::from_utf8_lossy(&output.stdout);
        version.split('.').nth(1).and_then(|minor| minor.parse().ok()).with_context(|| format!("no version: {version}"))
    }
}

impl Cluster {
    /// As [`Cluster::start`], with the claim controller, and with the features that 1.37 has by default.
    pub fn start_with_devices() -> Result<Self> {
        let flags: &[&str] = if Binaries::obtain()?.minor_version()? < 36 { &[ALPHA_GATES, ALPHA_API] } else { &[] };
        let mut cluster = Self::start_still_with(flags)?;
        cluster.run_claim_controller(&[]);
        cluster.kubelets = Some(Kubelets::start(cluster.api()));
        cluster.with_tuttis_account()
    }

    /// Starts kube-controller-manager anew with the claim controller too, and these further flags.
    #[track_caller]
    pub fn run_claim_controller(&mut self, flags: &[&str]) {
        self.restart_controllers(&[&["--controllers=resourceclaim-controller"], flags].concat());
    }

    #[track_caller]
    pub fn resource_claims(&self) -> Vec<Value> {
        or_panic(self.api().list(CLAIMS))
    }

    /// All but admin access, which occupies nothing. Panics if a device is given twice, other than in shares.
    #[track_caller]
    pub fn allocated_devices(&self) -> Vec<AllocatedDevice> {
        allocated_devices(&self.resource_claims())
    }
}

#[track_caller]
fn allocated_devices(claims: &[Value]) -> Vec<AllocatedDevice> {
    let (mut allocated, mut holders) = (Vec::new(), HashMap::new());
    for claim in claims {
        let (name, status) = (text(&claim["metadata"]["name"]), &claim["status"]);
        let field = &status["allocation"]["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0];
        let consumers = elements(&status["reservedFor"]).iter().map(|consumer| text(&consumer["uid"]).to_owned());
        let results = elements(&status["allocation"]["devices"]["results"]);
        for result in results.iter().filter(|result| result["adminAccess"] != true) {
            let id @ [_, pool, device] = ["driver", "pool", "device"].map(|part| text(&result[part]));
            let is_share = result["shareID"].is_string();
            if let Some((other, other_is_share)) = holders.insert(id, (name, is_share)) {
                assert!(is_share && other_is_share, "{} is given to both {other} and {name}", id.join("/"));
            }
            allocated.push(AllocatedDevice {
                claim: name.to_owned(),
                pool: pool.to_owned(),
                device: device.to_owned(),
                reserved_for: consumers.clone().collect(),
                node: field["values"][0].as_str().filter(|_| field["operator"] == "In").map(str::to_owned),
            });
        }
    }
    allocated
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(name: &str, result: Value) -> Value {
        json!({"metadata": {"name": name}, "status": {"allocation": {"devices": {"results": [result]}}}})
    }

    #[test]
    fn shares_and_admin_access_are_no_doubles() {
        let share = |id| claim(id, json!({"device": "gpu-0", "shareID": id}));
        let admin = claim("admin", json!({"device": "gpu-0", "adminAccess": true}));
        assert_eq!(allocated_devices(&[share("a"), share("b"), admin]).len(), 2);
    }

    #[test]
    #[should_panic(expected = "is given to both a and b")]
    fn a_double_fails() {
        allocated_devices(&["a", "b"].map(|name| claim(name, json!({"device": "gpu-0"}))));
    }
}
