//! What the extender costs kube-scheduler, on the testbed's control plane. Run both parts with
//! `cargo bench --bench extender`, or name one: `-- filter`, `-- throughput`.

mod filter;
mod throughput;

use std::process::Command;

use serde_json::json;
use tutti_testbed::manifests::nodes;
use tutti_testbed::{Cluster, Port, Tutti};

const NODES: usize = 5000;

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tutti"))
}

fn start_extender(cluster: &Cluster) -> Tutti {
    let (mut command, port) = (program(), Port::reserve().unwrap().into());
    command.arg("extender");
    let mut tutti = Tutti::spawn_on(cluster.sandbox(), command, cluster.kubeconfig(), &json!({}), port).unwrap();
    tutti.wait_until_ready();
    tutti
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|other| other == name);
    let cluster = Cluster::start().unwrap();
    cluster.install_crds(&cluster.sandbox().output(program().arg("crds")).unwrap());
    cluster.create(&nodes(NODES));
    if is_wanted("filter") {
        filter::run(&cluster);
    }
    if is_wanted("throughput") {
        throughput::run(&cluster);
    }
}
