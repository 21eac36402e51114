//! What lies ahead of a waiting gang, for its status and for `tutti explain`.

use crate::engine::{
    Forecast, Obstruction, better_terms, forecast_all, forecast_one, grants_for, move_among_equals, obstructions_of,
    place_of, smaller_requests,
};
use crate::model::{Code, GangId, NoEstimate, Outlook, Remedy, Start, Time};
use crate::scheduler::Scheduler;
use crate::scheduler::context::Context;
use crate::scheduler::hero::{Heroes, hero_holds, notice_ends, start_as_hero};

/// Finding a remedy may place the gang some thirty times.
const MOST_PODS_FOR_QUICK_REMEDIES: u32 = 5_000;

/// It may copy the engine, up to [`Forecast::MAX_BULK`].
pub fn forecast_starts(scheduler: &Scheduler) -> Forecast {
    forecast_all(&scheduler.cx.engine, &hero_holds(&scheduler.cx, &scheduler.heroes))
}

/// Without remedies, and at a cost that doesn't grow with the cluster. A gang that is not in line has none.
pub fn outlook_of(scheduler: &Scheduler, id: GangId, code: Code, forecast: &Forecast) -> Option<Outlook> {
    let (queue, ahead) = place_of(&scheduler.cx.engine.pending, id, Outlook::PLACES)?;
    let place = (ahead < Outlook::PLACES).then_some(ahead as u32 + 1);
    let start = start_given(&scheduler.cx, &scheduler.heroes, id, code, || {
        place.map_or(Start::Unknown(NoEstimate::TooFar), |_| forecast.start_of(id))
    });
    Some(Outlook { queue: queue.to_string(), place, start, remedies: Vec::new() })
}

/// From a forecast of its own, which looks much further ahead.
pub fn start_of(scheduler: &Scheduler, id: GangId, code: Code) -> Start {
    match place_of(&scheduler.cx.engine.pending, id, 0) {
        Some(_) => start_given(&scheduler.cx, &scheduler.heroes, id, code, || {
            forecast_one(&scheduler.cx.engine, id, &hero_holds(&scheduler.cx, &scheduler.heroes))
        }),
        None => Start::Unknown(NoEstimate::NotInLine),
    }
}

fn start_given(cx: &Context, heroes: &Heroes, id: GangId, code: Code, forecast: impl FnOnce() -> Start) -> Start {
    start_as_hero(cx, heroes, id).unwrap_or_else(|| match code {
        Code::NeverFits if cx.engine.scale_ups.counts_on_nodes(&cx.engine.pending, id, cx.now) => {
            Start::Unknown(NoEstimate::AwaitsNodes)
        }
        Code::NeverFits => Start::Unknown(NoEstimate::NeverFits),
        Code::BorrowingBackoff => Start::Unknown(NoEstimate::NotInLine),
        Code::AwaitingPreemption => {
            let postponed = cx.engine.pending.postponement_of(&cx.engine.state, id).map(|(_, until)| until);
            let after_notice = postponed.map(|until| until + cx.config.preemption.notice);
            after_notice.or_else(|| notice_ends(cx, heroes, id)).map_or(Start::Soon, Start::At)
        }
        _ => forecast(),
    })
}

/// Those that are cheap enough to try between two decisions.
pub fn quick_remedies(scheduler: &mut Scheduler, id: GangId) -> Vec<Remedy> {
    let is_small = scheduler
        .cx
        .engine
        .pending
        .request_of(id)
        .is_some_and(|request| request.pods() <= MOST_PODS_FOR_QUICK_REMEDIES);
    if is_small { smaller_requests(&mut scheduler.cx.engine, id) } else { Vec::new() }
}

/// What its user can do comes before what takes an administrator.
pub fn all_remedies(scheduler: &mut Scheduler, id: GangId) -> Vec<Remedy> {
    [
        smaller_requests(&mut scheduler.cx.engine, id),
        better_terms(&mut scheduler.cx.engine, id),
        grants_for(&mut scheduler.cx.engine, id),
    ]
    .concat()
}

/// For a scheduler that only looks: gives the gang the place that the running one has published, if only the order
/// in which gangs were first seen stands between the two.
pub fn break_tie(scheduler: &mut Scheduler, id: GangId, place: u32) {
    move_among_equals(&mut scheduler.cx.engine, id, place.saturating_sub(1) as usize);
}

/// For a scheduler that only looks: chooses who asks for nodes, without first waiting for more gangs to come.
pub fn choose_scale_ups(scheduler: &mut Scheduler, now: Time) {
    scheduler.cx.engine.scale_ups.choose_at(now);
    scheduler.rehearse(now, []);
}

pub fn obstructions_to(scheduler: &mut Scheduler, id: GangId) -> Vec<Obstruction> {
    obstructions_of(&mut scheduler.cx.engine, id)
}
