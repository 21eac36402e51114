//! Adds what the controllers would make of services, CronJobs and Volcano's Jobs, unless the input has it already.

use serde_json::{Value, json};

use super::annotations::{self, Annotations};
use super::{Manifest, Manifests, volcano_jobs};
use crate::api::json::set_field;
use crate::api::json::text;
use crate::api::{FieldError, GangGrouping, Kind, QUEUE_LABEL, REPLICA_INDEX, WORKER_INDEX, WorkloadKey, roles_of};
use crate::files::InputError;
use crate::model::HashSet;
use crate::simulator::input::{Remarks, limits};

impl<'a> Manifests<'a> {
    pub(super) fn run_controllers(&mut self, remarks: &mut Remarks) -> Result<(), InputError> {
        let makers = self
            .workloads
            .iter()
            .chain(&self.fixtures)
            .filter_map(|manifest| manifest.member_key().or_else(|| Some(*manifest.as_job()?.run_of.clone()?)));
        let has_made: HashSet<WorkloadKey> = makers.collect();
        let groups = self.workloads.iter().filter(|manifest| manifest.object.kind() == Kind::VolcanoPodGroup);
        let groups: HashSet<_> = groups.map(|manifest| manifest.object.meta.key.clone()).collect();
        let others = self.workloads.iter().filter(|manifest| manifest.object.kind() != Kind::Deployment);
        let names: HashSet<_> = others.map(|manifest| manifest.object.meta.key.clone()).collect();
        let mut pods = 0;
        for manifest in std::mem::take(&mut self.workloads) {
            let is_over = manifest.as_job().is_some_and(|job| job.finished);
            let is_due = !is_over && !has_made.contains(&manifest.workload_key());
            match manifest.object.kind().grouping() {
                Some(GangGrouping::Replicas) => {
                    if is_due && !manifest.source.is_saved {
                        let has_namesake = names.contains(&manifest.object.meta.key);
                        self.workloads.extend(replicas_of(&manifest, has_namesake, &mut pods)?);
                    }
                    self.fixtures.push(manifest);
                }
                Some(GangGrouping::Jobs)
                    if is_due && !manifest.source.is_saved && manifest.value["spec"]["suspend"] != true =>
                {
                    self.workloads.push(run_of(&manifest)?);
                }
                Some(GangGrouping::PodGroup) if is_due => {
                    self.workloads.extend(volcano_jobs::expand(&manifest, &groups)?)
                }
                Some(GangGrouping::Jobs) => remarks.skip(manifest.object.kind().name()),
                Some(GangGrouping::PodGroup) => {}
                _ => self.workloads.push(manifest),
            }
        }
        Ok(())
    }
}

/// `made` counts the pods of all services.
fn replicas_of<'a>(
    service: &Manifest<'a>,
    has_namesake: bool,
    made: &mut u64,
) -> Result<Vec<Manifest<'a>>, InputError> {
    let (kind, name) = (service.object.kind(), &service.object.meta.key.name);
    if service.annotations.replicas.is_some() {
        return Err(service.error(annotations::at("replicas")("is not read here; set spec.replicas".into())));
    }
    let mut roles = roles_of(kind, &service.value).map_err(|error| service.error(error))?;
    roles.retain(|_| !kind.template_paths().is_empty());
    let replicas = roles.first().map_or(0, |role| role.pods.replicas);
    let size: u64 = roles.iter().map(|role| u64::from(role.pods.parallelism)).sum();
    *made = made.saturating_add(size.saturating_mul(replicas.into()));
    if *made > limits::MANIFEST_OBJECTS || size > limits::PODS_PER_GANG {
        let (all, gang) = (limits::MANIFEST_OBJECTS, limits::PODS_PER_GANG);
        return Err(
            service.error(format!("spec: there would be more than the limit of {all} pods, or {gang} in a gang"))
        );
    }
    let stem = if kind == Kind::Deployment && has_namesake { format!("{name}-deployment") } else { name.to_string() };
    let mut pods = Vec::new();
    for replica in 0..replicas {
        let each_pod = roles.iter().flat_map(|role| std::iter::repeat_n(role, role.pods.parallelism as usize));
        for (index, role) in each_pod.enumerate() {
            let mut pod = json!({"metadata": role.template["metadata"], "spec": role.template["spec"]});
            let mut label = |key, value: String| set_field(&mut pod, &["metadata", "labels", key], value);
            let (owner_kind, owner) = match kind {
                Kind::Deployment => ("ReplicaSet", format!("{name}-0")),
                _ => ("StatefulSet", name.to_string()),
            };
            match kind {
                Kind::Deployment => label("pod-template-hash", "0".into()),
                Kind::LeaderWorkerSet => [(REPLICA_INDEX, replica.to_string()), (WORKER_INDEX, index.to_string())]
                    .into_iter()
                    .for_each(|(key, value)| label(key, value)),
                _ => {}
            }
            if let Some(queue) = service.value["metadata"]["labels"][QUEUE_LABEL].as_str() {
                label(QUEUE_LABEL, queue.into());
            }
            let owner = json!({"apiVersion": "apps/v1", "kind": owner_kind, "name": owner, "controller": true});
            set_field(&mut pod, &["metadata", "ownerReferences"], json!([owner]));
            let pod_name = if index == 0 { format!("{stem}-{replica}") } else { format!("{stem}-{replica}-{index}") };
            let refuse = |error: FieldError| service.error(error.within(&role.field));
            role.check().map_err(refuse)?;
            let pod = service.derive(Kind::Pod, &pod_name, pod).map_err(refuse)?;
            pods.push(Manifest { annotations: Annotations { replicas: None, ..service.annotations }, ..pod });
        }
    }
    Ok(pods)
}

/// One run. It has the CronJob's labels where its template has none, as the webhook would see to.
fn run_of<'a>(cron_job: &Manifest<'a>) -> Result<Manifest<'a>, InputError> {
    let mut job = cron_job.value["spec"]["jobTemplate"].clone();
    for (key, value) in cron_job.value["metadata"]["labels"].as_object().into_iter().flatten() {
        if key.starts_with("kueue.x-k8s.io/") && text(&job["metadata"]["labels"][key]).is_empty() {
            set_field(&mut job, &["metadata", "labels", key], value.clone());
        }
    }
    let job = cron_job.derive(Kind::Job, &cron_job.object.meta.key.name, job);
    let job = job.map_err(|error| cron_job.error(error.within("spec.jobTemplate")))?;
    Ok(Manifest { annotations: cron_job.annotations, ..job })
}

/// A Job that stands in for the controller of a pod set.
pub fn job_of(template: &Value, count: u32) -> Value {
    json!({"spec": {"parallelism": count, "completions": count, "completionMode": "Indexed", "template": template}})
}
