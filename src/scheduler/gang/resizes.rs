//! Evicts a pod that has been resized in place beyond what its queue may have. No scheduler is asked about a resize.

use std::collections::BTreeMap;

use super::preemption::{evict_victim, fate_of};
use crate::api::ResizableRequests;
use crate::cache::{Stage, admission_terms, is_in_charge_of, readiness_of};
use crate::engine::excess_over_quota;
use crate::messages::{Event, Quantity};
use crate::model::{EvictionCause, PodId};
use crate::scheduler::context::Context;
use crate::scheduler::reports::count_loss;
use crate::scheduler::{Cause, LossCause};

/// Pods that have grown, with the size that they had.
pub type Resized = BTreeMap<PodId, ResizableRequests>;

/// Says whether it evicted any.
pub fn evict_over_quota(cx: &mut Context, resized: &mut Resized) -> bool {
    while let Some((pod, before)) = resized.pop_first() {
        if evict_if_over_quota(cx, pod, before).is_some() {
            return true;
        }
    }
    false
}

fn evict_if_over_quota(cx: &mut Context, pod: PodId, before: ResizableRequests) -> Option<()> {
    let entry = cx.cache.pod(pod).filter(|entry| entry.ours && entry.stage() == Stage::Bound)?;
    let id = entry.gang?;
    let gang = cx.cache.gang(id).filter(|gang| is_in_charge_of(&cx.cache, gang) && !cx.stopping)?;
    // An earlier leader may have allowed it.
    let allowed = entry.pod.confirmed_charge().and_then(|charge| charge.size).unwrap_or(before);
    let mut grown = entry.size().above(allowed);
    let (resource, excess) =
        grown.find_map(|resource| Some((resource, excess_over_quota(&mut cx.engine.state, pod, resource)?)))?;
    let terms = admission_terms(&cx.cache, gang, &readiness_of(&cx.cache, gang), false);
    let goes_alone = terms.surplus > 0 && terms.role_surplus.get(&entry.pod.template.role) != Some(&0);
    let fate = fate_of(&cx.cache, gang, !goes_alone, if goes_alone { 1 } else { gang.bound() });
    let excess = Quantity::of(excess, &resource.into());
    let event = Event::OverQuota { pod: entry.meta.key.name.clone(), queue: terms.queue, excess, fate };
    cx.output.warn(id, &event);
    count_loss(cx, Some(id), goes_alone.then_some(&[pod][..]), LossCause::OverQuota);
    evict_victim(cx, id, &[pod], !goes_alone, &Cause::new(EvictionCause::OverQuota, &event));
    Some(())
}
