//! Whether one more candidate may go, given those that are taken already.

use super::candidates::PreemptionReason;
use super::search::Search;
use crate::model::FairRule;

/// The terms of one search.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    /// The gang may take from any borrower, and must then end within its queue's share.
    pub within_share: bool,
    pub keeps_budgets: bool,
}

impl Pass {
    /// In the order in which they are tried.
    pub fn all(search: &Search<'_>) -> Vec<Pass> {
        let has = |reason| search.units.iter().any(|unit| unit.class.reason == reason);
        let shares: &[bool] = match has(PreemptionReason::ReclaimWithinShare) {
            false => &[false],
            true if has(PreemptionReason::Reclaim) || has(PreemptionReason::WhileBorrowing) => &[false, true],
            true => &[true, false],
        };
        let budgets: &[bool] = if search.budgets.is_empty() { &[false] } else { &[true, false] };
        let passes = budgets
            .iter()
            .flat_map(|&keeps_budgets| shares.iter().map(move |&within_share| Pass { within_share, keeps_budgets }));
        passes.collect()
    }

    pub fn admits(self, reason: PreemptionReason) -> bool {
        self.within_share || reason != PreemptionReason::ReclaimWithinShare
    }
}

impl Search<'_> {
    /// Takes the unit if the rules allow it, and says whether it did.
    pub(super) fn try_take(&mut self, index: usize) -> bool {
        let rules = self.tx.quotas.fair_rules.clone();
        self.try_take_under(index, &rules)
    }

    pub(super) fn try_take_under(&mut self, index: usize, rules: &[FairRule]) -> bool {
        let queue = self.preemptor.key.queue;
        let other = self.units[index].queue;
        let reason = self.units[index].class.reason;
        let is_reclaimed = other != queue && reason != PreemptionReason::Backfill;
        if !self.is_spare(index) || is_reclaimed && !self.still_borrows(index) {
            return false;
        }
        let quotas = &self.tx.quotas;
        let preemptor_share = self.shares.get(quotas.apart_from(queue, other).count().wrapping_sub(1)).copied();
        let rivals = preemptor_share
            .zip(quotas.apart_from(other, queue).last())
            .filter(|_| reason == PreemptionReason::FairSharing);
        let before = rivals.map(|(_, theirs)| quotas.weighted_share(theirs));
        self.take(index, true);
        let is_fair = rivals.zip(before).is_none_or(|((share, theirs), before)| {
            rules.iter().any(|rule| match rule {
                FairRule::LessThanOrEqualToFinalShare => share <= self.tx.quotas.weighted_share(theirs),
                FairRule::LessThanInitialShare => share < before,
            })
        });
        let is_allowed = is_fair
            && (!is_reclaimed || self.keeps_guarantee(index))
            && (reason != PreemptionReason::DonorReclaim || !self.tx.quotas.is_below_floor(other))
            && (!self.pass.keeps_budgets || self.budgets.are_kept());
        if !is_allowed {
            self.take(index, false);
        }
        is_allowed
    }

    /// Whether its gang would still have its minimum, unless the unit is the whole gang.
    fn is_spare(&self, index: usize) -> bool {
        let unit = &self.units[index];
        let Some(terms) = self.tx.admitted_gangs.all[unit.gang].terms.as_ref().filter(|_| !unit.class.entire_gang)
        else {
            return true;
        };
        let allocation = &self.tx.allocations[unit.allocations[0]];
        let taken = |role| self.members_taken.get(&(unit.gang, role)).copied().unwrap_or(0);
        allocation.removals == 0
            && taken(None) < terms.surplus
            && terms.role_surplus.get(&allocation.role).is_none_or(|&most| taken(Some(allocation.role.clone())) < most)
    }

    /// Whether its queue, and each ancestor that isn't the preemptor's too, borrows something that it uses. A queue
    /// borrows all of a gang that uses nothing of what the queue deserves.
    fn still_borrows(&self, index: usize) -> bool {
        let unit = &self.units[index];
        let quotas = &self.tx.quotas;
        let charges =
            || unit.allocations.iter().filter_map(|&allocation| self.tx.allocations[allocation].charge.as_ref());
        if unit.class.reason == PreemptionReason::DonorReclaim {
            let is_over = |other_pair| {
                charges().flat_map(|charge| charge.sum.iter()).any(|(pair, _)| quotas.is_above_cut_of(other_pair, pair))
            };
            let mut path = quotas.apart_from(unit.queue, self.preemptor.key.queue);
            return path
                .all(|ancestor| is_over(ancestor) || ancestor != unit.queue && quotas[ancestor].parent.is_none());
        }
        quotas.apart_from(unit.queue, self.preemptor.key.queue).all(|ancestor| {
            unit.uses.iter().any(|(pair, _)| quotas.is_borrower(ancestor, pair))
                || quotas[ancestor].is_shared()
                    && charges().all(|charge| charge.sum.iter().all(|(pair, _)| quotas.is_soft(ancestor, pair)))
        })
    }

    /// Of every resource that the unit uses, contested or not.
    fn keeps_guarantee(&self, index: usize) -> bool {
        let unit = &self.units[index];
        let quotas = &self.tx.quotas;
        let charges = unit.allocations.iter().filter_map(|&allocation| self.tx.allocations[allocation].charge.as_ref());
        let pairs = || charges.clone().flat_map(|charge| charge.sum.iter());
        quotas.apart_from(unit.queue, self.preemptor.key.queue).filter(|&ancestor| quotas[ancestor].is_shared()).all(
            |ancestor| {
                pairs().all(|(pair, _)| quotas[ancestor].cell(pair).after.gross >= quotas.guarantee(ancestor, pair))
            },
        )
    }
}
