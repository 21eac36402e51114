//! The nodes that `filter` left to each pod that isn't Tutti's. Its `bind` may name only one of those.

use std::sync::Arc;

use crate::api::Meta;
use crate::model::{IndexMap, Name};
use crate::scheduler::NodeList;

/// A bind follows within moments, unless volumes are being made. A pod that is forgotten is only tried again.
const MAX_PODS: usize = 4096;
const MAX_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct FilteredNodes {
    /// By UID, the oldest first.
    nodes: IndexMap<Name, Arc<NodeList>>,
    bytes: usize,
}

impl FilteredNodes {
    pub fn grant(&mut self, pod: &Meta, nodes: Arc<NodeList>) {
        self.take(pod);
        self.bytes += nodes.bytes();
        self.nodes.insert(pod.uid.clone(), nodes);
        while (self.nodes.len() > MAX_PODS || self.bytes > MAX_BYTES)
            && let Some((_, oldest)) = self.nodes.shift_remove_index(0)
        {
            self.bytes -= oldest.bytes();
        }
    }

    pub fn take(&mut self, pod: &Meta) -> Option<Arc<NodeList>> {
        self.nodes.shift_remove(&pod.uid).inspect(|nodes| self.bytes -= nodes.bytes())
    }
}
