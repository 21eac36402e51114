//! Gangs whose members differ.

use tutti::api::Kind;
use tutti_testbed::manifests::*;

use super::objects::*;
use crate::world::World;

#[test]
fn pods_that_fit_alone_and_not_together_say_so() {
    let cluster = nodes(2).and(pod("there").gpus(4).on_node("node-1"));
    let gang = volcano_group("mixed", 2).and(member("mixed", "large").gpus(6)).and(member("mixed", "small").gpus(5));
    let mut world = World::new(cluster.and(gang));
    assert_eq!(
        world.says("mixed"),
        "NoFit: no arrangement takes 2 pods at once, though each kind of pod fits alone; more nodes would help, or \
         smaller pods. The waiting pods ask for 11 nvidia.com/gpu, 2 cpu and 2Gi memory. If the largest go first, \
         one with 5 nvidia.com/gpu, 1 cpu and 1Gi memory finds no node. Of 2 nodes, 2 are busy."
    );
    world.remove(Kind::Pod, "there");
    assert_eq!(world.bound("mixed"), 2);
}
