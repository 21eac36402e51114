//! What can be said of an ask's places by counting, without the solver.

use super::Engine;
use super::ask::Ask;
use super::cluster::NodeId;
use super::tally::{Tally, Want};
use crate::model::{Closeness, IndexMap};

/// Further sizes of pod are left to the solver.
const MAX_SIZES: usize = 8;

/// An ask as far as it can be counted.
pub struct Outline {
    /// By size of pod, the largest first.
    pub wants: Vec<Want>,
    /// The rule that keeps all pods of the first size in one domain, and the nodes of those that are placed.
    pub bound: Option<(Closeness, Vec<NodeId>)>,
    /// Whether the gang fits just if the count says so.
    pub is_exact: bool,
}

impl Engine {
    /// The nodes by domain of the widest level that the rule allows. With anchors, only the domain of most of them.
    pub(super) fn domains_under(&mut self, rule: &Closeness, anchors: &[NodeId], nodes: &[NodeId]) -> Vec<Vec<NodeId>> {
        let levels = self.cluster.levels(&rule.ladder);
        let Some(level) = levels.rungs.iter().rfind(|level| Some(level.height) <= rule.limit) else {
            return Vec::new();
        };
        let mut domains = level.split(nodes);
        if let Some((home, _)) = level.split(anchors).into_iter().max_by_key(|(_, anchors)| anchors.len()) {
            domains.retain(|domain, _| *domain == home);
        }
        domains.into_values().collect()
    }

    /// A count that lacks nothing if the ask fits, and whether the converse holds too. Only equal pods have one.
    pub(super) fn tally_for(&mut self, ask: &Ask) -> Option<(Tally, bool)> {
        let outline = Some(self.outline(ask)).filter(|_| ask.kinds.len() == 1)?;
        let mut want = outline.wants.first()?.clone();
        let has_slices = want.slice > 1;
        if let Some(homes) = self.homes(&outline).filter(|_| !has_slices) {
            (want.cells, want.slice) = (homes, want.count.max(1));
        }
        Some((Tally::new(want, &self.cluster), outline.is_exact))
    }

    /// The nodes of each domain that could take all pods of the first size.
    pub(super) fn homes(&mut self, outline: &Outline) -> Option<Vec<Vec<NodeId>>> {
        let ((rule, anchors), first) = outline.bound.as_ref().zip(outline.wants.first())?;
        let mut nodes: Vec<NodeId> = first.nodes().collect();
        nodes.sort_unstable();
        Some(self.domains_under(rule, anchors, &nodes))
    }

    pub(super) fn outline(&mut self, ask: &Ask) -> Outline {
        let mut sizes = IndexMap::<_, Vec<usize>>::default();
        for (index, kind) in ask.batches.iter().map(|batch| &ask.kinds[batch.kind]).enumerate() {
            let rules = &kind.shape.rules;
            sizes
                .entry((&kind.shape.footprint.requests, &rules.selector, &rules.queue_selector))
                .or_default()
                .push(index);
        }
        sizes.sort_by_cached_key(|_, batches| ask.batches[batches[0]].kind);
        let parts = &ask.layout.parts;
        let path = |batch: usize| std::iter::successors(Some(ask.batches[batch].part), |&part| parts.get(part)?.parent);
        let limit = |part: usize| parts.get(part)?.closeness.as_ref().filter(|rule| rule.limit.is_some());
        let (mut wants, mut bound, mut has_slices) = (Vec::new(), None, false);
        for batches in sizes.values().take(MAX_SIZES) {
            let pods_in = |part| {
                batches.iter().filter(|&&own| path(own).any(|own| own == part)).map(|&own| ask.batches[own].count).sum()
            };
            let (index, count) =
                (ask.batches[batches[0]].kind, batches.iter().map(|&own| ask.batches[own].count).sum::<u32>());
            let nodes: Vec<NodeId> = self.cluster.filter(&ask.kinds[index].shape.rules).nodes().collect();
            let limited = path(batches[0]).filter_map(|part| Some((part, limit(part)?, pods_in(part))));
            let (wide, narrow): (Vec<(usize, &Closeness, u32)>, Vec<_>) =
                limited.partition(|(.., pods)| *pods == count);
            if let Some((part, rule, _)) = wide.first().filter(|_| wants.is_empty()) {
                let anchors = parts[*part].anchors.iter().filter_map(|name| self.cluster.find(name));
                bound = Some((Closeness::clone(rule), anchors.collect()));
            }
            let (slice, cells) = match narrow.first() {
                Some((_, rule, pods)) => (*pods, self.domains_under(rule, &[], &nodes)),
                None => (1, nodes.iter().map(|&node| vec![node]).collect()),
            };
            has_slices |= !narrow.is_empty();
            let is_solitary = ask.has_relations
                && nodes.first().is_some_and(|&node| self.solver(ask).relations.is_solitary(index, node));
            let (request, most_per_node) =
                (ask.kinds[index].load.request.iter().collect(), if is_solitary { 1 } else { count });
            let count = if sizes.len() == 1 { count.min(ask.missing.total.max(1)) } else { count };
            wants.push(Want { request, count, most_per_node, slice: slice.max(1), cells });
        }
        Outline {
            wants,
            bound,
            is_exact: ask.kinds.len() == 1 && !ask.has_relations && !has_slices && parts.len() <= 1,
        }
    }
}

impl Want {
    pub fn within(&self, domain: &[NodeId]) -> Want {
        let cells = match self.slice {
            1 => domain.iter().map(|&node| vec![node]).collect(),
            _ => self
                .cells
                .iter()
                .filter(|cell| cell.iter().all(|node| domain.binary_search(node).is_ok()))
                .cloned()
                .collect(),
        };
        Want { request: self.request.clone(), cells, ..*self }
    }
}
