//! What a new scheduler must find on a gang's objects, and that no bind or suspension writes there.

use std::sync::Arc;

use super::pod_templates::is_queued;
use super::terms::is_in_charge_of;
use super::{Cache, Gang, GangKey, Intent, PodEntry, Stage};
use crate::api::{Admission, Charge, Kind, Meta, Pod, PodGroup, QueueName, QueueSource, Store, Workload, WorkloadKey};
use crate::model::{GangId, Name, PodId, QueueKey};

/// A write that one object is owed.
#[derive(Clone, Debug)]
pub enum Record {
    /// On a bound pod, as a condition.
    Charge(PodId, Arc<Charge>),
    /// On a PodGroup, and on a Job that has started without Tutti resuming it. From Kubernetes 1.36, nothing else
    /// tells a Job that its user has paused from a new one.
    Admission(Kind, Meta, Admission),
    /// The label or annotation that names its queue, which has been removed.
    Queue(Kind, Meta, QueueName),
}

/// Its history in its queue.
pub fn record_of(cache: &Cache, gang: &Gang) -> Admission {
    let of_group = || gang.group.as_deref().and_then(|(_, group)| group.admission);
    let of_job = cache.own_workload(gang).map(|(_, job)| job.admission);
    of_job.unwrap_or_else(|| gang.record.as_deref().copied().or_else(of_group)).unwrap_or_default()
}

pub fn set_record(cache: &mut Cache, id: GangId, record: Admission) {
    if let Some(gang) = cache.gangs.get_mut(id).filter(|gang| gang.record.as_deref() != Some(&record)) {
        gang.record = Some(Box::new(record));
        gang.revision += 1;
    }
}

/// The cheap form of [`records_owed`].
pub fn owes_records(cache: &Cache, gang: &Gang) -> bool {
    let owes_charges = gang.admitted_to.is_some() && gang.unconfirmed > 0;
    (owes_charges || records_of_owners(cache, gang).next().is_some()) && is_in_charge_of(cache, gang)
}

/// `charge_of` gives the queue and the flavors of a pod that has an allocation.
pub fn records_owed<'a>(
    cache: &'a Cache,
    gang: &'a Gang,
    charge_of: impl Fn(PodId) -> Option<(&'a QueueKey, &'a [Name])>,
) -> Vec<Record> {
    if !owes_records(cache, gang) {
        return Vec::new();
    }
    let mut records: Vec<Record> = records_of_owners(cache, gang).collect();
    let mut last: Option<Arc<Charge>> = None;
    for (pod, entry) in cache.members(gang).filter(|_| gang.admitted_to.is_some()) {
        if entry.stage() == Stage::Bound
            && entry.lacks_confirmed_charge()
            && let Some((queue, flavors)) = charge_of(pod)
        {
            let charge = Charge { queue: queue.clone(), flavors: flavors.into(), size: Some(entry.size()) };
            last.take_if(|last| **last != charge);
            records.push(Record::Charge(pod, last.get_or_insert_with(|| Arc::new(charge)).clone()));
        }
    }
    records
}

fn records_of_owners<'a>(cache: &'a Cache, gang: &'a Gang) -> impl Iterator<Item = Record> {
    let labels = gang.unlabelled.iter().filter(|(kind, meta, _)| meta_of(cache, *kind, meta) == Some(meta));
    let labels = labels.map(|(kind, meta, queue)| Record::Queue(*kind, meta.clone(), queue.clone()));
    let group = gang.group.as_deref().zip(gang.record.as_deref()).filter(|_| cache.own_workload(gang).is_none());
    let group = group.filter(|((_, group), record)| group.admission.unwrap_or_default() != **record);
    let group = group.map(|((meta, _), record)| Record::Admission(gang.key.kind, meta.clone(), *record));
    // A JobSet's Jobs show by their generation that they have run.
    let jobs = cache.jobs_of(gang).take_while(|_| gang.sets.is_empty());
    labels.chain(group).chain(jobs.filter_map(|(meta, job)| record_of_start(cache, gang, meta, job)))
}

fn record_of_start(cache: &Cache, gang: &Gang, meta: &Meta, job: &Workload) -> Option<Record> {
    let has_started = (job.has_run || gang.bound() > 0) && job.suspended_for.is_none() && !job.finished && !job.managed;
    let is_owed = has_started && job.admission.is_none() && is_queued(cache, &meta.key, job);
    is_owed.then(|| Record::Admission(Kind::Job, meta.clone(), Admission::default()))
}

fn meta_of<'a>(cache: &'a Cache, kind: Kind, old: &Meta) -> Option<&'a Meta> {
    match kind {
        Kind::Pod => cache.find_pod(old).map(|(_, entry)| &entry.meta),
        _ if matches!(kind.store(), Store::PodGroups) => {
            cache.gangs[cache.find_gang(&GangKey::of(kind, old))?].group.as_deref().map(|(meta, _)| meta)
        }
        _ => cache.workload(&WorkloadKey { kind, key: old.key.clone() }).map(|(meta, _)| meta),
    }
}

/// A workload stays in its queue until it names another.
fn keep_queue(cache: &mut Cache, gang: GangId, kind: Kind, meta: &Meta, queue: &QueueName) {
    let unlabelled = &mut cache.gangs[gang].unlabelled;
    unlabelled.retain(|(other_kind, other, _)| (*other_kind, &other.key) != (kind, &meta.key));
    unlabelled.push((kind, meta.clone(), queue.clone()));
    cache.dirty.insert(gang);
}

/// Keeps what a Job's user can't take back by editing it: its queue, and that it has started.
pub fn carry_over_job(cache: &mut Cache, meta: &Meta, new: &mut Workload) {
    let key = WorkloadKey::of(meta, new);
    let Some((_, old)) = cache.workload(&key).filter(|(old, _)| old.uid == meta.uid && !new.finished) else {
        return;
    };
    new.has_run |= old.has_run && new.kind == Kind::Job;
    let gang = cache
        .gang_of_workload(&key)
        .filter(|&gang| !(cache.gangs[gang].jobs.is_empty() && cache.gangs[gang].sets.is_empty()));
    if let (None, Some(queue), Some(gang)) = (&new.queue, old.queue.clone(), gang)
        && cache.manages(&meta.key.namespace)
    {
        keep_queue(cache, gang, key.kind, meta, &queue);
        new.queue = Some(queue);
    }
}

pub fn carry_over_group(cache: &mut Cache, meta: &Meta, new: &mut PodGroup) {
    let kind = new.dialect.kind();
    let Some(id) = cache.find_gang(&GangKey::of(kind, meta)).filter(|_| new.queue.is_none()) else { return };
    let old = cache.gangs[id].group.as_deref().filter(|(old, _)| old.uid == meta.uid);
    // Its spec always names a Volcano Queue, if only the default one.
    let label = old.and_then(|(_, old)| old.queue.clone()).filter(|queue| queue.source == QueueSource::Kueue);
    if let Some(queue) = label.filter(|_| cache.manages(&meta.key.namespace)) {
        keep_queue(cache, id, kind, meta, &queue);
        new.queue = Some(queue);
    }
}

/// Keeps a pod's queue and its charge.
pub fn carry_over_pod(cache: &mut Cache, known: Option<PodId>, meta: &Meta, new: &mut Pod) {
    let old = known.map(|id| &cache.pods[id]);
    new.fail_if_stopped(old.map(|old| old.pod.phase));
    let Some(PodEntry { pod: old, gang: Some(gang), intent, ours, .. }) = old else { return };
    if new.confirmed_charge().is_none() {
        if old.node.is_some() {
            let unconfirmed = |charge: &Arc<Charge>| match charge.size {
                Some(_) => Arc::new(Charge { size: None, ..Charge::clone(charge) }),
                None => charge.clone(),
            };
            new.charge = old.charge.as_ref().map(unconfirmed);
        } else if matches!(intent, Intent::Binding | Intent::Bound) && cache.gangs[*gang].admitted_to.is_none() {
            // Its Binding had none, so its user wrote this one.
            new.charge = None;
        }
    }
    if let (None, None, Some(queue)) = (&new.node, &new.template.queue, &old.template.queue)
        && *ours
        && cache.manages(&meta.key.namespace)
    {
        let gang = *gang;
        let queue = queue.clone();
        keep_queue(cache, gang, Kind::Pod, meta, &queue);
        Arc::make_mut(&mut new.template).queue = Some(queue);
    }
}
