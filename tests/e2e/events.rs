//! `tutti events`, run by someone who has rights in one namespace only.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::reana::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{Process, wait_for, wait_until};

use crate::stage::{Stage, defaults, program};

/// The kubeconfig of a service account that has the Role of `examples/reana/follower.yaml`, and no other right.
fn follower(stage: &Stage) -> PathBuf {
    stage.kubectl(&["create", "--filename", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/reana/follower.yaml")]);
    stage.create(&object("v1", "ServiceAccount", "user"));
    stage.kubectl(&["create", "rolebinding", "user", "--role=tutti-events", "--serviceaccount=default:user"]);
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(stage.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": stage.kubectl(&["create", "token", "user"]).trim()});
    stage.sandbox().write("follower", kubeconfig.to_string()).unwrap()
}

fn events(kubeconfig: &Path, arguments: &[&str]) -> Command {
    let mut command = program();
    command.args(["events", "--kubeconfig"]).arg(kubeconfig).args(arguments);
    command
}

fn lines(follower: &Process) -> Vec<Value> {
    let log = follower.log();
    let whole = log.split_inclusive('\n').filter(|line| line.starts_with('{') && line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn printed(follower: &Process, job: &str, event: &str) -> Value {
    let find = || lines(follower).into_iter().find(|line| line["job"] == job && line["event"] == event);
    wait_for(&format!("a line says that {job} is {event}"), find)
}

#[test]
fn a_workflow_is_followed_through_a_restart_of_the_api_server() {
    let mut stage = Stage::new();
    stage.create(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue(STEP_QUEUE, 8)));
    let (_tutti, kubeconfig) = (stage.start_tutti_with_webhook(defaults()), follower(&stage));
    let filling = |name, workflow| step(name, workflow, json!({"limits": {GPU: 8}}));
    stage.create(&filling("foreign", "other"));
    stage.runs("foreign", 1);
    let selector = format!("--selector={WORKFLOW_LABEL}=fit");
    let follower = stage.sandbox().spawn("events", &mut events(&kubeconfig, &[&selector, "-o", "json"])).unwrap();
    stage.create(&filling("step", "fit"));
    assert_eq!(printed(&follower, "step", "waiting")["reason"], "QuotaExceeded");
    stage.finish("foreign");
    let scheduled = printed(&follower, "step", "scheduled");
    assert!(scheduled["node"] == "node-0" && scheduled["waitedSeconds"].is_u64(), "{scheduled}");
    stage.create(&filling("held", "fit").spec(json!({"suspend": true})));
    let held = printed(&follower, "held", "waiting");
    assert!(held["kind"] == "Job" && held["reason"] == "QuotaExceeded" && held["queue"] == STEP_QUEUE, "{held}");

    let once = stage.sandbox().output(&mut events(&kubeconfig, &[&selector, "--once"])).unwrap();
    assert!(once.contains("  scheduled  pod/step-") && once.contains("  On node-0, after "), "{once}");
    assert!(once.contains("  waiting    job/held  QuotaExceeded: ") && !once.contains("pod/foreign"), "{once}");
    for (arguments, status, words) in [(["-n", "kube-system"], 1, "needs the right"), (["-l", "a b"], 2, "key=value")] {
        let refusal = events(&kubeconfig, &arguments).output().unwrap();
        assert_eq!(refusal.status.code(), Some(status));
        assert!(String::from_utf8_lossy(&refusal.stderr).contains(words), "{refusal:?}");
    }

    stage.restart_api_server();
    wait_until("the step runs", || stage.placed("step")[0].phase() == "Running");
    stage.crash("step");
    printed(&follower, "step", "failed");
    let lines = lines(&follower);
    let story: Vec<_> = lines.iter().filter(|line| line["job"] == "step").map(|line| &line["event"]).collect();
    assert_eq!(story, ["queued", "waiting", "scheduled", "failed"]);
    assert!(lines.iter().all(|line| line["job"] != "foreign"));

    let pods_alone = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]});
    stage.patch(&object("rbac.authorization.k8s.io/v1", "Role", "tutti-events"), pods_alone);
    let warns = |output: &Output| String::from_utf8_lossy(&output.stderr).contains("without the right to list jobs");
    let lesser = wait_for("it warns", || events(&kubeconfig, &["--once"]).output().ok().filter(warns));
    assert!(lesser.status.success() && String::from_utf8_lossy(&lesser.stdout).contains("  failed     pod/step-"));
}
