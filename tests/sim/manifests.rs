//! The forms that manifests come in.

use serde_json::json;

use crate::harness::Sim;
use crate::objects::*;

const YAML: &str = "\
# Source: chart/templates/empty.yaml
---
---
apiVersion: v1
kind: List
items:
  - &pod
    apiVersion: v1
    kind: Pod
    metadata: {name: n, creationTimestamp: null}
    spec:
      containers:
        - {name: main, resources: {limits: {nvidia.com/gpu: 8}}}
  - <<: *pod
    metadata: {name: é}
---
";

#[test]
fn every_form_gives_the_same_result() {
    let (a, b) = (pod("n", 8), pod("é", 8));
    let untyped = [&a, &b].map(|pod| json!({"metadata": pod["metadata"], "spec": pod["spec"]}));
    let utf16: Vec<u8> = format!("\u{feff}{YAML}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = Sim::of([a.clone(), b.clone()]).with("--nodes 1x8").run().stdout;
    for sim in [
        Sim::new().file("a.yaml", YAML),
        Sim::new().file("a.YML", format!("\u{feff}{}", YAML.replace('\n', "\r\n"))),
        Sim::new().file("a.txt", utf16),
        Sim::new().stdin(YAML),
        Sim::new().file("a.json", json!({"apiVersion": "v1", "kind": "PodList", "items": untyped}).to_string()),
        Sim::new().file("a.json", json!([a, b]).to_string()),
        Sim::new().file("a.json", format!("{a:#}\n{b:#}")),
        Sim::new()
            .write("d/10/b.json", b.to_string())
            .write("d/9.yaml", a.to_string())
            .write("d/.x.yaml", "[")
            .with("d"),
    ] {
        let results = sim.with("--nodes 1x8").run();
        assert_eq!((results.stdout, results.stderr.as_str()), (expected.clone(), ""));
    }
}

#[test]
fn a_configuration_may_lie_among_the_manifests() {
    let sim = Sim::new()
        .write("d/pod.json", pod("p", 1).to_string())
        .write("d/config.yaml", "{apiVersion: scheduling.tutti.dev/v1alpha1, kind: SchedulerConfiguration}")
        .with("d --nodes 1x8");
    sim.run().has_said("SchedulerConfiguration is not in effect; give it with --config");
    assert_eq!(sim.with("--config d/config.yaml").run().stderr, "");
}

#[test]
fn other_workloads_give_a_warning_and_other_kinds_one_line() {
    let replica_set = other("apps/v1", "ReplicaSet").set("spec.template", pod("p", 1));
    let results = Sim::of([
        pod("p", 1),
        replica_set.clone(),
        replica_set,
        other("example.com/v1", "Job"),
        other("v1", "ConfigMap"),
        other("v1", "Service"),
        other("v1", "Service"),
    ]);
    let results = results.with("--nodes 1x8").run();
    results.has_said("warning: input.yaml: ReplicaSet other is left out");
    results.has_said("(and 1 more like it)");
    results.has_said("warning: input.yaml: Job other is left out: example.com/v1 Job is not read");
    results.has_said("note: skipped what the simulator doesn't read: ConfigMap (1), Service (2)\n");
    assert_eq!(results.stderr.lines().count(), 3);
}

#[test]
fn namespaces_exist_with_their_name_as_a_label() {
    let input = [pod("a", 1).set("metadata.namespace", "team"), pod("b", 1)];
    let config = "managedNamespaces: {matchLabels: {kubernetes.io/metadata.name: team}}";
    let results = Sim::of(input).with("--nodes 1x8").config(config).run();
    assert_eq!([&results.gang("a")["namespace"], &results.gang("b")["namespace"]], ["team", "default"]);
    assert_eq!([&results.gang("a")["state"], &results.gang("b")["state"]], ["Running", "Pending"]);
}

#[test]
fn a_node_has_110_pod_slots_unless_it_says_otherwise() {
    let small = node("n", 0).set("status.allocatable.pods", 3);
    let by_capacity = node("n", 0).set("status", json!({"capacity": {"cpu": 1}}));
    for (node, running) in [(node("n", 0), 110), (by_capacity, 110), (small, 3)] {
        assert_eq!(Sim::of([node, pod("p", 0).sim("replicas", "111")]).run().summary()["running"], running);
    }
}

#[test]
fn copies_of_a_node_have_their_own_host_names() {
    let nodes = node("n", 8).set("metadata.labels", json!({"kubernetes.io/hostname": "n"})).sim("replicas", "3");
    let picky = pod("p", 1).set("spec.nodeSelector", json!({"kubernetes.io/hostname": "n-1"}));
    assert_eq!(Sim::of([nodes, picky]).run().placed("p", "node"), ["n-1"]);
}

#[test]
fn the_nodes_flag_makes_nodes_of_96_cpus_and_1ti() {
    let asking = |name: &str, cpu: &str, memory: &str| {
        pod(name, 0).set("spec.resources.requests", json!({"cpu": cpu, "memory": memory}))
    };
    let input =
        [asking("all", "96", "1Ti"), asking("cpu", "96001m", "0"), asking("memory", "0", "1025Gi"), pod("gpu", 4)];
    let results = Sim::of(input).with("--nodes 1x0 --nodes 1x4").run();
    assert_eq!([results.placed("all", "node"), results.placed("gpu", "node")], [["node-0"], ["node-1"]]);
    assert_eq!([results.waits_for("cpu"), results.waits_for("memory")], ["NeverFits"; 2]);
}

#[test]
fn generated_names_differ() {
    let nameless = job("", 1, 1).set("metadata", json!({"generateName": "run-"}));
    assert_eq!(Sim::of([nameless.clone(), nameless]).with("--nodes 1x8").run().names(), ["run-0", "run-1"]);
}

#[test]
fn a_priority_class_that_is_not_there_gives_a_warning() {
    let results =
        Sim::of([job("j", 1, 1).set("spec.template.spec.priorityClassName", "high")]).with("--nodes 1x8").run();
    results.has_said("Job default/j: spec.template.spec.priorityClassName: the input has no PriorityClass high");
}

#[test]
fn what_helm_says_about_a_chart_that_it_pulled_is_no_object() {
    let text =
        format!("Pulled: example.com/chart:1\nDigest: sha256:00\n---\n# Source: chart/pod.yaml\n{}", pod("p", 1));
    assert_eq!(Sim::new().stdin(&text).with("--nodes 1x8").run().runs("p"), ["0-: 1"]);
}

#[test]
fn a_namespace_that_a_cluster_would_refuse_gives_a_warning() {
    let results = Sim::of([pod("p", 1).set("metadata.namespace", "Default ")]).with("--nodes 1x8").run();
    results.has_said("metadata.namespace: a cluster would refuse it");
}

#[test]
fn a_node_has_a_disk_unless_it_states_otherwise() {
    let container = json!({"name": "main", "resources": {"requests": {"ephemeral-storage": "200Gi"}}});
    let scratch = || pod("scratch", 0).set("spec.containers", json!([container])).lasting("1m");
    assert_eq!(Sim::of([scratch()]).with("--nodes 1x8").run().runs("scratch"), ["0-60: 1"]);
    assert_eq!(Sim::of([scratch(), node("n", 8)]).run().runs("scratch"), ["0-60: 1"]);
    let small = node("n", 8).set("status.allocatable.ephemeral-storage", "100Gi");
    assert_eq!(Sim::of([scratch(), small]).run().waits_for("scratch"), "NeverFits");
}

#[test]
fn work_ends_at_its_deadline() {
    let results = Sim::of([
        job("endless", 2, 1).set("spec.activeDeadlineSeconds", 60),
        job("long", 2, 1).set("spec.template.spec.activeDeadlineSeconds", 90).lasting("1h"),
        pod("short", 1).set("spec.activeDeadlineSeconds", 60).lasting("30s"),
    ]);
    let results = results.with("--nodes 1x8").run();
    assert_eq!(["endless", "long", "short"].map(|name| results.runs(name)), [["0-60: 2"], ["0-90: 2"], ["0-30: 1"]]);
    results.has_said("activeDeadlineSeconds: its gang ends after 1m30s");
}

#[test]
fn a_traces_job_outside_the_managed_namespaces_says_so() {
    let config = "managedNamespaces: {matchLabels: {kubernetes.io/metadata.name: team}}";
    let table = Sim::of_trace("id,submit,duration,gpus\na,0,1,1\n").config(config).with("--nodes 1x8").table();
    assert!(table.contains("managedNamespaces leaves out its namespace"), "{table}");
}
