//! Turns a gang's trial into seats, or sends it to sleep.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::admit::{Grant, Suit};
use super::cluster::NodeId;
use super::gates::{Gate, Gauge, Reading};
use super::line::{LaneId, Waiting};
use super::offer::Offer;
use super::quota::{Books, Sum};
use super::reserve::Holder;
use super::residents::{Resident, SeatId};
use super::trial::{Seat, Spot};
use super::{Decision, Effort, Engine, Placement, Preemption};
use crate::model::{Basis, GangId, HashMap, Name, PodId};

impl Engine {
    pub(super) fn take_turn(&mut self, gang: GangId, effort: &mut Effort) -> Option<Decision> {
        let lane = self.line.get(gang)?.lane;
        let (suit, offer) = (self.suit(gang)?, self.line.lanes[lane].offer.clone());
        if suit.plea.calling.hero().is_some() {
            // Its policy plans for it.
            self.line.send(lane, []);
            return None;
        }
        let rights = self.rights(gang);
        // The first member above the minimum to be placed would give up the pledge for the rest.
        let verdict = match suit.rank.elastic && self.awaited_by(gang).next().is_some() {
            true => Err(Vec::new()),
            false => self.as_seen_by(gang, |engine| engine.judge_with_rights(&suit, &offer, &rights, effort)),
        };
        match verdict {
            Ok(grant) => return self.hand_out(gang, grant, false),
            Err(_) if suit.is_pledged && self.awaited_by(gang).next().is_none() => self.drop_pledge(gang),
            Err(gates) if suit.is_pledged => self.line.send(lane, gates.into_iter().chain([(Gauge::Vacated(gang), 1)])),
            Err(gates) if self.holds(gang) > 0 || !rights.is_empty() => self.sleep_lightly(&suit, lane, gates),
            Err(mut gates) => {
                gates.sort_unstable();
                gates.dedup_by_key(|(gauge, _)| *gauge);
                self.line.send(lane, gates);
            }
        }
        None
    }

    /// A gang leaves others' reservations alone if it can.
    fn judge_with_rights(
        &mut self,
        suit: &Suit,
        offer: &Offer,
        rights: &[Holder],
        effort: &mut Effort,
    ) -> Result<Grant, Vec<Gate>> {
        if rights.is_empty() {
            return self.judge(suit, offer, effort);
        }
        let modest = Suit { may_preempt: false, ..suit.clone() };
        if !self.is_starving(suit.gang)
            && let Ok(grant) = self.judge(&modest, offer, effort)
        {
            return Ok(grant);
        }
        let grant =
            self.with_opened(rights, |engine| engine.judge(&Suit { passes: true, ..suit.clone() }, offer, effort))?;
        for holder in rights {
            self.doubt_hold(holder);
            self.note_passed(holder, suit.gang);
        }
        Ok(grant)
    }

    /// Gauges were read with its holds or with reservations lifted, and so would mislead. Only those that count events don't.
    fn sleep_lightly(&mut self, suit: &Suit, lane: LaneId, mut gates: Vec<Gate>) {
        let root = self.quotas[suit.plea.queue].root;
        let (holder, lacks_room) =
            (Holder::Starving(root), gates.iter().any(|(gauge, _)| !matches!(gauge, Gauge::Queue(..))));
        let holds_only_quota = self.reserves.get(&holder).is_some_and(|own| own.rooms.is_empty());
        if self.is_starving(suit.gang)
            && holds_only_quota
            && gates.iter().any(|(gauge, _)| matches!(gauge, Gauge::Room(_)))
        {
            self.doubt_hold(&holder);
        }
        gates.retain(|(gauge, _)| matches!(gauge, Gauge::Room(_) | Gauge::Queue(_, Reading::Prey(_))));
        gates.extend((lacks_room || self.holds(suit.gang) > 0).then(|| self.gate(Gauge::Releases, 1)));
        gates.push(self.gate(Gauge::Queue(root, Reading::Changes), 1));
        self.line.send(lane, gates);
    }

    pub(super) fn suit(&self, gang: GangId) -> Option<Suit> {
        let (rank, plea) = (self.line.get(gang)?.demand.rank, self.line.lane_of(gang)?.plea.clone());
        let (is_pledged, mut held) = (self.tenants.pledged.contains(&gang), Sum::default());
        let bills = self.tenants.holds(gang).iter().filter_map(|&seat| self.residents[seat].bill.as_ref());
        bills.filter(|_| !is_pledged).for_each(|bill| held.add(&bill.sum, 1));
        let may_preempt = plea.preempts && self.awaited_by(gang).next().is_none();
        let evicts_guests = !self.reserves.guests.is_empty() && self.is_starving(gang);
        Some(Suit { gang, rank, plea, held, is_pledged, may_preempt, passes: false, evicts_guests, claim: None })
    }

    /// With the gang's holds free.
    pub(super) fn as_seen_by<T>(&mut self, gang: GangId, trial: impl FnOnce(&mut Self) -> T) -> T {
        let holds = self.tenants.holds(gang).to_vec();
        self.with_lifted(&holds, trial)
    }

    /// The seats of all pledges.
    pub(super) fn pledges(&self) -> impl Iterator<Item = SeatId> {
        self.tenants.pledged.iter().flat_map(|&gang| self.tenants.holds(gang).iter().copied())
    }

    pub(super) fn awaited_by(&self, gang: GangId) -> impl Iterator<Item = SeatId> {
        self.tenants.awaited_by(gang, &self.residents, self.now)
    }

    /// The node has changed, so those who have room pledged on it prove their place again.
    pub(super) fn doubt_pledges_on(&mut self, node: NodeId) {
        for &gang in &self.tenants.pledged {
            let tenant = &mut self.tenants.all[gang];
            if tenant.holds.iter().any(|&seat| self.residents[seat].seat.node == node) {
                tenant.pledge = Some(Vec::new());
            }
        }
    }

    /// Whether room is promised to the gang, which others have yet to leave.
    pub fn awaits_victims(&self, gang: GangId) -> bool {
        self.tenants.pledged.contains(&gang)
    }

    pub(super) fn drop_pledge(&mut self, gang: GangId) {
        if self.tenants.pledged.contains(&gang) {
            self.give_up_holds(gang);
            self.enlist_again(gang);
        }
    }

    pub(super) fn give_up_holds(&mut self, gang: GangId) {
        if self.tenants.pledged.remove(&gang) {
            self.tenants.all[gang].pledge = None;
        }
        self.release_holds(gang, 0);
    }

    /// Members that come one by one each take the place of one hold.
    fn use_up_holds(&mut self, gang: GangId, spots: &[Spot]) {
        for Spot { node, count, .. } in spots.iter().copied() {
            let mut left = count;
            while let Some(&last) = self.tenants.holds(gang).last() {
                let here =
                    self.tenants.holds(gang).iter().copied().rfind(|&seat| self.residents[seat].seat.node == node);
                let slot = &self.cluster[node];
                let is_overfull = slot.free.iter().any(|(resource, free)| free + slot.reserved.get(resource) < 0);
                let Some(seat) = (if left > 0 { here.or(Some(last)) } else { here.filter(|_| is_overfull) }) else {
                    break;
                };
                self.vacate(seat);
                left = left.saturating_sub(1);
            }
        }
    }

    pub(super) fn hand_out(&mut self, gang: GangId, mut grant: Grant, backfilled: bool) -> Option<Decision> {
        let waiting = self.delist(gang)?;
        self.end_starving(gang);
        let placed: usize = grant.spots.iter().map(|spot| spot.count as usize).sum();
        if waiting.demand.basis == Basis::Guess && grant.ouster.as_ref().is_some_and(|ouster| !ouster.units.is_empty())
        {
            self.revoke(grant);
            self.give_up_holds(gang);
            return Some(Decision::Confirm(gang, placed as u32));
        }
        let more_will_come =
            waiting.demand.rank.elastic || waiting.demand.basis == Basis::Pods && self.holds(gang) > placed;
        match more_will_come && grant.ouster.is_none() && !self.awaits_victims(gang) {
            true => self.use_up_holds(gang, &grant.spots),
            false => self.give_up_holds(gang),
        }
        let (claims, ouster) = (std::mem::take(&mut grant.claims), grant.ouster.take());
        let pods = self.seat_members(gang, &waiting, grant, ouster.is_some())?;
        let Some(ouster) = ouster else { return Some(Decision::Place(Placement { gang, pods, claims, backfilled })) };
        let (victims, awaited) = self.oust(gang, ouster);
        self.tenants.get_or_add(gang)?.pledge = Some(awaited);
        self.tenants.pledged.insert(gang);
        self.enlist(gang, waiting.demand);
        Some(Decision::Preempt(Preemption { gang, pods, victims }))
    }

    fn seat_members(
        &mut self,
        gang: GangId,
        waiting: &Waiting,
        grant: Grant,
        is_pledge: bool,
    ) -> Option<Vec<(PodId, Name)>> {
        let Grant { variant, mut spots, .. } = grant;
        let ask = self.classes.ask(variant.class).clone();
        self.classes.release(variant.class);
        // Members come in the order of their ranks, so neighbours in a ring become neighbours in the network.
        if let Some(rule) = ask.layout.parts.iter().find_map(|part| part.closeness.as_ref()) {
            let levels = self.cluster.levels(&rule.ladder);
            spots.sort_by_key(|spot| levels.position(spot.node));
        }
        let mut placed = vec![0; ask.batches.len()];
        spots.iter().for_each(|spot| placed[spot.batch] += spot.count as usize);
        // Roles that differ in nothing else share one order of ranks.
        let pool = |batch: usize| (ask.batches[batch].part, ask.batches[batch].kind);
        let mut pools: HashMap<_, BinaryHeap<Reverse<usize>>> = HashMap::default();
        for (batch, &origin) in variant.origins.iter().enumerate() {
            let each_pod = |&index: &usize| std::iter::repeat_n(index, waiting.demand.members[index].count as usize);
            let members = waiting.members[origin].iter().flat_map(each_pod).take(placed[batch]);
            pools.entry(pool(batch)).or_default().extend(members.map(Reverse));
        }
        let is_hero = waiting.demand.calling.hero().is_some();
        let bills: Vec<_> =
            variant.bills.iter().map(|bill| if is_hero { bill.waived() } else { bill.clone() }).collect();
        let mut pods = Vec::new();
        for Spot { batch, node, count } in spots {
            let (pool, kind) = (pools.get_mut(&pool(batch))?, ask.batches[batch].kind);
            for member in (0..count).filter_map(|_| pool.pop()).map(|Reverse(index)| &waiting.demand.members[index]) {
                self.move_in(Resident {
                    seat: Seat { node, load: ask.kinds[kind].load.clone() },
                    identity: member.identity.clone(),
                    pod: Some(member.pod).filter(|pod| !is_pledge && !pod.is_expected()),
                    gang: Some(gang),
                    is_foreign: false,
                    is_lasting: false,
                    role: member.role.clone(),
                    since: self.now,
                    flavors: variant.bills[kind].flavors.clone(),
                    bill: Some(bills[kind].clone()),
                    books: if is_pledge { Books::After } else { Books::Both },
                    leaves_by: None,
                    lifts: 0,
                });
                pods.push((member.pod, self.cluster[node].name.clone()));
            }
        }
        Some(pods)
    }
}
