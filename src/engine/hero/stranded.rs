//! The gangs that could not run for as long as a hero does.

use super::blocked::in_flavors;
use super::reservation::sum;
use super::{HeroPlan, HeroRequest};
use crate::engine::Engine;
use crate::engine::state::allocations::AllocationId;
use crate::engine::state::quota::{QueueId, Quotas, Sum};
use crate::model::{Cut, GangId, HashMap, format_amount};

impl Engine {
    /// Of the gangs that wait and the plan's victims, each with the cause. Those that never fit anyway are left out.
    pub fn stranded_by(&mut self, request: &HeroRequest<'_>, plan: &HeroPlan) -> Vec<(GangId, String)> {
        let others = self.quotas.cuts.iter().filter(|cut| cut.policy != *request.name);
        let cuts: Vec<Cut> = others.chain(&plan.cuts).cloned().collect();
        let after = Quotas::new(self.quotas.stated_tree(cuts), &mut self.catalog);
        let mut held = plan.member_rooms.clone();
        held.extend(plan.spares.clone());
        let left = self.cluster.in_service.beyond(&sum(held.values()));
        let mut stranded = Vec::new();
        for victim in plan.victims.iter().filter(|victim| victim.entire_gang) {
            let admitted_gang = &self.admitted_gangs.all[victim.gang];
            let needed = admitted_gang
                .allocations
                .len()
                .saturating_sub(admitted_gang.terms.as_ref().map_or(0, |terms| terms.surplus as usize));
            let mut total = Sum::default();
            let mut room = Default::default();
            for allocation in
                admitted_gang.allocations.iter().take(needed).map(|&allocation| &self.allocations[allocation])
            {
                if let Some(charge) = &allocation.charge {
                    total.add(&charge.sum, 1);
                }
                crate::engine::state::amounts::Room::add(&mut room, &allocation.load.request, 1);
            }
            let of_room = || {
                let (resource, asked) = room.positive().find(|(resource, asked)| *asked > left.get(*resource))?;
                let name = self.catalog.name(resource);
                Some(format!(
                    "needs {} {name}, and the hero leaves {}",
                    format_amount(name, asked),
                    format_amount(name, left.get(resource))
                ))
            };
            let why =
                admitted_gang.queue.and_then(|queue| self.above_what_is_left(&after, queue, &total)).or_else(of_room);
            stranded.extend(why.map(|why| (victim.gang, why)));
        }

        let ends = |gang: Option<GangId>, is_long_running: bool| {
            !is_long_running && self.hero_of(gang).is_none_or(|policy| policy == request.name)
        };
        let allocations: Vec<AllocationId> = self
            .allocations
            .iter()
            .filter(|(_, allocation)| ends(allocation.gang, allocation.is_long_running))
            .map(|(allocation, _)| allocation)
            .collect();
        let classes = self.scheduling_queue.classes.values().filter(|class| class.key.is_initial_admission);
        let classes: Vec<_> = classes
            .map(|class| (class.key.queue, class.assignments.clone(), class.tickets().collect::<Vec<_>>()))
            .collect();
        let mut judge = |engine: &mut Engine| {
            let mut places = HashMap::default();
            for (queue, assignments, tickets) in &classes {
                let possible: Vec<_> =
                    assignments.least().filter(|assignment| engine.rules_out(*queue, assignment).is_none()).collect();
                let whys = possible.iter().map(|assignment| {
                    engine.above_what_is_left(&after, *queue, &assignment.total).or_else(|| {
                        let has_place =
                            *places.entry(assignment.sets_id).or_insert_with(|| engine.has_place(assignment));
                        (!has_place).then(|| "doesn't fit on the nodes that the hero leaves".to_owned())
                    })
                });
                if let Some(why) = whys.collect::<Option<Vec<String>>>().and_then(|mut whys| whys.pop()) {
                    stranded.extend(tickets.iter().map(|(_, gang)| (*gang, why.clone())));
                }
            }
        };
        let owners = self.open_to_hero(request.name);
        judge(self.begin().open(&owners).remove(&allocations).set_aside(&held, 1));
        stranded
    }

    fn above_what_is_left(&self, after: &Quotas, queue: QueueId, total: &Sum) -> Option<String> {
        let key = &self.quotas[queue].key;
        total.iter().find_map(|(pair, asked)| {
            let (flavor, name) = self.quotas.names(pair);
            let most = after
                .most_after_cuts(after.find(key)?, &flavor, self.catalog.find(&name)?)
                .filter(|most| *most < asked)?;
            Some(format!(
                "needs {} {name}{}, and {key} can have at most {}",
                format_amount(&name, asked),
                in_flavors([&flavor]),
                format_amount(&name, most)
            ))
        })
    }
}
