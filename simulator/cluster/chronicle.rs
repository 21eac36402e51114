//! Writes down what only the pictures need: the backlog, holds and evictions through time.

use std::collections::{BTreeMap, BTreeSet};

use super::Cluster;
use super::nodes::NodeId;
use crate::engine::HeldFor;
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

impl Cluster<'_> {
    /// At the end of an instant, when its waits are booked.
    pub(super) fn write_chronicle(&mut self) {
        let (Some(chronicler), Some(ledger)) = (&mut self.chronicler, &self.ledger) else { return };
        let now = self.api.now;
        let engine = self.scheduler.engine();
        for (code, (old, &new)) in chronicler.backlog.iter_mut().zip(&ledger.backlog).enumerate() {
            if std::mem::replace(old, new) != new {
                chronicler.chronicle.backlog[code].push((now, new));
            }
        }

        if std::mem::replace(&mut chronicler.holds_revision, engine.holds_revision()) == engine.holds_revision() {
            return;
        }
        let held: BTreeSet<_> =
            engine.held_nodes().filter_map(|(name, held_for)| Some((self.nodes.find(name)?, held_for))).collect();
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

    pub(super) fn note_eviction(&mut self, node: Option<NodeId>) {
        if let (Some(chronicler), Some(node)) = (&mut self.chronicler, node) {
            chronicler.chronicle.evictions.push((self.api.now, node));
        }
    }
}
