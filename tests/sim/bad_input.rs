//! Bad manifests, configurations and flags: exit status 2, and one line that says where and what.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

#[test]
fn a_bad_field_is_named_with_its_file_and_object() {
    let requests = json!([{"resources": {"requests": {"cpu": "2 cores"}}}]);
    for (object, words) in [
        (
            pod("p", 1).set("spec.containers", requests.clone()),
            "Pod default/p: spec.containers[0].resources.requests.cpu",
        ),
        (
            job("j", 1, 1).set("spec.template.spec.containers", requests),
            "Job default/j: spec.template.spec.containers[0]",
        ),
        (job("j", 1, 1).set("spec.template", Value::Null), "Job default/j: spec.template.spec.containers: a pod needs"),
        (job("j", 1, 1).set("spec.parallelism", -1), "Job default/j: spec.parallelism"),
        (job("j", 1, 1).set("spec.completionMode", "indexed"), "Job default/j: spec.completionMode"),
        (
            pod("p", 1).set("spec.terminationGracePeriodSeconds", "1m"),
            "Pod default/p: spec.terminationGracePeriodSeconds",
        ),
        (group("g", 1).set("spec.minMember", "two"), "PodGroup default/g: spec.minMember"),
        (node("n", 8).set("status", Value::Null), "Node n: status.allocatable: is missing"),
        (pod("", 1), "Pod in document 1: metadata.name: is missing"),
        (pod("p", 1).set("kind", Value::Null), "document 1: kind: is missing"),
        (pod("p", 1).set("kind", "pod"), "document 1: kind: \"pod\" is not a kind; write Pod"),
        (pod("p", 1).set("kind", "Ｐod"), "document 1: kind: \"Ｐod\" is not a kind"),
        (object("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", ""), "document 1: metadata.name: is missing"),
        (other("v1", "List").set("items", json!([pod("p", 1), 7])), "document 1, item 2: is neither"),
    ] {
        Sim::of([object]).is_refused_with(&format!("input.yaml: {words}"));
    }
}

#[test]
fn a_wrong_annotation_is_an_error() {
    let misplaced = json!({"sim.tutti.dev/duration": "1h"});
    for (object, words) in [
        (pod("p", 1).sim("duraton", "1h"), "[sim.tutti.dev/duraton]: is unknown"),
        (pod("p", 1).annotated("sim.tutti.io/duration", "1h"), "[sim.tutti.io/duration]: is unknown"),
        (pod("p", 1).sim("fail-at", "1h"), "[sim.tutti.dev/fail-at]: is unknown"),
        (other("v1", "Namespace").at("1h"), "this kind takes no annotation"),
        (
            pod("p", 1).set("metadata.labels", misplaced.clone()),
            "metadata.labels[sim.tutti.dev/duration]: is not read here",
        ),
        (job("j", 1, 1).set("spec.template.metadata.annotations", misplaced), "is not read here"),
        (pod("p", 1).lasting("90"), "[sim.tutti.dev/duration]: \"90\" is not a duration"),
        (pod("p", 1).sim("checkpoint-every", "0s"), "must be more than 0"),
        (pod("p", 1).sim("replicas", "-1"), "[sim.tutti.dev/replicas]: \"-1\" is not a whole number"),
        (node("n", 8).sim("recover-at", "1h"), "needs a fail-at"),
        (node("n", 8).down("1h", "1h"), "must be later than fail-at"),
    ] {
        Sim::of([object]).is_refused_with(words);
    }
}

#[test]
fn duplicates_are_errors_also_among_copies() {
    Sim::of([group("g", 1)])
        .file("b.json", group("g", 2).to_string())
        .is_refused_with("b.json: PodGroup default/g: metadata.name: duplicate of PodGroup default/g in input.yaml");
    Sim::of([pod("p", 1).sim("replicas", "2"), pod("p-1", 1)]).is_refused_with("duplicate of Pod default/p-1");
    Sim::of([other("v1", "Namespace"), other("v1", "Namespace")]).is_refused_with("duplicate of Namespace other");
    Sim::of([node("node-1", 8)]).with("--nodes 2x8").is_refused_with("--nodes makes a node node-1 too");
    Sim::new().file("a.json", r#"{"kind": "Pod", "kind": "Job"}"#).is_refused_with("the key \"kind\" is there twice");
}

#[test]
fn what_is_too_large_is_refused_before_it_is_made() {
    let most = |object: Value| object.sim("replicas", "100000");
    Sim::of([pod("p", 1).sim("replicas", "100001")]).is_refused_with("the limit of 100000");
    Sim::of([most(node("a", 1)), node("b", 1)])
        .is_refused_with("Node b: there would be more than the limit of 100000 nodes");
    Sim::of([job("j", u32::MAX, 1)]).is_refused_with("spec.parallelism: its gang would have more than the limit");
    Sim::of([job("j", 1, 1).set("spec.completions", u32::MAX)]).is_refused_with("the limit of 2000000");
    Sim::of([most(group("g", 1)), members("g", 100_000, 1)]).is_refused_with("the limit of 2000000");

    let sim = Sim::new().file("a.csv", "");
    std::fs::File::create(sim.path("a.csv")).unwrap().set_len(513 << 20).unwrap();
    sim.is_refused_with("a.csv: is larger than the limit of 512 MiB");
}

#[test]
fn nesting_and_aliases_have_limits() {
    for text in ["[".repeat(100_000), "- ".repeat(100_000), format!("a: {}", "{a: ".repeat(100_000))] {
        Sim::new().file("a.yaml", text).is_refused_with("nested deeper than the limit of 128 levels");
    }
    let levels = |wrap: fn(String) -> String| {
        let level = |level: u32| format!("a{level}: &a{level} {}\n", wrap(format!("*a{},", level - 1).repeat(9)));
        format!("a0: &a0 {{x: 1}}\n{}", (1..20).map(level).collect::<String>())
    };
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000));
    for text in [levels(|aliases| format!("[{aliases}]")), levels(|aliases| format!("{{<<: [{aliases}]}}")), long_text]
    {
        Sim::new().file("a.yaml", text).is_refused_with("aliases expand to more than the limit");
    }
}

#[test]
fn a_file_that_can_t_be_parsed_says_where_and_why() {
    Sim::new().with("absent.yaml").is_refused_with("absent.yaml: can't be read");
    Sim::new().write("d/notes.md", "").with("d").is_refused_with("d: has no .yaml");
    Sim::new().stdin("").is_refused_with("standard input: is empty");
    Sim::new().file("a.gz", b"\x1f\x8b\x08").is_refused_with("is compressed");
    Sim::new()
        .file("a.json", "{\"kind\":\n[1,")
        .is_refused_with("is not valid JSON: EOF while parsing a value at line 2");
    Sim::new().file("a.yaml", "kind: Pod\nname: {{ .Name }}").is_refused_with("Line 2 is a template");
    Sim::new().file("a.yaml", "kind:\u{a0}Pod\nspec: 1").is_refused_with("Line 1 has a no-break space");
}

#[test]
fn a_bad_configuration_or_flag_gets_one_line_too() {
    let sim = || Sim::of([pod("p", 1), other("v1", "Service")]);
    sim()
        .config("queueing: {order: StrictFIFO}")
        .is_refused_with("config.yaml: SchedulerConfiguration: queueing.order");
    sim().with("--nodes 8").is_refused_with("such as 96x8");
    sim().with("--nodes 99999999999x8").is_refused_with("the limit is 100000 nodes");
    sim().with("--until soon").is_refused_with("is not a duration");
    sim().with("--now noon").is_refused_with("is not a time");
    sim().with("-o xml").is_refused_with("table, json");
}

#[test]
fn no_value_in_any_field_causes_a_panic() {
    let job = job("j", 2, 1).lasting("1s").set("spec.template.metadata.labels.a", "b").set("status.succeeded", 0);
    let input =
        json!([node("n", 8).sim("replicas", "1"), job, pod("p", 1).running_on("n-0").in_group("g"), group("g", 1)]);
    let mut pointers = Vec::new();
    collect_pointers(&input, String::new(), &mut pointers);
    for pointer in pointers {
        for odd in [json!(null), json!([]), json!("x"), json!(u32::MAX)] {
            let mut input = input.clone();
            *input.pointer_mut(&pointer).unwrap() = odd.clone();
            let output = Sim::of([input]).command().output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert!(matches!(output.status.code(), Some(0 | 2)), "{odd} at {pointer}: {stderr}");
        }
    }
}

fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.replace('/', "~1"), field));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    for (step, child) in fields.chain(items) {
        collect_pointers(child, format!("{pointer}/{step}"), pointers);
    }
    pointers.push(pointer);
}
