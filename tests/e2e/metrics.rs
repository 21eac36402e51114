//! What `/metrics` says as things happen. `tests/monitoring` has a real Prometheus read it.

use std::collections::BTreeSet;

use serde_json::json;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{Fault, Requests, Tutti, wait_until};

use crate::heroes::{busy_cluster, hero};
use crate::stage::{HOME, Stage, defaults, impatient, program};

#[test]
fn waits_quota_and_gpus_are_measured_and_users_can_add_no_series() {
    let stage = Stage::new();
    stage.create(&nodes(4).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("team", 16)).and(kueue_queue("old", 8)));
    stage.patch(&node("node-3"), json!({"spec": {"unschedulable": true}}));
    let tutti = stage.start_tutti(defaults());
    stage.create(&queued_job("runs", 2, "team"));
    stage.runs("runs", 2);
    stage.create(&queued_job("next", 1, "team").and(queued_job("last", 1, "team")).and(volcano_gang("wide", 2)));
    let before = tutti.measures(&[
        (r#"tutti_gangs{queue="team",state="running"}"#, 1.0),
        (r#"tutti_waiting_gangs{queue_kind="ClusterQueue",queue="team",reason="QuotaExceeded"}"#, 2.0),
        (r#"tutti_waiting_gangs{queue_kind="BuiltIn",queue="default",reason="NoFit"}"#, 1.0),
        (r#"tutti_wait_duration_seconds_count{queue="team"}"#, 1.0),
        (r#"tutti_quota_nominal{queue="team",flavor="default",resource="nvidia.com/gpu"}"#, 16.0),
        (r#"tutti_quota_used{queue="team",resource="cpu"}"#, 2.0),
        (r#"tutti_queue_active{queue="old"}"#, 1.0),
        (r#"tutti_gpus{state="used"}"#, 16.0),
        (r#"tutti_gpus{state="idle"}"#, 8.0),
        (r#"tutti_gpus{state="unavailable"}"#, 8.0),
        (r#"tutti_binds_total{result="done"}"#, 2.0),
        (r#"tutti_writes_total{action="resume",result="done"}"#, 1.0),
        ("tutti_partial_gangs", 0.0),
    ]);
    let oldest = r#"tutti_oldest_wait_seconds{queue="team"}"#;
    wait_until("the oldest wait grows", || tutti.scrape().unwrap().sum(oldest) > before.sum(oldest));

    let odd = json!({"example.com/made-up": "1"});
    let odd = json!({"containers": [{"name": "main", "image": "trainer", "resources": {"limits": odd}}]});
    let seated = |name: &str| pod(name).pod_spec(odd.clone()).on_node("absent");
    let charged = |name, charge| seated(name).annotation("scheduling.tutti.dev/charge", charge);
    let made_up = queued_job("lost", 1, "made-up")
        .and(volcano_gang("astray", 1).in_volcano_queue("made-up"))
        .and(seated("plain"))
        .and(seated("queued").in_local_queue("team"))
        .and(charged("in-queue", "queue=ClusterQueue/made-up"))
        .and(charged("built-in", "queue=BuiltIn/made-up"))
        .and(charged("in-flavor", "queue=ClusterQueue/team,flavors=made-up"));
    stage.create(&made_up);
    stage.delete(&kueue_queue("old", 8));
    tutti.measures(&[
        (r#"tutti_waiting_gangs{queue_kind="None",reason="QueueNotFound"}"#, 2.0),
        (r#"tutti_gangs{state="running"}"#, 6.0),
    ]);
    wait_until("the deleted queue's series go", || !tutti.scrape().unwrap().0.contains(r#""old""#));
    let page = tutti.scrape().unwrap().0;
    assert!(!page.contains("made-up"), "{page}");
}

#[test]
fn faults_are_measured() {
    let stage = Stage::new();
    let (tutti, proxy) = stage.start_tutti_behind_proxy(impatient());
    proxy.inject(Fault::Throttle, Requests::binds("first").times(1));
    stage.create(&nodes(4).and(volcano_gang("first", 1)));
    tutti.measures(&[
        (r#"tutti_api_requests_total{method="POST",code="429"}"#, 1.0),
        (r#"tutti_binds_total{result="unavailable"}"#, 1.0),
        (r#"tutti_binds_total{result="done"}"#, 1.0),
    ]);

    proxy.inject(Fault::Refuse(403), Requests::binds("torn").after(1));
    let stuck = proxy.inject(Fault::Hold, Requests::changes("jobs"));
    stage.create(&job("torn", 2));
    let scrape = tutti.measures(&[
        (r#"tutti_rollbacks_total{cause="BindFailed"}"#, 1.0),
        (r#"tutti_evicted_pods_total{cause="BindFailed"}"#, 1.0),
        (r#"tutti_partial_gangs{state="evicting"}"#, 1.0),
    ]);
    assert!(scrape.sum(r#"tutti_binds_total{result="refused"}"#) > Some(0.0));
    assert!(scrape.sum(r#"tutti_oldest_partial_gang_seconds{state="evicting"}"#) > Some(0.0));
    stuck.lift();
    tutti.measures(&[("tutti_partial_gangs", 0.0), ("tutti_oldest_partial_gang_seconds", 0.0)]);

    let blind = proxy.inject(Fault::Refuse(500), Requests::lists("nodes"));
    proxy.cut_watches();
    tutti.measures(&[(r#"tutti_watch_synced{kind="Node"}"#, 0.0), ("tutti_ready", 0.0)]);
    blind.lift();
    let scrape = tutti.measures(&[(r#"tutti_watch_synced{kind="Node"}"#, 1.0), ("tutti_ready", 1.0)]);
    assert!(scrape.sum(r#"tutti_watch_failures_total{kind="Node"}"#) > Some(0.0));
}

#[test]
fn held_gpus_and_lost_members_are_measured() {
    let stage = Stage::new();
    stage.create(&nodes(4).and(volcano_gang("bereaved", 2)));
    let tutti = stage.start_tutti(json!({"gangs": {"completeWithin": "1h"}, "queueing": {"holdAfter": "1s"}}));
    stage.runs("bereaved", 2);
    stage.delete(&pod("bereaved-1"));
    tutti.measures(&[
        (r#"tutti_partial_gangs{state="replacing"}"#, 1.0),
        (r#"tutti_gpus{state="held_for_gang"}"#, 8.0),
        (r#"tutti_gpus{state="idle"}"#, 16.0),
    ]);
    drop(tutti);

    let tutti = stage.start_tutti(json!({"gangs": {"completeWithin": "1s"}, "queueing": {"holdAfter": "1s"}}));
    stage.create(&volcano_gang("starving", 4));
    tutti.measures(&[
        (r#"tutti_partial_gangs{state="running_on"}"#, 1.0),
        ("tutti_partial_gangs", 1.0),
        (r#"tutti_gpus{state="held_for_starving"}"#, 24.0),
        (r#"tutti_gpus{state="used"}"#, 8.0),
        ("tutti_gpus", 32.0),
    ]);
}

#[test]
fn a_hero_is_measured_until_its_policy_is_deleted() {
    let (stage, tutti) = busy_cluster();
    let policy = hero_policy("hero").spec(json!({"notice": "1h"}));
    stage.create(&policy.clone().and(hero()));
    tutti.measures(&[(r#"tutti_hero_phase{policy="hero",phase="Draining"}"#, 1.0), ("tutti_hero_victims", 2.0)]);
    stage.patch(&policy, json!({"spec": {"notice": "0s"}}));
    stage.delete(&hero());
    tutti.measures(&[(r#"tutti_hero_phase{phase="Idle"}"#, 1.0)]);
    stage.create(&hero());
    let scrape = tutti.measures(&[
        (r#"tutti_hero_phase{phase="Running"}"#, 1.0),
        ("tutti_hero_phase", 1.0),
        ("tutti_hero_nodes", 2.0),
        (r#"tutti_evictions_total{cause="Hero"}"#, 2.0),
        (r#"tutti_queue_evictions_total{queue="a"}"#, 1.0),
        (r#"tutti_gpus{state="used"}"#, 32.0),
    ]);
    // Each victim had 8 GPUs, for no longer than Tutti has run.
    let lost = scrape.sum(r#"tutti_lost_gpu_seconds_total{cause="Hero"}"#).unwrap();
    let uptime =
        std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - scrape.sum("process_start_time_seconds").unwrap();
    assert!(lost > 0.0 && lost <= 16.0 * (uptime + 1.0), "{lost} in {uptime} s");

    stage.crash("frontier");
    tutti.measures(&[(r#"tutti_hero_phase{phase="Recovering"}"#, 1.0), (r#"tutti_gpus{state="held_for_hero"}"#, 16.0)]);
    stage.delete(&policy);
    wait_until("the policy's series go", || tutti.scrape().unwrap().sum("tutti_hero_phase").is_none());
}

#[test]
fn both_replicas_serve_what_the_manual_lists_and_only_the_leader_counts_gangs() {
    let stage = Stage::new();
    let replica = || {
        let flags = ["--leader-elect", "--namespace", HOME];
        Tutti::spawn_with(stage.sandbox(), program(), stage.kubeconfig(), &defaults(), &flags).unwrap()
    };
    stage.create(&volcano_gang("waits", 2));
    let mut leader = replica();
    let of_leader = leader.measures(&[("tutti_leader", 1.0), ("tutti_waiting_gangs", 1.0)]);
    let standby = replica();
    let of_standby = standby.measures(&[("tutti_leader", 0.0), ("tutti_ready", 1.0), ("tutti_build_info", 1.0)]);
    assert_eq!(of_standby.sum("tutti_gangs"), None);
    assert!(of_standby.values("tutti_watch_synced").iter().all(|value| *value == 1.0));
    assert!(of_standby.sum("process_resident_memory_bytes") > Some(1e6));
    assert!(of_standby.sum("process_cpu_seconds_total") > Some(0.0));

    let rows = include_str!("../../docs/operations.md").lines().filter_map(|line| {
        let cells: Vec<_> = line.strip_prefix('|')?.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        ["tutti_", "process_"].iter().any(|start| cells[0].starts_with(start)).then(|| (cells[0], cells[1]))
    });
    let listed: BTreeSet<_> = rows.collect();
    for scrape in [of_leader, of_standby] {
        assert_eq!(scrape.families().collect::<BTreeSet<_>>(), listed);
    }

    leader.terminate();
    standby.measures(&[("tutti_leader", 1.0), ("tutti_waiting_gangs", 1.0)]);
}
