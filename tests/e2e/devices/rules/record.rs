//! Whether all is written down that kubelets, drivers and controllers read.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tutti_testbed::{Pod, elements, text, thousandths};

use super::{Check, Grant, covers, require};
use crate::devices::classes::classes;
use crate::devices::pair::Pair;

fn set<'a>(values: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    values.into_iter().map(Value::to_string).collect()
}

pub fn reservation(claim: &Value, pods: &[Pod]) -> Check {
    let is_protected = claim["metadata"]["finalizers"] == json!(["resource.kubernetes.io/delete-protection"]);
    require(is_protected, || "a claim lacks the finalizer".to_owned())?;
    let due: Vec<_> =
        pods.iter().map(|pod| json!({"resource": "pods", "name": pod.name(), "uid": pod.uid()})).collect();
    require(set(elements(&claim["status"]["reservedFor"])) == set(&due), || format!("reservedFor is not {due:?}"))
}

pub fn node_selector(pair: &Pair, claim: &Value, grants: &[Grant]) -> Check {
    let terms = elements(&claim["status"]["allocation"]["nodeSelector"]["nodeSelectorTerms"]);
    let is_local = |grant: &Grant| grant.reach()["nodeName"].is_string() || grant.device["bindsToNode"] == true;
    let is_right = if grants.iter().any(is_local) {
        terms == [json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pair.name]}]})]
    } else {
        let due = grants.iter().map(|grant| &grant.reach()["nodeSelector"]["nodeSelectorTerms"][0]);
        let due = set(due.flat_map(|term| elements(&term["matchExpressions"])));
        matches!(terms, [term] if term["matchFields"].is_null() && set(elements(&term["matchExpressions"])) == due)
    };
    require(is_right, || "the nodeSelector is not that of the devices".to_owned())
}

pub fn copies(Grant { result, ask, device, .. }: &Grant, is_old: bool) -> Check {
    let is_copied = (result["adminAccess"] == true) == (ask["adminAccess"] == true)
        && (result["tolerations"] == ask["tolerations"] || (is_old && result["tolerations"].is_null()))
        && ["bindingConditions", "bindingFailureConditions"].iter().all(|field| result[field] == device[field]);
    require(is_copied, || format!("{result} is no true copy of its request and device"))
}

/// Each request must get its class's entries, and then the claim's. In 1.34, a class's are for all requests.
pub fn configuration(claim: &Value, grants: &[Grant], is_old: bool) -> Check {
    let classes = classes();
    for grant in grants {
        let class = classes.iter().find(|class| class["metadata"]["name"] == grant.ask["deviceClassName"]).unwrap();
        let applying = |list: &Value, source: Option<&str>| -> Vec<Value> {
            let entries = elements(list).iter().filter(|entry| covers(entry, grant.request()));
            entries.map(|entry| json!([source.unwrap_or(text(&entry["source"])), entry["opaque"]])).collect()
        };
        let mut due = applying(&class["spec"]["config"], Some("FromClass"));
        due.extend(applying(&claim["spec"]["devices"]["config"], Some("FromClaim")));
        let found = applying(&claim["status"]["allocation"]["devices"]["config"], None);
        let is_right = found == due || (is_old && set(&due).is_subset(&set(&found)));
        require(is_right, || format!("{} should be configured with {}", grant.request(), json!(due)))?;
    }
    Ok(())
}

/// `claims` are those that the scheduler has made.
pub fn extended_resources(pair: &Pair, pod: &Pod, claims: &[Value]) -> Check {
    let (spec, status) = (&pod.0["spec"], &pod.0["status"]["extendedResourceClaimStatus"]);
    let has_plugin = |name: &str| pair.plugin.as_ref().and_then(|it| it.get(name)).is_some_and(|count| count != "0");
    let mut asked = Vec::new();
    for container in elements(&spec["initContainers"]).iter().chain(elements(&spec["containers"])) {
        let requests = container["resources"]["requests"].as_object().into_iter().flatten();
        asked.extend(requests.filter(|(name, _)| name.contains('/') && !has_plugin(name)).map(|it| (container, it)));
    }
    if asked.is_empty() {
        return require(claims.is_empty() && status.is_null(), || "it has a claim that it doesn't need".to_owned());
    }
    let [claim] = claims else { return Err(format!("it has {} claims for extended resources", claims.len())) };
    let (metadata, owner) = (&claim["metadata"], &claim["metadata"]["ownerReferences"][0]);
    let is_its_own = status["resourceClaimName"] == metadata["name"]
        && metadata["annotations"]["resource.kubernetes.io/extended-resource-claim"] == "true"
        && (owner["uid"] == pod.uid() && owner["controller"] == true);
    require(is_its_own, || "the claim for extended resources is not marked as the pod's".to_owned())?;
    for (container, (resource, count)) in asked {
        let serves = |request: &&Value| {
            let mapping =
                json!({"containerName": container["name"], "resourceName": resource, "requestName": request["name"]});
            let class = resource.rsplit('/').next();
            elements(&status["requestMappings"]).contains(&mapping)
                && request["exactly"]["deviceClassName"].as_str() == class
        };
        let requests = elements(&claim["spec"]["devices"]["requests"]).iter().filter(serves);
        let served: i64 = requests.filter_map(|request| request["exactly"]["count"].as_i64()).sum();
        let is_enough = i128::from(served) * 1000 >= thousandths(text(count));
        require(is_enough, || format!("{} gets only {served} of {resource}", container["name"]))?;
    }
    Ok(())
}
