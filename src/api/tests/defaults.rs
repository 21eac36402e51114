use tutti_testbed::manifests::{job, object};

use super::*;
use crate::api::{PodTemplate, Template};

fn pod_template(spec: Value) -> PodTemplate {
    let Body::Workload(job) = body(&job("j", 1).in_namespace("team").pod_spec(spec)) else { panic!("not a Job") };
    PodTemplate::clone(job.pods().pod_template.as_ref().unwrap())
}

fn container(resources: Value) -> Value {
    json!({"containers": [{"name": "main", "resources": resources}]})
}

/// The pod's requests under a LimitRange, or why it is refused.
fn under(limits: Value, spec: Value) -> String {
    let range = object("v1", "LimitRange", "r").spec(json!({"limits": limits}));
    let Queueing::LimitRange(range) = queueing(&range) else { panic!("not a LimitRange") };
    pod_template(spec)
        .defaulted(&[&range], None)
        .map_or_else(|validation_error| validation_error.to_string(), |pod| requests(&pod))
}

fn requests(template: &Template) -> String {
    template.shape.footprint.requests.to_string()
}

#[test]
fn a_blueprint_has_the_labels_that_its_pods_will_have() {
    let identity = pod_template(json!({})).identity;
    let labels =
        ["gang", "job-name", "batch.kubernetes.io/job-name"].map(|key| identity.labels.get(key).unwrap().as_str());
    assert_eq!((identity.namespace.as_str(), labels), ("team", ["j"; 3]));
}

#[test]
fn a_stated_limit_comes_before_a_default_request() {
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": 1, "memory": "1Gi"}}]);
    assert_eq!(under(limits, container(json!({"limits": {"cpu": 4}}))), "4 cpu and 1Gi memory");
}

#[test]
fn a_default_request_falls_back_to_the_default_then_max_then_min() {
    let cpu = |item: Value| under(json!([item]), container(json!({})));
    assert_eq!(cpu(json!({"type": "Container", "default": {"cpu": 2}, "max": {"cpu": 3}, "min": {"cpu": 1}})), "2 cpu");
    assert_eq!(cpu(json!({"type": "Container", "max": {"cpu": 3}, "min": {"cpu": 1}})), "3 cpu");
    assert_eq!(cpu(json!({"type": "Container", "min": {"cpu": 1}})), "1 cpu");
    assert_eq!(cpu(json!({"type": "PersistentVolumeClaim", "min": {"storage": 1}})), "room for a pod");
}

#[test]
fn init_containers_and_sidecars_get_defaults_too_and_the_pods_own_amount_comes_first() {
    let limits = || json!([{"type": "Container", "default": {"cpu": 2}}]);
    assert_eq!(
        under(limits(), json!({"containers": [{}], "initContainers": [{"restartPolicy": "Always"}, {}]})),
        "4 cpu"
    );
    assert_eq!(under(limits(), json!({"containers": [{}], "resources": {"limits": {"cpu": 8}}})), "8 cpu");
}

#[test]
fn a_pod_that_a_range_would_refuse_is_invalid() {
    let asking = container(json!({"requests": {"cpu": 2}}));
    let limited = container(json!({"requests": {"cpu": 2}, "limits": {"cpu": 5}}));
    for (item, spec, words) in [
        (json!({"type": "Container", "default": {"cpu": 1}}), &asking, "more cpu than the default limit of 1"),
        (json!({"type": "Container", "min": {"cpu": 3}}), &asking, "container main breaks the minimum of 3 cpu"),
        (json!({"type": "Container", "max": {"cpu": 4}}), &limited, "maximum of 4 cpu in LimitRange r"),
        (json!({"type": "Container", "maxLimitRequestRatio": {"cpu": 2}}), &limited, "maxLimitRequestRatio"),
        (json!({"type": "Pod", "max": {"cpu": 9}}), &asking, "the pod breaks the maximum"),
    ] {
        let refusal = under(json!([item]), spec.clone());
        assert!(refusal.starts_with("Invalid: ") && refusal.contains(words), "{refusal}");
    }
    let just = json!([{"type": "Pod", "min": {"cpu": 2}, "max": {"cpu": 5}, "maxLimitRequestRatio": {"cpu": "2.5"}}]);
    assert_eq!(under(just, limited), "2 cpu");
}

#[test]
fn a_runtime_class_adds_overhead_and_rules() {
    let scheduling = json!({"nodeSelector": {"a": "kata"}, "tolerations": [{"key": "kata", "operator": "Exists"}]});
    let fields = json!({"overhead": {"podFixed": {"cpu": "250m"}}, "scheduling": scheduling});
    let Queueing::RuntimeClass(class) = queueing(&object("node.k8s.io/v1", "RuntimeClass", "kata").with(fields)) else {
        panic!("not a RuntimeClass")
    };
    let selecting = |labels| pod_template(json!({"runtimeClassName": "kata", "nodeSelector": labels}));
    let made = json!({"overhead": {"cpu": "250m"}, "nodeSelector": {"a": "kata", "b": "c"}, "tolerations": scheduling["tolerations"]});
    assert_eq!(selecting(json!({"b": "c"})).defaulted(&[], Some(&class)).unwrap(), **pod_template(made).template());

    let refusal = |pod_template: PodTemplate, class| pod_template.defaulted(&[], class).unwrap_err().why.to_string();
    assert!(refusal(selecting(json!({})), None).contains("RuntimeClass kata doesn't exist"));
    assert!(refusal(selecting(json!({"a": "runc"})), Some(&class)).contains("disagrees with RuntimeClass kata on a"));
    assert!(refusal(pod_template(json!({"overhead": {"cpu": 1}})), None).contains("spec.overhead"));
}
