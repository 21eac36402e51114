//! As much of kube-scheduler as an extender can notice. It tries a pod that the extender refused only when it is woken.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde_json::{Value, json};
use tutti::api::{Body, Kind, Meta, Pod, WOKEN};
use tutti::config::Config;
use tutti::model::Time;
use tutti::scheduler::{Answer, Eviction, ExtenderRequest, Input, RequestId};
use tutti_testbed::manifests::Objects;

use crate::api_server::{amounts, asks, gang_of, has_ended, is_terminating, name, read, set_condition, text};
use crate::world::World;

enum Rest {
    /// Until this annotation changes.
    Refused(Value),
    /// Until some node has room.
    Unfit,
    BackingOff(Time),
    Binding(RequestId, String),
}

pub struct Rig {
    world: World,
    /// By UID.
    resting: BTreeMap<String, (String, Rest)>,
    calls: RequestId,
    /// The nodes that fail a filter which Tutti knows nothing of.
    pub hidden: BTreeSet<String>,
    /// The pods that it never gets to.
    pub ignored: BTreeSet<String>,
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl Rig {
    /// kube-scheduler does nothing until it is told to.
    pub fn new(objects: Objects) -> Rig {
        let world = World::with(Config::default().for_extender(), objects);
        Rig { world, resting: BTreeMap::new(), calls: 0, hidden: BTreeSet::new(), ignored: BTreeSet::new() }
    }

    pub fn submit(&mut self, objects: Objects) {
        self.create(objects);
        self.run(0);
    }

    pub fn run(&mut self, seconds: u64) {
        for second in 0..=seconds {
            self.pass(second.min(1));
            for round in 0.. {
                assert!(round < 1000, "kube-scheduler never comes to rest");
                self.take_answers();
                let due = self.due();
                if due.is_empty() && self.answers.is_empty() {
                    break;
                }
                for pod in due {
                    self.try_pod(&pod);
                    self.settle();
                    self.take_answers();
                }
                self.settle();
            }
        }
    }

    pub fn due(&self) -> Vec<String> {
        self.api.names(Kind::Pod, |pod| {
            let is_due = match self.resting.get(text(&pod["metadata"]["uid"])).map(|resting| &resting.1) {
                None => true,
                Some(Rest::Refused(seen)) => pod["metadata"]["annotations"][WOKEN] != *seen,
                Some(Rest::Unfit) => !self.offer(pod).is_empty(),
                Some(Rest::BackingOff(since)) => self.api.now.since(*since).as_secs() >= 1,
                Some(Rest::Binding(..)) => false,
            };
            is_due && pod["spec"]["nodeName"].is_null() && !has_ended(pod) && !self.ignored.contains(name(pod))
        })
    }

    /// How many of the gang's binds wait for an answer.
    pub fn parked(&self, gang: &str) -> usize {
        let is_parked =
            |pod: &&Value| matches!(self.resting.get(text(&pod["metadata"]["uid"])), Some((_, Rest::Binding(..))));
        self.api.all(Kind::Pod).filter(|pod| gang_of(pod) == gang).filter(is_parked).count()
    }

    fn offer(&self, pod: &Value) -> Vec<String> {
        let fits = |node: &Value| {
            let mut free = amounts(&node["status"]["allocatable"]).map(|amount| amount as i64);
            for other in self.api.all(Kind::Pod).filter(|other| !has_ended(other)) {
                let assumed = self.resting.get(text(&other["metadata"]["uid"]));
                if other["spec"]["nodeName"] == name(node)
                    || matches!(assumed, Some((_, Rest::Binding(_, text))) if text == name(node))
                {
                    (0..2).for_each(|index| free[index] -= asks(other)[index] as i64);
                }
            }
            (0..2).all(|index| free[index] >= asks(pod)[index] as i64)
        };
        self.api.names(Kind::Node, |node| !self.hidden.contains(name(node)) && fits(node))
    }

    fn shown(&self, pod: &str) -> (Meta, Pod) {
        let object = read(Kind::Pod, self.object(Kind::Pod, pod));
        let Body::Pod(pod) = object.body else { panic!("it is a pod") };
        (object.meta, pod)
    }

    fn send(&mut self, call: ExtenderRequest) -> RequestId {
        self.calls += 1;
        self.world.step([Input::Call(self.calls, Box::new(call))]);
        self.calls
    }

    /// For a call that the model itself doesn't make. `None` if it has to wait.
    pub fn ask(&mut self, call: impl FnOnce(Meta, Pod) -> ExtenderRequest, pod: &str) -> Option<Answer> {
        let (meta, pod) = self.shown(pod);
        let id = self.send(call(meta, pod));
        self.settle();
        self.answers.extract_if(.., |(count, _)| *count == id).next().map(|(_, answer)| answer)
    }

    pub fn filter(&mut self, pod: &str, nodes: &[&str]) -> Option<Answer> {
        self.ask(|meta, pod| ExtenderRequest::Filter { meta, pod, offered: Arc::new(nodes.iter().collect()) }, pod)
    }

    pub fn bind(&mut self, pod: &str, node: &str, was_passed: bool) -> Option<Answer> {
        self.ask(|meta, _| ExtenderRequest::Bind { meta, node: node.into(), was_passed }, pod)
    }

    /// Proposes these victims, node by node, and gives the nodes on which that is allowed.
    pub fn preempt(&mut self, pod: &str, victims: &[&str]) -> Vec<String> {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (meta, victim) in victims.iter().map(|victim| self.shown(victim)) {
            let node = victim.node.or_else(|| match self.resting.get(meta.uid.as_str())? {
                (_, Rest::Binding(_, node)) => Some(node.into()),
                _ => None,
            });
            by_node.entry(node.unwrap()).or_default().push(meta.uid);
        }
        let choices =
            by_node.into_iter().map(|(node, victims)| Eviction { node, victims, broken_budgets: 0 }).collect();
        let Some(Answer::Allow(allowed)) = self.ask(|meta, pod| ExtenderRequest::Preempt { meta, pod, choices }, pod)
        else {
            panic!("no verdict")
        };
        allowed.into_iter().map(|eviction| eviction.node.to_string()).collect()
    }

    pub fn try_pod(&mut self, name: &str) {
        let Some(offered) = self.api.get(Kind::Pod, name).map(|pod| self.offer(pod)) else { return };
        let (meta, pod) = self.shown(name);
        let (uid, woken) =
            (meta.uid.to_string(), self.object(Kind::Pod, name)["metadata"]["annotations"][WOKEN].clone());
        if offered.is_empty() {
            return self.fail(&uid, name, "no node has room", Rest::Unfit);
        }
        let id = self.send(ExtenderRequest::Filter { meta, pod, offered: Arc::new(offered.iter().collect()) });

        // It does nothing else until it has the answer, or gives up.
        let answer = self.answers.extract_if(.., |(count, _)| *count == id).next();
        match answer {
            Some((_, answer)) => self.go_on(name, &offered, answer, woken),
            None => {
                self.world.step([Input::HungUp(id)]);
                self.go_on(name, &offered, Answer::Retry("no answer".into()), woken);
            }
        }
    }

    fn go_on(&mut self, name: &str, offered: &[String], answer: Answer, woken: Value) {
        let meta = self.shown(name).0;
        let (uid, now) = (meta.uid.to_string(), self.api.now);
        let (node, was_passed) = match answer {
            Answer::Node(node) => (node.to_string(), false),
            Answer::Pass(except) => match offered.iter().find(|node| !except.contains(&node.as_str().into())) {
                Some(node) => (node.clone(), true),
                None => return self.fail(&uid, name, "the room is kept", Rest::Refused(woken)),
            },
            Answer::Refuse(reason) => return self.fail(&uid, name, &reason, Rest::Refused(woken)),
            Answer::Retry(problem) => return self.fail(&uid, name, &problem, Rest::BackingOff(now)),
            Answer::Allow(_) => panic!("that is no answer to filter"),
        };
        assert!(offered.contains(&node), "{name} is sent to {node}, which was not offered");
        let id = self.send(ExtenderRequest::Bind { meta, node: node.as_str().into(), was_passed });
        self.resting.insert(uid, (name.into(), Rest::Binding(id, node)));
    }

    fn fail(&mut self, uid: &str, name: &str, message: &str, rest: Rest) {
        self.resting.insert(uid.into(), (name.into(), rest));
        let condition =
            json!({"type": "PodScheduled", "status": "False", "message": format!("0 nodes are available: {message}")});
        let waits =
            |pod: &Value| pod["metadata"]["uid"] == uid && pod["spec"]["nodeName"].is_null() && !is_terminating(pod);
        if self.api.get(Kind::Pod, name).is_some_and(|pod| waits(pod) && pod["status"]["conditions"][0] != condition) {
            self.api.change(Kind::Pod, name, |pod| set_condition(pod, condition));
        }
    }

    pub fn take_answers(&mut self) {
        for (id, answer) in std::mem::take(&mut self.answers) {
            let found = self.resting.iter().find_map(|(uid, (pod, rest))| match rest {
                Rest::Binding(count, node) if *count == id => Some((uid.clone(), pod.clone(), node.clone())),
                _ => None,
            });
            let Some((uid, pod, node)) = found else { continue };
            self.resting.remove(&uid);
            let bound_to = self
                .api
                .get(Kind::Pod, &pod)
                .filter(|api| api["metadata"]["uid"] == uid)
                .map(|api| api["spec"]["nodeName"].clone());
            match answer {
                Answer::Node(_) => assert!(bound_to.is_none_or(|bound| bound == node), "{pod} is said to be on {node}"),
                Answer::Pass(_) if bound_to.is_some() => {
                    self.api.change(Kind::Pod, &pod, |pod| pod["spec"]["nodeName"] = node.into())
                }
                Answer::Retry(problem) => self.fail(&uid, &pod, &problem, Rest::BackingOff(self.api.now)),
                _ => {}
            }
        }
    }

    pub fn restart_kube_scheduler(&mut self) {
        let open = std::mem::take(&mut self.resting).into_values().filter_map(|(_, rest)| match rest {
            Rest::Binding(id, _) => Some(Input::HungUp(id)),
            _ => None,
        });
        self.world.step(open);
    }

    pub fn restart_tutti(&mut self) {
        self.restart();
        self.lose_calls();
    }

    /// Their connections are gone.
    pub fn lose_calls(&mut self) {
        let open = self
            .resting
            .values()
            .filter_map(|(_, rest)| if let Rest::Binding(id, _) = rest { Some(*id) } else { None });
        self.world.answers = open.map(|id| (id, Answer::Retry("connection reset".into()))).collect();
        self.take_answers();
    }
}
