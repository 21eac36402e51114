//! `tutti-sim compare`.

use serde_json::{Value, json};

use crate::harness::Sim;

const TRACE: &str = "id,submit,duration,gpus,queue\none,0,3600,16,a\ntwo,0,3600,16,b\n";

#[test]
fn each_case_has_the_figures_of_a_run_of_its_own() {
    let compared = Sim::of_trace(TRACE).asking("compare").with("--vs 4x8 --vs name=tiny,nodes=1x8").run();
    let cases = compared.json["cases"].as_array().unwrap();
    let names: Vec<_> = cases.iter().map(|case| json!([case["name"], case["settings"]])).collect();
    assert_eq!(json!(names), json!([["base", []], ["nodes=4x8", ["nodes=4x8"]], ["tiny", ["nodes=1x8"]]]));
    for (case, nodes) in cases.iter().zip(["2x8", "4x8", "1x8"]) {
        let alone = Sim::new().file("jobs.csv", TRACE).with("--nodes").with(nodes).run().json;
        ["summary", "queues", "sizes"].into_iter().for_each(|field| assert_eq!(case[field], alone[field]));
    }
}

#[test]
fn the_table_shows_changes_overall_and_for_each_queue() {
    let table = Sim::of_trace(TRACE).asking("compare").with("--set name=today --vs 4x8").table();
    let lines: Vec<_> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let of_b = &lines[lines.iter().position(|line| line == "QUEUE b today nodes=4x8").unwrap()..];
    assert!(lines.contains(&"Nodes 2 4 (+2)".into()) && of_b.contains(&"NoFit 1h 0s (-1h)".into()), "{table}");
}

#[test]
fn all_cases_see_what_came_through_a_pipe() {
    let cases =
        Sim::new().asking("compare").stdin(TRACE).with("--nodes 2x8 --vs 3x8 --vs 4x8").run().json["cases"].take();
    let gangs: Vec<&Value> = cases.as_array().unwrap().iter().map(|case| &case["summary"]["gangs"]).collect();
    assert_eq!(gangs, [2, 2, 2]);
}

#[test]
fn a_warning_is_given_once() {
    let results = Sim::of_trace("id,submit,duration,gpus\nx,0,9,1.5\n").asking("compare").with("--vs 3x8").run();
    assert_eq!(results.stderr.lines().count(), 1, "{}", results.stderr);
}

#[test]
fn cases_must_be_there_and_differ_in_name() {
    let compare = || Sim::of_trace(TRACE).asking("compare");
    compare().is_refused_with("--vs: is missing");
    compare().with("--vs 3x8 --vs 3x8").is_refused_with("two cases are called nodes=3x8");
    (1..=12).fold(compare(), |sim, nodes| sim.with(&format!("--vs {nodes}x8"))).is_refused_with("use tutti-sim sweep");
}
