//! Keeps the Secret and the configuration as they should be. Every write names the version that it replaces, so of
//! two replicas one wins, and the other takes what it wrote.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Settings;
use super::certificate::{Certificate, LIFETIME, renewed};
use super::registration::{Registration, trusted_by};
use super::rotation::Rotation;
use super::server::Identity;
use crate::api::json::text;
use crate::client::{Client, RequestError};
use crate::model::{Time, format_time};
use crate::server::Readiness;

const LOOK_EVERY: Duration = Duration::from_secs(2);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const AFTER_A_RACE: Duration = Duration::from_millis(200);

pub struct WebhookReconciler {
    secret: Stored,
    configuration: Stored,
    host: String,
    identity: Arc<Identity>,
    registration: Registration,
    rotation: Option<Rotation>,
}

enum ReconcileError {
    /// Somebody else wrote first.
    Race,
    /// With the pause that the API server asks for.
    Problem(String, Duration),
}

impl WebhookReconciler {
    pub fn new(client: Client, settings: Settings, identity: Arc<Identity>) -> Self {
        let Settings { name, namespace, endpoint, .. } = &settings;
        let stored = |collection: String, version: &str, kind: &str, name: &str| Stored {
            client: client.clone(),
            title: format!("the {kind} {name}"),
            path: format!("{collection}/{name}"),
            collection,
            empty: json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}),
        };
        let group = "admissionregistration.k8s.io/v1";
        let configurations = format!("/apis/{group}/mutatingwebhookconfigurations");
        let mut secret =
            stored(format!("/api/v1/namespaces/{namespace}/secrets"), "v1", "Secret", &format!("{name}-webhook"));
        secret.title += &format!(" in {namespace}");
        WebhookReconciler {
            secret,
            configuration: stored(configurations, group, "MutatingWebhookConfiguration", name),
            host: endpoint.host(namespace),
            identity,
            registration: Registration::new(&settings),
            rotation: None,
        }
    }

    pub async fn run(mut self, ready: Readiness) {
        let mut told = None;
        loop {
            let now = Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let result = self.look(now, &ready).await;
            let pause = match result {
                Ok(()) => LOOK_EVERY,
                Err(ReconcileError::Race) => AFTER_A_RACE,
                Err(ReconcileError::Problem(_, pause)) => pause.max(LOOK_EVERY),
            };
            match result {
                Err(ReconcileError::Problem(problem, _)) if told.as_ref() != Some(&problem) => {
                    tracing::warn!("the webhook {problem}; it keeps trying");
                    told = Some(problem);
                }
                Err(_) => {}
                Ok(()) => told = None,
            }
            sleep(pause).await;
        }
    }

    async fn look(&mut self, now: Time, ready: &Readiness) -> Result<(), ReconcileError> {
        // In this order, the configuration can't have a newer certificate than the Secret, and lose it as an old one.
        let configuration = self.configuration.read().await?;
        let secret = self.secret.read().await?;
        let (certificate, renewal) = match Certificate::read(&secret["data"]) {
            Some(good) if !good.is_due(&self.host, now) => (good, Ok(())),
            old => match (self.renew(now, secret).await, old) {
                (Ok(new), _) => (new, Ok(())),
                (Err(problem @ ReconcileError::Problem(..)), Some(old)) if old.is_valid(&self.host, now) => {
                    (old, Err(problem))
                }
                (Err(error), _) => return Err(error),
            },
        };
        let rotation = self.rotation.get_or_insert_with(|| Rotation::new(certificate.clone()));
        rotation.follow(certificate);
        self.identity.set(rotation.serving());

        let bundle = rotation.bundle(now, &trusted_by(&configuration));
        if let Some(corrected) = self.registration.correct(now, &configuration, &bundle) {
            self.configuration.write(&corrected).await?;
            tracing::info!("the webhook wrote {}", self.configuration.title);
        }
        self.registration.confirm();
        if rotation.registered(now) {
            self.identity.set(rotation.serving());
            tracing::info!("the webhook serves the new certificate");
        }
        if !ready.swap(true, Ordering::Relaxed) {
            tracing::info!("the webhook is registered, and serves as {}", self.host);
        }
        renewal
    }

    async fn renew(&self, now: Time, mut secret: Value) -> Result<Certificate, ReconcileError> {
        let failed = |why: String| {
            ReconcileError::Problem(format!("can't make a certificate for {}: {why}", self.host), Duration::ZERO)
        };
        secret["data"] = renewed(&secret["data"], &self.host, now).map_err(|error| failed(error.to_string()))?;
        // One that this replica would refuse would be made again at every look.
        let certificate = Certificate::read(&secret["data"]).filter(|new| !new.is_due(&self.host, now));
        let certificate = certificate.ok_or_else(|| failed("it doesn't pass for that name".into()))?;
        self.secret.write(&secret).await?;
        let title = &self.secret.title;
        let end = format_time(now + LIFETIME);
        tracing::info!("the webhook put a new certificate into {title}, valid until {end}");
        Ok(certificate)
    }
}

/// One object in the cluster, which may be missing.
struct Stored {
    client: Client,
    title: String,
    collection: String,
    path: String,
    empty: Value,
}

impl Stored {
    async fn read(&self) -> Result<Value, ReconcileError> {
        match self.exchange(Method::GET, &self.path, &Value::Null).await {
            Ok(object) if is_well_formed(&object) => Ok(object),
            Ok(_) => Err(self.cant("get", &RequestError::Lost("the answer is no such object".into()))),
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(self.empty.clone()),
            Err(error) => Err(self.cant("get", &error)),
        }
    }

    async fn write(&self, object: &Value) -> Result<(), ReconcileError> {
        let (verb, method, path) = match text(&object["metadata"]["resourceVersion"]) {
            "" => ("create", Method::POST, &self.collection),
            _ => ("update", Method::PUT, &self.path),
        };
        match self.exchange(method, path, object).await {
            Ok(_) => Ok(()),
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => Err(ReconcileError::Race),
            Err(error) => Err(self.cant(verb, &error)),
        }
    }

    async fn exchange(&self, method: Method, path: &str, body: &Value) -> Result<Value, RequestError> {
        let late = |_| Err(RequestError::Lost(format!("no answer within {} s", ANSWER_WITHIN.as_secs())));
        timeout(ANSWER_WITHIN, self.client.exchange(method, path, body)).await.unwrap_or_else(late)
    }

    fn cant(&self, verb: &str, error: &RequestError) -> ReconcileError {
        ReconcileError::Problem(format!("can't {verb} {}: {error}", self.title), error.pause())
    }
}

/// Writing a field of what is not a map would panic.
fn is_well_formed(object: &Value) -> bool {
    let (metadata, annotations) = (&object["metadata"], &object["metadata"]["annotations"]);
    metadata.is_object() && (annotations.is_null() || annotations.is_object())
}
