//! `tutti ui` in Chromium, with 5,000 full nodes and 10,000 waiting gangs, beside `tutti queues` on the same cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job};
use tutti_testbed::manifests::{Objects, nodes, pod};
use tutti_testbed::{Cluster, Tutti, wait_for, wait_within};

use crate::chromium::Chromium;
use crate::{median, program, writers};

const NODES: usize = 5_000;
const GANGS: usize = 10_000;
const QUEUES: usize = 20;
const LOADS_WITHIN: Duration = Duration::from_secs(1);
const FOLLOWS_WITHIN: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(120);

fn queue(index: usize) -> String {
    format!("team-{}", index % QUEUES)
}

/// Says whether it is within both targets. Tutti runs, and is still writing its reasons, so the page is never at rest.
pub fn run(repeats: u32) -> bool {
    let cluster = Cluster::start_still().unwrap_or_else(|error| panic!("{error:#}"));
    cluster.install_crds(&cluster.sandbox().output(program().arg("crds")).unwrap());
    let quota = (8 * NODES / QUEUES) as i64;
    cluster.create(
        &(0..QUEUES).map(|index| kueue_queue(&queue(index), quota)).collect::<Objects>().and(flavor(DEFAULT_FLAVOR)),
    );
    let running =
        |index| pod(&format!("running-{index}")).in_local_queue(&queue(index)).on_node(&format!("node-{index}"));
    let waiting = |index| queued_job(&format!("waiting-{index}"), 1 + index % 8, &queue(index));
    for objects in [nodes(NODES), (0..NODES).map(running).collect(), (0..GANGS).map(waiting).collect()] {
        writers::create(cluster.api(), &objects);
    }
    let mut tutti = Tutti::spawn(cluster.sandbox(), program(), cluster.kubeconfig(), &json!({})).unwrap();
    tutti.wait_until_ready();
    let mut command = program();
    let ui = cluster
        .sandbox()
        .spawn("ui", command.args(["ui", "--listen=127.0.0.1:0", "--kubeconfig"]).arg(cluster.kubeconfig()))
        .unwrap();
    let url = wait_for("it serves", || ui.log().split(' ').find(|word| word.starts_with("http://")).map(String::from));

    let mut browser = Chromium::start();
    let waits_for = |browser: &mut Chromium, gangs: usize| {
        let shown = "Number(document.querySelector('#tiles > :nth-child(3) b')?.textContent.replace(',', ''))";
        wait_within("the page shows all gangs", PATIENCE, || browser.evaluate(shown) == gangs);
        browser.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))");
    };
    browser.visit(&url, "light", 1280);
    waits_for(&mut browser, GANGS);
    let (mut loads, mut changes, mut listings) = (Vec::new(), Vec::new(), Vec::new());
    for repeat in 0..repeats as usize {
        let began = Instant::now();
        browser.visit(&url, "light", 1280);
        waits_for(&mut browser, GANGS + repeat);
        loads.push(began.elapsed());
        sleep(Duration::from_millis(1_000 + 370 * repeat as u64));
        cluster.create(&waiting(GANGS + repeat));
        let began = Instant::now();
        waits_for(&mut browser, GANGS + repeat + 1);
        changes.push(began.elapsed());
    }
    drop((browser, ui));
    for _ in 0..repeats {
        let began = Instant::now();
        cluster.sandbox().output(program().args(["queues", "--kubeconfig"]).arg(cluster.kubeconfig())).unwrap();
        listings.push(began.elapsed());
    }
    let slowest = changes.iter().copied().max().unwrap_or_default();
    let (load, change) = (median(loads), median(changes));
    println!("| The page loads | It follows a change | At worst | `tutti queues` |\n|---|---|---|---|");
    println!("| {load:.2?} | {change:.2?} | {slowest:.2?} | {:.2?} |\n", median(listings));
    load <= LOADS_WITHIN && change <= FOLLOWS_WITHIN
}
