//! Pools whose nodes didn't come. Equal gangs share a backoff, or a long line would go on asking one gang after another.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::queue::FlavorAssignment;
use crate::model::{Backoff, Name, NodeTerm, QueueKey, Requirement, Resources, Time};

/// The pause doubles so often.
const DOUBLINGS: u32 = 2;
const FORGOTTEN_AFTER: Duration = Duration::from_hours(24);

/// What decides which nodes an autoscaler would add. A pod that no pool suits rests only its like.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolKey {
    queue: QueueKey,
    flavors: Vec<Name>,
    largest_pod: Option<(Resources, Vec<Requirement>, Option<Vec<NodeTerm>>)>,
}

impl PoolKey {
    pub fn of(queue: &QueueKey, assignment: &FlavorAssignment) -> PoolKey {
        let largest_pod = assignment.pod_sets.sets.first().map(|pod_set| {
            let rules = &pod_set.shape.rules;
            // Pods that were made to ask have their flavor's selector too.
            let own = rules.selector.0.iter().filter(|own| !rules.queue_selector.0.contains(own));
            (pod_set.shape.footprint.requests.clone(), own.cloned().collect(), rules.affinity.clone())
        });
        PoolKey { queue: queue.clone(), flavors: assignment.flavors(), largest_pod }
    }
}

#[derive(Clone, Default)]
pub struct Backoffs(BTreeMap<PoolKey, Backoff>);

impl Backoffs {
    pub fn until(&self, pool: &PoolKey, now: Time) -> Option<Time> {
        self.0.get(pool).map(|backoff| backoff.until).filter(|until| *until > now)
    }

    /// Those who give up within one pause count once. It gives the end of the pause.
    pub fn fail(&mut self, pool: PoolKey, now: Time, first: Duration) -> Time {
        self.0.retain(|_, backoff| backoff.until + FORGOTTEN_AFTER > now);
        let backoff = self.0.entry(pool).or_default();
        backoff.fail(now, first, first.saturating_mul(1 << DOUBLINGS));
        backoff.until
    }

    pub fn clear(&mut self, pool: &PoolKey) {
        self.0.remove(pool);
    }

    pub fn next_end(&self, after: Time) -> Option<Time> {
        self.0.values().map(|backoff| backoff.until).filter(|until| *until > after).min()
    }

    /// The longest pauses end with the next event, of which a live cluster has plenty. So a simulation comes to rest.
    pub fn next_alarm(&self, after: Time) -> Option<Time> {
        let short = self.0.values().filter(|backoff| backoff.failures <= DOUBLINGS);
        short.map(|backoff| backoff.until).filter(|until| *until > after).min()
    }
}
