//! When a gang should start. An administrator's answer and the published one must agree.

use std::time::Duration;

use tutti::engine::Forecast;

use super::*;

#[track_caller]
fn estimate(world: &mut World, workload: &str) -> Value {
    world.pass(31);
    let (full, published) = (world.explain(workload), world.explain_to_user(workload));
    assert_eq!(full["estimate"]["startsAt"], published["estimate"]["startsAt"], "{full:#} {published:#}");
    full["estimate"].clone()
}

#[test]
fn it_starts_when_those_that_run_and_those_ahead_have_had_their_time() {
    let mut world = World::new(team(4, 16).and(declaring(queued_job("busy", 2, "a"), "1h")));
    let expected = [60, 90].map(|minutes| world.in_minutes(minutes));
    world.create(queued_job("first", 2, "a").spec(json!({"activeDeadlineSeconds": 1800})));
    world.create(queued_job("second", 2, "a").and(queued_job("third", 1, "a")));
    assert_eq!(["job/first", "job/second"].map(|text| estimate(&mut world, text)["startsAt"].clone()), expected);
    assert_eq!(estimate(&mut world, "job/third")["whyNot"], "Undeclared", "the second declares nothing");
}

#[test]
fn a_runtime_that_is_declared_or_changed_later_moves_the_estimate() {
    let mut world = World::new(nodes(1).and(job("busy", 1)).and(job("train", 1)));
    let expected = [60, 120].map(|minutes| world.in_minutes(minutes));
    assert_eq!(estimate(&mut world, "job/train")["whyNot"], "Undeclared");
    for (seconds, expected) in [3600, 7200].into_iter().zip(expected) {
        world.change(Kind::Job, "busy", |job| job["spec"]["activeDeadlineSeconds"] = seconds.into());
        assert_eq!(estimate(&mut world, "job/train")["startsAt"], expected);
    }
}

#[test]
fn room_that_will_be_saved_up_for_a_large_gang_delays_a_later_one() {
    let running = declaring(pod("short"), "1h").and(declaring(pod("long"), "3h"));
    let mut world = World::new(nodes(2).and(running));
    let expected = [180, 240, 60].map(|minutes| world.in_minutes(minutes));
    for (name, size, runtime) in [("large", 2, "1h"), ("slow", 1, "5h"), ("quick", 1, "1h")] {
        world.create(declaring(job(name, size), runtime));
    }
    let starts = ["job/large", "job/slow", "job/quick"].map(|text| estimate(&mut world, text)["startsAt"].clone());
    assert_eq!(starts, expected, "only the quick one ends in time to backfill");
}

#[test]
fn a_victim_that_comes_back_is_counted() {
    let running = priority(declaring(job("top", 1), "1h"), 20).and(declaring(job("low", 1), "10h"));
    let mut world = World::new(nodes(2).and(running));
    let expected = [60, 120 + 600].map(|minutes| world.in_minutes(minutes));
    world.create(priority(declaring(job("urgent", 2), "1h"), 10).and(job("last", 2)));
    assert_eq!(["job/urgent", "job/last"].map(|text| estimate(&mut world, text)["startsAt"].clone()), expected);
}

#[test]
fn without_a_date_it_says_whether_declared_runtimes_would_give_one() {
    let why_not = |blocker: Objects| {
        let mut world = World::new(nodes(2).and(declaring(job("brief", 1), "1h")).and(blocker));
        world.create(job("train", 2));
        estimate(&mut world, "job/train")
    };
    let undeclared = why_not(job("busy", 1));
    assert_eq!(undeclared["whyNot"], "Undeclared");
    assert_mentions(text(&undeclared["message"]), &["No estimate", "max-runtime"]);
    assert_eq!(why_not(pod("service").pod_spec(json!({"restartPolicy": "Always"})))["whyNot"], "Lasting");
    let mut world = World::new(nodes(1).and(queued_job("lost", 1, "nowhere")));
    assert_eq!(estimate(&mut world, "job/lost")["whyNot"], "NotInLine");
}

#[test]
fn a_preemptor_starts_when_its_victims_have_gone() {
    let mut world = World::new(nodes(1).and(pod("low").pod_spec(json!({"terminationGracePeriodSeconds": 600}))));
    world.slow_shutdown = true;
    world.create(priority(job("urgent", 1), 10));
    let answer = world.explain("job/urgent");
    assert_eq!([&answer["reason"]["code"], &answer["reason"]["source"]], ["AwaitingPreemption", "Cluster"]);
    assert_mentions(text(&answer["estimate"]["message"]), &["shutting down"]);
    assert_eq!(answer["remedies"], json!([]));
}

#[test]
fn where_nothing_is_declared_the_estimate_goes_by_past_runs_and_is_called_a_guess() {
    let mut world = World::new(nodes(1));
    world.run_in_turn(3, 3600, |name| job(name, 1));
    world.create(job("busy", 1));
    world.pass(600);
    world.create(job("train", 1));
    let estimate = estimate(&mut world, "job/train");
    assert_eq!([&estimate["isGuess"], &estimate["startsAt"]], [&json!(true), &json!("2027-01-15T12:00:00Z")]);
    assert_mentions(text(&estimate["message"]), &["This is a guess"]);
}

#[test]
fn a_patient_preemptor_is_told_until_when_it_waits() {
    let mut world = crate::delays::busy_node(json!({}));
    world.create(priority(job("urgent", 1), 10));
    let until = format_time(world.api.now + Duration::from_secs(300));
    world.pass(10);
    let answer = world.explain("job/urgent");
    assert_mentions(text(&answer["reason"]["message"]), &["preemption.patience", &until]);
    assert_eq!([&answer["estimate"]["startsAt"], &answer["notes"]], [&json!(until), &json!([])]);
}

#[test]
fn a_hero_starts_after_its_notice_and_its_donor_after_the_hero() {
    let queues = kueue_queue("a", 16).and(kueue_queue("hero", 0)).in_cohort("lab").and(flavor(DEFAULT_FLAVOR));
    let mut world = World::new(nodes(2).and(queues).and(queued_job("donor", 2, "a")));
    let (after_notice, after_hero) = (world.in_minutes(10), world.in_minutes(10 + 120));
    world.create(hero_policy("hero").spec(json!({"notice": "10m"})));
    world.create(declaring(queued_job("frontier", 2, "hero"), "2h"));
    world.pass(31);
    for answer in [world.explain("job/frontier"), world.explain_to_user("job/frontier")] {
        assert_eq!(text(&answer["estimate"]["startsAt"])[..16], text(&after_notice)[..16], "{answer:#}");
    }
    assert_mentions(text(&world.explain("job/donor")["summary"]), &["will be evicted at"]);
    world.pass(600);
    assert_eq!(world.explain("job/donor")["reason"]["code"], "Held");
    assert_eq!(text(&estimate(&mut world, "job/donor")["startsAt"])[..16], text(&after_hero)[..16]);
}

#[test]
fn those_behind_a_draining_hero_start_after_it_or_are_told_of_it() {
    for has_window in [false, true] {
        for runtime in [Some("20h"), None] {
            let queues = kueue_queue("a", 32).and(kueue_queue("hero", 0)).in_cohort("lab").and(flavor(DEFAULT_FLAVOR));
            let mut world = World::new(nodes(4).and(queues).and(declaring(queued_job("donor", 4, "a"), "3h")));
            let (opens, after_hero) = (world.in_minutes(10), world.in_minutes(10 + 20 * 60));
            let spec = if has_window {
                json!({"window": {"start": opens}, "drainAhead": "1h"})
            } else {
                json!({"notice": "10m"})
            };
            let hero = runtime.into_iter().fold(queued_job("frontier", 3, "hero"), declaring);
            world.create(hero_policy("hero").spec(spec).and(hero));
            world.create(priority(declaring(queued_job("train", 4, "a"), "1h"), 10));
            world.pass(31);
            for answer in [world.explain("job/train"), world.explain_to_user("job/train")] {
                let (time, why_not) = (&answer["estimate"]["startsAt"], &answer["estimate"]["whyNot"]);
                match runtime {
                    Some(_) => assert_eq!(text(time).get(..16), text(&after_hero).get(..16), "{answer:#}"),
                    None => assert_eq!(why_not, "BehindHero", "{answer:#}"),
                }
            }
        }
    }
}

#[test]
fn a_preemption_that_takes_its_time_is_told_as_it_is() {
    let slow = json!({"terminationGracePeriodSeconds": 600});
    let victim = declaring(queued_job("eval", 2, "a"), "6h").pod_spec(slow);
    let queues = team(2, 16).spec_of("ClusterQueue", json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    let mut world = World::new(queues.and(victim));
    world.slow_shutdown = true;
    world.create(priority(declaring(queued_job("urgent", 2, "a"), "3h"), 10));
    let preemptor = world.explain("job/urgent");
    assert_eq!((&preemptor["reason"]["code"], &preemptor["notes"]), (&json!("AwaitingPreemption"), &json!([])));
    let victim = world.explain_to_user("job/eval");
    assert!(victim["estimate"]["startsAt"].is_string(), "{victim:#}");
}

#[test]
fn a_blocker_that_is_shutting_down_is_said_to_be_so() {
    let mut world = World::new(nodes(2).and(declaring(pod("old"), "6h")).and(pod("busy")).and(job("train", 2)));
    world.slow_shutdown = true;
    let soon = world.in_minutes(10);
    world.change(Kind::Pod, "old", |pod| pod["metadata"]["deletionTimestamp"] = soon.clone());
    let blockers = &world.explain("job/train")["blockers"];
    assert_eq!((names(blockers), &blockers["first"][0]["shuttingDown"]), (vec!["old", "busy"], &json!(true)));
    assert_mentions(&world.answer_for_admin("job/train").to_text(), &["shutting down", "not declared"]);
}

#[test]
fn above_a_size_only_an_administrator_gets_an_estimate() {
    let mut world = World::new(nodes(1).and(declaring(job("busy", 1), "1h")).and(job("train", 1)));
    let date = world.in_minutes(60);
    let pods = Forecast::MAX_BULK / 2;
    // Slices make the plan tell the pods apart. Each Job needs all of one vast node, which is in use.
    let room = json!({"cpu": "1000000", "memory": "1000Ti", "pods": pods.to_string()});
    let vast = node("vast").with(json!({"status": {"allocatable": room}}));
    let vast = vast.with(json!({"status": {"allocatable": {GPU: "0"}}})).label("size", "vast");
    let wide =
        |name| queued_job(name, pods, "a").gpus(0).in_slices(2).pod_spec(json!({"nodeSelector": {"size": "vast"}}));
    let plenty = json!({"resourceGroups": [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": DEFAULT_FLAVOR, "resources": [
        {"name": "cpu", "nominalQuota": "1000000"}, {"name": "memory", "nominalQuota": "1000Ti"},
    ]}]}]});
    world.create(vast.and(pod("other").gpus(0).foreign().on_node("vast")));
    world.create(team(0, 8).spec_of("ClusterQueue", plenty).and(wide("vast")).and(wide("huge")));
    world.pass(31);
    let published = world.explain_to_user("job/train");
    assert_eq!((&published["estimate"]["whyNot"], &published["queue"]["place"]), (&json!("TooLarge"), &json!(1)));
    assert_eq!(world.explain("job/train")["estimate"]["startsAt"], date);
}
