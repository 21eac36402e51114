//! The cluster as it may be one day.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::state::State;
use crate::model::{Node, Strategy};

/// Changes whenever what fits the empty cluster may have.
pub fn nodes_revision(state: &State) -> u64 {
    state.empty.epoch()
}

/// The same queues without any pod, on the nodes that `best` makes of the present ones.
pub fn without_pods(engine: &Engine, best: impl Fn(&Node) -> Node) -> Engine {
    let State { catalog, empty, namespaces, storage, quotas, .. } = &engine.state;
    let mut copy = Engine::new(Strategy::Pack, engine.pending.order, None, Default::default());
    let (catalog, namespaces, storage) = (catalog.clone(), namespaces.clone(), storage.clone());
    copy.state = State { catalog, cluster: empty.clone(), empty: empty.clone(), namespaces, storage, ..copy.state };
    for (_, node) in empty.nodes() {
        copy.state.set_node(&node.name, Some(Arc::new(best(node))));
    }
    copy.set_queues(quotas.whole_tree(Vec::new()));
    copy.state.settle_shares();
    copy
}
