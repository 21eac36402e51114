//! The match conditions, in CEL, by which the API server sends only the objects that ask for Tutti.
//!
//! They are evaluated for everybody's objects, and an error refuses the object. So every field is read as optional.

use serde_json::json;

use super::claims::{DEADLINE, MetadataKey, POD_SIGNS, QUEUE, QUEUED_ABOVE, USER, replaceable};
use super::mutation::{JOB_METADATA, PASSED_TO_JOBS};
use super::train_jobs::{CLAIM_POLICIES, MANAGER};
use crate::api::{GangGrouping, Items, Kind};
use crate::model::{IndexSet, Name};

/// Expressions for the parts of one pod template.
struct Template {
    metadata: String,
    spec: String,
    /// The Job that it is part of.
    job: Option<String>,
}

impl Template {
    fn goes_to(&self, schedulers: &str) -> String {
        let field = |name: &str| format!("{}.?{name}.orValue('')", self.spec);
        format!("{}.hasValue() && {} in {schedulers} && {} == ''", self.spec, field("schedulerName"), field("nodeName"))
    }
}

/// An update is sent only if it would take away what was given at creation, or begins a rollout anyway.
pub fn condition(kind: Kind, names: &[Name]) -> String {
    let replaceable = json!(replaceable(names).collect::<Vec<_>>()).to_string();
    let listed = json!(names).to_string();
    let queued = has("object", QUEUE);
    let to_be_named = any_template(kind, "object", |template| {
        let above = ["object"].into_iter().chain(template.job.as_deref()).map(|object| has(object, QUEUE));
        let signs: IndexSet<String> = above.chain(POD_SIGNS.map(|sign| has_in(&template.metadata, sign))).collect();
        let asks = format!("{} && ({})", template.goes_to(&replaceable), Vec::from_iter(signs).join(" || "));
        let for_its_parent = format!(" || {} && !({})", has("object", QUEUED_ABOVE), template.goes_to(&listed));
        if kind == Kind::JobSet { asks + &for_its_parent } else { asks }
    });
    let Some(adapter) = kind.adapter() else { return to_be_named };
    let is_tuttis = |object| any_template(kind, object, |template| template.goes_to(&listed));
    let to_be_kept = format!("{to_be_named} && {}", is_tuttis("oldObject"));
    let (at_creation, at_update) = match adapter.grouping {
        GangGrouping::RunsAs(_) => of_train_job(&replaceable, &listed),
        GangGrouping::Jobs => {
            let of_jobs = select("object", JOB_METADATA);
            let differs = PASSED_TO_JOBS.map(|sign| {
                format!("{} && {} != {}", has("object", sign), value("object.?metadata", sign), value(&of_jobs, sign))
            });
            return format!("{queued} && ({})", differs.join(" || "));
        }
        GangGrouping::PodGroup => (to_be_named, to_be_kept),
        GangGrouping::Replicas => {
            let with_label = |object, not| {
                any_template(kind, object, |template| {
                    format!("{} && {not}({})", template.goes_to(&listed), has_in(&template.metadata, QUEUE))
                })
            };
            let unlabelled = format!("{queued} && {}", with_label("object", "!"));
            let parts = adapter.templates.iter().map(|path| differs(path.template));
            let rolls_out = Vec::from_iter(parts).join(" || ");
            let to_be_labelled = format!("{unlabelled} && {}", with_label("oldObject", ""));
            (
                format!("{to_be_named} || {unlabelled}"),
                format!("{to_be_kept} || {to_be_named} && ({rolls_out}) || {to_be_labelled}"),
            )
        }
        GangGrouping::Gang => {
            let is_active = format!("!{}.orValue(false)", select("object", adapter.suspend.unwrap_or_default()));
            let mut to_be_suspended = queued.clone();
            let mut to_be_kept = to_be_kept;
            match (kind, adapter.templates.first().map(|path| path.items)) {
                (Kind::Job, _) => {
                    to_be_suspended +=
                        &format!(" || {} && object.?spec.?{DEADLINE}.hasValue()", has("object.?spec.?template", QUEUE))
                }
                (Kind::JobSet, _) => {
                    to_be_kept += &format!(" || {} && {}", loses_claim_policies(), is_tuttis("oldObject"))
                }
                (_, Some(Items::Components(list))) => to_be_kept += &format!(" && {}", differs(list)),
                _ => {}
            }
            (format!("{to_be_named} || ({to_be_suspended}) && {is_active} && {}", is_tuttis("object")), to_be_kept)
        }
    };
    format!("request.operation == 'CREATE' ? ({at_creation}) : ({at_update})")
}

/// The same, and also whatever must be told its user, or is about to be given another.
///
/// What Kubernetes' own controllers make has its owner's user, so their pods cost no call.
pub fn condition_with_users(kind: Kind, names: &[Name]) -> String {
    let listed = json!(names).to_string();
    let names_tutti = |template: &Template| format!("{}.?schedulerName.orValue('') in {listed}", template.spec);
    let is_tuttis =
        if kind.template_paths().is_empty() { "false".into() } else { any_template(kind, "object", names_tutti) };
    let creator = "request.userInfo.?username.orValue('')";
    let is_controller = format!(
        "{creator}.startsWith('system:serviceaccount:kube-system:') || {creator} == 'system:kube-controller-manager'"
    );
    let at_creation =
        format!("{} || !({is_controller}) && ({} || {is_tuttis})", has("object", USER), has("object", QUEUE));
    let differs = |key| format!("{} != {}", value("object.?metadata", key), value("oldObject.?metadata", key));
    let at_update = format!("{} || {} && !({})", differs(USER), differs(QUEUE), has("object", USER));
    let is_updated = if kind == Kind::Pod { "request.operation == 'CREATE' && " } else { "" };
    format!(
        "(request.operation == 'CREATE' ? ({at_creation}) : ({at_update})) || {is_updated}({})",
        condition(kind, names)
    )
}

/// For the labelled objects of the kinds that Tutti doesn't know. Of Kubernetes' own, only three of those make pods.
pub fn condition_of_others() -> String {
    let known: IndexSet<String> =
        Kind::ALL.iter().map(|kind| kind.resource()).map(|(group, plural)| format!("{plural}.{group}")).collect();
    let (group, name) = ("request.resource.group", "(request.resource.resource + '.' + request.resource.group)");
    let is_custom = format!("{group}.contains('.') && !{group}.endsWith('.k8s.io') && {group} != 'kueue.x-k8s.io'");
    let is_owned = "object.?metadata.?ownerReferences.orValue([]).exists(own, own.?controller.orValue(false))";
    format!(
        "({is_custom} || {name} in ['replicasets.apps', 'daemonsets.apps', 'replicationcontrollers.']) && \
         !({name} in {}) && !{is_owned}",
        json!(Vec::from_iter(known))
    )
}

fn of_train_job(replaceable: &str, listed: &str) -> (String, String) {
    let any_patch = |of: &str, test: &str| format!("{of}.?spec.?runtimePatches.orValue([]).exists(own, {test})");
    let names_another = any_template(Kind::JobSet, "own.?trainingRuntimeSpec.?template", |template| {
        format!(
            "{}.hasValue() && !({}) && !({})",
            template.spec,
            template.goes_to(replaceable),
            template.goes_to(listed)
        )
    });
    let is_patched = |of| any_patch(of, &format!("own.?manager.orValue('') == '{MANAGER}'"));
    let queued = has("object", QUEUE);
    (
        format!("{queued} && !{}", any_patch("object", &names_another)),
        format!("{queued} && {} && !{}", is_patched("oldObject"), is_patched("object")),
    )
}

fn loses_claim_policies() -> String {
    let policies = |of: &str| format!("{of}.?spec.?{CLAIM_POLICIES}.orValue([])");
    let is_trainers = "object.?metadata.?ownerReferences.orValue([]).exists(own, own.?kind.orValue('') == 'TrainJob')";
    format!("{is_trainers} && {} != {}", policies("object"), policies("oldObject"))
}

fn any_template(kind: Kind, object: &str, test: impl Fn(&Template) -> String) -> String {
    let tests = kind.template_paths().iter().map(|path| {
        let test = |item: &str| {
            let [metadata, spec] = path.parts().map(|part| select(item, &format!("{}{part}", path.template)));
            test(&Template { metadata, spec, job: path.job().map(|job| select(item, job)) })
        };
        match path.items {
            Items::Manifest => test(object),
            Items::List(list) => format!("{}.orValue([]).exists(item, {})", select(object, list), test("item")),
            Items::Map(map) => {
                let map = select(object, map);
                format!("{map}.orValue({{}}).exists(key, {})", test(&format!("{map}[?key]")))
            }
            // CEL can't look into manifests of any kind.
            Items::Components(_) => has(object, QUEUE),
        }
    });
    format!("({})", tests.collect::<Vec<_>>().join(" || "))
}

fn select(object: &str, pointer: &str) -> String {
    format!("{object}{}", pointer.replace('/', ".?"))
}

fn differs(pointer: &str) -> String {
    format!("{} != {}", select("object", pointer), select("oldObject", pointer))
}

fn value(metadata: &str, MetadataKey { map, key }: MetadataKey) -> String {
    format!("{metadata}.?{map}[?'{key}'].orValue('')")
}

fn has_in(metadata: &str, sign: MetadataKey) -> String {
    format!("{} != ''", value(metadata, sign))
}

fn has(object: &str, sign: MetadataKey) -> String {
    has_in(&format!("{object}.?metadata"), sign)
}
