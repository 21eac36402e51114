//! The MutatingWebhookConfiguration: what it should say, and when a replica writes it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::Settings;
use super::certificate::{Der, read_bundle, write_bundle};
use super::claims::QUEUE;
use super::conditions::{condition, condition_of_others, condition_with_users};
use super::mutation::targets;
use crate::api::Kind;
use crate::api::json::{elements, text};
use crate::model::{Operator, Requirement, Time, fnv_1a};

/// The [`digest`] of what a replica wrote. It tells another replica's settings from damage.
const DIGEST: &str = "scheduling.tutti.dev/digest";
/// For this long, a replica leaves the settings of one that started later: an upgrade is about to replace it.
pub const GIVE_WAY_FOR: Duration = Duration::from_secs(120);

pub struct Registration {
    /// Without their `caBundle`.
    wanted: Value,
    was_written: bool,
    giving_way_since: Option<Time>,
}

impl Registration {
    pub fn new(settings: &Settings) -> Self {
        let known = targets().filter(|kind| settings.kinds.contains(kind));
        let wanted = known.map(|kind| webhook_of(kind, settings)).chain([webhook_of_others(settings)]).collect();
        Registration { wanted, was_written: false, giving_way_since: None }
    }

    /// What to write in place of `stored`, if anything.
    pub fn correct(&mut self, now: Time, stored: &Value, bundle: &[Der]) -> Option<Value> {
        let bundle = write_bundle(bundle);
        let wanted_digest = digest(&self.wanted);
        let signed = text(&stored["metadata"]["annotations"][DIGEST]);
        let found = elements(&stored["webhooks"]);
        let is_a_peers = self.was_written && !found.is_empty() && !signed.is_empty() && signed != wanted_digest;
        self.giving_way_since = is_a_peers.then(|| self.giving_way_since.unwrap_or(now));
        let gives_way = self.giving_way_since.is_some_and(|since| now < since + GIVE_WAY_FOR);
        let stays = gives_way || signed == wanted_digest && digest(&self.without_added_terms(found)) == wanted_digest;
        if stays && found.iter().all(|webhook| webhook["clientConfig"]["caBundle"] == bundle) {
            return None;
        }
        let mut webhooks = if stays { &stored["webhooks"] } else { &self.wanted }.clone();
        for webhook in webhooks.as_array_mut().into_iter().flatten() {
            if let Some(Value::Object(client_config)) = webhook.get_mut("clientConfig") {
                client_config.insert("caBundle".into(), bundle.clone());
            }
        }
        let mut corrected = stored.clone();
        corrected["metadata"]["annotations"][DIGEST] = json!(if stays { signed } else { &wanted_digest });
        corrected["webhooks"] = webhooks;
        Some(corrected)
    }

    /// AKS adds terms to every webhook's `namespaceSelector`, and puts back any that is removed.
    fn without_added_terms(&self, found: &[Value]) -> Value {
        const TERMS: &str = "/namespaceSelector/matchExpressions";
        let mut webhooks = found.to_vec();
        for (webhook, written) in webhooks.iter_mut().zip(elements(&self.wanted)) {
            if let Some((terms, written)) = webhook.pointer_mut(TERMS).zip(written.pointer(TERMS))
                && elements(written).iter().all(|term| elements(terms).contains(term))
            {
                terms.clone_from(written);
            }
        }
        webhooks.into()
    }

    /// The cluster has what [`correct`](Self::correct) last asked for.
    pub fn confirm(&mut self) {
        self.was_written = true;
    }
}

pub fn trusted_by(configuration: &Value) -> Vec<Der> {
    read_bundle(&configuration["webhooks"][0]["clientConfig"]["caBundle"])
}

fn webhook_of(kind: Kind, settings: &Settings) -> Value {
    let ((group, resource), version) = (kind.resource(), kind.api_version().rsplit('/').next().unwrap_or_default());
    let operations: &[&str] =
        if kind == Kind::Pod && !settings.records_users { &["CREATE"] } else { &["CREATE", "UPDATE"] };
    let has_namesake = targets().any(|other| other < kind && other.resource().1 == resource);
    let name = if has_namesake { format!("{resource}.{version}") } else { resource.into() };
    let condition = if settings.records_users { condition_with_users } else { condition };
    webhook(&name, operations, [group, version, resource], &condition(kind, &settings.scheduler_names), settings)
}

fn webhook_of_others(settings: &Settings) -> Value {
    let condition = condition_of_others();
    let mut webhook = webhook("others", &["CREATE"], ["*"; 3], &condition, settings);
    webhook["objectSelector"] = json!({"matchExpressions": [{"key": QUEUE.key, "operator": "Exists"}]});
    webhook
}

/// It states every default, so that it reads back as it was written.
fn webhook(
    name: &str,
    operations: &[&str],
    [group, version, resource]: [&str; 3],
    condition: &str,
    settings: &Settings,
) -> Value {
    let left_out = BTreeSet::from(["kube-system", &settings.namespace]);
    let mut namespaces = vec![json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": left_out})];
    namespaces.extend(settings.managed_namespaces.0.iter().filter_map(expression));
    json!({
        "name": format!("{name}.scheduling.tutti.dev"),
        "clientConfig": settings.endpoint.client_config(&settings.namespace),
        "rules": [{
            "operations": operations,
            "apiGroups": [group],
            "apiVersions": [version],
            "resources": [resource],
            "scope": "Namespaced",
        }],
        "namespaceSelector": {"matchExpressions": namespaces},
        "objectSelector": {},
        "matchConditions": [{"name": "asks-for-tutti", "expression": condition}],
        "matchPolicy": "Equivalent",
        // A Job that slipped by would escape quota for good.
        "failurePolicy": "Fail",
        "reinvocationPolicy": "IfNeeded",
        "sideEffects": "None",
        "timeoutSeconds": 10,
        "admissionReviewVersions": ["v1"],
    })
}

fn expression(Requirement { key, operator }: &Requirement) -> Option<Value> {
    match operator {
        Operator::In(values) => Some(json!({"key": key, "operator": "In", "values": values})),
        Operator::NotIn(values) => Some(json!({"key": key, "operator": "NotIn", "values": values})),
        Operator::Exists => Some(json!({"key": key, "operator": "Exists"})),
        Operator::DoesNotExist => Some(json!({"key": key, "operator": "DoesNotExist"})),
        // Only node affinity has these.
        Operator::GreaterThan(_) | Operator::LessThan(_) => None,
    }
}

/// The FNV-1a hash of the fields that Tutti sets, but for the `caBundle`. A later Kubernetes may fill in others.
fn digest(webhooks: &Value) -> String {
    const FIELDS: [&str; 13] = [
        "/name",
        "/clientConfig/url",
        "/clientConfig/service",
        "/rules",
        "/namespaceSelector",
        "/objectSelector",
        "/matchConditions",
        "/matchPolicy",
        "/failurePolicy",
        "/reinvocationPolicy",
        "/sideEffects",
        "/timeoutSeconds",
        "/admissionReviewVersions",
    ];
    let mut fields: Value =
        elements(webhooks).iter().map(|webhook| json!(FIELDS.map(|field| webhook.pointer(field)))).collect();
    fields.sort_all_objects();
    format!("{:016x}", fnv_1a(&fields.to_string()))
}
