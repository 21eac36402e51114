//! What a custom kind's CRD tells: when it is installed, and whether a webhook converts its objects.

use std::time::Duration;

use http::{Method, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{FIRST_RETRY, Observation, SILENCE, SLOWEST_RETRY, WATCH_SECONDS, Watcher};
use crate::client::{Client, RequestError};
use crate::model::backoff;

pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// For a built-in kind, and one whose CRD can't be watched or has no version that Tutti reads.
const SLOWEST_LOOK: Duration = Duration::from_secs(30);

/// The time for which a kind has not been served.
#[derive(Default)]
pub(super) struct Absence {
    /// Lists in a row that found nothing, each soon after the last.
    misses: u32,
    was_forbidden: bool,
}

/// The list of the one CRD that defines a collection such as `/apis/GROUP/VERSION/PLURAL`.
fn definition_of(collection: &str) -> String {
    let group = collection.split('/').nth(2).unwrap_or_default();
    let plural = collection.rsplit('/').next().unwrap_or_default();
    format!("{DEFINITIONS}?fieldSelector=metadata.name%3D{plural}.{group}")
}

/// Whether the collection's versions may differ in their fields. For a caller who can't read CRDs, they may.
pub(super) async fn may_be_converted(client: &Client, collection: &str) -> bool {
    match timeout(SILENCE, client.exchange(Method::GET, &definition_of(collection), &Value::Null)).await {
        Ok(Ok(list)) => list["items"][0]["spec"]["conversion"]["strategy"] == "Webhook",
        _ => true,
    }
}

impl<T: Observation> Watcher<T> {
    /// Completes when the kind is worth another list. It is served a moment after its CRD appears.
    pub(super) async fn wait_until_served(&self, absence: &mut Absence) {
        if !self.kind.is_custom() {
            return sleep(SLOWEST_LOOK).await;
        }
        let began = Instant::now();
        let error = self.defined().await.err();
        absence.misses = if began.elapsed() > SLOWEST_RETRY { 1 } else { absence.misses.saturating_add(1) };
        if let Some(error) = error.as_ref().filter(|error| error.status() == Some(StatusCode::FORBIDDEN))
            && !std::mem::replace(&mut absence.was_forbidden, true)
        {
            tracing::warn!("can't watch for the CRD of {}, so it may be found late: {error}", self.path);
        }
        let pause = error.map_or(Duration::ZERO, |error| error.pause());
        sleep(backoff(absence.misses, FIRST_RETRY, SLOWEST_LOOK).max(pause)).await;
    }

    /// Completes once the kind has a CRD. A watch from version 0 begins with what exists, and unlike one without a
    /// version needs no recent etcd for that.
    async fn defined(&self) -> Result<(), RequestError> {
        let path = format!("{}&watch=true&resourceVersion=0&timeoutSeconds={WATCH_SECONDS}", definition_of(&self.path));
        loop {
            let began = Instant::now();
            let mut body = timeout(SILENCE, self.client.get(&path)).await.map_err(RequestError::lost)??.into_body();
            self.client.metrics.watch_is_current(self.kind);
            if let Some(event) = timeout(SILENCE, body.frame()).await.map_err(RequestError::lost)? {
                return event.map(drop).map_err(RequestError::lost);
            }
            if began.elapsed() < FIRST_RETRY {
                return Err(RequestError::Lost("it ended at once".into()));
            }
        }
    }
}
