//! Floors and cuts where there are two kinds of GPU.

use super::*;

/// Two nodes of each kind, which all belong to the team `infer`. The hero's queue lists these flavors.
fn two_kinds(heros_flavors: &[&str]) -> Objects {
    let kind = |name: &str| {
        let nodes: Objects = (0..2).map(|index| node(&format!("{name}-{index}")).label("gpu", name)).collect();
        nodes.and(flavor(name).spec(json!({"nodeLabels": {"gpu": name}})))
    };
    let infer = kueue_queue("infer", 0).quota(&[("a100", 16), ("h100", 16)]);
    let none: Vec<_> = heros_flavors.iter().map(|name| (*name, 0)).collect();
    let queues = infer.and(kueue_queue("hero", 0).quota(&none)).in_cohort("lab");
    kind("a100").and(kind("h100")).and(flavor("any")).and(queues)
}

fn service(name: &str, kind: &str) -> Objects {
    queued_job(name, 1, "infer").pod_spec(json!({"nodeSelector": {"gpu": kind}}))
}

fn busy(heros_flavors: &[&str]) -> World {
    let services =
        ["a100", "h100"].into_iter().flat_map(|kind| [0, 1].map(|index| service(&format!("{kind}s{index}"), kind)));
    World::new(two_kinds(heros_flavors).and(services.collect()))
}

impl World {
    /// Each flavor of the plan's donor, with its quota afterwards and its floor.
    fn left_to_donor(&self) -> Vec<[&str; 3]> {
        let rows = self.hero_status()["plan"]["byDonor"].as_array().unwrap().iter();
        let mut rows: Vec<_> =
            rows.map(|row| ["flavor", "quotaAfter", "floor"].map(|field| text(&row[field]))).collect();
        rows.sort_unstable();
        rows
    }
}

#[test]
fn work_in_another_flavor_does_not_count_toward_a_floor() {
    let mut world = busy(&["h100"]);
    world.create(policy(json!({"floors": {"infer": {GPU: 8}}})).and(hero(2)));
    assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
    assert_mentions(world.hero_message(), &["needs 16 nvidia.com/gpu in flavor h100", "ClusterQueue infer keeps 8"]);

    world.delete_job("frontier");
    world.create(queued_job("smaller", 1, "hero"));
    assert_eq!((world.running_of('h'), world.running_of('a'), world.bound("smaller")), (1, 2, 1));
    assert_eq!(world.left_to_donor(), [["h100", "8", "8"]]);
}

#[test]
fn a_gang_that_is_all_of_a_floor_stays_though_there_is_more_in_another_flavor() {
    let wide = service("h100s", "h100").spec(json!({"parallelism": 2, "completions": 2}));
    let mut world = World::new(two_kinds(&["h100"]).and(wide).and(service("a100s", "a100")));
    world.create(policy(json!({"floors": {"infer": {GPU: 8}}})).and(hero(1)));
    assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
    assert_mentions(world.hero_message(), &["ClusterQueue infer to 0 in flavor h100"]);
}

#[test]
fn a_floor_that_names_a_flavor_replaces_the_general_one_there() {
    for (floors, started) in [
        (json!({"infer/a100": {GPU: 16}}), 2),
        (json!({"infer/h100": {GPU: 8}}), 0),
        (json!({"infer": {GPU: 8}, "infer/h100": {GPU: 0}}), 2),
        (json!({"lab/h100": {GPU: 8}}), 0),
    ] {
        let mut world = busy(&["h100"]);
        world.create(policy(json!({"floors": floors})).and(hero(2)));
        assert_eq!((world.bound("frontier"), world.preemptions.len()), (started, started), "{floors}");
    }
}

#[test]
fn a_floor_of_a_flavor_that_the_queue_lacks_is_refused() {
    for (key, words) in [("infer/h200", "names the flavor h200"), ("infer/", "spec.floors[infer/]")] {
        let mut world = busy(&["h100"]);
        world.create(policy(json!({"floors": {key: {GPU: 8}}})).and(hero(1)));
        assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
        assert_mentions(world.hero_message(), &[words]);
    }
}

#[test]
fn a_hero_that_may_use_any_node_leaves_the_floor_in_each_flavor_whether_it_is_used_or_idle() {
    for mut world in [busy(&["any"]), World::new(two_kinds(&["any"]))] {
        world.create(policy(json!({"floors": {"infer": {GPU: 8}}})).and(hero(2)));
        let kinds: Vec<_> = world.sorted_nodes_of("frontier").iter().map(|node| node[..4].to_owned()).collect();
        assert_eq!(kinds, ["a100", "h100"]);
        assert_eq!(world.left_to_donor(), [["a100", "8", "8"], ["h100", "8", "8"]]);
    }
}

#[test]
fn quota_is_cut_in_the_flavor_of_the_nodes_that_the_hero_has() {
    let mut world = World::new(two_kinds(&["any"]).and(service("a0", "a100")).and(service("a1", "a100")));
    world.create(policy(json!({})).and(hero(2)));
    assert_eq!(world.left_to_donor(), [["h100", "0", "0"]]);

    world.delete_job("frontier");
    world.restart();
    world.pass(60);
    assert_eq!(world.left_to_donor(), [["h100", "0", "0"]]);
}

#[test]
fn an_idle_floor_is_not_met_by_nodes_of_another_flavor() {
    let mut world = World::new(two_kinds(&["h100"]));
    world.change(Kind::Node, "h100-1", |node| node["spec"]["unschedulable"] = true.into());
    world.create(policy(json!({"floors": {"infer": {GPU: 8}}})).and(hero(1)));
    assert_eq!((world.hero_phase(), world.bound("frontier")), ("Blocked", 0));
}

#[test]
fn a_hero_that_is_blocked_in_every_flavor_is_told_of_each() {
    let mut world = busy(&["a100", "h100"]);
    world.create(policy(json!({"floors": {"infer": {GPU: 8}}})).and(hero(2)));
    assert_mentions(world.hero_message(), &["in flavor a100", "in flavor h100"]);
}
