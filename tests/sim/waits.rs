//! Percentiles, fragmentation, and what the waiting time was spent on.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

#[test]
fn percentiles_are_given_by_queue_and_by_size() {
    let rows: String = (0..20).map(|job| format!("j{job},0,100,16,{}\n", if job < 10 { "a" } else { "b" })).collect();
    let results =
        Sim::of_trace(format!("id,submit,duration,gpus,queue\n{rows}cpu,0,100,0,a\nodd,2000,360,3,c\n")).run();
    assert_eq!(results.summary()["wait"], json!({"p50": 800, "p90": 1700, "p95": 1800, "p99": 1900, "max": 1900}));
    let b = json!({
        "name": "b", "gangs": 10, "finished": 10, "pending": 0, "preemptions": 0, "gpuHours": 4.444444,
        "lostGpuHours": 0.0, "wait": {"p50": 1400, "p90": 1800, "p95": 1900, "p99": 1900, "max": 1900},
        "waitedFor": {"NoFit": 14500},
    });
    assert_eq!(results.json["queues"][1], b);
    let sizes = results.json["sizes"].as_array().unwrap().iter();
    let sizes: Vec<_> = sizes.map(|size| json!([size["minGpus"], size["maxGpus"], size["gangs"]])).collect();
    assert_eq!(json!(sizes), json!([[0, 0, 1], [3, 4, 1], [9, 16, 20]]));
}

#[test]
fn a_gang_that_never_starts_counts_with_its_wait_so_far_and_its_size() {
    let results = Sim::of([job("big", 4, 8), pod("old", 1).running_on("node-0")]).with("--nodes 2x8 --until 1h").run();
    assert_eq!(results.summary()["wait"]["p50"], 3600);
    assert_eq!(results.gang("big")["waitedFor"], json!({"NeverFits": 3600}));
    assert_eq!(results.json["sizes"][1]["maxGpus"], 32);
}

#[test]
fn fragmentation_is_what_idles_on_partly_used_nodes() {
    let fragmentation = |strategy| {
        let sim = Sim::of_trace("id,submit,duration,gpus\na,0,100,4\nb,0,50,4\ncpu,0,100,0\n");
        sim.with(&format!("--set placement.strategy={strategy}")).run().summary()["fragmentation"].clone()
    };
    assert_eq!((fragmentation("Pack"), fragmentation("Spread")), (json!(0.125), json!(0.375)));
}

#[test]
fn a_wait_is_split_where_its_reason_changes() {
    let trace = "id,submit,duration,gpus\nfirst,0,100,12\nsecond,10,100,16\nthird,20,100,16\nsmall,30,10,1\n";
    let results = Sim::of_trace(trace).with("--set queueing.defaultOrder=StrictFIFO").run();
    assert_eq!(results.gang("third")["waitedFor"], json!({"BehindInQueue": 80, "NoFit": 100}));
    assert_eq!(results.gang("small")["waitedFor"], json!({"BehindInQueue": 170, "NoFit": 100}));
}

#[test]
fn the_wait_after_an_eviction_counts_too() {
    let results = Sim::of_trace("id,submit,duration,gpus,priority\nlow,0,100,16,0\nhigh,40,30,16,9\n").run();
    assert_eq!(results.gang("low")["waitedFor"], json!({"NoFit": 30}));
    assert_eq!(results.summary()["wait"]["max"], 0);
}

/// Its gangs come and go at multiples of the step.
fn crowded_day(seed: u64) -> Sim {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut row = |job: u64| {
        let (gpus, queue) =
            ([1, 2, 4, 8, 8, 16, 24][random.usize(..7)], ["a", "a", "b", "b", "b", "gone"][random.usize(..6)]);
        format!("j{job},{},{},{gpus},{queue}\n", job / 3 * STEP, random.u64(1..6) * STEP)
    };
    let trace = format!("id,submit,duration,gpus,queue\n{}", (0..36).map(&mut row).collect::<String>());
    let policy = json!({"queue": {"kind": "ClusterQueue", "name": "hero"}, "notice": "15m"});
    let mut hero = job("hero", 2, 8).set("spec.suspend", true).at("1h30m").lasting("1h");
    hero["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "hero"});
    let heroes = [object("scheduling.tutti.dev/v1alpha1", "HeroPolicy", "big").set("spec", policy), hero];
    Sim::of(team("hero", 0).into_iter().chain(heroes)).file("jobs.csv", trace).file("queues.json", two_teams(16, 16))
}

const STEP: u64 = 900;

/// The slow and obvious way: stop the run at every instant, and read the reasons of the pending gangs.
#[test]
fn the_time_by_reason_is_what_the_scheduler_says_in_each_instant() {
    // Patience and backoff go by five minutes.
    const INSTANT: u64 = 300;
    const STEPS: u64 = 54;
    let mut codes = Vec::new();
    for (seed, flags) in
        [(1, "--nodes 4x8"), (2, "--nodes 3x8 --set queueing.defaultOrder=StrictFIFO"), (3, "--nodes 5x8")]
    {
        let sim = crowded_day(seed).with(flags);
        let gangs_at = |step: u64| {
            let results: Value =
                serde_json::from_str(&sim.prints(&format!("-o json --until {}s", step * INSTANT))).unwrap();
            results["gangs"].as_array().unwrap().clone()
        };
        let mut expected: BTreeMap<String, BTreeMap<String, u64>> = BTreeMap::new();
        for gang in (0..STEPS).flat_map(gangs_at).filter(|gang| gang["state"] == "Pending") {
            let code = gang["reason"]["code"].as_str().unwrap();
            *expected.entry(gang["name"].to_string()).or_default().entry(code.into()).or_default() += INSTANT;
            codes.push(code.to_owned());
        }
        for gang in gangs_at(STEPS) {
            let expected = expected.remove(&gang["name"].to_string()).unwrap_or_default();
            assert_eq!(gang["waitedFor"], json!(expected), "{} with seed {seed}", gang["name"]);
        }
    }
    for code in ["QueueNotFound", "AwaitingPreemption", "QuotaExceeded", "BehindInQueue", "Held", "NoFit"] {
        assert!(codes.iter().any(|other| other == code), "no gang waited as {code}");
    }
}

/// If the younger holds came back before the older gang's turn, choosing among them would never end.
#[test]
fn a_starving_gang_gets_the_room_that_younger_ones_of_other_queues_give_up() {
    let rows = "a,0,30m,8,q0\nb,1m,80m,6,q1\nc,2m,20m,12,q2\nd,17m,50m,17,q3\n\
                e,19m,1h,13,q4\nf,20m,10m,10,q4\ng,21m,90m,18,q5\nh,22m,70m,17,q3\n";
    let sim = Sim::new().file("jobs.csv", format!("id,submit,duration,gpus,queue\n{rows}")).with("--nodes 3x8");
    let results = sim.run();
    // The queues take turns, so the second gangs of q3 and q4 come after the first of q5.
    let starts = ["c", "d", "e", "g", "h", "f"].map(|name| results.gang(name)["startedAt"].clone());
    assert_eq!(starts, [1800, 3000, 6000, 9600, 15_000, 19_200]);
}

#[test]
fn when_reasons_are_sampled_it_says_so_and_loses_no_time() {
    let lost = (0..1000).map(|job| format!("lost{job},0,1,1,gone\n"));
    let late = (0..60).map(|job| format!("late{job},{},3,8,a\n", 1_000_000 + job));
    let trace = format!("id,submit,duration,gpus,queue\n{}", lost.chain(late).collect::<String>());
    let results = Sim::of_trace(trace).file("queues.json", two_teams(8, 8)).run();
    assert_eq!(results.summary()["reasonsAreSampled"], true);
    for gang in results.json["gangs"].as_array().unwrap() {
        let until = gang["startedAt"].as_u64().or(results.summary()["endedAt"].as_u64()).unwrap();
        let booked: u64 = gang["waitedFor"].as_object().unwrap().values().map(|value| value.as_u64().unwrap()).sum();
        assert_eq!(booked, until - gang["submittedAt"].as_u64().unwrap(), "{gang}");
    }
}
