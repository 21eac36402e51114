//! Gangs joining and leaving the line.

use std::cmp::Reverse;

use super::Engine;
use super::ask::{Ask, selectors_of};
use super::gates::OPEN;
use super::index::narrow;
use super::line::{Plea, Standing, Waiting};
use super::offer::Offer;
use super::quota::{QueueId, Sum};
use crate::model::{Calling, Demand, GangId, QueueOrder, Urgency};

impl Engine {
    /// Puts the gang in line, in place of what it asked for before. It must have the members that it says are missing,
    /// and its queue must exist.
    pub fn submit(&mut self, gang: GangId, demand: Demand) {
        self.enlist(gang, demand);
        self.revision += 1;
    }

    pub fn withdraw(&mut self, gang: GangId) {
        self.revision += u64::from(self.delist(gang).is_some());
        self.drop_pledge(gang);
        self.end_starving(gang);
    }

    pub(super) fn enlist(&mut self, gang: GangId, demand: Demand) {
        self.delist(gang);
        let Some((plea, members)) = self.plead(gang, &demand) else { return };
        let queue = plea.queue;
        let lane = match self.line.find_lane(&plea) {
            Some(lane) => {
                self.classes.release(plea.class);
                lane
            }
            None => {
                let offer = self.make_offer(&plea);
                let standing = self.standing(queue, &offer, self.standing_of_queue(queue));
                self.line.open_lane(plea, self.quotas[queue].root, offer, standing)
            }
        };
        let mut pledged = Sum::default();
        let seats = self.tenants.holds(gang).iter().filter(|_| self.awaits_victims(gang));
        seats.filter_map(|&seat| self.residents[seat].bill.as_ref()).for_each(|bill| pledged.add(&bill.sum, 1));
        self.quotas.want(queue, &self.line.lanes[lane].offer.wants, 1);
        self.quotas.want(queue, &pledged, -1);
        let is_strict = self.quotas[queue].spec.order.unwrap_or(self.order) == QueueOrder::Strict
            && demand.calling.hero().is_none();
        self.note_aspirant(gang, &demand.calling, true);
        self.line.join(gang, demand, members, pledged, lane, is_strict);
    }

    /// The plea's class must be released.
    pub(super) fn plead(&mut self, gang: GangId, demand: &Demand) -> Option<(Plea, Vec<Vec<usize>>)> {
        let queue = self.quotas.find_or_add(&demand.queue)?;
        let (mut ask, members) = Ask::new(demand, &mut self.catalog, &self.residents, &self.namespaces);
        ask.owner = (ask.has_relations || self.holds(gang) > 0).then_some(gang);
        if ask.kinds.iter().any(|kind| selectors_of(&kind.shape).next().is_some()) {
            self.residents.index_labels();
        }
        let urgency = if self.tenants.pledged.contains(&gang) { Urgency::Repair } else { demand.rank.urgency };
        let plea = Plea {
            queue,
            urgency,
            calling: demand.calling.clone(),
            is_newcomer: urgency == Urgency::Normal && !demand.rank.elastic && demand.calling == Calling::Ordinary,
            is_preemptible: demand.filler.preemptible,
            preempts: demand.preempts,
            least: demand.least.filter(|&least| ask.batches.len() == 1 && (1..ask.pods()).contains(&least)),
            pins: self.pins(gang, queue),
            class: self.classes.acquire(ask),
        };
        Some((plea, members))
    }

    pub(super) fn delist(&mut self, gang: GangId) -> Option<Waiting> {
        let lane = self.line.lane_of(gang)?;
        self.quotas.want(lane.plea.queue, &lane.offer.wants, -1);
        self.quotas.want(lane.plea.queue, &self.line.get(gang)?.pledged, 1);
        let (waiting, closed) = self.line.leave(gang)?;
        self.note_aspirant(gang, &waiting.demand.calling, false);
        if let Some(lane) = closed {
            self.retract(&lane.offer);
            self.classes.release(lane.plea.class);
        }
        Some(waiting)
    }

    /// Makes the gang's plea again, after a change to its holds or to the pods around it.
    pub(super) fn enlist_again(&mut self, gang: GangId) {
        // An equal ask keeps its class. A new one would have a starving gang's hold chosen again, which gives the gang
        // another turn, and so on without end.
        let class = self.line.lane_of(gang).map(|lane| lane.plea.class).map(|class| self.classes.share(class));
        if let Some(waiting) = self.delist(gang) {
            self.enlist(gang, waiting.demand);
        }
        class.into_iter().for_each(|class| self.classes.release(class));
    }

    /// Whether other pods' anti-affinity may sort the gang's members differently by now.
    pub(super) fn is_ask_outdated(&self, gang: GangId) -> bool {
        self.line.get(gang).is_some_and(|Waiting { demand, lane, .. }| {
            let is_repelled = |identity| !self.residents.terms_against(identity, &self.namespaces).is_empty();
            self.classes.ask(self.line.lanes[*lane].plea.class).has_relations
                || demand.members.iter().any(|member| is_repelled(&member.identity))
        })
    }

    pub(super) fn is_ordered_by_share(&self, queue: QueueId) -> bool {
        self.quotas[queue].is_shared() || self.quotas.is_fair(queue)
    }

    fn standing_of_queue(&self, queue: QueueId) -> Standing {
        let path = self.quotas.below_root(queue).filter(|_| self.is_ordered_by_share(queue));
        let mut standing = Standing {
            height: 0,
            priority: Reverse(self.quotas[queue].spec.priority),
            shares: path.map(|own| narrow(self.quotas.weighted_share(own))).collect(),
        };
        standing.shares.reverse();
        standing
    }

    fn standing(&self, queue: QueueId, offer: &Offer, of_queue: Standing) -> Standing {
        let height = offer.variants.iter().map(|variant| self.quotas.height(queue, &variant.total)).min().unwrap_or(0);
        Standing { height: if self.is_ordered_by_share(queue) { height.min(1) } else { height }, ..of_queue }
    }

    /// Moves the queue's lanes to the places that its use now gives them.
    pub(super) fn reorder(&mut self, queue: QueueId) {
        if !self.line.lanes_of(queue).next().is_some_and(|lane| self.line.lanes[lane].offer.can_borrow) {
            return;
        }
        let of_queue = self.standing_of_queue(queue);
        for lane in self.line.lanes_of(queue).collect::<Vec<_>>() {
            let standing = self.standing(queue, &self.line.lanes[lane].offer, of_queue.clone());
            let has_risen = standing < self.line.lanes[lane].standing;
            self.line.set_standing(lane, standing);
            // It may outrank a starving gang now, and its gates don't see what is reserved for that.
            if has_risen && self.line.lanes[lane].first().is_some_and(|gang| !self.rights(gang).is_empty()) {
                self.line.send(lane, [OPEN]);
            }
        }
    }
}
