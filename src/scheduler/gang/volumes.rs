//! Gets a placed gang's claims their volumes. No member is bound until every claim is.

use std::time::Duration;

use super::rollback::members_where;
use crate::api::ObjectKey;
use crate::cache::{Cache, Stage};
use crate::messages::BindProblem;
use crate::model::{GangId, Name, PodId, Source};
use crate::scheduler::context::Context;
use crate::scheduler::extender::activate;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Action, GangEvent};

/// As long as kube-scheduler waits.
pub const PROVISION_WITHIN: Duration = Duration::from_secs(600);

pub fn begin_claims(cx: &mut Context, gang: GangId, pods: &[(PodId, Name)], sources: Vec<(Name, Source)>) {
    let entries = pods.iter().filter_map(|(pod, _)| cx.cache.pod(*pod));
    let claims = entries
        .flat_map(|entry| entry.claims())
        .filter(|key| cx.cache.volumes.claim(key).is_none_or(|(_, claim)| !claim.bound));
    let awaited = &mut cx.lifecycles[gang].binds.claims;
    let before = awaited.len();
    awaited.extend(claims);
    if awaited.len() > before {
        cx.output.events.push((gang, GangEvent::AwaitingVolumes(awaited.len() as u32)));
    }
    for (name, source) in sources {
        let Some((namespace, name)) = name.split_once('/') else { continue };
        let key = ObjectKey { namespace: namespace.into(), name: name.into() };
        cx.cache.volumes.assume(&key, Some(source.clone()));
        cx.ensure(WriteTarget::Claim(key), DesiredState::Supply(gang, source));
    }
}

/// Drops the claims that are bound from those that the gang waits for. It says whether one of them never will be.
pub fn track_claims(cx: &mut Context, id: GangId) -> bool {
    let volumes = &cx.cache.volumes;
    let lifecycle = &mut cx.lifecycles[id];
    if lifecycle.binds.claims.is_empty() {
        return false;
    }
    if cx.cache.gang(id).is_none_or(|gang| gang.tally[Stage::Binding] == 0) {
        drop_claims(cx, id);
        return false;
    }
    lifecycle.binds.claims.retain(|key| volumes.claim(key).is_none_or(|(_, claim)| !claim.bound));
    if lifecycle.binds.claims.is_empty() {
        lifecycle.timeout.progress(&cx.pace);
        for pod in members_where(&cx.cache, id, |entry| entry.stage() == Stage::Binding) {
            activate(cx, pod);
        }
        return false;
    }
    let is_stuck = |key: &&ObjectKey| {
        volumes.claim(key).is_none_or(|(_, claim)| claim.volume.is_none() && volumes.choice(key).is_none())
    };
    let Some(stuck) = lifecycle.binds.claims.iter().find(is_stuck) else { return false };
    lifecycle.binds.error = Some(Box::new(BindProblem::NoVolume { claim: stuck.name.clone() }));
    true
}

/// Choices that have been written stay, as they do with kube-scheduler, and the next placement follows them.
pub fn drop_claims(cx: &mut Context, id: GangId) {
    for key in
        cx.lifecycles.get_mut(id).map(|lifecycle| std::mem::take(&mut lifecycle.binds.claims)).unwrap_or_default()
    {
        let target = WriteTarget::Claim(key);
        if cx
            .writes
            .open
            .get(&target)
            .is_some_and(|write| matches!(write.desired, DesiredState::Supply(gang, _) if gang == id))
        {
            cx.finish(&target);
        }
    }
}

/// The write that is still owed for a claim.
pub fn supply_action(cache: &Cache, key: &ObjectKey, source: &Source) -> Option<Action> {
    let (meta, claim) = cache.volumes.claim(key).filter(|(_, claim)| claim.volume.is_none())?;
    match source {
        Source::Provision(node) => {
            claim.selected_node.is_none().then(|| Action::Provision { claim: meta.clone(), node: node.clone() })
        }
        Source::Volume(name) => {
            let (volume, _) = cache.volumes.volume(name).filter(|(_, volume)| volume.claim.is_none())?;
            Some(Action::Reserve { volume: volume.clone(), claim: meta.clone() })
        }
    }
}
