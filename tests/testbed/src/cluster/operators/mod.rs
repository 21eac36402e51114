//! Real operators, with their own CRDs and webhooks.

mod programs;
mod webhooks;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use ureq::tls::RootCerts;

use self::programs::Program;
use super::control_plane::wait_until_up;
use super::{Cluster, or_panic};
use crate::api::loopback_agent;
use crate::binaries::obtain_controller;
use crate::{Port, Process, elements, require_own_network};

/// `build-controllers.sh` has their versions. All but Trainer need [a network of their own](require_own_network).
#[derive(Clone, Copy, Debug)]
pub enum Operator {
    /// With its JobSet.
    Trainer2_3,
    /// With its JobSet.
    Trainer2_4,
    KubeRay,
    AppWrapper,
    /// Of PyTorchJob, TFJob, XGBoostJob, PaddleJob, JAXJob and MPIJob v1.
    Training,
    /// The same with `--gang-scheduler-name=volcano`.
    TrainingForVolcano,
    /// Of MPIJob v2beta1.
    Mpi,
    LeaderWorkerSet,
    /// Its controllers, without its scheduler and its webhooks.
    Volcano,
    /// It preempts by priority.
    VolcanoScheduler,
    /// For Jobs and plain pods.
    Kueue,
}

impl Operator {
    /// Its set in `build-controllers.sh`, and its programs there.
    fn programs(self) -> (&'static str, &'static [Program]) {
        match self {
            Self::Trainer2_3 => ("trainer-2.3", &[Program::JobSet, Program::Trainer]),
            Self::Trainer2_4 => ("trainer-2.4", &[Program::JobSet, Program::Trainer]),
            Self::KubeRay => ("ray", &[Program::KubeRay]),
            Self::AppWrapper => ("ray", &[Program::AppWrapper]),
            Self::Training => ("kubeflow", &[Program::Training { gang_scheduler: "" }]),
            Self::TrainingForVolcano => ("kubeflow", &[Program::Training { gang_scheduler: "volcano" }]),
            Self::Mpi => ("kubeflow", &[Program::Mpi]),
            Self::LeaderWorkerSet => ("kubeflow", &[Program::LeaderWorkerSet]),
            Self::Volcano => ("volcano", &[Program::Volcano]),
            Self::VolcanoScheduler => ("volcano-scheduler", &[Program::VolcanoScheduler]),
            Self::Kueue => ("kueue", &[Program::Kueue]),
        }
    }
}

/// An operator's controllers. They end when it is dropped.
pub struct Installation(Vec<Controller>);

struct Controller {
    // The process must end before another test gets its ports.
    process: Process,
    webhook: Port,
    health: Port,
    program: Program,
    manifests: PathBuf,
}

impl Cluster {
    /// Operators look for the PodGroup CRDs only as they start, so those must be installed by now.
    #[track_caller]
    pub fn start_operator(&self, operator: Operator) -> Installation {
        if !matches!(operator, Operator::Trainer2_3 | Operator::Trainer2_4) {
            require_own_network();
        }
        or_panic(self.try_start_operator(operator))
    }

    /// A runtime that Trainer ships, by its path under `manifests/base/runtimes`.
    #[track_caller]
    pub fn shipped_runtime(&self, trainer: &Installation, path: &str) -> Value {
        let trainer = trainer.0.iter().find(|controller| controller.program == Program::Trainer);
        let runtimes = trainer.expect("only Trainer has runtimes").manifests.join("runtimes");
        or_panic(self.read_manifests("--filename", &runtimes.join(path))).remove(0)
    }

    fn try_start_operator(&self, operator: Operator) -> Result<Installation> {
        let (set, programs) = operator.programs();
        let mut controllers = Vec::new();
        for &program in programs {
            let release = obtain_controller(set, program.name())?;
            let crds = program.crd_folders().iter().map(|folder| crds_in(&release.manifests.join(folder)));
            self.install_crds(&crds.collect::<Result<String>>()?);
            controllers.push(self.spawn_controller(program, release)?);
        }
        for controller in &mut controllers {
            controller.wait_until_ready()?;
            if controller.program.has_webhooks() {
                self.register_webhooks(controller)?;
            }
        }
        Ok(Installation(controllers))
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

impl Controller {
    fn wait_until_ready(&mut self) -> Result<()> {
        let agent = loopback_agent(RootCerts::new_with_certs(&[]));
        let url = format!("http://{}{}", self.health.address(), self.program.health_route());
        wait_until_up(&mut self.process, || agent.get(&url).call().is_ok_and(|response| response.status() == 200))
    }
}

/// As one YAML text. The folder may hold other manifests too.
fn crds_in(folder: &Path) -> Result<String> {
    let mut crds = String::new();
    for file in fs::read_dir(folder)? {
        let yaml = fs::read_to_string(file?.path())?;
        if yaml.lines().any(|line| line == "kind: CustomResourceDefinition") {
            crds += &format!("\n---\n{yaml}");
        }
    }
    Ok(crds)
}
