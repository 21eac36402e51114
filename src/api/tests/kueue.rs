use tutti_testbed::manifests::queues::{cluster_queue, cohort, flavor, local_queue, workload_priority};

use super::*;
use crate::api::{StopPolicy, decode_manifest};
use crate::model::{Fungibility, Limits, PreemptionPolicy, QueueKind, QueueOrder, Quota, Victims};

fn member() -> Objects {
    cluster_queue("a", 8).in_cohort("all")
}

/// A resource group, in which each flavor has 1 of each of its resources.
fn group(covered: &[&str], flavors: &[(&str, &[&str])]) -> Value {
    let quotas = |names: &[&str]| names.iter().map(|name| json!({"name": name, "nominalQuota": 1})).collect::<Value>();
    let flavors: Value =
        flavors.iter().map(|(name, items)| json!({"name": name, "resources": quotas(items)})).collect();
    json!({"coveredResources": covered, "flavors": flavors})
}

fn limits(queue: &QueueObject) -> Vec<Limits> {
    let Quota::Flavored(groups) = &queue.spec.quota else { panic!("not Kueue's") };
    groups.iter().flat_map(|group| &group.flavors).flat_map(|(_, limits)| limits.clone()).collect()
}

#[test]
fn a_bare_cluster_queue_has_kueues_defaults() {
    let bare = queue(&tutti_testbed::manifests::object(Kind::ClusterQueue.api_version(), "ClusterQueue", "a"));
    assert_eq!((bare.validation_error, bare.namespaces, bare.stop), (None, None, StopPolicy::None));
    assert_eq!((bare.spec.preemption, bare.spec.weight, bare.spec.order), (PreemptionPolicy::default(), 1000, None));
}

#[test]
fn every_supported_field_is_read() {
    let borrowing = json!({"policy": "LowerPriority", "maxPriorityThreshold": 100});
    let read = queue(&member().borrowing_limit(3).lending_limit(4).spec(json!({
        "queueingStrategy": "StrictFIFO",
        "stopPolicy": "HoldAndDrain",
        "fairSharing": {"weight": "0.75"},
        "flavorFungibility": {"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"},
        "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any", "borrowWithinCohort": borrowing},
        "admissionScope": {"admissionMode": "NoAdmissionFairSharing"},
    })));
    assert_eq!((&read.validation_error, read.stop), (&None, StopPolicy::HoldAndDrain));
    assert_eq!(limits(&read)[0], Limits { nominal: 8, borrowing: Some(3), lending: Some(4) });
    assert_eq!(limits(&read)[1].nominal, 10_000_000);
    let spec = read.spec;
    assert_eq!(
        (spec.parent, spec.order, spec.weight),
        (Some(QueueKind::Cohort.named("all")), Some(QueueOrder::Strict), 750)
    );
    let policy = PreemptionPolicy { within: Victims::LowerPriority, reclaim: Victims::Any, while_borrowing: Some(100) };
    assert_eq!(spec.preemption, policy);
    assert_eq!(
        spec.fungibility,
        Fungibility { shuns_borrowing: true, preempts_at_once: false, prefers_preempting: true }
    );
}

#[test]
fn older_versions_have_their_own_names() {
    let fungibility = json!({"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"});
    let old = cluster_queue("a", 8).spec(json!({"cohort": "all", "flavorFungibility": fungibility}));
    assert_flaw(&old, Code::Unsupported, "spec.cohort");
    let read = queue(&old.with(json!({"apiVersion": "kueue.x-k8s.io/v1beta1"})).spec(json!({"admissionChecks": []})));
    assert_eq!((read.validation_error, read.spec.parent), (None, Some(QueueKind::Cohort.named("all"))));
    assert_eq!(read.spec.fungibility, Fungibility { preempts_at_once: true, ..Fungibility::default() });

    let oldest = cohort("a").spec(json!({"parent": "all"})).with(json!({"apiVersion": "kueue.x-k8s.io/v1alpha1"}));
    assert_eq!(queue(&oldest).spec.parent, Some(QueueKind::Cohort.named("all")));
}

#[test]
fn what_kueues_webhook_refuses_is_invalid() {
    let groups = |groups: &[Value]| member().spec(json!({"resourceGroups": groups}));
    let preempting = |preemption| member().spec(json!({"preemption": preemption}));
    let cpu = || group(&["cpu"], &[("f", &["cpu"])]);
    for (object, words) in [
        (groups(&[cpu(), group(&["cpu"], &[("g", &["cpu"])])]), "resourceGroups[1].coveredResources: cpu is covered"),
        (groups(&[cpu(), group(&["gpu"], &[("f", &["gpu"])])]), "resourceGroups[1].flavors[0].name: flavor f"),
        (groups(&[group(&["cpu", "gpu"], &[("f", &["gpu", "cpu"])])]), "must be cpu, gpu, in the order"),
        (groups(&[group(&["cpu", "gpu"], &[("f", &["cpu"])])]), "must be cpu, gpu, in the order"),
        (groups(&[group(&["cpu"], &[])]), "at least one flavor"),
        (groups(&[group(&[], &[])]), "at least one resource"),
        (cluster_queue("a", -1), "ClusterQueue a: spec.resourceGroups[0].flavors[0].resources[0].nominalQuota"),
        (member().borrowing_limit(-1), "borrowingLimit: the amount of nvidia.com/gpu is negative"),
        (member().lending_limit(-1), "lendingLimit: the amount of nvidia.com/gpu is negative"),
        (member().lending_limit(9), "above its nominalQuota"),
        (cluster_queue("a", 8).lending_limit(1), "needs a cohort"),
        (cluster_queue("a", 8).borrowing_limit(1), "needs a cohort"),
        (cohort("a").quota(&[("f", 1)]).borrowing_limit(1), "needs parentName"),
        (cohort("a").spec(json!({"fairSharing": {"weight": -1}})), "spec.fairSharing.weight"),
        (preempting(json!({"withinClusterQueue": "Any"})), "withinClusterQueue"),
        (preempting(json!({"reclaimWithinCohort": "LowerOrNewerEqualPriority"})), "reclaimWithinCohort"),
        (preempting(json!({"borrowWithinCohort": {"policy": "LowerPriority"}})), "needs a reclaimWithinCohort"),
        (member().spec(json!({"flavorFungibility": {"preference": "BorrowingOverPreemption"}})), "preference"),
        (member().spec(json!({"namespaceSelector": {"matchExpressions": [{"key": "a"}]}})), "namespaceSelector"),
        (local_queue("a", ""), "spec.clusterQueue"),
        (flavor("f").spec(json!({"topologyName": "t"})), "spec.nodeLabels"),
        (flavor("f").spec(json!({"nodeTaints": [{"key": "a", "effect": "Never"}]})), "nodeTaints[0].effect"),
        (flavor("f").spec(json!({"tolerations": [{"value": "a"}]})), "must be Exists"),
        (flavor("f").spec(json!({"tolerations": [{"key": "a", "tolerationSeconds": 1}]})), "NoExecute"),
    ] {
        assert_flaw(&object, Code::Invalid, words);
        let kind = queueing(&object).kind();
        assert!(decode_manifest(kind, object.first()).is_ok(), "{words}");
    }
    assert_eq!(flaw(&cohort("a").in_cohort("all").quota(&[("f", 1)]).lending_limit(9)), None);
}

#[test]
fn unsupported_and_unknown_fields_are_named() {
    let spec = |spec| member().spec(spec);
    for (object, words) in [
        (spec(json!({"admissionChecksStrategy": {"new": 1}})), "spec.admissionChecksStrategy.new"),
        (spec(json!({"admissionScope": {"new": 1}})), "spec.admissionScope.new"),
        (spec(json!({"concurrentAdmissionPolicy": {}})), "spec.concurrentAdmissionPolicy"),
        (spec(json!({"new": 1, "preemption": {"newer": 2}})), "spec.new, spec.preemption.newer. Remove them."),
        (member().annotation("kueue.x-k8s.io/preemption-config-name", "a"), "preemption-config-name"),
        (with_status(member(), json!({"effectiveQuotas": {}})), "status.effectiveQuotas"),
        (cohort("a").spec(json!({"stopPolicy": "Hold"})), "Cohort a: Tutti doesn't support spec.stopPolicy"),
        (local_queue("a", "a").spec(json!({"fairSharing": {"new": 2}})), "spec.fairSharing.new"),
        (flavor("f").spec(json!({"tolerations": [{"key": "a", "new": 1}]})), "spec.tolerations[0].new"),
    ] {
        assert_flaw(&object, Code::Unsupported, words);
    }
    assert_flaw(&cluster_queue("a", -1).spec(json!({"new": 1})), Code::Invalid, "spec.new");
}

#[test]
fn a_faulty_queue_keeps_its_parent_and_lends_nothing() {
    let unreadable = member().spec(json!({"stopPolicy": "Halt"}));
    assert_flaw(&unreadable, Code::Invalid, "ClusterQueue a: spec.stopPolicy");
    for object in [unreadable, member().spec(json!({"new": 1})), member().lending_limit(9)] {
        let read = queue(&object);
        assert_eq!(read.spec.parent, Some(QueueKind::Cohort.named("all")));
        assert!(limits(&read).iter().all(|limits| limits.lending == Some(0)));
    }
    assert_eq!(limits(&queue(&cohort("a").quota(&[("f", 8)]).spec(json!({"new": 1})))), []);
    for object in [local_queue("a", "a"), flavor("f"), cohort("a")] {
        assert_flaw(&object.with(json!({"spec": 7})), Code::Invalid, "spec: ");
    }
}

#[test]
fn flavors_and_priority_classes_are_read() {
    let taint = json!({"key": "spot", "effect": "NoSchedule", "timeAdded": "2027-01-01T00:00:00Z"});
    let spec = json!({"nodeLabels": {"a": "b"}, "nodeTaints": [taint], "tolerations": [{"operator": "Exists"}], "topologyName": "t"});
    let Queueing::Flavor(read) = queueing(&flavor("f").spec(spec)) else { panic!("not a flavor") };
    assert_eq!((read.validation_error, read.topology), (None, Some("t".into())));
    assert_eq!([read.flavor.nodes.0.len(), read.flavor.taints.len(), read.flavor.tolerations.len()], [1; 3]);
    assert_eq!(queueing(&workload_priority("low", -5)), Queueing::WorkloadPriority(-5));
}
