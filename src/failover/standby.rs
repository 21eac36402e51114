//! A replica that waits for the Lease. It keeps objects and no scheduler, so it has no timer, errand or plan that could
//! grow stale, and taking over is the same as starting afresh, without the wait for the lists.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use tokio::sync::{Notify, oneshot, watch};
use tokio::time::sleep;

use crate::api::{Body, Kind, Object, ObjectKey};
use crate::client::Client;
use crate::config::Config;
use crate::metrics::Heartbeat;
use crate::scheduler::Input;
use crate::server::Readiness;
use crate::watch::Feed;

pub struct Standby {
    feed: Feed,
    roll_call: watch::Sender<bool>,
    mirror: Mirror,
    heartbeat: Heartbeat,
}

impl Standby {
    pub fn new(client: &Client, config: &Config) -> Self {
        let (roll_call, listener) = watch::channel(false);
        Standby {
            feed: Feed::start(client, config, Some(listener)),
            roll_call,
            mirror: Mirror::default(),
            heartbeat: client.metrics.heartbeat(),
        }
    }

    /// Gives a feed that begins with every object, as it was at some time after the Lease was won.
    pub async fn take_over(mut self, mut won: oneshot::Receiver<()>, ready: &Readiness, bell: &Notify) -> Feed {
        loop {
            self.heartbeat.beat();
            tokio::select! {
                Some(inputs) = self.feed.batches.recv() => self.mirror.extend(inputs),
                Ok(()) = &mut won, if !won.is_terminated() => break,
                () = sleep(Heartbeat::EVERY) => {}
            }
            let synced = self.mirror.is_synced();
            if ready.swap(synced, Ordering::Relaxed) != synced {
                tracing::info!("the watches are {}; standing by", if synced { "synced" } else { "syncing again" });
                bell.notify_one();
            }
        }
        // It stays ready meanwhile, since it may be the only replica that serves the webhook.
        self.roll_call.send_replace(true);
        loop {
            self.heartbeat.beat();
            tokio::select! {
                Some(inputs) = self.feed.batches.recv() => self.mirror.extend(inputs),
                () = self.roll_call.closed() => break,
                () = sleep(Heartbeat::EVERY) => {}
            }
        }
        // A watcher answers after it has sent all that it has seen, so the rest of that is in the channel.
        let mut unread = self.feed.batches.len();
        while (unread > 0 || !self.mirror.is_whole())
            && let Some(inputs) = self.feed.batches.recv().await
        {
            self.heartbeat.beat();
            self.mirror.extend(inputs);
            unread = unread.saturating_sub(1);
        }
        Feed { known: self.mirror.into_lists(), ..self.feed }
    }
}

/// The newest version of every object.
#[derive(Default)]
pub struct Mirror(BTreeMap<Kind, Shelf>);

#[derive(Default)]
struct Shelf {
    objects: BTreeMap<ObjectKey, Object>,
    was_listed: bool,
    is_whole: bool,
    /// What [`Input::Unreadable`] said, in place of a list.
    unreadable: Option<BTreeSet<ObjectKey>>,
}

impl Mirror {
    pub fn extend(&mut self, inputs: impl IntoIterator<Item = Input>) {
        for input in inputs {
            match input {
                Input::Applied(object) => {
                    drop(self.shelf(object.kind()).objects.insert(object.meta.key.clone(), object))
                }
                Input::Deleted(kind, meta) => drop(self.shelf(kind).objects.remove(&meta.key)),
                Input::Interrupted(kind) => self.shelf(kind).is_whole = false,
                Input::Resumed(kind) => self.shelf(kind).is_whole = true,
                Input::Relisting(kind) => {
                    let shelf = self.shelf(kind);
                    shelf.objects = BTreeMap::new();
                    shelf.is_whole = false;
                }
                Input::Listed(kind) => {
                    let shelf = self.shelf(kind);
                    shelf.was_listed = true;
                    shelf.is_whole = true;
                    shelf.unreadable = None;
                }
                Input::Unreadable(kind, absent) => {
                    *self.shelf(kind) =
                        Shelf { objects: BTreeMap::new(), was_listed: true, is_whole: true, unreadable: Some(absent) };
                }
                Input::Done(..) | Input::Call(..) | Input::HungUp(_) => {}
            }
        }
    }

    /// As a scheduler judges it.
    pub fn is_synced(&self) -> bool {
        let mut policies = self.0.get(&Kind::HeroPolicy).into_iter().flat_map(|shelf| shelf.objects.values());
        let has_hero = policies.any(|object| matches!(&object.body, Body::HeroPolicy(policy) if policy.holds_nodes()));
        let lacks_queues = self.0.iter().any(|(kind, shelf)| shelf.unreadable.is_some() && !kind.is_dispensable());
        self.all(Kind::ALL, |shelf| shelf.was_listed)
            && !(has_hero && lacks_queues)
            && self.all(&[Kind::Pod, Kind::Node], |shelf| shelf.is_whole)
    }

    /// Whether no watch is broken, and no kind is being listed.
    pub fn is_whole(&self) -> bool {
        self.all(Kind::ALL, |shelf| shelf.is_whole)
    }

    /// What the first lists of a new scheduler would give it.
    pub fn into_lists(self) -> Vec<Input> {
        let list = |(kind, shelf): (Kind, Shelf)| {
            let objects = shelf.objects.into_values().map(Input::Applied);
            let end = shelf.unreadable.map_or(Input::Listed(kind), |absent| Input::Unreadable(kind, absent));
            std::iter::once(Input::Relisting(kind)).chain(objects).chain([end])
        };
        // Whether a scheduler can do without a kind depends on the others.
        let (unreadable, listed): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|(_, shelf)| shelf.unreadable.is_some());
        listed.into_iter().chain(unreadable).flat_map(list).collect()
    }

    fn shelf(&mut self, kind: Kind) -> &mut Shelf {
        self.0.entry(kind).or_default()
    }

    fn all(&self, kinds: &[Kind], holds: impl Fn(&Shelf) -> bool) -> bool {
        kinds.iter().all(|kind| self.0.get(kind).is_some_and(&holds))
    }
}
