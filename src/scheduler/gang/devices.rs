//! Gets a placed gang's ResourceClaims their devices. No member is bound until every claim has them.

use crate::api::ObjectKey;
use crate::cache::{ClaimProgress, Stage, assume_devices, claim_progress, pod_progress};
use crate::model::{GangId, HashMap, Name, PodId};
use crate::scheduler::GangEvent;
use crate::scheduler::context::Context;
use crate::scheduler::writes::{DesiredState, WriteTarget};

/// In extender mode, kube-scheduler allocates.
pub fn begin_devices(cx: &mut Context, gang: GangId, pods: &[(PodId, Name)]) {
    for (pod, node) in pods.iter().filter(|_| !cx.config.is_extender) {
        if cx.cache.pod(*pod).is_some_and(|entry| !entry.resource_claims().is_empty()) {
            assume_devices(&mut cx.cache, *pod, node, cx.engine.state.devices_of(*pod).map_or(&[], |devices| devices));
            cx.lifecycles[gang].binds.without_devices.insert(*pod);
        }
    }
}

/// Drops the members whose claims are ready from those that the gang waits for. It says whether one never will be.
pub fn track_devices(cx: &mut Context, id: GangId) -> bool {
    let lifecycle = &mut cx.lifecycles[id];
    if lifecycle.binds.without_devices.is_empty() {
        return false;
    }
    let (mut failure, mut attaching, mut known) = (None, 0, HashMap::default());
    let before = lifecycle.binds.without_devices.len();
    lifecycle.binds.without_devices.retain(|&pod| {
        let entry = cx.cache.pod(pod).filter(|entry| entry.stage() == Stage::Binding);
        match entry.map_or(ClaimProgress::Settled, |entry| pod_progress(&cx.cache, entry, &mut known)) {
            ClaimProgress::Settled => return false,
            ClaimProgress::Failed(problem) => failure = Some(problem),
            ClaimProgress::Attaching => attaching += 1,
            ClaimProgress::Write(..) | ClaimProgress::Waiting => {}
        }
        true
    });
    let left = lifecycle.binds.without_devices.len();
    if left < before {
        lifecycle.timeout.progress(&cx.pace);
    }
    if left > 0 && attaching == left && !std::mem::replace(&mut lifecycle.binds.is_attaching, true) {
        cx.output.events.push((id, GangEvent::AwaitingDevices(left as u32)));
    }
    lifecycle.binds.is_attaching &= left > 0;
    let Some(problem) = failure else { return false };
    lifecycle.binds.error = Some(Box::new(problem));
    true
}

/// The claim or one of its pods has changed, so another write may be owed, or none.
pub fn follow_claim(cx: &mut Context, key: ObjectKey) {
    let progress = claim_progress(&cx.cache, &key);
    let target = WriteTarget::ResourceClaim(key);
    match (progress, cx.writes.open.get(&target)) {
        (ClaimProgress::Write(..), None) => cx.ensure(target, DesiredState::Devices),
        (ClaimProgress::Write(object, _), Some(write)) if write.tried_at.as_ref() != Some(&object.version) => {
            cx.enqueue(target)
        }
        (ClaimProgress::Write(..), Some(_)) => {}
        _ => cx.finish(&target),
    }
}
