//! The flags that say which installation of Tutti is meant.

use crate::api::ObjectKey;
use crate::client::Client;
use crate::model::is_dns_label;

#[derive(clap::Args)]
pub struct Identity {
    /// The name of Tutti's Lease and webhook configuration. Its Secret is NAME-webhook.
    #[arg(long, default_value = "tutti", value_parser = dns_label)]
    pub name: String,
    /// Tutti's own namespace, with its Lease and Secret [default: the pod's namespace, or else kube-system]
    #[arg(long, value_name = "NS", value_parser = dns_label)]
    namespace: Option<String>,
}

impl Identity {
    pub fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        self.namespace.as_deref().or(client.pod_namespace.as_deref()).unwrap_or("kube-system")
    }

    pub fn lease(&self, client: &Client) -> ObjectKey {
        ObjectKey { namespace: self.namespace(client).into(), name: self.name.as_str().into() }
    }
}

pub fn dns_label(text: &str) -> Result<String, String> {
    if is_dns_label(text) {
        Ok(text.to_owned())
    } else {
        Err("expected at most 63 lower-case letters, digits and inner hyphens".into())
    }
}
