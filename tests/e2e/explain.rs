//! `tutti explain`: for an administrator, for a user with rights in one namespace, and as a plugin of kubectl.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::*;
use tutti_testbed::manifests::*;
use tutti_testbed::wait_for;

use crate::release::bare_crd;
use crate::stage::{Stage, defaults, program};

/// The exit status, and all that it printed.
pub fn said(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn explain(kubeconfig: &Path, arguments: &[&str]) -> (i32, String) {
    said(program().args(["explain", "--kubeconfig"]).arg(kubeconfig).args(arguments))
}

#[track_caller]
pub fn answer_when(kubeconfig: &Path, workload: &str, is_due: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("the answer about {workload} is as expected"), || {
        let (status, text) = explain(kubeconfig, &[workload, "-o", "json"]);
        serde_json::from_str(&text).ok().filter(|answer| status == 0 && is_due(answer))
    })
}

fn declaring(objects: Objects) -> Objects {
    objects.annotation("scheduling.tutti.dev/max-runtime", "2h")
}

#[test]
fn an_administrator_is_answered_for_each_kind_and_nothing_is_written() {
    let stage = Stage::new();
    stage.install_crds(&bare_crd("jobset.x-k8s.io", "v1alpha2", "JobSet"));
    stage.install_crds(&bare_crd("trainer.kubeflow.org", "v1alpha1", "TrainJob"));
    stage.create(&nodes(3).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 32)).and(declaring(job("busy", 2))));
    let _tutti = stage.start_tutti(json!({"autoscaling": {"enable": false}}));
    stage.runs("busy", 2);

    let suspended = |owner: Objects| owner.in_local_queue("a").spec(json!({"suspend": true}));
    let train_job = suspended(object("trainer.kubeflow.org/v1alpha1", "TrainJob", "tune"));
    stage.create(&volcano_gang("vg", 2));
    stage.says("vg", "NoFit");
    stage.create(&coscheduling_gang("cg", 2).and(train_job.clone()));
    let uid = &stage.get(&train_job)["metadata"]["uid"];
    let owner = json!({"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "name": "tune", "uid": uid, "controller": true});
    let owned = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"suspend": true}});
    stage.create(&job_set("tune", [role("node", 2)]).with(owned).and(suspended(job_set("set", [role("node", 2)]))));
    stage.create(&job("plain", 2).and(job("paused", 1).spec(json!({"suspend": true}))).and(pod("theirs").foreign()));

    let proxy = stage.proxy();
    let kubeconfig = proxy.kubeconfig().to_owned();
    for workload in
        ["pg/vg", "po/vg-1", "podgroups.scheduling.x-k8s.io/cg", "Job.batch/plain", "js/set", "trainjob/tune"]
    {
        let answer = answer_when(&kubeconfig, workload, |answer| answer["reason"]["code"] == "NoFit");
        assert_eq!(answer["reason"]["source"], "Cluster", "{answer:#}");
        let remedies = answer["remedies"].as_array().unwrap();
        assert_eq!(
            (&remedies[0]["pods"], &remedies.last().unwrap()["kind"]),
            (&json!(1), &json!("MoreNodes")),
            "{answer:#}"
        );
        assert_eq!((&answer["blockers"]["first"][0]["name"], &answer["omitted"]), (&json!("busy"), &json!([])));
    }
    for (workload, state) in [("job/busy", "Running"), ("job/paused", "Paused"), ("pod/theirs", "OtherScheduler")] {
        answer_when(&kubeconfig, workload, |answer| answer["state"] == state);
    }
    let (status, text) = explain(&kubeconfig, &["podgroup", "vg"]);
    assert!(status == 0 && text.contains("Place 1 of ") && text.contains("Expected at "), "{text}");
    for (arguments, words) in [
        (&["job/none"][..], "no Job none in namespace default"),
        (&["job/busy", "-n", "elsewhere"], "in namespace elsewhere"),
        (&["daemonset/web"], "name one of its pods"),
        (&["job/busy", "--context", "none"], "context"),
    ] {
        let (status, text) = explain(&kubeconfig, arguments);
        assert!(status == 2 && text.contains(words), "{status} {text}");
    }
    assert!(proxy.writes().is_empty());
}

/// A kubeconfig whose context `lab` is a service account with Kubernetes' own rules for `view` in that namespace.
pub fn viewer(stage: &Stage) -> PathBuf {
    stage.create(&object("v1", "ServiceAccount", "user").in_namespace("lab"));
    grant(stage, "view", "system:aggregate-to-view");
    let mut file: Value = serde_json::from_slice(&fs::read(stage.kubeconfig()).unwrap()).unwrap();
    file["users"][0]["user"] = json!({"token": stage.kubectl(&["create", "token", "user", "-n", "lab"]).trim()});
    let mut lab = file["contexts"][0].clone();
    (lab["name"], lab["context"]["namespace"]) = ("lab".into(), "lab".into());
    let mut elsewhere = lab.clone();
    (elsewhere["name"], elsewhere["context"]["namespace"]) = ("elsewhere".into(), "default".into());
    (file["contexts"], file["current-context"]) = (json!([lab, elsewhere]), "lab".into());
    stage.sandbox().write("viewer", file.to_string()).unwrap()
}

/// The controller that gathers roles into `view` doesn't run here.
pub fn grant(stage: &Stage, name: &str, role: &str) {
    stage.kubectl(&["create", "rolebinding", name, "-n", "lab", "--clusterrole", role, "--serviceaccount=lab:user"]);
}

#[test]
fn a_user_with_one_namespace_is_answered_through_kubectl_and_learns_no_other_name() {
    let stage = Stage::new();
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("a", 24)).and(local_queue("a", "a").in_namespace("lab"));
    stage.create(&nodes(3).and(namespace("lab")).and(queues).and(declaring(queued_job("secret-1", 2, "a"))));
    let (_tutti, kubeconfig) = (stage.start_tutti(defaults()), viewer(&stage));
    stage.runs("secret-1", 2);
    stage.create(&declaring(queued_job("secret-2", 3, "a")));
    stage.create(&queued_job("train", 2, "a").and(volcano_gang("group", 2)).in_namespace("lab"));

    let answer = answer_when(&kubeconfig, "job/train", |answer| answer["estimate"]["startsAt"].is_string());
    assert_eq!([&answer["reason"]["code"], &answer["reason"]["source"]], ["QuotaExceeded", "Event"]);
    assert_eq!((&answer["queue"]["place"], &answer["remedies"][0]["pods"]), (&json!(2), &json!(1)), "{answer:#}");
    assert!(answer["omitted"].to_string().contains("may not list nodes") && !answer.to_string().contains("secret"));

    let lesser = answer_when(&kubeconfig, "pg/group", |answer| answer["reason"]["source"] == "Event");
    assert!(lesser["omitted"][0].as_str().unwrap().contains("may not list podgroups"), "{lesser:#}");
    grant(&stage, "tutti", "tutti-view");
    let fuller = answer_when(&kubeconfig, "pg/group", |answer| answer["reason"]["source"] == "PodGroup");
    assert_eq!((&fuller["queue"]["place"], &fuller["remedies"]), (&json!(1), &lesser["remedies"]));

    let (status, text) =
        explain(stage.kubeconfig(), &["job/train", "-n", "lab", "--as=system:serviceaccount:lab:user"]);
    assert!(status == 0 && text.contains("may not list nodes") && !text.contains("secret"), "{text}");

    let folder = stage.sandbox().new_path("plugins");
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(program().get_program(), folder.join("kubectl-tutti")).unwrap();
    let plugin = |arguments: &[&str]| {
        let mut kubectl = Command::new(&stage.binaries().kubectl);
        said(
            kubectl
                .envs([("PATH", OsStr::new(&folder)), ("KUBECONFIG", OsStr::new(&kubeconfig))])
                .arg("tutti")
                .args(arguments),
        )
    };
    for (arguments, expected, words) in [
        (&["explain", "job", "train"][..], 0, "Place 2 in ClusterQueue a."),
        (&["explain", "job/train", "--context", "elsewhere", "--namespace=lab"], 0, "Job lab/train is waiting."),
        (&["explain", "job/secret-1", "--context=elsewhere"], 1, "may not list jobs in namespace default"),
        (&["-n", "lab", "--context=elsewhere", "explain", "job/train"], 0, "Job lab/train is waiting."),
        (&["explain", "job/train", "--as-group", "lab"], 2, "--as <USER>"),
        (&["explain", "--help"], 0, "Usage: kubectl tutti explain [OPTIONS] <KIND/NAME>"),
        (&["explain"], 2, "Usage: kubectl tutti explain"),
    ] {
        let (status, text) = plugin(arguments);
        assert!(status == expected && text.contains(words), "{status} {text}");
    }
}
