//! An API server that answers 1,000 writes a second, and shows each in its watch. An evicted pod is gone at once.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tutti::api::{Body, EVICT_AT, EVICTING, HOLD, HOLD_TAINT, Kind, Object, PLAN, decode_manifest, hold_text};
use tutti::cache::GangKey;
use tutti::config::Config;
use tutti::messages::Reason;
use tutti::metrics::{Metrics, Recorder};
use tutti::model::{HashMap, IndexMap, Name, Time, format_time};
use tutti::scheduler::{Action, ActionId, Input, Outcome, Scheduler};
use tutti::status::Reporter;
use tutti::watch::Inbox;
use tutti_testbed::manifests::{Objects, merge};

const WRITES_PER_TICK: usize = 100;
const TICK: Duration = Duration::from_millis(100);

/// Manifests as the API server has stored them, each with what a watch makes of it.
pub struct Store(IndexMap<(Kind, Name), (Value, Object)>);

impl Store {
    pub fn new(objects: &Objects, created: Time) -> Store {
        let store = |manifest: &Value| {
            let text = |value: &Value| Name::from(value.as_str().expect("a builder sets it"));
            let kind =
                Kind::of(&text(&manifest["apiVersion"]), &text(&manifest["kind"])).expect("a kind that Tutti reads");
            let (name, namespace) =
                (text(&manifest["metadata"]["name"]), if kind.is_namespaced() { "default" } else { "" });
            let metadata = json!({"namespace": namespace, "uid": name, "resourceVersion": "1", "creationTimestamp": format_time(created)});
            let mut manifest = manifest.clone();
            merge(&mut manifest["metadata"], &metadata);
            let object = decode_manifest(kind, &manifest).expect("a valid manifest");
            ((kind, name), (manifest, object))
        };
        Store(objects.iter().map(store).collect())
    }
}

pub struct Cluster<'a> {
    pub scheduler: Scheduler,
    pub now: Time,
    wake_at: Option<Time>,
    stores: Vec<&'a Store>,
    /// The manifests that have been written to. One that is deleted is `None`.
    changed: HashMap<(Kind, Name), Option<Value>>,
    pub inputs: Vec<Input>,
    version: u64,
    inbox: Inbox,
    reporter: Reporter,
    recorder: Recorder,
    pub writes: VecDeque<(ActionId, Action)>,
    pub bound: usize,
    /// In bytes of JSON.
    pub largest_status: usize,
}

impl<'a> Cluster<'a> {
    /// The scheduler is yet to see the objects.
    pub fn unseen(objects: &'a Store, now: Time) -> Self {
        let mut cluster = Cluster {
            scheduler: Scheduler::new(Config::default()),
            now,
            wake_at: None,
            stores: Vec::new(),
            changed: HashMap::default(),
            inputs: Vec::new(),
            version: 1,
            inbox: Inbox::default(),
            reporter: Reporter::new(true),
            recorder: Recorder::new(Metrics::default()),
            writes: VecDeque::new(),
            bound: 0,
            largest_status: 0,
        };
        cluster.create(objects);
        cluster.inputs.extend(Kind::ALL.iter().map(|&kind| Input::Listed(kind)));
        cluster
    }

    /// The scheduler has taken in the objects, and is at rest.
    pub fn new(objects: &'a Store, now: Time) -> Self {
        let mut cluster = Cluster::unseen(objects, now);
        while !cluster.inputs.is_empty() || cluster.wake_at == Some(now) {
            cluster.step();
            cluster.answer(usize::MAX);
        }
        cluster
    }

    pub fn create(&mut self, objects: &'a Store) {
        self.stores.push(objects);
        self.inputs.extend(objects.0.values().map(|(_, object)| Input::Applied(object.clone())));
    }

    /// Lists a kind of which nothing has been written.
    pub fn relist(&mut self, kind: Kind) {
        let objects = self.stores.iter().flat_map(|store| &store.0).filter(|(key, _)| key.0 == kind);
        let objects = objects.map(|(_, (_, object))| Input::Applied(object.clone()));
        self.inputs.extend([Input::Relisting(kind)].into_iter().chain(objects).chain([Input::Listed(kind)]));
    }

    pub fn patch(&mut self, kind: Kind, name: &Name, patch: Value) -> Option<Object> {
        let stored = |key: &(Kind, Name)| self.stores.iter().find_map(|store| Some(store.0.get(key)?.0.clone()));
        let manifest = self.changed.entry((kind, name.clone())).or_insert_with_key(stored).as_mut()?;
        merge(manifest, &patch);
        self.version += 1;
        manifest["metadata"]["resourceVersion"] = self.version.to_string().into();
        Some(decode_manifest(kind, manifest).expect("a valid manifest"))
    }

    /// Why the PodGroup waits.
    pub fn reason(&mut self, group: &str) -> Option<Reason> {
        let (_, object) = self.stores.iter().find_map(|store| {
            store
                .0
                .values()
                .find(|(_, object)| object.meta.key.name == group && matches!(object.body, Body::PodGroup(_)))
        })?;
        self.scheduler.reason(&GangKey::of(object.kind(), &object.meta))
    }

    /// How long the step takes.
    pub fn step(&mut self) -> Duration {
        let began = Instant::now();
        let output = self.scheduler.step(self.now, self.inputs.drain(..));
        let time = began.elapsed();
        self.wake_at = output.wake_at;
        self.writes.extend(output.actions);
        time
    }

    /// How long one turn of the live loop takes: a portion of the inputs, a step, status and metrics. Status is
    /// answered at once, and not stored.
    pub fn turn(&mut self) -> Duration {
        self.inbox.extend([std::mem::take(&mut self.inputs)]);
        let (now, began, is_crowded) = (self.now, Instant::now(), self.inbox.is_crowded());
        let inputs = self.inbox.portion().inspect(|input| self.reporter.observe(input));
        if is_crowded {
            self.scheduler.take_in(now, inputs);
            self.wake_at = Some(now);
            return began.elapsed();
        }
        let output = self.scheduler.step(now, inputs);
        self.recorder.note(now, true, &output, &self.scheduler);
        self.reporter.note(now, &output, self.scheduler.cache());
        let mut reports = Vec::new();
        let next_report = self.reporter.start_writes(now, &mut self.scheduler, 0, |id, _| reports.push(id));
        let next_count = self.recorder.advance(now, &mut self.scheduler);
        let time = began.elapsed();
        let next_answer = (!reports.is_empty()).then_some(now + Duration::from_millis(10));
        reports.into_iter().for_each(|id| self.reporter.done(now, id, &Outcome::Done));
        self.wake_at = [output.wake_at, next_report, next_count, next_answer].into_iter().flatten().min();
        self.writes.extend(output.actions);
        time
    }

    /// Goes on to the next answers, or else to the scheduler's deadline. It says whether there is either.
    pub fn advance(&mut self) -> bool {
        let next = if self.writes.is_empty() { self.wake_at } else { Some(self.now + TICK) };
        self.now = next.unwrap_or(self.now).max(self.now);
        self.answer(WRITES_PER_TICK);
        next.is_some()
    }

    pub fn is_at_rest(&self) -> bool {
        self.wake_at.is_none() && self.writes.is_empty() && self.inputs.is_empty()
    }

    fn answer(&mut self, most: usize) {
        for (id, action) in self.writes.drain(..most.min(self.writes.len())).collect::<Vec<_>>() {
            let change = self.write(&action);
            self.inputs.push(Input::Done(id, if change.is_some() { Outcome::Done } else { Outcome::Stale }));
            self.inputs.extend(change);
        }
    }

    fn write(&mut self, action: &Action) -> Option<Input> {
        let name = &action.object().key.name;
        let annotated = |annotations: Value| json!({"metadata": {"annotations": annotations}});
        let object = match action {
            Action::Publish { status, .. } => {
                self.largest_status = self.largest_status.max(json!(status).to_string().len());
                self.patch(Kind::HeroPolicy, name, json!({"status": status}))?
            }
            Action::Hold { hold, .. } => {
                let tainted = hold.iter().filter(|node_hold| node_hold.is_tainted);
                let taints = tainted
                    .map(|node_hold| json!({"key": HOLD_TAINT, "value": node_hold.plan, "effect": "NoSchedule"}));
                let mut patch = annotated(json!({HOLD: hold.as_ref().map(hold_text)}));
                patch["spec"]["taints"] = taints.collect();
                self.patch(Kind::Node, name, patch)?
            }
            Action::Warn { kind, notice, .. } => {
                let (time, plan) = notice.as_ref().map(|evict_at| (format_time(evict_at.time), &evict_at.plan)).unzip();
                self.patch(*kind, name, annotated(json!({EVICT_AT: time, PLAN: plan})))?
            }
            Action::Mark { cause, .. } => {
                self.patch(Kind::Pod, name, annotated(json!({EVICTING: cause.map(|cause| cause.as_str())})))?
            }
            Action::Evict { pod, .. } => {
                self.changed.insert((Kind::Pod, name.clone()), None);
                return Some(Input::Deleted(Kind::Pod, pod.clone()));
            }
            Action::Bind { node, attempt, charge, .. } => {
                let mut object = self.patch(Kind::Pod, name, json!({"spec": {"nodeName": node}}))?;
                if let Body::Pod(pod) = &mut object.body {
                    (pod.attempt, pod.charge, pod.ready) = (Some(*attempt), charge.clone(), true);
                }
                self.bound += 1;
                object
            }
            other => panic!("nothing in these clusters calls for {other:?}"),
        };
        Some(Input::Applied(object))
    }
}
