//! No body, Secret or flag makes the webhook panic.

use serde_json::{Value, json};
use tutti_testbed::damage::try_cases;
use tutti_testbed::manifests::sets::{job_set, role};
use tutti_testbed::manifests::{job, object, pod};

use super::{HOST, NOW};
use crate::webhook::certificate::{Certificate, renewed};
use crate::webhook::encoding::{base64, bytes};
use crate::webhook::endpoint::{Service, Url};
use crate::webhook::mutation::targets;
use crate::webhook::review::answer;
use crate::webhook::train_jobs::MANAGER;

#[test]
fn a_damaged_review_is_refused_or_allowed() {
    let train_job = object("trainer.kubeflow.org/v1alpha1", "TrainJob", "a");
    let objects = [
        pod("a").foreign(),
        job("a", 2).foreign(),
        job_set("a", [role("node", 2).foreign().replicas(2), role("data", 1)])
            .spec(json!({"volumeClaimPolicies": [{}]})),
        train_job.spec(json!({"runtimePatches": [{"manager": MANAGER}]})),
    ];
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "TrainJob", "controller": false}]}});
    let objects = objects.map(|objects| objects.in_local_queue("a").with(owner.clone()));
    try_cases(1000, |damage| {
        let at = damage.rng.usize(..objects.len());
        let ((group, resource), object) = (targets().nth(at).unwrap().resource(), objects[at].first());
        let request = json!({
            "uid": "1", "operation": damage.pick(&["CREATE", "UPDATE"]), "resource": {"group": group, "resource": resource},
            "object": object, "oldObject": object,
        });
        let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        (0..3).for_each(|_| damage.json(&mut review));
        let body = if damage.one_in(4) { damage.bytes(&review.to_string()) } else { review.to_string().into_bytes() };
        let Ok(Value::Object(reply)) = answer(&body, &["tutti".into()], true) else { return false };
        let patch = bytes(&reply["response"]["patch"]);
        assert!(reply["response"]["allowed"] == true && (patch.is_empty() || patch.starts_with(b"[{")));
        true
    });
}

#[test]
fn a_damaged_secret_is_read_or_made_anew() {
    let sample = renewed(&Value::Null, HOST, NOW).unwrap();
    try_cases(100, |damage| {
        let mut data = sample.clone();
        let field = damage.rng.choice(data.as_object_mut().unwrap().values_mut()).unwrap();
        *field = base64(damage.text(&String::from_utf8(bytes(field)).unwrap()));
        assert!(Certificate::read(&renewed(&data, HOST, NOW).unwrap()).is_some());
        Certificate::read(&data).is_some_and(|certificate| certificate.is_valid(HOST, NOW))
    });
}

#[test]
fn a_damaged_address_is_read_or_refused() {
    try_cases(1000, |damage| {
        let sample = damage.pick(&["https://[::1]:9443/mutate", "https://tutti.example/mutate", "tutti-webhook:443"]);
        let text = damage.text(sample);
        text.parse::<Url>().is_ok() | text.parse::<Service>().is_ok()
    });
}
