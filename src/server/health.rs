//! `/healthz` and `/readyz`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;

use super::body::text_reply;
use super::{Handler, Peer, Reply};

/// Whether a part, such as the caches, is ready.
pub type Readiness = Arc<AtomicBool>;

pub struct Health {
    pub synced: Readiness,
    pub webhook: Readiness,
}

impl Handler for Health {
    const MAX_CONNECTIONS: usize = 128;

    async fn respond(&self, request: Request<Incoming>, _: &Peer) -> Reply {
        let lacks = |part: &Readiness| !part.load(Ordering::Relaxed);
        let (status, text) = match request.uri().path() {
            path if path != "/healthz" && path != "/readyz" => (StatusCode::NOT_FOUND, "there is no such route"),
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => (StatusCode::METHOD_NOT_ALLOWED, "use GET"),
            "/readyz" if lacks(&self.synced) => (StatusCode::SERVICE_UNAVAILABLE, "the watches have not synced"),
            "/readyz" if lacks(&self.webhook) => {
                (StatusCode::SERVICE_UNAVAILABLE, "the webhook is not registered; the log says why")
            }
            _ => (StatusCode::OK, "ok"),
        };
        text_reply(status, text)
    }
}
