//! Reads the gauges for which refused gangs wait at `gates`, such as a queue's free quota.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Engine;
use super::classes::Classes;
use super::cluster::Cluster;
use super::gates::{Gate, Gauge, Reading};
use super::quota::{QueueId, Quotas, UNLIMITED};
use super::residents::Residents;
use super::tenants::Tenants;
use crate::model::{Amount, GangId, HashMap, IndexSet, Time};

pub const SMALL_TREE: usize = 32;
const PAUSE_PER_QUEUE: Duration = Duration::from_millis(20);

/// The gauges that nothing else keeps.
#[derive(Clone, Default)]
pub struct Dials {
    pub releases: Amount,
    /// By root: the gauge, and when it last rose.
    borrowings: HashMap<QueueId, (Amount, Time)>,
    /// The roots whose gauge is due to rise, and when.
    pub overdue: BTreeSet<(Time, QueueId)>,
    /// The fair share of each child of a root, and the same by root and share.
    shares: HashMap<QueueId, Amount>,
    top_shares: BTreeSet<(QueueId, Amount, QueueId)>,
    /// By queue, whether it is of room beside a gang, and priority: the number of the last news. News of a lower
    /// priority replaces it.
    prey: BTreeMap<(QueueId, bool, i32), Amount>,
    news_count: Amount,
    /// The queues with such news, until they are taken.
    pub with_prey: IndexSet<QueueId>,
}

impl Dials {
    pub fn note_prey(&mut self, queue: QueueId, beside: bool, priority: i32) {
        while let Some((&higher, _)) = self.prey.range(..=(queue, beside, i32::MAX)).next_back()
            && higher > (queue, beside, priority)
        {
            self.prey.remove(&higher);
        }
        self.news_count += 1;
        self.prey.insert((queue, beside, priority), self.news_count);
        self.with_prey.insert(queue);
    }

    fn last_prey(&self, queue: QueueId, beside: bool, priority: i32) -> Amount {
        self.prey.range((queue, beside, i32::MIN)..=(queue, beside, priority)).next_back().map_or(0, |(_, news)| *news)
    }

    /// Each gang that it wakes looks through the whole tree, so in a large one the gauge rises only now and then.
    pub fn note_borrowing(&mut self, root: QueueId, queues: usize) {
        let pause = PAUSE_PER_QUEUE * queues.saturating_sub(SMALL_TREE) as u32;
        self.overdue.insert((self.borrowings.get(&root).map_or(Time(i64::MIN), |(_, last)| *last + pause), root));
    }

    /// Raises a gauge that is due, and gives its root.
    pub fn raise_borrowings(&mut self, now: Time) -> Option<QueueId> {
        let (_, root) = self.overdue.first().filter(|(due, _)| *due <= now).copied()?;
        self.overdue.pop_first();
        let (count, last) = self.borrowings.entry(root).or_default();
        (*count, *last) = (*count + 1, now);
        Some(root)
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
            Gauge::Queue(root, Reading::Borrowings) => dials.borrowings.get(&root).map_or(0, |(count, _)| *count),
            Gauge::Queue(queue, Reading::Prey(priority)) => dials.last_prey(queue, false, priority),
            Gauge::Queue(queue, Reading::Beside(priority)) => dials.last_prey(queue, true, priority),
            Gauge::Queue(queue, Reading::Headroom(pair)) => {
                let cell = quotas[queue].cell(pair);
                cell.headroom(true).min(cell.headroom(false))
            }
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
