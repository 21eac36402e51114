//! The objects and columns that say which queue a gang is in, and faulty ones.

use serde_json::json;

use super::words::*;
use crate::harness::Sim;
use crate::objects::*;

#[test]
fn v1beta1_is_read() {
    let queues = [cluster_queue("a", 2), cluster_queue("b", 2)].map(|queue| queue.set("spec.cohort", "all"));
    let objects = queues.into_iter().chain([flavor("any"), local_queue("a", "a")]);
    let objects = objects.map(|object| object.set("apiVersion", "kueue.x-k8s.io/v1beta1"));
    let results = Sim::of(objects.chain([queued("borrower", "a", 4)])).with("--nodes 1x8").run();
    assert_eq!((results.running(), results.stderr.as_str()), (vec!["borrower"], ""));
}

#[test]
fn a_workload_priority_class_ranks_a_job() {
    let class = object(KUEUE, "WorkloadPriorityClass", "urgent").set("value", 10);
    let of_class = |name| queued(name, "q", 4).labelled("kueue.x-k8s.io/priority-class", name).at("1s");
    let queue = cluster_queue("q", 4).preempting_within();
    let results = roomy([queue, class, queued("low", "q", 4).priority(5), of_class("urgent"), of_class("typo")]).run();
    assert_eq!((results.running(), results.waits_for("typo")), (vec!["urgent"], "Invalid"));
}

#[test]
fn a_namespace_without_a_manifest_is_selected_by_its_name() {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "team"}});
    let of_team =
        [local_queue("q", "q"), queued("ours", "q", 1)].map(|object| object.set("metadata.namespace", "team"));
    let others = [cluster_queue("q", 4).set("spec.namespaceSelector", selector), queued("theirs", "q", 1)];
    let results = roomy(of_team.into_iter().chain(others)).run();
    assert_eq!([results.fate("ours"), results.fate("theirs")], ["Running", "NotPermitted"]);
}

#[test]
fn a_trace_names_queues_of_any_kind() {
    let trace = "id,submit,duration,gpus,queue\na,0,10,4,q\nb,0,10,4,local\nc,0,10,2,v\nd,0,10,2,v\ne,0,10,1,typo\n";
    let queues =
        [cluster_queue("q", 4), local_queue("local", "q"), volcano_queue("v").set("spec.capability", json!({GPU: 2}))];
    let results = roomy(queues).file("jobs.csv", trace).run();
    assert_eq!(["a", "b", "c", "d"].map(|name| &results.gang(name)["startedAt"]), [0, 10, 0, 10]);
    assert_eq!((&results.gang("b")["queue"], results.waits_for("e")), (&json!("local"), "QueueNotFound"));
}

#[test]
fn a_trace_s_priorities_preempt() {
    let results = Sim::of_trace("id,submit,duration,gpus,priority\nlow,0,100,16,1\nhigh,10,20,4,2\n").run();
    assert_eq!(results.runs("low"), ["0-10: 2", "30-130: 2"]);
}

#[test]
fn a_faulty_queue_is_named_with_its_field_and_the_others_carry_on() {
    let cycle = [("x", "y"), ("y", "x")].map(|(name, parent)| cohort(name, 1).set("spec.parentName", parent));
    for (faulty, field) in [
        (vec![cluster_queue("bad", -1)], "nominalQuota"),
        (vec![cluster_queue("bad", 0).quota(GPU, &[("typo", 1)])], "spec.resourceGroups names ResourceFlavor typo"),
        (
            vec![cluster_queue("bad", 1).set("spec.concurrentAdmissionPolicy.migration.mode", "TryPreferredFlavors")],
            "spec.concurrentAdmissionPolicy",
        ),
        ([&cycle[..], &[cluster_queue("bad", 1).set("spec.cohortName", "x")]].concat(), "spec.parentName"),
    ] {
        let others = [cluster_queue("good", 1), queued("stuck", "bad", 1), queued("fine", "good", 1)];
        let results = roomy(faulty.into_iter().chain(others)).run();
        results.has_said("warning: input.yaml: ClusterQueue bad is inactive: ");
        results.has_said(field);
        assert_eq!([results.fate("stuck"), results.fate("fine")], ["QueueStopped", "Running"]);
    }
}

#[test]
fn so_are_a_local_queue_and_a_volcano_queue() {
    let results = roomy([local_queue("l", "typo"), volcano_queue("v").set("spec.parent", "typo"), pod("p", 1)]).run();
    results.has_said("input.yaml: LocalQueue default/l is inactive: spec.clusterQueue: ");
    results.has_said("input.yaml: Queue v is inactive: spec.parent");
}

#[test]
fn a_queue_that_is_stopped_on_purpose_gives_no_warning() {
    let results = roomy([cluster_queue("q", 1).set("spec.stopPolicy", "Hold"), queued("j", "q", 1)]).run();
    assert_eq!((results.waits_for("j"), results.stderr.as_str()), ("QueueStopped", ""));
}

#[test]
fn a_queue_that_the_api_server_would_refuse_is_bad_input() {
    roomy([cluster_queue("q", 0).quota(GPU, &[("any", "lots")])])
        .is_refused_with("input.yaml: ClusterQueue q: spec.resourceGroups");
}
