//! A scheduler and a cluster, and the words in which stories speak of them.

use std::time::Duration;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::config::Config;
use tutti::model::{Time, format_time, natural_order};
use tutti::scheduler::{Action, ActionId, Answer, GangEvent, Input, Outcome, RequestId, Scheduler};
use tutti::status::Reporter;
use tutti_testbed::manifests::Objects;

use crate::api_server::{ApiServer, condition_of, gang_of, has_ended, is_terminating, text};

/// What becomes of an action on its way to the API server.
pub enum Fate {
    Performed,
    /// It is not performed, and gets this answer.
    Answered(Outcome),
    /// It is performed, and the answer is lost.
    Unacknowledged,
    /// It times out, and stays in [`World::late`], from where it may yet land.
    Late,
}

/// What a victim was told.
pub struct Preempted {
    pub victim: String,
    pub by: String,
    pub pods: usize,
    pub whole: bool,
}

pub struct World {
    pub api: ApiServer,
    pub scheduler: Scheduler,
    pub in_flight: Vec<(ActionId, Action)>,
    pub late: Vec<Action>,
    pub answers: Vec<(RequestId, Answer)>,
    pub status_writes: usize,
    pub preemptions: Vec<Preempted>,
    /// What the scheduler did, for a failed test to show.
    pub journal: Vec<String>,
    /// Whether terminating pods linger until [`ApiServer::stop_terminating_pods`].
    pub slow_shutdown: bool,
    pub wake_at: Option<Time>,
    /// When the status writer asked to be called again.
    report_at: Option<Time>,
    config: Config,
    pub reporter: Reporter,
    fate: Box<dyn FnMut(&Action) -> Fate>,
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.journal.join("\n"));
        }
    }
}

impl World {
    pub fn new(objects: Objects) -> World {
        World::configured(json!({}), objects)
    }

    /// For a story in which quota exceeds the nodes, and nobody is to ask for more.
    pub fn of_fixed_size(mut settings: Value, objects: Objects) -> World {
        settings["autoscaling"] = json!({"enable": false});
        World::configured(settings, objects)
    }

    pub fn configured(settings: Value, objects: Objects) -> World {
        World::with(Config::from_document(&settings).unwrap(), objects)
    }

    pub fn with(config: Config, objects: Objects) -> World {
        let mut world = World {
            api: ApiServer::default(),
            scheduler: Scheduler::new(config.clone()),
            in_flight: Vec::new(),
            late: Vec::new(),
            answers: Vec::new(),
            status_writes: 0,
            preemptions: Vec::new(),
            journal: Vec::new(),
            slow_shutdown: false,
            wake_at: None,
            report_at: None,
            reporter: Reporter::new(config.write_queue_status),
            config,
            fate: Box::new(|_| Fate::Performed),
        };
        world.api.now = Time(1_800_000_000_000);
        world.restart();
        world.create(objects);
        world
    }

    pub fn create(&mut self, objects: Objects) {
        self.create_unnoticed(objects);
        self.settle();
    }

    pub fn create_unnoticed(&mut self, objects: Objects) {
        objects.iter().for_each(|object| self.api.create(object));
    }

    pub fn change(&mut self, kind: Kind, name: &str, change: impl FnOnce(&mut Value)) {
        self.api.change(kind, name, change);
        self.settle();
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        self.api.remove(kind, name);
        self.settle();
    }

    pub fn end_pod(&mut self, pod: &str, phase: &str) {
        self.change(Kind::Pod, pod, |pod| pod["status"]["phase"] = phase.into());
    }

    pub fn finish(&mut self, gang: &str) {
        for pod in self.bound_pods(gang) {
            self.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Succeeded".into());
        }
        self.settle();
    }

    /// So many gangs run one after another, each for so long.
    pub fn run_in_turn(&mut self, count: usize, seconds: u64, gang: impl Fn(&str) -> Objects) {
        for _ in 0..count {
            let name = format!("past{}", self.api.now.seconds());
            self.create(gang(&name));
            self.pass(seconds);
            assert!(self.bound(&name) > 0, "{name} doesn't run");
            self.finish(&name);
        }
    }

    pub fn set_fate(&mut self, fate: impl FnMut(&Action) -> Fate + 'static) {
        self.fate = Box::new(fate);
    }

    /// The scheduler is killed: it forgets everything, and has listed nothing yet.
    pub fn kill(&mut self) {
        self.scheduler = Scheduler::new(self.config.clone());
        self.reporter = Reporter::new(self.config.write_queue_status);
        self.report_at = None;
        self.journal.push("killed".into());
        self.in_flight.clear();
        self.late.clear();
        self.api.watches.clear();
    }

    pub fn restart(&mut self) {
        self.kill();
        Kind::ALL.iter().for_each(|&kind| self.relist(kind));
    }

    pub fn relist(&mut self, kind: Kind) {
        self.api.watches.remove(&kind);
        self.step(self.api.list(kind));
    }

    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>) {
        let inputs = inputs.into_iter().inspect(|input| self.reporter.observe(input));
        let mut output = self.scheduler.step(self.api.now, inputs);
        self.in_flight.append(&mut output.actions);
        self.answers.append(&mut output.answers);
        for (gang, notice) in &output.events {
            if let (Some(gang), GangEvent::Preempted { by, pods, whole, message }) =
                (self.scheduler.cache().gang(*gang), notice)
            {
                let (victim, by) = (gang.key.key.name.to_string(), by.key.name.to_string());
                self.journal.push(format!("{victim}: {message}"));
                self.preemptions.push(Preempted { victim, by, pods: *pods as usize, whole: *whole });
            }
        }
        self.reporter.note(self.api.now, &output, self.scheduler.cache());
        self.wake_at = output.wake_at;
    }

    pub fn deliver_watches(&mut self) {
        let inputs = std::mem::take(&mut self.api.watches);
        self.step(inputs.into_values().flatten());
    }

    pub fn answer(&mut self, (id, action): (ActionId, Action), fate: Fate) {
        let verb: String = format!("{action:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        let entry = format!("{} {verb} {}", format_time(self.api.now), action.object().key.name);
        let outcome = match fate {
            Fate::Performed => self.api.perform(&action),
            Fate::Answered(outcome) => outcome,
            Fate::Unacknowledged => {
                self.api.perform(&action);
                Outcome::Unknown("connection reset".into())
            }
            Fate::Late => {
                self.late.push(action);
                Outcome::Unknown("timed out".into())
            }
        };
        self.journal.push(format!("{entry}: {outcome:?}"));
        self.step([Input::Done(id, outcome)]);
    }

    /// Each write is answered at once.
    pub fn write_status(&mut self) {
        loop {
            let mut writes = Vec::new();
            let start = |receipt, write| writes.push((receipt, write));
            self.report_at = self.reporter.start_writes(self.api.now, &mut self.scheduler, 0, start);
            if writes.is_empty() {
                return;
            }
            for (receipt, write) in writes {
                self.status_writes += 1;
                let outcome = self.api.write(&write);
                self.reporter.done(self.api.now, receipt, &outcome);
            }
        }
    }

    /// Runs until nothing more happens without time passing.
    pub fn settle(&mut self) {
        for _ in 0..10_000 {
            self.api.run_set_controllers();
            self.api.run_job_controller();
            self.api.run_claim_controller();
            if !self.slow_shutdown {
                self.api.stop_terminating_pods();
            }
            let quiet = self.api.watches.is_empty() && self.in_flight.is_empty();
            self.deliver_watches();
            for flight in std::mem::take(&mut self.in_flight) {
                let fate = (self.fate)(&flight.1);
                self.answer(flight, fate);
            }
            self.write_status();
            if quiet
                && self.api.watches.is_empty()
                && self.in_flight.is_empty()
                && self.next_wake().is_none_or(|at| at > self.api.now)
            {
                return;
            }
        }
        panic!("the scheduler never comes to rest");
    }

    pub fn next_wake(&self) -> Option<Time> {
        [self.wake_at, self.report_at, self.api.job_controller.wake_at(self.api.now)].into_iter().flatten().min()
    }

    pub fn pass(&mut self, seconds: u64) {
        let end = self.api.now + Duration::from_secs(seconds);
        self.settle();
        while self.api.now < end {
            self.api.now = self.next_wake().map_or(end, |at| at.min(end));
            self.settle();
        }
    }

    pub fn bound_pods(&self, gang: &str) -> Vec<String> {
        let is_bound = |pod: &Value| pod["spec"]["nodeName"].is_string() && !has_ended(pod) && !is_terminating(pod);
        let mut pods = self.api.names(Kind::Pod, |pod| gang_of(pod) == gang && is_bound(pod));
        pods.sort_by(|a, b| natural_order(a, b));
        pods
    }

    pub fn bound(&self, gang: &str) -> usize {
        self.bound_pods(gang).len()
    }

    /// In the order of the pods' names.
    pub fn nodes_of(&self, gang: &str) -> Vec<&str> {
        self.bound_pods(gang).iter().map(|pod| text(&self.object(Kind::Pod, pod)["spec"]["nodeName"])).collect()
    }

    pub fn object(&self, kind: Kind, name: &str) -> &Value {
        self.api.get(kind, name).unwrap_or_else(|| panic!("{name} doesn't exist"))
    }

    /// The `PodScheduled` condition of a waiting member, once status has had time to be written.
    pub fn condition(&mut self, gang: &str) -> Value {
        self.pass(2);
        let waiting = self.api.all(Kind::Pod).find(|pod| gang_of(pod) == gang && pod["spec"]["nodeName"].is_null());
        let pod = waiting.unwrap_or_else(|| panic!("no pod of {gang} waits"));
        condition_of(pod, "PodScheduled").cloned().unwrap_or_default()
    }

    pub fn says(&mut self, gang: &str) -> String {
        text(&self.condition(gang)["message"]).to_owned()
    }

    pub fn code(&mut self, gang: &str) -> String {
        self.says(gang).split(':').next().unwrap().to_owned()
    }

    pub fn group_status(&mut self, kind: Kind, group: &str) -> Value {
        self.pass(2);
        self.object(kind, group)["status"].clone()
    }

    /// The reasons of the Events about an object.
    pub fn events(&self, about: &str) -> Vec<&str> {
        let events = self.api.events.iter().filter(|event| event["involvedObject"]["name"] == about);
        events.map(|event| text(&event["reason"])).collect()
    }
}
