//! Heroes, and the gangs that wait because of them.

use super::*;
use crate::heroes::{full_cluster, hero, jobs, policy, queues};

/// The teams fill all 4 nodes, and then the policy comes with its hero.
fn arrival(spec: Value, size: usize) -> World {
    let mut world = full_cluster(2);
    world.create(policy(spec).and(queued_job("train", size, "hero")));
    world
}

#[test]
fn blocked() {
    let mut reasons = Reasons::default();
    let cases = [
        ("above the ceiling", json!({"ceiling": {GPU: "50%"}}), 3),
        ("floors", json!({"floors": {"a": {GPU: 16}}}), 3),
        ("too few donors", json!({"donors": ["a"]}), 3),
        ("too few donors, and a floor", json!({"donors": ["a"], "floors": {"a": {GPU: 8}}}), 4),
        ("more than all nodes", json!({}), 5),
        ("an unknown resource", json!({"floors": {"a": {"gpu": 8}}}), 3),
        ("an unknown flavor", json!({"floors": {"a/h100": {GPU: 8}}}), 3),
    ];
    for (title, spec, size) in cases {
        reasons.of(title, &mut arrival(spec, size));
    }
    for (title, spec) in [("the ceiling is used up", json!({"ceiling": {GPU: 24}})), ("quota is taken", json!({}))] {
        let mut world = full_cluster(2);
        world.create(policy(spec).and(hero(3)));
        world.create(queued_job("train", 2, "hero"));
        reasons.of(title, &mut world);
    }

    let train = |spec, size| policy(spec).and(queued_job("train", size, "hero"));
    let wide = nodes(4).and(queues(2)).and(queued_job("a0", 2, "a")).and(queued_job("b0", 2, "b"));
    reasons.add("victims that are too wide", wide, train(json!({"floors": {"a": {GPU: 8}, "b": {GPU: 8}}}), 1));
    reasons.add("no donor's gangs", nodes(2).and(queues(2)).and(jobs("b", 2)), train(json!({"donors": ["a"]}), 1));
    let foreign = nodes(2).and(queues(2)).and(pod("other").foreign().on_node("node-0")).and(jobs("a", 1));
    reasons.add("another scheduler's pod", foreign, train(json!({}), 2));
    let rival = kueue_queue("rival", 0).in_cohort("lab").and(hero_policy("rival")).and(queued_job("other", 2, "rival"));
    reasons.add("another hero", nodes(2).and(queues(4)).and(rival), train(json!({}), 1));

    let gangs =
        nodes(2).and(volcano_queue("hero")).and(volcano_queue("a")).and(volcano_gang("a0", 1).in_volcano_queue("a"));
    let elastic = super::train(2).spec_of("PodGroup", json!({"minMember": 1})).in_volcano_queue("hero");
    let of_volcano = policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}}));
    reasons.add("pods above the minimum", gangs, of_volcano.and(elastic));

    let mut world =
        World::configured(json!({"preemption": {"enable": false}}), nodes(2).and(queues(2)).and(jobs("a", 2)));
    world.create(train(json!({}), 2));
    reasons.of("without preemption", &mut world);
    world.pass(900);
    reasons.of("the same, once it starves", &mut world);

    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(1)));
    world.edit_policy(json!({"donors": ["typo"]}));
    world.create(queued_job("train", 1, "hero"));
    reasons.of("a faulty policy", &mut world);
    assert_snapshot!(reasons.0);
}

#[test]
fn on_the_way() {
    let mut reasons = Reasons::default();
    let window = json!({"start": "2027-01-16T00:00:00Z"});
    reasons.of("a dry run", &mut arrival(json!({"dryRun": true}), 3));
    reasons.of("before the window", &mut arrival(json!({"window": window}), 3));
    reasons.of("draining", &mut arrival(json!({"window": window, "drainAhead": "24h"}), 3));
    let mut world = arrival(json!({"notice": "10m"}), 3);
    reasons.of("during the notice", &mut world);
    world.create(queued_job("next", 1, "hero"));
    reasons.of_gang("the next hero", &mut world, "next");
    world.slow_shutdown = true;
    world.pass(601);
    reasons.of("after the notice", &mut world);

    let mut world = World::new(nodes(4).and(queues(2)).and(policy(json!({}))).and(hero(2)));
    world.pass(60);
    world.api.job_controller.absent_until = world.api.now + std::time::Duration::from_secs(3600);
    world.remove(Kind::Pod, &world.bound_pods("frontier")[0]);
    world.create(queued_job("train", 1, "hero"));
    reasons.of("behind a hero that has lost a pod", &mut world);
    assert_snapshot!(reasons.0);
}

#[test]
fn bystanders() {
    let mut reasons = Reasons::default();
    let running = |spec, size| World::new(nodes(4).and(queues(2)).and(policy(spec)).and(hero(size)));
    let mut world = running(json!({"window": {"end": "2027-02-01T00:00:00Z"}, "notice": "10m"}), 4);
    world.create(queued(1).and(pod("unqueued")));
    reasons.of("a donor's gang", &mut world);
    reasons.of_gang("a gang outside the cohort", &mut world, "unqueued");
    world.remove(Kind::HeroPolicy, "hero");
    reasons.of("behind a former hero", &mut world);

    let mut world = running(json!({}), 4);
    world.delete_job("frontier");
    world.create(queued(1));
    reasons.of("after a hero is deleted", &mut world);

    let mut world = running(json!({"spares": 1}), 3);
    world.create(pod("train"));
    reasons.of("on a spare", &mut world);

    let mut world = World::new(nodes(4).and(queues(2)).and(jobs("b", 2)));
    world.create(policy(json!({"notice": "10m"})).and(hero(4)));
    world.create(pod("train"));
    reasons.of("on nodes that are being gathered", &mut world);
    assert_snapshot!(reasons.0);
}
