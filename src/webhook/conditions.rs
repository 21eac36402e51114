//! The match conditions, in CEL, by which the API server sends only the objects that ask for Tutti.
//!
//! They are evaluated for everybody's objects, and an error refuses the object. So every field is read as optional.

use serde_json::json;

use super::mutation::{CLAIM_POLICIES, DEADLINE, MANAGER, POD_SIGNS, QUEUE, QUEUED_ABOVE, Sign, Target, replaceable};
use crate::model::Name;

pub fn condition(target: Target, names: &[Name]) -> String {
    let replaceable = json!(replaceable(names).collect::<Vec<_>>()).to_string();
    let listed = json!(names).to_string();
    let queued = has("object", QUEUE);
    let is_active = "!object.?spec.?suspend.orValue(false)";
    let to_be_suspended = format!("{queued} && {is_active}");
    let to_be_named = |template: &str, asking_above: &[String]| {
        let signs = asking_above.iter().cloned().chain(POD_SIGNS.map(|sign| has(template, sign)));
        format!("{} && ({})", goes_to(template, &replaceable), signs.collect::<Vec<_>>().join(" || "))
    };
    // An update is sent only if it would take away what was given at creation.
    let (at_creation, at_update) = match target {
        Target::Pod => return to_be_named("object", &[]),
        Target::Job => {
            let template = "object.?spec.?template";
            let to_be_named = to_be_named(template, std::slice::from_ref(&queued));
            let queued_with_deadline = format!("{} && object.?spec.?{DEADLINE}.hasValue()", has(template, QUEUE));
            let to_be_suspended = format!("({queued} || {queued_with_deadline}) && {is_active}");
            (
                format!("{to_be_named} || {to_be_suspended} && {}", goes_to(template, &listed)),
                format!("{to_be_named} && {}", goes_to("oldObject.?spec.?template", &listed)),
            )
        }
        Target::JobSet => {
            let template = "job.?template.?spec.?template";
            let any = |of: &str, test: String| format!("{of}.?spec.?replicatedJobs.orValue([]).exists(job, {test})");
            let asking = to_be_named(template, &[queued.clone(), has("job.?template", QUEUE)]);
            let of_a_train_job = format!("{} && !({})", has("object", QUEUED_ABOVE), goes_to(template, &listed));
            let to_be_named = any("object", format!("{asking} || {of_a_train_job}"));
            let policies = |of: &str| format!("{of}.?spec.?{CLAIM_POLICIES}.orValue([])");
            let is_trainers =
                "object.?metadata.?ownerReferences.orValue([]).exists(own, own.?kind.orValue('') == 'TrainJob')";
            let loses_defaults = format!("{is_trainers} && {} != {}", policies("object"), policies("oldObject"));
            (
                format!("{to_be_named} || {to_be_suspended} && {}", any("object", goes_to(template, &listed))),
                format!("({to_be_named} || {loses_defaults}) && {}", any("oldObject", goes_to(template, &listed))),
            )
        }
        Target::TrainJob => {
            let is_patched = |of: &str| {
                format!("{of}.?spec.?runtimePatches.orValue([]).exists(own, own.?manager.orValue('') == '{MANAGER}')")
            };
            (queued.clone(), format!("{queued} && {} && !{}", is_patched("oldObject"), is_patched("object")))
        }
    };
    format!("request.operation == 'CREATE' ? ({at_creation}) : ({at_update})")
}

fn has(object: &str, Sign { map, key }: Sign) -> String {
    format!("{object}.?metadata.?{map}[?'{key}'].orValue('') != ''")
}

fn goes_to(template: &str, schedulers: &str) -> String {
    let field = |name: &str| format!("{template}.?spec.?{name}.orValue('')");
    format!("{} in {schedulers} && {} == ''", field("schedulerName"), field("nodeName"))
}
