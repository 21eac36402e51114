//! The watches of all kinds, as one stream.

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::Watcher;
use crate::api::Kind;
use crate::client::Client;
use crate::config::Config;
use crate::scheduler::Input;

/// Batches that the watches may be ahead of their reader.
pub const BACKLOG: usize = 256;

pub struct Feed {
    /// What comes before the batches.
    pub known: Vec<Input>,
    pub batches: mpsc::Receiver<Vec<Input>>,
    /// They end when this is dropped.
    pub watchers: JoinSet<()>,
}

impl Feed {
    /// Once `roll_call` turns true, each watcher catches up with the present, and then drops its copy.
    pub fn start(client: &Client, config: &Config, roll_call: Option<watch::Receiver<bool>>) -> Feed {
        let (sender, batches) = mpsc::channel(BACKLOG);
        let watcher = |&kind: &Kind| {
            Watcher { roll_call: roll_call.clone(), ..Watcher::new(client.clone(), kind, sender.clone()) }.run()
        };
        let off = Kind::ALL.iter().copied().filter(|kind| !config.reads(*kind));
        let off = off.inspect(|kind| client.metrics.watch_is_off(*kind));
        // The channel is new, so it has room.
        drop(sender.try_send(off.map(Input::Listed).collect()));
        Feed { known: Vec::new(), batches, watchers: config.kinds().iter().map(watcher).collect() }
    }
}
