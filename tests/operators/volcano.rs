//! Volcano Jobs under Volcano's own controller. They spell out what its webhook would fill in, but for a scheduler.

use serde_json::{Value, json};
use tutti_testbed::Operator;
use tutti_testbed::manifests::queues::volcano_queue;
use tutti_testbed::manifests::*;

use crate::site::{Site, WORK, template};
use crate::story::{SIZE, tell};

fn task(name: &str, replicas: usize) -> Value {
    let mut template = template("main");
    template["spec"]["restartPolicy"] = "Never".into();
    json!({"name": name, "replicas": replicas, "minAvailable": replicas, "maxRetry": 3, "template": template})
}

fn tell_of_job(spec: Value) {
    let defaults = json!({"queue": "default", "maxRetry": 3, "minAvailable": SIZE});
    let job = object("batch.volcano.sh/v1alpha1", "Job", WORK).spec(defaults).spec(spec);
    // The controller ignores a Job whose Queue is missing, and it is Volcano's scheduler that makes this one.
    tell(&Site::new(Operator::Volcano, nodes(SIZE).and(volcano_queue("default"))), &job, WORK);
}

#[test]
fn a_volcano_job_stays_whole_and_spends_no_retry_on_a_preemption() {
    tell_of_job(json!({
        "policies": [{"event": "PodEvicted", "action": "RestartJob"}],
        "tasks": [task("master", 1), task("worker", SIZE - 1)],
    }));
}

#[test]
fn a_volcano_job_stays_whole_though_one_task_follows_another() {
    let mut launcher = task("launcher", 1);
    launcher["dependsOn"] = json!({"name": ["worker"]});
    tell_of_job(json!({"tasks": [task("worker", SIZE - 1), launcher]}));
}
