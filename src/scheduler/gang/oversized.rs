//! Keeps gangs out of line that can never fit, before the loop pays for a plan of their pods.

use crate::cache::{Cache, hero_role_of, pods_due, prerequisites, wide_part};
use crate::engine::{Engine, could_grow_for, nodes_revision, would_never_fit};
use crate::messages::{Reason, Why};
use crate::model::{GangId, GangRequest};
use crate::scheduler::context::Context;
use crate::scheduler::recheck::Recheck;

/// Why it doesn't fit the empty cluster, unless new nodes within its quota might change that.
fn beyond_any_growth(engine: &mut Engine, id: GangId, request: &GangRequest) -> Option<Reason> {
    let reason = would_never_fit(engine, id, request)?;
    (!(engine.scale_ups.is_on() && could_grow_for(engine, id, request, true))).then_some(reason)
}

/// A wide Job that can do with fewer pods is planned with at most twice as many as could fit.
pub fn most_worth_planning(cache: &Cache, engine: &mut Engine, id: GangId, allowed: u32) -> u32 {
    let Some(gang) = cache.gang(id).filter(|_| allowed > 0) else { return 0 };
    let mut most = allowed.min(pods_due(cache, gang));
    while let Some(half) = wide_part(cache, gang, most / 2)
        && beyond_any_growth(engine, id, &half).is_some()
    {
        most /= 2;
    }
    most
}

/// Says whether a gang that wants room is to stay out of line, because it or a later stage can never fit.
pub fn check_size(cx: &mut Context, id: GangId, wants_room: bool, planned: bool) -> bool {
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return false };
    lifecycle.oversized.take_if(|known| !wants_room || known.0 != gang.revision);
    let is_judged = lifecycle.oversized.is_some()
        || lifecycle.submitted.as_ref().is_some_and(|last| last.revision == gang.revision);
    if wants_room && !is_judged && (planned || gang.is_set()) && hero_role_of(&cx.cache, gang).policy().is_none() {
        let reason = prerequisites(&cx.cache, gang, planned).into_iter().find_map(|(role, request)| {
            let reason = beyond_any_growth(&mut cx.engine, id, &request)?;
            let Some(role) = role else { return Some(reason) };
            Some(Why::LaterStageNeverFits { role, reason }.into())
        });
        lifecycle.oversized = reason.map(|reason| Box::new((gang.revision, reason)));
    }
    lifecycle.oversized.is_some()
}

/// Says whether there was any gang to look at again.
pub fn recheck_oversized(cx: &mut Context, oversized: &mut Recheck) -> bool {
    let gangs = oversized.due(cx.now, nodes_revision(&cx.engine.state));
    for &id in &gangs {
        cx.lifecycles[id].oversized = None;
        cx.cache.mark_dirty(id);
    }
    !gangs.is_empty()
}
