//! Tutti as its users run it: a program with flags, files and routes.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, thread};

use anyhow::Result;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::RootCerts;

use crate::api::loopback_agent;
use crate::credentials::TUTTIS_CONTEXT;
use crate::manifests::merge;
use crate::wait::PATIENCE;
use crate::{Port, Process, Sandbox, Scrape, elements, wait_until};

/// A running `tutti run` or `tutti extender`, which is also a [`Process`]. The end of its log is printed if the test panics.
pub struct Tutti {
    process: Process,
    port: Arc<Port>,
    agent: Agent,
}

impl Tutti {
    /// Starts `program run`, with `settings` merged into an empty `SchedulerConfiguration`. With a kubeconfig from a
    /// cluster or a proxy, it runs as the chart's service account.
    pub fn spawn(sandbox: &Sandbox, program: Command, kubeconfig: &Path, settings: &Value) -> Result<Self> {
        Self::spawn_with(sandbox, program, kubeconfig, settings, &[])
    }

    /// The same, with more flags.
    pub fn spawn_with(
        sandbox: &Sandbox,
        mut program: Command,
        kubeconfig: &Path,
        settings: &Value,
        flags: &[&str],
    ) -> Result<Self> {
        program.arg("run").args(flags);
        Self::spawn_on(sandbox, program, kubeconfig, settings, Port::reserve()?.into())
    }

    /// Starts `program`, which has its command and further flags already.
    pub fn spawn_on(
        sandbox: &Sandbox,
        mut program: Command,
        kubeconfig: &Path,
        settings: &Value,
        port: Arc<Port>,
    ) -> Result<Self> {
        let mut config = json!({"apiVersion": "scheduling.tutti.dev/v1alpha1", "kind": "SchedulerConfiguration"});
        merge(&mut config, settings);
        let config = sandbox.write("tutti.json", config.to_string())?;
        program.arg("--config").arg(config).arg("--listen").arg(port.address().to_string());
        Self::spawn_as_given(sandbox, program, kubeconfig, port)
    }

    /// Starts a command that lacks only `--kubeconfig`, and whose `--listen` is `port`.
    pub fn spawn_as_given(
        sandbox: &Sandbox,
        mut program: Command,
        kubeconfig: &Path,
        port: impl Into<Arc<Port>>,
    ) -> Result<Self> {
        program.arg("--kubeconfig").arg(with_tuttis_account(sandbox, kubeconfig)?);
        let process = sandbox.spawn("tutti", &mut program)?;
        Ok(Self { process, port: port.into(), agent: loopback_agent(RootCerts::new_with_certs(&[])) })
    }

    /// The status that it answers a GET with, if it answers.
    pub fn probe(&self, route: &str) -> Option<u16> {
        let request = self.agent.get(format!("http://{}{route}", self.port.address()));
        let reply = request.config().timeout_global(Some(PATIENCE)).build().call().ok()?;
        Some(reply.status().as_u16())
    }

    /// What `/metrics` gives over plain HTTP, if it answers.
    pub fn scrape(&self) -> Option<Scrape> {
        let request = self.agent.get(format!("http://{}/metrics", self.port.address()));
        let mut reply = request.config().timeout_global(Some(PATIENCE)).build().call().ok()?;
        reply.body_mut().read_to_string().ok().map(Scrape)
    }

    pub fn port(&self) -> Arc<Port> {
        self.port.clone()
    }

    /// Calls one of an extender's verbs over plain HTTP, and gives the status and the body.
    #[track_caller]
    pub fn call(&self, verb: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        let request = self.agent.post(format!("http://{}/extender/{verb}", self.port.address()));
        let mut reply = request.config().timeout_global(Some(PATIENCE)).build().send(body.as_ref()).unwrap();
        (reply.status().as_u16(), reply.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap())
    }

    pub fn is_ready(&self) -> bool {
        self.probe("/readyz") == Some(200)
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        wait_until("Tutti is ready", || {
            assert_eq!(self.process.exit_status(), None, "Tutti ended before it was ready");
            self.is_ready()
        });
    }
}

/// A copy in which Tutti's context is the current one. A file without that context is used as it is.
fn with_tuttis_account(sandbox: &Sandbox, kubeconfig: &Path) -> Result<PathBuf> {
    let mut config: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap_or_default()).unwrap_or_default();
    if !elements(&config["contexts"]).iter().any(|context| context["name"] == TUTTIS_CONTEXT) {
        return Ok(kubeconfig.to_owned());
    }
    config["current-context"] = TUTTIS_CONTEXT.into();
    sandbox.write("kubeconfig", config.to_string())
}

impl Deref for Tutti {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Tutti {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Drop for Tutti {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.process.log_tail());
        }
    }
}
