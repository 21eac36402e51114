//! The worked example of Volcano's that needs a PodGroup's status. The others are in the simulator's tests.

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::world::World;

#[test]
fn a_group_without_pods_is_inqueue_if_its_queue_has_its_min_resources_left() {
    let group = |name, gpus: u32| {
        volcano_group(name, gpus as usize).in_volcano_queue("q").spec(json!({"minResources": {GPU: gpus}}))
    };
    // Volcano refuses 4: it charges the 3 of a group with no pods, and takes off the 2 above a minimum. Tutti does neither.
    for (gpus, phase) in [(3, "Inqueue"), (4, "Inqueue"), (5, "Pending")] {
        let mut world = World::new(nodes(2).and(volcano_queue("q").spec(json!({"capability": {GPU: 10}}))));
        world.create(group("running", 4).and(pods("running", 6).gpus(1).in_volcano_group("running")));
        world.create(group("admitted", 3));
        assert_eq!(world.group_status(Kind::VolcanoPodGroup, "admitted")["phase"], "Inqueue");
        assert_eq!(world.bound("running"), 6);

        world.create(group("new", gpus));
        assert_eq!(world.group_status(Kind::VolcanoPodGroup, "new")["phase"], phase, "with {gpus} GPUs");
    }
}
