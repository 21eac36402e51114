//! Starvation, missing objects, and what a waiting gang says.

use super::*;
use crate::api_server::{gang_of, holds};
use crate::starvation::start_under_a_stream;

#[test]
fn stream_of_small_jobs() {
    let start = |after, large: &Objects, restarts| {
        let settings = json!({"preemption": {"enable": false}, "queueing": {"holdAfter": after}});
        let small = |pod| ranked(of_cpus(1)(pod), LOW);
        start_under_a_stream(settings, cluster(nodes(1).cpus(8)), small, large.clone(), restarts)
    };
    let big_pod = ranked(of_cpus(8)(pod("large")), HIGH);
    assert_eq!(["1m", "never"].map(|after| start(after, &big_pod, false)), [Some(240), None]);
    assert_eq!([false, true].map(|restarts| start("0s", &big_pod, restarts)), [Some(180); 2]);
    each_way(&ALL_FORMS, |way| {
        assert_eq!(
            start("0s", &way.gang("large", 4, |objects| ranked(of_cpus(2)(objects), HIGH)), way.restarts),
            Some(180)
        );
    });
}

#[test]
fn pods_without_their_group() {
    each_way(&POD_GROUPS, |way| {
        let gang = way.gang("train", 3, of_gpus(8));
        let members = gang.iter().skip(1).cloned().map(Objects::from).collect();
        let mut world = World::new(nodes(13).and(members));
        world.waits_whole("train", "PodGroupNotFound: PodGroup train");

        // Its binds take several steps, and its group goes after the first.
        world.create_unnoticed(way.gang("doomed", 80, of_gpus(1)));
        world.deliver_watches();
        world.remove(way.group_kind().unwrap(), "doomed");
        // This one's goes before the scheduler has decided.
        world.create_unnoticed(way.gang("unborn", 2, of_gpus(1)));
        world.remove(way.group_kind().unwrap(), "unborn");

        way.midway(&mut world);
        world.pass(28);
        assert_eq!(world.bound("train"), 0);
        world.make_again(&gang);
        assert_eq!(world.bound("train"), 3);
        world.pass(600);
        world.waits_whole("unborn", "PodGroupNotFound: PodGroup unborn");
        assert_eq!((world.bound("doomed"), world.evictions()), (80, 0));
    });
}

#[test]
fn queue_gone() {
    each_way_with_queues(&ALL_FORMS, |way| {
        let kinds: &[Kind] = if way.is_kueue { &[Kind::ClusterQueue, Kind::LocalQueue] } else { &[Kind::VolcanoQueue] };
        for &kind in kinds {
            let gang = |queue, name, size| way.queued(queue, name, size, of_gpus(8));
            let queues = way.queue("q", GPU, "16").and(way.queue("r", GPU, "100"));
            let mut world = World::new(cluster(nodes(5)).and(queues.clone()).and(gang("q", "running", 2)));
            world.create(gang("q", "waiting", 2));
            world.remove(kind, "q");
            way.midway(&mut world);
            world.create(gang("r", "fits", 1));
            world.create(gang("r", "large", 3));
            world.waits_whole("large", "NoFit");
            world.waits_whole("waiting", "QueueNotFound");
            assert_mentions(&world.why("waiting"), &["Queue q"]);
            assert_eq!((world.bound("running"), world.bound("fits")), (2, 1));

            world.make_again(&queues);
            world.waits_whole("waiting", "QuotaExceeded");
            assert_eq!(world.used("q", GPU), 16);
            world.finish("fits");
            world.finish("running");
            assert_eq!((world.bound("large"), world.bound("waiting"), world.evictions()), (3, 2, 0));
        }
    });
}

#[test]
fn says_nothing_useful() {
    each_way_with_queues(&ALL_FORMS, |way| {
        let running = way.queued_pod("team", "running").gpus(6);
        let mut world = World::new(cluster(nodes(4)).and(way.queue("team", GPU, "8")).and(running));
        world.create(way.queued("team", "train", 2, of_gpus(2)));
        way.midway(&mut world);
        let mut messages = vec![world.why("train")];
        match way.form {
            // Only Volcano's PodGroup has conditions.
            Form::Volcano => {
                let status = world.group_status(Kind::VolcanoPodGroup, "train");
                messages.push(text(&status["conditions"][0]["message"]).to_owned());
                assert_eq!(world.condition("train")["reason"], "QuotaExceeded", "an autoscaler would buy nodes");
            }
            Form::PlainPods => {}
            _ => messages.push(world.told("train", "FailedScheduling")),
        }
        for message in messages {
            assert_mentions(&message, &["QuotaExceeded", "Queue team", "4 nvidia.com/gpu", "has 2 left"]);
        }

        world.finish("running");
        world.pass(2);
        assert_eq!(world.bound("train"), 2);
        let members = world.api.all(Kind::Pod).filter(|pod| gang_of(pod) == "train");
        let group = way.group_kind().map(|kind| world.object(kind, "train"));
        assert!(members.chain(group).all(|member| !member["status"].to_string().contains("QuotaExceeded")));
        assert!(way.form != Form::Volcano || holds(group.unwrap(), "Scheduled").is_some());
    });
}
