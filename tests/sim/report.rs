//! `--report`, as far as it needs no browser. `tests/browser` has the rest.

use std::fs;

use crate::harness::Sim;

const TRACE: &str = "id,submit,duration,gpus\nx,0,90,16\n<script>y</script>,0,90,16\n";

#[test]
fn the_report_changes_no_result_and_is_the_same_each_time() {
    let sim = Sim::of_trace(TRACE);
    assert_eq!(sim.prints("-o json --report a.html"), sim.prints("-o json"));
    sim.prints("--report b.html");
    let [first, second] = ["a.html", "b.html"].map(|name| fs::read_to_string(sim.path(name)).unwrap());
    assert!(first == second && first.contains("&lt;script&gt;y") && !first.contains("<script"));
}

#[test]
fn a_report_never_replaces_the_input() {
    let sim = Sim::of_trace(TRACE).with("--report jobs.csv");
    sim.is_refused_with("it would replace a file that is not .html");
    assert_eq!(fs::read_to_string(sim.path("jobs.csv")).unwrap(), TRACE);
    Sim::of_trace(TRACE).with("--report out/a.html").is_refused_with("there is no folder out");
}
