//! How gauges are read.

use std::collections::{BTreeMap, BTreeSet};

use super::Engine;
use super::classes::Classes;
use super::cluster::Cluster;
use super::gates::{Gate, Gauge, Reading};
use super::quota::{QueueId, Quotas, UNLIMITED};
use super::residents::Residents;
use super::tenants::Tenants;
use crate::model::{Amount, GangId, HashMap, IndexSet, Time};

/// The gauges that nothing else keeps.
#[derive(Default)]
pub struct Dials {
    pub releases: Amount,
    /// By root.
    pub borrowings: HashMap<QueueId, Amount>,
    /// The fair share of each child of a root, and the same by root and share.
    shares: HashMap<QueueId, Amount>,
    top_shares: BTreeSet<(QueueId, Amount, QueueId)>,
    /// By queue and priority, the number of the last news of a gang. News of a lower priority replaces it.
    prey: BTreeMap<(QueueId, i32), Amount>,
    news_count: Amount,
    /// The queues with such news, until they are taken.
    pub with_prey: IndexSet<QueueId>,
}

impl Dials {
    pub fn note_prey(&mut self, queue: QueueId, priority: i32) {
        while let Some((&higher, _)) = self.prey.range((queue, priority)..=(queue, i32::MAX)).next_back()
            && higher.1 > priority
        {
            self.prey.remove(&higher);
        }
        self.news_count += 1;
        self.prey.insert((queue, priority), self.news_count);
        self.with_prey.insert(queue);
    }

    pub fn set_share(&mut self, root: QueueId, child: QueueId, share: Amount) {
        self.shares.insert(child, share).map(|old| self.top_shares.remove(&(root, old, child)));
        self.top_shares.insert((root, share, child));
    }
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
            Gauge::Queue(root, Reading::Borrowings) => dials.borrowings.get(&root).copied().unwrap_or(0),
            Gauge::Queue(queue, Reading::Prey(priority)) => {
                dials.prey.range((queue, i32::MIN)..=(queue, priority)).next_back().map_or(0, |(_, news)| *news)
            }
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

    pub(super) fn first_at_open_gate(&mut self) -> Option<GangId> {
        let panel = panel!(self);
        self.line.next(|gauge| panel.read(gauge))
    }

    pub(super) fn stir(&mut self, first: Gauge, may_have_risen: impl Fn(Gauge) -> bool) {
        let panel = panel!(self);
        self.line.gates.stir(first, may_have_risen, |gauge| panel.read(gauge));
    }
}
