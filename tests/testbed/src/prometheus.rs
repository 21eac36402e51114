//! The real Prometheus and `promtool`.

use std::fs::File;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use ureq::Agent;
use ureq::tls::RootCerts;

use crate::api::loopback_agent;
use crate::binaries::{obtain_prometheus, obtain_promtool};
use crate::{Port, Process, Sandbox, wait_until};

/// Runs it on `input`, and gives what it prints. Its failure is an error that has its complaint.
pub fn promtool(sandbox: &Sandbox, arguments: &[&str], input: &str) -> Result<String> {
    let input = File::open(sandbox.write("input", input)?)?;
    let output = Command::new(obtain_promtool()?).args(arguments).stdin(input).output()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "promtool {arguments:?} ended with {}: {said}", output.status);
    Ok(said)
}

pub struct Prometheus {
    process: Process,
    port: Port,
    agent: Agent,
}

impl Prometheus {
    /// Returns when it answers queries.
    pub fn start(sandbox: &Sandbox, config: &Value) -> Result<Self> {
        let (mut command, port) = (Command::new(obtain_prometheus()?), Port::reserve()?);
        command.arg("--config.file").arg(sandbox.write("prometheus.yaml", config.to_string())?);
        command.arg("--storage.tsdb.path").arg(sandbox.new_path("prometheus-data"));
        command.arg(format!("--web.listen-address={}", port.address()));
        let agent = loopback_agent(RootCerts::new_with_certs(&[]));
        let mut prometheus = Self { process: sandbox.spawn("prometheus", &mut command)?, port, agent };
        wait_until("Prometheus is ready", || {
            assert_eq!(prometheus.process.exit_status(), None, "{}", prometheus.process.log_tail());
            prometheus.ask("query", &[("query", "1")]).is_ok()
        });
        Ok(prometheus)
    }

    /// The `data` of a route under `/api/v1`. A query that doesn't parse is an error.
    pub fn ask(&self, route: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        let request = self.agent.get(format!("http://{}/api/v1/{route}", self.port.address()));
        let text = request.query_pairs(parameters.iter().copied()).call()?.body_mut().read_to_string()?;
        let mut answer: Value = serde_json::from_str(&text)?;
        ensure!(answer["status"] == "success", "{parameters:?}: {text}");
        Ok(answer["data"].take())
    }
}
