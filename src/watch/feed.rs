//! The watches of all kinds, as one stream.

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::Watcher;
use crate::api::Kind;
use crate::client::Client;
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
    pub fn start(client: &Client, roll_call: Option<watch::Receiver<bool>>) -> Feed {
        let (sender, batches) = mpsc::channel(BACKLOG);
        let watcher = |&kind: &Kind| {
            Watcher { roll_call: roll_call.clone(), ..Watcher::new(client.clone(), kind, sender.clone()) }.run()
        };
        Feed { known: Vec::new(), batches, watchers: Kind::ALL.iter().map(watcher).collect() }
    }
}
