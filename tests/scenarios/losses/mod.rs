//! Gangs of every kind that lose a member: to a node that fails, or to a kubelet that rejects it.

mod nodes;
mod rejections;

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use crate::cases::ways::*;
use crate::queues::assert_mentions;
use crate::world::World;

/// Those that have an object of their own for Events.
const FORMS: [Form; 4] = [Form::Volcano, Form::Coscheduling, Form::Job, Form::JobSet];

fn train(way: Way) -> Objects {
    way.queued("q", "train", 3, of_gpus(8))
}

/// The gang has just been bound to three of so many nodes, and has all of its queue's quota.
fn started(way: Way, node_count: usize) -> World {
    let world = World::new(cluster(nodes(node_count)).and(way.queue("q", GPU, "24")).and(train(way)));
    assert_eq!(world.bound("train"), 3);
    world
}

impl World {
    fn member_on(&self, node: &str) -> String {
        let place = self.nodes_of("train").iter().position(|other| *other == node);
        self.bound_pods("train").swap_remove(place.expect("a member on that node"))
    }

    /// A Job's controller has made one by itself.
    fn add_replacement(&mut self, way: Way) {
        if !way.has_owner() {
            let name = format!("train-{}", self.api.version);
            self.create(
                Objects::from(train(way).iter().last().unwrap().clone()).with(json!({"metadata": {"name": name}})),
            );
        }
    }

    #[track_caller]
    fn was_released(&mut self, way: Way, words: &[&str]) {
        assert_eq!((self.bound("train"), self.used("q", GPU)), (0, 0));
        assert!(!way.has_owner() || self.api.evicted.is_empty(), "a deleted pod counts against backoffLimit");
        assert_mentions(&self.told("train", "RolledBack"), words);
    }
}
