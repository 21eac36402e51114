//! A victim is out of line until its Job is suspended, or its pods are made again. It keeps its place meanwhile: a gang
//! that it would evict on its return doesn't start.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::Victim;
use crate::engine::preemption::permits_terms;
use crate::engine::queue::SchedulingQueue;
use crate::engine::state::State;
use crate::model::{GangId, Time, Urgency, Victims};

/// No longer than this, since it may never come back.
const RETURN_WITHIN: Duration = Duration::from_secs(1);
/// Of so many victims at most, since every turn looks at them all.
const MAX_RETURNING: usize = 256;

/// The victims that are yet to be in line again, and until when they are waited for.
#[derive(Clone, Default)]
pub struct ReturningVictims(BTreeMap<GangId, Time>);

impl ReturningVictims {
    pub(super) fn expect_back(&mut self, state: &State, victims: &[Victim]) {
        let now = state.now;
        self.0.retain(|_, until| *until > now);
        let comes_back = |victim: &&Victim| {
            victim.entire_gang
                && !victim.pods.is_empty()
                && state.terms_of(victim.gang).is_some_and(|terms| !terms.bare)
        };
        let room = MAX_RETURNING.saturating_sub(self.0.len());
        self.0.extend(victims.iter().filter(comes_back).take(room).map(|victim| (victim.gang, now + RETURN_WITHIN)));
    }

    /// The gang is in line again, or gone.
    pub(in crate::engine) fn stop_expecting(&mut self, state: &mut State, gang: GangId) {
        let queue = self.0.remove(&gang).and_then(|_| state.admitted.get(gang)?.queue);
        if let Some(queue) = queue {
            state.quotas.touch(queue);
        }
    }

    /// Until when the gang has to wait for a victim that could evict it.
    pub(super) fn victim_due_back(&self, state: &State, pending: &SchedulingQueue, gang: GangId) -> Option<Time> {
        let class = pending.class_of(gang).filter(|class| class.key.urgency == Urgency::Normal)?;
        let mut expected = self.0.iter().filter(|(_, until)| **until > state.now);
        let could_evict = |victim: GangId| {
            let admitted = state.admitted.get(victim)?;
            let (queue, theirs) = admitted.queue.zip(admitted.terms.as_ref())?;
            let (quotas, policy) = (&state.quotas, state.quotas[queue].spec.preemption);
            let policy = match queue == class.key.queue {
                true => policy.within,
                false if quotas[queue].root == class.root && class.queue_rank.height > 0 => policy.reclaim,
                false => Victims::Never,
            };
            Some(permits_terms(policy, theirs.priority, theirs.queued, state.terms_of(gang)?))
        };
        expected.find(|(victim, _)| could_evict(**victim) == Some(true)).map(|(_, until)| *until)
    }
}
