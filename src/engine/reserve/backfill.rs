//! Lets work use reserved room if it is declared to end in time, or may be evicted.

use std::time::Duration;

use super::Holder;
use crate::engine::admit::Suit;
use crate::engine::line::LaneId;
use crate::engine::reasons::least_variants;
use crate::engine::{Decision, Effort, Engine};
use crate::model::{GangId, HashMap};

/// What looking at a lane is taken to cost, in the solver's steps.
const STEPS_PER_LANE: u64 = 30;

impl Engine {
    /// It is for when no gang can start in the ordinary way.
    pub(in crate::engine) fn backfill(&mut self, effort: &mut Effort) -> Option<Decision> {
        if self.reserves.all.is_empty() || self.reserves.backfilled_at == self.revision {
            return None;
        }
        effort.spend(STEPS_PER_LANE * self.line.fillers.len() as u64);
        for gang in self.promising_fillers() {
            if self.is_ask_outdated(gang) {
                self.enlist_again(gang);
            }
            let Some((suit, lane)) = self.suit(gang).zip(self.line.get(gang).map(|waiting| waiting.lane)) else {
                continue;
            };
            let holders = self.open_to(lane, self.line.get(gang)?.demand.filler.runtime);
            let mut holders: Vec<Holder> = holders.into_iter().chain(self.rights(gang)).collect();
            holders.sort_unstable();
            holders.dedup();
            let (suit, offer) =
                (Suit { may_preempt: false, passes: true, ..suit }, self.line.lanes[lane].offer.clone());
            if let Ok(grant) = self.with_opened(&holders, |engine| engine.judge(&suit, &offer, effort)) {
                return self.hand_out(gang, grant, true);
            }
        }
        self.reserves.backfilled_at = self.revision;
        None
    }

    /// The reservations that a gang of the lane may fill if it runs for so long.
    fn open_to(&self, lane: LaneId, runtime: Option<Duration>) -> Vec<Holder> {
        let (lane, end) = (&self.line.lanes[lane], runtime.map(|runtime| self.now + runtime));
        let open = self.reserves.binding(lane.root).filter(|(_, own)| {
            own.lends && lane.plea.is_preemptible || end.zip(own.until).is_some_and(|(end, until)| end <= until)
        });
        open.map(|(holder, _)| holder.clone()).collect()
    }

    /// In the order of their turns. Of each lane, the first that may fill anything, and the first that may fill most.
    fn promising_fillers(&mut self) -> Vec<GangId> {
        let widest = |lane: &LaneId| (*lane, self.open_to(*lane, self.line.lanes[*lane].shortest()));
        let mut lanes: Vec<_> = self.line.fillers.iter().map(widest).filter(|(_, open)| !open.is_empty()).collect();
        let mut holders: Vec<Holder> = lanes.iter().flat_map(|(_, open)| open).cloned().collect();
        holders.extend(self.reserves.starving().filter(|_| !lanes.is_empty()).cloned());
        holders.sort_unstable();
        holders.dedup();
        // One look with all of them open rules out most lanes, and lanes with one ask share it.
        self.with_opened(&holders, |engine| {
            let mut places = HashMap::default();
            lanes.retain(|&(lane, _)| {
                let (queue, offer) = (engine.line.lanes[lane].plea.queue, engine.line.lanes[lane].offer.clone());
                least_variants(&offer).any(|own| {
                    engine.quotas.shortages(queue, &own.total).next().is_none()
                        && *places.entry(own.class).or_insert_with(|| engine.has_place(own))
                })
            });
        });
        let mut fillers = Vec::new();
        for (id, widest) in lanes {
            let lane = &self.line.lanes[id];
            let open = |gang| self.line.get(gang).map_or(0, |own| self.open_to(id, own.demand.filler.runtime).len());
            let tickets = || lane.tickets().take_while(|(_, gang)| self.line.blocker_of(*gang).is_none());
            let firsts = [1, widest.len()].map(|least| tickets().find(|(_, gang)| open(*gang) >= least));
            fillers.extend(firsts.into_iter().flatten().map(|ticket| (&lane.standing, ticket)));
        }
        fillers.sort_unstable();
        fillers.dedup();
        fillers.into_iter().map(|(_, (_, gang))| gang).collect()
    }
}
