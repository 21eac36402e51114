//! From families of manifests to gangs, with all their copies.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::families::{Family, Member, families, pods_by_job, stand_in_jobs};
use super::{Annotations, Manifest, Names, annotations, copy_name, group_field, jobs};
use crate::api::json::set_field;
use crate::api::{Body, GroupName, Kind, Meta, ObjectKey, decode_manifest};
use crate::files::InputError;
use crate::model::{HashSet, Name, format_duration};
use crate::simulator::input::{GangsByFile, Remarks, limits};
use crate::simulator::scenario::{
    Defaulting, Defaults, GangPlan, JobPlan, Makeup, NodePlan, ON_SUBMISSION, Part, PartObject, PodPlan, Work,
};

const MAX_RUNTIME: &str = "scheduling.tutti.dev/max-runtime";

pub(in crate::simulator::input) fn gangs(
    workloads: &[Manifest<'_>],
    nodes: &[NodePlan],
    defaults: &Defaults,
    declare_runtimes: bool,
    remarks: &mut Remarks,
) -> Result<GangsByFile, InputError> {
    let nodes: HashSet<_> = nodes.iter().map(|plan| &plan.node.name).collect();
    let mut written = Names::default();
    for manifest in workloads {
        written.claim(manifest.object.kind(), &manifest.object.meta.key, manifest)?;
        if let Some(node) = manifest.as_pod().and_then(|pod| pod.occupies()).filter(|node| !nodes.contains(node)) {
            let warning =
                || manifest.error(format!("spec.nodeName: there is no Node {node}, so the pod is scheduled anew"));
            remarks.warn("unknown node", warning);
        }
    }
    let pods = pods_by_job(workloads);
    let stand_ins = stand_in_jobs(workloads, &pods)?;
    let families = families(workloads, &stand_ins, pods, remarks);
    check_sizes(families.values())?;

    let mut gangs = GangsByFile::default();
    let mut names = Names::default();
    for ((_, key, _), family) in &families {
        let work = work(family, remarks);
        let declared =
            work.duration.filter(|_| declare_runtimes).map(|duration| duration.saturating_add(preludes(family)));
        if let Some(group) =
            family.group.filter(|group| group.annotations.replicas.is_some() && !family.owners.is_empty())
        {
            return Err(group
                .error(annotations::at("replicas")("put it on the workload, and its PodGroup is copied too".into())));
        }
        for copy in family.group.map_or(Annotations::default(), |group| group.annotations).copies() {
            let parts = FamilyCopy { family, copy, declared, defaults, names: &mut names }.parts()?;
            let gangs = gangs.of(family.first.source);
            if family.is_joint {
                gangs.push(gang(ObjectKey { name: copy_name(&key.name, copy), ..key.clone() }, work, parts));
            } else {
                gangs.extend(parts.into_iter().map(|part| gang(key_of(&part).clone(), work, vec![part])));
            }
        }
    }
    Ok(gangs)
}

fn key_of(part: &Part) -> &ObjectKey {
    match &part.object {
        PartObject::Group(meta, _) | PartObject::Owner(meta, _) => &meta.key,
        PartObject::Job(job) => &job.meta.key,
        PartObject::Pod(pod) => &pod.meta.key,
    }
}

fn gang(key: ObjectKey, work: Work, mut parts: Vec<Part>) -> GangPlan {
    parts.sort_by_key(|part| part.submit_at);
    let submit_at = parts.first().map_or(Duration::ZERO, |part| part.submit_at);
    GangPlan { key, submit_at, work, makeup: Makeup::Parts(parts.into()) }
}

fn check_sizes<'a>(families: impl Iterator<Item = &'a Family<'a>>) -> Result<(), InputError> {
    let mut total = 0_u64;
    for family in families {
        let mut at_once = 0_u64;
        let mut in_all = u64::from(family.group.is_some());
        for Member { manifest, pods } in &family.members {
            if let Some(pod) = pods.iter().find(|pod| pod.annotations.replicas.is_some()) {
                return Err(pod.error(annotations::at("replicas")("a Job's pod can't be copied; copy the Job".into())));
            }
            let (field, parallel, objects) = match &manifest.object.body {
                Body::Workload(job) => {
                    let completions = job.pods().completions.unwrap_or(job.pods().parallelism);
                    (
                        "spec.parallelism",
                        job.pods().parallelism.min(completions),
                        u64::from(completions) + 1 + pods.len() as u64,
                    )
                }
                _ => ("metadata.annotations[sim.tutti.dev/replicas]", 1, 1),
            };
            let copies = manifest.annotations.copy_count();
            at_once += u64::from(parallel) * if family.is_joint { copies } else { 1 };
            in_all = in_all.saturating_add(objects * copies);
            if at_once > limits::PODS_PER_GANG {
                let limit = limits::PODS_PER_GANG;
                return Err(manifest.error(format!("{field}: its gang would have more than the limit of {limit} pods")));
            }
        }
        total =
            total.saturating_add(in_all.saturating_mul(family.group.map_or(1, |group| group.annotations.copy_count())));
        if total > limits::MANIFEST_OBJECTS {
            return Err(family.first.error(format!(
                "with all replicas and spec.completions, there would be more than the limit of {} pods, Jobs and PodGroups",
                limits::MANIFEST_OBJECTS
            )));
        }
    }
    Ok(())
}

/// How long the Jobs that others wait for take, if each role comes after the other.
fn preludes(family: &Family<'_>) -> Duration {
    let first_jobs = family.members.iter().map(|member| member.manifest).filter(|manifest| {
        manifest.is_prelude && manifest.as_job().and_then(|job| job.member.as_ref()).is_some_and(|member| member.1 == 0)
    });
    first_jobs.filter_map(|manifest| manifest.annotations.duration).fold(Duration::ZERO, Duration::saturating_add)
}

/// A gang has one duration and one checkpoint interval: its top object's, else the longest of its members'.
fn work(family: &Family<'_>, remarks: &mut Remarks) -> Work {
    let head = family.owners.first().copied().or(family.group).or((!family.is_joint).then_some(family.first));
    let mut settle = |name: &str, of: fn(&Annotations) -> Option<Duration>| {
        let stated = || {
            family
                .manifests()
                .filter(|manifest| !manifest.is_prelude)
                .filter_map(|manifest| Some((manifest, of(&manifest.annotations)?)))
        };
        let chosen =
            head.and_then(|head| of(&head.annotations)).or_else(|| stated().map(|(_, duration)| duration).max())?;
        for (manifest, _) in stated().filter(|(_, duration)| *duration != chosen) {
            let problem = || format!("is ignored, since its gang's is {}", format_duration(chosen));
            remarks.warn(name, || manifest.error(annotations::at(name)(problem())));
        }
        Some(chosen)
    };
    let duration = settle("duration", |annotations| annotations.duration);
    let checkpoint_every = settle("checkpoint-every", |annotations| annotations.checkpoint_every);
    Work { duration: within_deadline(family, duration, remarks), checkpoint_every }
}

/// The scheduler counts on Kubernetes to stop work at its `activeDeadlineSeconds`.
fn within_deadline(family: &Family<'_>, duration: Option<Duration>, remarks: &mut Remarks) -> Option<Duration> {
    let deadlines = family.manifests().filter(|manifest| !manifest.is_prelude).filter_map(|manifest| {
        let specs = [&manifest.value["spec"], &manifest.value["spec"]["runPolicy"], manifest.pod_spec().1];
        let seconds = specs.iter().filter_map(|spec| spec["activeDeadlineSeconds"].as_u64()).min()?;
        Some((manifest, Duration::from_secs(u32::try_from(seconds).ok()?.into())))
    });
    let Some((manifest, deadline)) = deadlines.min_by_key(|(_, deadline)| *deadline) else { return duration };
    if duration.is_some_and(|duration| duration > deadline) {
        let problem = format!(
            "activeDeadlineSeconds: its gang ends after {}, before its work is done",
            format_duration(deadline)
        );
        remarks.warn("deadline", || manifest.error(problem));
    }
    Some(duration.map_or(deadline, |duration| duration.min(deadline)))
}

/// One copy of a PodGroup with its members, or a family that is not copied as a whole.
struct FamilyCopy<'a, 'n> {
    family: &'a Family<'a>,
    copy: Option<u32>,
    /// The runtime to declare.
    declared: Option<Duration>,
    defaults: &'n Defaults,
    names: &'n mut Names<'a>,
}

impl<'a> FamilyCopy<'a, '_> {
    fn parts(mut self) -> Result<Vec<Part>, InputError> {
        let of_group = self.family.group.and_then(|group| group.annotations.submit_at);
        let with_owners = self
            .family
            .owners
            .iter()
            .find_map(|manifest| manifest.annotations.submit_at)
            .or(of_group)
            .unwrap_or_default();
        let mut parts = Vec::new();
        for &manifest in &self.family.owners {
            let object = decode_manifest(manifest.object.kind(), &self.value(manifest));
            if let Body::Workload(job) = object.map_err(|error| manifest.error(error))?.body {
                parts
                    .push(Part { submit_at: with_owners, object: PartObject::Owner(self.claim(manifest, None)?, job) });
            }
        }
        if let Some(manifest) = self.family.group {
            let object = decode_manifest(manifest.object.kind(), &self.value(manifest));
            if let Body::PodGroup(group) = object.map_err(|error| manifest.error(error))?.body {
                parts.push(Part {
                    submit_at: of_group.unwrap_or(with_owners),
                    object: PartObject::Group(self.claim(manifest, None)?, group),
                });
            }
        }
        for member in &self.family.members {
            let submit_at = member.manifest.annotations.submit_at.unwrap_or(with_owners);
            let objects = if member.manifest.object.kind() == Kind::Job {
                self.jobs(member)?
            } else {
                self.pods(member.manifest)?
            };
            parts.extend(objects.into_iter().map(|object| Part { submit_at, object }));
        }
        Ok(parts)
    }

    fn pods(&mut self, manifest: &'a Manifest<'a>) -> Result<Vec<PartObject>, InputError> {
        let pod = self.pod(manifest)?;
        let copy = |copy| Ok(PartObject::Pod(Box::new(PodPlan { meta: self.claim(manifest, copy)?, ..pod.clone() })));
        manifest.annotations.copies().map(copy).collect()
    }

    fn jobs(&mut self, Member { manifest, pods }: &Member<'a>) -> Result<Vec<PartObject>, InputError> {
        let found = pods.iter().map(|pod| Ok((self.pod(pod)?, jobs::stated_index(&pod.value))));
        let found = found.collect::<Result<_, InputError>>()?;
        let value = self.value(manifest);
        let job = jobs::plan(Meta::default(), &value, self.defaulting(manifest), found);
        let mut job = job.map_err(|error| manifest.error(error))?;

        let is_prelude = manifest.is_prelude && !self.family.owners.is_empty();
        job.prelude = is_prelude.then(|| manifest.annotations.duration.unwrap_or_default());
        let copy = |copy| {
            let mut job = JobPlan { meta: self.claim(manifest, copy)?, ..job.clone() };
            for ((plan, _), pod) in job.pods.iter_mut().zip(pods) {
                plan.meta = self.claim(pod, copy)?;
            }
            Ok(PartObject::Job(Arc::new(job)))
        };
        manifest.annotations.copies().map(copy).collect()
    }

    fn pod(&self, manifest: &Manifest<'_>) -> Result<PodPlan, InputError> {
        let pod =
            PodPlan::from_manifest(Meta::default(), self.value(manifest)).map_err(|error| manifest.error(error))?;
        // A pod from a saved cluster has been through the API server.
        Ok(if manifest.created().is_some() { pod } else { pod.with(&self.defaulting(manifest)) })
    }

    fn defaulting(&self, manifest: &Manifest<'_>) -> Defaulting {
        self.defaults.for_spec(&manifest.object.meta.key.namespace, manifest.pod_spec().1)
    }

    /// The manifest as this copy has it, but for its name.
    fn value(&self, manifest: &Manifest<'_>) -> Value {
        let mut value = manifest.value.clone();
        if let Some(runtime) = self.declared.filter(|_| value["metadata"]["annotations"][MAX_RUNTIME].is_null()) {
            set_field(&mut value, &["metadata", "annotations", MAX_RUNTIME], format_duration(runtime));
        }
        if let Some(GroupName { dialect, name }) = &self.family.group_name {
            let [part, map, key] = group_field(*dialect);
            let name: Name = copy_name(name, self.copy);
            match manifest.object.kind() {
                Kind::Job => set_field(&mut value, &["spec", "template", part, map, key], name.as_str()),
                Kind::Pod => set_field(&mut value, &[part, map, key], name.as_str()),
                _ => {}
            }
        }
        value
    }

    /// Names an object of this copy, or one of that object's own copies.
    fn claim(&mut self, manifest: &'a Manifest<'a>, own_copy: Option<u32>) -> Result<Meta, InputError> {
        let key = &manifest.object.meta.key;
        let key = ObjectKey { name: copy_name(&copy_name(&key.name, self.copy), own_copy), ..key.clone() };
        self.names.claim(manifest.object.kind(), &key, manifest)?;
        // What waited on a saved cluster keeps its place in line, unless it is submitted anew.
        let is_timed = |manifest: &Manifest<'_>| manifest.annotations.submit_at.is_some();
        let created = manifest.created().filter(|_| {
            !is_timed(manifest) && !self.family.owners.iter().copied().chain(self.family.group).any(is_timed)
        });
        // Its pods tell by the UID whether they ran under this PodGroup or an earlier one.
        let keeps_uid = matches!(manifest.object.body, Body::PodGroup(_)) && self.copy.is_none();
        let uid = if keeps_uid { manifest.object.meta.uid.clone() } else { Name::default() };
        Ok(Meta { key, uid, created: created.unwrap_or(ON_SUBMISSION), ..Meta::default() })
    }
}
