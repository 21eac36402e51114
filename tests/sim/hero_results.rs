//! What a run says about HeroPolicies.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;
use crate::queues::words::*;

#[test]
fn a_faulty_policy_gives_a_warning_and_the_run_goes_on() {
    let backwards = json!({"start": "2026-02-01T00:00:00Z", "end": "2026-01-01T00:00:00Z"});
    for (policies, words) in [
        (vec![hero_policy("p", "absent")], "spec.queue names ClusterQueue absent"),
        (vec![hero_policy("p", "a").set("spec.window", backwards)], "spec.window ends before it starts"),
        (vec![hero_policy("p", "a"), hero_policy("q", "a")], "HeroPolicy q competes"),
    ] {
        let results = roomy(policies.into_iter().chain([sharing("a", 8), queued("train", "a", 1).lasting("1h")])).run();
        results.has_said(&format!("warning: input.yaml: HeroPolicy p is inactive: {words}"));
        assert_eq!(results.fate("train"), "Finished");
    }
}

#[test]
fn only_a_run_with_a_policy_lists_heroes() {
    let plain = [sharing("a", 8), queued("train", "a", 1)];
    assert_eq!(roomy(plain.clone()).run().json.get("heroes"), None);
    let results = roomy(plain.into_iter().chain([sharing("hero", 0), hero_policy("p", "hero")])).run();
    assert_eq!((&results.json["heroes"][0]["name"], results.stderr.as_str()), (&json!("p"), ""));
}

/// A team's Job fills the cluster from second 0, and a hero for all of it comes at 1h.
fn eviction(hero: Value) -> Sim {
    let team = queued("team", "a", 8).lasting("3h");
    cluster([sharing("a", 8), sharing("hero", 0), hero_policy("big", "hero"), team, hero.at("1h")]).with("--nodes 1x8")
}

#[test]
fn a_hero_that_succeeds_gives_its_nodes_back_at_once_and_its_phases_are_listed() {
    let sim = eviction(queued("frontier", "hero", 8).lasting("1h"));
    let results = sim.run();
    assert_eq!(results.runs("team"), ["0-3900: 8", "7500-18300: 8"]);
    let hero = &results.json["heroes"][0];
    let phases: Vec<_> =
        hero["phases"].as_array().unwrap().iter().map(|value| json!([value["at"], value["phase"]])).collect();
    assert_eq!(json!(phases), json!([[0, "Idle"], [3600, "Draining"], [3900, "Running"], [7500, "Idle"]]));
    assert_eq!(hero["plan"]["nodes"], 1);
    let table = sim.table();
    assert!(table.contains("1h    Draining") && table.contains("Lost work    8.7 GPU-hours"), "{table}");
}

#[test]
fn a_policys_status_does_not_prolong_a_run() {
    let closing = hero_policy("big", "hero").set("spec.window.end", "2026-02-01T00:00:00Z");
    let results = roomy([sharing("a", 8), sharing("hero", 0), closing, queued("endless", "a", 1).at("1h")]).run();
    assert_eq!(results.summary()["endedAt"], 3600);
}

#[test]
fn a_traces_job_backfills_a_drain_only_if_its_runtime_is_declared() {
    let policy =
        hero_policy("big", "hero").set("spec.window.start", "2026-01-01T05:00:00Z").set("spec.drainAhead", "5h");
    let trace = "job_id,submission_time,duration,num_gpu,queue\nfirst,0,1h,8,a\nlone,7200,1h,8,a\ngang,10800,1h,16,a\n";
    let hero = queued("frontier", "hero", 16).at("10m").lasting("1h");
    let queues = [sharing("a", 16), sharing("hero", 0).limit("borrowingLimit", 0)];
    let sim = cluster(queues.into_iter().chain([policy, hero])).file("jobs.csv", trace).with("--nodes 2x8");
    assert_eq!(sim.run().gang("lone")["startedAt"], 6 * 3600);
    let results = sim.with("--declare-runtimes").run();
    assert_eq!(["lone", "gang", "frontier"].map(|name| results.gang(name)["startedAt"].clone()), [7200, 10800, 18000]);
}
