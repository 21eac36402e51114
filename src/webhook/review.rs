//! From the body of an AdmissionReview to its answer.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, json};

use super::encoding::base64;
use super::mutation::patch;
use super::train_jobs::CLAIM_POLICIES;
use super::users::record_user;
use crate::api::json::text;
use crate::model::Name;

const VERSION: &str = "admission.k8s.io/v1";
/// The bulk of a large object, which has no bearing on its patch.
const SKIPPED: [&str; 6] = ["containers", "initContainers", "volumes", "affinity", "managedFields", "status"];
/// A value can take a hundred times its bytes in memory, so a limit on the body is not enough.
pub const MAX_VALUES: usize = 100_000;

/// The webhook refuses no object, only a body that is no review.
pub fn answer(body: &[u8], scheduler_names: &[Name], records_users: bool) -> Result<Value, String> {
    let mut json = serde_json::Deserializer::from_slice(body);
    let review = Outline { values: &Cell::new(0), is_whole: false }
        .deserialize(&mut json)
        .and_then(|value| json.end().map(|()| value));
    let mut review = review.map_err(|error| format!("the body can't be read as JSON: {error}"))?;
    let user = review
        .get_mut("request")
        .filter(|request| records_users || request["operation"] == "CREATE")
        .and_then(record_user);
    let request = &review["request"];
    if review["apiVersion"] != VERSION || review["kind"] != "AdmissionReview" || text(&request["uid"]).is_empty() {
        return Err(format!("expected an AdmissionReview of {VERSION} with request.uid"));
    }
    let mut response = json!({"uid": request["uid"], "allowed": true});
    let patch: Vec<Value> = user.into_iter().chain(patch(request, scheduler_names)).collect();
    if !patch.is_empty() {
        response["patchType"] = json!("JSONPatch");
        response["patch"] = base64(Value::Array(patch).to_string());
    }
    Ok(json!({"apiVersion": VERSION, "kind": "AdmissionReview", "response": response}))
}

/// Reads a value without its [`SKIPPED`] fields, and counts what it keeps.
#[derive(Clone, Copy)]
struct Outline<'a> {
    values: &'a Cell<usize>,
    /// It is inside a field that a patch may copy.
    is_whole: bool,
}

impl<'de> DeserializeSeed<'de> for Outline<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.values.replace(self.values.get() + 1) >= MAX_VALUES {
            return Err(D::Error::custom(format!("it has more than {MAX_VALUES} values")));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Outline<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            if !self.is_whole && SKIPPED.contains(&key.as_str()) {
                fields.next_value::<IgnoredAny>()?;
                // That it has containers is what tells a pod template in a kind that isn't known.
                kept.extend((key == "containers").then_some((key, Value::Null)));
            } else {
                let is_whole = self.is_whole || key == CLAIM_POLICIES || key == "headGroupSpec";
                kept.insert(key, fields.next_value_seed(Outline { is_whole, ..self })?);
            }
        }
        Ok(kept.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| elements.next_element_seed(self).transpose()).collect()
    }

    fn visit_str<E>(self, string: &str) -> Result<Value, E> {
        Ok(string.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}
