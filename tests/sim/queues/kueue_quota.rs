//! Worked examples of Kueue's quota, order, flavors and topology.

use serde_json::{Value, json};

use super::words::*;
use crate::objects::*;

/// What becomes of a Job of each size that comes to the queue.
fn fates<const N: usize>(objects: &[Value], queue: &str, sizes: [u32; N]) -> [String; N] {
    sizes.map(|size| roomy(objects.iter().cloned().chain([queued("new", queue, size).at("1s")])).run().fate("new"))
}

#[test]
fn lending_and_borrowing_limits_bound_what_is_left_and_what_could_ever_be() {
    let objects = [
        sharing("a", 10).limit("lendingLimit", 4),
        sharing("b", 6).limit("borrowingLimit", 3),
        sharing("c", 0),
        queued("in-a", "a", 2),
        queued("in-b", "b", 7),
    ];
    for (queue, left, most) in [("a", 7, 16), ("b", 2, 9), ("c", 3, 10)] {
        let fates = fates(&objects, queue, [left, left + 1, most, most + 1]);
        assert_eq!(fates, ["Running", "QuotaExceeded", "QuotaExceeded", "NeverFits"], "in {queue}");
    }
}

#[test]
fn a_nested_cohort_adds_its_own_quota_and_has_its_own_limit() {
    let objects = [
        cohort("x", 2).limit("borrowingLimit", 1).set("spec.parentName", "all"),
        cluster_queue("a", 4).set("spec.cohortName", "x"),
        cluster_queue("b", 4).set("spec.cohortName", "x"),
        sharing("c", 10),
        queued("in-b", "b", 3),
    ];
    assert_eq!(fates(&objects, "a", [8, 9, 11, 12]), ["Running", "QuotaExceeded", "QuotaExceeded", "NeverFits"]);
}

#[test]
fn only_a_strict_queue_waits_for_its_head() {
    for (strategy, fate) in [("StrictFIFO", "BehindInQueue"), ("BestEffortFIFO", "Running")] {
        let queue = cluster_queue("a", 10).set("spec.queueingStrategy", strategy);
        let results = roomy([queue, queued("old", "a", 6), queued("x", "a", 6), queued("y", "a", 4)]).run();
        assert_eq!([results.fate("x"), results.fate("y")], ["QuotaExceeded", fate]);
    }
}

#[test]
fn a_queue_borrows_its_first_flavor_unless_it_is_told_to_try_the_next() {
    for (when_can_borrow, expected) in [(None, "f1"), (Some("TryNextFlavor"), "f2")] {
        let kinds = ["f1", "f2"]
            .map(|name| [flavor(name).set("spec.nodeLabels.kind", name), node(name, 8).labelled("kind", name)]);
        let results = cluster(
            kinds.into_iter().flatten().chain([
                sharing("a", 0)
                    .quota(GPU, &[("f1", 4), ("f2", 4)])
                    .set("spec.flavorFungibility.whenCanBorrow", when_can_borrow),
                sharing("b", 0).quota(GPU, &[("f1", 4)]),
                queued("old", "a", 4),
                queued("new", "a", 2).at("1s"),
            ]),
        )
        .run();
        assert_eq!(results.placed("old", "node"), ["f1"; 4]);
        assert_eq!(results.placed("new", "node"), [expected; 2]);
    }
}

#[test]
fn a_pod_set_takes_the_tightest_rack_or_else_the_fewest() {
    let run = |rule: &str, pods| {
        let racks = [3, 5, 8].map(|slots| node(&format!("r{slots}"), slots).labelled("rack", &format!("r{slots}")));
        let rule = json!({format!("kueue.x-k8s.io/podset-{rule}-topology"): "rack"});
        cluster(
            racks
                .into_iter()
                .chain([
                    object(KUEUE, "Topology", "racks").set("spec.levels", json!([{"nodeLabel": "rack"}])),
                    flavor("racked").set("spec.topologyName", "racks").set("spec.nodeLabels.pool", "gpu"),
                    cluster_queue("a", 0).quota(GPU, &[("racked", 16)]),
                    queued("new", "a", pods).set("spec.template.metadata.annotations", rule),
                ])
                .map(|rack| if rack["kind"] == "Node" { rack.labelled("pool", "gpu") } else { rack }),
        )
        .run()
    };
    assert_eq!(run("required", 4).placed("new", "node"), ["r5"; 4]);
    // Kueue only says that it waits. No rack is that large, so Tutti says that it always will.
    assert_eq!(run("required", 9).waits_for("new"), "NeverFits");
    assert_eq!(run("preferred", 9).placed("new", "node"), [&["r3"][..], &["r8"; 8]].concat());
}
