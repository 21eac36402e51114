//! What is read from the objects that queues depend on.

mod defaults;
pub(super) mod hero_schema;
mod kueue;
mod nulls;
mod volcano;
mod workloads;

use serde_json::{Value, json};
use tutti_testbed::manifests::Objects;

use super::{Body, Kind, QueueObject, Queueing, decode};
use crate::messages::Reason;
use crate::model::Code;

/// What the scheduler is given for the first of the objects, also if that is only a stand-in.
fn body(objects: &Objects) -> Body {
    let object = objects.first();
    let kind = Kind::of(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap()).unwrap();
    decode(kind, &object.to_string()).map_or_else(|bad| bad.body.unwrap(), |object| object.body)
}

fn queueing(objects: &Objects) -> Queueing {
    let Body::Queueing(queueing) = body(objects) else { panic!("not about queues") };
    *queueing
}

fn queue(objects: &Objects) -> QueueObject {
    let Queueing::Queue(queue) = queueing(objects) else { panic!("not a queue") };
    queue
}

fn flaw(objects: &Objects) -> Option<Reason> {
    match body(objects) {
        Body::Pod(pod) => pod.template.validation_error.clone(),
        Body::Workload(job) => job.validation_error,
        Body::PodGroup(group) => group.validation_error,
        _ => match queueing(objects) {
            Queueing::Queue(queue) => queue.validation_error,
            Queueing::LocalQueue(queue) => queue.validation_error,
            Queueing::Flavor(flavor) => flavor.validation_error,
            _ => None,
        },
    }
}

#[track_caller]
fn assert_flaw(objects: &Objects, code: Code, words: &str) {
    let validation_error = flaw(objects);
    assert!(
        validation_error.as_ref().is_some_and(
            |validation_error| validation_error.code == code && validation_error.why.to_string().contains(words)
        ),
        "{words}: {validation_error:?}"
    );
}

fn with_status(objects: Objects, status: Value) -> Objects {
    objects.with(json!({"status": status}))
}

#[test]
fn every_custom_kind_that_tutti_serves_alone_has_a_crd() {
    let crds = crate::files::documents(super::CRDS).unwrap();
    // Workloads and requests are of no use without their controllers, which bring their own.
    let has_controller = |kind: Kind| kind.is_workload() || kind == Kind::ProvisioningRequest;
    for kind in Kind::ALL.iter().filter(|kind| kind.is_custom() && !has_controller(**kind)) {
        let path = |spec: &Value| {
            let parts = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]];
            format!("/apis/{}", parts.map(|part| part.as_str().unwrap()).join("/"))
        };
        let spec = crds.iter().map(|crd| &crd["spec"]).find(|spec| kind.collection_paths().next() == Some(path(spec)));
        assert_eq!(spec.map(|spec| spec["scope"] == "Namespaced"), Some(kind.is_namespaced()), "{kind:?}");
    }
}

/// The CRDs have all of upstream's fields, so this keeps the page complete.
#[test]
fn every_field_of_a_spec_is_on_the_page_about_compatibility() {
    let page = include_str!("../../../docs/compatibility.md");
    let named: Vec<_> = page.split('`').skip(1).step_by(2).flat_map(|code| code.split('.')).collect();
    let crds = crate::files::documents(super::CRDS).unwrap();
    let crds = crds
        .iter()
        .filter(|crd| crd["spec"]["names"]["kind"] != "HyperNode" && crd["spec"]["group"] != "scheduling.tutti.dev");
    let mut schemas: Vec<_> =
        crds.filter_map(|crd| crd.pointer("/spec/versions/0/schema/openAPIV3Schema/properties/spec")).collect();
    while let Some(schema) = schemas.pop() {
        schemas.extend(schema.get("items"));
        for (field, schema) in schema["properties"].as_object().into_iter().flatten() {
            assert!(named.contains(&field.as_str()), "{field}");
            // What is within these is Kubernetes' own.
            schemas.extend((field != "nodeTaints" && field != "tolerations").then_some(schema));
        }
    }
}
