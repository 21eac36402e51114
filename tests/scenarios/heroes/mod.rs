//! HeroPolicies: who gives, who is warned, and what is kept through weeks of failures.

mod claims;
mod failures;
mod flavors;
mod former;
mod notices;
mod plans;
mod policies;
mod upsets;
mod windows;

use std::time::Duration;

use serde_json::{Value, json};
use tutti::api::{EVICT_AT, HOLD, HOLD_TAINT, Kind};
use tutti::model::format_time;
use tutti::scheduler::{Action, Outcome};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::{gang_of, text};
use crate::queues::{assert_mentions, preempting};
use crate::world::{Fate, World};

const NOBODY: [&str; 0] = [];

/// The queues `a`, `b` and `hero` in one cohort. The teams own so many nodes each, and reclaim what is theirs.
pub fn queues(each: usize) -> Objects {
    let team = |name| kueue_queue(name, 8 * each as i64);
    let all = team("a").and(team("b")).and(kueue_queue("hero", 0)).in_cohort("lab");
    flavor(DEFAULT_FLAVOR).and(preempting(all, json!({"reclaimWithinCohort": "Any"})))
}

/// `a0`, `a1` and so on, of one node each.
pub fn jobs(team: &str, count: usize) -> Objects {
    (0..count).map(|index| queued_job(&format!("{team}{index}"), 1, team)).collect()
}

/// Both teams fill their nodes, and there are no others.
pub fn full_cluster(each: usize) -> World {
    World::new(nodes(2 * each).and(queues(each)).and(jobs("a", each)).and(jobs("b", each)))
}

pub fn policy(spec: Value) -> Objects {
    hero_policy("hero").spec(spec)
}

pub fn hero(size: usize) -> Objects {
    queued_job("frontier", size, "hero")
}

impl World {
    fn hero_status(&self) -> &Value {
        &self.object(Kind::HeroPolicy, "hero")["status"]
    }

    fn hero_phase(&self) -> &str {
        text(&self.hero_status()["phase"])
    }

    fn hero_message(&self) -> &str {
        text(&self.hero_status()["message"])
    }

    pub fn edit_policy(&mut self, spec: Value) {
        self.change(Kind::HeroPolicy, "hero", |policy| {
            merge(&mut policy["spec"], &spec);
            policy["metadata"]["generation"] = (policy["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
        });
    }

    /// The first letter of each victim's name, which is its team, sorted.
    fn donors_of_victims(&self) -> String {
        let mut teams: Vec<char> =
            self.preemptions.iter().filter_map(|preempted| preempted.victim.chars().next()).collect();
        teams.sort_unstable();
        teams.into_iter().collect()
    }

    /// How many pods of the team's gangs run.
    fn running_of(&self, team: char) -> usize {
        let gangs: std::collections::BTreeSet<&str> = self.api.all(Kind::Pod).map(gang_of).collect();
        gangs.into_iter().filter(|gang| gang.starts_with(team)).map(|gang| self.bound(gang)).sum()
    }

    fn tainted_nodes(&self) -> Vec<String> {
        self.api.names(Kind::Node, |node| node["spec"]["taints"].to_string().contains(HOLD_TAINT))
    }

    fn nodes_held_as(&self, role: &str) -> Vec<String> {
        self.api.names(Kind::Node, |node| text(&node["metadata"]["annotations"][HOLD]).contains(role))
    }

    fn with_notice(&self, kind: Kind) -> Vec<String> {
        self.api.names(kind, |object| object["metadata"]["annotations"][EVICT_AT].is_string())
    }

    fn date_in(&self, seconds: u64) -> String {
        format_time(self.api.now + Duration::from_secs(seconds))
    }

    fn sorted_nodes_of(&self, gang: &str) -> Vec<String> {
        let mut nodes: Vec<String> = self.nodes_of(gang).into_iter().map(String::from).collect();
        nodes.sort();
        nodes
    }

    /// The Job and its pods go, as when it has failed and been cleaned up.
    pub fn delete_job(&mut self, job: &str) {
        self.api.remove(Kind::Job, job);
        self.api.names(Kind::Pod, |pod| gang_of(pod) == job).iter().for_each(|pod| self.api.delete_pod(pod));
        self.settle();
    }

    #[track_caller]
    fn has_no_marks(&self) {
        let marks = [
            self.tainted_nodes(),
            self.nodes_held_as("role"),
            self.with_notice(Kind::Pod),
            self.with_notice(Kind::Job),
        ];
        assert_eq!(marks.concat(), NOBODY);
    }
}
