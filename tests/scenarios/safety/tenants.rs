//! What a namespace may write passes no quota, and spends nobody else's.

use super::*;

const CHARGE: &str = "scheduling.tutti.dev/charge";

/// The ClusterQueue `b`, which admits only the namespace of that name.
fn other_team() -> Objects {
    let only_theirs = json!({"namespaceSelector": {"matchLabels": {"team": "b"}}});
    namespace("b").label("team", "b").and(cluster_queue("b", 8).spec(only_theirs))
}

#[test]
fn nothing_that_a_pod_says_spends_a_queue_that_does_not_admit_it() {
    let forged = "queue=ClusterQueue/b,flavors=default,cpu=1000,memory=1073741824";
    let thieves = pod("edited")
        .and(pod("created").annotation(CHARGE, forged))
        .and(pod("pinned").on_node("node-3").in_local_queue("door").annotation(CHARGE, forged));
    let mut world = World::new(team(4, 0).and(other_team()).and(local_queue("door", "b")).and(thieves));
    world.change(Kind::Pod, "edited", |pod| pod["metadata"]["annotations"][CHARGE] = forged.into());
    assert_eq!(world.gpus_used("b"), 0);
    world.restart();
    world.settle();
    assert_eq!(world.gpus_used("b"), 0);
}

#[test]
fn dropping_the_label_and_the_annotation_escapes_no_quota() {
    for is_down in [false, true] {
        let mut world = World::new(team(2, 8).and(pods("sly", 2).in_local_queue("a")));
        if is_down {
            world.pass(1);
            world.kill();
        }
        world.api.change(Kind::Pod, "sly-0", |pod| {
            remove(pod, "labels", QUEUE_LABEL);
            remove(pod, "annotations", CHARGE);
        });
        world.pass(1);
        world.restart();
        world.pass(60);
        assert_eq!((world.bound("sly"), world.gpus_used("a")), (1, 8));
    }
}

#[test]
fn a_waiting_workload_stays_in_its_queue_until_it_names_another() {
    let stopped = team(2, 8).spec_of("ClusterQueue", json!({"stopPolicy": "Hold"}));
    let group = volcano_group("work", 1).in_local_queue("a").and(pod("work").in_volcano_group("work"));
    for (kind, work) in [
        (Kind::Job, job("work", 1).in_local_queue("a")),
        (Kind::Job, queued_job("work", 1, "a")),
        (Kind::Pod, pod("work").in_local_queue("a")),
        (Kind::VolcanoPodGroup, group),
    ] {
        let mut world = World::new(stopped.clone().and(kueue_queue("open", 8)).and(work));
        world.change(kind, "work", |object| remove(object, "labels", QUEUE_LABEL));
        world.pass(2);
        world.restart();
        world.pass(60);
        assert_eq!(world.bound("work"), 0, "{kind:?}");
        world.change(kind, "work", |object| object["metadata"]["labels"][QUEUE_LABEL] = "open".into());
        assert_eq!((world.bound("work"), world.gpus_used("open")), (1, 8), "{kind:?}");
    }
}

#[test]
fn a_pod_may_grow_in_place_only_within_its_quota() {
    let with_cpus = |mut queue: Value, cpus: &str| {
        queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][1]["nominalQuota"] = cpus.into();
        queue
    };
    let resize = |cpus: &'static str| {
        move |pod: &mut Value| {
            pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpus, "memory": "1Gi"}})
        }
    };
    for is_down in [false, true] {
        let mut world = World::new(team(1, 8).and(pod("grower").gpus(0).in_local_queue("a")));
        world.change(Kind::ClusterQueue, "a", |queue| *queue = with_cpus(queue.take(), "8"));
        world.change(Kind::Pod, "grower", resize("6"));
        world.pass(2);
        world.change(Kind::ClusterQueue, "a", |queue| *queue = with_cpus(queue.take(), "4"));
        world.restart();
        world.pass(2);
        assert_eq!(world.bound("grower"), 1, "lowering a quota evicts nothing");

        if is_down {
            world.kill();
        }
        world.change(Kind::Pod, "grower", resize("64"));
        if is_down {
            world.restart();
        }
        assert_mentions(&world.told("grower", "OverQuota"), &["resized in place", "ClusterQueue a", "60 cpu"]);
        assert_eq!(world.bound("grower"), 0);
    }
}
