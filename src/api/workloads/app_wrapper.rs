//! AppWrappers, which make one gang of the pods of other manifests.

use serde::Deserialize;
use serde_json::Value;

use super::adapter::Reader;
use super::roles::{Role, Source, WorkloadSummary, read_at};
use super::templates::{FoundTemplate, Items};
use super::{Adapter, GangGrouping, PodSet, SetMember, TemplatePath};
use crate::api::decode::{FieldError, decode_manifest};
use crate::api::json::{elements, pointer_of, text};
use crate::api::meta::Metadata;
use crate::api::{Body, Kind};
use crate::model::Name;

const NAME: &str = "workload.codeflare.dev/appwrapper";
/// The role of pods whose own kind gives them none.
const MAIN: &str = "main";

pub const ADAPTER: Adapter = Adapter {
    framework: "workload.codeflare.dev/appwrapper",
    short_names: &["aw"],
    grouping: GangGrouping::Gang,
    suspend: Some("/spec/suspend"),
    templates: &[TemplatePath::in_each(Items::Components("/spec/components"), "/template")],
    scheduler: None,
    member_of,
    reader: Reader::Roles(read),
};

fn member_of(metadata: &Metadata) -> Option<SetMember> {
    let name = metadata.labels.get(NAME)?;
    let inner = SetMember::of_kinds(metadata, Kind::workloads().filter(|kind| *kind != Kind::AppWrapper));
    let role = inner.as_ref().map(|member| member.role.as_str()).filter(|role| !role.is_empty());
    Some(SetMember::new(Kind::AppWrapper, name, role.unwrap_or(MAIN), metadata))
}

/// A component's kind, if Tutti knows where that has its pods.
fn kind_of(manifest: &Value) -> Option<Kind> {
    let kind = Kind::of(text(&manifest["apiVersion"]), text(&manifest["kind"]))?;
    (kind != Kind::AppWrapper && !kind.template_paths().is_empty()).then_some(kind)
}

pub(super) fn templates_in<'a>(list: &str, components: &'a [Value]) -> Vec<FoundTemplate<'a>> {
    let of_component = |(index, component): (usize, &'a Value)| -> Vec<FoundTemplate<'a>> {
        let manifest = &component["template"];
        if let Some(kind) = kind_of(manifest) {
            let place = format!("{list}/{index}/template");
            return kind.templates_in(manifest).into_iter().map(|found| found.within(&place)).collect();
        }
        let declared = elements(&component["podSets"]).iter().filter_map(|pod_set| {
            let pointer = pointer_of(text(&pod_set["path"]));
            let place = format!("{list}/{index}{pointer}");
            Some(FoundTemplate::new(&place, component.pointer(&pointer)?, TemplatePath::at("").parts()))
        });
        declared.collect()
    };
    components.iter().enumerate().flat_map(of_component).collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    managed_by: Name,
    components: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeclaredPodSet {
    path: String,
    replicas: Option<u32>,
}

fn read(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let Spec { managed_by, components } = source.spec()?;
    let mut roles = Vec::new();
    for (index, component) in components.iter().enumerate() {
        let field = format!("spec.components[{index}]");
        let first = roles.len();
        for mut role in roles_in(component).map_err(|error| error.within(&field))? {
            role.field = format!("{field}.{}", role.field);
            role.pods.after_ready.iter_mut().chain(&mut role.pods.after_complete).for_each(|earlier| *earlier += first);
            role.pods.indexed = false;
            if role.pods.name.is_empty() {
                role.pods.name = MAIN.into();
            }
            roles.push(role.labelled([(NAME, source.name())]));
        }
    }
    let phase = text(&source.status["phase"]);
    Ok(WorkloadSummary {
        roles,
        outcome: matches!(phase, "Succeeded" | "Failed").then_some(phase == "Succeeded"),
        has_run: !matches!(phase, "" | "Suspended"),
        managed_by,
        ..WorkloadSummary::default()
    })
}

/// The manifest of a kind that Tutti knows tells its pods better than `podSets` do.
fn roles_in(component: &Value) -> Result<Vec<Role>, FieldError> {
    let manifest = &component["template"];
    let Some(kind) = kind_of(manifest) else {
        let declared: Vec<DeclaredPodSet> = read_at("podSets", &component["podSets"])?;
        let role = |(index, DeclaredPodSet { path, replicas })| {
            let refuse = || FieldError::at(format!("podSets[{index}].path"))(format!("there is nothing at {path:?}"));
            let template = component.pointer(&pointer_of(&path)).ok_or_else(refuse)?;
            Ok(Role::new("", &path, template.clone(), replicas.unwrap_or(1)))
        };
        return declared.into_iter().enumerate().map(role).collect();
    };
    if kind.is_integration() {
        let metadata = read_at("template.metadata", &manifest["metadata"])?;
        let source = Source { kind, metadata: &metadata, spec: &manifest["spec"], status: &Value::Null };
        let roles = source.read().map_err(|error| error.within("template"))?.roles;
        let in_one_replica = |mut role: Role| {
            role.pods.parallelism = role.pods.parallelism.saturating_mul(std::mem::replace(&mut role.pods.replicas, 1));
            role.pods.completions = Some(role.pods.parallelism);
            Role { field: format!("template.{}", role.field), ..role }
        };
        return Ok(roles.into_iter().map(in_one_replica).collect());
    }
    let pod_sets = match decode_manifest(kind, manifest).map_err(|error| error.within("template"))?.body {
        Body::Workload(workload) => workload.pod_sets,
        _ => Default::default(),
    };
    let role = |(index, found): (usize, FoundTemplate<'_>)| {
        let field = format!("template{}", found.spec_pointer.trim_end_matches("/spec").replace('/', "."));
        let count = found.pods_at_once().try_into().unwrap_or(u32::MAX);
        let name = text(&found.item["name"]);
        let mut role = Role::new(name, field, found.template.clone(), count);
        if let Some(read) = pod_sets.get(index).cloned() {
            let PodSet { replicas, parallelism, completions, after_complete, after_ready, exclusive, .. } = read;
            let comes_singly = exclusive.is_some();
            role.pods =
                PodSet { replicas, parallelism, completions, after_complete, after_ready, comes_singly, ..role.pods };
        }
        if name.is_empty() { role } else { role.labelled([(super::SET_ROLE, name)]) }
    };
    Ok(kind.templates_in(manifest).into_iter().enumerate().map(role).collect())
}
