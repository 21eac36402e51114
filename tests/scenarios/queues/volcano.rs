//! What Volcano's queues have that Kueue's don't.

use super::*;

fn gang(name: &str, size: usize, queue: &str) -> Objects {
    volcano_gang(name, size).in_volcano_queue(queue)
}

#[test]
fn a_podless_group_is_inqueue_once_its_resources_fit_and_holds_nothing() {
    let queue = volcano_queue("q").spec(json!({"capability": {GPU: "16"}}));
    let podless = volcano_group("podless", 2).spec(json!({"minResources": {GPU: "16"}})).in_volcano_queue("q");
    let mut world = World::new(nodes(4).and(queue).and(gang("first", 1, "q")));
    world.create(podless);
    let status = world.group_status(Kind::VolcanoPodGroup, "podless");
    assert_eq!((&status["phase"], &status["conditions"][0]["reason"]), (&json!("Pending"), &json!("QuotaExceeded")));
    world.finish("first");
    world.pass(3);
    assert_eq!(world.group_status(Kind::VolcanoPodGroup, "podless")["phase"], "Inqueue");
    world.create(gang("second", 2, "q"));
    assert_eq!(world.bound("second"), 2);
    assert_eq!(world.group_status(Kind::VolcanoPodGroup, "podless")["phase"], "Inqueue");
}

#[test]
fn a_closed_queue_starts_nothing_and_keeps_what_runs() {
    let mut world = World::new(nodes(2).and(volcano_queue("q")).and(gang("running", 1, "q")));
    world.change(Kind::VolcanoQueue, "q", |queue| queue["status"]["state"] = "Closed".into());
    world.create(gang("new", 1, "q"));
    assert_eq!((world.bound("running"), world.code("new")), (1, "QueueStopped".into()));
}

#[test]
fn a_parents_capability_caps_its_children_together() {
    let parent = volcano_queue("parent").spec(json!({"capability": {GPU: "16"}}));
    let children = volcano_queue("x").and(volcano_queue("y")).spec(json!({"parent": "parent", "reclaimable": false}));
    let mut world = World::new(nodes(4).and(parent).and(children).and(gang("first", 2, "x")));
    world.create(gang("second", 1, "y").and(gang("inner", 1, "parent")));
    assert_mentions(&world.says("second"), &["QuotaExceeded", "Queue parent"]);
    assert_mentions(&world.says("inner"), &["NotPermitted", "child queues"]);
}

#[test]
fn a_queue_with_a_higher_priority_is_served_first_and_reclaimed_from_last() {
    let queue = |name, priority: i32, gpus: &str| {
        volcano_queue(name).spec(json!({"priority": priority, "deserved": {GPU: gpus}}))
    };
    let queues = queue("low", 0, "0").and(queue("high", 5, "0")).and(queue("owner", 0, "8"));
    let mut world = World::new(nodes(1).and(queues).and(gang("of-low", 1, "low")).and(gang("of-high", 1, "high")));
    assert_eq!((world.bound("of-low"), world.bound("of-high")), (0, 1));
    world.create(node("second"));
    world.pass(60);
    world.finish("of-high");
    world.create(gang("young", 1, "high"));
    world.create(gang("claimant", 1, "owner"));
    assert_eq!(world.api.evicted, ["of-low-0"]);
}

#[test]
fn affinity_keeps_a_queue_to_its_node_groups() {
    let grouped = |name: &str| node(name).label("volcano.sh/nodegroup-name", name);
    let affinity = json!({"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["b"]}});
    let queue = volcano_queue("q").spec(json!({"affinity": affinity}));
    let mut world =
        World::new(grouped("a").and(grouped("b")).and(queue).and(gang("first", 1, "q")).and(gang("second", 1, "q")));
    assert_eq!(world.code("second"), "NoFit");
    assert_eq!(world.nodes_of("first"), ["b"]);
}

#[test]
fn a_tree_that_makes_no_sense_is_inactive_where_it_does_not() {
    let child =
        |name, parent: &str, gpus: &str| volcano_queue(name).spec(json!({"parent": parent, "deserved": {GPU: gpus}}));
    let trees = [
        (child("q", "missing", "8"), "Queue missing"),
        (child("q", "p", "8").and(child("p", "q", "8")), "cycle of p, q"),
        (child("p", "root", "8").and(child("first", "p", "8")).and(child("q", "p", "1")), "makes 9"),
    ];
    for (tree, cause) in trees {
        let gangs = gang("stuck", 1, "q").and(gang("fine", 1, "r"));
        let mut world = World::new(nodes(2).and(tree).and(volcano_queue("r")).and(gangs));
        assert_mentions(&world.says("stuck"), &["QueueStopped", cause]);
        assert_eq!(world.bound("fine"), 1);
    }
}

#[test]
fn a_guarantee_is_withheld_from_unqueued_gangs_and_while_a_node_is_out() {
    let queues = volcano_queue("q").spec(json!({"guarantee": {"resource": {GPU: "8"}}})).and(volcano_queue("r"));
    let mut world = World::new(nodes(2).and(node("out").spec(json!({"unschedulable": true}))).and(queues));
    world.create(pod("first"));
    world.create(pod("second").and(gang("third", 2, "r")));
    assert_eq!((world.code("second"), world.code("third")), ("QuotaExceeded".into(), "QuotaExceeded".into()));
    world.create(gang("owner", 1, "q"));
    assert_eq!((world.bound("first"), world.bound("owner")), (1, 1));
}

#[test]
fn weights_divide_what_is_in_service_and_what_a_deserving_queue_leaves_idle() {
    let cordoned = node("out").spec(json!({"unschedulable": true}));
    for other in [cordoned, volcano_queue("idle").spec(json!({"deserved": {GPU: "8"}}))] {
        let elastic = volcano_group("first", 1).and(pods("first", 8).gpus(1).in_volcano_group("first"));
        let queues = volcano_queue("q").and(volcano_queue("r"));
        let mut world = World::new(nodes(1).and(other).and(queues).and(elastic.in_volcano_queue("q")));
        world.create(gang("second", 4, "r").gpus(1));
        assert_eq!((world.bound("first"), world.bound("second")), (4, 4));
    }
}

#[test]
fn a_namespace_names_the_queue_of_gangs_that_name_none() {
    const QUEUE_NAME: &str = "scheduling.volcano.sh/queue-name";
    let queues = volcano_queue("capped").spec(json!({"capability": {GPU: "8"}})).and(volcano_queue("open"));
    let mut world = World::new(nodes(8).and(queues).and(namespace("default").annotation(QUEUE_NAME, "capped")));
    world.create(pod("theirs").foreign().on_node("node-7").and(pod("first")));
    world.create(gang("grouped", 1, "default").and(job("plain", 1)).and(gang("named", 1, "open")));
    assert_eq!(["first", "grouped", "plain", "named"].map(|gang| world.bound(gang)), [1, 0, 0, 1]);
    assert_eq!(world.gpus_used("capped"), 8);
    assert_mentions(&world.says("grouped"), &["QuotaExceeded", "Queue capped"]);

    world.change(Kind::Namespace, "default", |namespace| {
        namespace["metadata"]["annotations"][QUEUE_NAME] = "gone".into()
    });
    assert_mentions(&world.says("grouped"), &["QueueNotFound", "Queue gone", "of namespace default"]);
    world.change(Kind::Namespace, "default", |namespace| {
        namespace["metadata"]["annotations"][QUEUE_NAME] = "open".into()
    });
    assert_eq!(["grouped", "plain"].map(|gang| world.bound(gang)), [1, 1]);
    assert_eq!(world.gpus_used("capped"), 8);
}

#[test]
fn a_job_states_its_minimum_in_volcanos_annotation() {
    let start = |minimum| {
        World::new(nodes(2).and(job("train", 4).annotation("scheduling.volcano.sh/group-min-member", minimum)))
    };
    assert_eq!(["2", "3"].map(|minimum| start(minimum).bound("train")), [2, 0]);
    assert_mentions(&start("most").says("train"), &["Invalid", "group-min-member"]);
}
