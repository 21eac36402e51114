//! The watches of all kinds, as one stream.

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::{Observation, Watcher};
use crate::api::Kind;
use crate::client::Client;
use crate::config::Config;
use crate::scheduler::Input;

/// Batches that the watches may be ahead of their reader.
pub const BACKLOG: usize = 256;

pub struct Feed<T = Input> {
    /// What comes before the batches.
    pub known: Vec<T>,
    pub batches: mpsc::Receiver<Vec<T>>,
    /// They end when this is dropped.
    pub watchers: JoinSet<()>,
}

impl<T: Observation> Feed<T> {
    /// Once `roll_call` turns true, each watcher catches up with the present, and then drops its copy.
    pub fn start(client: &Client, config: &Config, roll_call: Option<watch::Receiver<bool>>) -> Self {
        Self::of_watchers(client, &config.kinds(), |watcher| Watcher { roll_call: roll_call.clone(), ..watcher })
    }

    /// The other kinds count as empty.
    pub fn of_kinds(client: &Client, kinds: &[Kind], namespace: Option<&str>) -> Self {
        Self::of_watchers(client, kinds, |watcher| watcher.within(namespace))
    }

    fn of_watchers(client: &Client, kinds: &[Kind], set_up: impl Fn(Watcher<T>) -> Watcher<T>) -> Self {
        let (sender, batches) = mpsc::channel(BACKLOG);
        let off = Kind::ALL.iter().copied().filter(|kind| !kinds.contains(kind));
        let off = off.inspect(|kind| client.metrics.watch_is_off(*kind));
        // The channel is new, so it has room.
        drop(sender.try_send(off.map(|kind| Input::Listed(kind).into()).collect()));
        let watchers = kinds.iter().map(|&kind| set_up(Watcher::new(client.clone(), kind, sender.clone())).run());
        Feed { known: Vec::new(), batches, watchers: watchers.collect() }
    }
}
