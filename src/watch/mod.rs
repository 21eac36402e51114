//! Lists and watches one kind, and says when the view of it can't be trusted.
//!
//! `kube`'s watcher is not used, because it doesn't tell when a broken watch has caught up, fails a whole list for one
//! object that it can't decode, and loops when a watch is refused with 410.

mod catch_up;
mod feed;
mod stream;

pub use feed::{BACKLOG, Feed};
pub use stream::Lines;

use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use self::catch_up::has_reached;
use self::stream::Event;
use crate::api::{Kind, Object, Undecodable, decode};
use crate::client::{Client, RequestError};
use crate::model::{Name, printable};
use crate::scheduler::{Input, backoff};

const PAGE_SIZE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(75);
/// The server ends each watch after this long, so a connection that stays silent for much longer is dead.
const WATCH_SECONDS: u32 = 60;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
const LOOK_FOR_CRD_EVERY: Duration = Duration::from_secs(2);
/// A missing right is not granted in a moment, and each try can be a whole list.
const RETRY_FORBIDDEN: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);

pub struct Watcher {
    client: Client,
    kind: Kind,
    /// For the version of the kind that the cluster was last seen to serve.
    requests: kube::core::Request,
    inputs: mpsc::Sender<Vec<Input>>,
    /// A standby's, until it has been answered. See [`Feed::start`].
    roll_call: Option<watch::Receiver<bool>>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: Name,
    r#continue: String,
}

impl Watcher {
    pub fn new(client: Client, kind: Kind, inputs: mpsc::Sender<Vec<Input>>) -> Self {
        Watcher { client, kind, requests: kube::core::Request::new(""), inputs, roll_call: None }
    }

    /// Any break is followed by a new list. A resumed watch would be cheaper, but never says when it has caught up.
    pub async fn run(mut self) {
        let (mut failures, mut absent) = (0, false);
        while !self.inputs.is_closed() {
            let was_called = self.is_called();
            let (path, listed) = self.list_any_version().await;
            let error = match listed {
                Ok(version) => {
                    self.roll_call.take_if(|_| was_called);
                    if std::mem::take(&mut absent) {
                        tracing::info!("{path} is served now, and is being watched");
                    }
                    let began = Instant::now();
                    let error = self.follow(version).await;
                    self.send(vec![Input::Relisting(self.kind)]).await;
                    tracing::warn!("the watch of {path} broke, so it is listed again: {error}");
                    if began.elapsed() > SLOWEST_RETRY {
                        failures = 0;
                    }
                    error
                }
                Err(error) if self.is_absent(&error) => {
                    if !std::mem::replace(&mut absent, true) {
                        tracing::info!(
                            "{path} is not served; it is watched once its CRD is installed (see `tutti crds`)"
                        );
                        self.send(vec![Input::Relisting(self.kind), Input::Listed(self.kind)]).await;
                    }
                    self.roll_call.take_if(|_| was_called);
                    drop(timeout(LOOK_FOR_CRD_EVERY, self.called()).await);
                    continue;
                }
                Err(error) => {
                    tracing::warn!("can't list {path} at {}: {error}", self.client.url);
                    error
                }
            };
            failures += 1;
            // An API server that is starting refuses for a moment, until it has read its roles.
            let slowest = if error.status() == Some(StatusCode::FORBIDDEN) { RETRY_FORBIDDEN } else { SLOWEST_RETRY };
            sleep(backoff(failures, FIRST_RETRY, slowest)).await;
        }
    }

    /// Lists without watching. A custom kind that is not served has no objects. An error comes with its path.
    pub async fn list_once(mut self) -> Result<(), (String, RequestError)> {
        match self.list_any_version().await {
            (_, Ok(_)) => {}
            (_, Err(error)) if self.is_absent(&error) => self.send(vec![Input::Listed(self.kind)]).await,
            (path, Err(error)) => return Err((path, error)),
        }
        Ok(())
    }

    fn is_absent(&self, error: &RequestError) -> bool {
        self.kind.is_custom() && error.status() == Some(StatusCode::NOT_FOUND)
    }

    /// Gives the path that answered, or the first if none is served.
    async fn list_any_version(&mut self) -> (String, Result<Name, RequestError>) {
        let mut not_served = None;
        for path in self.kind.collection_paths() {
            self.requests = kube::core::Request::new(path.clone());
            let mut listed = self.list().await;
            // Rights are checked before it is known whether a kind exists, but anyone may ask what does.
            if self.kind.is_custom()
                && listed.as_ref().is_err_and(|error| error.status() == Some(StatusCode::FORBIDDEN))
                && let Some((group, plural)) = path.rsplit_once('/')
                && let Ok(false) = timeout(PAGE_TIMEOUT, self.is_served(group, plural)).await
            {
                listed = Err(RequestError::Answered {
                    status: StatusCode::NOT_FOUND,
                    message: String::new(),
                    retry_after: None,
                });
            }
            match listed {
                Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
                    not_served.get_or_insert((path, Err(error)));
                }
                // Without Kueue's webhook, its objects can be read only in the version in which they are stored.
                Err(error) if error.to_string().contains("conversion webhook") => not_served = Some((path, Err(error))),
                listed => return (path, listed),
            }
        }
        not_served.unwrap_or_else(|| (String::new(), Err(RequestError::Lost("the kind has no version".into()))))
    }

    /// When in doubt, it is.
    async fn is_served(&self, group: &str, plural: &str) -> bool {
        let body = match self.client.get(group).await {
            Ok(response) => response.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default(),
            Err(error) => return error.status() != Some(StatusCode::NOT_FOUND),
        };
        let list: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        list["resources"].as_array().is_none_or(|resources| resources.iter().any(|resource| resource["name"] == plural))
    }

    /// Gives the version at which the watch is to begin.
    async fn list(&self) -> Result<Name, RequestError> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        let mut inputs = vec![Input::Relisting(self.kind)];
        loop {
            let request = self.requests.list(&params).map_err(RequestError::lost)?;
            let fetch = async {
                let response = self.client.get(&request.uri().to_string()).await?;
                response.into_body().collect().await.map_err(RequestError::lost)
            };
            let body = timeout(PAGE_TIMEOUT, fetch).await.map_err(RequestError::lost)??.to_bytes();
            let page: Page<'_> = serde_json::from_slice(&body).map_err(RequestError::lost)?;
            inputs.extend(page.items.iter().flatten().map(|item| self.read(item).0));
            if page.metadata.r#continue.is_empty() {
                inputs.push(Input::Listed(self.kind));
                self.send(inputs).await;
                return Ok(page.metadata.resource_version);
            }
            params = params.continue_token(&page.metadata.r#continue);
            self.send(std::mem::take(&mut inputs)).await;
        }
    }

    async fn follow(&mut self, mut version: Name) -> RequestError {
        loop {
            let began = Instant::now();
            let watched = tokio::select! {
                watched = self.watch(&mut version, WATCH_SECONDS, None) => watched,
                () = self.called() => match self.catch_up(&mut version).await {
                    Ok(()) => continue,
                    failure => failure,
                },
            };
            match watched {
                Err(error) => return error,
                // Beginning again at once would spin, and waiting would leave the view stale without saying so.
                Ok(()) if began.elapsed() < FIRST_RETRY => return RequestError::Lost("it ended at once".into()),
                Ok(()) => {}
            }
        }
    }

    /// Follows one watch to its orderly end, or to the version `goal`. It may be cancelled: `version` is that of the
    /// last event that was passed on.
    async fn watch(&self, version: &mut Name, seconds: u32, goal: Option<u64>) -> Result<(), RequestError> {
        let params = WatchParams::default().timeout(seconds);
        let request = self.requests.watch(&params, version).map_err(RequestError::lost)?;
        let response =
            timeout(SILENCE, self.client.get(&request.uri().to_string())).await.map_err(RequestError::lost)??;
        let (mut body, mut lines) = (response.into_body(), Lines::default());
        while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(RequestError::lost)? {
            let Ok(bytes) = frame.map_err(RequestError::lost)?.into_data() else { continue };
            let (mut inputs, mut newest) = (Vec::new(), version.clone());
            for line in lines.push(&bytes) {
                let (input, seen) = match Event::parse(line)? {
                    Event::Bookmark(seen) => (None, seen),
                    Event::Applied(object) => {
                        let (input, seen) = self.read(object);
                        (Some(input), seen)
                    }
                    Event::Deleted(object) => {
                        let meta = decode(self.kind, object.get()).map_or_else(|bad| bad.meta, |object| object.meta);
                        (Some(Input::Deleted(self.kind, meta.clone())), meta.version)
                    }
                };
                inputs.extend(input);
                if !seen.is_empty() {
                    newest = seen;
                }
            }
            self.send(inputs).await;
            *version = newest;
            if has_reached(version, goal) {
                break;
            }
        }
        Ok(())
    }

    /// The input for an object, and its version.
    fn read(&self, json: &RawValue) -> (Input, Name) {
        let (meta, body) = match decode(self.kind, json.get()).map_err(|bad| *bad) {
            Ok(Object { meta, body }) => (meta, Some(body)),
            Err(Undecodable { meta, body, error }) => {
                tracing::warn!("{} {} is invalid: {}", self.kind.name(), meta.key, printable(&error.to_string()));
                (meta, body)
            }
        };
        let version = meta.version.clone();
        (
            if let Some(body) = body { Input::Applied(Object { meta, body }) } else { Input::Deleted(self.kind, meta) },
            version,
        )
    }

    async fn send(&self, inputs: Vec<Input>) {
        if !inputs.is_empty() {
            // It fails only when the scheduler has stopped.
            drop(self.inputs.send(inputs).await);
        }
    }
}
