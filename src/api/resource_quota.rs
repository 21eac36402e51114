//! ResourceQuotas, as the API server applies them to new pods.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::meta::Metadata;
use super::quantity::{Quantity, ResourceList};
use super::requests::{Requirements, Sizes};
use super::{Body, ClaimSpec, Kind, Queueing, Template};
use crate::messages::{Reason, Why};
use crate::model::{Amount, CPU, MAX_DEVICES_PER_CLAIM, MEMORY, Name, PODS};

const ONE: Quantity = Quantity(1000);
/// The resources whose limits can have a quota, and whose requests have one under their own name too.
const COMPUTE: [&str; 3] = [CPU, MEMORY, "ephemeral-storage"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceQuota {
    name: Name,
    hard: ResourceList,
    used: ResourceList,
    /// It counts only the pods that are in all of these.
    scopes: Vec<Scope>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scope {
    scope_name: Name,
    operator: Name,
    values: Vec<Name>,
}

/// What one pod counts for, under the names that a ResourceQuota has for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodUsage {
    amounts: ResourceList,
    /// A quota on one of these refuses the pod, since some container doesn't state it.
    unstated: Vec<Name>,
    priority_class: Name,
    has_deadline: bool,
    is_best_effort: bool,
}

/// The names under which requests and limits count.
fn quota_names(Requirements { requests, limits }: &Requirements) -> ResourceList {
    let mut amounts = ResourceList::default();
    for (name, amount) in requests.iter() {
        amounts.set(&format!("requests.{name}").into(), amount);
        if COMPUTE.contains(&name.as_str()) || name.starts_with("hugepages-") {
            amounts.set(name, amount);
        }
    }
    for (name, amount) in limits.iter().filter(|(name, _)| COMPUTE.contains(&name.as_str())) {
        amounts.set(&format!("limits.{name}").into(), amount);
    }
    amounts
}

impl PodUsage {
    /// For a pod of which only the requests were kept. Its limits are taken to be the same.
    pub fn of_requests(template: &Template) -> PodUsage {
        let mut requests = ResourceList::default();
        for (name, amount) in template.shape.footprint.requests.iter() {
            requests.set(name, Quantity(if name == CPU { amount } else { amount.saturating_mul(ONE.0) }));
        }
        let pod_level = Requirements { limits: requests.clone(), requests };
        let mut amounts = quota_names(&pod_level);
        amounts.set(&Name::new_static(PODS), ONE);
        amounts.set(&Name::new_static("count/pods"), ONE);
        let is_best_effort = [CPU, MEMORY].iter().all(|name| pod_level.requests.get(name).is_none());
        let priority_class = template.priority_class.clone();
        PodUsage { amounts, unstated: Vec::new(), priority_class, has_deadline: false, is_best_effort }
    }

    /// For a claim that is made for the pod. Of alternatives, each class counts with its largest.
    pub fn add_claim(&mut self, claim: &ClaimSpec) {
        let mut add = |name: Name, count: Amount| {
            self.amounts.set(&name, Quantity(self.amounts.get(&name).unwrap_or_default().0 + count * ONE.0));
        };
        add("count/resourceclaims.resource.k8s.io".into(), 1);
        for alternatives in &claim.requests {
            for class in alternatives.iter().map(|request| &request.class).collect::<BTreeSet<_>>() {
                let counts = alternatives.iter().filter(|request| request.class == *class).map(|request| request.count);
                let most = counts.map(|count| count.unwrap_or(MAX_DEVICES_PER_CLAIM as u32)).max().unwrap_or(0);
                add(format!("{class}.deviceclass.resource.k8s.io/devices").into(), most.into());
            }
        }
    }

    pub(super) fn new(sizes: &Sizes, priority_class: Name, has_deadline: bool) -> PodUsage {
        let mut totals = sizes.totals();
        let states = |list: &ResourceList| [CPU, MEMORY].iter().any(|name| list.get(name) > Some(Quantity(0)));
        let is_best_effort = !states(&totals.requests) && !states(&totals.limits);
        totals.requests.add(&sizes.overhead);
        for (name, overhead) in sizes.overhead.iter() {
            if let Some(limit) = totals.limits.get(name) {
                totals.limits.set(name, Quantity(limit.0 + overhead.0));
            }
        }
        let mut amounts = quota_names(&totals);
        amounts.set(&Name::new_static(PODS), ONE);
        amounts.set(&Name::new_static("count/pods"), ONE);

        let mut unstated = Vec::new();
        if sizes.pod_level == Requirements::default() {
            let containers = sizes.containers.iter().chain(&sizes.init_containers);
            let stated: Vec<ResourceList> = containers.map(|container| quota_names(&container.resources)).collect();
            let names = [CPU, MEMORY, "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];
            let is_unstated = |name: &&str| stated.iter().any(|list| list.get(name).is_none());
            unstated.extend(names.into_iter().filter(is_unstated).map(Name::new_static));
        }
        PodUsage { amounts, unstated, priority_class, has_deadline, is_best_effort }
    }
}

impl Scope {
    fn includes(&self, pod: &PodUsage) -> bool {
        let has_class = !pod.priority_class.is_empty();
        match (self.scope_name.as_str(), self.operator.as_str()) {
            ("Terminating", _) => pod.has_deadline,
            ("NotTerminating", _) => !pod.has_deadline,
            ("BestEffort", _) => pod.is_best_effort,
            ("NotBestEffort", _) => !pod.is_best_effort,
            ("PriorityClass", "In") => self.values.contains(&pod.priority_class),
            ("PriorityClass", "NotIn") => !self.values.contains(&pod.priority_class),
            ("PriorityClass", "DoesNotExist") => !has_class,
            ("PriorityClass", _) => has_class,
            _ => false,
        }
    }
}

impl ResourceQuota {
    fn counts(&self, pod: &PodUsage) -> bool {
        self.scopes.iter().all(|scope| scope.includes(pod))
    }

    fn left(&self, name: &str, hard: Quantity) -> Amount {
        (hard.0 - self.used.get(name).unwrap_or_default().0).max(0)
    }

    pub fn unused(&self) -> ResourceQuota {
        ResourceQuota { used: ResourceList::default(), ..self.clone() }
    }

    /// Counts so many more pods, or fewer.
    pub fn charge(&mut self, pod: &PodUsage, count: i64) {
        if !self.counts(pod) {
            return;
        }
        for (name, each) in pod.amounts.iter() {
            let used = self.used.get(name).unwrap_or_default().0;
            self.used.set(name, Quantity(used.saturating_add(each.0.saturating_mul(count.into()))));
        }
    }

    /// How many more such pods it admits.
    pub fn room_for(&self, pod: &PodUsage) -> u32 {
        let room = |(name, hard): (&Name, Quantity)| match pod.amounts.get(name) {
            _ if pod.unstated.contains(name) => Some(0),
            each => self.left(name, hard).checked_div(each?.0),
        };
        let least = self.hard.iter().filter(|_| self.counts(pod)).filter_map(room).min();
        least.and_then(|count| u32::try_from(count).ok()).unwrap_or(u32::MAX)
    }

    /// Why it doesn't admit all these pods.
    pub fn refusal(&self, pods: &[(PodUsage, u32)]) -> Option<Reason> {
        let counted = || pods.iter().filter(|(pod, count)| *count > 0 && self.counts(pod));
        let refusal = |(name, hard): (&Name, Quantity)| {
            let (quota, key) = (self.name.clone(), name.clone());
            if counted().any(|(pod, _)| pod.unstated.contains(name)) {
                return Some(Reason::from(Why::ResourceQuotaNeedsRequest { quota, key }));
            }
            let asks =
                counted().filter_map(|(pod, count)| Some(pod.amounts.get(name)?.0.saturating_mul((*count).into())));
            let asked = asks.fold(0, Amount::saturating_add);
            let left = self.left(name, hard);
            if asked <= left {
                return None;
            }
            let resource = name.trim_start_matches("requests.").trim_start_matches("limits.");
            let written = |amount| Quantity(amount).written(resource);
            let count = counted().map(|(_, count)| u64::from(*count)).sum();
            let is_beyond = asked > hard.0;
            let [asked, hard, left] = [asked, hard.0, left].map(written);
            Some(Reason::from(if is_beyond {
                Why::BeyondResourceQuota { quota, key, count, asked, hard }
            } else {
                Why::ResourceQuotaUsed { quota, key, count, asked, hard, left }
            }))
        };
        self.hard.iter().filter_map(refusal).min_by_key(|reason| reason.code)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResourceQuotaWire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    hard: ResourceList,
    scopes: Vec<Name>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<Scope>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    used: ResourceList,
}

impl Wire for ResourceQuotaWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let Spec { hard, scopes, scope_selector } = self.spec;
        let named = scopes.into_iter().map(|scope_name| Scope { scope_name, ..Scope::default() });
        let scopes = named.chain(scope_selector.match_expressions).collect();
        let quota = ResourceQuota { name: self.metadata.name, hard, used: self.status.used, scopes };
        Ok(Body::Queueing(Box::new(Queueing::ResourceQuota(quota))))
    }
}
