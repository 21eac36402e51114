//! Carries out a case's changes on the objects that were read.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::{Manifest, Manifests};
use crate::api::{Kind, ObjectKey};
use crate::files::InputError;
use crate::model::{Accelerators, HashSet};
use crate::simulator::input::changes::{Edit, ObjectName, set_at};
use crate::simulator::input::{DEFAULT_NAMESPACE, Remarks};
use crate::simulator::scenario::QueueNames;

/// So many names are offered when one is not found.
const NAMED: usize = 8;

impl Manifest<'_> {
    fn identity(&self) -> (Kind, ObjectKey) {
        (self.object.kind(), self.object.meta.key.clone())
    }

    fn is(&self, wanted: &ObjectName) -> bool {
        let kind = self.object.kind();
        let key = &self.object.meta.key;
        let namespace =
            wanted.namespace.as_deref().unwrap_or(if kind.is_namespaced() { DEFAULT_NAMESPACE } else { "" });
        kind.name() == wanted.kind && key.name == wanted.name && key.namespace == namespace
    }
}

fn lists<'a, 'b>(manifests: &'b mut Manifests<'a>) -> [&'b mut Vec<Manifest<'a>>; 3] {
    [&mut manifests.nodes, &mut manifests.workloads, &mut manifests.fixtures]
}

/// The objects of the files from this place on replace their namesakes in the earlier ones.
pub fn replace_from(manifests: &mut Manifests, place: usize) {
    for list in lists(manifests) {
        let new: HashSet<_> =
            list.iter().filter(|manifest| manifest.source.place >= place).map(Manifest::identity).collect();
        list.retain(|manifest| new.is_empty() || manifest.source.place >= place || !new.contains(&manifest.identity()));
    }
}

pub fn edit(
    manifests: &mut Manifests,
    setting: &str,
    edit: &Edit,
    accelerators: &Accelerators,
    remarks: &mut Remarks,
) -> Result<(), InputError> {
    let remark = |problem: String| InputError::new(Path::new(setting), problem);
    match edit {
        Edit::Removal(object) => {
            let (list, index) = find(manifests, object).map_err(remark)?;
            lists(manifests)[list].remove(index);
        }
        Edit::GpuQuota { queue, gpus } => {
            let (object, path) = gpu_quota_of(manifests, queue, accelerators).map_err(remark)?;
            set(manifests, &object, &path, (*gpus).into()).map_err(remark)?;
        }
        Edit::Field { object, path, value } => {
            if !set(manifests, object, path, value.clone()).map_err(remark)? {
                let doubt = "changes nothing that the scheduler reads; it is the default, or the field is misspelt";
                remarks.warn(setting, || remark(doubt.into()));
            }
        }
    }
    Ok(())
}

/// Its list, and its place in that.
fn find(manifests: &mut Manifests, object: &ObjectName) -> Result<(usize, usize), String> {
    let lists = lists(manifests);
    let place =
        |(list, members): (usize, &&mut Vec<Manifest<'_>>)| Some((list, members.iter().position(|m| m.is(object))?));
    lists.iter().enumerate().find_map(place).ok_or_else(|| {
        let of_kind =
            lists.iter().flat_map(|list| list.iter()).filter(|manifest| manifest.object.kind().name() == object.kind);
        format!("the input has no {} {}{}", object.kind, object.name, offer(of_kind))
    })
}

/// Says whether the field is known to count: it was there before, or it makes a difference.
fn set(manifests: &mut Manifests, object: &ObjectName, path: &[String], new: Value) -> Result<bool, String> {
    let (list, index) = find(manifests, object)?;
    let Manifest { source, mut value, object: old, .. } = lists(manifests)[list].remove(index);
    manifests.edited.insert((old.kind(), old.meta.key.clone()));
    let was_there = !set_at(&mut value, path, new)?.is_null();
    manifests.add_object(source, "the setting", old.kind(), value).map_err(|error| error.problem)?;
    let list = &mut lists(manifests).into_iter().nth(list).expect("it was found in this list")[index..];
    list.rotate_right(1);
    let is_new = format!("{:?}", list[0].object) != format!("{old:?}");
    Ok(was_there || is_new || path.iter().any(|key| key.starts_with("sim.tutti.dev/")))
}

/// Where the queue of that name, or the one that its LocalQueue leads to, states its GPUs.
fn gpu_quota_of(
    manifests: &Manifests,
    name: &str,
    accelerators: &Accelerators,
) -> Result<(ObjectName, Vec<String>), String> {
    const WITH_QUOTA: [Kind; 3] = [Kind::ClusterQueue, Kind::Cohort, Kind::VolcanoQueue];
    let is_accelerator = |resource: &str| accelerators.contains(resource);
    let of_kind = |kind| manifests.fixtures.iter().filter(move |manifest| manifest.object.kind() == kind);
    let find = |kind, name: &str| of_kind(kind).find(|manifest| manifest.object.meta.key.name == name);
    let mut queue = WITH_QUOTA.into_iter().find_map(|kind| find(kind, name));
    if queue.is_none() {
        let is_named = |key: &ObjectKey| QueueNames::includes(name, &format!("{}/{}", key.namespace, key.name));
        let local: Vec<_> = of_kind(Kind::LocalQueue).filter(|local| is_named(&local.object.meta.key)).collect();
        let behind: BTreeSet<_> =
            local.iter().filter_map(|local| local.value["spec"]["clusterQueue"].as_str()).collect();
        if behind.len() > 1 {
            return Err(format!(
                "several LocalQueues are named {name}; write NAMESPACE/NAME{}",
                offer(local.into_iter())
            ));
        }
        queue = behind.first().and_then(|name| find(Kind::ClusterQueue, name));
    }
    let Some(queue) = queue else {
        return Err(format!("the input has no queue {name}{}", offer(WITH_QUOTA.into_iter().flat_map(of_kind))));
    };
    let kind = queue.object.kind();
    let spec = &queue.value["spec"];
    let object = ObjectName { kind: kind.name(), namespace: None, name: queue.object.meta.key.name.clone() };
    if kind == Kind::VolcanoQueue {
        let stated = spec["deserved"].as_object().into_iter().flat_map(|deserved| deserved.keys());
        let resource = stated.map(String::as_str).find(|name| is_accelerator(name)).unwrap_or("nvidia.com/gpu");
        return Ok((object, ["spec", "deserved", resource].map(String::from).into()));
    }
    let mut paths = Vec::new();
    for (group, group_spec) in items(&spec["resourceGroups"]) {
        for (flavor, flavor_spec) in items(&group_spec["flavors"]) {
            let gpus = items(&flavor_spec["resources"])
                .filter(|(_, resource)| resource["name"].as_str().is_some_and(is_accelerator));
            paths.extend(gpus.map(|(resource, _)| {
                format!("spec.resourceGroups.{group}.flavors.{flavor}.resources.{resource}.nominalQuota")
            }));
        }
    }
    let named = format!("{}/{}", object.kind, object.name);
    match &paths[..] {
        [] => Err(format!("{named} has no quota of GPUs")),
        [path] => Ok((object, path.split('.').map(String::from).collect())),
        [first, ..] => Err(format!("{named} has several quotas of GPUs; name one, as in {named}:{first}=64")),
    }
}

fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}

fn offer<'a, 'b: 'a>(others: impl Iterator<Item = &'a Manifest<'b>>) -> String {
    let names: Vec<_> = others.take(NAMED).map(|manifest| manifest.object.meta.key.to_string()).collect();
    if names.is_empty() { String::new() } else { format!("; it has {}", names.join(", ")) }
}
