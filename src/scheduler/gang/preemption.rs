//! Evicts the victims that the engine has chosen, and tells each who took its place.

use super::evictions::{evict_singly, release};
use super::rollback::withdraw_bind;
use crate::cache::{Cache, Gang, GangKey, charged_queue, gang_priority};
use crate::engine::{Preemption, PreemptionReason, Victim};
use crate::messages::{Event, Fate, PreemptedFor};
use crate::model::{EvictionCause, GangId, PodId};
use crate::scheduler::context::Context;
use crate::scheduler::extender::note_clearance;
use crate::scheduler::reports::count_loss;
use crate::scheduler::{Cause, GangEvent, LossCause};

pub fn preempt(cx: &mut Context, Preemption { gang: by, mut pods, victims }: Preemption) {
    pods.retain(|(pod, _)| !pod.is_expected());
    cx.lifecycles[by].nominations = pods.into();
    cx.cache.mark_dirty(by);
    note_clearance(cx, by);
    for victim in victims {
        let Some((taker, event)) = describe_preemption(&cx.cache, &victim, by) else { continue };
        count_borrowing_loss(cx, &victim);
        preempt_victim(cx, victim.gang, &victim.pods, victim.entire_gang, taker, LossCause::Preempted, &event);
    }
}

fn count_borrowing_loss(cx: &mut Context, victim: &Victim) {
    use PreemptionReason::{FairSharing, Reclaim, ReclaimWithinShare, WhileBorrowing};
    let had_borrowed = matches!(victim.reason, Reclaim | ReclaimWithinShare | FairSharing | WhileBorrowing);
    let started = victim.pods.iter().filter_map(|&pod| cx.cache.pod(pod)?.pod.started).min();
    if let Some((started, lifecycle)) = started.zip(cx.lifecycles.get_mut(victim.gang))
        && had_borrowed
        && victim.entire_gang
    {
        let saved = cx.engine.state.checkpoint_of(victim.gang).map_or(started, |checkpoint| checkpoint.max(started));
        lifecycle.backoff.count_borrowing_loss(cx.now, cx.now.since(saved), cx.now.since(started));
    }
}

pub fn preempt_victim(
    cx: &mut Context,
    gang: GangId,
    pods: &[PodId],
    whole: bool,
    by: GangKey,
    loss: LossCause,
    event: &Event,
) {
    count_loss(cx, Some(gang), (!whole).then_some(pods), loss);
    evict_victim(cx, gang, pods, whole, &Cause::new(EvictionCause::Preempted, event));
    let (pods, message) = (pods.len() as u32, event.to_string());
    cx.output.events.push((gang, GangEvent::Preempted { by, pods, whole, message }));
}

pub fn evict_victim(cx: &mut Context, gang: GangId, pods: &[PodId], whole: bool, cause: &Cause) {
    if whole {
        return release(cx, gang, cause);
    }
    for &pod in pods {
        if cx.writes.is_binding(pod) {
            withdraw_bind(cx, pod, Some(cause.clone()))
        } else {
            evict_singly(cx, pod, cause.clone())
        }
    }
}

fn describe_preemption(cache: &Cache, victim: &Victim, by: GangId) -> Option<(GangKey, Event)> {
    use PreemptionReason::*;
    let (taker, gang) = (cache.gang(by)?, cache.gang(victim.gang)?);
    let (theirs, queue) = (charged_queue(cache, taker)?, charged_queue(cache, gang)?);
    let (higher, lower) = (gang_priority(cache, taker), gang_priority(cache, gang));
    let why = match victim.reason {
        InQueue if higher > lower => PreemptedFor::Priority { queue, higher, lower },
        InQueue => PreemptedFor::Age { queue },
        Reclaim | ReclaimWithinShare | DonorReclaim => PreemptedFor::Reclaim { queue, theirs },
        FairSharing => PreemptedFor::FairShare { queue, theirs },
        Backfill => PreemptedFor::Reservation,
        WhileBorrowing => PreemptedFor::Borrowing { queue, theirs, higher, lower },
    };
    let fate = fate_of(cache, gang, victim.entire_gang, victim.pods.len() as u32);
    Some((taker.key.clone(), Event::Preempted { by: taker.key.as_seen_from(gang.namespace()), why, fate }))
}

pub fn fate_of(cache: &Cache, gang: &Gang, whole: bool, count: u32) -> Fate {
    match cache.own_workload(gang).filter(|(_, job)| !job.managed && !job.finished) {
        _ if !whole => Fate::Shrunk { count },
        _ if count == 0 => Fate::LosesHold,
        Some((_, job)) => Fate::Suspended { kind: job.kind.name() },
        None => Fate::Evicted { count },
    }
}
