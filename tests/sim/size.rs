//! `tutti-sim size`.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

/// Twenty jobs of one node and one hour, all at once. The last four are of the queue `b`.
fn twenty_jobs() -> Sim {
    let rows: String = (0..20).map(|job| format!("j{job},0,1h,8,{}\n", if job < 16 { "a" } else { "b" })).collect();
    Sim::new().file("jobs.csv", format!("id,submit,duration,gpus,queue\n{rows}")).asking("size")
}

fn fewest(sim: Sim, flags: &str) -> Value {
    sim.with(flags).run().json["nodes"].take()
}

#[test]
fn the_answer_follows_the_share_the_time_the_queue_and_the_node() {
    for (flags, nodes) in [
        ("--within 0s", 19),
        ("--within 0s --share 100", 20),
        ("--within 1h --share 50%", 5),
        ("--within 1h --share 50% --queue a", 4),
        ("--within 1h --share 50% --queue a --queue b", 9),
        ("--within 0s --gpus-per-node 16", 10),
        ("--within 1d", 1),
    ] {
        assert_eq!(fewest(twenty_jobs(), flags), nodes, "{flags}");
    }
}

#[test]
fn the_neighbours_are_shown_and_any_number_of_threads_gives_the_same() {
    let sim = twenty_jobs().with("--within 1h --neighbours 3");
    assert_eq!(sim.prints("--threads 1"), sim.prints("--threads 5"));
    let tried = sim.run().json["tried"].take();
    let near = tried.as_array().unwrap().iter().filter(|tried| (7..=13).contains(&tried["nodes"].as_u64().unwrap()));
    let near: Vec<_> = near.map(|near| json!([near["isMet"], near["shares"][0]])).collect();
    let expected =
        json!([[false, 0.7], [false, 0.8], [false, 0.9], [true, 1.0], [true, 1.0], [true, 1.0], [true, 1.0]]);
    assert_eq!(json!(near), expected);
}

#[test]
fn it_says_when_a_larger_cluster_does_worse() {
    // From 2 nodes on, `wide` can start, and then it is in the way of the rest.
    let small: String = (1..=4).map(|job| format!("s{job},{},60,8\n", job * 100)).collect();
    let sim = Sim::new().file("jobs.csv", format!("id,submit,duration,gpus\nwide,0,9000,16\n{small}")).asking("size");
    let table = sim.with("--within 1m --share 80").table();
    assert!(table.contains("With 1 node of 8 GPUs") && table.contains("with 2 nodes, the target is missed"), "{table}");
}

#[test]
fn nodes_are_added_to_the_input_s_and_can_be_like_one_of_them() {
    let picky = |name| pod(name, 8).set("spec.nodeSelector", json!({"pool": "fast"})).lasting("1h");
    let fast = node("fast", 8).set("metadata.labels", json!({"pool": "fast"}));
    let sim = || Sim::of([fast.clone(), picky("x"), picky("y"), picky("z")]).asking("size");
    let answer = sim().with("--within 1m --like fast").run().json;
    assert_eq!(json!([answer["nodes"], answer["added"]]), json!([3, 2]));
    assert_eq!(fewest(sim(), "--within 1m"), Value::Null);
    assert!(sim().with("--within 2h").table().contains("With the input's 1 node,"));
    sim().with("--within 1m --like slow").is_refused_with("the input has no node slow; name one such as fast");
}

#[test]
fn it_says_when_quota_and_not_nodes_is_lacking() {
    let sim = || twenty_jobs().file("queues.json", two_teams(32, 8));
    assert!(sim().with("--within 0s").table().contains("add --scale-quotas"));
    assert_eq!(fewest(sim(), "--within 0s --scale-quotas"), 19);
}

#[test]
fn a_gang_that_may_yet_start_in_time_is_no_miss() {
    assert_eq!(fewest(twenty_jobs(), "--within 2h --until 1h"), 1);
    assert_eq!(fewest(twenty_jobs(), "--within 30m --until 45m"), 19);
}

#[test]
fn a_target_that_means_nothing_is_refused() {
    twenty_jobs().with("--within 1h --queue c").is_refused_with("no gang names the queue c; the gangs name a, b");
    twenty_jobs().with("--within 1h --share 0.95").is_refused_with("write 0.95% or 95%");
    twenty_jobs().with("--within 1h --share 101").is_refused_with("up to 100");
    twenty_jobs().with("--within 60").is_refused_with("is not a duration");
    Sim::of([node("n", 8), pod("p", 1).running_on("n")]).asking("size").with("--within 1h").is_refused_with("no gang");
}

#[test]
fn the_quota_of_each_flavor_grows_with_its_nodes() {
    let kueue = |kind, name| object("kueue.x-k8s.io/v1beta2", kind, name);
    let quota = |flavor: &str| json!({"name": flavor, "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 8}]});
    let groups = json!([{"coveredResources": ["nvidia.com/gpu"], "flavors": [quota("old"), quota("new")]}]);
    let [queue, local] = team("a", 0);
    let mut objects = vec![queue.set("spec.resourceGroups", groups), local];
    for model in ["old", "new"] {
        objects.push(kueue("ResourceFlavor", model).set("spec.nodeLabels.model", model));
        objects.push(node(model, 8).set("metadata.labels.model", model));
    }
    let rows: String = (0..5).map(|job| format!("j{job},0,1h,8,a\n")).collect();
    let sim =
        || Sim::of(objects.clone()).file("jobs.csv", format!("id,submit,duration,gpus,queue\n{rows}")).asking("size");
    assert!(sim().with("--within 0s --like new").table().contains("add --scale-quotas"));
    assert_eq!(fewest(sim(), "--within 0s --like new --scale-quotas"), 5);
    let table = sim().with("--within 0s --scale-quotas").table();
    assert!(table.contains("--like") && !table.contains("add --scale-quotas"), "{table}");
}

#[test]
fn it_proposes_no_scaling_that_would_be_refused() {
    let capped = |name| {
        object("scheduling.volcano.sh/v1beta1", "Queue", name).set("spec.capability", json!({"nvidia.com/gpu": 8}))
    };
    let sim = twenty_jobs().file("queues.json", json!([capped("a"), capped("b")]).to_string());
    let table = sim.with("--within 0s").table();
    assert!(table.contains("Quota holds the gangs back. Raise it with --set."), "{table}");
}
