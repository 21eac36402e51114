//! Gets a placed gang's claims their volumes. No member is bound until every claim is.

use std::time::Duration;

use crate::api::ObjectKey;
use crate::cache::Stage;
use crate::model::{GangId, Name, PodId, Source};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Action, GangEvent, Scheduler};

/// As long as kube-scheduler waits.
pub const PROVISION_WITHIN: Duration = Duration::from_secs(600);

impl Scheduler {
    pub(in crate::scheduler) fn begin_claims(
        &mut self,
        gang: GangId,
        pods: &[(PodId, Name)],
        sources: Vec<(Name, Source)>,
    ) {
        let entries = pods.iter().filter_map(|(pod, _)| self.cache.pod(*pod));
        let claims = entries
            .flat_map(|entry| entry.claims())
            .filter(|key| self.cache.volumes.claim(key).is_none_or(|(_, claim)| !claim.bound));
        let awaited = &mut self.lifecycles[gang].binds.claims;
        let before = awaited.len();
        awaited.extend(claims);
        if awaited.len() > before {
            self.output.events.push((gang, GangEvent::AwaitingVolumes(awaited.len() as u32)));
        }
        for (name, source) in sources {
            let Some((namespace, name)) = name.split_once('/') else { continue };
            let key = ObjectKey { namespace: namespace.into(), name: name.into() };
            self.cache.volumes.assume(&key, Some(source.clone()));
            self.ensure(WriteTarget::Claim(key), DesiredState::Supply(gang, source));
        }
    }

    /// Drops the claims that are bound from those that the gang waits for. It says whether one of them never will be.
    pub(in crate::scheduler) fn track_claims(&mut self, id: GangId) -> bool {
        let volumes = &self.cache.volumes;
        let lifecycle = &mut self.lifecycles[id];
        if lifecycle.binds.claims.is_empty() {
            return false;
        }
        if self.cache.gang(id).is_none_or(|gang| gang.tally[Stage::Binding] == 0) {
            self.drop_claims(id);
            return false;
        }
        lifecycle.binds.claims.retain(|key| volumes.claim(key).is_none_or(|(_, claim)| !claim.bound));
        if lifecycle.binds.claims.is_empty() {
            lifecycle.timeout.progress(&self.pace);
            for pod in self.members_where(id, |entry| entry.stage() == Stage::Binding) {
                self.activate(pod);
            }
            return false;
        }
        let is_stuck = |key: &&ObjectKey| {
            volumes.claim(key).is_none_or(|(_, claim)| claim.volume.is_none() && volumes.choice(key).is_none())
        };
        let Some(stuck) = lifecycle.binds.claims.iter().find(is_stuck) else { return false };
        lifecycle.binds.error = Some(format!(
            "claim {} got no volume: provisioning failed, or its volume was taken. See the claim's Events",
            stuck.name
        ));
        true
    }

    /// Choices that have been written stay, as they do with kube-scheduler, and the next placement follows them.
    pub(in crate::scheduler) fn drop_claims(&mut self, id: GangId) {
        for key in
            self.lifecycles.get_mut(id).map(|lifecycle| std::mem::take(&mut lifecycle.binds.claims)).unwrap_or_default()
        {
            let target = WriteTarget::Claim(key);
            if self
                .writes
                .open
                .get(&target)
                .is_some_and(|write| matches!(write.desired, DesiredState::Supply(gang, _) if gang == id))
            {
                self.finish(&target);
            }
        }
    }

    /// The write that is still owed for a claim.
    pub(in crate::scheduler) fn supply_action(&self, key: &ObjectKey, source: &Source) -> Option<Action> {
        let (meta, claim) = self.cache.volumes.claim(key).filter(|(_, claim)| claim.volume.is_none())?;
        match source {
            Source::Provision(node) => {
                claim.selected_node.is_none().then(|| Action::Provision { claim: meta.clone(), node: node.clone() })
            }
            Source::Volume(name) => {
                let (volume, _) = self.cache.volumes.volume(name).filter(|(_, volume)| volume.claim.is_none())?;
                Some(Action::Reserve { volume: volume.clone(), claim: meta.clone() })
            }
        }
    }
}
