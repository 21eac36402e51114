//! The state of gangs, queues, GPUs and heroes, gathered a few gangs at a time.

use std::collections::BTreeMap;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use super::counters::Seconds;
use crate::cache::health_of;
use crate::engine::{EquivalenceClassId, Stock, accelerator_stocks, shared_class};
use crate::model::{Code, GangId, HashMap, Name, QueueKey, QuotaLine, Time};
use crate::scheduler::{
    GangCounts, GangReading, HeroReading, Partial, Scheduler, read_gang, read_heroes, read_queues, waiting_since,
};

const WAIT_SECONDS: [f64; 12] =
    [2.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3_600.0, 14_400.0, 43_200.0, 86_400.0, 259_200.0, 604_800.0];

#[derive(Default)]
pub struct Census {
    /// When it was completed, by the scheduler's clock and the machine's. A standby has none.
    pub taken: Option<(Time, Instant)>,
    /// `None` is for the gangs whose queue doesn't exist.
    pub queues: BTreeMap<Option<QueueKey>, Row>,
    pub partial: BTreeMap<Partial, Crowd>,
    pub gpus: BTreeMap<Name, Stock>,
    /// By driver: those that are allocated, free and unusable.
    pub devices: BTreeMap<Name, [usize; 3]>,
    pub heroes: Vec<HeroReading>,
}

#[derive(Default)]
pub struct Row {
    pub gangs: GangCounts,
    /// `None` is for those that have yet to get their turn.
    pub waiting: BTreeMap<Option<Code>, Crowd>,
    pub is_active: bool,
    pub lines: Vec<QuotaLine>,
    pub history: Option<History>,
}

/// A queue's counters, which last from census to census for as long as the queue does. A clone shares them.
#[derive(Clone)]
pub struct History {
    pub waits: Histogram,
    pub evictions: Counter,
    pub lost: Seconds,
}

impl Default for History {
    fn default() -> Self {
        History { waits: Histogram::new(WAIT_SECONDS), evictions: Counter::default(), lost: Seconds::default() }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Crowd {
    pub count: u32,
    pub oldest: Option<Time>,
}

impl Crowd {
    fn add(&mut self, since: Option<Time>) {
        self.count += 1;
        self.oldest = self.oldest.into_iter().chain(since).min();
    }
}

/// A census that is under way. Each gang is counted once, as it is when its turn comes.
pub struct CensusRun {
    left: Vec<GangId>,
    codes: HashMap<EquivalenceClassId, Option<Code>>,
    census: Census,
}

impl CensusRun {
    pub fn begin(scheduler: &Scheduler) -> CensusRun {
        let left = scheduler.cache().gangs().map(|(id, _)| id).collect();
        CensusRun { left, codes: HashMap::default(), census: Census::default() }
    }

    /// Says whether there was a gang left to count.
    pub fn count_one(&mut self, scheduler: &mut Scheduler) -> bool {
        let Some(id) = self.left.pop() else { return false };
        let Some(GangReading { queue, counts, partial }) = read_gang(scheduler, id) else { return true };
        if let Some((state, since)) = partial {
            self.census.partial.entry(state).or_default().add(Some(since));
        }
        let row = self.census.queues.entry(queue).or_default();
        row.gangs.add(counts);
        if counts.pending > 0 {
            let code = match shared_class(&scheduler.engine().pending, id) {
                Some(lane) => *self.codes.entry(lane).or_insert_with(|| scheduler.code_of(id)),
                None => scheduler.code_of(id),
            };
            row.waiting.entry(code).or_default().add(waiting_since(scheduler, id));
        }
        true
    }

    /// Queues that are gone lose their history.
    pub fn finish(
        self,
        now: Time,
        scheduler: &mut Scheduler,
        histories: &mut HashMap<Option<QueueKey>, History>,
    ) -> Census {
        let mut queues = self.census.queues;
        queues.entry(None).or_default();
        for (key, lines) in read_queues(scheduler) {
            queues.entry(Some(key)).or_default().lines = lines;
        }
        histories.retain(|key, _| queues.contains_key(key));
        for (key, row) in &mut queues {
            row.is_active = key.as_ref().is_some_and(|key| health_of(scheduler.cache(), key).active);
            row.history = Some(histories.entry(key.clone()).or_default().clone());
        }
        let gpus = accelerator_stocks(&scheduler.engine().state);
        let heroes = read_heroes(scheduler);
        let mut devices = BTreeMap::<Name, [usize; 3]>::new();
        for pool in scheduler.cache().devices.census() {
            let counts = devices.entry(pool.driver.clone()).or_default();
            counts[0] += pool.allocated;
            counts[if pool.is_usable { 1 } else { 2 }] += pool.devices - pool.allocated;
        }
        Census { taken: Some((now, Instant::now())), queues, partial: self.census.partial, gpus, devices, heroes }
    }
}
