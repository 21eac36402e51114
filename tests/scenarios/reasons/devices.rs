//! Devices that are given out through Dynamic Resource Allocation.

use serde_json::json;
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use super::{Reasons, queued, train};
use crate::devices::*;
use crate::world::World;

#[test]
fn devices() {
    let mut reasons = Reasons::default();
    let cluster = || gpu_node("a", &["a100"; 2]).and(gpu_node("h", &["h100", "h100", "a100"])).and(device_class(CLASS));
    let mut add = |title, more: Objects, gang| reasons.add(title, cluster().and(more), gang);
    let (first, gang) = (|| pod("first").claiming("t"), |size| train(size).claiming("t"));
    add("more than any node has", template("t", of_model("h100", 3)), gang(1));
    add("more than all nodes have", template("t", of_model("h100", 1)), gang(3));
    add("no device matches", template("t", of_model("b200", 1)), gang(1));
    add("they are taken", template("t", of_model("h100", 1)).and(first()), gang(2));
    add("any will do, and they are taken", template("t", any(2)).and(first()), gang(2));
    let alike = json!({"requests": [{"name": "gpu", "exactly": any(3)}], "constraints": [{"matchAttribute": format!("{DRIVER}/model")}]});
    add("a constraint", template_of("t", alike), gang(1));
    add("more than a claim can have", template("t", any(33)), gang(1));
    let memory =
        |amount| template("t", json!({"deviceClassName": CLASS, "capacity": {"requests": {"memory": amount}}}));
    add("too little capacity", memory("1Gi"), gang(1));
    add("too few shares", memory("30Gi").and(node_with("s", (0..2).map(shareable))), gang(5));
    add(
        "too few partitions",
        template("t", selecting(&format!("device.attributes['{DRIVER}'].model.endsWith('g')"), 1))
            .and(partitioned("p")),
        gang(9),
    );
    add("no template", nodes(0), gang(1));
    add("no claim", nodes(0), train(1).sharing("c"));
    add("no class", claim_template("t", "tpu", 1), gang(1));
    add(
        "a selector that fails",
        template("t", selecting(&format!("device.attributes['{DRIVER}'].colour == 1"), 1)),
        gang(1),
    );
    let digits = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let costly = ["a", "b", "c", "d", "e", "f"]
        .iter()
        .fold("true".into(), |inner: String, name| format!("{digits}.all({name}, {inner})"));
    add("a costly selector", template("t", selecting(&costly, 1)), gang(1));
    add("a later field", template("t", json!({"deviceClassName": CLASS, "future": true})), gang(1));
    let queue = || flavor(DEFAULT_FLAVOR).and(kueue_queue("a", 1)).and(template("t", any(2)));
    add("a class without quota", queue(), queued(1).claiming("t"));

    let mut world = World::configured(mapped(), cluster().and(queue()));
    world.create(queued(1).claiming("t"));
    reasons.of("beyond the class's quota", &mut world);
    insta::assert_snapshot!(reasons.0);
}
