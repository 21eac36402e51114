//! All of a cluster but its scheduler: the API server, the Job and JobSet controllers, kubelets, the autoscaler and time.
//!
//! Nothing here decides where or when a pod runs. `actions` carries out what the scheduler asks for, and the `ledger` and
//! the `chronicle` only take notes.

mod actions;
mod api_server;
mod autoscaler;
mod checkpoints;
mod chronicle;
mod gangs;
mod job_controller;
mod ledger;
mod live_gang;
mod nodes;
mod notices;
mod pause;
mod pods;
mod progress;
mod resource_claims;
mod resource_quotas;
mod set_controller;
mod volumes;

pub use pause::{look_at, objects_of, pause_at};

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;

use slotmap::SlotMap;

use self::api_server::ApiServer;
use self::autoscaler::Autoscaler;
use self::checkpoints::announce_checkpoints;
use self::chronicle::{Chronicler, write_chronicle};
use self::gangs::GangId;
use self::ledger::{Ledger, book_waits, close_ledger};
use self::live_gang::LiveGang;
use self::nodes::{NodeId, Nodes};
use self::notices::hear;
use self::pods::{LivePod, PodId};
use self::resource_quotas::ResourceQuotas;
use super::history::{HeroRecord, History, Record};
use super::scenario::Scenario;
use crate::api::{Body, Kind, Object, ObjectKey, StorageClass};
use crate::config::Config;
use crate::model::{HashMap, HashSet, Name};
use crate::scheduler::{Input, Scheduler};

/// No run goes on for longer, so that dates stay in range.
const HORIZON: Duration = Duration::from_secs(5_000 * 365 * 86_400);
const INSTANTS_PER_PROGRESS: u64 = 64;

/// Within one instant, events come in this order, and then in input order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    GangDone(GangId),
    PodDone(PodId),
    PodExit(PodId),
    NodeFailure(NodeId),
    NodeRecovery(NodeId),
    NodeReady(NodeId),
    /// By its place among the scenario's versions.
    Version(usize),
    Submission(GangId),
    /// The autoscaler looks at the cluster.
    Scan,
}

struct Cluster<'a> {
    scenario: &'a Scenario,
    scheduler: Scheduler,
    /// When the scheduler wants its next step.
    wake_at: Option<Duration>,
    api: ApiServer,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    /// The gangs that are still to come, in order. Only the next one is among the events, which keeps those few.
    arrivals: std::vec::IntoIter<GangId>,
    /// When something last happened.
    last_change: Duration,
    nodes: Nodes,
    autoscaler: Autoscaler,
    storage_classes: HashMap<&'a Name, &'a StorageClass>,
    /// The claims in the input that were made for a pod's ephemeral volume, until that pod is there.
    owned_claims: HashMap<&'a ObjectKey, &'a Object>,
    pods: SlotMap<PodId, LivePod>,
    pods_by_name: HashMap<ObjectKey, PodId>,
    resource_claims: resource_claims::ResourceClaims,
    resource_quotas: ResourceQuotas,
    jobs_by_uid: HashMap<Name, (GangId, usize)>,
    owners_by_uid: HashMap<Name, GangId>,
    groups_by_uid: HashMap<Name, GangId>,
    /// Those that are submitted and not finished.
    gangs: HashMap<GangId, Box<LiveGang>>,
    /// Those that [`Cluster::reconcile`] has to look at.
    changed_gangs: BTreeSet<GangId>,
    changed_jobs: BTreeSet<(GangId, usize)>,
    /// Those that have an unbound pod or a suspended Job, and so might preempt.
    waiting_gangs: HashSet<GangId>,
    /// Each gang's first checkpoint that the scheduler has not heard of.
    checkpoints: BTreeSet<(Duration, GangId)>,
    checkpoint_writes: u64,
    /// With those that are still to be submitted.
    unfinished: usize,
    records: Vec<Record>,
    /// One for each HeroPolicy.
    heroes: BTreeMap<Name, HeroRecord>,
    ledger: Option<Ledger>,
    chronicler: Option<Chronicler>,
}

/// How much of a run is written down. It changes no decision.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// When and where each gang ran, and what it waited for.
    Reasons,
    /// And the chronicle.
    Pictures,
}

/// Plays the scenario up to and including `until`, or until nothing more can happen. Now and then it tells how far it
/// has come, from 0 to 1.
pub fn play<'a>(
    scenario: &'a Scenario,
    config: Config,
    until: Option<Duration>,
    depth: Depth,
    tell: &mut dyn FnMut(f64),
) -> History<'a> {
    let mut cluster = Cluster::new(scenario, config);
    cluster.ledger = Some(Ledger::new(scenario.gangs.len()));
    cluster.chronicler = (depth == Depth::Pictures).then(Chronicler::default);
    cluster.play_until(until.unwrap_or(HORIZON), tell);
    let end = until.filter(|_| cluster.unfinished > 0).unwrap_or(cluster.last_change);
    let reasons_are_sampled = close_ledger(&mut cluster, end);
    cluster.record_unfinished();
    let chronicle = cluster.chronicler.map(|chronicler| chronicler.chronicle).unwrap_or_default();
    History {
        scenario,
        records: cluster.records,
        heroes: cluster.heroes,
        rentals: cluster.autoscaler.rentals,
        end,
        reasons_are_sampled,
        chronicle,
    }
}

impl<'a> Cluster<'a> {
    fn new(scenario: &'a Scenario, mut config: Config) -> Self {
        config.any_scheduler_name = true;
        config.nodes_are_fixed = !scenario.has_pools();
        let mut api = ApiServer::new(scenario.start);
        let mut resource_claims = resource_claims::ResourceClaims::default();
        for mut object in scenario.fixtures.iter().cloned() {
            // Other objects may refer to a UID that the input states.
            if object.meta.uid.is_empty() {
                api.admit(&mut object.meta);
            }
            api.stamp(&mut object.meta);
            resource_claims.adopt(&mut object);
            api.inputs.push(Input::Applied(object));
        }
        let resource_quotas = ResourceQuotas::new(&scenario.fixtures, &mut api);
        let nodes = Nodes::register(&scenario.nodes, &mut api);
        api.inputs.extend(Kind::ALL.iter().copied().map(Input::Listed));

        let versions = scenario.versions.iter().enumerate().map(|(place, (at, _))| (*at, Event::Version(place)));
        let outages =
            scenario.nodes.iter().enumerate().flat_map(|(id, node)| node.outages.iter().map(move |one| (id, one)));
        let outages = outages.filter(|(_, outage)| !outage.is_drained).flat_map(|(id, outage)| {
            [Some((outage.from, Event::NodeFailure(id))), outage.until.map(|until| (until, Event::NodeRecovery(id)))]
        });
        let mut arrivals: Vec<_> = (0..scenario.gangs.len()).collect();
        arrivals.sort_by_key(|id| scenario.gangs[*id].submit_at);
        Cluster {
            scenario,
            scheduler: Scheduler::new(config),
            // A policy has a phase before any gang is there.
            wake_at: scenario.hero_policies().next().map(|_| Duration::ZERO),
            api,
            events: outages.flatten().chain(versions).map(Reverse).collect(),
            arrivals: arrivals.into_iter(),
            last_change: Duration::ZERO,
            nodes,
            autoscaler: Autoscaler::new(scenario),
            storage_classes: volumes::storage_classes(&scenario.fixtures),
            owned_claims: volumes::owned_claims(&scenario.fixtures),
            pods: SlotMap::default(),
            pods_by_name: HashMap::default(),
            resource_claims,
            resource_quotas,
            jobs_by_uid: HashMap::default(),
            owners_by_uid: HashMap::default(),
            groups_by_uid: HashMap::default(),
            gangs: HashMap::default(),
            changed_gangs: BTreeSet::new(),
            changed_jobs: BTreeSet::new(),
            waiting_gangs: HashSet::default(),
            checkpoints: BTreeSet::new(),
            checkpoint_writes: 0,
            unfinished: scenario.gangs.len(),
            records: scenario.gangs.iter().map(|_| Record::default()).collect(),
            heroes: scenario.hero_policies().map(|(name, _)| (name.clone(), HeroRecord::default())).collect(),
            ledger: None,
            chronicler: None,
        }
    }

    fn play_until(&mut self, until: Duration, tell: &mut dyn FnMut(f64)) {
        self.schedule_next_arrival();
        for instant in 1_u64.. {
            let Some(now) = self.next_instant().filter(|now| *now <= until) else { return };
            self.api.now = now;
            self.let_events_happen();
            self.let_scheduler_decide();
            self.let_autoscaler_look();
            book_waits(self);
            write_chronicle(self);
            if instant % INSTANTS_PER_PROGRESS == 0 {
                let left = (self.arrivals.len() + self.unfinished) as f64 / (2 * self.records.len()) as f64;
                tell((1.0 - left).max(now.div_duration_f64(until)));
            }
        }
    }

    fn schedule(&mut self, at: Duration, event: Event) {
        self.events.push(Reverse((at, event)));
    }

    fn schedule_next_arrival(&mut self) {
        if let Some(id) = self.arrivals.next() {
            self.schedule(self.scenario.gangs[id].submit_at, Event::Submission(id));
        }
    }

    fn next_instant(&self) -> Option<Duration> {
        let next_event = self.events.peek().map(|Reverse((at, _))| *at);
        next_event.into_iter().chain(self.wake_at).min().filter(|_| self.unfinished > 0)
    }

    fn let_events_happen(&mut self) {
        let now = self.api.now;
        while let Some(&Reverse((_, event))) = self.events.peek().filter(|Reverse((at, _))| *at == now) {
            self.events.pop();
            // Work that was interrupted leaves its event behind.
            let gang_is_done =
                |id| self.gangs.get(&id).is_some_and(|gang| gang.progress.done_at(gang.work) == Some(now));
            let pod_is_done = |pod: &LivePod| {
                let gang = &self.gangs[&pod.gang];
                match gang.task_of(pod.owner) {
                    Some(task) => pod.progress.done_at(task) == Some(now),
                    None => pod.is_working() && gang.progress.done_at(gang.work) == Some(now + pod.lead),
                }
            };
            match event {
                Event::GangDone(id) if gang_is_done(id) => self.finish(id),
                Event::PodDone(id) if self.pods.get(id).is_some_and(pod_is_done) => self.pod_succeeded(id),
                Event::PodExit(id) if self.pods.contains_key(id) => self.lose_pod(id),
                Event::GangDone(_) | Event::PodDone(_) | Event::PodExit(_) | Event::Scan => continue,
                Event::NodeReady(id) => {
                    self.deliver_node(id);
                    continue;
                }
                Event::Version(place) => {
                    self.take_version(&self.scenario.versions[place].1);
                    continue;
                }
                Event::NodeFailure(id) => self.fail_node(id),
                Event::NodeRecovery(id) => self.recover_node(id),
                Event::Submission(id) => self.submit(id),
            }
            self.last_change = now;
            self.autoscaler.last_news = now;
        }
        self.reconcile();
        let is_running = |key: &ObjectKey| self.pods_by_name.get(key).is_some_and(|id| !self.pods[*id].pod.has_ended());
        self.resource_claims.sweep(&mut self.api, is_running);
    }

    fn take_version(&mut self, Object { meta, body }: &Object) {
        match body {
            Body::Node(node) => self.change_node(node),
            _ => self.api.write(&mut meta.clone(), body.clone()),
        }
    }

    /// Writes take no time, so the scheduler steps until it has nothing more to do in this instant.
    fn let_scheduler_decide(&mut self) {
        let date = self.api.date();
        loop {
            announce_checkpoints(self);
            let output = self.scheduler.step(date, self.api.inputs.drain(..));
            if let Some(ledger) = &mut self.ledger {
                ledger.stir_waiters(&output.changed);
            }
            for (gang, notice) in output.events {
                hear(self, gang, notice);
            }
            if output.actions.is_empty() && output.wake_at.is_none_or(|at| at > date) {
                self.wake_at = output.wake_at.map(|at| at.since(self.scenario.start));
                return;
            }
            for (id, action) in output.actions {
                self.carry_out(id, action);
            }
            self.reconcile();
        }
    }
}
