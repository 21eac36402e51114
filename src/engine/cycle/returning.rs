//! A victim is out of line until its Job is suspended, or its pods are made again. It keeps its place meanwhile: a gang
//! that it would evict on its return doesn't start.

use std::time::Duration;

use crate::engine::preemption::permits_terms;
use crate::engine::{Engine, Victim};
use crate::model::{GangId, Time, Urgency, Victims};

/// No longer than this, since it may never come back.
const RETURN_WITHIN: Duration = Duration::from_secs(1);
/// Of so many victims at most, since every turn looks at them all.
const MAX_RETURNING: usize = 256;

impl Engine {
    pub(super) fn expect_back(&mut self, victims: &[Victim]) {
        let now = self.state.now;
        self.returning.retain(|_, until| *until > now);
        let comes_back = |victim: &&Victim| {
            victim.entire_gang
                && !victim.pods.is_empty()
                && self.state.terms_of(victim.gang).is_some_and(|terms| !terms.bare)
        };
        let room = MAX_RETURNING.saturating_sub(self.returning.len());
        self.returning
            .extend(victims.iter().filter(comes_back).take(room).map(|victim| (victim.gang, now + RETURN_WITHIN)));
    }

    /// The gang is in line again, or gone.
    pub(in crate::engine) fn stop_expecting(&mut self, gang: GangId) {
        let queue = self.returning.remove(&gang).and_then(|_| self.state.admitted.get(gang)?.queue);
        if let Some(queue) = queue {
            self.state.quotas.touch(queue);
        }
    }

    /// Until when the gang has to wait for a victim that could evict it.
    pub(super) fn victim_due_back(&self, gang: GangId) -> Option<Time> {
        let class = self.pending.class_of(gang).filter(|class| class.key.urgency == Urgency::Normal)?;
        let mut expected = self.returning.iter().filter(|(_, until)| **until > self.state.now);
        let could_evict = |victim: GangId| {
            let admitted = self.state.admitted.get(victim)?;
            let (queue, theirs) = admitted.queue.zip(admitted.terms.as_ref())?;
            let (quotas, policy) = (&self.state.quotas, self.state.quotas[queue].spec.preemption);
            let policy = match queue == class.key.queue {
                true => policy.within,
                false if quotas[queue].root == class.root && class.queue_rank.height > 0 => policy.reclaim,
                false => Victims::Never,
            };
            Some(permits_terms(policy, theirs.priority, theirs.queued, self.state.terms_of(gang)?))
        };
        expected.find(|(victim, _)| could_evict(**victim) == Some(true)).map(|(_, until)| *until)
    }
}
