//! Whom a waiting gang is sure to be allowed to evict, without a search.

use super::candidates::{may_preempt_at_all, permits};
use super::cycles::takers_of;
use crate::engine::queue::Attempt;
use crate::engine::state::{State, Sum};
use crate::model::{GangId, IndexSet, Victims};

pub struct EvictionReach {
    attempt: Attempt,
    total: Sum,
    /// Its policies in its own queue and in others, as far as it can use them at once.
    within: Victims,
    reclaim: Victims,
    takers: IndexSet<GangId>,
}

impl EvictionReach {
    /// `is_entitled` says whether the sum will be within its queue's share when the gang's time comes.
    pub fn of(state: &State, attempt: &Attempt, total: &Sum, is_entitled: bool) -> EvictionReach {
        let policy = state.quotas[attempt.key.queue].spec.preemption;
        let is_prompt = attempt.key.preempts && state.delays.min_runtime.is_zero() && state.delays.notice.is_zero();
        let only_if = |holds: bool, victims| if is_prompt && holds { victims } else { Victims::Never };
        EvictionReach {
            attempt: attempt.clone(),
            total: total.clone(),
            within: only_if(may_preempt_at_all(state, attempt, total), policy.within),
            reclaim: only_if(is_entitled, policy.reclaim),
            takers: takers_of(state, attempt.gang),
        }
    }

    /// Of a gang that runs.
    pub fn covers(&self, state: &State, gang: Option<GangId>) -> bool {
        gang.is_some_and(|gang| self.would_cover(state, gang, &Sum::default()))
    }

    /// Of a gang that runs once its queue has paid so much more.
    pub fn would_cover(&self, state: &State, gang: GangId, more: &Sum) -> bool {
        let (quotas, ours) = (&state.quotas, self.attempt.key.queue);
        let Some(admitted) = state.admitted.get(gang).filter(|admitted| !admitted.was_hero) else { return false };
        let Some((theirs, terms)) = admitted.queue.zip(admitted.terms.as_ref()) else { return false };
        let is_borrowing = |queue| {
            let pairs = || self.total.iter().map(|(pair, _)| pair);
            quotas[queue].spec.reclaimable
                && pairs().any(|pair| quotas.would_be_borrower(queue, pair, more.get(pair)))
                && pairs().all(|pair| quotas[queue].cell(pair).after.gross >= quotas.guarantee(queue, pair))
        };
        let is_allowed = if theirs == ours {
            permits(self.within, &self.attempt, terms)
        } else {
            permits(self.reclaim, &self.attempt, terms)
                && quotas[theirs].root == quotas[ours].root
                && quotas.apart_from(theirs, ours).all(is_borrowing)
        };
        is_allowed && !terms.protected && !self.takers.contains(&gang)
    }
}
