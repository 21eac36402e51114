//! The real JobSet and Kubeflow Trainer controllers, with their own CRDs and webhooks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::tls::RootCerts;

use super::control_plane::{flag, wait_until_up};
use super::{Cluster, or_panic};
use crate::api::loopback_agent;
use crate::binaries::{Release, obtain_controllers};
use crate::manifests::{Objects, merge};
use crate::{Port, Process, elements, text, wait_until};

/// Both controllers. They end when it is dropped.
pub struct Trainer {
    _controllers: [Controller; 2],
    runtimes: PathBuf,
}

struct Controller {
    process: Process,
    webhook: Port,
    health: Port,
}

impl Cluster {
    /// Trainer looks for the PodGroup CRDs only as it starts, so they must be installed by now.
    #[track_caller]
    pub fn start_trainer(&self) -> Trainer {
        or_panic(self.try_start_trainer())
    }

    /// A runtime that Trainer ships, by its path under `manifests/base/runtimes`.
    #[track_caller]
    pub fn shipped_runtime(&self, trainer: &Trainer, path: &str) -> Value {
        or_panic(self.read_manifests("--filename", &trainer.runtimes.join(path))).remove(0)
    }

    fn try_start_trainer(&self) -> Result<Trainer> {
        let [jobset, trainer] = obtain_controllers()?;
        let folders = [jobset.manifests.join("crd/bases"), trainer.manifests.join("crds")];
        let mut crds = String::new();
        for file in folders.iter().map(fs::read_dir).collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
            let path = file?.path();
            if !path.ends_with("kustomization.yaml") {
                crds += &format!("\n---\n{}", fs::read_to_string(path)?);
            }
        }
        self.install_crds(&crds);

        // Trainer takes its certificate only from this place under TMPDIR. The API server's is for 127.0.0.1 too.
        let (temporary, credentials) = (self.sandbox.new_path("controllers"), &self.control_plane.credentials);
        let certificates = temporary.join("k8s-webhook-server/serving-certs");
        fs::create_dir_all(&certificates)?;
        fs::copy(&credentials.certificate_file, certificates.join("tls.crt"))?;
        fs::copy(&credentials.key_file, certificates.join("tls.key"))?;
        let of_jobset = json!({
            "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
            "internalCertManagement": {"enable": false},
            "webhook": {"certDir": certificates},
        });
        let of_trainer =
            json!({"apiVersion": "config.trainer.kubeflow.org/v1alpha1", "certManagement": {"enable": false}});
        let mut controllers = [
            self.spawn_controller("jobset", &jobset, &temporary, of_jobset)?,
            self.spawn_controller("trainer", &trainer, &temporary, of_trainer)?,
        ];
        let webhooks = [jobset.manifests.join("webhook"), trainer.manifests.join("webhook")];
        for (controller, folder) in controllers.iter_mut().zip(&webhooks) {
            let (agent, health) = (loopback_agent(RootCerts::new_with_certs(&[])), controller.health.address());
            let is_ready =
                || agent.get(format!("http://{health}/readyz")).call().is_ok_and(|response| response.status() == 200);
            wait_until_up(&mut controller.process, is_ready)?;
            self.register_webhooks(folder, controller)?;
        }
        self.await_webhooks()?;
        Ok(Trainer { _controllers: controllers, runtimes: trainer.manifests.join("runtimes") })
    }

    fn spawn_controller(
        &self,
        name: &str,
        release: &Release,
        temporary: &Path,
        mut config: Value,
    ) -> Result<Controller> {
        let (webhook, health) = (Port::reserve()?, Port::reserve()?);
        let on_loopback = json!({
            "kind": "Configuration",
            "webhook": {"host": "127.0.0.1", "port": webhook.address().port()},
            "metrics": {"bindAddress": "0"},
            "health": {"healthProbeBindAddress": health.address().to_string()},
            "leaderElection": {"leaderElect": false},
        });
        merge(&mut config, &on_loopback);
        let config = self.sandbox.write(&format!("{name}.json"), config.to_string())?;
        let mut command = Command::new(&release.program);
        command.arg(flag("kubeconfig", self.kubeconfig())).arg(flag("config", config)).env("TMPDIR", temporary);
        Ok(Controller { process: self.sandbox.spawn(name, &mut command)?, webhook, health })
    }

    /// They are the project's own, but for a URL in place of each Service.
    fn register_webhooks(&self, kustomization: &Path, controller: &Controller) -> Result<()> {
        let authority = BASE64_STANDARD.encode(fs::read(&self.control_plane.credentials.certificate_file)?);
        for mut manifest in self.read_manifests("--kustomize", kustomization)? {
            let Some(webhooks) = manifest.get_mut("webhooks").and_then(Value::as_array_mut) else { continue };
            for webhook in webhooks {
                let path = text(&webhook["clientConfig"]["service"]["path"]);
                let url = format!("https://{}{path}", controller.webhook.address());
                webhook["clientConfig"] = json!({"url": url, "caBundle": authority});
            }
            self.create(&Objects::from(manifest));
        }
        Ok(())
    }

    /// The API server takes a moment to use a new webhook. The last to be registered refuses a TrainJob without a runtime.
    fn await_webhooks(&self) -> Result<()> {
        let job = json!({
            "apiVersion": "trainer.kubeflow.org/v1alpha1",
            "kind": "TrainJob",
            "metadata": {"name": "probe"},
            "spec": {"runtimeRef": {"name": "missing"}},
        });
        let path = format!("{}?dryRun=All", self.api().collection_of(&job)?);
        wait_until("Trainer's webhook answers", || {
            self.api().post(&path, &job).is_err_and(|error| error.to_string().contains("denied the request"))
        });
        Ok(())
    }

    fn read_manifests(&self, how: &str, path: &Path) -> Result<Vec<Value>> {
        let json =
            self.kubectl(&["create", "--dry-run=client", "--validate=false", "-o=json", how, &path.to_string_lossy()]);
        let documents = serde_json::Deserializer::from_str(&json).into_iter().collect::<Result<Vec<Value>, _>>()?;
        let unlisted =
            |value: Value| if value["kind"] == "List" { elements(&value["items"]).to_vec() } else { vec![value] };
        Ok(documents.into_iter().flat_map(unlisted).collect())
    }
}
