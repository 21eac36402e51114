//! Each check of `cargo chaos` fails when it should, and not for what the design allows.

#[allow(dead_code, reason = "the rest is for the command")]
mod audit;

use std::time::Duration;

use serde_json::json;
use tutti_testbed::manifests::{Objects, job, node, pod, pods};
use tutti_testbed::{Change, Pod};

use self::audit::view::{self, MINIMUM_LABEL, QUEUE_LABEL};
use self::audit::{Audit, Quota, Rules, SLACK};

/// In seconds, `completeWithin` and the hero's patience.
const LIMIT: u64 = 4;
const LAST_MOMENT: u64 = LIMIT + SLACK.as_secs();

impl Audit {
    fn of(objects: Objects) -> Self {
        let limit = Duration::from_secs(LIMIT);
        let quotas = vec![Quota { queues: vec!["a", "b"], gpus: 16 }];
        let mut audit = Audit::new(Rules { quotas, complete_within: limit, hero_queue: "hero", hero_patience: limit });
        audit.see(objects);
        audit
    }

    fn see(&mut self, objects: Objects) -> &mut Self {
        for object in objects.iter().cloned() {
            match object["kind"].as_str() {
                Some("Pod") => self.pod_changed(Change::Applied(object)),
                Some("Job") => view::apply(&mut self.view.jobs, Change::Applied(object), |job| job),
                _ => view::apply(&mut self.view.nodes, Change::Applied(object), |node| node),
            }
        }
        self.after(0)
    }

    fn after(&mut self, seconds: u64) -> &mut Self {
        self.tick(Duration::from_secs(seconds));
        self
    }

    #[track_caller]
    fn is_clean(&mut self) -> &mut Self {
        assert!(self.findings.is_empty(), "{:?}", self.findings);
        self
    }

    #[track_caller]
    fn finds(&self, words: &str) {
        assert!(self.findings.iter().any(|finding| finding.contains(words)), "{:?}", self.findings);
    }
}

fn member(index: usize) -> Objects {
    pod(&format!("train-{index}")).label("gang", "train").label(MINIMUM_LABEL, "3")
}

fn half_bound() -> Audit {
    Audit::of(pods("train", 3).label(MINIMUM_LABEL, "3").and(member(0).on_node("n0")))
}

#[test]
fn a_partial_gang_has_its_time_from_the_last_progress_or_the_last_new_leader() {
    half_bound().after(LAST_MOMENT).is_clean().after(1).finds("train is partial: 1 of 3");
    let mut audit = half_bound();
    audit.after(LAST_MOMENT).see(member(1).on_node("n1")).after(LAST_MOMENT).leader_changed();
    audit.after(LAST_MOMENT).is_clean().after(1).finds("train is partial: 2 of 3");
}

#[test]
fn a_gang_may_run_on_until_its_lost_member_has_a_replacement() {
    let failed = member(2).on_node("n2").with(json!({"status": {"phase": "Failed"}}));
    let mut audit = Audit::of(member(0).on_node("n0").and(member(1).on_node("n1")).and(failed));
    audit.after(600).is_clean().see(member(3)).after(LAST_MOMENT + 1).finds("train is partial");
}

#[test]
fn a_node_may_be_overcommitted_only_by_a_race() {
    let terminating = json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}});
    Audit::of(pod("old").with(terminating).and(pod("new")).on_node("n0")).finds("n0 is overcommitted");
    let beside_rival = || Audit::of(pod("rival").foreign().on_node("n0"));
    beside_rival().after(1).see(pod("new").on_node("n0")).is_clean();
    beside_rival().after(SLACK.as_secs() + 1).see(pod("new").on_node("n0")).finds("n0 is overcommitted");
}

#[test]
fn a_cohort_may_not_pass_its_quota_even_for_an_instant() {
    let charged = |name, queue| pod(name).label(QUEUE_LABEL, queue).on_node(name);
    let mut audit = Audit::of(charged("p0", "a").and(charged("p1", "b")).and(charged("p2", "other")));
    let gone = charged("p3", "a").with(json!({"status": {"phase": "Failed"}}));
    audit.is_clean().see(charged("p3", "a").and(gone)).finds("the quota of a and b is exceeded: with p3, 24 of 16");
}

#[test]
fn a_job_may_be_charged_only_for_what_a_kubelet_or_a_node_did() {
    let with_failures =
        |count: u32| job("train", 3).with(json!({"spec": {"backoffLimit": 2}, "status": {"failed": count}}));
    let rejected = member(0).with(json!({"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}));
    let mut audit = Audit::of(with_failures(2).and(rejected));
    audit.excuse(&Pod(member(1).first().clone()));
    audit.after(600).is_clean().see(with_failures(3)).after(LAST_MOMENT).finds("Job train is charged a failure");
}

#[test]
fn a_job_that_ran_and_is_suspended_without_a_mark_is_stranded() {
    let paused = job("train", 1).spec(json!({"suspend": true})).annotation("scheduling.tutti.dev/admission", "ran=1");
    Audit::of(paused.clone().annotation("scheduling.tutti.dev/suspended", "Preempted")).after(600).is_clean();
    Audit::of(paused).after(LAST_MOMENT).finds("Job train is stranded");
}

#[test]
fn taints_holds_and_notices_need_a_hero() {
    for (marked, words) in [
        (
            node("n0").spec(json!({"taints": [{"key": "status-taint.cluster-autoscaler.kubernetes.io/tutti-held"}]})),
            "the taint on n0 has leaked",
        ),
        (node("n0").annotation("scheduling.tutti.dev/hold", "plan=1"), "hold on n0 has leaked"),
        (job("train", 1).annotation("scheduling.tutti.dev/evict-at", "soon"), "evict-at on train has leaked"),
    ] {
        Audit::of(marked.clone().and(job("frontier", 1).label(QUEUE_LABEL, "hero"))).after(600).is_clean();
        Audit::of(marked).after(LAST_MOMENT).is_clean().after(1).finds(words);
    }
}
