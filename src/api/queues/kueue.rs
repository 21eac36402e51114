//! Kueue's ClusterQueue, Cohort and LocalQueue.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::groups::{GroupWire, Owner, resource_groups};
use super::manifest::{Faults, QueueWire, named};
use super::{LocalQueue, QueueObject, StopPolicy};
use crate::api::decode::{FieldError, from_value};
use crate::api::quantity::Signed;
use crate::api::{CheckRule, Kind, LabelSelector, parse_time};
use crate::model::{
    Accelerators, Amount, CPU, Consumed, Fungibility, Name, PreemptionPolicy, Queue, QueueKind, QueueOrder, Quota,
    ResourceGroup, ShareAmong, Time, Victims,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterQueueSpec {
    cohort_name: Name,
    resource_groups: Vec<GroupWire>,
    queueing_strategy: Option<QueueOrder>,
    namespace_selector: Option<Value>,
    preemption: Preemption,
    flavor_fungibility: FlavorFungibility,
    stop_policy: StopPolicy,
    fair_sharing: FairSharing,
    admission_checks: Vec<Name>,
    admission_checks_strategy: ChecksStrategy,
    admission_scope: AdmissionScope,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AdmissionScope {
    admission_mode: Option<AdmissionMode>,
}

#[derive(Deserialize)]
enum AdmissionMode {
    UsageBasedAdmissionFairSharing,
    NoAdmissionFairSharing,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChecksStrategy {
    admission_checks: Vec<CheckRule>,
}

impl ClusterQueueSpec {
    fn checks(&self, groups: &[ResourceGroup], faults: &mut Faults) -> Vec<CheckRule> {
        let rules = &self.admission_checks_strategy.admission_checks;
        if !rules.is_empty() && !self.admission_checks.is_empty() {
            faults.invalid("spec.admissionChecks", "can't be used together with spec.admissionChecksStrategy");
        }
        let is_known = |name: &Name| groups.iter().flat_map(|group| &group.flavors).any(|(flavor, _)| flavor == name);
        for (index, rule) in rules.iter().enumerate() {
            let field = format!("spec.admissionChecksStrategy.admissionChecks[{index}]");
            if rule.name.is_empty() {
                faults.invalid(field + ".name", "is missing");
            } else if let Some(flavor) = rule.on_flavors.iter().find(|flavor| !is_known(flavor)) {
                faults.invalid(field + ".onFlavors", format!("names {flavor}, which is not in spec.resourceGroups"));
            }
        }
        let on_all = self.admission_checks.iter().map(|name| CheckRule { name: name.clone(), on_flavors: Vec::new() });
        on_all.chain(rules.iter().cloned()).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FairSharing {
    weight: Option<Signed>,
}

impl FairSharing {
    fn weight(&self, faults: &mut Faults) -> Amount {
        let weight = self.weight.map_or(1000, |weight| weight.0);
        if weight < 0 {
            faults.invalid("spec.fairSharing.weight", "is negative");
        }
        weight.max(0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preemption {
    within_cluster_queue: Victims,
    reclaim_within_cohort: Victims,
    borrow_within_cohort: BorrowWithinCohort,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BorrowWithinCohort {
    policy: Victims,
    max_priority_threshold: Option<i32>,
}

impl Preemption {
    fn policy(&self, faults: &mut Faults) -> PreemptionPolicy {
        let within = self.within_cluster_queue;
        let reclaim = self.reclaim_within_cohort;
        let BorrowWithinCohort { policy, max_priority_threshold } = self.borrow_within_cohort;
        let borrows = policy != Victims::Never;
        for (is_wrong, field, problem) in [
            (within == Victims::Any, "withinClusterQueue", "must be Never, LowerPriority or LowerOrNewerEqualPriority"),
            (
                reclaim == Victims::LowerOrNewerEqualPriority,
                "reclaimWithinCohort",
                "must be Never, LowerPriority or Any",
            ),
            (
                borrows && policy != Victims::LowerPriority,
                "borrowWithinCohort.policy",
                "must be Never or LowerPriority",
            ),
            (
                borrows && reclaim == Victims::Never,
                "borrowWithinCohort",
                "needs a reclaimWithinCohort other than Never",
            ),
        ] {
            if is_wrong {
                faults.invalid(format!("spec.preemption.{field}"), problem);
            }
        }
        PreemptionPolicy {
            within,
            reclaim,
            while_borrowing: borrows.then(|| max_priority_threshold.unwrap_or(i32::MAX)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FlavorFungibility {
    when_can_borrow: Option<Search>,
    when_can_preempt: Option<Search>,
    preference: Option<Preference>,
}

#[derive(PartialEq, Deserialize)]
enum Search {
    #[serde(alias = "Borrow", alias = "Preempt")]
    MayStopSearch,
    TryNextFlavor,
}

#[derive(PartialEq, Deserialize)]
enum Preference {
    BorrowingOverPreemption,
    PreemptionOverBorrowing,
}

impl FlavorFungibility {
    fn fungibility(&self, faults: &mut Faults) -> Fungibility {
        let fungibility = Fungibility {
            shuns_borrowing: self.when_can_borrow == Some(Search::TryNextFlavor),
            preempts_at_once: self.when_can_preempt == Some(Search::MayStopSearch),
            prefers_preempting: self.preference == Some(Preference::PreemptionOverBorrowing),
        };
        if self.preference.is_some() && (!fungibility.shuns_borrowing || fungibility.preempts_at_once) {
            let problem = "needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor";
            faults.invalid("spec.flavorFungibility.preference", problem);
        }
        fungibility
    }
}

fn quota(groups: &[GroupWire], owner: Owner, faults: &mut Faults) -> Vec<ResourceGroup> {
    resource_groups(groups, owner).map_err(|error| faults.invalid(error.field, error.problem)).unwrap_or_default()
}

pub(super) fn cluster_queue(wire: &QueueWire) -> Result<QueueObject, FieldError> {
    let (spec, mut faults) = wire.read::<ClusterQueueSpec>(&[("cohort", "cohortName")])?;
    for (is_used, field) in [
        (wire.metadata.annotations.preemption_config.is_some(), "the annotation kueue.x-k8s.io/preemption-config-name"),
        (!wire.status["effectiveQuotas"].is_null(), "status.effectiveQuotas"),
    ] {
        if is_used {
            faults.refuse(field);
        }
    }
    let parent = named(&spec.cohort_name).map(|name| QueueKind::Cohort.named(name));
    let mut groups =
        quota(&spec.resource_groups, Owner { is_cohort: false, has_parent: parent.is_some() }, &mut faults);
    let namespaces = spec.namespace_selector.as_ref().and_then(|selector| {
        let selector = from_value::<LabelSelector>(selector);
        Some(selector.map_err(|error| faults.invalid("spec.namespaceSelector", error.to_string())).ok()?.0)
    });
    let weight = spec.fair_sharing.weight(&mut faults);
    let preemption = spec.preemption.policy(&mut faults);
    let fungibility = spec.flavor_fungibility.fungibility(&mut faults);
    let checks = spec.checks(&groups, &mut faults);
    let validation_error = faults.into_validation_error(Kind::ClusterQueue, &wire.metadata);
    if validation_error.is_some() {
        // Its quota stays, since what runs there still uses it.
        let lines = groups.iter_mut().flat_map(|group| &mut group.flavors).flat_map(|(_, limits)| limits);
        for limits in lines {
            limits.lending = Some(0);
        }
    }
    let quota = Quota::Flavored(groups);
    let order = spec.queueing_strategy;
    let share_among = spec.admission_scope.admission_mode.map(|mode| match mode {
        AdmissionMode::UsageBasedAdmissionFairSharing => ShareAmong::LocalQueue,
        AdmissionMode::NoAdmissionFairSharing => ShareAmong::None,
    });
    let queue = Queue { parent, quota, order, share_among, weight, preemption, fungibility, ..Queue::default() };
    Ok(QueueObject {
        namespaces,
        checks,
        stop: spec.stop_policy,
        ..wire.queue(QueueKind::ClusterQueue, queue, validation_error)
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CohortSpec {
    parent_name: Name,
    resource_groups: Vec<GroupWire>,
    fair_sharing: FairSharing,
}

pub(super) fn cohort(wire: &QueueWire) -> Result<QueueObject, FieldError> {
    let (spec, mut faults) = wire.read::<CohortSpec>(&[("parent", "parentName")])?;
    if !wire.status["effectiveQuotas"].is_null() {
        faults.refuse("status.effectiveQuotas");
    }
    let parent = named(&spec.parent_name).map(|name| QueueKind::Cohort.named(name));
    let groups = quota(&spec.resource_groups, Owner { is_cohort: true, has_parent: parent.is_some() }, &mut faults);
    let weight = spec.fair_sharing.weight(&mut faults);
    let validation_error = faults.into_validation_error(Kind::Cohort, &wire.metadata);
    let quota = Quota::Flavored(if validation_error.is_some() { Vec::new() } else { groups });
    let queue = Queue { parent, quota, weight, preemption: PreemptionPolicy::default(), ..Queue::default() };
    Ok(wire.queue(QueueKind::Cohort, queue, validation_error))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LocalQueueSpec {
    cluster_queue: Name,
    stop_policy: StopPolicy,
    fair_sharing: FairSharing,
}

pub(super) fn local_queue(wire: &QueueWire) -> Result<LocalQueue, FieldError> {
    let (spec, mut faults) = wire.read::<LocalQueueSpec>(&[])?;
    if spec.cluster_queue.is_empty() {
        faults.invalid("spec.clusterQueue", "is missing");
    }
    let weight = spec.fair_sharing.weight(&mut faults);
    let validation_error = faults.into_validation_error(Kind::LocalQueue, &wire.metadata);
    Ok(LocalQueue {
        cluster_queue: spec.cluster_queue,
        weight,
        stop: spec.stop_policy,
        validation_error,
        observed: wire.observed(),
    })
}

impl LocalQueue {
    /// What its status says, and since when.
    pub fn consumed(&self, accelerators: &Accelerators) -> Option<(Consumed, Time)> {
        let status = &self.observed.status["fairSharing"]["admissionFairSharingStatus"];
        let resources: BTreeMap<Name, Signed> = from_value(&status["consumedResources"]).ok()?;
        let sum = |counts: &dyn Fn(&Name) -> bool| {
            resources.iter().filter(|(name, _)| counts(name)).map(|(_, amount)| amount.0.max(0) as f64 / 1000.0).sum()
        };
        let consumed =
            Consumed { accelerators: sum(&|name| accelerators.contains(name)), cpus: sum(&|name| name == CPU) };
        Some((consumed, parse_time(status["lastUpdate"].as_str()?).ok()?))
    }
}
