//! The simulator tells the truth: one story, played by it and on a cluster, has the same starts, nodes and victims.
//!
//! The cluster takes its own time for each step. The story is such that this changes no decision: where lost work
//! decides, the larger gang is also the older, and nobody can use a part of the room that a larger gang leaves.

use std::time::Duration;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{
    DEFAULT_FLAVOR, flavor, hero_policy, kueue_queue, queued_job, workload_priority,
};
use tutti_testbed::manifests::{Objects, nodes};
use tutti_testbed::{stays, wait_until};

use self::Step::{Finish, Submit};
use crate::simulation::{Simulation, items};
use crate::stage::{A_WHILE, Stage, defaults};

/// In the simulator. All steps together take less than `queueing.holdAfter`.
const SECONDS_PER_STEP: usize = 30;

enum Step {
    /// A Job of so many nodes. Its name begins with that of its queue.
    Submit(&'static str, usize),
    /// With the steps since its last start.
    Finish(&'static str, usize),
}

const STORY: [Step; 14] = [
    Submit("a-train", 2),
    Submit("a-tune", 1),
    // It borrows.
    Submit("a-sweep", 1),
    Submit("b-serve", 1),
    Submit("b-batch", 1),
    // It reclaims what was borrowed.
    Submit("b-eval", 1),
    // It preempts within its queue.
    Submit("b-urgent", 1),
    Finish("b-urgent", 1),
    Finish("b-batch", 4),
    // It takes what is borrowed, and then from a team's own quota.
    Submit("hero-frontier", 2),
    Finish("b-serve", 7),
    Finish("b-eval", 4),
    Submit("a-wide", 2),
    Finish("hero-frontier", 4),
];

fn cluster() -> Objects {
    let preemption = json!({"preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}});
    let teams = kueue_queue("a", 24).and(kueue_queue("b", 24)).spec_of("ClusterQueue", preemption);
    let queues = flavor(DEFAULT_FLAVOR).and(teams.and(kueue_queue("hero", 0)).in_cohort("lab"));
    nodes(6).and(queues).and(workload_priority("high", 100)).and(hero_policy("hero").spec(json!({"notice": "1s"})))
}

fn job(name: &str, size: usize) -> Objects {
    let job = queued_job(name, size, name.split_once('-').unwrap().0).spec(json!({"backoffLimit": 6}));
    if name.ends_with("urgent") { job.label("kueue.x-k8s.io/priority-class", "high") } else { job }
}

fn simulate(stage: &Stage) -> Simulation {
    let time = |steps: usize| format!("{}s", steps * SECONDS_PER_STEP);
    let jobs = STORY.iter().enumerate().filter_map(|(at, step)| {
        let &Submit(name, size) = step else { return None };
        let job = job(name, size).annotation("sim.tutti.dev/submit-at", &time(at));
        Some(match STORY.iter().find(|step| matches!(step, Finish(text, _) if *text == name)) {
            Some(&Finish(_, steps)) => job.annotation("sim.tutti.dev/duration", &time(steps)),
            _ => job,
        })
    });
    let file = stage.sandbox().new_path("story.json");
    std::fs::write(&file, cluster().and(jobs.collect()).iter().cloned().collect::<Value>().to_string()).unwrap();
    Simulation::of(&file)
}

#[test]
fn a_story_has_the_same_starts_nodes_and_victims_in_the_simulator_and_on_a_cluster() {
    let stage = Stage::new();
    let simulation = simulate(&stage);
    assert_eq!(simulation.victims(), ["a-sweep", "a-sweep", "a-tune", "b-eval"]);

    stage.create(&cluster());
    let _tutti = stage.start_tutti(defaults());
    for (at, step) in STORY.iter().enumerate() {
        match *step {
            Submit(name, size) => {
                stage.create(&job(name, size));
                // Otherwise a later step could overtake one that starts nothing.
                let is_tuttis = |event: &Value| event.to_string().contains("\"tutti\"");
                wait_until(&format!("Tutti has seen {name}"), || stage.events("Job", name).iter().any(is_tuttis));
            }
            Finish(name, _) => stage.finish(name),
        }
        stage.comes_to(&simulation, (at as f64 + 0.5) * SECONDS_PER_STEP as f64);
        // Kubernetes has times in whole seconds, and each step must have a later one.
        std::thread::sleep(Duration::from_secs(1));
    }

    let end = simulation.seating_at(f64::MAX);
    stays("nothing more happens", A_WHILE, || stage.seating(simulation.gangs().map(|(name, _)| name)) == end);
    assert_eq!(stage.victims(), simulation.victims());
    for (name, gang) in simulation.gangs() {
        let binds: usize = items(&gang["runs"]).map(|run| items(&run["placements"]).count()).sum();
        assert!(binds > 0, "{name} never starts");
        assert_eq!(stage.kubelets().ever_bound(name), binds, "the pods of {name} that started");
    }
}
