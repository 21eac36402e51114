//! Lets a gang ask for room only if its namespace's ResourceQuotas will let it make its pods.

use std::collections::{BTreeMap, BTreeSet};

use super::evictions::{release, suspend};
use super::{CheckResult, GangPhase, own_target};
use crate::api::{PodUsage, ResourceQuota, WorkloadKey};
use crate::cache::{
    Cache, Readiness, Stage, is_in_charge_of, is_planned, pods_due, pods_to_make, queued_at, resource_quotas_in,
};
use crate::messages::{Event, Reason, Why};
use crate::model::{EvictionCause, GangId, Name, Time};
use crate::scheduler::Cause;
use crate::scheduler::autoscaling::is_asking_write;
use crate::scheduler::context::Context;

/// By template.
type Pods = Vec<(PodUsage, u32)>;

#[derive(Default)]
pub struct ResourceQuotas {
    /// Those that have a ResourceQuota.
    namespaces: BTreeMap<Name, Namespace>,
    namespace_of: BTreeMap<GangId, Name>,
    changed: BTreeSet<Name>,
}

#[derive(Default)]
struct Namespace {
    /// The pods that admitted gangs are about to make. The API server doesn't count them yet.
    promised: BTreeMap<GangId, Pods>,
    waiting: BTreeMap<GangId, Waiting>,
    /// The gangs that are not suspended, and have been refused pods. Their controllers take any quota that comes free.
    refused: BTreeSet<GangId>,
}

#[derive(Default)]
struct Waiting {
    /// Those that it can't start without.
    pods: Pods,
    /// How many it would make if it could.
    wanted: u32,
    /// Whether resuming it makes that many, however few are admitted.
    makes_all: bool,
    /// How many it may make, or 0 if that is too few.
    allowed: u32,
    is_refused: bool,
    /// It may make its pods, but a gang that is refused could take the quota first.
    is_contested: bool,
    /// Since when it has had some of its pods, and been refused the rest.
    split_since: Option<Time>,
    queued: (Time, u64),
}

impl Namespace {
    fn quotas(&self, cache: &Cache, name: &Name) -> Vec<ResourceQuota> {
        let mut quotas = resource_quotas_in(cache, name);
        for quota in &mut quotas {
            for (pod, count) in self.promised.values().flatten() {
                quota.charge(pod, (*count).into());
            }
        }
        quotas
    }

    /// The pods that there must be quota for. A sweep's further pods would take what is promised to others.
    fn needed_by(&self, waiting: &Waiting) -> Pods {
        match &waiting.pods[..] {
            [(pod, needed)] if waiting.makes_all && !self.promised.is_empty() => {
                vec![(pod.clone(), waiting.wanted.max(*needed))]
            }
            pods => pods.to_vec(),
        }
    }

    fn is_contested(&self, waiting: &Waiting) -> bool {
        waiting.allowed > 0 && !waiting.is_refused && !self.refused.is_empty()
    }

    fn allowed(&self, waiting: &Waiting, quotas: &[ResourceQuota]) -> u32 {
        let pods = self.needed_by(waiting);
        if let [(pod, needed)] = &pods[..] {
            let room = quotas.iter().map(|quota| quota.room_for(pod)).fold(waiting.wanted.max(*needed), u32::min);
            return if room >= *needed { room } else { 0 };
        }
        if quotas.iter().any(|quota| quota.refusal(&pods).is_some()) { 0 } else { u32::MAX }
    }
}

impl ResourceQuotas {
    fn waiting(&self, gang: GangId) -> Option<(&Name, &Namespace, &Waiting)> {
        let (name, namespace) = self.namespaces.get_key_value(self.namespace_of.get(&gang)?)?;
        Some((name, namespace, namespace.waiting.get(&gang)?))
    }

    /// How many pods the gang may make. It is 0 if that is too few to start.
    pub fn allowed(&self, gang: GangId) -> u32 {
        self.waiting(gang).map_or(u32::MAX, |(.., waiting)| waiting.allowed)
    }

    /// Whether another Job may take the quota before the gang has made its pods.
    pub fn is_contested(&self, gang: GangId) -> bool {
        self.waiting(gang).is_some_and(|(.., waiting)| waiting.is_contested)
    }

    pub fn refusal(&self, cache: &Cache, gang: GangId) -> Option<Reason> {
        let (name, namespace, waiting) = self.waiting(gang).filter(|(.., waiting)| waiting.allowed == 0)?;
        let quotas = namespace.quotas(cache, name);
        let refusal = quotas.iter().filter_map(|quota| quota.refusal(&waiting.pods)).min_by_key(|reason| reason.code);
        Some(refusal.unwrap_or_else(|| Why::ResourceQuotaPromised.into()))
    }

    pub fn note_change(&mut self, namespace: Name) {
        self.changed.insert(namespace);
    }

    pub fn count(&self) -> usize {
        self.namespace_of.len()
    }

    /// Gives what it knew of a gang that waits.
    fn take(&mut self, gang: GangId) -> Option<Waiting> {
        let name = self.namespace_of.remove(&gang)?;
        let namespace = self.namespaces.get_mut(&name)?;
        if namespace.promised.remove(&gang).is_some() | namespace.refused.remove(&gang) {
            self.changed.insert(name);
        }
        namespace.waiting.remove(&gang)
    }

    pub fn forget(&mut self, gang: GangId) {
        self.take(gang);
    }

    /// Has those gangs reconciled for which the answer has changed.
    pub fn catch_up(&mut self, cache: &mut Cache) {
        for name in std::mem::take(&mut self.changed) {
            let mut outdated: Vec<GangId> = Vec::new();
            if let Some(namespace) = self.namespaces.get(&name) {
                let quotas = namespace.quotas(cache, &name);
                let differs = |waiting: &Waiting| {
                    quotas.is_empty()
                        || namespace.allowed(waiting, &quotas) != waiting.allowed
                        || namespace.is_contested(waiting) != waiting.is_contested
                };
                outdated
                    .extend(namespace.waiting.iter().filter(|(_, waiting)| differs(waiting)).map(|(&gang, _)| gang));
                if quotas.is_empty() {
                    self.namespaces.remove(&name);
                }
            } else if !resource_quotas_in(cache, &name).is_empty() {
                outdated.extend(cache.gangs().filter(|(_, gang)| gang.key.key.namespace == name).map(|(id, _)| id));
                self.namespaces.insert(name, Namespace::default());
            }
            for gang in outdated {
                cache.mark_dirty(gang);
            }
        }
    }
}

/// A gang that has only some of its pods for too long gives them up.
pub fn check_resource_quotas(
    cx: &mut Context,
    resource_quotas: &mut ResourceQuotas,
    id: GangId,
    readiness: &Readiness,
) -> Option<CheckResult> {
    let before = resource_quotas.take(id);
    let gang = cx.cache.gang(id).filter(|gang| !gang.jobs.is_empty() || gang.is_set())?;
    let name = gang.namespace();
    let namespace = resource_quotas.namespaces.get_mut(name)?;
    let holds = cx.engine.state.holds(id) as u32;
    // Pods that only ask for nodes count there too.
    let write = own_target(&cx.cache, gang).and_then(|job| cx.writes.open.get(&job));
    let is_running_to_ask = cx.cache.own_workload(gang).is_some_and(|(_, job)| job.asked().is_some() && !job.suspended);
    let asks = write.map_or(is_running_to_ask, |write| is_asking_write(&write.desired));
    let is_admitted = holds > 0 || cx.lifecycles[id].hold.is_on() || asks;
    let is_running = cx.cache.own_workload(gang).is_some_and(|(_, job)| !job.suspended && !job.finished);
    if !is_admitted && readiness.absent.is_met() {
        // A sweep that has its minimum may still be refused its further tasks.
        if is_running && pods_due(&cx.cache, gang) > gang.tally.sum(&Stage::LIVE) {
            namespace.refused.insert(id);
            resource_quotas.namespace_of.insert(id, name.clone());
            resource_quotas.changed.insert(name.clone());
        }
        return None;
    }
    let mut pods = pods_to_make(&cx.cache, gang, readiness);
    // Only partial admission lowers a Job's parallelism. A sweep makes all the pods that it can.
    let is_flexible = cx.cache.own_workload(gang).is_some_and(|(_, job)| job.pods().min_parallelism.is_some());
    if let [(_, count)] = &mut pods[..] {
        let made = gang.tally.sum(&Stage::LIVE);
        let beyond = if is_admitted && !is_flexible { pods_due(&cx.cache, gang).saturating_sub(made) } else { 0 };
        *count = holds.saturating_sub(gang.unbound()).max(*count).max(beyond);
    }
    if pods.iter().all(|(_, count)| *count == 0) {
        return None;
    }
    resource_quotas.namespace_of.insert(id, name.clone());
    if is_admitted {
        namespace.promised.insert(id, pods);
        resource_quotas.changed.insert(name.clone());
        return None;
    }

    let queued = (queued_at(&cx.cache, gang), gang.arrival);
    let makes_all = !is_flexible && is_planned(&cx.cache, gang);
    let wanted = pods_due(&cx.cache, gang);
    let mut waiting = Waiting { pods, wanted, makes_all, queued, ..Waiting::default() };
    waiting.allowed = namespace.allowed(&waiting, &namespace.quotas(&cx.cache, name));
    let was_refused = before.as_ref().is_some_and(|before| before.is_refused);
    let is_suspended = cx.cache.own_workload(gang).is_some_and(|(_, job)| job.suspended);
    waiting.is_refused = !is_suspended && (waiting.allowed == 0 || was_refused);
    if waiting.is_refused {
        namespace.refused.insert(id);
        resource_quotas.changed.insert(name.clone());
    }
    waiting.is_contested = namespace.is_contested(&waiting);
    // A replacement that may not be made is like one that finds no place.
    let is_degraded = cx.lifecycles[id].phase.get() == GangPhase::Degraded;
    let has_only_some = is_degraded || gang.placed() == 0 && gang.unbound() > 0;
    let is_split = waiting.allowed == 0 && has_only_some && is_in_charge_of(&cx.cache, gang);
    // Quota that comes free, and that others take before the replacement is made, doesn't stop the clock.
    let earlier = before.and_then(|before| before.split_since).filter(|_| is_split || is_degraded);
    waiting.split_since = earlier.or(is_split.then_some(cx.now));
    let split_since = waiting.split_since.filter(|_| is_split);
    namespace.waiting.insert(id, waiting);

    // The first in line keeps its pods for longer, and gets the quota that the others give up. One that has lost a
    // member has had that time already, while it waited for the replacement.
    let limit = cx.config.gangs.complete_within;
    let mut deadline = split_since? + limit;
    if deadline <= cx.now
        && !is_degraded
        && !namespace.waiting.values().any(|other| other.split_since.is_some() && other.queued < queued)
    {
        deadline = deadline + limit;
    }
    if deadline > cx.now {
        return Some(CheckResult::Again(deadline));
    }
    give_up_pods(cx, resource_quotas, id).then_some(CheckResult::Changed)
}

/// Suspends the gang's Jobs, and says whether it has any that can be.
fn give_up_pods(cx: &mut Context, resource_quotas: &mut ResourceQuotas, id: GangId) -> bool {
    let Some((gang, refusal)) = cx.cache.gang(id).zip(resource_quotas.refusal(&cx.cache, id)) else {
        return false;
    };
    let jobs = cx.cache.own_workload(gang).into_iter().chain(cx.cache.jobs_of(gang).filter(|_| gang.group.is_some()));
    let jobs = jobs.filter(|(_, job)| !job.managed && !job.suspended && !job.finished);
    let jobs: Vec<WorkloadKey> = jobs.map(|(meta, job)| WorkloadKey::of(meta, job)).collect();
    // If that is refused, it is tried again after as long.
    resource_quotas.forget(id);
    if jobs.is_empty() {
        cx.cache.mark_dirty(id);
        return false;
    }
    let event = Event::SplitByResourceQuota { reason: refusal };
    cx.output.warn(id, &event);
    release(cx, id, &Cause::new(EvictionCause::Queued, &event));
    for job in jobs {
        suspend(cx, job, id, EvictionCause::Queued);
    }
    true
}
