//! Which manifests make one gang.

use serde_json::json;

use super::{Annotations, Manifest, jobs};
use crate::api::json::set_field;
use crate::api::{Body, Dialect, GroupName, Kind, ObjectKey, Phase, Pod, WorkloadKey, decode_manifest};
use crate::files::InputError;
use crate::model::{HashMap, HashSet, IndexMap, format_time};
use crate::simulator::input::Remarks;

/// A PodGroup or a set with its Jobs and pods, a Job, one of Kueue's groups of plain pods, or a lone pod.
pub struct Family<'a> {
    /// Its members may name a PodGroup that the input lacks.
    pub group_name: Option<GroupName>,
    pub group: Option<&'a Manifest<'a>>,
    /// Its TrainJob if it has one, and then its set.
    pub owners: Vec<&'a Manifest<'a>>,
    /// Whether its members and their copies are one gang. Otherwise each copy is a gang.
    pub is_joint: bool,
    pub members: Vec<Member<'a>>,
    /// The first of its manifests in the input.
    pub first: &'a Manifest<'a>,
}

/// A bare pod, or a Job with the pods of it that the input has.
pub struct Member<'a> {
    pub manifest: &'a Manifest<'a>,
    pub pods: Vec<&'a Manifest<'a>>,
}

impl<'a> Family<'a> {
    /// Owners come before what they own.
    pub fn manifests(&self) -> impl Iterator<Item = &'a Manifest<'a>> {
        let members =
            self.members.iter().flat_map(|member| [member.manifest].into_iter().chain(member.pods.iter().copied()));
        self.owners.iter().copied().chain(self.group).chain(members)
    }
}

impl Manifest<'_> {
    pub(super) fn as_pod(&self) -> Option<&Pod> {
        if let Body::Pod(pod) = &self.object.body { Some(pod) } else { None }
    }

    pub(super) fn owning_job(&self) -> Option<ObjectKey> {
        Some(self.object.meta.key.sibling(&self.as_pod()?.job.as_ref()?.name))
    }

    pub(super) fn workload_key(&self) -> WorkloadKey {
        WorkloadKey { kind: self.object.kind(), key: self.object.meta.key.clone() }
    }

    /// The workload that it says that it belongs to.
    pub(super) fn member_key(&self) -> Option<WorkloadKey> {
        let of_pod = self.as_pod().and_then(|pod| pod.template.set.as_deref());
        let member = of_pod.or_else(|| Some(&self.as_job()?.member.as_ref()?.0));
        self.set.clone().or_else(|| Some(member?.key(&self.object.meta)))
    }

    fn group_name(&self) -> Option<GroupName> {
        match &self.object.body {
            Body::Pod(pod) => pod.template.group.clone(),
            Body::Workload(job) => job.pod_sets.first().and_then(|pods| pods.group.clone()),
            Body::PodGroup(group) => {
                Some(GroupName { dialect: group.dialect, name: self.object.meta.key.name.clone() })
            }
            _ => None,
        }
    }
}

/// The pods in the input, by the Job that controls them.
pub type PodsByJob<'a> = IndexMap<ObjectKey, Vec<&'a Manifest<'a>>>;

pub fn pods_by_job<'a>(workloads: &'a [Manifest<'a>]) -> PodsByJob<'a> {
    let mut pods = PodsByJob::default();
    for manifest in workloads {
        if let Some(job) = manifest.owning_job() {
            pods.entry(job).or_default().push(manifest);
        }
    }
    pods
}

/// A Job for each one that has pods in the input but is not there itself, as after `kubectl get pods`.
pub fn stand_in_jobs<'a>(
    workloads: &[Manifest<'a>],
    pods: &PodsByJob<'a>,
) -> Result<HashMap<ObjectKey, Manifest<'a>>, InputError> {
    let mut missing: IndexMap<_, _> = pods.iter().collect();
    for job in workloads.iter().filter(|manifest| manifest.object.kind() == Kind::Job) {
        missing.swap_remove(&job.object.meta.key);
    }
    let stand_in = |(key, pods): (&ObjectKey, &Vec<&Manifest<'a>>)| {
        let counts = |pod: &&Pod| pod.phase == Phase::Succeeded || !(pod.has_ended() || pod.terminating);
        let size = pods.iter().filter_map(|pod| pod.as_pod()).filter(counts).count();
        let first = &pods[0].value;
        let mut value = json!({
            "metadata": {"name": key.name, "namespace": key.namespace},
            "spec": {
                "parallelism": size.max(1),
                "completions": size,
                "completionMode": if jobs::stated_index(first).is_some() { "Indexed" } else { "NonIndexed" },
                "template": {"metadata": first["metadata"], "spec": first["spec"]},
            },
        });
        set_field(&mut value, &["spec", "template", "spec", "nodeName"], "");
        if let Some(created) = pods.iter().filter_map(|pod| pod.created()).min() {
            value["metadata"]["creationTimestamp"] = format_time(created).into();
        }
        let object = decode_manifest(Kind::Job, &value).map_err(|error| pods[0].error(error))?;
        let annotations = Annotations { submit_at: pods[0].annotations.submit_at, ..Annotations::default() };
        Ok((key.clone(), Manifest { source: pods[0].source, value, object, annotations, is_prelude: false, set: None }))
    };
    missing.into_iter().map(stand_in).collect()
}

/// The families by their name, in the order in which they first appear.
pub fn families<'a>(
    workloads: &'a [Manifest<'a>],
    stand_ins: &'a HashMap<ObjectKey, Manifest<'a>>,
    mut pods: PodsByJob<'a>,
    remarks: &mut Remarks,
) -> IndexMap<(Kind, ObjectKey, bool), Family<'a>> {
    let mut families = IndexMap::default();
    let sets = whole_sets(workloads, remarks);
    for manifest in workloads {
        let is_owner = manifest.is_owner();
        let set = if is_owner { Some(manifest.workload_key().runs_as()) } else { manifest.member_key() };
        let set = set.and_then(|key| sets.get(&key).copied());
        let is_jobs_own = matches!(&manifest.object.body, Body::PodGroup(group) if group.is_jobs_own());
        if is_owner && set.is_none() || is_jobs_own {
            continue;
        }
        let manifest = match manifest.owning_job() {
            None => manifest,
            Some(job) => match stand_ins.get(&job) {
                Some(stand_in) if pods.contains_key(&job) => stand_in,
                _ => continue,
            },
        };
        let kind = manifest.object.kind();
        let key = &manifest.object.meta.key;
        let pods = if kind == Kind::Job { pods.swap_remove(key).unwrap_or_default() } else { Vec::new() };
        // Volcano's controller names the PodGroup on a Job's pods, and not on its template.
        let of_pods = || {
            pods.iter()
                .filter(|_| set.is_none())
                .find_map(|pod| pod.group_name())
                .filter(|group| group.dialect != Dialect::Native)
        };
        let group_name = set.unwrap_or(manifest).group_name().or_else(of_pods);
        let (kind, key, is_joint) =
            match (&group_name, manifest.as_pod().and_then(|pod| pod.template.plain_group.as_ref())) {
                (Some(group), _) => (group.dialect.kind(), key.sibling(&group.name), true),
                (None, _) if let Some(set) = set => (set.object.kind(), set.object.meta.key.clone(), true),
                (None, Some(plain)) => (kind, key.sibling(&plain.name), true),
                (None, None) => (kind, key.clone(), false),
            };
        let family =
            Family { group_name, group: None, owners: Vec::new(), is_joint, members: Vec::new(), first: manifest };
        let family = families.entry((kind, key, is_joint)).or_insert(family);
        match manifest.object.body {
            Body::PodGroup(_) => family.group = Some(manifest),
            _ if manifest.object.kind() == Kind::TrainJob => family.owners.insert(0, manifest),
            _ if is_owner => family.owners.push(manifest),
            _ => family.members.push(Member { manifest, pods }),
        }
    }
    families
}

/// The sets that are each one gang, and have no other set in it.
fn whole_sets<'a>(workloads: &'a [Manifest<'a>], remarks: &mut Remarks) -> HashMap<WorkloadKey, &'a Manifest<'a>> {
    let mut sets = HashMap::default();
    let mut groups = HashSet::default();
    for (manifest, set) in workloads.iter().filter_map(|manifest| Some((manifest, manifest.as_set()?))) {
        let key = &manifest.object.meta.key;
        let group = manifest.group_name();
        let is_undivided = set.pod_sets.iter().all(|role| role.group == group);
        if is_undivided && group.is_none_or(|group| groups.insert((key.namespace.clone(), group))) {
            sets.insert(manifest.workload_key(), manifest);
        } else {
            let problem = "has several PodGroups, or shares one with another JobSet, so its Jobs all start at once";
            remarks.warn("divided JobSet", || manifest.error(problem));
        }
    }
    sets
}
