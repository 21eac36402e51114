//! Writes down what only the pictures need: the backlog, holds and evictions through time.

use std::collections::{BTreeMap, BTreeSet};

use super::Cluster;
use super::nodes::NodeId;
use crate::engine::{HeldFor, held_nodes, holds_revision};
use crate::model::Code;
use crate::simulator::history::{Chronicle, Hold};

#[derive(Default)]
pub struct Chronicler {
    pub chronicle: Chronicle,
    backlog: [u32; Code::ALL.len()],
    holds_revision: u64,
    /// Each with its place among the chronicle's holds.
    open_holds: BTreeMap<(NodeId, HeldFor), usize>,
}

/// At the end of an instant, when its waits are booked.
pub fn write_chronicle(cluster: &mut Cluster<'_>) {
    let (Some(chronicler), Some(ledger)) = (&mut cluster.chronicler, &cluster.ledger) else { return };
    let now = cluster.api.now;
    let engine = cluster.scheduler.engine();
    for (code, (old, &new)) in chronicler.backlog.iter_mut().zip(&ledger.backlog).enumerate() {
        if std::mem::replace(old, new) != new {
            chronicler.chronicle.backlog[code].push((now, new));
        }
    }

    if std::mem::replace(&mut chronicler.holds_revision, holds_revision(&engine.state)) == holds_revision(&engine.state)
    {
        return;
    }
    let held: BTreeSet<_> =
        held_nodes(&engine.state).filter_map(|(name, held_for)| Some((cluster.nodes.find(name)?, held_for))).collect();
    let holds = &mut chronicler.chronicle.holds;
    chronicler
        .open_holds
        .extract_if(.., |key, _| !held.contains(key))
        .for_each(|(_, hold)| holds[hold].until = Some(now));
    for (node, held_for) in held {
        chronicler.open_holds.entry((node, held_for)).or_insert_with(|| {
            holds.push(Hold { node, held_for, from: now, until: None });
            holds.len() - 1
        });
    }
}

pub fn note_eviction(cluster: &mut Cluster<'_>, node: Option<NodeId>) {
    if let (Some(chronicler), Some(node)) = (&mut cluster.chronicler, node) {
        chronicler.chronicle.evictions.push((cluster.api.now, node));
    }
}
