//! From the object that was asked about to its gang.

use super::Target;
use super::namespace::Namespace;
use crate::api::{GangGrouping, Kind, ObjectKey, Store, WorkloadKey};
use crate::cache::{Gang, GangKey, PodEntry, is_planned};
use crate::model::{GangId, IndexSet, Name, count_of};

/// The object that was asked about.
pub(super) struct Subject<'a> {
    pub kind: Kind,
    pub key: ObjectKey,
    pub pod: Option<&'a PodEntry>,
    pub gang: Option<&'a Gang>,
    /// If the object has several gangs: how they stand, and which of them the answer is about.
    pub census: Option<String>,
}

impl Namespace {
    /// An object that can't be read, or a PodGroup that is missing, is still known by the pods that name it.
    pub(super) fn find(&self, target: &Target) -> Option<Subject<'_>> {
        let key = ObjectKey { namespace: self.name.clone(), name: target.name.clone() };
        let named = |kind| self.cache.find_gang(&GangKey { kind, key: key.clone(), uid: Name::default() });
        let find = |&kind: &Kind| {
            let subject = |pod, gang: Option<_>| Subject {
                kind,
                key: key.clone(),
                pod,
                gang: gang.and_then(|gang| self.cache.gang(gang)),
                census: None,
            };
            let workload = WorkloadKey { kind, key: key.clone() };
            let by_pods = || {
                self.gangs_of_pods(&workload)
                    .first()
                    .copied()
                    .or_else(|| named(kind.runs_as()).filter(|_| kind != Kind::Job))
            };
            let is_seen = self.cache.workload(&workload).is_some();
            match kind.store() {
                Store::Pods => {
                    self.cache.pods().find(|entry| entry.meta.key == key).map(|entry| subject(Some(entry), entry.gang))
                }
                Store::PodGroups => named(kind).map(|gang| subject(None, Some(gang))),
                _ if !is_seen && !self.forbidden.contains(&kind) => None,
                _ if !kind.is_one_gang() => {
                    let gang = self.most_telling(&workload);
                    let census = gang.as_ref().map(|(_, census)| census.clone());
                    (is_seen || gang.is_some()).then(|| Subject { census, ..subject(None, gang.map(|(gang, _)| gang)) })
                }
                _ if !is_seen => by_pods().map(|gang| subject(None, Some(gang))),
                _ if kind.runs_as() != kind && self.forbidden.contains(&kind.runs_as()) => {
                    Some(subject(None, by_pods()))
                }
                // Its pods may be in its operator's PodGroup, or in the gang of the workload that it is a part of.
                _ if kind.is_integration() => {
                    let top = self.cache.top_of(&workload).map(|(meta, top)| WorkloadKey::of(meta, top));
                    Some(subject(None, by_pods().or_else(|| self.cache.gang_of_workload(&top?))))
                }
                _ => Some(subject(None, self.cache.gang_of_workload(&workload))),
            }
        };
        // Of two PodGroups with one name, the one that exists and has pods is meant.
        let weight = |subject: &Subject<'_>| subject.gang.map(|gang| (gang.group.is_some(), !gang.members.is_empty()));
        target.kinds.iter().rev().filter_map(find).max_by_key(weight)
    }

    /// A gang, by the object that its Events are on.
    pub(super) fn subject_of<'a>(&'a self, gang: &'a Gang) -> Subject<'a> {
        let (kind, key) =
            self.cache.event_target(gang).map_or((gang.key.kind, &gang.key.key), |(kind, meta)| (kind, &meta.key));
        Subject { kind, key: key.clone(), pod: None, gang: Some(gang), census: None }
    }

    fn gangs_of_pods(&self, workload: &WorkloadKey) -> IndexSet<GangId> {
        if workload.kind != Kind::Job {
            return self.cache.pods_of(&workload.runs_as()).filter_map(|entry| entry.gang).collect();
        }
        let is_its = |entry: &&PodEntry| entry.pod.job.as_ref().is_some_and(|job| job.name == workload.key.name);
        self.cache.pods().filter(is_its).filter_map(|entry| entry.gang).collect()
    }

    /// Of its replicas or runs, the one that has waited longest, or else the newest.
    fn most_telling(&self, workload: &WorkloadKey) -> Option<(GangId, String)> {
        let has_runs = workload.kind.grouping() == Some(GangGrouping::Jobs);
        let is_run =
            |gang: &Gang| self.cache.own_workload(gang).is_some_and(|(_, job)| job.run_of.as_deref() == Some(workload));
        let mut gangs: Vec<(GangId, &Gang)> = match has_runs {
            true => self.cache.gangs().filter(|(_, gang)| is_run(gang)).collect(),
            false => {
                self.gangs_of_pods(workload).into_iter().filter_map(|id| Some((id, self.cache.gang(id)?))).collect()
            }
        };
        let waits = |gang: &Gang| gang.unbound() > 0 || is_planned(&self.cache, gang);
        gangs.retain(|(_, gang)| waits(gang) || gang.bound() > 0);
        gangs.sort_by_key(|(_, gang)| (self.cache.owner(gang).map(|meta| meta.created), &gang.key));
        let waiting = gangs.iter().filter(|(_, gang)| waits(gang)).count();
        let &(id, gang) = gangs.iter().find(|(_, gang)| waits(gang)).or(gangs.last())?;
        let (one, many) = if has_runs { ("Job", "Jobs") } else { ("replica", "replicas") };
        let all = count_of(gangs.len() as u64, one, many);
        let waiting = count_of(waiting as u64, "waits", "wait");
        Some((id, format!("It has {all}, of which {waiting}. This is about {}.", gang.key)))
    }
}
