//! All or nothing, when binds fail, members are lost and the scheduler dies.

use std::time::Duration;

use serde_json::json;
use tutti::api::{Kind, SUSPENDED};
use tutti::scheduler::{Action, Input, Outcome};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::world::{Fate, World};

fn refused() -> Fate {
    Fate::Answered(Outcome::Refused("denied by policy".into()))
}

fn binds_to(action: &Action, wanted: &str) -> bool {
    matches!(action, Action::Bind { node, .. } if node == wanted)
}

/// Four nodes, of which the third is cursed.
fn world_where_the_third_bind_is(fate: impl Fn() -> Fate + 'static) -> World {
    let mut world = World::new(nodes(4));
    world.set_fate(move |action| if binds_to(action, "node-2") { fate() } else { Fate::Performed });
    world
}

/// The scheduler dies when two of the gang's four pods are bound.
fn killed_in_mid_bind() -> World {
    let mut world = World::new(nodes(4));
    world.create_unnoticed(pods("rival", 2).pod_spec(json!({"priority": -1})).and(volcano_gang("train", 4)));
    world.deliver_watches();
    for (_, bind) in &world.in_flight[..2] {
        world.api.perform(bind);
    }
    world.kill();
    world
}

#[test]
fn a_job_is_rolled_back_by_suspending_it_and_backs_off_ever_longer() {
    let mut world = world_where_the_third_bind_is(refused);
    world.create(job("train", 4));
    for backoff in [10, 20, 40] {
        world.pass(60 + backoff - 1);
        assert_eq!((world.bound("train"), &world.object(Kind::Job, "train")["spec"]["suspend"]), (0, &json!(true)));
        world.pass(1);
        assert_eq!(world.bound("train"), 3);
    }
    assert!(world.api.evicted.is_empty(), "a deleted pod counts against backoffLimit");
}

#[test]
fn a_restart_does_not_strand_a_suspended_job_or_resume_a_paused_one() {
    let mut world = world_where_the_third_bind_is(refused);
    world.create(job("train", 4).and(job("paused", 1).with(json!({"spec": {"suspend": true}}))));
    world.pass(61);
    world.set_fate(|_| Fate::Performed);
    world.restart();
    world.pass(15);
    assert_eq!(world.bound("train"), 4);
    assert!(world.object(Kind::Job, "train")["metadata"]["annotations"][SUSPENDED].is_null());
    assert_eq!(world.object(Kind::Job, "paused")["spec"]["suspend"], true);
}

#[test]
fn a_job_that_may_not_be_suspended_has_its_pods_evicted() {
    let mut world = World::new(nodes(4));
    world.set_fate(|action| {
        if binds_to(action, "node-2") || matches!(action, Action::Suspend { .. }) { refused() } else { Fate::Performed }
    });
    world.create(job("train", 4));
    world.pass(60);
    assert_eq!((world.bound("train"), world.api.evicted.len()), (0, 3));
}

#[test]
fn a_bind_whose_answer_is_lost_is_settled_by_the_watch() {
    let mut world = world_where_the_third_bind_is(|| Fate::Unacknowledged);
    world.create(volcano_gang("train", 4));
    world.pass(600);
    assert_eq!((world.bound("train"), world.events("train")), (4, vec!["Scheduled"]));
}

#[test]
fn room_is_not_given_away_while_a_bind_for_it_may_land() {
    let mut world = World::new(nodes(1));
    world.set_fate(|action| match action {
        Action::Bind { pod, .. } if pod.key.name == "slow" => Fate::Late,
        Action::BumpVersion { .. } => refused(),
        _ => Fate::Performed,
    });
    world.create(pod("slow").and(pod("next")));
    world.pass(300);
    assert_eq!(world.bound("next"), 0);

    world.set_fate(|_| Fate::Performed);
    world.change(Kind::Pod, "next", |pod| pod["spec"]["priority"] = 1.into());
    world.pass(10);
    assert_eq!(world.bound("next"), 1);
    let late = world.late.remove(0);
    assert_eq!(world.api.perform(&late), Outcome::Stale);
}

#[test]
fn throttling_stops_the_deadline() {
    let mut world = world_where_the_third_bind_is(|| Fate::Answered(Outcome::Unavailable(Duration::from_secs(5))));
    world.create(volcano_gang("train", 4));
    world.pass(600);
    world.set_fate(|_| Fate::Performed);
    world.pass(5);
    assert_eq!((world.bound("train"), world.api.evicted.len()), (4, 0));
}

#[test]
fn a_broken_watch_stops_decisions_and_the_deadline_and_a_relist_finds_what_was_deleted() {
    let mut world = world_where_the_third_bind_is(refused);
    world.create(node("other").and(volcano_gang("train", 4)).and(pod("old")).and(pod("new")));
    world.step([Input::Relisting(Kind::Pod)]);
    world.api.remove(Kind::Pod, "old");
    world.api.watches.clear();
    world.set_fate(|_| Fate::Performed);
    world.pass(600);
    assert_eq!((world.bound("train"), world.bound("new")), (3, 0));

    world.relist(Kind::Pod);
    world.settle();
    assert_eq!((world.bound("train"), world.bound("new")), (4, 1));
}

#[test]
fn a_half_bound_gang_is_completed_before_anything_else() {
    let mut world = killed_in_mid_bind();
    world.create_unnoticed(pod("urgent").pod_spec(json!({"priority": 100, "preemptionPolicy": "Never"})));
    world.restart();
    world.pass(600);
    assert_eq!((world.bound("train"), world.api.evicted.len()), (4, 0));
}

#[test]
fn a_half_bound_gang_that_cannot_be_completed_is_rolled_back() {
    let lose_room = |world: &mut World| world.api.remove(Kind::Node, "node-3");
    let lose_member = |world: &mut World| world.api.remove(Kind::Pod, "train-3");
    for mishap in [lose_room, lose_member] {
        let mut world = killed_in_mid_bind();
        mishap(&mut world);
        world.restart();
        world.pass(60);
        assert_eq!((world.bound("train"), world.code("train")), (0, "BindFailed".into()));
    }
}

#[test]
fn a_rollback_that_is_cut_short_is_finished_after_a_restart() {
    let mut world = world_where_the_third_bind_is(refused);
    world.create(volcano_gang("train", 4));
    world.set_fate(|action| match action {
        Action::Evict { pod, .. } if pod.key.name != "train-0" => refused(),
        Action::Bind { .. } => refused(),
        _ => Fate::Performed,
    });
    world.pass(61);
    world.remove(Kind::Pod, "train-2");
    assert_eq!(world.bound("train"), 2);
    world.set_fate(|_| Fate::Performed);
    world.restart();
    world.settle();
    assert_eq!(world.bound("train"), 0);
}

#[test]
fn a_queued_bind_is_placed_again_if_its_node_is_taken_meanwhile() {
    let mut world = World::new(nodes(81));
    world.create_unnoticed(volcano_gang("train", 80));
    world.deliver_watches();
    world.create(pod("squatter").foreign().on_node("node-79"));
    assert_eq!((world.bound("train"), world.nodes_of("train")[79]), (80, "node-80"));
}

#[test]
fn a_queued_bind_is_placed_again_if_its_port_is_taken_meanwhile() {
    let on_port = json!({"containers": [{"ports": [{"hostPort": 80}]}]});
    let mut world = World::new(nodes(81));
    world.create_unnoticed(volcano_gang("train", 80).pod_spec(on_port.clone()));
    world.deliver_watches();
    world.create(pod("squatter").foreign().on_node("node-79").pod_spec(on_port));
    assert_eq!((world.bound("train"), world.nodes_of("train")[79]), (80, "node-80"));
}

#[test]
fn a_stopping_scheduler_finishes_the_gang_that_it_began_and_begins_no_other() {
    let mut world = World::new(nodes(20));
    world.create_unnoticed(volcano_gang("first", 80).and(volcano_gang("second", 80)).gpus(1));
    world.deliver_watches();
    world.scheduler.stop();
    assert!(world.scheduler.is_mid_write());
    world.settle();
    assert_eq!((world.bound("first"), world.bound("second"), world.scheduler.is_mid_write()), (80, 0, false));
}

#[test]
fn an_outage_of_storage_is_not_held_against_the_gang_but_its_own_server_errors_are() {
    for (storage_is_down, bound) in [(true, 4), (false, 0)] {
        let mut world = World::new(nodes(4));
        world.set_fate(move |action| {
            match binds_to(action, "node-2") || storage_is_down && !matches!(action, Action::Bind { .. }) {
                true => Fate::Answered(Outcome::Unknown("timed out".into())),
                false => Fate::Performed,
            }
        });
        world.create(volcano_gang("train", 4));
        world.pass(if storage_is_down { 600 } else { 60 });
        world.set_fate(|_| Fate::Performed);
        world.pass(10);
        assert_eq!(world.bound("train"), bound);
    }
}

#[test]
fn an_outage_of_storage_is_not_held_against_the_gang_under_a_short_limit_either() {
    for limit in ["1s", "4s", "5s"] {
        let mut world = World::configured(json!({"gangs": {"completeWithin": limit}}), nodes(4));
        world.set_fate(|action| match action {
            Action::Bind { node, .. } if node != "node-2" => Fate::Performed,
            _ => Fate::Answered(Outcome::Unknown("timed out".into())),
        });
        world.create(volcano_gang("train", 4));
        world.pass(60);
        world.set_fate(|_| Fate::Performed);
        world.pass(10);
        assert_eq!(world.bound("train"), 4, "with {limit}");
    }
}

#[test]
fn an_elastic_member_that_is_refused_backs_off_alone() {
    let mut world = World::new(nodes(3));
    world.set_fate(|action| if action.object().key.name == "train-1" { refused() } else { Fate::Performed });
    world.create(volcano_group("train", 1).and(pods("train", 2).in_volcano_group("train")));
    world.pass(61);
    world.create(pod("train-2").label(GANG_LABEL, "train").in_volcano_group("train"));
    assert_eq!(world.bound_pods("train"), ["train-0", "train-2"]);
    assert!(!world.events("train").contains(&"RolledBack"));
}

#[test]
fn a_rollback_that_is_refused_says_so() {
    let mut world = World::new(nodes(4));
    world.set_fate(|action| {
        if binds_to(action, "node-2") || matches!(action, Action::Resume { .. }) { refused() } else { Fate::Performed }
    });
    world.create(job("train", 4));
    world.pass(300);
    assert_eq!(world.events("train").last(), Some(&"RollbackStuck"));
}

#[test]
fn a_pod_that_a_restore_of_etcd_has_made_unbound_again_keeps_no_second_seat() {
    let mut world = World::new(nodes(2).and(pod("train")));
    world.change(Kind::Pod, "train", |pod| {
        pod["spec"].as_object_mut().unwrap().remove("nodeName");
        pod["status"] = json!({});
    });
    world.create(pod("other"));
    assert_eq!((world.bound("train"), world.bound("other")), (1, 1));
}

#[test]
fn a_job_is_not_started_again_while_the_write_that_suspends_it_may_yet_land() {
    let mut world = World::new(nodes(1));
    let error = || Fate::Answered(Outcome::Unknown("500".into()));

    world.set_fate(move |action| match action {
        Action::Suspend { .. } => error(),
        Action::Bind { .. } => refused(),
        _ => Fate::Performed,
    });
    world.create(flavor(DEFAULT_FLAVOR).and(kueue_queue("team", 8)).and(queued_job("train", 1, "team")));
    world.pass(65);
    world.set_fate(move |action| if matches!(action, Action::Suspend { .. }) { error() } else { Fate::Performed });
    world.pass(60);
    assert_eq!(world.bound("train"), 0);
    world.set_fate(|_| Fate::Performed);
    world.pass(15);
    assert_eq!(world.bound("train"), 1);
}
