//! Gangs that start, end and are evicted.

use serde_json::json;
use tutti::api::parse_time;
use tutti_testbed::manifests::queues::{hero_policy, queued_job};
use tutti_testbed::manifests::{GANG_LABEL, job, pod, volcano_gang};
use tutti_testbed::{stays, wait_for, wait_until};

use crate::site::{NODES, Site, URGENT};
use crate::stage::A_WHILE;

pub fn a_gang_starts_whole_and_runs_to_its_end(site: &mut Site) {
    site.create(&site.with_program(queued_job("first", 1, "team"), 8, 143));
    site.works("first", 1);
    // It has only a queue label, so the webhook must take it.
    let train = site.with_program(job("train", NODES).foreign().in_local_queue("team"), 8, 143);
    site.create(&train);
    wait_until("the Job is told why it waits", || !site.told("Job", "train", "FailedScheduling").is_empty());
    stays("two free nodes are not enough", A_WHILE, || site.pods("train").is_empty());

    site.let_exit("first", 0);
    let members = site.works("train", NODES);
    assert!(members.iter().all(|pod| pod.0["spec"]["schedulerName"] == "tutti"));
    site.let_exit("train", 0);
    site.has_status(&train, json!({"succeeded": NODES, "failed": 0, "active": 0}));
}

pub fn preempted_jobs_come_back_uncharged_whatever_their_programs_exit_with(site: &mut Site) {
    // With this policy, the Job controller counts a deleted pod by its exit code.
    let victim = |name, on_sigterm| {
        site.with_program(queued_job(name, 2, "team").spec(json!({"podReplacementPolicy": "Failed"})), 4, on_sigterm)
    };
    let victims = [("clean", victim("clean", 0)), ("killed", victim("killed", 143))];
    let mut first_pods = Vec::new();
    for (name, job) in &victims {
        site.create(job);
        first_pods.extend(site.works(name, 2));
    }

    let urgent = queued_job("urgent", NODES, "team").pod_spec(json!({"priorityClassName": URGENT}));
    site.create(&site.with_program(urgent, 8, 143));
    site.works("urgent", NODES);
    assert!(first_pods.iter().all(|pod| site.note_of(pod, "sigterm").is_some()));

    site.let_exit("urgent", 0);
    for (name, job) in &victims {
        site.works(name, 2);
        site.has_status(job, json!({"active": 2, "succeeded": 0, "failed": 0}));
        site.let_exit(name, 0);
        site.has_status(job, json!({"succeeded": 2, "failed": 0}));
    }
}

pub fn a_deleted_member_that_exits_with_0_does_not_lower_the_minimum(site: &mut Site) {
    is_still_evicted_whole_after_replacing_a_member(site, 0);
}

pub fn a_deleted_member_that_exits_with_143_does_not_lower_the_minimum(site: &mut Site) {
    is_still_evicted_whole_after_replacing_a_member(site, 143);
}

fn is_still_evicted_whole_after_replacing_a_member(site: &Site, on_sigterm: u8) {
    site.create(&site.with_program(volcano_gang("train", NODES), 8, on_sigterm));
    site.works("train", NODES);
    site.kubectl(&["delete", "pod", "train-0"]);
    let replacement = pod("train-new").label(GANG_LABEL, "train").in_volcano_group("train");
    site.create(&site.with_program(replacement, 8, on_sigterm));
    site.works("train", NODES);

    site.create(&site.with_program(pod("urgent").pod_spec(json!({"priorityClassName": URGENT})), 8, 143));
    site.works("urgent", 1);
    site.runs("train", 0);
}

pub fn a_heros_victim_reads_its_notice_and_gets_no_signal_before_it_ends(site: &mut Site) {
    let donor = site.with_program(queued_job("donor", 2, "team"), 8, 0);
    site.create(&donor);
    let victims = site.works("donor", 2);
    site.create(&hero_policy("hero").spec(json!({"notice": "15s"})));
    site.create(&site.with_program(queued_job("frontier", 2, "hero"), 8, 143));

    let notice_of = |pod| parse_time(&wait_for("the program has read its notice", || site.note_of(pod, "notice")));
    let notices: Vec<_> = victims.iter().map(|pod| notice_of(pod).unwrap()).collect();
    site.works("frontier", 2);
    for (pod, notice) in victims.iter().zip(notices) {
        let signalled: i64 = wait_for("the program got SIGTERM", || site.note_of(pod, "sigterm")).parse().unwrap();
        assert!(signalled >= notice.seconds(), "{} got SIGTERM at {signalled}, before {notice:?}", pod.name());
    }

    site.let_exit("frontier", 0);
    site.works("donor", 2);
    site.has_status(&donor, json!({"active": 2, "succeeded": 0, "failed": 0}));
}
