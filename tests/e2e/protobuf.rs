//! A pod that the API server sends as protobuf is read exactly as its JSON is.

use std::io::Read;

use serde_json::{Value, json};
use tutti::api::{Kind, decode, protobuf};
use tutti_testbed::manifests::{object, pod};

use crate::stage::Stage;

fn with_every_field() -> Value {
    let expressions =
        json!([{"key": "zone", "operator": "In", "values": ["a", ""]}, {"key": "old", "operator": "DoesNotExist"}]);
    let selector = json!({"matchLabels": {"app": "x", "blank": ""}, "matchExpressions": expressions});
    let by_name = json!([{"key": "metadata.name", "operator": "NotIn", "values": ["n"]}]);
    let node_term = json!({"matchExpressions": expressions, "matchFields": by_name});
    let term = |selector: &Value| {
        json!({"labelSelector": selector, "namespaces": ["b"], "namespaceSelector": {}, "topologyKey": "rack",
               "matchLabelKeys": ["run"], "mismatchLabelKeys": ["team"]})
    };
    let rules = |required: Value, preferred: Value| json!({"requiredDuringSchedulingIgnoredDuringExecution": required, "preferredDuringSchedulingIgnoredDuringExecution": [preferred]});
    let resources =
        json!({"requests": {"cpu": "1500m", "memory": "1Gi"}, "limits": {"example.com/card": 2, "memory": "2Gi"}});
    let port = json!({"hostPort": 80, "containerPort": 81, "protocol": "UDP", "hostIP": "127.0.0.2"});
    json!({
        "containers": [{"name": "main", "image": "task", "resources": resources, "ports": [port]}],
        "initContainers": [{"name": "side", "image": "task", "restartPolicy": "Always", "resources": resources}],
        "resources": {"requests": {"cpu": 7}},
        "restartPolicy": "OnFailure", "activeDeadlineSeconds": 60, "hostUsers": false, "priorityClassName": "meek",
        "nodeSelector": {"pool": "gpu"},
        "schedulingGates": [{"name": "example.com/gate"}],
        "resourceClaims": [{"name": "own", "resourceClaimTemplateName": "t"}, {"name": "shared", "resourceClaimName": "c"}],
        "tolerations": [{"key": "k", "value": "v", "effect": "NoExecute", "tolerationSeconds": 0}, {"operator": "Exists"}],
        "affinity": {
            "nodeAffinity": rules(json!({"nodeSelectorTerms": [node_term]}), json!({"weight": 3, "preference": node_term})),
            "podAffinity": rules(json!([term(&selector)]), json!({"weight": 4, "podAffinityTerm": term(&json!({}))})),
            "podAntiAffinity": rules(json!([term(&json!({}))]), json!({"weight": 5, "podAffinityTerm": term(&selector)})),
        },
        "topologySpreadConstraints": [{
            "maxSkew": 2, "minDomains": 3, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector,
            "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["run"],
        }],
        "volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "scratch", "emptyDir": {}},
            {"name": "disk", "gcePersistentDisk": {"pdName": "d"}},
        ],
    })
}

/// Whether all that `slim` says is in `whole`, which leaves out what is zero, false or empty.
fn is_part_of(slim: &Value, whole: &Value) -> bool {
    match (slim, whole) {
        (Value::Object(fields), _) => fields.iter().all(|(name, value)| is_part_of(value, &whole[name])),
        (Value::Array(some), Value::Array(all)) => {
            some.len() == all.len() && some.iter().zip(all).all(|(one, other)| is_part_of(one, other))
        }
        (_, Value::Null) => *slim == 0 || *slim == false,
        _ => slim == whole,
    }
}

#[test]
fn protobuf_and_json_give_the_same_pods() {
    let stage = Stage::without_crds();
    let class =
        object("scheduling.k8s.io/v1", "PriorityClass", "meek").with(json!({"value": -5, "preemptionPolicy": "Never"}));
    stage.create(&class);
    let owner = json!({"apiVersion": "v1", "kind": "Thing", "name": "o", "uid": "u", "controller": true});
    let metadata =
        json!({"ownerReferences": [owner], "finalizers": ["example.com/keep"], "annotations": {"note": "\"é\"\n"}});
    let rich = pod("rich").label("run", "1").pod_spec(with_every_field()).with(json!({"metadata": metadata}));
    let running =
        pod("running").on_node("node-0").pod_spec(json!({"hostNetwork": true})).with(json!({"metadata": metadata}));
    stage.create(&rich.and(running.clone()).and(pod("plain")));
    let time = "2027-01-01T00:00:00Z";
    let container = json!({
        "name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}, "allocatedResources": {"cpu": "3"},
        "resources": {"requests": {"cpu": "4"}},
    });
    let condition = json!({"type": "Ready", "status": "False", "reason": "r", "message": "m", "lastProbeTime": time, "lastTransitionTime": time});
    let status = json!({
        "phase": "Running", "reason": "r", "message": "m", "startTime": time, "conditions": [condition], "containerStatuses": [container],
        "initContainerStatuses": [{"name": "side", "state": {"running": {}}}],
    });
    stage.api().insist("PATCH", "/api/v1/namespaces/default/pods/running/status", &json!({"status": status})).unwrap();
    stage.delete(&running);

    let read = |media_type| {
        let mut body = Vec::new();
        stage.api().stream("/api/v1/pods", media_type).unwrap().read_to_end(&mut body).unwrap();
        body
    };
    let mut slim = Vec::new();
    protobuf::write_object(&mut slim, &read(protobuf::MEDIA_TYPE)).unwrap();
    let [slim, whole] = [slim, read("application/json")].map(|json| serde_json::from_slice::<Value>(&json).unwrap());
    assert!(is_part_of(&slim["items"], &whole["items"]), "{slim:#}\n{whole:#}");
    let pods = |list: &Value| {
        let read = |pod: &Value| format!("{:#?}", decode(Kind::Pod, &pod.to_string()).unwrap());
        list["items"].as_array().unwrap().iter().map(read).collect::<Vec<_>>()
    };
    assert_eq!(pods(&slim), pods(&whole));
    assert_eq!(pods(&slim).len(), 3);
}
