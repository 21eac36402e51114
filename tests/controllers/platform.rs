//! A stage with an operator, and what its users look at.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{Condition, Installation, Operator, text, wait_for, wait_until};

use crate::stage::Stage;

/// The LocalQueue and ClusterQueue of every test. It has more quota than there are nodes, and preempts by priority.
pub const QUEUE: &str = "team";

pub struct Platform {
    operator: Option<Installation>,
    stage: Stage,
}

impl Platform {
    pub fn with(objects: Objects) -> Self {
        Self::under(Some(Operator::Trainer2_3), objects)
    }

    pub fn under(operator: Option<Operator>, objects: Objects) -> Self {
        let stage = Stage::new();
        let policy = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        stage.create(&objects.and(flavor(DEFAULT_FLAVOR)).and(kueue_queue(QUEUE, 100).spec_of("ClusterQueue", policy)));
        Self { operator: operator.map(|operator| stage.start_operator(operator)), stage }
    }

    /// Installs a runtime that Trainer ships under another name, with `spec` merged into its spec and `pod` into the
    /// spec of each pod. Those get the tests' label `gang`: `NAME-REPLICATEDJOB`.
    #[track_caller]
    pub fn install_runtime(&self, file: &str, name: &str, spec: Value, pod: Value) {
        let mut runtime = self.shipped_runtime(self.operator.as_ref().expect("Trainer runs"), file);
        merge(&mut runtime, &json!({"metadata": {"name": name}, "spec": spec}));
        for job in runtime["spec"]["template"]["spec"]["replicatedJobs"].as_array_mut().unwrap() {
            let labels = json!({GANG_LABEL: format!("{name}-{}", text(&job["name"]))});
            merge(&mut job["template"]["spec"]["template"], &json!({"metadata": {"labels": labels}, "spec": pod}));
        }
        self.create(&runtime.into());
    }

    /// Trainer refuses a TrainJob until it has seen the runtime.
    #[track_caller]
    pub fn submit(&self, train_job: &Objects) {
        let path = "/apis/trainer.kubeflow.org/v1alpha1/namespaces/default/trainjobs";
        let refusal = || self.api().post(path, train_job.first()).err().map(|error| error.to_string());
        wait_until("Trainer takes the TrainJob", || {
            refusal().inspect(|why| assert!(why.contains("not found"), "{why}")).is_none()
        });
    }

    /// Waits for an Event on the object that has this reason, and these words in its message.
    #[track_caller]
    pub fn hears(&self, object: &Objects, reason: &str, words: &str) -> String {
        let (kind, name) = (text(&object.first()["kind"]), text(&object.first()["metadata"]["name"]));
        let find = || self.told(kind, name, reason).into_iter().find(|message| message.contains(words));
        wait_for(&format!("{kind} {name} has a {reason} Event with {words:?}"), find)
    }

    #[track_caller]
    pub fn reaches(&self, object: &Objects, condition: &str) {
        let holds = || Condition::of(&self.get(object), condition).is_some_and(|condition| condition.holds);
        wait_until(&format!("{} is {condition}", object.first()["metadata"]["name"]), holds);
    }

    #[track_caller]
    pub fn queue_is_charged(&self, gpus: u32) {
        wait_until(&format!("the queue is charged {gpus} GPUs"), || {
            let queue = self.get(&cluster_queue(QUEUE, 0));
            let mut resources = queue["status"]["flavorsUsage"][0]["resources"].as_array().into_iter().flatten();
            resources.any(|resource| resource["name"] == GPU && text(&resource["total"]).parse() == Ok(gpus))
        });
    }

    #[track_caller]
    pub fn never_had_a_node(&self, gangs: &[&str]) {
        gangs.iter().for_each(|gang| assert_eq!(self.kubelets().ever_bound(gang), 0, "pods of {gang} were bound"));
    }
}

impl Deref for Platform {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl DerefMut for Platform {
    fn deref_mut(&mut self) -> &mut Stage {
        &mut self.stage
    }
}
