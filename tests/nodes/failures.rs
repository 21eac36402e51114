//! A kubelet that restarts, and a node that dies.

use std::time::Duration;

use serde_json::json;
use tutti_testbed::manifests::queues::{hero_policy, queued_job};
use tutti_testbed::manifests::{node, pod};
use tutti_testbed::{Condition, wait_longer_until, wait_until};

use crate::site::{Site, uids};

/// kube-controller-manager's default.
const NODE_MONITOR_GRACE_PERIOD: Duration = Duration::from_secs(50);

pub fn a_restarting_kubelet_costs_no_running_or_waiting_pod(site: &mut Site) {
    site.create(&site.with_program(queued_job("train", 2, "team"), 8, 143));
    let members = site.works("train", 2);
    let node_name = members[0].node().unwrap();
    let step = pod("step").pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": node_name}}));
    site.create(&site.with_program(step, 8, 143));
    site.says("step", "NoFit");

    site.restart_kubelet(node_name);
    for gpus in ["0", "8"] {
        wait_until(&format!("the node has {gpus} GPUs"), || site.gpus_of(node_name).as_deref() == Some(gpus));
    }
    site.says("step", "NoFit");
    assert_eq!(uids(&site.works("train", 2)), uids(&members));

    site.let_exit("train", 0);
    site.works("step", 1);
}

pub fn a_hero_whose_node_dies_runs_on_with_the_spare(site: &mut Site) {
    let policy = hero_policy("hero").spec(json!({"spares": 1}));
    // As docs/hero.md advises. By default the pod would be deleted after 5 minutes.
    let toleration = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "tolerationSeconds": 1});
    let hero = queued_job("frontier", 2, "hero").spec(json!({"backoffLimit": 1}));
    let hero = site.with_program(hero.pod_spec(json!({"tolerations": [toleration]})), 8, 143);
    site.create(&policy.clone().and(hero.clone()));
    let members = site.works("frontier", 2);
    let dead_node = members[0].node().unwrap();

    site.kill_node(dead_node);
    wait_longer_until("the node is missed", NODE_MONITOR_GRACE_PERIOD, || {
        !Condition::of(&site.get(&node(dead_node)), "Ready").unwrap().holds
    });
    wait_until("its pod is given up", || !uids(&site.placed("frontier")).contains(&members[0].uid()));
    let members_now = site.works("frontier", 2);
    assert!(uids(&members_now).contains(&members[1].uid()), "the other member was restarted");
    site.has_status(&policy, json!({"phase": "Running"}));

    site.let_exit("frontier", 0);
    site.has_status(&hero, json!({"succeeded": 2}));
}
