//! Reads, takes, renews and gives up the Lease. Every update names the version that it is based on.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::{Method, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::candidate::{Candidate, LEASE_DURATION, Move, RETRY_PERIOD};
use crate::api::ObjectKey;
use crate::client::{Client, RequestError};
use crate::extender::LeaderAddress;
use crate::fence::{Fence, uptime};
use crate::live::Ending;
use crate::model::printable;
use crate::server::Readiness;

/// Short enough for a second try before the deadline.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
const RESIGN_WITHIN: Duration = Duration::from_secs(4);
const WATCH_FOR: Duration = Duration::from_secs(60);

pub struct Elector {
    client: Client,
    key: ObjectKey,
    candidate: Candidate,
    /// The Lease as it was last seen; null if there is none.
    lease: Value,
    /// Whether this round's read found no Lease.
    is_missing: bool,
    /// Whether `lease` came from this one's own last write, so that a renewal needs no read.
    has_written: bool,
    /// One that can't see the cluster leaves the Lease to one that can.
    ready: Readiness,
    whereabouts: LeaderAddress,
    fence: Fence,
    bell: Arc<Notify>,
    last_problem: String,
}

impl Elector {
    pub fn new(client: Client, key: ObjectKey, ready: Readiness, whereabouts: LeaderAddress) -> Self {
        // A pod's name alone would be the same after a restart of its container.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tutti".into());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        tracing::info!("standing by for the Lease {key} as {}", printable(&identity));
        Elector {
            client,
            key,
            candidate: Candidate::new(identity),
            lease: Value::Null,
            is_missing: false,
            has_written: false,
            ready,
            whereabouts,
            fence: Fence::default(),
            bell: Arc::default(),
            last_problem: String::new(),
        }
    }

    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// Makes a standby look at the Lease at once.
    pub fn bell(&self) -> Arc<Notify> {
        self.bell.clone()
    }

    /// Runs until it is told to resign, or loses the Lease.
    pub async fn run(mut self, win: oneshot::Sender<()>, resigned: oneshot::Receiver<Ending>) -> Result<(), String> {
        let result = tokio::select! {
            why = self.campaign(win) => Err(why),
            ending = resigned => Ok(ending),
        };
        self.fence.shut();
        let key = self.key.clone();
        match result? {
            Ok(Ending::Settled) => {
                let answer = timeout(RESIGN_WITHIN, self.resign()).await.map_err(RequestError::lost);
                if let Err(error) = answer.flatten() {
                    tracing::warn!("can't give up the Lease {key}, so it is left to run out: {error}");
                }
            }
            _ => tracing::warn!("some writes may yet land, so the Lease {key} is left to run out"),
        }
        Ok(())
    }

    /// Says why this replica can't go on.
    async fn campaign(&mut self, win: oneshot::Sender<()>) -> String {
        let mut watch = JoinSet::new();
        watch.spawn(ring_on_change(self.client.clone(), self.watch_path(), self.bell.clone()));
        let mut win = Some(win);
        loop {
            let began = uptime();
            let result = self.play_round().await;
            if let Err(error) = &result
                && self.is_missing
                && error.status() == Some(StatusCode::FORBIDDEN)
                && self.candidate.deadline().is_none()
            {
                return format!("the Lease {} doesn't exist, and can't be created: {error}", self.key);
            }
            let pause = result.as_ref().err().map_or(Duration::ZERO, RequestError::pause);
            let rested = uptime() + pause;
            self.note(result);
            self.whereabouts.note(Some(&self.lease).filter(|_| matches!(self.candidate.next(uptime()), Move::Wait(_))));
            let mut again = began + RETRY_PERIOD;
            match self.candidate.next(uptime()) {
                Move::Quit(why) => {
                    let lost = format!("lost the Lease {}, so another may be scheduling: {why}", self.key);
                    return if self.last_problem.is_empty() { lost } else { format!("{lost} ({})", self.last_problem) };
                }
                Move::Wait(until) => again = again.min(until),
                Move::Claim => {}
            }
            let Some(deadline) = self.candidate.deadline() else {
                sleep(pause).await;
                drop(timeout(again.saturating_sub(uptime()), self.bell.notified()).await);
                continue;
            };
            self.fence.open_until(deadline);
            if let Some(win) = win.take() {
                tracing::info!("took the Lease {}", self.key);
                watch.abort_all();
                let _ = win.send(());
            }
            // However long a pause is asked for, a leader has one more try before its deadline.
            let again = again.max(rested.min(deadline.saturating_sub(RETRY_PERIOD)));
            sleep(again.min(deadline).saturating_sub(uptime())).await;
        }
    }

    async fn play_round(&mut self) -> Result<(), RequestError> {
        self.is_missing = false;
        if matches!(self.candidate.next(uptime()), Move::Quit(_)) {
            return Ok(());
        }
        if std::mem::take(&mut self.has_written) {
            match self.claim().await {
                Err(error) if is_outdated(&error) => {}
                result => return result,
            }
        }
        self.read().await?;
        self.is_missing = self.lease.is_null();
        let is_able = self.candidate.is_holder() || self.ready.load(Ordering::Relaxed);
        if is_able && self.candidate.next(uptime()) == Move::Claim { self.claim().await } else { Ok(()) }
    }

    async fn read(&mut self) -> Result<(), RequestError> {
        self.lease = match self.send(Method::GET, &self.path(), &Value::Null).await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Value::Null,
            answer => answer?,
        };
        let before = self.candidate.holder().to_owned();
        self.candidate.see(uptime(), &self.lease["spec"]);
        if !["", &before].contains(&self.candidate.holder()) {
            tracing::info!("{} holds the Lease {}", printable(self.candidate.holder()), self.key);
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), RequestError> {
        let sent = uptime();
        self.lease = self.write(self.candidate.claim(&date())).await?;
        self.candidate.claimed(sent, uptime(), &self.lease["spec"]);
        self.has_written = true;
        Ok(())
    }

    async fn resign(&mut self) -> Result<(), RequestError> {
        loop {
            // A claim may be on its way, of which the answer was not waited for.
            self.read().await?;
            if !self.candidate.is_holder() {
                return Ok(());
            }
            match self.write(self.candidate.resignation(&date())).await {
                Err(error) if is_outdated(&error) => {}
                answer => return answer.map(|_| tracing::info!("gave up the Lease {}", self.key)),
            }
        }
    }

    /// A PUT without a version creates a Lease, and never replaces one. Unlike a POST, a role can limit it to one name.
    async fn write(&self, spec: Value) -> Result<Value, RequestError> {
        let mut metadata = self.lease.get("metadata").cloned().unwrap_or_else(|| json!({"name": self.key.name}));
        self.whereabouts.sign(&mut metadata);
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
        self.send(Method::PUT, &self.path(), &lease).await
    }

    /// A leader waits for no answer past its deadline.
    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, RequestError> {
        let left = self.candidate.deadline().map_or(LEASE_DURATION, |deadline| deadline.saturating_sub(uptime()));
        let answer = timeout(left.min(ANSWER_WITHIN), self.client.exchange(method, path, body)).await;
        answer.unwrap_or_else(|_| Err(RequestError::Lost("the API server doesn't answer".into())))
    }

    /// Says each problem once. To lose a race is none.
    fn note(&mut self, result: Result<(), RequestError>) {
        let race = if self.is_missing { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::CONFLICT };
        let problem = result.err().filter(|error| ![Some(race), Some(StatusCode::CONFLICT)].contains(&error.status()));
        let problem = problem.map(|error| error.to_string()).unwrap_or_default();
        if !problem.is_empty() && problem != self.last_problem {
            tracing::warn!("can't take or renew the Lease {}: {problem}", self.key);
        }
        if !problem.is_empty() || self.candidate.deadline().is_none_or(|deadline| uptime() < deadline) {
            self.last_problem = problem;
        }
    }

    fn collection_path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.key.namespace)
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection_path(), self.key.name)
    }

    /// With the name as its selector, the watch needs a right to only that name.
    fn watch_path(&self) -> String {
        let leases = self.collection_path();
        let name = &self.key.name;
        let seconds = WATCH_FOR.as_secs();
        format!("{leases}?watch=true&fieldSelector=metadata.name%3D{name}&timeoutSeconds={seconds}")
    }
}

fn is_outdated(error: &RequestError) -> bool {
    matches!(error.status(), Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND))
}

fn date() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

/// The watch only saves time: what counts is the read that follows, and that comes every retry period anyway.
async fn ring_on_change(client: Client, path: String, bell: Arc<Notify>) {
    loop {
        let watch = async {
            let mut body = client.get(&path).await?.into_body();
            while body.frame().await.transpose().map_err(RequestError::lost)?.is_some() {
                bell.notify_one();
            }
            Ok::<(), RequestError>(())
        };
        if let (Ok(Err(error)), ()) = tokio::join!(timeout(WATCH_FOR + RETRY_PERIOD, watch), sleep(RETRY_PERIOD)) {
            tracing::debug!("can't watch the Lease: {error}");
            sleep(error.pause().saturating_sub(RETRY_PERIOD)).await;
        }
    }
}
