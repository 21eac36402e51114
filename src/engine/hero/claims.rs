//! Gives a queue back what a hero has taken beyond that queue's part.
//!
//! A hero takes room where it is idle or close together, but cuts quota in proportion. So one donor can be left above
//! its cut quota, and another below. The second claims the difference as it would reclaim from a borrower, but its
//! victims are within the quota that they were promised, and so get the policy's notice.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::donors::Donors;
use super::{HeroVictim, Order, Purpose};
use crate::engine::admit::{Grant, Suit};
use crate::engine::preempt::Claim;
use crate::engine::quota::{Books, QueueId, Sum};
use crate::engine::residents::SeatId;
use crate::engine::{Decision, Effort, Engine, Victim};
use crate::model::{GangId, Victims};

/// So many gangs are tried in one plan. The others' turn comes when these have started.
const MAX_TRIES: usize = 32;

impl Engine {
    /// The victims of all claims that can be met together. It changes nothing.
    pub(super) fn plan_claims(&mut self, order: &Order<'_>, donors: &Donors) -> Vec<HeroVictim> {
        let mut grants: Vec<(GangId, QueueId, Vec<SeatId>, Grant)> = Vec::new();
        let (mut victims, mut tries) = (Vec::<HeroVictim>::new(), 0);
        let debtors: Vec<QueueId> = donors.list.iter().map(|own| own.queue).collect();
        let queues = debtors.iter().chain(&donors.bystanders);
        let lanes: Vec<_> = queues.flat_map(|&queue| self.line.lanes_of(queue)).collect();
        for lane in lanes {
            let gangs: Vec<GangId> = self.line.lanes[lane].tickets().take(MAX_TRIES).map(|(_, gang)| gang).collect();
            for gang in gangs {
                let is_next = self.line.blocker_of(gang).is_none_or(|head| grants.iter().any(|(own, ..)| *own == head));
                let is_donor = debtors.contains(&self.line.lanes[lane].plea.queue);
                if !is_next || tries >= MAX_TRIES || !self.may_claim(gang, is_donor) {
                    break;
                }
                tries += 1;
                let is_open = |own: &GangId| victims.iter().all(|victim| victim.gang != *own);
                let over = debtors.iter().filter(|&&queue| self.quotas.is_above_cut(queue));
                let all: BTreeSet<GangId> =
                    over.flat_map(|&queue| self.tenants.exposed(queue)).map(|(_, own)| own).filter(is_open).collect();
                let chosen = all.intersection(order.chosen).copied().collect();
                let Some(grant) = [chosen, all].into_iter().find_map(|among| self.try_claim(gang, is_donor, among))
                else {
                    break;
                };
                let (queue, ouster) = (self.line.lanes[lane].plea.queue, grant.ouster.as_ref());
                let seats = ouster.map(|own| own.seats()).unwrap_or_default();
                let purpose = Purpose::Claim { gang, is_donor };
                victims.extend(self.hero_victims(ouster.into_iter().flat_map(|own| &own.units), order.at, purpose));
                self.lift(&seats, true);
                self.quotas.charge(queue, &grant.variant.total, 1, Books::Both);
                grants.push((gang, queue, seats, grant));
            }
        }
        for (_, queue, seats, grant) in grants.into_iter().rev() {
            self.quotas.charge(queue, &grant.variant.total, -1, Books::Both);
            self.lift(&seats, false);
            self.revoke(grant);
        }
        victims
    }

    /// Proves the claim again with these gangs alone, and pledges their room. It gives those that must go.
    pub fn settle_claim(&mut self, gang: GangId, is_donor: bool, victims: BTreeSet<GangId>) -> Vec<Victim> {
        let grant = self.try_claim(gang, is_donor, victims);
        match grant.and_then(|grant| self.hand_out(gang, grant, false)) {
            Some(Decision::Preempt(preemption)) => preemption.victims,
            _ => Vec::new(),
        }
    }

    fn may_claim(&self, gang: GangId, is_donor: bool) -> bool {
        let Some(lane) = self.line.lane_of(gang).filter(|lane| lane.plea.is_newcomer && lane.plea.preempts) else {
            return false;
        };
        let has_right = |total: &Sum| self.right_to_claim(lane.plea.queue, total, is_donor).is_some();
        lane.plea.calling.hero().is_none()
            && self.holds(gang) == 0
            && lane.offer.variants.iter().any(|variant| has_right(&variant.total))
    }

    /// Whether the sum is promised to the queue whatever happens, or `None` if it has no claim at all.
    fn right_to_claim(&self, queue: QueueId, total: &Sum, is_donor: bool) -> Option<bool> {
        let is_promised = !is_donor || self.quotas.is_within_floor(queue, total);
        let reclaims = self.quotas[queue].spec.preemption.reclaim != Victims::Never;
        (self.quotas.is_entitled(queue, total) && (is_promised || reclaims)).then_some(is_promised)
    }

    fn try_claim(&mut self, gang: GangId, is_donor: bool, among: BTreeSet<GangId>) -> Option<Grant> {
        let (suit, offer) = (self.suit(gang).filter(|_| !among.is_empty())?, self.line.lane_of(gang)?.offer.clone());
        let (among, effort) = (Arc::new(among), &mut Effort::default());
        self.with_opened(&self.rights(gang), |engine| {
            offer.variants.iter().filter(|own| !own.is_generous).find_map(|variant| {
                let is_promised = engine.right_to_claim(suit.plea.queue, &variant.total, is_donor)?;
                let claim = Some(Claim { among: among.clone(), is_promised });
                let suit = Suit { claim, evicts_guests: false, ..suit.clone() };
                let ouster = engine.find_victims(&suit, variant, effort).ok()?;
                engine.solve_without(&suit, ouster, variant, effort)
            })
        })
    }
}
