//! The writes to a ResourceClaim, as kube-scheduler makes them.

use serde_json::{Map, Value, json};

use crate::api::{AllocatedDevice, ClaimSpec, DELETE_PROTECTION, EXTENDED_CLAIM, Kind, Meta};
use crate::cache::{ClaimWrite, NewAllocation};
use crate::model::{Amount, IndexSet, Name, NodeTerm, Operator, Time, format_thousandths, format_time};
use crate::request::{Verb, Write};

/// It applies only to this version of the object.
pub fn claim_write(object: &Meta, write: &ClaimWrite, now: Time) -> Write {
    let path = Kind::ResourceClaim.object_path(&object.key);
    let mut metadata = json!({"uid": object.uid, "resourceVersion": object.version});
    let status = match write {
        ClaimWrite::Create(pod, spec) => return creation(object, pod, spec),
        ClaimWrite::Delete => return Write { verb: Verb::Delete, path, body: json!({"preconditions": metadata}) },
        ClaimWrite::Protect(is_protected) => {
            metadata[if *is_protected { "finalizers" } else { "$deleteFromPrimitiveList/finalizers" }] =
                json!([DELETE_PROTECTION]);
            return Write { verb: Verb::StrategicPatch, path, body: json!({"metadata": metadata}) };
        }
        ClaimWrite::NameInPod(status) => {
            let body = json!({"metadata": metadata, "status": {"extendedResourceClaimStatus": status}});
            return Write {
                verb: Verb::MergePatch,
                path: format!("{}/status", Kind::Pod.object_path(&object.key)),
                body,
            };
        }
        ClaimWrite::Allocate(new, consumers) => {
            json!({"allocation": allocation(object, new, now), "reservedFor": consumers})
        }
        ClaimWrite::ReserveFor(consumers) => json!({"reservedFor": consumers}),
        ClaimWrite::Release => json!({"allocation": null, "reservedFor": null, "devices": null}),
    };
    Write {
        verb: Verb::MergePatch,
        path: format!("{path}/status"),
        body: json!({"metadata": metadata, "status": status}),
    }
}

fn creation(claim: &Meta, pod: &Meta, spec: &ClaimSpec) -> Write {
    let requests = spec.requests.iter().flatten().map(|request| {
        json!({"name": request.name, "exactly": {"deviceClassName": request.class, "allocationMode": "ExactCount", "count": request.count}})
    });
    let metadata = json!({
        "name": claim.key.name,
        "annotations": {EXTENDED_CLAIM: "true"},
        "finalizers": [DELETE_PROTECTION],
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod.key.name, "uid": pod.uid, "controller": true}],
    });
    let kind = Kind::ResourceClaim;
    let spec = json!({"devices": {"requests": requests.collect::<Value>()}});
    let body = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec});
    Write { verb: Verb::Create, path: kind.collection_paths_in(&claim.key.namespace).next().unwrap_or_default(), body }
}

fn allocation(claim: &Meta, new: &NewAllocation, now: Time) -> Value {
    let results = new.result.devices.iter().enumerate().map(|(index, device)| result(claim, &new.spec, index, device));
    let terms =
        new.result.nodes.as_ref().map(|terms| json!({"nodeSelectorTerms": terms.iter().map(term).collect::<Value>()}));
    let devices = without_empty(json!({"results": results.collect::<Value>(), "config": config(new)}));
    without_empty(json!({"devices": devices, "nodeSelector": terms, "allocationTimestamp": format_time(now)}))
}

fn without_empty(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    }
    object
}

fn result(claim: &Meta, spec: &ClaimSpec, index: usize, device: &AllocatedDevice) -> Value {
    let consumed = device.consumed.as_ref().filter(|consumed| !consumed.is_empty());
    let written = |(name, amount): (&Name, &Amount)| (name.to_string(), format_thousandths(*amount).into());
    without_empty(json!({
        "request": device.request,
        "driver": device.pool.driver,
        "pool": device.pool.name,
        "device": device.device,
        "adminAccess": device.is_admin.then_some(true),
        "tolerations": spec.request(&device.request).map(|request| &request.written_tolerations),
        "bindingConditions": device.binding_conditions,
        "bindingFailureConditions": device.binding_failure_conditions,
        "shareID": device.consumed.as_ref().map(|_| share_id(claim, index)),
        "consumedCapacity": consumed.map(|consumed| consumed.iter().map(written).collect::<Map<_, _>>()),
    }))
}

/// A UUID that no other share has had, since no version of a claim is allocated twice.
fn share_id(claim: &Meta, index: usize) -> String {
    let digest =
        ring::digest::digest(&ring::digest::SHA256, format!("{} {} {index}", claim.uid, claim.version).as_bytes());
    let hex: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

/// Drivers read it from the allocation: first each class's, and then the claim's, for the alternatives that were chosen.
fn config(new: &NewAllocation) -> Value {
    let chosen: IndexSet<&Name> = new.result.devices.iter().map(|device| &device.request).collect();
    let chosen: Vec<_> = chosen.into_iter().filter_map(|name| new.spec.request(name)).collect();
    let names = |listed: &[Name], request: &Name| {
        listed.iter().any(|name| name == request || request.split_once('/').is_some_and(|(parent, _)| name == parent))
    };
    let entry = |source: &str, requests: &[Name], opaque: &Value| {
        let is_for_all = chosen.iter().all(|request| names(requests, &request.name));
        without_empty(json!({"source": source, "requests": if is_for_all { &[] } else { requests }, "opaque": opaque}))
    };
    let mut all = Vec::new();
    for class in chosen.iter().map(|request| &request.class).collect::<IndexSet<_>>() {
        let requests: Vec<Name> =
            chosen.iter().filter(|request| request.class == *class).map(|request| request.name.clone()).collect();
        let configs =
            new.classes.iter().find(|(name, _)| name == class).into_iter().flat_map(|(_, class)| &class.config);
        all.extend(configs.map(|config| entry("FromClass", &requests, &config.opaque)));
    }
    let applies =
        |requests: &[Name]| requests.is_empty() || chosen.iter().any(|request| names(requests, &request.name));
    let of_claim = new.spec.config.iter().filter(|config| applies(&config.requests));
    all.into_iter().chain(of_claim.map(|config| entry("FromClaim", &config.requests, &config.opaque))).collect()
}

fn term(term: &NodeTerm) -> Value {
    let expression = |key: &str, operator: &Operator| {
        let (operator, values) = match operator {
            Operator::In(values) => ("In", json!(values)),
            Operator::NotIn(values) => ("NotIn", json!(values)),
            Operator::Exists => ("Exists", Value::Null),
            Operator::DoesNotExist => ("DoesNotExist", Value::Null),
            Operator::GreaterThan(bound) => ("Gt", json!([bound.to_string()])),
            Operator::LessThan(bound) => ("Lt", json!([bound.to_string()])),
        };
        without_empty(json!({"key": key, "operator": operator, "values": values}))
    };
    without_empty(json!({
        "matchExpressions": term.labels.0.iter().map(|one| expression(&one.key, &one.operator)).collect::<Value>(),
        "matchFields": term.name.iter().map(|operator| expression("metadata.name", operator)).collect::<Value>(),
    }))
}
