//! Lists and watches one kind, and says when the view of it can't be trusted.
//!
//! `kube`'s watcher is not used, because it doesn't tell when a broken watch has caught up, fails a whole list for one
//! object that it can't decode, and loops when a watch is refused with 410.

mod catch_up;
mod definition;
mod feed;
mod follower;
mod inbox;
mod listing;
mod stream;
mod unknown_owners;
mod unreadable;

pub use definition::DEFINITIONS;
pub use feed::{BACKLOG, Feed};
pub use follower::{Follower, Reader, Update};
pub use inbox::Inbox;
pub use listing::{each_manifest, is_served, try_listing};
pub use unknown_owners::label_pods_of_unknown_owners;
pub use unreadable::is_withheld;

use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use kube::api::WatchParams;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use self::catch_up::has_reached;
use self::listing::{PAGE_SIZE, Position, WantedFields, first_served, is_absent, page, paths_of};
use self::stream::{Event, Frames, Lines};
use crate::api::{Body, Kind, Object, Undecodable, decode};
use crate::client::{Client, RequestError, is_protobuf};
use crate::model::{Name, backoff, printable};
use crate::scheduler::Input;

/// The server ends each watch after this long, so a connection that stays silent for much longer is dead.
const WATCH_SECONDS: u32 = 60;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
/// A missing right is not granted in a moment, and each try can be a whole list.
const RETRY_FORBIDDEN: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const THROTTLED_RESUMES: u32 = 3;
const SLOWEST_RETRY: Duration = Duration::from_secs(5);

/// What a watch sends. The scheduler wants only its input, and other readers take more from the object's JSON.
pub trait Observation: From<Input> + Send + 'static {
    const OF_PODS: WantedFields = WantedFields::Whole;

    fn of(object: Object, json: &str) -> Self;
}

impl Observation for Input {
    const OF_PODS: WantedFields = WantedFields::Slim;

    fn of(object: Object, _: &str) -> Input {
        Input::Applied(object)
    }
}

pub struct Watcher<T = Input> {
    client: Client,
    kind: Kind,
    /// Without one, it watches the whole cluster.
    namespace: Option<String>,
    /// For the version of the kind that the cluster was last seen to serve.
    path: String,
    inputs: mpsc::Sender<Vec<T>>,
    /// A standby's, until it has been answered. See [`Feed::start`].
    roll_call: Option<watch::Receiver<bool>>,
}

impl<T: Observation> Watcher<T> {
    pub fn new(client: Client, kind: Kind, inputs: mpsc::Sender<Vec<T>>) -> Self {
        Watcher { client, kind, namespace: None, path: String::new(), inputs, roll_call: None }
    }

    pub fn within(self, namespace: Option<&str>) -> Self {
        Watcher { namespace: namespace.map(String::from), ..self }
    }

    /// Lists the kind and follows it, and lists it again only when the watch can't go on from where it broke.
    pub async fn run(mut self) {
        let mut failures = 0;
        let mut absence = None;
        let mut refused_since = None;
        while !self.inputs.is_closed() {
            let was_called = self.is_called();
            let (path, listed) = self.list_any_version().await;
            let mut rest = Duration::ZERO;
            let error = match listed {
                Ok(version) => {
                    refused_since = None;
                    self.roll_call.take_if(|_| was_called);
                    if absence.take().is_some() {
                        tracing::info!("{path} is served now, and is being watched");
                    }
                    self.client.metrics.watch_is_current(self.kind);
                    let began = Instant::now();
                    let error = self.follow(version).await;
                    tracing::warn!("the watch of {path} can't go on, so it is listed again: {error}");
                    if began.elapsed() > SLOWEST_RETRY {
                        failures = 0;
                    }
                    error
                }
                Err(error) if is_absent(self.kind, &error) => {
                    refused_since = None;
                    if absence.is_none() {
                        let once = if self.kind.is_custom() { "its CRD is installed" } else { "it is" };
                        match self.kind.is_dispensable() {
                            true => tracing::debug!("{path} is not served; it is watched once {once}"),
                            false => tracing::info!("{path} is not served; it is watched once {once}"),
                        }
                        self.send(vec![Input::Relisting(self.kind).into(), Input::Listed(self.kind).into()]).await;
                    }
                    self.roll_call.take_if(|_| was_called);
                    self.client.metrics.watch_is_current(self.kind);
                    tokio::select! {
                        () = self.wait_until_served(absence.get_or_insert_default()) => {}
                        () = self.called() => {}
                    }
                    continue;
                }
                Err(error) => {
                    self.client.metrics.watch_broke(self.kind);
                    match is_withheld(self.kind, &error) {
                        true if refused_since.is_some() => {}
                        true if self.kind.is_of_devices() => tracing::warn!(
                            "can't list {path}; until that is granted, no pod gets devices through DRA: {error}"
                        ),
                        true => tracing::warn!(
                            "can't list {path}; grant that, or take it out of integrations.frameworks: {error}"
                        ),
                        false => tracing::warn!("can't list {path} at {}: {error}", self.client.url),
                    }
                    refused_since = error.status().and(refused_since.or(Some(Instant::now())));
                    let refused_for = refused_since.map_or(Duration::ZERO, |since| since.elapsed());
                    if let Some(least) = self.report_unreadable(&error, refused_for).await {
                        self.roll_call.take_if(|_| was_called);
                        absence = None;
                        rest = least;
                    }
                    error
                }
            };
            failures += 1;
            // An API server that is starting refuses for a moment, until it has read its roles.
            let slowest = if error.status() == Some(StatusCode::FORBIDDEN) { RETRY_FORBIDDEN } else { SLOWEST_RETRY };
            sleep(backoff(failures, FIRST_RETRY, slowest).max(error.pause())).await;
            drop(timeout(rest, self.called()).await);
        }
    }

    /// Lists without watching. An optional kind that is not served has no objects. An error comes with its path.
    pub async fn list_once(mut self) -> Result<(), (String, RequestError)> {
        match self.list_any_version().await {
            (_, Ok(_)) => {}
            (_, Err(error)) if is_absent(self.kind, &error) || is_withheld(self.kind, &error) => {
                self.send(vec![Input::Listed(self.kind).into()]).await
            }
            (path, Err(error)) => return Err((path, error)),
        }
        Ok(())
    }

    async fn list_any_version(&mut self) -> (String, Result<Name, RequestError>) {
        let paths = paths_of(self.kind, self.namespace.as_deref());
        let (path, listed) = first_served(&self.client, paths, |path| self.list(path)).await;
        self.path.clone_from(&path);
        (path, listed)
    }

    /// Gives the version at which the watch is to begin.
    async fn list(&self, path: String) -> Result<Name, RequestError> {
        let mut position = Position::default();
        let mut inputs = vec![Input::Relisting(self.kind).into()];
        loop {
            position = self.read_page(&path, &position, &mut inputs).await?;
            if position.is_end() {
                inputs.push(Input::Listed(self.kind).into());
                self.send(inputs).await;
                return Ok(position.resource_version);
            }
            self.send(std::mem::take(&mut inputs)).await;
        }
    }

    async fn read_page(&self, path: &str, position: &Position, inputs: &mut Vec<T>) -> Result<Position, RequestError> {
        page(&self.client, path, position, PAGE_SIZE, self.fields(), |item| inputs.push(self.read(path, item).0)).await
    }

    fn fields(&self) -> WantedFields {
        if self.kind == Kind::Pod { T::OF_PODS } else { WantedFields::Whole }
    }

    /// Gives the error after which only a list helps.
    async fn follow(&mut self, mut version: Name) -> RequestError {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let mut error = self.follow_until_broken(&mut version).await;
            let broke_at = Instant::now();
            self.client.metrics.watch_broke(self.kind);
            self.send(vec![Input::Interrupted(self.kind).into()]).await;
            if began.elapsed() > SLOWEST_RETRY {
                failures = 0;
            }
            loop {
                // A cache that can't be filled asks for patience for ever, and only a list gets past it.
                if error.status().is_some() && (error.pause().is_zero() || failures >= THROTTLED_RESUMES) {
                    return error;
                }
                tracing::warn!("the watch of {} broke, and goes on from there: {error}", self.path);
                failures += 1;
                sleep(backoff(failures, FIRST_RETRY, SLOWEST_RETRY).max(error.pause())).await;
                match self.resume(&mut version, broke_at.elapsed()).await {
                    Ok(()) => break,
                    Err(next) => error = next,
                }
            }
            self.client.metrics.watch_is_current(self.kind);
            self.send(vec![Input::Resumed(self.kind).into()]).await;
        }
    }

    async fn follow_until_broken(&mut self, version: &mut Name) -> RequestError {
        loop {
            let (began, before) = (Instant::now(), version.clone());
            let watched = tokio::select! {
                watched = self.watch(version, WATCH_SECONDS, None) => watched,
                () = self.called() => match self.answer_roll_call(version).await {
                    Ok(()) => continue,
                    failure => failure,
                },
            };
            match watched {
                Err(error) => return error,
                // Beginning again at once would spin, and waiting would leave the view stale without saying so.
                Ok(()) if began.elapsed() < FIRST_RETRY && *version == before => {
                    return RequestError::Lost("it ended at once".into());
                }
                Ok(()) => {}
            }
        }
    }

    /// Follows one watch to its orderly end, or to the version `goal`. It may be cancelled: `version` is that of the
    /// last event that was passed on.
    async fn watch(&self, version: &mut Name, seconds: u32, goal: Option<u64>) -> Result<(), RequestError> {
        let params = WatchParams::default().timeout(seconds);
        let request = kube::core::Request::new(&self.path).watch(&params, version).map_err(RequestError::lost)?;
        let path = request.uri().to_string();
        let response = timeout(SILENCE, self.fields().get(&self.client, &path)).await.map_err(RequestError::lost)??;
        let mut frames = is_protobuf(&response).then(Frames::default);
        let is_current = || goal.is_none().then(|| self.client.metrics.watch_is_current(self.kind));
        is_current();
        let mut body = response.into_body();
        let mut lines = Lines::default();
        while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(RequestError::lost)? {
            let Ok(bytes) = frame.map_err(RequestError::lost)?.into_data() else { continue };
            let bytes = frames.as_mut().map(|frames| frames.push(&bytes)).transpose()?.map_or(bytes, Into::into);
            let mut inputs = Vec::new();
            let mut newest = version.clone();
            for line in lines.push(&bytes) {
                let (input, seen) = match Event::parse(line)? {
                    Event::Bookmark(seen) => (None, seen),
                    Event::Applied(object) => {
                        let (input, seen) = self.read(&self.path, object);
                        (Some(input), seen)
                    }
                    Event::Deleted(object) => {
                        let meta = decode(self.kind, object.get()).map_or_else(|bad| bad.meta, |object| object.meta);
                        (Some(Input::Deleted(self.kind, meta.clone()).into()), meta.version)
                    }
                };
                inputs.extend(input);
                if !seen.is_empty() {
                    newest = seen;
                }
            }
            self.send(inputs).await;
            is_current();
            *version = newest;
            if has_reached(version, goal) {
                break;
            }
        }
        Ok(())
    }

    /// The input for an object, and its version.
    fn read(&self, path: &str, json: &RawValue) -> (T, Name) {
        let (meta, mut body) = match decode(self.kind, json.get()).map_err(|bad| *bad) {
            Ok(Object { meta, body }) => (meta, Some(body)),
            Err(Undecodable { meta, body, error }) => {
                tracing::warn!("{} {} is invalid: {}", self.kind.name(), meta.key, printable(&error.to_string()));
                (meta, body)
            }
        };
        if let Some(Body::PodGroup(group)) = &mut body {
            group.api_version =
                self.kind.api_versions().find(|version| path.contains(version)).unwrap_or(group.api_version);
        }
        let version = meta.version.clone();
        match body {
            Some(body) => (T::of(Object { meta, body }, json.get()), version),
            None => (Input::Deleted(self.kind, meta).into(), version),
        }
    }

    async fn send(&self, inputs: Vec<T>) {
        if !inputs.is_empty() {
            // It fails only when the scheduler has stopped.
            drop(self.inputs.send(inputs).await);
        }
    }
}
