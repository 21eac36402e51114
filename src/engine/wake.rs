//! Which refused gangs are worth another trial.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Engine;
use super::ask::{Ask, selectors_of};
use super::classes::Classes;
use super::cluster::{Cluster, NodeId};
use super::gates::{Gate, Gauge, Reading};
use super::quota::{QueueId, Quotas, UNLIMITED};
use super::residents::Residents;
use super::tenants::Tenants;
use crate::model::{Amount, GangId, HashMap, Identity, IndexSet, Time};

/// With more changes than this, trying every sleeper is cheaper than asking which they help.
const WAKE_ALL_ABOVE: usize = 64;

/// What has happened since the sleepers were last looked at.
#[derive(Default)]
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

/// The gauges that nothing else keeps.
#[derive(Default)]
pub struct Dials {
    releases: Amount,
    /// The fair share of each child of a root, and the same by root and share.
    shares: HashMap<QueueId, Amount>,
    top_shares: BTreeSet<(QueueId, Amount, QueueId)>,
}

/// All that gauges are read from.
struct Panel<'a> {
    quotas: &'a Quotas,
    classes: &'a Classes,
    cluster: &'a Cluster,
    tenants: &'a Tenants,
    residents: &'a Residents,
    dials: &'a Dials,
    now: Time,
}

/// It borrows no more of the engine than it needs, so that the line can change while it is read.
macro_rules! panel {
    ($engine:ident) => {
        Panel {
            quotas: &$engine.quotas,
            classes: &$engine.classes,
            cluster: &$engine.cluster,
            tenants: &$engine.tenants,
            residents: &$engine.residents,
            dials: &$engine.dials,
            now: $engine.now,
        }
    };
}

impl Panel<'_> {
    fn read(&self, gauge: Gauge) -> Amount {
        let Panel { quotas, classes, cluster, tenants, residents, dials, now } = self;
        match gauge {
            Gauge::Always => 0,
            Gauge::Room(class) => (!classes.is_refused(class)).into(),
            Gauge::Releases => dials.releases,
            Gauge::Nodes => cluster.epoch().into(),
            Gauge::Free(resource) => cluster.free.get(resource),
            Gauge::Queue(queue, Reading::Changes) => quotas[queue].changes.into(),
            Gauge::Queue(queue, Reading::Weakness) => {
                tenants.exposed(queue).next().map_or(-UNLIMITED, |(priority, _)| -Amount::from(priority))
            }
            Gauge::Queue(root, Reading::TopShare) => {
                dials.top_shares.range((root, 0, 0)..(root + 1, 0, 0)).next_back().map_or(0, |(_, share, _)| *share)
            }
            Gauge::Vacated(gang) => tenants.awaited_by(gang, residents, *now).next().is_none().into(),
            Gauge::Places(class) => classes.all.get(class).map_or(0, |class| class.places(cluster).into()),
            Gauge::Queue(root, Reading::Borrowings) => quotas[root].borrowings.into(),
            Gauge::Queue(queue, Reading::Headroom { pair, now }) => quotas[queue].cell(pair).headroom(now),
            Gauge::Queue(queue, Reading::Slack(pair)) => quotas.slack(queue, pair),
        }
    }
}

impl Engine {
    pub(super) fn read(&self, gauge: Gauge) -> Amount {
        panel!(self).read(gauge)
    }

    /// The gate that opens when the gauge has risen by so much.
    pub(super) fn gate(&self, gauge: Gauge, rise: Amount) -> Gate {
        (gauge, self.read(gauge).saturating_add(rise.max(1)))
    }

    /// The first gang that is worth a trial.
    pub(super) fn next_in_line(&mut self) -> Option<GangId> {
        self.cluster.rank_nodes();
        self.wake_for_room();
        self.wake_for_quota();
        let panel = panel!(self);
        self.line.next(|gauge| panel.read(gauge))
    }

    fn stir(&mut self, first: Gauge, may_have_risen: impl Fn(Gauge) -> bool) {
        let panel = panel!(self);
        self.line.gates.stir(first, may_have_risen, |gauge| panel.read(gauge));
    }

    fn wake_for_quota(&mut self) {
        self.quotas.settle_shares(&self.cluster.in_service, &self.cluster.capacity);
        let touched = self.quotas.take_touched();
        let mut affected: Vec<QueueId> = touched.iter().flat_map(|&queue| self.quotas.path(queue)).collect();
        affected.sort_unstable();
        affected.dedup();
        let mut moved = touched;
        for &queue in &affected {
            let Some(parent) = self.quotas[queue].parent.filter(|&own| self.quotas[own].parent.is_none()) else {
                continue;
            };
            if self.is_ordered_by_share(queue) {
                moved.extend(self.quotas.subtree(queue));
            }
            if self.quotas.is_fair(queue) {
                let share = self.quotas.weighted_share(queue);
                self.dials.shares.insert(queue, share).map(|old| self.dials.top_shares.remove(&(parent, old, queue)));
                self.dials.top_shares.insert((parent, share, queue));
            }
        }
        moved.into_iter().for_each(|queue| self.reorder(queue));
        for queue in affected {
            self.stir(
                Gauge::Queue(queue, Reading::Changes),
                |gauge| matches!(gauge, Gauge::Queue(own, _) if own == queue),
            );
        }
    }

    fn wake_for_room(&mut self) {
        if self.news.reshaped || !self.news.freed.is_empty() {
            self.dials.releases += 1;
            self.stir(Gauge::Releases, |gauge| {
                matches!(gauge, Gauge::Releases | Gauge::Nodes | Gauge::Free(_) | Gauge::Places(_) | Gauge::Vacated(_))
            });
        }
        self.wake_classes();
        for class in std::mem::take(&mut self.classes.woken) {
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
