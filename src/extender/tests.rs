use serde_json::{Value, json};
use tutti_testbed::damage::try_cases;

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

#[test]
fn a_damaged_body_is_refused_or_answered_in_json() {
    let victims = json!({"x": {"Pods": [pod()], "NumPDBViolations": 1}});
    let samples = [
        json!({"Pod": tutti_testbed::manifests::pod("a").first(), "NodeNames": ["x", "y"], "NodeNameToVictims": victims}),
        json!({"Pod": pod(), "Nodes": {"items": [{"metadata": {"name": "x"}}, {"metadata": {"name": "y"}}]}}),
        json!({"Pod": pod(), "NodeNameToMetaVictims": {"x": {"Pods": [{"UID": "u"}], "NumPDBViolations": 0}}}),
        json!({"PodName": "a", "PodNamespace": "b", "PodUID": "u", "Node": "x"}),
    ];
    try_cases(1000, |damage| {
        let mut request = damage.pick(&samples).clone();
        damage.json(&mut request);
        let body = if damage.one_in(3) { damage.bytes(&request.to_string()) } else { request.to_string().into_bytes() };
        let answers = [Answer::Pass(vec!["x".into()]), Answer::Node("y".into()), Answer::Refuse(damage.odd_text())];
        let answer = damage.pick(&answers);
        let replies = [
            offer(&body).map(|offer| replies::filter(&offer, answer)),
            offer(&body).map(|offer| replies::prioritize(&offer, answer)),
            preemption(&body).map(|(.., choices)| replies::preempt(&choices)),
            binding(&body).map(|(_, node)| replies::bind(Err(node.into()))),
        ];
        for reply in &replies {
            match reply {
                Ok(json) => assert!(serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok()),
                Err(refusal) => assert!(refusal.0 == 400 && !refusal.1.contains(char::is_control)),
            }
        }
        replies.iter().any(Result::is_ok)
    });
}
