//! Gives pods, and the templates of a suspended workload, what leads an autoscaler to their flavor's pool.

use serde_json::{Value, json};

use super::Api;
use crate::api::json::{difference, elements, text};
use crate::api::{Kind, Meta, NODE_SELECTOR, pod_sets_in, set_field};
use crate::model::{Labels, TaintEffect, Toleration};
use crate::request::{Verb, Write};
use crate::scheduler::{NodeSelectors, Outcome};

/// Adds those that a pod's spec lacks.
pub fn add_tolerations(spec: &mut Value, tolerations: &[Toleration]) {
    let manifest = |Toleration { key, value, effect }: &Toleration| {
        let effect = effect.map(|effect| match effect {
            TaintEffect::NoSchedule => "NoSchedule",
            TaintEffect::PreferNoSchedule => "PreferNoSchedule",
            TaintEffect::NoExecute => "NoExecute",
        });
        let operator = if value.is_some() { "Equal" } else { "Exists" };
        let fields =
            [("key", key.as_deref()), ("operator", Some(operator)), ("value", value.as_deref()), ("effect", effect)];
        Value::from_iter(
            fields.into_iter().filter_map(|(field, text)| Some((field, text.filter(|it| !it.is_empty())?))),
        )
    };
    let mut all = elements(&spec["tolerations"]).to_vec();
    for toleration in tolerations.iter().map(manifest) {
        if !all.contains(&toleration) {
            all.push(toleration);
            set_field(spec, &["tolerations"], all.clone());
        }
    }
}

/// The object as it is now, unless a namesake has taken its place.
pub async fn read_fresh(client: &impl Api, kind: Kind, object: &Meta) -> Result<Value, Outcome> {
    let fresh = client.read(&kind.object_path(&object.key)).await?;
    if fresh["metadata"]["uid"] == *object.uid { Ok(fresh) } else { Err(Outcome::Stale) }
}

/// A patch replaces whole lists, so it applies only to the version that was read.
async fn write_change(client: &impl Api, path: String, old: &Value, new: &Value) -> Outcome {
    let mut body = difference(old, new);
    body["metadata"] = json!({"resourceVersion": old["metadata"]["resourceVersion"]});
    client.write(&Write { verb: Verb::MergePatch, path, body }).await
}

pub async fn tolerate(client: &impl Api, pod: &Meta, tolerations: &[Toleration]) -> Result<Outcome, Outcome> {
    let old = read_fresh(client, Kind::Pod, pod).await?;
    let mut new = old.clone();
    add_tolerations(&mut new["spec"], tolerations);
    Ok(write_change(client, Kind::Pod.object_path(&pod.key), &old, &new).await)
}

pub async fn set_node_selectors(
    client: &impl Api,
    kind: Kind,
    job: &Meta,
    selectors: &NodeSelectors,
) -> Result<Outcome, Outcome> {
    let path = kind.object_path(&job.key);
    let mut old = read_fresh(client, kind, job).await?;
    if !kind.is_suspended(&old) {
        return Err(Outcome::Stale);
    }
    if with_selectors(kind, &old, selectors) == old {
        return Ok(Outcome::Done);
    }
    // Up to Kubernetes 1.35, the template of a Job that has a start time can't change.
    if kind == Kind::Job && old["status"]["startTime"].is_string() {
        let mut unstarted = old.clone();
        unstarted["status"]["startTime"] = Value::Null;
        match write_change(client, format!("{path}/status"), &old, &unstarted).await {
            Outcome::Done => old = read_fresh(client, kind, job).await?,
            outcome => return Err(outcome),
        }
    }
    Ok(write_change(client, path, &old, &with_selectors(kind, &old, selectors)).await)
}

fn with_selectors(kind: Kind, manifest: &Value, selectors: &NodeSelectors) -> Value {
    let mut new = manifest.clone();
    if kind == Kind::TrainJob {
        set_runtime_patch(&mut new, selectors);
    }
    let none = Labels::default();
    for (name, found) in pod_sets_in(kind, manifest).into_iter().filter_map(|(name, _, found)| Some((name, found?))) {
        let labels = selectors.get(&name).unwrap_or(&none);
        let earlier = text(&found.metadata["annotations"][NODE_SELECTOR]);
        let template = found.spec_pointer.strip_suffix("/spec").unwrap_or(&found.spec_pointer);
        let is_flat = found.spec_pointer == found.metadata_pointer;
        let Some(template) = new.pointer_mut(template).filter(|_| !earlier.is_empty() || *labels != none) else {
            continue;
        };
        let (annotations, selector): (&[&str], &[&str]) = if is_flat {
            (&["annotations"], &["nodeSelector"])
        } else {
            (&["metadata", "annotations"], &["spec", "nodeSelector"])
        };
        edit_map(template, selector, |map| {
            earlier.split(',').for_each(|key| _ = map.remove(key));
            map.extend(labels.iter().map(|(key, value)| (key.to_string(), value.as_str().into())));
        });
        edit_map(template, annotations, |map| match *labels == none {
            true => _ = map.remove(NODE_SELECTOR),
            false => _ = map.insert(NODE_SELECTOR.into(), keys_of(labels).into()),
        });
    }
    new
}

fn edit_map(object: &mut Value, path: &[&str], edit: impl FnOnce(&mut serde_json::Map<String, Value>)) {
    let mut map = path.iter().fold(&*object, |value, key| &value[*key]).as_object().cloned().unwrap_or_default();
    edit(&mut map);
    set_field(object, path, map);
}

fn keys_of(labels: &Labels) -> String {
    Vec::from_iter(labels.iter().map(|(key, _)| key.as_str())).join(",")
}

/// A TrainJob's templates are in its runtime.
fn set_runtime_patch(train_job: &mut Value, selectors: &NodeSelectors) {
    let job = |(name, labels): (_, &Labels)| {
        let selector = Value::from_iter(labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let pod =
            json!({"metadata": {"annotations": {NODE_SELECTOR: keys_of(labels)}}, "spec": {"nodeSelector": selector}});
        json!({"name": name, "template": {"spec": {"template": pod}}})
    };
    let before = elements(&train_job["spec"]["runtimePatches"]).to_vec();
    let mut patches: Vec<Value> = before.iter().filter(|patch| patch["manager"] != NODE_SELECTOR).cloned().collect();
    if !selectors.is_empty() {
        let jobs = Value::from_iter(selectors.iter().map(job));
        patches.push(
            json!({"manager": NODE_SELECTOR, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}),
        );
    }
    if patches != before {
        set_field(train_job, &["spec", "runtimePatches"], patches);
    }
}
