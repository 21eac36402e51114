//! The choice of a flavor, which is part of finding a place.

use super::*;

/// Nodes `old` and `new`, each with a flavor of its name, of which queue `a` has 16 GPUs.
fn two_pools() -> Objects {
    let pool =
        |name: &str| node(name).label("pool", name).and(flavor(name).spec(json!({"nodeLabels": {"pool": name}})));
    pool("old").and(pool("new")).and(kueue_queue("a", 0).quota(&[("old", 16), ("new", 16)]))
}

fn used(world: &mut World, flavor: &str) -> i128 {
    let lines = world.scheduler.queue_reports().queues.into_iter().flat_map(|queue| queue.lines);
    lines.filter(|line| line.flavor == flavor && line.resource == GPU).map(|line| line.used).sum()
}

#[test]
fn a_flavor_with_quota_but_no_place_is_skipped() {
    let mut world = World::new(two_pools().and(queued_job("first", 1, "a")).and(queued_job("second", 1, "a")));
    assert_eq!((world.nodes_of("first"), world.nodes_of("second")), (vec!["old"], vec!["new"]));
    world.restart();
    assert_eq!((used(&mut world, "old"), used(&mut world, "new")), (8, 8));
}

#[test]
fn equal_pods_of_a_gang_share_one_flavor() {
    let mut world = World::new(two_pools().and(volcano_gang("train", 2).in_local_queue("a")));
    assert_mentions(&world.says("train"), &["NeverFits", "flavor old"]);
}

#[test]
fn different_pods_of_a_gang_may_have_different_flavors() {
    let members = pod("large").and(pod("small").gpus(4)).in_volcano_group("train").label(GANG_LABEL, "train");
    assert_eq!(
        World::new(two_pools().and(volcano_group("train", 2).in_local_queue("a")).and(members)).bound("train"),
        2
    );
}

#[test]
fn a_flavors_taints_and_a_pods_selector_narrow_the_choice() {
    let taint = json!({"key": "spot", "value": "true", "effect": "NoSchedule"});
    let mut world = World::new(two_pools());
    world.change(Kind::ResourceFlavor, "old", |flavor| flavor["spec"]["nodeTaints"] = json!([taint]));
    let insists = pod("insists").pod_spec(json!({"nodeSelector": {"pool": "old"}}));
    let tolerant = pod("tolerant").gpus(1).pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    world.create(pod("plain").gpus(1).and(tolerant).and(insists).in_local_queue("a"));
    assert_eq!((world.nodes_of("plain"), world.nodes_of("tolerant")), (vec!["new"], vec!["old"]));
    assert_mentions(&world.says("insists"), &["NeverFits", "old has taint spot", "new has another pool"]);
}

#[test]
fn a_flavors_toleration_opens_a_tainted_node() {
    let mut world = World::new(two_pools());
    world.change(Kind::Node, "old", |node| node["spec"] = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    world.change(Kind::ResourceFlavor, "old", |world| {
        world["spec"]["tolerations"] = json!([{"key": "gpu", "operator": "Exists"}])
    });
    world.create(pod("train").in_local_queue("a"));
    assert_eq!(world.nodes_of("train"), ["old"]);
}

#[test]
fn the_next_flavor_is_tried_before_preempting_unless_the_queue_says_otherwise() {
    for (when_can_preempt, node) in [("TryNextFlavor", "new"), ("MayStopSearch", "old")] {
        let queues = preempting(two_pools(), json!({"withinClusterQueue": "LowerPriority"}))
            .spec_of("ClusterQueue", json!({"flavorFungibility": {"whenCanPreempt": when_can_preempt}}));
        let mut world = World::new(queues.and(pod("low").in_local_queue("a")));
        world.create(priority(pod("high"), 9).in_local_queue("a"));
        assert_eq!((world.nodes_of("high"), world.api.evicted.len()), (vec![node], usize::from(node == "old")));
    }
}

#[test]
fn a_queues_preference_decides_between_borrowing_and_preempting() {
    for (preference, node) in [("BorrowingOverPreemption", "old"), ("PreemptionOverBorrowing", "new")] {
        let mut world = World::new(two_pools().and(kueue_queue("lender", 0).quota(&[("old", 8)]).in_cohort("org")));
        let habit =
            json!({"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor", "preference": preference});
        let objects = cluster_queue("a", 0).quota(&[("old", 0), ("new", 8)]).in_cohort("org");
        let objects = preempting(
            objects.spec(json!({"flavorFungibility": habit})),
            json!({"withinClusterQueue": "LowerPriority"}),
        );
        world.change(Kind::ClusterQueue, "a", |queue| queue["spec"] = objects.first()["spec"].clone());
        world.create(pod("low").in_local_queue("a"));
        world.create(priority(pod("high"), 9).in_local_queue("a"));
        assert_eq!((world.nodes_of("high"), world.api.evicted.len()), (vec![node], usize::from(node == "new")));
    }
}

#[test]
fn a_reason_blames_the_flavors_labels_and_not_the_pod_and_tells_of_the_other_flavors() {
    let says = |world: &mut World, gang: &str| {
        let says = world.says(gang);
        assert!(!says.contains("match nodeSelector"), "{says}");
        says
    };
    let mut world = World::new(two_pools().and(pods("busy", 2).in_local_queue("a")));
    world.create(pod("late").in_local_queue("a").and(volcano_gang("wide", 2).in_local_queue("a")));
    let of_both =
        ["NoFit", "1 doesn't match the flavor's label pool", "flavor old.", "With flavor new, 0 of 1 pod fits."];
    assert_mentions(&says(&mut world, "late"), &of_both);
    assert_mentions(&says(&mut world, "wide"), &["With flavor new, 1 of 2 pods fits, even on the empty cluster."]);

    world.create(pod("choosy").pod_spec(json!({"nodeSelector": {"pool": "new"}})).in_local_queue("a"));
    assert_mentions(&says(&mut world, "choosy"), &["flavor new.", "Flavor old has another pool"]);

    let tight = cluster_queue("a", 0).quota(&[("old", 16), ("new", 8)]);
    world.change(Kind::ClusterQueue, "a", |queue| queue["spec"] = tight.first()["spec"].clone());
    world.create(pod("last").in_local_queue("a"));
    assert_mentions(&says(&mut world, "last"), &["NoFit", "With flavor new, the gang asks for 8", "has 0 left"]);
}
