//! A gang that was a hero and runs on. It pays like any other, but nobody preempts it before it has had its notice.

use std::collections::BTreeSet;

use crate::engine::{Effort, Engine};
use crate::model::{GangId, Name};

impl Engine {
    /// While it is set, the gang is no candidate for preemption. It says whether that has changed.
    pub fn set_awaits_notice(&mut self, gang: GangId, awaits: bool) -> bool {
        let Some(tenant) = self.tenants.all.get_mut(gang).filter(|tenant| tenant.awaits_notice != awaits) else {
            return false;
        };
        tenant.awaits_notice = awaits;
        self.review_exposure(gang);
        true
    }

    /// Whether it has a pod that is not shutting down.
    pub fn has_staying_pods(&self, gang: GangId) -> bool {
        self.tenants.get(gang).is_some_and(|tenant| tenant.staying as usize > tenant.holds.len())
    }

    /// Where those are.
    pub fn nodes_of_staying_pods(&self, gang: GangId) -> BTreeSet<Name> {
        let residents =
            self.tenants.get(gang).into_iter().flat_map(|tenant| &tenant.seats).map(|&seat| &self.residents[seat]);
        let staying = residents.filter(|resident| resident.pod.is_some() && resident.leaves_by.is_none());
        staying.map(|resident| self.cluster[resident.seat.node].name.clone()).collect()
    }

    /// A waiting gang that would preempt this one if the notices of all `former` heroes were over. It changes nothing.
    pub fn would_be_preempted_by(&mut self, victim: GangId, former: &[GangId]) -> Option<GangId> {
        let root = self.quotas[self.tenants.get(victim)?.queue?].root;
        // A starving gang of any tree may evict what was backfilled.
        let is_guest = self.reserves.guests.contains(&victim);
        let lanes = self.line.lanes.values().filter(|lane| lane.plea.preempts && lane.plea.calling.hero().is_none());
        let firsts = lanes.filter(|lane| lane.root == root || is_guest).filter_map(|lane| lane.first());
        let waiting: Vec<GangId> =
            firsts.filter(|&gang| gang != victim && self.line.blocker_of(gang).is_none()).collect();

        let exposed: Vec<GangId> = former.iter().copied().filter(|&gang| self.set_awaits_notice(gang, false)).collect();
        let preemptor = waiting.into_iter().find(|&gang| self.would_preempt(gang, victim));
        for gang in exposed {
            self.set_awaits_notice(gang, true);
        }
        preemptor
    }

    fn would_preempt(&mut self, gang: GangId, victim: GangId) -> bool {
        let (Some(mut suit), Some(lane)) = (self.suit(gang), self.line.lane_of(gang)) else { return false };
        let (offer, rights) = (lane.offer.clone(), self.rights(gang));
        suit.passes = !rights.is_empty();
        self.as_seen_by(gang, |engine| {
            engine.with_opened(&rights, |engine| {
                let Ok(grant) = engine.judge(&suit, &offer, &mut Effort::default()) else { return false };
                let is_victim = grant.ouster.iter().flat_map(|ouster| &ouster.units).any(|unit| unit.gang == victim);
                engine.revoke(grant);
                is_victim
            })
        })
    }
}
