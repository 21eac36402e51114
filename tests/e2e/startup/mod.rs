//! How `tutti run` starts and stops.

mod kubeconfigs;

use serde_json::{Value, json};
use tutti_testbed::manifests::{nodes, pod};
use tutti_testbed::{Cluster, Fault, Port, Requests, Sandbox, Tutti, wait_until};

use crate::stage::{Stage, defaults, program};

/// Tutti's exit code and log, when it is started with a kubeconfig for `server`.
fn run_against(server: &str, settings: Value) -> (Option<i32>, String) {
    let sandbox = Sandbox::new().unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "down", "cluster": {"server": server}}],
        "contexts": [{"name": "down", "context": {"cluster": "down"}}],
        "current-context": "down",
    });
    let kubeconfig = sandbox.write("kubeconfig", kubeconfig.to_string()).unwrap();
    let mut tutti = Tutti::spawn(&sandbox, program(), &kubeconfig, &settings).unwrap();
    (tutti.wait().code(), tutti.log())
}

#[test]
fn built_in_groups_that_are_not_served_count_as_empty() {
    let cluster = Cluster::start_still_with(&[
        "--runtime-config=node.k8s.io/v1=false,policy/v1=false",
        // It would wait for RuntimeClasses for ever.
        "--disable-admission-plugins=RuntimeClass",
    ])
    .unwrap();
    assert!(cluster.api().get("/apis/node.k8s.io/v1/runtimeclasses").is_err());
    cluster.create(&nodes(1).and(pod("lone")));
    let mut tutti = Tutti::spawn(cluster.sandbox(), program(), cluster.kubeconfig(), &json!({})).unwrap();
    tutti.wait_until_ready();
    wait_until("the pod is bound", || cluster.get(&pod("lone"))["spec"]["nodeName"].is_string());
}

#[test]
fn a_missing_kubeconfig_is_bad_input() {
    let sandbox = Sandbox::new().unwrap();
    let absent = sandbox.new_path("absent-kubeconfig");
    let mut tutti = Tutti::spawn(&sandbox, program(), &absent, &defaults()).unwrap();
    assert_eq!(tutti.wait().code(), Some(2));
    let log = tutti.log();
    assert!(log.lines().count() == 1 && log.contains(absent.to_str().unwrap()), "{log}");
}

#[test]
fn a_wrong_setting_is_bad_input_and_is_named() {
    let closed = Port::reserve().unwrap();
    let (code, log) =
        run_against(&format!("http://{}", closed.address()), json!({"gangs": {"completeWithin": "soon"}}));
    assert_eq!(code, Some(2));
    assert!(log.lines().count() == 1 && log.contains("tutti.json") && log.contains("gangs.completeWithin"), "{log}");
}

#[test]
fn an_api_server_that_is_never_reached_is_named_and_ends_the_run() {
    let closed = Port::reserve().unwrap();
    let server = format!("http://{}", closed.address());
    let (code, log) = run_against(&server, defaults());
    assert_eq!(code, Some(1));
    assert!(log.lines().last().is_some_and(|line| line.contains(&server)), "{log}");
}

#[test]
fn the_manuals_command_upgrades_only_tuttis_own_crd() {
    let stage = Stage::without_crds();
    let new = stage.tuttis_crds();
    stage.install_crds(&new.replace(" holdOnFailure:", " olderField:").replace(" minTaskMember:", " olderField:"));
    let manual = include_str!("../../../docs/operations.md");
    let command =
        manual.lines().find_map(|line| line.trim().strip_prefix("tutti crds | kubectl ")?.strip_suffix(" -")).unwrap();
    let file = stage.sandbox().write("crds.yaml", new).unwrap();
    stage.kubectl(&command.split(' ').chain(file.to_str()).collect::<Vec<_>>());
    let is_old = |name| stage.kubectl(&["get", "crd", name, "--output=jsonpath={.spec}"]).contains("olderField");
    assert_eq!([is_old("heropolicies.scheduling.tutti.dev"), is_old("podgroups.scheduling.volcano.sh")], [false, true]);
}

#[test]
fn tutti_keeps_trying_at_its_start_and_stops_cleanly_on_sigterm() {
    let stage = Stage::without_crds();
    let proxy = stage.proxy();
    let dropped = proxy.inject(Fault::LoseReply, Requests::all());
    let mut tutti = stage.spawn_tutti(proxy.kubeconfig(), defaults());
    wait_until("Tutti names the server that it can't reach", || {
        tutti.log().lines().any(|line| line.contains("WARN") && line.contains(&proxy.address().to_string()))
    });
    dropped.lift();
    tutti.wait_until_ready();
    assert_eq!(tutti.probe("/healthz"), Some(200));

    tutti.terminate();
    assert_eq!(tutti.wait().code(), Some(0));
}
