//! `tutti hero plan`, from files.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;
use crate::queues::words::*;

/// A suspended Job whose pods each fill a node.
fn on_nodes(name: &str, queue: &str, nodes: u32) -> Value {
    job(name, nodes, 8).in_queue(queue).set("spec.suspend", true)
}

/// Two teams own 4 nodes each, and fill them with Jobs of one node.
fn teams(others: impl IntoIterator<Item = Value>) -> Sim {
    let team = |name| [sharing(name, 32), on_nodes(name, name, 1).sim("replicas", "4")];
    roomy([team("a"), team("b")].concat().into_iter().chain([sharing("hero", 0)]).chain(others)).hero_plan()
}

fn policy() -> Value {
    hero_policy("big", "hero")
}

fn hero(nodes: u32) -> Value {
    on_nodes("frontier", "hero", nodes).at("2h")
}

fn first_policy(sim: &Sim) -> Value {
    sim.run().json["policies"][0].take()
}

#[track_caller]
fn has_rows(table: &str, expected: &[&str]) {
    let rows: Vec<_> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for start in expected {
        assert!(rows.iter().any(|row| row.starts_with(start)), "expected {start:?} in:\n{table}");
    }
}

#[test]
fn it_shows_what_each_donor_gives_when_the_hero_arrives() {
    let sim = teams([policy(), hero(6)]);
    let results = sim.run();
    assert_eq!((&results.json["at"], results.stderr.as_str()), (&json!("2026-01-01T02:00:00Z"), ""));
    let plan = &results.json["policies"][0]["plan"];
    assert_eq!([&plan["nodes"], &plan["victimCount"], &plan["lostGpuHours"]], [6, 6, 100]);
    let donor = |name| {
        json!({"kind": "ClusterQueue", "queue": name, "flavor": "any", "resource": GPU, "quota": "32",
               "quotaAfter": "8", "floor": "0", "victims": 3, "lostGpuHours": 50})
    };
    assert_eq!(plan["byDonor"], json!([donor("a"), donor("b")]));
    let rows = ["Hero Job default/frontier", "Nodes 6, and 0 spares", "ClusterQueue/a any nvidia.com/gpu 32 8 0 3 50"];
    has_rows(&sim.table(), &rows);
    has_rows(&sim.table(), &["Victims 6, with 100 GPU-hours lost", "Job default/a-"]);
}

#[test]
fn a_later_look_finds_more_work_to_lose_and_nobody_evicted_meanwhile() {
    let plan = first_policy(&teams([policy(), hero(6)]).with("--at 5h"))["plan"].take();
    assert_eq!([&plan["victimCount"], &plan["lostGpuHours"]], [6, 244]);
}

#[test]
fn a_hero_that_could_borrow_all_it_needs_has_a_plan_too() {
    let sim = roomy([sharing("a", 64), sharing("hero", 0), policy(), hero(6)]).hero_plan();
    assert_eq!(first_policy(&sim)["plan"]["byDonor"][0]["quotaAfter"], "16");
    has_rows(&sim.table(), &["Victims none"]);
}

#[test]
fn a_window_that_has_yet_to_open_is_planned_for() {
    let later = policy().set("spec.window.start", "2026-03-01T00:00:00Z").set("spec.spares", 1);
    let plan = first_policy(&teams([later, hero(6)]))["plan"].take();
    assert_eq!([&plan["nodes"], &plan["spares"]], [6, 1]);
}

#[test]
fn it_names_the_jobs_that_cannot_fit_while_the_hero_runs() {
    let sim = teams([policy(), on_nodes("wide", "a", 3).at("1h"), hero(6)]);
    let stranded = first_policy(&sim)["cannotFit"].take();
    assert_eq!(stranded.as_array().unwrap().len(), 1, "{stranded}");
    assert_eq!((&stranded[0]["name"], &stranded[0]["pods"]), (&json!("wide"), &json!(3)));
    has_rows(&sim.table(), &["CAN'T FIT", "Job default/wide a 3"]);
}

#[test]
fn a_blocked_hero_is_told_what_is_in_the_way() {
    let sim = teams([policy().set("spec.floors", json!({"a": {GPU: 24}})), hero(6)]);
    let shown = first_policy(&sim);
    let message = shown["message"].as_str().unwrap();
    assert!(shown["phase"] == "Blocked" && message.contains("floor"), "{shown}");
    has_rows(&sim.table(), &["Phase Blocked", message]);
}

#[test]
fn the_table_shows_some_victims_and_the_json_all() {
    let small = queued("small", "a", 1).sim("replicas", "128");
    let sim = cluster([sharing("a", 128), sharing("hero", 0), policy(), small, hero(15)]).with("--nodes 16x8");
    let sim = sim.hero_plan();
    assert_eq!(first_policy(&sim)["plan"]["victims"].as_array().unwrap().len(), 120);
    let table = sim.table();
    assert!(table.matches("Job default/small").count() == 20 && table.contains("For all 120, use -o json."), "{table}");
}

#[test]
fn a_trace_can_be_the_teams_work_and_the_hero() {
    let trace =
        "job_id,submission_time,duration,num_gpu,queue\nold,0,9h,32,a\nhuge,3600,9h,48,hero\nlate,7200,1h,8,a\n";
    let sim = roomy([sharing("a", 64), sharing("hero", 0), policy()]).file("jobs.csv", trace).hero_plan();
    has_rows(&sim.table(), &["Hero PodGroup default/huge", "Victims 1, with 35 GPU-hours lost"]);
}

#[test]
fn it_says_what_is_missing() {
    has_rows(&teams([hero(6)]).table(), &["The files have no HeroPolicy."]);
    assert_eq!(teams([hero(6)]).run().json["policies"], json!([]));
    for sim in [teams([policy()]), teams([policy(), hero(6)]).with("--at 1h")] {
        has_rows(&sim.table(), &["Phase Idle", "A plan needs a hero that waits"]);
    }
    let table = teams([hero_policy("big", "absent"), hero(6)]).table();
    assert!(table.contains("ClusterQueue absent, which doesn't exist") && !table.contains("A plan needs"), "{table}");
}

#[test]
fn one_policy_can_be_picked_and_bad_input_is_refused() {
    let both = || teams([hero_policy("another", "b"), policy(), hero(6)]);
    assert_eq!(first_policy(&both().with("--policy big"))["name"], "big");
    both().with("--policy bog").is_refused_with("there is no HeroPolicy bog; name one of another, big");
    teams([policy().set("spec.floor", json!({}))]).is_refused_with("unknown field `floor`");
    for flags in ["--at soon", "--now then", "--kubeconfig absent"] {
        assert_eq!(both().with(flags).command().output().unwrap().status.code(), Some(2), "{flags}");
    }
}

#[test]
fn a_users_text_is_harmless_in_both_formats() {
    let name = "x\u{1b}[2J\u{9b}\u{202e}";
    let objects = json!([hero_policy(name, "hero"), hero(6).set("metadata.name", name)]);
    let sim = teams([]).file("hero.json", objects.to_string());
    assert_eq!(first_policy(&sim)["name"], name);
    for output in [sim.table(), sim.run().stdout] {
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
}
