//! The log tells no secret, and no user can write a line of it.

use std::process::Command;

use http::Method;
use serde_json::{Value, json};
use tutti::client::Client;
use tutti::request::{Verb, Write};
use tutti::scheduler::Outcome;
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::*;
use tutti_testbed::{Port, Sandbox, Tutti, text, wait_until};

use crate::stage::{HOME, Stage, defaults, program};
use crate::webhook::caller::Caller;
use crate::webhook::replicas::stored;

const SECRET: &str = "planted-s3cret";
const FORGERY: &str = "soon\r\n2027-01-01T00:00:00.000000Z ERROR forged\n{\"level\":\"ERROR\"}\u{1b}[2J";

fn talkative(arguments: &[&str]) -> Command {
    let mut command = program();
    command.env("RUST_LOG", "trace").args(arguments);
    command
}

fn with_secret(objects: Objects) -> Objects {
    let container = json!({"name": "main", "image": "trainer", "env": [{"name": "TOKEN", "value": SECRET}]});
    objects.pod_spec(json!({"containers": [container]}))
}

#[track_caller]
fn json_lines(log: &str) -> Vec<Value> {
    let read = |line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    let lines: Vec<_> = log.lines().map(read).collect();
    for line in &lines {
        assert!(tutti::api::parse_time(text(&line["time"])).is_ok() && line["msg"].is_string(), "{line}");
    }
    lines
}

#[test]
fn at_the_highest_level_the_log_has_no_secret_and_no_forged_line() {
    let (stage, port) = (Stage::new(), Port::reserve().unwrap());
    let webhook = [format!("--webhook-listen={}", port.address()), format!("--webhook-url=https://{}", port.address())];
    let start = |command| {
        let port = Port::reserve().unwrap().into();
        let mut tutti = Tutti::spawn_on(stage.sandbox(), command, stage.kubeconfig(), &defaults(), port).unwrap();
        tutti.wait_until_ready();
        tutti
    };
    let mut scheduler = start(talkative(&["run", "--log-format=json", "--namespace", HOME, &webhook[0], &webhook[1]]));
    let mut extender = start(talkative(&["extender"]));
    wait_until("the API server calls the webhook", || stage.webhook_answers());

    let invalid = with_secret(pod("invalid")).annotation("scheduling.tutti.dev/max-runtime", FORGERY);
    stage.create(&nodes(2).and(with_secret(volcano_gang("train", 2))).and(invalid.clone()));
    stage.create(&with_secret(plain_job("queued", 2)).in_local_queue("absent"));
    stage.create(&volcano_group("invalid", 1).spec(json!({"minResources": {FORGERY: "-1"}})));
    stage.runs("train", 2);
    stage.says("invalid", "Invalid");
    let (pod, misplaced) = (invalid.first(), json!({"spec": {"containers": SECRET}}));
    for object in [pod, &misplaced, &json!(SECRET)] {
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": object});
        let offer = json!({"Pod": object, "NodeNames": ["node-0"], "PodName": object}).to_string();
        Caller::connect(&port, "127.0.0.1", &[stored(&stage)]).post(&review.to_string()).status();
        for verb in ["filter", "prioritize", "bind", "preempt"] {
            extender.call(verb, &offer);
            extender.call(verb, &offer[..offer.len() - 1]);
        }
    }

    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(stage.kubeconfig()).unwrap()).unwrap();
    let key = stage.get(&object("v1", "Secret", "tutti-webhook").in_namespace(HOME))["data"]["tls.key"].take();
    let tokens = kubeconfig["users"].as_array().unwrap().iter().map(|value| text(&value["user"]["token"]));
    let secrets: Vec<_> = tokens.chain([SECRET, &text(&key)[40..80], "PRIVATE KEY"]).collect();
    for tutti in [&mut scheduler, &mut extender] {
        tutti.terminate();
        tutti.wait();
        let log = tutti.log();
        assert!(log.contains("default/invalid is invalid") && log.contains("ERROR forged"), "{log}");
        assert!(secrets.iter().all(|secret| !log.contains(secret)) && !log.contains(['\r', '\u{1b}']), "{log}");
    }
    assert!(json_lines(&scheduler.log()).iter().all(|line| line["level"] != "ERROR"));
    let log = extender.log();
    assert!(log.lines().all(|line| line.starts_with("20") && line.split(' ').nth(1) != Some("ERROR")), "{log}");
}

/// Tutti's own patches meet these refusals if another webhook changes the pod or the template along with them.
#[test]
fn a_refusal_that_quotes_the_object_loses_the_quote() {
    let stage = Stage::without_crds();
    stage.create(&with_secret(pod("lone").and(job("train", 1))));
    let containers = json!([{"name": "main", "env": [{"name": "TOKEN", "value": format!("{SECRET}-2")}]}]);
    let of_pod = json!({"spec": {"containers": containers}});
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = runtime.block_on(Client::new(Some(stage.kubeconfig()))).unwrap();
    for (path, body, words) in [
        ("/api/v1/namespaces/default/pods/lone", of_pod.clone(), "pod updates may not change"),
        ("/apis/batch/v1/namespaces/default/jobs/train", json!({"spec": {"template": of_pod}}), "field is immutable"),
    ] {
        let mut changed = runtime.block_on(client.exchange(Method::GET, path, &Value::Null)).unwrap();
        merge(&mut changed, &body);
        let mut kubectl = Command::new(&stage.binaries().kubectl);
        kubectl.args(["replace", "--raw", path, "--kubeconfig"]).arg(stage.kubeconfig());
        kubectl.arg("-f").arg(stage.sandbox().write("changed.json", changed.to_string()).unwrap());
        let quoted = stage.sandbox().output(&mut kubectl).unwrap_err().to_string();
        assert!(quoted.contains(SECRET), "{quoted}");

        let outcome = runtime.block_on(client.write(&Write { verb: Verb::StrategicPatch, path: path.into(), body }));
        let Outcome::Refused(said) = outcome else { panic!("{outcome:?}") };
        assert!(said.contains(words) && !said.contains(SECRET) && !said.contains('{'), "{said}");
    }
}

#[test]
fn a_faulty_kubeconfig_is_not_quoted() {
    let (sandbox, closed) = (Sandbox::new().unwrap(), Port::reserve().unwrap());
    let server = format!("https://{}", closed.address());
    let file = |cluster: Value, user: Value| {
        let contexts = json!([{"name": "c", "context": {"cluster": "c", "user": "u"}}]);
        let (clusters, users) = (json!([{"name": "c", "cluster": cluster}]), json!([{"name": "u", "user": user}]));
        json!({"clusters": clusters, "users": users, "contexts": contexts, "current-context": "c"}).to_string()
    };
    let as_user = |user| file(json!({"server": server}), user);
    let plugin = |script: &str| {
        let (version, env) = ("client.authentication.k8s.io/v1", json!([{"name": "KEY", "value": SECRET}]));
        as_user(
            json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script, SECRET], "env": env}}),
        )
    };
    let with_password = |scheme| format!("{scheme}://me:{SECRET}@{}", closed.address());
    for (kubeconfig, words) in [
        (format!("users:\n- name: u\n  user: {{token: \"{SECRET}\n"), "line "),
        (format!("users:\n- name: u\n  user: {{exec: {{interactiveMode: {SECRET}}}}}\n"), "line 3"),
        (as_user(json!(SECRET)), "line 1"),
        (as_user(json!({"token": format!("{SECRET}\u{7}")})), "token"),
        (plugin("echo $KEY; exit 3"), "plugin ended with exit status: 3"),
        (plugin("echo status: $KEY"), "plugin printed no ExecCredential"),
        (file(json!({"server": server, "proxy-url": with_password("ftp")}), json!({})), "proxy ftp://127.0.0.1"),
        (file(json!({"server": with_password("http")}), json!({})), "can't reach the API server at http://127.0.0.1"),
    ] {
        let path = sandbox.write("kubeconfig", &kubeconfig).unwrap();
        let mut named = talkative(&["run", "--log-format=json", "--listen=127.0.0.1:0", "--kubeconfig"]);
        let mut inferred = talkative(&["run", "--log-format=json", "--listen=127.0.0.1:0"]);
        inferred.env("KUBECONFIG", &path).env_remove("KUBERNETES_SERVICE_HOST");
        for command in [named.arg(&path), &mut inferred] {
            let mut tutti = sandbox.spawn("tutti", command).unwrap();
            wait_until("it says what is wrong", || tutti.exit_status().is_some() || tutti.log().contains(words));
            tutti.kill();
            let log = tutti.log();
            assert!(log.contains(words) && !log.contains(SECRET), "{kubeconfig}\n{log}");
            json_lines(&log);
        }
    }
}
