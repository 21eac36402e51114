//! Two replicas and one Lease.

use serde_json::json;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job};
use tutti_testbed::manifests::{GPU, Objects, node, nodes, object, pod, pods, volcano_gang};
use tutti_testbed::{Fault, Proxy, Requests, Tutti, stays, wait_until};

use crate::stage::{A_WHILE, Stage, defaults, program};

/// The chart ships it empty.
fn lease() -> Objects {
    object("coordination.k8s.io/v1", "Lease", "tutti").in_namespace("tutti-system")
}

fn holder(stage: &Stage) -> String {
    stage.get(&lease())["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned()
}

fn replica(stage: &Stage, proxy: &Proxy) -> Tutti {
    let flags = ["--leader-elect", "--namespace", "tutti-system"];
    let mut tutti = Tutti::spawn_with(stage.sandbox(), program(), proxy.kubeconfig(), &defaults(), &flags).unwrap();
    tutti.wait_until_ready();
    tutti
}

/// It sees no change to these resources after its first list, and doesn't know that.
fn standby_that_misses(stage: &Stage, proxy: &Proxy, resources: &[&str]) -> Tutti {
    let silence = |resource: &&str| proxy.inject(Fault::Hang, Requests::watches(resource).times(1));
    let silences: Vec<_> = resources.iter().map(silence).collect();
    let standby = replica(stage, proxy);
    silences.iter().for_each(|silence| silence.wait_for_hits(1));
    standby
}

#[track_caller]
fn has_lost(leader: &mut Tutti, why: &str) {
    assert_eq!(leader.wait().code(), Some(1));
    let log = leader.log();
    assert!(log.contains("lost the Lease tutti-system/tutti") && log.contains(why), "{log}");
}

#[test]
fn on_sigterm_the_leader_finishes_its_binds_and_hands_over_to_a_standby_that_catches_up_first() {
    let stage = Stage::new();
    let (first, second) = (stage.proxy(), stage.proxy());
    // With more than a page of pods, the standby may catch up by its watch or by a list.
    stage.create(&pods("crowd", 510).foreign().and(pod("waiting")));
    let mut leader = replica(&stage, &first);
    stage.says("waiting", "NeverFits");
    let mut standby = standby_that_misses(&stage, &second, &["pods"]);
    let old_holder = holder(&stage);

    // For all that the standby knows, these nodes are empty and `waiting` fits.
    stage.create(&pod("squatter").foreign().on_node("full").and(node("full")));
    let binds = first.inject(Fault::Hold, Requests::binds("train").after(1));
    stage.create(&volcano_gang("train", 4).gpus(1).and(node("small").gpus(4)));
    stage.runs("train", 1);
    leader.terminate();
    stays("the leader keeps the Lease while it binds", A_WHILE, || holder(&stage) == old_holder);
    assert_eq!((standby.is_ready(), second.writes()), (true, vec![]));

    let claim = second.inject(Fault::Hold, Requests::changes("leases"));
    binds.lift();
    assert_eq!(leader.wait().code(), Some(0));
    assert_eq!((stage.placed("train").len(), holder(&stage).as_str()), (4, ""));
    claim.lift();
    stage.create(&pod("after").gpus(0));
    stage.runs("after", 1);
    stage.waits_whole("waiting", "NoFit");
    let binds: Vec<_> = second.writes().into_iter().filter(|write| write.ends_with("/binding")).collect();
    assert!(binds.iter().all(|bind| bind.contains("/after/")), "{binds:?}");
    stage.nobody_was_evicted();

    stage.patch(&lease(), json!({"spec": {"holderIdentity": "another"}}));
    has_lost(&mut standby, "another holds it now");
    assert_eq!(holder(&stage), "another");
}

/// A case of `tests/scenarios/cases`.
#[test]
fn stale_standby() {
    let stage = Stage::new();
    let (first, second) = (stage.proxy(), stage.proxy());
    let (queue, old) = (kueue_queue("team", 8), queued_job("old", 1, "team"));
    stage.create(&nodes(2).and(flavor(DEFAULT_FLAVOR)).and(queue.clone()).and(old.clone()));
    let mut leader = replica(&stage, &first);
    stage.runs("old", 1);
    let _standby = standby_that_misses(&stage, &second, &["pods", "jobs"]);
    stage.delete(&old);
    wait_until("the old Job's pod is gone", || stage.pods("old").is_empty());
    let evicted = stage.kubelets().evicted();

    leader.kill();
    stage.create(&queued_job("new", 1, "team"));
    stage.runs("new", 1);
    stage.has_status(&queue, json!({"admittedWorkloads": 1, "pendingWorkloads": 0}));
    let usage = stage.get(&queue)["status"]["flavorsUsage"][0]["resources"].take();
    let gpus = usage.as_array().unwrap().iter().find(|usage| usage["name"] == GPU).unwrap();
    assert_eq!((&gpus["total"], stage.kubelets().evicted()), (&json!("8"), evicted));
    assert!(second.writes().iter().all(|write| !write.contains("/old")), "{:?}", second.writes());
}

#[test]
fn a_leader_that_was_frozen_or_cannot_renew_writes_nothing_more_and_exits() {
    let stage = Stage::new();
    let (first, second) = (stage.proxy(), stage.proxy());
    stage.create(&nodes(2).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("team", 8)));
    let mut leader = replica(&stage, &first);
    let old = queued_job("old", 1, "team");
    stage.create(&old);
    stage.runs("old", 1);
    let mut standby = standby_that_misses(&stage, &second, &["pods"]);
    stage.delete(&old);
    wait_until("the old Job's pod is gone", || stage.pods("old").is_empty());

    leader.freeze();
    // The standby's first write is held, so that the leader thaws with work to do.
    let resume = second.inject(Fault::Hold, Requests::changes("jobs"));
    stage.create(&queued_job("new", 1, "team").and(pod("lone")));
    let binds = second.inject(Fault::Hold, Requests::binds("lone"));
    stage.is_left_alone("lone");
    assert_eq!(second.writes(), [""; 0]);
    resume.wait_for_hits(1);
    let before = first.writes();
    leader.thaw();
    has_lost(&mut leader, "it was not renewed within 10 s");
    assert_eq!(first.writes(), before);

    resume.lift();
    binds.lift();
    stage.runs("new", 1);
    stage.runs("lone", 1);
    stage.has_status(&kueue_queue("team", 8), json!({"admittedWorkloads": 1, "pendingWorkloads": 0}));

    second.inject(Fault::Refuse(500), Requests::changes("leases"));
    has_lost(&mut standby, "it was not renewed within 10 s");
}

#[test]
fn a_deleted_lease_is_made_again_by_the_standby() {
    let stage = Stage::without_crds();
    let (first, second) = (stage.proxy(), stage.proxy());
    let mut leader = replica(&stage, &first);
    wait_until("the first leads", || !holder(&stage).is_empty());
    let _standby = replica(&stage, &second);
    stage.delete(&lease());
    has_lost(&mut leader, "it was deleted or emptied");

    stage.create(&nodes(1).and(pod("after")));
    stage.runs("after", 1);
    assert_ne!(holder(&stage), "");
}

#[test]
fn a_replica_that_may_not_make_its_missing_lease_says_so_and_exits() {
    let mut stage = Stage::without_crds();
    let role = object("rbac.authorization.k8s.io/v1", "Role", "tutti").in_namespace("tutti-system");
    let mut rules = stage.get(&role)["rules"].take();
    rules[0]["verbs"] = json!(["get", "watch", "update"]);
    stage.patch(&role, json!({"rules": rules}));
    stage.delete(&lease());

    let flags = ["--leader-elect", "--namespace", "tutti-system"];
    let mut tutti = Tutti::spawn_with(stage.sandbox(), program(), stage.kubeconfig(), &defaults(), &flags).unwrap();
    assert_eq!(tutti.wait().code(), Some(1));
    assert!(tutti.log().contains("the Lease tutti-system/tutti doesn't exist, and can't be created"));
    stage.take_missing_rights();
}
