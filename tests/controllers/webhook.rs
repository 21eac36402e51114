//! Workloads that have only a queue label, and the webhook between them and their controllers.

use serde_json::json;
use tutti_testbed::manifests::unclaimed::{job_set_of, plain_job};
use tutti_testbed::manifests::*;
use tutti_testbed::wait_until;

use crate::platform::{Platform, QUEUE};
use crate::workloads::train_job;

#[test]
fn a_queue_label_is_enough_and_the_manifest_can_be_applied_again() {
    let platform = Platform::with(nodes(2));
    let _tutti = platform.start_tutti_with_webhook(json!({"autoscaling": {"enable": false}}));
    platform.install_runtime("torch_distributed.yaml", "plain", json!({}), json!({}));
    platform.install_runtime("torch_distributed.yaml", "foreign", json!({}), json!({"schedulerName": "other"}));
    let apply = |workload: &Objects| {
        let file = platform.sandbox().write("workload.json", workload.first().to_string()).unwrap();
        platform.kubectl(&["apply", "--filename", &file.to_string_lossy()]);
    };
    let patches = json!({"runtimePatches": [{"manager": "example.com/user"}]});
    for (workload, gang) in [
        (train_job("plain", 2).spec(patches), "plain-node"),
        (train_job("foreign", 2), "foreign-node"),
        // JobSet takes a manifest again only if it spells out the defaults.
        (job_set_of("set", &plain_job("worker", 2).spec(json!({"completionMode": "Indexed"}))), "worker"),
    ] {
        let (workload, busy) = (workload.in_local_queue(QUEUE), format!("before-{gang}"));
        platform.create(&pod(&busy));
        platform.runs(&busy, 1);
        wait_until("its controller would take it", || platform.dry_run(&workload).is_ok());
        apply(&workload);
        platform.hears(&workload, "FailedScheduling", "NoFit");
        assert!(platform.pods(gang).is_empty(), "{gang} made pods while it waited");

        platform.finish(&busy);
        platform.runs(gang, 2);
        platform.queue_is_charged(16);
        apply(&workload);
        assert!(platform.pods(gang).iter().all(|pod| pod.0["spec"]["schedulerName"] == "tutti"));
        platform.finish(gang);
        platform.queue_is_charged(0);
    }
}
