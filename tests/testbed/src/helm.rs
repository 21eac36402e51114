//! The real Helm, kept away from the user's own settings, repositories and clusters.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::binaries::obtain_helm;
use crate::{Cluster, Sandbox};

pub struct Helm {
    program: PathBuf,
    kubeconfig: PathBuf,
    sandbox: Sandbox,
}

impl Helm {
    /// For `template`, `lint` and the like.
    pub fn without_cluster() -> Result<Self> {
        let sandbox = Sandbox::new()?;
        Ok(Self { program: obtain_helm()?, kubeconfig: sandbox.new_path("no-kubeconfig"), sandbox })
    }

    /// As the cluster's administrator.
    pub fn on(cluster: &Cluster) -> Result<Self> {
        Ok(Self { kubeconfig: cluster.kubeconfig().to_owned(), ..Self::without_cluster()? })
    }

    /// It runs in this sandbox's folder.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// What it prints. Its failure is an error that has its complaint.
    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        let home = self.sandbox.folder();
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", home).env("KUBECONFIG", &self.kubeconfig).current_dir(home);
        self.sandbox.output(command.args(arguments))
    }
}
