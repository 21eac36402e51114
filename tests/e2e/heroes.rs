//! HeroPolicies, from the notice to a failed node.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tutti::api::{EVICT_AT, HOLD, HOLD_TAINT, parse_time};
use tutti::model::Time;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, cluster_queue, flavor, hero_policy, kueue_queue, queued_job};
use tutti_testbed::manifests::{GPU, Objects, node, nodes};
use tutti_testbed::{Condition, Pod, Tutti, stays, wait_for, wait_until};

use crate::stage::{A_WHILE, Stage, defaults};

const JOBS: [&str; 4] = ["a-first", "a-second", "b-first", "b-second"];

/// Teams `a` and `b` own two nodes each and fill them.
pub fn busy_cluster() -> (Stage, Tutti) {
    let stage = Stage::new();
    let queues = kueue_queue("a", 16).and(kueue_queue("b", 16)).and(kueue_queue("hero", 0));
    stage.create(&nodes(4).and(flavor(DEFAULT_FLAVOR)).and(queues.in_cohort("lab")));
    let tutti = stage.start_tutti(defaults());
    JOBS.iter().for_each(|name| stage.create(&queued_job(name, 1, &name[..1])));
    JOBS.iter().for_each(|name| stage.runs(name, 1));
    (stage, tutti)
}

fn policy(spec: Value) -> Objects {
    hero_policy("hero").spec(spec)
}

pub fn hero() -> Objects {
    queued_job("frontier", 2, "hero").spec(json!({"backoffLimit": 6}))
}

fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64)
}

fn evict_at(object: &Value) -> Option<Time> {
    Some(parse_time(object["metadata"]["annotations"][EVICT_AT].as_str()?).unwrap())
}

impl Stage {
    #[track_caller]
    fn is_in_phase(&self, phase: &str) {
        self.has_status(&policy(json!({})), json!({"phase": phase}));
    }

    fn names(&self, path: &str, counts: impl Fn(&Value) -> bool) -> Vec<String> {
        let objects = self.api().list(path).unwrap().into_iter().filter(counts);
        objects.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    fn tainted_nodes(&self) -> Vec<String> {
        self.names("/api/v1/nodes", |node| node["spec"]["taints"].to_string().contains(HOLD_TAINT))
    }

    fn nodes_held_as(&self, role: &str) -> Vec<String> {
        self.names("/api/v1/nodes", |node| node["metadata"]["annotations"][HOLD].to_string().contains(role))
    }

    fn warned_jobs(&self) -> Vec<String> {
        self.names("/apis/batch/v1/jobs", |job| evict_at(job).is_some())
    }

    fn warned_pods(&self) -> Vec<Pod> {
        JOBS.iter().flat_map(|job| self.placed(job)).filter(|pod| evict_at(&pod.0).is_some()).collect()
    }

    /// Waits until so many victims have had their notice, and gives their pods.
    #[track_caller]
    fn warns(&self, count: usize) -> Vec<Pod> {
        wait_for(&format!("{count} victims are warned"), || {
            Some(self.warned_pods()).filter(|pods| pods.len() == count && self.warned_jobs().len() == count)
        })
    }

    /// Waits for the first eviction, which must not be seen before that time.
    #[track_caller]
    fn evicts_no_sooner_than(&self, time: Time) {
        wait_until("a victim is evicted", || !self.kubelets().evicted().is_empty());
        assert!(now() >= time, "a victim is gone before {}", format_time(time));
    }

    #[track_caller]
    fn has_no_marks(&self) {
        wait_until("no hold or notice is left", || {
            [self.tainted_nodes(), self.nodes_held_as("role"), self.warned_jobs()].iter().all(Vec::is_empty)
                && self.warned_pods().is_empty()
        });
    }
}

#[test]
fn victims_get_their_whole_notice_across_a_restart_and_come_back_after_the_hero() {
    let (stage, mut tutti) = busy_cluster();
    let submitted = now();
    stage.create(&policy(json!({"notice": "10s"})).and(hero()));
    let victims = stage.warns(2);
    let deadline = victims.iter().filter_map(|pod| evict_at(&pod.0)).max().unwrap();
    assert!(deadline >= submitted + Duration::from_secs(10));
    assert_eq!(victims.iter().map(|pod| &pod.gang()[..1]).collect::<String>(), "ab");
    wait_until("the victim is told", || !stage.told("Job", victims[0].gang(), "EvictionNotice").is_empty());
    tutti.kill();
    let _tutti = stage.start_tutti(defaults());
    stage.evicts_no_sooner_than(deadline);
    stage.runs("frontier", 2);
    stage.is_in_phase("Running");
    let mut evicted = stage.kubelets().evicted();
    evicted.sort();
    assert_eq!(evicted, victims.iter().map(Pod::name).collect::<Vec<_>>());
    let table = stage.kubectl(&["get", "heropolicies"]);
    assert!(table.contains("PHASE") && table.contains("Running"), "{table}");

    stage.finish("frontier");
    JOBS.iter().for_each(|name| stage.runs(name, 1));
    stage.is_in_phase("Idle");
    stage.has_no_marks();
}

#[test]
fn nodes_drain_before_a_window_under_short_work_and_the_hero_starts_when_it_opens() {
    let (stage, _tutti) = busy_cluster();
    let start = Time((now().0 / 1000 + 25) * 1000);
    let window = json!({"start": format_time(start)});
    stage.create(&policy(json!({"window": window, "drainAhead": "1h", "notice": "2s"})).and(hero()));
    stage.is_in_phase("Draining");
    stage.finish("a-first");
    let freed = stage.pods("a-first")[0].node().unwrap().to_owned();
    wait_until("the node that came free is held", || stage.tainted_nodes().contains(&freed));

    stage.create(&queued_job("a-long", 1, "a"));
    wait_until("the long Job is told", || stage.told("Job", "a-long", "FailedScheduling").concat().contains("Held: "));
    stage.create(&queued_job("a-short", 1, "a").annotation("scheduling.tutti.dev/max-runtime", "10s"));
    stage.runs("a-short", 1);
    assert_eq!(stage.placed("a-short")[0].node(), Some(&*freed));
    stage.finish("a-short");

    stage.evicts_no_sooner_than(start);
    stage.runs("frontier", 2);
    assert_eq!((stage.kubelets().evicted().len(), stage.kubelets().ever_bound("a-long")), (1, 0));
}

#[test]
fn a_failed_node_is_replaced_by_the_spare_while_its_pod_is_stuck() {
    let (stage, _tutti) = busy_cluster();
    // Such a Job makes no replacement until the old pod has ended, and this one fails if that counts against it.
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    let hero = hero().spec(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}));
    let hero = hero.pod_spec(json!({"terminationGracePeriodSeconds": 2}));
    stage.create(&policy(json!({"spares": 1, "floors": {"b": {GPU: 8}}})).and(hero));
    stage.runs("frontier", 2);
    let spare = wait_for("there is a spare", || stage.nodes_held_as("spare").pop());
    stage.create(&queued_job("a-guest", 1, "a").annotation("scheduling.tutti.dev/preemptible", "true"));
    stage.runs("a-guest", 1);
    assert_eq!(stage.placed("a-guest")[0].node(), Some(&*spare));
    stage.patch(&policy(json!({})), json!({"spec": {"notice": "1h"}}));
    stage.has_status(&policy(json!({})), json!({"observedGeneration": 2}));

    let [lost, kept] = <[Pod; 2]>::try_from(stage.placed("frontier")).unwrap();
    let unreachable = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"});
    stage.patch(&node(lost.node().unwrap()), json!({"spec": {"taints": [unreachable]}}));
    stage.is_in_phase("Recovering");
    wait_until("the guest has left", || stage.pods("a-guest").iter().all(Pod::has_ended));
    stage.kubelets().set_shutdown_time(Duration::from_secs(3600));
    stage.delete(&Objects::from(lost.0.clone()).with(json!({"apiVersion": "v1", "kind": "Pod"})));

    stage.runs("frontier", 2);
    stage.is_in_phase("Running");
    let now_placed = stage.placed("frontier");
    assert!(now_placed.iter().any(|pod| pod.uid() == kept.uid()));
    assert!(now_placed.iter().any(|pod| pod.node() == Some(&*spare)));
    wait_until("the stuck pod is gone", || stage.pods("frontier").iter().all(|pod| pod.uid() != lost.uid()));
}

#[test]
fn a_hero_outlasts_an_unreadable_spec_and_then_gets_its_notice_from_a_policy_that_is_deleted() {
    let (stage, mut tutti) = busy_cluster();
    let policy = policy(json!({}));
    stage.create(&policy.clone().and(hero()));
    stage.runs("frontier", 2);
    stage.patch(&policy, json!({"spec": {"notice": "1h"}}));
    wait_until("the nodes record the notice", || stage.nodes_held_as("notice=1h").len() == 2);

    tutti.kill();
    let no_values = json!({"matchExpressions": [{"key": "team", "operator": "In"}]});
    stage.patch(&policy, json!({"spec": {"namespaceSelector": no_values}}));
    let mut tutti = stage.start_tutti(defaults());
    stage.has_status(&policy, json!({"observedGeneration": 3, "phase": "Running"}));
    assert!(!Condition::of(&stage.get(&policy), "Valid").unwrap().holds);

    tutti.kill();
    stage.delete(&policy);
    let reclaims = json!({"spec": {"preemption": {"reclaimWithinCohort": "Any"}}});
    stage.patch(&cluster_queue("a", 16), reclaims);
    let _tutti = stage.start_tutti(defaults());
    wait_until("the hero is warned", || stage.warned_jobs() == ["frontier"]);
    stays("it runs on", A_WHILE, || stage.placed("frontier").len() == 2);
}

#[test]
fn deleting_the_policy_in_mid_drain_takes_everything_back() {
    let (stage, _tutti) = busy_cluster();
    let policy = policy(json!({"notice": "1h"}));
    stage.create(&policy.clone().and(hero()));
    let victims = stage.warns(2);
    wait_until("the nodes are held", || stage.tainted_nodes().len() == 2);
    stage.delete(&policy);
    stage.has_no_marks();
    wait_until("the victim is told", || !stage.told("Job", victims[0].gang(), "EvictionCancelled").is_empty());
    stage.finish(victims[0].gang());
    stage.create(&queued_job("a-next", 1, "a"));
    stage.runs("a-next", 1);
    stage.nobody_was_evicted();
}

#[test]
fn a_faulty_policy_is_refused_or_says_why_and_evicts_nobody() {
    let (stage, _tutti) = busy_cluster();
    for (spec, field) in [
        (json!({"queue": {"kind": "Queue"}}), "namespaceSelector"),
        (json!({"ceiling": {GPU: "120%"}}), "spec.ceiling"),
        (json!({"notice": "soon"}), "spec.notice"),
        (json!({"spares": -1}), "spec.spares"),
    ] {
        let refusal = stage.api().post("/apis/scheduling.tutti.dev/v1alpha1/heropolicies", policy(spec).first());
        assert!(refusal.as_ref().is_err_and(|error| error.to_string().contains(field)), "{refusal:?}");
    }

    let backwards = policy(json!({"window": {"start": "2020-02-01T00:00:00Z", "end": "2020-01-01T00:00:00Z"}}));
    let lost = hero_policy("missing");
    stage.create(&backwards.clone().and(lost.clone()).and(hero()));
    for (policy, words) in [(&backwards, "spec.window"), (&lost, "missing")] {
        let valid = wait_for("the policy has a condition", || Condition::of(&stage.get(policy), "Valid"));
        assert!(!valid.holds && valid.message.contains(words), "{valid:?}");
    }
    stays("nobody is evicted", A_WHILE, || stage.kubelets().evicted().is_empty());
}
