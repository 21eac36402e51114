//! Members above the minimum. Their variants have one member each, and once that has its way, others like it follow.

use super::admit::{Grant, Suit};
use super::offer::Variant;
use super::{Effort, Engine};
use crate::model::{Amount, Basis};

/// At one turn they borrow this part of what they could, so that other queues get theirs.
const BORROWING_TURNS: Amount = 8;

impl Engine {
    /// How many members like the variant's one are waiting, unless they have to be placed one by one.
    fn alike(&self, suit: &Suit, variant: &Variant) -> Amount {
        let (own, single) = (self.classes.ask(suit.plea.class), self.classes.ask(variant.class));
        let is_plain = own.is_elastic() && own.layout.parts.is_empty() && !own.has_relations;
        match variant.origins[..] {
            [origin] if is_plain && single.pods() == 1 => own.batches[origin].count.into(),
            _ => 1,
        }
    }

    /// Runs a trial with the variant for so many members.
    fn with_count<T>(
        &mut self,
        suit: &Suit,
        single: &Variant,
        (count, elastic): (Amount, bool),
        trial: impl FnOnce(&mut Self, &Variant) -> T,
    ) -> T {
        let mut counts = vec![0; self.classes.ask(suit.plea.class).batches.len()];
        counts[single.origins[0]] = count as u32;
        let variant = self.variant(&suit.plea, &single.bills, Some(&counts), elastic);
        let result = trial(self, &variant);
        self.classes.release(variant.class);
        result
    }

    pub(super) fn with_more_members(&mut self, suit: &Suit, mut grant: Grant, effort: &mut Effort) -> Grant {
        let (ask, placed) =
            (self.classes.ask(suit.plea.class), Amount::from(self.classes.ask(grant.variant.class).pods()));
        // Until a suspended Job's pods exist, they can't keep their turn against the gangs behind them.
        let is_planned = self.line.get(suit.gang).is_some_and(|waiting| waiting.demand.basis != Basis::Pods);
        let is_planned = is_planned && ask.is_uniform() && ask.has_surplus();
        let waiting = if is_planned { ask.pods().into() } else { self.alike(suit, &grant.variant) };
        if waiting <= placed {
            return grant;
        }
        let one_pod = &grant.variant.bills[ask.batches[grant.variant.origins[0]].kind].sum;
        let count = match self.quotas.affords(suit.plea.queue, one_pod) {
            (0, at_all) => (at_all.min(waiting) + BORROWING_TURNS - 1) / BORROWING_TURNS,
            (within_share, at_all) => within_share.min(at_all).min(waiting),
        };
        let solve = |engine: &mut Engine, more: &Variant| engine.solve(more, effort).ok();
        if count > placed
            && let Some(more) = self.with_count(suit, &grant.variant, (count - placed, true), solve)
        {
            grant.spots.extend(more.spots);
            self.classes.release(more.variant.class);
        }
        grant
    }

    /// Reclaims for many at once, since each would otherwise wait for the victims of the one before.
    pub(super) fn reclaim_for_many(&mut self, suit: &Suit, single: &Variant, effort: &mut Effort) -> Option<Grant> {
        let most = self.alike(suit, single).min(self.quotas.affords(suit.plea.queue, &single.total).0);
        let mut counts = std::iter::successors(Some(most), |count| Some(count / 2)).take_while(|count| *count > 1);
        counts.find_map(|count| {
            self.with_count(suit, single, (count, false), |engine, many| {
                let ouster = engine.find_victims(suit, many, effort).ok()?;
                engine.solve_without(suit, ouster, many, effort)
            })
        })
    }
}
