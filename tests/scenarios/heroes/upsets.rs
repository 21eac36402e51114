//! Two things at once: a second hero, a lost member, a late write, or a restart at the worst moment.

use super::*;
use crate::queues::priority;

const HOST: &str = "kubernetes.io/hostname";

impl World {
    /// Its Job makes new pods only when the controllers run again.
    fn fail_pods_of(&mut self, gang: &str) {
        for pod in self.bound_pods(gang) {
            self.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Failed".into());
        }
    }

    /// Only the scheduler goes on.
    fn settle_without_controllers(&mut self) {
        for _ in 0..20 {
            self.deliver_watches();
            std::mem::take(&mut self.in_flight).into_iter().for_each(|flight| self.answer(flight, Fate::Performed));
        }
    }
}

#[test]
fn a_deleted_hero_keeps_its_room_while_its_pods_are_still_going() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(3)));
    let (nodes, evicted) = (world.sorted_nodes_of("frontier"), world.preemptions.len());
    world.slow_shutdown = true;
    world.remove(Kind::Job, "frontier");
    world.bound_pods("frontier").iter().for_each(|pod| world.api.delete_pod(pod));
    world.pass(5);
    world.slow_shutdown = false;
    world.pass(60);
    assert_eq!((world.tainted_nodes(), world.preemptions.len()), (nodes, evicted));
}

#[test]
fn a_second_hero_evicts_nobody_for_room_that_the_first_is_coming_back_to() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(2)));
    world.create(queued_job("second", 3, "hero"));
    let (nodes, evicted) = (world.sorted_nodes_of("frontier"), world.preemptions.len());
    world.fail_pods_of("frontier");
    world.settle_without_controllers();
    world.pass(5);
    assert_eq!((world.sorted_nodes_of("frontier"), world.preemptions.len()), (nodes, evicted));
}

#[test]
fn a_later_hero_is_no_successor_of_a_pod_group_that_still_has_pods() {
    let in_queue = |name, size, queue| volcano_gang(name, size).in_volcano_queue(queue);
    let queues = volcano_queue("hero").and(volcano_queue("a"));
    let mut world = World::new(nodes(3).and(queues).and(in_queue("small", 1, "a")));
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})));
    world.create(in_queue("frontier", 2, "hero").gpus(4));
    world.end_pod("frontier-0", "Failed");
    world.pass(5);
    world.create(in_queue("second", 5, "hero").gpus(4));
    assert_eq!((world.preemptions.len(), world.bound("small")), (0, 1));
    assert_mentions(&world.says("second"), &["keeps its room for a hero that has lost pods"]);
}

#[test]
fn a_mark_that_a_withdrawn_plan_has_left_does_not_cost_a_crashed_hero_its_node() {
    for stale in 0..2 {
        let mut world = World::new(nodes(2).and(queues(1)));
        // The hero gets the other node.
        world.create(pod("other").on_node(&format!("node-{stale}")));
        world.create(policy(json!({})).and(hero(1)));
        world.remove(Kind::Pod, "other");
        let nodes = world.sorted_nodes_of("frontier");
        world.fail_pods_of("frontier");
        world.settle_without_controllers();
        let marked = world.object(Kind::Node, &nodes[0]).clone();
        world.api.change(Kind::Node, &format!("node-{stale}"), |node| {
            node["metadata"]["annotations"] = marked["metadata"]["annotations"].clone();
            node["spec"]["taints"] = marked["spec"]["taints"].clone();
        });
        world.restart();
        world.settle_without_controllers();
        assert_eq!(world.tainted_nodes(), ["node-0", "node-1"], "nothing tells for certain which was the hero's");
        world.pass(60);
        assert_eq!((world.bound("frontier"), world.nodes_held_as("role").len()), (1, 1));
    }
}

#[test]
fn a_crashed_hero_keeps_its_own_nodes_and_not_room_that_was_planned_for_another() {
    let small = node("node-1").gpus(4).and(node("node-2").gpus(4));
    let mut world = World::new(node("node-0").and(small).and(queues(2)));
    world.create(queued_job("a0", 1, "a").gpus(4).pod_spec(json!({"nodeSelector": {HOST: "node-0"}})));
    world.create(policy(json!({"notice": "10m"})).and(hero(3).gpus(4)));
    world.create(queued_job("second", 1, "hero").gpus(4));
    assert_eq!(world.with_notice(Kind::Job), ["a0"]);
    world.api.remove(Kind::Job, "second");
    world.fail_pods_of("frontier");
    world.settle_without_controllers();
    assert_eq!(world.tainted_nodes(), ["node-0", "node-1", "node-2"]);
}

#[test]
fn a_hero_that_crashes_while_tutti_is_down_keeps_its_room_though_an_earlier_one_succeeded() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(queued_job("earlier", 3, "hero")));
    world.create(hero(3));
    world.finish("earlier");
    let nodes = world.sorted_nodes_of("frontier");
    world.fail_pods_of("frontier");
    world.restart();
    world.settle_without_controllers();
    assert_eq!((world.hero_phase(), world.tainted_nodes()), ("Recovering", nodes));
}

#[test]
fn a_hero_that_is_deleted_while_tutti_is_down_keeps_its_room_though_an_earlier_one_succeeded() {
    let mut world = World::new(nodes(4).and(queues(2)).and(policy(json!({}))));
    world.create(queued_job("earlier", 2, "hero").and(hero(2)));
    world.finish("earlier");
    let nodes = world.sorted_nodes_of("frontier");
    world.api.remove(Kind::Job, "frontier");
    world.bound_pods("frontier").iter().for_each(|pod| world.api.remove(Kind::Pod, pod));
    world.restart();
    world.pass(5);
    assert_eq!((world.hero_phase(), world.tainted_nodes()), ("Recovering", nodes));
}

#[test]
fn a_deleted_hero_keeps_the_room_of_a_pod_that_overstays_its_grace_period() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(2)));
    let nodes = world.sorted_nodes_of("frontier");
    world.slow_shutdown = true;
    world.delete_job("frontier");
    world.pass(300);
    world.create(pod("news").gpus(0));
    world.slow_shutdown = false;
    world.pass(5);
    assert_eq!(world.tainted_nodes(), nodes);
}

#[test]
fn one_heros_success_does_not_free_the_room_of_another_whose_pods_were_never_bound() {
    let mut world = World::new(nodes(2).and(queues(1)).and(policy(json!({}))).and(queued_job("other", 1, "hero")));
    world.create(hero(1));
    let nodes = world.sorted_nodes_of("frontier");
    world.set_fate(|_| Fate::Answered(Outcome::Unavailable(Duration::from_secs(30))));
    world.fail_pods_of("frontier");
    world.pass(15);
    world.remove(Kind::Job, "frontier");
    world.api.names(Kind::Pod, |pod| gang_of(pod) == "frontier").iter().for_each(|pod| world.api.delete_pod(pod));
    world.pass(5);
    world.finish("other");
    world.set_fate(|_| Fate::Performed);
    world.pass(60);
    assert_eq!(world.tainted_nodes(), nodes);
}

#[test]
fn a_hero_that_lost_its_room_long_ago_evicts_nobody_when_its_successor_loses_a_pod() {
    let in_queue = |name, size, queue| volcano_gang(name, size).in_volcano_queue(queue);
    let mut world = World::new(nodes(3).and(volcano_queue("hero")).and(volcano_queue("a")));
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(in_queue("old", 2, "hero")));
    world.fail_pods_of("old");
    world.pass(1000);
    world.create(in_queue("frontier", 2, "hero").and(in_queue("small", 1, "a")));
    world.create(pod("old-2").and(pod("old-3")).in_volcano_group("old"));
    world.end_pod("frontier-0", "Failed");
    world.pass(5);
    assert_eq!((world.preemptions.len(), world.bound("small"), world.bound("frontier")), (0, 1, 1));
}

#[test]
fn a_hero_that_comes_back_keeps_to_its_room_while_its_neighbours_are_being_preempted() {
    let neighbours: Objects = (0..3).map(|n| pod(&format!("low-{n}")).on_node(&format!("node-{n}"))).collect();
    let mut world = World::new(nodes(3).and(queues(2)).and(neighbours.gpus(4)));
    world.create(policy(json!({})).and(hero(3).gpus(4)));
    world.fail_pods_of("frontier");
    world.settle_without_controllers();
    world.slow_shutdown = true;
    (0..3).for_each(|n| world.api.delete_pod(&format!("low-{n}")));
    world.create_unnoticed(priority(pod("urgent").gpus(4), 9).pod_spec(json!({"nodeSelector": {HOST: "node-2"}})));
    world.settle_without_controllers();
    world.pass(45);
    assert_eq!((world.nodes_held_as("role").len(), world.bound("urgent")), (3, 0));
}

#[test]
fn a_restart_does_not_shorten_a_hold_that_a_second_loss_has_renewed() {
    let in_queue = |name, size| volcano_gang(name, size).in_volcano_queue("hero");
    let mut world = World::new(nodes(2).and(volcano_queue("hero")));
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(in_queue("frontier", 2)));
    world.remove(Kind::Pod, "frontier-0");
    world.pass(600);
    world.set_fate(|action| if matches!(action, Action::Publish { .. }) { Fate::Late } else { Fate::Performed });
    world.remove(Kind::Pod, "frontier-1");
    world.restart();
    world.set_fate(|_| Fate::Performed);
    world.pass(800);
    assert_eq!(world.tainted_nodes(), ["node-0", "node-1"]);
}

#[test]
fn a_failed_member_keeps_all_its_room_though_a_small_pod_of_the_next_hero_was_planned_beside_it() {
    let on = |pods: Objects, node| pods.pod_spec(json!({"nodeSelector": {HOST: node}}));
    let mut world = World::new(nodes(2).and(queues(1)).and(on(queued_job("a0", 1, "a"), "node-1")));
    world.create(policy(json!({"notice": "10m"})).and(hero(1)));
    let (launcher, worker) = (on(pod("launcher").gpus(0), "node-0"), on(pod("worker"), "node-1"));
    let group = launcher.and(worker).label("kueue.x-k8s.io/pod-group-name", "second").in_local_queue("hero");
    world.create(group.annotation("kueue.x-k8s.io/pod-group-total-count", "2"));
    assert_eq!(world.with_notice(Kind::Job), ["a0"]);
    world.fail_pods_of("frontier");
    world.create_unnoticed(on(pod("small").gpus(2), "node-0"));
    world.pass(5);
    assert_eq!(world.bound("small"), 0);
}

#[test]
fn without_a_hold_on_failure_the_node_for_a_replacement_is_still_marked() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"holdOnFailure": "0s"})).and(hero(2)));
    world.edit_policy(json!({"notice": "10m"}));
    world.api.now = world.api.now + Duration::from_millis(500);
    let (lost, pod) = (world.nodes_of("frontier")[0].to_owned(), world.bound_pods("frontier").remove(0));
    world.create(queued_job("second", 1, "hero"));
    world.api.remove(Kind::Node, &lost);
    world.remove(Kind::Pod, &pod);
    world.pass(30);
    assert_eq!((world.bound("frontier"), world.tainted_nodes().len()), (1, 1));
}

#[test]
fn a_hero_does_not_count_on_the_room_of_a_member_that_is_being_replaced() {
    let teams = queued_job("a0", 2, "a").and(queued_job("b0", 2, "b"));
    let mut world = World::new(nodes(4).and(queues(2)).and(teams));
    world.create(policy(json!({"floors": {"a": {GPU: 8}}})).and(hero(3)));
    world.slow_shutdown = true;
    world.api.delete_pod(&world.bound_pods("a0")[0]);
    world.pass(5);
    assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
}

#[test]
fn a_notice_or_a_status_that_lands_late_is_put_right() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"notice": "10m"})));
    let mut is_first = [true; 2];
    world.set_fate(move |action| {
        let kind = [matches!(action, Action::Publish { .. }), matches!(action, Action::Warn { .. })];
        let first = kind.iter().position(|is| *is).is_some_and(|kind| std::mem::take(&mut is_first[kind]));
        if first { Fate::Late } else { Fate::Performed }
    });
    world.create(hero(2));
    world.pass(5);
    world.delete_job("frontier");
    let late = std::mem::take(&mut world.late);
    assert!(late.len() == 2 && late.iter().all(|action| world.api.perform(action) == Outcome::Done));
    world.pass(1);
    assert_eq!(world.hero_phase(), "Idle");
    world.has_no_marks();
}

#[test]
fn a_task_whose_bind_lands_after_a_hero_took_it_goes_without_the_rest_of_its_sweep() {
    let sweep = queued_job("a0", 3, "a").spec(json!({"completions": 200, "completionMode": "Indexed"}));
    let mut world = World::new(nodes(2).and(queues(3)).and(sweep));
    let running = world.bound_pods("a0");
    world.pass(600);
    world.set_fate(|action| match action {
        Action::Bind { pod, .. } if pod.key.name.starts_with("a0") => Fate::Late,
        Action::BumpVersion { .. } => Fate::Answered(Outcome::Unknown("timed out".into())),
        _ => Fate::Performed,
    });
    world.create(node("third"));
    world.create(policy(json!({})).and(hero(1)));
    assert_eq!(world.donors_of_victims(), "a");

    let late = world.late.remove(0);
    assert_eq!(world.api.perform(&late), Outcome::Done);
    world.set_fate(|_| Fate::Performed);
    world.pass(30);
    assert_eq!((world.bound_pods("a0"), world.bound("frontier")), (running, 1));
}
