//! `tutti-sim snapshot`, and what the commands make of its file.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tutti::api::{EVICT_AT, parse_time};
use tutti::model::Time;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::{cluster_queue, hero_policy, local_queue, queued_job};
use tutti_testbed::manifests::{GPU, job, node, object, pod};
use tutti_testbed::{Fault, Requests, text, wait_until};

use crate::heroes::{busy_cluster, hero};
use crate::simulation::{Simulation, simulator};
use crate::stage::{Stage, defaults, program};

#[track_caller]
fn save(stage: &Stage, kubeconfig: &Path, flags: &[&str]) -> PathBuf {
    let file = stage.sandbox().new_path("cluster.json");
    let output =
        simulator().arg("snapshot").arg(&file).arg("--kubeconfig").arg(kubeconfig).args(flags).output().unwrap();
    assert!(output.status.success() && output.stderr.starts_with(b"note: saved "), "{output:?}");
    file
}

#[track_caller]
fn plans(arguments: &[&Path]) -> Value {
    let output = program().args(["hero", "plan", "-o", "json"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let policy = serde_json::from_slice::<Value>(&output.stdout).unwrap()["policies"][0].take();
    // The rest depends on the time at which it is asked.
    let victims: Vec<_> =
        policy["plan"]["victims"].as_array().unwrap().iter().map(|value| value["name"].clone()).collect();
    json!([policy["phase"], policy["plan"]["nodes"], victims])
}

#[test]
fn a_run_from_a_snapshot_decides_as_the_scheduler_then_does_and_the_file_has_no_secret() {
    let (stage, tutti) = busy_cluster();
    drop(tutti);
    let container = json!({
        "name": "main", "image": "hush", "command": ["hush"], "args": ["hush"], "env": [{"name": "A", "value": "hush"}],
        "readinessProbe": {"exec": {"command": ["hush"]}}, "resources": {"limits": {GPU: "4"}},
    });
    let secretive = json!({"containers": [container], "volumes": [{"name": "hush", "secret": {"secretName": "hush"}}]});
    // Another scheduler's pod takes room, but none of the default queue's quota.
    let theirs = pod("theirs").foreign().on_node("node-4").pod_spec(secretive.clone());
    let rest = node("node-4").and(cluster_queue("rest", 4)).and(local_queue("default", "rest"));
    stage.create(&rest.and(theirs).and(object("v1", "Secret", "hush").with(json!({"stringData": {"hush": "hush"}}))));
    let small =
        job("small", 1).pod_spec(secretive).annotation("kubectl.kubernetes.io/last-applied-configuration", "hush");
    stage.create(&small.and(queued_job("too-large", 9, "a")).and(hero_policy("hero")).and(hero()));
    wait_until("the Job has its pod", || stage.pods("small").len() == 1);

    let proxy = stage.proxy();
    let file = save(&stage, proxy.kubeconfig(), &[]);
    assert_eq!(proxy.writes(), [""; 0]);
    assert!(!std::fs::read_to_string(&file).unwrap().contains("hush"));
    assert_eq!(plans(&[&file]), plans(&["--kubeconfig".as_ref(), stage.kubeconfig()]));

    let simulation = Simulation::of(&file);
    let seating = simulation.seating_at(f64::MAX);
    assert_eq!([seating["frontier"].len(), seating["small"].len(), simulation.victims().len()], [2, 1, 2]);
    let _tutti = stage.start_tutti(defaults());
    stage.comes_to(&simulation, f64::MAX);
    assert_eq!(stage.victims(), simulation.victims());

    let running = Simulation::of(&save(&stage, stage.kubeconfig(), &[]));
    assert_eq!((running.seating_at(f64::MAX), running.victims()), (seating, Vec::new()));
    let idle = std::fs::read_to_string(save(&stage, stage.kubeconfig(), &["--idle"])).unwrap();
    assert!(idle.contains("node-4") && idle.contains("HeroPolicy") && !idle.contains("frontier"), "{idle}");
}

#[test]
fn notices_that_were_given_run_on_in_the_simulator() {
    let (stage, _tutti) = busy_cluster();
    stage.create(&hero_policy("hero").spec(json!({"notice": "1h"})).and(hero()));
    let warned = || {
        let pods = stage.api().list("/api/v1/pods").unwrap().into_iter();
        let warned = pods.filter(|pod| pod["metadata"]["annotations"][EVICT_AT].is_string());
        warned.map(|pod| pod["metadata"]["labels"]["gang"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    wait_until("two victims are warned", || warned().len() == 2);
    let victim = stage.placed(&warned()[0]).remove(0);
    let evict_at = parse_time(text(&victim.0["metadata"]["annotations"][EVICT_AT])).unwrap();

    let file = save(&stage, stage.kubeconfig(), &[]);
    let half_way = format_time(Time(evict_at.0 - 1_800_000));
    let simulation = Simulation::with(&file, &["--now", &half_way]);
    assert_eq!(simulation.victims(), warned());
    let (_, hero) = simulation.gangs().find(|(name, _)| *name == "frontier").unwrap();
    // Victims take 30 s to shut down, and a new scheduler adds up to 10 s to a notice.
    assert!((1800.0..=1840.0).contains(&hero["startedAt"].as_f64().unwrap()), "{hero}");
    assert_eq!(plans(&[&file]), plans(&["--kubeconfig".as_ref(), stage.kubeconfig()]));
}

#[test]
fn a_list_that_is_refused_leaves_the_earlier_file() {
    let stage = Stage::without_crds();
    let proxy = stage.proxy();
    let file = save(&stage, proxy.kubeconfig(), &[]);
    let before = std::fs::read(&file).unwrap();
    proxy.inject(Fault::Refuse(403), Requests::lists("nodes"));
    let output = simulator().arg("snapshot").arg(&file).arg("--kubeconfig").arg(proxy.kubeconfig()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("can't list nodes"), "{output:?}");
    assert_eq!((output.status.code(), std::fs::read(&file).unwrap()), (Some(1), before));
}
