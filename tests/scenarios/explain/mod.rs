//! What `tutti explain` answers, to an administrator and to someone who sees one namespace.

mod estimates;
mod privacy;
mod published;
mod remedies;
mod states;
mod texts;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::config::Config;
use tutti::explain::{Answer, Namespace, Target, kinds};
use tutti::model::format_time;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::{read, text};
use crate::queues::{assert_mentions, preempting, priority, team};
use crate::world::World;

fn declaring(objects: Objects, runtime: &str) -> Objects {
    objects.annotation("scheduling.tutti.dev/max-runtime", runtime)
}

fn strict(objects: Objects) -> Objects {
    objects.spec_of("ClusterQueue", json!({"queueingStrategy": "StrictFIFO"}))
}

fn names(others: &Value) -> Vec<&str> {
    others["first"].as_array().unwrap().iter().map(|value| text(&value["name"])).collect()
}

fn remedies(answer: &Value) -> Vec<&str> {
    answer["remedies"].as_array().unwrap().iter().map(|value| text(&value["message"])).collect()
}

impl World {
    fn in_namespace(&self, name: &str, workload: &str, forbidden: &[Kind]) -> Option<Answer> {
        let (target, mut namespace) =
            (Target::parse(workload, None).unwrap(), Namespace::new(name, &Config::default()));
        let is_own = |object: &&Value| object["metadata"]["namespace"] == name;
        for kind in kinds().into_iter().filter(|kind| !forbidden.contains(kind)) {
            self.api.all(kind).filter(is_own).for_each(|object| namespace.add(kind, object));
        }
        namespace.forbidden = forbidden.to_vec();
        let about = namespace.settle(Some(&target)).unwrap_or_default();
        let events = self.api.events.iter().filter(is_own);
        events.filter(|event| event["involvedObject"]["name"] == about.as_str()).for_each(|event| {
            tutti::explain::Event::read(event).into_iter().for_each(|event| namespace.add_event(event))
        });
        namespace.answer(&target, self.api.now)
    }

    /// For someone who sees only the namespace `default`, and there not these kinds.
    fn answer_for_user(&self, workload: &str, forbidden: &[Kind]) -> Answer {
        let mut answer = self.in_namespace("default", workload, forbidden).unwrap();
        if answer.wants_cluster() {
            answer.do_without_cluster("nodes");
        }
        answer
    }

    fn explain_without(&mut self, workload: &str, forbidden: &[Kind]) -> Value {
        self.pass(2);
        self.answer_for_user(workload, forbidden).to_json()
    }

    fn explain_to_user(&mut self, workload: &str) -> Value {
        self.explain_without(workload, &[])
    }

    /// With the default configuration, whichever the scheduler has.
    fn answer_for_admin(&self, workload: &str) -> Answer {
        let mut answer = self.in_namespace("default", workload, &[]).unwrap();
        let objects = Kind::ALL.iter().flat_map(|&kind| self.api.all(kind).map(move |object| read(kind, object)));
        if answer.wants_cluster() {
            answer.add_cluster(objects.collect(), &Config::default());
        } else if answer.wants_nodes() {
            answer.add_nodes(&objects.collect::<Vec<_>>());
        }
        answer
    }

    fn explain(&mut self, workload: &str) -> Value {
        self.pass(2);
        self.answer_for_admin(workload).to_json()
    }

    fn in_minutes(&self, minutes: u64) -> Value {
        format_time(self.api.now + std::time::Duration::from_secs(60 * minutes)).into()
    }
}
