//! How the API server reaches the webhook.

use std::str::FromStr;

use http::Uri;
use rustls::pki_types::ServerName;
use serde_json::{Value, json};

use crate::model::is_dns_label;

#[derive(Clone, Debug)]
pub enum Endpoint {
    Url(Url),
    Service(Service),
}

#[derive(Clone, Debug)]
pub struct Url {
    text: String,
    host: String,
}

/// A Service in Tutti's namespace.
#[derive(Clone, Debug)]
pub struct Service {
    name: String,
    port: u16,
}

impl Endpoint {
    /// The name that the API server looks for in the certificate.
    pub(super) fn host(&self, namespace: &str) -> String {
        match self {
            Endpoint::Url(url) => url.host.clone(),
            Endpoint::Service(service) => format!("{}.{namespace}.svc", service.name),
        }
    }

    pub(super) fn client_config(&self, namespace: &str) -> Value {
        match self {
            Endpoint::Url(url) => json!({"url": url.text}),
            Endpoint::Service(Service { name, port }) => {
                json!({"service": {"namespace": namespace, "name": name, "port": port}})
            }
        }
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Url, Self::Err> {
        const EXPECTED: &str = "expected https://HOST[:PORT][/PATH], such as https://tutti.example.com:9443";
        let uri = text.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("https")).ok_or(EXPECTED)?;
        let authority = uri.authority().ok_or(EXPECTED)?;
        if authority.as_str().contains('@') || text.contains(['?', '#']) {
            return Err("Kubernetes allows no user, query or fragment in a webhook's URL");
        }
        let has_port = authority.as_str() != authority.host();
        let host = authority.host().trim_matches(['[', ']']);
        if ServerName::try_from(host).is_err() || has_port && authority.port_u16().unwrap_or(0) == 0 {
            return Err(EXPECTED);
        }
        Ok(Url { text: text.to_owned(), host: host.trim_end_matches('.').to_owned() })
    }
}

impl FromStr for Service {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Service, Self::Err> {
        let (name, port) = text.split_once(':').unwrap_or((text, "443"));
        match port.parse() {
            Ok(port @ 1..) if is_dns_label(name) => Ok(Service { name: name.to_owned(), port }),
            _ => Err("expected the name of a Service and perhaps its port, such as tutti-webhook:443"),
        }
    }
}
