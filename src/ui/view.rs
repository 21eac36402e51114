//! The newest version of every object. The watches write it, and overviews and stories are read from it.

use std::fmt;
use std::sync::Arc;

use dashmap::DashMap;
use http::StatusCode;
use kube::api::ListParams;
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::Rights;
use crate::api::json::text;
use crate::api::{Body, Kind, Object, ObjectKey};
use crate::cache::is_background;
use crate::client::Client;
use crate::command::look;
use crate::config::Config;
use crate::explain::{self, Event, Namespace, PublishedStatus};
use crate::model::{HashMap, Name, Time};
use crate::scheduler::{Input, Watches};
use crate::watch::{BACKLOG, Feed, Follower, Observation, Reader, Update};

pub struct View {
    pub config: Config,
    pub rights: Rights,
    objects: DashMap<(Kind, ObjectKey), (Object, Option<PublishedStatus>), foldhash::fast::RandomState>,
    /// Tutti's own, which have the places and estimates.
    events: DashMap<ObjectKey, Event, foldhash::fast::RandomState>,
    /// It is sent anew with every change.
    pub state: watch::Sender<State>,
}

#[derive(Clone, Copy, Default)]
pub struct State {
    pub has_synced: bool,
    /// When the watch of pods or nodes broke, until it has been listed again.
    pub stale_since: Option<Time>,
    pub are_events_forbidden: bool,
}

struct InputWithStatus(Input, Option<PublishedStatus>);

impl From<Input> for InputWithStatus {
    fn from(input: Input) -> InputWithStatus {
        InputWithStatus(input, None)
    }
}

impl Observation for InputWithStatus {
    fn of(object: Object, json: &str) -> InputWithStatus {
        let remark = PublishedStatus::on(&object, json);
        InputWithStatus(Input::Applied(object), remark)
    }
}

#[derive(Clone, Copy)]
struct Events;

impl fmt::Display for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("events")
    }
}

impl Reader for Events {
    type Item = (ObjectKey, Option<Event>);

    fn read(self, event: &Value) -> Self::Item {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&event["metadata"][field]).into());
        (ObjectKey { namespace, name }, Event::read(event))
    }

    /// The page says when the cluster is out of reach.
    fn warn(_: &str) {}
}

impl View {
    pub fn new(config: Config, rights: Rights) -> View {
        View {
            config,
            rights,
            objects: DashMap::default(),
            events: DashMap::default(),
            state: watch::Sender::default(),
        }
    }

    pub async fn follow_objects(self: Arc<Self>, client: Client) {
        let mut feed = Feed::<InputWithStatus>::of_kinds(&client, &self.rights.kinds, self.rights.namespace.as_deref());
        let mut watches = Watches::default();
        while let Some(batch) = feed.batches.recv().await {
            batch.into_iter().for_each(|seen| self.take(seen, &mut watches));
            self.state.send_modify(|state| {
                state.has_synced |= watches.is_complete();
                let is_stale = state.has_synced && !watches.is_complete();
                state.stale_since = is_stale.then(|| state.stale_since.unwrap_or_else(look::now));
            });
        }
    }

    fn take(&self, InputWithStatus(input, remark): InputWithStatus, watches: &mut Watches) {
        match input {
            Input::Applied(object) => {
                watches.saw(object.kind(), &object.meta.key);
                self.objects.insert((object.kind(), object.meta.key.clone()), (object, remark));
            }
            Input::Deleted(kind, meta) => drop(self.objects.remove(&(kind, meta.key))),
            Input::Interrupted(kind) => watches.set_current(kind, false),
            Input::Resumed(kind) => watches.set_current(kind, true),
            Input::Relisting(kind) => {
                let known = self.objects.iter().filter(|entry| entry.key().0 == kind);
                watches.begin(kind, known.map(|entry| entry.key().1.clone()).collect());
            }
            Input::Listed(kind) => {
                watches.end(kind).into_iter().for_each(|key| drop(self.objects.remove(&(kind, key))))
            }
            Input::Unreadable(kind, _) => drop(watches.end(kind)),
            Input::Done(..) | Input::Call(..) | Input::HungUp(_) => {}
        }
    }

    pub async fn follow_events(self: Arc<Self>, client: Client) {
        let filter = ListParams::default().fields("source=tutti");
        let mut follower = Follower::new(client, "/api/v1", self.rights.namespace.as_deref(), Events, filter);
        match follower.list().await {
            Ok(all) => self.take_events(all),
            Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => {
                return self.state.send_modify(|state| state.are_events_forbidden = true);
            }
            Err(_) => {}
        }
        let (sender, mut updates) = mpsc::channel(BACKLOG);
        let take = async {
            while let Some(update) = updates.recv().await {
                self.take_events(update);
            }
        };
        tokio::join!(follower.follow(sender), take);
    }

    fn take_events(&self, update: Update<Events>) {
        let keep = |(key, event): (ObjectKey, Option<Event>)| drop(event.map(|event| self.events.insert(key, event)));
        match update {
            Update::Listed(_, all) => {
                self.events.clear();
                all.into_iter().for_each(keep);
            }
            Update::Applied(event) => keep(*event),
            Update::Deleted(event) => drop(self.events.remove(&event.0)),
        }
        self.state.send_modify(|_| ());
    }

    /// In no order.
    pub fn objects(&self) -> Vec<Object> {
        self.objects.iter().map(|entry| entry.value().0.clone()).collect()
    }

    /// That namespace with all its pods, or else all namespaces without the pods that only take room.
    pub fn namespaces(&self, only: Option<&str>) -> HashMap<Name, Namespace> {
        let kinds = explain::kinds();
        let is_wanted = |object: &Object| match (only, &object.body) {
            (Some(name), _) => object.meta.key.namespace == name,
            (None, Body::Pod(pod)) => !is_background(pod, &self.config.accelerators),
            (None, _) => true,
        };
        let wanted = self.objects.iter().filter(|entry| kinds.contains(&entry.key().0) && is_wanted(&entry.value().0));
        let mut objects: Vec<(Object, Option<PublishedStatus>)> = wanted.map(|entry| entry.value().clone()).collect();
        // A pod that comes after its owners is taken in only once.
        objects.sort_unstable_by(|(a, _), (b, _)| {
            (a.kind() == Kind::Pod).cmp(&(b.kind() == Kind::Pod)).then_with(|| a.meta.key.name.cmp(&b.meta.key.name))
        });

        let mut namespaces = HashMap::<Name, Namespace>::default();
        for (object, remark) in objects {
            let new = |name: &Name| Namespace::new(name, &self.config);
            namespaces.entry(object.meta.key.namespace.clone()).or_insert_with_key(new).add_object(object, remark);
        }
        for event in &self.events {
            namespaces.get_mut(&event.key().namespace).into_iter().for_each(|all| all.add_event(event.value().clone()));
        }
        for namespace in namespaces.values_mut() {
            namespace.forbidden.extend(self.rights.forbidden.iter().filter(|kind| kinds.contains(kind)));
            namespace.are_events_forbidden = self.state.borrow().are_events_forbidden;
            namespace.settle(None);
        }
        namespaces
    }
}
