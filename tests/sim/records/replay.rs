//! A record as the simulator's input.

use tutti_testbed::manifests::queues::*;

use super::*;

/// Each gang's name, and the minutes at which it first started and finished.
fn times(results: &Value) -> Vec<String> {
    let minute = |seconds: &Value| seconds.as_f64().map_or("-".into(), |seconds| (seconds / 60.0).to_string());
    let gangs = results["gangs"].as_array().unwrap().iter();
    gangs
        .map(|gang| format!("{} {} {}", text(&gang["name"]), minute(&gang["startedAt"]), minute(&gang["finishedAt"])))
        .collect()
}

/// kube-scheduler gives two Jobs half of what each needs, until one is made to give way.
fn deadlock() -> Story {
    let mut story = Story::recorded(&nodes(2));
    story
        .create(&job("first", 2).foreign())
        .run("first", [0])
        .at(1)
        .create(&job("second", 2).foreign())
        .run("second", [1]);
    story.at(60).evict("second-1", preempted()).run("first", [1]);
    story.at(90).complete("first", &["first-0", "first-1"]).run("second", 0..2);
    story.at(120).complete("second", &["second-0", "second-1"]);
    story
}

#[test]
fn what_happened_stands_beside_what_tutti_would_have_done() {
    let mut story = deadlock();
    assert_eq!(times(&story.asked("run", "")), ["first 0 30", "second 30 60"]);
    let cases = story.asked("compare", "--vs recorded --vs 2x8 --report both.html")["cases"].take();
    let figures = |case: &Value| {
        let summary = &case["summary"];
        json!([
            case["name"],
            summary["gpuHours"].as_f64().unwrap().round(),
            summary["wait"]["max"],
            summary["makespan"]
        ])
    };
    let expected = json!([["tutti", 16.0, 1740, 3600], ["recorded", 32.0, 5340, 7200], ["nodes=2x8", 16.0, 0, 1860]]);
    assert_eq!(cases.as_array().unwrap().iter().map(figures).collect::<Value>(), expected);
    assert_eq!(
        cases[1]["summary"]["gpuHours"].as_f64().unwrap().round(),
        story.usage("")["total"]["gpuHours"].as_f64().unwrap().round()
    );
    assert!(
        std::fs::read_to_string(story.sim.path("both.html"))
            .unwrap()
            .contains("A record doesn't say why gangs waited.")
    );
    assert_eq!(story.asked("size", "--within 1m")["nodes"], 4);
    assert_eq!(story.asked("sweep", "--vary nodes=none,2x8")["points"].as_array().unwrap().len(), 2);
}

#[test]
fn recorded_is_refused_where_it_means_nothing() {
    let story = deadlock();
    let trace = Sim::of_trace("id,submit,duration,gpus\na,0,1,1\n").asking("compare");
    for (sim, flags, words) in [
        (&trace, "--vs recorded", "needs a record among the files"),
        (&story.sim.asking("compare"), "--vs recorded,2x8", "is a case of its own"),
    ] {
        let output = sim.command().args(flags.split(' ')).output().unwrap();
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
fn nodes_and_queues_change_as_they_did_unless_a_setting_changes_them() {
    let mut story = Story::recorded(&nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("team", 8)));
    for name in ["a", "b", "c"] {
        story.create(&job(name, 1).in_local_queue("team"));
    }
    story.run("a", [0]).at(10).create(&node("node-1").and(node("node-2")));
    story.patch(Kind::Node, "node-2", json!({"spec": {"unschedulable": true}}));
    story
        .at(20)
        .patch(Kind::ClusterQueue, "team", json!({"spec": cluster_queue("team", 24).first()["spec"]}))
        .run("b", [1]);
    story.at(30).patch(Kind::Node, "node-2", json!({"spec": {"unschedulable": false}})).run("c", [2]).at(100);
    for pod in ["a-0", "b-1", "c-2"] {
        story.complete(&pod[..1], &[pod]);
    }
    assert_eq!(times(&story.asked("run", "")), ["a 0 100", "b 20 100", "c 30 100"]);
    assert_eq!(times(&story.asked("run", "--set quota.team=16")), ["a 0 100", "b 10 90", "c 90 160"]);
}

#[test]
fn a_node_that_fails_takes_its_work_and_one_that_is_removed_lets_it_finish() {
    let unreachable = json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]}});
    for (fails, restarts) in [(true, 1), (false, 0)] {
        // It really ran on the other node, and Tutti takes the first.
        let mut story = Story::recorded(&nodes(2));
        story.at(1).create(&job("train", 1)).run("train", [1]).at(10);
        if fails {
            story.patch(Kind::Node, "node-0", unreachable.clone())
        } else {
            story.delete(Kind::Node, "node-0")
        };
        story.at(61).complete("train", &["train-1"]);
        let results = story.asked("run", "");
        assert_eq!(results["summary"]["restarts"], restarts);
        assert_eq!(times(&results), [if fails { "train 1 75" } else { "train 1 61" }]);
    }
}

#[test]
fn what_ran_when_the_record_began_keeps_its_nodes_and_services_keep_their_room() {
    let daemon = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true});
    let agent = pod("agent").gpus(0).cpus(60).foreign().with(json!({"metadata": {"ownerReferences": [daemon]}}));
    let mut story = Story::of(&nodes(2).cpus(64).and(agent).and(job("old", 1)).and(job("over", 1)));
    story.bind("agent", "node-0").run("old", [1]).run("over", [0]).at(50).complete("over", &["over-0"]);
    story.at(100).start_recorder().at(110).create(&job("new", 1).cpus(8));
    story.at(130).complete("old", &["old-1"]).run("new", [1]).at(150);
    let results = story.asked("run", "");
    assert_eq!(times(&results), ["old 0 30", "new 30 50"]);
    let warnings = String::from_utf8(story.sim.command().output().unwrap().stderr).unwrap();
    assert!(
        warnings.contains("1 workload had ended before") && warnings.contains("1 workload had not ended"),
        "{warnings}"
    );
    assert_eq!(story.usage("")["total"]["started"], 3);
}

#[test]
fn a_gangs_pods_end_one_by_one_as_they_did() {
    let mut story = Story::recorded(&nodes(2).and(job("first", 2)));
    story.run("first", 0..2).at(1).create(&job("wide", 2)).at(2).create(&job("small", 1));
    story.at(5).succeed(&["first-0"]).run("small", [0]).at(10).complete("first", &["first-1"]);
    story.at(12).complete("small", &["small-0"]).run("wide", 0..2).at(20).complete("wide", &["wide-0", "wide-1"]);
    assert_eq!(times(&story.asked("run", "")), ["first 0 10", "wide 12 20", "small 5 12"]);
}

#[test]
fn tasks_stay_tasks_and_placement_rules_hold() {
    let mut story = Story::recorded(&nodes(2).and(node("node-2").label("model", "h100")));
    story.create(&job("sweep", 2).spec(json!({"completions": 4})).pod_spec(json!({"nodeSelector": {"model": "h100"}})));
    story.create_pod_of("sweep", "sweep-0");
    for task in 0..4 {
        let pod = format!("sweep-{task}");
        story
            .create_pod_of("sweep", &format!("sweep-{}", task + 1))
            .bind(&pod, "node-2")
            .at(10 * task + 10)
            .succeed(&[&pod]);
    }
    story.delete(Kind::Pod, "sweep-4").complete("sweep", &[]);
    let results = story.asked("run", "");
    assert_eq!(times(&results), ["sweep 0 40"]);
    assert_eq!(results["summary"]["gpuHours"].as_f64().unwrap().round(), 5.0);
}

/// The GPU-hours of the replay, and those that were recorded.
fn gpu_hours(story: &mut Story) -> [f64; 2] {
    let cases = story.asked("compare", "--vs recorded")["cases"].take();
    [0, 1].map(|case| cases[case]["summary"]["gpuHours"].as_f64().unwrap().round())
}

fn printed(story: &Story) -> String {
    let output = story.sim.command().output().unwrap();
    String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
}

#[test]
fn pods_that_didnt_wait_for_each_other_keep_all_their_work() {
    let mut story = Story::recorded(&nodes(3).and(job("apart", 3).foreign()));
    story.run("apart", 0..2).at(55).run("apart", [2]).at(60).succeed(&["apart-0"]).at(120).succeed(&["apart-1"]);
    story.at(175).complete("apart", &["apart-2"]);
    assert_eq!(gpu_hours(&mut story), [40.0; 2]);
    assert_eq!(times(&story.asked("run", "")), ["apart 0 120"]);
    assert!(printed(&story).contains("3     24    node-0,node-1,node-2"), "{}", printed(&story));
}

#[test]
fn a_job_that_ran_in_waves_started_with_its_first_and_is_named_as_a_gang_to_be() {
    let mut story = Story::recorded(&nodes(2).and(job("waves", 2).foreign()));
    story
        .at(5)
        .run("waves", [0])
        .at(65)
        .succeed(&["waves-0"])
        .run("waves", [1])
        .at(125)
        .complete("waves", &["waves-1"]);
    assert_eq!(story.usage("")["total"]["wait"]["max"], 300.0);
    assert_eq!(gpu_hours(&mut story), [16.0; 2]);
    assert!(printed(&story).contains("1 workload ran its pods one after another"));
}

#[test]
fn a_gang_that_never_became_whole_counts_on_both_sides() {
    let mut story = Story::recorded(&nodes(4).and(job("stuck", 4).foreign()));
    story.run("stuck", 0..3).at(120);
    assert_eq!(gpu_hours(&mut story), [48.0; 2]);
    assert_eq!(story.asked("compare", "--vs recorded")["cases"][1]["summary"]["wait"]["max"], 7200);
    assert_eq!(times(&story.asked("run", "")), ["stuck 0 90"]);
    assert!(printed(&story).contains("1 workload held nodes with fewer pods than it needs"));
}

#[test]
fn a_queue_lends_only_while_it_exists() {
    let queue = |name| cluster_queue(name, 8).spec(json!({"cohortName": "lab"}));
    let team = nodes(2).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("team", 8));
    let mut story = Story::of(&team);
    story.patch(Kind::ClusterQueue, "team", json!({"spec": {"cohortName": "lab"}})).start_recorder();
    story.create(&job("a", 1).in_local_queue("team").and(job("b", 1).in_local_queue("team"))).run("a", [0]);
    story
        .at(10)
        .create(&queue("lender"))
        .run("b", [1])
        .at(20)
        .complete("b", &["b-1"])
        .delete(Kind::ClusterQueue, "lender");
    story.at(30).create(&job("c", 1).in_local_queue("team")).at(60).complete("a", &["a-0"]).run("c", [0]);
    story.at(70).complete("c", &["c-0"]);
    assert_eq!(times(&story.asked("run", "")), ["a 0 60", "b 10 20", "c 60 70"]);
}

#[test]
fn gpu_use_is_that_of_the_records_time_though_the_replay_goes_on() {
    let mut story = Story::recorded(&nodes(2).and(job("first", 1)));
    story.run("first", [0]).at(1).create(&job("stuck", 2).foreign()).run("stuck", [1]).at(101);
    let results = story.asked("run", "");
    assert_eq!(times(&results), ["first 0 101", "stuck 101 151"]);
    assert_eq!(results["summary"]["gpuUtilization"], 0.5);
}
