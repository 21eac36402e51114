//! What Volcano's webhook and its controller make of a Job: a PodGroup, and pods for each task.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Manifest;
use super::controllers::job_of;
use crate::api::json::pointer_of;
use crate::api::json::set_field;
use crate::api::{FieldError, Kind, ObjectKey, VOLCANO_GROUP, VOLCANO_ROLE, from_value, roles_of};
use crate::files::InputError;
use crate::model::{HashSet, Name};
use crate::simulator::input::limits;

const PARTITION: &str = "volcano.sh/partition-id";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Task {
    min_available: Option<u32>,
    partition_policy: Option<Partitions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Partitions {
    partition_size: u32,
    min_partitions: u32,
    network_topology: Value,
}

/// `groups` are the PodGroups of the input, which may have the Job's own.
pub fn expand<'a>(job: &Manifest<'a>, groups: &HashSet<ObjectKey>) -> Result<Vec<Manifest<'a>>, InputError> {
    let meta = &job.object.meta;
    let own_group = Name::from(format!("{}-{}", meta.key.name, meta.uid));
    let has_group = groups.contains(&meta.key.sibling(&own_group));
    let group_name = if has_group { &own_group } else { &meta.key.name };
    if job.as_job().is_some_and(|job| u64::from(job.size()) > limits::PODS_PER_GANG) {
        return Err(
            job.error(format!("spec: its gang would have more than the limit of {} pods", limits::PODS_PER_GANG))
        );
    }
    let (mut made, mut minimums, mut sub_groups) = (Vec::new(), Map::new(), Vec::new());
    for mut role in roles_of(Kind::VolcanoJob, &job.value).map_err(|error| job.error(error))? {
        let (name, count) = (role.pods.name.clone(), role.pods.parallelism);
        let field = role.field.trim_end_matches(".template");
        let written = job.value.pointer(&pointer_of(field));
        let task: Task = from_value(written.unwrap_or(&Value::Null)).map_err(|error| job.error(error.within(field)))?;
        let refuse = |error: FieldError| job.error(error.within(&role.field));
        role.check().map_err(refuse)?;
        let partitions = task.partition_policy.filter(|policy| policy.partition_size > 0);
        let of_partitions =
            partitions.as_ref().map(|policy| policy.min_partitions.saturating_mul(policy.partition_size));
        minimums.insert(name.to_string(), task.min_available.or(of_partitions).unwrap_or(count).into());
        set_field(&mut role.template, &["metadata", "annotations", VOLCANO_GROUP], group_name.as_str());
        set_field(&mut role.template, &["metadata", "labels", VOLCANO_ROLE], name.as_str());
        let size = partitions.as_ref().map_or(count, |policy| policy.partition_size).max(1);
        for (partition, first) in (0..count).step_by(size as usize).enumerate() {
            let mut job_name = format!("{}-{name}", meta.key.name);
            if partitions.is_some() {
                set_field(&mut role.template, &["metadata", "labels", PARTITION], partition.to_string());
                job_name += &format!("-{partition}");
            }
            made.push(
                job.derive(Kind::Job, &job_name, job_of(&role.template, size.min(count - first))).map_err(refuse)?,
            );
        }
        sub_groups.extend(partitions.map(|policy| {
            json!({
                "name": name,
                "labelSelector": {"matchLabels": {VOLCANO_ROLE: name}},
                "matchLabelKeys": [PARTITION],
                "subGroupSize": policy.partition_size,
                "minSubGroups": policy.min_partitions,
                "networkTopology": policy.network_topology,
            })
        }));
    }
    if !has_group {
        let spec = &job.value["spec"];
        let of_tasks: u64 = minimums.values().filter_map(Value::as_u64).sum();
        let group = json!({
            "metadata": {"labels": job.value["metadata"]["labels"], "annotations": job.value["metadata"]["annotations"]},
            "spec": {
                "minMember": spec["minAvailable"].as_u64().filter(|least| *least > 0).unwrap_or(of_tasks),
                "minTaskMember": minimums,
                "queue": spec["queue"],
                "priorityClassName": spec["priorityClassName"],
                "networkTopology": spec["networkTopology"],
                "subGroupPolicy": sub_groups,
            },
        });
        let group = job.derive(Kind::VolcanoPodGroup, group_name, group).map_err(|error| job.error(error))?;
        made.insert(0, Manifest { annotations: job.annotations, ..group });
    }
    Ok(made)
}
