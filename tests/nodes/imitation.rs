//! The testbed's kubelets, on which all other tests rest, beside real ones.

use serde_json::{Value, json};
use tutti_testbed::manifests::{node, pod};
use tutti_testbed::{Cluster, Condition, Pod, wait_for};

use crate::site::Site;

/// Each pod's name, whether it is deleted, and its program's exit code.
const ENDINGS: [(&str, bool, u8); 4] =
    [("succeeds", false, 0), ("fails", false, 1), ("deleted-0", true, 0), ("deleted-143", true, 143)];

/// The pod's status once it has come so far, without times and ids.
#[track_caller]
fn report(cluster: &Cluster, name: &str, has_come_so_far: fn(&Pod) -> bool) -> Value {
    let pod = wait_for(&format!("{name} is reported"), || Some(Pod(cluster.get(&pod(name)))).filter(has_come_so_far));
    let readiness = ["ContainersReady", "Ready"].map(|kind| format!("{:?}", Condition::of(&pod.0, kind)));
    let container = &pod.0["status"]["containerStatuses"][0];
    json!({
        "phase": pod.phase(),
        "reason": pod.0["status"]["reason"],
        "gracePeriod": pod.0["metadata"]["deletionGracePeriodSeconds"],
        "readiness": readiness,
        "ready": container["ready"],
        "started": container["started"],
        "running": container["state"]["running"].is_object(),
        "exitCode": container["state"]["terminated"]["exitCode"],
        "exitReason": container["state"]["terminated"]["reason"],
    })
}

/// It has ended, and if it was deleted, its kubelet has let it go.
fn is_over(pod: &Pod) -> bool {
    pod.has_ended() && pod.0["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0) == 0
}

pub fn the_imitation_kubelets_report_what_real_ones_do(site: &mut Site) {
    let imitation = Cluster::start().unwrap();
    imitation.create(&node("node-1"));
    let mut real_reports = Vec::new();
    let mut imitated_reports = Vec::new();
    for (name, is_deleted, exit_code) in ENDINGS {
        // The finalizer keeps its last status.
        let kept = pod(name).on_node("node-1").with(json!({"metadata": {"finalizers": ["example.com/kept"]}}));
        let kept = site.with_program(kept, 1, exit_code);
        site.create(&kept);
        imitation.create(&kept);
        site.works(name, 1);
        real_reports.push(report(site, name, |pod| pod.phase() == "Running"));
        imitated_reports.push(report(&imitation, name, |pod| pod.phase() == "Running"));

        if is_deleted {
            site.delete(&kept);
            imitation.kubelets().set_exit_code_on_sigterm(exit_code);
            imitation.delete(&kept);
        } else {
            site.let_exit(name, exit_code);
            imitation.kubelets().end(&imitation.pods(name)[0], if exit_code == 0 { "Succeeded" } else { "Failed" });
        }
        real_reports.push(report(site, name, is_over));
        imitated_reports.push(report(&imitation, name, is_over));
        site.patch(&kept, json!({"metadata": {"finalizers": null}}));
    }
    assert_eq!(imitated_reports, real_reports);
}
