//! kube-scheduler allocates the claims, on the nodes that Tutti has planned.

use tutti_testbed::manifests::*;

use super::gang;
use crate::resource_claims::cluster;
use crate::stage::Stage;

#[test]
fn a_gang_gets_no_device_until_there_are_enough_for_all_its_members() {
    let stage = Stage::with_devices();
    let _both = stage.start_both(|_| {});
    stage.create(&cluster(3).and(pod("small").claiming("gpus-1").foreign()));
    stage.runs("small", 1);
    stage.create(&gang("train", 3).claiming("gpus-8"));
    stage.is_refused("train", "NoFit");
    assert_eq!(stage.allocated_devices().len(), 1);
    stage.finish("small");
    stage.runs("train", 3);
    assert_eq!(stage.allocated_devices().len(), 24);
}
