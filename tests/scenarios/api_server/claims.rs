//! The ResourceClaim controller, and what the API server and the kubelets demand of claims.

use serde_json::{Value, json};
use tutti::api::Kind;

use super::{ApiServer, has_ended, is_terminating, items, name, text};

pub const PROTECTION: &str = "resource.kubernetes.io/delete-protection";

pub fn results(claim: &Value) -> &[Value] {
    items(&claim["status"]["allocation"]["devices"]["results"])
}

/// The names of the pod's claims, as far as they have been made.
pub fn claims_of(pod: &Value) -> impl Iterator<Item = &str> {
    let status = &pod["status"];
    let entries = items(&pod["spec"]["resourceClaims"]).iter().chain(items(&status["resourceClaimStatuses"]));
    entries.chain([&status["extendedResourceClaimStatus"]]).filter_map(|entry| entry["resourceClaimName"].as_str())
}

/// It panics at what the API server would refuse.
pub fn validate_claim(old: &Value, new: &Value) {
    let [before, after] = [old, new].map(|claim| &claim["status"]["allocation"]);
    assert!(before.is_null() || after.is_null() || before == after, "the allocation of {} is edited", name(old));
    assert!(!after.is_null() || items(&new["status"]["reservedFor"]).is_empty(), "{} has only consumers", name(old));
}

impl ApiServer {
    fn is_alive(&self, reference: &Value) -> bool {
        self.get(Kind::Pod, text(&reference["name"])).is_some_and(|pod| {
            let is_abandoned = is_terminating(pod) && pod["spec"]["nodeName"].is_null();
            pod["metadata"]["uid"] == reference["uid"] && !has_ended(pod) && !is_abandoned
        })
    }

    pub fn run_claim_controller(&mut self) {
        if self.all(Kind::ResourceClaimTemplate).next().is_some() {
            let lacks_claims = |pod: &Value| {
                let is_new =
                    pod["status"]["resourceClaimStatuses"].is_null() && !has_ended(pod) && !is_terminating(pod);
                is_new && items(&pod["spec"]["resourceClaims"]).iter().any(|one| one["resourceClaimName"].is_null())
            };
            self.names(Kind::Pod, lacks_claims).iter().for_each(|pod| _ = self.make_claims(pod));
        }
        self.names(Kind::ResourceClaim, |_| true).iter().for_each(|claim| self.tidy_claim(claim));
    }

    fn make_claims(&mut self, pod: &str) -> Option<()> {
        let object = self.get(Kind::Pod, pod)?;
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": object["metadata"]["uid"], "controller": true});
        let (mut claims, mut statuses) = (Vec::new(), Vec::new());
        for entry in items(&object["spec"]["resourceClaims"]).iter().filter(|one| one["resourceClaimName"].is_null()) {
            let template = self.get(Kind::ResourceClaimTemplate, text(&entry["resourceClaimTemplateName"]))?;
            let claim = format!("{pod}-{}-{}", text(&entry["name"]), self.version);
            let metadata =
                json!({"name": claim, "namespace": object["metadata"]["namespace"], "ownerReferences": [owner]});
            let spec = &template["spec"]["spec"];
            claims.push(json!({"apiVersion": template["apiVersion"], "kind": "ResourceClaim", "metadata": metadata, "spec": spec}));
            statuses.push(json!({"name": entry["name"], "resourceClaimName": claim}));
        }
        claims.iter().for_each(|claim| self.create(claim));
        self.change(Kind::Pod, pod, |pod| pod["status"]["resourceClaimStatuses"] = statuses.into());
        Some(())
    }

    /// Only when it drops the last consumer itself does it free the devices.
    fn tidy_claim(&mut self, name: &str) {
        let claim = self.get(Kind::ResourceClaim, name).expect("a claim");
        let (consumers, owner) = (items(&claim["status"]["reservedFor"]), &claim["metadata"]["ownerReferences"][0]);
        let alive: Vec<Value> = consumers.iter().filter(|consumer| self.is_alive(consumer)).cloned().collect();
        let is_protected = items(&claim["metadata"]["finalizers"]).contains(&PROTECTION.into());
        if alive.is_empty() && !owner.is_null() && !self.is_alive(owner) {
            self.remove(Kind::ResourceClaim, name);
        } else if alive.len() < consumers.len() {
            self.change(Kind::ResourceClaim, name, |claim| {
                if alive.is_empty() && is_protected {
                    (claim["status"], claim["metadata"]["finalizers"]) = (json!({}), json!([]));
                } else {
                    claim["status"]["reservedFor"] = alive.into();
                }
            });
        }
    }

    /// It panics if the kubelet could not start the pod, or a pod that runs has one of its whole devices.
    pub(super) fn check_claims_at_bind(&self, pod: &Value, node: &str) {
        let sources = items(&pod["spec"]["resourceClaims"]).len();
        assert!(claims_of(pod).count() >= sources, "{} is bound before it has its claims", name(pod));
        for claim in claims_of(pod).map(|claim| self.get(Kind::ResourceClaim, claim).expect("a bound pod's claim")) {
            let is_reserved =
                items(&claim["status"]["reservedFor"]).iter().any(|one| one["uid"] == pod["metadata"]["uid"]);
            assert!(is_reserved, "{} is bound, and {} is not reserved for it", name(pod), name(claim));
            let only =
                &claim["status"]["allocation"]["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0]["values"][0];
            assert!(only.is_null() || only == node, "{} is bound to {node}, and has devices on {only}", name(pod));
            let is_whole = |result: &&Value| result["shareID"].is_null() && result["adminAccess"] != true;
            for other in self.all(Kind::ResourceClaim).filter(|other| name(other) != name(claim)) {
                let is_taken = |result: &Value| {
                    let is_same =
                        |theirs: &Value| ["driver", "pool", "device"].iter().all(|key| result[key] == theirs[key]);
                    results(other).iter().filter(is_whole).any(is_same)
                };
                let is_double = results(claim).iter().filter(is_whole).any(is_taken);
                assert!(!is_double, "{} is bound, and shares a device with {}", name(pod), name(other));
            }
        }
    }
}
