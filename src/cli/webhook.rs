//! The flags of `tutti run` that turn the webhook on.

use super::identity::Identity;
use super::run::address;
use crate::client::Client;
use crate::config::Config;
use crate::model::ShareAmong;
use crate::webhook::{Endpoint, Service, Settings, Url};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("endpoint").requires("webhook_listen"))]
pub struct WebhookOptions {
    /// Where to serve the webhook, which hands queue-labelled workloads and PodGroup members to Tutti [default: off]
    #[arg(long, value_name = "ADDR", value_parser = address, requires = "endpoint")]
    pub webhook_listen: Option<String>,
    /// The https address at which the API server reaches the webhook
    #[arg(long, value_name = "URL", group = "endpoint")]
    webhook_url: Option<Url>,
    /// Or the Service, in Tutti's namespace, by which it does [default port: 443]
    #[arg(long, value_name = "NAME[:PORT]", group = "endpoint")]
    webhook_service: Option<Service>,
}

impl WebhookOptions {
    pub fn settings(&self, identity: &Identity, client: &Client, config: &Config) -> Option<Settings> {
        let url = self.webhook_url.clone();
        let service = self.webhook_service.clone();
        Some(Settings {
            name: identity.name.clone(),
            namespace: identity.namespace(client).to_owned(),
            endpoint: url.map(Endpoint::Url).or(service.map(Endpoint::Service))?,
            scheduler_names: config.scheduler_names.clone(),
            managed_namespaces: config.managed_namespaces.0.clone(),
            kinds: config.kinds(),
            records_users: config.queueing.share_among == ShareAmong::User,
        })
    }
}
