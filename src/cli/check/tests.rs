use serde_json::{Value, json};
use tutti_testbed::manifests::devices::{claim_template, device_class, slice};
use tutti_testbed::manifests::queues::{
    DEFAULT_FLAVOR, cluster_queue, flavor, hero_policy, kueue_queue, local_queue, queued_job, volcano_queue,
};
use tutti_testbed::manifests::{Objects, coscheduling_group, job, namespace, nodes, object, pod, pods, volcano_gang};

use super::*;
use crate::api::ObjectKey;
use crate::api::json::elements;
use crate::files::documents;
use crate::model::Time;

fn config(settings: Value) -> Config {
    Config::from_document(&settings).unwrap()
}

/// Tutti has `default`, and not `other`.
fn beside() -> Config {
    config(json!({"managedNamespaces": {"matchLabels": {"tutti": "on"}}, "writeQueueStatus": false}))
}

fn rehearse(config: &Config, objects: Objects) -> (Vec<Finding>, ManagedScope) {
    let namespaces =
        ["default", "other", "kube-system"].map(|text| namespace(text).label("kubernetes.io/metadata.name", text));
    let [ours, other, system] = namespaces;
    let all = ours.label("tutti", "on").and(other).and(system).and(nodes(2)).and(flavor(DEFAULT_FLAVOR)).and(objects);
    let mut rehearsal = Rehearsal::new(config.clone(), Time(0));
    for kind in Rehearsal::order() {
        for mut value in all
            .iter()
            .filter(|object| object["apiVersion"] == kind.api_version() && object["kind"] == kind.name())
            .cloned()
        {
            value["metadata"]["uid"] = value["metadata"]["name"].clone();
            if kind.is_namespaced() && value["metadata"]["namespace"].is_null() {
                value["metadata"]["namespace"] = "default".into();
            }
            rehearsal.take(kind, value);
        }
    }
    rehearsal.finish(true)
}

/// The first line of each finding.
fn headings(findings: Vec<Finding>) -> Vec<String> {
    assert!(findings.iter().all(|finding| !finding.problem.is_empty() && !finding.remedy.is_empty()));
    let mut text = Vec::new();
    Report::new(findings, 1, "someone".into()).write_text(&mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    text.lines().filter(|line| line.starts_with(char::is_alphabetic)).map(String::from).collect()
}

fn found(objects: Objects) -> Vec<String> {
    headings(rehearse(&beside(), objects).0)
}

#[test]
fn queues_of_both_kinds_that_promise_more_than_the_nodes_have_are_a_warning() {
    let is_warned = |queues: Objects| found(queues).iter().any(|heading| heading.contains("Overpromised"));
    let capped = |gpus: u32| volcano_queue("batch").spec(json!({"capability": {"nvidia.com/gpu": gpus}}));
    assert!(is_warned(kueue_queue("team", 8).and(volcano_queue("batch"))));
    assert!(is_warned(kueue_queue("team", 8).and(capped(9))));
    assert!(!is_warned(kueue_queue("team", 8).and(capped(8))));
    assert!(!is_warned(kueue_queue("team", 100)));
}

#[test]
fn pools_that_are_left_out_and_claims_that_cannot_be_honoured_are_findings() {
    let found = |objects: Objects| found(device_class("gpu").and(objects)).concat();
    let claimant = || {
        claim_template("t", "gpu", 1)
            .and(job("train", 1).claiming("t").spec(json!({"suspend": true})).in_local_queue("a"))
    };
    assert_eq!(found(slice("node-0", 1)), "");
    assert!(found(slice("node-0", 1).spec(json!({"pool": {"resourceSliceCount": 2}}))).contains("IncompletePool"));
    assert!(found(slice("node-0", 1).spec(json!({"future": true}))).contains("Unsupported"));
    let later = json!({"spec": {"devices": {"future": true}}});
    assert!(found(kueue_queue("a", 8).and(claimant().spec_of("ResourceClaimTemplate", later))).contains("Unsupported"));
}

fn owned_by(objects: Objects, api_version: &str, kind: &str, name: &str) -> Objects {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
    objects.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn with_unsupported_field(objects: Objects) -> Objects {
    objects.pod_spec(json!({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}))
}

fn deployment(name: &str, container: Value) -> Value {
    let spec = json!({"template": {"spec": {"containers": [container]}}});
    object("apps/v1", "Deployment", name).in_namespace("system").spec(spec).first().clone()
}

#[test]
fn work_that_only_waits_its_turn_is_no_finding() {
    let stopped = kueue_queue("closed", 8).spec_of("ClusterQueue", json!({"stopPolicy": "Hold"}));
    let jobs = ["a", "b"].map(|name| queued_job(name, 2, "team").foreign()).into_iter().collect();
    let objects =
        kueue_queue("team", 16).and(jobs).and(stopped).and(queued_job("c", 1, "closed")).and(volcano_gang("d", 2));
    assert_eq!(found(objects), [""; 0]);
}

#[test]
fn what_runs_under_another_scheduler_is_judged_as_if_it_were_new() {
    let running = |objects: Objects| objects.foreign().on_node("node-0").with(json!({"status": {"phase": "Running"}}));
    let objects = [
        kueue_queue("team", 8),
        with_unsupported_field(running(pod("devices").in_local_queue("team"))),
        // As with REANA, only the Job has the label.
        job("step", 1).foreign().in_local_queue("absent").and(owned_by(
            running(pod("step-0")),
            "batch/v1",
            "Job",
            "step",
        )),
        queued_job("huge", 2, "team").foreign(),
        running(pod("orphan").in_volcano_group("gone")),
        volcano_gang("theirs", 1).pod_spec(json!({"schedulerName": "volcano"})),
    ];
    let expected = [
        "error QueueNotFound: Job default/step",
        "error Unsupported: Pod default/devices",
        "warning NeverFits: Job default/huge",
        "warning OtherScheduler: Pod default/theirs-0",
        "warning PodGroupNotFound: PodGroup default/gone",
    ];
    assert_eq!(found(objects.into_iter().collect()), expected);
}

#[test]
fn a_job_set_is_judged_by_its_templates() {
    let template = with_unsupported_field(job("worker", 2).foreign());
    let role = json!({"name": "worker", "replicas": 1, "template": {"spec": template.first()["spec"]}});
    let set =
        object("jobset.x-k8s.io/v1alpha2", "JobSet", "train").spec(json!({"suspend": true, "replicatedJobs": [role]}));
    assert_eq!(
        found(kueue_queue("team", 16).and(set.in_local_queue("team"))),
        ["error Unsupported: JobSet default/train"]
    );
}

#[test]
fn what_would_never_reach_tutti_is_not_judged() {
    let objects = [
        pod("plain").foreign(),
        pod("elsewhere").in_namespace("other"),
        pod("done").with(json!({"status": {"phase": "Succeeded"}})),
        local_queue("default", "absent").in_namespace("other"),
    ];
    assert_eq!(found(with_unsupported_field(objects.into_iter().collect())), [""; 0]);
}

#[test]
fn each_faulty_object_is_named_once() {
    let objects = [
        kueue_queue("checked", 8).spec_of("ClusterQueue", json!({"concurrentAdmissionPolicy": {}})),
        queued_job("behind-it", 1, "checked"),
        cluster_queue("garbled", 8).spec(json!({"stopPolicy": 7})),
        cluster_queue("plain", 8).quota(&[("absent", 8)]),
        flavor("odd").spec(json!({"colour": "red"})),
        hero_policy("nowhere"),
        object("topology.volcano.sh/v1alpha1", "HyperNode", "rack")
            .spec(json!({"tier": 1, "members": [{"type": "HyperNode", "selector": {"exactMatch": {"name": "rack"}}}]})),
    ];
    let expected = [
        "error FlavorNotFound: ClusterQueue plain",
        "error Invalid: ClusterQueue garbled",
        "error Invalid",
        "error QueueNotFound: HeroPolicy nowhere",
        "error Unsupported: ClusterQueue checked",
        "error Unsupported: ResourceFlavor odd",
    ];
    assert_eq!(found(objects.into_iter().collect()), expected);
}

#[test]
fn each_difference_is_found_by_its_field() {
    let group = || object("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroup-x");
    let capped = || volcano_queue("q").spec(json!({"capability": {"cpu": "8"}}));
    let cases = [
        (cluster_queue("q", 8).in_cohort("all").spec(json!({"queueingStrategy": "StrictFIFO"})), "StrictFIFO"),
        (cluster_queue("q", 8).spec(json!({"preemption": {"reclaimWithinCohort": "Any"}})), "spec.preemption"),
        (cluster_queue("q", 8).and(local_queue("default", "q")), "LocalQueue default"),
        (flavor("f").spec(json!({"tolerations": [{"key": "spot", "operator": "Exists"}]})), "NoExecute"),
        (flavor("f").spec(json!({"nodeLabels": {"a": "b"}})), "spec.nodeLabels"),
        (pod("p").annotation("kueue.x-k8s.io/retriable-in-group", "false"), "retriable-in-group"),
        (pod("p").annotation("kueue.x-k8s.io/podset-group-name", "g"), "podset-group-name"),
        (pod("p").annotation("volcano.sh/task-priority", "1"), "task-priority"),
        (volcano_queue("q"), "spec.weight"),
        (capped().spec(json!({"dequeueStrategy": "fifo"})), "fifo"),
        (capped().spec(json!({"affinity": {"nodeGroupAffinity": {}}})), "spec.affinity"),
        (owned_by(group().spec(json!({"minMember": 2})), "apps/v1", "StatefulSet", "x"), "group-min-member"),
        (coscheduling_group("g", 1).spec(json!({"scheduleTimeoutSeconds": 60})), "scheduleTimeoutSeconds"),
    ];
    for (objects, words) in cases {
        let mut findings = rehearse(&beside(), objects).0;
        findings.retain(|finding| finding.code == "Different");
        assert!(matches!(&findings[..], [only] if only.problem.contains(words)), "{words}: {findings:?}");
    }
}

#[test]
fn equal_findings_are_one_and_a_users_text_is_harmless() {
    let name = "a\u{1b}[2J\u{9b}\u{202e}\n";
    let findings = rehearse(&beside(), with_unsupported_field(pods("p", 7)).and(pod(name).in_local_queue(name))).0;
    let report = Report::new(findings, 1, "someone".into());
    let (mut text, mut json) = (Vec::new(), Vec::new());
    report.write_text(&mut text).unwrap();
    report.write_json(&mut json).unwrap();
    let parsed: Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(parsed["findings"][0]["objects"], json!([{"kind": "Pod", "namespace": "default", "name": name}]));
    assert_eq!((elements(&parsed["findings"][1]["objects"]).len(), &parsed["summary"]["errors"]), (7, &json!(2)));
    let [text, json] = [text, json].map(|output| String::from_utf8(output).unwrap());
    assert!(text.contains("Pod default/p-4, and 2 more\n"), "{text}");
    assert!(!(text + &json).contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}

#[test]
fn kueue_competes_where_its_selectors_meet_tuttis() {
    let deployment = deployment("kueue", json!({"image": "mirror.example.com:5000/kueue:v0.19.2"}));
    assert!(kueue::is_manager(&deployment) && !volcano::is_scheduler(&deployment));
    let apart = json!({"matchExpressions": [{"key": "tutti", "operator": "DoesNotExist"}]});
    let look = |config: Config, settings: Option<Value>, hook: &Value, objects: Objects| {
        let hooks =
            json!({"metadata": {"name": "kueue"}, "webhooks": [{"name": "mjob.kb.io", "namespaceSelector": hook}]});
        let managers = [kueue::Manager { deployment: &deployment, settings }];
        headings(kueue::findings(&config, &rehearse(&config, objects).1, &managers, &[hooks], &[]))
    };
    let (queue, settings) = (|| kueue_queue("team", 8), Some(json!({"managedJobsNamespaceSelector": apart})));
    let expected = [
        "error KueueCompetes: Namespace default, Namespace other",
        "error KueueCompetes: Namespace kube-system, Namespace other",
        "error QueueStatus: Deployment system/kueue",
    ];
    assert_eq!(look(Config::default(), None, &apart, queue()), expected);
    assert_eq!(look(beside(), settings.clone(), &json!({}), queue()), ["error KueueCompetes: Namespace default"]);
    assert_eq!(look(beside(), settings.clone(), &apart, queue()), [""; 0]);
    let shared = queue().and(local_queue("team", "team").in_namespace("other"));
    assert_eq!(look(beside(), settings, &apart, shared), ["warning SharedQuota: ClusterQueue team"]);
}

#[test]
fn kueues_settings_and_waiting_work_are_pointed_out() {
    let file = "apiVersion: config.kueue.x-k8s.io/v1beta2\nmanagedJobsNamespaceSelector: {matchLabels: {a: b}}\n\
                fairSharing: {}\nresources: {excludeResourcePrefixes: [example.com/]}\n";
    let settings = kueue::settings_in(json!({"data": {"notes": "[", "config.yaml": file}}));
    let deployment = deployment("kueue", json!({"image": "kueue"}));
    let managers = [kueue::Manager { deployment: &deployment, settings }];
    let workload = |version, kind, name, condition: &str| {
        let status = json!({"status": {"conditions": [{"type": condition, "status": "True"}]}});
        let objects = object("kueue.x-k8s.io/v1beta2", "Workload", name).in_namespace("default").with(status);
        owned_by(objects, version, kind, name).first().clone()
    };
    let workloads = [
        workload("batch/v1", "Job", "runs", "Admitted"),
        workload("batch/v1", "Job", "waits", "QuotaReserved"),
        workload("ray.io/v1", "RayJob", "ray", "QuotaReserved"),
    ];
    let (mut config, territory) = (beside(), rehearse(&beside(), pod("p")).1);
    let expected = [
        "warning Different: Deployment system/kueue",
        "warning Different: Deployment system/kueue",
        "warning WaitsForKueue: Job default/waits, RayJob default/ray",
    ];
    assert_eq!(headings(kueue::findings(&config, &territory, &managers, &[], &workloads)), expected);
    (config.fair_sharing.enable, config.queueing.exclude_resource_prefixes) = (true, vec!["example.com/".into()]);
    assert_eq!(kueue::findings(&config, &territory, &managers, &[], &[]), []);

    let mut left = [workloads[0].clone()];
    left[0]["metadata"]["finalizers"] = json!(["kueue.x-k8s.io/resource-in-use"]);
    assert_eq!(kueue::findings(&config, &territory, &managers, &[], &left), []);
    assert_eq!(
        headings(kueue::findings(&config, &territory, &[], &[], &left)),
        ["note LeftByKueue: Workload default/runs"]
    );
}

#[test]
fn volcano_competes_for_the_names_that_both_answer_to() {
    let config = config(json!({"schedulerNames": ["tutti", "volcano"], "writeQueueStatus": false}));
    for (args, errors) in [
        (json!(["-v=3"]), 1),
        (json!(["--scheduler-name=old"]), 0),
        (json!(["--scheduler-name", "volcano", "--scheduler-name=tutti"]), 2),
    ] {
        let mut deployment = deployment("batch", json!({"image": "volcanosh/vc-scheduler@sha256:00", "args": args}));
        assert!(volcano::is_scheduler(&deployment));
        let report = Report::new(volcano::findings(&config, &deployment), 1, String::new());
        assert_eq!((report.count(Severity::Error), report.count(Severity::Warning)), (errors, 1), "{args}");
        deployment["spec"]["replicas"] = 0.into();
        assert!(!volcano::is_scheduler(&deployment));
    }
}

/// With the end-to-end tests, which run as that account, this keeps the check's list complete.
#[test]
fn it_asks_for_every_right_that_the_chart_gives() {
    let needed =
        rights::needed(&Config::default(), &ObjectKey { namespace: "tutti-system".into(), name: "tutti".into() });
    let manifests = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/tutti.yaml")).unwrap();
    let roles = documents(&manifests).unwrap().into_iter().filter(|document| document["metadata"]["name"] == "tutti");
    let rules: Vec<Value> = roles.flat_map(|role| elements(&role["rules"]).to_vec()).collect();
    assert!(rules.len() > 10);
    for rule in &rules {
        for (resource, verb) in elements(&rule["resources"])
            .iter()
            .flat_map(|element| elements(&rule["verbs"]).iter().map(move |verb| (element, verb)))
        {
            let is_it = |right: &rights::Right| {
                let name = format!("{}/{}", right.plural, right.subresource);
                rule["apiGroups"][0] == right.group && *resource == name.trim_end_matches('/') && *verb == right.verb
            };
            assert!(needed.iter().any(is_it), "the check doesn't ask for {verb} on {resource}");
        }
    }
}

#[test]
fn a_kueue_that_ignores_its_namespace_selector_is_named() {
    let gate = "--feature-gates=ManagedJobsNamespaceSelectorAlwaysRespected=true";
    let territory = rehearse(&beside(), pod("p")).1;
    for (version, arguments, is_named) in [("v0.14.2", "", true), ("v0.14.2", gate, false), ("v0.15.0", "", false)] {
        let deployment = deployment("kueue", json!({"image": format!("kueue:{version}"), "args": [arguments]}));
        let findings = kueue::findings(
            &beside(),
            &territory,
            &[kueue::Manager { deployment: &deployment, settings: None }],
            &[],
            &[],
        );
        assert_eq!(
            findings.iter().any(|finding| finding.remedy.contains("Upgrade")),
            is_named,
            "{version} {arguments}"
        );
    }
}
