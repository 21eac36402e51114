//! The gangs that could not run for as long as a hero does.

use super::reservation::sum;
use super::start::open_to_hero;
use super::{HeroPlan, HeroRequest};
use crate::engine::Engine;
use crate::engine::queue::{EquivalenceClass, has_place, is_possible};
use crate::engine::state::{Allocation, QueueId, Quotas, Room, State, Sum};
use crate::messages::InFlavors;
use crate::model::{Cut, GangId, HashMap, format_amount};

/// Of the gangs that wait and the plan's victims, each with the cause. Those that never fit anyway are left out.
pub fn stranded_by(engine: &mut Engine, request: &HeroRequest<'_>, plan: &HeroPlan) -> Vec<(GangId, String)> {
    let others = engine.state.quotas.cuts.iter().filter(|cut| cut.policy != *request.name);
    let cuts: Vec<Cut> = others.chain(&plan.cuts).cloned().collect();
    let after = Quotas::new(engine.state.quotas.stated_tree(cuts), &mut engine.state.catalog);
    let mut held = plan.member_rooms.clone();
    held.extend(plan.spares.clone());
    let left = engine.state.cluster.in_service.beyond(&sum(held.values()));
    let mut stranded = Vec::new();
    for victim in plan.victims.iter().filter(|victim| victim.entire_gang) {
        let admitted_gang = &engine.state.admitted.all[victim.gang];
        let surplus = engine.state.terms_of(victim.gang).map_or(0, |terms| terms.surplus as usize);
        let needed =
            || engine.state.allocations_of(victim.gang).take(admitted_gang.allocations.len().saturating_sub(surplus));
        let total = Sum::of(needed());
        let room: Room = needed().flat_map(|allocation| allocation.load.request.iter()).collect();
        let of_room = || {
            let (resource, asked) = room.positive().find(|(resource, asked)| *asked > left.get(*resource))?;
            let name = engine.state.catalog.name(resource);
            let [asked, left] = [asked, left.get(resource)].map(|amount| format_amount(name, amount));
            Some(format!("needs {asked} {name}, and the hero leaves {left}"))
        };
        let why = admitted_gang
            .queue
            .and_then(|queue| above_what_is_left(&engine.state, &after, queue, &total))
            .or_else(of_room);
        stranded.extend(why.map(|why| (victim.gang, why)));
    }

    let ends = |pod: &Allocation| {
        !pod.is_long_running && engine.state.hero_of(pod.gang).is_none_or(|policy| policy == request.name)
    };
    let ending: Vec<_> =
        engine.state.allocations.iter().filter(|(_, allocation)| ends(allocation)).map(|(id, _)| id).collect();
    let classes = engine.pending.classes.values().filter(|class| class.key.is_initial_admission);
    let classes: Vec<EquivalenceClass> = classes.cloned().collect();
    let owners = open_to_hero(&engine.state, request.name);
    let mut tx = engine.state.begin();
    tx.open(&owners).remove(&ending).set_aside(&held, 1);
    let mut places = HashMap::default();
    for class in classes {
        let queue = class.key.queue;
        let possible: Vec<_> =
            class.assignments.least().filter(|least| is_possible(&mut tx, &mut engine.pending, queue, least)).collect();
        let whys = possible.iter().map(|assignment| {
            above_what_is_left(&tx, &after, queue, &assignment.total).or_else(|| {
                let has_place = *places.entry(assignment.sets_id).or_insert_with(|| has_place(&mut tx, assignment));
                (!has_place).then(|| "doesn't fit on the nodes that the hero leaves".to_owned())
            })
        });
        if let Some(why) = whys.collect::<Option<Vec<String>>>().and_then(|mut whys| whys.pop()) {
            stranded.extend(class.tickets().map(|(_, gang)| (gang, why.clone())));
        }
    }
    stranded
}

fn above_what_is_left(state: &State, after: &Quotas, queue: QueueId, total: &Sum) -> Option<String> {
    let key = &state.quotas[queue].key;
    total.iter().find_map(|(pair, asked)| {
        let (flavor, name) = state.quotas.names(pair);
        let most = after
            .most_after_cuts(after.find(key)?, &flavor, state.catalog.find(&name)?)
            .filter(|most| *most < asked)?;
        Some(format!(
            "needs {} {name}{}, and {key} can have at most {}",
            format_amount(&name, asked),
            InFlavors::of([&flavor]),
            format_amount(&name, most)
        ))
    })
}
