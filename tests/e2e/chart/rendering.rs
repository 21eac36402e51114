//! What the chart gives without a cluster.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tutti::config::Config;
use tutti::files::documents;
use tutti_testbed::manifests::queues::queued_job;
use tutti_testbed::manifests::{merge, nodes, volcano_gang};
use tutti_testbed::{DEPLOY, Helm};

use super::{chart, config_of, find, from_the_guide, preset, render, simulate, values};

fn read(path: &str) -> String {
    fs::read_to_string(format!("{DEPLOY}/{path}")).unwrap()
}

#[test]
fn the_plain_manifests_are_the_charts_output() {
    let rendered = render(&Helm::without_cluster().unwrap(), &chart(), &[]);
    let plain = documents(&read("tutti.yaml")).unwrap();
    let remedy = "run `helm template tutti deploy/chart >deploy/tutti.yaml`";
    for object in &rendered {
        assert!(plain.contains(object), "{remedy}, for {object:#}");
    }
    assert_eq!(plain.len(), rendered.len(), "{remedy}");
}

#[test]
fn the_webhook_listens_where_a_private_gke_control_plane_may_call() {
    let rendered = render(&Helm::without_cluster().unwrap(), &chart(), &[]);
    let ports = &find(&rendered, "Deployment", "tutti")["spec"]["template"]["spec"]["containers"][0]["ports"];
    assert_eq!(ports[1], json!({"name": "webhook", "containerPort": 10250}));
}

#[test]
fn the_chart_and_the_dockerfile_have_the_packages_versions() {
    let chart = documents(&read("chart/Chart.yaml")).unwrap().remove(0);
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    assert!(read("Dockerfile").contains(concat!("FROM rust:", env!("CARGO_PKG_RUST_VERSION"), "-")));
}

#[test]
fn it_passes_helms_linter_and_one_switch_turns_it_off() {
    let helm = Helm::without_cluster().unwrap();
    for file in [preset("example"), preset("reana")] {
        helm.run(&["lint", "--strict", &chart(), &file]).unwrap();
        assert_eq!(render(&helm, &chart(), &[&file, "--set=enabled=false"]), [Value::Null; 0]);
    }
}

#[test]
fn the_queues_in_the_guide_and_in_the_example_admit_work() {
    let helm = Helm::without_cluster().unwrap();
    let jobs = nodes(8).and(queued_job("within", 2, "research")).and(queued_job("beyond", 5, "research"));
    let states = |results: Value| {
        let state = |gang: &Value| json!([gang["queue"], gang["state"], gang["reason"]["code"]]);
        results["gangs"].as_array().unwrap().iter().map(state).collect::<Value>()
    };
    let guide = render(&helm, &chart(), &[&values(&helm, from_the_guide("clusterQueues"))]);
    let expected = json!([["research", "Running", null], ["research", "Pending", "NeverFits"]]);
    assert_eq!(states(simulate(&helm, &guide, &jobs)), expected);

    let example = render(&helm, &chart(), &[&preset("example")]);
    let work = nodes(8)
        .and(queued_job("borrows", 3, "research"))
        .and(volcano_gang("within", 1).in_volcano_queue("batch"))
        .and(volcano_gang("beyond", 2).in_volcano_queue("batch"));
    let expected =
        json!([["research", "Running", null], ["batch", "Running", null], ["batch", "Pending", "NeverFits"]]);
    assert_eq!(states(simulate(&helm, &example, &work)), expected);
}

/// Such as `gangs.completeWithin`. `inside` gives a setting's own settings.
fn paths(settings: &Value, inside: fn(&Value) -> &Value) -> BTreeSet<String> {
    let fields = inside(settings).as_object().into_iter().flatten();
    let with_inner = |(name, value): (&String, &Value)| {
        paths(value, inside).iter().map(|inner| format!("{name}.{inner}")).chain([name.clone()]).collect::<Vec<_>>()
    };
    fields.flat_map(with_inner).collect()
}

#[test]
fn the_schema_has_the_programs_settings_and_they_arrive_unchanged() {
    let load = |text: &str| documents(text).unwrap().remove(0);
    let schema = load(&read("chart/values.schema.json"));
    let defaults = load(&read("../scheduler-config/default.yaml"));
    assert_eq!(
        paths(&schema["properties"]["config"], |object| &object["properties"]),
        paths(&defaults, |object| object)
    );

    let helm = Helm::without_cluster().unwrap();
    let off = json!({"preemption": {"enable": false}, "writeQueueStatus": false});
    let mut all_off = defaults.clone();
    merge(&mut all_off, &off);
    for config in [defaults, all_off, load(&read("../scheduler-config/take-over-from-volcano.yaml"))] {
        let rendered = config_of(&render(&helm, &chart(), &[&values(&helm, json!({"config": config}))]));
        assert_eq!(rendered, config);
        Config::from_document(&rendered).unwrap();
    }
}

#[test]
fn a_mistake_in_the_values_is_refused_with_its_place() {
    let helm = Helm::without_cluster().unwrap();
    let queue = |spec| json!({"clusterQueues": {"team": spec}});
    for (mistake, words) in [
        (json!({"replica": 3}), "replica"),
        (json!({"replicas": 0}), "replicas"),
        (json!({"name": "Not a name"}), "name"),
        (json!({"config": {"gangs": {"completeWithin": "soon"}}}), "completeWithin"),
        (json!({"config": {"gangs": {"completeWithin": "0s"}}}), "completeWithin"),
        (json!({"config": {"feedback": {"failAfter": "0s"}}}), "failAfter"),
        (json!({"healthPort": 10250}), "healthPort and webhook.targetPort"),
        (
            json!({"mode": "extender", "admissionPolicies": {"requireTutti": {"enabled": true}}}),
            "needs mode: scheduler",
        ),
        (queue(json!({"flavor": "any", "quota": {"memory": "8GB"}})), "memory"),
        (queue(json!({"quota": {"cpu": 8}})), "clusterQueues.team: give both `flavor` and `quota`"),
        (queue(json!({"cohort": "lab"})), "cohort"),
        (json!({"localQueues": {"team": {}}}), "localQueues.team: `clusterQueue` is missing"),
        (json!({"localQueues": {"a": {"clusterQueue": "a"}}, "workNamespaces": ["tutti-system"]}), "escape quota"),
        (json!({"heroPolicies": {"frontier": {"notice": "5m"}}}), "queue"),
    ] {
        let error = helm.run(&["template", "tutti", &chart(), &values(&helm, &mistake)]).unwrap_err().to_string();
        let complaint = error.split_once("Error:").unwrap().1;
        assert!(complaint.contains(words), "{mistake}: {complaint}");
    }
}

#[test]
fn another_name_and_namespace_replace_every_default() {
    let helm = Helm::without_cluster().unwrap();
    let text = helm.run(&["template", "any", &chart(), "--set=name=batch,namespace=infra"]).unwrap();
    let rendered = documents(&text).unwrap();
    assert!(!text.contains("tutti-"), "{text}");
    for object in rendered.iter().filter(|object| object["kind"] != "Namespace") {
        assert!(object["metadata"]["name"].as_str().unwrap().starts_with("batch"), "{object}");
    }
    assert_eq!(find(&rendered, "Role", "batch")["rules"][0]["resourceNames"], json!(["batch"]));
    let arguments =
        find(&rendered, "Deployment", "batch")["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
    assert!(arguments.contains(r#""--name=batch","--namespace=infra""#), "{arguments}");
}
