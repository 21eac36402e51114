//! Generates the schema of HeroPolicy's CRD from the types in `api::hero`.

use std::borrow::Cow;
use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use serde_saphyr::{FlowMap, FlowSeq};

use crate::api::hero::HeroWire;
use crate::api::meta::Timestamp;
use crate::api::quantity::Quantity;
use crate::api::{CRDS, LabelSelector};
use crate::model::{Ceiling, format_duration};

/// All that follows this line in the file of CRDs is generated.
const MARKER: &str = "        # The rest is generated from the types in src/api/hero.\n";
const QUANTITY: &str = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?";
const PERCENTAGE: &str = r"(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%";

pub(in crate::api) struct DurationText(pub Duration);

impl Serialize for DurationText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format_duration(self.0))
    }
}

/// For types with a reader of their own, from which nothing can be derived.
macro_rules! schemas {
    ($($type:ty => $schema:expr,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )*};
}

schemas! {
    DurationText => json_schema!({"type": "string", "pattern": r"^(0|([0-9]+(\.[0-9]+)?(ms|[smhdw]))+)$"}),
    Timestamp => json_schema!({"type": "string", "format": "date-time"}),
    Quantity => integer_or_string(format!("^{QUANTITY}$")),
    Ceiling => integer_or_string(format!("^({PERCENTAGE}|{QUANTITY})$")),
    LabelSelector => json_schema!({"type": "object", "x-kubernetes-map-type": "atomic", "properties": {
        "matchLabels": {"type": "object", "additionalProperties": {"type": "string"}},
        "matchExpressions": {"type": "array", "items": {"type": "object", "required": ["key", "operator"], "properties": {
            "key": {"type": "string", "minLength": 1},
            "operator": {"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
            "values": {"type": "array", "items": {"type": "string"}},
        }}},
    }}),
}

fn integer_or_string(pattern: String) -> Schema {
    let types = json!([{"type": "integer"}, {"type": "string"}]);
    json_schema!({"x-kubernetes-int-or-string": true, "anyOf": types, "minimum": 0, "pattern": pattern})
}

/// The API server drops nulls and unknown fields itself, has no unsigned integers, and would store every default.
fn for_kubernetes(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let empty = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    keywords.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "title" => false,
        "additionalProperties" => *value != false,
        "default" => !empty.contains(value),
        _ => true,
    });
    if let Some(Value::Array(types)) = keywords.get("type") {
        keywords["type"] = types[0].clone();
    }
    if let Some(Value::Array(variants)) = keywords.get_mut("enum") {
        variants.retain(|variant| !variant.is_null());
    }
    match keywords.get("format").and_then(Value::as_str) {
        Some("uint32") => keywords.remove("format"),
        Some("uint64") => keywords.insert("format".into(), "int64".into()),
        _ => return,
    };
    keywords.remove("minimum");
}

fn generate() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(for_kubernetes)).into_generator();
    let mut schema = generator.into_root_schema_for::<HeroWire>().to_value();
    for (field, of_type) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        schema["properties"][field] = json!({"type": of_type});
    }
    schema
}

/// YAML with each short map on one line.
struct Compact<'a>(&'a Value);

impl Serialize for Compact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.0.to_string().len() <= 80) {
            (Value::Object(fields), true) => FlowMap(fields).serialize(serializer),
            (Value::Array(items), true) => FlowSeq(items).serialize(serializer),
            (Value::Object(fields), false) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key, Compact(value))))
            }
            (other, _) => other.serialize(serializer),
        }
    }
}

#[test]
fn the_crd_has_the_schema_that_the_types_generate() {
    let schema = generate();
    let mut crds = CRDS.to_owned();
    if std::env::var_os("TUTTI_UPDATE_CRD").is_some() {
        crds.truncate(crds.find(MARKER).unwrap() + MARKER.len());
        crds.extend(
            serde_saphyr::to_string(&Compact(&schema)).unwrap().lines().map(|line| format!("        {line}\n")),
        );
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart/crds.yaml"), &crds).unwrap();
    }
    let crd = crate::files::documents(&crds).unwrap().pop().unwrap();
    assert!(
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] == schema,
        "deploy/chart/crds.yaml differs from the types in src/api/hero. To generate it again, run:\n\
         TUTTI_UPDATE_CRD=1 cargo test --workspace --lib hero_schema"
    );
}
