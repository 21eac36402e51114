//! The gangs that could not run for as long as a hero does.

use super::blocked::in_flavors;
use super::estate::sum;
use super::{HeroPlan, Order};
use crate::engine::Engine;
use crate::engine::quota::{QueueId, Quotas, Sum};
use crate::engine::reasons::least_variants;
use crate::engine::residents::SeatId;
use crate::model::{Cut, GangId, HashMap, format_amount};

impl Engine {
    /// Of the gangs that wait and the plan's victims, each with the cause. Those that never fit anyway are left out.
    pub fn stranded_by(&mut self, order: &Order<'_>, plan: &HeroPlan) -> Vec<(GangId, String)> {
        let others = self.quotas.cuts.iter().filter(|cut| cut.policy != *order.name);
        let cuts: Vec<Cut> = others.chain(&plan.cuts).cloned().collect();
        let after = Quotas::new(self.quotas.stated_tree(cuts), &mut self.catalog);
        let mut held = plan.claims.clone();
        held.extend(plan.spares.clone());
        let left = self.cluster.in_service.beyond(&sum(held.values()));
        let mut stranded = Vec::new();
        for victim in plan.victims.iter().filter(|victim| victim.whole) {
            let tenant = &self.tenants.all[victim.gang];
            let needed =
                tenant.seats.len().saturating_sub(tenant.terms.as_ref().map_or(0, |terms| terms.surplus as usize));
            let (mut total, mut room) = (Sum::default(), Default::default());
            for resident in tenant.seats.iter().take(needed).map(|&seat| &self.residents[seat]) {
                resident.bill.iter().for_each(|bill| total.add(&bill.sum, 1));
                crate::engine::amounts::Room::add(&mut room, &resident.seat.load.request, 1);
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
            let why = tenant.queue.and_then(|queue| self.above_what_is_left(&after, queue, &total)).or_else(of_room);
            stranded.extend(why.map(|why| (victim.gang, why)));
        }

        let ends = |gang: Option<GangId>, is_lasting: bool| {
            !is_lasting && self.hero_of(gang).is_none_or(|own| own == order.name)
        };
        let seats: Vec<SeatId> =
            self.residents.iter().filter(|(_, own)| ends(own.gang, own.is_lasting)).map(|(seat, _)| seat).collect();
        let lanes = self.line.lanes.values().filter(|lane| lane.plea.is_newcomer);
        let lanes: Vec<_> =
            lanes.map(|lane| (lane.plea.queue, lane.offer.clone(), lane.tickets().collect::<Vec<_>>())).collect();
        let mut judge = |engine: &mut Engine| {
            let mut places = HashMap::default();
            for (queue, offer, tickets) in &lanes {
                let possible: Vec<_> =
                    least_variants(offer).filter(|own| engine.rules_out(*queue, own).is_none()).collect();
                let whys = possible.iter().map(|own| {
                    engine.above_what_is_left(&after, *queue, &own.total).or_else(|| {
                        let has_place = *places.entry(own.class).or_insert_with(|| engine.has_place(own));
                        (!has_place).then(|| "doesn't fit on the nodes that the hero leaves".to_owned())
                    })
                });
                if let Some(why) = whys.collect::<Option<Vec<String>>>().and_then(|mut whys| whys.pop()) {
                    stranded.extend(tickets.iter().map(|(_, gang)| (*gang, why.clone())));
                }
            }
        };
        self.with_opened(&self.open_to_hero(order.name), |engine| {
            engine.with_lifted(&seats, |engine| engine.with_set_aside(&held, 1, &mut judge))
        });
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
