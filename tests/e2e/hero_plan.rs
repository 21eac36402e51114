//! `tutti hero plan` on a live cluster, and what donors are told once the plan is carried out.

use std::path::Path;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{cluster_queue, queued_job};
use tutti_testbed::manifests::{GPU, Objects, object};
use tutti_testbed::{wait_for, wait_until};

use crate::heroes::{busy_cluster, hero};
use crate::stage::{Stage, program};

fn policy() -> Objects {
    let spec = json!({"queue": {"kind": "ClusterQueue", "name": "hero"}, "notice": "0s"});
    object("scheduling.tutti.dev/v1alpha1", "HeroPolicy", "big").spec(spec)
}

#[track_caller]
fn ask(kubeconfig: &Path, arguments: &[&str]) -> String {
    let output = program().args(arguments).arg("--kubeconfig").arg(kubeconfig).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The first policy's plan, with these objects laid over the cluster.
#[track_caller]
fn plan(stage: &Stage, kubeconfig: &Path, proposed: Option<Objects>) -> Value {
    let file = stage.sandbox().new_path("proposed.json");
    let mut arguments = vec!["hero", "plan", "-o", "json"];
    if let Some(objects) = proposed {
        std::fs::write(&file, objects.iter().cloned().collect::<Value>().to_string()).unwrap();
        arguments.push(file.to_str().unwrap());
    }
    serde_json::from_str::<Value>(&ask(kubeconfig, &arguments)).unwrap()["policies"][0].take()
}

#[track_caller]
fn leaves(policy: &Value, quotas: [&str; 2]) {
    let donors = &policy["plan"]["byDonor"];
    assert_eq!([&donors[0]["quotaAfter"], &donors[1]["quotaAfter"]], quotas, "{policy}");
    assert_eq!(policy["plan"]["victimCount"], 2);
}

#[test]
fn it_plans_for_what_is_applied_and_what_is_only_proposed_and_writes_nothing() {
    let (stage, tutti) = busy_cluster();
    drop(tutti);
    let proxy = stage.proxy();
    let plan = |proposed| plan(&stage, proxy.kubeconfig(), proposed);
    assert!(ask(proxy.kubeconfig(), &["hero", "plan"]).starts_with("The cluster has no HeroPolicy."));
    leaves(&plan(Some(policy().and(hero()))), ["8", "8"]);
    leaves(&plan(Some(policy().and(hero().spec(json!({"suspend": false}))))), ["8", "8"]);

    stage.create(&policy());
    assert!(ask(proxy.kubeconfig(), &["hero", "plan"]).contains("A plan needs a hero that waits"));
    stage.create(&hero());
    leaves(&plan(None), ["8", "8"]);
    leaves(&plan(Some(policy().spec(json!({"floors": {"a": {GPU: 16}}})))), ["0", "16"]);
    assert_eq!(plan(Some(queued_job("frontier", 3, "hero")))["plan"]["nodes"], 3);

    assert_eq!(proxy.writes(), [""; 0]);
    stage.nobody_was_evicted();
}

#[test]
fn files_without_nodes_are_laid_over_the_cluster_of_the_environment_and_a_queue_label_is_enough() {
    let (stage, tutti) = busy_cluster();
    drop(tutti);
    let file = stage.sandbox().new_path("proposed.json");
    for suspend in [false, true] {
        let labelled = hero().spec(json!({"suspend": suspend})).pod_spec(json!({"schedulerName": "default-scheduler"}));
        std::fs::write(&file, policy().and(labelled).iter().cloned().collect::<Value>().to_string()).unwrap();
        let mut command = program();
        command.args(["hero", "plan", "-o", "json"]).arg(&file).env("KUBECONFIG", stage.kubeconfig());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        leaves(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["policies"][0], ["8", "8"]);
    }
}

#[test]
fn during_a_notice_it_gives_the_deadline_that_the_victims_were_told() {
    let (stage, _tutti) = busy_cluster();
    stage.create(&policy().spec(json!({"notice": "10m"})).and(hero()));
    let published = || stage.get(&policy())["status"]["plan"]["evictAt"].take();
    wait_until("the notice is in the status", || published().is_string());
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(plan(&stage, stage.kubeconfig(), None)["plan"]["evictAt"], published());
}

#[test]
fn a_trace_is_not_laid_over_a_cluster() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("jobs.csv"), "job_id,submission_time,duration,num_gpu\na,0,60,8\n").unwrap();
    let arguments = ["hero", "plan", "jobs.csv", "--kubeconfig", "absent"];
    let output = program().current_dir(&folder).args(arguments).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("jobs.csv: is a trace"), "{output:?}");
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn donors_say_what_was_taken_until_it_returns() {
    let (stage, _tutti) = busy_cluster();
    stage.create(&policy().and(hero()));
    stage.runs("frontier", 2);
    let condition = |queue| {
        let conditions = stage.get(&cluster_queue(queue, 0))["status"]["conditions"].take();
        conditions.as_array()?.iter().find(|condition| condition["type"] == "HeroDonor").cloned()
    };
    let told = "HeroPolicy big has taken quota: 8 nvidia.com/gpu in flavor default";
    let donor = wait_for("queue a is a donor", || condition("a"));
    assert!(donor["message"].as_str().unwrap().starts_with(told), "{donor}");
    assert_eq!(condition("hero"), None);

    let table = ask(stage.kubeconfig(), &["queues"]);
    assert!(table.contains(&format!("ClusterQueue/b: {told}")), "{table}");
    let all: Value = serde_json::from_str(&ask(stage.kubeconfig(), &["queues", "-o", "json"])).unwrap();
    let queue = all["queues"].as_array().unwrap().iter().find(|value| value["name"] == "a").unwrap();
    let line = json!({"flavor": "default", "resource": GPU, "amount": "8", "floor": null});
    assert_eq!(queue["takenByHeroes"][0]["quota"][0], line);
    assert_eq!(plan(&stage, stage.kubeconfig(), None)["phase"], "Running");

    stage.finish("frontier");
    wait_until("queue a has its quota again", || condition("a").is_none());
}
