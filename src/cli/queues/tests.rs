use tutti_testbed::manifests::{nodes, pod, volcano_group};

use super::*;
use crate::api::json::text;
use crate::api::{Kind, decode_manifest};
use crate::model::QueueKind::{ClusterQueue, Cohort};
use crate::scheduler::{GangCounts, Health, QueueReport, Scheduler};

fn queue(key: QueueKey, parent: Option<&str>) -> QueueReport {
    let gangs = GangCounts { pending: 1, ..GangCounts::default() };
    QueueReport { key, parent: parent.map(|name| Cohort.named(name)), gangs, ..QueueReport::default() }
}

fn outline(reports: Vec<QueueReport>) -> Vec<String> {
    let show = |branch: Branch| {
        format!("{}{} {}", ">".repeat(branch.depth), branch.report.key.name, branch.report.gangs.pending)
    };
    queue_tree(reports).into_iter().map(show).collect()
}

#[test]
fn children_follow_their_parent_which_counts_their_gangs() {
    let reports = vec![
        queue(ClusterQueue.named("q10"), Some("lab")),
        queue(ClusterQueue.named("q2"), Some("lab")),
        queue(Cohort.named("lab"), Some("org")),
        queue(Cohort.named("org"), None),
    ];
    assert_eq!(outline(reports), ["org 4", ">lab 3", ">>q2 1", ">>q10 1"]);
}

#[test]
fn every_queue_of_a_cycle_is_shown_once() {
    assert_eq!(
        outline(vec![queue(Cohort.named("a"), Some("b")), queue(Cohort.named("b"), Some("a"))]),
        ["a 2", ">b 1"]
    );
}

#[test]
fn a_users_text_is_harmless_in_both_formats() {
    let text = "a\u{1b}[2J\u{9b}\u{202e}\né";
    let health = Health { active: false, reason: "Invalid", message: text.into() };
    let queues = queue_tree(vec![QueueReport { health, ..queue(Cohort.named(text), None) }]);
    let donation = Donation { policy: text.into(), cuts: Vec::new(), until: None };
    let donations = [(Cohort.named(text), vec![donation])].into();
    let view =
        View { now: Time(0), queues, donations, local_queues: Vec::new(), waiting: Vec::new(), waiting_count: 0 };
    let (mut as_table, mut as_json) = (Vec::new(), Vec::new());
    table::write(&mut as_table, &view).unwrap();
    json::write(&mut as_json, &view).unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&as_json).unwrap()["queues"][0]["name"], text);
    for output in [as_table, as_json] {
        assert!(!String::from_utf8(output).unwrap().contains(['\u{1b}', '\u{9b}', '\u{202e}']));
    }
}

#[test]
fn a_gang_whose_replacement_has_no_room_is_among_those_that_wait() {
    let members = pod("train-0").on_node("node-0").and(pod("train-1")).in_volcano_group("train");
    let objects = nodes(1).and(volcano_group("train", 2)).and(members);
    let objects = objects.iter().map(|object| {
        let kind = Kind::of(text(&object["apiVersion"]), text(&object["kind"])).unwrap();
        decode_manifest(kind, object).unwrap()
    });
    let mut scheduler = Scheduler::new(Config::default());
    scheduler.stop();
    look::settle(&mut scheduler, Time(0), objects);
    let waiting = waiters(&scheduler);
    let (queues, donations, local_queues) = Default::default();
    let view = View { now: Time(0), queues, donations, local_queues, waiting_count: waiting.len(), waiting };
    let mut out = Vec::new();
    table::write(&mut out, &view).unwrap();
    let out = String::from_utf8(out).unwrap();
    assert!(out.lines().any(|line| line.contains("train") && line.contains(" 1 of 2 ")), "{out}");
}
