//! Records who creates an object, and lets nobody change that.

use serde_json::Value;

use super::claims::{QUEUE, USER};
use super::json_patch::add_to;
use crate::api::json::{escaped, text};

/// The first step of the patch. It is also made in the request, since later steps depend on which maps there are.
pub fn record_user(request: &mut Value) -> Option<Value> {
    let (object, old, caller) = (&request["object"], &request["oldObject"], text(&request["userInfo"]["username"]));
    // Tutti itself passes queue labels down to pods.
    let is_queued_now = !USER.is_on(old) && !QUEUE.is_on(old) && QUEUE.is_on(object) && !caller.starts_with("system:");
    let user = if request["operation"] == "CREATE" || is_queued_now { caller } else { USER.value_on(old) };
    if USER.value_on(object) == user || !text(&request["subResource"]).is_empty() {
        return None;
    }
    let step = add_to(object, &format!("/metadata/annotations/{}", escaped(USER.key)), user.into());
    let annotations = request.pointer_mut("/object/metadata")?.as_object_mut()?.entry(USER.map).or_insert(Value::Null);
    if !annotations.is_object() {
        *annotations = Value::Object(Default::default());
    }
    Some(step)
}
