//! Lists a selection of one resource as plain JSON, and follows it through breaks, for readers that decide nothing.

use std::fmt;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use kube::api::{ListParams, WatchParams};
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use super::listing::PAGE_SIZE;
use super::stream::error_in_stream;
use super::{FIRST_RETRY, Lines, SILENCE, SLOWEST_RETRY, WATCH_SECONDS};
use crate::api::json::text;
use crate::client::{Client, RequestError};
use crate::model::backoff;

const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// A break that is mended at once is not worth a word.
const FAILURES_TO_WARN: u32 = 4;

/// A resource, and what is kept of each of its objects.
pub trait Reader: Copy + fmt::Display + Send + Sync + 'static {
    type Item: Send;

    fn read(self, object: &Value) -> Self::Item;

    /// Tells the user that the watch keeps failing.
    fn warn(problem: &str);
}

pub enum Update<R: Reader> {
    /// All that there is.
    Listed(R, Vec<R::Item>),
    Applied(Box<R::Item>),
    Deleted(Box<R::Item>),
}

pub struct Follower<R> {
    client: Client,
    source: R,
    requests: kube::core::Request,
    filter: ListParams,
    /// Where the watch goes on. `None` if the API server has forgotten that place.
    version: Option<String>,
}

impl<R: Reader> Follower<R> {
    /// `root` is such as `/api/v1`, and the source writes itself as the resource's plural.
    pub fn new(client: Client, root: &str, namespace: Option<&str>, source: R, filter: ListParams) -> Self {
        let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let requests = kube::core::Request::new(format!("{root}{scope}/{source}"));
        Follower { client, source, requests, filter, version: None }
    }

    pub async fn list(&mut self) -> Result<Update<R>, RequestError> {
        let mut params = self.filter.clone().limit(PAGE_SIZE);
        let mut all = Vec::new();
        loop {
            let path = self.requests.list(&params).map_err(RequestError::lost)?.uri().to_string();
            let fetch = async { self.client.get(&path).await?.into_body().collect().await.map_err(RequestError::lost) };
            let body = timeout(PAGE_TIMEOUT, fetch).await.map_err(RequestError::lost)??.to_bytes();
            let page: Value = serde_json::from_slice(&body).map_err(RequestError::lost)?;
            all.extend(page["items"].as_array().into_iter().flatten().map(|item| self.source.read(item)));
            let rest = text(&page["metadata"]["continue"]);
            if rest.is_empty() {
                self.version = Some(text(&page["metadata"]["resourceVersion"]).to_owned());
                return Ok(Update::Listed(self.source, all));
            }
            params = params.continue_token(rest);
        }
    }

    pub async fn follow(mut self, updates: Sender<Update<R>>) {
        let mut failures = 0;
        while !updates.is_closed() {
            let began = Instant::now();
            let outcome = self.watch(&updates).await;
            let has_lasted = began.elapsed() > 2 * SLOWEST_RETRY;
            failures = if has_lasted { 1 } else { failures + 1 };
            match outcome {
                Err(error) if error.status() == Some(StatusCode::GONE) => self.version = None,
                Err(error) if failures == FAILURES_TO_WARN => {
                    R::warn(&format!("can't watch {} at {}, and keeps trying: {error}", self.source, self.client.url));
                }
                _ => {}
            }
            sleep(backoff(failures, FIRST_RETRY, SLOWEST_RETRY)).await;
        }
    }

    async fn watch(&mut self, updates: &Sender<Update<R>>) -> Result<(), RequestError> {
        if self.version.is_none() {
            drop(updates.send(self.list().await?).await);
        }
        let ListParams { label_selector, field_selector, .. } = self.filter.clone();
        let params = WatchParams { label_selector, field_selector, ..WatchParams::default() }.timeout(WATCH_SECONDS);
        let request = self.requests.watch(&params, self.version.as_deref().unwrap_or_default());
        let path = request.map_err(RequestError::lost)?.uri().to_string();
        let response = timeout(SILENCE, self.client.get(&path)).await.map_err(RequestError::lost)??;
        let mut body = response.into_body();
        let mut lines = Lines::default();
        while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(RequestError::lost)? {
            let Ok(bytes) = frame.map_err(RequestError::lost)?.into_data() else { continue };
            for line in lines.push(&bytes) {
                let event: Value = serde_json::from_slice(line).map_err(RequestError::lost)?;
                let object = &event["object"];
                let observed = || Box::new(self.source.read(object));
                match text(&event["type"]) {
                    "ADDED" | "MODIFIED" => drop(updates.send(Update::Applied(observed())).await),
                    "DELETED" => drop(updates.send(Update::Deleted(observed())).await),
                    "BOOKMARK" => {}
                    _ => return Err(error_in_stream(object)),
                }
                self.version = Some(text(&object["metadata"]["resourceVersion"]).to_owned());
            }
        }
        Ok(())
    }
}
