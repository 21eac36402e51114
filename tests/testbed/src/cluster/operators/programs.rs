//! What each operator's program needs to run outside a pod. All else is left at its default.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::Controller;
use crate::binaries::Release;
use crate::cluster::control_plane::flag;
use crate::manifests::{merge, object};
use crate::{Cluster, Port};

/// Where the operators keep their own objects.
const NAMESPACE: &str = "kube-system";
/// `run.sh` keeps what is written there from the host.
const KUEUES_CERTIFICATES: &str = "/etc/kueue/metrics/certs";
const VOLCANO_SETTINGS: &str = "
actions: enqueue, allocate, backfill, preempt
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
- plugins: [{name: drf, enablePreemptable: false}, {name: predicates}, {name: nodeorder}, {name: binpack}]
";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    JobSet,
    Trainer,
    KubeRay,
    AppWrapper,
    Training { gang_scheduler: &'static str },
    Mpi,
    LeaderWorkerSet,
    Volcano,
    VolcanoScheduler,
    Kueue,
}

impl Program {
    /// As `build-controllers.sh` has it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::JobSet => "jobset",
            Self::Trainer => "trainer",
            Self::KubeRay => "kuberay",
            Self::AppWrapper => "appwrapper",
            Self::Training { .. } => "training-operator",
            Self::Mpi => "mpi-operator",
            Self::LeaderWorkerSet => "lws",
            Self::Volcano => "volcano",
            Self::VolcanoScheduler => "volcano-scheduler",
            Self::Kueue => "kueue",
        }
    }

    /// Among its manifests.
    pub(super) fn crd_folders(self) -> &'static [&'static str] {
        match self {
            Self::JobSet | Self::KubeRay | Self::AppWrapper | Self::LeaderWorkerSet | Self::Kueue => &["crd/bases"],
            Self::Trainer | Self::Training { .. } => &["crds"],
            Self::Mpi => &["."],
            Self::Volcano | Self::VolcanoScheduler => &["volcano/bases", "jobflow/bases"],
        }
    }

    /// KubeRay's are off by default, and Volcano's are another program.
    pub(super) fn has_webhooks(self) -> bool {
        !matches!(self, Self::KubeRay | Self::Mpi | Self::Volcano | Self::VolcanoScheduler)
    }

    pub(super) fn health_route(self) -> &'static str {
        if matches!(self, Self::Mpi | Self::Volcano | Self::VolcanoScheduler) { "/healthz" } else { "/readyz" }
    }
}

impl Cluster {
    pub(super) fn spawn_controller(&self, program: Program, release: Release) -> Result<Controller> {
        let webhook = if program == Program::AppWrapper { Port::wait_for(9443) } else { Port::reserve() }?;
        let health = if program == Program::Mpi { Port::wait_for(8080) } else { Port::reserve() }?;

        // Some take their certificate only from this place under TMPDIR. The API server's is for 127.0.0.1 too.
        let (temporary, credentials) = (self.sandbox.new_path(program.name()), &self.control_plane.credentials);
        let certificates = temporary.join("k8s-webhook-server/serving-certs");
        fs::create_dir_all(&certificates)?;
        fs::copy(&credentials.certificate_file, certificates.join("tls.crt"))?;
        fs::copy(&credentials.key_file, certificates.join("tls.key"))?;

        let mut command = Command::new(&release.program);
        command.env("KUBECONFIG", self.kubeconfig()).env("TMPDIR", temporary);
        self.configure(&mut command, program, &webhook, &health, &certificates)?;
        let process = self.sandbox.spawn(program.name(), &mut command)?;
        Ok(Controller { process, webhook, health, program, manifests: release.manifests })
    }

    fn configure(
        &self,
        command: &mut Command,
        program: Program,
        webhook: &Port,
        health: &Port,
        certificates: &Path,
    ) -> Result<()> {
        let (webhook_port, health) = (webhook.address().port(), health.address().to_string());
        let config_flag = |api_group: &str, own: Value| {
            let mut config = json!({
                "apiVersion": format!("{api_group}/v1alpha1"),
                "kind": "Configuration",
                "webhook": {"host": "127.0.0.1", "port": webhook_port},
                "metrics": {"bindAddress": "0"},
                "health": {"healthProbeBindAddress": health},
                "leaderElection": {"leaderElect": false},
            });
            merge(&mut config, &own);
            self.sandbox.write(&format!("{}.json", program.name()), config.to_string()).map(|file| flag("config", file))
        };
        let given_certificate =
            json!({"internalCertManagement": {"enable": false}, "webhook": {"certDir": certificates}});
        match program {
            Program::JobSet => command.arg(config_flag("config.jobset.x-k8s.io", given_certificate)?),
            Program::LeaderWorkerSet => command.arg(config_flag("config.lws.x-k8s.io", given_certificate)?),
            Program::Trainer => {
                command.arg(config_flag("config.trainer.kubeflow.org", json!({"certManagement": {"enable": false}}))?)
            }
            Program::KubeRay => command
                .args(["--metrics-addr=0", "--enable-leader-election=false"])
                .arg(flag("health-probe-bind-address", &health)),
            Program::AppWrapper => {
                let config = json!({
                    "certManagement": {"certificateDir": certificates},
                    "controllerManager": {"metrics": {"bindAddress": "0"}, "health": {"bindAddress": health}},
                });
                let data = json!({"data": {"config.yaml": config.to_string()}});
                self.create(
                    &object("v1", "ConfigMap", "appwrapper-operator-config").in_namespace(NAMESPACE).with(data),
                );
                self.create_unused_secret("appwrapper-webhook-server-cert");
                command.env("NAMESPACE", NAMESPACE)
            }
            Program::Training { gang_scheduler } => {
                self.create_unused_secret("training-operator-webhook-cert");
                command
                    .env("MY_POD_NAMESPACE", NAMESPACE)
                    .arg("--metrics-bind-address=0")
                    .arg(flag("health-probe-bind-address", &health))
                    .arg(flag("webhook-server-port", webhook_port.to_string()))
                    .arg(flag("gang-scheduler-name", gang_scheduler))
            }
            Program::Mpi => command.arg(flag("lock-namespace", NAMESPACE)),
            Program::Volcano => command
                .arg(flag("kubeconfig", self.kubeconfig()))
                .args(["--leader-elect=false", "--enable-healthz"])
                .arg(flag("healthz-address", &health)),
            Program::VolcanoScheduler => {
                // It reads its settings again at every write to their folder.
                let settings = certificates.join("scheduler.yaml");
                fs::write(&settings, VOLCANO_SETTINGS)?;
                command
                    .env("DEBUG_SOCKET_DIR", self.sandbox.new_path("sockets"))
                    .args([flag("kubeconfig", self.kubeconfig()), flag("scheduler-conf", settings)])
                    .args(["--leader-elect=false", "--enable-healthz"])
                    .arg(flag("healthz-address", &health))
            }
            Program::Kueue => {
                fs::create_dir_all(KUEUES_CERTIFICATES)?;
                for file in ["tls.crt", "tls.key"] {
                    fs::copy(certificates.join(file), Path::new(KUEUES_CERTIFICATES).join(file))?;
                }
                let mut settings = given_certificate;
                merge(
                    &mut settings,
                    &json!({
                        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
                        "integrations": {"frameworks": ["batch/job", "pod"]},
                        "featureGates": {"VisibilityOnDemand": false},
                    }),
                );
                command.env("NAMESPACE", NAMESPACE).arg(config_flag("config.kueue.x-k8s.io", settings)?)
            }
        };
        Ok(())
    }

    /// For a program that insists on making a certificate. It puts it there, and serves the one in its folder.
    fn create_unused_secret(&self, name: &str) {
        self.create(&object("v1", "Secret", name).in_namespace(NAMESPACE));
    }
}
