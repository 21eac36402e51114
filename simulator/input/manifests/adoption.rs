//! A saved cluster has what an operator has made for its workloads. Here Jobs stand in for those operators, so the
//! pods become the pods of those Jobs, and all that was in between is left out.

use serde_json::{Value, json};

use super::sets::{job_labels, job_name};
use super::{Manifest, Manifests};
use crate::api::json::set_field;
use crate::api::{Kind, VOLCANO_GROUP, Workload, WorkloadKey, decode_manifest};
use crate::files::InputError;
use crate::model::{HashMap, HashSet};

impl Manifests<'_> {
    pub(super) fn adopt_pods(&mut self) -> Result<(), InputError> {
        let all = self.workloads.iter().filter(|manifest| manifest.object.kind() != Kind::Job);
        let all: HashMap<WorkloadKey, (Option<WorkloadKey>, Workload)> = all
            .filter_map(|manifest| Some((manifest.workload_key(), (manifest.member_key(), manifest.as_job()?.clone()))))
            .collect();
        let top_of = |manifest: &Manifest<'_>| {
            let chain = std::iter::successors(manifest.member_key(), |key| all.get(key)?.0.clone());
            chain.take(4).take_while(|key| all.contains_key(key)).last()
        };
        // As in the scheduler, its operator's PodGroup is the gang of a workload that has no queue label.
        let is_queued = |key: &WorkloadKey| all[key].1.has_queue_label();
        let grouped =
            self.workloads.iter().filter(|manifest| manifest.as_pod().is_some_and(|pod| pod.template.group.is_some()));
        let in_groups: HashSet<WorkloadKey> = grouped.filter_map(top_of).filter(|top| !is_queued(top)).collect();
        let is_operators = |key: &WorkloadKey| key.kind.is_set() && key.kind.is_integration();
        let is_played = |key: &WorkloadKey| is_operators(key) && !all[key].1.finished && !in_groups.contains(key);
        for mut manifest in std::mem::take(&mut self.workloads) {
            let (own, top) = (manifest.workload_key(), top_of(&manifest));
            let is_left_out = match &top {
                Some(top) if own.kind == Kind::Job => is_played(top),
                Some(_) => own.kind.is_workload(),
                None => is_operators(&own) && !is_played(&own),
            };
            if let Some(top) = top.filter(|top| own.kind == Kind::Pod && is_played(top)) {
                manifest.join(&all[&top].1, top)?;
            }
            self.workloads.extend((!is_left_out).then_some(manifest));
        }
        Ok(())
    }
}

impl Manifest<'_> {
    fn join(&mut self, set: &Workload, key: WorkloadKey) -> Result<(), InputError> {
        let role = self.as_pod().and_then(|pod| Some(pod.template.set.as_ref()?.role.clone())).unwrap_or_default();
        if let Some(place) = set.pod_sets.iter().position(|pods| pods.name == role && pods.parallelism > 0) {
            let name = job_name(&key.key, &set.pod_sets, place, 0);
            let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "controller": true});
            set_field(&mut self.value, &["metadata", "ownerReferences"], json!([owner]));
            for (label, text) in job_labels(&key.key, &role, &name, 0, 0) {
                set_field(&mut self.value, &["metadata", "labels", label], text);
            }
            if set.pod_sets[place].group.is_none() {
                set_field(&mut self.value, &["metadata", "annotations", VOLCANO_GROUP], Value::Null);
                set_field(&mut self.value, &["metadata", "labels", "scheduling.x-k8s.io/pod-group"], Value::Null);
            }
        }
        self.object = decode_manifest(Kind::Pod, &self.value).map_err(|error| self.error(error))?;
        self.set = Some(key);
        Ok(())
    }
}
