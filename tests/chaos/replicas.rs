//! Two replicas, each behind a proxy of its own, and started again when they exit.

use std::env;
use std::process::Command;

use tutti_testbed::{Cluster, Proxy, Tutti, text};

use crate::layout;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/tutti-system/leases/tutti";

pub fn program() -> Command {
    Command::new(env::var_os("TUTTI_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_tutti").into()))
}

pub struct Replica {
    pub tutti: Tutti,
    pub proxy: Proxy,
    pub is_frozen: bool,
    /// It has been told to stop.
    pub is_leaving: bool,
    /// Each process has its own, which starts its name in the Lease.
    pub host: String,
}

pub struct Replicas {
    pub all: Vec<Replica>,
    pub starts: usize,
}

fn spawn(cluster: &Cluster, proxy: &Proxy, host: &str) -> Tutti {
    let (mut command, flags) = (program(), ["--leader-elect", "--namespace", "tutti-system"]);
    command.env("HOSTNAME", host);
    Tutti::spawn_with(cluster.sandbox(), command, proxy.kubeconfig(), &layout::settings(), &flags).unwrap()
}

impl Replicas {
    pub fn start(cluster: &Cluster) -> Self {
        let replica = |number| {
            let (proxy, host) = (cluster.proxy(), format!("replica-{number}"));
            Replica { tutti: spawn(cluster, &proxy, &host), proxy, is_frozen: false, is_leaving: false, host }
        };
        Replicas { all: vec![replica(0), replica(1)], starts: 2 }
    }

    /// Gives a finding for each that has exited in a way that no fault explains.
    pub fn restart_those_that_exited(&mut self, cluster: &Cluster) -> Vec<String> {
        let mut findings = Vec::new();
        for replica in &mut self.all {
            let Some(status) = replica.tutti.exit_status() else { continue };
            let log = replica.tutti.log();
            let was_cut_off = log.contains("lost the Lease") || log.contains("can't reach the API server");
            if log.contains("panicked") || !(replica.is_leaving || status.code() == Some(1) && was_cut_off) {
                findings.push(format!("{} ended with {status}: {}", replica.host, log.lines().last().unwrap_or("")));
            }
            replica.host = format!("replica-{}", self.starts);
            self.starts += 1;
            replica.tutti = spawn(cluster, &replica.proxy, &replica.host);
            (replica.is_frozen, replica.is_leaving) = (false, false);
        }
        findings
    }

    /// The one that holds the Lease, if it is able to schedule.
    pub fn leader(&self, cluster: &Cluster) -> Option<usize> {
        let lease = cluster.api().get(LEASE).ok()?;
        let (host, _) = text(&lease["spec"]["holderIdentity"]).split_once('_')?;
        let is_able = |replica: &Replica| !replica.is_frozen && !replica.is_leaving && replica.tutti.is_ready();
        self.all.iter().position(|replica| replica.host == host && is_able(replica))
    }
}
