//! Pods whose controller is of a kind that Tutti doesn't know. If that or its own controller names a queue, the pod
//! gets the label too, and is then charged like any other. It works as far as Tutti may read those kinds.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use crate::api::json::{elements, text};
use crate::api::{Kind, Meta, Owner, QUEUE_LABEL, from_value};
use crate::client::Client;
use crate::model::{HashMap, Name};
use crate::request::{Verb, Write};

const MAX_DEPTH: usize = 4;
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
/// After so long, a label or a right that was added meanwhile is noticed with the pod's next change.
const REMEMBER_FOR: Duration = Duration::from_secs(60);

struct OwnerLookups {
    client: Client,
    since: Instant,
    /// By API version and kind. `None` for one that isn't served, or may not be read.
    plurals: HashMap<(Name, Name), Option<String>>,
    /// By namespace and UID.
    queues: HashMap<(Name, Name), Option<String>>,
}

pub async fn label_pods_of_unknown_owners(client: Client, mut pods: mpsc::Receiver<(Meta, Owner)>) {
    let mut lookups =
        OwnerLookups { client, since: Instant::now(), plurals: HashMap::default(), queues: HashMap::default() };
    while let Some((pod, owner)) = pods.recv().await {
        if let Some(queue) = lookups.queue_of(&pod.key.namespace, owner).await {
            let body = json!({"metadata": {"uid": pod.uid, "labels": {QUEUE_LABEL: queue}}});
            lookups.client.write(&Write { verb: Verb::MergePatch, path: Kind::Pod.object_path(&pod.key), body }).await;
        }
    }
}

impl OwnerLookups {
    async fn queue_of(&mut self, namespace: &Name, owner: Owner) -> Option<String> {
        if self.since.elapsed() > REMEMBER_FOR {
            (self.since, self.plurals, self.queues) = (Instant::now(), HashMap::default(), HashMap::default());
        }
        let key = (namespace.clone(), owner.uid.clone());
        if !self.queues.contains_key(&key) {
            let queue = self.climb(namespace, owner).await;
            self.queues.insert(key.clone(), queue);
        }
        self.queues.get(&key)?.clone()
    }

    async fn climb(&mut self, namespace: &str, mut owner: Owner) -> Option<String> {
        for _ in 0..MAX_DEPTH {
            let metadata = self.metadata_of(namespace, &owner).await.filter(|found| found["uid"] == *owner.uid)?;
            if let Some(queue) = metadata["labels"][QUEUE_LABEL].as_str().filter(|queue| !queue.is_empty()) {
                return Some(queue.into());
            }
            let mut owners =
                elements(&metadata["ownerReferences"]).iter().filter_map(|owner| from_value::<Owner>(owner).ok());
            owner = owners.find(|owner| owner.controller)?;
        }
        None
    }

    async fn metadata_of(&mut self, namespace: &str, owner: &Owner) -> Option<Value> {
        // A pod's user can write anything there, and it goes into a path.
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        if !owner.api_version.splitn(2, '/').chain([owner.name.as_str()]).all(is_plain) {
            return None;
        }
        let (root, kind) = (Kind::root_of(&owner.api_version), (owner.api_version.clone(), owner.kind.clone()));
        if !self.plurals.contains_key(&kind) {
            let served = self.get(&root).await.unwrap_or_default();
            let is_it = |resource: &&Value| resource["kind"] == *owner.kind && !text(&resource["name"]).contains('/');
            let plural =
                elements(&served["resources"]).iter().find(is_it).map(|resource| text(&resource["name"]).into());
            self.plurals.insert(kind.clone(), plural);
        }
        let plural = self.plurals.get(&kind)?.as_ref()?;
        match self.get(&format!("{root}/namespaces/{namespace}/{plural}/{}", owner.name)).await {
            Ok(mut object) => object.get_mut("metadata").map(Value::take),
            Err(status) => {
                self.plurals.extend((status == Some(StatusCode::FORBIDDEN)).then_some((kind, None)));
                None
            }
        }
    }

    async fn get(&self, path: &str) -> Result<Value, Option<StatusCode>> {
        let answer = timeout(ANSWER_WITHIN, self.client.exchange(Method::GET, path, &Value::Null)).await;
        answer.map_err(|_| None)?.map_err(|error| error.status())
    }
}
