//! The part of a driver whose devices have binding conditions.

use serde_json::{Value, json};
use tutti_testbed::{Api, Pod, elements};

use super::hearing::Verdict;
use super::pair::Pair;

/// For one pair.
#[derive(Default)]
pub struct Driver {
    /// It lets one look pass, in which a scheduler that doesn't wait would bind.
    has_waited: bool,
    /// The UIDs of the claims on which it has reported a failure.
    failed: Vec<Value>,
    was_given_up: bool,
    was_overtaken: bool,
}

impl Driver {
    /// Reports on newly allocated devices. Gives the verdict, unless the pods must tell it.
    pub fn attend(&mut self, api: &Api, pair: &Pair, pods: &[Pod], claims: &[Value]) -> Option<Verdict> {
        let has_report = |claim: &Value| !elements(&claim["status"]["devices"]).is_empty();
        let due: Vec<_> = claims.iter().filter(|claim| !has_report(claim) && awaited(claim).next().is_some()).collect();
        self.was_overtaken |= pods.iter().any(|pod| pod.node().is_some()) && (pair.driver_fails || !due.is_empty());
        let still_fails =
            |uid: &Value| claims.iter().any(|claim| claim["metadata"]["uid"] == *uid && has_report(claim));
        self.was_given_up |= !self.failed.iter().all(still_fails);
        if self.was_overtaken {
            return Some(Verdict::Astray("it was bound before its devices were ready".to_owned()));
        }
        if self.was_given_up {
            return Some(Verdict::Refused("the device failed, and its allocation was cleared".to_owned()));
        }
        for claim in due.iter().filter(|_| self.has_waited) {
            if report(api, claim, pair.driver_fails) && pair.driver_fails {
                self.failed.push(claim["metadata"]["uid"].clone());
            }
        }
        self.has_waited |= !due.is_empty();
        let is_busy = !due.is_empty() || !self.failed.is_empty();
        is_busy.then(|| Verdict::Undecided("a device is not ready, or has failed and is still allocated".to_owned()))
    }
}

fn awaited(claim: &Value) -> impl Iterator<Item = &Value> {
    let results = elements(&claim["status"]["allocation"]["devices"]["results"]);
    results.iter().filter(|result| result["bindingConditions"].is_array())
}

/// Says whether it was written, which it is not if the claim has changed.
fn report(api: &Api, claim: &Value, fails: bool) -> bool {
    let status = |result: &Value| {
        let names = elements(&result[if fails { "bindingFailureConditions" } else { "bindingConditions" }]);
        let condition = |name| json!({"type": name, "status": "True", "reason": "Test", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let mut status = json!({"conditions": names.iter().map(condition).collect::<Vec<_>>()});
        ["driver", "pool", "device", "shareID"].into_iter().for_each(|field| status[field] = result[field].clone());
        status
    };
    let metadata = &claim["metadata"];
    let name = metadata["name"].as_str().unwrap();
    let path = format!("/apis/resource.k8s.io/v1/namespaces/default/resourceclaims/{name}/status");
    let devices: Vec<_> = awaited(claim).map(status).collect();
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": {"devices": devices}});
    api.insist("PATCH", &path, &patch).is_some()
}
