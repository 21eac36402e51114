//! Gangs that `feedback` fails.

use crate::harness::Sim;
use crate::objects::*;

#[test]
fn a_failed_gang_ends_with_its_reason_and_is_counted() {
    let work =
        [job("long", 1, 8).lasting("1h"), job("late", 2, 4), pod("huge", 9), pod("next", 8).at("50m").lasting("1m")];
    let sim = Sim::of(work).with("--nodes 1x8").config("feedback: {failNeverFits: true, failAfter: 30m}");
    let results = sim.run();
    for (name, second, code) in [("huge", 10, "NeverFits"), ("late", 1800, "NoFit")] {
        let gang = results.gang(name);
        assert!(
            gang["finishedAt"] == second && gang["reason"]["code"] == code && gang["startedAt"].is_null(),
            "{gang}"
        );
    }
    assert_eq!(results.runs("next"), ["3600-3660: 1"]);
    assert_eq!((&results.summary()["failed"], results.stderr.as_str()), (&2.into(), ""));
    assert!(sim.table().contains("huge failed. NeverFits: "));
}

#[test]
fn time_spent_running_is_not_waiting() {
    let work = [pod("low", 8).lasting("3h"), pod("high", 8).set("spec.priority", 9).at("2h").lasting("10m")];
    let results = Sim::of(work).with("--nodes 1x8").config("feedback: {failAfter: 30m}").run();
    assert_eq!(results.runs("low"), ["0-7200: 1", "7800-18600: 1"]);
}
