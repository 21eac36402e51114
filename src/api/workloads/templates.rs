//! Where a manifest has its pod templates.

use serde_json::Value;

use super::{app_wrapper, roles_of, spark};
use crate::api::Kind;
use crate::api::json::{elements, escaped, pointer_of, text};
use crate::model::Name;

/// In JSON pointers.
pub struct TemplatePath {
    pub items: Items,
    /// From the item.
    pub template: &'static str,
    /// Whether the template has the fields of a pod's metadata and spec side by side, as Spark's do.
    pub is_flat: bool,
}

/// What has one template each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Items {
    Manifest,
    List(&'static str),
    Map(&'static str),
    /// A list of other manifests, which have the templates.
    Components(&'static str),
}

impl TemplatePath {
    pub const fn at(template: &'static str) -> TemplatePath {
        TemplatePath::in_each(Items::Manifest, template)
    }

    pub const fn in_each(items: Items, template: &'static str) -> TemplatePath {
        TemplatePath { items, template, is_flat: false }
    }

    /// From the item to the Job, or the like, that the template is part of.
    pub fn job(&self) -> Option<&'static str> {
        self.template.strip_suffix("/spec/template")
    }

    /// From the template to its metadata and to its spec.
    pub fn parts(&self) -> [&'static str; 2] {
        if self.is_flat { [""; 2] } else { ["/metadata", "/spec"] }
    }
}

/// One pod template of a manifest.
pub struct FoundTemplate<'a> {
    /// From the manifest to the template's metadata and spec.
    pub metadata_pointer: String,
    pub spec_pointer: String,
    pub template: &'a Value,
    pub metadata: &'a Value,
    pub spec: &'a Value,
    /// The scheduler that its pods would name.
    pub scheduler: &'a str,
    /// Whether its controller would override any other that the template named.
    pub is_scheduler_fixed: bool,
    pub item: &'a Value,
    pub job: Option<&'a Value>,
}

impl<'a> FoundTemplate<'a> {
    /// `pointer` leads to the template.
    pub fn new(pointer: &str, template: &'a Value, [metadata, spec]: [&str; 2]) -> Self {
        let part = |pointer| template.pointer(pointer).unwrap_or(&Value::Null);
        FoundTemplate {
            metadata_pointer: format!("{pointer}{metadata}"),
            spec_pointer: format!("{pointer}{spec}"),
            template,
            metadata: part(metadata),
            spec: part(spec),
            scheduler: text(&part(spec)["schedulerName"]),
            is_scheduler_fixed: false,
            item: template,
            job: None,
        }
    }

    /// The same, in a manifest that lies at this place in another.
    pub(super) fn within(self, pointer: &str) -> Self {
        let [metadata_pointer, spec_pointer] =
            [&self.metadata_pointer, &self.spec_pointer].map(|rest| format!("{pointer}{rest}"));
        FoundTemplate { metadata_pointer, spec_pointer, ..self }
    }

    /// How many pods the Jobs that it is part of run at once.
    pub fn pods_at_once(&self) -> u64 {
        let spec = &self.job.unwrap_or(&Value::Null)["spec"];
        let of_job = spec["parallelism"].as_u64().unwrap_or(1).min(spec["completions"].as_u64().unwrap_or(u64::MAX));
        of_job.saturating_mul(self.item["replicas"].as_u64().unwrap_or(1))
    }
}

impl Kind {
    /// A pod is its own template.
    pub fn template_paths(self) -> &'static [TemplatePath] {
        const POD: &[TemplatePath] = &[TemplatePath::at("")];
        self.adapter().map_or(if self == Kind::Pod { POD } else { &[] }, |adapter| adapter.templates)
    }

    pub fn templates_in(self, manifest: &Value) -> Vec<FoundTemplate<'_>> {
        let at = |pointer| manifest.pointer(pointer).unwrap_or(&Value::Null);
        let of_all = self.adapter().and_then(|adapter| adapter.scheduler).map_or("", |pointer| text(at(pointer)));
        let mut found = Vec::new();
        for path in self.template_paths() {
            let items: Vec<(String, &Value)> = match path.items {
                Items::Manifest => vec![(String::new(), manifest)],
                Items::List(list) => {
                    elements(at(list)).iter().zip(0..).map(|(item, index)| (format!("{list}/{index}"), item)).collect()
                }
                Items::Map(map) => {
                    let entries = at(map).as_object().into_iter().flatten();
                    entries.map(|(key, item)| (format!("{map}/{}", escaped(key)), item)).collect()
                }
                Items::Components(list) => return app_wrapper::templates_in(list, elements(at(list))),
            };
            for (pointer, item) in items {
                // An item of a list is a pod set even if it lacks its template.
                let missing = (path.items != Items::Manifest).then_some(&Value::Null);
                let Some(template) = item.pointer(path.template).or(missing) else { continue };
                let own = FoundTemplate::new(&(pointer + path.template), template, path.parts());
                let is_scheduler_fixed = self == Kind::SparkApplication && !of_all.is_empty();
                let scheduler = match own.scheduler {
                    _ if self == Kind::SparkApplication => spark::scheduler_of(&manifest["spec"], template),
                    "" => of_all,
                    named => named,
                };
                let job = path.job().and_then(|job| item.pointer(job));
                found.push(FoundTemplate { scheduler, is_scheduler_fixed, item, job, ..own });
            }
        }
        found
    }
}

/// For each pod set of a manifest: its name, its template as its controller will complete it, and where that is written.
pub fn pod_sets_in(kind: Kind, manifest: &Value) -> Vec<(Name, Value, Option<FoundTemplate<'_>>)> {
    let mut found = kind.templates_in(manifest);
    if !kind.is_integration() {
        let name = |found: &FoundTemplate<'_>| {
            if kind == Kind::Job { Name::default() } else { text(&found.item["name"]).into() }
        };
        return found.into_iter().map(|found| (name(&found), found.template.clone(), Some(found))).collect();
    }
    let roles = roles_of(kind, manifest).unwrap_or_default();
    let locate = |role: super::Role| {
        let pointer = pointer_of(&role.field) + "/";
        let is_its = |found: &FoundTemplate<'_>| format!("{}/", found.spec_pointer).starts_with(&pointer);
        (role.pods.name, role.template, found.iter().position(is_its).map(|index| found.remove(index)))
    };
    roles.into_iter().map(locate).collect()
}
