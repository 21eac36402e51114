//! Adds what the controllers would make of TrainJobs and sets, unless the input has it already. Jobs stand in for
//! the operators that make pods themselves.

use serde_json::Value;

use super::annotations::{self, Annotations, Use};
use super::{Manifest, Manifests, copy_name};
use crate::api::json::set_field;
use crate::api::{
    Body, Dialect, FieldError, FoundTemplate, JOB_INDEX, JOB_KEY, Kind, ObjectKey, PodSet, Role, SET_NAME, SET_ROLE,
    SET_RUN, Workload, decode_manifest, roles_of,
};
use crate::files::InputError;
use crate::model::{HashMap, HashSet, Name};
use crate::simulator::input::{Remarks, limits};

use super::controllers::job_of;
use super::train_jobs::Runtimes;

impl<'a> Manifest<'a> {
    pub(super) fn as_job(&self) -> Option<&Workload> {
        if let Body::Workload(job) = &self.object.body { Some(job) } else { None }
    }

    pub(super) fn as_set(&self) -> Option<&Workload> {
        self.as_job().filter(|job| job.kind.is_set())
    }

    pub(super) fn is_owner(&self) -> bool {
        self.object.kind().runs_as().is_set()
    }

    /// An object that is made for this one, and is as old as it.
    pub(super) fn derive(&self, kind: Kind, name: &str, mut value: Value) -> Result<Manifest<'a>, FieldError> {
        set_field(&mut value, &["metadata", "name"], name);
        for field in ["namespace", "creationTimestamp"] {
            if let Some(other_m) = self.value["metadata"].get(field) {
                set_field(&mut value, &["metadata", field], other_m.clone());
            }
        }
        let object = decode_manifest(kind, &value)?;
        let annotations = Annotations::read(&value, Use::Workload)?;
        Ok(Manifest {
            source: self.source,
            value,
            object,
            annotations: Annotations { replicas: None, ..annotations },
            is_prelude: false,
            set: None,
        })
    }
}

struct Expansion<'a, 'r> {
    runtimes: &'r Runtimes,
    written: HashSet<(Kind, ObjectKey)>,
    /// The PodGroups that are copied along with a JobSet.
    copied_groups: HashMap<(Kind, ObjectKey), Manifest<'a>>,
    done: Vec<Manifest<'a>>,
    /// Pods and Jobs, with those that are only counted so far.
    objects: u64,
}

impl Manifests<'_> {
    pub fn expand_sets(&mut self, remarks: &mut Remarks) -> Result<(), InputError> {
        self.adopt_pods()?;
        self.run_controllers(remarks)?;
        if !self.workloads.iter().any(Manifest::is_owner) {
            return Ok(());
        }
        let name_of = |manifest: &Manifest<'_>| (manifest.object.kind(), manifest.object.meta.key.clone());
        let copied = self.workloads.iter().filter(|manifest| manifest.annotations.replicas.is_some());
        let copied: HashSet<_> = copied.filter_map(group_of).collect();
        let with_pods: HashSet<_> = self.workloads.iter().filter_map(Manifest::member_key).collect();
        let written = self.workloads.iter().map(name_of).collect();
        let (groups, workloads): (Vec<_>, Vec<_>) =
            self.workloads.drain(..).partition(|manifest| copied.contains(&name_of(manifest)));
        let copied_groups = groups.into_iter().map(|manifest| (name_of(&manifest), manifest)).collect();
        let mut expansion =
            Expansion { runtimes: &self.runtimes, written, copied_groups, done: Vec::new(), objects: 0 };
        for manifest in workloads {
            let key = &manifest.object.meta.key;
            let has_pods = with_pods.contains(&manifest.workload_key().runs_as());
            let has_set = || expansion.written.contains(&(Kind::JobSet, key.clone()));
            if manifest.is_owner() && manifest.annotations.replicas.is_some() && has_pods {
                return Err(manifest.error(annotations::at("replicas")(
                    "it can't be copied while the input has Jobs or pods of it".into(),
                )));
            }
            match manifest.object.kind() {
                Kind::TrainJob if has_set() => expansion.done.push(manifest),
                // Its JobSet was cleaned up, and is not made again.
                Kind::TrainJob if manifest.as_job().is_some_and(|job| job.finished) => remarks.skip("ended TrainJobs"),
                // A saved cluster is of use without its runtimes.
                Kind::TrainJob
                    if (has_pods || manifest.source.is_saved)
                        && expansion.runtimes.render(key, &manifest.value).is_err() =>
                {
                    let problem =
                        "is left out, since neither its JobSet nor its runtime is there. Its Jobs and pods count";
                    remarks.warn("TrainJob", || manifest.error(problem));
                }
                Kind::TrainJob => expansion.add_train_job(&manifest)?,
                kind if kind.is_set() => expansion.add_job_set(&manifest)?,
                _ => expansion.done.push(manifest),
            }
        }
        self.workloads = expansion.done;
        self.mark_preludes();
        Ok(())
    }

    /// Marks the Jobs that others wait to be complete.
    fn mark_preludes(&mut self) {
        let mut preludes = HashSet::default();
        for (manifest, set) in self.workloads.iter().filter_map(|manifest| Some((manifest, manifest.as_set()?))) {
            let earlier = set.pod_sets.iter().flat_map(|role| &role.after_complete);
            preludes.extend(earlier.map(|&role| (manifest.workload_key(), set.pod_sets[role].name.clone())));
        }
        for manifest in &mut self.workloads {
            let role = manifest.as_job().and_then(|job| job.member.as_ref()).map(|member| member.0.role.clone());
            manifest.is_prelude = manifest.member_key().zip(role).is_some_and(|key| preludes.contains(&key));
        }
    }
}

impl<'a> Expansion<'a, '_> {
    fn add_train_job(&mut self, original: &Manifest<'a>) -> Result<(), InputError> {
        for (place, copy) in original.annotations.copies().enumerate() {
            let key = original.object.meta.key.sibling(&copy_name(&original.object.meta.key.name, copy));
            let (set, group) = self.runtimes.render(&key, &original.value).map_err(|error| original.error(error))?;
            let derive = |kind: Kind, value| {
                let refuse = |error| original.error(format!("in the {} that its runtime gives: {error}", kind.name()));
                original.derive(kind, &key.name, value).map_err(refuse)
            };
            let set = derive(Kind::JobSet, set)?;
            if place == 0 {
                self.count(original, &set)?;
            }
            self.done.push(derive(Kind::TrainJob, original.value.clone())?);
            if let Some((kind, group)) = group.filter(|(kind, _)| !self.written.contains(&(*kind, key.clone()))) {
                self.done.push(derive(kind, group)?);
            }
            self.add_with_jobs(set, original)?;
        }
        Ok(())
    }

    fn add_job_set(&mut self, original: &Manifest<'a>) -> Result<(), InputError> {
        self.count(original, original)?;
        for copy in original.annotations.copies() {
            let mut value = original.value.clone();
            if let Some(group) = group_of(original).and_then(|group| self.copied_groups.get(&group)) {
                let kind = group.object.kind();
                let name = copy_name(&group.object.meta.key.name, copy);
                name_group(original.object.kind(), &mut value, Dialect::of(kind), &name);
                self.done.push(group.derive(kind, &name, group.value.clone()).map_err(|error| group.error(error))?);
            }
            let name = copy_name(&original.object.meta.key.name, copy);
            let set = original.derive(original.object.kind(), &name, value).map_err(|error| original.error(error))?;
            self.add_with_jobs(set, original)?;
        }
        Ok(())
    }

    /// Refuses what is too large before any of it is made.
    fn count(&mut self, original: &Manifest<'a>, set: &Manifest<'a>) -> Result<(), InputError> {
        let Some(set) = set.as_set() else { return Ok(()) };
        let of_role = set.pod_sets.iter().map(|role| u64::from(role.replicas) * (u64::from(role.gang_size()) + 1));
        let objects = of_role.fold(1, u64::saturating_add).saturating_mul(original.annotations.copy_count());
        self.objects = self.objects.saturating_add(objects);
        let gang = limits::PODS_PER_GANG;
        let all = limits::MANIFEST_OBJECTS;
        if u64::from(set.size()) > gang {
            Err(original.error(format!("spec: its gang would have more than the limit of {gang} pods")))
        } else if self.objects > all {
            Err(original.error(format!(
                "with all replicas, there would be more than the limit of {all} pods, Jobs and PodGroups"
            )))
        } else {
            Ok(())
        }
    }

    fn add_with_jobs(&mut self, set: Manifest<'a>, original: &Manifest<'a>) -> Result<(), InputError> {
        let key = &set.object.meta.key;
        let mut jobs = Vec::new();
        let spec = set.as_set().filter(|set| !set.finished);
        let kind = set.object.kind();
        let templates = kind.templates_in(&set.value);
        let roles = roles_of(kind, &set.value).map_err(|error| original.error(error))?;
        let pod_sets = spec.map_or(&[][..], |spec| &spec.pod_sets);
        for (place, role) in pod_sets.iter().enumerate() {
            let run = spec.map_or(0, |spec| spec.restarts);
            let stand_in = roles.get(place);
            let field = stand_in.map_or(format!("replicatedJobs[{place}].template"), |role| role.field.clone());
            let refuse = |error: FieldError| original.error(error.within(&field));
            let is_due =
                (run > 0 || role.succeeded_replicas < role.replicas) && (stand_in.is_none() || role.parallelism > 0);
            for index in (0..role.replicas).filter(|_| is_due) {
                let name = job_name(key, pod_sets, place, index);
                if stand_in.is_none() && self.written.contains(&(Kind::Job, key.sibling(&name))) {
                    continue;
                }
                stand_in.map(Role::check).transpose().map_err(refuse)?;
                let mut value = match stand_in {
                    Some(stand_in) => job_of(&stand_in.template, role.parallelism),
                    None => job_in_set(templates.get(place), role),
                };
                if let Some(completions) = role.completions.filter(|all| stand_in.is_some() && *all > role.parallelism)
                {
                    set_field(&mut value, &["spec", "completions"], completions);
                }
                for (key, text) in job_labels(key, &role.name, &name, run, index) {
                    set_field(&mut value, &["spec", "template", "metadata", "labels", key], text);
                }
                let written = Annotations::read(&value, Use::Workload).map_err(refuse)?;
                let misplaced = [("replicas", written.replicas.is_some()), ("submit-at", written.submit_at.is_some())];
                if let Some((name, _)) = misplaced.into_iter().find(|(_, is_there)| *is_there) {
                    return Err(refuse(annotations::at(name)("is not read here; move it to the top object".into())));
                }
                jobs.push(Manifest {
                    set: Some(set.workload_key()),
                    ..set.derive(Kind::Job, &name, value).map_err(refuse)?
                });
            }
        }
        self.done.push(set);
        self.done.extend(jobs);
        Ok(())
    }
}

/// The pod sets of an AppWrapper may share a name.
pub fn job_name(set: &ObjectKey, pod_sets: &[PodSet], place: usize, index: u32) -> Name {
    let namesakes = pod_sets[..place].iter().filter(|earlier| earlier.name == pod_sets[place].name).count();
    format!("{}-{}-{}", set.name, pod_sets[place].name, index as usize + namesakes).into()
}

pub fn job_labels(set: &ObjectKey, role: &str, job: &str, run: u32, index: u32) -> [(&'static str, String); 5] {
    [
        (SET_NAME, set.name.to_string()),
        (SET_ROLE, role.to_owned()),
        (SET_RUN, run.to_string()),
        (JOB_INDEX, index.to_string()),
        (JOB_KEY, format!("{}_{job}", set.namespace)),
    ]
}

fn job_in_set(found: Option<&FoundTemplate<'_>>, job: &PodSet) -> Value {
    let mut value = found.and_then(|found| found.job).cloned().unwrap_or_default();

    if let Some(completions) = job.completions.filter(|_| job.indexed) {
        set_field(&mut value, &["spec", "completionMode"], "Indexed");
        set_field(&mut value, &["spec", "completions"], completions);
    }
    value
}

/// The PodGroup that a set's pods join.
fn group_of(set: &Manifest<'_>) -> Option<(Kind, ObjectKey)> {
    let group = set.as_set()?.pod_sets.first()?.group.as_ref()?;
    Some((group.dialect.kind(), set.object.meta.key.sibling(&group.name)))
}

/// Makes all of a set's pods join the PodGroup.
pub fn name_group(kind: Kind, set: &mut Value, dialect: Dialect, name: &str) {
    let [part, map, key] = super::group_field(dialect);
    let pointer =
        |found: FoundTemplate<'_>| found.spec_pointer.strip_suffix("/spec").map(String::from).ok_or(found.spec_pointer);
    for pointer in Vec::from_iter(kind.templates_in(set).into_iter().map(pointer)) {
        let (pointer, path) = match &pointer {
            Ok(template) => (template, &[part, map, key][..]),
            Err(flat) => (flat, &[map, key][..]),
        };
        set.pointer_mut(pointer).into_iter().for_each(|template| set_field(template, path, name));
    }
}
