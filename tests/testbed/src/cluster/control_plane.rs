//! The programs of the control plane, and their flags.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::account::Audit;
use crate::api::JSON;
use crate::credentials::Credentials;
use crate::manifests::merge;
use crate::wait::poll;
use crate::{Api, Binaries, Port, Process, Sandbox};

const STARTUP_PATIENCE: Duration = Duration::from_secs(180);

/// The address of the Service `kubernetes`. With the API server right there, no kube-proxy is needed.
const SERVICE_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 96, 0, 1)), 443);

/// What the control plane is for.
#[derive(Clone, Copy)]
pub(super) enum Nodes {
    Imitated,
    Real,
}

impl Nodes {
    fn api_server_flags(self) -> &'static [&'static str] {
        match self {
            Nodes::Imitated => &[
                "--service-cluster-ip-range=127.1.0.0/24",
                // Their controllers don't run here, so pods would lack an account and nodes stay tainted as not ready.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            ],
            Nodes::Real => &[
                "--service-cluster-ip-range=10.96.0.0/24",
                // Webhooks are then called at their Service's endpoints.
                "--enable-aggregator-routing",
                "--kubelet-preferred-address-types=InternalIP",
            ],
        }
    }
}

pub(super) struct ControlPlane {
    pub(super) api_server: Process,
    pub(super) etcd: Process,
    pub(super) etcd_data: PathBuf,
    api_server_command: Command,
    /// The API server's flags that every program needs.
    feature_gates: Vec<String>,
    pub(super) api: Api,
    pub(super) audit: Audit,
    pub(super) binaries: Binaries,
    pub(super) credentials: Credentials,
    pub(super) kubeconfig: PathBuf,
    /// etcd's for clients and for peers, and the API server's.
    ports: [Port; 3],
}

impl ControlPlane {
    pub(super) fn start(binaries: Binaries, sandbox: &Sandbox, nodes: Nodes, flags: &[&str]) -> Result<Self> {
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [etcd_address, _, loopback_address] = ports.each_ref().map(Port::address);
        let api_address = match nodes {
            Nodes::Imitated => loopback_address,
            Nodes::Real => SERVICE_ADDRESS,
        };
        let credentials = Credentials::generate(sandbox, api_address.ip())?;
        let api = Api::new(format!("https://{api_address}"), &credentials);
        let kubeconfig = credentials.write_kubeconfig(sandbox, &api.server)?;

        let etcd_data = sandbox.new_path("etcd");
        let etcd = start_etcd(&binaries, sandbox, &etcd_data, &ports)?;

        let audit = Audit::new(sandbox)?;
        let mut api_server_command = Command::new(&binaries.api_server);
        api_server_command
            .arg(format!("--etcd-servers=http://{etcd_address}"))
            .arg(format!("--secure-port={}", api_address.port()))
            .arg(format!("--bind-address={}", api_address.ip()))
            .arg(format!("--advertise-address={}", api_address.ip()))
            .arg("--endpoint-reconciler-type=none")
            .arg(flag("tls-cert-file", &credentials.certificate_file))
            .arg(flag("tls-private-key-file", &credentials.key_file))
            .arg(flag("token-auth-file", &credentials.token_file))
            .arg("--authorization-mode=RBAC")
            .args(audit.flags())
            .arg("--service-account-issuer=testbed")
            .arg(flag("service-account-key-file", &credentials.certificate_file))
            .arg(flag("service-account-signing-key-file", &credentials.key_file))
            .args(nodes.api_server_flags())
            .args(flags);
        let api_server = start_api_server(&mut api_server_command, sandbox, &api)?;
        let feature_gates = flags.iter().filter(|flag| flag.starts_with("--feature-gates="));
        Ok(Self {
            api_server,
            etcd,
            etcd_data,
            api_server_command,
            feature_gates: feature_gates.map(ToString::to_string).collect(),
            api,
            audit,
            binaries,
            credentials,
            kubeconfig,
            ports,
        })
    }

    pub(super) fn start_controllers(&self, sandbox: &Sandbox, names: &str, flags: &[&str]) -> Result<Process> {
        sandbox.spawn(
            "kube-controller-manager",
            Command::new(&self.binaries.controller_manager)
                .arg(flag("kubeconfig", &self.kubeconfig))
                .arg(flag("controllers", names))
                .arg(flag("flex-volume-plugin-dir", sandbox.new_path("volume-plugins")))
                .arg(flag("root-ca-file", &self.credentials.certificate_file))
                .args(["--secure-port=0", "--leader-elect=false"])
                .args(&self.feature_gates)
                .args(flags),
        )
    }

    pub(super) fn etcd_address(&self) -> SocketAddr {
        self.ports[0].address()
    }

    pub(super) fn restart_etcd(&mut self, sandbox: &Sandbox) -> Result<()> {
        self.etcd.kill();
        self.etcd = start_etcd(&self.binaries, sandbox, &self.etcd_data, &self.ports)?;
        Ok(())
    }

    pub(super) fn restart_api_server(&mut self, sandbox: &Sandbox) -> Result<()> {
        self.api_server.kill();
        self.api_server = start_api_server(&mut self.api_server_command, sandbox, &self.api)?;
        Ok(())
    }

    pub(super) fn start_kube_scheduler(&self, sandbox: &Sandbox, settings: &Value) -> Result<Process> {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig},
            "leaderElection": {"leaderElect": false},
        });
        merge(&mut config, settings);
        let config = sandbox.write("kube-scheduler.json", config.to_string())?;
        let mut command = Command::new(&self.binaries.scheduler);
        sandbox.spawn(
            "kube-scheduler",
            command.arg(flag("config", config)).arg("--secure-port=0").args(&self.feature_gates),
        )
    }
}

fn start_etcd(binaries: &Binaries, sandbox: &Sandbox, data: &Path, ports: &[Port; 3]) -> Result<Process> {
    let [clients, peers, _] = ports.each_ref().map(Port::address);
    let mut etcd = sandbox.spawn(
        "etcd",
        Command::new(&binaries.etcd)
            .arg(flag("data-dir", data))
            .arg(format!("--listen-client-urls=http://{clients}"))
            .arg(format!("--advertise-client-urls=http://{clients}"))
            .arg(format!("--listen-peer-urls=http://{peers}"))
            // A lone member elects itself, and its data need not survive the machine.
            .args(["--heartbeat-interval=20", "--election-timeout=100", "--unsafe-no-fsync"]),
    )?;
    wait_until_up(&mut etcd, || TcpStream::connect(clients).is_ok())?;
    Ok(etcd)
}

fn start_api_server(command: &mut Command, sandbox: &Sandbox, api: &Api) -> Result<Process> {
    let mut process = sandbox.spawn("kube-apiserver", command)?;
    let answers = |path| matches!(api.exchange("GET", path, JSON, &Value::Null), Ok((200, _)));
    wait_until_up(&mut process, || answers("/readyz") && answers("/api/v1/namespaces/default"))?;
    Ok(process)
}

pub(super) fn wait_until_up(process: &mut Process, is_up: impl Fn() -> bool) -> Result<()> {
    let outcome = poll(STARTUP_PATIENCE, || process.exit_status().map(Err).or_else(|| is_up().then_some(Ok(()))));
    match outcome {
        Some(Ok(())) => Ok(()),
        Some(Err(status)) => bail!("{} ended with {status}; {}", process.name, process.log_tail()),
        None => bail!("{} is not ready after {STARTUP_PATIENCE:?}; {}", process.name, process.log_tail()),
    }
}

pub(super) fn flag(name: &str, value: impl Into<OsString>) -> OsString {
    let mut flag = OsString::from(format!("--{name}="));
    flag.push(value.into());
    flag
}
