//! The service account that Tutti runs as, and the audit of what the API server refuses it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::control_plane::flag;
use crate::{Api, DEPLOY, Sandbox, text};

pub(super) const NAMESPACE: &str = "tutti-system";
pub(super) const NAME: &str = "tutti";

/// What Tutti needs when it runs outside a pod.
const KINDS: [&str; 10] = [
    "Namespace",
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "FlowSchema",
    "Lease",
    "Secret",
    "MutatingWebhookConfiguration",
];
/// Long enough for a demo that is left running.
const TOKEN_SECONDS: u32 = 365 * 24 * 3600;

/// It reads the plain manifests, which a test keeps equal to the chart's output, so that only that test needs Helm.
pub(super) fn install(api: &Api) -> Result<()> {
    let path = format!("{DEPLOY}/tutti.yaml");
    let yaml = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).with_context(|| format!("cannot parse {path}"))?;
    for object in objects.iter().filter(|object| KINDS.contains(&text(&object["kind"]))) {
        api.post(&api.collection_of(object)?, object)?;
    }
    Ok(())
}

pub(super) fn token(api: &Api, namespace: &str, name: &str) -> Result<String> {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
    let reply = api.post(&path, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}))?;
    Ok(text(&reply["status"]["token"]).to_owned())
}

/// Tutti gives up quietly on some writes, such as Events, so a story alone might not notice a missing right.
pub(super) struct Audit {
    policy: PathBuf,
    log: PathBuf,
    bytes_read: usize,
}

impl Audit {
    pub(super) fn new(sandbox: &Sandbox) -> Result<Self> {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "Metadata", "userGroups": [format!("system:serviceaccounts:{NAMESPACE}")]}],
        });
        let policy = sandbox.write("audit-policy.json", policy.to_string())?;
        Ok(Self { policy, log: sandbox.new_path("audit.log"), bytes_read: 0 })
    }

    pub(super) fn flags(&self) -> [OsString; 2] {
        [flag("audit-policy-file", &self.policy), flag("audit-log-path", &self.log)]
    }

    /// An API server that is starting refuses everything for a moment, so each refusal is put to it again.
    pub(super) fn take_missing_rights(&mut self, api: &Api) -> Vec<String> {
        let log = fs::read(&self.log).unwrap_or_default();
        let unread = log.get(self.bytes_read..).unwrap_or_default();
        self.bytes_read = log.len();
        let entries = unread.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let refused: BTreeMap<_, _> = entries
            .filter(|entry| entry["annotations"]["authorization.k8s.io/decision"] == "forbid")
            .filter(|entry| entry["objectRef"].is_object())
            .map(|entry| (describe(&entry), entry))
            .collect();
        refused.into_iter().filter(|(_, entry)| is_refused_now(api, entry)).map(|(right, _)| right).collect()
    }
}

/// Such as `patch pods/status in default`.
fn describe(entry: &Value) -> String {
    let object = &entry["objectRef"];
    let part = |before: &str, field| object[field].as_str().map_or(String::new(), |value| format!("{before}{value}"));
    let parts = [part(" ", "resource"), part("/", "subresource"), part(" in ", "namespace")];
    format!("{}{}", text(&entry["verb"]), parts.concat())
}

fn is_refused_now(api: &Api, entry: &Value) -> bool {
    let mut attributes = entry["objectRef"].clone();
    attributes["group"] = entry["objectRef"]["apiGroup"].clone();
    attributes["verb"] = entry["verb"].clone();
    let user = &entry["user"];
    let review =
        json!({"spec": {"user": user["username"], "groups": user["groups"], "resourceAttributes": attributes}});
    let answer = api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
    answer.is_ok_and(|answer| answer["status"]["allowed"] == false)
}
