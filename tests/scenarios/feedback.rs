//! `feedback`: pods that are failed with their reason, and those that must not be.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::scheduler::{Action, Outcome};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::{gang_of, text};
use crate::queues::{assert_mentions, priority};
use crate::world::{Fate, World};

fn never_fits() -> Value {
    json!({"feedback": {"failNeverFits": true}})
}

fn after_a_minute() -> Value {
    json!({"feedback": {"failAfter": "1m"}})
}

impl World {
    /// What REANA would log for each of the gang's failed pods.
    fn logged(&self, gang: &str) -> Vec<&str> {
        let failed = self.api.all(Kind::Pod).filter(|pod| gang_of(pod) == gang && pod["status"]["phase"] == "Failed");
        failed.map(|pod| text(&pod["status"]["containerStatuses"][0]["state"]["waiting"]["message"])).collect()
    }

    #[track_caller]
    fn fails_in(&mut self, seconds: u64, gang: &str, pods: usize) {
        self.pass(seconds - 1);
        assert_eq!(self.logged(gang).len(), 0, "{gang} was failed early");
        self.pass(1);
        assert_eq!(self.logged(gang).len(), pods);
    }
}

#[test]
fn only_what_can_never_run_is_failed_after_ten_seconds() {
    let work = pod("running").and(pod("waiting")).and(pod("huge").gpus(9)).and(volcano_gang("wide", 2));
    let mut world = World::of_fixed_size(never_fits(), nodes(1).and(work));
    world.fails_in(10, "huge", 1);
    assert_mentions(world.logged("huge")[0], &["NeverFits: ", "9 nvidia.com/gpu", "ask for less", "failNeverFits"]);
    assert_eq!(world.object(Kind::Pod, "huge")["status"]["containerStatuses"][0]["name"], "main");
    assert_eq!((world.logged("wide").len(), world.events("wide")), (2, vec!["FailedScheduling", "FailedByScheduler"]));
    world.pass(3600);
    assert_eq!((world.code("waiting"), world.logged("waiting").len()), ("NoFit".into(), 0));
}

#[test]
fn nothing_is_failed_by_default() {
    let mut world = World::new(nodes(1).and(pod("huge").gpus(9)));
    world.pass(3600);
    assert_eq!(world.logged("huge").len(), 0);
}

#[test]
fn a_cluster_that_is_being_set_up_fails_nothing() {
    let mut world = World::configured(never_fits(), pod("early").and(pod("queued").in_local_queue("a")));
    world.pass(600);
    world.create(node("small").gpus(1));
    world.pass(8);
    world.create(nodes(2));
    world.pass(600);
    assert_eq!((world.bound("early"), world.code("queued")), (1, "QueueNotFound".into()));

    world.create(flavor(DEFAULT_FLAVOR).and(kueue_queue("a", 4)));
    world.pass(11);
    assert_mentions(world.logged("queued")[0], &["NeverFits: ", "can never have more than 4", "Raise its quota"]);
}

#[test]
fn the_ten_seconds_begin_again_after_a_pause_or_a_restart() {
    let mut world = World::configured(never_fits(), node("small").gpus(1).and(pod("step")));
    world.pass(8);
    world.create(node("large").with(json!({"spec": {"unschedulable": true}})));
    world.pass(60);
    world.remove(Kind::Node, "large");
    world.pass(9);
    world.restart();
    world.fails_in(10, "step", 1);
}

#[test]
fn waiting_counts_from_creation_across_restarts_and_names_what_was_in_the_way() {
    let queue = nodes(2).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8));
    let unsupported = pod("claims").pod_spec(json!({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}));
    let steps = job("first", 1).and(job("second", 1)).in_local_queue("a");
    let mut world = World::configured(after_a_minute(), queue.and(steps).and(unsupported));
    world.pass(45);
    world.restart();
    world.fails_in(15, "second", 1);
    assert_mentions(world.logged("second")[0], &["QuotaExceeded: ", "waited for 1m", "submit it again"]);
    assert_mentions(world.logged("claims")[0], &["Unsupported: "]);
    assert_eq!((world.gpus_used("a"), world.bound("first")), (8, 1));

    // This Job controller always tries again, and the new pod has a minute of its own.
    world.pass(59);
    assert_eq!(world.logged("second").len(), 1);
    world.finish("first");
    assert_eq!(world.bound("second"), 1);
}

#[test]
fn an_overdue_pod_that_can_start_is_started() {
    let mut world = World::configured(after_a_minute(), nodes(1).and(pod("first")).and(pod("second")));
    world.kill();
    world.api.now = world.api.now + std::time::Duration::from_secs(600);
    world.api.remove(Kind::Pod, "first");
    world.restart();
    world.pass(1);
    assert_eq!(world.bound("second"), 1);
}

#[test]
fn failing_a_gang_frees_its_place_in_line_and_what_was_held_for_it() {
    for queueing in [json!({"defaultOrder": "StrictFIFO"}), json!({"holdAfter": "5s"})] {
        let settings = json!({"feedback": {"failAfter": "1m"}, "queueing": queueing});
        let mut world = World::configured(settings, nodes(2).and(pod("running")).and(volcano_gang("wide", 2)));
        world.pass(30);
        world.create(pod("small"));
        world.pass(29);
        assert_eq!(world.bound("small"), 0);
        world.pass(1);
        assert_eq!((world.logged("wide").len(), world.bound("small")), (2, 1));
    }
}

#[test]
fn services_other_schedulers_pods_and_the_extra_members_of_a_running_gang_wait_on() {
    let elastic = volcano_group("elastic", 1).and(pods("elastic", 2).in_volcano_group("elastic"));
    let service = pod("service").gpus(9).pod_spec(json!({"restartPolicy": "Always"}));
    let others = service.and(pod("foreign").foreign()).and(pod("gated").gated());
    let settings = json!({"feedback": {"failNeverFits": true, "failAfter": "1m"}});
    let mut world = World::configured(settings, nodes(1).and(elastic).and(others));
    world.pass(3600);
    assert_eq!(world.api.names(Kind::Pod, |pod| pod["status"]["phase"] == "Failed"), [""; 0]);
}

#[test]
fn a_preemptor_is_not_failed_while_its_victims_shut_down() {
    let victim = pod("victim").pod_spec(json!({"terminationGracePeriodSeconds": 300}));
    let mut world = World::configured(after_a_minute(), nodes(1).and(victim));
    world.slow_shutdown = true;
    world.create(priority(pod("urgent"), 10));
    world.pass(200);
    world.api.stop_terminating_pods();
    world.settle();
    assert_eq!(world.bound("urgent"), 1);
}

#[test]
fn a_pod_that_is_bound_just_before_the_write_runs_and_is_counted() {
    let mut world = World::configured(after_a_minute(), nodes(1).and(pod("first")).and(pod("late")));
    world.set_fate(|action| if matches!(action, Action::Fail { .. }) { Fate::Late } else { Fate::Performed });
    world.pass(60);
    world.api.remove(Kind::Pod, "first");
    world.change(Kind::Pod, "late", |pod| pod["spec"]["nodeName"] = "node-0".into());
    let write = world.late.pop().unwrap();
    assert_eq!(world.api.perform(&write), Outcome::Stale);
    world.create(priority(pod("urgent"), 10));
    assert_eq!((world.api.evicted.clone(), world.bound("urgent")), (vec!["late".to_owned()], 1));
}

#[test]
fn a_gang_that_was_half_failed_at_a_crash_is_failed_whole() {
    let mut world = World::of_fixed_size(never_fits(), nodes(2).and(volcano_gang("wide", 3)));
    world.set_fate(|action| if action.object().key.name == "wide-0" { Fate::Performed } else { Fate::Late });
    world.fails_in(10, "wide", 1);
    world.restart();
    world.set_fate(|_| Fate::Performed);
    world.settle();
    assert_eq!(world.logged("wide"), [world.logged("wide")[0]; 3]);
}

#[test]
fn a_pod_that_may_not_be_failed_can_still_start() {
    let mut world = World::configured(after_a_minute(), nodes(1).and(pod("first")).and(pod("second")));
    world.set_fate(|action| match action {
        Action::Fail { .. } => Fate::Answered(Outcome::Refused("forbidden".into())),
        _ => Fate::Performed,
    });
    world.pass(120);
    assert_mentions(&world.told("second", "FailureRefused"), &["forbidden"]);
    world.finish("first");
    assert_eq!(world.bound("second"), 1);
}
