//! The notices to an ordinary preemptor's victims: `preemption.notice`, or what a former hero is owed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Heroes;
use super::recovery::whole_second_from;
use super::victims::{EvictionNotice, close_notice, objects_to_warn, recover_notice, serve, withdraw_notice};
use super::writes::Term;
use crate::engine::Victim;
use crate::messages::{Event, Reason, Why};
use crate::model::{GangId, Name, PodId, Time};
use crate::scheduler::Alarm;
use crate::scheduler::context::Context;

/// What a victim's annotation has in place of a hero's plan.
const NO_PLAN: &str = "preemption";

/// What is to go of one gang, and for whom.
struct WarnedGang {
    preemptor: GangId,
    pods: BTreeSet<PodId>,
    is_whole: bool,
}

/// Gives the notices that the engine's preemptors wait for, and takes back all others. It says whether a preemptor's
/// have just ended, so that it must have another turn.
pub fn follow_warnings(cx: &mut Context, heroes: &mut Heroes) -> bool {
    let mut victims = BTreeMap::<GangId, WarnedGang>::new();
    for (preemptor, warning) in cx.engine.warnings() {
        for (gang, pods, is_whole) in warning.notified(&cx.engine.state) {
            let victim = victims.entry(gang).or_insert(WarnedGang { preemptor, pods: BTreeSet::new(), is_whole });
            victim.pods.extend(pods);
            victim.is_whole |= is_whole;
        }
    }
    for (gang, notice) in heroes.notices.extract_if(.., |gang, _| !victims.contains_key(gang)).collect::<Vec<_>>() {
        withdraw_notice(cx, heroes, gang, notice, None);
    }
    for (gang, victim) in victims {
        if !cx.stopping {
            serve_victim(cx, heroes, gang, victim);
        }
    }
    cx.timers.set(Alarm::Notices, None);
    let mut has_ended = false;
    for preemptor in cx.engine.warnings().map(|(preemptor, _)| preemptor).collect::<Vec<_>>() {
        let due = last_due(cx, heroes, preemptor);
        has_ended |= cx.engine.set_notice_end(preemptor, due);
        if let Some(due) = due.filter(|due| *due > cx.now) {
            cx.timers.set_no_later_than(Alarm::Notices, due);
        }
    }
    has_ended
}

/// `None` until the notices to all the gang's victims are written.
fn last_due(cx: &Context, heroes: &Heroes, preemptor: GangId) -> Option<Time> {
    let mut victims = cx.engine.warning_of(preemptor)?.notified(&cx.engine.state);
    victims.try_fold(Time(i64::MIN), |latest, (gang, pods, is_whole)| {
        let notice = heroes.notices.get(&gang)?;
        if is_whole {
            return notice.unwritten.is_empty().then(|| latest.max(notice.due));
        }
        let mut pods = pods.iter().filter_map(|&pod| cx.cache.pod(pod));
        pods.try_fold(latest, |latest, entry| Some(latest.max(notice.due_for(&entry.meta)?)))
    })
}

/// How long the gang runs on after its warning.
pub fn notice_owed(cx: &Context, heroes: &Heroes, gang: GangId) -> Duration {
    cx.config.preemption.notice.max(heroes.runs.get(&gang).map_or(Duration::ZERO, |run| run.notice))
}

fn serve_victim(cx: &mut Context, heroes: &mut Heroes, id: GangId, victim: WarnedGang) {
    let Some((gang, preemptor)) = cx.cache.gang(id).zip(cx.cache.gang(victim.preemptor)) else { return };
    let plan = heroes.runs.get(&id).map_or_else(|| Name::from(NO_PLAN), |run| run.plan.clone());
    let term = Term { plan, notice: notice_owed(cx, heroes, id), not_before: cx.now };
    let of_earlier_scheduler = || {
        let latest = term.evict_at(cx.now).time;
        (!cx.has_decided).then(|| recover_notice(&cx.cache, gang, &term.plan, term.notice, latest)).flatten()
    };
    let known = heroes.notices.remove(&id).or_else(of_earlier_scheduler);
    let is_new = known.is_none();
    if is_new {
        let count = (!victim.is_whole).then_some(victim.pods.len() as u64);
        let (at, by) = (term.evict_at(cx.now).time, preemptor.key.as_seen_from(gang.namespace()));
        cx.output.warn(id, &Event::NoticeOfPreemption { count, at, by });
        cx.output.changed.push(victim.preemptor);
    }
    let objects = objects_to_warn(&cx.cache, id, &Vec::from_iter(victim.pods), victim.is_whole);
    let mut notice = known.unwrap_or_else(|| EvictionNotice::new(cx.now, cx.now + term.notice));
    // A member that is chosen singly gets its full notice, however young it is.
    serve(cx, heroes, id, objects, &mut notice, &term, is_new || !victim.is_whole);
    heroes.notices.insert(id, notice);
}

/// These are about to be evicted. Their pods keep the annotation, and their Jobs lose it.
pub fn close_notices(cx: &mut Context, heroes: &mut Heroes, victims: &[Victim]) {
    for Victim { gang, pods, entire_gang, .. } in victims {
        if !entire_gang && let Some(notice) = heroes.notices.get_mut(gang) {
            let bound = pods.iter().filter_map(|&pod| cx.cache.pod(pod)).filter(|entry| entry.pod.node.is_some());
            notice.close_for(bound.map(|entry| &entry.meta));
        } else if let Some(notice) = heroes.notices.remove(gang) {
            close_notice(cx, heroes, *gang, notice, pods);
        }
    }
}

/// For a gang that waits for its victims' notice to end.
fn warned_by(cx: &Context, preemptor: GangId) -> Option<Vec<GangId>> {
    Some(cx.engine.warning_of(preemptor)?.notified(&cx.engine.state).map(|(gang, ..)| gang).collect())
}

/// When the last notice to the gang's victims ends, if that is yet to come.
pub fn notice_ends(cx: &Context, heroes: &Heroes, id: GangId) -> Option<Time> {
    let gangs = warned_by(cx, id)?;
    let so_far = || gangs.iter().filter_map(|gang| heroes.notices.get(gang)).map(|notice| notice.due).max();
    let due = last_due(cx, heroes, id).or_else(so_far);
    due.filter(|due| *due > cx.now).map(whole_second_from)
}

/// For a gang that waits for its victims' notice to end.
pub fn reason_behind_notice(cx: &Context, heroes: &Heroes, id: GangId) -> Option<Reason> {
    let gangs = warned_by(cx, id)?;
    let is_over = last_due(cx, heroes, id).is_some_and(|due| due <= cx.now);
    let Some(first) = gangs.first().filter(|_| !is_over) else { return Some(Why::AwaitingOtherNotices.into()) };
    let victim = cx.cache.gang(*first)?.key.as_seen_from(cx.cache.gang(id)?.namespace());
    Some(Why::AwaitingNotice { victim, others: gangs.len() as u64 - 1, until: notice_ends(cx, heroes, id) }.into())
}
