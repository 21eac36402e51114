//! What is charged to a queue, and from when until when.

use super::*;

fn asking(resources: Value) -> impl Fn(Objects) -> Objects {
    move |objects| objects.pod_spec(json!({"containers": [{"name": "main", "resources": resources}]}))
}

#[test]
fn scattered_free_room() {
    each_way_with_queues(&ALL_FORMS, |way| {
        for residents_are_charged in [true, false] {
            let resident = |node: &str| {
                let name = format!("on-{node}");
                of_cpus(3)(if residents_are_charged { way.queued_pod("q", &name) } else { pod(&name) }).on_node(node)
            };
            let residents = resident("node-0").and(resident("node-1"));
            let mut world = World::new(cluster(nodes(2).cpus(4)).and(way.queue("q", "cpu", "8")).and(residents));
            let before = if residents_are_charged { 6000 } else { 0 };
            world.create(way.queued("q", "large", 1, of_cpus(2)));
            world.waits_whole("large", "NoFit");
            way.midway(&mut world);
            assert_eq!(world.used("q", "cpu"), before);
            world.create(way.queued("q", "small", 1, of_cpus(1)));
            assert_eq!((world.bound("large"), world.bound("small"), world.used("q", "cpu")), (0, 1, before + 1000));
        }
    });
}

#[test]
fn sidecar() {
    let sidecar = json!({"name": "side", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
    let dress = |objects| of_cpus(4)(objects).pod_spec(json!({"initContainers": [sidecar]}));
    each_way_with_queues(&ALL_FORMS, |way| {
        for (on_node, in_queue, code) in [(9, "100", "NoFit"), (100, "9", "QuotaExceeded")] {
            let mut world = World::new(cluster(nodes(1).cpus(on_node)).and(way.queue("q", "cpu", in_queue)));
            world.create(way.queued("q", "first", 1, dress));
            way.midway(&mut world);
            world.create(way.queued("q", "second", 1, dress));
            world.waits_whole("second", code);
            assert_eq!((world.bound("first"), world.used("q", "cpu")), (1, 5000));
        }
    });
}

#[test]
fn limits_only() {
    let range = object("v1", "LimitRange", "defaults")
        .spec(json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}));
    each_way_with_queues(&[Form::Job, Form::JobSet], |way| {
        let job = |name| way.queued("q", name, 1, asking(json!({"limits": {"cpu": "3"}})));
        let queue = way.queue("q", "cpu", "4").and(range.clone());
        let mut world = World::new(cluster(nodes(1)).and(queue).and(job("first")).and(job("second")));
        way.midway(&mut world);
        world.waits_whole("second", "QuotaExceeded");
        assert_eq!((world.bound("first"), world.used("q", "cpu")), (1, 3000));
        world.finish("first");
        assert_eq!((world.bound("second"), world.used("q", "cpu")), (1, 3000));
    });
}

#[test]
fn huge_quantities() {
    each_way_with_queues(&ALL_FORMS, |way| {
        let small = way.queued("q", "small", 1, asking(json!({"requests": {"cpu": "500m"}})));
        let mut world = World::new(cluster(nodes(1)).and(way.queue("q", "cpu", "1E")).and(small));
        way.midway(&mut world);
        assert_eq!((world.bound("small"), world.used("q", "cpu")), (1, 500));

        // Only the quota is in its way, and the sum is 2 to the 64th.
        let vast = nodes(4).with(json!({"status": {"allocatable": {"memory": "4Ei"}}}));
        let huge = way.queued("q", "huge", 4, asking(json!({"requests": {"memory": "4Ei"}})));
        let mut world = World::new(cluster(vast).and(way.queue("q", "memory", "8Gi")).and(huge));
        way.midway(&mut world);
        world.waits_whole("huge", "NeverFits");
        assert_mentions(&world.why("huge"), &["16Ei", "8Gi"]);
        assert_eq!(world.used("q", "memory"), 0);
    });
}

#[test]
fn terminating_pods() {
    let slow =
        |priority| move |objects| ranked(objects, priority).pod_spec(json!({"terminationGracePeriodSeconds": 60}));
    each_way_with_queues(&ALL_FORMS, |way| {
        // With a second node, only the quota keeps the two apart.
        for node_count in [1, 2] {
            let queue = way.queue("q", GPU, "8");
            let mut world = World::new(cluster(nodes(node_count)).and(queue).and(way.queued("q", "old", 1, slow(LOW))));
            world.slow_shutdown = true;
            world.pass(10);
            world.create(way.queued("q", "new", 1, slow(HIGH)));
            for second in 10..70 {
                assert_eq!((world.bound("new"), world.used("q", GPU)), (0, 8), "at second {second}");
                if second == 40 {
                    way.midway(&mut world);
                }
                world.pass(1);
            }
            world.api.stop_terminating_pods();
            world.settle();
            assert_eq!((world.bound("new"), world.used("q", GPU), world.evictions()), (1, 8, 1));
        }
    });
}

#[test]
fn finished_pods() {
    each_way_with_queues(&ALL_FORMS, |way| {
        let gang = |name| way.queued("q", name, 4, of_cpus(1));
        let mut world = World::new(cluster(nodes(1)).and(way.queue("q", "cpu", "4")).and(gang("first")));
        world.create(gang("second"));
        world.pass(48);
        world.waits_whole("second", "QuotaExceeded");
        let finished = world.bound_pods("first");
        world.finish("first");
        assert_eq!((world.bound("second"), world.used("q", "cpu")), (4, 4000));

        way.midway(&mut world);
        world.create(gang("third"));
        for pod in finished {
            world.remove(Kind::Pod, &pod);
            assert_eq!((world.bound("third"), world.used("q", "cpu")), (0, 4000));
        }
        world.finish("second");
        world.finish("third");
        assert_eq!(world.used("q", "cpu"), 0);
        way.midway(&mut world);
        assert_eq!(world.used("q", "cpu"), 0);
    });
}

#[test]
fn wrong_min_resources() {
    each_way_with_queues(&POD_GROUPS, |way| {
        let gang = |each, declared: &str| {
            way.queued("q", "train", 2, of_cpus(each)).spec_of("PodGroup", json!({"minResources": {"cpu": declared}}))
        };
        let mut world = World::new(cluster(nodes(2)).and(way.queue("q", "cpu", "8")));
        world.create_one_by_one(&gang(6, "2"));
        way.midway(&mut world);
        world.waits_whole("train", "NeverFits");
        assert_mentions(&world.says("train"), &["12 cpu"]);
        assert_eq!(world.used("q", "cpu"), 0);

        let mut world = World::new(cluster(nodes(2)).and(way.queue("q", "cpu", "8")).and(gang(3, "100")));
        assert_eq!((world.bound("train"), world.used("q", "cpu")), (2, 6000), "to declare too much is as harmless");
    });
}
