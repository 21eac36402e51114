use tutti_testbed::manifests::queues::volcano_queue;

use super::*;
use crate::api::StopPolicy;
use crate::model::{Labels, QueueKind, QueueOrder, Quota, Share};

fn share(spec: Value) -> Share {
    let Quota::Shared(share) = queue(&volcano_queue("a").spec(spec)).spec.quota else { panic!("not Volcano's") };
    *share
}

#[test]
fn a_queue_hangs_under_root_unless_it_is_root() {
    let spec = json!({"weight": 3, "priority": 7, "reclaimable": false, "dequeueStrategy": "fifo", "type": "kube"});
    let QueueObject { spec, validation_error, .. } = queue(&volcano_queue("a").spec(spec));
    assert_eq!((validation_error, spec.parent), (None, Some(QueueKind::Volcano.named("root"))));
    assert_eq!((spec.weight, spec.priority, spec.reclaimable, spec.order), (3000, 7, false, Some(QueueOrder::Strict)));
    assert_eq!(queue(&volcano_queue("root")).spec.parent, None);
}

#[test]
fn only_an_open_queue_starts_gangs() {
    let stop = |state| queue(&with_status(volcano_queue("a"), json!({"state": state}))).stop;
    assert_eq!(["", "Open"].map(stop), [StopPolicy::None; 2]);
    assert_eq!(["Closing", "Closed", "Unknown"].map(stop), [StopPolicy::Hold; 3]);
}

#[test]
fn a_capability_of_no_cpu_or_memory_is_no_limit() {
    let capability =
        share(json!({"capability": {"cpu": 0, "memory": "0", "gpu": 0}, "deserved": {"cpu": 2}})).capability;
    assert_eq!(capability, [("gpu".into(), 0)].into());
}

#[test]
fn affinity_is_a_list_of_the_groups_that_may_be_used() {
    let groups = |required: &[&str], preferred: &[&str]| json!({"requiredDuringSchedulingIgnoredDuringExecution": required, "preferredDuringSchedulingIgnoredDuringExecution": preferred});
    let allowed = |liked, shunned| {
        let nodes =
            share(json!({"affinity": {"nodeGroupAffinity": liked, "nodeGroupAntiAffinity": shunned}})).affinity.nodes;
        let allows = |group: &&str| nodes.matches(&Labels::from_iter([("volcano.sh/nodegroup-name", *group)]));
        ["a", "b", "c", "d", "e"].into_iter().filter(allows).collect::<String>()
    };
    assert_eq!(allowed(groups(&["a", "d"], &["b"]), groups(&["d"], &["c"])), "abc");
    assert_eq!(allowed(groups(&[], &[]), groups(&["d"], &[])), "abce");
    assert_eq!(allowed(groups(&[], &[]), groups(&[], &[])), "abcde");
}

#[test]
fn what_volcanos_webhook_refuses_is_invalid() {
    let guarantee = json!({"resource": {"gpu": 4}});
    for (spec, words) in [
        (json!({"guarantee": guarantee, "deserved": {"gpu": 3}}), "guarantee.resource[gpu]: is above spec.deserved"),
        (json!({"guarantee": guarantee, "capability": {"gpu": 3}}), "is above spec.capability"),
        (json!({"deserved": {"gpu": 4}, "capability": {"gpu": 3}}), "Queue a: spec.deserved[gpu]"),
        (json!({"deserved": {"gpu": "-1"}}), "spec.deserved[gpu]: is negative"),
        (json!({"weight": 0}), "spec.weight"),
        (json!({"weight": 65536}), "spec.weight"),
        (json!({"priority": -1}), "spec.priority"),
        (json!({"capability": {"gpu": "many"}, "guarantee": guarantee}), "spec.capability.gpu"),
    ] {
        assert_flaw(&volcano_queue("a").spec(spec.clone()), Code::Invalid, words);
        assert!(share(spec).guarantee.is_empty());
    }
    assert_flaw(&volcano_queue("root").spec(json!({"parent": "a"})), Code::Invalid, "spec.parent");
    assert_eq!(flaw(&volcano_queue("a").spec(json!({"guarantee": guarantee}))), None);
}

#[test]
fn unsupported_and_unknown_fields_are_named() {
    for (spec, words) in [
        (json!({"extendClusters": [{}]}), "spec.extendClusters"),
        (json!({"type": "yarn"}), "spec.type"),
        (json!({"guarantee": {"gpu": 1}}), "spec.guarantee.gpu"),
    ] {
        assert_flaw(&volcano_queue("a").spec(spec), Code::Unsupported, words);
    }
}
