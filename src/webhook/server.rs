//! Answers AdmissionReviews over HTTPS. Each connection is a task of its own, so no client can stall another.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::certificate::{Certificate, provider};
use super::review::answer;
use crate::model::Name;

/// An update holds two objects, and the API server takes 3 MiB for one.
pub const MAX_BODY: usize = 8 << 20;
/// Only a few bodies above this size are read at once, which bounds memory and delays no ordinary request.
const LARGE_BODY: u64 = 128 << 10;
const LARGE_BODIES: usize = 4;
const MAX_HEAD: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 768;
/// For a handshake, and for a body. The API server waits no longer.
const PATIENCE: Duration = Duration::from_secs(10);
/// The API server closes an idle connection after 90 s. Closing it first could fail a request that is on its way.
const IDLE: Duration = Duration::from_secs(120);
/// At the stop, a busy connection is closed with its next answer, since a request may be on its way at any other time.
const DRAIN_FOR: Duration = Duration::from_secs(1);
const FINISH_WITHIN: Duration = Duration::from_secs(5);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// The certificate that new connections get. Until there is one, handshakes fail.
#[derive(Debug, Default)]
pub struct Identity(RwLock<Option<Arc<CertifiedKey>>>);

impl Identity {
    pub fn set(&self, certificate: &Certificate) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(certificate.key.clone());
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub struct Server {
    tls: TlsAcceptor,
    scheduler_names: Vec<Name>,
    large_bodies: Semaphore,
    requests: AtomicU64,
}

struct Connection {
    task: JoinHandle<()>,
    /// The number of its last request; 0 if it has made none.
    last_request: Arc<AtomicU64>,
}

type Refusal = (StatusCode, String);

impl Server {
    pub fn new(identity: Arc<Identity>, scheduler_names: Vec<Name>) -> Result<Arc<Self>, rustls::Error> {
        let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let tls = Arc::new(config.with_no_client_auth().with_cert_resolver(identity)).into();
        let (large_bodies, requests) = (Semaphore::new(LARGE_BODIES), AtomicU64::new(1));
        Ok(Arc::new(Server { tls, scheduler_names, large_bodies, requests }))
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener, mut stopping: watch::Receiver<bool>) {
        let mut open: Vec<Connection> = Vec::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = stopping.changed() => break,
            };
            open.retain(|connection| !connection.task.is_finished());
            // Turning newcomers away would let silent clients shut the API server out.
            if open.len() >= MAX_CONNECTIONS
                && let Some(quietest) = (0..open.len()).min_by_key(|&at| open[at].last_request.load(Ordering::Relaxed))
            {
                open.remove(quietest).task.abort();
            }
            match accepted {
                Ok((stream, _)) => {
                    let last_request = Arc::<AtomicU64>::default();
                    let task = tokio::spawn(self.clone().converse(stream, last_request.clone(), stopping.clone()));
                    open.push(Connection { task, last_request });
                }
                Err(error) => {
                    tracing::warn!("the webhook can't accept a connection: {error}");
                    sleep(AFTER_FAILED_ACCEPT).await;
                }
            }
        }
        drop(listener);
        let finish = async {
            for connection in open {
                drop(connection.task.await);
            }
        };
        if timeout(FINISH_WITHIN, finish).await.is_err() {
            tracing::warn!("the webhook stops with a request unfinished");
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, last: Arc<AtomicU64>, mut stopping: watch::Receiver<bool>) {
        drop(stream.set_nodelay(true));
        let stream = match timeout(PATIENCE, self.tls.accept(stream)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!("a TLS handshake with the webhook failed: {error}"),
            Err(_) => return tracing::debug!("a client of the webhook didn't finish its TLS handshake"),
        };
        let is_stopping = stopping.clone();
        let service = service_fn(|request| {
            last.store(self.requests.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
            self.respond(request, *is_stopping.borrow())
        });
        let drained = async {
            drop(stopping.changed().await);
            sleep(DRAIN_FOR).await;
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEAD);
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = drained => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!("a connection to the webhook ended: {error}");
        }
    }

    async fn respond(&self, request: Request<Incoming>, is_last: bool) -> Result<Response<String>, Infallible> {
        let late = || (StatusCode::REQUEST_TIMEOUT, format!("the body must arrive within {} s", PATIENCE.as_secs()));
        let reviewed = timeout(PATIENCE, self.review(request)).await.unwrap_or_else(|_| Err(late()));
        let (status, content_type, body) = match reviewed {
            Ok(review) => (StatusCode::OK, "application/json", review.to_string()),
            Err((status, problem)) => (status, "text/plain; charset=utf-8", problem + "\n"),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if is_last {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    /// Any path will do, since `--webhook-url` may have one.
    async fn review(&self, request: Request<Incoming>) -> Result<Value, Refusal> {
        if request.method() != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()));
        }
        let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {} MiB", MAX_BODY >> 20));
        let _turn = match request.body().size_hint().exact() {
            Some(size) if size > MAX_BODY as u64 => return Err(too_large()),
            Some(..=LARGE_BODY) => None,
            _ => self.large_bodies.acquire().await.ok(),
        };
        let body = match Limited::new(request.into_body(), MAX_BODY).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
            Err(error) => return Err((StatusCode::BAD_REQUEST, format!("the body can't be read: {error}"))),
        };
        answer(&body, &self.scheduler_names).map_err(|problem| (StatusCode::BAD_REQUEST, problem))
    }
}
