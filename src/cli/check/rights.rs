//! The rights that `tutti run` needs, and which of them an account lacks.

use std::collections::BTreeMap;
use std::fmt;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::ask;
use super::finding::{Finding, Severity};
use crate::api::{Kind, ObjectKey};
use crate::client::{Client, RequestError};
use crate::config::Config;
use crate::watch::is_served;

const REVIEWS_AT_ONCE: usize = 16;

/// What it does to the kinds that it watches, beyond that: the verb, and the subresource.
const USES: &[(Kind, &str, &str)] = &[
    (Kind::Pod, "create", "binding"),
    (Kind::Pod, "get", ""),
    (Kind::Pod, "patch", ""),
    (Kind::Pod, "patch", "status"),
    (Kind::Pod, "delete", ""),
    (Kind::Node, "get", ""),
    (Kind::Node, "patch", ""),
    (Kind::Namespace, "get", ""),
    (Kind::Claim, "patch", ""),
    (Kind::Volume, "patch", ""),
    (Kind::ResourceClaim, "create", ""),
    (Kind::ResourceClaim, "patch", ""),
    (Kind::ResourceClaim, "patch", "status"),
    (Kind::ResourceClaim, "patch", "binding"),
    (Kind::ResourceClaim, "delete", ""),
    (Kind::Job, "patch", "status"),
    (Kind::ProvisioningRequest, "get", ""),
    (Kind::ProvisioningRequest, "create", ""),
    (Kind::ProvisioningRequest, "delete", ""),
    (Kind::VolcanoPodGroup, "get", ""),
    (Kind::CoschedulingPodGroup, "get", ""),
    (Kind::NativePodGroup, "get", ""),
    (Kind::VolcanoPodGroup, "patch", ""),
    (Kind::CoschedulingPodGroup, "patch", ""),
    (Kind::CoschedulingPodGroup, "patch", "status"),
    (Kind::NativePodGroup, "patch", ""),
    (Kind::NativePodGroup, "patch", "status"),
    (Kind::HeroPolicy, "patch", "status"),
    (Kind::FairShareUsage, "create", ""),
    (Kind::FairShareUsage, "patch", ""),
];
const QUEUES: [Kind; 4] = [Kind::ClusterQueue, Kind::LocalQueue, Kind::Cohort, Kind::VolcanoQueue];

pub struct Account {
    /// Tutti's name and namespace.
    pub home: ObjectKey,
    /// Without one, it is the caller.
    pub service_account: Option<String>,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.service_account {
            Some(name) => write!(f, "the service account {}/{name}", self.home.namespace),
            None => f.write_str("the kubeconfig's user"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Scheduling,
    Devices,
    Autoscaling,
    Usage,
    Crds,
    Failover,
    Webhook,
}

#[derive(Clone, Debug)]
pub struct Right {
    pub purpose: Purpose,
    pub verb: &'static str,
    pub group: &'static str,
    pub plural: &'static str,
    pub subresource: &'static str,
    /// What is empty stands for all.
    pub key: ObjectKey,
    waiver: OptionalPermission,
}

/// When a right is not needed after all.
#[derive(Clone, Debug)]
enum OptionalPermission {
    Never,
    /// The cluster lacks this kind's CRD.
    NotServed(Kind),
    /// The object at this path need not be created.
    Exists(String),
}

pub fn needed(config: &Config, home: &ObjectKey) -> Vec<Right> {
    let right = |verb, (group, plural), subresource, waiver| Right {
        purpose: Purpose::Scheduling,
        verb,
        group,
        plural,
        subresource,
        key: ObjectKey::default(),
        waiver,
    };
    let reads = config.kinds().into_iter().flat_map(|kind| [(kind, "list", ""), (kind, "watch", "")]);
    let patched = Kind::workloads().filter(|kind| config.reads(*kind) && kind.is_one_gang());
    let statuses = QUEUES.into_iter().filter(|_| config.write_queue_status).map(|kind| (kind, "patch", "status"));
    let of_kinds = reads
        .chain(USES.iter().copied().filter(|(kind, ..)| config.reads(*kind)))
        .chain(patched.flat_map(|kind| [(kind, "get", ""), (kind, "patch", "")]))
        .chain(statuses);
    let mut rights: Vec<Right> = of_kinds
        .map(|(kind, verb, part)| Right {
            purpose: match (kind, verb, part) {
                _ if kind.is_of_devices() => Purpose::Devices,
                _ if kind.is_of_provisioning() => Purpose::Autoscaling,
                (Kind::FairShareUsage, ..) => Purpose::Usage,
                (Kind::Job, _, "status") => Purpose::Autoscaling,
                (_, "get", _) if kind.is_namespaced() => Purpose::Autoscaling,
                _ => Purpose::Scheduling,
            },
            ..right(verb, kind.resource(), part, OptionalPermission::NotServed(kind))
        })
        .collect();
    rights.extend(["create", "patch"].map(|verb| right(verb, ("", "events"), "", OptionalPermission::Never)));
    rights.extend(["list", "watch"].map(|verb| right(verb, ("", "resourcequotas"), "", OptionalPermission::Never)));
    rights.extend(["create", "delete"].map(|verb| Right {
        purpose: Purpose::Autoscaling,
        ..right(verb, ("", "podtemplates"), "", OptionalPermission::NotServed(Kind::ProvisioningRequest))
    }));
    let definitions = ("apiextensions.k8s.io", "customresourcedefinitions");
    let of_definitions = ["list", "watch"].map(|verb| right(verb, definitions, "", OptionalPermission::Never));
    let of_defaults = [Kind::LocalQueue, Kind::VolcanoQueue].map(|kind| Right {
        key: ObjectKey::global(&"default".into()),
        ..right("get", kind.resource(), "", OptionalPermission::NotServed(kind))
    });
    rights.extend(of_definitions.into_iter().chain(of_defaults).map(|right| Right { purpose: Purpose::Crds, ..right }));
    rights.extend(["get", "watch", "create", "update"].map(|verb| Right {
        purpose: Purpose::Failover,
        key: home.clone(),
        ..right(verb, ("coordination.k8s.io", "leases"), "", OptionalPermission::Never)
    }));

    let secret = home.sibling(&format!("{}-webhook", home.name).into());
    let hooks = ObjectKey::global(&home.name);
    let webhook_objects =
        [(("", "secrets"), &secret), (("admissionregistration.k8s.io", "mutatingwebhookconfigurations"), &hooks)];
    let purpose = Purpose::Webhook;
    for (resource @ (group, plural), key) in webhook_objects {
        let root = if group.is_empty() { "/api/v1".into() } else { format!("/apis/{group}/v1") };
        let scope = if key.namespace.is_empty() { String::new() } else { format!("/namespaces/{}", key.namespace) };
        let create =
            right("create", resource, "", OptionalPermission::Exists(format!("{root}{scope}/{plural}/{}", key.name)));
        // A role can't limit a POST to one name.
        rights.push(Right { purpose, key: key.sibling(&"".into()), ..create });
        rights.extend(["get", "update"].map(|verb| Right {
            purpose,
            key: key.clone(),
            ..right(verb, resource, "", OptionalPermission::Never)
        }));
    }
    rights
}

impl Right {
    /// Much as kubectl writes it.
    fn target(&self) -> String {
        let ObjectKey { namespace, name } = &self.key;
        let parts = [(".", self.group), ("/", self.subresource), (" ", name), (" in ", namespace)];
        let parts = parts.into_iter().filter(|(_, part)| !part.is_empty());
        parts.fold(self.plural.to_owned(), |text, (before, part)| text + before + part)
    }

    fn review(&self, account: &Account) -> (&'static str, Value) {
        let Right { verb, group, plural, subresource, key: ObjectKey { namespace, name }, .. } = self;
        let mut spec = json!({"resourceAttributes": {
            "verb": verb, "group": group, "resource": plural, "subresource": subresource,
            "namespace": namespace, "name": name,
        }});
        let Some(name) = &account.service_account else {
            return ("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", json!({"spec": spec}));
        };
        let namespace = &account.home.namespace;
        spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
        spec["groups"] =
            json!(["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")]);
        ("/apis/authorization.k8s.io/v1/subjectaccessreviews", json!({"spec": spec}))
    }

    async fn is_waived(&self, client: &Client) -> bool {
        match &self.waiver {
            OptionalPermission::NotServed(kind) if kind.is_optional() => {
                for path in kind.collection_paths() {
                    if is_served(client, &path).await {
                        return false;
                    }
                }
                true
            }
            OptionalPermission::Exists(path) => {
                let answer = ask(client, Method::GET, path, &Value::Null).await;
                !answer.is_err_and(|error| error.status() == Some(StatusCode::NOT_FOUND))
            }
            _ => false,
        }
    }
}

pub async fn check(client: &Client, config: &Config, account: &Account) -> Vec<Finding> {
    let mut missing = Vec::new();
    for batch in needed(config, &account.home).chunks(REVIEWS_AT_ONCE) {
        let review = |right: &Right| {
            let (client, right, (path, review)) = (client.clone(), right.clone(), right.review(account));
            async move {
                let is_allowed = ask(&client, Method::POST, path, &review).await?["status"]["allowed"] == true;
                Ok::<_, RequestError>((!is_allowed && !right.is_waived(&client).await).then_some(right))
            }
        };
        for answer in batch.iter().map(review).collect::<JoinSet<_>>().join_all().await {
            match answer {
                Ok(right) => missing.extend(right),
                Err(error) => {
                    let what = format!("the rights of {account}");
                    return vec![Finding::unread(Severity::Warning, &what, "some may be missing", &error)];
                }
            }
        }
    }
    findings(account, &missing)
}

fn findings(account: &Account, missing: &[Right]) -> Vec<Finding> {
    let mut by_purpose = BTreeMap::<Purpose, BTreeMap<&str, Vec<String>>>::new();
    for right in missing {
        by_purpose.entry(right.purpose).or_default().entry(right.verb).or_default().push(right.target());
    }
    let finding = |(purpose, by_verb): (Purpose, BTreeMap<&str, Vec<String>>)| {
        let (severity, needer, way_out) = match purpose {
            Purpose::Scheduling => (Severity::Error, "To schedule", ""),
            Purpose::Devices => (Severity::Warning, "To allocate devices through DRA", ""),
            Purpose::Autoscaling => (Severity::Warning, "To ask an autoscaler for nodes", ""),
            Purpose::Usage => (Severity::Warning, "To keep past usage across a restart", ""),
            Purpose::Crds => (Severity::Warning, "To cope with a CRD that is new or broken", ""),
            Purpose::Failover => (Severity::Warning, "For failover", ", or run one replica without --leader-elect"),
            Purpose::Webhook => (Severity::Warning, "For the webhook", ", or run without the webhook"),
        };
        let rights = by_verb.into_iter().map(|(verb, mut targets)| {
            targets.sort();
            format!("{verb} {}", targets.join(", "))
        });
        let problem = format!("{needer}, {account} needs to {}.", rights.collect::<Vec<_>>().join("; "));
        Finding::new(severity, "MissingRights", problem, format!("Grant that, as the Helm chart does{way_out}."))
    };
    by_purpose.into_iter().map(finding).collect()
}
