//! The annotations and the priority with which a gang would pass those that it waits behind.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::copy::WhatIf;
use super::{generous_effort, least_that_works, request_to_advise_on};
use crate::engine::Engine;
use crate::engine::explain::{ReasonDetail, never_starts};
use crate::engine::queue::bypassable_reservations;
use crate::model::{GangId, GangRequest, Remedy, format_duration};

/// Those above are Kubernetes' own.
const HIGHEST_PRIORITY: i32 = 1_000_000_000;

pub fn better_terms(engine: &mut Engine, gang: GangId) -> Vec<Remedy> {
    let Some(class) = engine.pending.class_of(gang) else { return Vec::new() };
    let (queue, assignments) = (class.key.queue, class.assignments.clone());
    if never_starts(&mut engine.state, &mut engine.pending, queue, &assignments, ReasonDetail::CodeOnly).is_some() {
        return Vec::new();
    }
    let Some(request) = request_to_advise_on(&engine.state, &engine.pending, gang) else { return Vec::new() };
    let mut remedies = Vec::new();
    let mut effort = generous_effort();
    let mut suggest = |remedy: Remedy, change: &dyn Fn(&mut GangRequest)| {
        let mut changed = GangRequest { preempts: false, ..request.clone() };
        change(&mut changed);
        let starts = WhatIf::start_after(engine, gang, &mut effort, |engine| engine.submit(gang, changed)).is_some();
        remedies.extend(starts.then_some(remedy));
        starts
    };
    let root = engine.pending.class_of(gang).map(|class| class.root);
    let bypassable = bypassable_reservations(&engine.state, &engine.pending, gang);
    let holds = root.into_iter().flat_map(|root| engine.state.reservations.binding(root));
    let holds: Vec<_> = holds.filter(|(owner, _)| !bypassable.contains(owner)).collect();

    let runtimes: BTreeSet<_> =
        holds.iter().filter_map(|(_, reservation)| reservation.open_for(engine.state.now)).collect();
    for runtime in runtimes.into_iter().rev() {
        let remedy = Remedy::DeclareRuntime { runtime: format_duration(runtime) };
        if suggest(remedy, &|request| request.backfill.runtime = Some(runtime)) {
            break;
        }
    }
    if holds.iter().any(|(_, reservation)| reservation.lends) && !request.backfill.preemptible {
        suggest(Remedy::Preemptible, &|request| request.backfill.preemptible = true);
    }
    remedies.extend(higher_priority(engine, gang, request));
    remedies
}

/// The least priority with which it starts now, if possible without victims; or else that puts it first.
fn higher_priority(engine: &Engine, gang: GangId, request: &GangRequest) -> Option<Remedy> {
    let waiting = || engine.pending.all().filter(|(id, _)| *id != gang).map(|(_, other)| other.request.rank.priority.0);
    let running =
        engine.state.admitted.all.values().filter_map(|admitted_gang| Some(admitted_gang.terms.as_ref()?.priority));
    let just_above =
        |priority: i32| (request.rank.priority.0..HIGHEST_PRIORITY).contains(&priority).then(|| priority + 1);
    let least = |rivals: Vec<i32>, preempts: bool| {
        let priorities: BTreeSet<i32> = rivals.into_iter().filter_map(just_above).collect();
        let priorities = Vec::from_iter(priorities);
        let mut effort = generous_effort();
        let count = least_that_works(priorities.len() as u32, |count| {
            let mut changed = GangRequest { preempts, ..request.clone() };
            changed.rank.priority = Reverse(priorities[count as usize - 1]);
            WhatIf::start_after(engine, gang, &mut effort, |engine| engine.submit(gang, changed)).map(|_| count)
        })?;
        Some(Remedy::HigherPriority { priority: priorities[count as usize - 1], starts_now: true, preempts })
    };
    let first_in_queue = || {
        let ahead = engine.pending.ahead_of(gang).filter_map(|(_, other)| engine.pending.request_of(other));
        let priority = just_above(ahead.map(|other| other.rank.priority.0).max()?)?;
        Some(Remedy::HigherPriority { priority, starts_now: false, preempts: false })
    };
    least(waiting().collect(), false)
        .or_else(|| request.preempts.then(|| least(waiting().chain(running).collect(), true)).flatten())
        .or_else(first_in_queue)
}
