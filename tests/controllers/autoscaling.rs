//! Workloads that are resumed so that their pods ask for nodes. Their controllers must take what Tutti writes.

use serde_json::json;
use tutti_testbed::autoscaler::{POOL, is_unschedulable};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::unclaimed::{job_set_of, plain_job};
use tutti_testbed::manifests::*;
use tutti_testbed::{Pod, wait_until};

use crate::platform::Platform;
use crate::workloads::train_job;

#[test]
fn a_job_set_and_a_train_job_ask_in_one_flavor_after_the_other() {
    let queue = kueue_queue("rented", 0).quota(&[("spot", 32), ("on-demand", 32)]);
    let platform =
        Platform::with(node("system").gpus(0).and(pool_flavor("spot")).and(pool_flavor("on-demand")).and(queue));
    let _tutti = platform.start_tutti_with_webhook(json!({"autoscaling": {"maxNodeProvisionTime": "10s"}}));
    platform.install_runtime("torch_distributed.yaml", "tune", json!({}), json!({}));
    platform.submit(&train_job("tune", 2).in_local_queue("rented"));
    platform.create(&job_set_of("set", &plain_job("worker", 2)).in_local_queue("rented"));

    let gangs = ["tune-node", "worker"];
    for pool in ["spot", "on-demand"] {
        let asks = |Pod(pod): &&Pod| is_unschedulable(pod) && pod["spec"]["nodeSelector"][POOL] == pool;
        wait_until(&format!("all pods ask for {pool}"), || {
            gangs.iter().all(|gang| platform.pods(gang).iter().filter(asks).count() == 2)
        });
    }
    platform.create(&nodes(4).label(POOL, "on-demand"));
    for gang in gangs {
        platform.runs(gang, 2);
    }
}
