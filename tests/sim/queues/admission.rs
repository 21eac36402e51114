//! Suspended Jobs, groups of plain pods, and how long they may run.

use serde_json::{Value, json};

use super::words::*;
use crate::objects::*;

fn shrinkable(job: Value) -> Value {
    job.annotated("kueue.x-k8s.io/job-min-parallelism", "2")
}

fn plain_group(name: &str, pods: u32, total: u32) -> Value {
    let pods = pod(&format!("{name}-pod"), 1).in_queue("q").sim("replicas", &pods.to_string());
    pods.labelled("kueue.x-k8s.io/pod-group-name", name)
        .annotated("kueue.x-k8s.io/pod-group-total-count", &total.to_string())
}

fn for_a_minute(workload: Value) -> Value {
    workload.labelled("kueue.x-k8s.io/max-exec-time-seconds", "60")
}

#[test]
fn a_suspended_job_has_a_queue_and_a_reason_without_any_pod() {
    let results =
        roomy([cluster_queue("q", 8), queued("first", "q", 6), queued("second", "q", 4), queued("lost", "typo", 1)])
            .run();
    assert_eq!([&results.gang("second")["queue"], &results.gang("lost")["queue"]], ["q", "typo"]);
    assert_eq!([results.waits_for("second"), results.waits_for("lost")], ["QuotaExceeded", "QueueNotFound"]);
    ["ClusterQueue q", GPU, "4", "2"].iter().for_each(|words| results.is_told("second", words));
}

#[test]
fn a_default_local_queue_takes_the_jobs_that_name_none() {
    let jobs = job("j", 4, 1).set("spec.suspend", true).lasting("10s").sim("replicas", "2");
    let results = roomy([cluster_queue("default", 4), jobs]).run();
    assert_eq!([results.runs("j-0"), results.runs("j-1")], [["0-10: 4"], ["10-20: 4"]]);
}

#[test]
fn a_partly_admitted_job_does_its_completions_in_turns() {
    let results = roomy([cluster_queue("q", 3), shrinkable(queued("j", "q", 8)).lasting("10s")]).run();
    assert_eq!(results.runs("j"), ["0-10: 3", "10-20: 3", "20-30: 2"]);
}

#[test]
fn a_partly_admitted_job_whose_completions_follow_takes_its_duration_once() {
    let job = queued("j", "q", 8).set("spec.completionMode", "Indexed").lasting("10s");
    let job = shrinkable(job).annotated("kueue.x-k8s.io/job-completions-equal-parallelism", "true");
    assert_eq!(roomy([cluster_queue("q", 3), job]).run().runs("j"), ["0-10: 3"]);
}

#[test]
fn a_victim_that_comes_back_smaller_keeps_its_checkpoint() {
    let low = shrinkable(queued("low", "q", 4)).lasting("100s").sim("checkpoint-every", "30s");
    let results = roomy([cluster_queue("q", 4).preempting_within(), low, queued("high", "q", 2).priority(1).at("70s")]);
    assert_eq!(results.run().runs("low"), ["0-70: 4", "70-110: 2", "110-150: 2"]);
}

#[test]
fn a_group_of_plain_pods_is_one_gang() {
    let [first, second] = ["first", "second"].map(|name| plain_group(name, 3, 3).lasting("10s"));
    let results = roomy([cluster_queue("q", 4), first, second, plain_group("short", 1, 2)]).run();
    assert_eq!(results.names(), ["first", "second", "short"]);
    assert_eq!([results.runs("first"), results.runs("second")], [["0-10: 3"], ["10-20: 3"]]);
    assert_eq!(results.waits_for("short"), "WaitingForPods");
}

#[test]
fn a_preempted_group_of_plain_pods_is_made_again() {
    let high = queued("high", "q", 2).priority(1).at("5s").lasting("5s");
    let results =
        roomy([cluster_queue("q", 4).preempting_within(), plain_group("low", 3, 3).lasting("10s"), high]).run();
    assert_eq!(results.runs("low"), ["0-5: 3", "10-20: 3"]);
}

#[test]
fn a_gang_whose_time_is_up_ends_and_says_so() {
    let forms = [
        vec![for_a_minute(queued("slow", "q", 2))],
        vec![for_a_minute(pod("slow", 2).in_queue("q"))],
        vec![for_a_minute(plain_group("slow", 2, 2))],
        vec![for_a_minute(group("slow", 2).in_queue("q")), members("slow", 2, 1)],
        vec![for_a_minute(group("slow", 1).in_queue("q")), members("slow", 3, 1)],
    ];
    for slow in forms {
        let sim = roomy(slow.into_iter().chain([cluster_queue("q", 2), queued("next", "q", 2).lasting("10s")]));
        let results = sim.run();
        assert_eq!((results.fate("slow"), &results.gang("slow")["finishedAt"]), ("Finished".into(), &json!(60)));
        results.is_told("slow", "maximum of 1m");
        assert_eq!(results.runs("next"), ["60-70: 2"]);
        assert_eq!(["timedOut", "preemptions", "restarts"].map(|field| &results.summary()[field]), [1, 0, 0]);
        assert!(sim.table().contains("slow timed out. NotPermitted: "));
    }
}

#[test]
fn the_maximum_time_is_summed_over_runs_and_a_grace_period_follows_it() {
    for slow in [queued("slow", "q", 1), pod("slow", 1).in_queue("q")] {
        let slow = for_a_minute(slow).pod_spec("terminationGracePeriodSeconds", 5);
        let high = queued("high", "q", 1).priority(1).at("40s").lasting("55s");
        let results = roomy([cluster_queue("q", 1).preempting_within(), slow, high]).run();
        assert_eq!(results.runs("slow"), ["0-45: 1", "100-125: 1"]);
        assert_eq!(results.gang("slow")["finishedAt"], 125);
    }
}

#[test]
fn work_that_is_done_at_its_maximum_time_has_not_timed_out() {
    let results = roomy([cluster_queue("q", 1), for_a_minute(queued("j", "q", 1)).lasting("60s")]).run();
    assert_eq!((results.fate("j"), &results.summary()["timedOut"]), ("Finished".into(), &json!(0)));
}

#[test]
fn a_gang_that_can_never_get_ready_does_not_keep_the_run_going() {
    let stuck = queued("stuck", "q", 1).pod_spec("tolerations", json!([{"operator": "Exists"}]));
    let results = cluster([node("dead", 8).sim("fail-at", "0s"), cluster_queue("q", 8), stuck]).run();
    results.is_told("stuck", "a node that is down");
}
