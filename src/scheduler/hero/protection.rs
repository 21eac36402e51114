//! Which reserved nodes autoscalers must leave. A hero's always are, along with their hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Heroes;
use crate::engine::reserved_nodes;
use crate::model::{Name, Time};
use crate::scheduler::Alarm;
use crate::scheduler::context::Context;

/// Most reservations last a moment. Only a node that has one at two looks in a row is worth a write.
const LOOK_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ReservedNodes {
    lasting: BTreeSet<Name>,
    /// When each was first seen.
    new: BTreeMap<Name, Time>,
    /// Those that an earlier scheduler protected, and until when they stay so. Their reservations take a while to return.
    inherited: BTreeMap<Name, Time>,
    revision: Option<u64>,
    next_look: Time,
}

impl ReservedNodes {
    pub fn contains(&self, node: &Name) -> bool {
        self.lasting.contains(node)
    }

    fn is_settled(&self, revision: u64) -> bool {
        self.revision == Some(revision) && self.new.is_empty() && self.inherited.is_empty()
    }
}

pub fn follow_reserved_nodes(cx: &mut Context, heroes: &mut Heroes) {
    let Heroes { reserved, protected, on_nodes, doubted_nodes, .. } = heroes;
    let revision = cx.engine.state.revision();
    if !cx.config.asks_for_nodes() || reserved.is_settled(revision) {
        return;
    }
    // Room for pods that are being made is given up after `completeWithin`, unless they come in stages.
    let brief = 2 * cx.config.gangs.complete_within;
    if reserved.revision.is_none() {
        let without_hero = protected.keys().filter(|node| !on_nodes.contains_key(*node));
        reserved.inherited = without_hero.map(|node| (node.clone(), cx.now + brief)).collect();
    }
    if cx.now >= reserved.next_look {
        reserved.inherited.retain(|_, until| *until > cx.now);
        let (mut lasting, mut new) = (BTreeSet::from_iter(reserved.inherited.keys().cloned()), BTreeMap::new());
        for (node, is_admitted) in reserved_nodes(&cx.engine.state) {
            let since = reserved.new.get(node).copied().unwrap_or(cx.now);
            let least = if is_admitted { brief } else { LOOK_EVERY };
            if since + least <= cx.now || reserved.contains(node) {
                lasting.insert(node.clone());
            } else {
                new.insert(node.clone(), since);
            }
        }
        new.retain(|node, _| !lasting.contains(node));
        doubted_nodes.extend(lasting.symmetric_difference(&reserved.lasting).cloned());
        (reserved.lasting, reserved.new) = (lasting, new);
        (reserved.revision, reserved.next_look) = (Some(revision), cx.now + LOOK_EVERY);
    }
    cx.timers.set(Alarm::Protection, (!reserved.is_settled(revision)).then_some(reserved.next_look));
}
