//! Room for a gang at the cost of pods that are in no gang. It frees no quota, so only the place is in question.

use super::{Budgets, Ouster};
use crate::engine::offer::Variant;
use crate::engine::residents::SeatId;
use crate::engine::{Effort, Engine};
use crate::model::{GangId, HashSet, PodId, Time};

/// With victims on more nodes than this, no trial is made for each whether it could be spared.
const MAX_NODES_TO_RETRY: usize = 64;

impl Engine {
    /// `prey` has a list for each node, and the most expendable come first. If the whole gang has quota, and a place
    /// without some of them, that room is pledged to it, and they must be evicted.
    pub fn clear_room(&mut self, gang: GangId, prey: &[Vec<PodId>]) -> Option<Vec<PodId>> {
        let suit = self.suit(gang).filter(|suit| !suit.is_pledged && !suit.rank.elastic)?;
        let (offer, mut effort) = (self.line.lane_of(gang)?.offer.clone(), Effort::default());
        let stays = |seat: &SeatId| self.residents[*seat].leaves_by.is_none();
        let seats =
            |pods: &Vec<PodId>| pods.iter().filter_map(|&pod| self.residents.seat_of(pod)).filter(stays).collect();
        let prey = self.guarded_last(prey.iter().map(seats).collect());
        let grant = self.as_seen_by(gang, |engine| {
            offer.variants.iter().filter(|variant| !variant.is_generous).find_map(|variant| {
                engine.shortage(&suit, &variant.total).is_none().then_some(())?;
                let mut leaving = engine.room_that_is_coming(variant);
                let victims = engine.with_lifted(&leaving, |engine| engine.fewest_of(&prey, variant))?;
                leaving.extend(victims);
                engine.solve_without(&suit, Ouster { units: Vec::new(), leaving }, variant, &mut effort)
            })
        })?;
        let needed = grant.ouster.iter().flat_map(|ouster| &ouster.leaving).map(|&seat| &self.residents[seat]);
        let victims: Vec<PodId> = needed.filter(|own| own.leaves_by.is_none()).filter_map(|own| own.pod).collect();
        victims.iter().for_each(|&pod| self.set_leaving(pod, Time(i64::MAX), false));
        self.hand_out(gang, grant, false).map(|_| victims)
    }

    /// Moves the pods for which a disruption budget has nothing left into lists of their own, at the end.
    fn guarded_last(&self, prey: Vec<Vec<SeatId>>) -> Vec<Vec<SeatId>> {
        let mut budgets = Budgets::of_seats(self, prey.iter().flatten());
        let mut may_go = |&seat: &SeatId| {
            budgets.spend(seat, 1);
            let is_kept = budgets.are_kept();
            budgets.spend(seat, if is_kept { 0 } else { -1 });
            is_kept
        };
        let (free, guarded): (Vec<Vec<_>>, Vec<Vec<_>>) =
            prey.into_iter().map(|seats| seats.into_iter().partition(&mut may_go)).unzip();
        free.into_iter().chain(guarded).filter(|seats| !seats.is_empty()).collect()
    }

    fn fewest_of(&mut self, prey: &[Vec<SeatId>], variant: &Variant) -> Option<Vec<SeatId>> {
        if !self.fits_without(&prey.concat(), variant) {
            return None;
        }
        let counts: Vec<usize> = (0..prey.len()).collect();
        let enough = counts.partition_point(|&count| !self.fits_without(&prey[..count].concat(), variant));
        let mut victims = self.in_the_way(prey[..enough].concat(), variant);
        let mut nodes: Vec<_> = victims.iter().rev().map(|&seat| self.residents[seat].seat.node).collect();
        nodes.dedup();
        for &node in nodes.iter().filter(|_| nodes.len() <= MAX_NODES_TO_RETRY) {
            let rest: Vec<_> = victims.iter().copied().filter(|&seat| self.residents[seat].seat.node != node).collect();
            if self.fits_without(&rest, variant) {
                victims = rest;
            }
        }
        Some(victims)
    }

    /// Places the gang without all of them, and gives back those that fit beside it.
    fn in_the_way(&mut self, seats: Vec<SeatId>, variant: &Variant) -> Vec<SeatId> {
        let Ok(grant) = self.with_lifted(&seats, |engine| engine.solve(variant, &mut Effort::default())) else {
            return seats;
        };
        let nodes: HashSet<_> = grant.spots.iter().map(|spot| spot.node).collect();
        let near: Vec<_> =
            seats.iter().copied().filter(|&seat| nodes.contains(&self.residents[seat].seat.node)).collect();
        self.lift(&near, true);
        let mut needed = Vec::new();
        for &seat in near.iter().rev() {
            let own = &self.residents[seat].seat;
            match self.cluster[own.node].free.fits(&own.load.request) {
                true => self.lift(&[seat], false),
                false => needed.push(seat),
            }
        }
        self.lift(&needed, false);
        self.revoke(grant);
        needed.reverse();
        // A pod may be in the way by its port or its labels, and not by its size.
        [needed, near].into_iter().find(|fewer| self.fits_without(fewer, variant)).unwrap_or(seats)
    }

    fn fits_without(&mut self, seats: &[SeatId], variant: &Variant) -> bool {
        self.with_lifted(seats, |engine| {
            engine.solve(variant, &mut Effort::default()).map(|grant| engine.revoke(grant)).is_ok()
        })
    }
}
