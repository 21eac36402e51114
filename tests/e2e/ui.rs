//! `tutti ui` as a server: whom it answers, and what it shows to whom. `tests/browser` has the page itself.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use serde_json::json;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{Process, wait_for, wait_until};

use crate::explain::viewer;
use crate::record::start_recorder;
use crate::stage::{Stage, program};

struct Ui {
    process: Process,
    address: String,
}

impl Ui {
    fn start(stage: &Stage, kubeconfig: &Path, arguments: &[&Path]) -> Ui {
        let mut command = program();
        command.args(["ui", "--listen=127.0.0.1:0", "--kubeconfig"]).arg(kubeconfig).args(arguments);
        let process = stage.sandbox().spawn("ui", &mut command).unwrap();
        let address =
            wait_for("it serves", || Some(process.log().split_once("Open http://")?.1.split_once('/')?.0.to_owned()));
        Ui { process, address }
    }

    /// The status, and all that follows it.
    fn ask(&self, method: &str, path: &str, host: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply)
    }

    #[track_caller]
    fn page_with(&self, path: &str, words: &str) -> String {
        wait_for(&format!("{path} has {words}"), || {
            Some(self.ask("GET", path, &self.address).1).filter(|page| page.contains(words))
        })
    }
}

#[test]
fn it_answers_only_reads_that_are_addressed_to_it_and_writes_nothing() {
    let stage = Stage::new();
    let proxy = stage.proxy();
    stage.create(&nodes(2).and(pod("theirs").foreign().on_node("node-0")).and(volcano_gang("ours", 2)));
    let mut ui = Ui::start(&stage, proxy.kubeconfig(), &[]);
    // Tutti isn't running, so the reason is the page's own.
    assert!(ui.page_with("/", "1 of 2 pods fits").contains("theirs"));
    ui.page_with("/workload?kind=podgroup&namespace=default&name=ours", "With 1 pod instead of 2");

    let port = ui.address.rsplit_once(':').unwrap().1;
    for (host, status) in [
        ("localhost:9", 200),
        ("[::1]", 200),
        ("example.com", 403),
        ("localhost.example.com", 403),
        ("10.0.0.1", 403),
        ("", 403),
    ] {
        let (found, reply) = ui.ask(
            "GET",
            "/",
            &format!("{host}{}", if host.contains('.') { format!(":{port}") } else { String::new() }),
        );
        assert!(found == status && reply.contains("theirs") == (status == 200), "{host}: {reply}");
    }
    for (method, path, status) in [
        ("POST", "/", 405),
        ("GET", "/../kubeconfig", 404),
        ("GET", "/workload?kind=job&namespace=default&name=absent", 404),
        ("GET", "/workload?kind=job&namespace=../x&name=a", 400),
        ("GET", "/?rows=-1&q=%ff%00&node=%3C", 200),
    ] {
        assert_eq!(ui.ask(method, path, &ui.address).0, status, "{path}");
    }
    assert_eq!(proxy.writes(), [""; 0]);
    ui.process.terminate();
    assert!(ui.process.wait().success());
}

#[test]
fn a_starving_gangs_nodes_are_marked() {
    let stage = Stage::new();
    stage.create(&nodes(2).and(pod("busy").on_node("node-0")).and(volcano_gang("wide", 2)));
    let config = stage.sandbox().write("config.yaml", "queueing: {holdAfter: 1s}").unwrap();
    Ui::start(&stage, stage.kubeconfig(), &[Path::new("--config"), &config])
        .page_with("/", "node-1: 0 of 8 GPUs\nheld for a starving gang");
}

#[test]
fn with_rights_in_one_namespace_it_shows_that_and_says_so() {
    let stage = Stage::new();
    let file = stage.sandbox().new_path("cluster.db");
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("a", 24)).and(local_queue("a", "a").in_namespace("lab"));
    let secret = queued_job("secret", 2, "a").annotation("scheduling.tutti.dev/max-runtime", "2h");
    stage.create(&nodes(3).and(namespace("lab")).and(queues).and(secret));
    let _programs = (stage.start_tutti(json!({})), start_recorder(&stage, stage.kubeconfig(), &file));
    stage.runs("secret", 2);
    let ui = Ui::start(&stage, &viewer(&stage), &[&file]);
    ui.page_with("/", "Nothing waits.");
    stage.create(&queued_job("train", 2, "a").in_namespace("lab"));

    wait_until("it is recorded", || crate::record::usage(&file, "namespace")["total"]["waiting"] == 1);
    let pages = [
        ui.page_with("/", "in 1h5"),
        ui.page_with("/workload?kind=job&namespace=lab&name=train", "QuotaExceeded"),
        ui.page_with("/usage?by=namespace", "1 has yet to start"),
    ];
    for page in pages {
        assert!(
            page.contains("This shows only namespace lab, since you may not list") && !page.contains("secret"),
            "{page}"
        );
        assert!(!page.contains("node-0") && !page.contains(">default<"), "{page}");
    }
    assert_eq!(ui.ask("GET", "/workload?kind=job&namespace=default&name=secret", &ui.address).0, 404);

    let alone = Ui::start(&stage, Path::new("absent"), &[&file]);
    assert!(alone.page_with("/?by=namespace", "This shows only the record").contains(">default<"));
    alone.page_with("/workload?kind=job&namespace=default&name=secret", "Submitted");
}
