//! Partial gangs, deadlock, and gangs of mixed shapes.

use tutti_testbed::manifests::sets::{self, job_set};

use super::*;
use crate::placement::objects::member;

#[test]
fn two_rivals() {
    each_way(&ALL_FORMS, |way| {
        let arrivals = way.gang("a", 4, of_gpus(8)).interleaved(way.gang("b", 4, of_gpus(8)));
        for (arrivals, first, second) in [(reversed(&arrivals), "b", "a"), (arrivals, "a", "b")] {
            let mut world = World::new(nodes(4));
            world.create_one_by_one(&arrivals);
            world.pass(50);
            way.midway(&mut world);
            world.pass(50);
            assert_eq!((world.bound(first), world.bound(second)), (4, 0));
            world.finish(first);
            assert_eq!((world.bound(second), world.evictions()), (4, 0));
        }
    });
}

#[test]
fn minimum_per_role() {
    let role = |role, count| {
        pods(role, count).label(GANG_LABEL, "train").in_volcano_group("train").annotation("volcano.sh/task-spec", role)
    };
    let group = volcano_group("train", 5).spec(json!({"minTaskMember": {"worker": 2, "server": 2}}));
    each_way(&[Form::Volcano], |way| {
        let play = |servers: Objects| {
            let (workers, group) = (role("worker", 6), group.clone());
            let orders = [
                [group.clone(), workers.clone(), servers.clone()],
                [group.clone(), servers.clone(), workers.clone()],
                [workers, servers, group],
            ];
            orders.map(|order| {
                let mut world = World::new(nodes(5));
                order.into_iter().for_each(|objects| {
                    world.create_one_by_one(&objects);
                    way.midway(&mut world);
                });
                world
            })
        };
        for world in play(role("server", 2)) {
            assert_eq!(world.bound_pods("train"), ["server-0", "server-1", "worker-0", "worker-1", "worker-2"]);
        }
        for mut world in play(role("server", 2).pod_spec(json!({"nodeSelector": {"disk": "fast"}}))) {
            world.waits_whole("train", "NeverFits: 0 of 2 server pods fit");
            assert_mentions(&world.says("train"), &["nodeSelector disk"]);
        }
    });
}

#[test]
fn gang_that_cannot_finish() {
    each_way(&ALL_FORMS, |way| {
        for hold_after in ["15m", "0s"] {
            let objects = nodes(9).gpus(1).and(way.gang("big", 10, of_gpus(1)));
            let mut world = World::configured(json!({"queueing": {"holdAfter": hold_after}}), objects);
            world.pass(5);
            way.midway(&mut world);
            world.create(pod("single").gpus(1));
            assert_eq!((world.bound("big"), world.bound("single")), (0, 1));
            world.pass(3600);
            world.create(pods("others", 8).gpus(1));
            assert_eq!(world.bound("others"), 8, "no room is held");
            world.waits_whole("big", "NeverFits");
        }
    });
}

#[test]
fn small_pod_takes_the_big_node() {
    for (room, asks) in [([12, 7], [6, 10]), ([12, 7], [10, 6]), ([7, 12], [6, 10]), ([7, 12], [10, 6])] {
        let bare = |index: usize| of_cpus(asks[index])(member("mixed", &format!("mixed-{index}")));
        let roles = [0, 1].map(|index| of_cpus(asks[index])(sets::role(&format!("role{index}"), 1)));
        for gang in [volcano_group("mixed", 2).and(bare(0)).and(bare(1)), job_set("mixed", roles)] {
            for (strategy, in_use) in [("Pack", 0), ("Spread", 0), ("Pack", 4), ("Spread", 4)] {
                let node = |index: usize| {
                    let name = format!("node-{index}");
                    let resident = of_cpus(in_use)(pod(&format!("on-{name}"))).foreign().on_node(&name);
                    node(&name).cpus(room[index] + in_use).and(resident)
                };
                let mut world = World::configured(json!({"placement": {"strategy": strategy}}), node(0).and(node(1)));
                world.create_one_by_one(&gang);
                let has_room = |cpus| if (cpus == 10) == (room[0] == 12) { "node-0" } else { "node-1" };
                assert_eq!(world.nodes_of("mixed"), asks.map(has_room), "{room:?} {asks:?} {strategy}");
            }
        }
    }
}
