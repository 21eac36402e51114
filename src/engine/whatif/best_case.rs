//! The cluster as it may be one day.

use std::sync::Arc;

use crate::engine::Engine;
use crate::model::{Node, Strategy};

impl Engine {
    /// Changes whenever what fits the empty cluster may have.
    pub fn nodes_revision(&self) -> u64 {
        self.empty.epoch()
    }

    /// The same queues without any pod, on the nodes that `best` makes of the present ones.
    pub fn without_pods(&self, best: impl Fn(&Node) -> Node) -> Engine {
        let mut engine = Engine {
            catalog: self.catalog.clone(),
            cluster: self.empty.clone(),
            empty: self.empty.clone(),
            namespaces: self.namespaces.clone(),
            storage: self.storage.clone(),
            ..Engine::new(Strategy::Pack, self.order, Default::default())
        };
        for (_, node) in self.empty.nodes() {
            engine.set_node(&node.name, Some(Arc::new(best(node))));
        }
        engine.set_queues(self.quotas.whole_tree(Vec::new()));
        engine.settle_shares();
        engine
    }
}
