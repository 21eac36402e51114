//! Gangs that their queue refuses or holds back.

use tutti::scheduler::Input;

use super::*;

fn team_with(kind: &str, spec: Value) -> Objects {
    team(4, 32).spec_of(kind, spec)
}

/// The flavors `fast` and `slow`, with a node each. The queue has so many GPUs of them.
fn two_flavors(fast: i64, slow: i64) -> Objects {
    let pool = |name| node(name).label("pool", name).and(flavor(name).spec(json!({"nodeLabels": {"pool": name}})));
    pool("fast").and(pool("slow")).and(kueue_queue("a", 0).quota(&[("fast", fast), ("slow", slow)]))
}

fn resource_quota(hard: Value) -> Objects {
    object("v1", "ResourceQuota", "cap").spec(json!({"hard": hard}))
}

#[test]
fn refused() {
    let mut reasons = Reasons::default();
    let mut add = |title, cluster| reasons.add(title, cluster, queued(1));
    add("no LocalQueue", nodes(1));
    add("no ClusterQueue", local_queue("a", "absent"));
    add("no namespaceSelector", team_with("ClusterQueue", json!({"namespaceSelector": null})));
    add("another namespace", team_with("ClusterQueue", json!({"namespaceSelector": {"matchLabels": {"team": "a"}}})));
    add("a stopped ClusterQueue", team_with("ClusterQueue", json!({"stopPolicy": "Hold"})));
    add("a stopped LocalQueue", team_with("LocalQueue", json!({"stopPolicy": "HoldAndDrain"})));
    add("a missing flavor", team(1, 8).quota(&[("absent", 8)]));
    add("a missing Topology", team_with("ResourceFlavor", json!({"nodeLabels": {"a": "b"}, "topologyName": "absent"})));
    add("an invalid field", team(1, -8));
    let checks = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "provision"}]}});
    add("a missing admission check", team_with("ClusterQueue", checks));
    let unsupported = json!({"concurrentAdmissionPolicy": {}});
    add("an unsupported field", team_with("ClusterQueue", unsupported.clone()));
    add("both", team(1, -8).spec_of("ClusterQueue", unsupported));
    add(
        "a cycle of cohorts",
        team(1, 8).in_cohort("x").and(cohort("x").in_cohort("y")).and(cohort("y").in_cohort("x")),
    );

    let mut add = |title, queues| reasons.add(title, nodes(1).and(queues), train(1).in_volcano_queue("a"));
    add("no Volcano Queue", volcano_queue("b"));
    add("a closed Queue", volcano_queue("a").with(json!({"status": {"state": "Closed"}})));
    add("a Queue without its parent", volcano_queue("a").spec(json!({"parent": "absent"})));
    add("a Queue with children", volcano_queue("a").and(volcano_queue("b").spec(json!({"parent": "a"}))));
    let default = namespace("default").annotation("scheduling.volcano.sh/queue-name", "absent");
    reasons.add("the namespace's Queue is missing", default, train(1));
    reasons.of("no queue", &mut World::configured(json!({"queueing": {"unqueued": "Reject"}}), pod("train")));

    let mut world = World::new(team(1, 8));
    world.kill();
    Kind::ALL.iter().filter(|&&kind| kind != Kind::ClusterQueue).for_each(|&kind| world.relist(kind));
    world.step([Input::Unreadable(Kind::ClusterQueue, [].into())]);
    world.create(queued(1));
    reasons.of("queues that can't be listed", &mut world);
    assert_snapshot!(reasons.0);
}

#[test]
fn quota() {
    let mut reasons = Reasons::default();
    let busy = |size| queued_job("busy", size, "a");
    reasons.add("used up", team(4, 16).and(busy(1)), queued(2));
    let cohort = team(4, 8).and(kueue_queue("b", 8)).in_cohort("lab");
    reasons.add("nothing to borrow", cohort.and(queued_job("busy", 1, "b")), queued(2));
    reasons.add("never enough", team(4, 8), queued(2));
    reasons.add("not covered", team(1, 8), queued(1).pod_spec(asking(json!({"ephemeral-storage": "1"}))));

    let in_queue = |name, size| volcano_gang(name, size).in_volcano_queue("a");
    let capped = nodes(4).and(volcano_queue("a").spec(json!({"capability": {GPU: "16"}})));
    reasons.add("a capability", capped.clone().and(in_queue("busy", 1)), in_queue("train", 2));
    let unmade = volcano_group("train", 3).in_volcano_queue("a").spec(json!({"minResources": {GPU: "24"}}));
    reasons.add("minResources above the capability", capped, unmade);
    let guaranteed = volcano_queue("b").spec(json!({"guarantee": {"resource": {GPU: "16"}}}));
    let shared = nodes(4).and(volcano_queue("a")).and(guaranteed);
    reasons.add("another's guarantee", shared.clone().and(in_queue("busy", 1)), in_queue("train", 2));
    reasons.add("never enough beside a guarantee", shared, in_queue("train", 3));

    let capped = |hard| team(4, 32).and(resource_quota(hard));
    reasons.add("a ResourceQuota that is used up", capped(json!({"pods": "2"})).and(busy(1)), queued(2));
    reasons.add("a ResourceQuota that is too small", capped(json!({"requests.memory": "1Gi"})), queued(2));
    reasons.add("a ResourceQuota of what is not stated", capped(json!({"limits.cpu": "8"})), queued(2));

    let ranked = preempting(team(2, 16), json!({"withinClusterQueue": "LowerPriority"}));
    let mut world = World::new(ranked.and(resource_quota(json!({format!("requests.{GPU}"): "24"}))));
    world.create(queued_job("low", 1, "a").and(priority(busy(1).gpus(7), 9)));
    world.slow_shutdown = true;
    world.create(priority(queued_job("urgent", 1, "a"), 10));
    world.create(priority(queued(16).gpus(1).spec(json!({"completions": 99})), 9));
    reasons.of("a ResourceQuota that is promised", &mut world);
    assert_snapshot!(reasons.0);
}

#[test]
fn flavors() {
    let mut reasons = Reasons::default();
    let busy = || queued_job("one", 1, "a").and(queued_job("two", 1, "a"));
    let selecting = |pool: &str| queued(1).pod_spec(json!({"nodeSelector": {"pool": pool}}));
    reasons.add("no quota in either", two_flavors(8, 8).and(busy()), queued(1));
    reasons.add("no node in either", two_flavors(16, 16).and(busy()), queued(1));
    reasons.add("no node in one, and no quota in the other", two_flavors(16, 8).and(busy()), queued(1));
    reasons.add("never enough of either", two_flavors(8, 16), queued(2));
    reasons.add("one is ruled out", two_flavors(16, 16).and(busy()), selecting("fast"));
    reasons.add("both are ruled out", two_flavors(8, 8), selecting("other"));
    let taints = json!({"nodeTaints": [{"key": "spot", "value": "true", "effect": "NoSchedule"}]});
    reasons.add("a flavor's taint", team_with("ResourceFlavor", taints), queued(1));
    let unequal = (0..12).map(|index| member("train", &format!("train-{index}")).gpus(2).cpus(1 + index));
    let gang = volcano_group("train", 12).and(unequal.collect()).in_local_queue("a");
    reasons.add("too many combinations", two_flavors(99, 99), gang);
    assert_snapshot!(reasons.0);
}

#[test]
fn other_gangs() {
    let mut reasons = Reasons::default();
    let strict = || team_with("ClusterQueue", json!({"queueingStrategy": "StrictFIFO"}));
    let head = |size| priority(queued_job("head", size, "a"), 7);
    reasons.add("behind one that waits", strict().and(priority(job("busy", 2), 9)).and(head(3)), queued(1));
    reasons.add("behind one that never fits", strict().and(head(5)), queued(1));

    let mut world = World::new(nodes(2).and(volcano_gang("low", 2)));
    world.slow_shutdown = true;
    world.create(priority(job("train", 2), 9));
    reasons.of("victims that are shutting down", &mut world);

    let declared = pod("busy").annotation("scheduling.tutti.dev/max-runtime", "1h");
    for (title, busy) in [("an end", declared), ("no end", pod("busy"))] {
        let mut world = World::new(nodes(2).and(busy).and(volcano_gang("large", 2)));
        world.pass(900);
        world.create(pod("train"));
        reasons.of(&format!("behind a starving gang, with {title} in sight"), &mut world);
        reasons.of_gang("that gang", &mut world, "large");
    }
    let mut world = World::new(team(4, 16).and(queued_job("busy", 1, "a")).and(queued_job("large", 2, "a")));
    world.pass(900);
    world.create(queued(1));
    reasons.of("behind a gang that starves for quota", &mut world);
    assert_snapshot!(reasons.0);
}
