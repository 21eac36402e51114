//! Asking by ProvisioningRequest.

use tutti::scheduler::{Action, Outcome};
use tutti_testbed::manifests::sets::*;

use super::*;

fn checked(pools: &[(&str, i64)], config: Value) -> Objects {
    team(pools).with_check("atomic").and(provisioning_check("atomic").spec_of("ProvisioningRequestConfig", config))
}

impl Cloud {
    #[track_caller]
    fn request(&self) -> &Value {
        let [name] = &self.requests()[..] else { panic!("there are the requests {:?}", self.requests()) };
        self.object(Kind::ProvisioningRequest, name)
    }

    /// As the autoscaler would, of the one request.
    fn declare(&mut self, kind: &str, message: &str) {
        let name = text(&self.request()["metadata"]["name"]).to_owned();
        let mut condition = crate::api_server::condition(kind, true, self.api.now);
        condition["message"] = message.into();
        self.change(Kind::ProvisioningRequest, &name, |request| crate::api_server::set_condition(request, condition));
        self.pass(3);
    }

    #[track_caller]
    fn has_nothing_left(&mut self) {
        self.pass(5);
        assert_eq!((self.requests(), self.api.pod_templates.len()), (vec![], 0));
    }
}

#[test]
fn one_request_brings_the_whole_gang_and_goes_with_it() {
    let job = queued_job("train", 3, "a").annotation("provreq.kueue.x-k8s.io/maxRunDurationSeconds", "600");
    let mut cloud =
        Cloud::new(&[("other", 9), ("gpu", 9)], checked(&[("gpu", 4)], json!({"parameters": {"a": "b"}})).and(job));
    assert_mentions(&cloud.waits("train"), &["3 pods in flavor gpu, by ProvisioningRequest train-"]);
    let request = cloud.request().clone();
    assert_eq!(request["spec"]["parameters"], json!({"a": "b", "maxRunDurationSeconds": "600"}));
    assert_eq!(
        (&request["spec"]["podSets"][0]["count"], &request["metadata"]["ownerReferences"][0]["name"]),
        (&json!(3), &json!("train"))
    );
    cloud.run_checking(300, |cloud| {
        cloud.restart();
        cloud.pass(2);
        assert_eq!(cloud.request()["metadata"]["uid"], request["metadata"]["uid"]);
        assert_eq!(cloud.is_suspended("train"), cloud.pool("gpu").len() < 3);
    });
    assert_eq!((cloud.bound("train"), cloud.autoscaler.ordered.len()), (3, 3));
    let annotations = &cloud.a_pod_of("train")["metadata"]["annotations"];
    assert_eq!(annotations["autoscaling.x-k8s.io/consume-provisioning-request"], request["metadata"]["name"]);
    cloud.finish("train");
    cloud.has_nothing_left();
}

#[test]
fn quota_is_reserved_while_a_request_is_open() {
    let objects = checked(&[("gpu", 3)], json!({})).and(nodes(1).label(POOL, "gpu")).and(queued_job("train", 3, "a"));
    let mut cloud = Cloud::new(&[], objects);
    cloud.pass(3);
    cloud.declare("Accepted", "");
    cloud.create(queued_job("small", 1, "a"));
    cloud.pass(7200);
    assert!(cloud.is_suspended("small") && cloud.requests().len() == 1);
    cloud.delete_job("train");
    cloud.has_nothing_left();
    assert_eq!(cloud.bound("small"), 1);
}

#[test]
fn nodes_that_come_while_a_request_waits_are_not_left_idle() {
    let mut cloud = Cloud::new(&[], checked(&[("gpu", 4)], json!({})).and(queued_job("train", 2, "a")));
    cloud.pass(3);
    cloud.declare("Accepted", "");
    cloud.create(nodes(2).label(POOL, "gpu"));
    cloud.pass(890);
    assert_eq!(cloud.bound("train"), 0);
    cloud.pass(20);
    assert_eq!(cloud.bound("train"), 2);
    cloud.has_nothing_left();
}

#[test]
fn a_request_outlasts_a_restart_behind_a_newer_head_and_a_change_of_free_quota() {
    let strict = checked(&[("gpu", 4)], json!({})).spec_of("ClusterQueue", json!({"queueingStrategy": "StrictFIFO"}));
    let mut cloud = Cloud::new(&[], strict.and(nodes(1).label(POOL, "gpu")).and(queued_job("first", 1, "a")));
    cloud.create(queued_job("train", 4, "a").annotation("kueue.x-k8s.io/job-min-parallelism", "2"));
    cloud.pass(3);
    cloud.declare("Accepted", "");
    let request = cloud.requests();
    cloud.create(crate::queues::priority(queued_job("head", 5, "a"), 9));
    cloud.restart();
    cloud.pass(5);
    cloud.finish("first");
    cloud.pass(5);
    assert_eq!(cloud.requests(), request);
}

#[test]
fn a_request_whose_nodes_the_gang_does_not_use_cannot_stop_it() {
    let busy = nodes(2).label(POOL, "own").and(queued_job("first", 2, "a"));
    let mut cloud = Cloud::new(&[], checked(&[("own", 2), ("spot", 2)], json!({})).and(busy));
    cloud.create(queued_job("train", 2, "a"));
    cloud.pass(3);
    cloud.declare("Provisioned", "");
    cloud.finish("first");
    cloud.has_nothing_left();
    assert!(cloud.bound("train") == 2 && !cloud.a_pod_of("train")["metadata"].to_string().contains("consume"));
}

#[test]
fn a_short_deadline_lets_a_workload_ask_by_request_and_never_by_pods() {
    let brief = |name| queued_job(name, 1, "a").spec(json!({"activeDeadlineSeconds": 1}));
    let work = brief("managed").and(brief("unmanaged").gpus(0));
    let mut cloud = Cloud::new(&[], checked(&[("gpu", 4)], json!({"managedResources": [GPU]})).and(work));
    cloud.pass(60);
    assert_eq!((cloud.requests().len(), cloud.api.all(Kind::Pod).count()), (1, 0));
}

#[test]
fn a_sweep_makes_one_request_for_as_many_tasks_as_its_quota_pays_for() {
    let sweep = queued_job("sweep", 9, "a").spec(json!({"completions": 50}));
    let mut cloud = Cloud::new(&[("gpu", 9)], checked(&[("gpu", 3)], json!({})).and(sweep));
    let mut seen = std::collections::BTreeSet::new();
    cloud.run_checking(400, |cloud| seen.extend(cloud.requests()));
    assert_eq!((cloud.bound("sweep"), cloud.autoscaler.ordered.len(), seen.len()), (3, 3, 1));
}

#[test]
fn pods_that_exist_are_requested_and_are_not_unschedulable_too() {
    let group = volcano_group("train", 2).in_local_queue("a").and(pods("train", 2).in_volcano_group("train"));
    let mut cloud = Cloud::new(&[("gpu", 9)], checked(&[("gpu", 4)], json!({})).and(group));
    cloud.run_checking(200, |cloud| assert_eq!(cloud.asking("train"), 0));
    assert_eq!((cloud.bound("train"), cloud.autoscaler.ordered.len()), (2, 2));
}

#[test]
fn failures_are_retried_with_growing_pauses_and_the_last_pauses_the_workload() {
    let retries =
        json!({"retryStrategy": {"backoffLimitCount": 2, "backoffBaseSeconds": 100, "backoffMaxSeconds": 150}});
    let mut cloud = Cloud::new(&[], checked(&[("gpu", 4)], retries).and(queued_job("train", 2, "a")));
    cloud.pass(3);
    for (pause, end) in [(100, "Failed"), (150, "BookingExpired")] {
        let failed = cloud.requests();
        cloud.declare(end, "out of stock");
        assert_mentions(&cloud.waits("train"), &[&format!("ProvisioningRequest {} failed", failed[0])]);
        cloud.restart();
        cloud.pass(pause - 10);
        assert_eq!(cloud.requests(), failed);
        cloud.pass(10);
        assert_ne!(cloud.request()["metadata"]["name"], *failed[0]);
    }
    cloud.declare("Failed", "out of stock");
    assert_mentions(
        &cloud.waits("train"),
        &["Paused: Tutti has paused the workload", "attempt 3, failed (out of stock)"],
    );
    cloud.has_nothing_left();
    cloud.change(Kind::Job, "train", |job| job["metadata"]["annotations"]["scheduling.tutti.dev/paused"] = Value::Null);
    cloud.pass(3);
    assert_eq!(cloud.requests().len(), 1);
}

#[test]
fn a_request_that_finds_no_capacity_gives_way_to_the_next_flavor() {
    let objects = checked(&[("spot", 4), ("on-demand", 4)], json!({})).and(queued_job("train", 2, "a"));
    let mut cloud = Cloud::new(&[("spot", 1), ("on-demand", 9)], objects);
    cloud.run(60);
    assert_mentions(&cloud.told("train", "FailedScheduling"), &["in flavor spot", "held up: CapacityIsNotFound"]);
    cloud.run(1100);
    assert_eq!((cloud.bound("train"), cloud.pool("spot").len(), cloud.requests().len()), (2, 0, 1));
}

#[test]
fn revoked_capacity_stops_the_gang_and_an_expired_booking_does_not() {
    let mut cloud = Cloud::new(&[("gpu", 9)], checked(&[("gpu", 4)], json!({})).and(queued_job("train", 2, "a")));
    cloud.run(200);
    cloud.declare("BookingExpired", "");
    assert_eq!(cloud.bound("train"), 2);
    cloud.declare("CapacityRevoked", "the run is over");
    assert_mentions(&cloud.waits("train"), &["Paused", "were taken away (the run is over)"]);
    assert_eq!(cloud.bound("train"), 0);
    cloud.has_nothing_left();
}

#[test]
fn the_config_says_which_pod_sets_are_requested_and_which_nodes_are_theirs() {
    let update = json!({"key": "order", "valueFromProvisioningClassDetail": "OrderName"});
    let config = json!({"managedResources": [GPU], "podSetMergePolicy": "IdenticalWorkloadSchedulingRequirements", "podSetUpdates": {"nodeSelector": [update]}});
    let set = job_set("train", [role("launcher", 1).gpus(0), role("leader", 1), role("worker", 1)]);
    let mut manifest = set.first().clone();
    manifest["spec"]["replicatedJobs"][2]["template"]["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]
        [GPU] = Value::Null;
    let set = Objects::from(manifest);
    let mut cloud =
        Cloud::new(&[], checked(&[("gpu", 8)], config).and(set.spec(json!({"suspend": true})).in_local_queue("a")));
    cloud.pass(3);
    assert_eq!(
        cloud.request()["spec"]["podSets"].as_array().unwrap().iter().map(|pods| &pods["count"]).collect::<Vec<_>>(),
        [2]
    );
    let name = cloud.requests().remove(0);
    cloud.change(Kind::ProvisioningRequest, &name, |request| {
        request["status"]["provisioningClassDetails"] = json!({"OrderName": "x"})
    });
    cloud.declare("Provisioned", "");
    cloud.create(nodes(2).label(POOL, "gpu"));
    cloud.pass(3);
    assert_eq!(cloud.bound("train"), 0);
    cloud.create(node("x-0").and(node("x-1")).label(POOL, "gpu").label("order", "x"));
    assert_eq!(cloud.nodes_of("train")[1..].iter().filter(|node| node.starts_with("x-")).count(), 2);
}

#[test]
fn no_request_is_made_twice_or_left_behind() {
    let mut cloud = Cloud::new(&[], checked(&[("gpu", 4)], json!({})));
    cloud
        .set_fate(|action| if matches!(action, Action::Order { .. }) { Fate::Unacknowledged } else { Fate::Performed });
    cloud.create(queued_job("train", 2, "a"));
    cloud.pass(30);
    let first = cloud.requests();
    assert_eq!(first.len(), 1);
    cloud.kill();
    cloud.api.remove(Kind::Job, "train");
    cloud.create_unnoticed(queued_job("train", 2, "a"));
    cloud.restart();
    cloud.pass(5);
    assert_ne!(cloud.request()["metadata"]["name"], *first[0]);
    cloud.kill();
    cloud.api.remove(Kind::Job, "train");
    cloud.restart();
    cloud.has_nothing_left();
}

#[test]
fn a_request_that_is_refused_is_told_and_reserves_nothing_for_long() {
    let objects = checked(&[("gpu", 2)], json!({})).and(nodes(1).label(POOL, "gpu"));
    let mut cloud = Cloud::new(&[], objects);
    cloud.set_fate(|action| match action {
        Action::Order { .. } => Fate::Answered(Outcome::Refused("no right".into())),
        _ => Fate::Performed,
    });
    cloud.create(queued_job("train", 2, "a"));
    cloud.pass(60);
    assert_mentions(&cloud.told("train", "FailedScheduling"), &["held up: no right"]);
    cloud.create(queued_job("small", 1, "a"));
    cloud.pass(900);
    assert_eq!(cloud.bound("small"), 1);
}

#[test]
fn a_missing_or_faulty_check_makes_its_queue_inactive_with_the_cause() {
    let check = || provisioning_check("atomic");
    let cases = [
        (provisioning_check("other"), "AdmissionCheck atomic doesn't exist"),
        (Objects::from(check().first().clone()), "ProvisioningRequestConfig atomic doesn't exist"),
        (
            check().spec_of("AdmissionCheck", json!({"controllerName": "kueue.x-k8s.io/multikueue"})),
            "controller kueue.x-k8s.io/multikueue",
        ),
        (
            check().spec_of("AdmissionCheck", json!({"parameters": {"kind": "Other"}})),
            "AdmissionCheck atomic: spec.parameters",
        ),
        (
            check().spec_of("ProvisioningRequestConfig", json!({"provisioningClassName": ""})),
            "spec.provisioningClassName",
        ),
        (
            check().spec_of("ProvisioningRequestConfig", json!({"retryStrategy": {"backoffLimitCount": -1}})),
            "spec.retryStrategy.backoffLimitCount",
        ),
        (check().spec_of("ProvisioningRequestConfig", json!({"later": 1})), "doesn't support spec.later"),
    ];
    for (objects, cause) in cases {
        let mut cloud =
            Cloud::new(&[], team(&[("gpu", 4)]).with_check("atomic").and(objects).and(queued_job("train", 2, "a")));
        assert_mentions(&cloud.waits("train"), &["admission check atomic", cause]);
        let active = crate::api_server::condition_of(cloud.object(Kind::ClusterQueue, "a"), "Active").unwrap();
        assert!(
            active["status"] == "False" && text(&active["message"]).contains(cause) && cloud.requests().is_empty(),
            "{active}"
        );
    }
}
