//! `tutti check`: what stands between a cluster and Tutti.
//!
//! - `rehearsal` shows a stopped scheduler every workload as if it were new and Tutti's, and notes what it refuses.
//! - `differences` knows the fields that Tutti honours in its own way.
//! - `unknown_kinds` finds the objects in queues that Tutti can't read.
//! - `rights` asks the API server what Tutti may do.
//! - `kueue` and `volcano` find an installation that would compete.
//! - `conversion` finds the CRDs that would stop working with Kueue.

mod conversion;
mod differences;
mod finding;
mod kueue;
mod manifest;
mod rehearsal;
mod report;
mod rights;
#[cfg(test)]
mod tests;
mod unknown_kinds;
mod volcano;

use std::path::PathBuf;
use std::time::Duration;

use http::Method;
use serde_json::Value;
use tokio::time::timeout;

use self::finding::{Finding, Severity};
use self::rehearsal::{ManagedScope, Rehearsal};
use self::report::Report;
use self::unknown_kinds::unknown_kind;
use super::format::Format;
use super::identity::{Identity, dns_label};
use crate::api::Kind;
use crate::client::{Client, RequestError};
use crate::command::{Failure, block_on, look, print_with};
use crate::config::Config;
use crate::model::count_of;
use crate::watch::{DEFINITIONS, each_manifest, is_withheld};

const ANSWER_WITHIN: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// The cluster to read [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The SchedulerConfiguration that Tutti would run with. Only its managedNamespaces are judged.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    identity: Identity,
    /// Check the rights of this service account in Tutti's namespace [default: those of the kubeconfig]
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    service_account: Option<String>,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let config = Config::load(options.config.as_deref())?;
    let report = block_on(async {
        let client = Client::new(options.kubeconfig.as_deref()).await?;
        look::reach(&client).await?;
        let (mut findings, territory) = rehearse(&client, &config).await;
        findings.extend(find_rivals(&client, &config, &territory).await);
        if territory.managed().next().is_none() && !territory.namespaces.is_empty() {
            let problem = "No namespace matches managedNamespaces, so no workload was judged.";
            findings.push(Finding::new(
                Severity::Warning,
                "Unread",
                problem,
                "Run it without --config to judge all namespaces.",
            ));
        }
        let home = options.identity.lease(&client);
        let account = rights::Account { home, service_account: options.service_account.clone() };
        findings.extend(rights::check(&client, &config, &account).await);
        Ok(Report::new(findings, territory.managed().count(), account.to_string()))
    })?;
    print_with(|out| match options.output {
        Format::Table => report.write_text(out),
        Format::Json => report.write_json(out),
    })?;
    match report.count(Severity::Error) {
        0 => Ok(()),
        errors => Err(Failure::Other(format!("found {}", count_of(errors, "error", "errors")))),
    }
}

async fn rehearse(client: &Client, config: &Config) -> (Vec<Finding>, ManagedScope) {
    let mut rehearsal = Rehearsal::new(config.clone(), look::now());
    let (mut unread, mut withheld) = (Vec::new(), Vec::new());
    for kind in Rehearsal::order().filter(|kind| config.reads(*kind)) {
        let listed =
            each_manifest(client, kind.collection_paths().collect(), |manifest| rehearsal.take(kind, manifest)).await;
        match listed {
            Err(error) if is_withheld(kind, &error) => withheld.push((kind, error)),
            listed => unread.extend(listed.err().map(|error| (kind, error))),
        }
    }
    let (mut findings, territory) = rehearsal.finish(unread.is_empty());
    for (kind, error) in withheld {
        findings.push(Finding::unread(Severity::Warning, kind.resource().1, "they were not judged", &error));
    }
    if let Some((_, error)) = unread.first() {
        let plurals: Vec<_> = unread.iter().map(|(kind, _): &(Kind, _)| kind.resource().1).collect();
        findings.push(Finding::unread(Severity::Error, &plurals.join(", "), "no workload or queue was judged", error));
    }
    (findings, territory)
}

async fn find_rivals(client: &Client, config: &Config, territory: &ManagedScope) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut list = async |paths: &[&str], keep: fn(&Value) -> bool| {
        let mut kept = Vec::new();
        let paths = paths.iter().map(|&path| path.to_owned()).collect::<Vec<_>>();
        let plural = paths.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default().to_owned();
        if let Err(error) = each_manifest(client, paths, |manifest| kept.extend(Some(manifest).filter(keep))).await {
            findings.push(Finding::unread(Severity::Warning, &plural, "a Kueue or Volcano may go unseen", &error));
        }
        kept
    };
    let is_rival = |deployment: &Value| kueue::is_manager(deployment) || volcano::is_scheduler(deployment);
    let deployments = list(&["/apis/apps/v1/deployments"], is_rival).await;
    let hooks = list(&["/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"], |_| true).await;
    let workloads = list(&kueue::WORKLOADS, kueue::is_unfinished).await;
    let is_telling = |definition: &Value| conversion::needs_kueue(definition) || unknown_kind(definition).is_some();
    let definitions = list(&[DEFINITIONS], is_telling).await;
    findings
        .extend(definitions.iter().filter(|definition| conversion::needs_kueue(definition)).map(conversion::finding));
    let custom = definitions.iter().filter_map(unknown_kind).collect();
    findings.extend(unknown_kinds::findings(client, config, territory, custom).await);
    let mut managers = Vec::new();
    for deployment in deployments.iter().filter(|deployment| kueue::is_manager(deployment)) {
        let mut settings = None;
        for path in kueue::config_map_paths(deployment) {
            settings =
                settings.or(ask(client, Method::GET, &path, &Value::Null).await.ok().and_then(kueue::settings_in));
        }
        managers.push(kueue::Manager { deployment, settings });
    }
    findings.extend(kueue::findings(config, territory, &managers, &hooks, &workloads));
    let schedulers = deployments.iter().filter(|deployment| volcano::is_scheduler(deployment));
    findings.extend(schedulers.flat_map(|deployment| volcano::findings(config, deployment)));
    findings
}

async fn ask(client: &Client, method: Method, path: &str, body: &Value) -> Result<Value, RequestError> {
    timeout(ANSWER_WITHIN, client.exchange(method, path, body)).await.map_err(RequestError::lost)?
}
