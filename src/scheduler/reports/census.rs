//! What the metrics ask of the scheduler. No decision depends on it.

use super::counts_of;
use crate::api::{Kind, ObjectKey};
use crate::cache::{
    Cache, Gang, Stage, admission_terms, charged_queue, hero_role_of, is_in_charge_of, queued_at, readiness_of,
};
use crate::engine::{QueueUsage, is_offered, queue_usage};
use crate::model::{Amount, GangId, Name, PodId, QueueKey, QueueKind, QuotaLine, Time};
use crate::scheduler::context::Context;
use crate::scheduler::gang::GangPhase;
use crate::scheduler::{GangCounts, Scheduler};

/// Why a gang has pods on nodes, and is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Partial {
    Binding,
    /// It has lost a member, and waits for the replacement.
    Replacing,
    /// The same, within a hero's longer limit.
    Recovering,
    /// No replacement came, and the others run on.
    RunningOn,
    Evicting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    Preempted,
    Hero,
    BindFailed,
    MemberLost,
    PodsNotReady,
    TimeUp,
    Drained,
    Overran,
    OverQuota,
    Paused,
}

/// Pods that one decision takes from one gang.
#[derive(Debug)]
pub struct Loss {
    pub queue: Option<QueueKey>,
    pub cause: LossCause,
    pub pods: u32,
    /// Accelerators times milliseconds, since each pod's start or the gang's checkpoint.
    pub work: Amount,
}

pub struct GangReading {
    pub queue: Option<QueueKey>,
    pub counts: GangCounts,
    /// With the time since which it has been so.
    pub partial: Option<(Partial, Time)>,
}

fn partial_of(cache: &Cache, gang: &Gang, phase: GangPhase) -> Option<Partial> {
    match phase {
        GangPhase::Pending | GangPhase::Running => None,
        GangPhase::Binding => (gang.bound() > 0).then_some(Partial::Binding),
        GangPhase::Recovering if hero_role_of(cache, gang).hero().is_some() => Some(Partial::Recovering),
        GangPhase::Recovering => Some(Partial::Replacing),
        GangPhase::Degraded => Some(Partial::RunningOn),
        GangPhase::Evicting => Some(Partial::Evicting),
    }
}

/// Call it before the pods are evicted. Without `pods`, the gang goes whole.
pub fn count_loss(cx: &mut Context, id: Option<GangId>, pods: Option<&[PodId]>, cause: LossCause) {
    let gang = id.and_then(|id| cx.cache.gang(id));
    let members = gang.into_iter().filter(|_| pods.is_none()).flat_map(|gang| &gang.members);
    let entries = members.chain(pods.unwrap_or_default()).filter_map(|&pod| cx.cache.pod(pod));
    let checkpoint =
        gang.and_then(|gang| admission_terms(&cx.cache, gang, &readiness_of(&cx.cache, gang), false).checkpoint);
    let mut loss = Loss { queue: id.and_then(|id| existing_queue(&cx.cache, id)), cause, pods: 0, work: 0 };
    for entry in entries.filter(|entry| entry.stage() == Stage::Bound && (entry.ours || pods.is_some())) {
        let ran = cx.now.since(entry.pod.started.max(checkpoint).unwrap_or(cx.now)).as_millis() as Amount;
        let gpus = cx.config.accelerators.count(&entry.shape().footprint.requests);
        loss.work = loss.work.saturating_add(gpus.saturating_mul(ran));
        loss.pods += 1;
    }
    cx.output.losses.push(loss);
}

/// The gang's queue, if that exists. A user can name any, in a label or in a pod's record of its charge.
pub fn existing_queue(cache: &Cache, id: GangId) -> Option<QueueKey> {
    let queue = charged_queue(cache, cache.gang(id)?)?;
    let Some(kind) = Kind::of_queue(queue.kind) else { return Some(built_in()) };
    cache.queueing(kind, &ObjectKey::global(&queue.name)).map(|_| queue)
}

/// When it was queued, or last ran whole.
pub fn waiting_since(scheduler: &Scheduler, id: GangId) -> Option<Time> {
    let gang = scheduler.cx.cache.gang(id)?;
    // Without its PodGroup, a gang has only its pods to go by.
    let of_pod = || scheduler.cx.cache.members(gang).next().map(|(_, entry)| entry.meta.created);
    let queued =
        if scheduler.cx.cache.owner(gang).is_some() { queued_at(&scheduler.cx.cache, gang) } else { of_pod()? };
    Some(queued.max(scheduler.cx.lifecycles.get(id)?.phase.ran_until().unwrap_or_default()))
}

/// `None` for a gang that is gone, over, or not Tutti's.
pub fn read_gang(scheduler: &Scheduler, id: GangId) -> Option<GangReading> {
    let gang = scheduler.cx.cache.gang(id).filter(|gang| is_in_charge_of(&scheduler.cx.cache, gang))?;
    let counts = counts_of(&scheduler.cx, id, gang);
    let phase = &scheduler.cx.lifecycles.get(id)?.phase;
    let partial = partial_of(&scheduler.cx.cache, gang, phase.get()).map(|partial| (partial, phase.since()));
    let matters = counts != GangCounts::default() || partial.is_some();
    matters.then(|| GangReading { queue: existing_queue(&scheduler.cx.cache, id), counts, partial })
}

/// Every queue, without the resources and flavors that only pods have named. It costs no pass over the gangs.
pub fn read_queues(scheduler: &mut Scheduler) -> Vec<(QueueKey, Vec<QuotaLine>)> {
    let usage = queue_usage(&mut scheduler.cx.engine.state);
    let is_flavor = |name: &Name| {
        name.is_empty() || scheduler.cx.cache.queueing(Kind::ResourceFlavor, &ObjectKey::global(name)).is_some()
    };
    let is_real = |line: &&QuotaLine| {
        line.nominal.is_some_and(|amount| amount > 0)
            || is_offered(&scheduler.cx.engine.state, &line.resource) && is_flavor(&line.flavor)
    };
    let read = |queue_usage: &QueueUsage| {
        (queue_usage.key.clone(), queue_usage.lines.iter().filter(is_real).cloned().collect())
    };
    let mut queues: Vec<_> =
        usage.iter().filter(|queue_usage| queue_usage.key.kind != QueueKind::BuiltIn).map(read).collect();
    queues.push(
        usage.iter().find(|queue_usage| queue_usage.key == built_in()).map_or_else(|| (built_in(), Vec::new()), read),
    );
    queues
}

fn built_in() -> QueueKey {
    QueueKind::BuiltIn.named("default")
}
