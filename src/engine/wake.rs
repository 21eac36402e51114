//! Which refused gangs are worth another trial.

use std::sync::Arc;

use super::ask::{Ask, selectors_of};
use super::cluster::{Cluster, NodeId};
use super::dials::SMALL_TREE;
use super::gates::{Gauge, Reading};
use super::quota::QueueId;
use super::{Effort, Engine};
use crate::model::{GangId, Identity, IndexSet};

/// With more changes than this, trying every sleeper is cheaper than asking which they help.
const WAKE_ALL_ABOVE: usize = 64;

/// What has happened since the sleepers were last looked at.
#[derive(Clone, Default)]
pub struct News {
    /// Nodes that may have more room.
    pub freed: IndexSet<NodeId>,
    /// Whether anything happened that may help any gang with relations or topology.
    pub reshaped: bool,
    /// The first of the pods that came or went.
    pods: Vec<Arc<Identity>>,
}

impl News {
    pub fn note_pod(&mut self, identity: &Arc<Identity>) {
        if self.pods.len() <= WAKE_ALL_ABOVE && self.pods.last() != Some(identity) {
            self.pods.push(identity.clone());
        }
    }
}

impl Engine {
    /// The first gang that is worth a trial.
    pub(super) fn next_in_line(&mut self, effort: &mut Effort) -> Option<GangId> {
        self.cluster.update_index();
        self.wake_for_quota();
        self.review_starving(effort);
        self.wake_for_room();
        self.wake_for_quota();
        self.first_at_open_gate()
    }

    /// Shares are parts of what the heroes leave.
    pub(super) fn settle_shares(&mut self) {
        let Cluster { in_service, capacity, .. } = &self.cluster;
        if self.estates.is_empty() {
            return self.quotas.settle_shares(in_service, capacity);
        }
        let left = self.estates.values().fold(in_service.clone(), |left, estate| left.beyond(&estate.taken));
        self.quotas.settle_shares(&left, capacity);
    }

    fn wake_for_quota(&mut self) {
        self.settle_shares();
        while let Some(queue) = self.dials.with_prey.pop() {
            self.wake_in(queue);
        }
        let mut moved = Vec::new();
        while let Some(queue) = self.quotas.take_touched() {
            self.wake_in(queue);
            let Some(top) = self.quotas.below_root(queue).last() else { continue };
            moved.push(if self.is_ordered_by_share(top) { top } else { queue });
        }
        while let Some(root) = self.dials.raise_borrowings(self.now) {
            let gauge = Gauge::Queue(root, Reading::Borrowings);
            self.stir(gauge, |own| own == gauge);
        }
        moved.sort_unstable();
        moved.dedup();
        for top in moved {
            if self.quotas.is_fair(top) {
                self.dials.set_share(self.quotas[top].root, top, self.quotas.weighted_share(top));
                let gauge = Gauge::Queue(self.quotas[top].root, Reading::TopShare);
                self.stir(gauge, |own| own == gauge);
            }
            self.quotas.subtree(top).into_iter().for_each(|queue| self.reorder(queue));
        }
    }

    /// Looks at the gauges of the queue and of its ancestors.
    fn wake_in(&mut self, queue: QueueId) {
        let root = self.quotas[queue].root;
        let matters = || self.quotas[root].size > SMALL_TREE || self.quotas[queue].borrows();
        if self.line.gates.has_any(Gauge::Queue(root, Reading::Borrowings)) && matters() {
            self.dials.note_borrowing(root, self.quotas[root].size);
        }
        let mut next = Some(queue);
        while let Some(queue) = next {
            self.stir(
                Gauge::Queue(queue, Reading::Changes),
                |gauge| matches!(gauge, Gauge::Queue(own, _) if own == queue),
            );
            next = self.quotas[queue].parent;
        }
    }

    fn wake_for_room(&mut self) {
        if self.news.reshaped || !self.news.freed.is_empty() {
            self.dials.releases += 1;
            self.stir(Gauge::Releases, |gauge| !matches!(gauge, Gauge::Queue(..)));
        }
        // Room beside a gang's pods makes their eviction worth more. Whoever waits for that also waits for `Nodes`.
        if self.line.gates.has_any(Gauge::Nodes) {
            for gang in self.news.freed.iter().flat_map(|&node| self.residents.gangs_on(node)) {
                let listed = self.tenants.get(gang).and_then(|tenant| tenant.listed);
                listed.into_iter().for_each(|([queue, _], priority)| self.dials.note_prey(queue, true, priority));
            }
        }
        self.wake_classes();
        while let Some(class) = self.classes.woken.pop() {
            self.stir(Gauge::Room(class), |gauge| gauge == Gauge::Room(class));
        }
    }

    fn wake_classes(&mut self) {
        let News { freed, reshaped, pods } = std::mem::take(&mut self.news);
        if reshaped || !pods.is_empty() {
            let looks_for = |ask: &Ask| {
                let mut selectors = ask.kinds.iter().flat_map(|kind| selectors_of(&kind.shape));
                selectors.any(|selector| {
                    pods.len() > WAKE_ALL_ABOVE || pods.iter().any(|pod| self.namespaces.selects(selector, pod))
                })
            };
            // That helps no gang, but its ask and its reason are out of date.
            let is_newly_repelled = |ask: &Ask| {
                let is_repelled = |identity| !self.residents.terms_against(identity, &self.namespaces).is_empty();
                !ask.has_relations && ask.kinds.iter().any(|kind| is_repelled(&kind.identity))
            };
            self.classes.wake_sensitive(|ask| reshaped || looks_for(ask) || is_newly_repelled(ask));
        }
        if freed.is_empty() {
            return;
        }
        // A gang's own holds make a node roomier for it than the node looks.
        for (&gang, lane) in self.tenants.holders.iter().filter_map(|gang| Some((gang, self.line.lane_of(*gang)?))) {
            if self.tenants.holds(gang).iter().any(|&seat| freed.contains(&self.residents[seat].seat.node)) {
                lane.offer.variants.iter().chain(&lane.offer.smallest).for_each(|own| self.classes.wake(own.class));
            }
        }
        self.cluster.update_index();
        let freed: Vec<_> =
            freed.into_iter().filter_map(|id| Some((&self.cluster[id], self.cluster.key(id)?))).collect();
        let Some(accelerators) = freed.iter().map(|(_, key)| key.level).max() else { return };
        self.classes.wake_within(accelerators.into(), |ask| {
            freed.len() > WAKE_ALL_ABOVE
                || ask.kinds.iter().any(|kind| {
                    freed.iter().any(|(slot, _)| {
                        slot.free.fits(&kind.load.request)
                            && slot.node.as_ref().is_some_and(|node| kind.shape.rules.obstacle(node).is_none())
                    })
                })
        });
    }
}
