//! What a run says about HeroPolicies.

use serde_json::json;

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
