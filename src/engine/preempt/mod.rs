//! Finds the victims for a gang that has no quota or no place, and proves that it has both without them.
//!
//! - `candidates` lists what the queue's policy allows at all, and `units` puts that in classes, with its cost.
//! - `rules` says whether one more may go, given those that are taken already.
//! - `search` looks for the set that loses the least work, and gives back what isn't needed.
//! - `shortlist` picks the few candidates that a small gang tries first.
//! - `prospects` says what to wait for if there is no such set.
//! - `strangers` does the same job for an extender's gang and kube-scheduler's other pods, which no queue knows.

mod budgets;
mod candidates;
mod exact;
mod fair;
mod grudges;
mod prospects;
mod rules;
mod search;
mod shortlist;
mod strangers;
mod units;

pub use budgets::Budgets;
pub use candidates::{Candidate, Claim, Ground};
pub use units::Unit;

use self::prospects::Lack;
use self::rules::Pass;
use self::search::Search;

use super::admit::{Grant, Suit};
use super::amounts::Room;
use super::gates::{Gate, Gauge};
use super::offer::Variant;
use super::quota::Books;
use super::residents::SeatId;
use super::trial::Seat;
use super::{Effort, Engine, Victim};
use crate::model::{GangId, HashMap, HashSet, IndexMap, Time, Victims};

/// With up to so many candidates, it is cheapest to ask first whether all of them together would do.
const CHECKED_FIRST: usize = 64;
const MANY_LEAVING: usize = 256;

/// The victims of one preemption.
pub struct Ouster {
    pub units: Vec<Unit>,
    /// The seats that are being left anyway.
    leaving: Vec<SeatId>,
}

impl Ouster {
    pub fn seats(&self) -> Vec<SeatId> {
        self.units.iter().flat_map(|unit| &unit.seats).chain(&self.leaving).copied().collect()
    }

    pub fn takes_from_own_queue(&self) -> bool {
        self.units.iter().any(|unit| unit.class.ground == Ground::InQueue)
    }
}

impl Engine {
    /// On failure, it gives the gates at which the gang's prospects improve.
    pub(super) fn find_victims(
        &mut self,
        suit: &Suit,
        variant: &Variant,
        effort: &mut Effort,
    ) -> Result<Ouster, Vec<Gate>> {
        let (queue, total) = (suit.plea.queue, &variant.total);
        let policy = self.quotas[queue].spec.preemption;
        let has_others = suit.evicts_guests || suit.claim.is_some();
        if policy.within == Victims::Never && policy.reclaim == Victims::Never && !has_others {
            return Err(Vec::new());
        }
        let has_own = self.own_candidates(suit).next().is_some();
        // The room that is coming may be this gang's: from its own victims, or from those of before a restart.
        let has_claim = suit.is_pledged || self.unclaimed_until > self.now && !self.leaving.is_empty();
        let reaches_out = self.reaches_other_queues(suit, total);
        let mut lack = Lack::default();
        if has_own || has_claim || reaches_out || has_others {
            if self.quotas.beyond_reach(queue, total).is_some() || self.never_fits(variant.class).is_some() {
                return Err(vec![self.gate(Gauge::Nodes, 1)]);
            }
            let leaving = self.room_that_is_coming(variant);
            match self.with_lifted(&leaving, |engine| engine.search(suit, variant, has_claim, effort)) {
                Ok(units) => return Ok(Ouster { units, leaving }),
                Err(own) => lack = own,
            }
        }
        let mut gates = self.prospects(suit, total, has_own, &lack);
        gates.extend(lack.gauges.into_iter().map(|(gauge, rise)| self.gate(gauge, rise)));
        Err(gates)
    }

    fn room_that_is_coming(&self, variant: &Variant) -> Vec<SeatId> {
        let is_kept = |seat: &SeatId| {
            let resident = &self.residents[*seat];
            let terms = resident.gang.and_then(|gang| self.tenants.get(gang)?.terms.as_ref());
            let estate = terms.and_then(|terms| self.estates.get(terms.hero.as_ref()?));
            terms.is_some_and(|terms| terms.keeps_room) || estate.is_some_and(|own| own.has(resident.seat.node))
        };
        let mut seats: Vec<SeatId> = self.leaving.iter().map(|&(_, seat)| seat).collect();
        // Amid many preemptions, each would pay for all the others. So nodes that are pledged to the brim are left out.
        if seats.len() > MANY_LEAVING {
            let mut rooms = HashMap::default();
            for Seat { node, load } in seats.iter().map(|&seat| &self.residents[seat].seat) {
                if self.cluster[*node].free.iter().any(|(_, free)| free < 0) {
                    rooms.entry(*node).or_insert_with(|| self.cluster[*node].free.clone()).add(&load.request, 1);
                }
            }
            let kinds = &self.classes.ask(variant.class).kinds;
            let is_useful = |room: &Room| kinds.iter().any(|kind| room.fits(&kind.load.request));
            seats.retain(|&seat| rooms.get(&self.residents[seat].seat.node).is_none_or(is_useful));
        }
        seats.retain(|seat| !is_kept(seat));
        seats
    }

    /// Victims are first sought among the users of the quota that is short, and only then of all that the gang needs.
    fn search(
        &mut self,
        suit: &Suit,
        variant: &Variant,
        has_claim: bool,
        effort: &mut Effort,
    ) -> Result<Vec<Unit>, Lack> {
        let (queue, total) = (suit.plea.queue, &variant.total);
        let short: Vec<_> = self.quotas.shortages(queue, total).map(|own| own.pair).collect();
        let mut tiers = vec![total.only(|pair, _| short.contains(&pair)), total.clone()];
        tiers.dedup();
        let (mut lack, shares) = (Lack::default(), self.shares_with(suit, total));
        for contested in tiers.iter().filter(|tier| !tier.is_empty()) {
            let gangs = self.candidates(suit, total, contested, &shares);
            if let Some(victims) = self.search_shortlists(suit, variant, &gangs, contested, effort) {
                return Ok(victims);
            }
            let units = self.units(&gangs, total, contested);
            // With nobody to evict, the gang waits for room that is coming like any other.
            if units.is_empty() && !has_claim {
                break;
            }
            let mut search = Search::new(self, suit, variant, units, effort);
            let is_small = search.units.len() <= CHECKED_FIRST;
            let mut hopeless = is_small.then(|| search.lack()).flatten();
            if hopeless.is_none() {
                if let Some(victims) = Pass::all(&search).into_iter().find_map(|pass| search.run(pass)) {
                    return Ok(victims);
                }
                hopeless = (!is_small).then(|| search.lack()).flatten();
            }
            lack = hopeless
                .unwrap_or_else(|| self.lack_of_anything(suit, variant, gangs.iter().any(|own| own.queue != queue)));
            if lack.is_of_quota {
                break;
            }
        }
        Err(lack)
    }

    /// Places the gang as if the victims had gone. Of the other seats that are being left, it keeps only those that
    /// the gang has to wait for.
    pub(super) fn solve_without(
        &mut self,
        suit: &Suit,
        mut ouster: Ouster,
        variant: &Variant,
        effort: &mut Effort,
    ) -> Option<Grant> {
        self.lift(&ouster.seats(), true);
        let grant = self.solve(variant, effort).ok();
        let nodes: HashSet<_> = grant.iter().flat_map(|grant| &grant.spots).map(|spot| spot.node).collect();
        let has_relations = self.classes.ask(variant.class).has_relations;
        ouster.leaving.retain(|&seat| {
            self.lift(&[seat], false);
            let is_needed = has_relations
                || nodes.contains(&self.residents[seat].seat.node)
                || self.shortage(suit, &variant.total).is_some();
            self.lift(if is_needed { std::slice::from_ref(&seat) } else { &[] }, true);
            is_needed
        });
        self.lift(&ouster.seats(), false);
        Some(Grant { ouster: Some(ouster), ..grant? })
    }

    /// Marks the victims' seats as being left, and gives all seats that the gang has to wait for.
    pub(super) fn oust(&mut self, by: GangId, ouster: Ouster) -> (Vec<Victim>, Vec<SeatId>) {
        let (awaited, mut victims) = (ouster.seats(), IndexMap::<GangId, Victim>::default());
        for Unit { gang, seats, class, .. } in ouster.units {
            let victim = Victim { gang, pods: Vec::new(), whole: false, ground: class.ground };
            let victim = victims.entry(gang).or_insert(victim);
            victim.whole |= class.whole;
            let staying = seats.iter().map(|&seat| &self.residents[seat]).filter(|own| own.leaves_by.is_none());
            for pod in staying.filter_map(|own| own.pod).collect::<Vec<_>>() {
                self.set_leaving(pod, Time(i64::MAX), false);
                victim.pods.push(pod);
            }
        }
        for victim in victims.values() {
            if victim.whole {
                self.give_up_holds(victim.gang);
                self.enlist_again(victim.gang);
            }
            self.bear_grudge(victim.gang, by);
        }
        let awaited: Vec<_> = awaited.into_iter().filter(|&seat| self.residents.get(seat).is_some()).collect();
        awaited.iter().for_each(|&seat| self.move_to_books(seat, Books::Now));
        (victims.into_values().collect(), awaited)
    }
}
