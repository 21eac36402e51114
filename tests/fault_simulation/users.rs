//! What users, administrators, other schedulers and hardware do to the cluster.

use crate::api_server::claims::{PROTECTION, results};
use crate::manifests::CLASS;
use serde_json::{Value, json};
use tutti::api::{CHARGE, CHARGED, Kind};
use tutti_testbed::manifests::devices::*;

use crate::agenda::Event;
use crate::api_server::holds;
use crate::history::{BUSY_FOR, History};
use crate::manifests::{POLICY, ROLES};
use crate::oracle::State;
use crate::plot::{Form, Gang, Plot, Theme, one_in};
use crate::tally::Count;

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

#[derive(Clone, Copy, Debug)]
pub enum Deed {
    Submit,
    SubmitHero,
    SubmitLarge(usize),
    SubmitCrowd,
    SubmitUrgent,
    /// So many small gangs come that two wait, until the large one has started.
    Flow,
    DeleteSome,
    /// Its pods follow a moment later.
    Delete(usize),
    DeletePods(usize),
    FailMember,
    CrashHero,
    DeletePolicy,
    FailNode,
    /// The node controller deletes the pods of the node that failed.
    Evacuate(usize),
    MendNode(usize),
    /// Another scheduler puts a pod wherever it sees room.
    Intrude,
    /// A tenant edits what one of its pods says of its queue.
    Meddle,
    /// The Job controller goes away, just before a gang must preempt.
    LoseJobController,
}

impl History {
    pub fn plan_deeds(&mut self) {
        let Plot { theme, ref policy, .. } = self.oracle.plot;
        let has_policy = policy.is_some();
        // A crowd's preemptor comes before the storms, so that its victims can be judged in full.
        self.after_seconds(if theme == Theme::Crowd { 45..60 } else { 0..40 }, Event::BeginStorm);
        if theme == Theme::Stream {
            self.after_seconds(0..1, Event::User(Deed::Flow));
            return self.after_seconds(10..40, Event::User(Deed::SubmitLarge(1)));
        }
        if theme == Theme::Crowd {
            self.after_seconds(0..1, Event::User(Deed::SubmitCrowd));
            return self.after_seconds(20..40, Event::User(Deed::SubmitUrgent));
        }
        let rng = &mut self.rng;
        let mut deeds = vec![(Deed::Submit, 0..20); 3];
        deeds.extend(vec![(Deed::Submit, 10..120); rng.usize(2..=5)]);
        deeds.extend(vec![(Deed::Meddle, 10..BUSY_FOR); rng.usize(..6)]);
        let mishaps: &[Deed] = match theme {
            // No pod fails, so any failure that a Job counts is an eviction.
            Theme::SlowController => &[Deed::DeleteSome],
            Theme::Capped => &[Deed::DeleteSome, Deed::FailMember, Deed::FailNode],
            _ => &[Deed::DeleteSome, Deed::FailMember, Deed::FailNode, Deed::Intrude],
        };
        for &deed in mishaps {
            deeds.extend(vec![(deed, 10..BUSY_FOR); rng.usize(..5) / 2]);
        }
        if has_policy {
            deeds.push((Deed::SubmitHero, 15..70));
            let rest = [(Deed::CrashHero, 2), (Deed::SubmitHero, 5), (Deed::DeletePolicy, 6)];
            deeds.extend(rest.into_iter().filter(|(_, odds)| one_in(rng, *odds)).map(|(deed, _)| (deed, 50..BUSY_FOR)));
        }
        match theme {
            Theme::TwoHeroes => deeds.extend([(Deed::SubmitHero, 30..90), (Deed::CrashHero, 60..BUSY_FOR)]),
            Theme::UnseenCrash => deeds.extend([(Deed::CrashHero, 70..120), (Deed::CrashHero, 120..BUSY_FOR)]),
            Theme::Capped => deeds.extend(vec![(Deed::Submit, 0..20); 4]),
            Theme::SlowController => {
                deeds.extend(vec![(Deed::Submit, 0..10); 4]);
                deeds.push((Deed::LoseJobController, 20..40));
            }
            _ => {}
        }
        deeds.into_iter().for_each(|(deed, when)| self.after_seconds(when, Event::User(deed)));
    }

    pub fn commit(&mut self, deed: Deed) {
        self.note(|| format!("> {deed:?}"));
        let (plot, rng) = (&self.oracle.plot, &mut self.rng);
        match deed {
            Deed::Submit | Deed::SubmitHero | Deed::SubmitLarge(_) | Deed::SubmitUrgent => {
                let gang = match deed {
                    Deed::SubmitHero => plot.draw_hero(rng),
                    Deed::SubmitLarge(queue) => plot.draw_large_gang(rng, queue),
                    Deed::SubmitUrgent => Plot::draw_urgent_gang(rng),
                    _ => plot.draw_gang(rng),
                };
                self.submit(gang, None);
            }
            Deed::SubmitCrowd => {
                for _ in 0..plot.capacity() {
                    let gang = Plot::draw_crowd_member(&mut self.rng);
                    self.submit(gang, None);
                }
            }
            Deed::Flow => self.flow(),
            Deed::DeleteSome => {
                rng.choice(self.oracle.present().collect::<Vec<_>>()).into_iter().for_each(|gang| self.delete(gang))
            }
            Deed::Delete(gang) => self.delete(gang),
            Deed::DeletePods(gang) => {
                let pods = self.oracle.pods_where(|pod| pod.gang == gang && pod.state != State::Leaving);
                pods.iter().for_each(|pod| self.api.delete_pod(pod));
            }
            Deed::FailMember => self.fail_member(),
            Deed::CrashHero => self.crash_hero(),
            Deed::DeletePolicy => self.api.remove(Kind::HeroPolicy, POLICY),
            Deed::FailNode => self.fail_node(),
            Deed::Evacuate(node) => {
                let pods = self.oracle.pods_where(|pod| pod.node == Some(node) && pod.state == State::Running);
                pods.iter().for_each(|pod| self.api.delete_pod(pod));
            }
            Deed::MendNode(node) if self.api.get(Kind::Node, &format!("n{node}")).is_some() => self.taint(node, false),
            Deed::MendNode(node) => self.api.create(plot.node_manifest(node).first()),
            Deed::Intrude => {
                let node = rng.usize(..plot.nodes.len());
                self.intrude_on(node)
            }
            Deed::Meddle => self.meddle(),
            Deed::LoseJobController => self.lose_job_controller(),
        }
    }

    fn submit(&mut self, gang: Gang, node: Option<usize>) {
        let index = self.oracle.plot.gangs.len();
        self.note(|| format!("g{index} is {gang:?}"));
        self.oracle.admit(gang);
        let manifest = self.oracle.plot.gang_manifest(index);
        self.api.create(node.into_iter().fold(manifest, |objects, node| objects.on_node(&format!("n{node}"))).first());
    }

    /// The oracle goes on charging the queue that the gang was submitted to.
    fn meddle(&mut self) {
        let names = self.oracle.pods_where(|pod| self.oracle.plot.gangs[pod.gang].queue.is_some());
        // Until a bound pod has the condition, its tenant may still move it to any queue that it could have named.
        let is_on_record = |pod: &Value| pod["spec"]["nodeName"].is_null() || holds(pod, CHARGED).is_some();
        let names = names.into_iter().filter(|name| self.api.get(Kind::Pod, name).is_some_and(is_on_record));
        let Some(name) = self.rng.choice(names.collect::<Vec<_>>()) else { return };
        let kind = if self.oracle.plot.is_volcano { "Queue" } else { "ClusterQueue" };
        let other = format!("q{}", self.rng.usize(..self.oracle.plot.queues.len()));
        let forged =
            self.rng.bool().then(|| format!("queue={kind}/{other},flavors=default,cpu=1000,memory=1073741824"));
        self.oracle.tally.note(Count::TenantsEdits);
        self.api.change(Kind::Pod, &name, |pod| {
            let is_bound = !pod["spec"]["nodeName"].is_null();
            let metadata = &mut pod["metadata"];
            metadata["annotations"][CHARGE] = json!(forged);
            if is_bound {
                metadata["labels"]["kueue.x-k8s.io/queue-name"] = Value::Null;
                metadata["annotations"]["scheduling.volcano.sh/queue-name"] = Value::Null;
            }
            for map in ["labels", "annotations"] {
                metadata[map].as_object_mut().expect("a map").retain(|_, value| !value.is_null());
            }
        });
    }

    /// The preemptors are pods, which need no controller. They fill their queues.
    fn lose_job_controller(&mut self) {
        self.controller_back_at = self.in_millis(70_000..180_000);
        self.oracle.excuse_until(self.controller_back_at);
        for queue in 1..self.oracle.plot.queues.len() {
            let urgent =
                Gang { queue: Some(queue), priority: 2, minimum: 1, size: 1, gpus: 4, runtime: 90, ..Gang::default() };
            for _ in 0..self.oracle.plot.queues[queue].nominal / 4 {
                self.submit(urgent.clone(), None);
            }
        }
    }

    fn flow(&mut self) {
        if self.oracle.tally.of(Count::LargeGangsStarted) > 0 {
            return;
        }
        let first = if self.oracle.plot.gangs.is_empty() { 8 } else { 2 };
        for _ in self
            .oracle
            .pods_where(|pod| pod.state == State::Waiting && !self.oracle.plot.gangs[pod.gang].is_large)
            .len()..first
        {
            let gang = self.oracle.plot.draw_small_gang(&mut self.rng);
            self.submit(gang, None);
        }
        self.after_seconds(4..=4, Event::User(Deed::Flow));
    }

    /// In the background, as `kubectl delete` does: the owner goes first.
    fn delete(&mut self, gang: usize) {
        let (name, form) = (format!("g{gang}"), self.oracle.plot.gangs[gang].form);
        if self.oracle.plot.gangs[gang].is_hero() && self.oracle.whole_since(gang).is_some() {
            self.oracle
                .note_crash_of_hero(&self.oracle.pods_where(|pod| pod.gang == gang && pod.state == State::Running));
        }
        self.oracle.dismiss(gang);
        let jobs = ROLES.map(|role| (Kind::Job, format!("{name}-{role}-0")));
        for (kind, name) in [(form.head(), name)].into_iter().chain(jobs).filter(|_| form != Form::Pod) {
            if self.api.get(kind, &name).is_some() {
                self.api.remove(kind, &name);
            }
        }
        let soon = self.in_millis(0..300);
        self.agenda.add(soon, Event::User(Deed::DeletePods(gang)));
    }

    fn fail(&mut self, pod: &str) {
        self.api.change(Kind::Pod, pod, |pod| pod["status"]["phase"] = "Failed".into());
    }

    fn fail_member(&mut self) {
        match self.rng.choice(self.oracle.pods_where(|pod| pod.state == State::Running)) {
            Some(pod) if self.rng.bool() => self.fail(&pod),
            Some(pod) => self.api.delete_pod(&pod),
            None => {}
        }
    }

    /// Its owner takes a while to make new pods, and the scheduler may well die meanwhile.
    fn crash_hero(&mut self) {
        let is_hero =
            |gang: &usize| self.oracle.plot.gangs[*gang].is_hero() && self.oracle.whole_since(*gang).is_some();
        let Some(hero) = self.oracle.present().find(is_hero) else { return };
        let mut pods = self.oracle.pods_where(|pod| pod.gang == hero && pod.state == State::Running);
        pods.truncate(if self.rng.bool() { 1 } else { usize::MAX });
        self.oracle.note_crash_of_hero(&pods);
        pods.iter().for_each(|pod| self.fail(pod));
        self.unreconciled.insert(hero);
        self.after_seconds(0..30, Event::Reconcile(hero));
        if self.rng.bool() || self.oracle.plot.theme == Theme::UnseenCrash {
            self.crash();
            self.oracle.tally.note(Count::UnseenHeroCrashes);
        }
    }

    fn fail_node(&mut self) {
        let node = self.rng.usize(..self.oracle.plot.nodes.len());
        if self.oracle.is_down(node) {
            return;
        }
        self.oracle.tally.note(Count::NodeFailures);
        match one_in(&mut self.rng, 3) {
            true => self.api.remove(Kind::Node, &format!("n{node}")),
            false => self.taint(node, true),
        }
        self.after_seconds(1..10, Event::User(Deed::Evacuate(node)));
        self.after_seconds(25..90, Event::User(Deed::MendNode(node)));
    }

    fn taint(&mut self, node: usize, is_down: bool) {
        self.api.change(Kind::Node, &format!("n{node}"), |node| {
            let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
            taints.retain(|taint| taint["key"] != UNREACHABLE);
            taints.extend(is_down.then(|| json!({"key": UNREACHABLE, "effect": "NoExecute"})));
            node["spec"]["taints"] = taints.into();
        });
    }

    pub fn intrude_on(&mut self, node: usize) {
        let pool = format!("n{node}");
        let taken = self.api.all(Kind::ResourceClaim).flat_map(results).filter(|result| result["pool"] == pool);
        let taken: Vec<&Value> = taken.map(|result| &result["device"]).collect();
        let devices = (0..self.oracle.plot.nodes[node].gpus).map(|index| json!(format!("gpu-{index}")));
        let mut devices: Vec<Value> = devices.filter(|device| !taken.contains(&device)).collect();
        let free = self.oracle.room_for_others(node).min(devices.len() as i64);
        if free > 0 && self.oracle.plot.cap.is_none() {
            let (gpus, runtime) = (self.rng.i64(1..=free), self.rng.u64(10..60));
            self.submit(Gang { minimum: 1, size: 1, gpus, runtime, ..Gang::default() }, Some(node));
            devices.truncate(gpus as usize);
            self.allocate_for_intruder(&pool, &devices);
        }
    }

    /// Its claim goes with it.
    fn allocate_for_intruder(&mut self, pool: &str, devices: &[Value]) {
        let name = format!("g{}", self.oracle.plot.gangs.len() - 1);
        let Some(pod) = self.api.get(Kind::Pod, &name).filter(|_| self.oracle.plot.has_devices) else { return };
        let uid = &pod["metadata"]["uid"];
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true});
        let result = |device| json!({"request": REQUEST, "driver": DRIVER, "pool": pool, "device": device});
        let allocation = json!({"devices": {"results": Value::from_iter(devices.iter().map(result))}});
        let claim = resource_claim(&format!("{name}-{}", devices.len()), CLASS, devices.len()).with(json!({
            "metadata": {"ownerReferences": [owner], "finalizers": [PROTECTION]},
            "status": {"allocation": allocation, "reservedFor": [{"resource": "pods", "name": name, "uid": uid}]},
        }));
        self.api.create(claim.first());
    }
}
