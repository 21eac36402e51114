//! The match conditions, in CEL, by which the API server sends only the objects that ask for Tutti.
//!
//! They are evaluated for everybody's objects, and an error refuses the object. So every field is read as optional.

use serde_json::json;

use super::mutation::{CLAIM_POLICIES, DEADLINE, MANAGER, POD_SIGNS, QUEUE, QUEUED_ABOVE, Sign, replaceable};
use crate::api::Kind;
use crate::model::{IndexSet, Name};

pub fn condition(kind: Kind, names: &[Name]) -> String {
    let replaceable = json!(replaceable(names).collect::<Vec<_>>()).to_string();
    let listed = json!(names).to_string();
    let queued = has("object", QUEUE);
    let to_be_named = any_template(kind, "object", |template, job| {
        let above = ["object"].into_iter().chain(job).map(|object| has(object, QUEUE));
        let signs: IndexSet<String> = above.chain(POD_SIGNS.map(|sign| has(template, sign))).collect();
        let asks = format!("{} && ({})", goes_to(template, &replaceable), Vec::from_iter(signs).join(" || "));
        let for_its_parent = format!(" || {} && !({})", has("object", QUEUED_ABOVE), goes_to(template, &listed));
        if kind.is_set() { asks + &for_its_parent } else { asks }
    });
    let Some(adapter) = kind.adapter() else { return to_be_named };
    let is_tuttis = |object| any_template(kind, object, |template, _| goes_to(template, &listed));
    let mut to_be_suspended = queued.clone();
    let mut to_be_kept = to_be_named.clone();
    if kind == Kind::Job {
        to_be_suspended +=
            &format!(" || {} && object.?spec.?{DEADLINE}.hasValue()", has("object.?spec.?template", QUEUE));
    } else if kind == Kind::JobSet {
        let policies = |of: &str| format!("{of}.?spec.?{CLAIM_POLICIES}.orValue([])");
        let is_trainers =
            "object.?metadata.?ownerReferences.orValue([]).exists(own, own.?kind.orValue('') == 'TrainJob')";
        to_be_kept += &format!(" || {is_trainers} && {} != {}", policies("object"), policies("oldObject"));
    }
    // An update is sent only if it would take away what was given at creation.
    let (at_creation, at_update) = if kind == Kind::TrainJob {
        let is_patched = |of: &str| {
            format!("{of}.?spec.?runtimePatches.orValue([]).exists(own, own.?manager.orValue('') == '{MANAGER}')")
        };
        (queued.clone(), format!("{queued} && {} && !{}", is_patched("oldObject"), is_patched("object")))
    } else {
        let is_active = format!("!{}.orValue(false)", select("object", adapter.suspend));
        (
            format!("{to_be_named} || ({to_be_suspended}) && {is_active} && {}", is_tuttis("object")),
            format!("({to_be_kept}) && {}", is_tuttis("oldObject")),
        )
    };
    format!("request.operation == 'CREATE' ? ({at_creation}) : ({at_update})")
}

/// `test` is given a pod template of the object, and the Job that it is part of.
fn any_template(kind: Kind, object: &str, test: impl Fn(&str, Option<&str>) -> String) -> String {
    let tests = kind.template_paths().iter().map(|path| {
        let item = if path.list.is_some() { "item" } else { object };
        let test = test(&select(item, path.template), path.job().map(|job| select(item, job)).as_deref());
        path.list.map_or(test.clone(), |list| format!("{}.orValue([]).exists(item, {test})", select(object, list)))
    });
    format!("({})", tests.collect::<Vec<_>>().join(" || "))
}

fn select(object: &str, pointer: &str) -> String {
    format!("{object}{}", pointer.replace('/', ".?"))
}

fn has(object: &str, Sign { map, key }: Sign) -> String {
    format!("{object}.?metadata.?{map}[?'{key}'].orValue('') != ''")
}

fn goes_to(template: &str, schedulers: &str) -> String {
    let field = |name: &str| format!("{template}.?spec.?{name}.orValue('')");
    format!("{} in {schedulers} && {} == ''", field("schedulerName"), field("nodeName"))
}
