//! Bodies that are odd, large, or no review at all.

use serde_json::{Value, json};

use crate::webhook::review::{MAX_VALUES, answer};

fn review_of(request: Value) -> String {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

fn response(body: impl AsRef<[u8]>) -> Result<Value, String> {
    answer(body.as_ref(), &["tutti".into()], false).map(|mut review| review["response"].take())
}

fn of_a_pod(spec: Value) -> Value {
    let pod = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "a"}}, "spec": spec});
    json!({"uid": "1", "operation": "CREATE", "resource": {"resource": "pods"}, "object": pod})
}

#[test]
fn what_is_no_review_is_refused_with_the_cause() {
    let good = review_of(json!({"uid": "1"}));
    for (body, cause) in [
        (String::new(), "as JSON"),
        (good[..good.len() - 1].to_owned(), "as JSON"),
        (format!("{good}{good}"), "trailing"),
        ("[".repeat(10_000), "recursion limit"),
        ("[]".into(), "expected an AdmissionReview"),
        (good.replace("/v1", "/v1beta1"), "admission.k8s.io/v1"),
        (review_of(json!({"uid": 1})), "request.uid"),
        (review_of(json!({"uid": "1", "object": vec![0; MAX_VALUES]})), "more than 100000 values"),
    ] {
        let problem = response(body).unwrap_err();
        assert!(problem.contains(cause), "{problem}");
    }
    assert!(response(b"\"\xff\"").unwrap_err().contains("as JSON"));
}

#[test]
fn containers_do_not_count_against_the_limit() {
    let request = of_a_pod(json!({"containers": [{"args": vec!["-v"; MAX_VALUES]}]}));
    assert_eq!(response(review_of(request)).unwrap()["patchType"], "JSONPatch");
}

#[test]
fn a_request_that_it_did_not_register_for_is_allowed_as_it_is() {
    for (field, value) in [
        ("operation", json!("UPDATE")),
        ("operation", json!("DELETE")),
        ("subResource", json!("status")),
        ("resource", json!({"group": "batch.volcano.sh", "resource": "jobs"})),
        ("object", json!(null)),
    ] {
        let mut request = of_a_pod(json!({}));
        request[field] = value;
        assert_eq!(response(review_of(request)), Ok(json!({"uid": "1", "allowed": true})), "{field}");
    }
}
