//! The connection to the API server, and what its answers mean.

mod connection;

use std::error::Error;
use std::path::Path;
use std::task::Poll;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use self::connection::Connection;
use crate::api::protobuf;
use crate::fence::Fence;
use crate::files::InputError;
use crate::metrics::Metrics;
use crate::model::printable;
use crate::redact::{causes, root_cause, with_causes, without_object, without_user};
use crate::request::{Verb, Write};
use crate::scheduler::Outcome;

/// A write that takes longer has an unknown outcome, and is tried again.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);
const MAX_ERROR_CHARS: usize = 400;
const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

#[derive(Clone)]
pub struct Client {
    connection: Connection,
    default_namespace: String,
    pub url: String,
    /// The namespace of the pod that it runs in, if it acts as that pod's service account.
    pub pod_namespace: Option<String>,
    pub metrics: Metrics,
    fence: Option<Fence>,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    NotSent(String),
    #[error("{0}")]
    Lost(String),
    #[error("{message} (HTTP {})", .status.as_u16())]
    Answered { status: StatusCode, message: String, retry_after: Option<Duration> },
}

impl RequestError {
    pub fn status(&self) -> Option<StatusCode> {
        if let RequestError::Answered { status, .. } = self { Some(*status) } else { None }
    }

    /// How long the API server asks to be left alone; zero if it doesn't.
    pub fn pause(&self) -> Duration {
        match self {
            RequestError::Answered { status, retry_after, .. }
                if *status == StatusCode::TOO_MANY_REQUESTS || retry_after.is_some() =>
            {
                retry_after.unwrap_or(DEFAULT_PAUSE).clamp(DEFAULT_PAUSE, LONGEST_PAUSE)
            }
            _ => Duration::ZERO,
        }
    }

    pub fn lost(error: impl Error + 'static) -> Self {
        RequestError::Lost(with_causes(&error))
    }
}

impl Client {
    /// Without a file, it looks at `KUBECONFIG`, `~/.kube/config` and the pod's service account, in that order.
    pub async fn new(kubeconfig: Option<&Path>) -> Result<Client, InputError> {
        Client::in_context(kubeconfig, None, None).await
    }

    /// The same, with another context of the kubeconfig than its current one, or as another user with these groups.
    pub async fn in_context(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        acting_as: Option<(&str, &[String])>,
    ) -> Result<Client, InputError> {
        let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
        let refuse = |error: &(dyn Error + 'static)| match kubeconfig {
            Some(path) => InputError::new(path, format!("is not a usable kubeconfig: {}", with_causes(error))),
            None => {
                let problem = format!("none is usable; give one with --kubeconfig. {}", with_causes(error));
                InputError::new(Path::new("kubeconfig"), problem)
            }
        };
        let mut config = match kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path).map_err(|error| refuse(&error))?;
                kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|error| refuse(&error))?
            }
            None if context.is_some() => {
                kube::Config::from_kubeconfig(&options).await.map_err(|error| refuse(&error))?
            }
            None => kube::Config::infer().await.map_err(|error| refuse(&error))?,
        };
        if let Some((user, groups)) = acting_as {
            config.auth_info.impersonate = Some(user.to_owned());
            config.auth_info.impersonate_groups = Some(groups.to_vec());
            config.auth_info.impersonate_uid = None;
            config.auth_info.impersonate_user_extra = None;
        }
        // The crate's own retries would hide a 429 from the scheduler, and could turn a bind's 504 into a 409.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config
            .headers
            .push((header::USER_AGENT, header::HeaderValue::from_static(concat!("tutti/", env!("CARGO_PKG_VERSION")))));
        let url = without_user(&config.cluster_url);
        let in_pod = kubeconfig.is_none() && config.auth_info.token_file.as_deref() == Some(POD_TOKEN);
        let pod_namespace = in_pod.then(|| config.default_namespace.trim().to_owned());
        let default_namespace = config.default_namespace.clone();
        let connection = Connection::new(config).map_err(|error| refuse(&error))?;
        Ok(Client { connection, default_namespace, url, pod_namespace, metrics: Metrics::default(), fence: None })
    }

    /// The same connection, but it writes only while the fence is open.
    pub(crate) fn fenced(&self, fence: Fence) -> Client {
        Client { fence: Some(fence), ..self.clone() }
    }

    /// Sends JSON, unless `body` is null, and gives the answer. It sets no time limit, and logs nothing.
    pub async fn exchange(&self, method: Method, path: &str, body: &Value) -> Result<Value, RequestError> {
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, "application/json");
        let body = if body.is_null() { Body::empty() } else { body.to_string().into_bytes().into() };
        let answer = self.send(request.body(body)).await?.into_body().collect().await.map_err(RequestError::lost)?;
        serde_json::from_slice(&answer.to_bytes()).map_err(RequestError::lost)
    }

    pub async fn get(&self, path: &str) -> Result<Response<Body>, RequestError> {
        self.send(Request::get(path).body(Body::empty())).await
    }

    /// The same for pods, whose answer is in protobuf unless the server has only JSON.
    pub async fn get_as_protobuf(&self, path: &str) -> Result<Response<Body>, RequestError> {
        let types = format!("{}, application/json", protobuf::MEDIA_TYPE);
        self.send(Request::get(path).header(header::ACCEPT, types).body(Body::empty())).await
    }

    /// That of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// Reads the object that a write is to be based on.
    pub async fn read(&self, path: &str) -> Result<Value, Outcome> {
        answer(path, self.exchange(Method::GET, path, &Value::Null)).await
    }

    pub async fn write(&self, write: &Write) -> Outcome {
        let (method, content_type) = match write.verb {
            Verb::Get => (Method::GET, "application/json"),
            Verb::Create => (Method::POST, "application/json"),
            Verb::Delete => (Method::DELETE, "application/json"),
            Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Verb::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
        };
        let request = Request::builder().method(method).uri(&write.path).header(header::CONTENT_TYPE, content_type);
        let exchange = async {
            let body = if write.verb == Verb::Get { Body::empty() } else { write.body.to_string().into_bytes().into() };
            let response = self.send(request.body(body)).await?;
            // The status has said all. Reading the body only lets the connection be used again.
            drop(response.into_body().collect().await);
            Ok(())
        };
        answer(&write.path, exchange).await.err().unwrap_or(Outcome::Done)
    }

    async fn send(&self, request: Result<Request<Body>, http::Error>) -> Result<Response<Body>, RequestError> {
        let request = request.map_err(|error| RequestError::Lost(error.to_string()))?;
        let fence = self.fence.as_ref().filter(|_| request.method() != Method::GET);
        let method = request.method().clone();
        let kube = self.connection.client().await?;
        let mut sending = std::pin::pin!(kube.send(request));
        // Getting a token or a connection takes time, so the fence is looked at before each step up to the sending.
        let fenced = std::future::poll_fn(|context| {
            if fence.is_none_or(Fence::is_open) {
                sending.as_mut().poll(context).map(Ok)
            } else {
                Poll::Ready(Err(RequestError::Lost("this replica is no longer the leader".into())))
            }
        });
        let response = fenced.await?;
        self.metrics.count_request(&method, response.as_ref().ok().map(Response::status));
        let response = response.map_err(|error| {
            let is_connect = |cause: &(dyn Error + 'static)| {
                cause.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|error| error.is_connect())
            };
            if causes(&error).any(is_connect) {
                RequestError::NotSent(root_cause(&error))
            } else {
                RequestError::lost(error)
            }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED {
            self.connection.note_refusal().await;
        }
        let retry_after =
            response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = json_of(response).await.unwrap_or_default();
        let message = match serde_json::from_slice::<Value>(&body).unwrap_or_default()["message"].as_str() {
            Some(message) => message.to_owned(),
            None => String::from_utf8_lossy(&body).trim().to_owned(),
        };
        let message = if status == StatusCode::UNPROCESSABLE_ENTITY { without_object(&message) } else { message };
        let message = printable(&message).chars().take(MAX_ERROR_CHARS).collect();
        Err(RequestError::Answered { status, message, retry_after: retry_after.map(Duration::from_secs) })
    }
}

pub fn is_protobuf(response: &Response<Body>) -> bool {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    media_type.is_some_and(|media_type| media_type.as_bytes().starts_with(protobuf::MEDIA_TYPE.as_bytes()))
}

/// The whole body.
pub async fn json_of(response: Response<Body>) -> Result<Vec<u8>, RequestError> {
    let is_protobuf = is_protobuf(&response);
    let body = response.into_body().collect().await.map_err(RequestError::lost)?.to_bytes();
    if !is_protobuf {
        return Ok(body.into());
    }
    let mut json = Vec::new();
    protobuf::write_object(&mut json, &body).map_err(RequestError::lost)?;
    Ok(json)
}

async fn answer<T>(path: &str, exchange: impl Future<Output = Result<T, RequestError>>) -> Result<T, Outcome> {
    let no_answer = || RequestError::Lost(format!("no answer within {} s", WRITE_TIMEOUT.as_secs()));
    tokio::time::timeout(WRITE_TIMEOUT, exchange).await.unwrap_or_else(|_| Err(no_answer())).map_err(|error| {
        let outcome = outcome_of(&error);
        match outcome {
            Outcome::Refused(_) | Outcome::Unknown(_) => tracing::warn!("the request for {path} failed: {error}"),
            _ => tracing::debug!("the request for {path} failed: {error}"),
        }
        outcome
    })
}

fn outcome_of(error: &RequestError) -> Outcome {
    match error {
        RequestError::NotSent(_) => Outcome::Unavailable(DEFAULT_PAUSE),
        RequestError::Lost(_) => Outcome::Unknown(error.to_string()),
        RequestError::Answered { status, .. } => match status.as_u16() {
            404 | 409 | 410 => Outcome::Stale,
            // A token that has just expired is no reason to roll gangs back.
            401 | 429 => Outcome::Unavailable(error.pause().max(DEFAULT_PAUSE)),
            408 | 500.. => Outcome::Unknown(error.to_string()),
            _ => Outcome::Refused(error.to_string()),
        },
    }
}
