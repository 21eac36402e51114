//! A Kueue that would compete with Tutti, and what it has in hand.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::finding::{Finding, Severity, Subject};
use super::manifest::{has_condition, image_name, key_of, running_containers};
use super::rehearsal::ManagedScope;
use crate::api::json::{elements, text};
use crate::api::{Kind, LabelSelector, ObjectKey, from_value};
use crate::config::Config;
use crate::files::documents;
use crate::model::{Name, Selector};

pub const WORKLOADS: [&str; 2] = ["/apis/kueue.x-k8s.io/v1beta2/workloads", "/apis/kueue.x-k8s.io/v1beta1/workloads"];
const FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";
const JOB_WEBHOOK: &str = "mjob.kb.io";

/// Kueue's controller, which runs.
pub struct Manager<'a> {
    pub deployment: &'a Value,
    /// Its `Configuration`, if that could be read.
    pub settings: Option<Value>,
}

pub fn is_manager(deployment: &Value) -> bool {
    let is_labelled = deployment["metadata"]["labels"]["app.kubernetes.io/name"] == "kueue";
    running_containers(deployment)
        .iter()
        .any(|container| image_name(container) == "kueue" || is_labelled && container["name"] == "manager")
}

pub fn is_unfinished(workload: &Value) -> bool {
    !has_condition(workload, &["Finished"])
}

/// One of the ConfigMaps that it mounts has its configuration.
pub fn config_map_paths(deployment: &Value) -> impl Iterator<Item = String> {
    let volumes = elements(&deployment["spec"]["template"]["spec"]["volumes"]).iter();
    let namespace = key_of(deployment).namespace;
    let names = volumes.filter_map(|volume| volume["configMap"]["name"].as_str());
    names.map(move |name| format!("/api/v1/namespaces/{namespace}/configmaps/{name}"))
}

pub fn settings_in(config_map: Value) -> Option<Value> {
    let files = config_map["data"].as_object()?.values();
    let mut all = files.filter_map(|file| documents(text(file)).ok()).flatten();
    all.find(|object| text(&object["apiVersion"]).starts_with("config.kueue.x-k8s.io/"))
}

/// One that can't be understood is taken to match everything.
fn selector(value: &Value) -> Selector {
    from_value::<LabelSelector>(value).unwrap_or_default().0
}

impl Manager<'_> {
    fn selector(&self) -> Selector {
        let values = ["kube-system".into(), key_of(self.deployment).namespace];
        let by_default = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": values}]});
        selector(
            self.settings
                .as_ref()
                .and_then(|settings| settings.get("managedJobsNamespaceSelector"))
                .unwrap_or(&by_default),
        )
    }
}

pub fn findings(
    config: &Config,
    territory: &ManagedScope,
    managers: &[Manager<'_>],
    hooks: &[Value],
    workloads: &[Value],
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for manager in managers {
        findings.extend(config.write_queue_status.then(|| Finding::queue_status("Kueue", manager.deployment)));
        findings.extend(contested_by_manager(territory, manager));
        findings.extend(too_old(manager));
        findings.extend(shared_queues(territory, &manager.selector()));
        let lost = manager.settings.iter().flat_map(|settings| lost_settings(config, settings));
        findings.extend(lost.map(|finding| finding.about([Subject::of("Deployment", manager.deployment)])));
    }
    findings.extend(hooks.iter().filter_map(|hook| contested_by_webhook(territory, hook, !managers.is_empty())));
    let workloads = workloads.iter().filter(|workload| territory.manages(&key_of(workload).namespace));
    findings.extend(workloads.clone().flat_map(in_hand));
    findings.extend(workloads.filter(|_| managers.is_empty()).filter_map(left_behind));
    findings
}

/// It is about the namespaces that are Tutti's and match the selector too.
fn contested(territory: &ManagedScope, selector: &Selector, problem: String, remedy: &str) -> Option<Finding> {
    let both = territory.managed().filter(|(_, labels)| selector.matches(labels));
    let both = both.map(|(name, _)| Subject::new(Kind::Namespace.name(), &ObjectKey::global(name)));
    Some(Finding::new(Severity::Error, "KueueCompetes", problem, remedy).about(both))
        .filter(|finding| !finding.objects.is_empty())
}

fn contested_by_manager(territory: &ManagedScope, manager: &Manager<'_>) -> Option<Finding> {
    let doubt =
        if manager.settings.is_some() { "" } else { " Its configuration can't be read, so this goes by its defaults." };
    let problem = format!(
        "Kueue (Deployment {}) manages these namespaces too, so both would suspend and resume their Jobs.{doubt}",
        key_of(manager.deployment)
    );
    let remedy = "Leave them out of Kueue's managedJobsNamespaceSelector, or out of Tutti's managedNamespaces.";
    contested(territory, &manager.selector(), problem, remedy)
}

/// Before 0.15, Kueue takes a Job with a queue label in any namespace, unless a feature gate says otherwise.
fn too_old(manager: &Manager<'_>) -> Option<Finding> {
    const GATE: &str = "ManagedJobsNamespaceSelectorAlwaysRespected";
    let minor =
        |container: &Value| text(&container["image"]).split_once(":v0.")?.1.split('.').next()?.parse::<u32>().ok();
    let container = running_containers(manager.deployment)
        .iter()
        .find(|container| minor(container).is_some_and(|minor| minor < 15))?;
    let has_gate = container["args"].to_string().contains(&format!("{GATE}=true"))
        || manager.settings.as_ref().is_some_and(|settings| settings["featureGates"][GATE] == true);
    let problem = "This Kueue manages queue-labelled Jobs also outside its managedJobsNamespaceSelector.";
    let remedy = format!("Upgrade it to 0.15 or later, or turn on its feature gate {GATE}.");
    (!has_gate).then(|| {
        Finding::new(Severity::Warning, "KueueCompetes", problem, remedy)
            .about([Subject::of("Deployment", manager.deployment)])
    })
}

fn contested_by_webhook(territory: &ManagedScope, configuration: &Value, is_served: bool) -> Option<Finding> {
    let hook = elements(&configuration["webhooks"]).iter().find(|webhook| webhook["name"] == JOB_WEBHOOK)?;
    let (effect, remedy) = if is_served {
        (
            "suspends queued Jobs",
            "Leave them out of the namespaceSelector of its webhooks, or out of managedNamespaces.",
        )
    } else {
        ("may refuse every Job, since no Kueue seems to run,", "Delete Kueue's webhook configurations if it is gone.")
    };
    let problem = format!("Kueue's webhook ({}) {effect} in these namespaces.", key_of(configuration));
    contested(territory, &selector(&hook["namespaceSelector"]), problem, remedy)
}

fn shared_queues(territory: &ManagedScope, kueues: &Selector) -> Option<Finding> {
    let used_from = |is_theirs: &dyn Fn(&Name) -> bool| -> BTreeSet<&Name> {
        territory.local_queues.iter().filter(|(key, _)| is_theirs(&key.namespace)).map(|(_, queue)| queue).collect()
    };
    let is_kueues = |name: &Name| {
        !territory.manages(name) && territory.namespaces.get(name).is_some_and(|labels| kueues.matches(labels))
    };
    let ours = used_from(&|name| territory.manages(name));
    let theirs = used_from(&is_kueues);
    let shared =
        ours.intersection(&theirs).map(|name| Subject::new(Kind::ClusterQueue.name(), &ObjectKey::global(name)));
    let problem = "Both Kueue's and Tutti's namespaces use these queues. Kueue doesn't count what Tutti starts, so \
                   together they can pass the quota.";
    let finding = Finding::new(Severity::Warning, "SharedQuota", problem, "Move all namespaces of a queue together.");
    Some(finding.about(shared)).filter(|finding| !finding.objects.is_empty())
}

/// Tutti doesn't read Kueue's configuration.
fn lost_settings(config: &Config, settings: &Value) -> impl Iterator<Item = Finding> {
    let resources = &settings["resources"];
    let fair = &settings["fairSharing"];
    // The older version has a switch, and in the newer one the section itself is the switch.
    let is_fair =
        fair["enable"].as_bool().unwrap_or(fair.is_object() && !text(&settings["apiVersion"]).ends_with("/v1beta1"));
    let is_counted =
        |prefix: &Value| !config.queueing.exclude_resource_prefixes.iter().any(|excluded| excluded == text(prefix));
    let is_unmapped = |mapping: &Value| {
        !from_value(mapping).is_ok_and(|mapping| config.resources.device_class_mappings.contains(&mapping))
    };
    let no_counterpart = "Give the ClusterQueues quota for the resources that pods ask for.";
    let all = [
        (is_fair && !config.fair_sharing.enable, "fairSharing", "Set fairSharing.enable: true in Tutti's."),
        (
            elements(&resources["excludeResourcePrefixes"]).iter().any(is_counted),
            "resources.excludeResourcePrefixes",
            "Copy the list to queueing.excludeResourcePrefixes in Tutti's.",
        ),
        (!elements(&resources["transformations"]).is_empty(), "resources.transformations", no_counterpart),
        (
            elements(&resources["deviceClassMappings"]).iter().any(is_unmapped),
            "resources.deviceClassMappings",
            "Copy the list to resources.deviceClassMappings in Tutti's.",
        ),
        (resources["quotaCheckStrategy"] == "IgnoreUndeclared", "resources.quotaCheckStrategy", no_counterpart),
        (
            settings["manageJobsWithoutQueueName"] == true,
            "manageJobsWithoutQueueName",
            "Jobs without the queue label would use no quota. To refuse those that ask for GPUs, set the chart's \
             admissionPolicies.requireTutti.enabled, and queueing.unqueued: Reject.",
        ),
    ];
    all.into_iter().filter(|(is_lost, ..)| *is_lost).map(|(_, field, remedy)| {
        let problem = format!("Kueue's configuration has {field}, and Tutti's has nothing like it.");
        Finding::new(Severity::Warning, "Different", problem, remedy)
    })
}

fn in_hand(workload: &Value) -> impl Iterator<Item = Finding> {
    let owner = &workload["metadata"]["ownerReferences"][0];
    let subject = match text(&owner["kind"]) {
        "" => Subject::of("Workload", workload),
        kind => Subject::new(kind, &key_of(workload).sibling(&text(&owner["name"]).into())),
    };
    let waiting = (!has_condition(workload, &["Admitted"])).then(|| {
        let problem = "These wait for Kueue. Their schedulerName can't be changed, so Tutti would never start them.";
        let remedy = "Let Kueue start them before it leaves their namespace, or submit them again afterwards.";
        Finding::new(Severity::Warning, "WaitsForKueue", problem, remedy)
    });
    waiting.into_iter().map(move |finding| finding.about([subject.clone()]))
}

fn left_behind(workload: &Value) -> Option<Finding> {
    let problem =
        "No Kueue seems to run, and these have its finalizer, so deleting them or their namespace would hang.";
    let remedy = "Tutti doesn't need them. Once Kueue is gone for good, remove their finalizers, and delete them.";
    let finding = Finding::new(Severity::Note, "LeftByKueue", problem, remedy);
    let has_finalizer = elements(&workload["metadata"]["finalizers"]).iter().any(|name| name == FINALIZER);
    has_finalizer.then(|| finding.about([Subject::of("Workload", workload)]))
}
