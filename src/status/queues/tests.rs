use std::sync::Arc;

use super::*;
use crate::api::decode_manifest;
use crate::cache::set_cuts;
use crate::config::Config;
use crate::model::{Cut, QuotaLine};
use crate::scheduler::{GangCounts, LocalQueueReport, QueueReport};

struct Desk {
    queues: Queues,
    cache: Cache,
    now: Time,
}

impl Desk {
    fn with(kind: Kind, status: Value) -> Desk {
        let mut desk = Desk { queues: Queues::default(), cache: Cache::new(Arc::new(Config::default())), now: Time(0) };
        desk.sees(kind, kind.api_version(), "1", status);
        desk
    }

    fn sees(&mut self, kind: Kind, api_version: &str, version: &str, status: Value) {
        let namespace = if kind.is_namespaced() { "team" } else { "" };
        let metadata = json!({"name": "a", "namespace": namespace, "resourceVersion": version, "generation": 3});
        let object = json!({"apiVersion": api_version, "metadata": metadata, "status": status});
        self.cache.apply(decode_manifest(kind, &object).unwrap());
    }

    /// The policy `big`, for the queue `hero`, has so many of the GPUs of queue `a`.
    fn gives(&mut self, kind: QueueKind, hero: &str, gpus: i128) {
        let queue = json!({"kind": kind.as_str(), "name": hero});
        let spec = json!({"queue": queue, "namespaceSelector": {}, "window": {"end": "2027-02-21T00:00:00Z"}});
        self.cache
            .apply(decode_manifest(Kind::HeroPolicy, &json!({"metadata": {"name": "big"}, "spec": spec})).unwrap());
        let cut = |resource: &str, amount, floor| Cut {
            policy: "big".into(),
            queue: kind.named("a"),
            flavor: if kind == QueueKind::Volcano { "" } else { "f" }.into(),
            resource: resource.into(),
            amount,
            lent: 0,
            floor,
        };
        set_cuts(&mut self.cache, &"big".into(), vec![cut("cpu", gpus * 1000, 0), cut("nvidia.com/gpu", gpus, 4)]);
    }

    /// A second later.
    fn scan(&mut self, reports: &QueueReports) -> Vec<Event> {
        self.now = self.now + SURVEY_EVERY;
        self.queues.scan(self.now, reports, &self.cache)
    }

    fn write_for(&mut self, reports: &QueueReports) -> Option<(QueueId, Write)> {
        self.scan(reports);
        self.queues.next_write(self.now)
    }
}

fn using(kind: QueueKind, gpus: i128) -> QueueReports {
    let line = QuotaLine { flavor: "f".into(), resource: "gpu".into(), used: gpus, ..QuotaLine::default() };
    let health = Health { active: true, reason: "Ready", message: String::new() };
    let gangs = GangCounts { pending: 1, starting: 2, running: 4 };
    let queue = QueueReport { key: kind.named("a"), health, lines: vec![line], gangs, ..QueueReport::default() };
    QueueReports { queues: vec![queue], ..QueueReports::default() }
}

#[test]
fn a_status_that_is_true_is_not_written_again() {
    let (mut desk, reports) = (Desk::with(Kind::ClusterQueue, json!({})), using(QueueKind::ClusterQueue, 8));
    let (id, write) = desk.write_for(&reports).unwrap();
    let status = &write.body["status"];
    assert_eq!((&status["pendingWorkloads"], &status["admittedWorkloads"]), (&json!(1), &json!(6)));
    assert_eq!(status["conditions"][0]["observedGeneration"], 3);
    desk.queues.done(desk.now, &id, &Outcome::Done);
    desk.sees(Kind::ClusterQueue, Kind::ClusterQueue.api_version(), "2", status.clone());
    assert_eq!(desk.write_for(&reports), None);
}

#[test]
fn fields_that_the_crd_drops_are_not_written_for_ever() {
    let (mut desk, reports) = (Desk::with(Kind::VolcanoQueue, json!({})), using(QueueKind::Volcano, 8));
    let (id, _) = desk.write_for(&reports).unwrap();
    desk.queues.done(desk.now, &id, &Outcome::Done);
    assert_eq!(desk.write_for(&reports), None);
}

#[test]
fn an_object_has_one_pending_write_which_says_the_latest() {
    let mut desk = Desk::with(Kind::VolcanoQueue, json!({}));
    (1..=3).for_each(|gpus| drop(desk.scan(&using(QueueKind::Volcano, gpus))));
    let (id, write) = desk.queues.next_write(desk.now).unwrap();
    assert_eq!(write.body["status"]["allocated"]["gpu"], "3");
    assert_eq!(desk.write_for(&using(QueueKind::Volcano, 4)), None);

    desk.queues.done(desk.now, &id, &Outcome::Stale);
    assert!(desk.queues.changed && desk.write_for(&using(QueueKind::Volcano, 4)).is_some());
}

#[test]
fn a_refused_write_is_tried_again_after_a_pause() {
    let (mut desk, reports) = (Desk::with(Kind::VolcanoQueue, json!({})), using(QueueKind::Volcano, 8));
    let (id, _) = desk.write_for(&reports).unwrap();
    desk.queues.done(desk.now, &id, &Outcome::Refused("no".into()));
    let due = desk.now + FIRST_RETRY;
    assert_eq!((desk.write_for(&reports), desk.queues.retry_at), (None, Some(due)));
    desk.now = due;
    assert!(desk.write_for(&reports).is_some());
}

#[test]
fn a_closed_queue_stays_closed_and_loses_the_resources_that_it_no_longer_uses() {
    let mut desk = Desk::with(Kind::VolcanoQueue, json!({"state": "Closed", "allocated": {"gpu": "8"}}));
    let (_, write) = desk.write_for(&using(QueueKind::Volcano, 0)).unwrap();
    assert_eq!(write.body["status"].get("state"), None);
    assert_eq!(write.body["status"]["allocated"], json!({"cpu": "0", "memory": "0", "gpu": null}));
}

#[test]
fn other_conditions_stay_and_the_transition_time_moves_only_with_the_status() {
    let active = json!({"type": "Active", "status": "True", "reason": "Old", "lastTransitionTime": "then"});
    let mut desk = Desk::with(Kind::ClusterQueue, json!({"conditions": [active, {"type": "Other"}]}));
    let (_, write) = desk.write_for(&using(QueueKind::ClusterQueue, 0)).unwrap();
    let conditions = &write.body["status"]["conditions"];
    assert_eq!((&conditions[0]["lastTransitionTime"], &conditions[1]["type"]), (&json!("then"), &json!("Other")));
}

#[test]
fn a_local_queue_is_written_in_the_version_that_is_served() {
    let mut desk = Desk::with(Kind::LocalQueue, json!({}));
    desk.sees(Kind::LocalQueue, "kueue.x-k8s.io/v1beta1", "1", json!({}));
    let (key, used) =
        (ObjectKey { namespace: "team".into(), name: "a".into() }, vec![("f".into(), "cpu".into(), 1500)]);
    let local_queues = vec![LocalQueueReport { key, used, ..LocalQueueReport::default() }];
    let (_, write) = desk.write_for(&QueueReports { local_queues, ..QueueReports::default() }).unwrap();
    assert_eq!(write.path, "/apis/kueue.x-k8s.io/v1beta1/namespaces/team/localqueues/a/status");
    assert_eq!(
        write.body["status"]["flavorUsage"],
        json!([{"name": "f", "resources": [{"name": "cpu", "total": "1500m"}]}])
    );
}

#[test]
fn a_fault_is_told_once_and_a_queue_that_is_gone_is_forgotten() {
    let (mut desk, mut reports) = (Desk::with(Kind::Cohort, json!({})), using(QueueKind::Cohort, 0));
    reports.queues[0].health = Health { active: false, reason: "CohortCycle", message: "a, b, a".into() };
    assert_eq!([desk.scan(&reports).len(), desk.scan(&reports).len()], [1, 0]);
    desk.scan(&QueueReports::default());
    assert!(desk.queues.records.is_empty());
}

#[test]
fn without_queue_objects_there_is_no_scan() {
    let queues = Queues { changed: true, ..Queues::default() };
    assert_eq!(queues.wake_at(&Scheduler::new(Config::default())), None);
}

#[test]
fn a_donor_has_a_condition_for_as_long_as_a_hero_has_its_quota() {
    let mut desk = Desk::with(Kind::ClusterQueue, json!({"conditions": [{"type": "Other"}]}));
    let mut conditions_after = |version, hero, gpus| {
        desk.gives(QueueKind::ClusterQueue, hero, gpus);
        assert_eq!(desk.scan(&using(QueueKind::ClusterQueue, 0)).len(), 0);
        let (id, mut write) = desk.queues.next_write(desk.now).unwrap();
        desk.queues.done(desk.now, &id, &Outcome::Done);
        let conditions = write.body["status"]["conditions"].take();
        desk.sees(Kind::ClusterQueue, Kind::ClusterQueue.api_version(), version, json!({"conditions": conditions}));
        conditions.as_array().unwrap().clone()
    };
    let first = conditions_after("2", "hero", 8).remove(2);
    assert_eq!([&first["type"], &first["status"], &first["reason"]], ["HeroDonor", "True", "QuotaTaken"]);
    assert_eq!(
        first["message"],
        "HeroPolicy big has taken quota: 8 nvidia.com/gpu in flavor f, 8 cpu in flavor f. \
         The queue's floor is 4 nvidia.com/gpu in flavor f. \
         It returns when the hero ends, or with the window's end at 2027-02-21T00:00:00Z."
    );
    assert_eq!(conditions_after("3", "hero", 16)[2]["lastTransitionTime"], first["lastTransitionTime"]);
    let (own_queue, donor_again, returned) = (("4", "a", 8, 2), ("5", "hero", 8, 3), ("6", "hero", 0, 2));
    for (version, hero, gpus, count) in [own_queue, donor_again, returned] {
        let types: Vec<_> =
            conditions_after(version, hero, gpus).iter().map(|condition| condition["type"].clone()).collect();
        assert_eq!(types, ["Other", "Active", "HeroDonor"][..count]);
    }
}

#[test]
fn a_volcano_queue_is_told_once_of_each_change_in_what_is_taken() {
    let mut desk = Desk::with(Kind::VolcanoQueue, json!({}));
    let told = [0, 8, 8, 16, 0, 0].map(|gpus| {
        desk.gives(QueueKind::Volcano, "hero", gpus);
        let event = desk.scan(&using(QueueKind::Volcano, 0)).pop();
        event.map_or("", |event| event.reason)
    });
    assert_eq!(told, ["", "QuotaTaken", "", "QuotaTaken", "QuotaReturned", ""]);
}
