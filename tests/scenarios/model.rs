//! The model of the cluster does what Kubernetes does, where stories rely on it.

use std::time::Duration;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use crate::api_server::{ApiServer, has_ended, holds, is_terminating};

fn cluster(objects: Objects) -> ApiServer {
    let mut api = ApiServer::default();
    api.job_controller.make_realistic();
    for object in objects.iter() {
        api.create(object);
    }
    api.run_job_controller();
    api
}

/// Its pods are on a node from the start.
fn running_job(size: usize, spec: Value) -> Objects {
    job("train", size).on_node("node-0").spec(json!({"backoffLimit": 6})).spec(spec)
}

impl ApiServer {
    fn run_for(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        self.run_job_controller();
        while self.now < end {
            self.now = self.job_controller.wake_at(self.now).map_or(end, |at| at.min(end));
            self.run_job_controller();
        }
    }

    fn active_pods(&self) -> Vec<String> {
        self.names(Kind::Pod, |pod| !has_ended(pod) && !is_terminating(pod))
    }

    fn end_a_pod(&mut self, phase: &str) {
        self.change(Kind::Pod, &self.active_pods()[0], |pod| pod["status"]["phase"] = phase.into());
    }

    fn train(&self) -> &Value {
        self.get(Kind::Job, "train").unwrap()
    }

    fn suspend_train(&mut self) {
        self.change(Kind::Job, "train", |job| job["spec"]["suspend"] = true.into());
    }
}

#[test]
fn the_job_controller_makes_thirty_pods_at_once_and_then_twenty_a_second_for_five_jobs_at_a_time() {
    let mut api = cluster((0..8).map(|index| job(&format!("j{index}"), 100)).collect());
    assert_eq!(api.active_pods().len(), 30);
    api.run_for(10);
    assert_eq!(api.active_pods().len(), 230);
    assert!(api.active_pods().iter().all(|pod| pod.as_str() < "j5"));
    api.run_for(30);
    assert_eq!(api.active_pods().len(), 800);
}

#[test]
fn a_deleted_pod_is_a_failure_unless_the_controller_deletes_it() {
    let mut api = cluster(running_job(3, json!({})));
    api.job_controller.absent_until = api.now + Duration::from_secs(100);
    api.suspend_train();
    api.delete_pod(&api.active_pods()[0]);
    api.stop_terminating_pods();
    api.run_for(99);
    assert_eq!((api.all(Kind::Pod).count(), api.active_pods().len()), (3, 2));
    api.run_for(1);
    api.stop_terminating_pods();
    api.run_for(1);
    assert_eq!((api.all(Kind::Pod).count(), &api.train()["status"]["failed"]), (0, &json!(1)));
}

#[test]
fn a_policy_can_ignore_a_disrupted_pod_which_is_replaced_once_it_has_stopped() {
    let rules = json!([{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]);
    let mut api = cluster(running_job(1, json!({"podFailurePolicy": {"rules": rules}})));
    let pod = api.active_pods().remove(0);
    let disrupted = json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]});
    api.change(Kind::Pod, &pod, |pod| pod["status"] = disrupted);
    api.delete_pod(&pod);
    api.run_for(60);
    assert_eq!(api.active_pods().len(), 0);
    api.stop_terminating_pods();
    api.run_for(10);
    assert_eq!((api.active_pods().len(), &api.train()["status"]["failed"]), (1, &Value::Null));
}

#[test]
fn failures_delay_the_next_pod_and_in_the_end_fail_the_job() {
    let mut api = cluster(running_job(1, json!({"backoffLimit": 8})));
    for delay in [10, 20, 40, 80, 160, 320, 600, 600] {
        api.end_a_pod("Failed");
        api.run_for(delay - 1);
        assert_eq!(api.active_pods().len(), 0);
        api.run_for(1);
    }
    api.end_a_pod("Failed");
    api.run_for(1);
    assert_eq!(holds(api.train(), "Failed").unwrap()["reason"], "BackoffLimitExceeded");
}

#[test]
fn a_sweep_runs_each_index_once() {
    let mut api = cluster(running_job(2, json!({"completions": 5, "completionMode": "Indexed"})));
    for active in [2, 2, 2, 2, 1] {
        assert_eq!(api.active_pods().len(), active);
        api.end_a_pod("Succeeded");
        api.run_for(1);
    }
    assert_eq!(api.train()["status"]["completedIndexes"], "0,1,2,3,4");
    assert!(holds(api.train(), "Complete").is_some());
}

#[test]
fn only_newer_controllers_clear_the_start_time_of_a_suspended_job() {
    for is_newer in [false, true] {
        let mut api = cluster(running_job(1, json!({})));
        api.job_controller.clears_start_time = is_newer;
        api.suspend_train();
        api.sync_job("train");
        assert_eq!(api.train()["status"]["startTime"].is_null(), is_newer);
    }
}

#[test]
fn a_resource_quota_refuses_pods_until_others_have_ended() {
    let hard = json!({"requests.nvidia.com/gpu": "16", "count/pods": "9", "pods": "9", "requests.cpu": "2500m"});
    let quota = object("v1", "ResourceQuota", "team").spec(json!({"hard": hard}));
    let mut api = cluster(quota.and(running_job(3, json!({}))));
    api.run_for(600);
    assert_eq!(api.active_pods().len(), 2);
    api.end_a_pod("Succeeded");
    api.run_for(1);
    let used = json!({"requests.nvidia.com/gpu": "16", "count/pods": "3", "pods": "2", "requests.cpu": "2"});
    assert_eq!(api.resource_quotas().next().unwrap()["status"], json!({"hard": hard, "used": used}));
}

#[test]
fn a_deleted_pod_gets_the_phase_of_its_exit_code_before_it_goes() {
    for (exits_cleanly, phase) in [(false, "Failed"), (true, "Succeeded")] {
        let held = json!({"metadata": {"finalizers": ["example.com/hold"]}, "status": {"phase": "Running"}});
        let mut api = cluster(pod("worker").on_node("node-0").with(held));
        if exits_cleanly {
            api.exits_cleanly.insert("worker".into());
        }
        api.delete_pod("worker");
        api.stop_terminating_pods();
        assert_eq!(api.get(Kind::Pod, "worker").unwrap()["status"]["phase"], phase);
    }
}
