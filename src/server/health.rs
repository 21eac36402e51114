//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Method, Request, StatusCode};
use hyper::body::{Bytes, Incoming};
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::sync::Mutex;
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::body::{reply, text_reply};
use super::{Handler, Peer, Reply};
use crate::metrics::Metrics;

/// No step comes near it, not even the first on the largest cluster.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// A page of metrics is served again for so many times as long as it took to write, which bounds what scrapes can cost.
const PAGE_LASTS: u32 = 20;
const LONGEST_PAGE: Duration = Duration::from_secs(2);

/// Whether a part, such as the caches, is ready.
pub type Readiness = Arc<AtomicBool>;

pub struct Health {
    synced: Readiness,
    webhook: Readiness,
    metrics: Metrics,
    pub(super) stuck_after: Duration,
    /// With the time until which it may be served.
    page: Mutex<(Bytes, Instant)>,
}

impl Handler for Health {
    const MAX_CONNECTIONS: usize = 128;

    async fn respond(&self, request: Request<Incoming>, _: &Peer) -> Reply {
        let lacks = |part: &Readiness| !part.load(Ordering::Relaxed);
        let (status, text) = match request.uri().path() {
            path if !["/healthz", "/readyz", "/metrics"].contains(&path) => {
                (StatusCode::NOT_FOUND, "there is no such route")
            }
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => (StatusCode::METHOD_NOT_ALLOWED, "use GET"),
            "/metrics" => return reply(StatusCode::OK, CONTENT_TYPE, self.page().await),
            "/healthz" if self.metrics.heartbeat().age() > self.stuck_after => {
                (StatusCode::SERVICE_UNAVAILABLE, "the scheduling loop is stuck")
            }
            "/readyz" if lacks(&self.synced) => (StatusCode::SERVICE_UNAVAILABLE, "the watches have not synced"),
            "/readyz" if lacks(&self.webhook) => {
                (StatusCode::SERVICE_UNAVAILABLE, "the webhook is not registered; the log says why")
            }
            _ => (StatusCode::OK, "ok"),
        };
        text_reply(status, text)
    }
}

impl Health {
    pub fn new(synced: Readiness, webhook: Readiness, metrics: Metrics) -> Self {
        Health { synced, webhook, metrics, stuck_after: STUCK_AFTER, page: Mutex::new((Bytes::new(), Instant::now())) }
    }

    async fn page(&self) -> Bytes {
        let (page, good_until) = &mut *self.page.lock().await;
        let began = Instant::now();
        if began >= *good_until {
            self.metrics.set_ready([&self.synced, &self.webhook].iter().all(|part| part.load(Ordering::Relaxed)));
            *page = block_in_place(|| self.metrics.page()).into();
            *good_until = Instant::now() + (began.elapsed() * PAGE_LASTS).min(LONGEST_PAGE);
        }
        page.clone()
    }
}
