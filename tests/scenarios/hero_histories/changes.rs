//! What users, administrators and hardware do to the cluster.

use std::time::Duration;

use serde_json::json;
use tutti::api::{HOLD, Kind};

use super::history::History;
use super::spec::{Gang, Policy};
use crate::chance::{one_in, pick};

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

impl History {
    pub fn submit_to_a_team(&mut self) {
        let gang = self.setup.draw_gang(&mut self.rng);
        let runtime = one_in(&mut self.rng, 5).then(|| self.rng.u64(30..600));
        let is_preemptible = one_in(&mut self.rng, 4);
        self.submit(Gang { is_preemptible, runtime, ..gang });
    }

    pub fn heroes(&self) -> Vec<usize> {
        let is_hero =
            |gang: &usize| self.setup.gangs[*gang].queue.is_some_and(|queue| queue < self.setup.policies.len());
        self.present().into_iter().filter(is_hero).collect()
    }

    /// The notice stays as it is, so that the oracle knows which one a victim is owed.
    pub fn edit_policy(&mut self, index: usize) {
        let (old, start) = (self.setup.policies[index].clone(), self.now() + Duration::from_secs(self.rng.u64(0..200)));
        let rng = &mut self.rng;
        self.setup.policies[index] = Policy {
            notice: old.notice,
            spares: pick(rng, [0, 0, 1, 2]),
            hold_on_failure: pick(rng, [0, 30, 120]),
            window: one_in(rng, 4).then(|| start..start + Duration::from_secs(rng.u64(60..600))),
            drain_ahead: pick(rng, [0, 60, 300]),
            is_dry_run: one_in(rng, 10),
            is_faulty: one_in(rng, 10),
            ..self.setup.draw_policy(rng)
        };
        let manifest = self.setup.policy_manifest(index);
        if old.is_deleted {
            self.world.create_unnoticed(manifest);
        } else {
            self.world.api.change(Kind::HeroPolicy, &format!("p{index}"), |policy| {
                policy["spec"] = manifest.first()["spec"].clone();
                policy["metadata"]["generation"] = (policy["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
            });
        }
        self.disturb(format!("p{index} is {:?}", self.setup.policies[index]));
    }

    pub fn delete_policy(&mut self, index: usize) {
        if !std::mem::replace(&mut self.setup.policies[index].is_deleted, true) {
            self.world.api.remove(Kind::HeroPolicy, &format!("p{index}"));
            self.disturb(format!("p{index} is deleted"));
        }
    }

    /// The pods of a node that fails are deleted.
    pub fn set_node(&mut self, index: usize, is_down: bool) {
        self.setup.nodes[index].is_down = is_down;
        self.world.api.change(Kind::Node, &format!("n{index}"), |node| {
            let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
            taints.retain(|taint| taint["key"] != UNREACHABLE);
            taints.extend(is_down.then(|| json!({"key": UNREACHABLE, "effect": "NoExecute"})));
            node["spec"]["taints"] = taints.into();
        });
        let seats = self.cluster().seats.into_iter().filter(|seat| is_down && seat.node == index);
        seats.for_each(|seat| self.world.api.delete_pod(&seat.pod));
        self.disturb(format!("n{index} is {}", if is_down { "down" } else { "up" }));
    }

    /// One of its pods fails, or all do.
    fn crash(&mut self, gang: usize) {
        let count = pick(&mut self.rng, [1, usize::MAX]);
        for pod in self.world.bound_pods(&format!("g{gang}")).into_iter().take(count) {
            self.world.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Failed".into());
            self.disturb(format!("{pod} fails"));
        }
    }

    /// After this, a plan that was proven may no longer work.
    fn disturb(&mut self, what: String) {
        self.owed.clear();
        self.note(what);
    }

    pub fn change_the_cluster(&mut self) {
        let (present, heroes) = (self.present(), self.heroes());
        let policy = self.rng.usize(..self.setup.policies.len());
        let is_unheld = || self.world.api.all(Kind::Node).all(|node| node["metadata"]["annotations"][HOLD].is_null());
        let may_intrude = !self.has_faults && is_unheld();
        match (self.rng.u8(0..32), self.rng.choice(&present), self.rng.choice(&heroes)) {
            (0 | 1, ..) => self.edit_policy(policy),
            (2, ..) if self.setup.policies[policy].is_deleted => self.edit_policy(policy),
            (2, ..) => self.delete_policy(policy),
            (3..6, ..) => {
                let down = self.setup.nodes.iter().position(|node| node.is_down).filter(|_| !one_in(&mut self.rng, 4));
                let node = down.unwrap_or_else(|| self.rng.usize(..self.setup.nodes.len()));
                self.set_node(node, down.is_none());
            }
            (6, ..) if may_intrude => self.intrude(),
            (7 | 8, _, Some(&hero)) | (9, Some(&hero), _) => self.crash(hero),
            (draw @ (10..13), _, Some(&hero)) => self.end(hero, draw != 10),
            (10..17, ..) if heroes.len() < 3 => {
                let hero = self.setup.draw_hero(&mut self.rng, policy);
                self.submit(hero);
            }
            (draw, Some(&gang), _) if draw < 21 || present.len() > 14 => self.end(gang, draw % 3 != 0),
            _ => self.submit_to_a_team(),
        }
    }
}
