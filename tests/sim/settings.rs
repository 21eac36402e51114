//! What `--set`, `--vs` and `--vary` can change. Each setting must give what editing the files would.

use serde_json::json;

use crate::harness::Sim;
use crate::objects::*;

const TRACE: &str = "id,submit,duration,gpus,queue\na1,0,900,16,a\na2,0,900,8,a\nb1,60,900,16,b\nb2,90,60,1,b\n";

fn teams(a: u32, b: u32) -> Sim {
    Sim::of_trace(TRACE).file("queues.json", two_teams(a, b))
}

#[test]
fn a_quota_can_be_set_by_name_by_field_or_by_file() {
    let edited = teams(16, 8).run().stdout;
    assert_ne!(teams(8, 8).run().stdout, edited);
    for setting in [
        "quota.a=16",
        "clusterqueue/a:spec.resourceGroups[0].flavors[0].resources[0].nominalQuota=16",
        "file=more.json",
        "more.json",
    ] {
        let sim = teams(8, 8).write("more.json", team("a", 16)[0].to_string()).with("--set").with(setting);
        assert_eq!(sim.run().stdout, edited, "{setting}");
    }
}

#[test]
fn a_volcano_queue_s_quota_is_what_it_deserves() {
    let queues = |deserved| {
        let queue = |name| object("scheduling.volcano.sh/v1beta1", "Queue", name);
        json!([queue("a"), queue("b").set("spec.deserved", json!({"nvidia.com/gpu": deserved}))]).to_string()
    };
    let run = |deserved, flags| Sim::of_trace(TRACE).file("queues.json", queues(deserved)).with(flags).run().stdout;
    assert_eq!(run(1, "--set quota.b=16"), run(16, "--set name=same"));
    assert_ne!(run(1, "--set quota.b=16"), run(1, "--set name=same"));
}

#[test]
fn quotas_scale_to_the_cluster() {
    assert_eq!(teams(1, 3).with("--scale-quotas").run().stdout, teams(4, 12).run().stdout);
    Sim::of_trace(TRACE).with("--scale-quotas").is_refused_with("no ClusterQueue or Cohort has a quota of GPUs");
}

#[test]
fn the_configuration_can_be_set_by_field_or_by_file() {
    let strict = "queueing: {defaultOrder: StrictFIFO}";
    let trace = "id,submit,duration,gpus\nx,0,99,12\ny,1,99,16\nz,2,9,1\n";
    let edited = Sim::of_trace(trace).config(strict).run().stdout;
    assert_ne!(Sim::of_trace(trace).run().stdout, edited);
    for setting in ["queueing.defaultOrder=StrictFIFO", "config=strict.yaml", "strict.yaml"] {
        assert_eq!(Sim::of_trace(trace).write("strict.yaml", strict).with("--set").with(setting).run().stdout, edited);
    }
}

#[test]
fn files_and_objects_can_be_left_out() {
    let sim = || Sim::of([node("n", 8), pod("p", 1)]).file("more/q.json", pod("q", 1).to_string());
    assert_eq!(sim().with("--set without=more").run().names(), ["p"]);
    assert_eq!(sim().with("--set without=Pod/default/p").run().names(), ["q"]);
}

#[test]
fn an_edited_object_keeps_its_place_and_annotations_stay_text() {
    let sim = Sim::of([node("n", 8), pod("p", 8).lasting("1m"), pod("q", 8).lasting("1m")]);
    let results =
        sim.with("--set Pod/p:metadata.annotations[sim.tutti.dev/replicas]=2,Pod/q:metadata.annotations=null").run();
    assert_eq!((results.names(), results.runs("q")), (vec!["p-0", "p-1", "q"], vec!["120-: 1".into()]));
}

#[test]
fn a_field_that_nothing_reads_gives_a_warning() {
    teams(8, 8)
        .with("--set LocalQueue/a:metadata.lables.x=y")
        .run()
        .has_said("changes nothing that the scheduler reads");
}

#[test]
fn a_bad_setting_is_named_with_what_would_do() {
    for (setting, words) in [
        ("node=3x8", "node is not a setting; use nodes,"),
        ("nodes=3", "such as 96x8"),
        ("nodes=", "needs a value"),
        ("quota.a=many", "whole number of GPUs"),
        ("quota.c=8", "quota.c=8: the input has no queue c; it has a, b"),
        ("queueing.holdAftre=1h", "queueing.holdAftre=1h: queueing.holdAftre: unknown field"),
        ("queueing.holdAfter=soon", "is not a duration"),
        ("Widget/a:spec.x=1", "Widget is not a kind"),
        ("ClusterQueue/c:spec.x=1", "the input has no ClusterQueue c; it has a, b"),
        ("ClusterQueue/a:spec..x=1", "is not a field"),
        ("ClusterQueue/a:spec.resourceGroups[3].x=1", "is a list of 1, and has no item [3]"),
        ("ClusterQueue/a:spec.cohortName.x=1", "spec.cohortName is a single value"),
        ("ClusterQueue/a:spec.resourceGroups=7", "ClusterQueue a: spec.resourceGroups"),
        ("without=other.yaml", "other.yaml: can't be left out"),
        ("missing.yaml", "missing.yaml: can't be read"),
        ("scale-quotas=maybe", "true or false"),
    ] {
        teams(8, 8).with("--set").with(setting).is_refused_with(words);
    }
}
