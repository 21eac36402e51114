//! Nodes that fail, and heroes that crash.

use super::*;
use crate::placement::objects::{hard, member, racks, tiered_gang};

fn preemptible(name: &str) -> Objects {
    queued_job(name, 1, "a").annotation("scheduling.tutti.dev/preemptible", "true")
}

impl World {
    /// Its pod stays, as on a node whose kubelet is gone. It gives that pod.
    fn fail_node_of(&mut self, gang: &str) -> String {
        let (node, pod) = (self.nodes_of(gang)[0].to_owned(), self.bound_pods(gang)[0].clone());
        let taint = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"});
        self.change(Kind::Node, &node, |node| node["spec"]["taints"] = json!([taint]));
        pod
    }

    /// Pods that are shutting down go, but for this one.
    fn stop_pods_but(&mut self, stuck: &str) {
        let going =
            self.api.names(Kind::Pod, |pod| crate::api_server::is_terminating(pod) && pod["metadata"]["name"] != stuck);
        going.iter().for_each(|pod| self.remove(Kind::Pod, pod));
    }
}

#[test]
fn a_failed_node_is_replaced_by_a_spare_at_once_and_the_spare_is_refilled_with_notice() {
    for restarts in [false, true] {
        let mut world = full_cluster(3);
        world.create(policy(json!({"spares": 1, "notice": "10m"})).and(hero(3)));
        world.pass(600);
        let (spare, before) = (world.nodes_held_as("spare"), world.bound_pods("frontier"));
        assert_eq!((spare.len(), &world.tainted_nodes(), world.preemptions.len()), (1, &spare, 4));
        world.create(preemptible("a-guest"));
        assert_eq!(world.sorted_nodes_of("a-guest"), spare);
        if restarts {
            world.restart();
        }

        world.slow_shutdown = true;
        let stuck = world.fail_node_of("frontier");
        assert_eq!((world.hero_phase(), world.bound("a-guest")), ("Recovering", 0));
        world.stop_pods_but(&stuck);
        world.api.delete_pod(&stuck);
        world.settle();
        assert_eq!((world.bound("frontier"), world.hero_phase()), (3, "Running"));
        assert!(world.sorted_nodes_of("frontier").contains(&spare[0]));
        assert_eq!(world.bound_pods("frontier")[..2], before[1..]);

        assert_eq!((world.preemptions.len(), world.with_notice(Kind::Job).len()), (5, 1));
        world.pass(600);
        assert_eq!((world.preemptions.len(), world.hero_status()["plan"]["spares"].clone()), (6, json!(1)));
    }
}

#[test]
fn without_a_spare_a_donor_gives_a_node_with_notice_while_the_hero_keeps_the_rest() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"notice": "20m", "holdOnFailure": "5m"})).and(hero(3)));
    world.pass(1200);
    let (before, lost) = (world.bound_pods("frontier"), world.fail_node_of("frontier"));
    world.remove(Kind::Pod, &lost);
    world.pass(1199);
    assert_eq!((world.hero_phase(), world.preemptions.len()), ("Recovering", 3));
    world.pass(1);
    assert_eq!((world.bound("frontier"), &world.bound_pods("frontier")[..2]), (3, &before[1..]));
}

#[test]
fn a_hero_that_cannot_be_made_whole_is_released_after_its_hold_and_floors_stay() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"floors": {"a": {GPU: 8}}, "holdOnFailure": "30m"})).and(hero(3)));
    let lost = world.fail_node_of("frontier");
    world.remove(Kind::Pod, &lost);
    world.pass(1799);
    assert_eq!((world.bound("frontier"), world.running_of('a')), (2, 1));
    world.pass(1);

    assert_eq!((world.bound("frontier"), world.running_of('a') + world.running_of('b')), (0, 3));
    assert_mentions(&world.told("frontier", "RolledBack"), &["no place in 30m"]);
}

#[test]
fn spares_lie_in_the_heros_rack_also_after_a_restart() {
    let mut world = World::new(racks(&[2, 4]).and(volcano_queue("hero")));
    let gang = tiered_gang("frontier", 3, hard(1)).in_volcano_queue("hero");
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}, "spares": 2})).and(gang));
    world.restart();
    world.settle();
    assert_mentions(world.hero_message(), &["1 of 2 spares"]);
    let lost = world.fail_node_of("frontier");
    world.remove(Kind::Pod, &lost);
    world.create(member("frontier", "frontier-3"));
    assert_eq!(world.racks_of("frontier"), ["r1"; 3]);
}

#[test]
fn a_crashed_hero_finds_its_nodes_waiting_until_the_hold_ends() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"holdOnFailure": "10m"})).and(hero(3)));
    let nodes = world.sorted_nodes_of("frontier");
    world.delete_job("frontier");
    world.pass(300);
    world.restart();
    world.pass(299);
    assert_eq!((world.hero_phase(), &world.tainted_nodes()), ("Recovering", &nodes));
    world.create(queued_job("again", 3, "hero"));
    assert_eq!((world.sorted_nodes_of("again"), world.preemptions.len()), (nodes, 3));

    world.delete_job("again");
    world.pass(300);
    world.restart();
    world.pass(300);
    assert_eq!((world.running_of('a') + world.running_of('b'), world.hero_phase()), (4, "Idle"));
    world.has_no_marks();
}

#[test]
fn a_crash_loop_evicts_ever_more_rarely_until_the_policy_is_edited() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"holdOnFailure": "1m"})));
    for pause in [0, 0, 600, 1200] {
        world.create(hero(3));
        if pause > 0 {
            world.restart();
            world.pass(pause - 1);
            assert_mentions(world.hero_message(), &["runs in a row have failed, so nobody is evicted until"]);
            world.pass(1);
        }
        assert_eq!(world.bound("frontier"), 3);
        world.delete_job("frontier");
        world.pass(60);
    }
    world.create(hero(3));
    assert_eq!(world.hero_phase(), "Blocked");
    world.edit_policy(json!({"holdOnFailure": "2m"}));
    assert_eq!(world.bound("frontier"), 3);
}

#[test]
fn a_success_while_tutti_is_down_frees_the_nodes() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(3)));
    for pod in world.bound_pods("frontier") {
        world.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Succeeded".into());
    }
    world.restart();
    world.settle();
    assert_eq!((world.running_of('a') + world.running_of('b'), world.hero_phase()), (4, "Idle"));
}

#[test]
fn workers_that_are_deleted_after_their_launcher_succeeded_have_not_crashed() {
    let mut world = World::new(nodes(3).and(volcano_queue("hero")));
    let gang = volcano_gang("frontier", 3).in_volcano_queue("hero");
    world.create(
        policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(gang).and(volcano_gang("next", 3)),
    );
    world.end_pod("frontier-0", "Succeeded");
    ["frontier-1", "frontier-2"].iter().for_each(|pod| world.remove(Kind::Pod, pod));
    assert_eq!((world.bound("next"), world.hero_phase()), (3, "Idle"));
}

#[test]
fn a_job_with_more_completions_keeps_its_nodes_between_pods() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(3).spec(json!({"completions": 4})).annotation(MIN_MEMBERS, "3")));
    world.finish("frontier");
    assert_eq!((world.bound("frontier"), world.hero_phase(), world.preemptions.len()), (1, "Running", 3));
    world.finish("frontier");
    assert_eq!((world.running_of('a') + world.running_of('b'), world.hero_phase()), (4, "Idle"));
}

#[test]
fn a_hero_whose_rack_has_no_other_node_is_told_so() {
    let mut world = World::new(racks(&[3, 2]).and(volcano_queue("hero")));
    let gang = tiered_gang("frontier", 3, hard(1)).in_volcano_queue("hero");
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(gang));
    let lost = world.fail_node_of("frontier");
    world.remove(Kind::Pod, &lost);
    world.create(member("frontier", "frontier-3"));
    assert_mentions(&world.says("frontier"), &["NoTopologyFit"]);
}

#[test]
fn a_second_crash_gets_a_hold_of_its_own_though_the_status_still_tells_of_the_first() {
    let mut world = full_cluster(1);
    world.create(policy(json!({"holdOnFailure": "10m"})).and(hero(2)));
    world.delete_job("frontier");
    world.pass(500);
    world.set_fate(|action| match action {
        Action::Publish { .. } => Fate::Answered(Outcome::Refused("a webhook is down".into())),
        _ => Fate::Performed,
    });
    world.create(queued_job("again", 2, "hero"));
    world.kill();
    let lost = world.bound_pods("again").remove(0);
    world.api.change(Kind::Pod, &lost, |pod| pod["status"]["phase"] = "Failed".into());
    world.set_fate(|_| Fate::Performed);
    world.restart();
    world.pass(300);
    assert_eq!((world.running_of('b'), world.bound("a0")), (0, 0));
}

/// A hero of two pods with a spare. Its owner makes a pod anew only when the old one is gone.
fn with_a_spare() -> World {
    let mut world = World::new(nodes(3).and(volcano_queue("hero")));
    let gang =
        volcano_gang("frontier", 2).in_volcano_queue("hero").pod_spec(json!({"terminationGracePeriodSeconds": 30}));
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}, "spares": 1})).and(gang));
    world.slow_shutdown = true;
    world
}

#[test]
fn a_pod_that_is_stuck_on_a_failed_node_is_deleted_and_the_hero_runs_on_on_the_spare() {
    // Kubernetes begins to delete it after a short toleration, or never.
    for (is_evicted, seconds) in [(true, 30), (false, 300)] {
        let mut world = with_a_spare();
        let (spare, stuck) = (world.nodes_held_as("spare"), world.fail_node_of("frontier"));
        if is_evicted {
            world.api.delete_pod(&stuck);
        }
        world.pass(seconds - 1);
        assert!(world.api.get(Kind::Pod, &stuck).is_some());
        world.pass(1);
        assert!(world.api.get(Kind::Pod, &stuck).is_none());
        world.create(pod(&stuck).in_volcano_group("frontier").label("gang", "frontier"));
        world.pass(3600);
        assert_eq!((world.nodes_of("frontier")[0], world.bound("frontier")), (spare[0].as_str(), 2));
        assert_eq!((world.hero_phase(), &world.api.evicted[..]), ("Running", &[stuck][..]));
        assert_mentions(&world.told("frontier", "ForceDeleted"), &["frontier-0", "failed node"]);
    }
}

#[test]
fn a_pod_that_states_a_longer_toleration_is_left_for_that_long() {
    let mut world = World::new(nodes(3).and(volcano_queue("hero")));
    let patient = json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 3600}]});
    let gang = volcano_gang("frontier", 2).in_volcano_queue("hero").pod_spec(patient);
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(gang));
    let stuck = world.fail_node_of("frontier");
    world.pass(3599);
    assert!(world.api.evicted.is_empty());
    world.pass(1);
    assert_eq!(world.api.evicted, [stuck]);
}

#[test]
fn no_pod_is_deleted_if_its_node_comes_back_or_kubernetes_itself_evicts_nothing() {
    for taints in [json!([]), json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])] {
        let mut world = with_a_spare();
        let node = world.nodes_of("frontier")[0].to_owned();
        world.fail_node_of("frontier");
        world.pass(299);
        world.change(Kind::Node, &node, |node| node["spec"]["taints"] = taints);
        world.pass(600);
        assert_eq!((world.bound("frontier"), world.api.evicted.len()), (2, 0));
    }
}

#[test]
fn a_deleted_hero_says_how_to_free_its_nodes_and_that_works() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(3)));
    let (victim, until) = (world.preemptions[0].victim.clone(), world.date_in(900));
    world.delete_job("frontier");
    world.pass(60);
    assert_mentions(world.hero_message(), &["is deleted", &until, r#"{"spec":{"holdOnFailure":"0"}}"#]);
    let waiting = world.scheduler.cache().gangs().find(|(_, gang)| gang.key.key.name == *victim).unwrap().1.key.clone();
    assert_mentions(
        &world.scheduler.reason(&waiting).unwrap().why.to_string(),
        &["a hero that is gone", "holdOnFailure"],
    );
    world.edit_policy(json!({"holdOnFailure": "0"}));
    assert_eq!((world.running_of('a') + world.running_of('b'), world.hero_phase()), (4, "Idle"));
}
