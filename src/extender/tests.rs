use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::replies;
use super::requests::{MAX_ELEMENTS, binding, offer, preemption};
use crate::scheduler::{Answer, Eviction};

fn pod() -> Value {
    json!({"metadata": {"name": "a", "namespace": "default", "uid": "u"}, "spec": {"containers": [{"name": "main"}]}})
}

fn filtered(request: &Value, answer: &Answer) -> Value {
    serde_json::from_slice(&replies::filter(&offer(request.to_string().as_bytes()).unwrap(), answer)).unwrap()
}

#[test]
fn nodes_go_back_in_the_form_in_which_they_came() {
    let node = |name| json!({"metadata": {"name": name}, "status": {"images": [{"sizeBytes": 1}]}});
    let by_name = json!({"Pod": pod(), "Nodes": null, "NodeNames": ["x", "y"]});
    let whole = json!({"Pod": pod(), "Nodes": {"metadata": {}, "items": [node("x"), node("y")]}, "NodeNames": null});
    assert_eq!(filtered(&by_name, &Answer::Pass(Vec::new()))["NodeNames"], json!(["x", "y"]));
    assert_eq!(filtered(&by_name, &Answer::Node("y".into()))["NodeNames"], json!(["y"]));
    let steered = filtered(&whole, &Answer::Node("y".into()));
    assert_eq!((&steered["Nodes"]["items"], &steered["NodeNames"]), (&json!([node("y")]), &Value::Null));
    let refused = filtered(&whole, &Answer::Refuse("NoFit: no".into()));
    assert_eq!(refused["FailedAndUnresolvableNodes"], json!({"x": "NoFit: no", "y": "NoFit: no"}));
    assert_eq!((&refused["Nodes"]["items"], &refused["Error"]), (&json!([]), &json!("")));
}

#[test]
fn victims_are_read_whole_or_by_uid() {
    let whole = json!({"Pod": pod(), "NodeNameToVictims": {"x": {"Pods": [pod()], "NumPDBViolations": 1}}});
    let by_uid = json!({"x": {"Pods": [{"UID": "u"}], "NumPDBViolations": 1}});
    for request in [whole, json!({"Pod": pod(), "NodeNameToVictims": null, "NodeNameToMetaVictims": by_uid})] {
        let (.., choices) = preemption(request.to_string().as_bytes()).unwrap();
        assert_eq!(choices, [Eviction { node: "x".into(), victims: vec!["u".into()], broken_budgets: 1 }]);
        let reply: Value = serde_json::from_slice(&replies::preempt(&choices)).unwrap();
        assert_eq!(reply, json!({"NodeNameToMetaVictims": by_uid}));
    }
}

#[test]
fn a_malformed_request_is_refused_with_its_cause() {
    for (request, cause) in [
        (json!([]), "expected a JSON object"),
        (json!({"NodeNames": []}), "missing field `Pod`"),
        (json!({"Pod": null, "NodeNames": []}), "Pod must be an object"),
        (json!({"Pod": {"spec": 1}, "NodeNames": []}), "Pod: spec"),
        (json!({"Pod": pod()}), "neither NodeNames nor Nodes"),
        (json!({"Pod": pod(), "NodeNames": [1]}), "expected a"),
        (json!({"Pod": pod(), "Nodes": {"items": [{}]}}), "missing field `metadata`"),
        (json!({"Pod": pod(), "NodeNames": vec![""; MAX_ELEMENTS + 1]}), "more than 200000 elements"),
    ] {
        let refusal = offer(request.to_string().as_bytes()).err().unwrap();
        assert!(refusal.0 == 400 && refusal.1.contains(cause), "{refusal:?} lacks {cause}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_body_is_read_or_refused(edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let victims = json!({"x": {"Pods": [pod()]}});
        let request = json!({"Pod": pod(), "NodeNames": ["x"], "NodeNameToVictims": victims, "PodName": "a", "PodNamespace": "b", "PodUID": "u", "Node": "x"});
        let mut body = request.to_string().into_bytes();
        edits.iter().for_each(|(at, byte)| *at.get_mut(&mut body) = *byte);
        for refusal in [offer(&body).err(), binding(&body).err(), preemption(&body).err()].into_iter().flatten() {
            prop_assert!(refusal.0 == 400 && !refusal.1.contains(char::is_control));
        }
    }
}
