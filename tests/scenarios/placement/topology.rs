//! Which domains a gang gets, in Volcano's and in Kueue's words.

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use super::objects::*;
use crate::world::World;

fn counts(world: &World, gang: &str) -> [usize; 4] {
    ["r0", "r1", "r2", "r3"].map(|rack| world.racks_of(gang).iter().filter(|other| **other == rack).count())
}

fn placed(sizes: &[usize], gang: Objects) -> [usize; 4] {
    counts(&World::new(racks(sizes).and(gang)), "train")
}

#[test]
fn a_gang_spans_racks_only_if_its_tier_allows() {
    let soft = json!({"mode": "soft", "highestTierAllowed": 1});
    assert_eq!(placed(&[4, 4], tiered_gang("train", 6, hard(1))), [0; 4]);
    for rule in [hard(2), soft.clone(), json!({"mode": "hard"})] {
        assert_eq!(placed(&[4, 4], tiered_gang("train", 6, rule)), [4, 2, 0, 0]);
    }
    for rule in [hard(1), hard(2), soft, json!({"highestTierName": "rack"})] {
        assert_eq!(placed(&[4, 4], tiered_gang("train", 4, rule)), [4, 0, 0, 0]);
    }
}

#[test]
fn a_required_level_takes_the_tightest_domain_and_a_preferred_one_the_fewest() {
    let levels = json!({"spec": {"levels": [{"nodeLabel": "rack"}]}});
    let only_racks = object("kueue.x-k8s.io/v1beta2", "Topology", "a-first").with(levels);
    let place =
        |size, how| placed(&[3, 5, 8], only_racks.clone().and(volcano_gang("train", size).annotation(how, "rack")));
    assert_eq!(place(4, REQUIRED), [0, 4, 0, 0]);
    assert_eq!(place(9, REQUIRED), [0; 4]);
    assert_eq!(place(9, PREFERRED), [1, 0, 8, 0]);
}

#[test]
fn a_preference_stays_within_the_next_level_if_it_can() {
    assert_eq!(placed(&[3, 3, 5], volcano_gang("train", 6).annotation(PREFERRED, "rack")), [3, 3, 0, 0]);
}

#[test]
fn without_a_topology_any_node_label_is_a_level() {
    let cluster = in_rack(node("r0-0"), 0).and(in_rack(node("r1-0").and(node("r1-1")), 1));
    assert_eq!(
        World::new(cluster.and(volcano_gang("train", 2).annotation(REQUIRED, "rack"))).racks_of("train"),
        ["r1"; 2]
    );
}

#[test]
fn a_late_member_waits_for_room_beside_the_others() {
    let mut world = World::new(racks(&[1, 3]).and(tiered_gang("train", 2, hard(1))));
    world.create(pod("there").on_node("r1-2").and(member("train", "train-2")));
    assert_eq!(
        world.says("train"),
        "NoTopologyFit: 1 pod must join the gang's other members in their HyperNode of tier 1 or lower, and r1 has \
         room for 0; the gang would fit without that rule. Wait for room, or allow a wider level."
    );
    world.remove(Kind::Pod, "there");
    assert_eq!(world.racks_of("train"), ["r1"; 3]);
}

#[test]
fn pod_sets_of_one_group_share_a_domain() {
    let sets = |group: fn(Objects) -> Objects| {
        let workers = pods("train", 2).in_volcano_group("train");
        let members = group(member("train", "leader").gpus(4).and(workers).annotation(REQUIRED, "rack"));
        volcano_group("train", 3).and(members)
    };
    assert_eq!(placed(&[1, 2], sets(|pods| pods)), [1, 2, 0, 0]);
    let grouped = sets(|pods| pods.annotation("kueue.x-k8s.io/podset-group-name", "replica"));
    assert_eq!(placed(&[1, 2], grouped.clone()), [0; 4]);
    assert_eq!(placed(&[1, 2, 3], grouped), [0, 0, 3, 0]);
}

#[test]
fn subgroups_start_whole_and_each_in_one_rack() {
    let policy = json!({
        "name": "stages", "labelSelector": {}, "matchLabelKeys": ["stage"],
        "subGroupSize": 2, "minSubGroups": 2, "networkTopology": hard(1),
    });
    let members =
        (0..6).map(|index| member("train", &format!("train-{index}")).label("stage", &(index / 2).to_string()));
    let gang = volcano_group("train", 1).with(json!({"spec": {"subGroupPolicy": [policy]}})).and(members.collect());
    assert_eq!(placed(&[3, 3], gang.clone()), [2, 2, 0, 0]);
    assert_eq!(
        World::new(racks(&[3, 1, 1, 1]).and(gang)).says("train"),
        "NeverFits: each of 2 sets of 2 pods must share one HyperNode of tier 1 or lower, and the 4 domains have \
         room for 1 set, even on the empty cluster; allow a wider level, ask for less, or add nodes to a domain."
    );
}

#[test]
fn the_reason_names_the_best_domain() {
    let cluster = racks(&[3, 4]).and(pod("there").on_node("r1-0"));
    let mut world = World::new(cluster.and(tiered_gang("four", 4, hard(1))).and(tiered_gang("five", 5, hard(1))));
    assert_eq!(
        world.says("four"),
        "NoTopologyFit: 4 pods must share one HyperNode of tier 1 or lower, and the best of 2, r0, has room for 3; \
         the gang would fit without that rule. Wait for room, or allow a wider level."
    );
    assert_eq!(
        world.says("five"),
        "NeverFits: 5 pods must share one HyperNode of tier 1 or lower, and the best of 2, r1, has room for 4, \
         even on the empty cluster; allow a wider level, ask for less, or add nodes to a domain."
    );
}

#[test]
fn of_the_wider_domains_that_fit_a_preference_takes_the_one_with_the_fewest_racks() {
    let zone = |racks: &[(usize, usize)], zone: &str| -> Objects {
        let rack = |&(rack, size): &(usize, usize)| {
            (0..size).map(move |index| in_rack(node(&format!("r{rack}-{index}")), rack))
        };
        racks.iter().flat_map(rack).collect::<Objects>().label("zone", zone)
    };
    let cluster = zone(&[(0, 2), (1, 2), (4, 2)], "tight").and(zone(&[(2, 4), (3, 4)], "roomy")).and(network());
    assert_eq!(
        counts(&World::new(cluster.and(volcano_gang("train", 6).annotation(PREFERRED, "rack"))), "train"),
        [0, 0, 4, 2]
    );
}

#[test]
fn pods_without_gpus_take_a_domain_without_gpus() {
    let cpu_rack: Objects = (0..3).map(|index| in_rack(node(&format!("r1-{index}")).gpus(0), 1)).collect();
    let gang = volcano_gang("train", 2).gpus(0).cpus(46).annotation(REQUIRED, "rack");
    assert_eq!(counts(&World::new(racks(&[1]).and(cpu_rack).and(gang)), "train"), [0, 2, 0, 0]);
}

#[test]
fn preferences_steer_within_a_domain_too() {
    let apart = spread(term((GANG_LABEL, "train"), "kubernetes.io/hostname"), 1, "ScheduleAnyway");
    let gang = volcano_gang("train", 2)
        .gpus(1)
        .annotation(REQUIRED, "rack")
        .pod_spec(json!({"topologySpreadConstraints": [apart]}));
    assert_eq!(World::new(racks(&[2]).and(gang)).nodes_of("train"), ["r0-0", "r0-1"]);
}

#[test]
fn pools_with_a_topology_each_may_share_a_level() {
    let topology = |name: &str, wider: &str| {
        object("kueue.x-k8s.io/v1beta2", "Topology", name)
            .with(json!({"spec": {"levels": [{"nodeLabel": wider}, {"nodeLabel": "rack"}]}}))
    };
    let pool = |spine: &str, count: usize| -> Objects {
        (0..count).map(|index| node(&format!("{spine}-{index}")).label("spine", spine).label("rack", "first")).collect()
    };
    let cluster = topology("a100", "block").and(topology("h100", "spine")).and(pool("s0", 1)).and(pool("s1", 2));
    assert_eq!(
        World::new(cluster.and(volcano_gang("train", 2).annotation(REQUIRED, "rack"))).nodes_of("train"),
        ["s1-0", "s1-1"]
    );
}

#[test]
fn roles_of_one_shape_share_one_order_of_ranks() {
    let role = |name: &str, count| {
        pods(name, count).label(GANG_LABEL, "train").in_volcano_group("train").annotation("volcano.sh/task-spec", name)
    };
    let group = volcano_group("train", 6).with(json!({"spec": {"networkTopology": hard(2)}}));
    let world = World::new(racks(&[2, 4]).and(group).and(role("master", 1)).and(role("worker", 5)));
    assert_eq!(world.racks_of("train"), ["r0", "r0", "r1", "r1", "r1", "r1"]);
}

#[test]
fn pods_without_a_pod_group_state_volcanos_rule_in_annotations() {
    let start = |mode: &str, tier: &str| {
        let template = json!({"annotations": {
            "volcano.sh/network-topology-mode": mode, "volcano.sh/network-topology-highest-tier": tier,
        }});
        World::new(racks(&[2, 2]).and(job("train", 3).with(json!({"spec": {"template": {"metadata": template}}}))))
    };
    let mut world = start("hard", "1");
    assert!(world.says("train").contains("3 pods must share one HyperNode of tier 1"));
    world.create(in_rack(node("r1-2"), 1));
    assert_eq!(counts(&world, "train"), [0, 3, 0, 0]);
    assert_eq!([start("Hard", "2"), start("soft", "1")].map(|world| world.bound("train")), [3, 3]);
    assert_eq!([start("firm", "1"), start("hard", "rack")].map(|mut world| world.code("train")), ["Invalid"; 2]);
}
