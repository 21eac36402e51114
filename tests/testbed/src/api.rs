//! A small blocking client for the API server, on plain JSON.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsProvider};

use crate::credentials::Credentials;
use crate::wait::PATIENCE;
use crate::{elements, lock, text, wait_for};

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube builds anyway")]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn tls_trusting(roots: RootCerts) -> TlsConfig {
    let builder =
        TlsConfig::builder().provider(TlsProvider::Rustls).unversioned_rustls_crypto_provider(crypto_provider());
    builder.root_certs(roots).build()
}

/// A client that ignores proxy settings and takes every status for an answer.
pub(crate) fn loopback_agent(roots: RootCerts) -> Agent {
    let config = Agent::config_builder().proxy(None).http_status_as_error(false).tls_config(tls_trusting(roots));
    config.timeout_connect(Some(PATIENCE)).build().into()
}

/// The administrator's connection to the API server.
#[derive(Clone)]
pub struct Api {
    pub(crate) agent: Agent,
    pub(crate) server: String,
    pub(crate) authorization: String,
    pub(crate) certificate_der: Arc<[u8]>,
    /// Discovery's entry for each `apiVersion` and `kind` met so far.
    resources: Arc<Mutex<HashMap<(String, String), Value>>>,
}

impl Api {
    pub(crate) fn new(server: String, credentials: &Credentials) -> Self {
        let certificate = Certificate::from_der(&credentials.certificate_der).to_owned();
        Self {
            agent: loopback_agent(RootCerts::new_with_certs(&[certificate])),
            server,
            authorization: format!("Bearer {}", credentials.token),
            certificate_der: credentials.certificate_der.as_slice().into(),
            resources: Arc::default(),
        }
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.send("GET", path, JSON, &Value::Null)
    }

    /// The items of a collection.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(elements(&self.get(path)?["items"]).to_vec())
    }

    pub fn post(&self, path: &str, object: &Value) -> Result<Value> {
        self.send("POST", path, JSON, object)
    }

    /// A write among faults and other writers: it is repeated until the API server has judged it, and gives nothing if
    /// the object is gone or exists already. A `PATCH` is a strategic merge.
    #[track_caller]
    pub fn insist(&self, method: &str, path: &str, body: &Value) -> Option<Value> {
        let content_type = if method == "PATCH" { STRATEGIC_PATCH } else { JSON };
        wait_for(&format!("{method} {path} is answered"), || match self.exchange(method, path, content_type, body) {
            Err(_) | Ok((403 | 429 | 500.., _)) => None,
            Ok((404 | 409, _)) => Some(None),
            Ok((200..300, reply)) => Some(serde_json::from_str(&reply).ok()),
            Ok((status, reply)) => panic!("{method} {path}: {status} {}", reply.trim()),
        })
    }

    /// Any status but 2xx is an error.
    pub(crate) fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let (status, reply) = self.exchange(method, path, content_type, body)?;
        ensure!((200..300).contains(&status), "{method} {path}: {status} {}", reply.trim());
        serde_json::from_str(&reply).with_context(|| format!("{method} {path}: the reply is not JSON"))
    }

    /// The status and body of the reply.
    pub(crate) fn exchange(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<(u16, String)> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = self.request(method, path, JSON).header("content-type", content_type).body(body)?;
        let request = self.agent.configure_request(request).timeout_global(Some(PATIENCE)).build();
        let mut reply = self.agent.run(request).with_context(|| format!("{method} {path}"))?;
        Ok((reply.status().as_u16(), reply.body_mut().with_config().read_to_string()?))
    }

    /// The body of a reply that may go on for ever, in the media type `accept`. Any status but 2xx is an error.
    pub fn stream(&self, path: &str, accept: &str) -> Result<impl BufRead + use<>> {
        let reply = self.agent.run(self.request("GET", path, accept).body(())?)?;
        ensure!(reply.status().is_success(), "GET {path}: {}", reply.status());
        Ok(BufReader::new(reply.into_body().into_reader()))
    }

    fn request(&self, method: &str, path: &str, accept: &str) -> ureq::http::request::Builder {
        let builder = Request::builder().method(method).uri(format!("{}{path}", self.server));
        builder.header("authorization", &self.authorization).header("accept", accept)
    }

    /// Where objects like this one are created. A missing namespace is `default`.
    pub fn collection_of(&self, object: &Value) -> Result<String> {
        let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let root = if version.contains('/') { format!("/apis/{version}") } else { format!("/api/{version}") };
        let resource = self.discover(root.clone(), kind)?;
        let plural = text(&resource["name"]);
        if resource["namespaced"] == true {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
            return Ok(format!("{root}/namespaces/{namespace}/{plural}"));
        }
        Ok(format!("{root}/{plural}"))
    }

    pub fn path_of(&self, object: &Value) -> Result<String> {
        Ok(format!("{}/{}", self.collection_of(object)?, text(&object["metadata"]["name"])))
    }

    fn discover(&self, root: String, kind: &str) -> Result<Value> {
        let key = (root, kind.to_owned());
        if let Some(known) = lock(&self.resources).get(&key) {
            return Ok(known.clone());
        }
        let served = self.get(&key.0).with_context(|| format!("{kind} is not served; is its CRD installed?"))?;
        let resource = elements(&served["resources"])
            .iter()
            .find(|resource| resource["kind"] == kind && !text(&resource["name"]).contains('/'))
            .with_context(|| format!("{} has no kind {kind}", key.0))?;
        lock(&self.resources).insert(key, resource.clone());
        Ok(resource.clone())
    }
}
