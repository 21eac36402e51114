//! The names of objects and of their copies.

use serde::Deserialize;
use serde_json::Value;

use super::{Manifest, Manifests};
use crate::api::json::set_field;
use crate::api::{FieldError, Kind, ObjectKey, from_value};
use crate::files::InputError;
use crate::model::{HashMap, Name};
use crate::simulator::input::{DEFAULT_NAMESPACE, Remarks, limits};

/// Settles the object's name and namespace.
pub fn identify(manifests: &mut Manifests, kind: Kind, value: &mut Value) -> Result<ObjectKey, FieldError> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Metadata {
        name: Name,
        generate_name: Name,
        namespace: Name,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        metadata: Metadata,
    }

    let Metadata { mut name, generate_name, mut namespace } = from_value::<Named>(value)?.metadata;
    if name.is_empty() && !generate_name.is_empty() {
        name = format!("{generate_name}{}", manifests.generated_names).into();
        manifests.generated_names += 1;
    }
    if !kind.is_namespaced() {
        namespace = Name::default();
    } else if namespace.is_empty() {
        namespace = DEFAULT_NAMESPACE.into();
    }
    if name.is_empty() {
        return Err(FieldError::at("metadata.name")("is missing".into()));
    }
    for (field, text) in [("name", &name), ("namespace", &namespace)] {
        if text.len() > limits::NAME_BYTES {
            let problem = format!("is longer than the limit of {} bytes", limits::NAME_BYTES);
            return Err(FieldError::at(format!("metadata.{field}"))(problem));
        }
        set_field(value, &["metadata", field], text.as_str());
    }
    Ok(ObjectKey { namespace, name })
}

/// Such a slip parts an object from its queue or its gang.
pub fn check_namespaces(manifests: &Manifests, remarks: &mut Remarks) {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    for manifest in manifests.all().filter(|manifest| !manifest.object.meta.key.namespace.bytes().all(is_allowed)) {
        let problem = "a cluster would refuse it, and here it is a namespace of its own; use only a-z, 0-9 and -";
        remarks.warn("namespace", || manifest.error(format_args!("metadata.namespace: {problem}")));
    }
}

pub fn copy_name(name: &Name, copy: Option<u32>) -> Name {
    copy.map_or_else(|| name.clone(), |number| smol_str::format_smolstr!("{name}-{number}"))
}

/// The names that are taken, also by copies.
#[derive(Default)]
pub(in crate::simulator::input) struct Names<'a>(HashMap<(Kind, ObjectKey), &'a Manifest<'a>>);

impl<'a> Names<'a> {
    pub fn claim(&mut self, kind: Kind, key: &ObjectKey, manifest: &'a Manifest<'a>) -> Result<(), InputError> {
        let Some(first) = self.0.insert((kind, key.clone()), manifest) else { return Ok(()) };
        Err(manifest.error(format!("metadata.name: duplicate of {} {key} in {}", kind.name(), first.source.name())))
    }

    pub fn holder(&self, kind: Kind, key: &ObjectKey) -> Option<&'a Manifest<'a>> {
        self.0.get(&(kind, key.clone())).copied()
    }
}
