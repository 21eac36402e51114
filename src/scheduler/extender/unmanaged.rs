//! A gang's room at the cost of unmanaged pods: kube-scheduler's pods that are in no gang and no queue.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::ExtenderState;
use crate::api::{Meta, ObjectKey, Pod};
use crate::cache::{Cache, is_planned, lowest_pod_priority, outranks, preempts_unmanaged_pods, unmanaged_pods_below};
use crate::engine::ReasonDetail;
use crate::messages::Event;
use crate::model::{Certainty, Code, EvictionCause, GangId, IndexSet, Name, PodId, Time};
use crate::scheduler::context::Context;
use crate::scheduler::gang::{Admissions, evict_singly, resume_to_confirm};
use crate::scheduler::hero::Heroes;
use crate::scheduler::reports::{count_loss, first_reason};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Alarm, Cause, LossCause};

/// A search looks at every pod, so there are few of them.
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SEARCHES_PER_SWEEP: usize = 4;
const LOOKS_PER_SWEEP: usize = 64;
const MAX_KEPT_OUT: usize = 10_000;

#[derive(Default)]
pub struct UnmanagedPreemption {
    /// The waiting gangs that kube-scheduler has wanted to preempt for, or that have no pods for it to see. They take
    /// turns.
    preemptors: IndexSet<GangId>,
    /// So many of them have not been looked at since the engine's revision was `revision`.
    unseen: usize,
    revision: u64,
    next_sweep: Time,
    searches_left: usize,
    /// The gangs for which pods were evicted, until they have used that room.
    clearances: BTreeSet<GangId>,
    /// The unmanaged pods that were refused such room.
    kept_out: BTreeMap<ObjectKey, Meta>,
}

/// kube-scheduler wants to preempt for the gang. It gives the victims, if that can be done at once.
pub fn preempt_unmanaged_pods_for(
    cx: &mut Context,
    admissions: &mut Admissions,
    heroes: &Heroes,
    gang: GangId,
) -> Vec<PodId> {
    if !add_preemptor(&mut cx.extender, gang) {
        return Vec::new();
    }
    renew_searches(cx);
    evict_unmanaged_pods(cx, admissions, heroes, gang)
}

pub fn add_preemptor(extender: &mut ExtenderState, gang: GangId) -> bool {
    let is_new = extender.preemption.preemptors.insert(gang);
    extender.preemption.unseen += usize::from(is_new);
    is_new
}

fn renew_searches(cx: &mut Context) -> bool {
    let sweep = &mut cx.extender.preemption;
    let is_due = cx.now >= sweep.next_sweep;
    if is_due {
        sweep.next_sweep = cx.now + SWEEP_EVERY;
        sweep.searches_left = SEARCHES_PER_SWEEP;
    }
    is_due
}

/// Gives some preemptors another try, if the cluster has changed since their last.
pub fn sweep_preemptors(cx: &mut Context, admissions: &mut Admissions, heroes: &Heroes) {
    let sweep = &mut cx.extender.preemption;
    if std::mem::replace(&mut sweep.revision, cx.engine.state.revision()) != cx.engine.state.revision() {
        sweep.unseen = sweep.preemptors.len();
    }
    if cx.extender.preemption.unseen > 0 && renew_searches(cx) {
        let lowest = unmanaged_pods_below(&cx.cache, i32::MAX).map(|(.., priority)| priority).min();
        let outranks = |gang| {
            cx.cache.gang(gang).zip(lowest).is_some_and(|(gang, lowest)| lowest_pod_priority(&cx.cache, gang) > lowest)
        };
        let mut preemptors: Vec<_> = std::mem::take(&mut cx.extender.preemption.preemptors)
            .into_iter()
            .map(|gang| (gang, outranks(gang)))
            .collect();
        preemptors.retain(|&(gang, _)| {
            cx.cache.gang(gang).is_some_and(|gang| gang.unbound() > 0 || is_planned(&cx.cache, gang))
        });
        let mut seen = 0;
        let mut looks = 0;
        while let Some(&(gang, has_candidates)) =
            preemptors.get(seen).filter(|_| looks < LOOKS_PER_SWEEP && cx.extender.preemption.searches_left > 0)
        {
            if has_candidates {
                evict_unmanaged_pods(cx, admissions, heroes, gang);
            }
            seen += 1;
            looks += usize::from(has_candidates);
        }
        preemptors.rotate_left(seen);
        let sweep = &mut cx.extender.preemption;
        sweep.unseen = sweep.unseen.min(preemptors.len()).saturating_sub(seen);
        sweep.preemptors = preemptors.into_iter().map(|(gang, _)| gang).collect();
    }
    let sweep = &cx.extender.preemption;
    if sweep.unseen > 0 {
        cx.timers.set(Alarm::Sweep, Some(sweep.next_sweep));
    }
}

/// Evicts unmanaged pods of lower priority, if the whole gang then starts. It gives them.
fn evict_unmanaged_pods(cx: &mut Context, admissions: &mut Admissions, heroes: &Heroes, id: GangId) -> Vec<PodId> {
    let is_allowed = cx.cache.gang(id).is_some_and(|gang| preempts_unmanaged_pods(&cx.cache, gang))
        && cx.lifecycles.get(id).is_some_and(|lifecycle| lifecycle.backoff.may_preempt())
        && !cx.stopping
        && cx.extender.preemption.searches_left > 0;
    let lacks_only_a_place = is_allowed
        && first_reason(cx, &admissions.resource_quotas, heroes, id, ReasonDetail::Full)
            .is_some_and(|reason| reason.code >= Code::SearchLimit);
    let Some(gang) = cx.cache.gang(id).filter(|_| lacks_only_a_place) else { return Vec::new() };
    let priority = lowest_pod_priority(&cx.cache, gang);
    let taker = gang.key.clone();
    cx.extender.preemption.searches_left -= 1;
    let candidates = unmanaged_candidates(&cx.cache, priority);
    let is_guess = cx.engine.pending.request_of(id).is_some_and(|request| request.certainty == Certainty::Guess);
    if !candidates.is_empty() && is_guess {
        resume_to_confirm(cx, &mut admissions.resumes, id, u32::MAX);
        return Vec::new();
    }
    let Some(victims) = cx.engine.clear_room(id, &candidates) else { return Vec::new() };
    note_clearance(cx, id);
    cx.cache.mark_dirty(id);
    for &pod in &victims {
        count_loss(cx, None, Some(&[pod]), LossCause::Preempted);
        let Some(entry) = cx.cache.pod(pod) else { continue };
        let event = Event::PreemptedUnmanaged { by: taker.as_seen_from(&entry.meta.key.namespace), priority };
        evict_singly(cx, pod, Cause::new(EvictionCause::Preempted, &event));
    }
    victims
}

/// Node by node. Those with the lowest priorities and the fewest pods come first.
fn unmanaged_candidates(cache: &Cache, below: i32) -> Vec<PodId> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for (pod, entry, priority) in unmanaged_pods_below(cache, below) {
        by_node.entry(&entry.pod.node).or_default().push((priority, Reverse(entry.pod.started), pod));
    }
    let mut nodes: Vec<_> = by_node.into_values().collect();
    for pods in nodes.iter_mut() {
        pods.sort_unstable();
    }
    nodes.sort_by_key(|pods| (pods.last().map(|pod| pod.0), pods.len()));
    nodes.into_iter().flatten().map(|(.., pod)| pod).collect()
}

pub fn note_clearance(cx: &mut Context, gang: GangId) {
    cx.extender.preemption.clearances.extend(cx.config.is_extender.then_some(gang));
}

/// The gang has used its room or lost it, so the unmanaged pods that were kept out of it are woken.
pub fn end_clearance(cx: &mut Context, gang: GangId) {
    if !cx.extender.preemption.clearances.remove(&gang) {
        return;
    }
    for meta in std::mem::take(&mut cx.extender.preemption.kept_out).into_values() {
        if let Some((pod, _)) = cx.cache.find_pod(&meta).filter(|(_, entry)| entry.pod.node.is_none()) {
            cx.ensure(WriteTarget::UnschedulablePod(pod), DesiredState::Wake);
        }
    }
}

/// The nodes, in order, where the pod would take room that evictions have cleared for a gang. Otherwise a victim's
/// replacement would move straight back in.
pub fn kept_from(cx: &Context, pod: &Pod) -> Vec<Name> {
    let yields = |gang: &GangId| cx.cache.gang(*gang).is_some_and(|gang| !outranks(&cx.cache, pod, gang));
    let gangs = cx.extender.preemption.clearances.iter().copied().filter(yields);
    let nodes = gangs.flat_map(|gang| cx.engine.state.nodes_of(gang)).collect::<BTreeSet<_>>().into_iter();
    nodes.filter(|node| !cx.engine.state.has_room(node, &pod.template.shape.footprint)).cloned().collect()
}

pub fn keep_out(cx: &mut Context, meta: &Meta, pod: &Pod) -> Vec<Name> {
    let nodes = kept_from(cx, pod);
    if !nodes.is_empty() && cx.extender.preemption.kept_out.len() < MAX_KEPT_OUT {
        cx.extender.preemption.kept_out.insert(meta.key.clone(), meta.clone());
    }
    nodes
}
