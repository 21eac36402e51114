//! `/healthz` and `/readyz`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use tokio::net::TcpListener;

/// Whether a part, such as the caches, is ready.
pub type Readiness = Arc<AtomicBool>;

pub async fn serve(listener: TcpListener, synced: Readiness, webhook: Readiness) {
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readyz));
    if let Err(error) = axum::serve(listener, routes.with_state((synced, webhook))).await {
        tracing::error!("the HTTP server stopped: {error}");
    }
}

async fn readyz(State((synced, webhook)): State<(Readiness, Readiness)>) -> (StatusCode, &'static str) {
    match (synced.load(Ordering::Relaxed), webhook.load(Ordering::Relaxed)) {
        (true, true) => (StatusCode::OK, "ok\n"),
        (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "the watches have not synced\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "the webhook is not registered; the log says why\n"),
    }
}
