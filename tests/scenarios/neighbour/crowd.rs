//! An API server for very many lone pods, driven as `live` drives the real one: writes take time, and go side by side.
//!
//! It keeps pods as the scheduler reads them, since JSON would take most of the time. It panics if an object has two
//! status writes under way, or two actions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde_json::Value;
use tutti::api::{Body, Kind, Meta, Object, Pod};
use tutti::config::Config;
use tutti::model::{Code, Name, Time};
use tutti::request::Write;
use tutti::scheduler::{Action, ActionId, Input, Outcome, Scheduler};
use tutti::status::{Reporter, WriteId};
use tutti_testbed::manifests::Objects;

use crate::api_server::{ApiServer, read, text};

/// How long a write takes.
pub const LATENCY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    Bind,
    Condition,
    Event,
    /// Of a queue or a PodGroup.
    Status,
}

pub struct Crowd {
    /// All but the pods.
    pub api: ApiServer,
    pub scheduler: Scheduler,
    pub reporter: Reporter,
    pub sent: Vec<(Time, Request)>,
    /// The answer that a request gets instead of being carried out.
    pub fault: Box<dyn FnMut(Request) -> Option<Outcome>>,
    pods: HashMap<Name, (Meta, Pod)>,
    inputs: Vec<Input>,
    actions: Vec<(ActionId, Action)>,
    writes: Vec<(WriteId, Write)>,
}

fn kind_of(write: &Write) -> Request {
    match () {
        () if write.path.contains("/events") => Request::Event,
        () if write.path.contains("/pods/") => Request::Condition,
        () => Request::Status,
    }
}

impl Crowd {
    pub fn new(objects: Objects) -> Crowd {
        let mut api = ApiServer::default();
        api.now = Time(1_800_000_000_000);
        objects.iter().for_each(|object| api.create(object));
        let mut crowd = Crowd {
            api,
            scheduler: Scheduler::new(Config::default()),
            reporter: Reporter::new(true),
            sent: Vec::new(),
            fault: Box::new(|_| None),
            pods: HashMap::new(),
            inputs: Vec::new(),
            actions: Vec::new(),
            writes: Vec::new(),
        };
        crowd.restart();
        crowd
    }

    pub fn restart(&mut self) {
        (self.scheduler, self.reporter) = (Scheduler::new(Config::default()), Reporter::new(true));
        (self.actions, self.writes, self.api.watches) = Default::default();
        let pods = self.pods.values().cloned().map(|(meta, pod)| Input::Applied(Object { meta, body: Body::Pod(pod) }));
        let others = Kind::ALL.iter().filter(|&&kind| kind != Kind::Pod).flat_map(|&kind| self.api.list(kind));
        self.inputs = others.chain(pods).chain([Input::Listed(Kind::Pod)]).collect();
    }

    /// Copies of the pod, named `PREFIX-0` and so on.
    pub fn add_pods(&mut self, prefix: &str, count: usize, like: &Objects) {
        let Object { mut meta, body: Body::Pod(pod) } = read(Kind::Pod, like.first()) else { panic!("not a pod") };
        (meta.key.namespace, meta.created) = ("default".into(), self.api.now);
        for name in (0..count).map(|index| Name::from(format!("{prefix}-{index}"))) {
            (meta.key.name, meta.uid) = (name.clone(), name.clone());
            self.pods.insert(name.clone(), (meta.clone(), pod.clone()));
            self.change_pod(&name, |_| ());
        }
    }

    fn change_pod(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        let (meta, pod) = self.pods.get_mut(name).expect("a pod to change");
        change(pod);
        self.api.version += 1;
        meta.version = self.api.version.to_string().into();
        self.inputs.push(Input::Applied(Object { meta: meta.clone(), body: Body::Pod(pod.clone()) }));
    }

    pub fn delete_pods(&mut self, wanted: impl Fn(&Pod) -> bool) {
        let gone: BTreeMap<_, _> = self.pods.extract_if(|_, (_, pod)| wanted(pod)).collect();
        self.inputs.extend(gone.into_values().map(|(meta, _)| Input::Deleted(Kind::Pod, meta)));
    }

    pub fn count_pods(&self, wanted: impl Fn(&Pod) -> bool) -> usize {
        self.pods.values().filter(|(_, pod)| wanted(pod)).count()
    }

    /// When each request of that kind was sent.
    pub fn times(&self, kind: Request) -> Vec<Time> {
        self.sent.iter().filter(|(_, request)| *request == kind).map(|(time, _)| *time).collect()
    }

    fn change_if_current(&mut self, name: &str, version: &str, change: impl FnOnce(&mut Pod)) -> Outcome {
        if self.pods.get(name).is_none_or(|(meta, _)| meta.version != version) {
            return Outcome::Stale;
        }
        self.change_pod(name, change);
        Outcome::Done
    }

    fn carry_out(&mut self, write: &Write) -> Outcome {
        let field = |pointer| text(write.body.pointer(pointer).unwrap_or(&Value::Null));
        match kind_of(write) {
            Request::Event => Outcome::Done,
            Request::Condition => {
                self.change_if_current(field("/metadata/uid"), field("/metadata/resourceVersion"), |pod| {
                    pod.reported_code = Code::of_message(field("/status/conditions/0/message"));
                    pod.is_unschedulable = field("/status/conditions/0/reason") == "Unschedulable";
                })
            }
            _ => self.api.write(write),
        }
    }

    fn answer_all(&mut self) {
        for (receipt, write) in std::mem::take(&mut self.writes) {
            let outcome = (self.fault)(kind_of(&write)).unwrap_or_else(|| self.carry_out(&write));
            self.reporter.done(self.api.now, receipt, &outcome);
        }
        for (id, action) in std::mem::take(&mut self.actions) {
            let Action::Bind { pod, node, attempt, charge, .. } = action else { panic!("{action:?} was not expected") };
            let started = Some(self.api.now);
            let bind = |pod: &mut Pod| {
                (pod.node, pod.attempt, pod.charge, pod.started, pod.reported_code) =
                    (Some(node), Some(attempt), charge, started, None)
            };
            let outcome = (self.fault)(Request::Bind)
                .unwrap_or_else(|| self.change_if_current(&pod.key.name, &pod.version, bind));
            self.inputs.push(Input::Done(id, outcome));
        }
    }

    /// Says when to come back.
    fn step(&mut self) -> Option<Time> {
        let now = self.api.now;
        let inputs = self.inputs.drain(..).chain(std::mem::take(&mut self.api.watches).into_values().flatten());
        let mut output = self.scheduler.step(now, inputs.inspect(|input| self.reporter.observe(input)));
        self.sent.extend(output.actions.iter().map(|_| (now, Request::Bind)));
        self.actions.append(&mut output.actions);
        self.reporter.note(now, &output, self.scheduler.cache());
        let report_at = self.reporter.start_writes(now, &mut self.scheduler, self.writes.len(), |receipt, write| {
            self.sent.push((now, kind_of(&write)));
            self.writes.push((receipt, write));
        });

        let targets: HashSet<_> =
            self.writes.iter().map(|(_, write)| (&write.path, text(&write.body["metadata"]["name"]))).collect();
        assert_eq!(targets.len(), self.writes.len(), "an object has two status writes under way");
        let targets: HashSet<_> = self.actions.iter().map(|(_, action)| &action.object().uid).collect();
        assert_eq!(targets.len(), self.actions.len(), "an object has two actions under way");
        output.wake_at.into_iter().chain(report_at).min()
    }

    pub fn pass(&mut self, seconds: u64) {
        let end = self.api.now + Duration::from_secs(seconds);
        while self.api.now < end {
            let wake_at = self.step().unwrap_or(end);
            if self.actions.is_empty() && self.writes.is_empty() {
                self.api.now = wake_at.clamp(self.api.now, end);
            } else {
                self.api.now = self.api.now + LATENCY;
                self.answer_all();
            }
        }
    }

    /// It is left under way.
    pub fn pass_until_sent(&mut self, kind: Request) {
        let mut wake_at = self.step();
        while self.times(kind).is_empty() {
            self.api.now = wake_at.expect("something left to do");
            wake_at = self.step();
        }
    }

    pub fn table_sizes(&self) -> BTreeMap<&'static str, usize> {
        self.scheduler.table_sizes().into_iter().chain(self.reporter.table_sizes()).collect()
    }
}
