//! What the scheduler publishes is enough for a user, costs few writes, and is never contradicted.

use tutti::scheduler::{Action, Outcome};

use super::*;
use crate::world::Fate;

#[test]
fn a_user_gets_the_place_a_remedy_and_a_date_and_hears_what_is_left_out() {
    let mut world = World::new(team(4, 24).and(declaring(queued_job("busy", 2, "a"), "1h")));
    let date = world.in_minutes(60);
    world.create(queued_job("train", 3, "a"));
    let answer = world.explain_to_user("job/train");
    assert_eq!([&answer["reason"]["code"], &answer["reason"]["source"]], ["QuotaExceeded", "Event"]);
    assert_eq!((&answer["queue"]["name"], &answer["queue"]["place"]), (&json!("ClusterQueue a"), &json!(1)));
    assert_eq!(remedies(&answer), ["With 1 pod instead of 3, it would start now."]);
    assert_eq!((&answer["estimate"]["startsAt"], names(&answer["blockers"])), (&date, vec!["busy"]));
    assert_mentions(text(&answer["omitted"][0]), &["may not list nodes"]);
}

#[test]
fn a_new_place_is_one_write_within_half_a_minute_and_a_quiet_day_is_none() {
    for (gang, workload) in [(volcano_gang("own", 2), "pg/own"), (job("own", 2), "job/own"), (pod("own"), "pod/own")] {
        let mut world = World::new(nodes(2).and(declaring(job("busy", 2), "100d")));
        world.create(pod("first").and(gang));
        assert_eq!(world.explain_to_user(workload)["queue"]["place"], 2, "{workload}");
        let writes = world.status_writes;
        world.remove(Kind::Pod, "first");
        world.pass(20);
        assert_eq!(world.status_writes, writes, "{workload}");
        world.pass(10);
        assert_eq!(world.explain_to_user(workload)["queue"]["place"], 1, "{workload}");
        assert_eq!(world.status_writes, writes + 1, "{workload}");
        world.pass(3600);
        let writes = world.status_writes;
        world.pass(86_400);
        assert_eq!(world.status_writes, writes, "{workload}");
    }
}

#[test]
fn far_back_in_the_queue_a_new_place_is_no_news() {
    let mut world = World::new(nodes(1).and(pod("busy")).and(pods("waiting", 110)));
    assert_eq!(world.explain_to_user("pod/waiting-109")["queue"]["place"], Value::Null);
    world.remove(Kind::Pod, "waiting-0");
    world.pass(45);
    assert_eq!(world.events("waiting-109").len(), 1);
    assert_eq!(world.explain_to_user("pod/waiting-100")["queue"]["place"], 100);
    assert_eq!(world.explain("pod/waiting-109")["queue"]["place"], 109);
}

#[test]
fn the_freshest_numbers_that_the_user_may_read_are_given() {
    let mut world = World::new(nodes(1).and(volcano_gang("train", 4)));
    world.pass(2);
    world.create(node("second"));
    world.pass(31);
    assert_mentions(text(&world.explain_to_user("pod/train-0")["reason"]["message"]), &["2 of 4 pods fit"]);
    let lesser = world.explain_without("podgroup/train", &[Kind::VolcanoPodGroup]);
    assert_mentions(text(&lesser["reason"]["message"]), &["1 of 4 pods fit"]);
    assert_mentions(text(&lesser["omitted"][0]), &["may not list podgroups", "older numbers"]);
    world.create(nodes(4).gpus(8).iter().skip(1).cloned().map(Objects::from).collect());
    world.pass(2);
    assert_eq!(world.object(Kind::VolcanoPodGroup, "train")["metadata"]["annotations"], json!({}));
}

#[test]
fn a_backoff_that_only_the_scheduler_knows_of_is_not_contradicted() {
    let mut world = World::new(nodes(2));
    world.set_fate(|action| match action {
        Action::Bind { .. } => Fate::Answered(Outcome::Refused("denied by a policy".into())),
        _ => Fate::Performed,
    });
    world.create(volcano_gang("train", 2));
    world.pass(61);
    let answer = world.explain("pg/train");
    assert_mentions(text(&answer["reason"]["message"]), &["BindFailed", "denied by a policy"]);
    assert_eq!((&answer["remedies"], &answer["notes"]), (&json!([]), &json!([])));
}

#[test]
fn another_configuration_is_not_contradicted_either() {
    let settings = json!({"queueing": {"defaultOrder": "StrictFIFO"}, "schedulerNames": ["gpu"]});
    let jobs = job("busy", 1).and(job("head", 2)).and(job("small", 1)).pod_spec(json!({"schedulerName": "gpu"}));
    let mut world = World::configured(settings, nodes(2).and(jobs));
    let answer = world.explain("job/small");
    assert_eq!((&answer["reason"]["code"], &answer["queue"]["place"]), (&json!("BehindInQueue"), &json!(2)));
    assert_mentions(text(&answer["notes"][0]), &["nothing seems to be in its way", "--config"]);
    let head = world.explain("job/head");
    assert_eq!([&head["reason"]["code"], &head["reason"]["source"]], ["NoFit", "Cluster"], "its name is found out");
}

#[test]
fn without_a_scheduler_an_administrator_still_gets_the_reason() {
    let mut world = World::new(nodes(1));
    world.create_unnoticed(volcano_gang("large", 2).and(pod("small")));
    assert_eq!(world.answer_for_admin("pg/large").to_json()["reason"]["code"], "NeverFits");
    assert_mentions(&world.answer_for_admin("pod/small").to_text(), &["There is quota and room for it"]);
}

#[test]
fn a_suspended_job_keeps_its_reason_when_its_event_has_expired_and_loses_it_when_it_starts() {
    let mut world = World::new(team(2, 8).and(queued_job("busy", 1, "a")).and(queued_job("train", 1, "a")));
    world.pass(3600);
    world.api.events.clear();
    let answer = world.explain_to_user("job/train");
    assert_eq!([&answer["reason"]["code"], &answer["reason"]["source"]], ["QuotaExceeded", "Workload"]);
    assert_mentions(text(&answer["notes"][0]), &["place and estimate", "expired"]);
    world.finish("busy");
    world.pass(2);
    assert_eq!(world.object(Kind::Job, "train")["metadata"]["annotations"][tutti::api::WAITING], Value::Null);
}

#[test]
fn gangs_of_one_second_keep_the_order_that_the_scheduler_gave_them() {
    let mut world = World::new(nodes(1).and(pod("busy")).and(pod("c")).and(pod("b")).and(pod("a")));
    world.pass(2);
    world.change(Kind::Pod, "c", |pod| pod["metadata"]["labels"]["edited"] = "later".into());
    assert_eq!(["pod/c", "pod/b", "pod/a"].map(|text| world.explain(text)["queue"]["place"].clone()), [1, 2, 3]);
}

#[test]
fn an_earlier_namesakes_event_is_not_taken_for_its_own() {
    let mut world = World::new(nodes(1).and(queued_job("train", 1, "nowhere")));
    assert_eq!(world.explain_to_user("job/train")["reason"]["code"], "QueueNotFound");
    world.remove(Kind::Job, "train");
    world.create_unnoticed(queued_job("train", 1, "a"));
    assert!(world.in_namespace("default", "job/train", &[]).unwrap().reason.is_none());
}

#[test]
fn a_place_that_changed_while_no_scheduler_ran_is_told_after_the_restart() {
    for (gang, workload) in [(volcano_gang("own", 2), "pg/own"), (job("own", 2), "job/own"), (pod("own"), "pod/own")] {
        let mut world = World::new(nodes(2).and(declaring(job("busy", 2), "1h")));
        let date = world.in_minutes(60);
        world.create(declaring(job("first", 2), "10h"));
        world.pass(2);
        world.create(gang);
        assert_eq!(world.explain_to_user(workload)["queue"]["place"], 2, "{workload}");
        world.kill();
        world.remove(Kind::Job, "first");
        Kind::ALL.iter().for_each(|&kind| world.relist(kind));
        let answer = world.explain_to_user(workload);
        assert_eq!((&answer["queue"]["place"], &answer["estimate"]["startsAt"]), (&json!(1), &date), "{answer:#}");
    }
}

#[test]
fn a_pod_group_without_pods_waits_for_them_and_casts_no_doubt_on_the_scheduler() {
    let mut world = World::new(nodes(2).and(volcano_group("empty", 2)));
    for answer in [world.explain_to_user("pg/empty"), world.explain("pg/empty")] {
        assert_mentions(text(&answer["reason"]["message"]), &["WaitingForPods", "0 of the 2 pods"]);
        assert_eq!(answer["notes"], json!([]));
    }
    world.create_unnoticed(volcano_group("unseen", 2));
    assert!(world.in_namespace("default", "pg/unseen", &[]).unwrap().reason.is_none());
}
