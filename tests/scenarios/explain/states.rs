//! Every kind of workload, in every state.

use tutti_testbed::manifests::sets::*;

use super::*;
use crate::sets::train_job;

#[track_caller]
fn is(world: &mut World, workload: &str, state: &str, words: &str) {
    let answer = world.explain(workload);
    assert!(answer["state"] == state && text(&answer["summary"]).contains(words), "{answer:#}");
}

#[test]
fn each_kind_waits_runs_and_finishes() {
    let cases = [
        (pod("train"), "pod/train"),
        (job("train", 2), "job/train"),
        (queued_job("train", 2, "a"), "job/train"),
        (volcano_gang("train", 2), "podgroup/train"),
        (volcano_gang("train", 2), "pod/train-1"),
        (coscheduling_gang("train", 2), "podgroup/train"),
        (job_set("train", [role("node", 2)]), "jobset/train"),
        (job_set("train", [role("node", 2)]), "job/train-node-0"),
        (job_set("train", [role("node", 2)]).in_local_queue("a").spec(json!({"suspend": true})), "jobset/train"),
    ];
    for (objects, workload) in cases {
        let mut world = World::new(team(2, 16).and(job("busy", 2)));
        world.create(objects);
        for answer in [world.explain(workload), world.explain_to_user(workload)] {
            assert_eq!([&answer["state"], &answer["reason"]["code"]], ["Waiting", "NoFit"], "{answer:#}");
            assert_eq!(answer["queue"]["place"], 1, "{answer:#}");
        }
        world.finish("busy");
        is(&mut world, workload, "Running", " since ");
        world.finish("train");
        is(&mut world, workload, "Finished", "succeeded");
    }
}

#[test]
fn a_train_job_is_explained_with_or_without_its_job_set_in_sight() {
    let mut world = World::new(team(2, 8).and(train_job("early")));
    is(&mut world, "trainjob/early", "Waiting", "Trainer has not made its JobSet");
    world.create(queued_job("busy", 1, "a"));
    world.train(train_job("tune").in_local_queue("a").spec(json!({"suspend": true})), [role("node", 1)]);
    for (workload, hidden) in [("trainjob/tune", None), ("jobset/tune", None), ("trainjob/tune", Some(Kind::JobSet))] {
        let answer = world.explain_without(workload, hidden.as_slice());
        assert_eq!([&answer["state"], &answer["reason"]["code"]], ["Waiting", "QuotaExceeded"], "{answer:#}");
    }
    world.finish("busy");
    for hidden in [None, Some(Kind::JobSet)] {
        assert_eq!(world.explain_without("trainjob/tune", hidden.as_slice())["state"], "Running");
    }
}

#[test]
fn a_job_that_its_user_paused_is_told_from_one_that_waits_suspended() {
    let mut world = World::new(team(2, 8).and(job("never", 1).spec(json!({"suspend": true}))));
    world.create(queued_job("paused", 1, "a"));
    world.change(Kind::Job, "paused", |job| job["spec"]["suspend"] = true.into());
    ["job/never", "job/paused"].into_iter().for_each(|text| is(&mut world, text, "Paused", "suspended by its user"));

    world.create(local_queue("default", "a").and(job("large", 2).spec(json!({"suspend": true}))));
    assert_eq!(world.explain_without("job/large", &[Kind::LocalQueue])["reason"]["code"], "NeverFits");
}

#[test]
fn another_schedulers_work_is_said_to_be_so() {
    let mut world = World::new(nodes(1).and(job("theirs", 2).foreign()).and(pod("placed").foreign().on_node("node-0")));
    is(&mut world, "job/theirs", "OtherScheduler", "default-scheduler, not Tutti");
    let refusal = json!({"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available\u{1b}[2J"});
    world.create(pod("refused").foreign().with(json!({"status": {"conditions": [refusal]}})));
    assert_mentions(&world.answer_for_admin("pod/refused").to_text(), &["0/1 nodes", "available\\u{1b}[2J"]);
    world.change(Kind::Pod, "placed", |pod| pod["status"]["phase"] = "Running".into());
    is(&mut world, "pod/placed", "Running", "not Tutti");
}

#[test]
fn failures_surplus_and_missing_objects() {
    let mut world = World::new(nodes(2).and(pod("crash")).and(pods("orphan", 1).in_volcano_group("missing")));
    world.end_pod("crash", "Failed");
    is(&mut world, "pod/crash", "Failed", "has failed");
    assert_eq!(world.explain("pg/missing")["reason"]["code"], "PodGroupNotFound");
    assert!(
        ["job/crash", "pg/crash", "pod/none"].iter().all(|text| world.in_namespace("default", text, &[]).is_none())
    );
    world.create(volcano_group("soft", 1).and(pods("soft", 3).in_volcano_group("soft")));
    is(&mut world, "pg/soft", "Running", "1 pod above the minimum waits; ask about pod/soft-2");
    assert_eq!(world.explain("pod/soft-2")["reason"]["code"], "NoFit");
}

#[test]
fn a_member_on_a_dead_node_is_named_with_what_happens_next() {
    let mut world = World::new(nodes(3).and(volcano_gang("train", 3)));
    let set_ready = |world: &mut World, pod: &str, ready: &str| {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        world.change(Kind::Pod, pod, |pod| merge(&mut pod["status"], &status));
    };
    ["train-0", "train-1", "train-2"].into_iter().for_each(|pod| set_ready(&mut world, pod, "True"));
    let healthy = world.explain("pg/train");
    assert!(!text(&healthy["summary"]).contains("train-") && healthy["notes"] == json!([]), "{healthy:#}");

    let node = world.nodes_of("train")[1].to_owned();
    let taint = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"});
    world.change(Kind::Node, &node, |node| node["spec"]["taints"] = json!([taint]));
    let named = format!("Pod train-1 is on node {node}, which is not ready or can't be reached.");
    ["pg/train", "pod/train-1"].into_iter().for_each(|workload| is(&mut world, workload, "Running", &named));
    assert_mentions(&world.explain("pg/train")["notes"].to_string(), &["5 minutes", "out-of-service", "replacement"]);

    set_ready(&mut world, "train-1", "False");
    let to_user = world.explain_to_user("pg/train");
    assert_mentions(text(&to_user["summary"]), &[&format!("1 of them is not Ready: train-1 on {node}.")]);

    world.slow_shutdown = true;
    world.api.delete_pod("train-1");
    is(&mut world, "pg/train", "Running", "It lacks 1 pod of its minimum of 3");
    world.create(pod("train-3").label(GANG_LABEL, "train").in_volcano_group("train"));
    is(&mut world, "pg/train", "Waiting", &named);
    world.remove(Kind::Node, &node);
    is(&mut world, "pg/train", "Waiting", "which has been deleted");
}
