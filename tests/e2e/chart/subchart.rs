//! The chart under a parent that has the lines which the guide gives for REANA's.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::{nodes, object};
use tutti_testbed::{Helm, Port, wait_until};

use super::pods::{Endpoint, start_replica};
use super::releases::scheduler_given;
use super::{chart, config_of, find, from_the_guide, names, preset, render};
use crate::stage::Stage;

const ON: &str = "--set=kueue.enabled=true";

/// Makes the parent, which has one ConfigMap of its own, and returns its folder.
fn parent(helm: &Helm) -> String {
    let folder = helm.sandbox().new_path("reana");
    for inner in ["charts", "templates"] {
        fs::create_dir_all(folder.join(inner)).unwrap();
    }
    helm.sandbox().output(Command::new("cp").arg("-R").arg(chart()).arg(folder.join("charts/tutti"))).unwrap();
    let write = |name: &str, text: String| fs::write(folder.join(name), text).unwrap();
    let head = "apiVersion: v2\nname: reana\nversion: 1.0.0\ndependencies:";
    write("Chart.yaml", format!("{head}\n{}", from_the_guide("condition:")));
    write("values.yaml", format!("kueue: {{enabled: false}}\n{}", from_the_guide("preset:")));
    write("templates/own.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: reana}\n".to_owned());
    folder.display().to_string()
}

#[test]
fn the_preset_is_the_file_of_values_and_gives_way_to_the_parents() {
    let helm = Helm::without_cluster().unwrap();
    let parent = parent(&helm);
    let tuttis = |flags: &[&str]| -> Vec<Value> {
        let rendered = render(&helm, &parent, &[&["--namespace=reana"], flags].concat());
        rendered.into_iter().filter(|object| object["kind"] != "ConfigMap" || object["data"].is_object()).collect()
    };
    assert_eq!(tuttis(&[]), [Value::Null; 0]);
    assert_eq!(tuttis(&[ON, "--set=tutti.enabled=false"]), [Value::Null; 0]);
    let alone = ["--namespace=reana", &preset("reana"), "--set=image.repository=REGISTRY/tutti"];
    assert_eq!(tuttis(&[ON]), render(&helm, &chart(), &alone));

    let changed = tuttis(&[ON, "--set=tutti.workNamespaces={runtime},tutti.config.feedback.failNeverFits=false"]);
    assert_eq!(find(&changed, "LocalQueue", "local-queue-job")["metadata"]["namespace"], "runtime");
    assert_eq!(config_of(&changed)["feedback"], json!({"failNeverFits": false, "failAfter": "12h"}));
}

#[test]
fn an_upgrade_of_the_parent_switches_tutti_on_and_off() {
    let mut stage = Stage::bare();
    let (helm, port) = (Helm::on(&stage).unwrap(), Port::reserve().unwrap());
    let (parent, port) = (parent(&helm), format!("--set=tutti.webhook.port={}", port.address().port()));
    let deploy = |flags: &[&str]| {
        let command = ["upgrade", "--install", "reana", &parent, "--namespace=reana", "--create-namespace", &port];
        helm.run(&[&command, flags].concat()).unwrap();
    };
    deploy(&[]);
    assert_eq!(names(&stage, "customresourcedefinitions,deployments"), [""; 0]);

    deploy(&[ON]);
    let mut tutti = start_replica(&mut stage, Endpoint::OfTheService);
    wait_until("the webhook is called", || scheduler_given(&stage) == Ok("tutti".into()));
    let workflow = plain_job("workflow", 1).in_local_queue("local-queue-batch");
    let work = workflow.and(plain_job("step", 1).in_local_queue("local-queue-job")).gpus(0);
    stage.create(&nodes(1).and(work.in_namespace("reana")));
    stage.runs("workflow", 1);
    stage.runs("step", 1);
    tutti.kill();
    assert_eq!(stage.take_missing_rights(), [""; 0]);
    wait_until("the webhook's outage stops queued work", || scheduler_given(&stage).is_err());

    deploy(&[]);
    wait_until("no webhook is called", || scheduler_given(&stage) == Ok("default-scheduler".into()));
    assert_eq!(names(&stage, "deployments"), [""; 0]);
    stage.get(&object("v1", "ConfigMap", "reana").in_namespace("reana"));
}
