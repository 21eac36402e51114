//! Queues that are missing, broken or closed to a gang, and what its user is told.

use super::*;

#[test]
fn a_faulty_queue_is_inactive_with_the_cause_and_the_others_carry_on() {
    let cycle = cohort("x").in_cohort("y").and(cohort("y").in_cohort("x"));
    let checks = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "provision"}]}});
    let faults = [
        (kueue_queue("b", 8).in_cohort("x").and(cycle), "cycle of x, y"),
        (kueue_queue("b", 8).quota(&[("missing", 8)]), "ResourceFlavor missing"),
        (kueue_queue("b", -8), "nominalQuota"),
        (kueue_queue("b", 8).spec_of("ClusterQueue", checks), "AdmissionCheck provision doesn't exist"),
    ];
    for (faulty, cause) in faults {
        let gangs = pod("stuck").in_local_queue("b").and(pod("fine").in_local_queue("a"));
        let mut world = World::new(team(2, 8).and(faulty).and(gangs));
        assert_mentions(&world.says("stuck"), &["QueueStopped", cause]);
        assert_eq!(world.bound("fine"), 1);
    }
}

#[test]
fn a_very_long_chain_of_cohorts_is_refused() {
    let chain: Objects =
        (0..3000).map(|link| cohort(&format!("c{link}")).in_cohort(&format!("c{}", link + 1))).collect();
    let mut world = World::new(team(1, 8).in_cohort("c0").and(chain).and(pod("stuck").in_local_queue("a")));
    assert_mentions(&world.says("stuck"), &["QueueStopped", "64 ancestors"]);
}

#[test]
fn only_selected_namespaces_are_let_in_and_the_others_block_nobody() {
    let settings = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}, "queueingStrategy": "StrictFIFO"});
    let queues = team(2, 16).spec_of("ClusterQueue", settings).and(namespace("default"));
    let mut world = World::new(queues.and(pod("train").in_local_queue("a")));
    assert_mentions(&world.says("train"), &["NotPermitted", "namespaceSelector"]);
    world.change(Kind::Namespace, "default", |namespace| namespace["metadata"]["labels"] = json!({"team": "a"}));
    assert_eq!(world.bound("train"), 1);
}

#[test]
fn what_a_queue_can_never_give_is_said_at_once() {
    let storage = json!({"containers": [{"name": "main", "resources": {"requests": {"ephemeral-storage": "1"}}}]});
    let cases = [
        (volcano_gang("train", 2), vec!["NeverFits", "16 nvidia.com/gpu", "more than 8"]),
        (pod("train").pod_spec(storage), vec!["NeverFits", "no quota of ephemeral-storage"]),
        (pod("train").label("kueue.x-k8s.io/priority-class", "gold"), vec!["Invalid", "WorkloadPriorityClass gold"]),
    ];
    for (gang, parts) in cases {
        let mut world = World::new(team(4, 8).and(gang.in_local_queue("a")));
        assert_mentions(&world.says("train"), &parts);
        assert_ne!(world.condition("train")["reason"], "Unschedulable");
    }
}

#[test]
fn the_simulators_queue_annotation_opens_no_queue() {
    let sly = pod("sly").annotation("sim.tutti.dev/queue", "a");
    let mut world = World::configured(json!({"queueing": {"unqueued": "Reject"}}), team(1, 8).and(sly));
    assert_eq!(world.code("sly"), "QueueNotFound");
}

#[test]
fn an_excluded_resource_needs_no_quota() {
    let settings = json!({"queueing": {"excludeResourcePrefixes": ["nvidia.com/"]}});
    assert_eq!(World::configured(settings, team(1, 0).and(pod("train").in_local_queue("a"))).bound("train"), 1);
}
