//! The policy for a gang in a queue: whether one more candidate may go, given those that are taken already.

use std::cmp::Reverse;

use super::candidates::shares_with;
use super::units::VictimClass;
use super::{EvictionUnit, VictimPolicy, VictimSearch};
use crate::engine::PreemptionReason;
use crate::engine::placement::STEP_BUDGET;
use crate::engine::queue::{Attempt, FlavorAssignment};
use crate::engine::state::{Allocation, FlavorResourceId, FreedResources, QueueId, State};
use crate::model::{Amount, FairRule};

/// The terms of one search.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    /// The gang may take from any borrower, and must then end within its queue's share.
    pub within_share: bool,
    pub keeps_budgets: bool,
    /// Under fair sharing, while the order of the victims is worked out rule by rule.
    pub only_rule: Option<FairRule>,
}

impl Pass {
    /// In the order in which they are tried.
    pub fn all(search: &QueueSearch<'_>) -> Vec<Pass> {
        let has = |reason| search.units.iter().any(|unit| unit.class.reason == reason);
        let shares: &[bool] = match has(PreemptionReason::ReclaimWithinShare) {
            false => &[false],
            true if has(PreemptionReason::Reclaim) || has(PreemptionReason::WhileBorrowing) => &[false, true],
            true => &[true, false],
        };
        let budgets: &[bool] = if search.budgets.is_empty() { &[false] } else { &[true, false] };
        let pass = |keeps_budgets, within_share| Pass { within_share, keeps_budgets, only_rule: None };
        budgets.iter().flat_map(|&keeps| shares.iter().map(move |&within| pass(keeps, within))).collect()
    }

    pub fn admits(self, reason: PreemptionReason) -> bool {
        self.within_share || reason != PreemptionReason::ReclaimWithinShare
    }
}

/// For a gang of more pods, a probe for each victim would take too long, so its places are counted first.
const PROBED_PODS: u32 = 64;

pub type QueueSearch<'a> = VictimSearch<'a, QueuePolicy<'a>>;

pub struct QueuePolicy<'a> {
    pub attempt: &'a Attempt,
    pub assignment: &'a FlavorAssignment,
    pub pass: Pass,
    pub is_fair: bool,
    pub is_count_exact: bool,
    /// Under fair sharing, those of the gang's queue and of its ancestors, with the gang added.
    shares: Vec<Amount>,
    /// By unit, whether taking it obliges the gang to end within its queue's share.
    obliges: Vec<bool>,
    /// How many allocations of such units are taken.
    pub obliging: Amount,
}

impl<'a> QueuePolicy<'a> {
    /// Its units are in order, the cheapest first.
    pub fn search(
        state: &'a mut State,
        attempt: &'a Attempt,
        assignment: &'a FlavorAssignment,
        mut units: Vec<EvictionUnit>,
    ) -> QueueSearch<'a> {
        units.sort_by_key(|unit| {
            (unit.class, unit.work, Reverse(unit.queued), Reverse(unit.allocations.first().copied()))
        });
        let policy = QueuePolicy {
            attempt,
            assignment,
            pass: Pass::default(),
            is_fair: state.quotas.is_fair(attempt.key.queue),
            is_count_exact: false,
            shares: shares_with(state, attempt, &assignment.total),
            obliges: units.iter().map(|unit| unit.class.reason == PreemptionReason::ReclaimWithinShare).collect(),
            obliging: 0,
        };
        let mut search = VictimSearch::new(state, units, policy);
        search.policy.is_count_exact =
            assignment.pod_sets.pods() > PROBED_PODS && search.count_places(&assignment.pod_sets);
        search
    }
}

impl VictimPolicy for QueuePolicy<'_> {
    const FREES: FreedResources = FreedResources::RoomAndQuota;
    const MAX_STEPS: u64 = 2 * STEP_BUDGET;

    fn try_take(search: &mut VictimSearch<'_, Self>, index: usize) -> bool {
        let QueuePolicy { attempt, pass, .. } = search.policy;
        let EvictionUnit { queue: theirs, class: VictimClass { reason, .. }, .. } = search.units[index];
        let ours = attempt.key.queue;
        let is_reclaimed = theirs != ours && reason != PreemptionReason::Backfill;
        if is_reclaimed && !still_borrows(&search.tx, ours, &search.units[index]) {
            return false;
        }
        let quotas = &search.tx.quotas;
        let our_share = search.policy.shares.get(quotas.apart_from(ours, theirs).count().wrapping_sub(1)).copied();
        let rival = quotas.apart_from(theirs, ours).last().filter(|_| reason == PreemptionReason::FairSharing);
        let before = rival.map(|rival| (rival, quotas.weighted_share(rival)));
        if our_share.zip(before).is_some_and(|(share, (_, before))| share > before) {
            return false;
        }
        search.take(index, true);

        let quotas = &search.tx.quotas;
        let is_fair = our_share.zip(before).is_none_or(|(share, (rival, before))| {
            let mut rules = quotas.fair_rules.iter().filter(|&&rule| pass.only_rule.is_none_or(|only| only == rule));
            rules.any(|rule| match rule {
                FairRule::LessThanOrEqualToFinalShare => share <= quotas.weighted_share(rival),
                FairRule::LessThanInitialShare => share < before,
            })
        });
        let is_allowed = is_fair
            && (!is_reclaimed || keeps_guarantee(&search.tx, ours, &search.units[index]))
            && (reason != PreemptionReason::DonorReclaim || !quotas.is_below_floor(theirs))
            && (!pass.keeps_budgets || search.budgets.are_kept());
        if !is_allowed {
            search.take(index, false);
        }
        is_allowed
    }

    fn count(&mut self, unit: usize, _: &Allocation, sign: Amount) {
        self.obliging -= if self.obliges[unit] { sign } else { 0 };
    }
}

fn pairs_of<'a>(state: &'a State, unit: &'a EvictionUnit) -> impl Iterator<Item = FlavorResourceId> {
    let charges = state.allocations.each(&unit.allocations).filter_map(|allocation| allocation.charge.as_ref());
    charges.flat_map(|charge| charge.sum.iter()).map(|(pair, _)| pair)
}

/// Whether its queue, and each ancestor that isn't the preemptor's too, borrows something that it uses. A queue
/// borrows all of a gang that uses nothing of what the queue deserves.
fn still_borrows(state: &State, ours: QueueId, unit: &EvictionUnit) -> bool {
    let quotas = &state.quotas;
    quotas.apart_from(unit.queue, ours).all(|queue| {
        if unit.class.reason == PreemptionReason::DonorReclaim {
            let is_other_root = queue != unit.queue && quotas[queue].parent.is_none();
            return is_other_root || pairs_of(state, unit).any(|pair| quotas.is_above_cut_of(queue, pair));
        }
        unit.uses.iter().any(|(pair, _)| quotas.is_borrower(queue, pair))
            || quotas[queue].is_shared() && pairs_of(state, unit).all(|pair| quotas.is_soft(queue, pair))
    })
}

/// Of every resource that the unit uses, contested or not.
fn keeps_guarantee(state: &State, ours: QueueId, unit: &EvictionUnit) -> bool {
    let quotas = &state.quotas;
    let mut shared = quotas.apart_from(unit.queue, ours).filter(|&queue| quotas[queue].is_shared());
    shared.all(|queue| {
        pairs_of(state, unit).all(|pair| quotas[queue].cell(pair).after.gross >= quotas.guarantee(queue, pair))
    })
}
