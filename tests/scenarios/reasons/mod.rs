//! The full text of the reasons for which gangs wait. In each case, the gang in question is called `train`.
//!
//! The stories in `placement` pin those about other pods, mixed gangs and the supply of volumes.

mod devices;
mod heroes;
mod manifests;
mod nodes;
mod queues;
mod setbacks;

use insta::assert_snapshot;
use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::model::Code;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::*;
use tutti_testbed::manifests::*;

use crate::placement::objects::*;
use crate::queues::{preempting, priority, team};
use crate::world::World;

/// The text of a snapshot: for each case its title, and its reason below that.
#[derive(Default)]
struct Reasons(String);

impl Reasons {
    fn of_gang(&mut self, title: &str, world: &mut World, name: &str) {
        let gang = world.scheduler.cache().gangs().map(|(_, gang)| gang.key.clone()).find(|key| key.key.name == name);
        let reason = gang.and_then(|gang| world.scheduler.reason(&gang));
        let reason = reason.unwrap_or_else(|| panic!("{title}: {name} has no reason"));
        self.0 += &format!("# {title}\n{reason}\n\n");
    }

    fn of(&mut self, title: &str, world: &mut World) {
        self.of_gang(title, world, "train");
    }

    /// The gang comes when the rest has settled.
    fn add(&mut self, title: &str, cluster: Objects, gang: Objects) {
        let mut world = World::new(cluster);
        world.create(gang);
        self.of(title, &mut world);
    }
}

fn train(size: usize) -> Objects {
    volcano_gang("train", size)
}

fn queued(size: usize) -> Objects {
    queued_job("train", size, "a")
}

fn asking(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": requests}}]})
}

#[test]
fn every_code_is_in_a_snapshot() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios/reasons/snapshots");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let snapshots = files.filter(|file| file.extension().is_some_and(|extension| extension == "snap"));
    let all: String = snapshots.map(|file| std::fs::read_to_string(file).unwrap()).collect();
    for code in Code::ALL {
        assert!(all.contains(&format!("\n{code}: ")), "no case gives {code}");
    }
}
