//! Nothing that is written into a namespace, or said to its user, names another namespace's workloads.

use super::*;

const SECRET: &str = "secret-project";

fn theirs(objects: Objects) -> Objects {
    objects.in_namespace("rival")
}

/// The user's Job `own` is in the queue `a`, which the namespace `rival` shares. It also has `b` and `hero`.
fn shared(cluster_queues: impl Fn(Objects) -> Objects) -> World {
    let queues = cluster_queue("a", 16).and(cluster_queue("b", 16)).and(cluster_queue("hero", 0)).in_cohort("lab");
    let queues = preempting(queues, json!({"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}));
    let locals =
        theirs(["a", "b", "hero"].map(|text| local_queue(&format!("their-{text}"), text)).into_iter().collect());
    let mut world = World::new(nodes(4).and(flavor(DEFAULT_FLAVOR)).and(cluster_queues(queues)).and(locals));
    world.create(local_queue("a", "a"));
    world.slow_shutdown = true;
    world
}

impl World {
    /// All that the namespace's user can read. It must contain `expected`.
    #[track_caller]
    fn keeps_the_secret(&mut self, expected: &str) {
        self.pass(31);
        let objects = Kind::ALL.iter().flat_map(|&kind| self.api.all(kind)).chain(&self.api.events);
        let mut seen: String =
            objects.filter(|object| object["metadata"]["namespace"] == "default").map(Value::to_string).collect();
        seen += &self.explain_to_user("job/own").to_string();
        assert!(seen.contains(expected), "{expected} is not in {seen}");
        assert!(!seen.contains(SECRET), "{seen}");
    }
}

#[test]
fn a_victim_learns_the_kind_and_namespace_of_its_preemptor() {
    for preemptor in [queued_job(SECRET, 2, "their-b"), priority(queued_job(SECRET, 2, "their-a"), 10)] {
        let mut world = shared(|queues| queues);
        world.create(queued_job("own", 4, "a"));
        world.create(theirs(preemptor));
        world.keeps_the_secret("Preempted by a Job in namespace rival: ");
    }
}

#[test]
fn a_heros_victim_does_too_and_so_does_the_gang_that_is_held() {
    let mut world = shared(|queues| queues);
    world.create(queued_job("own", 2, "a").and(hero_policy("hero").spec(json!({"notice": "1m"}))));
    world.create(theirs(queued_job(SECRET, 4, "their-hero")));
    world.keeps_the_secret("for a Job in namespace rival, the hero of HeroPolicy hero. Write a checkpoint");
    world.slow_shutdown = false;
    world.pass(60);
    world.keeps_the_secret("Preempted for a Job in namespace rival");
    world.keeps_the_secret("Held: ");
}

#[test]
fn no_reason_names_whom_it_waits_for() {
    let mut world = shared(strict);
    world.create(theirs(queued_job(SECRET, 4, "their-b").pod_spec(json!({"terminationGracePeriodSeconds": 600}))));
    world.create(queued_job("own", 1, "a"));
    world.keeps_the_secret("AwaitingPreemption: ");

    let mut world = shared(strict);
    world.create(theirs(queued_job(&format!("{SECRET}-1"), 2, "their-a").and(queued_job(SECRET, 3, "their-a"))));
    world.create(queued_job("own", 1, "a"));
    world.keeps_the_secret("BehindInQueue: ");
    assert_eq!(names(&world.explain("job/own")["ahead"]), [SECRET], "an administrator does see it");

    let mut world = shared(|queues| queues);
    world.create(theirs(queued_job(&format!("{SECRET}-1"), 2, "their-a").and(queued_job(SECRET, 3, "their-a"))));
    world.pass(900);
    world.create(queued_job("own", 1, "a"));
    world.keeps_the_secret("Held: ");
}

#[test]
fn a_name_in_an_event_of_an_earlier_release_is_not_passed_on() {
    let mut world = shared(|queues| queues);
    world.create(queued_job("own", 4, "a"));
    world.slow_shutdown = false;
    world.create(theirs(queued_job(SECRET, 2, "their-b")));
    world.pass(2);
    let event = world.api.events.iter_mut().find(|event| event["reason"] == "Preempted").unwrap();
    event["message"] = format!("Preempted by Job rival/{SECRET}").into();
    let answer = world.explain_to_user("job/own").to_string();
    assert!(answer.contains("It was preempted") && !answer.contains(SECRET), "{answer}");
}
