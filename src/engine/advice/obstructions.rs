//! Who has the quota or the room that a gang lacks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::engine::Engine;
use crate::engine::amounts::Room;
use crate::engine::offer::Variant;
use crate::engine::quota::QueueId;
use crate::engine::reasons::least_variants;
use crate::engine::residents::{Resident, SeatId};
use crate::model::{GangId, IndexMap, PodId, Resources, Time};

pub struct Obstruction {
    pub gang: Option<GangId>,
    /// Set for a pod that is in no gang.
    pub pod: Option<PodId>,
    /// Those that are in the way, and what they take.
    pub pods: u32,
    pub resources: Resources,
    /// As it declares it.
    pub end: Option<Time>,
    pub is_shutting_down: bool,
}

impl Engine {
    /// Those that end soonest come first, and then the largest.
    pub fn obstructions(&mut self, gang: GangId) -> Vec<Obstruction> {
        let Some((queue, offer)) = self.line.lane_of(gang).map(|lane| (lane.plea.queue, lane.offer.clone())) else {
            return Vec::new();
        };
        let (mut seats, holders) = (BTreeSet::new(), self.reserves.holders());
        self.with_opened(&holders, |engine| {
            for variant in least_variants(&offer) {
                if engine.rules_out(queue, variant).is_none() {
                    seats.extend(engine.seats_with_its_quota(queue, variant));
                    seats.extend(engine.seats_in_its_room(variant));
                }
            }
        });
        let mut owners = IndexMap::<_, (u32, u32, Room)>::default();
        for own in seats.into_iter().map(|seat| &self.residents[seat]).filter(|own| own.gang != Some(gang)) {
            let (pods, leaving, room) = owners.entry((own.gang, own.pod.filter(|_| own.gang.is_none()))).or_default();
            *pods += 1;
            *leaving += u32::from(own.leaves_by.is_some());
            room.add(&own.seat.load.request, 1);
        }
        let describe = |((gang, pod), (pods, leaving, room)): ((Option<GangId>, _), (u32, u32, Room))| {
            let end = gang.and_then(|gang| self.end_of(gang));
            Obstruction {
                gang,
                pod,
                pods,
                resources: self.catalog.resources(&room),
                end,
                is_shutting_down: leaving == pods,
            }
        };
        let mut all: Vec<Obstruction> = owners.into_iter().map(describe).collect();
        all.sort_by_key(|own| {
            (
                !own.is_shutting_down,
                own.end.is_none(),
                own.end,
                Reverse((self.catalog.accelerators.count(&own.resources), own.pods)),
            )
        });
        all
    }

    /// The starving gangs for which room or quota is saved up that this one may not use.
    pub fn starvers_before(&self, gang: GangId) -> Vec<GangId> {
        let rights = self.rights(gang);
        let holds = self.line.lane_of(gang).into_iter().flat_map(|lane| self.reserves.binding(lane.root));
        holds.filter(|(holder, _)| !rights.contains(holder)).filter_map(|(holder, _)| self.starver_of(holder)).collect()
    }

    fn seats_with_its_quota(&self, queue: QueueId, variant: &Variant) -> Vec<SeatId> {
        let shortages: Vec<_> = self.quotas.shortages(queue, &variant.total).collect();
        let counts = |own: &Resident| {
            own.bill.as_ref().is_some_and(|bill| {
                let is_below = |at| self.quotas.path(bill.queue).any(|own| own == at);
                shortages.iter().any(|own| bill.sum.get(own.pair) + bill.waived.get(own.pair) > 0 && is_below(own.at))
            })
        };
        self.residents.iter().filter(|(_, own)| counts(own)).map(|(seat, _)| seat).collect()
    }

    /// On the nodes that it may use, those that take what runs out first. A gang that has a place has none.
    fn seats_in_its_room(&mut self, variant: &Variant) -> Vec<SeatId> {
        if self.has_place(variant) {
            return Vec::new();
        }
        let (ask, mut seats) = (self.classes.ask(variant.class).clone(), Vec::new());
        for kind in &ask.kinds {
            let request = &kind.load.request;
            for node in self.cluster.filter(&kind.shape.rules).nodes() {
                let slot = &self.cluster[node];
                let whole: Room = slot.allocatable.iter().collect();
                let is_busy = slot.free.holds(request, ask.pods()) < whole.holds(request, ask.pods());
                let Some(resource) = slot.free.scarcest(request).filter(|_| is_busy) else { continue };
                let takes_it = |seat: &&SeatId| self.residents[**seat].seat.load.request.get(resource) > 0;
                seats.extend(self.residents.seats_on(node).iter().filter(takes_it));
            }
        }
        seats
    }
}
