//! The promises.

use std::time::Duration;

use serde_json::Value;
use tutti::api::{EVICT_AT, HOLD, HOLD_TAINT, Kind, PLAN, parse_time};
use tutti::scheduler::Action;
use tutti_testbed::manifests::GPU;

use super::history::History;
use super::spec::index_of;
use crate::api_server::{gang_of, has_ended, holds, is_terminating, name, text};
use crate::world::Preempted;

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

impl History {
    /// Looks at what the scheduler has decided since the last call.
    pub fn check_evictions(&mut self) {
        self.note_notices();
        let (entries, all) = (self.world.journal[self.checked..].to_vec(), std::mem::take(&mut self.world.preemptions));
        self.checked = self.world.journal.len();
        let messages = entries.iter().filter(|entry| entry.starts_with('g'));
        for (eviction, message) in all.iter().zip(messages) {
            let victim = index_of(&eviction.victim);
            if let Some((_, policy)) = message.split_once("HeroPolicy p") {
                self.judge(policy[..1].parse().unwrap(), eviction);
                self.evictions += 1;
                if eviction.by.starts_with('g') && message.contains("the hero of") {
                    self.owed.insert(index_of(&eviction.by), self.now());
                }
            } else {
                assert!(self.has_faults || !self.is_hero(victim), "{} preempts the hero g{victim}", eviction.by);
                let was_hero =
                    self.world.bound_pods(&eviction.victim).iter().any(|pod| self.pods_of_heroes.contains(pod));
                if let Some(policy) = self.setup.gangs[victim].queue.filter(|_| was_hero && !self.has_faults) {
                    self.assert_notice_was_given(policy, eviction);
                }
            }
            if eviction.whole {
                self.doomed.extend(self.world.bound_pods(&eviction.victim));
            }
        }
        self.note_pods_of_heroes();
    }

    fn note_pods_of_heroes(&mut self) {
        for hero in self.heroes() {
            let policy = self.world.api.get(Kind::HeroPolicy, &format!("p{}", self.setup.gangs[hero].queue.unwrap()));
            if self.is_hero(hero) && policy.is_some_and(|policy| policy["status"]["phase"] == "Running") {
                self.pods_of_heroes.extend(self.world.bound_pods(&format!("g{hero}")));
            }
        }
    }

    fn is_hero(&self, gang: usize) -> bool {
        let policy = self.setup.gangs[gang].queue.and_then(|queue| self.setup.policies.get(queue));
        policy.is_some_and(|policy| policy.is_in_force(self.now()) && !policy.is_faulty)
    }

    /// A write that lands late may take back a newer notice, so under faults the first one counts.
    fn note_notices(&mut self) {
        for pod in self.world.api.all(Kind::Pod) {
            if annotation(pod, EVICT_AT).is_some() {
                self.warned.entry(name(pod).into()).or_insert(self.world.api.now);
            } else if !self.has_faults {
                self.warned.remove(name(pod));
            }
        }
    }

    fn judge(&self, policy: usize, eviction: &Preempted) {
        let victim = index_of(&eviction.victim);
        let queue = self.setup.gangs[victim].queue.expect("another scheduler's pod is evicted");
        self.assert_notice_was_given(policy, eviction);
        if self.has_faults {
            return;
        }
        let spec = &self.setup.policies[policy];
        assert!(spec.is_in_force(self.now()) && !spec.is_faulty, "p{policy} may evict nobody, and evicts g{victim}");
        assert!(self.setup.is_donor(policy, queue), "g{victim} is evicted, and q{queue} is no donor of p{policy}");
        assert!(!self.is_hero(victim), "p{policy} evicts the hero g{victim}");

        let gangs = &self.setup.gangs;
        let lost = if eviction.whole { self.admitted(victim) } else { eviction.pods as i64 };
        let of_queue = (0..gangs.len()).filter(|&index| gangs[index].queue == Some(queue));
        let used: i64 = of_queue.map(|index| self.admitted(index) * gangs[index].gpus).sum();
        let (left, floor) = (used - lost * gangs[victim].gpus, self.setup.floor(policy, queue));
        assert!(lost == 0 || left >= floor, "without g{victim}, q{queue} has {left} GPUs, and its floor is {floor}");
    }

    /// For how many pods the gang has room, with those that are on their way.
    fn admitted(&self, gang: usize) -> i64 {
        let name = format!("g{gang}");
        let (bound, job) = (self.world.bound_pods(&name), self.world.api.get(Kind::Job, &name));
        let starts = |action: &Action| {
            matches!(action, Action::Bind { .. } | Action::Resume { .. }) && index_of(&action.object().key.name) == gang
        };
        let pods = bound.len() + self.world.in_flight.iter().filter(|(_, action)| starts(action)).count();
        let is_resumed = job.is_some_and(|job| job["spec"]["suspend"] == false && holds(job, "Complete").is_none());
        let is_admitted = (pods > 0 || is_resumed) && !bound.iter().any(|pod| self.doomed.contains(pod));
        if is_admitted { pods.max(self.setup.gangs[gang].minimum) as i64 } else { 0 }
    }

    fn assert_notice_was_given(&self, policy: usize, Preempted { victim, pods, whole, .. }: &Preempted) {
        let (api, notice) = (&self.world.api, Duration::from_secs(self.setup.policies[policy].notice));
        let members: Vec<&Value> = api.all(Kind::Pod).filter(|pod| gang_of(pod) == victim).collect();
        let runs =
            members.iter().any(|pod| pod["spec"]["nodeName"].is_string() && !has_ended(pod) && !is_terminating(pod));
        let status = api.get(Kind::HeroPolicy, &format!("p{policy}")).map(|api| &api["status"]);
        let has_started = self.has_faults || status.is_some_and(|status| status["plan"]["keptPods"].as_u64() > Some(0));
        if notice.is_zero() || *pods == 0 || !runs || self.setup.gangs[index_of(victim)].is_preemptible && has_started {
            return;
        }
        // Pods that began after the notice don't prolong it, and may be all that is left.
        let prefix = format!("{victim}-");
        let first = self.warned.iter().filter(|(pod, _)| pod.starts_with(&prefix)).map(|(_, since)| *since).min();
        assert!(first.is_some_and(|since| since + notice <= api.now), "{victim} has had its notice since {first:?}");
        if !self.has_faults {
            let is_due = |pod: &&&Value| annotation(pod, EVICT_AT).is_some_and(|at| parse_time(at).unwrap() <= api.now);
            let due = members.iter().filter(is_due).count();
            assert!(due >= if *whole { 1 } else { *pods }, "{victim} goes before the time that it was told");
        }
    }

    pub fn note_starts(&mut self) {
        let started: Vec<usize> = self.owed.keys().copied().filter(|&hero| self.cluster().runs(hero)).collect();
        self.owed.retain(|hero, _| !started.contains(hero));
    }

    /// Guests go before those who get notice, so a hero may have to wait that long.
    pub fn assert_no_eviction_was_in_vain(&self) {
        for (&hero, &since) in &self.owed {
            let notice = self.setup.policies[self.setup.gangs[hero].queue.unwrap()].notice;
            assert!(self.now().since(since).as_secs() <= notice + 2, "g{hero} has evicted, and doesn't start");
        }
    }

    /// Each hold, taint and notice, with the id of its plan. A former hero that runs on needs no plan for the record on
    /// its nodes, which holds no room, or for a notice that has yet to end.
    fn marks(&self) -> Vec<(String, &str)> {
        let former = self.heroes().into_iter().filter(|&gang| !self.is_hero(gang));
        let former: Vec<String> =
            former.map(|gang| format!("g{gang}")).filter(|gang| self.world.bound(gang) > 0).collect();
        let mut marks = Vec::new();
        for node in self.world.api.all(Kind::Node) {
            let has_former_hero = former.iter().any(|gang| self.world.nodes_of(gang).contains(&name(node)));
            let hold = annotation(node, HOLD).filter(|hold| hold.contains("pods=") || !has_former_hero);
            let hold = hold.map(|hold| hold.split([',', '=']).nth(1).unwrap());
            marks.extend(hold.map(|plan| (format!("the hold on {}", name(node)), plan)));
            let taints =
                node["spec"]["taints"].as_array().into_iter().flatten().filter(|value| value["key"] == HOLD_TAINT);
            marks.extend(taints.map(|taint| (format!("the taint on {}", name(node)), text(&taint["value"]))));
        }
        for object in
            [Kind::Pod, Kind::Job, Kind::VolcanoPodGroup].into_iter().flat_map(|kind| self.world.api.all(kind))
        {
            let Some(time) = annotation(object, EVICT_AT).map(|time| parse_time(time).unwrap()) else { continue };
            // A restart adds up to 10 s.
            let is_owed =
                former.contains(&format!("g{}", index_of(name(object)))) && self.now().since(time).as_secs() <= 10;
            if !is_owed && !is_terminating(object) && !has_ended(object) {
                marks.push((format!("the notice on {}", name(object)), annotation(object, PLAN).unwrap()));
            }
        }
        marks
    }

    /// So a policy that is blocked, a dry run, over or deleted has none.
    pub fn assert_every_mark_has_a_plan(&self) {
        let at_work = |object: &&Value| {
            let (policy, phase) = (&self.setup.policies[index_of(name(object))], text(&object["status"]["phase"]));
            let is_over = policy.window.as_ref().is_some_and(|window| window.end <= self.now());
            // A fault doesn't end a run, and the spec from before it stays in force.
            matches!(phase, "Running" | "Recovering") && policy.is_faulty
                || matches!(phase, "Draining" | "Running" | "Recovering")
                    && !(policy.is_faulty || policy.is_dry_run || is_over)
        };
        let policies = self.world.api.all(Kind::HeroPolicy).filter(at_work);
        let plans: Vec<&str> = policies.map(|policy| text(&policy["status"]["plan"]["id"])).collect();
        for (mark, plan) in self.marks() {
            assert!(plans.contains(&plan), "{mark} is of {plan}, which is no plan at work");
        }
    }

    /// No hero is left, and no gang starves.
    pub fn assert_all_is_given_back(&mut self) {
        assert_eq!(self.marks(), []);
        for report in self
            .world
            .scheduler
            .queue_reports()
            .queues
            .iter()
            .filter(|queue_report| queue_report.key.name.starts_with('q'))
        {
            let stated = self.setup.queues[index_of(&report.key.name)].nominal;
            let nominal = report.lines.iter().find(|line| line.resource == GPU).and_then(|line| line.nominal);
            assert_eq!(nominal.unwrap_or(0), stated.into(), "the quota of {}", report.key);
        }
    }

    /// Whatever is left of a hold or a cut inside the scheduler would show here.
    pub fn assert_nothing_waits_in_vain(&self) {
        let cluster = self.cluster();
        for index in self.present().into_iter().filter(|&gang| cluster.seats_of(gang).next().is_none()) {
            let gang = &self.setup.gangs[index];
            let could_start = gang.queue.is_some() && cluster.has_place(gang) && cluster.has_quota(gang);
            assert!(!could_start, "g{index} has quota and place, yet it waits");
        }
    }
}
