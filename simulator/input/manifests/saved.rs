//! Snapshots. Their objects have been through an API server, so nothing is filled in, and none stops the run.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Annotations, Manifest, Manifests, TypeMeta, jobs};
use crate::api::{Body, FieldError, Kind, Meta, Object, decode, from_value, parse_time};
use crate::cache::is_background;
use crate::files::InputError;
use crate::model::{Accelerators, HashMap, HashSet, count_of};
use crate::simulator::input::{Remarks, Source, limits};
use crate::simulator::scenario::{Defaulting, PodPlan};

pub const SNAPSHOT_KIND: &str = "Snapshot";
/// A later release that writes another version must still read this one.
pub const SNAPSHOT_VERSION: &str = "sim.tutti.dev/v1";
const GROUP: &str = "sim.tutti.dev/";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    taken_at: String,
}

pub(super) fn is_snapshot(manifest: &TypeMeta) -> bool {
    manifest.kind == SNAPSHOT_KIND && manifest.api_version.starts_with(GROUP)
}

/// Whether it is a running pod that a controller keeps for ever, such as a DaemonSet's.
pub fn is_service(object: &Object, manifest: &Value) -> bool {
    let Body::Pod(pod) = &object.body else { return false };
    pod.template.long_running
        && pod.occupies().is_some()
        && !pod.terminating
        && manifest["metadata"]["ownerReferences"].is_array()
}

impl<'a> Manifests<'a> {
    pub(super) fn add_snapshot(
        &mut self,
        source: Source<'a>,
        version: &str,
        mut value: Value,
        remarks: &mut Remarks,
    ) -> Result<(), InputError> {
        let refuse = |error: FieldError| InputError::new(source.path, format!("{SNAPSHOT_KIND}: {error}"));
        if version != SNAPSHOT_VERSION {
            let problem = format!(
                "is {version}, and this release reads {SNAPSHOT_VERSION}; upgrade Tutti to the newer release that wrote \
                 it, or take the snapshot again with this one"
            );
            return Err(refuse(FieldError::at("apiVersion")(problem)));
        }
        let Value::Array(items) = value["items"].take() else {
            return Err(refuse(FieldError::at("items")("expected a list".into())));
        };
        let Head { taken_at } = from_value(&value).map_err(refuse)?;
        self.taken_at =
            self.taken_at.max(Some(parse_time(&taken_at).map_err(FieldError::at("takenAt")).map_err(refuse)?));
        let source = Source { is_saved: true, ..source };
        let mut items = items.into_iter().zip(1..);
        items.try_for_each(|(item, number)| {
            self.add(source, &format!("item {number}"), item, &TypeMeta::default(), remarks)
        })
    }

    /// What can't be understood gets the stand-in that the scheduler would use, unless it is work, which would only wait.
    pub fn add_saved(
        &mut self,
        source: Source<'a>,
        position: &str,
        kind: Kind,
        value: Value,
        remarks: &mut Remarks,
    ) -> Result<(), InputError> {
        let (meta, error, stand_in) = match decode(kind, &value.to_string()) {
            Ok(object) => match check_workload(&object, &value) {
                Ok(()) => return self.add_object(source, position, kind, value),
                Err(error) => (object.meta, error, None),
            },
            Err(fault) => (fault.meta, fault.error, fault.body),
        };
        let stand_in = stand_in.filter(|body| !matches!(body, Body::Pod(_) | Body::Workload(_) | Body::PodGroup(_)));
        let fate = if stand_in.is_some() { "can't be used" } else { "is left out" };
        let warning = || InputError::new(source.path, format!("{} {} {fate}: {error}", kind.name(), meta.key));
        // Faulty queues and policies get their warning when they are checked.
        if !matches!(stand_in, Some(Body::Queueing(_) | Body::HeroPolicy(_))) {
            remarks.warn(&format!("saved {}", kind.name()), warning);
        }
        if let Some(body) = stand_in {
            let object = Object { meta, body };
            let annotations = Annotations::default();
            let list = if kind == Kind::Node { &mut self.nodes } else { &mut self.fixtures };
            list.push(Manifest { source, value, object, annotations, is_prelude: false, set: None });
        }
        Ok(())
    }

    /// When all files are read.
    pub fn settle_snapshot(&mut self, accelerators: &Accelerators, remarks: &mut Remarks) {
        let Some(path) = self.all().find(|manifest| manifest.source.is_saved).map(|manifest| manifest.source.path)
        else {
            return;
        };
        self.runtimes.fall_back_on(std::mem::take(&mut self.saved_runtimes));
        if let count @ 1.. = self.drop_replaced() {
            let objects = count_of(count as u64, "of its objects is", "of its objects are");
            remarks.warn("replaced", || InputError::new(path, format!("{objects} replaced by the other files")));
        }
        for mut manifest in self.workloads.extract_if(.., |manifest| manifest.is_background(accelerators)) {
            // No configuration can make it Tutti's, since nothing here would carry out its eviction.
            if let Body::Pod(pod) = &mut manifest.object.body {
                Arc::make_mut(&mut pod.template).scheduler = "<background>".into();
            }
            self.fixtures.push(manifest);
        }
    }

    /// A workload that is replaced takes with it what was made for it. A policy keeps its plan, as if it were applied.
    fn drop_replaced(&mut self) -> usize {
        let name_of = |manifest: &Manifest<'_>| (manifest.object.kind(), manifest.object.meta.key.clone());
        let written: HashSet<_> = self.all().filter(|manifest| !manifest.source.is_saved).map(name_of).collect();
        let is_replaced = |manifest: &Manifest<'_>| manifest.source.is_saved && written.contains(&name_of(manifest));
        let count = self.all().filter(|manifest| is_replaced(manifest)).count();
        let has_new_owner = |manifest: &Manifest<'_>| {
            let set = manifest.member_key().or_else(|| manifest.as_set().map(|_| manifest.workload_key()));
            let sets = set.into_iter().flat_map(|set| {
                Kind::workloads()
                    .filter(move |kind| kind.runs_as() == set.kind)
                    .map(move |kind| (kind, set.key.clone()))
            });
            manifest.source.is_saved
                && sets
                    .chain(manifest.owning_job().map(|key| (Kind::Job, key)))
                    .any(|manifest| written.contains(&manifest))
        };
        self.nodes.retain(|manifest| !is_replaced(manifest));
        self.workloads.retain(|manifest| !is_replaced(manifest) && !has_new_owner(manifest));
        let mut old: HashMap<_, _> = self
            .fixtures
            .extract_if(.., |manifest| is_replaced(manifest))
            .map(|manifest| (name_of(&manifest), manifest.object))
            .collect();
        for manifest in &mut self.fixtures {
            if let Some(Object { meta, body: Body::HeroPolicy(old) }) = old.remove(&name_of(manifest))
                && let Body::HeroPolicy(new) = &mut manifest.object.body
            {
                manifest.object.meta = meta;
                new.generation = old.generation.saturating_add(1);
                new.status = old.status;
            }
        }
        count
    }
}

impl Manifest<'_> {
    /// Such pods outnumber a cluster's jobs. As gangs, they would drown the jobs' waits in the results.
    fn is_background(&self, accelerators: &Accelerators) -> bool {
        let is_running_service = self.source.is_saved && is_service(&self.object, &self.value);
        is_running_service && self.as_pod().is_some_and(|pod| is_background(pod, accelerators))
    }
}

/// Finds what would otherwise be refused later.
fn check_workload(object: &Object, value: &Value) -> Result<(), FieldError> {
    let Body::Workload(job) = &object.body else {
        let is_pod = object.kind() == Kind::Pod;
        return if is_pod { PodPlan::from_manifest(Meta::default(), value.clone()).map(drop) } else { Ok(()) };
    };
    let size = job.size();
    let most = job.pods().completions.unwrap_or(0);
    if u64::from(size) > limits::PODS_PER_GANG || u64::from(most) >= limits::MANIFEST_OBJECTS {
        return Err(FieldError::at("spec")("it has more pods than the simulator's limits allow".into()));
    }
    match object.kind() {
        Kind::Job => jobs::plan(Meta::default(), value, Defaulting::Unchanged, Vec::new()).map(drop),
        _ => Ok(()),
    }
}
