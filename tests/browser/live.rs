//! `tutti ui`, on a real control plane with the real scheduler.

use std::process::Command;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{Cluster, Process, Tutti, text, wait_for, wait_until};

use crate::chromium::Chromium;
use crate::{FLAWS, HOSTILE, texts};

struct Scene {
    url: String,
    ui: Process,
    _others: (Tutti, Process),
    cluster: Cluster,
}

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tutti"))
}

impl Scene {
    /// `busy` has two of three nodes, and `next` needs all three.
    fn new() -> Scene {
        let settings = json!({"autoscaling": {"enable": false}});
        let cluster = Cluster::start().unwrap();
        cluster.install_crds(&cluster.sandbox().output(program().arg("crds")).unwrap());
        let queues = kueue_queue("a", 24).and(kueue_queue("b", 24)).and(kueue_queue("frontier", 0));
        cluster.create(
            &nodes(3).and(flavor(DEFAULT_FLAVOR)).and(queues.spec_of("ClusterQueue", json!({"cohortName": "lab"}))),
        );
        let file = cluster.sandbox().new_path("cluster.db");
        let spawn = |arguments: &[&str]| {
            let mut command = program();
            command.args(arguments).arg(&file).arg("--kubeconfig").arg(cluster.kubeconfig());
            cluster.sandbox().spawn(arguments[0], &mut command).unwrap()
        };
        let recorder = spawn(&["record"]);
        wait_until("it records", || recorder.log().contains("recording"));
        let mut tutti = Tutti::spawn(cluster.sandbox(), program(), cluster.kubeconfig(), &settings).unwrap();
        tutti.wait_until_ready();
        let busy = queued_job("busy", 2, "a").annotation("scheduling.tutti.dev/max-runtime", "2h");
        cluster.create(&busy.annotation("scheduling.tutti.dev/user", HOSTILE));
        wait_until("it runs", || cluster.placed("busy").len() == 2);
        cluster.create(&queued_job("next", 3, "b"));
        let ui = spawn(&["ui", "--listen=127.0.0.1:0"]);
        let url =
            wait_for("it serves", || ui.log().split(' ').find(|word| word.starts_with("http://")).map(String::from));
        Scene { url, ui, _others: (tutti, recorder), cluster }
    }
}

/// Without loading the page again.
#[track_caller]
fn comes_to_show(browser: &mut Chromium, selector: &str, expected: Value) {
    wait_until(&format!("{selector} shows {expected}"), || texts(browser, selector) == expected);
}

#[test]
fn the_page_follows_the_cluster_is_searched_and_says_when_it_has_lost_touch() {
    let mut scene = Scene::new();
    let mut browser = Chromium::start();
    browser.visit(&scene.url, "light", 1280);
    comes_to_show(&mut browser, "#waiting th a, #waiting .message b", json!(["next", "NoFit"]));
    comes_to_show(&mut browser, "#tiles b", json!(["67%", "1", "1", "<1m", "8", "3"]));
    wait_until("it has an estimate", || {
        text(&texts(&mut browser, "#waiting td:nth-last-child(2)")[0]).starts_with("in 1h5")
    });
    let [a, on_node] = ["#nodes .legend i", "#nodes .bar"].map(|part| browser.colour_at(part, 0.5, 0.5));
    assert_eq!(a, on_node);

    browser.evaluate("document.querySelector('input').focus()");
    browser.type_text("NOFIT");
    comes_to_show(&mut browser, "#waiting th a, #running th a", json!(["next"]));
    scene.cluster.create(&queued_job("third", 2, "a"));
    comes_to_show(&mut browser, "#waiting th a", json!(["next", "third"]));
    browser.type_text(" thi");
    comes_to_show(&mut browser, "#waiting th a", json!(["third"]));
    assert_eq!(browser.evaluate("document.activeElement.value"), "NOFIT thi");

    browser.visit(&format!("{}?node=node-2", scene.url), "light", 1280);
    comes_to_show(&mut browser, "#running th a", json!([]));
    scene.cluster.delete(&job("third", 2));
    scene.cluster.finish("busy");
    comes_to_show(&mut browser, "#running th a", json!(["next"]));
    comes_to_show(&mut browser, "#nodes a:not(.faint) .name", json!(["node-2"]));

    scene.cluster.kill_api_server();
    wait_until("it says so", || {
        texts(&mut browser, "#notices p").to_string().contains("connection to the cluster broke")
    });
    scene.cluster.restart_api_server();
    comes_to_show(&mut browser, "#notices p", json!([]));
    scene.ui.kill();
    wait_until("it says so", || browser.evaluate("document.querySelector('#offline').checkVisibility()") == true);
}

#[test]
fn every_view_is_legible_in_both_themes_keeps_names_text_and_loads_nothing_from_elsewhere() {
    let scene = Scene::new();
    let mut browser = Chromium::start();
    scene.cluster.create(&hero_policy("frontier").spec(json!({"notice": "1h"})).and(queued_job("hero", 2, "frontier")));
    browser.visit(&scene.url, "light", 1280);
    comes_to_show(&mut browser, "#heroes b", json!(["Draining"]));
    wait_until("its nodes are marked", || texts(&mut browser, "#nodes a .held-hero").as_array().unwrap().len() == 2);
    assert_eq!(texts(&mut browser, "#running td .name")[1], HOSTILE);

    let search = format!("?q={}", HOSTILE.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>());
    let story = |name: &str| format!("workload?kind=job&namespace=default&name={name}");
    let views = [
        (String::new(), "tiles queues nodes heroes waiting running footer"),
        (search, "tiles queues nodes heroes waiting running footer"),
        (story("next"), "headline tiles answer timeline footer"),
        (story("busy"), "headline tiles answer timeline runs footer"),
        ("usage?by=user".into(), "notices choices tiles gpus accounts footer"),
    ];
    let check = |browser: &mut Chromium, view: &str, parts: &str| {
        for (theme, width) in [("light", 1280), ("dark", 390)] {
            browser.visit(&format!("{}{view}", scene.url), theme, width);
            assert_eq!(
                browser.evaluate("[...document.querySelector('main').children].map(part => part.id).join(' ')"),
                parts
            );
            assert_eq!(browser.evaluate(FLAWS), json!([]), "{view} in {theme}");
            assert_eq!(browser.colour_at("body", 0.0, 0.0)[0] < 128, theme == "dark");
            assert_eq!(texts(browser, "body script, img, [onclick], [onerror]"), json!([]));
            let requests = browser.heard("Network.requestWillBeSent");
            let urls: Vec<&str> = requests.iter().map(|request| text(&request["request"]["url"])).collect();
            assert!(
                urls.len() > 1 && urls.iter().all(|url| url.starts_with(&scene.url) || *url == "data:,"),
                "{urls:?}"
            );
            assert_eq!(browser.heard("Log.entryAdded"), [&Value::Null; 0]);
        }
    };
    views.iter().for_each(|(view, parts)| check(&mut browser, view, parts));

    scene.cluster.delete(&hero_policy("frontier"));
    scene.cluster.delete(&job("hero", 2));

    scene.cluster.create(&(3..200).map(|number| node(&format!("node-{number}")).gpus(0)).reduce(Objects::and).unwrap());
    browser.visit(&scene.url, "light", 1280);
    wait_until("each node is a square", || texts(&mut browser, ".cells a").as_array().unwrap().len() == 200);
    check(&mut browser, "", "tiles queues nodes waiting running footer");
}
