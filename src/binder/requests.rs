//! Creates and deletes ProvisioningRequests, each with a PodTemplate for every pod set.

use serde_json::{Value, json};

use super::Api;
use super::templates::{add_tolerations, read_fresh};
use crate::api::json::{elements, text};
use crate::api::{Kind, MergePolicy, Meta, NODE_SELECTOR, ObjectKey, REQUESTED_FOR, pod_sets_in, set_field};
use crate::model::Name;
use crate::request::{Verb, Write};
use crate::scheduler::{Order, OrderedPods, Outcome, PodSource};

/// A workload's annotations with this prefix are parameters.
const PARAMETER: &str = "provreq.kueue.x-k8s.io/";

pub async fn create(client: &impl Api, key: &ObjectKey, order: &Order) -> Result<Outcome, Outcome> {
    let mut pod_sets: Vec<(Value, u32)> = Vec::new();
    for pods in &order.pods {
        let template = template_of(client, pods).await?;
        match pod_sets.iter_mut().find(|(other, _)| are_alike(order.config.pod_set_merge_policy, other, &template)) {
            Some((_, count)) => *count = count.saturating_add(pods.count),
            None => pod_sets.push((template, pods.count)),
        }
    }
    let (kind, owner) = &order.owner;
    let owner_manifest = match read_fresh(client, *kind, owner).await {
        // The cluster may serve a PodGroup in another version.
        Err(Outcome::Stale) => Value::Null,
        manifest => manifest?,
    };
    let mut parameters = json!(order.config.parameters);
    for (key, value) in owner_manifest["metadata"]["annotations"].as_object().into_iter().flatten() {
        key.strip_prefix(PARAMETER).into_iter().for_each(|name| parameters[name] = value.clone());
    }
    let reference =
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": owner.key.name, "uid": owner.uid});
    let owners = Vec::from_iter((!owner_manifest.is_null()).then_some(reference));
    let metadata = |name: &str| json!({"name": name, "namespace": key.namespace, "ownerReferences": owners});

    let names: Vec<Name> = (0..pod_sets.len()).map(|index| format!("{}-{index}", key.name).into()).collect();
    let mut outcome = Outcome::Done;
    for (name, (template, _)) in names.iter().zip(&pod_sets) {
        let body = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata(name), "template": template});
        match client.write(&Write { verb: Verb::Create, path: templates_path(key), body }).await {
            // An earlier try has made it.
            Outcome::Done | Outcome::Stale => {}
            failure => {
                outcome = failure;
                break;
            }
        }
    }
    if outcome == Outcome::Done {
        let sets = names
            .iter()
            .zip(&pod_sets)
            .map(|(name, (_, count))| json!({"podTemplateRef": {"name": name}, "count": count}));
        let class = &order.config.provisioning_class_name;
        let spec = json!({"provisioningClassName": class, "parameters": parameters, "podSets": Value::from_iter(sets)});
        let mut metadata = metadata(&key.name);
        metadata["annotations"] = json!({REQUESTED_FOR: json!(order.record).to_string()});
        outcome = create_request(client, key, metadata, spec).await;
    }
    if matches!(outcome, Outcome::Refused(_)) {
        delete_templates(client, key, &names).await;
    }
    Ok(outcome)
}

async fn create_request(client: &impl Api, key: &ObjectKey, metadata: Value, spec: Value) -> Outcome {
    let kind = Kind::ProvisioningRequest;
    let body = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec});
    let path = kind.collection_paths_in(&key.namespace).next().unwrap_or_default();
    match client.write(&Write { verb: Verb::Create, path, body }).await {
        // Either it exists, or its kind doesn't.
        Outcome::Stale => match client.read(&kind.object_path(key)).await {
            Ok(_) => Outcome::Done,
            Err(Outcome::Stale) => {
                Outcome::Refused(format!("the cluster has no CRD for {} in {}", kind.name(), kind.api_version()))
            }
            Err(outcome) => outcome,
        },
        outcome => outcome,
    }
}

/// The request goes first, since Cluster Autoscaler can list none while one lacks its templates.
pub async fn delete(client: &impl Api, request: &Meta, templates: &[Name]) -> Outcome {
    let (path, body) =
        (Kind::ProvisioningRequest.object_path(&request.key), json!({"preconditions": {"uid": request.uid}}));
    let outcome = client.write(&Write { verb: Verb::Delete, path, body }).await;
    if outcome == Outcome::Done {
        delete_templates(client, &request.key, templates).await;
    }
    outcome
}

/// One that stays is deleted with its workload.
async fn delete_templates(client: &impl Api, request: &ObjectKey, names: &[Name]) {
    let is_own = |name: &&Name| {
        name.strip_prefix(&format!("{}-", request.name)).is_some_and(|index| index.parse::<u32>().is_ok())
    };
    for name in names.iter().filter(is_own) {
        client
            .write(&Write { verb: Verb::Delete, path: format!("{}/{name}", templates_path(request)), body: json!({}) })
            .await;
    }
}

fn templates_path(beside: &ObjectKey) -> String {
    format!("/api/v1/namespaces/{}/podtemplates", beside.namespace)
}

async fn template_of(client: &impl Api, pods: &OrderedPods) -> Result<Value, Outcome> {
    let source = match &pods.source {
        PodSource::Pod(key) => client.read(&Kind::Pod.object_path(key)).await?,
        PodSource::PodSet(workload, name) => {
            let manifest = client.read(&workload.kind.object_path(&workload.key)).await?;
            let found = pod_sets_in(workload.kind, &manifest).into_iter().find(|(other, ..)| other == name);
            let (_, mut template, _) = found.ok_or(Outcome::Stale)?;
            let earlier = text(&template["metadata"]["annotations"][NODE_SELECTOR]).to_owned();
            if let Some(selector) = template.pointer_mut("/spec/nodeSelector").and_then(Value::as_object_mut) {
                selector.retain(|key, _| !earlier.split(',').any(|added| added == key));
            }
            template
        }
    };
    let mut spec = source["spec"].clone();
    pods.node_labels.iter().for_each(|(key, value)| set_field(&mut spec, &["nodeSelector", key], value.as_str()));
    add_tolerations(&mut spec, &pods.tolerations);

    for list in ["containers", "initContainers"] {
        for (index, container) in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
            // The API server does this for pods, and not for templates.
            for (resource, limit) in container["resources"]["limits"].as_object().cloned().unwrap_or_default() {
                if container["resources"]["requests"][&resource].is_null() {
                    set_field(container, &["resources", "requests", &resource], limit);
                }
            }
            // Operators fill these in, and the API server insists on them.
            for (field, filler) in [("name", format!("{}-{index}", list.to_lowercase())), ("image", "unknown".into())] {
                if text(&container[field]).is_empty() {
                    set_field(container, &[field], filler);
                }
            }
        }
    }
    // Some operators have restart policies of their own, and no autoscaler reads one.
    set_field(&mut spec, &["restartPolicy"], "Never");
    Ok(json!({"metadata": {"labels": source["metadata"]["labels"]}, "spec": spec}))
}

fn are_alike(policy: Option<MergePolicy>, one: &Value, other: &Value) -> bool {
    let needs = |template: &Value| {
        let spec = &template["spec"];
        let resources =
            |list| Value::from_iter(elements(&spec[list]).iter().map(|it| it["resources"]["requests"].clone()));
        let rules =
            ["resources", "nodeSelector", "affinity", "tolerations", "resourceClaims"].map(|field| spec[field].clone());
        (resources("containers"), resources("initContainers"), rules)
    };
    match policy {
        Some(MergePolicy::IdenticalPodTemplates) => one["spec"] == other["spec"],
        Some(MergePolicy::IdenticalWorkloadSchedulingRequirements) => needs(one) == needs(other),
        None => false,
    }
}
