//! One gang's turn: quota, place and victims are judged together, and granted together or not at all.

use std::sync::Arc;

use super::ask::Ask;
use super::gates::{Gate, Gauge, Reading};
use super::line::Plea;
use super::offer::{Offer, Variant};
use super::preempt::{Claim, Ouster};
use super::quota::{QueueId, Shortage, Sum};
use super::relations::Surroundings;
use super::solve::{Refusal, Solver};
use super::trial::{Spot, Trial};
use super::{Effort, Engine};
use crate::model::{Amount, GangId, Name, Rank, Source};

/// What placing one pod is taken to cost, in the solver's steps.
const STEPS_PER_POD: u64 = 300;

/// The gang whose turn it is.
#[derive(Clone)]
pub struct Suit {
    pub gang: GangId,
    pub rank: Rank,
    pub plea: Plea,
    /// Quota that is held for it, and that it may keep whatever the limits are by now.
    pub held: Sum,
    pub is_pledged: bool,
    pub may_preempt: bool,
    /// Reservations may be open for it, so what is known of its ask doesn't hold.
    pub passes: bool,
    /// It is starving, and may evict the preemptible gangs that were backfilled.
    pub evicts_guests: bool,
    /// With it, the gang takes back from a hero's donors, and from nobody else.
    pub claim: Option<Claim>,
}

/// Room that is charged to the cluster, and that is in no seat yet.
pub struct Grant {
    pub variant: Variant,
    pub spots: Vec<Spot>,
    pub claims: Vec<(Name, Source)>,
    /// If it is set, the room is free only when these have gone.
    pub ouster: Option<Ouster>,
}

impl Engine {
    /// The gang's holds must be lifted. On refusal, it gives the gates at which to wait.
    pub(super) fn judge(&mut self, suit: &Suit, offer: &Offer, effort: &mut Effort) -> Result<Grant, Vec<Gate>> {
        let mut gates = Vec::new();
        if let Some(grant) = self.try_variants(suit, &offer.variants, &mut gates, effort) {
            return Ok(grant);
        }
        let Some(least) = suit.plea.least else { return Err(gates) };
        let mut gates = Vec::new();
        let smallest = self.try_variants(suit, &offer.smallest, &mut gates, effort).ok_or_else(|| gates.clone())?;
        self.revoke(smallest);
        let mut try_count = |engine: &mut Engine, count: u32| {
            let variant = |own: &Variant| engine.variant(&suit.plea, &own.bills, Some(&[count]), false);
            let sized = Offer { variants: offer.smallest.iter().map(variant).collect(), ..Offer::default() };
            let grant = engine.try_variants(suit, &sized.variants, &mut Vec::new(), effort);
            engine.retract(&sized);
            grant
        };
        let (mut fits, mut too_many) = (least, self.classes.ask(suit.plea.class).pods());
        while fits + 1 < too_many {
            let count = fits.midpoint(too_many);
            match try_count(self, count).map(|grant| self.revoke(grant)) {
                Some(()) => fits = count,
                None => too_many = count,
            }
        }
        try_count(self, fits).ok_or(gates)
    }

    /// Goes through the variants as the queue's fungibility says: each as it is, and each with victims.
    fn try_variants(
        &mut self,
        suit: &Suit,
        variants: &[Variant],
        gates: &mut Vec<Gate>,
        effort: &mut Effort,
    ) -> Option<Grant> {
        let (queue, habit) = (suit.plea.queue, self.quotas[suit.plea.queue].spec.fungibility);
        let mut steps: Vec<_> = (0..variants.len()).flat_map(|index| [(index, false), (index, true)]).collect();
        steps.retain(|&(index, preempts)| !preempts || suit.may_preempt && !variants[index].is_generous);
        steps.sort_by_cached_key(|&(index, preempts)| {
            let total = &variants[index].total;
            let height = match habit.shuns_borrowing {
                false => 0,
                true if preempts && total.iter().all(|(pair, own)| own <= self.quotas[queue].cell(pair).share) => 0,
                true => usize::from(self.quotas.height(queue, total)),
            };
            match () {
                () if habit.prefers_preempting => [height, preempts.into(), index],
                () if habit.preempts_at_once => [height, index, preempts.into()],
                () => [preempts.into(), height, index],
            }
        });
        // Taking back what other queues borrow goes before preempting in the queue itself.
        let mut fallback = None;
        for (step, &(index, preempts)) in steps.iter().enumerate() {
            let variant = &variants[index];
            if !preempts {
                match self.try_as_it_is(suit, variant, effort) {
                    Ok(grant) => return Some(self.with_more_members(suit, grant, effort)),
                    Err(own) => gates.extend(own),
                }
                continue;
            }
            let is_untried = steps[step..].contains(&(index, false));
            if !(is_untried && self.try_as_it_is(suit, variant, effort).map(|grant| self.revoke(grant)).is_ok()) {
                match self.find_victims(suit, variant, effort) {
                    Ok(ouster) if !ouster.takes_from_own_queue() => fallback = Some((variant, ouster, true)),
                    Ok(ouster) => drop(fallback.get_or_insert((variant, ouster, false))),
                    Err(own) => gates.extend(own),
                }
            }
            let is_last = steps.get(step + 1).is_none_or(|next| !next.1);
            if let Some((variant, ouster, _)) = fallback.take_if(|(.., is_best)| is_last || *is_best)
                && let Some(grant) = self
                    .reclaim_for_many(suit, variant, effort)
                    .or_else(|| self.solve_without(suit, ouster, variant, effort))
            {
                return Some(grant);
            }
        }
        None
    }

    fn try_as_it_is(&mut self, suit: &Suit, variant: &Variant, effort: &mut Effort) -> Result<Grant, Vec<Gate>> {
        let (class, no_room) = (variant.class, (Gauge::Room(variant.class), 1));
        if let Some(shortage) = self.shortage(suit, &variant.total) {
            // Otherwise every sleeper of the class would come through, to find that it has no room.
            if !self.classes.is_refused(class) && self.line.gates.has_sleepers(no_room) {
                let ask = self.classes.ask(class).clone();
                let refusal = self.solver(&ask).refresh(None);
                refusal.into_iter().for_each(|refusal| self.classes.refuse(class, refusal));
            }
            return Err(self
                .quota_gauges(suit.plea.queue, &shortage)
                .map(|(own, rise)| self.gate(own, rise))
                .collect());
        }
        if self.classes.is_refused(class) && !suit.passes {
            return Err(vec![no_room]);
        }
        self.solve(variant, effort).map_err(|refusal| {
            self.classes.refuse(class, refusal);
            vec![no_room]
        })
    }

    /// The shortage that is furthest from its end.
    pub(super) fn shortage(&self, suit: &Suit, total: &Sum) -> Option<Shortage> {
        let beyond_holds = total.only(|pair, amount| amount > suit.held.get(pair));
        self.quotas.shortages(suit.plea.queue, &beyond_holds).max_by_key(|own| {
            (
                (own.asked - own.left.max(0)).saturating_mul(1000) / own.asked.max(1),
                self.catalog.accelerators.contains(&self.quotas.names(own.pair).1),
            )
        })
    }

    /// One of these gauges must rise by so much before the shortage can end.
    pub(super) fn quota_gauges(&self, queue: QueueId, shortage: &Shortage) -> impl Iterator<Item = (Gauge, Amount)> {
        let Shortage { pair, asked, left, at, .. } = *shortage;
        let below = self.quotas.path(queue).take_while(move |&own| own != at);
        let reserve = below.filter(move |&own| self.quotas[own].cell(pair).reserved > 0).last();
        let changes = reserve.map(|own| (Gauge::Queue(own, Reading::Changes), 1));
        changes.into_iter().chain([(Gauge::Queue(at, Reading::Headroom(pair)), asked - left)])
    }

    pub(super) fn solver<'a>(&'a mut self, ask: &'a Ask) -> Solver<'a> {
        let around =
            Surroundings { residents: Some(&self.residents), namespaces: &self.namespaces, storage: &self.storage };
        Solver::new(Trial::new(&mut self.cluster), ask, around)
    }

    /// The grant has a share of the variant's class.
    pub(super) fn solve(&mut self, variant: &Variant, effort: &mut Effort) -> Result<Grant, Refusal> {
        self.solve_with(variant, effort, |_| ())
    }

    pub(super) fn solve_with(
        &mut self,
        variant: &Variant,
        effort: &mut Effort,
        prepare: impl FnOnce(&mut Solver<'_>),
    ) -> Result<Grant, Refusal> {
        let ask = Arc::clone(self.classes.ask(variant.class));
        let mut solver = self.solver(&ask);
        prepare(&mut solver);
        let result = solver.solve();
        let pods: u32 = solver.trial.spots().iter().map(|spot| spot.count).sum();
        effort.spend(solver.steps_spent() + STEPS_PER_POD * u64::from(pods));
        result?;
        let (spots, claims) = solver.commit();
        self.classes.share(variant.class);
        Ok(Grant { variant: variant.clone(), spots, claims, ouster: None })
    }

    pub(super) fn revoke(&mut self, Grant { variant, spots, .. }: Grant) {
        let ask = self.classes.ask(variant.class);
        for Spot { batch, node, count } in spots {
            self.cluster.charge(node, &ask.kinds[ask.batches[batch].kind].load, -(count as i32));
        }
        self.classes.release(variant.class);
    }
}
