//! Running `tutti-sim`, and comparing what it says with a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::stage::Stage;

/// The nodes of each gang that runs.
pub type Seating = BTreeMap<String, BTreeSet<String>>;

pub fn simulator() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tutti-sim"))
}

pub struct Simulation(Value);

impl Simulation {
    #[track_caller]
    pub fn of(file: &Path) -> Simulation {
        Simulation::with(file, &[])
    }

    #[track_caller]
    pub fn with(file: &Path, flags: &[&str]) -> Simulation {
        let output = simulator().arg("run").arg(file).args(flags).args(["-o", "json"]).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        Simulation(serde_json::from_slice(&output.stdout).unwrap())
    }

    pub fn gangs(&self) -> impl Iterator<Item = (&str, &Value)> {
        items(&self.0["gangs"]).map(|gang| (gang["name"].as_str().unwrap(), gang))
    }

    pub fn seating_at(&self, second: f64) -> Seating {
        let is_on =
            |run: &&Value| run["start"].as_f64() <= Some(second) && run["end"].as_f64().is_none_or(|end| second < end);
        let nodes = |run: &Value| items(&run["placements"]).map(|item| item["node"].as_str().unwrap().into()).collect();
        self.gangs().filter_map(|(name, gang)| Some((name.into(), nodes(items(&gang["runs"]).find(is_on)?)))).collect()
    }

    /// Each as often as it was preempted, by name.
    pub fn victims(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.gangs().flat_map(|(name, gang)| vec![name; gang["preemptions"].as_u64().unwrap() as usize]).collect();
        names.sort_unstable();
        names
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

impl Stage {
    pub fn seating<'a>(&self, gangs: impl Iterator<Item = &'a str>) -> Seating {
        let nodes = |gang| self.placed(gang).iter().map(|pod| pod.node().unwrap().to_owned()).collect::<BTreeSet<_>>();
        gangs.map(|gang| (gang.to_owned(), nodes(gang))).filter(|(_, nodes)| !nodes.is_empty()).collect()
    }

    /// Waits until the simulation's gangs are where it has them at that second.
    #[track_caller]
    pub fn comes_to(&self, simulation: &Simulation, second: f64) {
        let expected = simulation.seating_at(second);
        tutti_testbed::wait_until(&format!("as at second {second}, the gangs are on {expected:?}"), || {
            self.seating(simulation.gangs().map(|(name, _)| name)) == expected
        });
    }

    /// The Jobs whose pods were evicted, once for each pod, by name.
    pub fn victims(&self) -> Vec<String> {
        let mut jobs: Vec<_> =
            self.kubelets().evicted().iter().map(|pod| pod.rsplit_once('-').unwrap().0.to_owned()).collect();
        jobs.sort();
        jobs
    }
}
