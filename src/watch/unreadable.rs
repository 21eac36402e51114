//! A kind that can't be listed. For a kind of queue object, only the gangs that may depend on it have to wait. A kind of
//! workload that Tutti has no right to counts as switched off.

use std::collections::BTreeSet;
use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::Value;
use tokio::time::timeout;

use super::{Observation, Watcher, each_manifest};
use crate::api::json::text;
use crate::api::{Kind, ObjectKey};
use crate::client::RequestError;
use crate::scheduler::Input;

const QUEUE_KINDS: [Kind; 5] =
    [Kind::ClusterQueue, Kind::LocalQueue, Kind::Cohort, Kind::ResourceFlavor, Kind::VolcanoQueue];
/// An API server that is starting refuses everything for a moment.
const UNREADABLE_AFTER: Duration = Duration::from_secs(5);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
/// Between two rounds, for each queue that was asked for, so that many namespaces don't make many requests a second.
const REST_PER_QUEUE: Duration = Duration::from_millis(100);
const DEFAULT_QUEUE: &str = "default";

pub fn is_withheld(kind: Kind, error: &RequestError) -> bool {
    kind.is_dispensable() && error.status() == Some(StatusCode::FORBIDDEN)
}

impl<T: Observation> Watcher<T> {
    /// Tells the scheduler of a kind that it can do without. Gives the least time until the next try, if it did.
    pub(super) async fn report_unreadable(&self, error: &RequestError, refused_for: Duration) -> Option<Duration> {
        if !(QUEUE_KINDS.contains(&self.kind) || is_withheld(self.kind, error)) || refused_for < UNREADABLE_AFTER {
            return None;
        }
        let mut absent = BTreeSet::new();
        let mut rest = Duration::ZERO;
        for key in self.default_queues().await {
            rest += REST_PER_QUEUE;
            match self.lacks(&key).await {
                Ok(true) => drop(absent.insert(key)),
                Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => break,
                _ => {}
            }
        }
        self.send(vec![Input::Unreadable(self.kind, absent).into()]).await;
        Some(rest)
    }

    /// The objects of the kind that would take the gangs that name no queue.
    async fn default_queues(&self) -> Vec<ObjectKey> {
        let mut keys = Vec::new();
        match self.kind {
            Kind::VolcanoQueue => keys.push(ObjectKey::global(&DEFAULT_QUEUE.into())),
            Kind::LocalQueue => {
                let add = |namespace: Value| {
                    let namespace = text(&namespace["metadata"]["name"]).into();
                    keys.push(ObjectKey { namespace, name: DEFAULT_QUEUE.into() });
                };
                // The gangs of a namespace that is left out only wait.
                drop(each_manifest(&self.client, Kind::Namespace.collection_paths().collect(), add).await);
            }
            _ => {}
        }
        keys
    }

    /// One bad object fails a whole list, but not the read of another name.
    async fn lacks(&self, key: &ObjectKey) -> Result<bool, RequestError> {
        let collections: Vec<String> = if self.kind.is_namespaced() {
            self.kind.collection_paths_in(&key.namespace).collect()
        } else {
            self.kind.collection_paths().collect()
        };
        for collection in collections {
            let path = format!("{collection}/{}", key.name);
            let answer = timeout(ANSWER_WITHIN, self.client.exchange(Method::GET, &path, &Value::Null)).await;
            match answer.map_err(RequestError::lost)? {
                Ok(_) => return Ok(false),
                Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}
