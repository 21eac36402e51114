//! An imitation of Cluster Autoscaler, for pods that fill a node's GPUs or a share of them. It has the rules on which
//! Tutti relies, as its source has them:
//!
//! - It acts on pods that are unbound, not being deleted, nominated for no node, and `Unschedulable`.
//! - It first packs them onto the nodes that are there or coming, by `nodeSelector`, taints and room.
//! - A pool's new nodes are like one that it has, with all its taints but those of three prefixes.
//! - A request of the atomic class is `Provisioned` as soon as all its nodes are ordered. Without capacity it stays open.
//! - It removes a node that has been empty for a while, unless an annotation says no.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::manifests::{GPU, Objects, node};

/// Every node of a pool has its name in this label.
pub const POOL: &str = "pool";
pub const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const IGNORED_TAINTS: [&str; 3] = ["status-taint", "startup-taint", "ignore-taint"];

/// Times count in scans.
pub struct Autoscaler {
    pools: Vec<Pool>,
    /// Nodes come one by one, so many scans apart.
    pub start_up: u32,
    pub unneeded_time: u32,
    /// All that it has ever ordered.
    pub ordered: Vec<String>,
    coming: Vec<Value>,
    next_arrival: u32,
    empty_since: BTreeMap<String, u32>,
    scans: u32,
}

struct Pool {
    name: String,
    /// What the provider says of its nodes, for when it has none.
    taints: Value,
    max_size: usize,
}

#[derive(Default)]
pub struct Sight {
    pub nodes: Vec<Value>,
    pub pods: Vec<Value>,
    pub requests: Vec<Value>,
    pub templates: Vec<Value>,
}

pub enum Step {
    AddNode(Objects),
    RemoveNode(String),
    /// The request of that name gets this status.
    Answer(String, Value),
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

fn gpus(amounts: &Value) -> i64 {
    amounts[GPU].as_str().map_or(0, |text| text.parse().unwrap())
}

fn asks(spec: &Value) -> i64 {
    gpus(&spec["containers"][0]["resources"]["requests"])
}

fn has(object: &Value, kind: &str, field: &str, value: &str) -> bool {
    list(&object["status"]["conditions"]).iter().any(|condition| condition["type"] == kind && condition[field] == value)
}

pub fn is_unschedulable(pod: &Value) -> bool {
    let unset = [&pod["spec"]["nodeName"], &pod["metadata"]["deletionTimestamp"], &pod["status"]["nominatedNodeName"]];
    unset.iter().all(|field| field.is_null()) && has(pod, "PodScheduled", "reason", "Unschedulable")
}

fn admits(node: &Value, spec: &Value) -> bool {
    let mut selector = spec["nodeSelector"].as_object().into_iter().flatten();
    let is_tolerated =
        |taint: &Value| list(&spec["tolerations"]).iter().any(|toleration| toleration["key"] == taint["key"]);
    selector.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && list(&node["spec"]["taints"]).iter().all(is_tolerated)
}

/// Nodes, each with its free GPUs. The new ones come last.
type Bins = Vec<(Value, i64)>;

impl Autoscaler {
    pub fn new(start_up: u32, unneeded_time: u32) -> Autoscaler {
        let (pools, ordered, coming, empty_since) = Default::default();
        Autoscaler { pools, start_up, unneeded_time, ordered, coming, next_arrival: 0, empty_since, scans: 0 }
    }

    pub fn with_pool(mut self, name: &str, max_size: usize, taints: Value) -> Autoscaler {
        self.pools.push(Pool { name: name.into(), taints, max_size });
        self
    }

    /// `now` is a date, for conditions.
    pub fn scan(&mut self, now: &str, sight: &Sight) -> Vec<Step> {
        self.scans += 1;
        let is_live = |pod: &&Value| !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let free = |node: &Value| {
            let pods = sight.pods.iter().filter(is_live).filter(|pod| pod["spec"]["nodeName"] == name(node));
            gpus(&node["status"]["allocatable"]) - pods.map(|pod| asks(&pod["spec"])).sum::<i64>()
        };
        let mut bins: Bins = sight.nodes.iter().chain(&self.coming).map(|node| (node.clone(), free(node))).collect();
        let known = bins.len();
        let mut steps = Vec::new();
        for request in sight.requests.iter().filter(|request| !has(request, "Failed", "status", "True")) {
            steps.extend(self.serve(now, request, sight, &mut bins));
        }
        for pod in sight.pods.iter().filter(|pod| is_unschedulable(pod)) {
            self.pack(&mut bins, &pod["spec"], true);
        }
        if self.coming.is_empty() {
            self.next_arrival = self.scans + self.start_up;
        }
        for (node, _) in &bins[known..] {
            self.ordered.push(name(node));
            self.coming.push(node.clone());
        }
        if !self.coming.is_empty() && self.next_arrival <= self.scans {
            self.next_arrival = self.scans + self.start_up;
            steps.push(Step::AddNode(self.coming.remove(0).into()));
        }
        steps.extend(self.unneeded(&bins[..sight.nodes.len()]).map(Step::RemoveNode));
        steps
    }

    fn serve(&self, now: &str, request: &Value, sight: &Sight, bins: &mut Bins) -> Option<Step> {
        let is_provisioned = has(request, "Provisioned", "status", "True");
        let is_consumed = |pod: &Value| {
            pod["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"] == name(request)
        };
        if is_provisioned && (sight.pods.iter().any(is_consumed) || has(request, "BookingExpired", "status", "True")) {
            return None;
        }
        let may_order = !is_provisioned && request["spec"]["provisioningClassName"] == ATOMIC;
        let mut trial = bins.clone();
        let fits = list(&request["spec"]["podSets"]).iter().all(|pods| {
            let template = sight.templates.iter().find(|template| name(template) == pods["podTemplateRef"]["name"]);
            let spec = &template.expect("a request comes after its templates")["template"]["spec"];
            (0..pods["count"].as_u64().unwrap()).all(|_| self.pack(&mut trial, spec, may_order))
        });
        if fits {
            *bins = trial;
        }
        let (status, reason) = if fits { ("True", "CapacityIsProvisioned") } else { ("False", "CapacityIsNotFound") };
        let condition = |kind, status, reason| json!({"type": kind, "status": status, "reason": reason, "message": reason, "lastTransitionTime": now});
        let conditions = [condition("Accepted", "True", "Accepted"), condition("Provisioned", status, reason)];
        let is_news = !is_provisioned && !has(request, "Provisioned", "reason", reason);
        is_news.then(|| Step::Answer(name(request), json!({"conditions": conditions})))
    }

    fn pack(&self, bins: &mut Bins, spec: &Value, may_order: bool) -> bool {
        if let Some((_, free)) = bins.iter_mut().find(|(node, free)| *free >= asks(spec) && admits(node, spec)) {
            *free -= asks(spec);
            return true;
        }
        let mut new = self.pools.iter().filter(|_| may_order).filter_map(|pool| self.new_node(pool, bins));
        let Some(node) = new.find(|node| gpus(&node["status"]["allocatable"]) >= asks(spec) && admits(node, spec))
        else {
            return false;
        };
        let free = gpus(&node["status"]["allocatable"]) - asks(spec);
        bins.push((node, free));
        true
    }

    fn new_node(&self, pool: &Pool, bins: &Bins) -> Option<Value> {
        let present: Vec<&Value> =
            bins.iter().map(|(node, _)| node).filter(|node| node["metadata"]["labels"][POOL] == pool.name).collect();
        let is_kept = |taint: &&Value| {
            let key = taint["key"].as_str().unwrap();
            !IGNORED_TAINTS.iter().any(|prefix| key.starts_with(&format!("{prefix}.cluster-autoscaler.kubernetes.io/")))
        };
        let taints = list(present.first().map_or(&pool.taints, |node| &node["spec"]["taints"])).iter().filter(is_kept);
        let is_free = |new: &String| !self.ordered.contains(new) && present.iter().all(|node| name(node) != *new);
        let name = (0..).map(|number| format!("{}-{number}", pool.name)).find(is_free)?;
        let node = node(&name).label(POOL, &pool.name).spec(json!({"taints": taints.collect::<Vec<_>>()}));
        (present.len() < pool.max_size).then(|| node.first().clone())
    }

    fn unneeded(&mut self, bins: &[(Value, i64)]) -> impl Iterator<Item = String> + use<> {
        let is_unneeded = |(node, free): &&(Value, i64)| {
            self.pools.iter().any(|pool| node["metadata"]["labels"][POOL] == pool.name)
                && *free == gpus(&node["status"]["allocatable"])
                && node["metadata"]["annotations"][SCALE_DOWN_DISABLED] != "true"
        };
        let since =
            |(node, _): &(Value, i64)| (name(node), self.empty_since.get(&name(node)).copied().unwrap_or(self.scans));
        self.empty_since = bins.iter().filter(is_unneeded).map(since).collect();
        let due = self.empty_since.iter().filter(|(_, since)| **since + self.unneeded_time <= self.scans);
        due.map(|(name, _)| name.clone()).collect::<Vec<_>>().into_iter()
    }
}
