//! What must hold for every kind: it waits whole, starts whole, is preempted whole, comes back whole, and can be paused.

use serde_json::Value;
use tutti_testbed::manifests::*;
use tutti_testbed::{Condition, Operator, stays, text};

use crate::site::{Site, URGENT, WORK, soon};
use crate::stage::A_WHILE;

/// The pods of the story's workload, each of which fills a node, and the nodes of its site.
pub const SIZE: usize = 3;

pub fn tell_under(operator: Operator, workload: &Objects) {
    tell(&Site::new(operator, nodes(SIZE)), workload, WORK);
}

pub fn tell(site: &Site, workload: &Objects, gang: &str) {
    tell_with(site, workload, gang, || ());
}

/// `check` is called each time that the workload has started.
pub fn tell_with(site: &Site, workload: &Objects, gang: &str, check: impl Fn()) {
    site.create(&pod("busy"));
    site.running("busy", 1);
    site.enqueue(workload);
    site.is_told(workload, "FailedScheduling", "NoFit");
    stays("no pod is bound while the room is one pod short", A_WHILE, || site.kubelets().ever_bound(gang) == 0);

    site.finish("busy");
    let first = site.running(gang, SIZE);
    check();

    site.run_urgent_job();
    site.is_told(workload, "Preempted", "Job default/urgent");
    soon("all the pods of its first run are gone", || {
        site.pods(gang).iter().all(|pod| first.iter().all(|old| old.uid() != pod.uid()))
    });
    stays("no pod is bound while it is preempted", A_WHILE, || site.kubelets().ever_bound(gang) == SIZE);
    has_not_failed(&site.get(workload));

    site.finish(URGENT);
    site.running(gang, SIZE);
    check();
    stays("it was started only twice", A_WHILE, || {
        site.placed(gang).len() == SIZE && site.kubelets().ever_bound(gang) == 2 * SIZE
    });
    has_not_failed(&site.get(workload));

    let (group, _) = text(&workload.first()["apiVersion"]).split_once('/').unwrap();
    let name = format!("{}.{group}/{}", text(&workload.first()["kind"]), text(&workload.first()["metadata"]["name"]));
    site.command("pause", &name);
    soon("it has given up its room", || site.placed(gang).is_empty());
    stays("no pod is bound while it is paused", A_WHILE, || site.placed(gang).is_empty());
    site.command("resume", &name);
    site.running(gang, SIZE);
    check();
    has_not_failed(&site.get(workload));
}

/// In the words of any operator. A retry that was spent counts too.
pub fn has_not_failed(workload: &Value) {
    let status = &workload["status"];
    let phases = [&status["phase"], &status["state"], &status["state"]["phase"], &status["jobDeploymentStatus"]];
    let has_failed = Condition::of(workload, "Failed").is_some_and(|condition| condition.holds)
        || phases.iter().filter_map(|phase| phase.as_str()).any(|phase| phase.eq_ignore_ascii_case("failed"));
    assert!(!has_failed, "it has failed: {status:#}");
    for counter in ["retryCount", "resettingCount"] {
        assert_eq!(status[counter].as_u64().unwrap_or(0), 0, "its {counter} is spent: {status:#}");
    }
}
